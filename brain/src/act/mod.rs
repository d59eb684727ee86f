//! The act phase: triage, rules, agents, goals, and the effects that they lead to.
//!
//! It does no I/O. Effects wait in a durable outbox for whoever carries
//! them out, and what comes of them returns through a durable inbox as input.

mod answers;
mod approvals;
mod dead_letters;
mod effect;
mod erasure;
mod finished;
mod goals;
mod inbox;
mod notices;
mod outbox;
mod published;
mod rules;
mod runaway;
mod settings;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use deja_memory::Sighting;
use deja_model::{
    Action, Activity, Decision, Input, Intent, Name, Observation, Reason, Severity, Situation,
    Timestamp,
};
use parking_lot::RwLock;

pub use effect::{Attempted, Dispatch, Failure, Work};
pub use rules::{Rules, RulesError};
pub use settings::{ActSettings, ActionSettings, AgentSettings, Definitions, ScheduleSettings};

use crate::attention::Attention;
use crate::incidents::{Incidents, Membership};
use crate::records::{RecordKind, Records, Writes};
use crate::triage::triage;
use answers::Asker;
use effect::Effect;
use finished::FinishedWork;
use goals::OpenGoal;
use inbox::{Chain, Own};
use outbox::Outbox;
use published::Published;
use rules::Facts;
use table::Table;

/// What the room for records is divided by. The dead letters get the eighth that is left.
const OUTBOX_SHARE: usize = 2;
const INBOX_SHARE: usize = 6;
const PUBLISHED_SHARE: usize = 12;
const GOALS_SHARE: usize = 8;

/// Rules that may be replaced while the brain runs.
pub type SharedRules = Arc<RwLock<Arc<Rules>>>;

/// What the act phase is given, and keeps across restarts.
#[derive(Clone, Default)]
pub struct ActConfig {
    /// Its settings.
    pub definitions: Arc<Definitions>,
    /// Its rules.
    pub rules: SharedRules,
    /// Says what a call would run or send, for the person who is to approve it.
    pub describe_call: Option<DescribeCall>,
}

/// See [`ActConfig::describe_call`].
pub type DescribeCall = Arc<dyn Fn(&Dispatch) -> String + Send + Sync>;

/// What the brain has in mind as it decides on an input.
pub(crate) struct Context<'a> {
    pub(crate) attention: &'a mut Attention,
    pub(crate) incidents: &'a mut Incidents,
    pub(crate) incident: Option<Membership>,
    /// Whether working memory held the input's memory already.
    pub(crate) was_in_mind: bool,
    /// The input's inbox entry, if deja sent it itself.
    pub(crate) own: Option<u64>,
}

/// The act phase's state.
pub(crate) struct Act {
    definitions: Arc<Definitions>,
    describe_call: Option<DescribeCall>,
    rules: SharedRules,
    /// Without it, as in a replay, effects are only shown.
    is_live: bool,
    pub(crate) now: Timestamp,
    last_id: u64,
    outbox: Outbox,
    inbox: Table<Own>,
    goals: Table<OpenGoal>,
    finished: FinishedWork,
    pub(crate) published: Published,
    storms: notices::Storms,
    runaways: runaway::Runaways,
    writes: Writes,
}

impl Act {
    /// `max_bytes` is what the act phase's records may take of the disk budget.
    pub(crate) fn load(
        config: &ActConfig,
        records: &Records,
        max_bytes: usize,
        now: Timestamp,
        is_live: bool,
    ) -> serde_json::Result<Self> {
        let last_id = records
            .records(RecordKind::LastId)
            .map(|(_, bytes)| serde_json::from_slice(bytes))
            .next()
            .transpose()?;
        let mut act = Self {
            definitions: Arc::clone(&config.definitions),
            describe_call: config.describe_call.clone(),
            rules: Arc::clone(&config.rules),
            is_live,
            now,
            last_id: last_id.unwrap_or(0),
            outbox: Outbox::load(records, max_bytes / OUTBOX_SHARE)?,
            inbox: Table::load(records, RecordKind::Inbox, max_bytes / INBOX_SHARE)?,
            goals: Table::load(records, RecordKind::Goal, max_bytes / GOALS_SHARE)?,
            finished: FinishedWork::load(records)?,
            published: Published::load(records, max_bytes / PUBLISHED_SHARE)?,
            storms: notices::Storms::default(),
            runaways: runaway::Runaways::default(),
            writes: Writes::default(),
        };
        if is_live {
            act.arm_schedules();
        }
        Ok(act)
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.writes.set(RecordKind::LastId, 0, Some(self.last_id.to_string().into_bytes()));
        self.last_id
    }

    /// Chooses what to do about an event, fact or query.
    pub(crate) fn decide(
        &mut self,
        input: &Input,
        mut sighting: Sighting,
        context: Context,
    ) -> Decision {
        let mut action = triage(input, &sighting, context.was_in_mind);
        if context.incident.is_some_and(|it| it.update.is_some()) {
            let is_critical = sighting.severity == Severity::Critical;
            action = if is_critical { Action::Escalate } else { Action::Surface };
        }
        sighting.decision.action = action;
        if input.is_learned() { sighting.decision } else { self.react(input, sighting, context) }
    }

    /// Lets the rules and agents have their say on an input that triage has given its default action.
    fn react(&mut self, input: &Input, mut sighting: Sighting, context: Context) -> Decision {
        let Context { attention, incidents, incident, own, .. } = context;
        let chain = own.and_then(|id| self.take_own(id));
        let is_own = chain.is_some();
        let decision = &mut sighting.decision;
        let is_for_agents = chain.as_ref().is_none_or(|chain| chain.is_for_agents);
        if decision.verdict.is_none()
            || decision.reason == Some(Reason::Redelivery)
            || !is_for_agents
        {
            return sighting.decision;
        }
        if is_own {
            decision.action = Action::Note;
            self.send_brief_if_due(input, &sighting);
        } else if decision.action == Action::Suppress && !sighting.is_muted {
            self.reopen_finished_work(&mut sighting);
        } else if let Some(memory) = decision.memory {
            self.finished.take(memory);
        }
        let rules = Arc::clone(&self.rules.read());
        let result = chain.as_ref().and_then(|chain| chain.result.as_ref());
        let is_addressed = chain.as_ref().is_some_and(|chain| chain.agent.is_some());
        let is_silenced = sighting.is_muted && sighting.decision.action == Action::Suppress;
        let rule = (!is_addressed && !is_silenced)
            .then(|| {
                rules.first_match(&Facts {
                    input,
                    sighting: &sighting,
                    result,
                    is_own,
                    incident: incident.map(|own| (&*incidents, own)),
                })
            })
            .flatten();
        if let Some(action) = rule.and_then(|rule| rule.action) {
            // deja sits beside paging, and no rule hides a critical event the first time.
            let is_first_critical =
                sighting.decision.action == Action::Escalate && sighting.decision.count == Some(1);
            sighting.decision.action =
                if is_first_critical { action.max(Action::Surface) } else { action };
        }
        let is_loud = sighting.decision.action >= Action::Surface && input.intent == Intent::Event;
        // A log's routine would flood an agent, but each request that names another thing is work.
        let is_work = is_loud
            || (sighting.is_another_request
                && sighting.severity < Severity::Warning
                && !is_own
                && !is_silenced
                && sighting.per_minute <= self.definitions.act.runaway_limit as f32);
        if rule.is_none() && !is_addressed && !is_work {
            return sighting.decision;
        }

        let is_fresh = !self.is_backfill(&sighting);
        let is_warm = !self.is_warming_up(&sighting);
        let is_request = sighting.is_another_request;
        let is_urgent = sighting.decision.action == Action::Escalate;
        let update = incident.and_then(|it| it.update);
        // A log's lines are told by incident. What a rule raises, or someone sent on purpose, is told on its own.
        let is_due = update.is_some()
            || rule.is_some_and(|rule| rule.action.is_some())
            || !incidents.is_on()
            || (incident.is_none() && (!sighting.is_logged || is_urgent));
        let may_notify = is_loud && is_due && (is_urgent || (is_fresh && is_warm));

        let act = &self.definitions.act;
        if rule.is_none() && !is_addressed && act.agent.is_empty() && act.notify.is_empty() {
            sighting.decision.notify = may_notify;
            incident.filter(|_| may_notify).inspect(|it| incidents.mark_told(it.id, self.now));
            return sighting.decision;
        }
        let mut situation = Situation::default();
        situation.input =
            Observation::of(input, sighting.decision.id.clone(), sighting.time, sighting.severity);
        (situation.decision, situation.result) = (sighting.decision, result.cloned());
        situation.incident = incident.and_then(|it| incidents.view(it.id)).map(Box::new);
        situation.update = update;
        let mut chain = chain.unwrap_or_default();
        chain.may_notify = may_notify;
        if chain.depth == 0 {
            chain.root = situation.decision.memory.unwrap_or_default();
        }

        // Nothing is done today about what happened long ago.
        let default_agent =
            Some(self.definitions.act.agent.clone()).filter(|name| !name.is_empty() && is_work);
        let agent = chain
            .agent
            .clone()
            .or_else(|| rule.map_or(default_agent, |rule| rule.agent.clone()))
            .filter(|_| is_fresh);
        if let Some(rule) = rule.filter(|_| is_fresh) {
            self.apply_rule(attention, rule, &mut situation, &chain);
        }
        let is_asked =
            agent.is_some_and(|agent| self.consult(agent, &mut situation, &chain, is_request));
        // An agent stands in for a notification, but never for a critical one.
        if may_notify && (is_urgent || !is_asked) {
            situation.decision.notify = true;
            incident.inspect(|it| incidents.mark_told(it.id, self.now));
            self.notify(&mut situation);
        }
        situation.decision
    }

    /// Makes the first repeat after an agent's finished work a new occurrence.
    fn reopen_finished_work(&mut self, sighting: &mut Sighting) {
        let decision = &mut sighting.decision;
        if decision.memory.is_some_and(|memory| self.finished.take(memory)) {
            let is_critical = sighting.severity == Severity::Critical;
            decision.action = if is_critical { Action::Escalate } else { Action::Surface };
            decision.reason = Some(Reason::Returned);
        }
    }

    fn apply_rule(
        &mut self,
        attention: &mut Attention,
        rule: &rules::Rule,
        situation: &mut Situation,
        chain: &Chain,
    ) {
        let mut answer = rule.answer.clone();
        answer.pin.extend(situation.decision.memory.filter(|_| rule.pins));
        if answer != deja_model::Answer::default() && self.may_act(&rule.name, situation, chain) {
            let timer = answer.timer.iter().map(|timer| format!("timer {}", timer.after));
            let calls = answer.actions.iter().map(|call| format!("do {}", call.name));
            situation.decision.effects.extend(
                calls.chain(timer).chain(answer.remember.iter().map(|_| "remember".to_owned())),
            );
            match self.check_room(&answer) {
                _ if !self.is_live => {}
                Ok(()) => self.carry_out(
                    attention,
                    &answer,
                    situation,
                    chain.clone(),
                    Asker::Rule(&rule.name),
                ),
                Err(problem) => self.report(&rule.name, situation, problem),
            }
        }
    }

    /// Queues a question for an agent, and says whether one has the input now.
    fn consult(
        &mut self,
        agent: Name,
        situation: &mut Situation,
        chain: &Chain,
        is_request: bool,
    ) -> bool {
        // One repair covers every line of its fault. Requests are the same only word for word.
        let is_fault = situation.input.severity >= Severity::Warning || !is_request;
        let is_same = |other: &Situation| {
            other.decision.memory == situation.decision.memory
                && other.input.subject == situation.input.subject
                && (is_fault
                    || other.input.text == situation.input.text
                        && other.input.headline == situation.input.headline)
        };
        let is_queued = |effect: &Effect| {
            effect.work == Work::Ask && effect.target == agent && is_same(&effect.situation)
        };
        // A goal's own long timer starts a chain afresh too, and is no second report of its cause.
        if chain.depth == 0
            && chain.goal.is_none()
            && (self.goals.iter().any(|(_, goal)| is_same(&goal.prompt))
                || self.outbox.effects.iter().any(|(_, effect)| is_queued(effect)))
        {
            return true;
        }
        if !self.may_act(&agent, situation, chain) {
            return false;
        }
        situation.decision.effects.push(format!("ask {agent}"));
        let chain = Chain { agent: Some(agent.clone()), ..chain.clone() };
        !self.is_live || self.enqueue(Effect::question(agent, situation.clone(), chain)).is_some()
    }

    /// In a replay, the memory's clock is the only one. Says whether its moving on would have
    /// brought people news of trouble.
    pub(crate) fn follow_input_clock(&mut self, incidents: &mut Incidents, now: Timestamp) -> bool {
        !self.is_live
            && std::mem::replace(&mut self.now, now) != now
            && self.tell_of_incidents(incidents)
    }

    /// Takes the wall clock's time, and ends the goals that are out of it.
    pub(crate) fn advance(&mut self, attention: &mut Attention, now: Timestamp) {
        self.now = now;
        for id in self.goals.ids_where(|goal| goal.view.deadline <= now) {
            self.end_goal(attention, id, Err("it ran out of time".to_owned()));
        }
        self.expire_approvals();
    }

    /// When a goal, a timer or an effect is next due.
    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        let deadlines = self.goals.iter().map(|(_, goal)| goal.view.deadline);
        deadlines
            .chain(self.inbox.iter().map(|(_, own)| own.due))
            .chain(self.outbox.next_due())
            .min()
    }

    /// Goes on with ids from here, so that those of several brains do not collide.
    pub(crate) fn number_from(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    /// All that is under way.
    pub(crate) fn activity(&self) -> Activity {
        let views = |table: &Table<Effect>, is_listed: fn(&Effect) -> bool| {
            let listed = table.iter().filter(|(_, it)| is_listed(it));
            Vec::from_iter(listed.map(|(id, it)| self.view_of(id, it)))
        };
        let mut activity = Activity::default();
        activity.approvals = views(&self.outbox.effects, |it| it.awaits_approval);
        activity.failing = views(&self.outbox.effects, |it| it.attempts > 0);
        activity.decided = views(&self.outbox.decided, |_| true);
        activity.dead_letters = views(&self.outbox.dead, |_| true);
        activity.outbox = self.outbox.effects.len() - activity.approvals.len();
        activity.goals = self.goals.iter().map(|(_, goal)| goal.view.clone()).collect();
        let timers = self.inbox.iter().filter(|(_, own)| own.due > self.now);
        activity.timers =
            timers.map(|(_, own)| (own.due, own.input.headline().to_owned())).collect();
        activity.timers.sort();
        activity
    }

    pub(crate) fn flush(&mut self, writes: &mut Writes) {
        self.outbox.flush(writes);
        self.finished.flush(writes);
        self.published.flush(writes);
        for own in [&mut self.writes, &mut self.inbox.writes, &mut self.goals.writes] {
            writes.0.append(&mut own.0);
        }
    }
}
