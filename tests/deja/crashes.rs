//! What was acknowledged survives SIGKILL, and is counted exactly once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tempfile::TempDir;
use tokio::sync::watch;

use crate::harness::{Broker, Daemon, deja, eventually, filler};

const EVENTS: usize = 10_000;
/// Each is embedded on first sight, which keeps the daemon busy enough to be killed on the way.
const TEMPLATES: usize = 500;

/// The events of one template come together, so new ones are spread over the whole run.
fn text(number: usize) -> String {
    format!("{} {number}", filler(number / (EVENTS / TEMPLATES)))
}

async fn inputs(daemon: &Daemon) -> usize {
    daemon.status().await["inputs"].as_u64().unwrap() as usize
}

/// Asserts that each template has every one of its events, and no more.
async fn assert_each_counted_once(daemon: &Daemon) {
    assert_eq!(inputs(daemon).await, EVENTS);
    let one_more: Vec<_> = (0..TEMPLATES)
        .map(|template| json!({"text": text(template * EVENTS / TEMPLATES)}))
        .collect();
    for decision in
        daemon.post("/v1/events", json!(one_more)).await["decisions"].as_array().unwrap()
    {
        assert_eq!(decision["count"], EVENTS / TEMPLATES + 1, "{decision}");
    }
}

#[tokio::test]
async fn ten_thousand_nats_events_are_each_counted_once_across_sigkills() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let start = async || Daemon::start(folder.path(), &["--nats", &broker.url]).await;
    drop(start().await);
    // They have no ids, so only the stream's position can tell a redelivery.
    broker.publish("deja.in.test", (0..EVENTS).map(text)).await;
    let mut kills_on_the_way = 0;
    for goal in (1..=5).map(|step| step * EVENTS / 7) {
        let daemon = start().await;
        let reached = eventually("more is taken in", async || {
            Some(inputs(&daemon).await).filter(|&count| count >= goal)
        })
        .await;
        kills_on_the_way += usize::from(reached < EVENTS);
    }
    assert!(kills_on_the_way >= 3);

    let daemon = start().await;
    let stream =
        async_nats::jetstream::new(broker.client().await).get_stream("DEJA").await.unwrap();
    eventually("every message is acknowledged", async || {
        let consumer = stream.consumer_info("deja").await.ok()?;
        (consumer.num_pending == 0 && consumer.num_ack_pending == 0).then_some(())
    })
    .await;
    assert_each_counted_once(&daemon).await;
}

#[tokio::test]
async fn what_http_acknowledged_is_counted_once_across_sigkills() {
    let folder = TempDir::new().unwrap();
    let mut daemon = Daemon::start(folder.path(), &[]).await;
    let (url, next, acknowledged) = (
        watch::Sender::new(daemon.url.clone()),
        Arc::new(AtomicUsize::new(0)),
        Arc::new(AtomicUsize::new(0)),
    );
    let clients = [(); 4].map(|()| {
        let (http, url, next, acknowledged) =
            (daemon.http.clone(), url.subscribe(), Arc::clone(&next), Arc::clone(&acknowledged));
        tokio::spawn(async move {
            while let first @ ..EVENTS = next.fetch_add(25, Ordering::SeqCst) {
                // A batch is sent again only while it is unacknowledged; its ids make that safe.
                let batch: Vec<_> = (first..first + 25)
                    .map(|number| json!({"id": number, "text": text(number)}))
                    .collect();
                loop {
                    let request = http.post(format!("{}/v1/events", *url.borrow())).json(&batch);
                    match request.send().await {
                        Ok(response) if response.status().is_success() => break,
                        _ => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
                    }
                }
                acknowledged.fetch_add(25, Ordering::SeqCst);
            }
        })
    });
    for goal in (1..=5).map(|step| step * EVENTS / 7) {
        eventually("more is acknowledged", async || {
            (acknowledged.load(Ordering::SeqCst) >= goal).then_some(())
        })
        .await;
        drop(daemon);
        daemon = Daemon::start(folder.path(), &[]).await;
        url.send_replace(daemon.url.clone());
    }
    for client in clients {
        client.await.unwrap();
    }
    assert_each_counted_once(&daemon).await;
}

#[tokio::test]
async fn a_file_goes_on_from_its_position_after_sigkill() {
    let folder = TempDir::new().unwrap();
    let (log, store) = (folder.path().join("app.log"), folder.path().join("store"));
    std::fs::write(&log, (0..EVENTS).map(|number| text(number) + "\n").collect::<String>())
        .unwrap();
    let daemon = Daemon::start(&store, &[log.to_str().unwrap()]).await;
    eventually("some is taken in", async || (inputs(&daemon).await > EVENTS / 5).then_some(()))
        .await;
    drop(daemon);
    let mut daemon = Daemon::start(&store, &[log.to_str().unwrap()]).await;
    daemon.wait_for_log("still running").await;
    assert_each_counted_once(&daemon).await;
}

#[tokio::test]
async fn sigterm_answers_what_was_accepted_then_checkpoints_and_exits_0() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let batch: Vec<_> = (0..600).map(|number| json!({"text": filler(number)})).collect();
    let request =
        tokio::spawn(daemon.http.post(format!("{}/v1/events", daemon.url)).json(&batch).send());
    eventually("the batch is begun", async || (inputs(&daemon).await > 0).then_some(())).await;
    assert_eq!(daemon.terminate().await.code(), Some(0));
    assert!(request.await.unwrap().unwrap().status().is_success());

    let files = || std::fs::read_dir(folder.path()).unwrap().map(Result::unwrap);
    let wal_bytes: u64 = files()
        .filter(|file| file.path().extension().is_some_and(|end| end == "log"))
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert_eq!(wal_bytes, 12, "only a segment's header is left");
    assert_eq!(inputs(&Daemon::start(folder.path(), &[]).await).await, 600);
}

#[tokio::test]
async fn a_second_process_on_one_data_directory_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let (_daemon, path) =
        (Daemon::start(folder.path(), &[]).await, folder.path().to_str().unwrap());
    let second = deja(&["run", "--listen", "127.0.0.1:0", "--data-dir", path], b"");
    assert!(
        second.code == 1
            && second.err.contains(&format!("{path} is in use by another deja (process")),
        "{second:?}"
    );
}

#[tokio::test]
async fn feedback_can_name_a_query_from_before_a_quiet_spell_and_a_sigkill() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    daemon.event(json!({"type": "deja.fact", "text": "The spare key is in the drawer"})).await;
    let asked = daemon.post("/v1/recall", json!({"text": "where is the key?"})).await;
    let is_written = |file: std::fs::DirEntry| {
        std::fs::read(file.path())
            .is_ok_and(|bytes| bytes.windows(12).any(|text| text == b"where is the"))
    };
    eventually("the query is written", async || {
        std::fs::read_dir(folder.path()).unwrap().flatten().any(is_written).then_some(())
    })
    .await;
    drop(daemon);
    let daemon = Daemon::start(folder.path(), &[]).await;
    let receipt =
        daemon.post("/v1/feedback", json!({"about": asked["id"], "helped": ["m1"]})).await;
    assert_eq!((&receipt["credited"], &receipt["unknown"]), (&json!(1), &json!([])));
}
