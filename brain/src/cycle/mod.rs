//! The brain's cycle: perceive, recall, act, and consolidate when idle.

mod commit;
mod idle;
mod queries;
mod slice;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use deja_memory::Gone;
use foldhash::HashSet;
use ractor::ActorProcessingErr;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::act::Act;
use crate::attention::Attention;
use crate::desk::{Desk, is_lone_query};
use crate::intake::{Arrival, MemoryRequest, Reply, Request};
use crate::shelf::Stored;
use crate::{BrainParts, Clock, Mind};

/// With nothing to do for this long, the brain consolidates.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// Memories whose missing vectors are made in one slice.
const SLICE_BACKLOG: usize = 16;

/// A running brain.
pub struct Cycle {
    parts: BrainParts,
    mind: Mind,
    desk: OwnedMutexGuard<Desk>,
    /// Answers that wait for the next commit.
    replies: Vec<Reply>,
    at_commit: Vec<MemoryRequest>,
    has_backlog: bool,
    /// When the brain will have had no input for long enough to consolidate. Reads do not move it.
    idle_at: Instant,
    pace: queries::Pace,
}

impl Cycle {
    /// Serves the queries, gives every other lane a slice, commits, and rests if it did nothing.
    pub(crate) async fn turn(&mut self) -> Result<ControlFlow<()>, Gone> {
        // Read first: whatever arrived before the close is then surely taken in this turn.
        let is_closing = self.parts.intake.is_closed();
        let now = self.parts.clock.now().filter(|_| self.is_live());
        now.inspect(|&now| self.mind.act.advance(now));

        let mut is_busy = self.admit().await?;
        for index in self.first_of_each_lane() {
            is_busy |= self.serve_queries_if_due().await?;
            is_busy |= self.work_on(index).await?;
        }
        is_busy |= match is_busy && !is_closing {
            true => self.serve_queries_if_due().await?,
            false => self.serve_queries().await?,
        };
        if self.is_commit_awaited(now) {
            is_busy |= self.commit().await?;
        }

        if is_closing && self.can_stop() {
            return self.close().await.map(ControlFlow::Break);
        } else if is_busy {
            self.parts.intake.count_progress();
        } else {
            self.rest().await?;
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Takes up where the last commit left off.
    pub(crate) async fn recover(parts: BrainParts) -> Result<Self, ActorProcessingErr> {
        let shelf = parts.daemon.ask(|memory| {
            Ok((memory.shelved()?, memory.shelf_room(), memory.now(), memory.committed()))
        });
        let (stored, (_, shelf_bytes), stored_time, committed) = shelf.await?;
        let (stored, now) = (Stored(stored), parts.clock.now().unwrap_or(stored_time));
        let attention = Attention::load(parts.settings.clone(), &stored, shelf_bytes / 2)?;
        let is_live = matches!(parts.clock, Clock::Wall(_));
        let act = Act::load(&parts.conduct, attention, &stored, shelf_bytes / 2, now, is_live)?;

        let mut desk = Arc::clone(&parts.intake.0.desk).lock_owned().await;
        desk.recover(committed);
        parts.intake.use_embedder(parts.embedder.clone());
        Ok(Self {
            parts,
            mind: Mind { act },
            desk,
            replies: Vec::new(),
            at_commit: Vec::new(),
            has_backlog: false,
            idle_at: Instant::now(),
            pace: queries::Pace::default(),
        })
    }

    /// Moves new batches onto the desk, and serves the requests.
    async fn admit(&mut self) -> Result<bool, Gone> {
        let arrivals = self.parts.intake.take_arrivals();
        let (has_arrivals, mut requests) = (!arrivals.is_empty(), Vec::new());
        // Jobs go first, so that none is lost if a request fails.
        for arrival in arrivals {
            match arrival {
                Arrival::Job(job) => {
                    self.idle_at = Instant::now() + IDLE_AFTER;
                    self.desk.jobs.push(job);
                }
                Arrival::Change(_) if self.parts.is_read_only => {}
                Arrival::Read(request) | Arrival::Change(request) => requests.push(request),
            }
        }
        if self.parts.is_read_only {
            self.desk.turn_away_writes();
        }
        for request in requests {
            match request {
                Request::OfMemory(work) => {
                    let (reply, erased) = self
                        .parts
                        .daemon
                        .ask(|memory| Ok((work(memory)?, memory.take_erased())))
                        .await?;
                    if !erased.is_empty() {
                        self.mind.act.erase(&erased);
                        self.parts.intake.feed().clear();
                    }
                    self.replies.push(reply);
                }
                Request::OfMind(work) => self.replies.push(work(&mut self.mind)),
                Request::AtCommit(work) => self.at_commit.push(work),
            }
        }
        Ok(has_arrivals)
    }

    /// The jobs that can go on.
    fn first_of_each_lane(&self) -> Vec<usize> {
        let (mut lanes, is_read_only) = (HashSet::default(), self.parts.is_read_only);
        let firsts = self.desk.jobs.iter().enumerate().filter(|(_, job)| lanes.insert(job.lane));
        let allowed = firsts.filter(|(_, job)| !is_read_only || is_lone_query(&job.batch));
        allowed.map(|(index, _)| index).collect()
    }

    /// What has a position will be read again from there, so it need not hold up the end.
    fn can_stop(&self) -> bool {
        self.parts.is_read_only || self.desk.jobs.iter().all(|job| job.batch.stream.is_some())
    }

    /// Whether it does things by itself as time passes.
    fn is_live(&self) -> bool {
        matches!(self.parts.clock, Clock::Wall(_)) && !self.parts.is_read_only
    }

    fn has_own_job(&self) -> bool {
        self.desk.jobs.iter().any(|job| !job.own.is_empty())
    }
}
