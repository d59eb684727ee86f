//! Other tools' payloads and media, from the wire to what is remembered.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, filler, gzip};

#[tokio::test]
async fn an_alert_fires_is_notified_again_resolves_and_fires_again() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let send = async |status: &str, start: &str| {
        let alert = json!({"status": status, "fingerprint": "f1", "startsAt": start, "endsAt": "2026-03-01T11:00:00Z", "labels": {"alertname": "QueueStuck", "instance": "mq-1"}});
        let decision = daemon.event(json!({"receiver": "deja", "alerts": [alert]})).await;
        (
            json!([
                decision["action"],
                decision["count"],
                decision["reason"],
                decision["recalled"][0]["fixes"]
            ]),
            decision,
        )
    };
    let (shown, fired) = send("firing", "2026-03-01T10:00:00Z").await;
    assert_eq!(shown, json!(["surface", 1, null, null]));
    assert_eq!(
        send("firing", "2026-03-01T10:00:00Z").await.0,
        json!(["suppress", 1, "redelivery", null])
    );
    daemon.post("/v1/feedback", json!({"about": fired["id"], "note": "Purged the queue."})).await;
    assert_eq!(send("resolved", "2026-03-01T10:00:00Z").await.1["action"], "note");
    assert_eq!(daemon.metric(r#"deja_rewards_total{kind="resolved"}"#).await, 1.0);
    assert_eq!(
        send("firing", "2026-03-09T10:00:00Z").await.0,
        json!(["surface", 2, "returned", ["Purged the queue."]])
    );
}

#[tokio::test]
async fn a_green_report_rewards_the_fixes_of_every_test_that_was_red() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let report = |faults: [&str; 2]| {
        format!(
            r#"<testsuite name="shop"><testcase name="adds to cart">{}</testcase><testcase name="sends mail">{}</testcase></testsuite>"#,
            faults[0], faults[1]
        )
    };
    let red = daemon
        .post(
            "/v1/events",
            report(["<failure>total is wrong</failure>", "<error>no route to host</error>"]),
        )
        .await;
    for decision in red["decisions"].as_array().unwrap() {
        daemon
            .post("/v1/feedback", json!({"about": decision["id"], "note": "Pinned the fixture."}))
            .await;
    }
    assert_eq!(daemon.post("/v1/events", report(["", ""])).await["decisions"][0]["action"], "note");
    assert_eq!(daemon.metric(r#"deja_rewards_total{kind="resolved"}"#).await, 2.0);
}

#[tokio::test]
async fn otlp_exports_and_binary_cloud_events_are_taken_as_their_senders_write_them() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    // Field 1 of the request holds field 2 of a resource, 2 of a scope, 5 of a record and 1 of a value.
    let protobuf = [1, 5, 2, 2, 1].into_iter().fold(b"No stock".to_vec(), |inner, field: u8| {
        [vec![field << 3 | 2, inner.len() as u8], inner].concat()
    });
    let export = daemon
        .request(Method::POST, "/v1/logs")
        .header("content-type", "application/x-protobuf")
        .header("content-encoding", "gzip");
    let answer = export.body(gzip(&protobuf)).send().await.unwrap();
    assert_eq!((answer.status().as_u16(), answer.content_length()), (200, Some(0)));

    let records = json!([{"body": {"stringValue": "No stock"}}, {}]);
    let answer = daemon
        .post("/v1/logs", json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}))
        .await;
    assert!(
        answer["partialSuccess"]["errorMessage"].as_str().unwrap().starts_with("record 1"),
        "{answer}"
    );
    assert_eq!(daemon.get("/v1/memories/m1").await.1["count"], 2);

    let headers = [
        ("ce-specversion", "1.0"),
        ("ce-type", "deja.feedback"),
        ("ce-source", "till"),
        ("ce-id", "j1"),
    ];
    let request = headers
        .into_iter()
        .fold(daemon.request(Method::POST, "/v1/events"), |request, (name, value)| {
            request.header(name, value)
        });
    let answer: Value =
        request.body(r#"{"message":"Paper is stuck"}"#).send().await.unwrap().json().await.unwrap();
    assert_eq!(
        json!([answer["decisions"][0]["id"], answer["decisions"][0]["verdict"]]),
        json!(["j1", "new"])
    );
}

/// The start of a PNG of this size, and then `bytes` that do not compress.
fn png(side: u32, bytes: usize, seed: u64) -> String {
    use rand::{RngExt, SeedableRng};
    let noise = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed)
        .random_iter::<u8>()
        .take(bytes)
        .collect();
    BASE64_STANDARD.encode(
        [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec(), [side.to_be_bytes(); 2].concat(), noise]
            .concat(),
    )
}

#[tokio::test]
async fn media_are_stored_once_found_by_caption_and_name_and_go_with_their_last_memory() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let image = |name: &str, caption: &str| json!([{"name": name, "caption": caption, "data": png(800, 200_000, 0)}]);
    let first = daemon.event(json!({"text": "Checkout is slow", "media": image("flamegraph.png", "lock contention")})).await;
    let second =
        daemon.event(json!({"media": image("photo.png", "A scorched power supply")})).await;
    assert!((200_000.0..300_000.0).contains(&daemon.metric("deja_wal_bytes_total").await));

    drop(daemon);
    let daemon = Daemon::start(folder.path(), &[]).await;
    for (query, found) in
        [("flamegraph", &first), ("contention", &first), ("burnt PSU hardware", &second)]
    {
        assert_eq!(daemon.recall(query).await[0]["memory"], found["memory"], "{query}");
    }
    let path = format!(
        "/v1/media/{}",
        daemon.recall("flamegraph").await[0]["media"][0]["sha256"].as_str().unwrap()
    );
    for decision in [first, second] {
        let served = daemon.request(Method::GET, &path).send().await.unwrap();
        assert_eq!(served.headers()["content-type"], "image/png");
        assert_eq!(BASE64_STANDARD.encode(served.bytes().await.unwrap()), png(800, 200_000, 0));
        daemon
            .send(
                Method::DELETE,
                &format!("/v1/memories/{}", decision["memory"].as_str().unwrap()),
                "",
            )
            .await;
    }
    assert_eq!(daemon.get(&path).await.0, 404);

    let (status, problem) = daemon
        .send(
            Method::POST,
            "/v1/events",
            json!({"text": "x", "media": [{"data": png(50_000, 9, 0)}]}),
        )
        .await;
    assert!(
        status == 400 && problem["detail"].as_str().unwrap().contains("50000 by 50000 pixels"),
        "{problem}"
    );
}

#[tokio::test]
async fn media_stay_inside_the_byte_budget() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &["--set", "memory.max_bytes=4MiB"]).await;
    for number in 0..250 {
        daemon.event(json!({"text": filler(number), "media": [{"data": png(80, 20_000 + number * 150, number as u64)}]})).await;
        let files =
            folder.path().read_dir().unwrap().filter_map(|entry| entry.ok()?.metadata().ok());
        assert!(files.map(|file| file.len()).sum::<u64>() <= 4 << 20, "after {number}");
    }
    assert!(daemon.metric("deja_faded_total").await > 100.0);
}

#[test]
fn a_resolved_alert_that_fires_again_soon_is_escalated_again() {
    let alert = |status: &str, hour: u8| {
        let (labels, start) = (
            json!({"alertname": "DiskFull", "severity": "critical"}),
            format!("2026-03-01T0{hour}:00:00Z"),
        );
        json!({"receiver": "deja", "alerts": [{"status": status, "fingerprint": "ab", "labels": labels, "startsAt": start, "endsAt": "2026-03-01T01:30:00Z"}]})
    };
    let decisions = crate::harness::replay(
        &[],
        &[alert("firing", 1), alert("resolved", 1), alert("firing", 2)],
    );
    assert_eq!(
        json!([decisions[2]["reason"], decisions[2]["action"]]),
        json!(["returned", "escalate"])
    );
}

#[test]
fn the_highest_priorities_of_trackers_are_critical() {
    for priority in ["Highest", "Blocker", "P1", "1 - Critical"] {
        assert_eq!(deja_model::Severity::from_word(priority), Some(deja_model::Severity::Critical));
    }
}
