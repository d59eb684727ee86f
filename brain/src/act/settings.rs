//! The `[act]`, `[actions.*]`, `[agents.*]` and `[schedules.*]` settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use deja_model::{Name, Offer, Period, filled};
use serde::{Deserialize, Serialize};

/// Who decides, who is told, and how far a goal may go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ActSettings {
    /// A TOML file of rules; empty for none.
    pub rules: PathBuf,
    /// The agent that is asked about whatever is surfaced and no rule takes; empty for none.
    pub agent: Name,
    /// The agents whose writing is no draft; `*` for all.
    pub trust: Vec<Name>,
    /// The agent that draws facts from chat messages; empty for none.
    pub extractor: Name,
    /// The action that tells people; empty for none.
    pub notify: Name,
    /// Where people reach deja, for the links in notifications.
    pub public_url: String,
    /// An input older than this is backfill, and tells no one unless it is critical.
    pub backfill: Period,
    /// The same goes for this long after a source's first input.
    pub warm_up: Period,
    /// Notifications for one scope in `storm_window`, after which the rest become one digest.
    pub storm_limit: u32,
    /// See `storm_limit`.
    pub storm_window: Period,
    /// The actions and timers of one goal, or of one chain of results.
    pub max_steps: usize,
    /// How long a goal may take.
    pub max_time: Period,
    /// How long an action waits for approval before it expires.
    pub approval_life: Period,
    /// The tokens that a model may spend on one goal.
    pub max_tokens: u64,
    /// How often in a minute one rule or agent may act on one memory before it is stopped.
    pub runaway_limit: u32,
}

impl Default for ActSettings {
    fn default() -> Self {
        Self {
            rules: PathBuf::new(),
            agent: Name::default(),
            trust: Vec::new(),
            extractor: Name::default(),
            notify: Name::default(),
            public_url: String::new(),
            backfill: Period::minutes(60),
            warm_up: Period::minutes(5),
            storm_limit: 5,
            storm_window: Period::minutes(1),
            max_steps: 20,
            max_time: Period::minutes(60),
            approval_life: Period::minutes(240),
            max_tokens: 100_000,
            runaway_limit: 60,
        }
    }
}

impl ActSettings {
    /// What to give as the author of this agent's input: its name, unless it is trusted.
    pub fn author(&self, agent: &Name) -> Option<Name> {
        (!self.trust.iter().any(|trusted| trusted == agent || trusted == "*"))
            .then(|| agent.clone())
    }
}

/// Something that deja can do. Exactly one of `command`, `webhook`, `slack_channel` and `publish` is given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ActionSettings {
    /// A program and its arguments, which may be templates. No shell is involved.
    pub command: Vec<String>,
    /// A URL to post to.
    pub webhook: String,
    /// A NATS subject to publish on.
    pub publish: String,
    /// The Slack channel that a bot posts notifications to. `webhook`, if given, is then the address of Slack's API.
    pub slack_channel: String,
    /// The file that holds that bot's token.
    pub slack_token_file: PathBuf,
    /// The body: `plain`, `slack`, or a template of one's own.
    pub template: String,
    /// Further headers of a webhook.
    pub headers: BTreeMap<String, String>,
    /// What it does, for agents.
    pub description: String,
    /// Each argument that it takes, and what that is for.
    pub arguments: BTreeMap<String, String>,
    /// Whether a person must approve each call.
    pub approval: bool,
    /// How long one attempt may take.
    pub timeout: Period,
    /// How often a delivery is tried before it becomes a dead letter.
    pub attempts: u32,
    /// The most calls in a minute; 0 for no limit.
    pub per_minute: u32,
}

impl Default for ActionSettings {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            webhook: String::new(),
            publish: String::new(),
            slack_channel: String::new(),
            slack_token_file: PathBuf::new(),
            template: "plain".to_owned(),
            headers: BTreeMap::new(),
            description: String::new(),
            arguments: BTreeMap::new(),
            approval: false,
            timeout: Period::seconds(30),
            attempts: 10,
            per_minute: 0,
        }
    }
}

/// An agent in another process. At most one of `url`, `subject` and `endpoint` is given; with none,
/// the embedding program supplies it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentSettings {
    /// A URL that is posted the situation, and answers.
    pub url: String,
    /// A NATS subject that is asked the same way.
    pub subject: String,
    /// The base URL of an OpenAI-compatible API, such as `http://127.0.0.1:8080/v1`.
    pub endpoint: String,
    /// The model to ask there.
    pub model: String,
    /// The variable that holds its API key.
    pub api_key_variable: String,
    /// What the model is told about its job.
    pub instructions: String,
    /// About how many tokens the model's context may take.
    pub context_tokens: usize,
    /// The most tokens of one reply.
    pub reply_tokens: usize,
    /// The actions that it may call.
    pub actions: Vec<Name>,
    /// Whether it is shown what was recalled. Off, for comparison, it starts afresh each time.
    pub recall: bool,
    /// How long it may take to answer.
    pub timeout: Period,
    /// How often it is asked before the default action is taken.
    pub attempts: u32,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            subject: String::new(),
            endpoint: String::new(),
            model: String::new(),
            api_key_variable: String::new(),
            instructions: String::new(),
            context_tokens: 2000,
            reply_tokens: 512,
            actions: Vec::new(),
            recall: true,
            timeout: Period::seconds(30),
            attempts: 3,
        }
    }
}

/// An event that comes by itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ScheduleSettings {
    /// How often.
    pub every: Period,
    /// What it says; the schedule's name if empty.
    pub text: String,
    /// Its scope.
    pub scope: Name,
    /// The agent that it wakes; `act.agent` if empty.
    pub agent: Name,
    /// Whether `act.notify` is sent the hand-over for the time since the last one.
    pub brief: bool,
}

/// All that the act phase is configured with.
#[derive(Debug, Clone, Default)]
pub struct Definitions {
    /// `[act]`.
    pub act: ActSettings,
    /// `[actions.*]`.
    pub actions: BTreeMap<Name, ActionSettings>,
    /// `[agents.*]`.
    pub agents: BTreeMap<Name, AgentSettings>,
    /// `[schedules.*]`.
    pub schedules: BTreeMap<Name, ScheduleSettings>,
}

/// Refuses a name that `known` lacks, and lists those that it has.
fn require<T>(known: &BTreeMap<Name, T>, section: &str, name: &str) -> Result<(), String> {
    if known.contains_key(name) {
        return Ok(());
    }
    let names: Vec<&str> = known.keys().map(Name::as_str).collect();
    Err(format!("there is no [{section}.{name}] in the settings; they have {names:?}"))
}

impl Definitions {
    pub(super) fn require_action(&self, name: &str) -> Result<(), String> {
        require(&self.actions, "actions", name)
    }

    pub(super) fn require_agent(&self, name: &str) -> Result<(), String> {
        require(&self.agents, "agents", name)
    }

    /// Says which setting is wrong, if one is.
    pub fn check(&self) -> Result<(), String> {
        let given = |values: &[bool]| values.iter().filter(|&&is_empty| !is_empty).count();
        let at = |key: String| move |problem| format!("{key}: {problem}");
        for (name, action) in &self.actions {
            if given(&[
                action.command.is_empty(),
                action.webhook.is_empty() && action.slack_channel.is_empty(),
                action.publish.is_empty(),
            ]) != 1
            {
                return Err(format!(
                    "actions.{name} needs exactly one of command, webhook, slack_channel and publish"
                ));
            }
        }
        for (name, agent) in &self.agents {
            if given(&[agent.url.is_empty(), agent.subject.is_empty(), agent.endpoint.is_empty()])
                > 1
            {
                return Err(format!("agents.{name} takes only one of url, subject and endpoint"));
            }
            agent
                .actions
                .iter()
                .try_for_each(|action| self.require_action(action))
                .map_err(at(format!("agents.{name}.actions")))?;
        }
        for (name, schedule) in &self.schedules {
            if schedule.every < Period::seconds(1) {
                return Err(format!("schedules.{name}.every must be at least \"1s\""));
            } else if schedule.brief && self.act.notify.is_empty() {
                return Err(format!("schedules.{name}.brief needs act.notify"));
            } else if !schedule.agent.is_empty() {
                self.require_agent(&schedule.agent)
                    .map_err(at(format!("schedules.{name}.agent")))?;
            }
        }
        if !self.act.agent.is_empty() {
            self.require_agent(&self.act.agent).map_err(at("act.agent".to_owned()))?;
        }
        if !self.act.extractor.is_empty()
            && self.agents.get(&self.act.extractor).is_none_or(|agent| agent.endpoint.is_empty())
        {
            return Err("act.extractor must name an [agents.NAME] that has an endpoint".to_owned());
        }
        if !self.act.notify.is_empty() {
            self.require_action(&self.act.notify).map_err(at("act.notify".to_owned()))?;
        }
        if !(1..=200).contains(&self.act.max_steps) {
            return Err("act.max_steps must be between 1 and 200".to_owned());
        }
        Ok(())
    }

    /// The actions that an agent may call.
    pub(super) fn offers(&self, agent: &AgentSettings) -> Vec<Offer> {
        let allowed = self.actions.iter().filter(|(name, _)| agent.actions.contains(name));
        let offer = |(name, action): (&Name, &ActionSettings)| {
            filled!(Offer {
                name: name.clone(),
                description: action.description.clone(),
                arguments: action.arguments.clone(),
                needs_approval: action.approval,
            })
        };
        allowed.map(offer).collect()
    }
}
