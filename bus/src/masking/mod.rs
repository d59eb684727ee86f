//! Takes secrets out of input, before anything stores, embeds, logs or forwards it.

mod patterns;
#[cfg(test)]
mod tests;
mod values;

use std::sync::{Arc, LazyLock};

use deja_model::{Input, Intent, Name};
use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use patterns::{LIKELY_KEY, PATTERNS, Pattern, SECRET_KEY};

/// What stands where something was.
const MASK: &str = "[masked]";

/// What a search may keep of the automaton that it builds as it goes. With less, it keeps starting over.
const AUTOMATON_BYTES: usize = 16 << 20;

/// A kind of thing to mask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sensitive {
    /// Keys, tokens, passwords, private keys and card numbers.
    Secrets,
    /// E-mail addresses.
    Email,
    /// Phone numbers.
    Phone,
    /// IPv4 and IPv6 addresses.
    Ip,
}

struct Compiled {
    /// All patterns as one. Nearly every text is passed over after this one scan.
    any: Regex,
    patterns: Vec<(Regex, &'static Pattern)>,
    names: Option<Names>,
}

/// Whether any text under this name is a secret.
pub(crate) fn is_secret_name(name: &str) -> bool {
    static CERTAIN: LazyLock<Regex> = LazyLock::new(|| compile(SECRET_KEY));
    CERTAIN.is_match(name.as_bytes()) || name.eq_ignore_ascii_case("pass")
}

/// Knows an attribute for a secret by its name.
struct Names {
    likely: Regex,
}

impl Names {
    fn hides(&self, name: &str, value: &Value) -> bool {
        match value {
            Value::String(_) | Value::Number(_) if name.eq_ignore_ascii_case("pass") => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                values::is_not_a_count(text.as_bytes(), 0..text.len())
            }
            Value::String(text) if is_secret_name(name) => {
                let is_directory =
                    name.to_ascii_lowercase().ends_with("pwd") && text.starts_with('/');
                !text.is_empty() && !is_directory
            }
            Value::String(text) => {
                self.likely.is_match(name.as_bytes())
                    && values::is_random_key(text.as_bytes(), 0..text.len())
            }
            Value::Number(_) => is_secret_name(name),
            // Headers come as lists.
            Value::Array(values) => values.iter().any(|value| self.hides(name, value)),
            _ => false,
        }
    }
}

/// Masks some kinds of thing. The default masks nothing.
#[derive(Clone, Default)]
pub struct Masker(Option<Arc<Compiled>>);

fn compile(source: &str) -> Regex {
    RegexBuilder::new(source)
        .unicode(false)
        .dfa_size_limit(AUTOMATON_BYTES)
        .build()
        .expect("the patterns are tested")
}

impl Masker {
    /// A masker of these kinds.
    pub fn new(kinds: &[Sensitive]) -> Self {
        let chosen: Vec<&Pattern> =
            PATTERNS.iter().filter(|pattern| kinds.contains(&pattern.kind)).collect();
        let compiled = || Compiled {
            any: compile(
                &chosen
                    .iter()
                    .map(|pattern| format!("(?:{})", pattern.source))
                    .collect::<Vec<_>>()
                    .join("|"),
            ),
            patterns: chosen.iter().map(|&pattern| (compile(pattern.source), pattern)).collect(),
            names: kinds
                .contains(&Sensitive::Secrets)
                .then(|| Names { likely: compile(LIKELY_KEY) }),
        };
        Self((!chosen.is_empty()).then(compiled).map(Arc::new))
    }

    /// Masks what is in `text`, and says whether there was anything.
    pub fn mask(&self, text: &mut String) -> bool {
        self.masked(text).map(|masked| *text = masked).is_some()
    }

    fn masked(&self, text: &str) -> Option<String> {
        let compiled = self.0.as_ref().filter(|compiled| compiled.any.is_match(text.as_bytes()))?;
        let mut bytes = text.as_bytes().to_vec();
        for (regex, pattern) in &compiled.patterns {
            let hidden =
                |found: Captures| found.iter().skip(1).flatten().next().map(|group| group.range());
            let spans: Vec<_> = regex
                .captures_iter(&bytes)
                .filter_map(hidden)
                .filter(|span| (pattern.confirms)(&bytes, span.clone()))
                .collect();
            if !spans.is_empty() {
                let (mut kept, mut from) = (Vec::with_capacity(bytes.len()), 0);
                for span in spans {
                    kept.extend_from_slice(&bytes[from..span.start]);
                    kept.extend_from_slice(MASK.as_bytes());
                    from = span.end;
                }
                kept.extend_from_slice(&bytes[from..]);
                bytes = kept;
            }
        }
        (bytes != text.as_bytes()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn mask_name(&self, name: &mut Name) -> bool {
        self.masked(name).map(|masked| *name = masked.into()).is_some()
    }

    fn mask_fields(&self, fields: &mut serde_json::Map<String, Value>) -> bool {
        let names = self.0.as_ref().and_then(|compiled| compiled.names.as_ref());
        // An environment is often a list of `{"name": …, "value": …}`.
        let stated = fields.get("value").and(fields.get("name").or(fields.get("key")));
        let stated = stated.and_then(Value::as_str).map(str::to_owned);
        fields.iter_mut().fold(false, |any, (key, value)| {
            let name = stated.as_ref().filter(|_| key == "value").unwrap_or(key);
            let is_secret = names.is_some_and(|names| names.hides(name, value));
            if is_secret {
                *value = MASK.into();
            }
            any | is_secret | self.mask_value(value)
        })
    }

    fn mask_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.mask(text),
            Value::Number(number) if number.as_u64().is_some_and(|number| number > 1 << 46) => {
                self.masked(&number.to_string()).map(|masked| *value = masked.into()).is_some()
            }
            Value::Array(values) => {
                values.iter_mut().fold(false, |any, value| any | self.mask_value(value))
            }
            Value::Object(fields) => self.mask_fields(fields),
            _ => false,
        }
    }

    /// Masks all that the inputs say. Ids, sources, scopes and the subjects of facts stay, since
    /// two that were masked alike would become one.
    pub fn mask_inputs(&self, inputs: &mut [Input]) {
        if self.0.is_some() {
            let masked = inputs.iter_mut().map(|input| u64::from(self.mask_input(input))).sum();
            if masked > 0 {
                metrics::counter!("deja_masked_total").increment(masked);
            }
        }
    }

    fn mask_input(&self, input: &mut Input) -> bool {
        let mut any = self.mask(&mut input.title)
            | self.mask(&mut input.text)
            | self.mask_fields(&mut input.attrs.0);
        for media in &mut input.media {
            any |= self.mask(&mut media.caption) | self.mask_name(&mut media.name);
        }
        match &mut input.intent {
            Intent::Event => any | self.mask_name(&mut input.subject),
            Intent::Feedback(feedback) => {
                any | feedback.note.as_mut().is_some_and(|note| self.mask(note))
            }
            Intent::Fact | Intent::Query(_) => any,
        }
    }
}
