//! Rules in TOML, with conditions in CEL: the agent that needs no code.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use cel::{Context, Program, Value};
use deja_memory::Sighting;
use deja_model::{Action, Answer, Call, Input, Name, Step, Timer, filled};
use serde::Deserialize;
use toml::Spanned;

use super::Definitions;
use crate::incidents::{Incidents, Membership};

const MAX_RULES: usize = 1000;
/// The parser recurses, so a condition's size bounds its depth.
const MAX_CONDITION_BYTES: usize = 2000;

/// What a condition can see.
pub(super) struct Facts<'a> {
    pub(super) input: &'a Input,
    pub(super) sighting: &'a Sighting,
    pub(super) result: Option<&'a Step>,
    /// Whether deja sent the input itself.
    pub(super) is_own: bool,
    pub(super) incident: Option<(&'a Incidents, Membership)>,
}

fn text(value: &str) -> Value {
    Value::String(Arc::new(value.to_owned()))
}

/// JSON's whole numbers become CEL's `int`, so that `attrs.port == 80` holds.
fn from_json(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => number
            .as_i64()
            .map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int),
        Json::String(value) => text(value),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), from_json(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn serialised(value: &impl serde::Serialize) -> Value {
    from_json(&serde_json::to_value(value).unwrap_or_default())
}

type Variable = (&'static str, fn(&Facts) -> Value);

const VARIABLES: &[Variable] = &[
    ("verdict", |facts| {
        text(facts.sighting.decision.verdict.map_or("", |verdict| verdict.as_str()))
    }),
    ("reason", |facts| text(facts.sighting.decision.reason.map_or("", |reason| reason.as_str()))),
    ("action", |facts| text(facts.sighting.decision.action.as_str())),
    ("severity", |facts| text(facts.sighting.severity.as_str())),
    ("source", |facts| text(&facts.input.source)),
    ("subject", |facts| text(&facts.input.subject)),
    ("scope", |facts| text(&facts.input.scope)),
    ("kind", |facts| {
        text(if facts.input.intent == deja_model::Intent::Fact {
            "deja.fact"
        } else {
            &facts.input.label
        })
    }),
    ("title", |facts| text(&facts.input.title)),
    ("text", |facts| text(&facts.input.text)),
    ("attrs", |facts| serialised(&facts.input.attrs)),
    ("count", |facts| Value::Int(facts.sighting.decision.count.unwrap_or(0).cast_signed())),
    ("rate", |facts| Value::Float(facts.sighting.per_minute.into())),
    ("recalled", |facts| serialised(&facts.sighting.decision.recalled)),
    ("incident", |facts| {
        let view = facts.incident.and_then(|(incidents, own)| incidents.view(own.id));
        if view.is_some() { serialised(&view) } else { Value::Null }
    }),
    ("update", |facts| {
        text(facts.incident.and_then(|(_, own)| own.update).map_or("", |it| it.as_str()))
    }),
    ("result", |facts| serialised(&facts.result.cloned().unwrap_or_default())),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    rule: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Option<Name>,
    when: Spanned<String>,
    action: Option<Action>,
    #[serde(default, rename = "do")]
    calls: Vec<Spanned<Name>>,
    #[serde(default)]
    args: deja_model::Attrs,
    ask: Option<Spanned<Name>>,
    timer: Option<Timer>,
    #[serde(default)]
    remember: Vec<String>,
    #[serde(default)]
    pin: bool,
}

pub(super) struct Rule {
    pub(super) name: Name,
    condition: Program,
    /// Indexes into [`VARIABLES`].
    needs: Vec<usize>,
    /// A result has its cause's subject and scope, and would set off the same rule again. So only
    /// a condition that names `kind` or `result` is offered deja's own inputs.
    hears_own: bool,
    pub(super) action: Option<Action>,
    pub(super) agent: Option<Name>,
    pub(super) answer: Answer,
    pub(super) pins: bool,
}

/// A rules file that could not be used.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RulesError {
    /// Where in the file.
    pub span: Range<usize>,
    /// What is wrong there.
    pub message: String,
}

/// The rules of one file. The first that matches an input decides.
#[derive(Default)]
pub struct Rules(Vec<Rule>);

impl Rules {
    /// Reads a rules file, and checks it against the actions and agents of the settings.
    pub fn parse(text: &str, definitions: &Definitions) -> Result<Self, RulesError> {
        let file: File = toml::from_str(text).map_err(|error| RulesError {
            span: error.span().unwrap_or_default(),
            message: error.message().to_owned(),
        })?;
        if let Some(extra) = file.rule.get(MAX_RULES) {
            return Err(RulesError {
                span: extra.when.span(),
                message: format!("a file may have {MAX_RULES} rules"),
            });
        }
        file.rule
            .into_iter()
            .zip(1..)
            .map(|(written, number)| Rule::compile(written, number, definitions))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// A condition that fails, as on an attribute that the input lacks, does not match.
    pub(super) fn first_match(&self, facts: &Facts) -> Option<&Rule> {
        if self.0.is_empty() {
            return None;
        }
        FUNCTIONS.with(|functions| {
            let (mut context, mut is_bound) =
                (functions.new_inner_scope(), [false; VARIABLES.len()]);
            self.0.iter().filter(|rule| rule.hears_own || !facts.is_own).find(|rule| {
                for &index in rule
                    .needs
                    .iter()
                    .filter(|&&index| !std::mem::replace(&mut is_bound[index], true))
                {
                    context.add_variable_from_value(VARIABLES[index].0, VARIABLES[index].1(facts));
                }
                matches!(rule.condition.execute(&context), Ok(Value::Bool(true)))
            })
        })
    }
}

thread_local! {
    static FUNCTIONS: Context<'static, 'static> = Context::default();
}

impl Rule {
    fn compile(
        written: Written,
        number: usize,
        definitions: &Definitions,
    ) -> Result<Self, RulesError> {
        let at = |span: Range<usize>| move |message: String| RulesError { span, message };
        for name in &written.calls {
            definitions.require_action(name.get_ref()).map_err(at(name.span()))?;
            let mut needed = definitions.actions[name.get_ref()].arguments.keys();
            if let Some(missing) = needed.find(|key| !written.args.0.contains_key(*key)) {
                return Err(at(name.span())(format!("{} needs args.{missing}", name.get_ref())));
            }
        }
        written.ask.iter().try_for_each(|name| {
            definitions.require_agent(name.get_ref()).map_err(at(name.span()))
        })?;
        let (condition, needs) =
            compile_condition(written.when.get_ref()).map_err(at(written.when.span()))?;
        let mut answer = Answer::default();
        answer.actions = written
            .calls
            .into_iter()
            .map(|name| filled!(Call { name: name.into_inner(), args: written.args.clone() }))
            .collect();
        (answer.timer, answer.remember) = (written.timer, written.remember);
        super::answers::check_size(&answer).map_err(at(written.when.span()))?;
        let name = written.name.unwrap_or_else(|| format!("rule {number}").into());
        let hears_own = needs.iter().any(|&index| matches!(VARIABLES[index].0, "kind" | "result"));
        Ok(Self {
            name,
            condition,
            needs,
            hears_own,
            action: written.action,
            agent: written.ask.map(Spanned::into_inner),
            answer,
            pins: written.pin,
        })
    }
}

/// Also tries the condition once, so that a misspelt name is an error now and not silence later.
fn compile_condition(source: &str) -> Result<(Program, Vec<usize>), String> {
    if source.len() > MAX_CONDITION_BYTES {
        return Err(format!("a condition may have {MAX_CONDITION_BYTES} bytes"));
    }
    let condition = Program::compile(source).map_err(|error| {
        format!("this is not CEL: {}", error.to_string().lines().next().unwrap_or_default())
    })?;
    let references = condition.references();
    let is_local = |name: &str| {
        name.starts_with('@')
            || [",", " ,"].iter().any(|end| source.contains(&format!("({name}{end}")))
    };
    let is_known = |name: &&str| is_local(name) || VARIABLES.iter().any(|(known, _)| known == name);
    if let Some(unknown) = references.variables().into_iter().find(|name| !is_known(name)) {
        let known: Vec<_> = VARIABLES.iter().map(|(name, _)| *name).collect();
        return Err(format!("unknown name {unknown:?}; a condition sees {}", known.join(", ")));
    }
    let needs =
        (0..VARIABLES.len()).filter(|&index| references.has_variable(VARIABLES[index].0)).collect();
    let (mut context, blank) = (
        Context::default(),
        Facts {
            input: &Input::default(),
            sighting: &Sighting::default(),
            result: None,
            is_own: false,
            incident: None,
        },
    );
    VARIABLES
        .iter()
        .for_each(|(name, value)| context.add_variable_from_value(*name, value(&blank)));
    match condition.execute(&context) {
        Ok(Value::Bool(_)) => Ok((condition, needs)),
        Ok(_) => Err("a condition must be true or false".to_owned()),
        Err(error @ cel::ExecutionError::UndeclaredReference(_)) => Err(error.to_string()),
        Err(_) => Ok((condition, needs)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(condition: &str) -> Result<Rules, RulesError> {
        Rules::parse(&format!("[[rule]]\nwhen = '{condition}'"), &Definitions::default())
    }

    #[test]
    fn conditions_see_the_input_its_rate_and_its_recall() {
        let (mut input, sighting) =
            (Input::event("disk full"), Sighting { per_minute: 12.5, ..Sighting::default() });
        input.attrs.set("port", 80);
        for (condition, holds) in [
            (r#"text.contains("disk") && attrs.port == 80"#, true),
            (r#"rate > 10 && text.matches("^d.sk")"#, true),
            ("recalled.exists(m, size(m.fixes) > 0)", false),
            (r#"attrs.missing == "x""#, false),
            (r#"attrs.missing == "x" || count == 0"#, true),
        ] {
            let facts = Facts {
                input: &input,
                sighting: &sighting,
                result: None,
                is_own: false,
                incident: None,
            };
            assert_eq!(
                parse(condition).unwrap().first_match(&facts).is_some(),
                holds,
                "{condition}"
            );
        }
    }

    #[test]
    fn a_condition_that_could_never_match_is_refused() {
        for (condition, message) in [
            (r#"verdit == "new""#, "unknown name \"verdit\""),
            ("count >", "this is not CEL"),
            ("count", "true or false"),
            (r#"text.has_word("x")"#, "has_word"),
        ] {
            let error = parse(condition).err().unwrap().to_string();
            assert!(error.contains(message), "{condition}: {error}");
        }
    }
}
