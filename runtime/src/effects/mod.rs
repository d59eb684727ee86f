//! Carries out the outbox's effects, on threads of their own, so that no slow agent or receiver
//! can hold up the loop.

mod agent;
mod command;
mod completer;
mod describe;
mod dialect;
mod extractor;
mod model;
mod slack;
mod template;
mod transport;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use deja_brain::protocol::{change, read};
use deja_brain::{
    ActionSettings, AgentSettings, Attempted, Dispatch, Failure, Routed, Unavailable, Work,
};
use deja_model::{Answer, Brief, Message, Name, Timestamp};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub(crate) use agent::Agents;
pub use agent::{Agent, AgentError};
pub use completer::Completer;
pub(crate) use describe::call_describer;
pub use extractor::Extractor;

use crate::{Service, Settings, brief};
use template::Templates;
use transport::Transport;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Says what is wrong with the actions and agents of the settings, if anything is.
pub(crate) fn check(settings: &Settings, embedded: &Agents) -> Result<(), String> {
    let check_url = |key: String, url: &str| match reqwest::Url::parse(url) {
        _ if url.is_empty() => Ok(()),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(()),
        _ => Err(format!("{key} must be an http or https URL")),
    };
    let check_subject = |key: String, subject: &str| match subject {
        "" => Ok(()),
        _ if settings.nats.url.is_empty() => Err(format!("{key} needs nats.url")),
        _ if subject.starts_with(&format!("{}.in.", settings.nats.prefix)) => {
            Err(format!("{key}: deja's own output must not be its input"))
        }
        _ if subject.contains([' ', '*', '>']) => {
            Err(format!("{key} must be a subject without spaces or wildcards"))
        }
        _ => Ok(()),
    };
    for (name, action) in &settings.actions {
        check_url(format!("actions.{name}.webhook"), &action.webhook)?;
        check_subject(format!("actions.{name}.publish"), &action.publish)?;
        if !action.slack_channel.is_empty() {
            slack::authorisation(action).map_err(|problem| format!("actions.{name}.{problem}"))?;
        }
        Templates::check(action)
            .and_then(|()| transport::headers(action).map(drop))
            .map_err(|problem| format!("actions.{name}: {problem}"))?;
    }
    for (name, agent) in &settings.agents {
        check_url(format!("agents.{name}.url"), &agent.url)?;
        check_url(format!("agents.{name}.endpoint"), &agent.endpoint)?;
        check_subject(format!("agents.{name}.subject"), &agent.subject)?;
        model::check(agent).map_err(|problem| format!("agents.{name}: {problem}"))?;
        if [&agent.url, &agent.subject, &agent.endpoint].iter().all(|way| way.is_empty())
            && embedded.get(name).is_none()
        {
            return Err(format!("agents.{name} needs one of url, subject and endpoint"));
        }
    }
    Ok(())
}

/// A log that several machines apply. What comes of an effect reaches the brain through it, so
/// that a successor does not carry the effect out again.
pub trait SharedLog: Send + Sync {
    /// Ends once this process has applied all of it, and never if another has taken its place.
    fn may_act(&self) -> BoxFuture<'_, ()>;

    /// While the log is applied again, the time of the entry that it has come to. Timers and
    /// approvals then run out between the same entries as they did the first time.
    fn past_time(&self) -> Option<Timestamp>;

    /// Ends once the log has the result.
    fn record(&self, cause: u64, result: Result<Attempted, Failure>) -> BoxFuture<'_, ()>;
}

struct Worker {
    settings: Settings,
    agents: Agents,
    service: Service,
    log: Option<Arc<dyn SharedLog>>,
    transport: Transport,
    templates: Templates,
    /// A restarted brain hands out again what may still be running.
    running: Mutex<HashSet<u64>>,
}

/// Dropping it abandons what is running. The outbox still holds that for the next start.
pub(crate) struct Dispatcher {
    threads: Option<tokio::runtime::Runtime>,
    handle: tokio::runtime::Handle,
    worker: Arc<Worker>,
}

impl Dispatcher {
    pub(crate) fn start(
        settings: &Settings,
        agents: Agents,
        service: Service,
        log: Option<Arc<dyn SharedLog>>,
    ) -> std::io::Result<Self> {
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("deja-effects")
            .enable_all()
            .build()?;
        let (transport, templates) = (Transport::new(&settings.nats), Templates::new(settings));
        let worker = Worker {
            settings: settings.clone(),
            agents,
            service,
            log,
            transport,
            templates,
            running: Mutex::default(),
        };
        Ok(Self { handle: threads.handle().clone(), threads: Some(threads), worker: worker.into() })
    }

    /// Where the brain hands its effects. It limits how many run at once.
    pub(crate) fn inlet(&self) -> Arc<dyn Fn(Dispatch) + Send + Sync> {
        let (handle, worker) = (self.handle.clone(), Arc::clone(&self.worker));
        Arc::new(move |dispatch| {
            if worker.running.lock().insert(dispatch.id) {
                handle.spawn(Arc::clone(&worker).run(dispatch));
            }
        })
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        if let Some(threads) = self.threads.take() {
            threads.shutdown_timeout(Duration::from_millis(200));
        }
    }
}

impl Worker {
    async fn run(self: Arc<Self>, dispatch: Dispatch) {
        let Dispatch { id, cause, .. } = dispatch;
        if let Some(log) = &self.log {
            log.may_act().await;
            // The log may have had its result meanwhile, or have made it wait for approval again.
            self.running.lock().remove(&id);
            let is_due = matches!(self.insist(read::EffectOf { cause }).await, Some(Some(_)));
            if !is_due || !self.running.lock().insert(id) {
                return;
            }
        }
        // In a task of its own, so that a panic in an embedded agent is only a failed attempt.
        let worker = Arc::clone(&self);
        let attempt = tokio::spawn(async move { worker.attempt(dispatch).await }).await;
        let mut result =
            attempt.unwrap_or_else(|crash| Err(Failure::Final(format!("it crashed: {crash}"))));
        self.mask(&mut result);
        // First, since the brain may hand the effect out again as soon as it has heard.
        self.running.lock().remove(&id);
        match &self.log {
            Some(log) => log.record(cause, result).await,
            None => _ = self.insist(change::Settle { id, result }).await,
        }
    }

    /// Asks again for as long as the brain is restarting. There is no answer once it has stopped.
    async fn insist<P: Routed, M: Message<P> + Clone>(&self, message: M) -> Option<M::Answer> {
        loop {
            match self.service.intake().ask(message.clone()).await {
                Err(Unavailable::Interrupted) => tokio::time::sleep(RETRY_PAUSE).await,
                answer => return answer.ok(),
            }
        }
    }

    /// What comes back is stored, like any input.
    fn mask(&self, result: &mut Result<Attempted, Failure>) {
        let texts: Vec<&mut String> = match result {
            Ok(Attempted::Ran(_, text)) | Err(Failure::Passing(text, _) | Failure::Final(text)) => {
                vec![text]
            }
            Ok(Attempted::Posted(..)) => Vec::new(),
            Ok(Attempted::Answered(answer)) => {
                let Answer { remember, timer, goal, done, failed, .. } = &mut **answer;
                remember
                    .iter_mut()
                    .chain(timer.as_mut().map(|timer| &mut timer.text))
                    .chain(goal)
                    .chain(done)
                    .chain(failed)
                    .collect()
            }
        };
        texts.into_iter().for_each(|text| _ = self.service.masker().mask(text));
    }

    async fn attempt(&self, dispatch: Dispatch) -> Result<Attempted, Failure> {
        let missing =
            || Failure::Final(format!("{} is no longer in the settings", dispatch.target));
        let late = |timeout| format!("no answer within {timeout}");
        if dispatch.work == Work::Ask {
            let agent = self.settings.agents.get(&dispatch.target).ok_or_else(missing)?;
            let answer = tokio::time::timeout(agent.timeout.0, self.ask(agent, dispatch)).await;
            return answer
                .unwrap_or_else(|_| Err(Failure::Passing(late(agent.timeout), None)))
                .map(|answer| Attempted::Answered(answer.into()));
        }
        let action = self.settings.actions.get(&dispatch.target).ok_or_else(missing)?;
        match tokio::time::timeout(action.timeout.0, self.call(action, &dispatch)).await {
            Ok(result) => result,
            // A command may have done half of its work, so whether to try again is the agent's choice.
            Err(_) if !action.command.is_empty() => Err(Failure::Final(late(action.timeout))),
            Err(_) => Err(Failure::Passing(late(action.timeout), None)),
        }
    }

    async fn ask(&self, agent: &AgentSettings, dispatch: Dispatch) -> Result<Answer, Failure> {
        let Dispatch { key, target, mut situation, .. } = dispatch;
        let slots = self.service.working_memory(situation.input.scope.clone()).await;
        situation.working_memory =
            slots.map_err(|error| Failure::Passing(error.to_string(), None))?;
        if !agent.recall {
            situation.working_memory.retain(|slot| slot.pinned);
        }
        if let Some(embedded) = self.agents.get(&target) {
            return embedded(situation)
                .await
                .map_err(|error| Failure::Passing(error.to_string(), None));
        } else if !agent.endpoint.is_empty() {
            return model::ask(&self.transport, agent, &situation, &key).await;
        }
        let body =
            serde_json::to_vec(&situation).map_err(|error| Failure::Final(error.to_string()))?;
        let reply = match agent.url.as_str() {
            "" => self.transport.request(&agent.subject, &key, body).await?,
            url => self.transport.post(url, &key, Default::default(), body).await?,
        };
        match reply.trim_ascii() {
            b"" => Ok(Answer::default()),
            json => serde_json::from_slice(json).map_err(|error| malformed(error, json)),
        }
    }

    /// That of one scope or, for the unnamed one, of all.
    async fn brief(&self, scope: &Name, since: Timestamp) -> Result<Brief, Failure> {
        let (incidents, newest) =
            brief::questions(Some(scope.clone()).filter(|it| !it.is_empty()), since);
        let intake = self.service.intake();
        let passing = |error: Unavailable| Failure::Passing(error.to_string(), None);
        let incidents =
            intake.ask(read::Incidents { query: incidents.query }).await.map_err(passing)?;
        let newest = intake
            .ask(deja_memory::protocol::read::List { listing: newest.listing })
            .await
            .map_err(passing)?;
        Ok(brief::assemble(since, incidents, newest))
    }

    async fn call(
        &self,
        action: &ActionSettings,
        dispatch: &Dispatch,
    ) -> Result<Attempted, Failure> {
        let brief = match dispatch.work {
            Work::Brief(since) => Some(self.brief(&dispatch.situation.input.scope, since).await?),
            _ => None,
        };
        let values = self.templates.values(dispatch, brief.as_ref());
        let body = self.templates.body(action, &values).map_err(Failure::Final)?;
        let output = if !action.command.is_empty() {
            let words = self.templates.command(action, &values).map_err(Failure::Final)?;
            return match command::run(&words, &dispatch.key, body.as_bytes()).await? {
                // No agent hears of a notification, so one that fails must become a dead letter.
                (false, output) if !matches!(dispatch.work, Work::Call(_)) => {
                    Err(Failure::Final(output))
                }
                (ok, output) => Ok(Attempted::Ran(ok, output)),
            };
        } else if !action.slack_channel.is_empty() {
            let message: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
            let text = message["text"].as_str();
            let text =
                text.ok_or_else(|| Failure::Final("its template gives no \"text\"".to_owned()))?;
            return slack::post(&self.transport, action, dispatch, text).await;
        } else if action.webhook.is_empty() {
            self.transport.publish(&action.publish, &dispatch.key, body.into()).await?;
            Vec::new()
        } else {
            let headers = transport::headers(action).map_err(Failure::Final)?;
            self.transport.post(&action.webhook, &dispatch.key, headers, body.into()).await?
        };
        Ok(Attempted::Ran(true, String::from_utf8_lossy(&output).into_owned()))
    }
}

fn malformed(problem: impl std::fmt::Display, reply: &[u8]) -> Failure {
    Failure::Final(format!(
        "its answer is malformed ({problem}): {}",
        deja_model::clip(&String::from_utf8_lossy(reply), 300)
    ))
}
