use deja_model::Intent;
use serde_json::{Value, json};

use crate::format::{Decoder, Trust};

/// Each event as `source|subject|severity|id|time|headline`.
#[track_caller]
fn check(payload: &Value, expected: &[&str]) {
    for trust in [Trust::Trusted, Trust::Untrusted] {
        let records = Decoder::read_all("file", trust, format!("{payload:#}").as_bytes());
        let shown = records.into_iter().map(|record| {
            let input = record.input.unwrap();
            assert!(
                input.intent == Intent::Event
                    && !input.label.starts_with("deja.")
                    && input.used.is_empty()
            );
            let (severity, time) = (
                input.attrs.severity().unwrap().as_str(),
                input.time.map(|time| time.to_string()).unwrap_or_default(),
            );
            format!(
                "{}|{}|{severity}|{}|{time}|{}",
                input.source,
                input.subject,
                input.id.as_deref().unwrap_or_default(),
                input.headline()
            )
        });
        assert_eq!(shown.collect::<Vec<_>>(), expected);
    }
}

const TIME: &str = "2026-03-01T10:00:00Z";

#[test]
fn a_grouped_webhook_is_split_by_alert_and_each_state_has_its_own_id() {
    let alert = |status: &str, host: &str| {
        json!({"status": status, "fingerprint": host, "startsAt": TIME, "endsAt": "2026-03-01T11:00:00Z",
               "labels": {"alertname": "DiskFull", "instance": host, "severity": "page"}, "annotations": {"summary": "No space"}})
    };
    check(
        &json!({"receiver": "deja", "alerts": [alert("firing", "a"), alert("resolved", "b")]}),
        &[
            "alertmanager|a|critical|a:2026-03-01T10:00:00Z:firing|2026-03-01T10:00:00Z|DiskFull: No space",
            "alertmanager|b|critical|b:2026-03-01T10:00:00Z:resolved|2026-03-01T11:00:00Z|Resolved: DiskFull: No space",
        ],
    );
    check(
        &json!({"ruleName": "Load", "state": "alerting", "title": "[Alerting] Load"}),
        &["grafana||warning|||Load"],
    );
}

#[test]
fn a_cloud_event_cannot_claim_a_deja_type() {
    let event = json!({"specversion": "1.0", "type": "deja.episode", "source": "/shop", "id": "1", "time": TIME, "data": {"title": "Paid"}});
    check(&json!([event]), &["/shop||info|1|2026-03-01T10:00:00Z|Paid"]);
}

#[test]
fn each_tools_payload_gets_a_title_subject_severity_and_id() {
    let issue = json!({"id": "7", "title": "KeyError: 'x'", "level": "fatal", "lastSeen": TIME, "project": {"slug": "shop"}});
    check(
        &json!({"action": "created", "data": {"issue": issue}}),
        &["sentry|shop|critical|7:created|2026-03-01T10:00:00Z|KeyError: 'x'"],
    );

    let run = json!({"id": 9, "name": "CI", "conclusion": "failure", "head_branch": "main", "updated_at": TIME});
    check(
        &json!({"action": "completed", "workflow_run": run, "repository": {"full_name": "a/b"}, "sender": {}}),
        &[
            "github|a/b|error|workflow_run:9:completed:failure:2026-03-01T10:00:00Z|2026-03-01T10:00:00Z|CI failed on main",
        ],
    );

    let event = json!({"metadata": {"uid": "u"}, "involvedObject": {"kind": "Pod", "name": "web-1"}, "reason": "BackOff", "type": "Warning", "count": 4, "lastTimestamp": TIME});
    check(
        &json!({"kind": "EventList", "apiVersion": "v1", "items": [event]}),
        &["kubernetes|web-1|warning|u:4|2026-03-01T10:00:00Z|Pod BackOff"],
    );
    check(&json!({"kind": "EventList", "apiVersion": "v1", "items": []}), &[]);

    let record = json!({"timeUnixNano": "1772359200000000000", "severityNumber": 17, "body": {"stringValue": "No route"}});
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": "web"}}]});
    check(
        &json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [record]}]}]}),
        &["otlp|web|error|1772359200000000000|2026-03-01T10:00:00Z|No route"],
    );

    let entry = json!({"__CURSOR": "c", "__REALTIME_TIMESTAMP": "1772359200000000", "PRIORITY": "4", "_SYSTEMD_UNIT": "a.service", "MESSAGE": [72, 105]});
    check(&entry, &["journald|a.service|warning|c|2026-03-01T10:00:00Z|Hi"]);
    check(
        &json!({"level": 50, "ts": 1_772_359_200, "msg": "save failed", "err": "EOF", "service": "api"}),
        &["file|api|error||2026-03-01T10:00:00Z|save failed: EOF"],
    );
}
