//! Turns one use into a lesson for the hazard model, the ranking weights and the lexicon.

use deja_model::{Input, MemoryId, Name};

use crate::catalog::{ScopeId, Slot};
use crate::evaluator::{Credit, Lesson, SOURCE_RANGE};
use crate::index::{Bag, term_of};
use crate::lexicon::words_of;
use crate::recall::Probe;
use crate::{Mechanism, Memory, StoreError};

/// The rarest words of each side that feedback may associate.
const ASSOCIATED_WORDS: usize = 4;

impl Memory {
    /// Learns what to keep from a use of this memory, held or forgotten.
    pub(super) fn learn_from_use(&mut self, id: MemoryId, weight: f32) {
        self.learn_retention(
            id,
            weight,
            if weight > 0.0 { Lesson::Whole } else { Lesson::Interest },
        );
    }

    pub(super) fn learn_retention(&mut self, id: MemoryId, weight: f32, lesson: Lesson) {
        for (source, step) in self.evaluator.learn(population!(self), id, weight, lesson) {
            if let Some(source) = self.sources.edit(source) {
                source.worth = (source.worth + step).clamp(-SOURCE_RANGE, SOURCE_RANGE);
            }
        }
    }

    /// Runs a past recall again, and moves its source's weights towards what helped.
    ///
    /// Recalling again costs less than storing every input's candidates, most of which no feedback
    /// will ever name.
    pub(super) fn learn_ranking(
        &mut self,
        probe: &Probe,
        judged: &[(Slot, Credit)],
    ) -> Result<(), StoreError> {
        let findable = |slot: &Slot| {
            self.catalog[*slot].id < probe.before && self.catalog[*slot].scope == probe.scope
        };
        let slots: Vec<Slot> = judged.iter().map(|&(slot, _)| slot).filter(findable).collect();
        if slots.is_empty() || !self.settings.has(Mechanism::Ranking) {
            return Ok(());
        }
        let candidates = self.recall().gather(probe, &slots)?.0;
        let mut weights = self.sources.weights(probe.source, probe.mode);
        let judgement =
            |slot| judged.iter().find(|&&(judged, _)| judged == slot).map(|&(_, credit)| credit);
        let all: Vec<_> = candidates.iter().map(|candidate| candidate.signals).collect();
        // One good answer near the top is enough, so only the best placed of those that helped pulls.
        for credit in [Credit::Helped, Credit::Misled] {
            if let Some(chosen) =
                candidates.iter().find(|candidate| judgement(candidate.slot) == Some(credit))
            {
                weights.learn(probe.mode, &all, &chosen.signals, credit == Credit::Helped);
            }
        }
        if let Some(source) = self.sources.edit(probe.source) {
            source.ranking[probe.mode as usize] = weights.to_vec();
        }
        Ok(())
    }

    /// Associates the words that only the problem has with those that only its help has.
    pub(super) fn learn_words(
        &mut self,
        problem: &Input,
        origin: MemoryId,
        help: Slot,
    ) -> Result<(), StoreError> {
        let scope = ScopeId::of(&problem.scope);
        if self.catalog[help].scope != scope || !self.settings.has(Mechanism::Lexicon) {
            return Ok(());
        }
        let texts = [
            problem.headline().to_owned(),
            self.catalog.open(&self.store, help)?.headline.to_string(),
        ];
        let [only_problem, only_help] = [0, 1].map(|side| {
            let other = Bag::of("", &texts[1 - side]);
            let own = words_of(&texts[side]).filter_map(|word| Some((term_of(&word)?, word)));
            let mut own: Vec<_> = own.filter(|(term, _)| !other.contains(*term)).collect();
            let rarity = |term| self.catalog.words.rarity(scope, term);
            own.sort_by(|a, b| {
                rarity(b.0)
                    .total_cmp(&rarity(a.0))
                    .then(a.1.len().cmp(&b.1.len()))
                    .then(a.0.cmp(&b.0))
            });
            own.dedup_by_key(|(term, _)| *term);
            own.into_iter().take(ASSOCIATED_WORDS).map(|(_, word)| word).collect::<Vec<Name>>()
        });
        let origins = [origin, self.catalog[help].id];
        self.lexicon.associate(
            &mut self.store,
            &problem.scope,
            [&only_problem, &only_help],
            origins,
        );
        Ok(())
    }
}
