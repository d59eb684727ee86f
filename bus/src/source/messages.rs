//! A batch of a broker's messages: what they hold, and afterwards what became of each.

use deja_model::{Decision, Outcome, Position, StreamId, clip};

use super::Port;
use crate::format::{Decoder, Trust};
use crate::{Delivery, Inlet};

/// A position is a message's number, and then which of its inputs.
pub(super) const INPUT_BITS: u32 = 20;
const WHOLE_MESSAGE: u64 = (1 << INPUT_BITS) - 1;
/// How much of a refused message its dead letter quotes.
const QUOTED_BYTES: usize = 64 << 10;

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
        let records = Decoder::new(message.subject, message.trust, &self.port.mappings)
            .read_all(message.payload);
        let last = records.len().saturating_sub(1);
        for (index, record) in records.into_iter().enumerate() {
            let part =
                if index == last { WHOLE_MESSAGE } else { (index as u64).min(WHOLE_MESSAGE - 1) };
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

    /// Passes over a message that is only to be acknowledged.
    pub(super) fn skip(&mut self) {
        self.origins.messages += 1;
    }

    /// The delivery, with its positions in `stream` if it has one.
    pub(super) fn finish(mut self, stream: Option<StreamId>) -> (Delivery, Origins) {
        self.delivery.stream = stream.map(|stream| (stream, self.positions));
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
    /// Reports it, and returns its dead letter.
    pub(super) fn letter(
        &self,
        port: &Port<impl Inlet>,
        subject: &str,
        sequence: u64,
        payload: &[u8],
    ) -> Vec<u8> {
        port.refuse(&format!("{subject}, message {sequence}"), &self.reason, self.refused);
        let (mut detail, mut payload) =
            (self.reason.clone(), String::from_utf8_lossy(payload).into_owned());
        port.masker.mask(&mut detail);
        port.masker.mask(&mut payload);
        let letter = serde_json::json!({
            "detail": detail, "refused": self.refused, "subject": subject, "sequence": sequence, "payload": clip(&payload, QUOTED_BYTES),
        });
        letter.to_string().into_bytes()
    }
}

/// A decision as JSON of at most `max_bytes`. One that is too large for a broker must not block its
/// stream, so it recalls less.
pub(crate) fn decision_payload(mut decision: Decision, max_bytes: usize) -> Vec<u8> {
    loop {
        let payload = serde_json::to_vec(&decision).unwrap_or_default();
        if payload.len() <= max_bytes || decision.recalled.is_empty() {
            return payload;
        }
        decision.recalled.truncate(decision.recalled.len() / 2);
    }
}
