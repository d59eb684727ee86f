//! The one typed service. HTTP and the CLI are thin views of it.

use deja_brain::{Handled, Intake, Lane, Unavailable};
use deja_bus::{Closed, Delivery, Inlet};
use deja_memory::{Batch, Edit, EditError};
use deja_model::{
    Activity, Alias, Input, Learned, MemoryId, MemoryStatus, MemoryView, Name, Outcome, Position,
    Reference, SlotView, StreamId, Why,
};
use serde::{Deserialize, Serialize};

use crate::health::Health;

/// Why a request was not met.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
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
    /// The runtime is starting, recovering or stopping. It may be sent again.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Unavailable> for ServiceError {
    fn from(reason: Unavailable) -> Self {
        match reason {
            Unavailable::Overloaded => Self::Overloaded,
            _ => Self::Unavailable(reason.to_string()),
        }
    }
}

/// How the runtime stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// deja's version.
    pub version: String,
    /// What the memory holds.
    #[serde(flatten)]
    pub memory: MemoryStatus,
    /// The slots of working memory in use, in all scopes.
    pub working_memory: usize,
    /// What is not ready; empty when all is.
    pub problems: Vec<String>,
}

/// A handle to a [`Runtime`](crate::Runtime). Every answer is sent only once what it shows is durable.
#[derive(Clone)]
pub struct Service {
    intake: Intake,
    health: Health,
}

type Result<T> = std::result::Result<T, ServiceError>;

impl Service {
    pub(crate) fn new(intake: Intake, health: Health) -> Self {
        Self { intake, health }
    }

    pub(crate) fn intake(&self) -> &Intake {
        &self.intake
    }

    pub(crate) fn health(&self) -> &Health {
        &self.health
    }

    /// Takes in an event, fact, query or feedback, waiting for room if there is none.
    pub async fn observe(&self, input: Input) -> Result<Outcome> {
        Ok(self.observe_all(vec![input]).await?.remove(0))
    }

    /// Takes in inputs in order, and returns what became of each.
    pub async fn observe_all(&self, inputs: Vec<Input>) -> Result<Vec<Outcome>> {
        let batch = batch_of(Delivery {
            inputs,
            start: std::time::SystemTime::now().into(),
            ..Delivery::default()
        });
        Ok(self.intake.submit(self.intake.lane(), batch).await?.wait().await?.outcomes)
    }

    /// The same for a sender who must not be kept waiting: it is refused at once instead.
    pub(crate) async fn try_observe(&self, batch: Batch) -> Result<Handled> {
        self.check_running()?;
        Ok(self.intake.try_submit(self.intake.lane(), batch)?.wait().await?)
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        self.health.outage().map_or(Ok(()), |outage| {
            Err(ServiceError::Unavailable(format!("deja is not ready ({outage})")))
        })
    }

    /// A memory, or the one that it was merged into.
    pub async fn memory(&self, id: MemoryId) -> Result<MemoryView> {
        let found = self.intake.ask_memory(move |memory| memory.view(id)).await?;
        found.ok_or_else(|| ServiceError::NotFound(EditError::NotFound(id).to_string()))
    }

    /// What became of an input or a memory, and why.
    pub async fn why(&self, reference: Reference) -> Result<Why> {
        let missing = format!("{:?} names no memory and no recent event or fact", reference.id);
        self.intake
            .ask_memory(move |memory| memory.why(&reference))
            .await?
            .ok_or(ServiceError::NotFound(missing))
    }

    /// Deletes, pins or mutes a memory, or changes what was learned.
    pub async fn edit(&self, edit: Edit) -> Result<()> {
        let deleted = if let Edit::Delete(id) = edit { Some(id) } else { None };
        let edited = self.intake.ask_memory(|memory| match memory.edit(edit) {
            Ok(()) => Ok(Ok(())),
            Err(EditError::Store(error)) => Err(error),
            Err(missing @ EditError::NotFound(_)) => {
                Ok(Err(ServiceError::NotFound(missing.to_string())))
            }
            Err(EditError::Refused(reason)) => Ok(Err(ServiceError::Refused(reason))),
        });
        edited.await??;
        if let Some(id) = deleted {
            self.intake.ask_mind(move |mind| mind.forget(id)).await?;
        }
        Ok(())
    }

    /// How the runtime stands.
    pub async fn status(&self) -> Result<Status> {
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            memory: self.intake.ask_memory(|memory| Ok(memory.status())).await?,
            working_memory: self.intake.ask_mind(|mind| mind.working_memory_size().1).await?,
            problems: self.health.problems(&self.intake).await,
        })
    }

    /// The open goals, the actions that wait for approval, the timers and the dead letters.
    pub async fn activity(&self) -> Result<Activity> {
        Ok(self.intake.ask_mind(|mind| mind.act.activity()).await?)
    }

    /// Lets an action that waits for approval go ahead, or rejects it.
    pub async fn approve(&self, id: u64, is_approved: bool) -> Result<()> {
        let was_waiting =
            self.intake.ask_mind(move |mind| mind.act.approve(id, is_approved)).await?;
        was_waiting.then_some(()).ok_or_else(|| {
            ServiceError::NotFound(format!(
                "no action {id} waits for approval; `deja activity` lists those that do"
            ))
        })
    }

    /// Drops a dead letter or, with `retry`, tries it afresh.
    pub(crate) async fn clear_dead_letter(&self, id: u64, retry: bool) -> Result<()> {
        let was_there =
            self.intake.ask_mind(move |mind| mind.act.clear_dead_letter(id, retry)).await?;
        was_there.then_some(()).ok_or_else(|| {
            ServiceError::NotFound(format!(
                "there is no dead letter {id}; `deja activity` lists them"
            ))
        })
    }

    pub(crate) async fn learned(&self) -> Result<Learned> {
        Ok(self.intake.ask_memory(|memory| Ok(memory.learned())).await?)
    }

    pub(crate) async fn aliases(&self) -> Result<Vec<Alias>> {
        Ok(self.intake.ask_memory(|memory| Ok(memory.aliases())).await?)
    }

    pub(crate) async fn working_memory(&self, scope: Name) -> Result<Vec<SlotView>> {
        let items = self.intake.ask_mind(move |mind| mind.working_memory(&scope)).await?;
        let slots = self.intake.ask_memory(move |memory| {
            let mut slots = Vec::new();
            for (salience, item) in items {
                let (id, count, pinned) = (item.held.memory, item.held.count, item.pinned);
                slots.extend(memory.headline(id)?.map(|text| SlotView {
                    memory: id,
                    text: text.to_string(),
                    count,
                    salience,
                    pinned,
                }));
            }
            Ok(slots)
        });
        Ok(slots.await?)
    }

    /// Holds a memory in its scope's working memory, or lets it go.
    pub(crate) async fn hold_in_mind(&self, id: MemoryId, pinned: bool) -> Result<()> {
        if !pinned {
            return Ok(self.intake.ask_mind(move |mind| mind.release(id)).await?);
        }
        let MemoryView { id, scope, .. } = self.memory(id).await?;
        let pinned = self.intake.ask_mind(move |mind| mind.pin(&scope, id)).await?;
        pinned.map_err(|full| ServiceError::Refused(full.to_string()))
    }

    /// A way in for one source, whose deliveries stay in order.
    pub(crate) fn inlet(&self) -> SourceInlet {
        SourceInlet { intake: self.intake.clone(), lane: self.intake.lane() }
    }
}

pub(crate) fn batch_of(delivery: Delivery) -> Batch {
    let mut batch = Batch::new(delivery.inputs);
    (batch.stream, batch.redelivered, batch.start) =
        (delivery.stream, delivery.redelivered, delivery.start);
    batch
}

pub(crate) struct SourceInlet {
    pub(crate) intake: Intake,
    pub(crate) lane: Lane,
}

impl Inlet for SourceInlet {
    async fn position(&self, stream: StreamId) -> std::result::Result<Option<Position>, Closed> {
        loop {
            match self.intake.ask_memory(move |memory| Ok(memory.position(stream))).await {
                Err(Unavailable::Interrupted) => {}
                answer => return answer.map_err(|_| Closed),
            }
        }
    }

    async fn submit(
        &self,
        delivery: Delivery,
    ) -> std::result::Result<
        impl Future<Output = std::result::Result<Vec<Outcome>, Closed>> + Send + use<>,
        Closed,
    > {
        let ticket = self.intake.submit(self.lane, batch_of(delivery)).await.map_err(|_| Closed)?;
        Ok(async move { ticket.wait().await.map(|handled| handled.outcomes).map_err(|_| Closed) })
    }
}
