//! Actions that wait for a person, and what became of them.

use deja_memory::Rejection;
use deja_model::{CallState, Situation, Timestamp, Waiting, filled, stable_hash};

use super::Act;
use super::effect::{Effect, Work};
use super::inbox::Chain;

/// How many are remembered once they no longer wait.
const MAX_DECIDED: usize = 20;

impl Act {
    /// An effect as a person sees it, with all that a decision on it needs.
    pub(super) fn view_of(&self, id: u64, effect: &Effect) -> Waiting {
        let input = &effect.situation.input;
        let action = self.definitions.actions.get(&effect.target);
        let (args, action) = match &effect.work {
            Work::Call(args) => (args.clone(), action),
            _ => Default::default(),
        };
        let describe = self.describe_call.as_ref().filter(|_| action.is_some());
        let call = describe.map(|describe| describe(&self.dispatch_of(id, effect)));
        let call = call.unwrap_or_default();
        let goal = effect.chain.goal.and_then(|goal| self.goals.get(goal));
        let occasion = format!("{} {}", effect.cause(), effect.retries);
        filled!(Waiting {
            id,
            target: effect.target.clone(),
            args,
            description: action.map(|it| it.description.clone()).unwrap_or_default(),
            about: input.headline.clone(),
            subject: input.subject.clone(),
            scope: input.scope.clone(),
            asked_by: effect.asked_by.clone(),
            goal: goal.map(|goal| goal.view.title.clone()),
            time: effect.made,
            expires: effect.awaits_approval.then(|| self.expiry_of(effect)),
            revision: format!("{:016x}", stable_hash([&*occasion, &call])),
            call,
            attempts: effect.attempts,
            problem: effect.problem.clone(),
            can_retry: effect.work != Work::Report,
            needs_approval: action.is_some_and(|it| it.approval),
            state: effect.state,
        })
    }

    /// Tells people. It never waits in a digest, where it might not be quoted.
    pub(super) fn request_approval(&mut self, id: u64) {
        let channel = self.definitions.act.notify.clone();
        let Some(effect) = self.outbox.effects.get(id).filter(|_| !channel.is_empty()) else {
            return;
        };
        let waiting = self.view_of(id, effect);
        let mut situation = Situation::clone(&effect.situation);
        situation.update = None;
        situation.input.headline =
            format!("{} waits for approval (`deja approve {id}`): {waiting}", waiting.target);
        let work = Work::Notify { total: 1, others: Vec::new() };
        self.enqueue(Effect::new(channel, work, situation, Chain::default()));
    }

    /// Lets an action go ahead, or rejects it. `revision` is that of what the person was shown.
    pub(crate) fn approve(
        &mut self,
        id: u64,
        is_approved: bool,
        revision: Option<&str>,
    ) -> Result<(), Rejection> {
        let is_waiting = |it: &&Effect| it.awaits_approval && self.now < self.expiry_of(it);
        let Some(effect) = self.outbox.effects.get(id).filter(is_waiting) else {
            let state = self.outbox.decided.get(id).and_then(|it| it.state);
            return Err(Rejection::Missing(match state {
                Some(state) => format!("action {id} no longer waits for approval: {state}"),
                None => format!(
                    "no action {id} waits for approval; `deja activity` lists those that do"
                ),
            }));
        };
        if revision.is_some_and(|shown| shown != self.view_of(id, effect).revision) {
            return Err(Rejection::Refused(format!(
                "action {id} has changed since it was shown; look at it again"
            )));
        }
        if is_approved {
            self.keep_decided(id, effect.clone(), CallState::Running);
            self.outbox.effects.edit(id, |effect| effect.awaits_approval = false);
            self.outbox.mark_changed();
        } else {
            self.decline(id, CallState::Rejected);
        }
        Ok(())
    }

    pub(super) fn expire_approvals(&mut self) {
        if self.outbox.next_expiry.is_none_or(|due| due > self.now) {
            return;
        }
        let is_expired = |it: &Effect| it.awaits_approval && self.expiry_of(it) <= self.now;
        for id in self.outbox.effects.ids_where(is_expired) {
            self.decline(id, CallState::Expired);
        }
        let waiting = self.outbox.effects.iter().filter(|(_, it)| it.awaits_approval);
        self.outbox.next_expiry = waiting.map(|(_, it)| self.expiry_of(it)).min();
    }

    /// Records how an action ended, if a person had approved it.
    pub(super) fn conclude(&mut self, id: u64, state: CallState, output: &str) {
        self.outbox.decided.edit(id, |effect| {
            effect.state = Some(state);
            effect.note_problem(output.trim());
        });
    }

    pub(super) fn keep_decided(&mut self, id: u64, effect: Effect, state: CallState) {
        let decided = &mut self.outbox.decided;
        while (decided.len() >= MAX_DECIDED || decided.is_full()) && decided.remove_first() {}
        decided.put(id, Effect { awaits_approval: false, state: Some(state), ..effect });
    }

    fn decline(&mut self, id: u64, state: CallState) {
        if let Some(effect) = self.outbox.remove(id) {
            self.take_result(&effect, state, &state.to_string());
            self.keep_decided(id, effect, state);
        }
    }

    fn expiry_of(&self, effect: &Effect) -> Timestamp {
        let own = effect.made.after(self.definitions.act.approval_life.0);
        let goal = effect.chain.goal.and_then(|goal| self.goals.get(goal));
        goal.map_or(own, |goal| own.min(goal.view.deadline))
    }
}
