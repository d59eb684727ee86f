//! The repair loop as an agent on deja's runtime: the failing test is its event, the repair its
//! goal, and each try one step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use deja_code::{Brief, Codebase, Error, Model, Repair, RepairOptions, Reply};
use deja_model::{Answer, Input, Period, Situation, Timer, clip, filled};
use deja_service::effects::Completer;
use tokio::sync::{Mutex, mpsc};

use super::CodeService;
use crate::{Agent, AgentError, Runtime, Settings};

const NAME: &str = "repair";
const STOP_POLL: Duration = Duration::from_millis(50);
/// How much of the test command, and of what a step says, the runtime is told.
const COMMAND_BYTES: usize = 500;
const STEP_BYTES: usize = 1000;
/// The runtime's limits lie this far past the repair's, which stops by itself.
const GRACE: Duration = Duration::from_secs(300);

struct Repairer {
    codebase: Codebase,
    repair: Arc<Mutex<Option<Repair>>>,
    ended: mpsc::Sender<Result<(), Error>>,
}

impl Agent for Repairer {
    async fn act(&self, situation: Situation) -> Result<Answer, AgentError> {
        let mut repair = Arc::clone(&self.repair).lock_owned().await;
        let step = self.codebase.with_project(move |project| {
            let repair = repair.as_mut().ok_or(Error::Interrupted)?;
            Ok((repair.step(project)?, repair.is_fixed()))
        });
        let mut answer = Answer::default();
        answer.goal =
            situation.goal.is_none().then(|| format!("Repair: {}", situation.input.headline));
        match step.await {
            Ok((Some(happened), _)) => {
                tracing::info!("{}", deja_model::printable(&happened));
                answer.timer = Some(filled!(Timer {
                    after: Period::default(),
                    text: clip(&happened, STEP_BYTES).to_owned(),
                }));
            }
            ending => {
                let verdict = if matches!(ending, Ok((_, true))) {
                    &mut answer.done
                } else {
                    &mut answer.failed
                };
                *verdict = Some("No try is left to make".to_owned());
                drop(self.ended.try_send(ending.map(drop)));
            }
        }
        Ok(answer)
    }
}

fn model(settings: &Settings, name: &str, stop: Arc<AtomicBool>) -> Result<Model> {
    let completer = Completer::of(settings, name).map_err(crate::SettingsError)?;
    let prompt_bytes = completer.room().saturating_sub(Brief::INSTRUCTIONS.len());
    let tokio = tokio::runtime::Handle::current();
    let complete = move |prompt| {
        let stopped = async {
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(STOP_POLL).await;
            }
        };
        tokio.block_on(async {
            tokio::select! {
                said = completer.complete(Brief::INSTRUCTIONS, prompt, Brief::response_format()) => said,
                () = stopped => Err("interrupted".to_owned()),
            }
        })
    };
    Ok(Model { complete: Box::new(complete), prompt_bytes })
}

/// The user's settings without their rules and actions, and with a store that goes with the repair.
fn runtime_settings(settings: &Settings, repair: &Repair, options: &RepairOptions) -> Settings {
    let mut own = Settings {
        embedder: settings.embedder.clone(),
        data_dir: repair.scratch().join("agent"),
        ..Settings::default()
    };
    // One step reproduces the failure, and one ends the repair.
    own.act.max_steps = usize::from(options.tries) + 2;
    own.act.max_time = Period(options.time.0.saturating_add(GRACE));
    own.act.runaway_limit = u32::MAX;
    let agent = own.agents.entry(NAME.into()).or_default();
    agent.timeout = own.act.max_time;
    agent.attempts = 1;
    agent.recall = false;
    own
}

pub(super) async fn repair(
    service: &CodeService,
    options: RepairOptions,
    stop: Arc<AtomicBool>,
) -> Result<Reply> {
    let CodeService { codebase, settings, embedder } = service;
    let model =
        options.model.as_ref().map(|name| model(settings, name, Arc::clone(&stop))).transpose()?;
    let wanted = options.clone();
    let repair = codebase.with_project(|project| Repair::new(project, wanted, model, stop)).await?;
    let settings = runtime_settings(settings, &repair, &options);
    let time_limit = settings.act.max_time.0;
    let repair = Arc::new(Mutex::new(Some(repair)));
    let (ended, mut ending) = mpsc::channel(1);
    let agent = Repairer { codebase: codebase.clone(), repair: Arc::clone(&repair), ended };
    let runtime =
        Runtime::builder(settings).sharing(embedder.clone()).agent(NAME, agent).start()?;

    let mut failure =
        Input::event(format!("This test fails: {}", clip(&options.test, COMMAND_BYTES)));
    failure.attrs.set("severity", "critical");
    let pursue = async {
        runtime.service().observe(failure).await?;
        let ended = tokio::time::timeout(time_limit, ending.recv()).await;
        anyhow::Ok(ended.ok().flatten().context("the repair ran past its time")??)
    };
    pursue.await.and(runtime.stop().await.map_err(Into::into))?;

    let repair = repair.lock().await.take().context("the repair is over")?;
    Ok(codebase.with_project(|project| repair.conclude(project)).await?.into())
}
