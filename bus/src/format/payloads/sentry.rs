//! Sentry's webhooks for issues, for the events of alert rules, and for metric alerts.

use deja_model::{Input, Name, Reference, Severity};
use serde_json::Value;

use super::{event, first, first_or_empty, items, set_if_given, time};

const SOURCE: &str = "sentry";
const FRAMES_SHOWN: usize = 10;

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let (action, data) = (first(payload, &["/action"])?, payload.get("data")?);
    let input = match data.get("metric_alert") {
        Some(alert) => read_metric_alert(&action, alert, data)?,
        None => {
            read_issue(&action, ["issue", "event", "error"].iter().find_map(|key| data.get(key))?)?
        }
    };
    Some(vec![input])
}

fn read_issue(action: &str, found: &Value) -> Option<Input> {
    let level = first(found, &["/level"]).and_then(|word| Severity::from_word(&word));
    let title = first(found, &["/title", "/message"])?;
    // An event has only its project's number, but its address has the name.
    let project = first(found, &["/project/slug"])
        .or_else(|| in_address(found, "/url", "projects", 2))
        .or_else(|| first(found, &["/project", "/project/id"]));
    let mut input = event(
        SOURCE,
        title,
        place_of(found),
        project.unwrap_or_default(),
        level.unwrap_or(Severity::Error),
    );
    set_if_given(&mut input, "url", first(found, &["/web_url", "/permalink"]));
    input.time = time(found, &["/datetime", "/timestamp", "/lastSeen"]);

    let issue = first(found, &["/issue_id"])
        .or_else(|| in_address(found, "/issue_url", "issues", 1))
        .unwrap_or_else(|| first_or_empty(found, &["/id"]));
    // Every occurrence also goes by the id of its issue's first.
    let created = Name::from(format!("{issue}:created"));
    let id = match first(found, &["/event_id"]) {
        Some(id) => id.into(),
        None if action == "created" => created.clone(),
        None => format!("{issue}:{action}:{}", first_or_empty(found, &["/lastSeen"])).into(),
    };
    match action {
        "resolved" => resolve(&mut input, created),
        // What people do with an issue is no occurrence of it.
        "assigned" | "archived" | "ignored" => {
            input.title = format!("Issue {action}: {}", input.title);
            input.attrs.set("severity", Severity::Info.as_str());
            input.time = None;
        }
        _ => input.alias = Some(created).filter(|created| *created != id),
    }
    input.id = Some(id);
    Some(input)
}

/// The culprit and the innermost frames, which Sentry lists last.
fn place_of(found: &Value) -> String {
    let frames: Vec<_> = items(&found["exception"]["values"])
        .flat_map(|exception| items(&exception["stacktrace"]["frames"]))
        .collect();
    let frame = |frame: &&Value| {
        let function = first_or_empty(frame, &["/function"]);
        format!("\n  at {function} ({})", first_or_empty(frame, &["/filename", "/module"]))
    };
    first_or_empty(found, &["/culprit"])
        + &frames.iter().rev().take(FRAMES_SHOWN).map(frame).collect::<String>()
}

/// The part of the address at `pointer` that comes `distance` after the part `name`.
fn in_address(found: &Value, pointer: &str, name: &str, distance: usize) -> Option<String> {
    let address = found.pointer(pointer)?.as_str()?;
    address.split('/').skip_while(|part| *part != name).nth(distance).map(str::to_owned)
}

/// Its action is its state: `warning`, `critical` or `resolved`.
fn read_metric_alert(action: &str, alert: &Value, data: &Value) -> Option<Input> {
    let mut input = event(
        SOURCE,
        first(alert, &["/title", "/alert_rule/name"])
            .or_else(|| first(data, &["/description_title"]))?,
        first_or_empty(data, &["/description_text"]),
        first_or_empty(alert, &["/projects/0", "/alert_rule/projects/0"]),
        Severity::from_word(action).unwrap_or_default(),
    );
    set_if_given(&mut input, "url", first(data, &["/web_url"]));
    let incident = Name::from(format!("metric:{}", first_or_empty(alert, &["/id"])));
    input.id = Some(format!("{incident}:{action}").into());
    if action == "resolved" {
        resolve(&mut input, incident);
        input.time = time(alert, &["/date_closed"]);
    } else {
        input.alias = Some(incident);
        input.time = time(alert, &["/date_detected", "/date_started"]);
    }
    Some(input)
}

fn resolve(input: &mut Input, id: Name) {
    input.resolves = Some(Reference { source: Some(SOURCE.into()), id }.into());
    input.title.insert_str(0, "Resolved: ");
    input.attrs.set("status", "resolved");
    // `lastSeen` is when it last happened, not when it was resolved.
    input.time = None;
}
