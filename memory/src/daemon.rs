//! The actor that owns the [`Memory`].

use std::sync::Arc;

use deja_model::Timestamp;
use deja_store::{CommitId, Snapshot};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot::{self, Sender};

use crate::protocol::{Change, ChangeReply, Read, ReadReply};
use crate::{Batch, BrainRecords, Episode, Erased, Memory, Observe, Observed, Recovered, Upkeep};

/// The memory daemon. It handles one message at a time, and fails when its store does, so that its
/// supervisor discards what is in RAM and recovers from what is durable.
pub struct Daemon;

/// What the brain sends the daemon, each with the place for its answer.
pub enum DaemonMessage {
    /// Hands the brain its own records.
    Recover(Sender<Recovered>),
    /// Takes in inputs: perceives, and recalls for those that are new.
    Observe(Observe, Sender<Observed>),
    /// Moves the stream's position past this many inputs of a batch, to skip one that crashes.
    Skip(Arc<Batch>, usize, Sender<()>),
    /// Answers a question.
    Read(Read, Sender<ReadReply>),
    /// Makes a change, as part of the next commit.
    Change(Change, Sender<(ChangeReply, Erased)>),
    /// Stores these episodes and does the upkeep that is due. The time is the wall clock's, if used.
    Consolidate(Option<Timestamp>, Vec<Episode>, Sender<()>),
    /// Says that the brain has nothing to do.
    Idle(Sender<Upkeep>),
    /// Adds the brain's records to the next commit, and names that commit.
    Stage(BrainRecords, Sender<CommitId>),
    /// Makes every change durable.
    Commit(Sender<()>),
    /// Takes a view of every record as of the last commit.
    Snapshot(Sender<Snapshot>),
    /// Commits and checkpoints, so that the next start has nothing to replay.
    Close(Sender<()>),
}

impl Actor for Daemon {
    type Msg = DaemonMessage;
    type State = Memory;
    type Arguments = Memory;

    async fn pre_start(
        &self,
        _: ActorRef<DaemonMessage>,
        memory: Memory,
    ) -> Result<Memory, ActorProcessingErr> {
        Ok(memory)
    }

    async fn handle(
        &self,
        _: ActorRef<DaemonMessage>,
        message: DaemonMessage,
        memory: &mut Memory,
    ) -> Result<(), ActorProcessingErr> {
        use DaemonMessage as Message;
        // A sender that has gone needs no answer.
        match message {
            Message::Recover(to) => _ = to.send(memory.recovered()?),
            Message::Observe(inputs, to) => _ = to.send(memory.observe_and_keep_up(&inputs)?),
            Message::Skip(batch, done, to) => {
                memory.advance_stream(&batch, done);
                _ = to.send(());
            }
            Message::Read(read, to) => _ = to.send(memory.read(read)?),
            Message::Change(change, to) => _ = to.send(memory.change(change)?),
            Message::Consolidate(now, episodes, to) => {
                crate::timed("consolidate", || memory.consolidate(now, &episodes))?;
                _ = to.send(());
            }
            Message::Idle(to) => _ = to.send(memory.use_idle_time()?),
            Message::Stage(records, to) => _ = to.send(memory.stage(&records)),
            Message::Commit(to) => _ = memory.commit().map(|()| to.send(()))?,
            Message::Snapshot(to) => _ = to.send(memory.snapshot()?),
            Message::Close(to) => _ = memory.close().map(|()| to.send(()))?,
        }
        Ok(())
    }
}

/// The daemon failed before it answered. Its supervisor has been told why.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the memory daemon stopped")]
pub struct DaemonStopped;

/// The address of a [`Daemon`].
#[derive(Clone)]
pub struct DaemonHandle(pub ActorRef<DaemonMessage>);

impl DaemonHandle {
    /// Sends a message and waits for its answer. The mailbox is unbounded, so a caller keeps one
    /// message in it at a time.
    pub async fn call<T>(
        &self,
        message: impl FnOnce(Sender<T>) -> DaemonMessage,
    ) -> Result<T, DaemonStopped> {
        let (to, answer) = oneshot::channel();
        self.0.send_message(message(to)).map_err(|_| DaemonStopped)?;
        answer.await.map_err(|_| DaemonStopped)
    }
}
