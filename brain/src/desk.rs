//! The batches that the brain is working on, and how much of each is durable.
//!
//! After a crash, RAM is discarded and each batch goes on from its last durable input, so nothing
//! that was accepted is lost or counted twice.

use std::sync::Arc;

use deja_memory::{Batch, CommitId};
use deja_model::{Action, Intent, Outcome, Verdict};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::{Feed, Handled, Lane, Unavailable};

/// An input that was alone in hand for this many crashes is refused.
const MAX_STRIKES: u8 = 3;

pub(crate) fn is_lone_query(batch: &Batch) -> bool {
    matches!(batch.inputs(), [input] if matches!(input.intent, Intent::Query(_)))
}

type Sender = (oneshot::Sender<Handled>, OwnedSemaphorePermit);

pub(crate) struct Job {
    pub(crate) lane: Lane,
    pub(crate) batch: Arc<Batch>,
    /// One for each input that has been taken in.
    pub(crate) outcomes: Vec<Outcome>,
    /// How many of those are durable.
    durable: usize,
    pub(crate) scouted: usize,
    /// Whether it is a query whose answer need not wait for a commit.
    pub(crate) shows_only_durable: bool,
    /// Whether the brain is on it right now.
    pub(crate) is_in_hand: bool,
    /// Crashes since its last durable input.
    strikes: u8,
    /// After a crash its inputs go one to a commit, so that the guilty one can be told.
    pub(crate) is_suspect: bool,
    /// Whether its sender would wait out a full disk.
    pub(crate) is_patient: bool,
    /// For deja's own inputs, the entry of each in the inbox.
    pub(crate) own: Vec<u64>,
    /// Who waits for it, and the room that it takes. deja's own inputs have neither.
    sender: Option<Sender>,
}

impl Job {
    pub(crate) fn new(lane: Lane, batch: Batch, sender: Option<Sender>) -> Self {
        let (outcomes, batch) = (Vec::with_capacity(batch.inputs().len()), Arc::new(batch));
        Self {
            lane,
            batch,
            outcomes,
            durable: 0,
            scouted: 0,
            shows_only_durable: false,
            is_in_hand: false,
            strikes: 0,
            is_suspect: false,
            is_patient: true,
            own: Vec::new(),
            sender,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.outcomes.len() == self.batch.inputs().len()
    }

    fn answer(self, feed: &Feed) {
        let Self { batch, outcomes, sender, .. } = self;
        feed.add(&batch, &outcomes);
        drop(sender.map(|(reply, _room)| reply.send(Handled { batch, outcomes })));
    }

    /// Whether its next input has crashed the brain too often to be tried again.
    pub(crate) fn is_poisoned(&self) -> bool {
        self.strikes >= MAX_STRIKES && self.outcomes.len() == self.durable
    }
}

#[derive(Default)]
pub(crate) struct Desk {
    pub(crate) jobs: Vec<Job>,
    /// The commit that is being written, which will hold every outcome so far.
    pub(crate) committing: Option<CommitId>,
}

impl Desk {
    /// Brings the jobs in line with a memory that has just recovered up to `committed`.
    pub(crate) fn recover(&mut self, committed: CommitId) {
        // A commit that reported failure may have reached the disk all the same.
        if self.committing.take().is_some_and(|attempted| attempted <= committed) {
            self.mark_durable();
        }
        for job in &mut self.jobs {
            job.outcomes.truncate(job.durable);
            (job.scouted, job.is_in_hand) = (0, false);
        }
    }

    pub(crate) fn blame(&mut self) {
        let was_committing = self.committing.is_some();
        let is_involved =
            |job: &&mut Job| job.is_in_hand || (was_committing && job.outcomes.len() > job.durable);
        for job in self.jobs.iter_mut().filter(is_involved) {
            (job.strikes, job.is_suspect, job.is_in_hand) =
                (job.strikes.saturating_add(1), true, false);
        }
    }

    /// Refuses the rest of each batch whose sender would not wait for room on the disk.
    pub(crate) fn turn_away_writes(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| !job.is_patient && !is_lone_query(&job.batch))
        {
            job.outcomes.resize(
                job.batch.inputs().len(),
                Outcome::Refused(Unavailable::DiskFull.to_string()),
            );
        }
    }

    /// Whether someone is waiting for a commit.
    pub(crate) fn has_finished_job(&self) -> bool {
        self.jobs
            .iter()
            .any(|job| job.is_done() || (job.is_suspect && job.outcomes.len() > job.durable))
    }

    /// Marks every outcome so far as durable.
    pub(crate) fn mark_durable(&mut self) {
        self.committing = None;
        let mut tally = Tally::default();
        for job in self.jobs.iter_mut().filter(|job| job.outcomes.len() > job.durable) {
            job.outcomes[job.durable..].iter().for_each(|outcome| tally.count(outcome));
            (job.durable, job.strikes) = (job.outcomes.len(), 0);
        }
        tally.publish();
    }

    /// Answers the jobs that are complete. Call it only when all that they show is durable.
    pub(crate) fn answer(&mut self, feed: &Feed) {
        self.jobs.extract_if(.., |job| job.is_done()).for_each(|job| job.answer(feed));
    }

    /// Answers one complete job, which may be ahead of the commit if it shows only what is durable.
    pub(crate) fn answer_one(&mut self, index: usize, feed: &Feed) {
        let (job, mut tally) = (self.jobs.remove(index), Tally::default());
        job.outcomes[job.durable..].iter().for_each(|outcome| tally.count(outcome));
        tally.publish();
        job.answer(feed);
    }
}

/// Counted here and published once a commit, which keeps metrics off the path of each input.
#[derive(Default)]
struct Tally {
    verdicts: [u64; Verdict::ALL.len()],
    actions: [u64; Action::ALL.len()],
    queries: u64,
}

impl Tally {
    fn count(&mut self, outcome: &Outcome) {
        if let Outcome::Decided(decision) = outcome {
            *decision
                .verdict
                .map_or(&mut self.queries, |verdict| &mut self.verdicts[verdict as usize]) += 1;
            self.actions[decision.action as usize] += 1;
        }
    }

    fn publish(&self) {
        for (verdict, count) in
            Verdict::ALL.into_iter().zip(self.verdicts).filter(|&(_, count)| count > 0)
        {
            metrics::counter!("deja_verdicts_total", "verdict" => verdict.as_str())
                .increment(count);
        }
        for (action, count) in
            Action::ALL.into_iter().zip(self.actions).filter(|&(_, count)| count > 0)
        {
            metrics::counter!("deja_actions_total", "action" => action.as_str()).increment(count);
        }
        metrics::counter!("deja_queries_total").increment(self.queries);
    }
}
