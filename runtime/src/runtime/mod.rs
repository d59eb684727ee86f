//! Starts the actors on a thread of their own, and stops them in order.

#[cfg(test)]
mod simulation;
mod supervisor;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::SystemTime;

use deja_brain::{ActConfig, AgentSettings, Intake, SharedRules, TimeSource};
use deja_bus::masking::Masker;
use deja_embed::Embedder;
use deja_store::{Directory, Disk};
use tempfile::TempDir;
use tokio::sync::{oneshot, watch};

use crate::effects::{Agent, Agents, Dispatcher, SharedLog};
use crate::health::{Health, Phase};
use crate::settings::EmbedderSettings;
use crate::{RuntimeError, Service, Settings, SettingsError};
use deja_embed::setup;
use supervisor::Plan;

/// What a runtime is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Live input, on the wall clock.
    Run,
    /// Recorded input, on its own clock.
    Replay,
    /// A look at a stopped daemon's store, in which no time passes.
    Visit,
    /// The same, but to add to it: at the wall clock's time, and setting nothing off.
    Call,
}

/// Chooses how a [`Runtime`] runs.
#[must_use]
pub struct Builder {
    settings: Settings,
    purpose: Purpose,
    is_throwaway: bool,
    disk: Option<Arc<dyn Disk>>,
    agents: Agents,
    embedder: SharedEmbedder,
    log: Option<Arc<dyn SharedLog>>,
}

impl Builder {
    /// Lives by the inputs' own clock, so that the same inputs give the same decisions.
    pub fn replay(self) -> Self {
        Self { purpose: Purpose::Replay, ..self }
    }

    /// Uses a temporary data directory, which is removed when the runtime stops.
    pub fn throwaway(self) -> Self {
        Self { is_throwaway: true, ..self }
    }

    /// Adds an agent under this name, which `[agents.NAME]` may configure and rules may ask.
    ///
    /// Unless `act.agent` names another, the first one is asked about whatever is surfaced. Without
    /// a section of its own, it may call every action.
    pub fn agent(mut self, name: &str, agent: impl Agent) -> Self {
        let settings = &mut self.settings;
        settings.agents.entry(name.into()).or_insert_with(|| {
            let mut every = AgentSettings::default();
            every.actions = settings.actions.keys().cloned().collect();
            every
        });
        if settings.act.agent.is_empty() {
            settings.act.agent = name.into();
        }
        self.agents.insert(name, agent);
        self
    }

    #[doc(hidden)]
    pub fn sharing(self, embedder: SharedEmbedder) -> Self {
        Self { embedder, ..self }
    }

    #[doc(hidden)]
    pub fn following(self, log: Arc<dyn SharedLog>) -> Self {
        Self { log: Some(log), ..self }
    }

    #[doc(hidden)]
    pub fn call(self) -> Self {
        Self { purpose: Purpose::Call, ..self }
    }

    #[doc(hidden)]
    pub fn visit(self) -> Self {
        Self { purpose: Purpose::Visit, ..self }
    }

    /// Takes the data directory's lock and returns. Loading the model and recovering the store go
    /// on in the background; input may be sent meanwhile.
    pub fn start(self) -> Result<Runtime, RuntimeError> {
        let Self { settings, purpose, is_throwaway, disk, agents, embedder, log } = self;
        settings.check()?;
        let keys = settings.keys()?;
        let config = match purpose {
            Purpose::Visit | Purpose::Call => ActConfig::default(),
            _ => config_of(&settings, &agents)?,
        };
        let scratch = is_throwaway
            .then(|| TempDir::with_prefix("deja-"))
            .transpose()
            .map_err(RuntimeError::failed)?;
        let folder = scratch
            .as_ref()
            .map_or_else(|| settings.data_dir(), |scratch| Ok(scratch.path().to_owned()))?;
        let disk = match disk {
            Some(disk) => disk,
            None => Arc::new(Directory::lock(&folder)?),
        };
        let intake = Intake::default();
        let (phase, phases) = watch::channel(Phase::Starting("loading the model"));
        let service = Service::new(
            intake.clone(),
            Health::new(settings.health.clone(), phases),
            Masker::new(&settings.masking.kinds),
        );
        let clock = match purpose {
            Purpose::Run => {
                let log = log.clone();
                let past = move || log.as_ref()?.past_time();
                TimeSource::Wall(Arc::new(move || past().unwrap_or(SystemTime::now().into())))
            }
            Purpose::Call => TimeSource::Quiet(Arc::new(|| SystemTime::now().into())),
            Purpose::Replay | Purpose::Visit => TimeSource::Input,
        };
        let effects = (purpose == Purpose::Run)
            .then(|| Dispatcher::start(&settings, agents, service.clone(), log))
            .transpose()
            .map_err(RuntimeError::failed)?;
        let dispatch = effects.as_ref().map_or_else(|| Arc::new(drop) as _, Dispatcher::inlet);
        let (rules, own_settings) = (Arc::clone(&config.rules), settings.clone());
        let plan = Plan {
            settings,
            purpose,
            is_throwaway,
            disk,
            keys,
            intake,
            clock,
            phase,
            config,
            dispatch,
        };

        // The two actors hand work back and forth for every recall. On one thread that costs no
        // wake-up, and a sync blocks nothing but them.
        let actors = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(RuntimeError::failed)?;
        let (report, ended) = oneshot::channel();
        let thread = std::thread::Builder::new().name("deja-brain".to_owned()).spawn(move || {
            let result = actors.block_on(live(plan, embedder));
            drop((actors, effects, scratch));
            drop(report.send(result));
        });
        thread.map_err(RuntimeError::failed)?;
        Ok(Runtime { service, ended, settings: own_settings, rules })
    }
}

fn config_of(settings: &Settings, agents: &Agents) -> Result<ActConfig, SettingsError> {
    let definitions = settings.definitions();
    definitions
        .check()
        .and_then(|()| crate::effects::check(settings, agents))
        .map_err(SettingsError)?;
    Ok(ActConfig {
        definitions: definitions.into(),
        describe_call: Some(crate::effects::call_describer(settings)),
        rules: SharedRules::new(Arc::new(settings.rules()?).into()),
    })
}

/// The embedder of all runtimes in a process. The first that needs it loads it.
#[derive(Clone, Default)]
pub struct SharedEmbedder(Arc<tokio::sync::OnceCell<Result<Embedder, RuntimeError>>>);

impl SharedEmbedder {
    /// A handle for one more memory.
    pub async fn get(&self, settings: &EmbedderSettings) -> Result<Embedder, RuntimeError> {
        let load = async || {
            let files = setup::model_files(settings).await.map_err(|error| {
                error.downcast().map_or_else(RuntimeError::failed, RuntimeError::Settings)
            })?;
            Embedder::start(&files, settings.threads()).map_err(RuntimeError::failed)
        };
        self.0.get_or_init(load).await.as_ref().map(Embedder::share).map_err(Clone::clone)
    }
}

async fn live(plan: Plan, embedder: SharedEmbedder) -> Result<(), RuntimeError> {
    let (intake, phase) = (plan.intake.clone(), plan.phase.clone());
    let result = async {
        let embedder = tokio::select! {
            biased;
            embedder = embedder.get(&plan.settings.embedder) => embedder?,
            () = intake.closed() => return Ok(()),
        };
        supervisor::supervise(plan, embedder).await
    };
    let result = result.await;
    phase.send_replace(Phase::Ended(result.clone().err()));
    intake.abandon().await;
    result
}

/// A running brain and memory. Dropping it stops them, without waiting.
pub struct Runtime {
    service: Service,
    ended: oneshot::Receiver<Result<(), RuntimeError>>,
    settings: Settings,
    rules: SharedRules,
}

impl Runtime {
    /// A runtime on the wall clock, in the settings' data directory.
    pub fn builder(settings: Settings) -> Builder {
        Builder {
            settings,
            purpose: Purpose::Run,
            is_throwaway: false,
            disk: None,
            agents: Agents::default(),
            embedder: SharedEmbedder::default(),
            log: None,
        }
    }

    /// Says what would keep a runtime from starting with these settings.
    #[doc(hidden)]
    pub fn check(settings: &Settings) -> Result<(), SettingsError> {
        settings.keys().and_then(|_| config_of(settings, &Agents::default())).map(drop)
    }

    /// The handle through which it is used.
    pub fn service(&self) -> Service {
        self.service.clone()
    }

    /// Waits until the model is loaded and the store recovered.
    pub async fn ready(&self) -> Result<(), RuntimeError> {
        self.service
            .health()
            .wait_until(|phase| matches!(phase, Phase::Running | Phase::DiskFull))
            .await
    }

    /// Reads `act.rules` again, and returns how many there are. A bad file leaves the old ones in force.
    pub fn reload_rules(&self) -> Result<usize, SettingsError> {
        let rules = self.settings.rules()?;
        let count = rules.count();
        *self.rules.write() = Arc::new(rules);
        Ok(count)
    }

    /// Finishes the input that was accepted, checkpoints, and releases the data directory.
    pub async fn stop(mut self) -> Result<(), RuntimeError> {
        self.service.intake().close();
        (&mut self.ended)
            .await
            .unwrap_or_else(|_| Err(RuntimeError::failed("the runtime's thread crashed")))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.service.intake().close();
    }
}
