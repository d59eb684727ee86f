//! `journalctl -o json`.

use deja_model::Input;
use serde_json::Value;

use super::{Envelope, Part};
use crate::format::logs::levels::from_syslog;
use crate::format::payloads::{first, first_or_empty, set_if_given, time};

/// What systemd gives a line of a service's output that states no priority.
const DEFAULT_PRIORITY: u8 = 6;
/// systemd's own messages name the unit that they are about. Any other is about the unit that wrote it.
const SUBJECTS: &[&str] = &[
    "/UNIT",
    "/USER_UNIT",
    "/COREDUMP_UNIT",
    "/CONTAINER_NAME",
    "/_SYSTEMD_USER_UNIT",
    "/_SYSTEMD_UNIT",
    "/SYSLOG_IDENTIFIER",
    "/_COMM",
];
const LEFT_OUT: &str =
    "A message was too long for journalctl, which left it out; run journalctl with --all";

pub(super) fn open(entry: &Value) -> Option<Envelope> {
    entry.get("__REALTIME_TIMESTAMP")?;
    let mut outer = Input::default();
    outer.source = "journald".into();
    outer.subject = first_or_empty(entry, SUBJECTS).into();
    outer.id = first(entry, &["/__CURSOR"]).map(Into::into);
    outer.time = time(entry, &["/__REALTIME_TIMESTAMP"]);
    set_if_given(&mut outer, "host", first(entry, &["/_HOSTNAME"]));

    // Output is captured line by line, and its priority says nothing of any one of them. Docker's
    // driver gives all of standard error the priority "error".
    let container = first(entry, &["/CONTAINER_ID"]);
    let stream = first(entry, &["/_STREAM_ID"]);
    let priority = first(entry, &["/PRIORITY", "/PRIORITY/0"]).unwrap_or_default();
    let stated = priority.parse().ok().filter(|&priority| {
        container.is_none() && (stream.is_none() || priority != DEFAULT_PRIORITY)
    });
    stated.inspect(|&priority| outer.attrs.set("severity", from_syslog(priority).as_str()));

    let is_piece =
        entry["_LINE_BREAK"] == "line-max" || entry["CONTAINER_PARTIAL_MESSAGE"] == "true";
    let (line, part) = match (entry.get("MESSAGE"), container.or(stream)) {
        (Some(Value::Null), _) => (format!("{LEFT_OUT} ({})", outer.subject).into(), Part::Record),
        (_, Some(stream)) => {
            (bytes_of(&entry["MESSAGE"]), Part::of_stream([&*stream, &priority], is_piece))
        }
        (_, None) => (bytes_of(&entry["MESSAGE"]), Part::Record),
    };
    Some(Envelope { outer, line, part })
}

/// A field is text, a list of bytes if it has control codes, or a list of those if it was given twice.
fn bytes_of(field: &Value) -> Vec<u8> {
    match field {
        Value::String(text) => text.clone().into(),
        Value::Array(bytes) if bytes.iter().all(Value::is_number) => {
            bytes.iter().filter_map(|byte| u8::try_from(byte.as_u64()?).ok()).collect()
        }
        Value::Array(values) => values.iter().map(bytes_of).collect::<Vec<_>>().join(&b'\n'),
        _ => Vec::new(),
    }
}
