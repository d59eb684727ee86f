//! GitHub's webhooks: builds, statuses, deployments, issues, pull requests and pushes.

use deja_model::{Input, Reference, Severity, stable_hash};
use serde_json::Value;

use super::{event, first, first_or_empty, items, set_if_given, time};

const SOURCE: &str = "github";
/// The key that holds what a payload is about. It may have later ones too, as its context.
const KINDS: [&str; 11] = [
    "deployment_status",
    "workflow_job",
    "deployment",
    "check_run",
    "workflow_run",
    "check_suite",
    "comment",
    "pull_request",
    "issue",
    "release",
    "head_commit",
];
/// Someone asks for a run, and the payload still has the conclusion of the one before.
const REQUESTS: [&str; 3] = ["requested", "rerequested", "requested_action"];

/// The JSON in a body that is written as a form, which is GitHub's default.
pub(in crate::format) fn form_payload(body: &str) -> Option<Value> {
    body.strip_prefix("payload=%7")?;
    let (_, json) = url::form_urlencoded::parse(body.as_bytes()).next()?;
    crate::format::fields::parse_object(&json).ok().map(Value::Object)
}

/// Something that is run again and again, and passes or fails each time.
struct Build {
    name: String,
    /// The branch, or the environment.
    place: String,
    /// What tells it from others of its kind and place, whatever each run is called.
    identity: String,
}

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    payload.get("sender")?;
    let is_ping = payload.get("zen").is_some();
    let repository = first(payload, &["/repository/full_name"]).or_else(|| {
        first(payload, &["/organization/login"])
            .filter(|_| is_ping || payload.get("action").is_some())
    })?;
    let (kind, part) = match KINDS.into_iter().find(|key| payload[key].is_object()) {
        Some(kind) => (kind, &payload[kind]),
        None if payload.get("context").is_some() && payload.get("sha").is_some() => {
            ("status", payload)
        }
        None if is_ping => ("ping", &Value::Null),
        None => ("event", &Value::Null),
    };
    let action = first_or_empty(payload, &["/action"]);
    let state = first_or_empty(part, &["/conclusion", "/state", "/status"]);
    let (outcome, severity) = match state.as_str() {
        _ if REQUESTS.contains(&action.as_str()) => ("requested", Severity::Info),
        "success" => ("succeeded", Severity::Info),
        "failure" | "error" | "startup_failure" => ("failed", Severity::Error),
        "timed_out" => ("timed out", Severity::Error),
        "action_required" => ("needs action", Severity::Warning),
        other => (other, Severity::Info),
    };
    let build = build_of(kind, part, payload);
    let title = match &build {
        Some(build) if kind == "deployment_status" => {
            format!("{} to {} {outcome}", build.name, build.place)
        }
        Some(build) => format!("{} {outcome} on {}", build.name, build.place),
        None => title_of(kind, part, payload)
            .unwrap_or_else(|| format!("{repository} {action}").trim_end().to_owned()),
    };
    let text = first_or_empty(part, &["/body", "/output/summary", "/description", "/message"]);
    let build = build.map(|build| stable_hash([&*repository, kind, &build.identity, &build.place]));
    let mut input = event(SOURCE, title, text, repository, severity);
    if let Some(id) = build.map(|build| format!("build:{build:016x}").into()) {
        match outcome {
            "succeeded" => {
                input.resolves = Some(Reference { source: Some(SOURCE.into()), id }.into())
            }
            _ => input.alias = (severity == Severity::Error).then_some(id),
        }
    }
    input.label = format!("github.{kind}").into();
    input.time = time(part, &["/updated_at", "/completed_at", "/created_at"]);
    let moment =
        input.time.map_or_else(|| first_or_empty(payload, &["/ref"]), |time| time.to_string());
    input.id =
        first(part, &["/id"]).map(|id| format!("{kind}:{id}:{action}:{state}:{moment}").into());
    set_if_given(&mut input, "action", first(payload, &["/action"]));
    set_if_given(&mut input, "url", first(part, &["/html_url", "/target_url", "/url"]));
    Some(vec![input])
}

fn build_of(kind: &str, part: &Value, payload: &Value) -> Option<Build> {
    let field = |pointers: &[&str]| first_or_empty(part, pointers);
    let own_name = first(part, &["/name"]).or_else(|| first(payload, &["/workflow/name"]));
    let own_name = own_name.unwrap_or_else(|| "Build".to_owned());
    // A check of a fork's commit has no branch.
    let branch = field(&["/head_branch", "/check_suite/head_branch", "/head_sha"]);
    let (name, place, identity) = match kind {
        "workflow_run" => {
            let fork = first(part, &["/head_repository/full_name"])
                .filter(|head| payload["repository"]["full_name"] != **head);
            let place = fork.map_or(branch.clone(), |fork| format!("{fork}:{branch}"));
            (own_name, place, field(&["/workflow_id", "/path", "/name"]))
        }
        "workflow_job" => {
            let workflow = first(part, &["/workflow_name"]);
            let name =
                workflow.map_or(own_name.clone(), |workflow| format!("{workflow} / {own_name}"));
            (name.clone(), branch, name)
        }
        "check_run" => (own_name.clone(), branch, format!("{} {own_name}", field(&["/app/id"]))),
        "check_suite" => {
            let name = format!("{} checks", field(&["/app/name"]));
            (name.trim_start().to_owned(), branch, field(&["/app/id"]))
        }
        "status" => (field(&["/context"]), branch_of_status(payload), field(&["/context"])),
        "deployment_status" => {
            let place = first(part, &["/environment"])
                .or_else(|| first(payload, &["/deployment/environment"]));
            (
                "Deployment".to_owned(),
                place.unwrap_or_default(),
                first_or_empty(payload, &["/deployment/task"]),
            )
        }
        _ => return None,
    };
    Some(Build { name, place, identity })
}

/// A status lists the branches that hold its commit. The default one counts most, then one that ends there.
fn branch_of_status(status: &Value) -> String {
    let rank = |branch: &&Value| {
        (
            branch["name"] != status["repository"]["default_branch"],
            branch["commit"]["sha"] != status["sha"],
        )
    };
    let branch = items(&status["branches"]).min_by_key(rank);
    branch
        .and_then(|branch| first(branch, &["/name"]))
        .unwrap_or_else(|| first_or_empty(status, &["/sha"]))
}

fn title_of(kind: &str, part: &Value, payload: &Value) -> Option<String> {
    Some(match kind {
        "ping" => "GitHub's webhook is set up".to_owned(),
        "deployment" => format!("Deployment to {} created", first(part, &["/environment"])?),
        "comment" => {
            let topic =
                ["/issue/title", "/pull_request/title", "/discussion/title", "/comment/commit_id"];
            format!("Comment on {}", first(payload, &topic)?)
        }
        "release" => {
            format!("Release {} {}", first(part, &["/tag_name"])?, first(payload, &["/action"])?)
        }
        "head_commit" => {
            format!("Push to {}", first(payload, &["/ref"])?.trim_start_matches("refs/heads/"))
        }
        _ => first(part, &["/title"])?,
    })
}
