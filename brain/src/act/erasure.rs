//! Drops whatever quotes a memory that was deleted.

use deja_memory::Erased;
use deja_model::{Decision, Filter, MemoryId, Name, Recalled, Situation};

use super::Act;
use super::effect::{Effect, Work};
use crate::attention::Attention;

impl Act {
    pub(crate) fn erase(&mut self, attention: &mut Attention, erased: &Erased) {
        let is_gone = |memory: MemoryId| erased.memories.contains(&memory);
        let is_in_scope = |scope: &Name| erased.has_scope(scope);
        let is_about = |Situation { input, decision, .. }: &Situation| {
            let matches = |filter: &Filter| {
                filter.source.as_ref().is_none_or(|source| *source == input.source)
                    && filter.subject.as_ref().is_none_or(|subject| *subject == input.subject)
            };
            let is_input_gone =
                |memory| erased.changed.contains(&memory) && erased.inputs.iter().any(matches);
            decision.memory.is_some_and(|memory| is_gone(memory) || is_input_gone(memory))
                || is_in_scope(&input.scope)
        };
        let is_stale = |memory: MemoryId| is_gone(memory) || erased.changed.contains(&memory);
        let quotes = |recalled: &[Recalled]| recalled.iter().any(|it| is_stale(it.memory));
        let unquote = |decision: &mut Decision| {
            decision.recalled.retain(|recalled| !is_stale(recalled.memory));
            decision.replaced.retain(|fact| !is_stale(fact.memory));
            decision.outdates.retain(|fact| !is_stale(fact.memory));
            decision.fix.iter_mut().for_each(|fix| _ = fix.take_if(|fix| is_stale(fix.memory)));
            decision.evidence.take_if(|_| decision.memory.is_some_and(is_stale));
        };
        let quotes_incident = |situation: &Situation| {
            situation.incident.as_ref().is_some_and(|it| {
                let fixes = it.fix.iter().map(|fix| fix.memory);
                // A candidate does not say whose words it has.
                !it.candidates.is_empty()
                    || it.timeline.iter().map(|entry| entry.memory).chain(fixes).any(is_stale)
            })
        };
        let has_quotes = |decision: &Decision| {
            let mut unquoted = decision.clone();
            unquote(&mut unquoted);
            unquoted != *decision
        };

        self.published.remove_where(|it| it.memory.is_some_and(is_stale) || has_quotes(it));
        attention.forget(is_gone);
        attention.drop_scopes(is_in_scope);

        let goes = |effect: &Effect| is_about(&effect.situation) || is_gone(effect.chain.root);
        self.outbox.effects.ids_where(goes).into_iter().for_each(|id| _ = self.outbox.remove(id));
        for table in [&mut self.outbox.dead, &mut self.outbox.decided] {
            table.ids_where(goes).into_iter().for_each(|id| _ = table.remove(id));
        }
        for table in [&mut self.outbox.effects, &mut self.outbox.dead, &mut self.outbox.decided] {
            // A digest does not know whose headlines it quotes.
            let is_digest = |effect: &Effect| matches!(&effect.work, Work::Notify { others, .. } if !others.is_empty());
            for id in table.ids_where(|effect| {
                has_quotes(&effect.situation.decision)
                    || is_digest(effect)
                    || quotes_incident(&effect.situation)
            }) {
                table.edit(id, |effect| {
                    unquote(&mut effect.situation.decision);
                    if quotes_incident(&effect.situation) {
                        effect.situation.incident = None;
                    }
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
        for id in self.goals.ids_where(|goal| {
            quotes(&goal.view.recalled)
                || has_quotes(&goal.prompt.decision)
                || quotes_incident(&goal.prompt)
        }) {
            self.goals.edit(id, |goal| {
                goal.view.recalled.retain(|recalled| !is_stale(recalled.memory));
                unquote(&mut goal.prompt.decision);
                goal.prompt.incident = None;
            });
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
