//! Holds `memory.max_items` and `memory.max_bytes`.
//!
//! What goes first is learned. How much must go is not: the budget is no learned quantity.

use deja_model::MemoryId;
use rand::RngExt;

use crate::catalog::{Amount, Catalog, Class, Entry, Slot};
use crate::evaluator::{Hazard, Population};
use crate::{Mechanism, MemorySettings, Policy};

/// In a larger store, victims are chosen from a sample of this size.
const SAMPLE: usize = 2048;
/// One choosing queues this share of what it looked at.
const QUEUED_SHARE: usize = 32;
/// The percentage of the budget that pins may take.
pub(crate) const PINNED_PERCENT: i64 = 25;
/// The percentage that all sources together are sure of, however little feedback they get.
const SOURCES_PERCENT: i64 = 10;
/// The points by which the byte budget shrinks after a checkpoint that left the files too large, and the most in all.
const SQUEEZE_STEP: u64 = 5;
const MAX_SQUEEZE: u64 = 60;
/// With the files below this percentage of their room, one step more of records still fits.
const RELAXED_FILL: u64 = 85;

/// Which limit is exceeded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pressure {
    Items,
    Bytes,
}

/// A memory that was among the least worth keeping when it was last looked at.
#[derive(Debug, Clone, Copy)]
struct Victim {
    id: MemoryId,
    /// If this has moved, it has been used since and gets another chance.
    active: MemoryId,
    was_protected: bool,
}

impl Class {
    /// The percentage of the budget within which nothing of this class is forgotten, and its name.
    fn reserve(self) -> (i64, &'static str) {
        match self {
            Self::Pinned => (100, "it is pinned"),
            Self::Fix => (25, "fixes have a reserved share"),
            Self::Fact => (20, "current facts have a reserved share"),
            Self::Draft => (20, "agents' facts and notes have a reserved share"),
            Self::Proven => (10, "what has helped has a reserved share"),
            Self::Ordinary => (0, ""),
        }
    }
}

/// The budget, and the queue of what will be forgotten next.
pub(crate) struct Compaction {
    max_items: usize,
    max_bytes: u64,
    /// How much of `max_bytes` is given up because records pack worse than was reckoned.
    squeeze_percent: u64,
    victims: Vec<Victim>,
}

impl Compaction {
    /// `max_bytes` is the memories' part of the disk budget.
    pub(crate) fn new(settings: &MemorySettings, max_bytes: u64) -> Self {
        Self { max_items: settings.max_items, max_bytes, squeeze_percent: 0, victims: Vec::new() }
    }

    fn byte_limit(&self) -> i64 {
        (self.max_bytes * (100 - self.squeeze_percent) / 100).cast_signed()
    }

    /// Fits the byte budget to how full a checkpoint has left the files.
    pub(crate) fn adjust(&mut self, fill_percent: u64) {
        let squeeze = match fill_percent {
            101.. => (self.squeeze_percent + SQUEEZE_STEP).min(MAX_SQUEEZE),
            ..RELAXED_FILL => self.squeeze_percent.saturating_sub(SQUEEZE_STEP),
            _ => self.squeeze_percent,
        };
        if std::mem::replace(&mut self.squeeze_percent, squeeze) != squeeze {
            let percent = 100 - squeeze;
            tracing::info!(
                "to hold memory.max_bytes, memories now get {percent}% of their usual room"
            );
        }
    }

    /// Whether `amount` is within `percent` of both budgets, shared among `sharers`.
    pub(crate) fn fits(&self, amount: Amount, percent: i64, sharers: i64) -> bool {
        let items = (self.max_items as i64 * percent / 100).max((percent > SOURCES_PERCENT).into());
        amount.items * sharers <= items
            && amount.bytes * sharers <= self.byte_limit() * percent / 100
    }

    pub(crate) fn pressure(&self, catalog: &Catalog) -> Option<Pressure> {
        if catalog.len() > self.max_items {
            Some(Pressure::Items)
        } else {
            (catalog.usage.total.bytes + catalog.blobs.bytes > self.byte_limit())
                .then_some(Pressure::Bytes)
        }
    }

    /// What keeps a memory from being forgotten for now, if anything does.
    pub(crate) fn protection(&self, population: Population, entry: &Entry) -> Option<&'static str> {
        let usage = &population.catalog.usage;
        let (percent, reason) = entry.class.reserve();
        if entry.class == Class::Pinned {
            return Some(reason);
        }
        if population.settings.policy != Policy::Learned
            || !population.settings.has(Mechanism::Shares)
        {
            return None;
        }
        let of_source = usage.by_source.get(&entry.source).filter(|_| !entry.is_derived);
        if self.fits(usage.by_class[entry.class as usize], percent, 1) {
            Some(reason)
        } else {
            let is_small =
                |amount: &Amount| self.fits(*amount, SOURCES_PERCENT, usage.by_source.len() as i64);
            of_source.is_some_and(is_small).then_some("its source has a minimum share")
        }
    }

    /// The higher, the longer it is kept.
    pub(crate) fn worth(
        population: Population,
        hazard: &Hazard,
        slot: Slot,
        pressure: Pressure,
    ) -> f64 {
        let entry = &population.catalog[slot];
        match population.settings.policy {
            Policy::Fifo => entry.id.0 as f64,
            Policy::Lru => entry.active.0 as f64,
            Policy::Learned => {
                let size = if pressure == Pressure::Bytes {
                    (entry.cost_with_media() as f32).ln()
                } else {
                    0.0
                };
                let rate = hazard.log_rate(&population.profile(slot));
                f64::from(rate - size)
            }
        }
    }

    /// All held memories, or with `may_sample` a fair sample of a large store.
    pub(crate) fn sample(population: Population, may_sample: bool) -> Vec<Slot> {
        let slots = population.catalog.entries.len();
        if !may_sample || slots <= SAMPLE || population.catalog.len() < slots / 8 {
            return population.catalog.held().map(|(slot, _)| slot).collect();
        }
        let mut rng = population.ledger.rng(population.settings, population.ledger.forgotten);
        let drawn = (0..SAMPLE).map(|_| Slot::new(rng.random_range(0..slots)));
        drawn.filter(|&slot| population.catalog[slot].is_held()).collect()
    }

    pub(crate) fn next_victim(
        &mut self,
        population: Population,
        hazard: &Hazard,
        pressure: Pressure,
    ) -> Option<Slot> {
        for _ in 0..2 {
            while let Some(Victim { id, active, was_protected }) = self.victims.pop() {
                let Some(slot) = population.catalog.slot(id) else { continue };
                let entry = &population.catalog[slot];
                let is_unchanged = entry.id == id
                    && (entry.active == active || population.settings.policy == Policy::Fifo);
                if is_unchanged
                    && entry.class != Class::Pinned
                    && (was_protected || self.protection(population, entry).is_none())
                {
                    return Some(slot);
                }
            }
            self.victims = self.choose_victims(population, hazard, pressure);
        }
        None
    }

    /// The next few to go, the first of them last.
    fn choose_victims(
        &self,
        population: Population,
        hazard: &Hazard,
        pressure: Pressure,
    ) -> Vec<Victim> {
        let looked_at = Self::sample(population, population.settings.policy == Policy::Learned);
        let mut ranked: Vec<_> = (looked_at.iter().map(|&slot| (slot, &population.catalog[slot])))
            .filter(|(_, entry)| entry.class != Class::Pinned)
            .map(|(slot, entry)| {
                // The newest memory is still to be named in a decision.
                let protection = u8::from(self.protection(population, entry).is_some())
                    + 2 * u8::from(entry.id == population.ledger.newest);
                (protection, Self::worth(population, hazard, slot, pressure), entry)
            })
            .collect();
        let order = |a: &(u8, f64, &Entry), b: &(u8, f64, &Entry)| {
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.id.cmp(&b.2.id))
        };
        let wanted = looked_at.len().div_ceil(QUEUED_SHARE);
        if ranked.len() > wanted {
            ranked.select_nth_unstable_by(wanted, order);
            ranked.truncate(wanted);
        }
        ranked.sort_unstable_by(order);
        // A protection gives way only when nothing else is left, and then for one memory.
        ranked.truncate(ranked.partition_point(|&(protection, ..)| protection == 0).max(1));
        let victim = |(protection, _, entry): (u8, f64, &Entry)| Victim {
            id: entry.id,
            active: entry.active,
            was_protected: protection > 0,
        };
        ranked.into_iter().rev().map(victim).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_byte_budget_shrinks_while_the_files_are_too_large_and_then_grows_back() {
        let mut compaction = Compaction::new(&MemorySettings::default(), 1000);
        let limits = [110, 105, 95, 80, 80, 80].map(|fill| {
            compaction.adjust(fill);
            compaction.byte_limit()
        });
        assert_eq!(limits, [950, 900, 900, 950, 1000, 1000]);
    }
}
