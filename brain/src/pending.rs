//! The batches that the brain is working on, and how much of each is durable.
//!
//! After a crash, RAM is discarded and each batch goes on from its last durable input, so nothing
//! that was accepted is lost or counted twice.

use std::ops::Range;
use std::sync::Arc;

use deja_memory::Batch;
use deja_model::{Action, Input, Intent, Outcome, Verdict};
use deja_store::CommitId;
use foldhash::HashSet;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::{Feed, Handled, Lane, Unavailable};

/// An input that was worked on alone for this many crashes is refused.
const MAX_STRIKES: u8 = 3;

pub(crate) fn is_lone_query(batch: &Batch) -> bool {
    matches!(batch.inputs(), [input] if matches!(input.intent, Intent::Query(_)))
}

type Sender = (oneshot::Sender<Handled>, OwnedSemaphorePermit);

pub(crate) struct Job {
    lane: Lane,
    pub(crate) batch: Arc<Batch>,
    /// One for each input that has been taken in.
    outcomes: Vec<Outcome>,
    /// How many of those are durable.
    durable: usize,
    /// How far into the batch the embedder has been given work.
    pub(crate) prefetched: usize,
    /// Whether the memory has found it to have too much new text for the model.
    pub(crate) is_flood: bool,
    /// Whether it is a query whose answer need not wait for a commit.
    pub(crate) shows_only_durable: bool,
    /// Crashes since its last durable input.
    strikes: u8,
    /// After a crash its inputs go one to a commit, so that the guilty one can be told.
    is_suspect: bool,
    /// Whether its sender would wait out a full disk.
    pub(crate) is_patient: bool,
    was_turned_away: bool,
    /// For deja's own inputs, the entry of each in the inbox.
    own: Vec<u64>,
    /// Who waits for it, and the room that it takes. deja's own inputs have neither.
    sender: Option<Sender>,
}

impl Job {
    pub(crate) fn new(lane: Lane, batch: Batch, sender: Option<Sender>) -> Self {
        let outcomes = Vec::with_capacity(batch.inputs().len());
        Self {
            lane,
            batch: Arc::new(batch),
            outcomes,
            durable: 0,
            prefetched: 0,
            is_flood: false,
            shows_only_durable: false,
            strikes: 0,
            is_suspect: false,
            is_patient: true,
            was_turned_away: false,
            own: Vec::new(),
            sender,
        }
    }

    /// deja's own inputs, each with its entry in the inbox.
    pub(crate) fn of_own(lane: Lane, inputs: Vec<(u64, Input)>) -> Self {
        let (own, inputs) = inputs.into_iter().unzip();
        Self { own, ..Self::new(lane, Batch::new(inputs), None) }
    }

    /// The next inputs to take in.
    pub(crate) fn next_slice(&self, most: usize) -> Range<usize> {
        let start = self.outcomes.len();
        start..self.batch.inputs().len().min(start + if self.is_suspect { 1 } else { most })
    }

    /// The inbox entry of the next input, if deja sent it itself.
    pub(crate) fn next_own(&self) -> Option<u64> {
        self.own.get(self.outcomes.len()).copied()
    }

    pub(crate) fn push(&mut self, outcome: Outcome) {
        self.outcomes.push(outcome);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.outcomes.len() == self.batch.inputs().len()
    }

    fn answer(self, feed: &Feed) {
        let Self { batch, outcomes, sender, was_turned_away, .. } = self;
        feed.add(&batch, &outcomes);
        drop(sender.map(|(reply, _room)| reply.send(Handled { batch, outcomes, was_turned_away })));
    }

    /// Whether its next input has crashed the brain too often to be tried again.
    pub(crate) fn is_poisoned(&self) -> bool {
        self.strikes >= MAX_STRIKES && self.outcomes.len() == self.durable
    }
}

#[derive(Default)]
pub(crate) struct PendingBatches {
    jobs: Vec<Job>,
    /// The job whose inputs are being taken in right now, which a crash is blamed on.
    current: Option<JobId>,
    /// The commit that is being written, which will hold every outcome so far.
    committing: Option<CommitId>,
}

/// A job's place. It holds until jobs are answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct JobId(usize);

impl std::ops::Index<JobId> for PendingBatches {
    type Output = Job;

    fn index(&self, id: JobId) -> &Job {
        &self.jobs[id.0]
    }
}

impl std::ops::IndexMut<JobId> for PendingBatches {
    fn index_mut(&mut self, id: JobId) -> &mut Job {
        &mut self.jobs[id.0]
    }
}

impl PendingBatches {
    /// Returns the place of the first of them.
    pub(crate) fn add(&mut self, jobs: Vec<Job>) -> JobId {
        let first = JobId(self.jobs.len());
        self.jobs.extend(jobs);
        first
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The jobs that can go on: the first of each lane.
    pub(crate) fn ready(&self, only_queries: bool) -> Vec<JobId> {
        let mut lanes = HashSet::default();
        let firsts = self.jobs.iter().enumerate().filter(|(_, job)| lanes.insert(job.lane));
        let allowed = firsts.filter(|(_, job)| !only_queries || is_lone_query(&job.batch));
        allowed.map(|(index, _)| JobId(index)).collect()
    }

    /// Whether each has a position, from which it would be read again.
    pub(crate) fn can_be_read_again(&self) -> bool {
        self.jobs.iter().all(|job| job.batch.stream.is_some())
    }

    pub(crate) fn has_own_job(&self) -> bool {
        self.jobs.iter().any(|job| !job.own.is_empty())
    }

    pub(crate) fn set_current(&mut self, job: Option<JobId>) {
        self.current = job;
    }

    pub(crate) fn start_commit(&mut self, commit: CommitId) {
        self.committing = Some(commit);
    }

    /// Brings the jobs in line with a memory that has just recovered up to `committed`.
    pub(crate) fn recover(&mut self, committed: CommitId) {
        // A commit that reported failure may have reached the disk all the same.
        if self.committing.take().is_some_and(|attempted| attempted <= committed) {
            self.mark_durable();
        }
        for job in &mut self.jobs {
            job.outcomes.truncate(job.durable);
            job.prefetched = 0;
        }
        self.current = None;
    }

    pub(crate) fn blame(&mut self) {
        let was_committing = self.committing.is_some();
        let current = self.current.take();
        for (index, job) in self.jobs.iter_mut().enumerate() {
            if current == Some(JobId(index)) || (was_committing && job.outcomes.len() > job.durable)
            {
                job.strikes = job.strikes.saturating_add(1);
                job.is_suspect = true;
            }
        }
    }

    /// Refuses the rest of each batch whose sender would not wait for room on the disk.
    pub(crate) fn turn_away_writes(&mut self) {
        for job in self.jobs.iter_mut().filter(|job| !job.is_patient && !is_lone_query(&job.batch))
        {
            job.was_turned_away |= job.outcomes.is_empty();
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
    pub(crate) fn answer_one(&mut self, id: JobId, feed: &Feed) {
        let job = self.jobs.remove(id.0);
        let mut tally = Tally::default();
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
