//! Serves one partition: its snapshot, then its log in order, and reads once it has caught up.

use std::sync::Arc;
use std::time::Duration;

use deja_brain::protocol as brain;
use deja_bus::source::{self, Error};
use deja_memory::{IDS_PER_INPUT, Logged, protocol as memory};
use deja_model::{Input, Intent, Outcome, Timestamp};
use deja_service::protocol::{Change, Read};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::lease::Lease;
use crate::log::{LoggedEntry, Origin, Payload, RETRY_PAUSE};
use crate::nats::Nats;
use crate::snapshots::{self, Progress, SnapshotId};
use crate::{Partition, assigned_id};
use deja_service::SharedEmbedder;
use deja_service::{Runtime, Service, ServiceError, Settings};

/// How often the log is looked at when no wake-up has come.
const POLL_PERIOD: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 32;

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
    progress: Mutex<Progress>,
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
        let mut sequence = self.progress.lock().await.sequence;
        let mut problem = None;
        loop {
            match self.nats.next_entry(self.partition, sequence).await {
                Ok(Some(stored)) => {
                    sequence = stored.sequence;
                    self.apply(stored).await?;
                }
                Ok(None) => {
                    if !self.caught_up.is_cancelled() {
                        tracing::info!(partition = %self.partition, sequence, "serving a partition");
                    }
                    self.caught_up.cancel();
                    drop(tokio::time::timeout(POLL_PERIOD, wake_ups.next()).await);
                }
                Err(error) => {
                    if problem.replace(error.to_string()) != problem {
                        tracing::warn!(partition = %self.partition, %error, "cannot read the log; trying again");
                    }
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn apply(&self, LoggedEntry { sequence, time, entry }: LoggedEntry) -> Result<(), Error> {
        let mut progress = self.progress.lock().await;
        // A worker that has been replaced might have skipped what its successor has trimmed away.
        self.lease.valid().await;
        match (entry.change, entry.origin) {
            (Payload::Inputs(inputs), Origin::Request(address)) => {
                self.nats
                    .answer(&address, &self.take_in(inputs, time, &mut progress).await?)
                    .await?
            }
            (Payload::Inputs(inputs), Origin::Bus(_)) => {
                self.publish(self.take_in(inputs, time, &mut progress).await?).await?
            }
            // Replay renumbers effects, so an old approval or retry might name another effect.
            (Payload::Change(change), _)
                if matches!(*change, Change::Approve { .. } | Change::ClearDeadLetter { .. })
                    && !self.caught_up.is_cancelled() => {}
            (Payload::Change(change), origin) => match (self.service.change(*change).await, origin)
            {
                (
                    reply @ (Ok(_) | Err(ServiceError::NotFound(_) | ServiceError::Refused(_))),
                    Origin::Request(address),
                ) => {
                    self.nats.answer(&address, &reply).await?;
                }
                (Err(error), _) => {
                    return Err(format!("cannot apply entry {sequence} of the log: {error}").into());
                }
                (Ok(_), Origin::Bus(_)) => {}
            },
        }
        progress.sequence = sequence;
        Ok(())
    }

    async fn take_in(
        &self,
        mut inputs: Vec<Input>,
        time: Timestamp,
        progress: &mut Progress,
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
