//! The exception in a line's fields. It goes into the text, since that is what tells two events apart.

use deja_model::{Input, clip};
use serde_json::Value;

use super::lookup;
use crate::format::fields::Object;

/// Where loggers put an error, as text or as an object with the parts below.
const PLACES: &[&str] =
    &["error", "err", "exception", "thrown", "context.exception", "fields.error"];
const TYPES: &[&str] = &["type", "class", "name", "kind", "exception_class"];
const MESSAGES: &[&str] = &["message", "exception_message", "value"];
const STACKS: &[&str] = &["stack_trace", "stacktrace", "stack", "exc_info", "traceback", "@x"];
/// What is kept of a stack trace.
const STACK_BYTES: usize = 16 << 10;

/// Appends to the event's text what its attributes say of an exception.
pub(in crate::format) fn describe(event: &mut Input) {
    let fields = &event.attrs.0;
    let said =
        |value: &Value| Some(value.as_str()?.trim().to_owned()).filter(|said| !said.is_empty());
    let has_place = fields.keys().any(|key| {
        PLACES
            .iter()
            .any(|place| key.get(..3).is_some_and(|start| place[..3].eq_ignore_ascii_case(start)))
    });
    let places = || PLACES.iter().filter(|_| has_place);
    let part = |names: &[&str]| {
        places().find_map(|place| names.iter().find_map(|name| said(part_of(fields, place, name)?)))
    };
    let whole = places().find_map(|place| said(lookup(fields, place)?));
    // An error that is given as text of several lines is a trace.
    let (trace, line): (Vec<_>, Vec<_>) = whole.into_iter().partition(|text| text.contains('\n'));
    let stack = trace.into_iter().next().or_else(|| part(STACKS));
    let stack = stack.or_else(|| STACKS.iter().find_map(|name| said(lookup(fields, name)?)));
    let stack = clip(stack.as_deref().unwrap_or_default(), STACK_BYTES);

    for part in [part(TYPES), part(MESSAGES).or(line.into_iter().next())].into_iter().flatten() {
        if !stack.contains(&part) && !event.text.contains(&part) {
            append(&mut event.text, ": ", &part);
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

/// `{"error":{"type":…}}`, or `{"error.type":…}`.
fn part_of<'a>(fields: &'a Object, place: &str, name: &str) -> Option<&'a Value> {
    let is_it =
        |key: &str| key.rsplit_once('.').is_some_and(|(start, end)| start == place && end == name);
    let flat = || fields.iter().find(|(key, _)| is_it(key)).map(|(_, value)| value);
    lookup(fields, place).and_then(|error| lookup(error.as_object()?, name)).or_else(flat)
}

fn append(text: &mut String, separator: &str, more: &str) {
    if !text.is_empty() {
        text.push_str(separator);
    }
    text.push_str(more);
}
