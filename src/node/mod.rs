//! One process: its tenants, the runtimes that serve them, and who may reach them.
//!
//! Tenants share nothing but the embedder's threads. Each has a runtime and a store of its own, or
//! in a cluster several, of which this process holds some.

mod sources;
mod tenant;

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_bus::Link;
use deja_bus::format::Formats;
use deja_model::Name;
use tokio_util::sync::CancellationToken;

pub(crate) use sources::Sources;
pub(crate) use tenant::{Place, Tenant};

use crate::{Runtime, RuntimeError, Service, Settings};
use deja_cluster::Worker;
use deja_service::SharedEmbedder;
use deja_service::access::Gate;
use deja_service::health::Phase;
use deja_service::settings::tenant_or_default;

/// What requests are served from.
pub(crate) struct Node {
    pub(crate) tenants: BTreeMap<Name, Arc<Tenant>>,
    pub(crate) gate: Gate,
    pub(crate) formats: Formats,
    worker: Option<Arc<Worker>>,
}

/// A node, and the runtimes that must be stopped with it.
pub(crate) struct Running {
    pub(crate) node: Arc<Node>,
    runtimes: Vec<Runtime>,
}

impl Node {
    /// One runtime that anyone may use, for a command on a stopped daemon's store.
    pub(crate) fn around(settings: &Settings, service: Service) -> Result<Self, RuntimeError> {
        let tenants = [(
            tenant_or_default(&settings.tenant).into(),
            Arc::new(Tenant::new(settings, Place::Local(service))?),
        )]
        .into();
        Ok(Self { tenants, gate: Gate::open(settings), formats: settings.formats(), worker: None })
    }

    pub(crate) fn guarded_by(self, gate: Gate) -> Self {
        Self { gate, ..self }
    }

    /// Takes the data directories and returns. Recovery goes on in the background.
    pub(crate) fn start(settings: &Settings) -> Result<Running, RuntimeError> {
        let (gate, embedder) = (Gate::new(settings)?, SharedEmbedder::default());
        let worker = settings
            .cluster
            .is_on()
            .then(|| Worker::new(settings, embedder.clone()))
            .transpose()?;
        let (mut tenants, mut runtimes) = (BTreeMap::new(), Vec::new());
        for name in settings.tenant_names() {
            let own = settings.of_tenant(name)?;
            let place = match &worker {
                Some(worker) => Place::Cluster(worker.gateway(&own).into()),
                None => {
                    let runtime =
                        Runtime::builder(own.clone()).sharing(embedder.clone()).start()?;
                    Place::Local(runtimes.push_mut(runtime).service())
                }
            };
            tenants.insert(name.into(), Arc::new(Tenant::new(&own, place)?));
        }
        Ok(Running {
            node: Arc::new(Self { tenants, gate, formats: settings.formats(), worker }),
            runtimes,
        })
    }

    /// Every runtime in this process.
    pub(crate) fn services(&self) -> Vec<Service> {
        match &self.worker {
            Some(worker) => worker.services(),
            None => self.tenants.values().filter_map(|tenant| tenant.service().cloned()).collect(),
        }
    }

    /// Those of every way in.
    pub(crate) fn links(&self) -> Vec<Link> {
        let sources = self.services().into_iter().flat_map(|service| service.health().links());
        let http = self.tenants.values().map(|tenant| tenant.link.clone());
        sources.chain(http).chain(self.worker.iter().flat_map(|worker| worker.links())).collect()
    }

    pub(crate) fn liveness(&self) -> Result<(), String> {
        self.services()
            .iter()
            .try_for_each(|service| service.health().liveness(service.intake().load()))
    }

    /// Each thing that is not ready. A worker can route requests whatever state its partitions are in.
    pub(crate) async fn problems(&self) -> Vec<String> {
        let mut services = self.services();
        // In a cluster, a partition that is moving in or out is in order.
        services.retain(|it| {
            self.worker.is_none() || (it.check_running().is_ok() && !it.intake().is_closed())
        });
        let each = services.iter().map(|service| service.health().problems(service.intake()));
        let mut problems = futures_util::future::join_all(each).await.concat();
        problems.extend(self.worker.iter().flat_map(|worker| worker.problems()));
        problems.dedup();
        problems
    }
}

impl Running {
    /// Waits until every store is recovered.
    pub(crate) async fn ready(&self) -> Result<(), RuntimeError> {
        futures_util::future::try_join_all(self.runtimes.iter().map(Runtime::ready)).await.map(drop)
    }

    /// Runs until `stop`, or until a part cannot go on.
    pub(crate) async fn run(&self, stop: &CancellationToken) -> Result<(), RuntimeError> {
        if let Some(worker) = &self.node.worker {
            return Arc::clone(worker).run(stop).await;
        }
        let services = self.node.services();
        let ends = services.iter().map(|service| {
            Box::pin(service.health().wait_until(|phase| matches!(phase, Phase::Ended(_))))
        });
        stop.run_until_cancelled(futures_util::future::select_all(ends))
            .await
            .map_or(Ok(()), |(ended, ..)| ended)
    }

    /// Reads the rules and the tokens again.
    pub(crate) fn reload(&self, settings: &Settings) {
        let rules = match &self.node.worker {
            Some(worker) => worker.reload_rules(),
            None => self.runtimes.iter().map(Runtime::reload_rules).sum(),
        };
        match rules {
            Ok(rules) => tracing::info!(rules, "read the rules again"),
            Err(error) => tracing::error!("keeping the old rules: {error}"),
        }
        match self.node.gate.reload(settings) {
            Ok(()) => tracing::info!("read the tokens again"),
            Err(error) => tracing::error!("keeping the old tokens: {error}"),
        }
    }

    /// Stops every runtime, and returns the first error of any.
    pub(crate) async fn stop(self) -> Result<(), RuntimeError> {
        futures_util::future::join_all(self.runtimes.into_iter().map(Runtime::stop))
            .await
            .into_iter()
            .collect()
    }
}
