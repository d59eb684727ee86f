//! MQTT 5 or 3.1.1 at QoS 1, in a session that the broker keeps while deja is away.
//!
//! MQTT has no offsets. What it has is order: after a reconnection, the unacknowledged messages come
//! first, flagged, and as they came before. So the last durable message is stored as the position,
//! and if it is among them, it and all before it are redeliveries.

mod client;
mod connection;
mod topics;

use std::collections::HashSet;
use std::time::Duration;

use deja_model::{Position, StreamId};
use tokio::sync::mpsc;

use client::{Client, Event, Events, Publish};
pub use connection::MqttSettings;

use super::messages::{Gathering, INPUT_BITS, Message, Origins, after, decision_payload, portions};
use super::{Error, Port};
use crate::{Delivery, Inlet};

/// Messages that the broker may send before one is acknowledged.
const IN_FLIGHT: u16 = 256;
/// Those that it can send, one for each packet id. 3.1.1 has no way to ask for fewer, and
/// Mosquitto 2.0.11 does not keep to what is asked.
const MAX_UNACKNOWLEDGED: usize = u16::MAX as usize;
/// The largest packet that deja sends, unless the broker names a smaller one.
const MAX_SENT_BYTES: usize = 100_000;
/// What a packet has beside its topic and payload, at most.
const PACKET_HEADER_BYTES: usize = 16;
/// After this long with no further redelivery, all of them have come.
const REDELIVERY_QUIET: Duration = Duration::from_secs(1);

/// The most filters that a session tries to unsubscribe from.
const MAX_DROPPED_FILTERS: usize = 10_000;

/// Reads the topics until told to stop.
pub async fn run(settings: MqttSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

async fn session(settings: &MqttSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let Some((client, events, terms)) =
        port.stop.run_until_cancelled(client::connect(settings)).await.transpose()?
    else {
        return Ok(());
    };
    client.subscribe(&settings.topics).await?;

    let (arrived, arrivals) = mpsc::channel(MAX_UNACKNOWLEDGED + 3 * usize::from(IN_FLIGHT));
    let mut session = Session {
        settings,
        port,
        client: &client,
        max_sent: terms
            .max_packet_bytes
            .map_or(MAX_SENT_BYTES, |bytes| MAX_SENT_BYTES.min(bytes as usize)),
        repeats_retained: terms.repeats_retained,
        dropped_filters: HashSet::new(),
    };
    let mut receiving = std::pin::pin!(receive(port, events, arrived));
    let mut taking = std::pin::pin!(session.take_in(arrivals));
    tokio::select! {
        // The batch in hand is waited for, or the next session would start from too early.
        received = &mut receiving => received.and(taking.await),
        taken = &mut taking => {
            client.disconnect();
            drop(tokio::time::timeout(Duration::from_secs(1), receiving).await);
            taken
        }
    }
}

/// Drives the connection. It never waits for the runtime, so pings go on under back-pressure.
async fn receive(
    port: &Port<impl Inlet>,
    mut events: Events,
    arrived: mpsc::Sender<Publish>,
) -> Result<(), Error> {
    loop {
        match events.next().await? {
            Event::Subscribed => {
                port.link.set(None);
                tracing::info!("reading from MQTT");
            }
            // Nothing holds back a sender at QoS 0, who has agreed that its messages may be lost.
            Event::Message(message)
                if message.id == 0
                    && arrived.max_capacity() - arrived.capacity()
                        >= 3 * usize::from(IN_FLIGHT) =>
            {
                metrics::counter!("deja_refused_total", "via" => "mqtt").increment(1);
            }
            Event::Message(message) => {
                if let Err(mpsc::error::TrySendError::Full(_)) = arrived.try_send(message) {
                    return Err("the broker sends more at once than deja can hold".into());
                }
            }
            Event::Disconnected => return Ok(()),
            Event::Other => {}
        }
    }
}

fn mark_of(message: &Publish) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(
        &message.payload,
        xxhash_rust::xxh3::xxh3_64(message.topic.as_bytes()),
    )
}

struct Session<'a, I> {
    settings: &'a MqttSettings,
    port: &'a Port<I>,
    client: &'a Client,
    /// The largest packet that the broker takes.
    max_sent: usize,
    repeats_retained: bool,
    dropped_filters: HashSet<String>,
}

impl<I: Inlet> Session<'_, I> {
    async fn take_in(&mut self, mut arrivals: mpsc::Receiver<Publish>) -> Result<(), Error> {
        let stream = StreamId::new("mqtt", &self.settings.client_id);
        let mut durable = self.port.inlet.position(stream).await?;
        loop {
            let mut batch = Vec::new();
            let arriving = arrivals.recv_many(&mut batch, IN_FLIGHT.into());
            let Some(1..) = self.port.stop.run_until_cancelled(arriving).await else {
                return Ok(());
            };
            while durable.is_some_and(|durable| find(&batch, durable).is_none())
                && batch.iter().all(|message| message.is_redelivery)
            {
                let arriving = arrivals.recv_many(&mut batch, IN_FLIGHT.into());
                match tokio::time::timeout(REDELIVERY_QUIET, arriving).await {
                    Ok(1..) => {}
                    // The connection is lost, and the next session will be sent them all again.
                    Ok(0) => return Ok(()),
                    Err(_) => break,
                }
            }
            let known = known_offsets(&batch, durable.take());
            self.drop_old_subscriptions(&batch).await?;
            let messages: Vec<_> = batch.iter().zip(known).collect();
            // A message at QoS 0 never comes again, so it must not become the position.
            for run in messages.chunk_by(|a, b| (a.0.id == 0) == (b.0.id == 0)) {
                let stream = (run[0].0.id != 0).then_some(stream);
                for portion in portions(run.iter().copied(), |(message, _)| message.payload.len()) {
                    let (delivery, origins) = self.read(&portion, stream);
                    self.deliver(&portion, delivery, origins).await?;
                }
            }
        }
    }

    fn is_subscribed(&self, message: &Publish) -> bool {
        self.settings.topics.iter().any(|filter| topics::matches(&message.topic, filter))
    }

    fn is_input(&self, message: &Publish) -> bool {
        let own_part = message.topic.strip_prefix(&self.settings.prefix).unwrap_or_default();
        let is_own_output = ["/out/", "/dead/"].iter().any(|part| own_part.starts_with(part));
        let is_repeat = self.repeats_retained && message.is_retained && !message.is_redelivery;
        self.is_subscribed(message) && !is_own_output && !is_repeat
    }

    /// The broker keeps a subscription after its topic has left the settings. A message on a topic
    /// that none of those match shows one, and no filter that matches that topic can be wanted.
    async fn drop_old_subscriptions(&mut self, batch: &[Publish]) -> Result<(), Error> {
        for message in batch {
            if self.is_subscribed(message) || self.dropped_filters.contains(&message.topic) {
                continue;
            }
            for filter in topics::filters_of(&message.topic) {
                if self.dropped_filters.len() < MAX_DROPPED_FILTERS
                    && self.dropped_filters.insert(filter.clone())
                {
                    self.client.unsubscribe(filter).await?;
                }
            }
        }
        Ok(())
    }

    fn read(&self, portion: &[(&Publish, u64)], stream: Option<StreamId>) -> (Delivery, Origins) {
        let mut gathering = Gathering::new(self.port);
        for &(message, known) in portion {
            if !self.is_input(message) {
                gathering.skip();
                continue;
            }
            let message = Message {
                subject: &message.topic,
                // Packet ids start at 1, so the offset 0 is before every input.
                number: u64::from(message.id).max(1),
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
            let topic = &message.topic;
            let rest = topic.strip_prefix(&format!("{prefix}/in/")).unwrap_or(topic);
            let letter =
                |room| poison.letter(self.port, topic, message.id.into(), &message.payload, room);
            self.publish(format!("{prefix}/dead/{rest}"), letter).await?;
        }
        for decision in decisions {
            let topic = format!("{prefix}/out/{}", decision.action.as_str());
            self.publish(topic, |room| decision_payload(decision, room)).await?;
        }
        for (message, _) in portion {
            self.client.acknowledge(message.id).await?;
        }
        Ok(())
    }

    async fn publish(
        &self,
        topic: String,
        within: impl FnOnce(usize) -> Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let room = self.max_sent.saturating_sub(topic.len() + PACKET_HEADER_BYTES);
        if let Some(payload) = within(room) {
            self.client.publish(topic, payload).await?;
        }
        Ok(())
    }
}

/// Where the last durable message is among the redeliveries.
fn find(batch: &[Publish], durable: Position) -> Option<usize> {
    let last = (durable.offset >> INPUT_BITS, durable.mark);
    batch
        .iter()
        .position(|message| message.is_redelivery && (message.id.into(), mark_of(message)) == last)
}

/// For each message, the offset up to which its inputs are durable already.
fn known_offsets(batch: &[Publish], durable: Option<Position>) -> Vec<u64> {
    let last = durable.and_then(|durable| Some((find(batch, durable)?, durable.offset)));
    let known = |(index, message): (usize, &Publish)| match last {
        Some((last, _)) if index < last && message.is_redelivery => after(message.id.into()),
        Some((last, offset)) if index == last => offset,
        _ => 0,
    };
    batch.iter().enumerate().map(known).collect()
}
