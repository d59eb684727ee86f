//! The one suite that every way in passes. Kafka's is run on librdkafka's mock cluster.

mod follow;
mod limits;
mod mqtt;
mod nats;
mod rotation;
mod ways;

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Daemon, eventually};

/// A way in, with whatever stands at its other end.
trait Way {
    /// Its name in the metrics.
    const VIA: &str;
    /// Whether its sender learns what was taken in. If not, what is on its way in a crash is lost.
    const ACKNOWLEDGES: bool = true;

    async fn start() -> Self;

    /// The settings that point deja at it, as `KEY=VALUE`.
    fn settings(&self) -> Vec<String>;

    /// Returns once the other end has the messages.
    async fn send(&mut self, daemon: &Daemon, messages: &[String]);

    /// Cuts the connection, and says whether deja has to notice that.
    async fn cut(&mut self) -> bool {
        false
    }

    async fn mend(&mut self) {}

    /// Sends a message that must be refused, and returns the report on it.
    async fn poison(&mut self, daemon: &Daemon) -> String;
}

const POISON: &str = r#"{"text":"password=hunter","time":"the day before"}"#;

async fn start(way: &impl Way, folder: &TempDir, per_second: u32) -> Daemon {
    let settings = [way.settings(), vec![format!("per_second={per_second}")]].concat();
    Daemon::start(
        folder.path(),
        &settings.iter().flat_map(|setting| ["--set", setting]).collect::<Vec<_>>(),
    )
    .await
}

/// They have no ids, so only the source's own book-keeping can keep their count right.
fn ticks(numbers: std::ops::Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("tick {number}")).collect()
}

/// Sends one more, so that a copy of anything before it would have shown by then.
async fn assert_taken_in(way: &mut impl Way, daemon: &Daemon, count: u64) {
    daemon.wait_for_inputs(count).await;
    way.send(daemon, &["the last message".to_owned()]).await;
    eventually("the last is taken in", async || {
        (daemon.status().await["items"] == 2).then_some(())
    })
    .await;
    assert_eq!(daemon.status().await["inputs"], count + 1);
}

async fn each_message_counts_once_across_sigkills<W: Way>() {
    let (mut way, folder) = (W::start().await, TempDir::new().unwrap());
    let mut daemon = start(&way, &folder, 0).await;
    for round in 0..4 {
        way.send(&daemon, &ticks(round * 1500..(round + 1) * 1500)).await;
        daemon.wait_for_inputs(round * 1500 + if W::ACKNOWLEDGES { 1 } else { 1500 }).await;
        drop(daemon);
        daemon = start(&way, &folder, 0).await;
    }
    assert_taken_in(&mut way, &daemon, 6000).await;
}

async fn a_sender_that_is_too_fast_is_held_back_and_loses_nothing<W: Way>() {
    let (mut way, folder) = (W::start().await, TempDir::new().unwrap());
    let daemon = start(&way, &folder, 100).await;
    let started = std::time::Instant::now();
    way.send(&daemon, &ticks(0..300)).await;
    way.send(&daemon, &ticks(300..400)).await;
    assert_taken_in(&mut way, &daemon, 400).await;
    assert!(started.elapsed() >= Duration::from_secs(3), "it was not held to its rate");
}

async fn a_lost_connection_is_reported_and_made_again<W: Way>() {
    let (mut way, folder) = (W::start().await, TempDir::new().unwrap());
    let daemon = start(&way, &folder, 0).await;
    way.send(&daemon, &ticks(0..10)).await;
    daemon.wait_for_inputs(10).await;
    if way.cut().await {
        let detail = eventually("the loss is noticed", async || {
            Some(daemon.get("/readyz").await.1["detail"].as_str()?.to_owned())
        })
        .await;
        assert!(
            detail.starts_with(&format!("bus: {}", W::VIA))
                && daemon.get("/healthz").await.0.is_success(),
            "{detail}"
        );
        tokio::time::sleep(Duration::from_secs(1)).await;
        let attempts =
            daemon.metric(&format!("deja_source_reconnects_total{{via=\"{}\"}}", W::VIA)).await;
        assert!((1.0..20.0).contains(&attempts), "{attempts} attempts are no back-off");
        assert_eq!(daemon.metric(&format!("deja_source_up{{via=\"{}\"}}", W::VIA)).await, 0.0);
    }
    way.mend().await;
    daemon.wait_until_ready().await;
    way.send(&daemon, &ticks(10..20)).await;
    assert_taken_in(&mut way, &daemon, 20).await;
}

async fn a_poison_message_is_set_aside_with_its_reason_and_counted<W: Way>() {
    let (mut way, folder) = (W::start().await, TempDir::new().unwrap());
    let daemon = start(&way, &folder, 0).await;
    let report = way.poison(&daemon).await;
    assert!(
        report.contains("cannot read the time") || report.contains("larger than the limit"),
        "{report}"
    );
    assert!(!report.contains("hunter") && !daemon.log().contains("hunter"), "{report}");
    way.send(&daemon, &ticks(0..3)).await;
    assert_taken_in(&mut way, &daemon, 3).await;
    let metric =
        async |name: &str| daemon.metric(&format!("deja_{name}_total{{via=\"{}\"}}", W::VIA)).await;
    assert_eq!((metric("inputs").await, metric("refused").await), (4.0, 1.0));
}

/// Only the ways that are made for deja honour its types unasked.
async fn deja_types_need_trust<W: Way>() {
    let (mut way, folder) = (W::start().await, TempDir::new().unwrap());
    let daemon = start(&way, &folder, 0).await;
    way.send(
        &daemon,
        &[json!({"type": "deja.fact", "text": "The door code is unchanged"}).to_string()],
    )
    .await;
    daemon.wait_for_inputs(1).await;
    assert_eq!(
        daemon.status().await["kinds"]["fact"],
        u8::from(["http", "nats"].contains(&W::VIA))
    );
}

macro_rules! suite {
    ($module:ident: $way:ty) => {
        mod $module {
            suite!($way; each_message_counts_once_across_sigkills, a_sender_that_is_too_fast_is_held_back_and_loses_nothing, a_lost_connection_is_reported_and_made_again, a_poison_message_is_set_aside_with_its_reason_and_counted, deja_types_need_trust);
        }
    };
    ($way:ty; $($test:ident),*) => {
        $(#[tokio::test]
        async fn $test() {
            super::$test::<$way>().await;
        })*
    };
}

suite!(by_http: super::ways::Http);
suite!(by_nats: super::ways::Nats);
suite!(by_mqtt: super::ways::Mqtt);
#[cfg(feature = "kafka")]
suite!(by_kafka: super::ways::Kafka);
suite!(by_syslog: super::ways::Syslog);
suite!(by_file: super::ways::File);

#[tokio::test]
async fn syslog_datagrams_of_both_kinds_become_events_about_their_hosts() {
    let (folder, address) =
        (TempDir::new().unwrap(), format!("127.0.0.1:{}", crate::harness::free_port()));
    let daemon = Daemon::start(folder.path(), &["--set", &format!("syslog.udp={address}")]).await;
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for message in [
        "<27>Oct 11 22:14:15 web-1 cart[7]: queue 7 is stuck",
        "<27>1 2026-03-01T10:00:00Z web-2 cart 8 - - queue 9 is stuck",
    ] {
        socket.send_to(message.as_bytes(), &address).unwrap();
    }
    daemon.wait_for_inputs(2).await;
    let memory = daemon.get("/v1/memories/m1").await.1;
    assert_eq!(
        json!([memory["subject"], memory["severity"], memory["count"]]),
        json!(["web-1", "error", 2])
    );
}
