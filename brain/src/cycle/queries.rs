//! Someone is waiting for each lone query, so the other lanes stand back until it is answered.
//!
//! Standing back matters as much as going first: it leaves the query's embedding a core.

use deja_memory::Gone;
use tokio::time::Instant;

use super::{Cycle, IDLE_AFTER};

/// While queries are coming, slices are this many times shorter, since each query waits one out.
const HASTE: usize = 4;
/// However many queries come, the other lanes get one part of the time to this many of theirs.
const QUERIES_SHARE: u32 = 3;

/// Shares the brain's time between queries and the rest.
#[derive(Default)]
pub(super) struct Pace {
    /// When the other lanes will have had their share since the last queries.
    others_until: Option<Instant>,
}

impl Pace {
    /// What the size of a slice is divided by.
    pub(super) fn haste(&self) -> usize {
        if self.others_until.is_some_and(|at| at.elapsed() < IDLE_AFTER) { HASTE } else { 1 }
    }
}

impl Cycle {
    pub(super) async fn serve_queries_if_due(&mut self) -> Result<bool, Gone> {
        let is_due = self.pace.others_until.is_none_or(|until| until <= Instant::now());
        Ok(is_due && self.serve_queries().await?)
    }

    /// Answers the queries that have come, and says whether any had. The jobs keep their places.
    pub(super) async fn serve_queries(&mut self) -> Result<bool, Gone> {
        let (queries, first) = (self.parts.intake.take_queries(), self.desk.jobs.len());
        if queries.is_empty() {
            return Ok(false);
        }
        // They wait on the desk, where a restarted brain would find them.
        self.desk.jobs.extend(queries);
        let started = Instant::now();
        while first < self.desk.jobs.len() {
            while !self.desk.jobs[first].is_done() {
                if !self.work_on(first).await? {
                    self.parts.embedder.progress().await;
                }
                self.parts.intake.count_progress();
            }
            if !self.desk.jobs[first].shows_only_durable {
                self.commit_keeping_jobs().await?;
            }
            self.desk.answer_one(first, self.parts.intake.feed());
        }
        if self.desk.jobs.is_empty() {
            // No other commit is on its way to take the queries' own records along.
            self.commit_keeping_jobs().await?;
        }
        self.pace.others_until = Some(Instant::now() + started.elapsed() / QUERIES_SHARE);
        Ok(true)
    }
}
