//! What one file holds: its symbols, their words, and the names that they use.
//!
//! An outline depends on nothing but the file's text, language and role, so it is cached by those.

mod chunks;
mod fingerprint;
mod languages;
mod role;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use role::Role;

use crate::words::{self, Bag, Term, name_term};

/// A symbol's name says more about it than any line of it.
const NAME_WEIGHT: usize = 3;

/// What sort of thing a symbol is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SymbolKind {
    /// A function, method or macro.
    Function,
    /// A class, struct, enum, trait or interface.
    Type,
    /// A module within a file, or an `impl` block.
    Group,
    /// A constant or variable at the top of a file.
    Value,
    /// Some lines of text, or what is left of a file without its symbols.
    Lines,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Symbol {
    /// With the names of what it is in, as in `Pool.acquire`.
    pub(crate) name: String,
    pub(crate) kind: SymbolKind,
    /// The first and the last, from 1.
    pub(crate) lines: [u32; 2],
    pub(crate) bytes: Range<usize>,
    /// Changes with its code, but not with its name, layout or comments.
    pub(crate) fingerprint: u64,
    pub(crate) is_test: bool,
    /// Those of its own lines, without the symbols in it.
    pub(crate) words: Bag,
    /// The names that it calls; in prose, that it mentions.
    pub(crate) calls: Vec<Term>,
    pub(crate) bases: Vec<Term>,
}

impl Symbol {
    fn new(name: String, kind: SymbolKind, bytes: Range<usize>) -> Self {
        let (words, calls, bases) = Default::default();
        Self {
            name,
            kind,
            lines: [1, 1],
            bytes,
            fingerprint: 0,
            is_test: false,
            words,
            calls,
            bases,
        }
    }

    pub(crate) fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// Whether other code can name it.
    pub(crate) fn is_definition(&self) -> bool {
        !matches!(self.kind, SymbolKind::Lines | SymbolKind::Group)
    }

    /// Whether `name` is its name, with or without what it is in.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let name = name.trim_end_matches("()").replace("::", ".");
        self.kind != SymbolKind::Lines
            && self
                .name
                .strip_suffix(&name)
                .is_some_and(|outer| outer.is_empty() || outer.ends_with('.'))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) lines: u32,
    pub(crate) fingerprint: u64,
    /// In the order in which they start, so that each follows the one that contains it.
    pub(crate) symbols: Vec<Symbol>,
    /// Written with slashes; a relative one starts with a dot.
    pub(crate) imports: Vec<String>,
    pub(crate) words: Bag,
    /// Those of its string literals.
    pub(crate) phrases: Bag,
    /// Whether it has syntax errors, so that symbols may be missing.
    pub(crate) is_broken: bool,
}

impl Outline {
    pub(crate) fn of(path: &str, text: &str) -> Self {
        let language = languages::of(path);
        let parsed = language.and_then(|language| tree::read(language, text));
        let mut outline =
            parsed.unwrap_or_else(|| Self { is_broken: language.is_some(), ..chunks::read(text) });
        outline.count_lines(text);
        outline.count_words(text);
        outline
    }

    fn count_lines(&mut self, text: &str) {
        self.lines = text.lines().count() as u32;
        let ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |byte: usize| ends.partition_point(|&end| end < byte) as u32 + 1;
        for symbol in &mut self.symbols {
            symbol.lines = [symbol.bytes.start, symbol.bytes.end.saturating_sub(1)].map(line_of);
        }
    }

    fn count_words(&mut self, text: &str) {
        let mut all = Vec::new();
        let ranges = Vec::from_iter(self.symbols.iter().map(|symbol| symbol.bytes.clone()));
        for (place, symbol) in self.symbols.iter_mut().enumerate() {
            let mut own = Vec::new();
            let mut from = symbol.bytes.start;
            let end = symbol.bytes.end;
            for inner in ranges[place + 1..]
                .iter()
                .take_while(|inner| inner.start < end)
                .chain([&(end..end)])
            {
                words::terms(text.get(from..inner.start).unwrap_or_default(), |term| {
                    own.push(term)
                });
                from = from.max(inner.end);
            }
            all.extend(&own);
            words::terms(&symbol.name, |term| own.extend([term; NAME_WEIGHT]));
            symbol.words = Bag::counting(own);
            symbol.calls.sort_unstable();
            symbol.calls.dedup();
        }
        self.words = Bag::counting(all);
    }

    /// The place of the innermost symbol that holds this line.
    pub(crate) fn symbol_at(&self, line: u32) -> Option<usize> {
        self.symbols.iter().rposition(|symbol| (symbol.lines[0]..=symbol.lines[1]).contains(&line))
    }

    /// The first symbol that has exactly this name.
    pub(crate) fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols.iter().find(|symbol| symbol.name == name && symbol.kind != SymbolKind::Lines)
    }

    /// The names of the innermost symbols that are new, gone or changed since `before`.
    pub(crate) fn changed_since<'a>(&'a self, before: &'a Self) -> Vec<&'a str> {
        let differing = |here: &'a Self, there: &'a Self| {
            let differs = |symbol: &&Symbol| {
                there
                    .symbol(&symbol.name)
                    .is_none_or(|other| other.fingerprint != symbol.fingerprint)
            };
            here.symbols
                .iter()
                .filter(|symbol| symbol.is_definition())
                .filter(differs)
                .map(|symbol| &*symbol.name)
                .collect::<Vec<_>>()
        };
        let all = std::collections::BTreeSet::from_iter(
            [differing(self, before), differing(before, self)].concat(),
        );
        let holds = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
        };
        all.iter().copied().filter(|name| !all.iter().any(|other| holds(name, other))).collect()
    }
}

/// Whether a word is spelled as only a name in code would be.
pub(crate) fn looks_like_code(word: &str) -> bool {
    let has_hump = word
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let starts_with_acronym = word.len() > 4
        && word.bytes().take(3).all(|byte| byte.is_ascii_uppercase())
        && word.ends_with(|c: char| c.is_ascii_lowercase());
    word.contains('_') || has_hump || starts_with_acronym
}

/// The names in prose that are marked as code, by their spelling or by what stands around them.
pub(crate) fn mentions(text: &str) -> impl Iterator<Item = &str> {
    crate::text::regex!(r"[A-Za-z_][A-Za-z0-9_]+").find_iter(text).filter_map(|word| {
        let (before, after) = (&text[..word.start()], &text[word.end()..]);
        let is_marked =
            before.ends_with(['`', '.']) || before.ends_with("::") || after.starts_with(['(', '`']);
        (is_marked || looks_like_code(word.as_str())).then_some(word.as_str())
    })
}

fn mentioned_terms(text: &str) -> Vec<Term> {
    mentions(text).map(name_term).collect()
}
