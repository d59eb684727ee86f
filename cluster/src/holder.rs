//! Serves one partition: its snapshot, then its log in order, and reads once it has caught up.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use deja_brain::{Attempted, Failure, protocol as brain};
use deja_bus::source::{self, Error};
use deja_memory::{IDS_PER_INPUT, Logged, protocol as memory};
use deja_model::{Input, Intent, Outcome, Timestamp};
use deja_service::health::Phase;
use deja_service::protocol::{Change, ChangeReply, Read};
use deja_service::{Runtime, Service, ServiceError, Settings, SharedEmbedder};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::effects::PartitionLog;
use crate::layout::assigned_id;
use crate::lease::{Lease, LogPosition, SnapshotId};
use crate::log::{LoggedEntry, Origin, Payload, RETRY_PAUSE};
use crate::nats::Nats;
use crate::{Partition, snapshots};

/// How often the log is looked at when no wake-up has come.
const POLL_PERIOD: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 32;
const MAX_CRASHES: usize = 3;
/// How long deja's own inputs may hold up the log, and how often they are looked at meanwhile.
const OWN_INPUT_PATIENCE: Duration = Duration::from_secs(10);
const OWN_INPUT_PAUSE: Duration = Duration::from_millis(2);

/// Starts the partition's runtime from its last snapshot.
pub(crate) async fn recover(
    log: &Arc<PartitionLog>,
    settings: &Settings,
    embedder: SharedEmbedder,
) -> Result<Runtime, Error> {
    let folder = settings.data_dir()?;
    if folder.exists() {
        tokio::fs::remove_dir_all(&folder).await?;
    }
    let mut applied = 0;
    if let Some(snapshot) = log.lease.record().await.snapshot {
        snapshots::fetch(&log.nats, &log.partition, snapshot, &folder).await?;
        applied = snapshot.progress.sequence;
    }
    let first = log.nats.next_entry(&log.partition, applied).await?;
    *log.entry_time.lock() = first.map(|entry| entry.time);
    Ok(Runtime::builder(settings.clone()).sharing(embedder).following(log.clone()).start()?)
}

pub(crate) struct Holder<'a> {
    nats: &'a Nats,
    partition: &'a Partition,
    lease: &'a Lease,
    caught_up: &'a CancellationToken,
    entry_time: &'a parking_lot::Mutex<Option<Timestamp>>,
    settings: &'a Settings,
    service: Service,
    /// Locked while an entry is applied, so that a snapshot falls between two.
    progress: Mutex<Progress>,
    next_snapshot: watch::Sender<Instant>,
}

struct Progress {
    applied: LogPosition,
    /// The addresses of those who wait for a snapshot of that.
    waiting: Vec<String>,
}

impl<'a> Holder<'a> {
    pub(crate) async fn new(
        log: &'a PartitionLog,
        settings: &'a Settings,
        service: Service,
    ) -> Self {
        let PartitionLog { nats, partition, lease, caught_up, entry_time } = log;
        let applied = lease.record().await.snapshot.map(|it| it.progress).unwrap_or_default();
        Self {
            nats,
            partition,
            lease,
            caught_up,
            entry_time,
            settings,
            service,
            progress: Mutex::new(Progress { applied, waiting: Vec::new() }),
            next_snapshot: watch::Sender::new(Instant::now() + settings.cluster.snapshot_every.0),
        }
    }

    fn first_input(&self) -> u64 {
        self.nats.layout(&self.partition.tenant).first_input(self.partition)
    }

    /// Has the ids from here on follow from this place in the log.
    async fn number_from(&self, input: u64) -> Result<(), Error> {
        let intake = self.service.intake();
        intake.ask(memory::change::NumberFrom { input }).await?;
        Ok(intake.ask(brain::change::NumberFrom { id: input * IDS_PER_INPUT }).await?)
    }

    /// Serves until `leave`, and then takes a last snapshot.
    pub(crate) async fn serve(&self, leave: &CancellationToken) -> Result<(), Error> {
        self.number_from(self.first_input()).await?;
        tokio::select! {
            failed = self.follow_log() => failed,
            failed = self.answer_reads() => failed,
            left = self.take_snapshots(leave) => left,
        }
    }

    async fn follow_log(&self) -> Result<(), Error> {
        let mut wake_ups = self
            .nats
            .client
            .subscribe(self.nats.wake_channel(self.partition))
            .await?
            .ready_chunks(1024);
        let link = self.service.health().link("log");
        link.set(None);
        let mut backlog;
        loop {
            let sequence = self.progress.lock().await.applied.sequence;
            let next = self.nats.next_entry(self.partition, sequence).await;
            let logged_at = next.iter().flatten().next().map(|it| it.time.millis().cast_unsigned());
            backlog =
                logged_at.map(|it| link.backlog_since(UNIX_EPOCH + Duration::from_millis(it)));
            let problem = match next {
                Ok(Some(LoggedEntry { sequence, entry: Err(reason), .. }))
                    if reason.is_worth_waiting_for() =>
                {
                    Some(format!("entry {sequence} of partition {} {reason}", self.partition))
                }
                Ok(Some(stored)) => self.apply(stored).await.map(|()| None)?,
                Ok(None) => {
                    if !self.caught_up.is_cancelled() {
                        tracing::info!(partition = %self.partition, sequence, "serving a partition");
                    }
                    self.caught_up.cancel();
                    link.set(None);
                    drop(tokio::time::timeout(POLL_PERIOD, wake_ups.next()).await);
                    None
                }
                Err(error) => Some(format!("it cannot be read: {error}")),
            };
            if problem.is_some() && link.problem() != problem {
                tracing::warn!(partition = %self.partition, problem, "the log is held up");
            }
            link.set(problem.clone());
            let is_stuck = problem.is_some() && backlog.is_some();
            self.lease.note(|record| record.is_stuck = is_stuck).await;
            if problem.is_some() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn apply(&self, logged: LoggedEntry) -> Result<(), Error> {
        let LoggedEntry { sequence, time, entry, payload } = logged;
        let Progress { applied, waiting } = &mut *self.progress.lock().await;
        // A worker that has been replaced might have skipped what its successor has trimmed away.
        self.lease.valid().await;
        *self.entry_time.lock() = Some(time);
        match entry.map(|entry| (entry.change, entry.origin)) {
            Err(reason) => self.set_aside(sequence, &reason.to_string(), payload).await?,
            Ok((Payload::Inputs(inputs), origin)) => {
                let outcomes = self.take_in(inputs, time, applied).await?;
                match origin {
                    Origin::Request(address) => self.nats.answer(&address, &outcomes).await?,
                    Origin::Bus(_) => self.publish(outcomes).await?,
                }
            }
            Ok((Payload::Change(change), origin)) => {
                self.take_a_place(applied).await?;
                let reply = match self.make(*change).await? {
                    Some(reply) => reply,
                    None => {
                        let reason = "crashed deja each time that it was applied";
                        self.set_aside(sequence, reason, payload).await?;
                        Err(ServiceError::Refused(format!("this change {reason}")))
                    }
                };
                if let Origin::Request(address) = origin {
                    self.nats.answer(&address, &reply).await?;
                }
            }
            Ok((Payload::Settle { cause, result }, _)) => {
                self.take_a_place(applied).await?;
                self.settle(cause, result).await?;
            }
            Ok((Payload::Snapshot, Origin::Request(address))) => {
                waiting.push(address);
                self.snapshot_within(Duration::ZERO);
            }
            Ok((Payload::Snapshot, Origin::Bus(_))) => {}
        }
        applied.sequence = sequence;
        Ok(())
    }

    /// Gives an entry that is no input a number too, for the ids of what follows from it.
    async fn take_a_place(&self, applied: &mut LogPosition) -> Result<(), Error> {
        if !self.caught_up.is_cancelled() {
            // The brain may answer one more question by the time of the entry before.
            self.service.intake().ask(brain::read::HasDueInput).await?;
        }
        // What it is about may follow from a timer or a result.
        self.await_own_inputs().await?;
        applied.inputs += 1;
        self.number_from(self.first_input() + applied.inputs - 1).await
    }

    /// Lets what deja sends itself fall at the same place whenever the log is applied.
    async fn await_own_inputs(&self) -> Result<(), Error> {
        let started = Instant::now();
        while self.service.intake().ask(brain::read::HasDueInput).await?
            && started.elapsed() < OWN_INPUT_PATIENCE
        {
            tokio::time::sleep(OWN_INPUT_PAUSE).await;
        }
        Ok(())
    }

    async fn settle(&self, cause: u64, result: Result<Attempted, Failure>) -> Result<(), Error> {
        let intake = self.service.intake();
        if let Some(id) = intake.ask(brain::read::EffectOf { cause }).await? {
            intake.ask(brain::change::Settle { id, result }).await?;
        }
        self.await_own_inputs().await
    }

    /// The answer to a change, or none if it keeps crashing the actors.
    async fn make(
        &self,
        mut change: Change,
    ) -> Result<Option<Result<ChangeReply, ServiceError>>, Error> {
        match &mut change {
            // An action that a timer set off has another id when it is made again.
            Change::Approve { id, revision: Some(shown), .. } if !self.caught_up.is_cancelled() => {
                let waiting = self.service.activity().await?.approvals;
                *id = waiting.iter().find(|it| it.revision == *shown).map_or(*id, |it| it.id);
            }
            // What these delete stays in the log and the last snapshot until the next one.
            Change::Forget { is_dry: false, .. } | Change::Apply { .. } => {
                self.snapshot_within(self.settings.memory.erase_after.0);
            }
            _ => {}
        }
        for _ in 0..MAX_CRASHES {
            let is_up = |phase: &Phase| matches!(phase, Phase::Running | Phase::DiskFull);
            self.service.health().wait_until(is_up).await?;
            match self.service.change(change.clone()).await {
                Err(ServiceError::Unavailable(_)) => tokio::time::sleep(RETRY_PAUSE).await,
                // The fault is this machine's, so another is to try.
                Err(error @ ServiceError::DiskFull) => return Err(error.into()),
                reply => return Ok(Some(reply)),
            }
        }
        Ok(None)
    }

    /// Publishes an entry that no worker can apply as a dead letter, so that the rest can go on.
    async fn set_aside(&self, sequence: u64, reason: &str, payload: Vec<u8>) -> Result<(), Error> {
        let detail = format!("entry {sequence} of the log {reason}");
        tracing::error!(partition = %self.partition, "{detail}; it is set aside as a dead letter");
        metrics::counter!("deja_dead_letters_total").increment(1);
        let mut headers = async_nats::HeaderMap::new();
        headers.insert("Deja-Detail", detail);
        let subject = format!("{}.dead.{}", self.settings.nats.prefix, self.partition);
        let start = payload[..payload.len().min(self.nats.max_payload())].to_vec();
        Ok(self.nats.client.publish_with_headers(subject, headers, start.into()).await?)
    }

    async fn take_in(
        &self,
        mut inputs: Vec<Input>,
        time: Timestamp,
        progress: &mut LogPosition,
    ) -> Result<Vec<Outcome>, Error> {
        let first = self.first_input() + progress.inputs;
        for (number, input) in (first..)
            .zip(&mut inputs)
            .filter(|(_, input)| !matches!(input.intent, Intent::Feedback(_)))
        {
            input.id.get_or_insert_with(|| assigned_id(number));
        }
        progress.inputs += inputs.len() as u64;
        Ok(self.service.observe_logged(inputs, Some(Logged { first, time })).await?)
    }

    async fn publish(&self, outcomes: Vec<Outcome>) -> Result<(), Error> {
        let prefix = &self.settings.nats.prefix;
        let mut decisions = Vec::with_capacity(outcomes.len());
        for outcome in outcomes {
            match outcome {
                Outcome::Decided(decision) => decisions.push(decision),
                Outcome::Accepted(_) => {}
                Outcome::Refused(detail) => {
                    metrics::counter!("deja_refused_total", "via" => "nats").increment(1);
                    let letter = serde_json::json!({"detail": detail, "refused": 1}).to_string();
                    self.nats
                        .client
                        .publish(format!("{prefix}.dead.{}", self.partition), letter.into())
                        .await?;
                }
            }
        }
        source::nats::publish_decisions(prefix, &self.nats.client, decisions).await
    }

    async fn answer_reads(&self) -> Result<(), Error> {
        self.caught_up.cancelled().await;
        let reads = self
            .nats
            .client
            .subscribe(self.nats.channel(format!("ask.{}", self.partition)))
            .await?;
        let answer = async |message: async_nats::Message| {
            let read = serde_json::from_slice::<Read>(&message.payload);
            if let (Ok(read), Some(address)) = (read, message.reply) {
                let reply = self.service.read(read).await;
                self.lease.valid().await;
                drop(self.nats.answer(&address, &reply).await);
            }
        };
        reads.for_each_concurrent(READS_AT_ONCE, |message| answer(message).boxed()).await;
        Err("the connection to NATS was closed".into())
    }

    fn snapshot_within(&self, wait: Duration) {
        self.next_snapshot.send_modify(|due| *due = (Instant::now() + wait).min(*due));
    }

    async fn await_snapshot_time(&self) {
        let mut times = self.next_snapshot.subscribe();
        loop {
            let due = *times.borrow_and_update();
            if tokio::time::timeout_at(due, times.changed()).await.is_err() {
                return;
            }
        }
    }

    async fn take_snapshots(&self, leave: &CancellationToken) -> Result<(), Error> {
        let mut saved = None;
        for number in 0.. {
            let is_leaving = leave.run_until_cancelled(self.await_snapshot_time()).await.is_none();
            let mut progress = self.progress.lock().await;
            self.next_snapshot
                .send_replace(Instant::now() + self.settings.cluster.snapshot_every.0);
            let committed = self.service.intake().ask(memory::read::Vitals).await?.committed;
            let state = Some((progress.applied, committed));
            if state != saved {
                let id =
                    SnapshotId { serial: (self.lease.fence, number), progress: progress.applied };
                let snapshot = self.service.snapshot().await?;
                let waiting = std::mem::take(&mut progress.waiting);
                drop(progress);
                let result = snapshots::save(self.nats, self.partition, self.lease, id, snapshot);
                let result = result.await.map_err(|error| error.to_string());
                match &result {
                    Ok(()) => saved = state,
                    Err(error) => {
                        tracing::warn!(partition = %self.partition, error, "cannot save a snapshot; the log still holds everything")
                    }
                }
                for address in waiting {
                    self.nats.answer(&address, &result).await?;
                }
            }
            if is_leaving {
                break;
            }
        }
        Ok(())
    }
}
