//! OpenTelemetry logs in OTLP's JSON and protobuf encodings.

use deja_model::{DateOrder, Input, Severity, decode_text};
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use prost::Message;
use serde_json::{Map, Value};

use super::{first, items, text, time};
use crate::format::envelopes::enclose;
use crate::format::{logs, meaning};

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let mut events = Vec::new();
    for resource in payload.get("resourceLogs")?.as_array()? {
        let shared = Value::Object(fields(&resource["resource"]["attributes"]));
        let subject =
            first(&shared, &["/service.name", "/k8s.pod.name", "/host.name"]).unwrap_or_default();
        for record in items(&resource["scopeLogs"]).flat_map(|scope| items(&scope["logRecords"])) {
            events.push(read_record(record, subject.clone()));
        }
    }
    Some(events)
}

fn read_record(record: &Value, subject: String) -> Input {
    let mut outer = Input::default();
    (outer.source, outer.subject) = ("otlp".into(), subject.into());
    outer.attrs.0 = fields(&record["attributes"]);
    severity_of(record).inspect(|severity| outer.attrs.set("severity", severity.as_str()));
    // Zero stands for a time that is not known. With its content, the time in nanoseconds tells a
    // retry from another record.
    let times = ["/timeUnixNano", "/observedTimeUnixNano"];
    let nanos = times.iter().filter_map(|time| first(record, &[time])).find(|nanos| nanos != "0");
    (outer.id, outer.time) = (nanos.map(Into::into), time(record, &times));

    let inner = match plain(&record["body"]) {
        Value::Null => Input::default(),
        Value::Object(body) => logs::read_json(&body, DateOrder::Unknown)
            .unwrap_or_else(|| Input::event(Value::Object(body).to_string())),
        Value::String(line) => {
            meaning::of_log_line(line.trim()).unwrap_or_else(|| Input::event(line.trim()))
        }
        other => Input::event(other.to_string()),
    };
    let mut event = enclose(inner, &outer);
    event.title = text(&record["eventName"]).unwrap_or_default();
    logs::exceptions::describe(&mut event);
    event
}

fn severity_of(record: &Value) -> Option<Severity> {
    Some(match record["severityNumber"].as_u64() {
        Some(1..=8) => Severity::Debug,
        Some(9..=12) => Severity::Info,
        Some(13..=16) => Severity::Warning,
        Some(17..=20) => Severity::Error,
        Some(21..) => Severity::Critical,
        _ => Severity::from_word(&text(&record["severityText"])?)?,
    })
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

/// `google.rpc.Status`. OTLP leaves its code unused.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

impl OtlpEncoding {
    /// The encoding of a request with this `Content-Type`.
    pub fn of(content_type: &str) -> Self {
        if content_type.contains("protobuf") { Self::Protobuf } else { Self::Json }
    }

    /// The `Content-Type` of an answer.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/x-protobuf",
        }
    }

    /// The answer to a request that has failed as a whole.
    pub fn failure(self, message: String) -> Vec<u8> {
        match self {
            Self::Json => serde_json::json!({"message": message}).to_string().into(),
            Self::Protobuf => Status { message }.encode_to_vec(),
        }
    }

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
            Value::Object(crate::format::fields::parse_object(&decode_text(body))?)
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
