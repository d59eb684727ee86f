//! One member of the cluster: it takes up its share of the leases, and gives up what is past it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::connection::State;
use deja_bus::masking::Masker;
use deja_bus::source::{self, Error, Port};
use deja_bus::{Backoff, Link};
use deja_model::Name;
use deja_store::Directory;
use futures_util::{FutureExt, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::effects::PartitionLog;
use crate::holder::{self, Holder};
use crate::lease::{self, Lease};
use crate::nats::Nats;
use crate::router::{PassedOver, Router};
use crate::{Gateway, Layout, Partition, backups, upgrade};
use deja_service::Rate;
use deja_service::SharedEmbedder;
use deja_service::{Runtime, RuntimeError, Service, Settings, SettingsError};

const TICK: Duration = Duration::from_secs(1);
/// A worker that has not said hello for this long gets no share.
const SILENCE: Duration = Duration::from_secs(3);
/// What has been free for this long is taken, whatever the shares.
const CLAIM_AFTER: Duration = Duration::from_secs(2);
/// For the last snapshot, on stopping.
const LEAVE_PATIENCE: Duration = Duration::from_secs(20);

/// What one lease is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Hold(Partition),
    /// A tenant's input stream.
    Route(Name),
}

impl Duty {
    fn key(&self) -> String {
        match self {
            Self::Hold(partition) => partition.to_string(),
            Self::Route(tenant) => lease::router_key(tenant),
        }
    }
}

/// This process, as a member of the cluster.
pub struct Worker {
    /// New at every start, so that a worker never mistakes an earlier run's lease for its own.
    id: String,
    settings: Settings,
    duties: Vec<Duty>,
    embedder: SharedEmbedder,
    nats: Arc<OnceLock<Arc<Nats>>>,
    link: Link,
    /// The connection state of each input stream that it routes.
    inputs: Mutex<BTreeMap<Name, Link>>,
    runtimes: Mutex<BTreeMap<Partition, Runtime>>,
    _locks: Vec<Directory>,
}

/// What one worker knows of who does what.
#[derive(Default)]
struct Membership {
    /// Its own duties, each with the token that asks it to leave.
    own: BTreeMap<Duty, (CancellationToken, JoinHandle<()>)>,
    /// The revision of each other lease, and since when it has stood.
    seen: BTreeMap<Duty, (u64, Instant)>,
    /// When each worker last said hello.
    workers: BTreeMap<Vec<u8>, Instant>,
}

impl Worker {
    /// Locks the tenants' data directories, and connects to nothing yet.
    pub fn new(settings: &Settings, embedder: SharedEmbedder) -> Result<Arc<Self>, RuntimeError> {
        let mut duties = Vec::new();
        let mut locks = Vec::new();
        let mut random = [0; 8];
        for tenant in settings.tenant_names() {
            let own = settings.of_tenant(tenant)?;
            Runtime::check(&Layout::of(&own).nth(0).settings(settings)?)?;
            locks.push(Directory::lock(&own.data_dir()?)?);
            backups::clear_scratch(&own);
            duties
                .extend(Layout::of(&own).all().map(Duty::Hold).chain([Duty::Route(tenant.into())]));
        }
        getrandom::fill(&mut random).map_err(RuntimeError::failed)?;
        let id = hex::encode(random);
        let link = Link::new("nats");
        Ok(Arc::new(Self {
            id,
            settings: settings.clone(),
            duties,
            embedder,
            nats: Arc::default(),
            link,
            inputs: Mutex::default(),
            runtimes: Mutex::default(),
            _locks: locks,
        }))
    }

    /// The way to one tenant's partitions, wherever they are.
    pub fn gateway(&self, tenant: &Settings) -> Gateway {
        Gateway::new(Arc::clone(&self.nats), tenant)
    }

    fn runtimes(&self) -> MutexGuard<'_, BTreeMap<Partition, Runtime>> {
        self.runtimes.lock()
    }

    /// The services of the partitions that it holds.
    pub fn services(&self) -> Vec<Service> {
        self.runtimes().values().map(Runtime::service).collect()
    }

    /// Reads the rules again, and returns how many there are.
    pub fn reload_rules(&self) -> Result<usize, SettingsError> {
        self.runtimes()
            .values()
            .map(Runtime::reload_rules)
            .try_fold(0, |most, rules| Ok(most.max(rules?)))
    }

    /// Those of its own. Each partition that it holds has another, for its log.
    pub fn links(&self) -> Vec<Link> {
        // The last one stands for the log while it holds no partition.
        let own = [self.link.clone(), Link::connected("log")];
        self.inputs.lock().values().cloned().chain(own).collect()
    }

    /// Each thing that is not ready.
    pub fn problems(&self) -> Vec<String> {
        let problem =
            self.link.problem().or_else(|| self.inputs.lock().values().find_map(Link::problem));
        Vec::from_iter(problem.map(|problem| format!("bus: nats: {problem}")))
    }

    /// Works until `stop`, and then hands its duties on.
    pub async fn run(self: Arc<Self>, stop: &CancellationToken) -> Result<(), RuntimeError> {
        let mut membership = Membership::default();
        let work = async {
            // The model is loaded before any lease is taken, so that no takeover waits for it.
            self.embedder.get(&self.settings.embedder).await?;
            let nats = self.connect().await?;
            tokio::select! {
                failed = self.share_out(&nats, &mut membership) => failed.map_err(RuntimeError::failed),
                never = self.watch_pressure(&nats) => never,
            }
        };
        let result = stop.run_until_cancelled(work).await.unwrap_or(Ok(()));
        let left = membership.own.into_values().map(|(leave, task)| {
            leave.cancel();
            task
        });
        drop(tokio::time::timeout(LEAVE_PATIENCE, futures_util::future::join_all(left)).await);
        result
    }

    async fn connect(&self) -> Result<Arc<Nats>, RuntimeError> {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        let own = self.settings.cluster.partitions;
        loop {
            let open = async {
                let nats = Nats::open(&self.settings).await?;
                backups::check_restored(&nats).await?;
                upgrade::check(&nats).await?;
                Ok::<_, Error>((nats.partition_count(own).await?, nats))
            };
            match open.await {
                Ok((partitions, nats)) if partitions == own => return Ok(Arc::clone(self.nats.get_or_init(|| nats.into()))),
                Ok((partitions, _)) => return Err(SettingsError(format!("cluster.partitions is {own} here, but this cluster has {partitions}, which only a backup and a restore can change")).into()),
                Err(error) if self.link.problem() == Some(error.to_string()) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot join the cluster; trying again");
                    self.link.set(Some(error.to_string()));
                }
            }
            tokio::time::sleep(backoff.fail()).await;
        }
    }

    async fn watch_pressure(&self, nats: &Nats) -> Result<(), RuntimeError> {
        loop {
            // While NATS is away nothing enters the log, and the link says so.
            drop(nats.review_pressure(self.settings.cluster.snapshot_every.0).await);
            tokio::time::sleep(TICK).await;
        }
    }

    async fn share_out(
        self: &Arc<Self>,
        nats: &Arc<Nats>,
        membership: &mut Membership,
    ) -> Result<(), Error> {
        let mut hellos = nats.client.subscribe(nats.channel("hello")).await?;
        loop {
            let is_connected = nats.client.connection_state() == State::Connected;
            self.link.set((!is_connected).then(|| "the connection was lost".to_owned()));
            nats.client
                .publish(nats.channel("hello"), format!("{}{}", upgrade::HELLO, self.id).into())
                .await?;
            tokio::time::sleep(TICK).await;
            while let Some(Some(hello)) = hellos.next().now_or_never() {
                membership.workers.insert(hello.payload.to_vec(), Instant::now());
            }
            membership.workers.retain(|_, heard| heard.elapsed() < SILENCE);
            membership.own.retain(|_, (_, task)| !task.is_finished());

            let share = self.duties.len().div_ceil(membership.workers.len().max(1));
            if let Some((leave, _)) = membership.own.values().nth(share) {
                leave.cancel();
            }
            self.take_up(nats, membership, share).await;
            metrics::gauge!("deja_cluster_partitions").set(self.runtimes().len() as f64);
        }
    }

    /// Claims leases that are free or have run out.
    async fn take_up(
        self: &Arc<Self>,
        nats: &Arc<Nats>,
        membership: &mut Membership,
        share: usize,
    ) {
        let others: Vec<&Duty> =
            self.duties.iter().filter(|duty| !membership.own.contains_key(duty)).collect();
        let read = others
            .iter()
            .map(|duty| async { tokio::time::timeout(TICK, lease::read(nats, &duty.key())).await });
        let length = self.settings.cluster.lease.0;
        for (&duty, found) in others.iter().zip(futures_util::future::join_all(read).await) {
            // While the leases cannot be read they cannot be renewed either, which is no one's fault.
            let Ok(Ok((revision, record))) = found else {
                membership.seen.remove(duty);
                continue;
            };
            let seen = membership.seen.entry(duty.clone()).or_insert((revision, Instant::now()));
            if revision > seen.0 {
                *seen = (revision, Instant::now());
            }
            let free_for = seen.1.elapsed().checked_sub(if record.holder.is_some() {
                length
            } else {
                Duration::ZERO
            });
            if free_for.is_some_and(|time| membership.own.len() < share || time >= CLAIM_AFTER)
                && let Ok(lease) =
                    Lease::claim(nats, &duty.key(), (revision, record), &self.id, length).await
            {
                let leave = CancellationToken::new();
                let task = tokio::spawn(Arc::clone(self).serve(
                    Arc::clone(nats),
                    duty.clone(),
                    lease.into(),
                    leave.clone(),
                ));
                membership.own.insert(duty.clone(), (leave, task));
            }
        }
    }

    async fn serve(
        self: Arc<Self>,
        nats: Arc<Nats>,
        duty: Duty,
        lease: Arc<Lease>,
        leave: CancellationToken,
    ) {
        tracing::info!(lease = duty.key(), "took a lease");
        let renewing = Arc::clone(&lease);
        // In a task of its own, so that no work on the duty can delay a renewal.
        let mut kept = tokio::spawn(async move { renewing.keep().await });
        let work = async {
            match &duty {
                Duty::Hold(partition) => self.hold(&nats, partition, &lease, &leave).await,
                Duty::Route(tenant) => self.route(&nats, tenant, &lease, &leave).await,
            }
        };
        let result = tokio::select! {
            result = work => result,
            _ = &mut kept => Err("another worker has it now".into()),
        };
        kept.abort();
        match &duty {
            Duty::Hold(partition) => self.close(partition).await,
            Duty::Route(tenant) => _ = self.inputs.lock().remove(tenant),
        }
        lease.release().await;
        match result {
            Ok(()) => tracing::info!(lease = duty.key(), "handed a lease on"),
            Err(error) => {
                tracing::warn!(lease = duty.key(), %error, "lost a lease");
                // Another worker may do better, and gets the first try.
                leave.run_until_cancelled(tokio::time::sleep(CLAIM_AFTER)).await;
            }
        }
    }

    async fn hold(
        &self,
        nats: &Arc<Nats>,
        partition: &Partition,
        lease: &Arc<Lease>,
        leave: &CancellationToken,
    ) -> Result<(), Error> {
        metrics::counter!("deja_cluster_takeovers_total").increment(1);
        let settings = partition.settings(&self.settings)?;
        let log = Arc::new(PartitionLog {
            nats: Arc::clone(nats),
            partition: partition.clone(),
            lease: Arc::clone(lease),
            caught_up: CancellationToken::new(),
            entry_time: None.into(),
        });
        let runtime = holder::recover(&log, &settings, self.embedder.clone()).await?;
        let service = runtime.service();
        self.runtimes().insert(partition.clone(), runtime);
        service
            .health()
            .wait_until(|phase| matches!(phase, deja_service::health::Phase::Running))
            .await?;
        Holder::new(&log, &settings, service).await.serve(leave).await
    }

    /// Stops the partition's runtime and removes its files, which the next holder has no use for.
    async fn close(&self, partition: &Partition) {
        let runtime = self.runtimes().remove(partition);
        if let Some(runtime) = runtime {
            drop(runtime.stop().await);
        }
        if let Ok(folder) =
            partition.settings(&self.settings).and_then(|settings| settings.data_dir())
        {
            drop(tokio::fs::remove_dir_all(folder).await);
        }
    }

    async fn route(
        &self,
        nats: &Arc<Nats>,
        tenant: &str,
        lease: &Arc<Lease>,
        leave: &CancellationToken,
    ) -> Result<(), Error> {
        let own = self.settings.of_tenant(tenant)?;
        let masker = Masker::new(&own.masking.kinds);
        // The worker is connected already, so taking up the duty does not make it unready.
        let link = Link::connected("nats");
        self.inputs.lock().insert(tenant.into(), link.clone());
        while !leave.is_cancelled() {
            let (stop, passed_over) = (leave.child_token(), Arc::<PassedOver>::default());
            let inlet = Router {
                nats: Arc::clone(nats),
                lease: Arc::clone(lease),
                layout: nats.layout(tenant).clone(),
                masker: masker.clone(),
                rate: Rate::new(own.per_second),
                passed_over: Arc::clone(&passed_over),
            };
            let (link, masker, formats) = (link.clone(), masker.clone(), own.formats());
            let port = Port { inlet, link, formats, masker, stop: stop.clone() };
            // The next round starts from the first input that was passed over.
            let go_back = async {
                stop.run_until_cancelled(passed_over.any_recovered(nats)).await;
                stop.cancel();
            };
            tokio::join!(source::nats::run(own.nats.clone(), port), go_back);
        }
        Ok(())
    }
}
