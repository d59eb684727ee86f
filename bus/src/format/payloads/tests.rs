use deja_model::Intent;
use serde_json::{Value, json};

use crate::format::{Decoder, Trust};

/// Each event as `source|subject|severity|id|time|headline`.
#[track_caller]
fn check(payload: &Value, expected: &[&str]) {
    for trust in [Trust::Trusted, Trust::Untrusted] {
        let records = Decoder::new("file", trust, &Default::default())
            .read_all(format!("{payload:#}").as_bytes());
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

#[test]
fn a_green_build_resolves_the_red_ones_of_its_workflow_and_branch() {
    let run = |id: u32, conclusion: &str, branch: &str| {
        let payload = json!({"sender": {}, "repository": {"full_name": "shop/cart"}, "action": "completed",
            "workflow_run": {"id": id, "name": "CI", "conclusion": conclusion, "head_branch": branch}});
        super::recognise(&payload).unwrap().remove(0)
    };
    let red = run(1, "timed_out", "main").alias.unwrap();
    assert_eq!(run(2, "success", "main").resolves.unwrap().id, red);
    assert_ne!(run(3, "success", "next").resolves.unwrap().id, red);
}

#[test]
fn a_binary_cloud_event_reads_like_the_structured_one() {
    let headers = [
        ("Ce-Specversion", "1.0"),
        ("ce-type", "deja.fact"),
        ("ce_source", "/till"),
        ("ce-id", "7"),
        ("ce-subject", "caf%C3%A9"),
        ("host", "x"),
    ];
    let event = super::structured_cloud_event(
        headers.map(|(name, value)| (name, value.as_bytes())),
        br#"{"title":"Till jammed"}"#,
    );
    check(&serde_json::from_slice(&event.unwrap()).unwrap(), &["/till|café|info|7||Till jammed"]);
    assert_eq!(super::structured_cloud_event([("host", &b"x"[..])], b"{}"), None);
}

#[test]
fn otlp_reads_the_same_in_both_encodings() {
    use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
    let request = json!({"resourceLogs": [{"resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "cart"}}]},
        "scopeLogs": [{"logRecords": [{"timeUnixNano": "1772359200000000001", "severityNumber": 17, "body": {"stringValue": "No stock"},
        "attributes": [{"key": "items", "value": {"intValue": "3"}}]}]}]}]});
    let binary = prost::Message::encode_to_vec(
        &serde_json::from_value::<ExportLogsServiceRequest>(request.clone()).unwrap(),
    );
    let events = super::read_otlp(super::OtlpEncoding::Protobuf, &binary).unwrap();
    assert_eq!(
        (&*events[0].text, &*events[0].subject, &events[0].attrs.0["items"]),
        ("No stock", "cart", &json!(3))
    );
    assert_eq!(
        events,
        super::read_otlp(super::OtlpEncoding::Json, request.to_string().as_bytes()).unwrap()
    );
}

#[test]
fn a_mapping_reads_any_other_json_and_names_itself_in_a_refusal() {
    let mapping = json!({"pager": {"when": "kind=incident", "each": "data.items", "id": ["no", "state"], "title": "about.0", "severity": "urgency", "status": "state"}});
    let mappings = crate::format::Formats {
        mappings: serde_json::from_value(mapping).unwrap(),
        ..Default::default()
    };
    let read = |payload: Value| {
        Decoder::new("file", Trust::Untrusted, &mappings).read_all(payload.to_string().as_bytes())
    };
    let items =
        json!([{"no": 7, "state": "resolved", "about": ["Cart down"], "urgency": "HIGH"}, {}]);
    let [first, second] =
        read(json!({"kind": "incident", "data": {"items": items}})).try_into().unwrap();
    let event = first.input.unwrap();
    assert_eq!(
        (&*event.source, event.id.as_deref(), &*event.title),
        ("pager", Some("7:resolved"), "Cart down")
    );
    assert_eq!(Value::Object(event.attrs.0), json!({"severity": "error", "status": "resolved"}));
    assert!(second.input.unwrap_err().starts_with("mappings.pager: there is nothing at"));
    assert_eq!(read(json!({"kind": "other"}))[0].input.as_ref().unwrap().source, "file");
}

#[test]
fn logfmt_has_the_usual_keys_and_any_other_line_stays_text() {
    let read = |line: &str| {
        Decoder::new("file", Trust::Untrusted, &Default::default())
            .read_all(line.as_bytes())
            .remove(0)
            .input
            .unwrap()
    };
    let event = read(&format!(r#"ts={TIME} level=warn msg="slow \"cart\" query" took=2s"#));
    assert_eq!(
        (&*event.text, event.time, event.intent),
        (r#"slow "cart" query"#, TIME.parse().ok(), Intent::Event)
    );
    assert_eq!(
        (event.attrs.severity().unwrap().as_str(), &event.attrs.0["took"]),
        ("warning", &json!("2s"))
    );
    for plain in ["a=1 b=2", "msg=hello there", r#"msg="open"#, "type=deja.fact msg=x"] {
        assert_eq!(read(plain).text, plain);
    }
}
