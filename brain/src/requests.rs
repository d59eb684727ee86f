//! A message on its way through the intake, with the place for its answer.

use deja_memory::protocol as memory;
use deja_model::Protocol;
use deja_store::Snapshot;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::protocol as brain;

/// Who waits for an answer, and the room that the request takes meanwhile.
pub struct ReplyTo<T>(pub(crate) oneshot::Sender<T>, pub(crate) OwnedSemaphorePermit);

/// Sends an answer. It is held back until all that the answer may show is durable.
pub(crate) type HeldReply = Box<dyn FnOnce() + Send>;

impl<T: Send + 'static> ReplyTo<T> {
    pub(crate) fn hold(self, answer: T) -> HeldReply {
        let Self(sender, room) = self;
        Box::new(move || drop((sender.send(answer), room)))
    }
}

/// Anything but a batch of inputs.
pub enum Request {
    MemoryRead(memory::Read, ReplyTo<memory::ReadReply>),
    MemoryChange(memory::Change, ReplyTo<memory::ChangeReply>),
    BrainRead(brain::Read, ReplyTo<brain::ReadReply>),
    BrainChange(brain::Change, ReplyTo<brain::ChangeReply>),
    Snapshot(ReplyTo<Snapshot>),
}

/// A protocol that the intake carries.
pub trait Routed: Protocol + Sized {
    /// Makes a request of it.
    const REQUEST: fn(Self, ReplyTo<Self::Reply>) -> Request;
}

impl Routed for memory::Read {
    const REQUEST: fn(Self, ReplyTo<Self::Reply>) -> Request = Request::MemoryRead;
}

impl Routed for memory::Change {
    const REQUEST: fn(Self, ReplyTo<Self::Reply>) -> Request = Request::MemoryChange;
}

impl Routed for brain::Read {
    const REQUEST: fn(Self, ReplyTo<Self::Reply>) -> Request = Request::BrainRead;
}

impl Routed for brain::Change {
    const REQUEST: fn(Self, ReplyTo<Self::Reply>) -> Request = Request::BrainChange;
}
