//! Carries out what a rule or an agent answers, and brings the results back as input.

use std::time::Duration;

use deja_model::{
    Action, Answer, Call, CallState, Feedback, Input, Name, Situation, Step, clip, filled, labels,
};

use super::Act;
use super::effect::{Effect, Work, cause_of};
use super::inbox::Chain;
use super::outbox::OUTBOX_FULL;
use crate::attention::Attention;

/// The most actions, facts, pins or used memories in one answer.
const MAX_LISTED: usize = 16;
const MAX_TEXT_BYTES: usize = 4096;
const QUOTED_NAME_BYTES: usize = 64;
/// What a goal's record keeps of each step's output.
const STEP_OUTPUT_BYTES: usize = 500;
/// A timer this long is a plan and no loop, so it starts a chain afresh.
const LONG_TIMER: Duration = Duration::from_secs(60);

/// Whose answer it is.
#[derive(Clone, Copy)]
pub(super) enum Asker<'a> {
    Agent(&'a Name),
    Rule(&'a Name),
}

pub(super) fn check_size(answer: &Answer) -> Result<(), String> {
    let lists = [
        answer.actions.len(),
        answer.remember.len(),
        answer.pin.len(),
        answer.unpin.len(),
        answer.used.len(),
    ];
    let texts = answer
        .remember
        .iter()
        .chain(&answer.goal)
        .chain(answer.timer.iter().map(|timer| &timer.text));
    let args = answer.actions.iter().map(|call| call.args.size());
    if lists.into_iter().any(|len| len > MAX_LISTED) {
        Err(format!("a list may have {MAX_LISTED} entries"))
    } else if texts.clone().map(String::len).chain(args).any(|len| len > MAX_TEXT_BYTES) {
        Err(format!("a text, or an action's arguments, may have {MAX_TEXT_BYTES} bytes"))
    } else if texts.clone().any(|text| text.trim().is_empty()) {
        Err("a fact, a goal's title and a timer's text must not be empty".to_owned())
    } else {
        Ok(())
    }
}

impl Act {
    /// An answer is used whole, or not at all.
    pub(super) fn take_answer(
        &mut self,
        attention: &mut Attention,
        question: &Effect,
        answer: Answer,
    ) -> Result<(), String> {
        let (situation, mut chain) = (&question.situation, question.chain.clone());
        if chain.goal.is_some_and(|goal| self.goals.get(goal).is_none()) {
            return Ok(());
        }
        check_size(&answer)?;
        self.check_room(&answer)?;
        answer.actions.iter().try_for_each(|call| self.check_call(&question.target, call))?;
        let ending = match (&answer.done, &answer.failed) {
            (Some(_), Some(_)) => return Err("a goal cannot be both done and failed".to_owned()),
            (done, failed) => done.clone().map(Ok).or_else(|| failed.clone().map(Err)),
        };
        if let (None, Some(title)) = (chain.goal, &answer.goal) {
            chain.goal = Some(self.start_goal(attention, title, question)?);
        } else if chain.goal.is_none() && ending.is_some() {
            return Err("there is no goal to end; \"goal\" starts one".to_owned());
        }
        if let Some(Err(spent)) =
            chain.goal.map(|goal| self.charge_goal(goal, &answer, ending.is_some()))
        {
            chain.goal.inspect(|&goal| self.end_goal(attention, goal, Err(spent)));
            return Ok(());
        }
        // What goes out with a goal's last word outlives it, and wakes no one.
        let later = if ending.is_some() {
            Chain { agent: None, goal: None, ..chain.clone() }
        } else {
            chain.clone()
        };
        self.carry_out(attention, &answer, situation, later, Asker::Agent(&question.target));
        if chain.goal.is_none() && !answer.used.is_empty() {
            self.credit_use(&answer, situation);
        }
        if answer.notify && situation.decision.action != Action::Escalate {
            self.notify(&mut situation.clone());
        }
        let is_stranded = chain.goal.is_some_and(|goal| !self.has_work(goal));
        let stranded = || Err("its agent left it with nothing to wait for".to_owned());
        if let Some((goal, ending)) = chain.goal.zip(ending.or_else(|| is_stranded.then(stranded)))
        {
            self.end_goal(attention, goal, ending);
        }
        Ok(())
    }

    fn check_call(&self, agent: &str, call: &Call) -> Result<(), String> {
        let allowed = self.definitions.agents.get(agent).map_or(&[][..], |agent| &agent.actions);
        let Some(action) =
            self.definitions.actions.get(&call.name).filter(|_| allowed.contains(&call.name))
        else {
            return Err(format!(
                "{:?} is not among agents.{agent}.actions, {allowed:?}",
                clip(&call.name, QUOTED_NAME_BYTES)
            ));
        };
        if !call.args.0.keys().eq(action.arguments.keys()) {
            return Err(format!(
                "{} takes the arguments {:?}",
                call.name,
                action.arguments.keys().collect::<Vec<_>>()
            ));
        }
        Ok(())
    }

    /// The agent is dead or made no sense, so deja does what it would have done without one.
    pub(super) fn take_default(
        &mut self,
        attention: &mut Attention,
        question: &Effect,
        problem: &str,
    ) {
        match question.chain.goal {
            Some(goal) => {
                self.end_goal(attention, goal, Err(format!("the agent failed: {problem}")))
            }
            None if question.chain.may_notify
                && question.situation.decision.action != Action::Escalate =>
            {
                self.notify(&mut question.situation.clone())
            }
            None => {}
        }
    }

    pub(super) fn check_room(&self, answer: &Answer) -> Result<(), String> {
        match self.inbox.is_full() && (answer.timer.is_some() || !answer.remember.is_empty()) {
            true => Err("too many timers are waiting already".to_owned()),
            false => Ok(()),
        }
    }

    pub(super) fn carry_out(
        &mut self,
        attention: &mut Attention,
        answer: &Answer,
        situation: &Situation,
        chain: Chain,
        asker: Asker,
    ) {
        let (agent, asked_by) = match asker {
            Asker::Agent(name) => (Some(name), format!("the agent {name}")),
            Asker::Rule(name) => (None, format!("the rule {name:?}")),
        };
        let (scope, now) = (&situation.input.scope, self.now);
        answer
            .unpin
            .iter()
            .for_each(|&memory| attention.edit(scope, |working, _| working.unpin(memory)));
        for &memory in &answer.pin {
            // A pin is a hint, and must not hold up what comes with it.
            if let Err(full) = self.make_pin(attention, scope, memory) {
                tracing::warn!(%memory, "cannot pin: {full}");
            }
        }
        for fact in &answer.remember {
            let mut input = own_input(Input::fact(fact), situation);
            input.source =
                agent.map_or("deja/rules".into(), |agent| format!("deja/{agent}").into());
            input.author = agent.and_then(|agent| self.definitions.act.author(agent));
            self.send_own(now, input, Chain::default(), None);
        }
        let next = Chain {
            depth: chain.depth + 1,
            result: None,
            is_for_agents: true,
            may_notify: false,
            ..chain
        };
        if let Some(timer) = &answer.timer {
            let id = format!("deja-{:016x}", cause_of(&situation.input, &asked_by, "timer"));
            let mut input = own_input(Input::event(&timer.text), situation).with_id(&id);
            input.label = labels::TIMER.into();
            let depth = if timer.after.0 >= LONG_TIMER { 0 } else { next.depth };
            self.send_own(now.after(timer.after.0), input, Chain { depth, ..next.clone() }, None);
        }
        for (nth, Call { name, args, .. }) in answer.actions.iter().enumerate() {
            let mut effect = Effect::new(
                name.clone(),
                Work::Call(args.clone()),
                situation.clone(),
                next.clone(),
            );
            effect.nth = nth;
            effect.asked_by.clone_from(&asked_by);
            effect.awaits_approval =
                self.definitions.actions.get(name).is_some_and(|action| action.approval);
            let is_twin = |other: &Effect| {
                other.awaits_approval
                    && (&other.target, &other.work, other.chain.root, other.chain.goal)
                        == (name, &effect.work, next.root, next.goal)
                    && other.situation.input.subject == situation.input.subject
            };
            if effect.awaits_approval && self.outbox.effects.iter().any(|(_, other)| is_twin(other))
            {
                continue;
            }
            match self.enqueue(effect.clone()) {
                Some(id) if effect.awaits_approval => self.request_approval(id),
                Some(_) => {}
                None => self.take_result(&effect, CallState::Failed, OUTBOX_FULL),
            }
        }
    }

    /// Outside a goal no success follows to prove anything, so `used` is the weak sign that it is
    /// on any input.
    fn credit_use(&mut self, answer: &Answer, situation: &Situation) {
        let mut input =
            Input::feedback(filled!(Feedback { about: situation.decision.memory.map(Into::into) }));
        (input.used, input.scope) = (
            answer.used.iter().map(|&memory| memory.into()).collect(),
            situation.input.scope.clone(),
        );
        self.send_own(self.now, input, Chain::default(), None);
    }

    /// Sends an action's result back in, linked to the input that led to it.
    pub(super) fn take_result(&mut self, effect: &Effect, state: CallState, output: &str) {
        let Work::Call(args) = &effect.work else { return };
        let output = clip(output.trim(), MAX_TEXT_BYTES);
        let step = filled!(Step {
            action: effect.target.clone(),
            args: args.clone(),
            ok: state == CallState::Succeeded,
            declined: matches!(state, CallState::Rejected | CallState::Expired),
            output: output.to_owned(),
        });
        let mut chain = Chain { result: Some(step.clone()), ..effect.chain.clone() };
        let brief = filled!(Step { output: clip(output, STEP_OUTPUT_BYTES).to_owned(), ..step });
        if chain
            .goal
            .is_some_and(|goal| self.goals.edit(goal, |goal| goal.view.steps.push(brief)).is_none())
        {
            chain = Chain::default();
        }
        let mut input = own_input(Input::event(output), &effect.situation).with_id(&effect.key());
        let ending = match state {
            CallState::Succeeded => "succeeded",
            CallState::Rejected => "was rejected",
            CallState::Expired => "was not approved in time",
            _ => "failed",
        };
        input.title = format!("{} {ending}", effect.target);
        input.label = labels::RESULT.into();
        self.send_own(self.now, input, chain, None);
    }
}

/// An input that follows from a situation: in its scope, on its subject, and linked to its memory.
fn own_input(mut input: Input, situation: &Situation) -> Input {
    (input.scope, input.subject) = (situation.input.scope.clone(), situation.input.subject.clone());
    input.cause = situation.decision.memory;
    input
}
