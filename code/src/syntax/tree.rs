//! One pass over a syntax tree, steered by a language's tables.

use std::ops::{ControlFlow, Range};

use foldhash::HashMap;
use tree_sitter::{Node, ParseOptions, Parser};

use super::fingerprint::{Tokens, joined};
use super::languages::Language;
use super::{Outline, Symbol, SymbolKind};
use crate::text::regex;
use crate::words::{self, Bag, Term, name_term};

/// The parser reports every hundred steps. Sound code needs a few steps a byte at most.
const BYTES_PER_REPORT: usize = 4;
/// Symbols in symbols. Each level hashes all that it holds again.
const MAX_NESTING: usize = 16;
const MIN_REPORTS: usize = 1000;

/// None if the parser was given up on.
pub(super) fn read(language: &Language, text: &str) -> Option<Outline> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let mut reports_left = MIN_REPORTS + text.len() / BYTES_PER_REPORT;
    let mut count = |_: &_| {
        reports_left = reports_left.saturating_sub(1);
        if reports_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut count);
    let tree = parser.parse_with_options(
        &mut |at, _| text.as_bytes().get(at..).unwrap_or_default(),
        None,
        Some(options),
    )?;

    let rest = Symbol::new(String::new(), SymbolKind::Lines, 0..text.len());
    let outline = Outline {
        symbols: vec![rest],
        is_broken: tree.root_node().has_error(),
        ..Outline::default()
    };
    let (tokens, phrases, path, open, lead) = Default::default();
    let mut pass = Pass { language, text, outline, tokens, phrases, path, open, lead };
    let mut cursor = tree.walk();
    loop {
        if pass.enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        pass.leave();
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return Some(pass.finish());
            }
            pass.leave();
        }
    }
}

/// A node that has been entered.
struct Entered<'a> {
    node: Node<'a>,
    kind: &'a str,
    /// Whether its extent is part of the fingerprint.
    is_nested: bool,
    /// The symbol that it defines, and where that one's tokens start.
    symbol: Option<(usize, usize)>,
    /// Where it starts, with the comments and attributes before it.
    start: usize,
}

struct Pass<'a> {
    language: &'a Language,
    text: &'a str,
    outline: Outline,
    tokens: Tokens,
    phrases: Vec<Term>,
    path: Vec<Entered<'a>>,
    /// The symbols that the pass is in.
    open: Vec<usize>,
    /// The comments and attributes just passed, which belong to what follows.
    lead: Option<Range<usize>>,
}

impl<'a> Pass<'a> {
    fn text_of(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn current(&mut self) -> &mut Symbol {
        &mut self.outline.symbols[self.open.last().copied().unwrap_or(0)]
    }

    /// The kind of the node this many levels up.
    fn above(&self, levels: usize) -> &'a str {
        self.path.len().checked_sub(levels).map_or("", |place| self.path[place].kind)
    }

    /// Whether to go on into its children.
    fn enter(&mut self, node: Node<'a>) -> bool {
        let kind = node.kind();
        let at = node.start_byte();
        let text = self.text_of(node);
        let gap_to = |lead: &Range<usize>| {
            self.text.get(lead.end..at).is_some_and(|gap| gap.trim().is_empty())
        };
        let start = self.lead.as_ref().filter(|lead| gap_to(lead)).map_or(at, |lead| lead.start);
        let is_remark = kind.ends_with("comment") || kind == "line_continuation";
        let is_atom = node.child_count() == 0 || self.language.atoms.contains(&kind);
        let is_nested = !is_remark && !is_atom && kind != "parenthesized_expression";
        let symbol = node.is_named().then(|| self.define(node, kind, start)).flatten();
        if is_nested {
            self.tokens.open(at);
        } else if is_atom && !is_remark {
            self.take_token(node, kind, text);
        }
        if !is_atom {
            self.take_names(node, kind);
        }
        self.path.push(Entered { node, kind, is_nested, symbol, start });
        !is_remark && !is_atom
    }

    fn leave(&mut self) {
        let Some(Entered { node, kind, is_nested, symbol, start }) = self.path.pop() else {
            return;
        };
        if is_nested {
            self.tokens.close(node.end_byte().saturating_sub(1));
        }
        if kind.ends_with("comment") || self.language.attributes.contains(&kind) {
            self.lead = Some(start..node.end_byte());
        }
        if let Some((place, first_token)) = symbol {
            let symbol = &mut self.outline.symbols[place];
            symbol.fingerprint = self.tokens.fingerprint(
                first_token..self.tokens.len(),
                symbol.short_name(),
                node.start_byte(),
            );
            self.open.pop();
        }
    }

    fn take_token(&mut self, node: Node, kind: &str, text: &str) {
        let at = node.start_byte();
        let parent = self.above(1);
        let is_trailing = || {
            let next = self.text[node.end_byte()..].lines().map(str::trim_start).find(|line| {
                !line.is_empty() && !line.starts_with("# ") && !line.starts_with("//")
            });
            next.is_some_and(|next| next.starts_with([')', ']', '}', '>']))
        };
        match kind {
            "(" | ")" if matches!(parent, "parenthesized_expression" | "import_from_statement") => {
            }
            // `table[key,]` looks up a tuple.
            "," if parent != "subscript" && is_trailing() => {}
            ";" if self.language.has_optional_semicolons => {}
            "string_start" | "string_end" | "\"" | "'" => self.tokens.quote(at, text),
            "jsx_text" | "preproc_arg" if !text.contains('"') => self.tokens.prose(at, text),
            _ if parent == "string" && self.above(2) == "expression_statement" => {
                self.tokens.prose(at, text)
            }
            _ => {
                if kind.ends_with("_content") || kind.ends_with("_fragment") {
                    self.phrases.extend(words::phrases(text));
                }
                self.tokens.word(at, text);
            }
        }
    }

    /// Notes what the node calls, imports or inherits from.
    fn take_names(&mut self, node: Node, kind: &str) {
        let part = |table: &[(&str, &str)]| {
            let (_, field) = table.iter().find(|(known, _)| *known == kind)?;
            Some(self.text_of(if field.is_empty() {
                node
            } else {
                node.child_by_field_name(field)?
            }))
        };
        let (called, imported, bases) =
            (part(self.language.calls), part(self.language.imports), part(self.language.bases));
        self.current().calls.extend(called.and_then(last_name).map(name_term));
        self.current().bases.extend(bases.into_iter().flat_map(names).map(name_term));
        self.outline.imports.extend(imported.into_iter().flat_map(self.language.imported));
    }

    /// Opens the symbol that the node defines, if it does. What is defined in a function is part of it.
    fn define(&mut self, node: Node, kind: &str, start: usize) -> Option<(usize, usize)> {
        let &(_, symbol_kind) =
            self.language.definitions.iter().find(|(known, _)| *known == kind)?;
        let outer = self.open.last().map(|&place| &self.outline.symbols[place]);
        let may_hold = |outer: &Symbol| match outer.kind {
            SymbolKind::Type => symbol_kind != SymbolKind::Value,
            kind => kind == SymbolKind::Group,
        };
        if !outer.is_none_or(may_hold) || self.open.len() == MAX_NESTING {
            return None;
        }
        let (own_name, symbol_kind) = (self.language.name)(node, symbol_kind, self.text)?;
        // An `export` or `const` before it, or its decorators, are part of it.
        let wrappers = self
            .path
            .iter()
            .rev()
            .take_while(|entered| self.language.wrappers.contains(&entered.kind));
        let start = wrappers.last().map_or(start, |wrapper| wrapper.start);
        let start = self
            .outline
            .symbols
            .iter()
            .rev()
            .take(1)
            .find(|last| last.bytes.start >= start && last.kind != SymbolKind::Lines)
            .map_or(start, |_| node.start_byte());
        let heading = self.text.get(start..node.start_byte()).unwrap_or_default();
        let is_test = outer.is_some_and(|outer| outer.is_test)
            || regex!(r"(?m)^\s*#\[[a-z_:(]*test[\](),]").is_match(heading);
        let name =
            outer.map_or_else(|| own_name.clone(), |outer| format!("{}.{own_name}", outer.name));

        let place = self.outline.symbols.len();
        self.outline
            .symbols
            .push(Symbol { is_test, ..Symbol::new(name, symbol_kind, start..node.end_byte()) });
        self.open.push(place);
        // A Go constant that is counted off takes its value from those before it.
        let counted = self
            .path
            .last()
            .filter(|group| kind == "const_spec" && self.text_of(group.node).contains("iota"));
        Some((place, self.tokens.first_from(counted.map_or(start, |group| group.start))))
    }

    fn finish(mut self) -> Outline {
        let mut by_name: HashMap<String, u64> = HashMap::default();
        for symbol in self.outline.symbols.iter().filter(|symbol| symbol.is_definition()) {
            by_name
                .entry(symbol.name.clone())
                .and_modify(|all| *all = joined(*all, symbol.fingerprint))
                .or_insert(symbol.fingerprint);
        }
        for symbol in &mut self.outline.symbols {
            symbol.fingerprint = by_name.get(&symbol.name).copied().unwrap_or(symbol.fingerprint);
        }
        let fingerprint = self.tokens.fingerprint(0..self.tokens.len(), "", usize::MAX);
        Outline { fingerprint, phrases: Bag::counting(self.phrases), ..self.outline }
    }
}

/// The identifiers in some code.
pub(super) fn names(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$')
        .filter(|name| !name.is_empty())
}

/// `send` of `self.client().send::<T>`.
pub(super) fn last_name(code: &str) -> Option<&str> {
    let code = if code.ends_with('>') {
        code.rsplit_once("::<").or(code.split_once('<')).map_or(code, |(name, _)| name)
    } else {
        code
    };
    names(code).next_back()
}
