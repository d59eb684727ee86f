//! The log. Every change to a partition is an entry in it before anything comes of it.

use std::time::Duration;

use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use deja_brain::{Attempted, Failure};
use deja_bus::source::Error;
use deja_model::{Input, Outcome, Position, Timestamp};
use deja_service::protocol::Change;
use deja_store::Unsealable;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Partition;
use crate::nats::Nats;

const VERSION: u32 = 2;
/// Within JetStream's window for duplicates, so that an entry that is sent again is stored once.
const APPEND_PATIENCE: Duration = Duration::from_secs(20);
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry<I = Input> {
    version: u32,
    pub(crate) origin: Origin,
    pub(crate) change: Payload<I>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// A request, which waits for its answer at this address.
    #[serde(alias = "http")]
    Request(String),
    /// The input stream, up to this position.
    Bus(Position),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload<I> {
    Inputs(Vec<I>),
    Change(Box<Change>),
    /// What came of the effect with this cause.
    Settle {
        cause: u64,
        result: Result<Attempted, Failure>,
    },
    /// Asks for a snapshot that has all before it.
    Snapshot,
}

/// Why an entry cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("is a request that only the first release can apply")]
    Older,
    #[error("was written by a newer deja; upgrade this worker")]
    Newer,
    #[error(
        "is encrypted with a key that this worker lacks; give it as encryption.key_file or \
         encryption.previous_key_file"
    )]
    Locked,
    /// No version could apply it.
    #[error("is no entry that deja wrote")]
    Broken,
}

impl Unreadable {
    /// Whether another worker could apply it, so that it must not be passed over.
    pub(crate) fn is_worth_waiting_for(self) -> bool {
        matches!(self, Self::Newer | Self::Locked)
    }
}

impl From<Unsealable> for Unreadable {
    fn from(reason: Unsealable) -> Self {
        match reason {
            Unsealable::OtherKey => Self::Locked,
            Unsealable::Damaged => Self::Broken,
        }
    }
}

impl Entry {
    fn read(payload: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let entry = serde_json::from_slice::<Self>(payload).ok();
        entry.filter(|entry| entry.version <= VERSION).ok_or_else(|| {
            match serde_json::from_slice(payload) {
                Ok(Versioned { version: 1 }) => Unreadable::Older,
                Ok(Versioned { version }) if version > VERSION => Unreadable::Newer,
                _ => Unreadable::Broken,
            }
        })
    }
}

/// An input as it goes into an entry.
pub(crate) type Packed = Box<RawValue>;

/// Packs inputs into groups that each fit in an entry, with the tag of each. One that is too large
/// by itself is left out, and given to `refuse`.
pub(crate) fn pack<T>(
    inputs: impl IntoIterator<Item = (T, Input)>,
    max_bytes: usize,
    mut refuse: impl FnMut(T, Outcome),
) -> Vec<Vec<(T, Packed)>> {
    let mut groups = Vec::<Vec<_>>::new();
    let mut room = 0;
    for (tag, input) in inputs {
        let packed = serde_json::value::to_raw_value(&input).expect("inputs are plain data");
        let bytes = packed.get().len() + 1;
        if bytes > max_bytes {
            refuse(
                tag,
                Outcome::Refused(format!(
                    "the input has {bytes} bytes as JSON; in this cluster the limit is {max_bytes}"
                )),
            );
            continue;
        } else if bytes > room {
            groups.push(Vec::new());
            room = max_bytes;
        }
        room -= bytes;
        groups.last_mut().expect("there was room, or a group was added").push((tag, packed));
    }
    groups
}

/// An entry with its place in the log.
pub(crate) struct LoggedEntry {
    pub(crate) sequence: u64,
    pub(crate) time: Timestamp,
    pub(crate) entry: Result<Entry, Unreadable>,
    pub(crate) payload: Vec<u8>,
}

impl Nats {
    fn seal(
        &self,
        partition: &Partition,
        origin: Origin,
        change: Payload<impl Serialize>,
    ) -> serde_json::Result<PublishMessage> {
        let entry = serde_json::to_vec(&Entry { version: VERSION, origin, change })?;
        let sealed = self.sealer(&partition.tenant).seal(entry, &partition.to_string());
        Ok(PublishMessage::build().payload(sealed.into()))
    }

    fn unseal(
        &self,
        partition: &Partition,
        found: Result<StreamMessage, async_nats::error::Error<LastRawMessageErrorKind>>,
    ) -> Result<Option<LoggedEntry>, Error> {
        let message = match found {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => {
                return Ok(None);
            }
            found => found?,
        };
        let opened = self.sealer(&partition.tenant).open(&message.payload, &partition.to_string());
        Ok(Some(LoggedEntry {
            sequence: message.sequence,
            time: Timestamp::from_millis((message.time.unix_timestamp_nanos() / 1_000_000) as i64),
            entry: opened.map_err(Unreadable::from).and_then(|plain| Entry::read(&plain)),
            payload: message.payload.into(),
        }))
    }

    fn log_subject(&self, partition: &Partition, origin: &str) -> String {
        format!("{}.log.{partition}.{origin}", self.prefix)
    }

    pub(crate) fn wake_channel(&self, partition: &Partition) -> String {
        self.channel(format!("wake.{partition}"))
    }

    async fn append(
        &self,
        partition: &Partition,
        origin: &str,
        message: PublishMessage,
    ) -> Result<u64, Error> {
        let stored = self
            .jetstream
            .send_publish(self.log_subject(partition, origin), message)
            .await?
            .await?;
        // Its holder would find it within a second anyway.
        drop(self.client.publish(self.wake_channel(partition), Default::default()).await);
        Ok(stored.sequence)
    }

    /// Appends a change that will be answered at `address`.
    pub(crate) async fn append_request(
        &self,
        partition: &Partition,
        address: &str,
        change: Payload<Packed>,
    ) -> Result<(), Error> {
        let origin = Origin::Request(address.to_owned());
        let message = self.seal(partition, origin, change)?.message_id(address);
        let started = tokio::time::Instant::now();
        loop {
            match self.append(partition, "http", message.clone()).await {
                Err(_) if started.elapsed() < APPEND_PATIENCE => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                appended => return appended.map(drop),
            }
        }
    }

    /// Appends inputs from the bus, if the last such entry is still the one at `after`.
    pub(crate) async fn append_routed(
        &self,
        partition: &Partition,
        after: u64,
        position: Position,
        inputs: Vec<&RawValue>,
    ) -> Result<u64, Error> {
        let message = self.seal(partition, Origin::Bus(position), Payload::Inputs(inputs))?;
        self.append(partition, "bus", message.expected_last_subject_sequence(after)).await
    }

    pub(crate) async fn last_routed(
        &self,
        partition: &Partition,
    ) -> Result<Option<LoggedEntry>, Error> {
        self.unseal(
            partition,
            self.log.get_last_raw_message_by_subject(&self.log_subject(partition, "bus")).await,
        )
    }

    /// The partition's first entry after `sequence`. The stream's leader answers, so none is missed.
    pub(crate) async fn next_entry(
        &self,
        partition: &Partition,
        sequence: u64,
    ) -> Result<Option<LoggedEntry>, Error> {
        self.unseal(
            partition,
            self.log
                .get_first_raw_message_by_subject(self.log_subject(partition, "*"), sequence + 1)
                .await,
        )
    }

    /// Drops the entries that a snapshot holds.
    pub(crate) async fn trim(&self, partition: &Partition, through: u64) -> Result<(), Error> {
        self.log.purge().filter(self.log_subject(partition, "http")).sequence(through + 1).await?;
        let Some(last) = self.last_routed(partition).await? else { return Ok(()) };
        // The last one from the bus says how far that has been routed, so it stays; but with no text.
        let kept = match last.entry {
            Ok(Entry {
                origin: Origin::Bus(position), change: Payload::Inputs(inputs), ..
            }) if last.sequence <= through && !inputs.is_empty() => self
                .append_routed(partition, last.sequence, position, Vec::new())
                .await
                .unwrap_or(last.sequence),
            _ => last.sequence,
        };
        self.log
            .purge()
            .filter(self.log_subject(partition, "bus"))
            .sequence(kept.min(through + 1))
            .await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_the_first_version_inputs_are_read_and_requests_are_not() {
        let read = |version: u32, change: &str| {
            let entry =
                format!(r#"{{"version":{version},"origin":{{"http":"a"}},"change":{change}}}"#);
            Entry::read(entry.as_bytes()).err()
        };
        assert_eq!(read(1, r#"{"inputs":[]}"#), None);
        let request = r#"{"request":{"method":"DELETE","uri":"/v1/learned","body":""}}"#;
        assert_eq!(read(1, request), Some(Unreadable::Older));
        assert_eq!(read(VERSION, request), Some(Unreadable::Broken));
        assert_eq!(read(VERSION + 1, r#"{"inputs":[]}"#), Some(Unreadable::Newer));
    }
}
