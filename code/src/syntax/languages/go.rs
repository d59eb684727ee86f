use super::{Language, by_name_field, field, unquoted};
use crate::syntax::SymbolKind::{Function, Type, Value};
use crate::syntax::tree::names;

pub(super) const GO: Language = Language {
    extensions: &["go"],
    grammar: || tree_sitter_go::LANGUAGE.into(),
    definitions: &[
        ("function_declaration", Function),
        ("method_declaration", Function),
        ("type_spec", Type),
        ("const_spec", Value),
        ("var_spec", Value),
    ],
    name: |node, kind, text| {
        let (name, kind) = by_name_field(node, kind, text)?;
        let owner = field(node, "receiver", text)
            .and_then(|receiver| names(receiver.split('[').next()?).next_back());
        Some((owner.map_or_else(|| name.clone(), |owner| format!("{owner}.{name}")), kind))
    },
    wrappers: &[],
    attributes: &[],
    atoms: &[],
    calls: &[("call_expression", "function"), ("composite_literal", "type")],
    bases: &[("type_elem", "")],
    imports: &[("import_spec", "path")],
    imported: unquoted,
    has_optional_semicolons: false,
};
