//! NATS JetStream: input from `deja.in.>`, decisions to `deja.out.>`, refusals to `deja.dead.>`.
//!
//! The store's position, not the broker's, says what has been taken in. Each session starts its
//! consumer afresh from there, so messages come in order and each counts once, whatever was in
//! flight when the last session ended.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Message};
use async_nats::{Client, ConnectOptions, Event};
use deja_model::{Outcome, Position, StreamId, clip};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::format::{Decoder, Trust};
use crate::{Backoff, Delivery, Inlet, Link};

/// Messages in one delivery, and in one pull.
const BATCH_MESSAGES: usize = 1024;
const PULL_BYTES: usize = 8 << 20;
/// Far longer than a batch takes. A redelivery would be ignored, but is wasted work.
const ACK_WAIT: Duration = Duration::from_secs(600);
/// A position is a message's sequence, and then which of its inputs; this one means all of them.
const WHOLE_MESSAGE: u64 = (1 << INPUT_BITS) - 1;
const INPUT_BITS: u32 = 20;
/// How much of a refused message its dead letter quotes.
const QUOTED_BYTES: usize = 64 << 10;

/// The `[nats]` settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NatsSettings {
    /// The server; empty for none.
    pub url: String,
    /// The JetStream stream, which is created when it is missing.
    pub stream: String,
    /// The name of deja's consumer on it. Each data directory needs its own.
    pub consumer: String,
    /// What the subjects `.in.>`, `.out.>` and `.dead.>` start with.
    pub prefix: String,
}

impl Default for NatsSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            stream: "DEJA".into(),
            consumer: "deja".into(),
            prefix: "deja".into(),
        }
    }
}

impl NatsSettings {
    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        let is_address = |url: &str| url.parse::<async_nats::ServerAddr>().is_ok();
        if !self.url.is_empty() && !self.url.split(',').all(is_address) {
            return Err("nats.url is not an address such as \"nats://127.0.0.1:4222\"".to_owned());
        }
        for (key, name, banned) in [
            ("stream", &self.stream, " *>./"),
            ("consumer", &self.consumer, " *>./"),
            ("prefix", &self.prefix, " *>"),
        ] {
            if name.is_empty() || name.contains(|c| banned.contains(c)) {
                return Err(format!("nats.{key} must not be empty or hold any of {banned:?}"));
            }
        }
        Ok(())
    }
}

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Connects, with the user and password or the token that the URL may hold.
pub async fn connect(url: &str, options: ConnectOptions) -> Result<Client, Error> {
    let address: async_nats::ServerAddr = url.split(',').next().unwrap_or_default().parse()?;
    let options = match (address.username(), address.password()) {
        (Some(user), Some(password)) => {
            options.user_and_password(user.to_owned(), password.to_owned())
        }
        (Some(token), None) => options.token(token.to_owned()),
        _ => options,
    };
    Ok(options.name("deja").connect(url.split(',').collect::<Vec<_>>()).await?)
}

/// Whether the server answers and has JetStream, without changing anything on it.
pub async fn check(settings: &NatsSettings) -> Result<String, Error> {
    let client = connect(&settings.url, ConnectOptions::new()).await?;
    let version = client.server_info().version;
    jetstream::new(client)
        .query_account()
        .await
        .map_err(|error| format!("{error}; start nats-server with -js"))?;
    Ok(format!("NATS {version} with JetStream"))
}

/// Reads the stream until `stop`, connecting again with back-off whenever that fails.
pub async fn run(settings: NatsSettings, inlet: impl Inlet, link: Link, stop: CancellationToken) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
    while let Err(error) = session(&settings, &inlet, &link, &stop).await {
        if link.problem().is_none() {
            backoff.succeed();
        }
        let (wait, problem) = (backoff.fail(), Some(error.to_string()));
        if link.problem() != problem {
            tracing::warn!(%error, "NATS is unavailable; trying again");
        }
        link.set(problem);
        metrics::counter!("deja_source_reconnects_total", "via" => "nats").increment(1);
        if stop.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
            return;
        }
    }
}

/// One batch of messages on its way to being durable.
struct InFlight<F> {
    messages: Vec<Message>,
    /// For each input, the message that it is from.
    origins: Vec<usize>,
    refused: Vec<(usize, String)>,
    durable: F,
}

async fn session(
    settings: &NatsSettings,
    inlet: &impl Inlet,
    link: &Link,
    stop: &CancellationToken,
) -> Result<(), Error> {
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
        let client = connect(&settings.url, options).await?;
        let (messages, known) = subscribe(settings, &client, inlet.position(id).await?).await?;
        Ok::<_, Error>((client, messages, known))
    };
    let Some((client, messages, known)) = stop.run_until_cancelled(opening).await.transpose()?
    else {
        return Ok(());
    };
    link.set(None);
    tracing::info!(stream = settings.stream, "reading from NATS");

    let (in_flight, mut to_settle) = mpsc::channel(1);
    let receive = async move {
        let (mut batches, mut cursor) = (
            messages.ready_chunks(BATCH_MESSAGES),
            Cursor { id, known, delivered: 0, sequence: 0 },
        );
        loop {
            let batch = tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                () = disconnected.cancelled() => return Err::<(), Error>("the connection was lost".into()),
                batch = batches.next() => batch.ok_or("the consumer has ended")?,
            };
            let messages = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            let (delivery, origins, refused) = cursor.read(&messages)?;
            let durable = inlet.submit(delivery).await?;
            in_flight
                .send(InFlight { messages, origins, refused, durable })
                .await
                .map_err(|_| "an acknowledgement failed")?;
        }
    };
    let settle = async move {
        let mut failure = None;
        // Every batch is waited for, even after a failure, or the next session would start too early.
        while let Some(InFlight { messages, origins, refused, durable }) = to_settle.recv().await {
            let outcomes = durable.await?;
            if failure.is_none() {
                let answered = tokio::time::timeout(
                    ANSWER_TIMEOUT,
                    answer(
                        settings,
                        &client,
                        &messages,
                        origins.into_iter().zip(outcomes),
                        refused,
                    ),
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

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts the consumer from the durable position, and returns that position if it still applies.
async fn subscribe(
    settings: &NatsSettings,
    client: &Client,
    durable: Option<Position>,
) -> Result<(pull::Stream, u64), Error> {
    let subject = format!("{}.in.>", settings.prefix);
    let config = stream::Config {
        name: settings.stream.clone(),
        subjects: vec![subject.clone()],
        max_age: Duration::from_secs(7 * 86_400),
        max_messages: 10_000_000,
        ..stream::Config::default()
    };
    let stream = jetstream::new(client.clone()).get_or_create_stream(config).await?;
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
    let takes_more = stream.cached_info().config.subjects != [subject.clone()];
    let consumer = stream.create_consumer(pull::Config {
        durable_name: Some(settings.consumer.clone()),
        deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: start },
        ack_policy: AckPolicy::All,
        ack_wait: ACK_WAIT,
        max_ack_pending: 8 * BATCH_MESSAGES as i64,
        filter_subject: if takes_more { subject } else { String::new() },
        ..pull::Config::default()
    });
    let consumer = consumer.await?;
    let pulls = consumer
        .stream()
        .max_messages_per_batch(2 * BATCH_MESSAGES)
        .max_bytes_per_batch(PULL_BYTES);
    Ok((pulls.heartbeat(Duration::from_secs(5)).messages().await?, known))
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

type Read = (Delivery, Vec<usize>, Vec<(usize, String)>);

impl Cursor {
    fn read(&mut self, messages: &[Message]) -> Result<Read, Error> {
        let (mut delivery, mut positions, mut origins, mut refused) =
            (Delivery::default(), Vec::new(), Vec::new(), Vec::new());
        for (origin, message) in messages.iter().enumerate() {
            let info = message.info()?;
            self.delivered += 1;
            if info.consumer_sequence != self.delivered {
                return Err("a message was lost on the way".into());
            } else if info.stream_sequence <= self.sequence {
                continue;
            }
            self.sequence = info.stream_sequence;
            let records = Decoder::read_all(&message.subject, Trust::Trusted, &message.payload);
            refused.extend(
                message
                    .payload
                    .trim_ascii()
                    .is_empty()
                    .then(|| (origin, "the message is empty".to_owned())),
            );
            let last = records.len().saturating_sub(1);
            for (index, record) in records.into_iter().enumerate() {
                let part = if index == last {
                    WHOLE_MESSAGE
                } else {
                    (index as u64).min(WHOLE_MESSAGE - 1)
                };
                let position = Position {
                    offset: self.sequence << INPUT_BITS | part,
                    mark: info.published.unix_timestamp_nanos() as u64,
                };
                match record.input {
                    Ok(input) => {
                        delivery.redelivered += usize::from(position.offset <= self.known);
                        delivery.inputs.push(input);
                        positions.push(position);
                        origins.push(origin);
                    }
                    Err(reason) => {
                        refused.push((origin, format!("line {}: {reason}", record.line)))
                    }
                }
            }
        }
        metrics::counter!("deja_inputs_total", "via" => "nats")
            .increment(delivery.inputs.len() as u64);
        delivery.stream = Some((self.id, positions));
        Ok((delivery, origins, refused))
    }
}

/// Publishes the decisions and dead letters of a durable batch, and only then acknowledges it.
async fn answer(
    settings: &NatsSettings,
    client: &Client,
    messages: &[Message],
    outcomes: impl Iterator<Item = (usize, Outcome)>,
    mut refused: Vec<(usize, String)>,
) -> Result<(), Error> {
    let subjects = deja_model::Action::ALL.map(|action| {
        async_nats::Subject::from(format!("{}.out.{}", settings.prefix, action.as_str()))
    });
    for (origin, outcome) in outcomes {
        match outcome {
            Outcome::Decided(mut decision) => {
                let mut payload = serde_json::to_vec(&decision)?;
                // One answer that is too large for the broker must not block the stream.
                while payload.len() > QUOTED_BYTES
                    && payload.len() > client.server_info().max_payload
                    && !decision.recalled.is_empty()
                {
                    decision.recalled.truncate(decision.recalled.len() / 2);
                    payload = serde_json::to_vec(&decision)?;
                }
                client.publish(subjects[decision.action as usize].clone(), payload.into()).await?;
            }
            Outcome::Accepted(_) => {}
            Outcome::Refused(reason) => refused.push((origin, reason)),
        }
    }
    for of_one in refused.chunk_by(|a, b| a.0 == b.0) {
        let (message, reason) = (&messages[of_one[0].0], &of_one[0].1);
        let (subject, sequence) = (message.subject.as_str(), message.info()?.stream_sequence);
        tracing::warn!(subject, sequence, reason, refused = of_one.len(), "refused a message");
        metrics::counter!("deja_refused_total", "via" => "nats").increment(of_one.len() as u64);
        let payload = String::from_utf8_lossy(&message.payload);
        let letter = serde_json::json!({
            "detail": reason, "refused": of_one.len(), "subject": subject, "sequence": sequence, "payload": clip(&payload, QUOTED_BYTES),
        });
        let rest = subject.strip_prefix(&format!("{}.in.", settings.prefix)).unwrap_or(subject);
        client
            .publish(format!("{}.dead.{rest}", settings.prefix), letter.to_string().into())
            .await?;
    }
    match messages.last() {
        Some(last) => last.ack().await,
        None => Ok(()),
    }
}
