//! Serves one partition: its snapshot, then its log in order, and reads once it has caught up.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use deja_bus::source::{Error, nats};
use deja_memory::Logged;
use deja_model::{Input, Intent, Outcome, Timestamp};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::fabric::Fabric;
use super::lease::Lease;
use super::log::{Change, Forwarded, Origin, RETRY_PAUSE, Returned, Stored};
use super::snapshots::{self, Progress, SnapshotId};
use super::{Partition, assigned_id};
use crate::runtime::SharedEmbedder;
use crate::{Runtime, Service, Settings};

/// How often the log is looked at when no wake-up has come.
const POLL_PERIOD: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 32;

/// Starts the partition's runtime from its last snapshot.
pub(super) async fn recover(
    fabric: &Fabric,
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
        snapshots::fetch(fabric, partition, snapshot, &folder).await?;
    }
    let lease = Arc::clone(lease);
    let fence = move || {
        let lease = Arc::clone(&lease);
        async move { lease.valid().await }.boxed()
    };
    Ok(Runtime::builder(settings.clone()).sharing(embedder).fenced(Arc::new(fence)).start()?)
}

pub(super) struct Holder<'a> {
    fabric: &'a Fabric,
    partition: &'a Partition,
    lease: &'a Lease,
    settings: &'a Settings,
    service: Service,
    routes: Router,
    /// Locked while an entry is applied, so that a snapshot falls between two.
    progress: Mutex<Progress>,
    caught_up: CancellationToken,
}

impl<'a> Holder<'a> {
    pub(super) async fn new(
        fabric: &'a Fabric,
        partition: &'a Partition,
        lease: &'a Lease,
        settings: &'a Settings,
        service: Service,
    ) -> Self {
        let progress = Mutex::new(
            lease.record().await.snapshot.map(|snapshot| snapshot.progress).unwrap_or_default(),
        );
        let routes = crate::http::partition_router(service.clone());
        Self {
            fabric,
            partition,
            lease,
            settings,
            service,
            routes,
            progress,
            caught_up: CancellationToken::new(),
        }
    }

    /// Serves until `leave`, and then takes a last snapshot.
    pub(super) async fn serve(&self, leave: &CancellationToken) -> Result<(), Error> {
        let first = self.partition.first_number();
        let number = move |memory: &mut deja_memory::Memory| {
            memory.number_from(first);
            Ok(())
        };
        self.service.intake().change_memory(number).await?;
        self.service
            .intake()
            .change_mind(move |mind| mind.act.number_from(first * Logged::IDS_PER_INPUT))
            .await?;
        tokio::select! {
            failed = self.follow_log() => failed,
            failed = self.answer_reads() => failed,
            left = self.take_snapshots(leave) => left,
        }
    }

    async fn follow_log(&self) -> Result<(), Error> {
        let mut wake_ups = self
            .fabric
            .client
            .subscribe(self.fabric.wake_channel(self.partition))
            .await?
            .ready_chunks(1024);
        let (mut sequence, mut problem) = (self.progress.lock().await.sequence, None);
        loop {
            match self.fabric.next_entry(self.partition, sequence).await {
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

    async fn apply(&self, Stored { sequence, time, entry }: Stored) -> Result<(), Error> {
        let mut progress = self.progress.lock().await;
        // A worker that has been replaced might have skipped what its successor has trimmed away.
        self.lease.valid().await;
        match (entry.change, entry.origin) {
            (Change::Inputs(inputs), Origin::Http(address)) => {
                self.fabric
                    .answer(&address, &self.take_in(inputs, time, &mut progress).await?)
                    .await?
            }
            (Change::Inputs(inputs), Origin::Bus(_)) => {
                self.publish(self.take_in(inputs, time, &mut progress).await?).await?
            }
            // An effect has another number when it is made again, so an old yes might be for another.
            (Change::Request(request), _)
                if request.names_an_effect() && !self.caught_up.is_cancelled() => {}
            (Change::Request(request), origin) => {
                let returned = self.call(request).await?;
                if returned.status >= 500 {
                    return Err(format!("entry {sequence} of the log could not be applied").into());
                } else if let Origin::Http(address) = origin {
                    self.fabric.answer(&address, &returned).await?;
                }
            }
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
        let (prefix, mut decisions) =
            (&self.settings.nats.prefix, Vec::with_capacity(outcomes.len()));
        for outcome in outcomes {
            match outcome {
                Outcome::Decided(decision) => decisions.push(decision),
                Outcome::Accepted(_) => {}
                Outcome::Refused(detail) => {
                    metrics::counter!("deja_refused_total", "via" => "nats").increment(1);
                    let letter = serde_json::json!({"detail": detail, "refused": 1}).to_string();
                    self.fabric
                        .client
                        .publish(format!("{prefix}.dead.{}", self.partition), letter.into())
                        .await?;
                }
            }
        }
        nats::publish_decisions(prefix, &self.fabric.client, decisions).await
    }

    async fn call(
        &self,
        Forwarded { method, uri, asker, body }: Forwarded,
    ) -> Result<Returned, Error> {
        let request = Request::builder()
            .method(&*method)
            .uri(uri)
            .extension(crate::http::Asker(asker))
            .header(header::CONTENT_TYPE, "application/json");
        let (parts, body) =
            self.routes.clone().oneshot(request.body(Body::from(body))?).await?.into_parts();
        let headers = parts.headers.iter().filter(|(name, _)| *name != header::CONTENT_LENGTH);
        let headers = headers
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
            .collect();
        Ok(Returned {
            status: parts.status.as_u16(),
            headers,
            body: BASE64_STANDARD.encode(to_bytes(body, usize::MAX).await?),
        })
    }

    async fn answer_reads(&self) -> Result<(), Error> {
        self.caught_up.cancelled().await;
        let reads = self
            .fabric
            .client
            .subscribe(self.fabric.channel(format!("ask.{}", self.partition)))
            .await?;
        let answer = async |message: async_nats::Message| {
            let request = serde_json::from_slice::<Forwarded>(&message.payload)
                .ok()
                .filter(|request| request.method == "GET");
            if let (Some(request), Some(address)) = (request, message.reply)
                && let Ok(returned) = self.call(request).await
            {
                self.lease.valid().await;
                drop(self.fabric.answer(&address, &returned).await);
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
            let state = Some((
                *progress,
                self.service.intake().ask_memory(|memory| Ok(memory.committed())).await?,
            ));
            if state != saved {
                let (id, snapshot) = (
                    SnapshotId { serial: (self.lease.fence, number), progress: *progress },
                    self.service.snapshot().await?,
                );
                drop(progress);
                match snapshots::save(self.fabric, self.partition, self.lease, id, snapshot).await {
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

impl Forwarded {
    fn names_an_effect(&self) -> bool {
        ["/v1/approvals/", "/v1/dead-letters/"].iter().any(|route| self.uri.starts_with(route))
    }
}
