//! Any worker takes a request, and gets it to the partitions that it concerns.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deja_bus::masking::Masker;
use deja_model::{Input, Outcome};
use deja_service::protocol::{Change, ChangeReply, Read, ReadReply};
use deja_store::Snapshot;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::layout::unscoped_references;
use crate::log::{Packed, Payload, RETRY_PAUSE, pack};
use crate::merging::{merge_changes, merge_reads};
use crate::nats::Nats;
use crate::queries::SplitQueries;
use crate::{Layout, Partition, backups, router};
use deja_service::settings::tenant_or_default;
use deja_service::{ServiceError, Settings};

/// Long enough for a takeover.
const ANSWER_PATIENCE: Duration = Duration::from_secs(25);
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(300);
/// A read is sent again after this long, since its partition may have moved.
const READ_PATIENCE: Duration = Duration::from_secs(2);
const REQUESTS_AT_ONCE: usize = 1024;

type Result<T> = std::result::Result<T, ServiceError>;

/// The way to one tenant's partitions.
pub struct Gateway {
    nats: Arc<OnceLock<Arc<Nats>>>,
    tenant: Settings,
    masker: Masker,
    room: Semaphore,
}

fn unavailable(error: impl std::fmt::Display) -> ServiceError {
    ServiceError::Unavailable(format!("the cluster is not available: {error}"))
}

impl Gateway {
    pub(crate) fn new(nats: Arc<OnceLock<Arc<Nats>>>, tenant: &Settings) -> Self {
        Self {
            nats,
            tenant: tenant.clone(),
            masker: Masker::new(&tenant.masking.kinds),
            room: Semaphore::new(REQUESTS_AT_ONCE),
        }
    }

    fn nats(&self) -> Result<&Nats> {
        self.nats
            .get()
            .map(Arc::as_ref)
            .ok_or_else(|| unavailable("this worker is still connecting"))
    }

    fn layout(&self) -> Result<&Layout> {
        Ok(self.nats()?.layout(tenant_or_default(&self.tenant.tenant)))
    }

    /// Appends a change to the log. The inner future ends with its holder's answer.
    async fn append<T: DeserializeOwned>(
        &self,
        partition: &Partition,
        change: Payload<Packed>,
    ) -> Result<impl Future<Output = Result<T>> + use<T>> {
        let nats = self.nats()?;
        if nats.is_refusing(partition) {
            let index = partition.index;
            return Err(unavailable(format_args!("partition {index} is too far behind its log")));
        }
        let is_slow = matches!(change, Payload::Snapshot);
        let patience = if is_slow { SNAPSHOT_PATIENCE } else { ANSWER_PATIENCE };
        let (address, inbox) = nats.inbox().await.map_err(unavailable)?;
        nats.append_request(partition, &address, change).await.map_err(unavailable)?;
        Ok(async move { inbox.receive(patience).await.ok_or(ServiceError::Pending) })
    }

    /// An id that came with a backup does not show its partition, so its memory is looked up.
    async fn partition_of(&self, input: &Input) -> Result<Partition> {
        let layout = self.layout()?;
        let named = unscoped_references(input).find_map(|named| named.id.parse().ok());
        if let Some(id) = named.filter(|_| layout.shown_by(input).is_none()) {
            match self.ask_all(&Read::Memory { id }).await {
                Ok(ReadReply::Memory(memory)) => return Ok(layout.of_scope(&memory.scope)),
                Ok(_) | Err(ServiceError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(layout.of_input(input))
    }

    /// Takes in inputs in order, and returns what became of each.
    pub async fn observe(&self, mut inputs: Vec<Input>) -> Result<Vec<Outcome>> {
        let _room = self.room.try_acquire().map_err(|_| ServiceError::Overloaded)?;
        let max_bytes = self.nats()?.max_payload();
        inputs.iter_mut().for_each(deja_service::service::strip_colours);
        self.masker.mask_inputs(&mut inputs);
        let split = SplitQueries::split(&mut inputs);
        let mut by_partition = BTreeMap::<Partition, Vec<_>>::new();
        let mut outcomes = BTreeMap::new();
        for (index, input) in inputs.into_iter().enumerate() {
            by_partition.entry(self.partition_of(&input).await?).or_default().push((index, input));
        }
        let packed: Vec<_> = by_partition
            .into_iter()
            .map(|(partition, inputs)| {
                (
                    partition,
                    pack(inputs, max_bytes, |index, refusal| _ = outcomes.insert(index, refusal)),
                )
            })
            .collect();

        // All is stored before any answer is waited for, so that "pending" is true of the whole.
        let store = |(partition, groups): (Partition, Vec<Vec<(usize, Packed)>>)| async move {
            let mut waiting = Vec::new();
            for group in groups {
                let (indexes, inputs): (Vec<usize>, _) = group.into_iter().unzip();
                waiting.push((
                    indexes,
                    self.append::<Vec<Outcome>>(&partition, Payload::Inputs(inputs)).await?,
                ));
            }
            Ok(waiting)
        };
        let stored = join_all(packed.into_iter().map(store))
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        for (indexes, answer) in stored.into_iter().flatten() {
            outcomes.extend(indexes.into_iter().zip(answer.await?));
        }
        Ok(split.merge(outcomes.into_values().collect()))
    }

    async fn ask(&self, partition: &Partition, request: &Read) -> Result<ReadReply> {
        let nats = self.nats()?;
        let started = tokio::time::Instant::now();
        let subject = nats.channel(format!("ask.{partition}"));
        let payload = serde_json::to_vec(request).map_err(unavailable)?;
        while started.elapsed() < ANSWER_PATIENCE {
            let (address, inbox) = nats.inbox().await.map_err(unavailable)?;
            nats.client
                .publish_with_reply(subject.clone(), address, payload.clone().into())
                .await
                .map_err(unavailable)?;
            match inbox.receive(READ_PATIENCE).await {
                Some(reply) => return reply,
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        Err(unavailable(format_args!("no worker holds partition {}", partition.index)))
    }

    /// Has the partitions that a question concerns answer it.
    pub async fn read(&self, read: Read) -> Result<ReadReply> {
        let _room = self.room.try_acquire().map_err(|_| ServiceError::Overloaded)?;
        self.ask_all(&read).await
    }

    async fn ask_all(&self, read: &Read) -> Result<ReadReply> {
        let partitions = self.layout()?.of_read(read);
        let replies = join_all(partitions.iter().map(|partition| self.ask(partition, read))).await;
        merge_reads(read, replies)
    }

    /// Adds a change to the logs of the partitions that it concerns, and waits for what comes of it.
    pub async fn change(&self, mut change: Change) -> Result<ChangeReply> {
        let _room = self.room.try_acquire().map_err(|_| ServiceError::Overloaded)?;
        change.mask(&self.masker);
        let partitions = self.layout()?.of_change(&change);
        if let Change::Approve { id, revision: revision @ None, .. } = &mut change {
            *revision = Some(self.revision_of(*id, &partitions).await?);
        }
        let change = &change;
        let apply = |partition: Partition| async move {
            let payload = Payload::Change(change.clone().into());
            self.append::<Result<ChangeReply>>(&partition, payload).await?.await?
        };
        merge_changes(join_all(partitions.into_iter().map(apply)).await)
    }

    /// What an approval is for, as the log must say it. No action has the empty revision.
    async fn revision_of(&self, id: u64, partitions: &[Partition]) -> Result<String> {
        for partition in partitions {
            if let ReadReply::Activity(activity) = self.ask(partition, &Read::Activity).await?
                && let Some(waiting) = activity.approvals.into_iter().find(|it| it.id == id)
            {
                return Ok(waiting.revision);
            }
        }
        Ok(String::new())
    }

    /// All partitions as one store. It has whatever was acknowledged before this was called.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let (nats, layout) = (self.nats()?, self.layout()?);
        let routed = router::settled_position(nats, layout, self.tenant.cluster.lease.0).await;
        let routed = routed.map_err(unavailable)?;
        let save = async |partition: Partition| {
            let answer = self.append(&partition, Payload::Snapshot).await?.await;
            let late = || Err(format!("partition {} saved no snapshot in time", partition.index));
            answer.unwrap_or_else(|_| late()).map_err(unavailable)
        };
        join_all(layout.all().map(save)).await.into_iter().collect::<Result<()>>()?;
        backups::gather(nats, layout, &self.tenant, routed).await.map_err(unavailable)
    }
}
