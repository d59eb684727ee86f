//! MQTT 5 at QoS 1, in a session that the broker keeps while deja is away.
//!
//! MQTT has no offsets. What it has is order: after a reconnection, the unacknowledged messages come
//! first, flagged, and as they came before. So the last durable message is stored as the position,
//! and if it is among them, it and all before it are redeliveries.

mod connection;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deja_model::{Position, StreamId};
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, Publish, RetainForwardRule, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, Event, EventLoop};
use tokio::sync::mpsc;

pub use connection::MqttSettings;

use super::messages::{Gathering, INPUT_BITS, Message, Origins, after, decision_payload, portions};
use super::{Error, Port};
use crate::{Delivery, Inlet};

/// Messages that the broker may send before one is acknowledged.
const IN_FLIGHT: u16 = 256;
/// The largest packet that deja sends, unless the broker names a smaller one.
const MAX_SENT_BYTES: usize = 100_000;
/// What a packet has beside its topic and payload, at most.
const PACKET_HEADER_BYTES: usize = 16;
/// After this long with no further redelivery, all of them have come.
const REDELIVERY_QUIET: Duration = Duration::from_secs(1);

/// Reads the topics until told to stop.
pub async fn run(settings: MqttSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

async fn session(settings: &MqttSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let (client, events) = AsyncClient::new(settings.options()?, IN_FLIGHT.into());
    // deja's own output never comes back, and a retained message comes to a new subscription only.
    // The protocol forbids `nolocal` on a shared subscription.
    let filter = |topic: &String| Filter {
        nolocal: !topic.starts_with("$share/"),
        retain_forward_rule: RetainForwardRule::OnNewSubscribe,
        ..Filter::new(topic, QoS::AtLeastOnce)
    };
    client.subscribe_many(settings.topics.iter().map(filter)).await?;

    let (arrived, arrivals) = mpsc::channel(4 * usize::from(IN_FLIGHT));
    let max_sent = AtomicUsize::new(MAX_SENT_BYTES);
    let session = Session { settings, port, client: &client, max_sent: &max_sent };
    let mut receiving = std::pin::pin!(receive(port, events, arrived, &max_sent));
    let mut taking = std::pin::pin!(session.take_in(arrivals));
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
    max_sent: &AtomicUsize,
) -> Result<(), Error> {
    loop {
        match events.poll().await? {
            Event::Incoming(Packet::ConnAck(terms)) => {
                if let Some(bytes) = terms.properties.and_then(|terms| terms.max_packet_size) {
                    max_sent.fetch_min(bytes as usize, Ordering::Relaxed);
                }
            }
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

struct Session<'a, I> {
    settings: &'a MqttSettings,
    port: &'a Port<I>,
    client: &'a AsyncClient,
    /// The largest packet that the broker takes.
    max_sent: &'a AtomicUsize,
}

impl<I: Inlet> Session<'_, I> {
    async fn take_in(&self, mut arrivals: mpsc::Receiver<Publish>) -> Result<(), Error> {
        let stream = StreamId::new("mqtt", &self.settings.client_id);
        let mut durable = self.port.inlet.position(stream).await?;
        loop {
            let mut batch = Vec::new();
            let arriving = arrivals.recv_many(&mut batch, IN_FLIGHT.into());
            let Some(1..) = self.port.stop.run_until_cancelled(arriving).await else {
                return Ok(());
            };
            while durable.is_some_and(|durable| find(&batch, durable).is_none())
                && batch.iter().all(|message| message.dup)
            {
                match tokio::time::timeout(REDELIVERY_QUIET, arrivals.recv()).await {
                    Ok(Some(message)) => batch.push(message),
                    // The connection is lost, and the next session will be sent them all again.
                    Ok(None) => return Ok(()),
                    Err(_) => break,
                }
            }
            let known = known_offsets(&batch, durable.take());
            let messages: Vec<_> = batch.iter().zip(known).collect();
            // A message at QoS 0 never comes again, so it must not become the position.
            for run in messages.chunk_by(|a, b| a.0.qos == b.0.qos) {
                let stream = (run[0].0.qos != QoS::AtMostOnce).then_some(stream);
                for portion in portions(run.iter().copied(), |(message, _)| message.payload.len()) {
                    let (delivery, origins) = self.read(&portion, stream);
                    self.deliver(&portion, delivery, origins).await?;
                }
            }
        }
    }

    fn read(&self, portion: &[(&Publish, u64)], stream: Option<StreamId>) -> (Delivery, Origins) {
        let mut gathering = Gathering::new(self.port);
        for &(message, known) in portion {
            let message = Message {
                subject: &String::from_utf8_lossy(&message.topic),
                // Packet ids start at 1, so the offset 0 is before every input.
                number: u64::from(message.pkid).max(1),
                mark: mark_of(message),
                payload: &message.payload,
                trust: self.settings.trust.into(),
            };
            gathering.add(&message, known);
        }
        gathering.finish(stream)
    }

    /// Makes the inputs durable, publishes what became of them, and only then acknowledges them.
    async fn deliver(
        &self,
        portion: &[(&Publish, u64)],
        delivery: Delivery,
        origins: Origins,
    ) -> Result<(), Error> {
        let (decisions, poisons) = origins.settle(self.port.deliver(delivery).await?);
        let prefix = &self.settings.prefix;
        for poison in poisons {
            let (message, _) = portion[poison.origin];
            let topic = String::from_utf8_lossy(&message.topic);
            let rest = topic.strip_prefix(&format!("{prefix}/in/")).unwrap_or(&topic);
            let letter = |room| {
                poison.letter(self.port, &topic, message.pkid.into(), &message.payload, room)
            };
            self.publish(format!("{prefix}/dead/{rest}"), letter).await?;
        }
        for decision in decisions {
            let topic = format!("{prefix}/out/{}", decision.action.as_str());
            self.publish(topic, |room| decision_payload(decision, room)).await?;
        }
        for (message, _) in portion {
            self.client.ack(message).await?;
        }
        Ok(())
    }

    async fn publish(
        &self,
        topic: String,
        within: impl FnOnce(usize) -> Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let room =
            self.max_sent.load(Ordering::Relaxed).saturating_sub(topic.len() + PACKET_HEADER_BYTES);
        if let Some(payload) = within(room) {
            self.client.publish(topic, QoS::AtMostOnce, false, payload).await?;
        }
        Ok(())
    }
}

/// Where the last durable message is among the redeliveries.
fn find(batch: &[Publish], durable: Position) -> Option<usize> {
    let last = (durable.offset >> INPUT_BITS, durable.mark);
    batch.iter().position(|message| message.dup && (message.pkid.into(), mark_of(message)) == last)
}

/// For each message, the offset up to which its inputs are durable already.
fn known_offsets(batch: &[Publish], durable: Option<Position>) -> Vec<u64> {
    let last = durable.and_then(|durable| Some((find(batch, durable)?, durable.offset)));
    let known = |(index, message): (usize, &Publish)| match last {
        Some((last, _)) if index < last && message.dup => after(message.pkid.into()),
        Some((last, offset)) if index == last => offset,
        _ => 0,
    };
    batch.iter().enumerate().map(known).collect()
}
