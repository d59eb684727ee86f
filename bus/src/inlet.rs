//! What a source needs of the runtime.

use std::time::SystemTime;

use deja_model::{Input, Name, Outcome, Position, StreamId, Timestamp};

/// Inputs that a source hands over together.
#[derive(Debug, Default)]
pub struct Delivery {
    /// In order.
    pub inputs: Vec<Input>,
    /// The stream that they came from, and the position after each.
    pub stream: Option<(StreamId, Vec<Position>)>,
    /// How many of the first lie at or before the stream's durable position.
    pub redelivered: usize,
    /// Whether their decisions are published once they are durable, and so can be lost in a crash.
    pub is_published: bool,
    /// In a replay, the time of an undated input with none before it.
    pub start: Timestamp,
    /// When its broker got the first of them, if that is known.
    pub sent: Option<SystemTime>,
}

impl Delivery {
    /// How many of its inputs have not been taken in before.
    pub fn fresh(&self) -> usize {
        self.inputs.len() - self.redelivered
    }
}

/// The runtime takes no more input.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("deja has stopped")]
pub struct Closed;

/// One source's way into the runtime. Its deliveries are taken in order.
pub trait Inlet: Send + Sync {
    /// How far the stream had been read when its last durable input was taken in.
    fn position(
        &self,
        stream: StreamId,
    ) -> impl Future<Output = Result<Option<Position>, Closed>> + Send;

    /// Sets a stream's position without any input.
    fn seek(
        &self,
        stream: StreamId,
        position: Position,
    ) -> impl Future<Output = Result<(), Closed>> + Send;

    /// The subjects of the facts that are held from `source`.
    fn subjects(&self, source: &str) -> impl Future<Output = Result<Vec<Name>, Closed>> + Send;

    /// Forgets all that `source` has said of `subject`.
    fn forget(
        &self,
        source: &str,
        subject: Name,
    ) -> impl Future<Output = Result<(), Closed>> + Send;

    /// Waits for room and hands the inputs over. The inner future ends when they are durable.
    fn submit(
        &self,
        delivery: Delivery,
    ) -> impl Future<
        Output = Result<
            impl Future<Output = Result<Vec<Outcome>, Closed>> + Send + use<Self>,
            Closed,
        >,
    > + Send;
}
