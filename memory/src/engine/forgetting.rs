//! Fades and forgets the memories that compaction chooses.

use deja_model::{Attrs, Change, Trace, clip, stable_hash};

use crate::catalog::{Class, Entry, Slot};
use crate::compaction::Pressure;
use crate::evaluator::Ghost;
use crate::{Memory, Policy, StoreError};

/// What a gist keeps of a text or of its attributes.
const GIST_BYTES: usize = 240;
/// Fading a smaller memory frees too little to matter.
const MIN_FADED_BYTES: u32 = 1500;

impl Memory {
    /// Forgets, or fades, until both limits hold.
    pub(super) fn hold_budget(&mut self) -> Result<(), StoreError> {
        while let Some(pressure) = self.compaction.pressure(&self.catalog) {
            let victim =
                self.compaction.next_victim(population!(self), self.evaluator.hazard(), pressure);
            let Some(slot) = victim else { break };
            if pressure == Pressure::Items || !self.fade(slot)? {
                let end = if pressure == Pressure::Items {
                    Change::DroppedForItems
                } else {
                    Change::DroppedForBytes
                };
                self.forget(slot, end)?;
                self.ledger.forgotten += 1;
                let limit = if pressure == Pressure::Items { "items" } else { "bytes" };
                metrics::counter!("deja_forgotten_total", "limit" => limit).increment(1);
            }
        }
        Ok(())
    }

    /// Cuts a memory down to its title, its start and its vector, if that frees enough to matter.
    fn fade(&mut self, slot: Slot) -> Result<bool, StoreError> {
        let entry = self.catalog[slot].clone();
        let may_fade = !entry.is_gist && matches!(entry.class, Class::Ordinary | Class::Proven);
        if !may_fade
            || self.settings.policy != Policy::Learned
            || (entry.costs[0] + entry.costs[2] + entry.media_cost) < MIN_FADED_BYTES
        {
            return Ok(false);
        }
        let vector = self.catalog.vector(&self.store, slot)?;
        let time = self.now();
        let now = self.moment();
        let slot = self.catalog.replace(&mut self.store, slot, |body, state| {
            [&mut body.title, &mut body.text]
                .into_iter()
                .for_each(|text| text.truncate(clip(text, GIST_BYTES).len()));
            if body.attrs.size() > GIST_BYTES {
                body.attrs = Attrs::default();
            }
            (body.is_gist, state.examples, state.media) = (true, Vec::new(), Vec::new());
            state.trace(Change::Faded, time, now);
        })?;
        if let Some(vector) = vector {
            self.catalog.set_vectors(&mut self.store, slot, vector, Some(Vec::new()));
        }
        metrics::counter!("deja_faded_total").increment(1);
        Ok(true)
    }

    /// Takes a memory out of everything, and leaves its ghost.
    pub(super) fn forget(&mut self, slot: Slot, end: Change) -> Result<(), StoreError> {
        let Entry { id, source, active, strength, .. } = self.catalog[slot].clone();
        let profile = population!(self).profile(slot);
        let traits = profile.traits;
        let bits = if end == Change::Deleted { Vec::new() } else { profile.bits.to_vec() };
        // What is dropped for room was not withdrawn, so what it replaced stays replaced.
        self.hand_over_predecessors(slot, end == Change::Deleted)?;
        let (body, _) = self.catalog.remove(&mut self.store, slot)?;
        let end = Trace { time: self.now(), change: end, strength: strength.at(self.moment()) };
        self.evaluator.ghosts.add(Ghost {
            id,
            origin: stable_hash([&*body.origin]),
            kind: Some(body.kind),
            source,
            active,
            traits,
            bits,
            end,
        });
        if !self.catalog.usage.by_source.contains_key(&source) {
            self.sources.retire(source);
        }
        Ok(())
    }
}
