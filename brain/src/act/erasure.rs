//! Drops whatever quotes a memory that was deleted.

use deja_memory::Erased;
use deja_model::{MemoryId, Name, Recalled, Situation};

use super::Act;
use super::effect::{Effect, Work};

impl Act {
    pub(crate) fn erase(&mut self, erased: &Erased) {
        let is_gone = |memory: MemoryId| erased.memories.contains(&memory);
        let is_in_scope = |scope: &Name| {
            erased.scopes.iter().any(|erased| erased.as_ref().is_none_or(|erased| erased == scope))
        };
        let is_about = |situation: &Situation| {
            situation.decision.memory.is_some_and(is_gone) || is_in_scope(&situation.input.scope)
        };
        let quotes =
            |recalled: &[Recalled]| recalled.iter().any(|recalled| is_gone(recalled.memory));

        self.attention.forget(is_gone);
        self.attention.drop_scopes(is_in_scope);

        let goes = |effect: &Effect| is_about(&effect.situation) || is_gone(effect.chain.root);
        self.outbox.effects.ids_where(goes).into_iter().for_each(|id| _ = self.outbox.remove(id));
        self.outbox.dead.ids_where(goes).into_iter().for_each(|id| _ = self.outbox.dead.remove(id));
        for table in [&mut self.outbox.effects, &mut self.outbox.dead] {
            // A digest does not know whose headlines it quotes.
            let is_digest = |effect: &Effect| matches!(&effect.work, Work::Notify { others, .. } if !others.is_empty());
            for id in table.ids_where(|effect| {
                quotes(&effect.situation.decision.recalled) || is_digest(effect)
            }) {
                table.edit(id, |effect| {
                    effect.situation.decision.recalled.retain(|recalled| !is_gone(recalled.memory));
                    if let Work::Notify { others, .. } = &mut effect.work {
                        others.clear();
                    }
                });
            }
        }

        self.goals
            .ids_where(|goal| is_about(&goal.prompt))
            .into_iter()
            .for_each(|id| _ = self.goals.remove(id));
        for id in self.goals.ids_where(|goal| quotes(&goal.view.recalled)) {
            self.goals
                .edit(id, |goal| goal.view.recalled.retain(|recalled| !is_gone(recalled.memory)));
        }
        let own = self.inbox.ids_where(|own| {
            own.schedule.is_none()
                && (own.input.cause.is_some_and(is_gone)
                    || is_gone(own.chain.root)
                    || is_in_scope(&own.input.scope))
        });
        own.into_iter().for_each(|id| _ = self.inbox.remove(id));
    }
}
