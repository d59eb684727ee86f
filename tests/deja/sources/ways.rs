//! The other end of each way in.

use std::io::Write;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;
use rumqttc::{AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{POISON, Way};
use crate::harness::{Broker, Daemon, Server, eventually, free_port, write};

/// What the daemon has logged about a refusal.
async fn logged_refusal(daemon: &Daemon) -> String {
    eventually("a refusal is logged", async || {
        Some(daemon.log().split_once("refused input")?.1.split_once('\n')?.0.to_owned())
    })
    .await
}

pub(super) struct Http;

impl Way for Http {
    const VIA: &str = "http";

    async fn start() -> Self {
        Self
    }

    fn settings(&self) -> Vec<String> {
        Vec::new()
    }

    async fn send(&mut self, daemon: &Daemon, messages: &[String]) {
        let body = crate::harness::gzip(messages.join("\n").as_bytes());
        loop {
            let response = daemon
                .request(Method::POST, "/v1/events")
                .header("content-encoding", "gzip")
                .body(body.clone())
                .send()
                .await
                .unwrap();
            let Some(wait) = response.headers().get("retry-after") else {
                return assert_eq!(response.status(), 200);
            };
            tokio::time::sleep(Duration::from_secs(wait.to_str().unwrap().parse().unwrap())).await;
        }
    }

    async fn poison(&mut self, daemon: &Daemon) -> String {
        daemon.send(Method::POST, "/v1/events", POISON).await.1.to_string()
    }
}

pub(super) struct Nats(Broker);

impl Way for Nats {
    const VIA: &str = "nats";

    async fn start() -> Self {
        Self(Broker::start().await)
    }

    fn settings(&self) -> Vec<String> {
        vec![format!("nats.url={}", self.0.url)]
    }

    async fn send(&mut self, _: &Daemon, messages: &[String]) {
        self.0.publish("deja.in.a", messages.to_vec()).await;
    }

    async fn cut(&mut self) -> bool {
        self.0.kill();
        true
    }

    async fn mend(&mut self) {
        self.0.start_again();
    }

    async fn poison(&mut self, daemon: &Daemon) -> String {
        let client = self.0.client().await;
        let mut dead = client.subscribe("deja.dead.a").await.unwrap();
        client.flush().await.unwrap();
        self.send(daemon, &[POISON.to_owned()]).await;
        String::from_utf8(dead.next().await.unwrap().payload.into()).unwrap()
    }
}

pub(super) struct Mqtt {
    server: Option<Server>,
    folder: TempDir,
    port: u16,
}

impl Mqtt {
    async fn connect(&self) -> (AsyncClient, EventLoop) {
        let mut options = MqttOptions::new("test", "127.0.0.1", self.port);
        options.set_credentials("deja", "p@ss");
        let (client, mut events) = AsyncClient::new(options, 10_000);
        eventually("the broker answers", async || events.poll().await.ok()).await;
        (client, events)
    }
}

impl Way for Mqtt {
    const VIA: &str = "mqtt";

    async fn start() -> Self {
        let mut way = Self { server: None, folder: TempDir::new().unwrap(), port: free_port() };
        let users = write(way.folder.path(), "users", "");
        assert!(
            std::process::Command::new("mosquitto_passwd")
                .args(["-b", &users, "deja", "p@ss"])
                .status()
                .unwrap()
                .success()
        );
        way.mend().await;
        way
    }

    fn settings(&self) -> Vec<String> {
        vec![format!("mqtt.url=mqtt://deja:p%40ss@127.0.0.1:{}", self.port)]
    }

    async fn send(&mut self, _: &Daemon, messages: &[String]) {
        let (client, mut events) = self.connect().await;
        messages.iter().for_each(|message| {
            client.try_publish("deja/in/a", QoS::AtLeastOnce, false, message.clone()).unwrap()
        });
        for _ in messages {
            while !matches!(events.poll().await.unwrap(), Event::Incoming(Packet::PubAck(_))) {}
        }
    }

    async fn cut(&mut self) -> bool {
        self.server.take().is_some()
    }

    async fn mend(&mut self) {
        // Started as root, it would change to a user who cannot read the folder.
        let config = format!(
            "listener {} 127.0.0.1\nuser root\npassword_file {}/users\nmax_queued_messages 100000\nset_tcp_nodelay true\n",
            self.port,
            self.folder.path().display()
        );
        self.server = Some(Server::start(
            "mosquitto",
            &["-c", &write(self.folder.path(), "mosquitto.conf", config)],
        ));
    }

    async fn poison(&mut self, _: &Daemon) -> String {
        let (client, mut events) = self.connect().await;
        client.try_subscribe("deja/dead/a", QoS::AtMostOnce).unwrap();
        client.try_publish("deja/in/a", QoS::AtLeastOnce, false, POISON).unwrap();
        loop {
            if let Event::Incoming(Packet::Publish(letter)) = events.poll().await.unwrap() {
                return String::from_utf8(letter.payload.into()).unwrap();
            }
        }
    }
}

#[cfg(feature = "kafka")]
pub(super) use kafka::Kafka;

#[cfg(feature = "kafka")]
mod kafka {
    use rdkafka::consumer::{Consumer, StreamConsumer};
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
    use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

    use super::*;

    pub(in crate::sources) struct Kafka(MockCluster<'static, DefaultProducerContext>);

    impl Kafka {
        fn config(&self) -> ClientConfig {
            ClientConfig::new().set("bootstrap.servers", self.0.bootstrap_servers()).clone()
        }
    }

    impl Way for Kafka {
        const VIA: &str = "kafka";

        async fn start() -> Self {
            let cluster = MockCluster::new(1).unwrap();
            cluster
                .create_topic("deja.in", 3, 1)
                .and_then(|()| cluster.create_topic("deja.dead", 1, 1))
                .unwrap();
            Self(cluster)
        }

        fn settings(&self) -> Vec<String> {
            vec![
                format!("kafka.brokers={}", self.0.bootstrap_servers()),
                "kafka.options.fetch.wait.max.ms=20".to_owned(),
            ]
        }

        async fn send(&mut self, _: &Daemon, messages: &[String]) {
            let producer: FutureProducer = self.config().create().unwrap();
            let sent = messages.iter().map(|message| {
                producer.send(
                    FutureRecord::to("deja.in").key(message).payload(message),
                    Duration::from_secs(60),
                )
            });
            assert!(futures_util::future::join_all(sent).await.iter().all(Result::is_ok));
        }

        async fn cut(&mut self) -> bool {
            self.0.broker_down(1).is_ok()
        }

        async fn mend(&mut self) {
            self.0.broker_up(1).unwrap();
        }

        async fn poison(&mut self, daemon: &Daemon) -> String {
            let consumer: StreamConsumer = self.config().set("group.id", "test").create().unwrap();
            let mut dead = TopicPartitionList::new();
            dead.add_partition_offset("deja.dead", 0, Offset::Beginning)
                .and_then(|()| consumer.assign(&dead))
                .unwrap();
            self.send(daemon, &[POISON.to_owned()]).await;
            String::from_utf8(consumer.recv().await.unwrap().payload().unwrap().into()).unwrap()
        }
    }
}

pub(super) struct Syslog(String);

impl Way for Syslog {
    const VIA: &str = "syslog";
    const ACKNOWLEDGES: bool = false;

    async fn start() -> Self {
        Self(format!("127.0.0.1:{}", free_port()))
    }

    fn settings(&self) -> Vec<String> {
        vec![format!("syslog.tcp={}", self.0)]
    }

    async fn send(&mut self, _: &Daemon, messages: &[String]) {
        let lines: String = messages
            .iter()
            .map(|message| format!("<14>Oct 11 22:14:15 web-1 cart: {message}\n"))
            .collect();
        TcpStream::connect(&self.0).await.unwrap().write_all(lines.as_bytes()).await.unwrap();
    }

    async fn poison(&mut self, daemon: &Daemon) -> String {
        self.send(daemon, &[POISON.repeat(2000)]).await;
        logged_refusal(daemon).await
    }
}

pub(super) struct File(pub(super) TempDir);

impl File {
    pub(super) fn append(&self, name: &str, text: &str) {
        let mut file = std::fs::File::options()
            .append(true)
            .create(true)
            .open(self.0.path().join(name))
            .unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    pub(super) fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.0.path().join(from), self.0.path().join(to)).unwrap();
    }
}

impl Way for File {
    const VIA: &str = "file";

    async fn start() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn settings(&self) -> Vec<String> {
        vec![format!("files.follow={}/*.log", self.0.path().display())]
    }

    async fn send(&mut self, _: &Daemon, messages: &[String]) {
        self.append("app.log", &(messages.join("\n") + "\n"));
    }

    async fn cut(&mut self) -> bool {
        self.rename("app.log", "app.log.1");
        false
    }

    async fn poison(&mut self, daemon: &Daemon) -> String {
        self.send(daemon, &[POISON.to_owned()]).await;
        logged_refusal(daemon).await
    }
}
