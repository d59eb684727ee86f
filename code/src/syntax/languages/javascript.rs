use super::{Language, by_name_field, unquoted};
use crate::syntax::SymbolKind::{Function, Group, Type, Value};

pub(super) const JAVASCRIPT: Language = Language {
    extensions: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    definitions: &[
        ("function_declaration", Function),
        ("generator_function_declaration", Function),
        ("method_definition", Function),
        ("class_declaration", Type),
        ("abstract_class_declaration", Type),
        ("interface_declaration", Type),
        ("type_alias_declaration", Type),
        ("enum_declaration", Type),
        ("internal_module", Group),
        ("variable_declarator", Value),
    ],
    name: |node, kind, text| match (
        kind,
        node.child_by_field_name("value").map(|value| value.kind()),
    ) {
        (Value, _) if node.child_by_field_name("name")?.kind() != "identifier" => None,
        (Value, Some("arrow_function" | "function_expression")) => {
            by_name_field(node, Function, text)
        }
        // A variable in a callback is in no symbol, and yet is none.
        (Value, _) if node.parent()?.parent()?.kind() == "statement_block" => None,
        _ => by_name_field(node, kind, text),
    },
    wrappers: &["export_statement", "lexical_declaration", "variable_declaration"],
    attributes: &["decorator"],
    atoms: &[],
    calls: &[("call_expression", "function"), ("new_expression", "constructor")],
    bases: &[("class_heritage", ""), ("extends_type_clause", "")],
    imports: &[
        ("import_statement", "source"),
        ("export_statement", "source"),
        ("variable_declarator", "value"),
    ],
    imported: |code| match code.strip_prefix("require(") {
        Some(argument) => unquoted(argument.split(')').next().unwrap_or_default()),
        None if code.starts_with("'.") || code.starts_with("\".") => unquoted(code),
        None => Vec::new(),
    },
    has_optional_semicolons: true,
};

pub(super) const TYPESCRIPT: Language = Language {
    extensions: &["ts", "mts", "cts"],
    grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    ..JAVASCRIPT
};

pub(super) const TSX: Language = Language {
    extensions: &["tsx"],
    grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
    ..JAVASCRIPT
};
