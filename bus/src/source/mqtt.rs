//! MQTT 5 at QoS 1, in a session that the broker keeps while deja is away.
//!
//! MQTT has no offsets. What it has is order: after a reconnection, the unacknowledged messages come
//! first, flagged, and as they came before. So the last durable message is stored as the position,
//! and if it is among them, it and all before it are redeliveries.

use std::path::PathBuf;
use std::time::Duration;

use deja_model::{Name, Position, StreamId};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, Publish, RetainForwardRule, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, Event, EventLoop, MqttOptions};
use rumqttc::{Outgoing, Transport};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::messages::{Gathering, INPUT_BITS, Message, after};
use super::{Error, Port, decision_payload, given, read_secret};
use crate::Inlet;

/// Messages that the broker may send before one is acknowledged.
const IN_FLIGHT: u16 = 256;
/// The broker keeps a larger message from deja.
const MAX_PACKET_BYTES: u32 = 2 << 20;
/// Every broker takes a message of this size.
const MAX_DECISION_BYTES: usize = 100_000;
const SESSION_SECONDS: u32 = 7 * 86_400;
/// After this long with no further redelivery, all of them have come.
const REDELIVERY_QUIET: Duration = Duration::from_secs(1);

/// The `[mqtt]` settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MqttSettings {
    /// The broker, as `mqtt://user@host:1883` or `mqtts://…`; empty for none.
    pub url: String,
    /// The topic filters that are read.
    pub topics: Vec<String>,
    /// Names the session. Each data directory needs its own.
    pub client_id: String,
    /// What the topics `/out/…` and `/dead/…` start with.
    pub prefix: String,
    /// Whether `deja.` types are honoured.
    pub trust: bool,
    /// The tenant that its input belongs to.
    pub tenant: Name,
    /// A file with the password, if the URL has none.
    pub password_file: PathBuf,
    /// The certificates that vouch for the broker, instead of the system's.
    pub ca_file: PathBuf,
}

impl Default for MqttSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            topics: vec!["deja/in/#".into()],
            client_id: "deja".into(),
            prefix: "deja".into(),
            trust: false,
            tenant: Name::default(),
            password_file: PathBuf::new(),
            ca_file: PathBuf::new(),
        }
    }
}

impl MqttSettings {
    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        if !self.url.is_empty() {
            self.address()?;
        }
        match self.topics.iter().find(|topic| !rumqttc::valid_filter(topic)) {
            Some(topic) => Err(format!("mqtt.topics: {topic:?} is not a topic filter")),
            None if self.topics.is_empty() || self.client_id.trim().is_empty() => {
                Err("mqtt.topics and mqtt.client_id must not be empty".to_owned())
            }
            None if self.prefix.is_empty() || self.prefix.contains(['#', '+']) => {
                Err("mqtt.prefix must be a topic without wildcards".to_owned())
            }
            None => Ok(()),
        }
    }

    fn address(&self) -> Result<url::Url, String> {
        let url = url::Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "mqtt" | "mqtts") && url.has_host());
        url.ok_or_else(|| "mqtt.url is not an address such as \"mqtt://127.0.0.1:1883\"".to_owned())
    }

    fn options(&self) -> Result<MqttOptions, Error> {
        let url = self.address()?;
        let is_secure = url.scheme() == "mqtts";
        let port = url.port().unwrap_or(if is_secure { 8883 } else { 1883 });
        let mut options =
            MqttOptions::new(&self.client_id, url.host_str().unwrap_or_default(), port);
        options
            .set_clean_start(false)
            .set_session_expiry_interval(Some(SESSION_SECONDS))
            .set_manual_acks(true);
        options.set_receive_maximum(Some(IN_FLIGHT)).set_max_packet_size(Some(MAX_PACKET_BYTES));
        let mut network = options.network_options();
        network.set_tcp_nodelay(true);
        options.set_network_options(network);
        if !url.username().is_empty() {
            let plain = |text: &str| {
                percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
            };
            let from_file = given(&self.password_file)
                .map(|path| read_secret("mqtt.password_file", path))
                .transpose()?;
            options.set_credentials(
                plain(url.username()),
                from_file.or(url.password().map(plain)).unwrap_or_default(),
            );
        }
        match given(&self.ca_file) {
            Some(path) => {
                _ = options.set_transport(Transport::tls(
                    read_secret("mqtt.ca_file", path)?.into(),
                    None,
                    None,
                ))
            }
            None if is_secure => _ = options.set_transport(Transport::tls_with_default_config()),
            None => {}
        }
        Ok(options)
    }
}

/// Reads the topics until told to stop.
pub async fn run(settings: MqttSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

async fn session(settings: &MqttSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let (client, events) = AsyncClient::new(settings.options()?, IN_FLIGHT.into());
    // deja's own output never comes back, and a retained message comes to a new subscription only.
    let filter = |topic: &String| Filter {
        nolocal: !topic.starts_with("$share/"),
        retain_forward_rule: RetainForwardRule::OnNewSubscribe,
        ..Filter::new(topic, QoS::AtLeastOnce)
    };
    client.subscribe_many(settings.topics.iter().map(filter)).await?;

    let (arrived, arrivals) = mpsc::channel(4 * usize::from(IN_FLIGHT));
    let mut receiving = std::pin::pin!(receive(port, events, arrived));
    let mut taking = std::pin::pin!(take_in(settings, port, &client, arrivals));
    tokio::select! {
        // The batch in hand is waited for, or the next session would start from too early.
        received = &mut receiving => received.and(taking.await),
        taken = &mut taking => {
            drop(client.try_disconnect());
            drop(tokio::time::timeout(Duration::from_secs(1), receiving).await);
            taken
        }
    }
}

/// Drives the connection. It never waits for the runtime, so pings go on under back-pressure.
async fn receive(
    port: &Port<impl Inlet>,
    mut events: EventLoop,
    arrived: mpsc::Sender<Publish>,
) -> Result<(), Error> {
    loop {
        match events.poll().await? {
            Event::Incoming(Packet::SubAck(granted)) => {
                let is_refused = |code: &&SubscribeReasonCode| {
                    **code != SubscribeReasonCode::Success(QoS::AtLeastOnce)
                };
                if let Some(code) = granted.return_codes.iter().find(is_refused) {
                    return Err(format!(
                        "the broker does not grant mqtt.topics at QoS 1: {code:?}"
                    )
                    .into());
                }
                port.link.set(None);
                tracing::info!("reading from MQTT");
            }
            // Nothing holds back a sender at QoS 0, who has agreed that its messages may be lost.
            Event::Incoming(Packet::Publish(message))
                if message.qos == QoS::AtMostOnce && arrived.capacity() <= IN_FLIGHT.into() =>
            {
                metrics::counter!("deja_refused_total", "via" => "mqtt").increment(1);
            }
            Event::Incoming(Packet::Publish(message)) => {
                if let Err(mpsc::error::TrySendError::Full(_)) = arrived.try_send(message) {
                    return Err("the broker sends more at once than was agreed".into());
                }
            }
            Event::Outgoing(Outgoing::Disconnect) => return Ok(()),
            _ => {}
        }
    }
}

fn mark_of(message: &Publish) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(
        &message.payload,
        xxhash_rust::xxh3::xxh3_64(&message.topic),
    )
}

async fn take_in(
    settings: &MqttSettings,
    port: &Port<impl Inlet>,
    client: &AsyncClient,
    mut arrivals: mpsc::Receiver<Publish>,
) -> Result<(), Error> {
    let stream = StreamId::new("mqtt", &settings.client_id);
    let mut durable = port.inlet.position(stream).await?;
    loop {
        let mut batch = Vec::new();
        let Some(1..) =
            port.stop.run_until_cancelled(arrivals.recv_many(&mut batch, IN_FLIGHT.into())).await
        else {
            return Ok(());
        };
        let is_last_durable = |message: &Publish, position: Position| {
            message.dup
                && (position.offset >> INPUT_BITS, position.mark)
                    == (message.pkid.into(), mark_of(message))
        };
        let find = |batch: &[Publish]| {
            batch.iter().position(|message| {
                durable.is_some_and(|position| is_last_durable(message, position))
            })
        };
        while durable.is_some() && find(&batch).is_none() && batch.iter().all(|message| message.dup)
        {
            match tokio::time::timeout(REDELIVERY_QUIET, arrivals.recv()).await {
                Ok(Some(message)) => batch.push(message),
                // The connection is lost, and the next session will be sent them all again.
                Ok(None) => return Ok(()),
                Err(_) => break,
            }
        }
        let last_durable = find(&batch).zip(durable.take());

        // A message at QoS 0 never comes again, so it must not become the position.
        let mut start = 0;
        for run in batch.chunk_by(|a, b| a.qos == b.qos) {
            let mut gathering = Gathering::new(port);
            for (index, message) in (start..).zip(run) {
                let known = match last_durable {
                    Some((last, _)) if index < last && message.dup => after(message.pkid.into()),
                    Some((last, position)) if index == last => position.offset,
                    _ => 0,
                };
                // Packet ids start at 1, so the offset 0 is before every input.
                let number = u64::from(message.pkid).max(1);
                let subject = String::from_utf8_lossy(&message.topic);
                gathering.add(
                    &Message {
                        subject: &subject,
                        number,
                        mark: mark_of(message),
                        payload: &message.payload,
                        trust: settings.trust.into(),
                    },
                    known,
                );
            }
            start += run.len();
            let (delivery, origins) =
                gathering.finish((run[0].qos != QoS::AtMostOnce).then_some(stream));
            let (decisions, poisons) = origins.settle(port.deliver(delivery).await?);

            for poison in poisons {
                let message = &run[poison.origin];
                let topic = String::from_utf8_lossy(&message.topic);
                let letter = poison.letter(port, &topic, message.pkid.into(), &message.payload);
                let rest =
                    topic.strip_prefix(&format!("{}/in/", settings.prefix)).unwrap_or(&topic);
                client
                    .publish(
                        format!("{}/dead/{rest}", settings.prefix),
                        QoS::AtMostOnce,
                        false,
                        letter,
                    )
                    .await?;
            }
            for decision in decisions {
                let topic = format!("{}/out/{}", settings.prefix, decision.action.as_str());
                client
                    .publish(
                        topic,
                        QoS::AtMostOnce,
                        false,
                        decision_payload(decision, MAX_DECISION_BYTES),
                    )
                    .await?;
            }
            for message in run {
                client.ack(message).await?;
            }
        }
    }
}
