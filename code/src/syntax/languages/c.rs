use tree_sitter::Node;

use super::{Language, Named, by_name_field, unquoted};
use crate::syntax::SymbolKind::{self, Function, Type, Value};

pub(super) const C: Language = Language {
    extensions: &["c", "h"],
    grammar: || tree_sitter_c::LANGUAGE.into(),
    definitions: &[
        ("function_definition", Function),
        ("preproc_function_def", Function),
        ("type_definition", Type),
        ("struct_specifier", Type),
        ("enum_specifier", Type),
        ("union_specifier", Type),
        ("preproc_def", Value),
        ("init_declarator", Value),
    ],
    name,
    wrappers: &["declaration"],
    attributes: &[],
    atoms: &[],
    calls: &[("call_expression", "function")],
    bases: &[],
    imports: &[("preproc_include", "path")],
    imported: unquoted,
    has_optional_semicolons: false,
};

/// The name lies at the bottom of the declarators, and `struct x` without a body defines nothing.
fn name(node: Node, kind: SymbolKind, text: &str) -> Named {
    let declarators = std::iter::successors(node.child_by_field_name("declarator"), |outer| {
        outer.child_by_field_name("declarator").or_else(|| outer.named_child(0))
    });
    match declarators.last() {
        Some(name) => Some((text.get(name.byte_range())?.to_owned(), kind)),
        None if kind == Type && node.child_by_field_name("body").is_none() => None,
        None => by_name_field(node, kind, text),
    }
}
