//! A batch of a broker's messages: what they hold, and afterwards what became of each.

use std::time::SystemTime;

use deja_model::{Decision, Outcome, Position, StreamId, clip, limits};

use super::Port;
use crate::format::{Decoder, Trust};
use crate::{Delivery, Inlet};

/// A position is a message's number, and then which of its inputs.
pub(super) const INPUT_BITS: u32 = 20;
const WHOLE_MESSAGE: u64 = (1 << INPUT_BITS) - 1;
/// How much of a refused message its dead letter quotes.
const QUOTED_BYTES: usize = 64 << 10;
const QUOTED_REASON_BYTES: usize = 1000;
const USUAL_DECISION_BYTES: usize = 768;
/// An input takes far more room than a short line does, so the bytes of a message are no bound.
const MAX_RECORDS: usize = 50_000;
/// The payloads that become one delivery, unless a single one is larger.
const PORTION_BYTES: usize = 256 << 10;

/// One message, whatever the broker.
pub(super) struct Message<'a> {
    /// Its subject or topic.
    pub(super) subject: &'a str,
    /// Its sequence, offset or packet id.
    pub(super) number: u64,
    /// What tells it from another of that number.
    pub(super) mark: u64,
    pub(super) payload: &'a [u8],
    pub(super) trust: Trust,
}

/// The offset that lies after every input of message `number`.
pub(super) fn after(number: u64) -> u64 {
    number << INPUT_BITS | WHOLE_MESSAGE
}

/// Cuts a batch into the runs of messages that are each read and delivered together.
pub(super) fn portions<T>(
    messages: impl IntoIterator<Item = T>,
    size_of: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut portions, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for message in messages {
        let size = size_of(&message);
        bytes += size;
        match portions.last_mut() {
            Some(last) if bytes <= PORTION_BYTES => last.push(message),
            _ => {
                portions.push(vec![message]);
                bytes = size;
            }
        }
    }
    portions
}

/// Which message each input of a delivery is from, and the messages that could not be read.
#[derive(Default)]
pub(super) struct Origins {
    messages: usize,
    of_inputs: Vec<usize>,
    refused: Vec<(usize, String)>,
}

/// Messages on their way to becoming one delivery.
pub(super) struct Gathering<'a, I> {
    port: &'a Port<I>,
    delivery: Delivery,
    positions: Vec<Position>,
    origins: Origins,
}

impl<'a, I> Gathering<'a, I> {
    pub(super) fn new(port: &'a Port<I>) -> Self {
        Self {
            port,
            delivery: Delivery::default(),
            positions: Vec::new(),
            origins: Origins::default(),
        }
    }

    /// Adds the next message. Its inputs up to the offset `known` are durable already.
    pub(super) fn add(&mut self, message: &Message, known: u64) {
        let origin = self.origins.messages;
        self.skip();
        if message.payload.trim_ascii().is_empty() {
            self.origins.refused.push((origin, "the message is empty".to_owned()));
        }
        let decoder = Decoder::new(message.subject, message.trust, &self.port.formats);
        let Some(records) = decoder.read_up_to(MAX_RECORDS, message.payload) else {
            let reason =
                format!("the message has more than {MAX_RECORDS} inputs; send it in parts");
            return self.origins.refused.push((origin, reason));
        };
        let last = records.len().saturating_sub(1);
        for (index, record) in records.into_iter().enumerate() {
            let part = if index == last { WHOLE_MESSAGE } else { index as u64 };
            let position =
                Position { offset: message.number << INPUT_BITS | part, mark: message.mark };
            match record.input {
                Ok(input) => {
                    self.delivery.redelivered += usize::from(position.offset <= known);
                    self.delivery.inputs.push(input);
                    self.positions.push(position);
                    self.origins.of_inputs.push(origin);
                }
                Err(reason) => {
                    self.origins.refused.push((origin, format!("line {}: {reason}", record.line)))
                }
            }
        }
    }

    /// Notes when the broker got a message, if it is the first to say so.
    pub(super) fn note_sent(&mut self, time: SystemTime) {
        self.delivery.sent.get_or_insert(time);
    }

    /// Passes over a message that is only to be acknowledged.
    pub(super) fn skip(&mut self) {
        self.origins.messages += 1;
    }

    /// The delivery, with its positions in `stream` if it has one.
    pub(super) fn finish(mut self, stream: Option<StreamId>) -> (Delivery, Origins) {
        self.delivery.stream = stream.map(|stream| (stream, self.positions));
        self.delivery.is_published = true;
        (self.delivery, self.origins)
    }
}

/// A message of which something was refused.
pub(super) struct Poison {
    /// Its index in the batch.
    pub(super) origin: usize,
    reason: String,
    refused: usize,
}

impl Origins {
    /// Sorts a durable delivery's outcomes into what is to be published.
    pub(super) fn settle(mut self, outcomes: Vec<Outcome>) -> (Vec<Decision>, Vec<Poison>) {
        let mut decisions = Vec::with_capacity(outcomes.len());
        for (origin, outcome) in self.of_inputs.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Decided(decision) => decisions.push(decision),
                Outcome::Accepted(_) => {}
                Outcome::Refused(reason) => self.refused.push((origin, reason)),
            }
        }
        self.refused.sort_by_key(|(origin, _)| *origin);
        let poison = |of_one: &[(usize, String)]| Poison {
            origin: of_one[0].0,
            reason: of_one[0].1.clone(),
            refused: of_one.len(),
        };
        (decisions, self.refused.chunk_by(|a, b| a.0 == b.0).map(poison).collect())
    }
}

impl Poison {
    /// Reports it, and returns its dead letter, which quotes as much as fits in `max_bytes`.
    pub(super) fn letter(
        &self,
        port: &Port<impl Inlet>,
        subject: &str,
        sequence: u64,
        payload: &[u8],
        max_bytes: usize,
    ) -> Option<Vec<u8>> {
        port.refuse(&format!("{subject}, message {sequence}"), &self.reason, self.refused);
        let (mut detail, mut payload) =
            (self.reason.clone(), deja_model::decode_text(payload).into_owned());
        port.masker.mask(&mut detail);
        port.masker.mask(&mut payload);
        longest_within(max_bytes, payload.len().min(QUOTED_BYTES), |quoted| {
            let letter = serde_json::json!({
                "detail": clip(&detail, QUOTED_REASON_BYTES),
                "refused": self.refused,
                "subject": clip(subject, limits::NAME_BYTES),
                "sequence": sequence,
                "payload": clip(&payload, quoted),
            });
            letter.to_string().into_bytes()
        })
    }
}

/// A decision as JSON, which recalls as much as fits in `max_bytes`.
pub(super) fn decision_payload(mut decision: Decision, max_bytes: usize) -> Option<Vec<u8>> {
    longest_within(max_bytes, decision.recalled.len(), |recalled| {
        decision.recalled.truncate(recalled);
        let mut payload = Vec::with_capacity(USUAL_DECISION_BYTES);
        serde_json::to_writer(&mut payload, &decision).map(|()| payload).unwrap_or_default()
    })
}

/// Halves `length` until the payload fits. One that a broker would refuse must not block its stream.
fn longest_within(
    max_bytes: usize,
    length: usize,
    payload_of: impl FnMut(usize) -> Vec<u8>,
) -> Option<Vec<u8>> {
    let lengths = std::iter::successors(Some(length), |&length| (length > 0).then_some(length / 2));
    let payload = lengths.map(payload_of).find(|payload| payload.len() <= max_bytes);
    if payload.is_none() {
        tracing::warn!(max_bytes, "an answer is too large for the broker, and is not published");
    }
    payload
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_portion_is_full_or_a_single_large_message() {
        let half = PORTION_BYTES / 2;
        let cut = portions([half, half, 1, 3 * half, 1, 1], |&size| size);
        assert_eq!(cut, [vec![half, half], vec![1], vec![3 * half], vec![1, 1]]);
    }
}
