use super::{Language, by_name_field, field};
use crate::syntax::SymbolKind::{Function, Group, Type, Value};
use crate::syntax::tree::{last_name, names};

pub(super) const RUST: Language = Language {
    extensions: &["rs"],
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    definitions: &[
        ("function_item", Function),
        ("function_signature_item", Function),
        ("macro_definition", Function),
        ("struct_item", Type),
        ("enum_item", Type),
        ("union_item", Type),
        ("trait_item", Type),
        ("type_item", Type),
        ("impl_item", Group),
        ("mod_item", Group),
        ("const_item", Value),
        ("static_item", Value),
    ],
    name: |node, kind, text| match node.kind() {
        "impl_item" => Some((last_name(field(node, "type", text)?)?.to_owned(), kind)),
        "mod_item" => node.child_by_field_name("body").and(by_name_field(node, kind, text)),
        _ => by_name_field(node, kind, text),
    },
    wrappers: &[],
    attributes: &["attribute_item"],
    atoms: &[],
    calls: &[
        ("call_expression", "function"),
        ("macro_invocation", "macro"),
        ("struct_expression", "name"),
    ],
    bases: &[("impl_item", "trait"), ("trait_item", "bounds")],
    imports: &[("use_declaration", "argument")],
    imported,
    has_optional_semicolons: false,
};

/// `crate::a::{b, c}` gives `a/b` and `a/c`.
fn imported(tree: &str) -> Vec<String> {
    let (stem, branches) = tree.split_once('{').unwrap_or((tree, ""));
    let path = |branch: &str| {
        let parts = names(stem).chain(names(branch)).take_while(|&name| name != "as");
        parts
            .filter(|name| !["crate", "self", "super"].contains(name))
            .collect::<Vec<_>>()
            .join("/")
    };
    branches.split(',').map(path).collect()
}
