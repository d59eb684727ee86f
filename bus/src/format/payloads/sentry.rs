//! Sentry's webhooks for issues, and for the events of alert rules.

use deja_model::{Input, Reference, Severity};
use serde_json::Value;

use super::{event, first, first_or_empty, items, set_if_given, time};

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let action = first(payload, &["/action"])?;
    let found = ["/data/issue", "/data/event", "/data/error"]
        .iter()
        .find_map(|pointer| payload.pointer(pointer))?;
    let severity = first(found, &["/level"])
        .and_then(|word| Severity::from_word(&word))
        .unwrap_or(Severity::Error);
    // Sentry lists the outermost frame first, and the innermost say the most.
    let frames: Vec<_> = items(&found["exception"]["values"])
        .flat_map(|exception| items(&exception["stacktrace"]["frames"]))
        .collect();
    let frame = |frame: &&Value| {
        format!(
            "\n  at {} ({})",
            first_or_empty(frame, &["/function"]),
            first_or_empty(frame, &["/filename", "/module"])
        )
    };
    let text = first_or_empty(found, &["/culprit"])
        + &frames.iter().rev().take(10).map(frame).collect::<String>();
    let mut input = event(
        "sentry",
        first(found, &["/title", "/message"])?,
        text,
        first_or_empty(found, &["/project/slug", "/project"]),
        severity,
    );
    set_if_given(&mut input, "url", first(found, &["/web_url", "/permalink"]));
    input.time = time(found, &["/datetime", "/timestamp", "/lastSeen"]);

    let issue = first_or_empty(found, &["/id"]);
    let id = match action.as_str() {
        "created" => format!("{issue}:created"),
        _ => format!("{issue}:{action}:{}", first_or_empty(found, &["/lastSeen"])),
    };
    input.id = Some(first(found, &["/event_id"]).unwrap_or(id).into());
    if action == "resolved" {
        input.resolves = Some(
            Reference { source: Some("sentry".into()), id: format!("{issue}:created").into() }
                .into(),
        );
        input.title.insert_str(0, "Resolved: ");
        input.attrs.set("status", "resolved");
        // `lastSeen` is when it last happened, not when it was resolved.
        input.time = None;
    }
    Some(vec![input])
}
