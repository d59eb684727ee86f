//! OpenTelemetry logs in OTLP's JSON and protobuf encodings.

use deja_model::{Input, Severity};
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use prost::Message;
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

/// How a request to `/v1/logs`, and its answer, are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OtlpEncoding {
    /// `application/json`.
    Json,
    /// `application/x-protobuf`.
    Protobuf,
}

impl OtlpEncoding {
    /// The answer to a request of which `rejected` records were refused, the first for `reason`.
    pub fn answer(self, rejected: usize, reason: String) -> Vec<u8> {
        let partial = ExportLogsPartialSuccess {
            rejected_log_records: rejected as i64,
            error_message: reason,
        };
        let answer =
            ExportLogsServiceResponse { partial_success: (rejected > 0).then_some(partial) };
        match self {
            Self::Json if rejected == 0 => b"{}".to_vec(),
            Self::Json => serde_json::to_vec(&answer).unwrap_or_default(),
            Self::Protobuf => answer.encode_to_vec(),
        }
    }
}

/// The events of an export request, which may be larger than one input.
pub fn read_otlp(encoding: OtlpEncoding, body: &[u8]) -> Result<Vec<Input>, String> {
    let request = match encoding {
        OtlpEncoding::Json => {
            Value::Object(crate::format::fields::parse_object(&crate::format::decode_text(body))?)
        }
        OtlpEncoding::Protobuf => {
            let request =
                ExportLogsServiceRequest::decode(body).map_err(|error| error.to_string())?;
            serde_json::to_value(request).map_err(|error| error.to_string())?
        }
    };
    match read(&request) {
        None if request.as_object().is_some_and(Map::is_empty) => Ok(Vec::new()),
        events => {
            events.ok_or_else(|| "an OTLP request has a list called \"resourceLogs\"".to_owned())
        }
    }
}
