//! Effects that were given up on, kept for a person to see, drop or try afresh.

use deja_model::{Name, Situation};

use super::Act;
use super::effect::{Effect, Work};
use super::inbox::Chain;

const MAX_DEAD_LETTERS: usize = 500;

impl Act {
    pub(super) fn add_dead_letter(&mut self, id: u64, mut effect: Effect, problem: String) {
        tracing::warn!(id, target = %effect.target, problem, "gave up on an effect; `deja activity` lists it");
        metrics::counter!("deja_dead_letters_total").increment(1);
        let dead = &mut self.outbox.dead;
        while dead.len() >= MAX_DEAD_LETTERS || dead.is_full() {
            let Some(oldest) = dead.iter().next().map(|(id, _)| id) else { break };
            dead.remove(oldest);
        }
        effect.note_problem(&problem);
        dead.put(id, Effect { awaits_approval: false, ..effect });
    }

    /// Records that a rule or an agent went wrong.
    pub(super) fn report(&mut self, culprit: &Name, situation: &Situation, problem: String) {
        let (id, effect) = (
            self.next_id(),
            Effect::new(culprit.clone(), Work::Report, situation.clone(), Chain::default()),
        );
        self.add_dead_letter(id, Effect { made: self.now, ..effect }, problem);
    }

    /// Drops a dead letter or, with `retry`, tries it afresh. Says whether there was one.
    pub(crate) fn clear_dead_letter(&mut self, id: u64, retry: bool) -> bool {
        let Some(effect) = self.outbox.dead.remove(id) else { return false };
        if retry && effect.work != Work::Report {
            // Its goal has moved on, and approval is asked for again.
            let needs_approval = matches!(effect.work, Work::Call(_))
                && self
                    .definitions
                    .actions
                    .get(&effect.target)
                    .is_some_and(|action| action.approval);
            let chain = Chain { goal: None, may_notify: false, ..effect.chain };
            self.outbox.effects.put(
                id,
                Effect {
                    attempts: 0,
                    retries: effect.retries + 1,
                    not_before: self.now,
                    made: if needs_approval { self.now } else { effect.made },
                    awaits_approval: needs_approval,
                    chain,
                    ..effect
                },
            );
            self.outbox.mark_changed();
            if needs_approval {
                self.outbox.decided.remove(id);
                self.request_approval(id);
            }
        }
        true
    }
}
