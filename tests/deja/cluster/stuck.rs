//! Entries that cannot be applied, and workers of another release.

use async_nats::jetstream::{self, Context};
use futures_util::StreamExt;
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use super::{SCOPES, spawn_worker, worker};
use crate::harness::{Broker, Daemon, eventually};

async fn append(jetstream: &Context, partition: usize, entry: &str) -> u64 {
    let subject = format!("deja.log.default.{partition}.http");
    jetstream.publish(subject, entry.to_owned().into()).await.unwrap().await.unwrap().sequence
}

async fn wait_for_problem(worker: &Daemon, problem: &str) {
    let shows = async || worker.get("/readyz").await.1.to_string().contains(problem).then_some(());
    eventually(problem, shows).await;
}

#[tokio::test]
async fn a_broken_entry_becomes_a_dead_letter_and_the_rest_go_on() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let worker =
        worker(&folder, "a", &broker.url, &["cluster.replicas=1", "cluster.partitions=1"]).await;
    let client = broker.client().await;
    let mut letters = client.subscribe("deja.dead.>").await.unwrap();
    append(&jetstream::new(client.clone()), 0, "no entry").await;
    assert_eq!(worker.event(json!({"text": "tick"})).await["verdict"], "new");
    assert_eq!(letters.next().await.unwrap().payload, "no entry");
    assert_eq!(worker.metric("deja_dead_letters_total").await, 1.0);
}

#[tokio::test]
async fn a_newer_entry_stops_only_its_partition_which_loses_nothing() {
    const ROUNDS: usize = 150;
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let settings = [
        "cluster.replicas=1",
        "cluster.partitions=2",
        "cluster.max_log_bytes=512KiB",
        "cluster.snapshot_every=1s",
    ];
    let worker = worker(&folder, "a", &broker.url, &settings).await;
    // The first partition's ids are the short ones.
    let mut scopes = [None, None];
    for scope in 0..SCOPES {
        let decision = worker.event(json!({"scope": scope, "text": "tick"})).await;
        scopes[usize::from(decision["memory"].as_str().unwrap().len() > 10)] = Some(scope);
    }
    let [stuck, healthy] = scopes.map(Option::unwrap);
    let jetstream = jetstream::new(broker.client().await);
    let newer = append(&jetstream, 0, r#"{"version":99}"#).await;
    wait_for_problem(&worker, "was written by a newer deja").await;
    assert_eq!(worker.metric(r#"deja_source_up{via="log"}"#).await, 0.0);
    assert!(worker.metric(r#"deja_source_lag_seconds{via="log"}"#).await > 0.0);

    // In all, the stuck partition is sent more than the log holds.
    let tick = |scope| json!({"scope": scope, "text": "tick", "attrs": {"pad": "x".repeat(4000)}});
    let count_in = async |scope| {
        let page = worker.get(&format!("/v1/memories?kind=event&scope={scope}")).await.1;
        let cards = page["memories"].as_array()?.iter();
        Some(cards.filter_map(|card| card["count"].as_u64()).sum::<u64>() as usize)
    };
    for round in 1..=ROUNDS {
        let small = json!({"scope": healthy, "text": "tick"});
        broker.publish("deja.in.a", [tick(stuck), small].map(|it| it.to_string())).await;
        let has_come = async || count_in(healthy).await.filter(|&count| count == 1 + round);
        eventually("the healthy partition goes on", has_come).await;
        if worker.metric("deja_cluster_refusing").await == 0.0 {
            tokio::time::sleep(std::time::Duration::from_millis(60)).await;
        }
    }
    let (status, refusal) = worker.send(Method::POST, "/v1/events", tick(stuck)).await;
    assert!(status == 503 && refusal.to_string().contains("too far behind"), "{refusal}");

    jetstream.get_stream("DEJA_LOG").await.unwrap().delete_message(newer).await.unwrap();
    let all = (SCOPES + 2 * ROUNDS) as u64;
    assert_eq!(worker.wait_for_inputs(all).await, all);
    assert_eq!(
        (count_in(stuck).await, count_in(healthy).await),
        (Some(1 + ROUNDS), Some(1 + ROUNDS))
    );
}

#[tokio::test]
async fn a_worker_joins_the_first_releases_cluster_only_once_that_has_stopped_and_is_drained() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let settings = ["cluster.replicas=1", "cluster.partitions=1"];
    assert!(worker(&folder, "a", &broker.url, &settings).await.terminate().await.success());
    let client = broker.client().await;
    let jetstream = jetstream::new(client.clone());
    let leases = jetstream.get_key_value("DEJA_LEASES").await.unwrap();
    let lease = r#"{"version":1,"holder":null,"snapshot":null,"routed":null}"#;
    leases.put("default.0", lease.into()).await.unwrap();
    let entry = |change| json!({"version": 1, "origin": {"http": "gone"}, "change": change});
    let request = json!({"request": {"method": "DELETE", "uri": "/v1/learned", "body": ""}});
    let request = append(&jetstream, 0, &entry(request).to_string()).await;
    let old_worker = tokio::spawn(async move {
        loop {
            client.publish("deja.cluster.hello", "0123456789abcdef".into()).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    });

    let worker = spawn_worker(&folder, "a", &broker.url, &settings).await;
    wait_for_problem(&worker, "stop all of them with SIGTERM").await;
    old_worker.abort();
    wait_for_problem(&worker, "run one worker of that release").await;
    assert_eq!(leases.get("default.0").await.unwrap().unwrap(), lease);
    jetstream.get_stream("DEJA_LOG").await.unwrap().delete_message(request).await.unwrap();
    worker.wait_until_ready().await;
    assert_eq!(worker.event(json!({"text": "tick"})).await["verdict"], "new");
}
