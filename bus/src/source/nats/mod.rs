//! NATS JetStream: input from `deja.in.>`, decisions to `deja.out.>`, refusals to `deja.dead.>`.
//!
//! The store's position, not the broker's, says what has been taken in. Each session starts its
//! consumer afresh from there, so messages come in order and each counts once, whatever was in
//! flight when the last session ended.

mod connection;
mod consumer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use async_nats::jetstream::{self, AckKind};
use async_nats::{Client, ConnectOptions, Event};
use deja_model::{Action, Decision, Outcome, StreamId};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use connection::{NatsSettings, check, connect};
pub use consumer::input_stream;

use super::messages::{Gathering, Message, Origins, decision_payload, portions};
use super::{Error, Port};
use crate::format::structured_cloud_event;
use crate::{Closed, Delivery, Inlet};

/// The most messages in one delivery.
const BATCH_MESSAGES: usize = 1024;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the stream until told to stop.
pub async fn run(settings: NatsSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

/// One batch of messages on its way to being durable.
struct InFlight<F> {
    messages: Vec<jetstream::Message>,
    origins: Origins,
    durable: F,
}

async fn session(settings: &NatsSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let disconnected = CancellationToken::new();
    let signal = disconnected.clone();
    let has_warned = AtomicBool::new(false);
    let options = ConnectOptions::new().event_callback(move |event| {
        match event {
            Event::Disconnected => signal.cancel(),
            Event::ServerError(error) => {
                metrics::counter!("deja_publishes_denied_total").increment(1);
                if !has_warned.swap(true, Ordering::Relaxed) {
                    tracing::warn!(%error, "the NATS server refuses what deja sends");
                }
            }
            _ => {}
        }
        async {}
    });
    let id = StreamId::new("nats", &settings.stream);
    let opening = async {
        let client = connect(settings, options).await?;
        let (messages, known) =
            consumer::subscribe(settings, &client, port.inlet.position(id).await?).await?;
        Ok::<_, Error>((client, messages, known))
    };
    let Some((client, messages, known)) =
        port.stop.run_until_cancelled(opening).await.transpose()?
    else {
        return Ok(());
    };
    port.link.set(None);
    tracing::info!(stream = settings.stream, "reading from NATS");

    let (in_flight, mut to_settle) = mpsc::channel(1);
    let receive = async move {
        let mut batches = messages.ready_chunks(BATCH_MESSAGES);
        let mut cursor = Cursor { id, known, delivered: 0, sequence: 0 };
        loop {
            let batch = tokio::select! {
                biased;
                () = port.stop.cancelled() => return Ok(()),
                () = disconnected.cancelled() => return Err::<(), Error>("the connection was lost".into()),
                batch = batches.next() => batch.ok_or("the consumer has ended")?,
            };
            let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            for messages in portions(batch, |message| message.payload.len()) {
                let (delivery, origins) = cursor.read(settings, port, &messages)?;
                let durable = in_progress(settings, &messages, port.submit(delivery)).await?;
                in_flight
                    .send(InFlight { messages, origins, durable })
                    .await
                    .map_err(|_| "an acknowledgement failed")?;
            }
        }
    };
    let settle = async move {
        let mut failure = None;
        // Every batch is waited for, even after a failure, or the next session would start too early.
        while let Some(InFlight { messages, origins, durable }) = to_settle.recv().await {
            let outcomes = in_progress(settings, &messages, durable).await?;
            if failure.is_none() {
                let answered = tokio::time::timeout(
                    ANSWER_TIMEOUT,
                    answer(settings, port, &client, &messages, origins, outcomes),
                );
                failure = answered
                    .await
                    .unwrap_or_else(|_| Err("the server takes no more messages".into()))
                    .err();
                failure.iter().for_each(|_| to_settle.close());
            }
        }
        let _ = tokio::time::timeout(Duration::from_secs(1), client.flush()).await;
        failure.map_or(Ok(()), Err)
    };
    let (received, settled) = tokio::join!(receive, settle);
    settled.and(received)
}

/// Waits for `work`, and tells the server meanwhile that the messages are in hand.
async fn in_progress<T>(
    settings: &NatsSettings,
    messages: &[jetstream::Message],
    work: impl Future<Output = Result<T, Closed>>,
) -> Result<T, Closed> {
    let remind = async {
        loop {
            tokio::time::sleep(settings.ack_wait.0 / 4).await;
            for message in messages {
                // A reminder that is lost costs only a redelivery, which is ignored.
                drop(message.ack_with(AckKind::Progress).await);
            }
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        never = remind => never,
    }
}

/// How far this session has got.
struct Cursor {
    id: StreamId,
    /// The offset up to which inputs were durable when it began.
    known: u64,
    /// The consumer's count of deliveries, and the stream's sequence.
    delivered: u64,
    sequence: u64,
}

impl Cursor {
    fn read<I>(
        &mut self,
        settings: &NatsSettings,
        port: &Port<I>,
        messages: &[jetstream::Message],
    ) -> Result<(Delivery, Origins), Error> {
        let mut gathering = Gathering::new(port);
        for message in messages {
            let info = message.info()?;
            self.delivered += 1;
            if info.consumer_sequence != self.delivered {
                return Err("a message was lost on the way".into());
            }
            let own_part = message.subject.strip_prefix(&settings.prefix).unwrap_or_default();
            let is_own_output = [".out.", ".dead."].iter().any(|part| own_part.starts_with(part));
            if info.stream_sequence <= self.sequence || is_own_output {
                gathering.skip();
                continue;
            }
            self.sequence = info.stream_sequence;
            let event = message.headers.as_ref().and_then(|headers| {
                let pairs = headers.iter().filter_map(|(name, values)| {
                    Some((name.as_ref(), values.first()?.as_str().as_bytes()))
                });
                structured_cloud_event(pairs, &message.payload)
            });
            let message = Message {
                subject: &message.subject,
                number: self.sequence,
                mark: info.published.unix_timestamp_nanos() as u64,
                payload: event.as_deref().unwrap_or(&message.payload),
                trust: (settings.trust || own_part.starts_with(".in.")).into(),
            };
            gathering.note_sent(UNIX_EPOCH + Duration::from_nanos(message.mark));
            gathering.add(&message, self.known);
        }
        Ok(gathering.finish(Some(self.id)))
    }
}

/// Publishes each decision on `PREFIX.out.ACTION`.
pub async fn publish_decisions(
    prefix: &str,
    client: &Client,
    decisions: impl IntoIterator<Item = Decision>,
) -> Result<(), Error> {
    let subjects = Action::ALL
        .map(|action| async_nats::Subject::from(format!("{prefix}.out.{}", action.as_str())));
    let max_bytes = client.server_info().max_payload;
    for decision in decisions {
        let subject = subjects[decision.action as usize].clone();
        if let Some(payload) = decision_payload(decision, max_bytes) {
            client.publish(subject, payload.into()).await?;
        }
    }
    Ok(())
}

/// Publishes the decisions and dead letters of a durable batch, and only then acknowledges it.
async fn answer(
    settings: &NatsSettings,
    port: &Port<impl Inlet>,
    client: &Client,
    messages: &[jetstream::Message],
    origins: Origins,
    outcomes: Vec<Outcome>,
) -> Result<(), Error> {
    let (decisions, poisons) = origins.settle(outcomes);
    publish_decisions(&settings.prefix, client, decisions).await?;
    let max_bytes = client.server_info().max_payload;
    for poison in poisons {
        let message = &messages[poison.origin];
        let subject = message.subject.as_str();
        let sequence = message.info()?.stream_sequence;
        let Some(letter) = poison.letter(port, subject, sequence, &message.payload, max_bytes)
        else {
            continue;
        };
        let rest = subject.strip_prefix(&format!("{}.in.", settings.prefix)).unwrap_or(subject);
        client.publish(format!("{}.dead.{rest}", settings.prefix), letter.into()).await?;
    }
    match messages
        .iter()
        .max_by_key(|message| message.info().map_or(0, |info| info.stream_sequence))
    {
        Some(last) => last.ack().await,
        None => Ok(()),
    }
}
