//! OpenTelemetry logs in OTLP's JSON encoding.

use deja_model::{Input, Severity};
use serde_json::{Map, Value};

use super::{event, first, items, text, time};

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let mut events = Vec::new();
    for resource in payload.get("resourceLogs")?.as_array()? {
        let shared = Value::Object(fields(&resource["resource"]["attributes"]));
        let subject = first(&shared, &["/service.name", "/host.name"]).unwrap_or_default();
        for record in items(&resource["scopeLogs"]).flat_map(|scope| items(&scope["logRecords"])) {
            events.push(read_record(record, subject.clone()));
        }
    }
    Some(events)
}

fn read_record(record: &Value, subject: String) -> Input {
    let severity = match record["severityNumber"].as_u64() {
        Some(1..=8) => Severity::Debug,
        Some(9..=12) => Severity::Info,
        Some(13..=16) => Severity::Warning,
        Some(17..=20) => Severity::Error,
        Some(21..) => Severity::Critical,
        _ => text(&record["severityText"])
            .and_then(|word| Severity::from_word(&word))
            .unwrap_or_default(),
    };
    let body = plain(&record["body"]);
    let said =
        text(&body).or_else(|| (!body.is_null()).then(|| body.to_string())).unwrap_or_default();
    let mut input =
        event("otlp", text(&record["eventName"]).unwrap_or_default(), said, subject, severity);
    for (key, value) in fields(&record["attributes"]) {
        input.attrs.0.entry(key).or_insert(value);
    }
    // With its content, the time in nanoseconds tells a retry from another record.
    input.id = first(record, &["/timeUnixNano", "/observedTimeUnixNano"])
        .filter(|nanos| nanos != "0")
        .map(Into::into);
    input.time = time(record, &["/timeUnixNano", "/observedTimeUnixNano"]);
    input
}

fn fields(pairs: &Value) -> Map<String, Value> {
    items(pairs).filter_map(|pair| Some((text(&pair["key"])?, plain(&pair["value"])))).collect()
}

/// Takes a value out of its `{"stringValue": …}` wrapper.
fn plain(wrapped: &Value) -> Value {
    match wrapped.as_object().and_then(|wrapper| wrapper.iter().next()) {
        Some((kind, inner)) if kind == "arrayValue" => items(&inner["values"]).map(plain).collect(),
        Some((kind, inner)) if kind == "kvlistValue" => fields(&inner["values"]).into(),
        Some((kind, Value::String(digits))) if kind == "intValue" => {
            digits.parse::<i64>().map_or(Value::Null, Value::from)
        }
        Some((_, inner)) => inner.clone(),
        None => Value::Null,
    }
}
