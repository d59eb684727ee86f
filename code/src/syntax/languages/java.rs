use super::{Language, by_name_field};
use crate::syntax::SymbolKind::{Function, Type};
use crate::syntax::tree::names;

pub(super) const JAVA: Language = Language {
    extensions: &["java"],
    grammar: || tree_sitter_java::LANGUAGE.into(),
    definitions: &[
        ("method_declaration", Function),
        ("constructor_declaration", Function),
        ("class_declaration", Type),
        ("interface_declaration", Type),
        ("enum_declaration", Type),
        ("record_declaration", Type),
    ],
    name: by_name_field,
    wrappers: &[],
    attributes: &[],
    atoms: &[],
    calls: &[("method_invocation", "name"), ("object_creation_expression", "type")],
    bases: &[("superclass", ""), ("super_interfaces", ""), ("extends_interfaces", "")],
    imports: &[("import_declaration", "")],
    imported: |statement| {
        vec![
            names(statement)
                .filter(|name| !["import", "static"].contains(name))
                .collect::<Vec<_>>()
                .join("/"),
        ]
    },
    has_optional_semicolons: false,
};
