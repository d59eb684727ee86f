//! Is it alive, and is it ready? Health means progress, not that a thread exists.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deja_brain::{Intake, Load};
use deja_bus::Link;
use deja_memory::protocol::read;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::RuntimeError;
use crate::settings::HealthSettings;

/// How long a probe waits for the memory to answer.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub enum Phase {
    Starting(&'static str),
    Running,
    /// Running, but only to answer queries.
    DiskFull,
    Restarting {
        cause: String,
        is_disk: bool,
    },
    Ended(Option<RuntimeError>),
}

#[derive(Default)]
struct Watched {
    links: Vec<Link>,
    /// Since when work has waited with the progress count at this value.
    stuck: Option<(Instant, u64)>,
}

#[derive(Clone)]
pub struct Health {
    settings: HealthSettings,
    phase: watch::Receiver<Phase>,
    watched: Arc<Mutex<Watched>>,
}

impl Health {
    pub(crate) fn new(settings: HealthSettings, phase: watch::Receiver<Phase>) -> Self {
        Self { settings, phase, watched: Arc::default() }
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock()
    }

    /// A source's link, which readiness then depends on.
    pub fn link(&self, name: &'static str) -> Link {
        let link = Link::new(name);
        self.watched().links.push(link.clone());
        link
    }

    /// The links of its sources.
    pub fn links(&self) -> Vec<Link> {
        self.watched().links.clone()
    }

    /// Waits for a phase, or for the end, with its error if there was one.
    pub async fn wait_until(&self, wanted: impl Fn(&Phase) -> bool) -> Result<(), RuntimeError> {
        match self
            .phase
            .clone()
            .wait_for(|phase| wanted(phase) || matches!(phase, Phase::Ended(_)))
            .await
            .as_deref()
        {
            Ok(Phase::Ended(Some(error))) => Err(error.clone()),
            Ok(_) => Ok(()),
            Err(_) => Err(RuntimeError::Failed("the runtime's thread crashed".to_owned())),
        }
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::DiskFull)
    }

    /// Why the actors are not running, if they are not.
    pub(crate) fn outage(&self) -> Option<String> {
        match &*self.phase.borrow() {
            Phase::Running | Phase::DiskFull => None,
            Phase::Starting(step) => Some(format!("recovery: {step}")),
            Phase::Restarting { cause, is_disk: true } => Some(format!("disk: {cause}")),
            Phase::Restarting { cause, is_disk: false } => {
                Some(format!("recovery: restarting after {cause}"))
            }
            Phase::Ended(_) => Some("shutdown: stopped".to_owned()),
        }
    }

    /// Fails when work waits and nothing has progressed for `health.stall_after`.
    pub fn liveness(&self, load: Load) -> Result<(), String> {
        // A first recovery takes as long as the store is large, and a restart would only repeat it.
        // Nor would it make room on the disk.
        let is_excused = matches!(*self.phase.borrow(), Phase::Starting(_) | Phase::DiskFull);
        let is_waiting = (load.waiting_bytes > 0 || load.waiting_reads > 0) && !is_excused;
        let stuck = &mut self.watched().stuck;
        let since = stuck
            .filter(|&(_, progress)| progress == load.progress)
            .map_or_else(Instant::now, |(since, _)| since);
        *stuck = is_waiting.then_some((since, load.progress));
        match since.elapsed() {
            long if is_waiting && long > self.settings.stall_after.0 => {
                Err(format!("work is waiting, and nothing has progressed for {} s", long.as_secs()))
            }
            _ => Ok(()),
        }
    }

    /// Each thing that is not ready, as `part: reason`.
    pub async fn problems(&self, intake: &Intake) -> Vec<String> {
        let links = self.links();
        let mut problems: Vec<_> = links
            .iter()
            .filter_map(|link| Some(format!("bus: {}: {}", link.name(), link.problem()?)))
            .collect();
        if let Some(outage) =
            self.outage().or_else(|| intake.is_closed().then(|| "shutdown: draining".to_owned()))
        {
            problems.insert(0, outage);
            return problems;
        }
        problems.extend(
            self.is_disk_full()
                .then(|| "disk: it is full, so only queries are answered".to_owned()),
        );
        let asked = tokio::time::timeout(PROBE_TIMEOUT, intake.ask(read::Vitals));
        let Ok(Ok(vitals)) = asked.await else {
            problems.push(format!("memory: no answer within {} s", PROBE_TIMEOUT.as_secs()));
            return problems;
        };
        let held = &vitals.status;
        if held.items > held.max_items || held.disk_bytes > held.max_bytes {
            problems.push("compaction: the store is still above its budget".to_owned());
        }
        let lag = vitals.status.embedding_backlog;
        if lag > self.settings.max_index_lag {
            problems.push(format!("index lag: {lag} memories wait for their vectors"));
        }
        if let Some(age) =
            vitals.checkpoint_age.filter(|age| *age > self.settings.max_checkpoint_time.0)
        {
            problems
                .push(format!("compaction: a checkpoint has been running for {} s", age.as_secs()));
        }
        problems
    }
}
