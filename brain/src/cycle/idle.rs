//! Consolidation, and what else the brain does when no one is waiting.

use deja_memory::{Gone, Pause, timed};
use tokio::time::Instant;

use super::{Cycle, IDLE_AFTER, SLICE_BACKLOG};
use crate::Busy;

impl Cycle {
    /// Hands what has left working memory to the memory, for one slice of consolidation.
    pub(super) async fn consolidate(&mut self, is_idle: bool) -> Result<(), Gone> {
        let now = self.parts.clock.now();
        let episodes = self.mind.consolidate(is_idle);
        if !episodes.is_empty() {
            self.parts.intake.note(Busy::Consolidate);
        }
        let consolidated = self.parts.daemon.ask(move |memory| {
            timed("consolidate", || memory.consolidate(now, &episodes))?;
            // On the input's clock, vectors must not depend on how fast the embedder is.
            memory.embed_backlog(if now.is_some() { SLICE_BACKLOG } else { 0 })?;
            Ok(())
        });
        consolidated.await
    }

    /// Uses idle time, then waits for work or for the embedder.
    pub(super) async fn rest(&mut self) -> Result<(), Gone> {
        let is_idle = self.desk.jobs.is_empty() && self.is_live();
        if is_idle && self.idle_at <= Instant::now() {
            self.idle_at = Instant::now() + IDLE_AFTER;
            self.consolidate(true).await?;
            self.commit().await?;
            return Ok(());
        }
        if is_idle && self.has_backlog && !self.embed_backlog().await? {
            return Ok(());
        }
        let due = self
            .parts
            .clock
            .now()
            .zip(self.mind.act.next_due())
            .filter(|_| self.is_live() && !self.has_own_job());
        let until_due = due.map(|(now, due)| due.since(now).min(IDLE_AFTER));
        tokio::select! {
            biased;
            () = self.parts.intake.0.arrived.notified() => {}
            () = self.parts.embedder.progress() => self.parts.intake.count_progress(),
            () = tokio::time::sleep_until(self.idle_at), if is_idle => {}
            () = tokio::time::sleep(until_due.unwrap_or_default()), if until_due.is_some() => {}
        }
        Ok(())
    }

    /// Makes a slice of the missing vectors, and says whether the rest waits for the embedder.
    async fn embed_backlog(&mut self) -> Result<bool, Gone> {
        self.parts.intake.note(Busy::Consolidate);
        let pause = self.parts.daemon.ask(|memory| memory.embed_backlog(SLICE_BACKLOG)).await?;
        if pause != Some(Pause::Vector) {
            self.commit().await?;
        }
        Ok(pause == Some(Pause::Vector))
    }
}
