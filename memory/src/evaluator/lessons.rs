//! Turns one use into a lesson for the hazard model, the ranking weights and the lexicon.

use deja_model::{Input, MemoryId, Name};
use rand::RngExt;

use super::hazard::{SOURCE_RANGE, SOURCE_STEP};
use super::{Credit, Ghost, Profile};
use crate::catalog::{ScopeId, Slot};
use crate::lexicon::words_of;
use crate::retrieval::{Bag, Probe, term_of};
use crate::{Mechanism, Memory, StoreError};

/// The memories that a used one is compared with.
const RIVALS: usize = 48;
/// The rarest words of each side that feedback may associate.
const ASSOCIATED_WORDS: usize = 4;

impl Memory {
    fn distance_from(&self, active: MemoryId) -> f32 {
        (self.distance(active, self.newest_id()) / 20.0).ln_1p()
    }

    fn worth_of(&self, source: u32) -> f32 {
        self.sources.get(source).map_or(0.0, |source| source.worth)
    }

    pub(crate) fn profile(&self, slot: Slot) -> Profile<'_> {
        let entry = &self.catalog[slot];
        let (strength, record) = match self.settings.has(Mechanism::Strength) {
            true => (entry.strength.at(self.moment()), entry.record()),
            false => (0.0, 0.0),
        };
        let (derived, superseded) = (entry.is_derived.into(), entry.is_superseded.into());
        Profile {
            traits: [self.distance_from(entry.active), strength, record, derived, superseded],
            bits: self.catalog.vectors.bits(slot.index()),
            source: entry.source,
            source_worth: self.worth_of(entry.source),
        }
    }

    fn ghost_profile<'a>(&self, ghost: &'a Ghost) -> Profile<'a> {
        let mut traits = ghost.traits;
        traits[0] = self.distance_from(ghost.active);
        Profile {
            traits,
            bits: &ghost.bits,
            source: ghost.source,
            source_worth: self.worth_of(ghost.source),
        }
    }

    /// The memory with this id, followed by a fair sample of those that could have been used instead.
    fn with_rivals(&self, id: MemoryId) -> Option<Vec<Profile<'_>>> {
        let ghosts = Some(&self.evaluator.ghosts).filter(|_| self.settings.has(Mechanism::Ghosts));
        let chosen = match self.catalog.slot(id) {
            Some(slot) => self.profile(slot),
            None => self.ghost_profile(ghosts?.get(id)?),
        };
        let (slots, mut rng) =
            (self.catalog.entries.len(), self.rng(id.0 ^ self.evaluator.hazard.uses << 32));
        let population = slots + ghosts.map_or(0, |ghosts| ghosts.all().len());
        let rivals = (0..RIVALS).filter_map(|_| match rng.random_range(0..population.max(1)) {
            index if index < slots => Some(Slot::new(index))
                .filter(|&s| self.catalog[s].is_held())
                .map(|s| self.profile(s)),
            index => Some(self.ghost_profile(ghosts?.all().get(index - slots)?)),
        });
        Some(std::iter::once(chosen).chain(rivals).collect())
    }

    /// Learns what to keep from a use of this memory, held or forgotten.
    pub(crate) fn learn_from_use(&mut self, id: MemoryId, weight: f32) {
        self.teach_hazard(id, weight, weight > 0.0);
    }

    /// Learns only that memories with this meaning and source are wanted.
    pub(crate) fn learn_interest(&mut self, id: MemoryId, weight: f32) {
        self.teach_hazard(id, weight, false);
    }

    fn teach_hazard(&mut self, id: MemoryId, weight: f32, with_traits: bool) {
        let Some(mut profiles) =
            self.with_rivals(id).filter(|_| self.settings.has(Mechanism::Retention))
        else {
            return;
        };
        let mut hazard = self.evaluator.hazard.clone();
        if !with_traits {
            profiles.iter_mut().for_each(|profile| profile.traits = Default::default());
        }
        let shares = hazard.shares(&profiles);
        if with_traits {
            hazard.learn_traits(&profiles, &shares, weight);
        }
        hazard.learn_meaning(&profiles, &shares, weight);
        let sources: Vec<u32> = profiles.iter().map(|profile| profile.source).collect();
        for (index, (source, share)) in sources.into_iter().zip(shares).enumerate() {
            if let Some(source) = self.sources.edit(source) {
                let moved = source.worth + weight * SOURCE_STEP * (f32::from(index == 0) - share);
                source.worth = moved.clamp(-SOURCE_RANGE, SOURCE_RANGE);
            }
        }
        (self.evaluator.hazard, self.evaluator.hazard_changed) = (hazard, true);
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
        let candidates = self.gather(probe, &slots)?.0;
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
            source.ranking[probe.mode as usize] = Some(weights);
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
