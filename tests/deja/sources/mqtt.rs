//! MQTT, beyond what every way in does.

use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS};
use tempfile::TempDir;

use crate::harness::{Certificates, Daemon, Server, eventually, free_port, write};

/// Returns once the broker has the messages.
async fn publish(port: u16, topic: &str, is_retained: bool, messages: &[String]) {
    let (client, mut events) = AsyncClient::new(MqttOptions::new("test", "127.0.0.1", port), 1000);
    eventually("the broker answers", async || events.poll().await.ok()).await;
    for message in messages {
        client.try_publish(topic, QoS::AtLeastOnce, is_retained, message.clone()).unwrap();
        while !matches!(events.poll().await.unwrap(), Event::Incoming(Packet::PubAck(_))) {}
    }
}

async fn start(folder: &TempDir, port: u16, topics: &str) -> Daemon {
    let settings = [format!("mqtt.url=mqtt://127.0.0.1:{port}"), format!("mqtt.topics={topics}")];
    Daemon::start(&folder.path().join("store"), &["--set", &settings[0], "--set", &settings[1]])
        .await
}

fn mosquitto(folder: &TempDir, port: u16, more: &str) -> Server {
    let log = folder.path().join("log");
    let config = format!(
        "user root\nallow_anonymous true\nlog_type unsubscribe\nlog_dest file {}\nlistener {port} 127.0.0.1\n{more}",
        log.display()
    );
    Server::start("mosquitto", &["-c", &write(folder.path(), "mosquitto.conf", config)])
}

#[tokio::test]
async fn a_broker_that_speaks_only_3_1_1_is_read_without_echoes_or_repeats() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    // NATS is such a broker.
    let config = format!(
        "server_name: a\nlisten: 127.0.0.1:{}\njetstream {{ store_dir: {:?} }}\nmqtt {{ listen: 127.0.0.1:{port} }}",
        free_port(),
        folder.path()
    );
    let _server = Server::start("nats-server", &["-c", &write(folder.path(), "nats.conf", config)]);
    publish(port, "deja/in/a", true, &super::ticks(0..1)).await;
    let daemon = start(&folder, port, "deja/#").await;
    publish(port, "deja/in/a", false, &super::ticks(1..50)).await;
    daemon.wait_for_inputs(50).await;
    daemon.terminate().await;

    publish(port, "deja/in/a", false, &super::ticks(50..100)).await;
    let daemon = start(&folder, port, "deja/#").await;
    daemon.wait_for_inputs(100).await;
    publish(port, "deja/in/a", false, &["the last message".to_owned()]).await;
    eventually("the last is taken in", async || {
        (daemon.status().await["items"] == 2).then_some(())
    })
    .await;
    assert_eq!(daemon.status().await["inputs"], 101);
}

#[tokio::test]
async fn a_topic_that_has_left_the_settings_is_no_longer_read_and_the_others_lose_nothing() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let _server = mosquitto(&folder, port, "");
    start(&folder, port, "plant/+/alarms,shop/#").await.terminate().await;
    publish(port, "plant/7/alarms", false, &["valve stuck".to_owned()]).await;
    publish(port, "shop/till", false, &super::ticks(0..3)).await;

    let daemon = start(&folder, port, "shop/#").await;
    daemon.wait_for_inputs(3).await;
    let log = async || {
        std::fs::read_to_string(folder.path().join("log"))
            .ok()
            .filter(|log| log.contains("deja plant/+/alarms\n"))
    };
    assert!(!eventually("the old subscription has ended", log).await.contains("shop"));
    let status = daemon.status().await;
    assert!(status["inputs"] == 3 && status["items"] == 1, "{status}");
}

#[tokio::test]
async fn a_backlog_is_read_though_the_broker_sends_more_at_once_than_it_was_asked_to() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let _server = mosquitto(&folder, port, "max_queued_messages 100000\nset_tcp_nodelay true\n");
    start(&folder, port, "deja/in/#").await.terminate().await;
    publish(port, "deja/in/a", false, &super::ticks(0..6000)).await;
    let daemon = start(&folder, port, "deja/in/#").await;
    assert_eq!(daemon.wait_for_inputs(6000).await, 6000);
    assert!(!daemon.log().contains("unavailable"), "{}", daemon.log());
}

#[tokio::test]
async fn a_root_certificate_that_cannot_be_used_is_passed_over() {
    let (folder, port, secure) = (TempDir::new().unwrap(), free_port(), free_port());
    let Certificates { ca, cert, key, .. } = &Certificates::new();
    let _server = mosquitto(
        &folder,
        port,
        &format!("listener {secure} 127.0.0.1\ncertfile {cert}\nkeyfile {key}\n"),
    );
    let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let roots = write(
        folder.path(),
        "roots.pem",
        broken.to_owned() + &std::fs::read_to_string(ca).unwrap(),
    );
    let settings =
        [format!("mqtt.url=mqtts://localhost:{secure}"), format!("mqtt.ca_file={roots}")];
    let daemon = Daemon::start(
        &folder.path().join("store"),
        &["--set", &settings[0], "--set", &settings[1]],
    )
    .await;
    publish(port, "deja/in/a", false, &super::ticks(0..1)).await;
    assert_eq!(daemon.wait_for_inputs(1).await, 1);
}
