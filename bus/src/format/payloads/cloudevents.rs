//! CloudEvents in structured JSON and in binary mode. A batch is an array of them.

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
    let data =
        serde_json::from_slice(body).ok().or_else(|| str::from_utf8(body).ok().map(Value::from));
    event.insert("data".to_owned(), data.unwrap_or_default());
    serde_json::to_vec(&event).ok()
}
