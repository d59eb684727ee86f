//! NATS JetStream: input from `deja.in.>`, decisions to `deja.out.>`, refusals to `deja.dead.>`.
//!
//! The store's position, not the broker's, says what has been taken in. Each session starts its
//! consumer afresh from there, so messages come in order and each counts once, whatever was in
//! flight when the last session ended.

mod connection;

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind};
use async_nats::{Client, ConnectOptions, Event};
use deja_model::{Action, Decision, Outcome, Position, StreamId};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use connection::{NatsSettings, check, connect};

use super::messages::{Gathering, INPUT_BITS, Message, Origins};
use super::{Error, Port, decision_payload};
use crate::format::structured_cloud_event;
use crate::{Closed, Delivery, Inlet};

/// Messages in one delivery, and in one pull.
const BATCH_MESSAGES: usize = 1024;
const PULL_BYTES: usize = 8 << 20;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the stream until told to stop.
pub async fn run(settings: NatsSettings, port: Port<impl Inlet>) {
    port.keep_connected(|| session(&settings, &port)).await;
}

/// The stream that input is read from, as it is created when it is missing.
pub fn input_stream(settings: &NatsSettings) -> stream::Config {
    stream::Config {
        name: settings.stream.clone(),
        subjects: vec![settings.input_subject()],
        max_age: Duration::from_secs(7 * 86_400),
        max_messages: 10_000_000,
        ..stream::Config::default()
    }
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
    let options = ConnectOptions::new().event_callback(move |event| {
        if event == Event::Disconnected {
            signal.cancel();
        }
        async {}
    });
    let id = StreamId::new("nats", &settings.stream);
    let opening = async {
        let client = connect(settings, options).await?;
        let (messages, known) =
            subscribe(settings, &client, port.inlet.position(id).await?).await?;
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
            let messages = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            let (delivery, origins) = cursor.read(settings, port, &messages)?;
            let durable = in_progress(settings, &messages, port.submit(delivery)).await?;
            in_flight
                .send(InFlight { messages, origins, durable })
                .await
                .map_err(|_| "an acknowledgement failed")?;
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

/// Starts the consumer from the durable position, and returns that position if it still applies.
async fn subscribe(
    settings: &NatsSettings,
    client: &Client,
    durable: Option<Position>,
) -> Result<(pull::Stream, u64), Error> {
    let stream =
        jetstream::new(client.clone()).get_or_create_stream(input_stream(settings)).await?;
    if stream.cached_info().config.retention != RetentionPolicy::Limits {
        return Err(format!(
            "the stream {} must have limits retention, so that deja can go back in it",
            settings.stream
        )
        .into());
    }
    let known = durable
        .filter(|position| is_same_stream(&stream, *position))
        .map_or(0, |position| position.offset);
    let mut start = ((known + 1) >> INPUT_BITS).max(1);
    if let Ok(last) = stream.consumer_info(&settings.consumer).await {
        // What is durable but unacknowledged comes again, so that its decisions are published.
        if last.num_ack_pending > 0 {
            start = start.min(
                last.delivered.stream_sequence.saturating_sub(last.num_ack_pending as u64) + 1,
            );
        }
        stream.delete_consumer(&settings.consumer).await?;
    }
    let subject = settings.input_subject();
    let takes_more = stream.cached_info().config.subjects != [subject.clone()];
    let consumer = stream.create_consumer(pull::Config {
        durable_name: Some(settings.consumer.clone()),
        deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: start },
        ack_policy: AckPolicy::All,
        ack_wait: settings.ack_wait.0,
        max_ack_pending: 8 * BATCH_MESSAGES as i64,
        filter_subject: if takes_more { subject } else { String::new() },
        ..pull::Config::default()
    });
    let consumer = consumer.await?;
    let pulls = consumer
        .stream()
        .max_messages_per_batch(2 * BATCH_MESSAGES)
        .max_bytes_per_batch(PULL_BYTES);
    Ok((pulls.heartbeat(Duration::from_secs(2)).messages().await?, known))
}

/// A stream that was deleted and made again counts from 1 again, with later times.
fn is_same_stream(stream: &Stream, position: Position) -> bool {
    let (state, sequence) = (&stream.cached_info().state, position.offset >> INPUT_BITS);
    let starts_later =
        state.messages > 0 && state.first_timestamp.unix_timestamp_nanos() as u64 > position.mark;
    state.last_sequence >= sequence && !(state.first_sequence <= sequence && starts_later)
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
        client.publish(subject, decision_payload(decision, max_bytes).into()).await?;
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
    for poison in poisons {
        let message = &messages[poison.origin];
        let subject = message.subject.as_str();
        let letter =
            poison.letter(port, subject, message.info()?.stream_sequence, &message.payload);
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
