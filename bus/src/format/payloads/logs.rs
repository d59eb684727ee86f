//! journald's JSON, and JSON logs with their usual keys.

use deja_model::{Input, Severity};
use serde_json::Value;

use super::{event, first, first_or_empty, items, set_if_given, text, time};

const MESSAGE_KEYS: [&str; 4] = ["msg", "message", "@message", "log"];
const TIME_KEYS: [&str; 4] = ["ts", "time", "timestamp", "@timestamp"];
const LEVEL_KEYS: [&str; 5] = ["level", "severity", "lvl", "levelname", "log.level"];

pub(super) fn read_journal(entry: &Value) -> Option<Vec<Input>> {
    entry.get("__REALTIME_TIMESTAMP")?;
    // A message that is not plain UTF-8 comes as a list of bytes.
    let bytes = || {
        items(&entry["MESSAGE"])
            .filter_map(|byte| u8::try_from(byte.as_u64()?).ok())
            .collect::<Vec<_>>()
    };
    let said =
        text(&entry["MESSAGE"]).unwrap_or_else(|| String::from_utf8_lossy(&bytes()).into_owned());
    let severity = match text(&entry["PRIORITY"]).as_deref() {
        Some("0" | "1" | "2") => Severity::Critical,
        Some("3") => Severity::Error,
        Some("4") => Severity::Warning,
        Some("7") => Severity::Debug,
        _ => Severity::Info,
    };
    let subject = first_or_empty(entry, &["/_SYSTEMD_UNIT", "/SYSLOG_IDENTIFIER", "/_COMM"]);
    let mut input = event("journald", String::new(), said, subject, severity);
    set_if_given(&mut input, "host", first(entry, &["/_HOSTNAME"]));
    (input.id, input.time) =
        (first(entry, &["/__CURSOR"]).map(Into::into), time(entry, &["/__REALTIME_TIMESTAMP"]));
    // The journal records blank lines too.
    Some(if input.text.trim().is_empty() { Vec::new() } else { vec![input] })
}

/// Anything with `text`, `title` or a `deja.` type is deja's own input, and never gets here.
pub(in crate::format) fn read_json_log(line: &Value) -> Option<Vec<Input>> {
    let fields = line.as_object().filter(|fields| !crate::format::fields::has_text(fields))?;
    let find = |keys: &[&str]| {
        fields.iter().find(|(key, _)| keys.iter().any(|known| key.eq_ignore_ascii_case(known)))
    };
    let ((message_key, message), when) = (find(&MESSAGE_KEYS)?, find(&TIME_KEYS));
    let mut input = Input::event(text(message)?);
    if let Some(error) = first(line, &["/error", "/err", "/error/message", "/err/message"]) {
        input.text = format!("{}: {error}", input.text);
    }
    input.time = when.and_then(|(_, when)| time(when, &[""]));
    input.subject = first_or_empty(line, &["/service", "/service/name", "/app"]).into();
    let is_used = |key: &String| {
        key == message_key
            || (input.time.is_some() && when.is_some_and(|(time_key, _)| key == time_key))
    };
    input.attrs.0 = fields
        .iter()
        .filter(|(key, _)| !is_used(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    // pino and bunyan count their levels in tens.
    let severity = find(&LEVEL_KEYS).and_then(|(_, level)| match level.as_u64() {
        Some(..=20) => Some(Severity::Debug),
        Some(21..=30) => Some(Severity::Info),
        Some(31..=40) => Some(Severity::Warning),
        Some(41..=50) => Some(Severity::Error),
        Some(_) => Some(Severity::Critical),
        None => Severity::from_word(level.as_str()?),
    });
    set_if_given(&mut input, "severity", severity.map(|severity| severity.as_str().to_owned()));
    Some(vec![input])
}
