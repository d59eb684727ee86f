//! CloudEvents in structured JSON. A batch is an array of them.

use deja_model::{Input, Severity};
use serde_json::Value;

use super::{event, first, first_or_empty, text, time};

const OWN_FIELDS: [&str; 8] =
    ["specversion", "type", "source", "id", "time", "subject", "data", "data_base64"];

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let (_, kind) = (payload.get("specversion")?, first(payload, &["/type"])?);
    let data = &payload["data"];
    let said = text(data).or_else(|| first(data, &["/text", "/message", "/msg", "/description"]));
    let said = said.or_else(|| (!data.is_null()).then(|| data.to_string())).unwrap_or_default();
    let severity = first(payload, &["/severity", "/data/severity", "/data/level"])
        .and_then(|word| Severity::from_word(&word));
    let title = first(data, &["/title", "/summary"]).unwrap_or_else(|| kind.clone());
    let mut input = event(
        &first_or_empty(payload, &["/source"]),
        title,
        said,
        first_or_empty(payload, &["/subject"]),
        severity.unwrap_or_default(),
    );
    (input.label, input.id, input.time) =
        (kind.into(), first(payload, &["/id"]).map(Into::into), time(payload, &["/time"]));
    for (key, value) in payload
        .as_object()?
        .iter()
        .filter(|(key, value)| !OWN_FIELDS.contains(&key.as_str()) && !value.is_null())
    {
        input.attrs.0.entry(key).or_insert_with(|| value.clone());
    }
    Some(vec![input])
}
