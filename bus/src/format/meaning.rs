//! What a line or a JSON value says, wherever it came from.

use deja_model::Input;
use serde_json::Value;

use super::fields::{self, Object};
use super::{Formats, Trust, logs, payloads};

pub(super) type Inputs = Vec<Result<Input, String>>;

/// A line of text, with the trace that may follow it.
pub(super) fn of_text(text: &str, formats: &Formats) -> Inputs {
    let form = payloads::form_payload(text)
        .and_then(|payload| by_mapping(&payload, formats).or_else(|| by_shape(&payload, formats)));
    let line = || logs::read_logfmt(text, formats.date_order).unwrap_or_else(|| Input::event(text));
    form.unwrap_or_else(|| vec![Ok(line())])
}

/// One record that another tool has passed on whole.
pub(super) fn of_record(text: &str, formats: &Formats) -> Inputs {
    match Some(text).filter(|text| text.starts_with('{')).map(fields::parse_object) {
        Some(Ok(object)) => {
            let payload = Value::Object(object);
            by_mapping(&payload, formats)
                .unwrap_or_else(|| of_json(payload, text, Trust::Untrusted, formats))
        }
        _ => of_text(text, formats),
    }
}

/// The same, if it is a structured line of a log.
pub(super) fn of_log_line(text: &str) -> Option<Input> {
    let order = deja_model::DateOrder::Unknown;
    match text.starts_with('{') {
        true => logs::read_json(&fields::parse_object(text).ok()?, order),
        false => logs::read_logfmt(text, order),
    }
}

pub(super) fn by_mapping(payload: &Value, formats: &Formats) -> Option<Inputs> {
    let mut mappings = formats.mappings.iter();
    let mapped =
        mappings.find_map(|(name, mapping)| mapping.read(name, payload, formats.date_order));
    mapped.filter(|_| !payload.as_object().is_some_and(fields::has_deja_type))
}

fn by_shape(payload: &Value, formats: &Formats) -> Option<Inputs> {
    if payload.as_object().is_some_and(fields::is_plain_event) {
        return None;
    }
    let line = || Some(vec![logs::read_json(payload.as_object()?, formats.date_order)?]);
    Some(payloads::recognise(payload).or_else(line)?.into_iter().map(Ok).collect())
}

/// An object that no mapping takes, and the text that it was parsed from.
pub(super) fn of_json(payload: Value, text: &str, trust: Trust, formats: &Formats) -> Inputs {
    by_shape(&payload, formats).unwrap_or_else(|| match payload {
        Value::Object(object) => vec![of_own(object, text, trust, formats)],
        _ => vec![Ok(Input::event(text))],
    })
}

fn of_own(
    mut object: Object,
    text: &str,
    trust: Trust,
    formats: &Formats,
) -> Result<Input, String> {
    match trust {
        Trust::Untrusted if fields::has_deja_type(&object) => Ok(Input::event(text)),
        Trust::Untrusted if !fields::has_text(&object) => {
            Ok(logs::read_wordless(text, &object, formats.date_order))
        }
        _ => {
            fields::settle_dates(&mut object, formats.date_order);
            fields::read_input(object, trust)
        }
    }
}
