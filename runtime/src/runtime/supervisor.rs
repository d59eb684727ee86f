//! Restarts the brain and the memory daemon, with back-off, when either fails.
//!
//! They restart together: what was in RAM may be half changed, so all of it is discarded and
//! rebuilt from the last commit. Accepted input waits in the intake meanwhile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deja_brain::{ActConfig, Brain, BrainParts, Dispatch, Intake, TimeSource};
use deja_bus::Backoff;
use deja_embed::Embedder;
use deja_memory::{Daemon, DaemonHandle, DaemonStopped, Memory};
use deja_store::{Disk, Frozen, Keys, StoreError, is_store_file};
use ractor::concurrency::JoinHandle;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{oneshot, watch};

use super::{Purpose, RuntimeError};
use crate::Settings;
use crate::health::Phase;

/// After running this long or getting this far, a failure is a new one and not the same again.
const SETTLED: Duration = Duration::from_secs(10);
const SETTLED_TURNS: u64 = 100;
/// A daemon tries for ever. A command that someone waits for gives up after this many in a row.
const MAX_FAILURES: u32 = 6;

/// How often a full disk is looked at.
const ROOM_CHECK_PERIOD: Duration = Duration::from_millis(500);

pub(super) struct Plan {
    pub(super) settings: Settings,
    pub(super) purpose: Purpose,
    pub(super) is_throwaway: bool,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) keys: Keys,
    pub(super) intake: Intake,
    pub(super) clock: TimeSource,
    pub(super) config: ActConfig,
    pub(super) dispatch: Arc<dyn Fn(Dispatch) + Send + Sync>,
    pub(super) phase: watch::Sender<Phase>,
}

/// Runs the actors until the intake is closed and drained, or until they cannot go on.
pub(super) async fn supervise(plan: Plan, embedder: Embedder) -> Result<(), RuntimeError> {
    let (report, ended) = oneshot::channel();
    let backoff = Backoff::steady(Duration::from_millis(50), Duration::from_secs(5));
    let state = State {
        plan,
        embedder,
        backoff,
        children: Vec::new(),
        started: None,
        is_disk_full: false,
        has_panicked: false,
        report: Some(report),
    };
    let (supervisor, task) =
        Actor::spawn(None, Supervisor, state).await.map_err(RuntimeError::failed)?;
    supervisor.send_message(Order::Start).map_err(RuntimeError::failed)?;
    task.await.map_err(RuntimeError::failed)?;
    ended.await.unwrap_or_else(|_| {
        Err(RuntimeError::failed("recovering the store crashed; the data directory may be damaged"))
    })
}

struct Supervisor;
#[derive(Clone, Copy)]
enum Order {
    Start,
    /// Start over on the real disk, once it has this many bytes free.
    AwaitRoom(u64),
}

/// What has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Recovery,
    Memory,
    Brain,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Recovery => "recovery",
            Self::Memory => "memory",
            Self::Brain => "brain",
        }
    }
}

struct State {
    plan: Plan,
    embedder: Embedder,
    backoff: Backoff,
    children: Vec<(Part, ActorCell, JoinHandle<()>)>,
    /// When they began to run, and the intake's progress then.
    started: Option<(Instant, u64)>,
    /// While it is, the actors run on a frozen view of the store and only answer queries.
    is_disk_full: bool,
    has_panicked: bool,
    report: Option<oneshot::Sender<Result<(), RuntimeError>>>,
}

impl Actor for Supervisor {
    type Msg = Order;
    type State = State;
    type Arguments = State;

    async fn pre_start(
        &self,
        _: ActorRef<Order>,
        state: State,
    ) -> Result<State, ActorProcessingErr> {
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match order {
            Order::Start => {}
            Order::AwaitRoom(_) if !state.is_disk_full || state.children.is_empty() => {
                return Ok(());
            }
            Order::AwaitRoom(needed)
                if state.plan.disk.free_bytes().is_ok_and(|free| free < needed) =>
            {
                myself.send_after(ROOM_CHECK_PERIOD, move || order);
                return Ok(());
            }
            Order::AwaitRoom(_) => {
                tracing::info!("the disk has room again");
                state.plan.phase.send_replace(Phase::Restarting {
                    cause: "it has room again".to_owned(),
                    is_disk: true,
                });
                state.stop_children().await;
                state.is_disk_full = false;
                // A killed brain's state holds the pending batches until the news of its end has been handled.
                return Ok(myself.send_message(Order::Start)?);
            }
        }
        match state.start(&myself).await {
            Ok(()) => drop(state.plan.phase.send_replace(if state.is_disk_full {
                Phase::DiskFull
            } else {
                Phase::Running
            })),
            Err(error) => state.fail(&myself, Part::Recovery, error).await,
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let part_of = |cell: &ActorCell| {
            state
                .children
                .iter()
                .find(|(_, child, _)| child.get_id() == cell.get_id())
                .map(|&(part, ..)| part)
        };
        match event {
            // A brain that lost its daemon is not the cause; the daemon's own report is.
            SupervisionEvent::ActorFailed(cell, error) if !error.is::<DaemonStopped>() => {
                if let Some(part) = part_of(&cell) {
                    state.fail(&myself, part, error).await;
                }
            }
            SupervisionEvent::ActorTerminated(cell, last_state, _) if part_of(&cell).is_some() => {
                drop(last_state);
                state.end(&myself, Ok(())).await;
            }
            _ => {}
        }
        Ok(())
    }
}

impl State {
    async fn start(&mut self, myself: &ActorRef<Order>) -> Result<(), ActorProcessingErr> {
        let Plan {
            settings,
            purpose,
            disk,
            keys,
            intake,
            clock,
            phase,
            is_throwaway,
            config,
            dispatch,
        } = &self.plan;
        if std::mem::take(&mut self.has_panicked) {
            intake.blame_current_input().await;
        }
        if self.backoff.failures() == 0 {
            phase.send_replace(Phase::Starting("recovering the store"));
        }
        let (supervisor, embedder) = (myself.get_cell(), self.embedder.clone());
        let disk = if self.is_disk_full {
            Arc::new(Frozen::over(Arc::clone(disk))?)
        } else {
            Arc::clone(disk)
        };
        let memory = match purpose {
            Purpose::Visit | Purpose::Call if *purpose == Purpose::Visit || disk.list()?.iter().any(|name| is_store_file(name)) => Memory::open_as_last_run(disk, keys, embedder)?.map_err(|model| {
                format!(
                    "this store was made with another embedder; add --set embedder.model={model}"
                )
            })?,
            _ => Memory::open(disk, keys, settings.memory.clone(), embedder)?,
        };
        if self.is_disk_full {
            let needed = memory.headroom();
            myself.send_after(self.backoff.wait().max(ROOM_CHECK_PERIOD), move || {
                Order::AwaitRoom(needed)
            });
        }
        let (daemon, task) = Actor::spawn_linked(None, Daemon, memory, supervisor.clone()).await?;
        self.children.push((Part::Memory, daemon.get_cell(), task));
        let parts = BrainParts {
            settings: settings.brain.clone(),
            intake: intake.clone(),
            daemon: DaemonHandle(daemon),
            embedder: self.embedder.clone(),
            clock: clock.clone(),
            config: config.clone(),
            dispatch: Arc::clone(dispatch),
            checkpoints_at_end: !is_throwaway,
            is_read_only: self.is_disk_full,
        };
        let (brain, task) = Actor::spawn_linked(None, Brain, parts, supervisor).await?;
        self.children.push((Part::Brain, brain.get_cell(), task));
        self.started = Some((Instant::now(), intake.load().progress));
        Ok(())
    }

    /// Once this returns, nothing has the store's files open.
    async fn stop_children(&mut self) {
        for (_, child, task) in self.children.drain(..).rev() {
            child.kill();
            drop(task.await);
        }
    }

    async fn fail(&mut self, myself: &ActorRef<Order>, part: Part, error: ActorProcessingErr) {
        self.stop_children().await;
        let Plan { intake, purpose, phase, .. } = &self.plan;
        let (store_error, has_run) =
            (error.downcast_ref::<StoreError>(), !matches!(*phase.borrow(), Phase::Starting(_)));
        if self.started.take().is_some_and(|(at, progress)| {
            at.elapsed() > SETTLED || intake.load().progress > progress + SETTLED_TURNS
        }) {
            self.backoff.succeed();
        }
        let wait = self.backoff.fail();
        let may_pass = store_error
            .map_or(part != Part::Recovery, |error| matches!(error, StoreError::Io { .. }));
        let is_patient = *purpose == Purpose::Run && !intake.is_closed();
        let is_full = is_patient && store_error.is_some_and(StoreError::is_disk_full);
        if !may_pass
            || !(has_run || is_full)
            || (!is_patient && self.backoff.failures() > MAX_FAILURES)
        {
            let error = error
                .downcast::<StoreError>()
                .map_or_else(RuntimeError::failed, |error| RuntimeError::from(*error));
            return self.end(myself, Err(error)).await;
        }
        self.is_disk_full = is_full;
        self.has_panicked |= store_error.is_none();
        tracing::error!(part = part.name(), %error, ?wait, "failed; restarting from the last commit");
        metrics::counter!("deja_restarts_total", "part" => part.name()).increment(1);
        phase.send_replace(Phase::Restarting {
            cause: error.to_string(),
            is_disk: store_error.is_some(),
        });
        myself.send_after(if is_full { Duration::ZERO } else { wait }, || Order::Start);
    }

    async fn end(&mut self, myself: &ActorRef<Order>, result: Result<(), RuntimeError>) {
        self.stop_children().await;
        if let Some(report) = self.report.take() {
            drop(report.send(result));
        }
        myself.stop(None);
    }
}
