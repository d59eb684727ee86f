//! Someone is waiting for each lone query, so the other lanes pause until it is answered.
//!
//! The pause also leaves a core free to embed the query.

use deja_memory::DaemonStopped;
use tokio::time::Instant;

use super::{Cycle, IDLE_AFTER, Progress};

/// While queries are coming, slices are this many times shorter, since each query waits one out.
const SLICE_DIVISOR: usize = 4;
/// However many queries come, the other lanes get one part of the time to this many of theirs.
const QUERIES_SHARE: u32 = 3;

/// Shares the brain's time between queries and the rest.
#[derive(Default)]
pub(super) struct Pace {
    /// When the other lanes will have had their share since the last queries.
    others_until: Option<Instant>,
}

impl Pace {
    /// The size of a slice, given its `usual` one.
    pub(super) fn shorten(&self, usual: usize) -> usize {
        let are_queries_coming = self.others_until.is_some_and(|at| at.elapsed() < IDLE_AFTER);
        if are_queries_coming { usual / SLICE_DIVISOR } else { usual }
    }
}

impl Cycle {
    pub(super) async fn serve_queries_if_due(&mut self) -> Result<Progress, DaemonStopped> {
        let is_due = self.pace.others_until.is_none_or(|until| until <= Instant::now());
        if is_due { self.serve_queries().await } else { Ok(Progress::None) }
    }

    /// Answers the queries that have come. The other jobs keep their places.
    pub(super) async fn serve_queries(&mut self) -> Result<Progress, DaemonStopped> {
        let queries = self.parts.intake.take_queries();
        let count = queries.len();
        if count == 0 {
            return Ok(Progress::None);
        }
        // They wait among the pending batches, where a restarted brain would find them. Each
        // takes the place of the one before it, once that is answered.
        let query = self.pending.add(queries);
        let started = Instant::now();
        for _ in 0..count {
            while !self.pending[query].is_done() {
                if self.take_slice(query).await? == Progress::None {
                    self.parts.embedder.progress().await;
                }
                self.parts.intake.count_progress();
            }
            if !self.pending[query].shows_only_durable {
                self.make_durable().await?;
            }
            self.pending.answer_one(query, self.parts.intake.feed());
        }
        if self.pending.is_empty() {
            // No other commit is on its way to take the queries' own records along.
            self.make_durable().await?;
        }
        self.pace.others_until = Some(Instant::now() + started.elapsed() / QUERIES_SHARE);
        Ok(Progress::Made)
    }
}
