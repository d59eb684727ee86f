//! The durable outbox. An effect enters in the commit of its cause, and leaves in the commit of its
//! result, so it is carried out at least once, always under the same idempotency key.

use std::collections::BTreeMap;
use std::time::Duration;

use deja_model::{CallState, Name, Timestamp};
use foldhash::{HashMap, HashSet};

use super::Act;
use super::effect::{Attempted, Dispatch, Effect, Failure, Work};
use super::table::Table;
use crate::attention::Attention;
use crate::records::{RecordKind, Records, Writes};

/// Effects that may wait for one action or agent in one scope, so that no scope crowds out the rest.
const MAX_IN_LANE: usize = 100;
const MAX_EFFECTS: usize = 10_000;
/// The share of the outbox's bytes that is kept for critical notices.
const URGENT_SHARE: f64 = 0.25;
/// Effects that one action or agent may be working on at once, each in another scope.
const MAX_RUNNING: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// The longest wait that a receiver may ask for.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(3600);
pub(super) const OUTBOX_FULL: &str = "too many effects were waiting already";

pub(super) struct Outbox {
    pub(super) effects: Table<Effect>,
    pub(super) dead: Table<Effect>,
    /// The latest calls that no longer wait for approval.
    pub(super) decided: Table<Effect>,
    /// When an approval could next expire.
    pub(super) next_expiry: Option<Timestamp>,
    pub(super) running: HashSet<u64>,
    /// When each action with a rate limit may next start.
    next_start: BTreeMap<Name, Timestamp>,
    /// When an effect could next be ready; none while all wait for something other than time.
    next_due: Option<Timestamp>,
}

impl Outbox {
    pub(super) fn load(records: &Records, max_bytes: usize) -> serde_json::Result<Self> {
        Ok(Self {
            effects: Table::load(records, RecordKind::Outbox, max_bytes - max_bytes / 8)?,
            dead: Table::load(records, RecordKind::DeadLetter, max_bytes / 4)?,
            decided: Table::load(records, RecordKind::Decided, max_bytes / 8)?,
            next_expiry: Some(Timestamp::default()),
            running: HashSet::default(),
            next_start: BTreeMap::new(),
            next_due: Some(Timestamp::default()),
        })
    }

    /// Only critical notices can crowd out a critical notice.
    fn has_room_for(&self, effect: &Effect) -> bool {
        let is_rival = |other: &Effect| other.is_urgent() || !effect.is_urgent();
        let rivals = || self.effects.iter().map(|(_, it)| it).filter(|it| is_rival(it));
        let has_bytes = if effect.is_urgent() {
            !self.effects.is_full() || self.effects.share_of(is_rival) < URGENT_SHARE
        } else {
            self.effects.share_of(is_rival) < 1.0 - URGENT_SHARE
        };
        let lane = effect.lane();
        has_bytes
            && rivals().count() < MAX_EFFECTS
            && rivals().filter(|it| it.lane() == lane).count() < MAX_IN_LANE
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.next_due.into_iter().chain(self.next_expiry).min()
    }

    /// Something has changed, so the next look must be a real one.
    pub(super) fn mark_changed(&mut self) {
        self.next_due = Some(Timestamp::default());
        self.next_expiry = self.next_due;
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Effect> {
        self.mark_changed();
        self.running.remove(&id);
        self.effects.remove(id)
    }

    pub(super) fn flush(&mut self, writes: &mut Writes) {
        writes.0.append(&mut self.effects.writes.0);
        writes.0.append(&mut self.dead.writes.0);
        writes.0.append(&mut self.decided.writes.0);
    }
}

impl Act {
    /// Puts an effect into the outbox or, if there is no room, among the dead letters.
    pub(super) fn enqueue(&mut self, mut effect: Effect) -> Option<u64> {
        let (id, outbox) = (self.next_id(), &mut self.outbox);
        effect.made = self.now;
        if !outbox.has_room_for(&effect) {
            self.add_dead_letter(id, effect, OUTBOX_FULL.to_owned());
            return None;
        }
        outbox.effects.put(id, effect);
        outbox.mark_changed();
        Some(id)
    }

    /// The effects to start now. Call it only when all is durable.
    pub(crate) fn dispatches(&mut self) -> Vec<Dispatch> {
        let (outbox, now) = (&mut self.outbox, self.now);
        // Nothing is put off for longer than this, so a later time means that the clock was set back.
        let latest = now.after(LONGEST_ASKED_WAIT.max(self.definitions.act.storm_window.0));
        let correct = |due: Timestamp| if due > latest { now } else { due };
        if outbox.next_due.is_none_or(|due| correct(due) > now) {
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
            let due = correct(due);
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
                    .definitions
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
        let dispatch = |id| Some(self.dispatch_of(id, self.outbox.effects.get(id)?));
        started.into_iter().filter_map(dispatch).collect()
    }

    pub(super) fn dispatch_of(&self, id: u64, effect: &Effect) -> Dispatch {
        let mut situation = effect.situation.clone();
        situation.goal =
            effect.chain.goal.and_then(|goal| self.goals.get(goal)).map(|goal| goal.view.clone());
        if let Some(agent) =
            self.definitions.agents.get(&effect.target).filter(|_| effect.work == Work::Ask)
        {
            situation.actions = self.definitions.offers(agent);
            if !agent.recall {
                situation.decision.recalled.clear();
                situation.goal.iter_mut().for_each(|goal| goal.recalled.clear());
            }
        }
        Dispatch {
            id,
            cause: effect.cause(),
            key: effect.key(),
            target: effect.target.clone(),
            work: effect.work.clone(),
            situation,
            thread: None,
        }
    }

    /// The effect with this cause, if it is still to be carried out. One that waits for approval
    /// counts too: a log that is applied under other settings may have lost the approval.
    pub(crate) fn effect_of(&self, cause: u64) -> Option<u64> {
        self.outbox.effects.iter().find(|(_, it)| it.cause() == cause).map(|(id, _)| id)
    }

    /// Takes in what came of an attempt.
    pub(crate) fn settle(
        &mut self,
        attention: &mut Attention,
        id: u64,
        result: Result<Attempted, Failure>,
    ) {
        let Some(mut effect) = self.outbox.remove(id) else { return };
        let (kind, allowed) = match effect.work {
            Work::Ask => {
                ("ask", self.definitions.agents.get(&effect.target).map(|agent| agent.attempts))
            }
            _ => (
                "action",
                self.definitions.actions.get(&effect.target).map(|action| action.attempts),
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
                    self.now.after(wait.map_or(backoff, |wait| wait.min(LONGEST_ASKED_WAIT)));
                effect.note_problem(&problem);
                self.outbox.effects.put(id, effect);
                return count("retried");
            }
            Err(Failure::Passing(problem, _) | Failure::Final(problem)) => problem,
            Ok(Attempted::Ran(ok, output)) => {
                let state = if ok { CallState::Succeeded } else { CallState::Failed };
                self.conclude(id, state, &output);
                self.take_result(&effect, state, &output);
                return count("delivered");
            }
            Ok(Attempted::Posted(..)) => return count("delivered"),
            Ok(Attempted::Answered(answer)) => {
                match self.take_answer(attention, &effect, *answer) {
                    Ok(()) => return count("delivered"),
                    Err(problem) => format!("its answer cannot be used: {problem}"),
                }
            }
        };
        count("failed");
        match effect.work {
            Work::Ask => self.take_default(attention, &effect, &problem),
            _ => self.take_result(&effect, CallState::Failed, &problem),
        }
        self.conclude(id, CallState::Failed, &problem);
        self.add_dead_letter(id, effect, problem);
    }
}
