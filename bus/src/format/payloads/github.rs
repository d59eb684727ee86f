//! GitHub's webhooks: builds, deployments, issues, pull requests and pushes.

use deja_model::{Input, Reference, Severity, stable_hash};
use serde_json::Value;

use super::{event, first, first_or_empty, set_if_given, time};

pub(super) fn read(payload: &Value) -> Option<Vec<Input>> {
    let repository =
        first(payload, &["/repository/full_name"]).filter(|_| payload.get("sender").is_some())?;
    let action = first_or_empty(payload, &["/action"]);
    let parts = [
        "workflow_run",
        "workflow_job",
        "check_run",
        "deployment_status",
        "comment",
        "pull_request",
        "issue",
        "head_commit",
    ];
    let (kind, part) = parts
        .into_iter()
        .find_map(|key| Some((key, payload.get(key).filter(|part| part.is_object())?)))
        .unwrap_or(("event", &Value::Null));
    let state = first(part, &["/conclusion", "/state", "/status"]).unwrap_or_default();
    let outcome = match state.as_str() {
        "success" => "succeeded",
        "failure" | "error" | "startup_failure" => "failed",
        "timed_out" => "timed out",
        other => other,
    };
    let title = match kind {
        "workflow_run" | "workflow_job" | "check_run" => {
            let name = first(part, &["/name"])
                .or_else(|| first(payload, &["/workflow/name"]))
                .unwrap_or_else(|| "Build".to_owned());
            format!(
                "{name} {outcome} on {}",
                first_or_empty(part, &["/head_branch", "/check_suite/head_branch"])
            )
        }
        "deployment_status" => {
            format!("Deployment to {} {outcome}", first_or_empty(part, &["/environment"]))
        }
        "comment" => format!(
            "Comment on {}",
            first_or_empty(payload, &["/issue/title", "/pull_request/title"])
        ),
        "pull_request" | "issue" => first_or_empty(part, &["/title"]),
        "head_commit" => format!(
            "Push to {}",
            first_or_empty(payload, &["/ref"]).trim_start_matches("refs/heads/")
        ),
        _ => format!("{repository} {action}"),
    };
    let text = first_or_empty(part, &["/body", "/output/summary", "/description", "/message"]);
    let severity =
        if matches!(outcome, "failed" | "timed out") { Severity::Error } else { Severity::Info };
    // The same workflow on the same branch, or the same environment, whatever the run.
    let build = stable_hash([&*repository, kind, &title.replacen(outcome, "", 1)]);
    let mut input = event("github", title, text, repository, severity);
    let build = format!("build:{build:016x}").into();
    match outcome {
        "succeeded" => {
            input.resolves = Some(Reference { source: Some("github".into()), id: build }.into())
        }
        _ => input.alias = (severity == Severity::Error).then_some(build),
    }
    input.label = format!("github.{kind}").into();
    input.time = time(part, &["/updated_at", "/completed_at", "/created_at"]);
    let moment = input
        .time
        .map(|time| time.to_string())
        .unwrap_or_else(|| first_or_empty(payload, &["/ref"]));
    input.id =
        first(part, &["/id"]).map(|id| format!("{kind}:{id}:{action}:{state}:{moment}").into());
    set_if_given(&mut input, "action", first(payload, &["/action"]));
    set_if_given(&mut input, "url", first(part, &["/html_url", "/url"]));
    Some(vec![input])
}
