//! Kubernetes events: one, a list of them, or one from a watch.

use deja_model::{Input, Severity};
use serde_json::Value;

use super::{event, first, first_or_empty, items, set_if_given, time};

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    match payload["kind"].as_str() {
        Some("EventList" | "List") if payload.get("apiVersion").is_some() => {
            items(&payload["items"]).map(read_event).collect()
        }
        // A watch sends these only to say how far it has got.
        None if payload["type"] == "BOOKMARK" && payload["object"]["kind"] == "Event" => {
            Some(Vec::new())
        }
        _ => read_event(payload.get("object").unwrap_or(payload)).map(|event| vec![event]),
    }
}

fn read_event(found: &Value) -> Option<Input> {
    let about = found.get("involvedObject").or_else(|| found.get("regarding"))?;
    let title =
        format!("{} {}", first_or_empty(about, &["/kind"]), first_or_empty(found, &["/reason"]));
    let severity = if found["type"] == "Warning" { Severity::Warning } else { Severity::Info };
    let mut input = event(
        "kubernetes",
        title,
        first_or_empty(found, &["/message", "/note"]),
        first_or_empty(about, &["/name"]),
        severity,
    );
    set_if_given(&mut input, "namespace", first(about, &["/namespace"]));
    // Kubernetes folds repeats into one object, and counts them.
    let count = first_or_empty(found, &["/series/count", "/count", "/deprecatedCount"]);
    input.id = first(found, &["/metadata/uid"]).map(|uid| format!("{uid}:{count}").into());
    input.time = time(
        found,
        &[
            "/series/lastObservedTime",
            "/lastTimestamp",
            "/deprecatedLastTimestamp",
            "/eventTime",
            "/metadata/creationTimestamp",
        ],
    );
    Some(input)
}
