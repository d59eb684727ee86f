//! One thing that is to be done outside, and what may come of it.

use std::time::Duration;

use deja_model::{
    Action, Answer, Attrs, CallState, IncidentId, Name, Observation, Situation, Timestamp, clip,
    labels, stable_hash,
};
use serde::{Deserialize, Serialize};

use super::inbox::Chain;

const PROBLEM_BYTES: usize = 1000;

/// What is to be done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Ask the agent.
    Ask,
    /// Call the action with these arguments, and take in its result.
    Call(Attrs),
    /// Tell people through the action. A digest stands for this many inputs, and quotes these.
    Notify {
        /// How many inputs it stands for.
        total: u64,
        /// The headlines of some of them.
        others: Vec<String>,
    },
    /// Tell people through the action of all that has happened since then.
    Brief(Timestamp),
    /// Nothing: a dead letter that only reports.
    Report,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Effect {
    /// The name of the agent or action.
    pub(super) target: Name,
    pub(super) work: Work,
    pub(super) situation: Situation,
    pub(super) chain: Chain,
    /// Which of its answer's calls it is.
    pub(super) nth: usize,
    /// The rule or agent whose call it is, in words.
    #[serde(default)]
    pub(super) asked_by: String,
    pub(super) awaits_approval: bool,
    /// Only in the record of a decision on it.
    #[serde(default)]
    pub(super) state: Option<CallState>,
    pub(super) not_before: Timestamp,
    pub(super) made: Timestamp,
    pub(super) attempts: u32,
    /// How often a person has had it tried afresh.
    #[serde(default)]
    pub(super) retries: u32,
    pub(super) problem: String,
}

impl Effect {
    pub(super) fn new(target: Name, work: Work, situation: Situation, chain: Chain) -> Self {
        Self {
            target,
            work,
            situation,
            chain,
            nth: 0,
            asked_by: String::new(),
            awaits_approval: false,
            state: None,
            not_before: Timestamp::default(),
            made: Timestamp::default(),
            attempts: 0,
            retries: 0,
            problem: String::new(),
        }
    }

    pub(super) fn question(agent: Name, situation: Situation, chain: Chain) -> Self {
        Self::new(agent, Work::Ask, situation, chain)
    }

    /// Whoever takes in the same input again makes an effect with the same cause.
    pub(super) fn cause(&self) -> u64 {
        let work = match &self.work {
            Work::Call(args) => {
                format!("{} {}", self.nth, serde_json::Value::Object(args.0.clone()))
            }
            Work::Ask => "ask".to_owned(),
            Work::Notify { .. } => (self.situation.update.zip(self.situation.incident.as_ref()))
                .map(|(update, it)| format!("{} {} {}", update.as_str(), it.count, it.relapses))
                .unwrap_or_default(),
            Work::Brief(_) | Work::Report => String::new(),
        };
        cause_of(&self.situation.input, &self.target, &work)
    }

    /// Its idempotency key.
    pub(super) fn key(&self) -> String {
        // An input of deja's own may make another memory when a log is applied again.
        let memory = self.situation.decision.memory.filter(|_| !is_own(&self.situation.input));
        format!("deja-{}-{:016x}", memory.unwrap_or_default(), self.cause())
    }

    pub(super) fn target_key(&self) -> u64 {
        stable_hash([if self.work == Work::Ask { "agent" } else { "action" }, &self.target])
    }

    /// Effects of one lane go one at a time, in order.
    pub(super) fn lane(&self) -> u64 {
        self.target_key() ^ stable_hash([&*self.situation.input.scope]).rotate_left(1)
    }

    /// Whether it tells people of something critical.
    pub(super) fn is_urgent(&self) -> bool {
        matches!(self.work, Work::Notify { .. })
            && self.situation.decision.action == Action::Escalate
    }

    pub(super) fn note_problem(&mut self, problem: &str) {
        self.problem = clip(problem, PROBLEM_BYTES).to_owned();
    }
}

fn is_own(input: &Observation) -> bool {
    [labels::RESULT, labels::TIMER, labels::SCHEDULE].contains(&&*input.label)
}

/// A hash of an input and of what is done about it.
pub(super) fn cause_of(input: &Observation, target: &str, work: &str) -> u64 {
    // deja's own inputs have ids of their own, and come at other times when a log is applied again.
    let occasion = if is_own(input) { input.text.clone() } else { input.time.to_string() };
    stable_hash([&*input.source, &input.id, &occasion, &input.headline, target, work])
}

/// An effect that is durable, and is to be carried out now.
#[derive(Debug, Clone)]
pub struct Dispatch {
    /// For [`Settle`](crate::protocol::change::Settle).
    pub id: u64,
    /// For [`EffectOf`](crate::protocol::read::EffectOf).
    pub cause: u64,
    /// The same on every attempt, and after a restart.
    pub key: String,
    /// The name of the agent or action.
    pub target: Name,
    /// What to do.
    pub work: Work,
    /// What it is about. Working memory is left for the caller to fill in.
    pub situation: Situation,
    /// The chat message that stands for its incident, if one was posted.
    pub thread: Option<String>,
}

/// What came of an attempt that got through.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Attempted {
    /// The agent answered.
    Answered(Box<Answer>),
    /// The action ran: whether it succeeded, and what it said.
    Ran(bool, String),
    /// A chat message now stands for the incident, and has this address.
    Posted(IncidentId, String),
}

/// An attempt that did not get through.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Failure {
    /// It may pass. The receiver may have said how long to wait.
    Passing(String, Option<Duration>),
    /// Trying again would not help.
    Final(String),
}
