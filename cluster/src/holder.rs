//! Serves one partition: its snapshot, then its log in order, and reads once it has caught up.

use std::sync::Arc;
use std::time::Duration;

use deja_brain::protocol as brain;
use deja_bus::source::{self, Error};
use deja_memory::{IDS_PER_INPUT, Logged, protocol as memory};
use deja_model::{Input, Intent, Outcome, Timestamp};
use deja_service::health::Phase;
use deja_service::protocol::{Change, ChangeReply, Read};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::lease::{Lease, LogPosition, SnapshotId};
use crate::log::{LoggedEntry, Origin, Payload, RETRY_PAUSE, Unreadable};
use crate::nats::Nats;
use crate::snapshots;
use crate::{Partition, assigned_id};
use deja_service::SharedEmbedder;
use deja_service::{Runtime, Service, ServiceError, Settings};

/// How often the log is looked at when no wake-up has come.
const POLL_PERIOD: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 32;
const MAX_CRASHES: usize = 3;

/// Starts the partition's runtime from its last snapshot.
pub(crate) async fn recover(
    nats: &Nats,
    partition: &Partition,
    lease: &Arc<Lease>,
    settings: &Settings,
    embedder: SharedEmbedder,
) -> Result<Runtime, Error> {
    let folder = settings.data_dir()?;
    if folder.exists() {
        tokio::fs::remove_dir_all(&folder).await?;
    }
    if let Some(snapshot) = lease.record().await.snapshot {
        snapshots::fetch(nats, partition, snapshot, &folder).await?;
    }
    let lease = Arc::clone(lease);
    let fence = move || {
        let lease = Arc::clone(&lease);
        async move { lease.valid().await }.boxed()
    };
    Ok(Runtime::builder(settings.clone()).sharing(embedder).fenced(Arc::new(fence)).start()?)
}

pub(crate) struct Holder<'a> {
    nats: &'a Nats,
    partition: &'a Partition,
    lease: &'a Lease,
    settings: &'a Settings,
    service: Service,
    /// Locked while an entry is applied, so that a snapshot falls between two.
    progress: Mutex<LogPosition>,
    caught_up: CancellationToken,
}

impl<'a> Holder<'a> {
    pub(crate) async fn new(
        nats: &'a Nats,
        partition: &'a Partition,
        lease: &'a Lease,
        settings: &'a Settings,
        service: Service,
    ) -> Self {
        let progress = Mutex::new(
            lease.record().await.snapshot.map(|snapshot| snapshot.progress).unwrap_or_default(),
        );
        Self {
            nats,
            partition,
            lease,
            settings,
            service,
            progress,
            caught_up: CancellationToken::new(),
        }
    }

    /// Serves until `leave`, and then takes a last snapshot.
    pub(crate) async fn serve(&self, leave: &CancellationToken) -> Result<(), Error> {
        let first = self.partition.first_number();
        let intake = self.service.intake();
        intake.ask(memory::change::NumberFrom { input: first }).await?;
        intake.ask(brain::change::NumberFrom { id: first * IDS_PER_INPUT }).await?;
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
        loop {
            let sequence = self.progress.lock().await.sequence;
            let problem = match self.nats.next_entry(self.partition, sequence).await {
                Ok(Some(LoggedEntry {
                    sequence,
                    entry: Err(reason @ (Unreadable::Older | Unreadable::Newer)),
                    ..
                })) => Some(format!("entry {sequence} of partition {} {reason}", self.partition)),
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
            if let Some(problem) = &problem {
                if link.problem().as_ref() != Some(problem) {
                    tracing::warn!(partition = %self.partition, problem, "the log is held up");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            link.set(problem);
        }
    }

    async fn apply(&self, logged: LoggedEntry) -> Result<(), Error> {
        let LoggedEntry { sequence, time, entry, payload } = logged;
        let mut progress = self.progress.lock().await;
        // A worker that has been replaced might have skipped what its successor has trimmed away.
        self.lease.valid().await;
        match entry.map(|entry| (entry.change, entry.origin)) {
            Err(reason) => self.set_aside(sequence, &reason.to_string(), payload).await?,
            Ok((Payload::Inputs(inputs), origin)) => {
                let outcomes = self.take_in(inputs, time, &mut progress).await?;
                match origin {
                    Origin::Request(address) => self.nats.answer(&address, &outcomes).await?,
                    Origin::Bus(_) => self.publish(outcomes).await?,
                }
            }
            Ok((Payload::Change(change), origin)) => {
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
        }
        progress.sequence = sequence;
        Ok(())
    }

    /// The answer to a change, or none if it keeps crashing the actors.
    async fn make(
        &self,
        change: Change,
    ) -> Result<Option<Result<ChangeReply, ServiceError>>, Error> {
        // An effect has another number when it is made again, so an old yes might be for another.
        if matches!(change, Change::Approve { .. } | Change::ClearDeadLetter { .. })
            && !self.caught_up.is_cancelled()
        {
            let reason =
                "another worker took over meanwhile; look at `deja activity`, and decide again";
            return Ok(Some(Err(ServiceError::Refused(reason.to_owned()))));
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
        let first = self.partition.first_number() + progress.inputs;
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

    async fn take_snapshots(&self, leave: &CancellationToken) -> Result<(), Error> {
        let mut saved = None;
        for number in 0.. {
            let is_leaving = leave
                .run_until_cancelled(tokio::time::sleep(self.settings.cluster.snapshot_every.0))
                .await
                .is_none();
            let progress = self.progress.lock().await;
            let state =
                Some((*progress, self.service.intake().ask(memory::read::Vitals).await?.committed));
            if state != saved {
                let id = SnapshotId { serial: (self.lease.fence, number), progress: *progress };
                let snapshot = self.service.snapshot().await?;
                drop(progress);
                match snapshots::save(self.nats, self.partition, self.lease, id, snapshot).await {
                    Ok(()) => saved = state,
                    Err(error) => {
                        tracing::warn!(partition = %self.partition, %error, "cannot save a snapshot; the log still holds everything")
                    }
                }
            }
            if is_leaving {
                break;
            }
        }
        Ok(())
    }
}
