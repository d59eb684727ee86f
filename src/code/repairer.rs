//! The repair loop as an agent on deja's runtime: the failing test is its event, the repair its
//! goal, and each try one step.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use deja_code::{Brief, Model, Repair, RepairOptions};
use deja_model::{Answer, Input, Period, Situation, Timer, clip, filled};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

use super::requests::Fix;
use super::{Codebase, Reply, views};
use crate::{Agent, AgentError, Runtime, Settings};
use deja_service::effects::Completer;

const NAME: &str = "repair";
/// What a command is shown of the code. It can read the rest itself.
const COMMAND_CONTEXT_TOKENS: usize = 8000;
/// The runtime's limits lie this far past the repair's, which stops by itself.
const GRACE: Duration = Duration::from_secs(300);

struct Repairer {
    codebase: Codebase,
    repair: Arc<Mutex<Option<Repair>>>,
    ended: mpsc::Sender<Result<()>>,
}

impl Agent for Repairer {
    async fn act(&self, situation: Situation) -> Result<Answer, AgentError> {
        let mut repair = Arc::clone(&self.repair).lock_owned().await;
        let step = self.codebase.with_project(move |project| {
            let repair = repair.as_mut().context("the repair is over")?;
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
                    text: clip(&happened, 1000).to_owned(),
                }));
            }
            ending => {
                *if matches!(ending, Ok((_, true))) {
                    &mut answer.done
                } else {
                    &mut answer.failed
                } = Some("No try is left to make".to_owned());
                drop(self.ended.try_send(ending.map(drop)));
            }
        }
        Ok(answer)
    }
}

/// The model, and how much code it has room for.
fn model(settings: &Settings, name: &str, stop: &Arc<AtomicBool>) -> Result<(Model, usize)> {
    let completer = Completer::of(settings, name).map_err(crate::SettingsError)?;
    let (room, stop, tokio) = (
        completer.room().saturating_sub(Brief::INSTRUCTIONS.len()),
        Arc::clone(stop),
        tokio::runtime::Handle::current(),
    );
    let text = json!({"type": "string"});
    let object = |properties: serde_json::Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let edit =
        object(json!({"path": text, "find": text, "replace": text}), &["path", "find", "replace"]);
    let schema = object(
        json!({"cause": text, "edits": {"type": "array", "items": edit}}),
        &["cause", "edits"],
    );
    let format = json!({"type": "json_schema", "json_schema": {"name": "repair", "strict": true, "schema": schema}});
    let ask = move |brief: &Brief| {
        let stopped = async {
            while !stop.load(std::sync::atomic::Ordering::Relaxed) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio.block_on(async {
            tokio::select! {
                said = completer.complete(Brief::INSTRUCTIONS, brief.prompt(room), format.clone()) => said,
                () = stopped => Err("interrupted".to_owned()),
            }
        })
    };
    Ok((Box::new(ask), room / 2 / deja_model::BYTES_PER_TOKEN))
}

/// The user's settings without their rules and actions, and with a store that goes with the repair.
fn runtime_settings(settings: &Settings, repair: &Repair, fix: &Fix) -> Settings {
    let mut own = Settings {
        embedder: settings.embedder.clone(),
        data_dir: repair.scratch().join("agent"),
        ..Settings::default()
    };
    (own.act.max_steps, own.act.max_time, own.act.runaway_limit) =
        (usize::from(fix.tries) + 2, Period(fix.time.0.saturating_add(GRACE)), u32::MAX);
    let agent = own.agents.entry(NAME.into()).or_default();
    (agent.timeout, agent.attempts, agent.recall) = (own.act.max_time, 1, false);
    own
}

pub(super) async fn repair(codebase: &Codebase, fix: Fix, stop: Arc<AtomicBool>) -> Result<Reply> {
    let (model, context_tokens) = fix
        .model
        .as_deref()
        .map(|name| model(&codebase.settings, name, &stop))
        .transpose()?
        .unzip();
    let options = RepairOptions {
        test: fix.test.clone(),
        suite: fix.suite.clone(),
        proposer: fix.proposer.clone(),
        branch: fix.branch.clone(),
        tries: fix.tries.into(),
        time: fix.time.0,
        test_time: fix.test_time.0,
        memory_bytes: fix.memory.0,
        context_tokens: context_tokens.unwrap_or(COMMAND_CONTEXT_TOKENS),
        is_sandboxed: !fix.no_sandbox,
        share: fix
            .share
            .iter()
            .map(|path| path.canonicalize().with_context(|| format!("--share {}", path.display())))
            .collect::<Result<_>>()?,
        env: fix.env.clone(),
    };
    let repair = codebase
        .with_project(move |project| Ok(Repair::new(project, options, model, stop)?))
        .await?;
    let settings = runtime_settings(&codebase.settings, &repair, &fix);
    let (patience, repair, (ended, mut ending)) =
        (settings.act.max_time.0, Arc::new(Mutex::new(Some(repair))), mpsc::channel(1));
    let agent = Repairer { codebase: codebase.clone(), repair: Arc::clone(&repair), ended };
    let runtime =
        Runtime::builder(settings).sharing(codebase.embedder.clone()).agent(NAME, agent).start()?;

    let mut failure = Input::event(format!("This test fails: {}", clip(&fix.test, 500)));
    failure.attrs.set("severity", "critical");
    let pursue = async {
        runtime.service().observe(failure).await?;
        tokio::time::timeout(patience, ending.recv())
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Err(anyhow!("the repair ran past its time")))
    };
    pursue.await.and(runtime.stop().await.map_err(Into::into))?;

    let repair = repair.lock().await.take().context("the repair is over")?;
    let repaired = codebase.with_project(move |project| Ok(repair.conclude(project)?)).await?;
    Ok(Reply { is_good: repaired.verified, ..Reply::of(repaired, views::repaired) })
}
