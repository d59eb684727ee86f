//! Consolidation, and what else the brain does when no one is waiting.

use deja_memory::{DaemonMessage, DaemonStopped, Upkeep};
use tokio::time::Instant;

use super::{Cycle, IDLE_AFTER};
use crate::Stage;

impl Cycle {
    /// Hands the incidents that are over to the memory, which also does the upkeep that is due.
    pub(super) async fn consolidate(&mut self) -> Result<(), DaemonStopped> {
        let now = self.parts.clock.now();
        self.attention.expire(self.act.now);
        let episodes = self.incidents.take_episodes(self.act.now);
        if !episodes.is_empty() {
            self.parts.intake.note(Stage::Consolidate);
        }
        self.parts.daemon.call(|to| DaemonMessage::Consolidate(now, episodes, to)).await
    }

    /// Uses idle time, then waits for work or for the embedder.
    pub(super) async fn rest(&mut self) -> Result<(), DaemonStopped> {
        let is_idle = self.pending.is_empty() && self.is_live();
        if is_idle && self.idle_at <= Instant::now() {
            self.idle_at = Instant::now() + IDLE_AFTER;
            self.consolidate().await?;
            return self.commit().await.map(drop);
        } else if is_idle {
            let upkeep = self.parts.daemon.call(DaemonMessage::Idle).await?;
            if upkeep != Upkeep::Done {
                self.parts.intake.note(Stage::Consolidate);
            }
            if upkeep == Upkeep::Progressed {
                return self.commit().await.map(drop);
            }
        }
        let now = self.parts.clock.now().filter(|_| self.is_live() && !self.pending.has_own_job());
        let until_due =
            now.zip(self.act.next_due()).map(|(now, due)| due.since(now).min(IDLE_AFTER));
        tokio::select! {
            biased;
            () = self.parts.intake.0.arrived.notified() => {}
            () = self.parts.embedder.progress() => self.parts.intake.count_progress(),
            () = tokio::time::sleep_until(self.idle_at), if is_idle => {}
            () = tokio::time::sleep(until_due.unwrap_or_default()), if until_due.is_some() => {}
        }
        Ok(())
    }
}
