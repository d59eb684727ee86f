//! What container runtimes, journals and log shippers put around a line.
//!
//! The line inside is read as a bare one is, and never trusted. The envelope only adds what the line
//! does not say itself.

mod containers;
mod journal;
mod shippers;
#[cfg(test)]
mod tests;
mod unwrapper;

use deja_model::{DateOrder, Input};
use serde_json::Value;

pub(super) use containers::{CriLine, Pod};
pub(super) use unwrapper::{Item, Unwrapper};

use super::{fields, logs};

pub(super) struct Envelope {
    /// What it says of the line: an event whose text, if any, goes before the line's.
    pub(super) outer: Input,
    /// The line, without its end.
    pub(super) line: Vec<u8>,
    pub(super) part: Part,
}

/// How a line stands to those around it.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// A whole record, which nothing goes on from.
    Record,
    /// A line of the stream with this hash, such as one container's standard error.
    Line(u64),
    /// A piece of such a line, which the stream's next envelope goes on with.
    Piece(u64),
}

impl Part {
    pub(super) fn of_stream<'a>(names: impl IntoIterator<Item = &'a str>, is_piece: bool) -> Self {
        let stream = deja_model::stable_hash(names);
        if is_piece { Self::Piece(stream) } else { Self::Line(stream) }
    }
}

impl Envelope {
    pub(super) fn of_cri(line: &[u8]) -> Option<Self> {
        CriLine::of(line)?.open()
    }

    pub(super) fn of_json(payload: &Value, order: DateOrder) -> Option<Self> {
        let record = payload.as_object().filter(|record| !fields::is_plain_event(record))?;
        journal::open(payload)
            .or_else(|| shippers::open(record, order).filter(|_| !fields::has_text(record)))
    }
}

/// Completes the event of a line with what its envelope says.
pub(super) fn enclose(mut inner: Input, outer: &Input) -> Input {
    let is_local = inner.attrs.0.contains_key(logs::LOCAL_TIME);
    inner.time = if is_local { outer.time.or(inner.time) } else { inner.time.or(outer.time) };
    inner.id = outer.id.clone().or(inner.id);
    for (own, given) in [(&mut inner.source, &outer.source), (&mut inner.subject, &outer.subject)] {
        if !given.is_empty() {
            own.clone_from(given);
        }
    }
    let states_level = inner.attrs.severity().is_some();
    for (key, value) in
        outer.attrs.0.iter().filter(|(key, _)| !(states_level && *key == "severity"))
    {
        inner.attrs.0.entry(key).or_insert_with(|| value.clone());
    }
    inner
}
