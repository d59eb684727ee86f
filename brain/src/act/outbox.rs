//! The durable outbox. An effect enters in the commit of its cause, and leaves in the commit of its
//! result, so it is carried out at least once, always under the same idempotency key.

use std::collections::BTreeMap;
use std::time::Duration;

use deja_model::{Activity, Answer, Attrs, Name, Situation, Timestamp, Waiting, clip, stable_hash};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Act;
use super::inbox::Chain;
use super::table::Table;
use crate::shelf::{Drawer, Stored, Writes};

/// Effects that may wait for one action or agent in one scope, so that no scope crowds out the rest.
const MAX_IN_LANE: usize = 100;
const MAX_EFFECTS: usize = 10_000;
/// Effects that one action or agent may be working on at once, each in another scope.
const MAX_RUNNING: usize = 64;
const MAX_DEAD_LETTERS: usize = 500;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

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
    pub(super) awaits_approval: bool,
    pub(super) not_before: Timestamp,
    made: Timestamp,
    attempts: u32,
    problem: String,
}

impl Effect {
    pub(super) fn new(target: Name, work: Work, situation: Situation, chain: Chain) -> Self {
        let (not_before, made) = Default::default();
        Self {
            target,
            work,
            situation,
            chain,
            nth: 0,
            awaits_approval: false,
            not_before,
            made,
            attempts: 0,
            problem: String::new(),
        }
    }

    pub(super) fn question(agent: Name, situation: Situation, chain: Chain) -> Self {
        Self::new(agent, Work::Ask, situation, chain)
    }

    fn target_key(&self) -> u64 {
        stable_hash([if self.work == Work::Ask { "agent" } else { "action" }, &self.target])
    }

    /// Effects of one lane go one at a time, in order.
    fn lane(&self) -> u64 {
        self.target_key() ^ stable_hash([&*self.situation.input.scope]).rotate_left(1)
    }

    fn view(&self, id: u64) -> Waiting {
        let (args, input) = (
            if let Work::Call(args) = &self.work { args.clone() } else { Attrs::default() },
            &self.situation.input,
        );
        let (target, about, scope, problem) = (
            self.target.clone(),
            input.headline.clone(),
            input.scope.clone(),
            self.problem.clone(),
        );
        Waiting {
            id,
            target,
            args,
            about,
            scope,
            time: self.made,
            attempts: self.attempts,
            problem,
        }
    }
}

/// An effect that is durable, and is to be carried out now.
#[derive(Debug, Clone)]
pub struct Dispatch {
    /// For [`Act::settle`].
    pub id: u64,
    /// The same on every attempt, and after a restart.
    pub key: String,
    /// The name of the agent or action.
    pub target: Name,
    /// What to do.
    pub work: Work,
    /// What it is about. Working memory is left for the caller to fill in.
    pub situation: Situation,
}

/// What came of an attempt that got through.
#[derive(Debug, Clone)]
pub enum Delivery {
    /// The agent answered.
    Answered(Box<Answer>),
    /// The action ran: whether it succeeded, and what it said.
    Ran(bool, String),
}

/// An attempt that did not get through.
#[derive(Debug, Clone)]
pub enum Failure {
    /// It may pass. The receiver may have said how long to wait.
    Passing(String, Option<Duration>),
    /// Trying again would not help.
    Final(String),
}

pub(super) struct Outbox {
    pub(super) effects: Table<Effect>,
    pub(super) dead: Table<Effect>,
    pub(super) running: HashSet<u64>,
    /// When each action with a rate limit may next start.
    next_start: BTreeMap<Name, Timestamp>,
    /// When an effect could next be ready; none while all wait for something other than time.
    next_due: Option<Timestamp>,
}

impl Outbox {
    pub(super) fn load(stored: &Stored, max_bytes: usize) -> serde_json::Result<Self> {
        let (effects, dead) = (
            Table::load(stored, Drawer::Outbox, max_bytes)?,
            Table::load(stored, Drawer::DeadLetter, max_bytes / 4)?,
        );
        Ok(Self {
            effects,
            dead,
            running: HashSet::default(),
            next_start: BTreeMap::new(),
            next_due: Some(Timestamp::default()),
        })
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.next_due
    }

    /// Something has changed, so the next look must be a real one.
    fn stir(&mut self) {
        self.next_due = Some(Timestamp::default());
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Effect> {
        self.stir();
        self.running.remove(&id);
        self.effects.remove(id)
    }

    pub(super) fn activity(&self) -> Activity {
        let mut activity = Activity::default();
        activity.approvals = self
            .effects
            .iter()
            .filter(|(_, effect)| effect.awaits_approval)
            .map(|(id, effect)| effect.view(id))
            .collect();
        activity.dead_letters = self.dead.iter().map(|(id, effect)| effect.view(id)).collect();
        activity.outbox = self.effects.len() - activity.approvals.len();
        activity
    }

    pub(super) fn flush(&mut self, writes: &mut Writes) {
        writes.0.append(&mut self.effects.writes.0);
        writes.0.append(&mut self.dead.writes.0);
    }
}

impl Act {
    /// Puts an effect into the outbox or, if there is no room, among the dead letters.
    pub(super) fn enqueue(&mut self, mut effect: Effect) -> Option<u64> {
        let (id, outbox) = (self.next_id(), &mut self.outbox);
        effect.made = self.now;
        let is_same_lane = |other: &Effect| {
            other.target == effect.target
                && other.situation.input.scope == effect.situation.input.scope
        };
        let in_lane = outbox.effects.iter().filter(|(_, other)| is_same_lane(other)).count();
        if in_lane >= MAX_IN_LANE || outbox.effects.len() >= MAX_EFFECTS || outbox.effects.is_full()
        {
            self.bury(id, effect, "too many effects were waiting already".to_owned());
            return None;
        }
        outbox.effects.put(id, effect);
        outbox.stir();
        Some(id)
    }

    /// Keeps an effect that was given up on, for a person to see.
    fn bury(&mut self, id: u64, effect: Effect, problem: String) {
        tracing::warn!(id, target = %effect.target, problem, "gave up on an effect; `deja activity` lists it");
        metrics::counter!("deja_dead_letters_total").increment(1);
        let dead = &mut self.outbox.dead;
        while dead.len() >= MAX_DEAD_LETTERS || dead.is_full() {
            let Some(oldest) = dead.iter().next().map(|(id, _)| id) else { break };
            dead.remove(oldest);
        }
        dead.put(
            id,
            Effect { problem: clip(&problem, 1000).to_owned(), awaits_approval: false, ..effect },
        );
    }

    /// Records that a rule or an agent went wrong.
    pub(super) fn report(&mut self, culprit: &Name, situation: &Situation, problem: String) {
        let (id, effect) = (
            self.next_id(),
            Effect::new(culprit.clone(), Work::Report, situation.clone(), Chain::default()),
        );
        self.bury(id, Effect { made: self.now, ..effect }, problem);
    }

    /// The effects to start now. Call it only when all is durable.
    pub(crate) fn dispatches(&mut self) -> Vec<Dispatch> {
        let (outbox, now) = (&mut self.outbox, self.now);
        if outbox.next_due.is_none_or(|due| due > now) {
            return Vec::new();
        }
        let (mut busy_lanes, mut running) = (HashSet::default(), HashMap::<u64, usize>::default());
        for effect in outbox.running.iter().filter_map(|&id| outbox.effects.get(id)) {
            busy_lanes.insert(effect.lane());
            *running.entry(effect.target_key()).or_default() += 1;
        }
        outbox.next_due = None;
        let mut started = Vec::new();
        for (id, effect) in outbox.effects.iter().filter(|(_, effect)| !effect.awaits_approval) {
            let is_action = effect.work != Work::Ask;
            let due = outbox
                .next_start
                .get(&effect.target)
                .filter(|_| is_action)
                .map_or(effect.not_before, |&start| start.max(effect.not_before));
            // An effect that waits to be tried again keeps its place; a digest that is still filling does not.
            let is_lane_free = if due > now && effect.attempts == 0 {
                !busy_lanes.contains(&effect.lane())
            } else {
                busy_lanes.insert(effect.lane())
            };
            let running = running.entry(effect.target_key()).or_default();
            if is_lane_free && due > now {
                outbox.next_due = Some(outbox.next_due.map_or(due, |next| next.min(due)));
            } else if is_lane_free && *running < MAX_RUNNING {
                *running += 1;
                if let Some(action) = self
                    .repertoire
                    .actions
                    .get(&effect.target)
                    .filter(|action| is_action && action.per_minute > 0)
                {
                    outbox.next_start.insert(
                        effect.target.clone(),
                        now.after(Duration::from_secs(60) / action.per_minute),
                    );
                }
                started.push(id);
            }
        }
        outbox.running.extend(&started);
        started.into_iter().filter_map(|id| self.dispatch(id)).collect()
    }

    fn dispatch(&self, id: u64) -> Option<Dispatch> {
        let effect = self.outbox.effects.get(id)?;
        let mut situation = effect.situation.clone();
        situation.goal =
            effect.chain.goal.and_then(|goal| self.goals.get(goal)).map(|goal| goal.view.clone());
        if let Some(agent) =
            self.repertoire.agents.get(&effect.target).filter(|_| effect.work == Work::Ask)
        {
            situation.actions = self.repertoire.offers(agent);
            if !agent.recall {
                situation.decision.recalled.clear();
                situation.goal.iter_mut().for_each(|goal| goal.recalled.clear());
            }
        }
        Some(Dispatch {
            id,
            key: key_of(effect),
            target: effect.target.clone(),
            work: effect.work.clone(),
            situation,
        })
    }

    /// Takes in what came of an attempt.
    pub fn settle(&mut self, id: u64, result: Result<Delivery, Failure>) {
        let Some(mut effect) = self.outbox.remove(id) else { return };
        let (kind, allowed) = match effect.work {
            Work::Ask => {
                ("ask", self.repertoire.agents.get(&effect.target).map(|agent| agent.attempts))
            }
            _ => (
                "action",
                self.repertoire.actions.get(&effect.target).map(|action| action.attempts),
            ),
        };
        effect.attempts += 1;
        let count = |result| {
            metrics::counter!("deja_effects_total", "kind" => kind, "result" => result).increment(1)
        };
        let problem = match result {
            Err(Failure::Passing(problem, wait)) if effect.attempts < allowed.unwrap_or(0) => {
                let backoff = FIRST_RETRY
                    .saturating_mul(1 << (effect.attempts - 1).min(20))
                    .min(LONGEST_RETRY);
                effect.not_before =
                    self.now.after(wait.map_or(backoff, |wait| wait.min(6 * LONGEST_RETRY)));
                effect.problem = clip(&problem, 1000).to_owned();
                self.outbox.effects.put(id, effect);
                return count("retried");
            }
            Err(Failure::Passing(problem, _) | Failure::Final(problem)) => problem,
            Ok(Delivery::Ran(ok, output)) => {
                self.take_result(&effect, ok, &output);
                return count("delivered");
            }
            Ok(Delivery::Answered(answer)) => match self.take_answer(&effect, *answer) {
                Ok(()) => return count("delivered"),
                Err(problem) => format!("its answer cannot be used: {problem}"),
            },
        };
        count("failed");
        match effect.work {
            Work::Ask => self.take_default(&effect, &problem),
            _ => self.take_result(&effect, false, &problem),
        }
        self.bury(id, effect, problem);
    }

    /// Lets an action that waits for approval go ahead, or refuses it. Says whether one waited.
    pub fn approve(&mut self, id: u64, is_approved: bool) -> bool {
        if !self.outbox.effects.get(id).is_some_and(|effect| effect.awaits_approval) {
            return false;
        }
        if is_approved {
            self.outbox.effects.edit(id, |effect| effect.awaits_approval = false);
            self.outbox.stir();
        } else if let Some(effect) = self.outbox.remove(id) {
            self.take_result(&effect, false, "a person rejected it");
        }
        true
    }

    /// Drops a dead letter or, with `retry`, tries it afresh. Says whether there was one.
    pub fn clear_dead_letter(&mut self, id: u64, retry: bool) -> bool {
        let Some(effect) = self.outbox.dead.remove(id) else { return false };
        if retry && effect.work != Work::Report {
            // Its goal has moved on, and approval is asked for again.
            let needs_approval = matches!(effect.work, Work::Call(_))
                && self
                    .repertoire
                    .actions
                    .get(&effect.target)
                    .is_some_and(|action| action.approval);
            let chain = Chain { goal: None, may_notify: false, ..effect.chain };
            self.outbox.effects.put(
                id,
                Effect {
                    attempts: 0,
                    not_before: self.now,
                    awaits_approval: needs_approval,
                    chain,
                    ..effect
                },
            );
            self.outbox.stir();
        }
        true
    }
}

/// It depends on the cause alone, so that whoever takes in the same input again makes the same key.
pub(super) fn key_of(effect: &Effect) -> String {
    let Situation { input, decision, .. } = &effect.situation;
    let work = match &effect.work {
        Work::Call(args) => format!("{} {}", effect.nth, serde_json::Value::Object(args.0.clone())),
        Work::Ask => "ask".to_owned(),
        Work::Notify { .. } | Work::Report => String::new(),
    };
    let cause = [
        &*input.source,
        &input.id,
        &input.time.to_string(),
        &input.headline,
        &effect.target,
        &work,
    ];
    format!("deja-{}-{:016x}", decision.memory.unwrap_or_default(), stable_hash(cause))
}
