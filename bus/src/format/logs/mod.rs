//! Structured logs, in JSON or logfmt, by the keys that logging libraries use.

pub(super) mod exceptions;
pub(super) mod levels;
mod logfmt;
#[cfg(test)]
mod tests;

use deja_model::{DateOrder, Input, Severity, Timestamp};
use serde_json::Value;

use super::fields::{self, Object};
use super::payloads::text;
use crate::masking::is_secret_name;

/// In each list the more telling key comes first.
const MESSAGE_KEYS: &[&str] = &[
    "msg",
    "message",
    "@message",
    "short_message",
    "@m",
    "@mt",
    "fields.message",
    "record.message",
    "log",
];
/// structlog's, and too common a word to mean a message unless there is a level too.
const EVENT_KEY: &str = "event";
const TIME_KEYS: &[&str] = &[
    "@timestamp",
    "timestamp",
    "time",
    "ts",
    "datetime",
    "t",
    "@t",
    "timeMillis",
    "instant.epochSecond",
    "record.time.timestamp",
];
const SUBJECT_KEYS: &[&str] =
    &["kubernetes.pod_name", "kubernetes.pod.name", "service", "service.name", "app"];
/// What an access log has, and another line with a `status` does not.
const REQUEST_KEYS: &[&str] = &[
    "method",
    "request",
    "request_method",
    "http.request.method",
    "uri",
    "request_uri",
    "url",
    "remote_addr",
    "user_agent",
    "http_user_agent",
];
/// The attribute that keeps a time which was written without a zone, and so read as UTC.
pub(super) const LOCAL_TIME: &str = "local_time";

/// The value at a key in any case, or at a dotted path, whether that is nested or one key.
pub(super) fn lookup<'a>(fields: &'a Object, path: &str) -> Option<&'a Value> {
    let get = |name: &str| {
        fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    let nested = || {
        let (first, rest) = path.split_once('.')?;
        lookup(get(first)?.as_object()?, rest)
    };
    get(path).or_else(nested).filter(|value| !value.is_null())
}

/// The first of these keys that leads to text, with that text.
pub(super) fn first(fields: &Object, keys: &[&'static str]) -> Option<(&'static str, String)> {
    keys.iter().find_map(|&key| Some((key, text(lookup(fields, key)?)?)))
}

fn is_message_key(key: &str) -> bool {
    MESSAGE_KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))
}

/// The event of a line of JSON, unless that is an input for deja or has no message.
pub(super) fn read_json(fields: &Object, order: DateOrder) -> Option<Input> {
    if fields::has_text(fields) && !is_log_despite_text(fields) {
        return None;
    }
    read(fields, order)
}

/// An application may log a field called `text` or `title`, and an input may have one called `message`.
fn is_log_despite_text(fields: &Object) -> bool {
    // Beside a text, `log` is more often a path than a line.
    let has_message = first(fields, MESSAGE_KEYS).is_some_and(|(key, _)| key != "log");
    let has = |key| lookup(fields, key).is_some_and(|value| value.is_string() || value.is_number());
    let is_own = match (has("title"), has("text")) {
        (true, true) => true,
        (false, false) => false,
        _ => ["id", "source", "subject", "type"].into_iter().any(has),
    };
    has_message
        && levels::is_stated(fields)
        && !is_own
        && !fields::has_any(fields, &["attrs", "scope", "used", "resolves", "media"])
}

/// The event of a line of logfmt, with the trace that may follow it.
pub(super) fn read_logfmt(lines: &str, order: DateOrder) -> Option<Input> {
    let (line, trace) =
        lines.split_at(memchr::memchr(b'\n', lines.as_bytes()).unwrap_or(lines.len()));
    let mut event = read(&logfmt::fields(line)?, order)?;
    event.text.push_str(trace);
    Some(event)
}

fn read(fields: &Object, order: DateOrder) -> Option<Input> {
    let message = first(fields, MESSAGE_KEYS);
    if (message.is_none() && !levels::is_stated(fields)) || fields::has_deja_type(fields) {
        return None;
    }
    let has_message = message.is_some();
    let (key, message) = message.or_else(|| first(fields, &[EVENT_KEY])).unwrap_or_default();
    let mut event = around(fields, key, order);
    event.text = message;
    exceptions::describe(&mut event);
    if event.text.is_empty() {
        return None;
    } else if !has_message {
        let line_end = event.text.find('\n').unwrap_or(event.text.len());
        event.text.insert_str(line_end, &particulars(&event.attrs.0, ""));
    }
    Some(event)
}

/// The fields in words, as ` key="value"`. With no message, they are what tells two lines apart.
fn particulars(fields: &Object, parent: &str) -> String {
    let written = |(key, value): (&String, &Value)| {
        let path = format!("{parent}{key}");
        let mut known =
            [levels::KEYS, TIME_KEYS, SUBJECT_KEYS, &[LOCAL_TIME]].into_iter().flatten();
        let is_read =
            known.any(|known| known.eq_ignore_ascii_case(&path)) || exceptions::is_part(&path);
        match value {
            _ if is_read || is_secret_name(key) => None,
            Value::String(text) if !text.is_empty() => Some(format!(" {path}={value}")),
            Value::Object(inner) => Some(particulars(inner, &format!("{path}."))),
            _ => None,
        }
    };
    fields.iter().filter_map(written).collect()
}

/// An event without text, with all that a line says beside the message at `message_key`.
pub(super) fn around(fields: &Object, message_key: &str, order: DateOrder) -> Input {
    let mut event = Input::default();
    let time_key = stamp(&mut event, fields, order);
    event.subject = first(fields, SUBJECT_KEYS).unwrap_or_default().1.into();
    let is_used =
        |key: &str| [message_key, time_key].iter().any(|used| key.eq_ignore_ascii_case(used));
    let others = fields.iter().filter(|(key, _)| !is_used(key));
    event.attrs.0.extend(others.map(|(key, value)| (key.clone(), value.clone())));
    levels::stated(fields).inspect(|level| event.attrs.set("severity", level.as_str()));
    event
}

/// Gives the event the line's time, and says which key had it.
fn stamp(event: &mut Input, fields: &Object, order: DateOrder) -> &'static str {
    for &key in TIME_KEYS {
        let Some(written) = lookup(fields, key).and_then(text) else { continue };
        // A small number is a duration, and Go writes an unset time as the year 1.
        let is_a_date = |time: &Timestamp| time.millis() > 100_000_000_000;
        if let Some(time) = Timestamp::read(&written, order).ok().filter(is_a_date) {
            event.time = Some(time);
            if !Timestamp::names_zone(&written) {
                event.attrs.set(LOCAL_TIME, written);
            }
            return key;
        }
    }
    ""
}

/// A line of JSON with no message, such as an access log's, is its own text. A request's values
/// are a stranger's words, so its status says how bad it is. Any other line's words may say worse.
pub(super) fn read_wordless(line: &str, fields: &Object, order: DateOrder) -> Input {
    let mut event = Input::event(line);
    stamp(&mut event, fields, order);
    let status = first(fields, &["status", "status_code", "http.response.status_code"]);
    let status = status.and_then(|(_, status)| status.parse::<u16>().ok());
    let status = status.filter(|status| (100..600).contains(status));
    status.inspect(|&status| event.attrs.set("status", status));
    let by_status =
        status.map(|status| if status < 500 { Severity::Info } else { Severity::Error });
    let is_request = REQUEST_KEYS.iter().any(|key| lookup(fields, key).is_some());
    let mut words = line.split(|c: char| !c.is_alphabetic()).filter_map(Severity::from_word);
    let by_status = by_status.filter(|&level| {
        is_request || (level == Severity::Error && !words.any(|word| word == Severity::Critical))
    });
    levels::stated(fields)
        .or(by_status)
        .inspect(|level| event.attrs.set("severity", level.as_str()));
    event
}
