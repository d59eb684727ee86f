//! Backups that move between clusters and single processes, and what NATS is left holding.

use async_nats::jetstream;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{SCOPES, worker};
use crate::harness::{Broker, Daemon, Run, deja, eventually, filler, write};

/// Each scope's memory, with its id, as it must be wherever a copy is restored.
async fn check(daemon: &Daemon, memories: &[Value], count: usize) {
    for (scope, id) in memories.iter().enumerate() {
        let memory = daemon.get(&format!("/v1/memories/{}", id.as_str().unwrap())).await.1;
        assert_eq!(memory["fixes"][0]["text"], format!("Fix {scope}"), "{memory}");
        let again = daemon.event(json!({"scope": scope, "text": filler(scope)})).await;
        assert_eq!((&again["memory"], &again["count"]), (id, &json!(count)));
        let resent = json!({"id": scope, "scope": scope, "text": filler(scope)});
        assert_eq!(daemon.event(resent).await["reason"], "redelivery");

        let fact = format!("The port is {count}");
        daemon
            .event(json!({"type": "deja.fact", "source": "wiki", "scope": scope, "key": "port", "text": fact}))
            .await;
        let query = json!({"scope": scope, "text": "port", "filter": {"source": "wiki"}});
        let recalled = daemon.post("/v1/recall", query).await["recalled"].take();
        assert_eq!((&recalled[0]["text"], &recalled[1]), (&json!(fact), &Value::Null));
    }
    let incidents = daemon.get("/v1/incidents").await.1.to_string();
    assert!(incidents.contains("The queue is stuck"), "{incidents}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_moves_from_one_process_to_clusters_of_other_sizes_and_back() {
    let folder = TempDir::new().unwrap();
    let [file, scratch, last] =
        ["copy", "scratch", "last"].map(|name| folder.path().join(name).display().to_string());
    let ok = |run: Run| assert_eq!(run.code, 0, "{}", run.err);
    let first = Daemon::start(&folder.path().join("first"), &[]).await;
    let mut memories = Vec::new();
    for scope in 0..SCOPES {
        let event = json!({"id": scope, "scope": scope, "text": filler(scope)});
        memories.push(first.event(event).await["memory"].take());
        let note =
            json!({"scope": scope, "about": memories[scope], "note": format!("Fix {scope}")});
        first.post("/v1/feedback", note).await;
    }
    first.event(json!({"text": "The queue is stuck", "attrs": {"severity": "critical"}})).await;
    ok(deja(&["backup", &file, "--url", &first.url], b""));
    drop(first);

    for (round, (partitions, back, out)) in
        [(4, "restore", "export"), (3, "import", "backup")].into_iter().enumerate()
    {
        let broker = Broker::start().await;
        let (url, partitions) =
            (format!("nats.url={}", broker.url), format!("cluster.partitions={partitions}"));
        let settings = [&*url, &partitions, "cluster.replicas=1"];
        let restore = |budget: &str| {
            let flags = settings.iter().chain([&budget]).flat_map(|setting| ["--set", setting]);
            deja(
                &Vec::from_iter([back, &file, "--data-dir", &scratch].into_iter().chain(flags)),
                b"",
            )
        };
        assert!(restore("memory.max_items=8").err.contains("do not fit"));
        ok(restore("memory.max_items=1000"));
        assert!(restore("memory.max_items=1000").err.contains("holds a memory already"));

        let cluster = worker(&folder, "worker", &broker.url, &settings).await;
        check(&cluster, &memories, 2 + round).await;
        let verdict = json!({"about": memories[1], "helped": [memories[1]]});
        cluster.post("/v1/feedback", verdict).await;
        let pin = format!("/v1/memories/{}/pin", memories[round].as_str().unwrap());
        assert_eq!(cluster.send(Method::PUT, &pin, "").await.0, 204);
        ok(deja(&[out, &file, "--url", &cluster.url], b""));
    }
    ok(deja(&["restore", &file, "--data-dir", &last], b""));
    check(&Daemon::start(last.as_ref(), &[]).await, &memories, 4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_came_over_nats_just_before_a_backup_is_not_read_again_after_a_restore() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let [file, store] =
        ["copy", "store"].map(|name| folder.path().join(name).display().to_string());
    let settings = ["cluster.replicas=1", "cluster.partitions=2", "cluster.lease=10s"];
    let cluster = worker(&folder, "worker", &broker.url, &settings).await;
    let stream = jetstream::new(broker.client().await);
    let count_in = async |daemon: &Daemon, text: &'static str| {
        let listed = daemon.get("/v1/memories").await.1["memories"].take();
        listed.as_array()?.iter().find(|it| it["text"] == text)?["count"].as_u64()
    };
    let send = async |daemon: &Daemon, text: &'static str| {
        let is_sent = async || stream.publish("deja.in.shop", text.into()).await.ok()?.await.ok();
        eventually("the stream takes it", is_sent).await;
        eventually("it is taken in", async || count_in(daemon, text).await).await;
    };
    send(&cluster, "Paying hangs").await;
    assert_eq!(deja(&["backup", &file, "--url", &cluster.url], b"").code, 0);
    drop(cluster);

    assert_eq!(deja(&["restore", &file, "--data-dir", &store], b"").code, 0);
    let url = format!("nats.url={}", broker.url);
    let single = Daemon::start(store.as_ref(), &["--set", &url]).await;
    send(&single, "A comet was seen").await;
    assert_eq!(count_in(&single, "Paying hangs").await, Some(1));
}

/// Every message that a stream still has.
async fn messages_of(broker: &Broker, stream: &str) -> Vec<Vec<u8>> {
    let stream = jetstream::new(broker.client().await).get_stream(stream).await.unwrap();
    let (mut messages, mut sequence) = (Vec::new(), 1);
    while let Ok(message) = stream.get_first_raw_message_by_subject(">", sequence).await {
        sequence = message.sequence + 1;
        messages.push(message.payload.to_vec());
    }
    messages
}

async fn shows(broker: &Broker, text: &str) -> bool {
    let all =
        [messages_of(broker, "DEJA_LOG").await, messages_of(broker, "OBJ_DEJA_SNAPSHOTS").await];
    all.concat().concat().windows(text.len()).any(|window| window == text.as_bytes())
}

#[tokio::test]
async fn what_is_forgotten_leaves_the_log_and_the_snapshots_of_which_only_the_last_is_kept() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let settings = [
        "cluster.replicas=1",
        "cluster.partitions=1",
        "cluster.snapshot_every=1h",
        "memory.erase_after=0s",
    ];
    let worker = worker(&folder, "a", &broker.url, &settings).await;
    for scope in 0..3 {
        worker.event(json!({"scope": scope, "text": filler(scope)})).await;
        assert!(
            worker.request(Method::GET, "/v1/backup").send().await.unwrap().status().is_success()
        );
        eventually("it is in a snapshot", async || {
            shows(&broker, &filler(scope)).await.then_some(())
        })
        .await;
        worker.post("/v1/forget", json!({"scope": scope.to_string()})).await;
        let is_gone = async || (!shows(&broker, &filler(scope)).await).then_some(());
        eventually("it is gone", is_gone).await;
    }
    // One piece, and its description.
    let is_swept =
        async || (messages_of(&broker, "OBJ_DEJA_SNAPSHOTS").await.len() == 2).then_some(());
    eventually("one snapshot is left", is_swept).await;
}

#[tokio::test]
async fn the_log_is_encrypted_with_the_store_and_waits_for_its_key() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let key = write(folder.path(), "key", "a master key, which is long enough for one");
    let key = format!("encryption.key_file={key}");
    let settings = ["cluster.replicas=1", "cluster.partitions=1", "cluster.lease=3s", &key];
    let first = worker(&folder, "first", &broker.url, &settings).await;
    first.event(json!({"text": "Paying hangs"})).await;
    drop(first);
    assert_eq!(messages_of(&broker, "DEJA_LOG").await.len(), 1);
    assert!(!shows(&broker, "Paying hangs").await);

    let mut keyless = worker(&folder, "keyless", &broker.url, &settings[..3]).await;
    keyless.wait_for_log("is encrypted with a key that this worker lacks").await;
    drop(keyless);
    let second = worker(&folder, "second", &broker.url, &settings).await;
    assert_eq!(second.event(json!({"text": "Paying hangs"})).await["count"], 2);
}
