//! A team's past: the problems in its ticket exports, postmortems and runbooks, and what fixed them.

mod csv;
mod json;
mod markdown;
mod remedy;
#[cfg(test)]
mod tests;
mod ticket;

use std::collections::HashSet;
use std::path::Path;

use deja_model::{DateOrder, Input, Timestamp, decode_text, is_binary};

/// What is kept of a description. Its start says what the problem is; the rest is pasted logs.
const TEXT_BYTES: usize = 16 << 10;

/// One ticket, or one problem of a document.
#[derive(Debug, Clone, PartialEq)]
pub struct PastProblem {
    /// Each way in which it showed. All have its key or path as their id.
    pub events: Vec<Input>,
    /// What fixed it, if that was written down.
    pub fix: Option<String>,
    /// When it was fixed, if that is known.
    pub fixed_at: Option<Timestamp>,
}

/// Each problem or refused record, with the line on which it starts.
pub type PastProblems = Vec<(u64, Result<PastProblem, String>)>;

/// Why nothing was read from a file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotPast {
    /// It is some other kind of file.
    #[error("it is no ticket export, postmortem or runbook: {0}")]
    Other(&'static str),
    /// It cannot be parsed.
    #[error("{0}")]
    Broken(String),
}

/// Whether a file of this name may be a ticket export or a document.
pub fn may_hold_past(path: &Path) -> bool {
    let name = path.to_string_lossy();
    is_called(&name, &[".csv", ".tsv", ".json", ".jsonl", ".ndjson"]) || is_markdown(&name)
}

fn is_called(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|end| name.to_lowercase().trim_end_matches(".gz").ends_with(end))
}

fn is_markdown(name: &str) -> bool {
    is_called(name, &[".md", ".markdown"])
}

/// The problems in the file called `name`, which becomes their source.
pub fn read_past(name: &str, bytes: &[u8], order: DateOrder) -> Result<PastProblems, NotPast> {
    if is_binary(bytes) {
        return Err(NotPast::Other("it is binary; export the tickets as CSV or JSON"));
    }
    let text = decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    let mut problems = if is_markdown(name) {
        markdown::problems(name, &text)?
    } else {
        let records = match text.trim_start().starts_with(['{', '[']) {
            true => json::records(&text)?,
            false => csv::records(&text, is_called(name, &[".csv", ".tsv"]))?,
        };
        let tickets = records
            .into_iter()
            .map(|(line, fields)| (line, fields.and_then(|fields| ticket::read(&fields, order))));
        latest_of_each(tickets.collect())
    };
    for (_, problem) in &mut problems {
        let mut events = problem.iter_mut().flat_map(|problem| &mut problem.events);
        let checked = events.try_for_each(|event| {
            event.source = name.into();
            event.check()
        });
        if let Err(reason) = checked {
            *problem = Err(reason);
        }
    }
    Ok(problems)
}

/// An incremental export has a ticket again each time that it changed.
fn latest_of_each(mut tickets: PastProblems) -> PastProblems {
    let mut keys = HashSet::new();
    tickets.reverse();
    tickets.retain(|(_, ticket)| match ticket {
        Ok(ticket) => ticket.events.iter().all(|event| keys.insert(event.id.clone())),
        Err(_) => true,
    });
    tickets.reverse();
    tickets
}
