//! One tenant: where its memory is, and its share of the way in.

use std::sync::Arc;
use std::time::SystemTime;

use deja_bus::Link;
use deja_model::{Input, Message, Outcome};
use deja_store::Snapshot;
use tokio::sync::Semaphore;

use crate::{Service, ServiceError, Settings, SettingsError};
use deja_cluster::Gateway;
use deja_service::access::Audit;
use deja_service::effects::Extractor;
use deja_service::protocol::{Change, ChangeReply, Read, ReadReply};
use deja_service::{Rate, SourceInlet};

/// The bytes of request bodies that may be in hand at once.
const BODY_BYTES: usize = 64 << 20;

pub(crate) enum Place {
    /// In one runtime of this process.
    Local(Service),
    /// In the partitions of a cluster.
    Cluster(Box<Gateway>),
}

pub(crate) struct Tenant {
    place: Place,
    pub(crate) audit: Arc<Audit>,
    pub(crate) body_room: Arc<Semaphore>,
    pub(crate) extractor: Option<Extractor>,
    pub(super) link: Link,
    rate: Arc<Rate>,
}

impl Tenant {
    pub(super) fn new(settings: &Settings, place: Place) -> Result<Self, SettingsError> {
        let audit = Audit::new(&settings.data_dir()?, settings.memory.max_bytes.0);
        Ok(Self {
            place,
            audit: audit.into(),
            body_room: Arc::new(Semaphore::new(BODY_BYTES)),
            extractor: Extractor::of(settings),
            link: Link::connected("http"),
            rate: Rate::new(settings.per_second).into(),
        })
    }

    pub(crate) fn service(&self) -> Option<&Service> {
        if let Place::Local(service) = &self.place { Some(service) } else { None }
    }

    /// The service, for what a cluster cannot do.
    pub(crate) fn local_service(&self) -> Result<&Service, ServiceError> {
        let service = self.service().ok_or_else(|| {
            ServiceError::Refused(
                "a cluster does not have this route: read its decisions from NATS".to_owned(),
            )
        })?;
        service.check_running().map(|()| service)
    }

    /// All that it has stored, as one store.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot, ServiceError> {
        match &self.place {
            Place::Local(service) => {
                service.check_running()?;
                service.snapshot().await
            }
            Place::Cluster(gateway) => gateway.snapshot().await,
        }
    }

    pub(crate) async fn read<M: Message<Read>>(
        &self,
        message: M,
    ) -> Result<M::Answer, ServiceError> {
        let reply: ReadReply = match &self.place {
            Place::Local(service) => service.read(message.into_request()).await,
            Place::Cluster(gateway) => gateway.read(message.into_request()).await,
        }?;
        M::answer_in(reply).ok_or_else(mismatch)
    }

    pub(crate) async fn change<M: Message<Change>>(
        &self,
        message: M,
    ) -> Result<M::Answer, ServiceError> {
        let reply: ChangeReply = match &self.place {
            Place::Local(service) => service.change(message.into_request()).await,
            Place::Cluster(gateway) => gateway.change(message.into_request()).await,
        }?;
        M::answer_in(reply).ok_or_else(mismatch)
    }

    /// Refuses what would be refused anyway, before any work goes into reading it.
    pub(crate) fn check_room(&self) -> Result<(), ServiceError> {
        self.rate.take(0).map_err(ServiceError::OverRate)?;
        self.service().map_or(Ok(()), Service::check_room)
    }

    /// Takes in inputs for a sender who must not be kept waiting: it is refused at once instead.
    pub(crate) async fn observe(&self, inputs: Vec<Input>) -> Result<Vec<Outcome>, ServiceError> {
        self.rate.take(inputs.len()).map_err(ServiceError::OverRate)?;
        let _backlog = self.link.backlog_since(SystemTime::now());
        let outcomes = match &self.place {
            Place::Local(service) => service.try_observe(inputs).await,
            Place::Cluster(gateway) => gateway.observe(inputs).await,
        }?;
        let refused =
            outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Refused(_))).count();
        metrics::counter!("deja_inputs_total", "via" => "http")
            .increment((outcomes.len() - refused) as u64);
        metrics::counter!("deja_refused_total", "via" => "http").increment(refused as u64);
        Ok(outcomes)
    }

    /// A way in for one source, unless the memory is elsewhere.
    pub(super) fn inlet(&self) -> Option<SourceInlet> {
        Some(SourceInlet::new(self.service()?, Arc::clone(&self.rate)))
    }
}

fn mismatch() -> ServiceError {
    ServiceError::Unavailable("another worker gave an answer of the wrong kind".to_owned())
}
