//! The seam that agents plug into: what one is handed, and what it answers.

use std::fmt;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Attrs, Decision, Incident, IncidentUpdate, Input, MemoryId, Name, Period, Severity, SlotView,
    Timestamp, clip,
};

/// An input as agents and templates see it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// Its id, given or assigned.
    pub id: Name,
    /// The sender's `type`; `deja.result`, `deja.timer` or `deja.schedule` if it is deja's own.
    #[serde(rename = "type")]
    pub label: Name,
    /// When it happened.
    pub time: Timestamp,
    /// Where it came from.
    pub source: Name,
    /// What it is about.
    pub subject: Name,
    /// Whose memory it is in.
    pub scope: Name,
    /// Its title, else the start of its text.
    pub headline: String,
    /// Its text, up to 8 KiB.
    pub text: String,
    /// Its further values, unless they are larger than that.
    pub attrs: Attrs,
    /// How bad it says it is.
    pub severity: Severity,
}

impl Observation {
    /// The view of an input that got this id, time and severity.
    #[doc(hidden)]
    pub fn of(input: &Input, id: Name, time: Timestamp, severity: Severity) -> Self {
        const MAX_BYTES: usize = 8 << 10;
        Self {
            id,
            label: input.label.clone(),
            time,
            source: input.source.clone(),
            subject: input.subject.clone(),
            scope: input.scope.clone(),
            headline: input.headline().to_owned(),
            text: clip(&input.text, MAX_BYTES).to_owned(),
            attrs: if input.attrs.size() <= MAX_BYTES {
                input.attrs.clone()
            } else {
                Attrs::default()
            },
            severity,
        }
    }
}

/// What an agent is handed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Situation {
    /// The input.
    pub input: Observation,
    /// Its verdict, its default action, and what it brought to mind.
    pub decision: Decision,
    /// The incident that it belongs to.
    #[serde(default)]
    pub incident: Option<Box<Incident>>,
    /// What is news about that incident, if anything is.
    #[serde(default)]
    pub update: Option<IncidentUpdate>,
    /// Its scope's working memory, the most salient first.
    pub working_memory: Vec<SlotView>,
    /// The goal that the input is a step of.
    pub goal: Option<Goal>,
    /// What the input is the result of.
    pub result: Option<Step>,
    /// The actions that this agent may call.
    pub actions: Vec<Offer>,
}

/// An action that an agent may call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offer {
    /// Its name in the settings.
    pub name: Name,
    /// What it does.
    pub description: String,
    /// Each argument that it takes, and what that is for.
    pub arguments: BTreeMap<String, String>,
    /// Whether a person must approve it first.
    pub needs_approval: bool,
}

/// Something that an agent is working towards.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Goal {
    /// Its number.
    pub id: u64,
    /// What it is.
    pub title: String,
    /// Whose it is.
    #[schema(value_type = String)]
    pub agent: Name,
    /// The scope that it is in.
    #[schema(value_type = String)]
    pub scope: Name,
    /// The headline of the input that prompted it.
    pub prompt: String,
    /// What that input brought to mind.
    pub recalled: Vec<crate::Recalled>,
    /// What has been tried, in order.
    pub steps: Vec<Step>,
    /// How many more actions and timers it may use.
    pub steps_left: usize,
    /// How many more tokens.
    pub tokens_left: u64,
    /// When it runs out of time.
    pub deadline: Timestamp,
}

/// An action that was carried out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Step {
    /// Its name.
    #[schema(value_type = String)]
    pub action: Name,
    /// What it was given.
    pub args: Attrs,
    /// Whether it succeeded.
    pub ok: bool,
    /// The start of what it printed or answered, or why it failed.
    pub output: String,
    /// Whether it never ran, because a person rejected it or no one approved it in time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declined: bool,
}

/// What an agent answers. Every part is optional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// Actions to carry out. Each result comes back as an input.
    pub actions: Vec<Call>,
    /// A wake-up to set.
    pub timer: Option<Timer>,
    /// Facts to remember.
    pub remember: Vec<String>,
    /// Memories to hold in working memory.
    pub pin: Vec<MemoryId>,
    /// Memories to let go of.
    pub unpin: Vec<MemoryId>,
    /// Memories that it relied on.
    pub used: Vec<MemoryId>,
    /// Starts a goal with this title, unless one is under way.
    pub goal: Option<String>,
    /// Ends the goal as a success, with this summary.
    pub done: Option<String>,
    /// Ends it as a failure, for this reason.
    pub failed: Option<String>,
    /// Whether to tell a person, as deja would have with no agent.
    pub notify: bool,
    /// The tokens that a model spent on this answer.
    pub tokens: u64,
}

impl Answer {
    /// The same answer, also calling this action.
    #[must_use]
    pub fn call(mut self, action: &str, args: Attrs) -> Self {
        self.actions.push(Call { name: action.into(), args });
        self
    }
}

/// One call of an action.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Call {
    /// Its name in the settings.
    pub name: Name,
    /// Its arguments.
    #[serde(default, skip_serializing_if = "Attrs::is_empty")]
    pub args: Attrs,
}

/// A wake-up: after a while, `text` comes in as an event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Timer {
    /// How long from now.
    pub after: Period,
    /// What the event says.
    pub text: String,
}

/// An effect that has not left the outbox.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Waiting {
    /// Its number, by which it is approved, retried or dropped.
    pub id: u64,
    /// The action that it calls, or the agent that it asks.
    #[schema(value_type = String)]
    pub target: Name,
    /// The action's arguments.
    pub args: Attrs,
    /// The headline of the input that led to it.
    pub about: String,
    /// The scope that it is in.
    #[schema(value_type = String)]
    pub scope: Name,
    /// When it was made.
    pub time: Timestamp,
    /// How often it has been tried.
    pub attempts: u32,
    /// What went wrong last or, once it has succeeded, what it said.
    pub problem: String,
    /// The command as it would be run, or the request as it would be sent.
    pub call: String,
    /// What the settings say that the action does.
    pub description: String,
    /// The subject of the input that led to it.
    #[schema(value_type = String)]
    pub subject: Name,
    /// The rule or agent that asked for it.
    pub asked_by: String,
    /// The title of the goal that it is a step of.
    pub goal: Option<String>,
    /// When it stops waiting for approval.
    pub expires: Option<Timestamp>,
    /// Sent with a decision, it has that refused if the action is no longer as it was shown.
    pub revision: String,
    /// Whether there is anything to try again. A letter may only report a fault.
    pub can_retry: bool,
    /// Whether each try needs approval.
    pub needs_approval: bool,
    /// What became of it, once it no longer waits for approval.
    pub state: Option<CallState>,
}

/// All that a person needs to decide on it, in one line.
impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.call.is_empty() { &self.target } else { &self.call })?;
        let goal = self.goal.as_deref().unwrap_or_default();
        let parts =
            [("", &*self.description), ("on ", &self.subject), ("asked by ", &self.asked_by)];
        for (lead, part) in parts.into_iter().chain([("for the goal ", goal)]) {
            if !part.is_empty() {
                write!(f, "; {lead}{part}")?;
            }
        }
        write!(f, "; because of: {}", self.about)
    }
}

/// What became of a call of an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// It was approved, and has not ended.
    Running,
    /// It ran and succeeded.
    Succeeded,
    /// It ran and failed, or could not be run.
    Failed,
    /// A person rejected it.
    Rejected,
    /// No one approved it in time, or its goal ended first.
    Expired,
}

impl fmt::Display for CallState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "it was approved, and is under way",
            Self::Succeeded => "it was approved, and succeeded",
            Self::Failed => "it was approved, and failed",
            Self::Rejected => "a person rejected it",
            Self::Expired => "it expired without being run",
        })
    }
}

/// All that the act phase has under way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Activity {
    /// The open goals.
    pub goals: Vec<Goal>,
    /// Actions that wait for a person.
    pub approvals: Vec<Waiting>,
    /// The latest that did, with what became of each.
    pub decided: Vec<Waiting>,
    /// Effects that have failed, and will be tried again.
    pub failing: Vec<Waiting>,
    /// Effects that were given up on.
    pub dead_letters: Vec<Waiting>,
    /// When each timer and schedule is next due, and what it will say.
    #[schema(value_type = Vec<Vec<String>>)]
    pub timers: Vec<(Timestamp, String)>,
    /// Effects that are under way or wait to be tried.
    pub outbox: usize,
}
