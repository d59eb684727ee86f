//! The exception in a line's fields. It goes into the text, since that is what tells two events apart.

use deja_model::{Input, clip};
use serde_json::Value;

use super::lookup;
use crate::format::fields::Object;

/// Where loggers put an error, as text or as an object with the parts below.
const PLACES: &[&str] = &[
    "error",
    "err",
    "exception",
    "thrown",
    "context.exception",
    "fields.error",
    "record.exception",
];
const TYPES: &[&str] = &["type", "class", "name", "kind", "exception_class", "exc_type"];
const MESSAGES: &[&str] = &["message", "exception_message", "value", "exc_value"];
const STACKS: &[&str] = &["stack_trace", "stacktrace", "stack", "exc_info", "traceback", "@x"];
/// What is kept of a stack trace.
const STACK_BYTES: usize = 16 << 10;

/// Whether the field at this dotted path is one that [`describe`] reads.
pub(super) fn is_part(path: &str) -> bool {
    let is_place = |path: &str| PLACES.iter().any(|place| place.eq_ignore_ascii_case(path));
    is_place(path)
        || STACKS.contains(&path)
        || path.rsplit_once('.').is_some_and(|(place, _)| is_place(place))
}

/// Appends to the event's text what its attributes say of an exception.
pub(in crate::format) fn describe(event: &mut Input) {
    let fields = &event.attrs.0;
    let said =
        |value: &Value| Some(value.as_str()?.trim().to_owned()).filter(|said| !said.is_empty());
    let errors: Vec<&Value> = PLACES.iter().filter_map(|place| lookup(fields, place)).collect();
    let parts = parts_of(&errors, fields);
    let part = |names: &[&str]| {
        names.iter().find_map(|name| {
            parts
                .iter()
                .filter(|(key, _)| key.eq_ignore_ascii_case(name))
                .find_map(|(_, value)| said(value))
        })
    };
    // An error that is given as text of several lines is a trace.
    let (trace, line) = match errors.iter().copied().find_map(said) {
        Some(text) if text.contains('\n') => (Some(text), None),
        line => (None, line),
    };
    let stack = trace
        .or_else(|| part(STACKS))
        .or_else(|| STACKS.iter().find_map(|name| said(lookup(fields, name)?)));
    let stack = clip(stack.as_deref().unwrap_or_default(), STACK_BYTES);

    let head = [part(TYPES), part(MESSAGES).or(line)];
    if !head.iter().flatten().all(|part| stack.contains(part)) {
        for part in head.iter().flatten() {
            if !event.text.contains(part) {
                append(&mut event.text, ": ", part);
            }
        }
    }
    if !event.text.contains(stack) {
        append(&mut event.text, "\n", stack);
    }
    // One copy of a trace is enough.
    event.attrs.0.retain(|_, value| {
        stack.is_empty() || value.as_str().is_none_or(|text| text.trim() != stack)
    });
}

/// The parts in `{"error":{"type":…}}`, in the first of a list of such, and in `{"error.type":…}`.
fn parts_of<'a>(errors: &[&'a Value], fields: &'a Object) -> Vec<(&'a str, &'a Value)> {
    let objects = errors.iter().filter_map(|error| error.get(0).unwrap_or(error).as_object());
    let flat = fields.iter().filter_map(|(key, value)| {
        key.rsplit_once('.')
            .filter(|(place, _)| PLACES.contains(place))
            .map(|(_, name)| (name, value))
    });
    objects.flatten().map(|(name, value)| (name.as_str(), value)).chain(flat).collect()
}

fn append(text: &mut String, separator: &str, more: &str) {
    if !text.is_empty() {
        text.push_str(separator);
    }
    text.push_str(more);
}
