//! The records of a JSON export, flattened to the fields that a CSV export would have.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::NotPast;
use super::ticket::{Comment, Fields, Records};
use crate::format::fields::{Object, parse_object};
use crate::format::logs::lookup;

/// Where an API's answer has its tickets.
const WRAPPERS: &[&str] = &[
    "issues",
    "tickets",
    "ticket",
    "incidents",
    "incident",
    "result",
    "results",
    "records",
    "items",
    "data",
    "repository",
    "nodes",
];
const WRAPPER_DEPTH: usize = 8;
/// Where a ticket has its comments.
const THREADS: &[&str] = &["comment.comments", "comments.nodes", "comments", "notes"];
/// What stands for an object: a ServiceNow field, a Jira status, a PagerDuty service or body.
const LABELS: &[&str] = &["display_value", "name", "summary", "details", "value"];

/// Takes one value, JSON Lines, or the pages of an answer one after another.
pub(super) fn records(text: &str) -> Result<Records, NotPast> {
    let mut found = Vec::new();
    for value in Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| NotPast::Broken(format!("broken JSON: {error}")))?;
        unwrap(value.get(), WRAPPER_DEPTH, &mut found);
    }
    let (mut records, mut line, mut counted) = (Records::new(), 1, 0);
    for record in found {
        let start = record.as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        match parse_object(record) {
            // GitHub lists pull requests among the issues.
            Ok(object) if lookup(&object, "pull_request").is_some() => {}
            parsed => records.push((line, parsed.map(flatten))),
        }
    }
    match records.iter().any(|(_, fields)| fields.as_ref().is_ok_and(Fields::is_ticket)) {
        true => Ok(records),
        false => {
            Err(NotPast::Other("nothing in it has a title with a state, a date or a resolution"))
        }
    }
}

/// Collects the text of each record, in order.
fn unwrap<'a>(json: &'a str, depth: usize, found: &mut Vec<&'a str>) {
    let inner: Option<Vec<&RawValue>> = serde_json::from_str(json).ok().or_else(|| {
        let object: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        let is_record =
            ["id", "key", "number", "title"].iter().any(|key| object.contains_key(*key));
        let mut wrapped = WRAPPERS.iter().filter_map(|key| object.get(*key).copied());
        let wrapped = wrapped.find(|value| value.get().starts_with(['[', '{']));
        wrapped.filter(|_| !is_record).map(|value| vec![value])
    });
    match inner.filter(|_| depth > 0) {
        Some(values) => values.into_iter().for_each(|value| unwrap(value.get(), depth - 1, found)),
        None => found.push(json),
    }
}

fn flatten(mut object: Object) -> Fields {
    if let Some(Value::Object(jira)) = object.remove("fields") {
        object.extend(jira);
    }
    let category = lookup(&object, "status.statusCategory.key");
    let values = object.iter().map(|(key, value)| (key.as_str(), value));
    let values = values.chain(category.map(|category| ("status category", category)));
    // GitHub's `comments` may be their number.
    let is_thread = |(key, value): &(&str, &Value)| {
        ["comment", "comments", "notes"].contains(key) && !value.is_string()
    };
    let mut fields: Fields =
        values.filter(|field| !is_thread(field)).map(|(key, value)| (key, words(value))).collect();
    let thread = THREADS.iter().find_map(|path| lookup(&object, path)?.as_array());
    fields.comments.extend(thread.into_iter().flatten().filter_map(comment));
    fields
}

/// A comment, unless a bot wrote it.
fn comment(value: &Value) -> Option<Comment> {
    let Value::Object(object) = value else {
        return Some(Comment { text: words(value), time: None });
    };
    let first = |keys: &[&str]| keys.iter().find_map(|key| lookup(object, key)).map(words);
    let author = first(&["author.login", "user.login"]).unwrap_or_default();
    let is_bot = author.ends_with("[bot]") || author == "github-actions";
    let text = first(&["plain_body", "body", "content", "text"]).filter(|_| !is_bot)?;
    let time = first(&["created", "created_at", "createdAt"]).and_then(|time| time.parse().ok());
    Some(Comment { text, time })
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) => values.first().map(words).unwrap_or_default(),
        Value::Object(_) if value["type"] == "doc" => rich_text(value),
        Value::Object(object) => {
            // Beside a link, a ServiceNow value is only the id of another record.
            let is_reference = |key: &str| key == "value" && object.contains_key("link");
            let mut labels = LABELS.iter().filter(|key| !is_reference(key));
            labels.find_map(|key| object.get(*key)).map(words).unwrap_or_default()
        }
        other => other.to_string(),
    }
}

/// The text of a node in Atlassian Document Format.
fn rich_text(node: &Value) -> String {
    let own = [&node["text"], &node["attrs"]["text"], &node["attrs"]["url"]];
    let own = own.into_iter().find_map(Value::as_str).unwrap_or_default();
    let inner: String = node["content"].as_array().into_iter().flatten().map(rich_text).collect();
    match node["type"].as_str().unwrap_or_default() {
        "heading" => format!("## {inner}\n"),
        "listItem" => format!("- {inner}"),
        "paragraph" | "codeBlock" | "hardBreak" => inner + "\n",
        _ => format!("{own}{inner}"),
    }
}
