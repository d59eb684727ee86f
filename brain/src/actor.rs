//! The brain's cycle: perceive, recall, act, and consolidate when idle.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use deja_memory::{
    Batch, DaemonHandle, Embedder, Gone, Observe, Observed, Pause, Perception, timed,
};
use deja_model::Timestamp;
use foldhash::HashSet;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::attention::Attention;
use crate::desk::{Desk, Job, is_lone_query};
use crate::intake::{Arrival, MemoryRequest, Reply, Request};
use crate::shelf::Stored;
use crate::{Act, BrainSettings, Busy, Conduct, Dispatch, Intake, Mind};

/// With nothing to do for this long, the brain consolidates.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// What one batch gets before the others have their turn: a few milliseconds either way.
const SLICE_INPUTS: usize = 2048;
const SLICE_RECALLS: usize = 4;
/// While queries are coming, it gets this many times less, since each waits out several slices.
const HASTE: usize = 4;
/// Memories whose missing vectors are made in one slice of idle time.
const SLICE_BACKLOG: usize = 16;

/// Where time comes from.
#[derive(Clone)]
pub enum Clock {
    /// From this function. The brain also consolidates whenever it is idle.
    Wall(Arc<dyn Fn() -> Timestamp + Send + Sync>),
    /// The same, but nothing is set off: for one command on a stopped daemon's store.
    Quiet(Arc<dyn Fn() -> Timestamp + Send + Sync>),
    /// From the inputs alone, so that a replay gives the same decisions every time.
    Input,
}

impl Clock {
    fn now(&self) -> Option<Timestamp> {
        match self {
            Self::Wall(now) | Self::Quiet(now) => Some(now()),
            Self::Input => None,
        }
    }
}

/// What a brain is made from. All of it but the daemon outlives a restart.
#[derive(Clone)]
pub struct BrainParts {
    /// Its settings.
    pub settings: BrainSettings,
    /// Where its work comes from.
    pub intake: Intake,
    /// The memory daemon.
    pub daemon: DaemonHandle,
    /// The embedder that the daemon uses.
    pub embedder: Embedder,
    /// Its rules, actions and agents.
    pub conduct: Conduct,
    /// Takes each effect once it is durable, and must not block. Never called on the input's clock.
    pub dispatch: Arc<dyn Fn(Dispatch) + Send + Sync>,
    /// Its time.
    pub clock: Clock,
    /// Whether to checkpoint on stopping. A throwaway store has no next start.
    pub checkpoints_at_end: bool,
    /// Whether the disk is full. It then answers queries, and changes and sets off nothing.
    pub is_read_only: bool,
}

/// The brain actor. It stops by itself once its intake is closed and drained.
pub struct Brain;

/// The brain's only message, which it sends itself.
pub struct Turn;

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
    /// When the last commit was, unless consolidation has changed things since.
    committed_at: Option<Instant>,
    /// When the last lone query came.
    asked_at: Option<Instant>,
}

impl Actor for Brain {
    type Msg = Turn;
    type State = Cycle;
    type Arguments = BrainParts;

    async fn pre_start(
        &self,
        myself: ActorRef<Turn>,
        parts: BrainParts,
    ) -> Result<Cycle, ActorProcessingErr> {
        let (stored, (_, shelf_bytes), now, committed) = parts
            .daemon
            .ask(|memory| {
                Ok((memory.shelved()?, memory.shelf_room(), memory.now(), memory.committed()))
            })
            .await?;
        let (stored, wall) = (Stored(stored), parts.clock.now());
        let attention = Attention::load(parts.settings.clone(), &stored, shelf_bytes / 2)?;
        let mind = Mind {
            act: Act::load(
                &parts.conduct,
                attention,
                &stored,
                shelf_bytes / 2,
                wall.unwrap_or(now),
                matches!(parts.clock, Clock::Wall(_)),
            )?,
        };
        let mut desk = Arc::clone(&parts.intake.0.desk).lock_owned().await;
        desk.recover(committed);
        myself.send_message(Turn)?;
        Ok(Cycle {
            parts,
            mind,
            desk,
            replies: Vec::new(),
            at_commit: Vec::new(),
            has_backlog: false,
            idle_at: Instant::now(),
            committed_at: None,
            asked_at: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Turn>,
        _: Turn,
        cycle: &mut Cycle,
    ) -> Result<(), ActorProcessingErr> {
        // Read first: whatever arrived before the close is then surely taken in this turn.
        let is_closing = cycle.parts.intake.is_closed();
        let is_busy = cycle.turn().await?;
        // What has a position will be read again from there, so it need not hold up the end.
        if is_closing
            && (cycle.parts.is_read_only
                || cycle.desk.jobs.iter().all(|job| job.batch.stream.is_some()))
        {
            cycle.close().await?;
            myself.stop(None);
            return Ok(());
        }
        if !is_busy {
            cycle.rest().await?;
        }
        Ok(myself.send_message(Turn)?)
    }
}

impl Cycle {
    /// Gives every lane a slice, commits if anyone waits for that, and says whether work got done.
    async fn turn(&mut self) -> Result<bool, Gone> {
        let now = self.parts.clock.now().filter(|_| self.is_live());
        now.inspect(|&now| self.mind.act.advance(now));
        let mut is_busy = self.admit().await?;
        if self.parts.is_read_only {
            self.desk.turn_away_writes();
        }
        let mut lanes = HashSet::default();
        for index in 0..self.desk.jobs.len() {
            let job = &self.desk.jobs[index];
            if lanes.insert(job.lane) && (!self.parts.is_read_only || is_lone_query(&job.batch)) {
                is_busy |= self.work_on(index).await?;
            }
        }
        let is_due = now.is_some_and(|now| self.mind.act.next_due().is_some_and(|due| due <= now))
            && !self.has_own_job();
        let is_awaited = !self.replies.is_empty() || !self.at_commit.is_empty() || is_due;
        if !is_awaited && self.desk.has_finished_job() && self.can_answer_early() {
            self.desk.mark_durable();
            self.desk.answer(self.parts.intake.feed());
        } else if is_awaited || self.desk.has_finished_job() {
            is_busy |= self.commit().await?;
        }
        self.parts.intake.0.progress.fetch_add(is_busy.into(), Ordering::Relaxed);
        Ok(is_busy)
    }

    /// A query shows only what is durable already, so its own record can go with the next commit.
    fn can_answer_early(&self) -> bool {
        self.is_live()
            && self.desk.has_only_queried()
            && self.committed_at.is_some_and(|at| at.elapsed() < IDLE_AFTER)
    }

    fn haste(&self) -> usize {
        if self.asked_at.is_some_and(|at| at.elapsed() < IDLE_AFTER) { HASTE } else { 1 }
    }

    /// Perceive, recall, act: one slice of one batch.
    async fn work_on(&mut self, index: usize) -> Result<bool, Gone> {
        let before = self.desk.jobs[index].outcomes.len();
        self.desk.jobs[index].is_in_hand = true;
        for _ in 0..SLICE_RECALLS / self.haste() {
            let Observed { perceptions, pause, scouted } = self.perceive_and_recall(index).await?;
            let job = &mut self.desk.jobs[index];
            job.scouted = scouted;
            self.parts.intake.note(if matches!(pause, Some(Pause::Context | Pause::Vector)) {
                Busy::Recall
            } else {
                Busy::Perceive
            });
            timed("act", || {
                for (nth, perception) in (job.outcomes.len()..).zip(perceptions) {
                    job.outcomes.push(self.mind.act(
                        &job.batch.inputs()[nth],
                        perception,
                        job.own.get(nth).copied(),
                    ));
                }
            });
            match pause {
                Some(Pause::Context) => {}
                Some(Pause::Tick) => self.consolidate(false).await?,
                Some(Pause::Commit) => self.commit_keeping_jobs().await?,
                Some(Pause::Vector) => {
                    self.desk.jobs[index].is_in_hand = false;
                    return Ok(self.desk.jobs[index].outcomes.len() > before);
                }
                None => break,
            }
        }
        self.desk.jobs[index].is_in_hand = false;
        Ok(true)
    }

    /// Sends the batch's next inputs to the memory, with working memory as their context.
    async fn perceive_and_recall(&mut self, index: usize) -> Result<Observed, Gone> {
        let slice = SLICE_INPUTS / self.haste();
        let job = &mut self.desk.jobs[index];
        let (batch, start) = (Arc::clone(&job.batch), job.outcomes.len());
        if job.is_poisoned() {
            let refusal = Perception::Refused(
                "this input crashed deja three times; please report it".to_owned(),
            );
            let skipped = self.parts.daemon.ask(move |memory| {
                memory.advance_stream(&batch, start + 1);
                Ok(())
            });
            skipped.await?;
            return Ok(Observed { perceptions: vec![refusal], pause: None, scouted: 0 });
        }
        let end = batch.inputs().len().min(start + if job.is_suspect { 1 } else { slice });
        let context = batch
            .inputs()
            .get(start)
            .map(|input| self.mind.context(&input.scope))
            .unwrap_or_default();
        let is_read_only = self.parts.is_read_only;
        let request = Observe {
            batch,
            range: start..end,
            scouted: job.scouted,
            context,
            now: self.parts.clock.now(),
        };
        let observe = move |memory: &mut deja_memory::Memory| {
            // Under constant load there is no idle time to leave the backlog to.
            if memory.defers() && request.now.is_some() && !is_read_only {
                memory.embed_backlog(SLICE_BACKLOG)?;
            }
            timed("perceive", || memory.observe(&request))
        };
        self.parts.daemon.ask(observe).await
    }

    /// Hands what has left working memory to the memory, for one slice of consolidation.
    async fn consolidate(&mut self, is_idle: bool) -> Result<(), Gone> {
        let now = self.parts.clock.now();
        self.committed_at = None;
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
    async fn rest(&mut self) -> Result<(), Gone> {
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
            () = self.parts.embedder.progress() => {
                self.parts.intake.0.progress.fetch_add(1, Ordering::Relaxed);
            }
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

    /// Moves new batches onto the desk, queries first, and serves the requests.
    async fn admit(&mut self) -> Result<bool, Gone> {
        let arrivals = std::mem::take(&mut *self.parts.intake.0.arrivals.lock());
        let (has_arrivals, mut requests) = (!arrivals.is_empty(), Vec::new());
        // Jobs go first, so that none is lost if a request fails.
        for arrival in arrivals {
            match arrival {
                Arrival::Job(job)
                    if is_lone_query(&job.batch)
                        && self.desk.jobs.iter().all(|other| other.lane != job.lane) =>
                {
                    self.asked_at = Some(Instant::now());
                    self.desk.jobs.insert(0, job);
                }
                Arrival::Job(job) => {
                    self.idle_at = Instant::now() + IDLE_AFTER;
                    self.desk.jobs.push(job);
                }
                Arrival::Change(_) if self.parts.is_read_only => {}
                Arrival::Read(request) | Arrival::Change(request) => requests.push(request),
            }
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

    /// The one commit point. Nothing is acknowledged, answered or acted on before it.
    ///
    /// Says whether inputs of deja's own have come due.
    async fn commit(&mut self) -> Result<bool, Gone> {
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

    /// Whether it does things by itself as time passes.
    fn is_live(&self) -> bool {
        matches!(self.parts.clock, Clock::Wall(_)) && !self.parts.is_read_only
    }

    fn has_own_job(&self) -> bool {
        self.desk.jobs.iter().any(|job| !job.own.is_empty())
    }

    async fn commit_keeping_jobs(&mut self) -> Result<(), Gone> {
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
        (self.has_backlog, self.committed_at) = (committed.await?, Some(Instant::now()));
        self.desk.mark_durable();
        Ok(())
    }

    async fn close(&mut self) -> Result<(), Gone> {
        self.commit().await?;
        match self.parts.checkpoints_at_end && !self.parts.is_read_only {
            true => self.parts.daemon.ask(deja_memory::Memory::close).await,
            false => Ok(()),
        }
    }
}
