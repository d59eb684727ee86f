//! The stream, and the consumer that each session makes afresh on it.

use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, Info, pull};
use async_nats::jetstream::stream::{
    self, ConsumerError, ConsumerErrorKind, RetentionPolicy, Stream,
};
use async_nats::jetstream::{self, ErrorCode};
use deja_model::{Period, Position};

use super::{BATCH_MESSAGES, NatsSettings};
use crate::source::Error;
use crate::source::messages::INPUT_BITS;

/// One pull fetches the next batch while this one is taken in.
const PULL_MESSAGES: usize = 2 * BATCH_MESSAGES;
/// Unless the server allows messages so large that one would never fit.
const PULL_BYTES: usize = 8 << 20;
/// Room for the pulls and the batches in flight, so that the server never waits for a commit.
const MAX_UNACKNOWLEDGED: i64 = 8 * BATCH_MESSAGES as i64;
const HEARTBEAT: Duration = Duration::from_secs(2);
/// What a stream that deja makes holds: enough to outlast a long outage.
const STREAM_AGE: Period = Period::days(7);
const STREAM_MESSAGES: i64 = 10_000_000;

/// The stream that input is read from, as it is created when it is missing.
pub fn input_stream(settings: &NatsSettings) -> stream::Config {
    stream::Config {
        name: settings.stream.clone(),
        subjects: vec![settings.input_subject()],
        max_age: STREAM_AGE.0,
        max_messages: STREAM_MESSAGES,
        ..stream::Config::default()
    }
}

/// Starts the consumer from the durable position, and returns that position if it still applies.
pub(super) async fn subscribe(
    settings: &NatsSettings,
    client: &Client,
    durable: Option<Position>,
) -> Result<(pull::Stream, u64), Error> {
    let stream =
        jetstream::new(client.clone()).get_or_create_stream(input_stream(settings)).await?;
    check_stream(settings, &stream)?;
    let known = durable
        .filter(|position| is_same_stream(&stream, *position))
        .map_or(0, |position| position.offset);
    let mut start = ((known + 1) >> INPUT_BITS).max(1);
    if let Ok(last) = stream.consumer_info(&settings.consumer).await {
        // What is durable but unacknowledged comes again, so that its decisions are published.
        if last.num_ack_pending > 0 {
            start = start.min(first_unacknowledged(&last));
        }
        stream.delete_consumer(&settings.consumer).await?;
    }
    let subject = settings.input_subject();
    let takes_more = stream.cached_info().config.subjects != [subject.clone()];
    let config = pull::Config {
        durable_name: Some(settings.consumer.clone()),
        deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: start },
        ack_policy: AckPolicy::All,
        ack_wait: settings.ack_wait.0,
        max_ack_pending: MAX_UNACKNOWLEDGED,
        filter_subject: if takes_more { subject } else { String::new() },
        ..pull::Config::default()
    };
    let consumer = match stream.create_consumer(config.clone()).await {
        // Left unset, it is as high as the server and the account allow.
        Err(error) if is_past_limit(&error) => {
            stream.create_consumer(pull::Config { max_ack_pending: 0, ..config }).await?
        }
        created => created?,
    };
    let granted = &consumer.cached_info().config;
    let within =
        |wanted: usize, limit: i64| if limit > 0 { wanted.min(limit as usize) } else { wanted };
    let pulls = consumer
        .stream()
        .max_messages_per_batch(within(PULL_MESSAGES, granted.max_batch))
        .max_bytes_per_batch(PULL_BYTES.max(2 * client.server_info().max_payload));
    Ok((pulls.heartbeat(HEARTBEAT).messages().await?, known))
}

fn is_past_limit(error: &ConsumerError) -> bool {
    matches!(error.kind(), ConsumerErrorKind::JetStream(error) if error.error_code() == ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS)
}

/// Says why deja cannot read this stream, if it cannot.
pub(super) fn check_stream(settings: &NatsSettings, stream: &Stream) -> Result<(), Error> {
    match stream.cached_info().config.retention {
        RetentionPolicy::Limits => Ok(()),
        _ => Err(format!(
            "the stream {} must have limits retention, so that deja can go back in it",
            settings.stream
        )
        .into()),
    }
}

/// A stream that was deleted and made again counts from 1 again, with later times.
fn is_same_stream(stream: &Stream, position: Position) -> bool {
    let (state, sequence) = (&stream.cached_info().state, position.offset >> INPUT_BITS);
    let starts_later =
        state.messages > 0 && state.first_timestamp.unix_timestamp_nanos() as u64 > position.mark;
    state.last_sequence >= sequence && !(state.first_sequence <= sequence && starts_later)
}

/// Counting back from the last delivery would not do: a filter leaves gaps in the sequence.
fn first_unacknowledged(consumer: &Info) -> u64 {
    let after_floor = consumer.ack_floor.stream_sequence + 1;
    match consumer.config.deliver_policy {
        DeliverPolicy::ByStartSequence { start_sequence } => start_sequence.max(after_floor),
        _ => after_floor,
    }
}
