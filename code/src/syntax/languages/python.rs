use super::{Language, by_name_field, field};
use crate::syntax::SymbolKind::{Function, Type, Value};

pub(super) const PYTHON: Language = Language {
    extensions: &["py", "pyi"],
    grammar: || tree_sitter_python::LANGUAGE.into(),
    definitions: &[
        ("function_definition", Function),
        ("class_definition", Type),
        ("assignment", Value),
    ],
    name: |node, kind, text| match kind {
        Value if node.child_by_field_name("left")?.kind() != "identifier" => None,
        Value => Some((field(node, "left", text)?.to_owned(), kind)),
        _ => by_name_field(node, kind, text),
    },
    wrappers: &["decorated_definition"],
    attributes: &[],
    atoms: &["string_content", "format_specifier"],
    calls: &[("call", "function"), ("decorator", "")],
    bases: &[("class_definition", "superclasses")],
    imports: &[("import_statement", ""), ("import_from_statement", "")],
    imported,
    has_optional_semicolons: true,
};

/// What `from a import b` names may be a module too, so it is given as `a/b`.
fn imported(statement: &str) -> Vec<String> {
    let Some((from, names)) = statement.split_once(" import").or(statement.split_once("import"))
    else {
        return Vec::new();
    };
    let from = from.trim_start_matches("from").trim();
    let module = from.trim_start_matches('.');
    let start = match from.len() - module.len() {
        0 => String::new(),
        dots => format!("./{}", "../".repeat(dots - 1)),
    };
    let names = names.split(',').filter_map(|name| {
        name.split(|c: char| c.is_whitespace() || "()\\".contains(c)).find(|name| !name.is_empty())
    });
    names
        .map(|name| {
            format!(
                "{start}{}",
                format!("{module}.{name}").trim_start_matches('.').replace('.', "/")
            )
        })
        .collect()
}
