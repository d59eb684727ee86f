//! Reads deja's own JSON input. JSON values stop here.

use deja_model::{
    Attachment, DateOrder, Feedback, Filter, Input, Intent, Name, Query, Reference, Timestamp,
    clip, filled, parse_until,
};
use serde_json::{Map, Value};

use super::Trust;

pub(super) type Object = Map<String, Value>;

pub(super) fn parse_object(text: &str) -> Result<Object, String> {
    let parsed = serde_json::from_str(text)
        .or_else(|error| serde_json::from_str(&without_half_surrogates(text)).map_err(|_| error));
    match parsed {
        Ok(Value::Object(object)) => Ok(object),
        Ok(other) => Err(format!("an input is a JSON object, not {}", kind_of(&other))),
        Err(error) => {
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            let line = if error.line() > 1 {
                format!("its line {}, ", error.line())
            } else {
                String::new()
            };
            Err(format!("broken JSON at {line}column {}: {cause}", error.column()))
        }
    }
}

/// A sender that cuts its text in the middle of an emoji leaves `\ud83d` alone, which is no character.
fn without_half_surrogates(text: &str) -> String {
    let unit_at =
        |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut at) = (text.to_owned(), 0);
    while let Some(found) = text.get(at..).and_then(|rest| rest.find('\\')) {
        at += found;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                mended.replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

fn is_key(key: &str, name: &str) -> bool {
    key.trim().eq_ignore_ascii_case(name)
}

pub(super) fn has_text(object: &Object) -> bool {
    has_any(object, &["text", "title"]) || has_deja_type(object)
}

/// Whether it has a text and only an event's usual fields, so that no other format need look at it.
pub(super) fn is_plain_event(object: &Object) -> bool {
    let is_usual = |key: &String| {
        matches!(
            &**key,
            "id" | "time" | "source" | "subject" | "scope" | "title" | "text" | "attrs"
        )
    };
    object.keys().all(is_usual) && object.get("text").is_some_and(Value::is_string)
}

pub(super) fn has_deja_type(object: &Object) -> bool {
    let mut types = object
        .iter()
        .filter(|(key, _)| is_key(key, "type"))
        .filter_map(|(_, value)| value.as_str());
    types.any(|name| name.trim().to_ascii_lowercase().starts_with("deja."))
}

pub(super) fn has_any(object: &Object, names: &[&str]) -> bool {
    object.keys().any(|key| names.iter().any(|name| is_key(key, name)))
}

/// Rewrites the times whose order of day and month only the settings know.
pub(super) fn settle_dates(object: &mut Object, order: DateOrder) {
    for (key, value) in object.iter_mut().filter(|_| order != DateOrder::Unknown) {
        match value {
            Value::Object(filter) if is_key(key, "filter") => settle_dates(filter, order),
            Value::String(text)
                if ["time", "as_of", "since", "until"].iter().any(|name| is_key(key, name)) =>
            {
                let settled = Timestamp::read(text, order).ok();
                if let Some(time) = settled.filter(|time| text.parse() != Ok(*time)) {
                    // A date alone stays one, since it may stand for its whole day.
                    let (time, is_date) = (time.to_string(), !text.contains(':'));
                    *text = time
                        .strip_suffix("T00:00:00Z")
                        .filter(|_| is_date)
                        .unwrap_or(&time)
                        .to_owned();
                }
            }
            _ => {}
        }
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

fn wrong(key: &str, wanted: &str, value: &Value) -> String {
    format!("\"{key}\" must be {wanted}, not {}", kind_of(value))
}

/// An object whose fields are taken out one by one, in any case. Null counts as missing.
struct Fields(Object);

impl Fields {
    fn take(&mut self, name: &str) -> Option<Value> {
        let value = self.0.remove(name).or_else(|| {
            let key = self.0.keys().find(|key| is_key(key, name))?.clone();
            self.0.remove(&key)
        });
        value.filter(|value| !value.is_null())
    }

    fn read<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&str, Value) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.take(key).filter(|value| value != "").map(|value| read(key, value)).transpose()
    }

    fn or_default<T: Default>(
        &mut self,
        key: &str,
        read: impl FnOnce(&str, Value) -> Result<T, String>,
    ) -> Result<T, String> {
        self.read(key, read).map(Option::unwrap_or_default)
    }
}

fn text(key: &str, value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        other => Err(wrong(key, "text", &other)),
    }
}

fn name(key: &str, value: Value) -> Result<Name, String> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        // Spreadsheets write the id 7 as 7.0.
        Value::Number(number) => Ok(number.to_string().trim_end_matches(".0").into()),
        other => Err(wrong(key, "text or a number", &other)),
    }
}

fn time(key: &str, value: Value) -> Result<Timestamp, String> {
    let read = match &value {
        Value::String(text) => text.parse(),
        Value::Number(number) => number.to_string().parse(),
        other => return Err(wrong(key, "an RFC 3339 time or Unix time", other)),
    };
    read.map_err(|error: deja_model::BadTime| format!("\"{key}\": {error}"))
}

fn until(key: &str, value: Value) -> Result<Timestamp, String> {
    let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    time(key, value).map(|time| parse_until(&written).unwrap_or(time))
}

fn names(key: &str, value: Value) -> Result<Vec<Name>, String> {
    match value {
        Value::Array(values) => values.into_iter().map(|value| name(key, value)).collect(),
        other => Err(wrong(key, "a list", &other)),
    }
}

fn object(key: &str, value: Value) -> Result<Object, String> {
    match value {
        Value::Object(object) => Ok(object),
        other => Err(wrong(key, "an object", &other)),
    }
}

fn count(key: &str, value: Value) -> Result<usize, String> {
    let written = name(key, value).unwrap_or_default();
    written.parse().map_err(|_| format!("\"{key}\" must be a whole number from 0 up"))
}

fn flag(key: &str, value: Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| wrong(key, "true or false", &value))
}

fn reference(key: &str, value: Value) -> Result<Reference, String> {
    let Value::Object(object) = value else {
        return Ok(Reference { source: None, id: name(key, value)? });
    };
    let mut fields = Fields(object);
    let id = fields
        .read("id", name)?
        .ok_or_else(|| format!("a reference in \"{key}\" has no \"id\""))?;
    Ok(Reference { source: fields.read("source", name)?, id })
}

fn references(key: &str, value: Value) -> Result<Vec<Reference>, String> {
    match value {
        Value::Array(values) => values.into_iter().map(|value| reference(key, value)).collect(),
        one => Ok(vec![reference(key, one)?]),
    }
}

fn media(key: &str, value: Value) -> Result<Vec<Attachment>, String> {
    let list = if value.is_array() { value } else { Value::Array(vec![value]) };
    serde_json::from_value(list).map_err(|error| format!("\"{key}\": {error}"))
}

fn filter(key: &str, value: Value) -> Result<Filter, String> {
    let mut fields = Fields(object(key, value)?);
    let attrs = deja_model::Attrs(fields.or_default("attrs", object)?);
    let filter = filled!(Filter {
        source: fields.read("source", name)?,
        subject: fields.read("subject", name)?,
        attrs: attrs.pairs().map(|(key, value)| (key.to_owned(), value.into_owned())).collect(),
        since: fields.read("since", time)?,
        until: fields.read("until", until)?,
    });
    // A condition that was passed over in silence would look like one that held.
    match fields.0.keys().next() {
        Some(unknown) => Err(format!(
            "\"filter\" has no {:?}; it takes source, subject, attrs, since and until",
            clip(unknown, 64)
        )),
        None => Ok(filter),
    }
}

fn query(fields: &mut Fields) -> Result<Query, String> {
    Ok(filled!(Query {
        filter: fields.or_default("filter", filter)?,
        as_of: fields.read("as_of", time)?,
        explain: fields.or_default("explain", flag)?,
    }))
}

fn feedback(fields: &mut Fields) -> Result<Feedback, String> {
    Ok(filled!(Feedback {
        about: fields.read("about", reference)?,
        helped: fields.or_default("helped", references)?,
        misled: fields.or_default("misled", references)?,
        withdrawn: fields.or_default("withdrawn", references)?,
        note: fields.read("note", text)?,
    }))
}

/// Mem0's names for the scope. As attributes they would let one user's facts be recalled for another.
fn read_scope_aliases(fields: &mut Fields, scope: &mut Name) -> Result<(), String> {
    for alias in ["user_id", "agent_id"] {
        match fields.read(alias, name)? {
            Some(named) if scope.is_empty() || *scope == named => *scope = named,
            Some(_) => {
                return Err(format!(
                    "\"scope\", \"user_id\" and \"agent_id\" each name the scope, and \"{alias}\" names another; give one, or to search several, \"scopes\""
                ));
            }
            None => {}
        }
    }
    Ok(())
}

/// Reads what only a fact, a query or feedback has.
fn read_typed_fields(fields: &mut Fields, input: &mut Input) -> Result<(), String> {
    if input.intent != Intent::Event {
        read_scope_aliases(fields, &mut input.scope)?;
    }
    match &mut input.intent {
        Intent::Fact => {
            input.key = fields.read("key", name)?.filter(|key| !key.is_empty());
            input.replaces = fields.or_default("replaces", references)?;
            input.always = fields.or_default("always", flag)?;
        }
        Intent::Query(query) => {
            query.other_scopes = fields.or_default("scopes", names)?;
            if input.scope.is_empty() && !query.other_scopes.is_empty() {
                input.scope = query.other_scopes.remove(0);
            }
            // A condition that was passed over in silence would look like one that held.
            if let Some((unknown, _)) = fields.0.iter().find(|(_, value)| !value.is_null()) {
                return Err(format!(
                    "a query has no {:?}; conditions go in \"filter\"",
                    clip(unknown, 64)
                ));
            }
        }
        Intent::Event | Intent::Feedback(_) => {}
    }
    Ok(())
}

pub(super) fn read_input(fields: Object, trust: Trust) -> Result<Input, String> {
    let (mut fields, mut input) = (Fields(fields), Input::default());
    let label = fields.or_default("type", name)?;
    match label.to_ascii_lowercase().as_str() {
        "deja.fact" => input.intent = Intent::Fact,
        "deja.query" => input.intent = Intent::Query(query(&mut fields)?.into()),
        "deja.feedback" => input.intent = Intent::Feedback(feedback(&mut fields)?.into()),
        other if other.starts_with("deja.") => {
            return Err(format!(
                "unknown type {:?}; deja. types are deja.fact, deja.query and deja.feedback",
                clip(&label, 64)
            ));
        }
        _ => input.label = label,
    }
    input.id = fields.read("id", name)?.filter(|id| !id.is_empty());
    input.time = fields.read("time", time)?;
    input.source = fields.or_default("source", name)?;
    input.subject = fields.or_default("subject", name)?;
    input.scope = fields.or_default("scope", name)?;
    input.title = fields.or_default("title", text)?;
    input.text = fields.or_default("text", text)?;
    input.attrs.0 = fields.or_default("attrs", object)?;
    // In a stranger's log, `used` and `limit` are readings, and must not give credit.
    if trust == Trust::Trusted {
        input.used = fields.or_default("used", references)?;
        input.resolves = fields.read("resolves", reference)?.map(Box::new);
        input.limit = fields.read("limit", count)?;
        input.media = fields.or_default("media", media)?;
        if input.title.is_empty() && input.text.is_empty() {
            let described =
                input.media.iter().map(|media| format!("{} {}", media.caption, media.name));
            input.text = described.collect::<Vec<_>>().join("\n").trim().to_owned();
        }
    }
    read_typed_fields(&mut fields, &mut input)?;
    for (key, value) in fields.0 {
        input.attrs.0.entry(key).or_insert(value);
    }
    Ok(input)
}
