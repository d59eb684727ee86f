//! The one commit point, and all that waits for it.

use deja_memory::{DaemonMessage, DaemonStopped};
use deja_model::Timestamp;

use super::{Cycle, Progress};
use crate::Stage;
use crate::pending::Job;
use crate::records::Writes;

impl Cycle {
    /// Whether anything waits for a commit. `now` is none unless timers run on the wall clock.
    pub(super) fn is_commit_awaited(&self, now: Option<Timestamp>) -> bool {
        let is_due = now.zip(self.act.next_due()).is_some_and(|(now, due)| due <= now);
        (is_due && !self.pending.has_own_job())
            || !self.replies.is_empty()
            || !self.snapshots.is_empty()
            || self.pending.has_finished_job()
    }

    /// Nothing is acknowledged, answered or acted on before this.
    ///
    /// It has made progress if inputs of deja's own have come due.
    pub(super) async fn commit(&mut self) -> Result<Progress, DaemonStopped> {
        self.make_durable().await?;
        self.pending.answer(self.parts.intake.feed());
        for to in std::mem::take(&mut self.snapshots) {
            self.replies.push(to.hold(self.parts.daemon.call(DaemonMessage::Snapshot).await?));
        }
        self.replies.drain(..).for_each(|reply| reply());
        if !self.is_live() || self.parts.intake.is_closed() {
            return Ok(Progress::None);
        }
        for mut dispatch in self.act.dispatches() {
            dispatch.thread =
                dispatch.situation.decision.incident.and_then(|id| self.incidents.thread(id));
            self.parts.intake.note(Stage::Act);
            (self.parts.dispatch)(dispatch);
        }
        let due = if self.pending.has_own_job() { Vec::new() } else { self.act.due_inputs() };
        if due.is_empty() {
            return Ok(Progress::None);
        }
        self.pending.add(vec![Job::of_own(self.parts.intake.lane(), due)]);
        Ok(Progress::Made)
    }

    /// Commits, and leaves the answering for later.
    pub(super) async fn make_durable(&mut self) -> Result<(), DaemonStopped> {
        if self.parts.is_read_only {
            // What queries change is not worth keeping, and goes when there is room again.
            return Ok(());
        }
        let mut writes = Writes::default();
        self.attention.flush(&mut writes);
        self.incidents.flush(&mut writes);
        self.act.flush(&mut writes);
        let daemon = &self.parts.daemon;
        self.pending.start_commit(daemon.call(|to| DaemonMessage::Stage(writes.0, to)).await?);
        daemon.call(DaemonMessage::Commit).await?;
        self.pending.mark_durable();
        Ok(())
    }

    pub(super) async fn close(&mut self) -> Result<(), DaemonStopped> {
        self.commit().await?;
        if self.parts.checkpoints_at_end && !self.parts.is_read_only {
            self.parts.daemon.call(DaemonMessage::Close).await?;
        }
        Ok(())
    }
}
