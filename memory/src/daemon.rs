//! The actor that owns the [`Memory`].

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;

use crate::{Memory, StoreError};

/// The memory daemon. It handles one message at a time, and fails when its store does, so that its
/// supervisor discards what is in RAM and recovers from what is durable.
pub struct Daemon;

/// A piece of work for the daemon.
pub struct Message(Box<Work>);

type Work = dyn FnOnce(&mut Memory) -> Result<(), StoreError> + Send;

impl Actor for Daemon {
    type Msg = Message;
    type State = Memory;
    type Arguments = Memory;

    async fn pre_start(
        &self,
        _: ActorRef<Message>,
        memory: Memory,
    ) -> Result<Memory, ActorProcessingErr> {
        Ok(memory)
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        work: Message,
        memory: &mut Memory,
    ) -> Result<(), ActorProcessingErr> {
        Ok(work.0(memory)?)
    }
}

/// The daemon failed before it answered. Its supervisor has been told why.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the memory daemon stopped")]
pub struct Gone;

/// The address of a [`Daemon`].
#[derive(Clone)]
pub struct DaemonHandle(pub ActorRef<Message>);

impl DaemonHandle {
    /// Has the daemon do `work`, and waits for the result. The mailbox is unbounded, so a caller
    /// keeps one message in it at a time.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Memory) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Gone> {
        let (reply, answer) = oneshot::channel();
        let message =
            Message(Box::new(move |memory| work(memory).map(|result| drop(reply.send(result)))));
        self.0.send_message(message).map_err(|_| Gone)?;
        answer.await.map_err(|_| Gone)
    }
}
