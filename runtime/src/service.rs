//! The one typed service. HTTP and the CLI are thin views of it.

use std::time::Duration;

use deja_brain::protocol as brain;
use deja_brain::{IncidentQuery, Intake, Unavailable};
use deja_bus::Delivery;
use deja_bus::masking::Masker;
use deja_memory::protocol::{change, read};
use deja_memory::{Batch, Edit, Logged, Rejection, Selection};
use deja_model::{
    Activity, Incident, Input, MemoryId, MemoryStatus, MemoryView, Name, Outcome, Reference,
    SlotView, Why, filled,
};
use deja_store::Snapshot;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::health::Health;

/// Why a request was not met.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ServiceError {
    /// What it names is not there.
    #[error("{0}")]
    NotFound(String),
    /// It is not allowed as things stand.
    #[error("{0}")]
    Refused(String),
    /// Too much input is waiting. It may be sent again.
    #[error("{}", Unavailable::Overloaded)]
    Overloaded,
    /// The tenant is past its rate. It may be sent again after this long.
    #[error("this tenant is past its per_second; try again shortly")]
    OverRate(Duration),
    /// Nothing can be written until there is room.
    #[error("{}", Unavailable::DiskFull)]
    DiskFull,
    /// It is durable and will be taken in, but no answer came in time. It must not be sent again.
    #[error("the cluster has stored this and will take it in, but cannot say yet what came of it")]
    Pending,
    /// The runtime is starting, recovering or stopping. It may be sent again.
    #[error("{0}")]
    Unavailable(String),
}

#[doc(hidden)]
impl From<Unavailable> for ServiceError {
    fn from(reason: Unavailable) -> Self {
        match reason {
            Unavailable::Overloaded => Self::Overloaded,
            _ => Self::Unavailable(reason.to_string()),
        }
    }
}

#[doc(hidden)]
impl From<Rejection> for ServiceError {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::NotFound(_) | Rejection::Missing(_) => Self::NotFound(rejection.to_string()),
            Rejection::Refused(reason) => Self::Refused(reason),
        }
    }
}

/// How the runtime stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Status {
    /// deja's version.
    pub version: String,
    /// What the memory holds.
    #[serde(flatten)]
    pub memory: MemoryStatus,
    /// The slots of working memory in use, in all scopes.
    pub working_memory: usize,
    /// What the brain is mostly doing: `perceive`, `recall`, `act`, `consolidate` or `idle`.
    pub phase: String,
    /// What is not ready; empty when all is.
    pub problems: Vec<String>,
}

/// A handle to a [`Runtime`](crate::Runtime). Every answer is sent only once what it shows is durable.
#[derive(Clone)]
pub struct Service {
    intake: Intake,
    health: Health,
    masker: Masker,
}

/// A larger body or batch is made ready off the threads that serve other requests.
pub const INLINE_BYTES: usize = 64 << 10;

type Result<T> = std::result::Result<T, ServiceError>;

/// Removes ANSI colour codes, which would hide levels, outcomes and secrets from the patterns.
pub fn strip_colours(input: &mut Input) {
    for text in [&mut input.title, &mut input.text] {
        if text.contains('\x1b') {
            let plain = console::strip_ansi_codes(text).into_owned();
            // A line of nothing but codes is still a line.
            if !plain.trim().is_empty() {
                *text = plain;
            }
        }
    }
}

pub(crate) fn mask_edit(edit: &mut Edit, masker: &Masker) {
    match edit {
        Edit::Rewrite { title, text, .. } => _ = masker.mask(title) | masker.mask(text),
        Edit::Note(_, _, Some(text)) => _ = masker.mask(text),
        Edit::Propose(_, proposal) => _ = masker.mask(&mut proposal.reason),
        _ => {}
    }
}

impl Service {
    pub(crate) fn new(intake: Intake, health: Health, masker: Masker) -> Self {
        Self { intake, health, masker }
    }

    #[doc(hidden)]
    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    #[doc(hidden)]
    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    #[doc(hidden)]
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Takes in an event, fact, query or feedback, waiting for room if there is none.
    pub async fn observe(&self, input: Input) -> Result<Outcome> {
        Ok(self.observe_all(vec![input]).await?.remove(0))
    }

    /// Takes in inputs in order, and returns what became of each.
    pub async fn observe_all(&self, inputs: Vec<Input>) -> Result<Vec<Outcome>> {
        self.observe_logged(inputs, None).await
    }

    /// The same for inputs that may have a place in a cluster's log.
    #[doc(hidden)]
    pub async fn observe_logged(
        &self,
        inputs: Vec<Input>,
        logged: Option<Logged>,
    ) -> Result<Vec<Outcome>> {
        let mut batch = self.batch_of(Delivery {
            inputs,
            start: std::time::SystemTime::now().into(),
            ..Delivery::default()
        });
        batch.logged = logged;
        Ok(self.intake.submit(None, batch).await?.wait().await?.outcomes)
    }

    /// The same for a sender who must not be kept waiting: it is refused at once instead.
    #[doc(hidden)]
    pub async fn try_observe(&self, inputs: Vec<Input>) -> Result<Vec<Outcome>> {
        self.check_running()?;
        let is_small = inputs.iter().map(Input::size).sum::<usize>() < INLINE_BYTES;
        let delivery =
            Delivery { inputs, start: std::time::SystemTime::now().into(), ..Delivery::default() };
        let batch = if is_small {
            self.batch_of(delivery)
        } else {
            let service = self.clone();
            tokio::task::spawn_blocking(move || service.batch_of(delivery))
                .await
                .map_err(|crash| ServiceError::Unavailable(crash.to_string()))?
        };
        let handled = self.intake.try_submit(batch)?.wait().await?;
        if handled.was_turned_away { Err(ServiceError::DiskFull) } else { Ok(handled.outcomes) }
    }

    /// The one way from a delivery to a batch, so that nothing gets in unmasked.
    pub(crate) fn batch_of(&self, mut delivery: Delivery) -> Batch {
        delivery.inputs.iter_mut().for_each(strip_colours);
        self.masker.mask_inputs(&mut delivery.inputs);
        let mut batch = Batch::new(delivery.inputs);
        (batch.stream, batch.redelivered, batch.start) =
            (delivery.stream, delivery.redelivered, delivery.start);
        batch.is_published = delivery.is_published;
        batch
    }

    /// Whether a batch has a chance of being taken now.
    #[doc(hidden)]
    pub fn check_room(&self) -> Result<()> {
        let load = self.intake.load();
        self.check_running()?;
        if load.is_nearly_full() { Err(ServiceError::Overloaded) } else { Ok(()) }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.health.is_disk_full() { Err(ServiceError::DiskFull) } else { self.check_running() }
    }

    #[doc(hidden)]
    pub fn check_running(&self) -> Result<()> {
        self.health.outage().map_or(Ok(()), |outage| {
            Err(ServiceError::Unavailable(format!("deja is not ready ({outage})")))
        })
    }

    /// A memory, or the one that it was merged into.
    pub async fn memory(&self, id: MemoryId) -> Result<MemoryView> {
        Ok(self.intake.ask(read::Memory { id }).await?.ok_or(Rejection::NotFound(id))?)
    }

    /// What became of an input or a memory, and why.
    pub async fn why(&self, reference: Reference) -> Result<Why> {
        let missing = format!(
            "{:?} names no memory and no recent event or fact; `deja list` shows ids, and `deja recall` searches",
            reference.id
        );
        self.intake.ask(read::Why { reference }).await?.ok_or(ServiceError::NotFound(missing))
    }

    /// Deletes, pins, mutes, edits or reviews a memory, or changes what was learned.
    pub async fn edit(&self, mut edit: Edit) -> Result<()> {
        mask_edit(&mut edit, &self.masker);
        Ok(self.intake.ask(change::Apply { edit }).await??)
    }

    /// Deletes the selected memories a slice at a time, or with `is_dry` only counts them.
    #[doc(hidden)]
    pub async fn forget(&self, selection: Selection, is_dry: bool) -> Result<usize> {
        let mut total = 0;
        let mut next = Some(0);
        while let Some(from) = next {
            let selection = selection.clone();
            let (found, after) =
                self.intake.ask(change::Forget { selection, from, is_dry }).await?;
            (total, next) = (total + found, after);
        }
        Ok(total)
    }

    #[doc(hidden)]
    pub async fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.intake.snapshot().await?)
    }

    /// The content of an image or file that a memory holds.
    pub async fn media(&self, sha256: &str) -> Result<Vec<u8>> {
        let sha256 = sha256.to_owned();
        let found = self.intake.ask(read::Media { sha256 }).await?;
        found.ok_or_else(|| {
            ServiceError::NotFound("no memory holds an image or file with this SHA-256".to_owned())
        })
    }

    /// How the runtime stands.
    pub async fn status(&self) -> Result<Status> {
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            memory: self.intake.ask(read::Vitals).await?.status,
            working_memory: self.intake.ask(brain::read::WorkingMemorySize).await?.1,
            phase: format!("{:?}", self.intake.stage()).to_lowercase(),
            problems: self.health.problems(&self.intake).await,
        })
    }

    /// Up to `limit` incidents, the latest first.
    pub async fn incidents(&self, limit: usize) -> Result<Vec<Incident>> {
        let query = IncidentQuery { limit, ..IncidentQuery::default() };
        Ok(self.intake.ask(brain::read::Incidents { query }).await?)
    }

    /// The open goals, the actions that wait for approval, the timers and the dead letters.
    pub async fn activity(&self) -> Result<Activity> {
        Ok(self.intake.ask(brain::read::Activity).await?)
    }

    /// Lets an action that waits for approval go ahead, or rejects it.
    pub async fn approve(&self, id: u64, is_approved: bool) -> Result<()> {
        Ok(self.intake.ask(brain::change::Approve { id, is_approved, revision: None }).await??)
    }

    /// Drops a dead letter or, with `retry`, tries it afresh.
    pub(crate) async fn clear_dead_letter(&self, id: u64, retry: bool) -> Result<()> {
        let was_there = self.intake.ask(brain::change::ClearDeadLetter { id, retry }).await?;
        was_there.then_some(()).ok_or_else(|| {
            ServiceError::NotFound(format!(
                "there is no dead letter {id}; `deja activity` lists them"
            ))
        })
    }

    #[doc(hidden)]
    pub async fn working_memory(&self, scope: Name) -> Result<Vec<SlotView>> {
        let items = self.intake.ask(brain::read::WorkingMemory { scope }).await?;
        let ids = items.iter().map(|(_, item)| item.held.memory).collect();
        let headlines = self.intake.ask(read::Headlines { ids }).await?;
        let slots = items.into_iter().zip(headlines).filter_map(|((salience, item), headline)| {
            Some(filled!(SlotView {
                memory: item.held.memory,
                text: headline?.to_string(),
                count: item.held.count,
                salience,
                pinned: item.pinned,
            }))
        });
        Ok(slots.collect())
    }

    /// Holds a memory in its scope's working memory, or lets it go.
    #[doc(hidden)]
    pub async fn hold_in_mind(&self, id: MemoryId, pinned: bool) -> Result<()> {
        if !pinned {
            return Ok(self.intake.ask(brain::change::Release { memory: id }).await?);
        }
        let MemoryView { id, scope, .. } = self.memory(id).await?;
        let pinned = self.intake.ask(brain::change::Pin { scope, memory: id }).await?;
        pinned.map_err(|full| ServiceError::Refused(full.to_string()))
    }
}
