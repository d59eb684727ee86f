//! Learns what to keep, by comparing each memory that was used with a sample of those that were not.

use deja_model::MemoryId;
use rand::RngExt;

use super::hazard::SOURCE_STEP;
use super::{Evaluator, Ghost, Ghosts, Profile};
use crate::catalog::{Catalog, Slot};
use crate::ledger::Ledger;
use crate::sources::Sources;
use crate::{Mechanism, MemorySettings};

/// The memories that a used one is compared with.
const RIVALS: usize = 48;
/// Within this many memories of its last use, a memory is about as fresh as the newest.
const DISTANCE_SCALE: f32 = 20.0;

/// All that judging a memory's worth reads.
#[derive(Clone, Copy)]
pub(crate) struct Population<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) sources: &'a Sources,
    pub(crate) ledger: &'a Ledger,
    pub(crate) settings: &'a MemorySettings,
}

/// What a use is a lesson about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lesson {
    /// The memory's age, strength and record, besides its meaning and source.
    Whole,
    /// Only that memories with this meaning and source are wanted.
    Interest,
}

impl<'a> Population<'a> {
    fn distance_from(&self, active: MemoryId) -> f32 {
        (self.ledger.distance(active, self.ledger.newest) / DISTANCE_SCALE).ln_1p()
    }

    fn worth_of(&self, source: u32) -> f32 {
        self.sources.get(source).map_or(0.0, |source| source.worth)
    }

    pub(crate) fn profile(&self, slot: Slot) -> Profile<'a> {
        let entry = &self.catalog[slot];
        let (strength, record) = match self.settings.has(Mechanism::Strength) {
            true => (entry.strength.at(self.ledger.moment(self.settings)), entry.record()),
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

    fn ghost_profile(&self, ghost: &'a Ghost) -> Profile<'a> {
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
    fn with_rivals(&self, id: MemoryId, ghosts: &'a Ghosts, uses: u64) -> Option<Vec<Profile<'a>>> {
        let ghosts = Some(ghosts).filter(|_| self.settings.has(Mechanism::Ghosts));
        let chosen = match self.catalog.slot(id) {
            Some(slot) => self.profile(slot),
            None => self.ghost_profile(ghosts?.get(id)?),
        };
        let slots = self.catalog.entries.len();
        let mut rng = self.ledger.rng(self.settings, id.0 ^ uses << 32);
        let population = slots + ghosts.map_or(0, |ghosts| ghosts.all().len());
        let rivals = (0..RIVALS).filter_map(|_| match rng.random_range(0..population.max(1)) {
            index if index < slots => Some(Slot::new(index))
                .filter(|&s| self.catalog[s].is_held())
                .map(|s| self.profile(s)),
            index => Some(self.ghost_profile(ghosts?.all().get(index - slots)?)),
        });
        Some(std::iter::once(chosen).chain(rivals).collect())
    }
}

impl Evaluator {
    /// Learns from a use of this memory, held or forgotten. Returns how the worth of each source
    /// should move.
    pub(crate) fn learn(
        &mut self,
        population: Population,
        id: MemoryId,
        weight: f32,
        lesson: Lesson,
    ) -> Vec<(u32, f32)> {
        let profiles = population.with_rivals(id, &self.ghosts, self.hazard.uses);
        let Some(mut profiles) = profiles.filter(|_| population.settings.has(Mechanism::Retention))
        else {
            return Vec::new();
        };
        if lesson == Lesson::Interest {
            profiles.iter_mut().for_each(|profile| profile.traits = Default::default());
        }
        let shares = self.hazard.shares(&profiles);
        if lesson == Lesson::Whole {
            self.hazard.learn_traits(&profiles, &shares, weight);
        }
        self.hazard.learn_meaning(&profiles, &shares, weight);
        self.is_hazard_changed = true;
        let step = |index, share| weight * SOURCE_STEP * (f32::from(index == 0) - share);
        let sources = profiles.iter().zip(shares).enumerate();
        sources.map(|(index, (profile, share))| (profile.source, step(index, share))).collect()
    }
}
