//! The brain's cycle: perceive, recall, act, and consolidate when idle.

mod commit;
mod idle;
mod queries;
mod requests;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use deja_memory::{
    DaemonMessage, DaemonStopped, IDS_PER_INPUT, Observe, Observed, Pause, Perception, timed,
};
use deja_model::{Intent, Outcome};
use deja_store::Snapshot;
use ractor::ActorProcessingErr;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::act::{Act, Context};
use crate::attention::Attention;
use crate::incidents::Incidents;
use crate::pending::{JobId, PendingBatches};
use crate::records::Records;
use crate::requests::{HeldReply, ReplyTo};
use crate::{BrainParts, Stage, TimeSource};

/// With nothing to do for this long, the brain consolidates.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// When the clock has moved on by more than this, it has jumped or the process was suspended.
const LONGEST_CYCLE: Duration = Duration::from_secs(60);
/// The most inputs, and recalls, in one lane's slice. Either limit takes a few milliseconds.
const SLICE_INPUTS: usize = 2048;
const SLICE_RECALLS: usize = 4;

/// Whether a step got anything done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    None,
    Made,
}

impl std::ops::BitOrAssign for Progress {
    fn bitor_assign(&mut self, other: Self) {
        *self = other.max(*self);
    }
}

/// A running brain.
pub struct Cycle {
    parts: BrainParts,
    pending: OwnedMutexGuard<PendingBatches>,
    attention: Attention,
    incidents: Incidents,
    act: Act,
    /// Answers, and requests for a snapshot, that wait for the next commit.
    replies: Vec<HeldReply>,
    snapshots: Vec<ReplyTo<Snapshot>>,
    /// When the brain will have had no input for long enough to consolidate. Reads do not move it.
    idle_at: Instant,
    pace: queries::Pace,
}

impl Cycle {
    /// Gives each lane a slice, with the queries in between, then commits or rests.
    pub(crate) async fn run_once(&mut self) -> Result<ControlFlow<()>, DaemonStopped> {
        // Read first: whatever arrived before the close is then surely taken in this time.
        let is_closing = self.parts.intake.is_closed();
        let now = self.parts.clock.now().filter(|_| self.is_live());
        if let Some(now) = now {
            if now.since(self.act.now) > LONGEST_CYCLE {
                self.incidents.resume(now);
            }
            self.act.advance(&mut self.attention, now);
            self.act.tell_of_incidents(&mut self.incidents);
        }

        let mut progress = self.admit().await?;
        for job in self.pending.ready(self.parts.is_read_only) {
            progress |= self.serve_queries_if_due().await?;
            progress |= self.take_slice(job).await?;
        }
        progress |= match progress {
            Progress::Made if !is_closing => self.serve_queries_if_due().await?,
            _ => self.serve_queries().await?,
        };
        if self.is_commit_awaited(now) {
            progress |= self.commit().await?;
        }

        if is_closing && (self.parts.is_read_only || self.pending.can_be_read_again()) {
            return self.close().await.map(ControlFlow::Break);
        }
        match progress {
            Progress::Made => self.parts.intake.count_progress(),
            Progress::None => self.rest().await?,
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Perceives, recalls and acts on a batch's next inputs.
    async fn take_slice(&mut self, job: JobId) -> Result<Progress, DaemonStopped> {
        let mut progress = Progress::None;
        for _ in 0..self.pace.shorten(SLICE_RECALLS) {
            self.pending.set_current(Some(job));
            let Observed { perceptions, pause, .. } = self.perceive_and_recall(job).await?;
            if !perceptions.is_empty() {
                progress = Progress::Made;
            }
            timed("act", || perceptions.into_iter().for_each(|it| self.act_on(job, it)));
            self.pending.set_current(None);
            match pause {
                Some(Pause::Context) => {}
                Some(Pause::Tick) => self.consolidate().await?,
                Some(Pause::Commit) => self.make_durable().await?,
                Some(Pause::Vector) => return Ok(progress),
                None => break,
            }
        }
        Ok(Progress::Made)
    }

    /// Sends the memory a slice, with working memory as its context.
    async fn perceive_and_recall(&mut self, id: JobId) -> Result<Observed, DaemonStopped> {
        let job = &mut self.pending[id];
        let batch = Arc::clone(&job.batch);
        let range = job.next_slice(self.pace.shorten(SLICE_INPUTS));
        if job.is_poisoned() {
            self.parts.daemon.call(|to| DaemonMessage::Skip(batch, range.start + 1, to)).await?;
            let reason = "this input crashed deja three times; please report it".to_owned();
            let perceptions = vec![Perception::Refused(reason)];
            return Ok(Observed { perceptions, pause: None, prefetched: 0, is_flood: false });
        }
        let next = batch.inputs().get(range.start);
        let request = Observe {
            context: next
                .map(|it| self.attention.context(&it.scope, self.act.now))
                .unwrap_or_default(),
            batch,
            range,
            prefetched: job.prefetched,
            is_flood: job.is_flood,
            now: self.parts.clock.now(),
            is_read_only: self.parts.is_read_only,
        };
        let observed = self.parts.daemon.call(|to| DaemonMessage::Observe(request, to)).await?;
        job.prefetched = observed.prefetched;
        job.is_flood = observed.is_flood;
        job.shows_only_durable =
            matches!(&observed.perceptions[..], [Perception::Seen(seen)] if seen.is_durable);
        let is_recalling = matches!(observed.pause, Some(Pause::Context | Pause::Vector));
        self.parts.intake.note(if is_recalling { Stage::Recall } else { Stage::Perceive });
        Ok(observed)
    }

    /// Takes the job's next input into working memory, and decides what to do about it.
    fn act_on(&mut self, id: JobId, perception: Perception) {
        let Self { pending, attention, incidents, act, .. } = self;
        let job = &mut pending[id];
        let index = job.next_slice(1).start;
        let input = &job.batch.inputs()[index];
        let own = job.next_own();
        if let Some(logged) = job.batch.logged {
            // Whoever applies the log again gives its effects and incidents the same ids.
            let first_id = (logged.first + index as u64) * IDS_PER_INPUT;
            act.number_from(first_id);
            incidents.number_from(first_id);
        }
        let outcome = match perception {
            Perception::Seen(mut sighting) => {
                let was_told = act.follow_input_clock(incidents, sighting.now);
                let was_in_mind = attention.take_in(input, &sighting, act.now);
                let incident = incidents.take_in(input, &mut sighting, act.now);
                let context = Context { attention, incidents, incident, was_in_mind, own };
                let mut decision = act.decide(input, sighting, context);
                decision.notify |= was_told;
                if let Some(place) = job.batch.published_at(index) {
                    act.published.keep_or_restore(place, &mut decision);
                }
                return job.push(Outcome::Decided(decision));
            }
            Perception::Accepted(receipt, heard) => {
                if let (Intent::Feedback(feedback), None) = (&input.intent, &input.author) {
                    incidents.hear(feedback, &heard, input.time.unwrap_or(act.now));
                }
                Outcome::Accepted(receipt)
            }
            Perception::Refused(reason) => Outcome::Refused(reason),
        };
        own.inspect(|&id| act.discard_own(id));
        job.push(outcome);
    }

    /// Takes up where the last commit left off.
    pub(crate) async fn recover(parts: BrainParts) -> Result<Self, ActorProcessingErr> {
        let recovered = parts.daemon.call(DaemonMessage::Recover).await?;
        let records = Records(recovered.records);
        let now = parts.clock.now().unwrap_or(recovered.now);
        let third = recovered.max_bytes / 3;
        let attention = Attention::load(parts.settings.clone(), &records, third)?;
        let is_live = matches!(parts.clock, TimeSource::Wall(_));
        let incidents =
            Incidents::load(parts.settings.clone(), &records, third, is_live.then_some(now))?;
        let act = Act::load(&parts.config, &records, third, now, is_live)?;

        let mut pending = Arc::clone(&parts.intake.0.pending).lock_owned().await;
        pending.recover(recovered.committed);
        parts.intake.use_embedder(parts.embedder.clone());
        Ok(Self {
            parts,
            pending,
            attention,
            incidents,
            act,
            replies: Vec::new(),
            snapshots: Vec::new(),
            idle_at: Instant::now(),
            pace: queries::Pace::default(),
        })
    }

    /// Whether it does things by itself as time passes.
    fn is_live(&self) -> bool {
        matches!(self.parts.clock, TimeSource::Wall(_)) && !self.parts.is_read_only
    }
}
