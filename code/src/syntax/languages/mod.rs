//! What each grammar calls things. A new language is a file here, and a line in [`ALL`].

mod c;
mod go;
mod java;
mod javascript;
mod python;
mod rust;

use tree_sitter::Node;

use super::SymbolKind;
use super::tree::last_name;

static ALL: [Language; 8] = [
    c::C,
    go::GO,
    java::JAVA,
    javascript::JAVASCRIPT,
    javascript::TYPESCRIPT,
    javascript::TSX,
    python::PYTHON,
    rust::RUST,
];

/// Kinds of node, each with the field that matters; an empty field means the whole node.
type Parts = &'static [(&'static str, &'static str)];
type Named = Option<(String, SymbolKind)>;

pub(super) struct Language {
    extensions: &'static [&'static str],
    pub(super) grammar: fn() -> tree_sitter::Language,
    pub(super) definitions: &'static [(&'static str, SymbolKind)],
    /// A definition's name and its kind after all, or none if it is no symbol.
    pub(super) name: fn(Node, SymbolKind, &str) -> Named,
    /// Nodes around a definition that are part of it.
    pub(super) wrappers: &'static [&'static str],
    /// Nodes before a definition that are part of it.
    pub(super) attributes: &'static [&'static str],
    /// Nodes with text that their children do not cover.
    pub(super) atoms: &'static [&'static str],
    pub(super) calls: Parts,
    pub(super) bases: Parts,
    pub(super) imports: Parts,
    /// The modules that an import names, with slashes.
    pub(super) imported: fn(&str) -> Vec<String>,
    pub(super) has_optional_semicolons: bool,
}

pub(super) fn of(path: &str) -> Option<&'static Language> {
    ALL.iter().find(|language| language.extensions.contains(&crate::text::extension(path)))
}

fn field<'a>(node: Node, field: &str, text: &'a str) -> Option<&'a str> {
    text.get(node.child_by_field_name(field)?.byte_range())
}

fn by_name_field(node: Node, kind: SymbolKind, text: &str) -> Named {
    Some((last_name(field(node, "name", text)?)?.to_owned(), kind))
}

fn unquoted(text: &str) -> Vec<String> {
    vec![text.trim_matches(['"', '\'', '`', '<', '>']).to_owned()]
}
