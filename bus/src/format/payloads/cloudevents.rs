//! CloudEvents in structured JSON and in binary mode. A batch is an array of them.

use base64::prelude::{BASE64_STANDARD, Engine};
use deja_model::{Input, Severity, decode_text, is_binary};
use serde_json::Value;

use super::{event, first, first_or_empty, text, time};

const OWN_FIELDS: [&str; 8] =
    ["specversion", "type", "source", "id", "time", "subject", "data", "data_base64"];

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let (_, kind) = (payload.get("specversion")?, first(payload, &["/type"])?);
    let decoded =
        payload["data_base64"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
    let decoded = decoded.map(|bytes| data_of(&bytes));
    let data = decoded.as_ref().unwrap_or(&payload["data"]);
    let said = text(data).or_else(|| first(data, &["/text", "/message", "/msg", "/description"]));
    let said = said.or_else(|| (!data.is_null()).then(|| data.to_string())).unwrap_or_default();
    let severity = first(payload, &["/severity"])
        .or_else(|| first(data, &["/severity", "/level"]))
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

/// An event in binary mode, whose attributes are `ce-` headers, rewritten in structured JSON.
pub fn structured_cloud_event<'a>(
    headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    body: &[u8],
) -> Option<Vec<u8>> {
    let attribute = |(name, value): (&str, &[u8])| {
        let (prefix, name) = name.split_at_checked(3)?;
        let is_attribute = ["ce-", "ce_"].iter().any(|known| prefix.eq_ignore_ascii_case(known));
        is_attribute.then(|| {
            (
                name.to_ascii_lowercase(),
                percent_encoding::percent_decode(value).decode_utf8_lossy().into(),
            )
        })
    };
    let mut event: serde_json::Map<String, Value> =
        headers.into_iter().filter_map(attribute).collect();
    event.get("specversion")?;
    event.insert("data".to_owned(), data_of(body));
    serde_json::to_vec(&event).ok()
}

/// Data that came as bytes: JSON, text, or nothing that can be remembered.
fn data_of(bytes: &[u8]) -> Value {
    match serde_json::from_slice(bytes) {
        Ok(json) => json,
        Err(_) if is_binary(bytes) => Value::Null,
        Err(_) => decode_text(bytes).into(),
    }
}
