//! A Markdown runbook is a fact about itself, so that an edit supersedes the version before it.

use deja_model::{Input, Timestamp, decode_text};

/// The source of every runbook.
pub(crate) const SOURCE: &str = "runbooks";

/// The runbook called `name`, as it has been since `changed`.
pub fn read_runbook(name: &str, bytes: &[u8], changed: Timestamp) -> Result<Input, String> {
    let text = decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let front_matter = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
    let (front, body) = front_matter.unwrap_or(("", &text));
    let body = body.trim();

    let declared = front.lines().find_map(|line| line.strip_prefix("title:"));
    let heading = || {
        let mut prose = body.lines().take_while(|line| !line.starts_with("```"));
        prose.find_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '))
    };
    let stem =
        std::path::Path::new(name).file_stem().and_then(|stem| stem.to_str()).unwrap_or(name);
    let title = declared.or_else(heading).map(|title| title.trim().trim_matches(['"', '\'']));
    let title = title.filter(|title| !title.is_empty()).unwrap_or(stem);

    let mut fact =
        Input::fact(if body.is_empty() { title } else { body }).with_id(name).at(changed);
    (fact.title, fact.source, fact.subject) = (title.to_owned(), SOURCE.into(), name.into());
    fact.check().map(|()| fact)
}
