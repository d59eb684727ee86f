//! The one commit point, and all that waits for it.

use deja_memory::{Batch, Gone};
use deja_model::Timestamp;

use super::Cycle;
use crate::Busy;
use crate::desk::Job;

impl Cycle {
    /// `now` is the wall clock's time, if things come due by it.
    pub(super) fn is_commit_awaited(&self, now: Option<Timestamp>) -> bool {
        let is_due = now.zip(self.mind.act.next_due()).is_some_and(|(now, due)| due <= now);
        (is_due && !self.has_own_job())
            || !self.replies.is_empty()
            || !self.at_commit.is_empty()
            || self.desk.has_finished_job()
    }

    /// Nothing is acknowledged, answered or acted on before this.
    ///
    /// Says whether inputs of deja's own have come due.
    pub(super) async fn commit(&mut self) -> Result<bool, Gone> {
        self.commit_keeping_jobs().await?;
        self.desk.answer(self.parts.intake.feed());
        for work in std::mem::take(&mut self.at_commit) {
            self.replies.push(self.parts.daemon.ask(work).await?);
        }
        self.replies.drain(..).for_each(|reply| reply());
        if !self.is_live() || self.parts.intake.is_closed() {
            return Ok(false);
        }
        for dispatch in self.mind.act.dispatches() {
            self.parts.intake.note(Busy::Act);
            (self.parts.dispatch)(dispatch);
        }
        let due = if self.has_own_job() { Vec::new() } else { self.mind.act.due_inputs() };
        let (own, inputs): (Vec<_>, Vec<_>) = due.into_iter().unzip();
        if own.is_empty() {
            return Ok(false);
        }
        let mut job = Job::new(self.parts.intake.lane(), Batch::new(inputs), None);
        job.own = own;
        self.desk.jobs.push(job);
        Ok(true)
    }

    /// Makes everything durable, and leaves the answering for later.
    pub(super) async fn commit_keeping_jobs(&mut self) -> Result<(), Gone> {
        if self.parts.is_read_only {
            // What queries change is not worth keeping, and goes when there is room again.
            return Ok(());
        }
        let writes = self.mind.take_writes();
        let staged = self.parts.daemon.ask(move |memory| {
            writes.0.iter().for_each(|(&key, record)| memory.shelve(key, record.as_deref()));
            Ok(memory.next_commit())
        });
        self.desk.committing = Some(staged.await?);
        let committed =
            self.parts.daemon.ask(|memory| memory.commit().map(|()| memory.has_backlog()));
        self.has_backlog = committed.await?;
        self.desk.mark_durable();
        Ok(())
    }

    pub(super) async fn close(&mut self) -> Result<(), Gone> {
        self.commit().await?;
        match self.parts.checkpoints_at_end && !self.parts.is_read_only {
            true => self.parts.daemon.ask(deja_memory::Memory::close).await,
            false => Ok(()),
        }
    }
}
