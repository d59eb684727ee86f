//! One tenant: where its memory is, and its share of the way in.

use std::sync::Arc;

use deja_model::{Input, Outcome};
use tokio::sync::Semaphore;

use super::{Rate, SourceInlet};
use crate::access::Audit;
use crate::cluster::Gateway;
use crate::effects::Extractor;
use crate::{Service, ServiceError, Settings, SettingsError};

/// The bytes of request bodies that may be in hand at once.
const BODY_BYTES: usize = 64 << 20;

pub(crate) enum Place {
    /// In one runtime of this process.
    Here(Service),
    /// In the partitions of a cluster.
    Spread(Gateway),
}

pub(crate) struct Home {
    pub(crate) place: Place,
    pub(crate) audit: Audit,
    pub(crate) body_room: Arc<Semaphore>,
    pub(crate) extractor: Option<Extractor>,
    rate: Arc<Rate>,
}

impl Home {
    pub(super) fn new(settings: &Settings, place: Place) -> Result<Self, SettingsError> {
        let audit = Audit::new(&settings.data_dir()?, settings.memory.max_bytes.0);
        Ok(Self {
            place,
            audit,
            body_room: Arc::new(Semaphore::new(BODY_BYTES)),
            extractor: Extractor::of(settings),
            rate: Rate::new(settings.per_second).into(),
        })
    }

    pub(crate) fn service(&self) -> Option<&Service> {
        if let Place::Here(service) = &self.place { Some(service) } else { None }
    }

    /// Refuses what would be refused anyway, before any work goes into reading it.
    pub(crate) fn check_room(&self) -> Result<(), ServiceError> {
        self.rate.take(0).map_err(ServiceError::OverRate)?;
        self.service().map_or(Ok(()), Service::check_room)
    }

    /// Takes in inputs for a sender who must not be kept waiting: it is refused at once instead.
    pub(crate) async fn observe(&self, inputs: Vec<Input>) -> Result<Vec<Outcome>, ServiceError> {
        self.rate.take(inputs.len()).map_err(ServiceError::OverRate)?;
        let outcomes = match &self.place {
            Place::Here(service) => service.try_observe(inputs).await,
            Place::Spread(gateway) => gateway.observe(inputs).await,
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
