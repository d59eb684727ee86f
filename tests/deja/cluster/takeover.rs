//! Three workers on three NATS servers, while one of each fails.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PARTITIONS, SCOPES, worker};
use crate::harness::{Broker, Daemon, Receiver, Reply, Server, eventually, filler, free_port};

fn servers(folder: &TempDir) -> (Vec<Server>, String) {
    let ports = [(); 3].map(|()| [free_port(), free_port()].map(|port| port.to_string()));
    let urls = |kind: usize| {
        ports.each_ref().map(|pair| format!("nats://127.0.0.1:{}", pair[kind])).join(",")
    };
    let start = |[client, route]: &[String; 2]| {
        let (store, listen) =
            (folder.path().join(client).display().to_string(), format!("nats://127.0.0.1:{route}"));
        Server::start(
            "nats-server",
            &[
                "-js",
                "-sd",
                &store,
                "-a",
                "127.0.0.1",
                "-p",
                client,
                "-n",
                client,
                "--cluster_name",
                "test",
                "--cluster",
                &listen,
                "--routes",
                &urls(1),
            ],
        )
    };
    (ports.iter().map(start).collect(), urls(0))
}

/// Sends an event by HTTP to each scope in turn until told to stop, again after 503 but not after
/// 202. Returns how many that were, and the memory that each scope's were said to join.
async fn send_by_http(worker: &Daemon, stop: &AtomicBool) -> (usize, BTreeMap<usize, Value>) {
    let mut memories = BTreeMap::new();
    for number in 0.. {
        if number % SCOPES == 0 && stop.load(Ordering::Relaxed) {
            return (number, memories);
        }
        let event = json!({"id": number, "scope": number % SCOPES, "text": format!("request {number} was slow")});
        let (status, answer) = eventually("it is stored", async || {
            Some(worker.send(Method::POST, "/v1/events", &event).await)
                .filter(|(status, _)| *status != StatusCode::SERVICE_UNAVAILABLE)
        })
        .await;
        if status == StatusCode::ACCEPTED {
            println!("event {number} was stored, and its answer was lost");
        } else {
            let memory = &answer["decisions"][0]["memory"];
            assert!(memory.is_string(), "{status}: {answer}");
            assert_eq!(memories.entry(number % SCOPES).or_insert(memory.clone()), memory);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    unreachable!()
}

/// The same through the input stream, with no ids.
async fn send_by_nats(url: &str, stop: &AtomicBool) -> usize {
    let mut jetstream = async_nats::jetstream::new(
        async_nats::connect(url.split(',').collect::<Vec<_>>()).await.unwrap(),
    );
    jetstream.set_timeout(Duration::from_secs(1));
    for round in 0.. {
        if stop.load(Ordering::Relaxed) {
            return round * SCOPES;
        }
        let lines: String = (0..SCOPES)
            .map(|scope| format!("{}\n", json!({"scope": scope, "text": format!("tick {round}")})))
            .collect();
        let message = async_nats::jetstream::message::PublishMessage::build()
            .payload(lines.into())
            .message_id(round.to_string());
        eventually("it is stored", async || {
            jetstream.send_publish("deja.in.a", message.clone()).await.ok()?.await.ok()
        })
        .await;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    unreachable!()
}

/// Waits until every partition answers and `holders` have all of them between them.
async fn settle(after: &str, holders: &[&Daemon]) {
    let started = Instant::now();
    eventually("every partition is served", async || {
        let is_served = holders[0].get("/v1/status").await.0.is_success();
        let mut held = 0.0;
        for holder in holders {
            held += holder.metric("deja_cluster_partitions").await;
        }
        (is_served && held == PARTITIONS as f64).then_some(())
    })
    .await;
    println!("every partition was served {:.1} s after {after}", started.elapsed().as_secs_f32());
    tokio::time::sleep(Duration::from_secs(2)).await;
}

#[tokio::test]
async fn each_event_counts_once_while_a_worker_is_killed_one_is_frozen_and_a_server_is_killed() {
    let (folder, stop) = (TempDir::new().unwrap(), AtomicBool::new(false));
    let (mut servers, url) = servers(&folder);
    let start = |name| worker(&folder, name, &url, &["cluster.snapshot_every=3s"]);
    let (killed, frozen) = tokio::join!(start("killed"), start("frozen"));
    settle("the start", &[&frozen, &killed]).await;
    let door = start("door").await;

    let faults = async {
        settle("a third worker joined", &[&door, &killed, &frozen]).await;
        assert!(killed.metric("deja_cluster_partitions").await > 0.0);
        drop(killed);
        settle("a worker was killed", &[&door, &frozen]).await;
        assert!(frozen.metric("deja_cluster_partitions").await > 0.0);
        frozen.signal("STOP");
        settle("a worker was frozen", &[&door]).await;
        frozen.signal("CONT");
        eventually("it learns that it was replaced", async || {
            frozen.log().contains("another worker has it now").then_some(())
        })
        .await;
        settle("it woke", &[&door, &frozen]).await;

        let client = async_nats::connect(url.split(',').collect::<Vec<_>>()).await.unwrap();
        let log = async_nats::jetstream::new(client).get_stream("DEJA_LOG").await.unwrap();
        let leader = log.cached_info().cluster.clone().unwrap().leader.unwrap();
        servers.remove(url.split(',').position(|url| url.ends_with(&leader)).unwrap());
        let started = Instant::now();
        eventually("input is taken again", async || {
            door.send(Method::POST, "/v1/recall", r#"{"text":"x"}"#).await.0.eq(&200).then_some(())
        })
        .await;
        println!(
            "input was answered {:.1} s after the log's leader was killed",
            started.elapsed().as_secs_f32()
        );
        settle("that", &[&door, &frozen]).await;
        stop.store(true, Ordering::Relaxed);
    };
    let ((), (by_http, memories), by_nats) =
        tokio::join!(faults, send_by_http(&door, &stop), send_by_nats(&url, &stop));

    assert_eq!(
        frozen.wait_for_inputs((by_http + by_nats) as u64).await,
        (by_http + by_nats) as u64
    );
    for (scope, memory) in memories {
        assert_eq!(
            frozen.get(&format!("/v1/memories/{}", memory.as_str().unwrap())).await.1["count"],
            by_http / SCOPES
        );
        assert_eq!(
            door.event(json!({"scope": scope, "text": "tick 0"})).await["count"],
            by_nats / SCOPES + 1
        );
    }
}

#[tokio::test]
async fn events_that_get_no_answer_in_time_are_said_to_be_stored_and_count_once() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let start =
        |name| worker(&folder, name, &broker.url, &["cluster.replicas=1", "cluster.lease=2m"]);
    let (door, frozen) = tokio::join!(start("door"), start("frozen"));
    eventually("it holds a partition", async || {
        (frozen.metric("deja_cluster_partitions").await > 0.0).then_some(())
    })
    .await;
    settle("the start", &[&door, &frozen]).await;
    let events: Vec<Value> =
        (0..SCOPES).map(|scope| json!({"id": scope, "scope": scope, "text": "tick"})).collect();

    frozen.signal("STOP");
    assert_eq!(door.send(Method::POST, "/v1/events", json!(events)).await.0, StatusCode::ACCEPTED);
    frozen.signal("CONT");
    assert_eq!(door.wait_for_inputs(SCOPES as u64).await, SCOPES as u64);

    // A sender that was told 503 would send them again.
    door.post("/v1/events", json!(events)).await;
    assert_eq!(door.status().await["inputs"], SCOPES);
    for scope in 0..SCOPES {
        assert_eq!(door.event(json!({"scope": scope, "text": "tick"})).await["count"], 2);
    }
}

#[tokio::test]
async fn a_successor_makes_the_same_ids_and_keys_and_the_same_edits_from_the_log_alone() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    // The first notification is still under way when its worker dies.
    let hook =
        Receiver::start(|_, earlier| if earlier == 0 { Reply::Never } else { Reply::Text("") })
            .await;
    let webhook = format!("actions.hook.webhook={}", hook.url);
    let settings = ["cluster.replicas=1", "cluster.lease=3s", "act.notify=hook", &webhook];
    let first = worker(&folder, "first", &broker.url, &settings).await;
    let events: Vec<Value> =
        (0..SCOPES).map(|scope| json!({"scope": scope, "text": filler(scope)})).collect();
    let decisions = first.post("/v1/events", json!(events)).await["decisions"].take();
    let path =
        |index: usize| format!("/v1/memories/{}", decisions[index]["memory"].as_str().unwrap());
    first.event(json!({"text": "The queue is stuck", "attrs": {"severity": "critical"}})).await;
    first.post("/v1/feedback", json!({"about": decisions[1]["id"], "note": "Watered it."})).await;
    assert_eq!(first.send(Method::DELETE, &path(0), "").await.0, 204);
    hook.bodies(1).await;
    drop(first);

    let second = worker(&folder, "second", &broker.url, &settings).await;
    assert_eq!(second.get(&path(0)).await.0, 404);
    assert_eq!(second.get(&path(1)).await.1["fixes"][0]["text"], "Watered it.");
    for index in 1..SCOPES {
        assert_eq!(second.get(&path(index)).await.1["text"], filler(index));
    }
    for order in ["newest", "latest"] {
        let (mut listed, mut after) = (Vec::new(), String::new());
        loop {
            let page = second
                .get(&format!("/v1/memories?kind=event&order={order}&limit=5{after}"))
                .await
                .1;
            listed.extend(
                page["memories"].as_array().unwrap().iter().map(|card| card["id"].to_string()),
            );
            let Some(next) = page["next"].as_str() else { break };
            after = format!("&after={next}");
        }
        assert_eq!((listed.len(), BTreeSet::from_iter(&listed).len()), (SCOPES, SCOPES));
    }
    hook.bodies(2).await;
    assert!(matches!(&hook.header("idempotency-key")[..], [one, other] if one == other));

    // Leaving saves snapshots and trims the log, and the next worker starts from those.
    assert!(second.terminate().await.success());
    let mut log =
        async_nats::jetstream::new(broker.client().await).get_stream("DEJA_LOG").await.unwrap();
    assert_eq!(log.info().await.unwrap().state.messages, 0);
    assert_eq!(
        worker(&folder, "third", &broker.url, &settings).await.status().await["inputs"],
        SCOPES + 1
    );
}

#[tokio::test]
async fn no_one_approves_twice_and_no_agent_is_asked_twice() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let action = Receiver::accepting().await;
    let agent = Receiver::start(|_, earlier| match earlier {
        0 | 1 => Reply::Json(json!({"actions": [{"name": "restart"}]})),
        _ => Reply::Text(""),
    })
    .await;
    let (url, webhook) =
        (format!("agents.a.url={}", agent.url), format!("actions.restart.webhook={}", action.url));
    let settings = [
        "cluster.replicas=1",
        "cluster.lease=3s",
        "act.agent=a",
        "act.warm_up=0s",
        "agents.a.actions=restart",
        "actions.restart.approval=true",
        &url,
        &webhook,
    ];
    let approve = async |worker: &Daemon, waiting: &Value| {
        worker.post(&format!("/v1/approvals/{}", waiting["id"]), json!({"approve": true})).await
    };
    let first = worker(&folder, "first", &broker.url, &settings).await;
    first.event(json!({"text": "Disk full"})).await;
    approve(&first, &first.activity("approvals", 1).await[0]).await;
    agent.bodies(2).await;
    let waiting = first.activity("approvals", 1).await;
    drop(first);

    // There is no snapshot, and this approval is sent while the log is applied again.
    let second = worker(&folder, "second", &broker.url, &settings).await;
    approve(&second, &waiting[0]).await;
    agent.bodies(3).await;
    let has_settled = async || (second.get("/v1/activity").await.1["outbox"] == 0).then_some(());
    eventually("nothing is under way", has_settled).await;
    assert_eq!((agent.bodies(0).await.len(), action.bodies(0).await.len()), (3, 2));
    assert_eq!(second.get("/v1/activity").await.1["approvals"], json!([]));
}

#[tokio::test]
async fn what_ran_out_before_a_takeover_stays_over() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let action = Receiver::accepting().await;
    let agent = Receiver::start(|_, earlier| match earlier {
        0 => Reply::Json(json!({"timer": {"after": "3s", "text": "Look again"}})),
        1 => Reply::Json(json!({"actions": [{"name": "restart"}]})),
        _ => Reply::Text(""),
    })
    .await;
    let (url, webhook) =
        (format!("agents.a.url={}", agent.url), format!("actions.restart.webhook={}", action.url));
    let settings = [
        "cluster.replicas=1",
        "cluster.lease=3s",
        "act.agent=a",
        "act.warm_up=0s",
        "act.approval_life=4s",
        "agents.a.actions=restart",
        "actions.restart.approval=true",
        &url,
        &webhook,
    ];
    let settled = async |worker: &Daemon| {
        let has_settled = async || {
            let activity = worker.get("/v1/activity").await.1;
            (activity["outbox"] == 0).then_some(activity)
        };
        eventually("nothing is under way", has_settled).await
    };
    let first = worker(&folder, "first", &broker.url, &settings).await;
    first.event(json!({"text": "Disk full"})).await;
    let waiting = first.activity("approvals", 1).await.remove(0);
    agent.bodies(3).await;
    let late = json!({"approve": true, "revision": waiting["revision"]});
    let (status, _) =
        first.send(Method::POST, &format!("/v1/approvals/{}", waiting["id"]), late).await;
    assert_eq!(status, StatusCode::NOT_FOUND);
    settled(&first).await;
    drop(first);

    let activity = settled(&worker(&folder, "second", &broker.url, &settings).await).await;
    assert_eq!((&activity["timers"], &activity["approvals"]), (&json!([]), &json!([])));
    assert_eq!(activity["decided"][0]["state"], "expired");
    assert_eq!((agent.bodies(0).await.len(), action.bodies(0).await.len()), (3, 0));
}
