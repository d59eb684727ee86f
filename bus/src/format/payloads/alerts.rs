//! Alertmanager's webhook, which Grafana's follows too, and Grafana's older one.

use deja_model::{Input, Reference, Severity, stable_hash};
use serde_json::Value;

use super::{event, first, first_or_empty, items, set_if_given, time};

/// The labels that say what an alert is about, the most particular first.
const SUBJECTS: &[&str] = &[
    "/labels/pod",
    "/labels/instance",
    "/labels/host",
    "/labels/node",
    "/labels/service",
    "/labels/job",
];

/// A grouped webhook is split by alert.
pub(super) fn read_group(payload: &Value) -> Option<Vec<Input>> {
    payload["alerts"].as_array().filter(|alerts| {
        payload.get("receiver").is_some() || alerts.iter().any(|alert| alert["labels"].is_object())
    })?;
    let source = if payload.get("orgId").is_some() { "grafana" } else { "alertmanager" };
    Some(items(&payload["alerts"]).map(|alert| read_alert(source, alert, payload)).collect())
}

fn read_alert(source: &str, alert: &Value, group: &Value) -> Input {
    let status = first(alert, &["/status"])
        .or_else(|| first(group, &["/status"]))
        .unwrap_or_else(|| "firing".to_owned());
    let name = first(alert, &["/labels/alertname"]).unwrap_or_else(|| "Alert".to_owned());
    let title = first(alert, &["/annotations/summary"])
        .map_or(name.clone(), |summary| format!("{name}: {summary}"));
    let severity = first(alert, &["/labels/severity"]).and_then(|word| Severity::from_word(&word));
    let text = first_or_empty(alert, &["/annotations/description", "/annotations/message"]);
    let mut input = event(
        source,
        title,
        text,
        first_or_empty(alert, SUBJECTS),
        severity.unwrap_or(Severity::Warning),
    );
    for (label, value) in alert["labels"].as_object().into_iter().flatten() {
        input.attrs.0.entry(label).or_insert_with(|| value.clone());
    }
    input.attrs.set("status", status.as_str());
    set_if_given(
        &mut input,
        "runbook",
        first(alert, &["/annotations/runbook_url", "/annotations/runbook"]),
    );

    let fingerprint = first(alert, &["/fingerprint"])
        .unwrap_or_else(|| format!("{:016x}", stable_hash([&*alert["labels"].to_string()])));
    let id = |status: &str| {
        format!("{fingerprint}:{}:{status}", first_or_empty(alert, &["/startsAt"])).into()
    };
    (input.id, input.time) = (Some(id(&status)), time(alert, &["/startsAt"]));
    if status == "resolved" {
        input.resolves = Some(Reference { source: Some(source.into()), id: id("firing") }.into());
        input.title.insert_str(0, "Resolved: ");
        input.time = time(alert, &["/endsAt"]);
    }
    input
}

/// It carries no time, so nothing tells one occurrence from the next and it gets no id.
pub(super) fn read_legacy_grafana(payload: &Value) -> Option<Vec<Input>> {
    let (rule, state) = (first(payload, &["/ruleName"])?, first(payload, &["/state"])?);
    let (text, subject) = (
        first_or_empty(payload, &["/message"]),
        first_or_empty(payload, &["/evalMatches/0/metric"]),
    );
    let mut input = event("grafana", rule, text, subject, Severity::Warning);
    let status = match state.as_str() {
        "ok" => "resolved",
        "alerting" => "firing",
        other => other,
    };
    input.attrs.set("status", status);
    Some(vec![input])
}
