//! What other programs write, from `tests/formats`, and what must come of it.

use deja::Input;
use deja_bus::format::{Decoder, Formats, Trust};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Receiver, Reply, deja, write};

fn path(name: &str) -> String {
    format!("{}/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

/// A file's events, which must not depend on whether its sender is trusted.
fn events(name: &str) -> Vec<Input> {
    let [trusted, untrusted] = [Trust::Trusted, Trust::Untrusted].map(|trust| {
        let records = Decoder::new(name, trust, &Formats::default()).read_all(&bytes(name));
        records.into_iter().map(|record| record.input.unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(trusted, untrusted);
    trusted
}

/// Each event as `severity|headline`.
#[track_caller]
fn check(name: &str, expected: &[&str]) {
    let show = |event: &Input| {
        format!(
            "{}|{}",
            event.attrs.severity().map_or("", |level| level.as_str()),
            event.headline()
        )
    };
    assert_eq!(events(name).iter().map(show).collect::<Vec<_>>(), expected);
}

/// One field of each decision on these files.
fn replayed(names: &[&str], field: &str) -> Value {
    let paths: Vec<_> = names.iter().map(|name| path(name)).collect();
    let args: Vec<_> = ["replay"].into_iter().chain(paths.iter().map(String::as_str)).collect();
    let run = deja(&args, b"");
    assert_eq!(run.code, 0, "{}", run.err);
    run.json().iter().map(|decision| decision[field].clone()).collect()
}

#[test]
fn a_containers_lines_are_decided_as_bare_ones_are() {
    for name in ["plain-control.log", "cri.log", "docker-json.log"] {
        assert_eq!(replayed(&[name], "action"), json!(["surface", "escalate"]), "{name}");
    }
    assert_eq!(replayed(&["cri-traceback.log"], "memory"), json!(["m1", "m1", "m2"]));
    let [.., joined] = <[Input; 4]>::try_from(events("docker-split-line.log")).unwrap();
    assert!(joined.text.contains(" sku01817 sku01818 ") && joined.text.ends_with("end of dump"));
}

#[test]
fn structured_logs_give_their_message_level_and_time() {
    check(
        "ecs.log",
        &[
            "critical|Payment gateway is down",
            "error|Cannot write the invoice to disk",
            "warning|Stock feed is late",
        ],
    );
    check("filebeat.log", &["|ERROR connection refused by db-3"]);
    check("monolog.log", &["info|User logged in", "debug|Cache warmed for the catalogue"]);
    check("numeric-syslog-level.log", &["critical|Database is unreachable"]);
    check(
        "pino-title.log",
        &["error|failed to save post", "critical|database connection lost", "error|render crashed"],
    );
    check(
        "logfmt.log",
        &[
            "critical|slog fatal",
            "error|rpc failed",
            "critical|log15 thing",
            "error|grafana old",
            "error|bad \u{1b}[0m café",
        ],
    );
    for name in ["ecs.log", "filebeat.log", "monolog.log", "pino-title.log", "zap.log"] {
        assert!(events(name).iter().all(|event| event.time.is_some()), "{name}");
    }
}

#[test]
fn different_exceptions_under_one_message_stay_apart() {
    assert_eq!(replayed(&["zap.log"], "memory"), json!(["m1", "m2", "m3", "m4", "m5"]));
    assert_eq!(replayed(&["zap.log"], "action")[0], "escalate");
}

#[test]
fn a_word_in_an_access_logs_url_escalates_nothing() {
    assert!(
        !replayed(&["json-access-log.log"], "action")
            .as_array()
            .unwrap()
            .contains(&json!("escalate"))
    );
}

#[test]
fn a_journal_entry_whose_message_was_left_out_still_counts() {
    let [long, failed] = events("journal.json").try_into().unwrap();
    assert!(long.text.contains("--all"));
    assert_eq!(
        (long.attrs.severity(), &*failed.subject),
        (Some(deja_model::Severity::Critical), "nginx.service")
    );
}

#[test]
fn webhooks_and_reports_say_what_happened() {
    assert_eq!(events("cloudevent-b64.json")[0].text, "Disk full");
    check(
        "github-status-suite.jsonl",
        &[
            "error|ci/jenkins failed on main",
            "info|ci/jenkins succeeded on main",
            "error|checks failed on main",
        ],
    );
    check("sentry-metric.json", &["critical|Too many errors"]);
    check("junit-suite-error.xml", &["error|b failed"]);
    check("junit-all-skipped.xml", &["warning|No test ran: pytest tests"]);
    assert_eq!(events("junit-charref.xml")[0].text, "x\nred");
    let times: Vec<_> =
        events("k8s-events-v1.jsonl").iter().map(|event| event.time.unwrap().to_string()).collect();
    assert_eq!(times, ["2026-12-29T08:00:00Z", "2026-12-29T09:00:00Z", "2026-12-29T10:00:00Z"]);
    assert_eq!(replayed(&["k8s-events-v1.jsonl"], "count"), json!([1, 2, 3]));
}

#[test]
fn a_failure_is_closed_by_its_own_success_and_by_no_other() {
    for (names, is_closed) in [
        (&["github-run-name.jsonl"][..], true),
        (&["sentry-alert-then-resolved.jsonl"], true),
        (&["github-fork.jsonl"], false),
        (&["github-job-other-workflow.jsonl"], false),
        (&["junit-red.xml", "junit-all-skipped.xml", "junit-red2.xml"], false),
    ] {
        assert_eq!(replayed(names, "reason")[2] == "returned", is_closed, "{names:?}");
    }
}

#[test]
fn a_sentry_event_has_its_issues_project_and_is_closed_with_it() {
    let read = |payload: Value| {
        let decoder = Decoder::new("", Trust::Untrusted, &Formats::default());
        decoder.read_all(payload.to_string().as_bytes()).remove(0).input.unwrap()
    };
    let alert = read(
        json!({"action": "triggered", "data": {"event": {"event_id": "e", "title": "KeyError", "project": 1,
        "url": "https://sentry.example/api/0/projects/acme/shop/events/e/", "issue_url": "https://sentry.example/api/0/issues/77/"}}}),
    );
    let resolution = read(
        json!({"action": "resolved", "data": {"issue": {"id": "77", "title": "KeyError", "project": {"id": "1", "slug": "shop"}}}}),
    );
    assert_eq!(
        (alert.subject, alert.alias),
        (resolution.subject, Some(resolution.resolves.unwrap().id))
    );
}

#[tokio::test]
async fn a_signed_form_and_a_report_in_local_time_both_notify() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let secret = write(folder.path(), "secret", "shared");
    let settings = format!(
        "[act]\nnotify = 'hook'\nwarm_up = '0s'\n[actions.hook]\nwebhook = '{}'\n[webhooks.ci]\nsigned_by = 'github'\nsecret_file = '{secret}'",
        hook.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    let report = String::from_utf8(bytes("junit-local-time.xml")).unwrap();
    daemon.post("/v1/events", report.replace("2026-12-29", "2020-01-01")).await;
    assert!(hook.bodies(1).await[0].to_string().contains("test_local failed"));

    let form = bytes("github-form.txt");
    let signature =
        Hmac::<sha2::Sha256>::new_from_slice(b"shared").unwrap().chain_update(&form).finalize();
    let request = daemon
        .request(Method::POST, "/v1/webhooks/ci")
        .header("content-type", "application/x-www-form-urlencoded")
        .header("x-hub-signature-256", format!("sha256={}", hex::encode(signature.into_bytes())));
    request.body(form).send().await.unwrap().error_for_status().unwrap();
    let memory = daemon.get("/v1/memories/m2").await.1;
    assert_eq!(
        json!([memory["source"], memory["severity"]]),
        json!(["github", "error"]),
        "{memory}"
    );
}

#[tokio::test]
async fn otlp_keeps_exceptions_apart_knows_a_retry_and_answers_errors_with_a_status() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let export = async |kind: &str, body: Vec<u8>| {
        daemon
            .request(Method::POST, "/v1/logs")
            .header("content-type", kind)
            .body(body)
            .send()
            .await
            .unwrap()
    };
    for name in ["otlp-exceptions.pb", "otlp-observed-only.pb", "otlp-observed-only.pb"] {
        assert_eq!(export("application/x-protobuf", bytes(name)).await.status(), 200);
    }
    let status = daemon.status().await;
    assert_eq!(json!([status["items"], status["inputs"]]), json!([3, 3]));

    let answer = export("application/x-protobuf", vec![0xff]).await;
    assert_eq!(
        (answer.status().as_u16(), answer.headers()["content-type"].to_str().unwrap()),
        (400, "application/x-protobuf")
    );
    let status = answer.bytes().await.unwrap();
    // Field 2, of the length of the rest.
    assert_eq!(status[..2], [0x12, status.len() as u8 - 2]);
    let status: Value = export("application/json", b"[]".into()).await.json().await.unwrap();
    assert!(status["message"].as_str().unwrap().contains("JSON object"), "{status}");
}

#[test]
fn a_last_line_or_trace_that_has_grown_counts_once_and_another_line_counts() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store").display().to_string();
    let last_reason = |text: &str| {
        let run =
            deja(&["replay", "--data-dir", &store, &write(folder.path(), "app.log", text)], b"");
        run.json().last().unwrap()["reason"].clone()
    };
    assert_ne!(last_reason("started\nERROR disk fu"), "redelivery");
    assert_eq!(last_reason("started\nERROR disk full\n  at write(a.js:7)\n"), "redelivery");
    assert_ne!(last_reason("started\nERROR pool empty\n"), "redelivery");
}

#[tokio::test]
async fn a_model_is_asked_again_without_what_it_refuses_and_that_is_remembered() {
    let model = Receiver::start(|request, _| match request {
        _ if request.get("max_tokens").is_some() => Reply::Refusal(
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        ),
        _ if request.get("response_format").is_some() => {
            Reply::Refusal("'response_format.type' must be 'json_schema' or 'text'")
        }
        _ => Reply::Json(
            json!({"choices": [{"message": {"content": "{\"facts\":[\"The user keeps bees.\"]}"}}]}),
        ),
    });
    let (folder, model) = (TempDir::new().unwrap(), model.await);
    let settings = format!(
        "act.extractor = 'reader'\n[agents.reader]\nendpoint = {:?}\nmodel = 'any'",
        model.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    for said in ["I keep bees.", "They swarmed."] {
        daemon.post("/v1/messages", json!({"messages": [{"role": "user", "content": said}]})).await;
    }
    let asked = model.bodies(4).await;
    assert_eq!((asked.len(), &asked[3]["max_completion_tokens"]), (4, &json!(512)));
    assert_eq!(
        daemon.get("/v1/memories?review=true").await.1["memories"][0]["text"],
        "The user keeps bees."
    );
}
