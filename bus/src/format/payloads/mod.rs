//! Other tools' JSON, recognised by its shape. Adding one is a file here and a line in `FORMATS`.
//!
//! Each input gets a readable title, a subject, a severity, and an id that names one occurrence in
//! one state. All of it is strangers' text, so it only ever makes events.

mod alerts;
mod cloudevents;
mod github;
mod kubernetes;
mod mapping;
mod otlp;
mod sentry;
#[cfg(test)]
mod tests;

use deja_model::{Input, Severity, Timestamp};
use serde_json::Value;

pub use cloudevents::structured_cloud_event;
pub(super) use github::form_payload;
pub use mapping::{Mapping, Mappings};
pub use otlp::{OtlpEncoding, read_otlp};

/// Gives a payload's events, or nothing if it is not of this format.
type Format = fn(&Value) -> Option<Vec<Input>>;

/// The more particular shapes come first.
const FORMATS: &[Format] = &[
    cloudevents::read,
    alerts::read_group,
    alerts::read_legacy_grafana,
    sentry::read,
    github::read,
    kubernetes::read,
    otlp::read,
];

pub(super) fn recognise(payload: &Value) -> Option<Vec<Input>> {
    let mut events = FORMATS.iter().find_map(|format| format(payload))?;
    for event in events.iter_mut().filter(|event| event.label.to_lowercase().starts_with("deja.")) {
        event.attrs.set("type", std::mem::take(&mut event.label).as_str());
    }
    Some(events)
}

/// A scalar as text; nothing for anything else, or for an empty string.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The first of these JSON pointers that leads to text.
pub(super) fn first(value: &Value, pointers: &[&str]) -> Option<String> {
    pointers.iter().find_map(|pointer| text(value.pointer(pointer)?))
}

pub(super) fn first_or_empty(value: &Value, pointers: &[&str]) -> String {
    first(value, pointers).unwrap_or_default()
}

/// The first that leads to a time. Go writes an unset time as the year 1, and others as zero.
pub(super) fn time(value: &Value, pointers: &[&str]) -> Option<Timestamp> {
    let read = |pointer: &&str| text(value.pointer(pointer)?)?.parse::<Timestamp>().ok();
    pointers.iter().filter_map(read).find(|time| time.millis() > 0)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// An event from `source`, with the parts that every format has.
pub(super) fn event(
    source: &str,
    title: String,
    text: String,
    subject: String,
    severity: Severity,
) -> Input {
    let mut event = Input::event(text);
    (event.source, event.title, event.subject) = (source.into(), title, subject.into());
    event.attrs.set("severity", severity.as_str());
    event
}

pub(super) fn set_if_given(event: &mut Input, key: &str, value: Option<String>) {
    if let Some(value) = value {
        event.attrs.set(key, value);
    }
}
