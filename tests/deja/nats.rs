//! NATS JetStream, against a real server.

use futures_util::StreamExt;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Broker, Daemon, eventually};

async fn wait_for_inputs(daemon: &Daemon, count: u64) {
    eventually("the messages are taken in", async || {
        (daemon.status().await["inputs"] == count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn decisions_and_dead_letters_are_published() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let _daemon = Daemon::start(folder.path(), &["--nats", &broker.url]).await;
    let client = broker.client().await;
    let (mut out, mut dead) = (
        client.subscribe("deja.out.>").await.unwrap(),
        client.subscribe("deja.dead.>").await.unwrap(),
    );
    client.flush().await.unwrap();
    broker
        .publish(
            "deja.in.web",
            [r#"{"text":"#, r#"{"id":"a","text":"disk 91% full"}"#, "disk 93% full"]
                .map(String::from),
        )
        .await;

    let next = async |messages: &mut async_nats::Subscriber| {
        let message = messages.next().await.unwrap();
        (message.subject.to_string(), serde_json::from_slice::<Value>(&message.payload).unwrap())
    };
    let ((first_subject, first), (second_subject, second)) =
        (next(&mut out).await, next(&mut out).await);
    assert_eq!((&*first_subject, &first["id"]), ("deja.out.surface", &"a".into()));
    assert_eq!(
        (&*second_subject, &second["recalled"][0]["source"]),
        ("deja.out.suppress", &"deja.in.web".into())
    );
    let (subject, letter) = next(&mut dead).await;
    assert_eq!(
        (&*subject, &letter["payload"], &letter["sequence"]),
        ("deja.dead.web", &r#"{"text":"#.into(), &1.into())
    );
    assert!(letter["detail"].as_str().unwrap().contains("broken JSON"));
}

#[tokio::test]
async fn readiness_names_the_bus_while_the_broker_is_down_and_reading_goes_on_afterwards() {
    let (mut broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let daemon = Daemon::start(folder.path(), &["--nats", &broker.url]).await;
    broker.publish("deja.in.a", ["tick 1".to_owned()]).await;
    wait_for_inputs(&daemon, 1).await;

    broker.kill();
    let detail = eventually("the loss is noticed", async || {
        Some(daemon.get("/readyz").await.1["detail"].as_str()?.to_owned())
    })
    .await;
    assert!(detail.starts_with("bus: nats"), "{detail}");
    assert!(daemon.get("/healthz").await.0.is_success());

    broker.start_again();
    eventually("it is connected again", async || {
        daemon.get("/readyz").await.0.is_success().then_some(())
    })
    .await;
    broker.publish("deja.in.a", ["tick 2".to_owned()]).await;
    wait_for_inputs(&daemon, 2).await;
    assert!(daemon.terminate().await.success());
}

#[tokio::test]
async fn a_stream_that_was_made_anew_is_read_from_its_start() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let daemon = Daemon::start(folder.path(), &["--nats", &broker.url]).await;
    broker.publish("deja.in.a", (0..3).map(|number| format!("tick {number}"))).await;
    wait_for_inputs(&daemon, 3).await;
    drop(daemon);

    let jetstream = async_nats::jetstream::new(broker.client().await);
    let config = jetstream.get_stream("DEJA").await.unwrap().cached_info().config.clone();
    jetstream.delete_stream("DEJA").await.unwrap();
    jetstream.create_stream(config).await.unwrap();
    broker.publish("deja.in.a", (0..5).map(|number| format!("tick {number}"))).await;
    wait_for_inputs(&Daemon::start(folder.path(), &["--nats", &broker.url]).await, 8).await;
}
