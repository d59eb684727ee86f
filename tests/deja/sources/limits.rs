//! NATS servers that deny or limit what deja does.

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Daemon, Server, deja, eventually, free_port, write};

/// A server with these further settings, and its address.
async fn server(folder: &TempDir, jetstream: &str, more: &str) -> (Server, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let config = format!(
        "listen: {address}\njetstream {{ store_dir: {:?}\n{jetstream} }}\n{more}",
        folder.path()
    );
    let server = Server::start("nats-server", &["-c", &write(folder.path(), "nats.conf", config)]);
    eventually("the broker listens", async || std::net::TcpStream::connect(&address).ok()).await;
    (server, address)
}

#[tokio::test]
async fn a_publish_that_the_server_denies_is_a_dead_letter_and_one_that_it_allows_is_not() {
    for allowed in ["'>'", "'ops.open', '$JS.>', 'deja.>'"] {
        let folder = TempDir::new().unwrap();
        let users = format!(
            "authorization {{ users: [{{ user: deja, password: x, permissions: {{ publish: {{ allow: [{allowed}], deny: ['ops.shut'] }} }} }}] }}"
        );
        let (_server, address) = server(&folder, "", &users).await;
        let settings = format!(
            "nats.url = 'nats://deja:x@{address}'\n[actions.open]\npublish = 'ops.open'\n[actions.shut]\npublish = 'ops.shut'"
        );
        let rules = ["open", "shut"].map(|name| {
            format!("[[rule]]\nname = '{name}'\nwhen = 'text == \"{name}\"'\ndo = ['{name}']\n")
        });
        let daemon = Daemon::configured(folder.path(), &settings, &rules.concat()).await;
        daemon.event(json!({"text": "open"})).await;
        daemon.event(json!({"text": "shut"})).await;
        let letter = daemon.activity("dead_letters", 1).await[0].to_string();
        assert!(
            letter.contains("Permissions Violation") && letter.contains("ops.shut"),
            "{letter}"
        );
        let is_sent = async || (daemon.get("/v1/activity").await.1["outbox"] == 0).then_some(());
        eventually("nothing waits to be sent", is_sent).await;
        assert_eq!(daemon.metric("deja_dead_letters_total").await, 1.0);
    }
}

#[tokio::test]
async fn a_server_with_low_limits_is_read_and_doctor_names_a_stream_that_cannot_be() {
    let (folder, store) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (_server, address) =
        server(&folder, "limits { max_ack_pending: 20, max_request_batch: 10 }", "").await;
    let url = format!("nats://{address}");
    let daemon = Daemon::start(store.path(), &["--nats", &url]).await;
    let jetstream = async_nats::jetstream::new(async_nats::connect(&url).await.unwrap());
    for tick in super::ticks(0..200) {
        jetstream.publish("deja.in.a", tick.into()).await.unwrap().await.unwrap();
    }
    assert_eq!(daemon.wait_for_inputs(200).await, 200);

    let retention = async_nats::jetstream::stream::RetentionPolicy::WorkQueue;
    let queue = async_nats::jetstream::stream::Config {
        name: "QUEUE".into(),
        retention,
        ..Default::default()
    };
    jetstream.create_stream(queue).await.unwrap();
    let unused = folder.path().join("unused").display().to_string();
    let run = deja(
        &[
            "doctor",
            "--data-dir",
            &unused,
            "--set",
            &format!("nats.url={url}"),
            "--set",
            "nats.stream=QUEUE",
        ],
        b"",
    );
    assert!(run.code == 1 && run.out.contains("limits retention"), "{run:?}");
}
