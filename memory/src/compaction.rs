//! Holds `memory.max_items` and `memory.max_bytes`.
//!
//! What goes first is learned. How much must go is not: the budget is no learned quantity.

use deja_model::{Attrs, Change, MemoryId, Trace, clip, stable_hash};
use rand::RngExt;

use crate::catalog::{Amount, Class, Entry, Slot};
use crate::evaluator::Ghost;
use crate::{Mechanism, Memory, Policy, StoreError};

/// In a larger store, victims are chosen from a sample of this size.
const SAMPLE: usize = 2048;
/// One choosing queues this share of what it looked at.
const QUEUED_SHARE: usize = 32;
/// The percentage of the budget that pins may take.
pub(crate) const PINNED_PERCENT: i64 = 25;
/// The percentage that all sources together are sure of, however little feedback they get.
const SOURCES_PERCENT: i64 = 10;
/// One memory in this many is kept longer than it seems to deserve, to find out if it does.
const EXPLORE_ONE_IN: u64 = 50;
const EXPLORATION_BONUS: f32 = 1.0;
/// What a gist keeps of a text or of its attributes.
const GIST_BYTES: usize = 240;

/// Which limit is exceeded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pressure {
    Items,
    Bytes,
}

/// A memory that was among the least worth keeping when it was last looked at.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Victim {
    id: MemoryId,
    /// If this has moved, it has been used since and gets another chance.
    active: MemoryId,
    was_shielded: bool,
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

impl Memory {
    fn byte_limit(&self) -> i64 {
        (self.capacities.memory_bytes * u64::from(100 - self.squeeze_percent) / 100).cast_signed()
    }

    /// Whether `amount` is within `percent` of both budgets, shared among `sharers`.
    pub(crate) fn fits(&self, amount: Amount, percent: i64, sharers: i64) -> bool {
        let items = (self.settings.max_items as i64 * percent / 100)
            .max((percent > SOURCES_PERCENT).into());
        amount.items * sharers <= items
            && amount.bytes * sharers <= self.byte_limit() * percent / 100
    }

    fn pressure(&self) -> Option<Pressure> {
        if self.catalog.len() > self.settings.max_items {
            Some(Pressure::Items)
        } else {
            (self.catalog.usage.total.bytes + self.catalog.blobs.bytes > self.byte_limit())
                .then_some(Pressure::Bytes)
        }
    }

    /// What keeps a memory from being forgotten for now, if anything does.
    pub(crate) fn shield(&self, entry: &Entry) -> Option<&'static str> {
        let (usage, (percent, reason)) = (&self.catalog.usage, entry.class.reserve());
        if entry.class == Class::Pinned {
            return Some(reason);
        }
        if self.settings.policy != Policy::Learned || !self.settings.has(Mechanism::Shares) {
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
    pub(crate) fn merit(&self, slot: Slot, pressure: Pressure) -> f64 {
        let entry = &self.catalog[slot];
        match self.settings.policy {
            Policy::Fifo => entry.id.0 as f64,
            Policy::Lru => entry.active.0 as f64,
            Policy::Learned => {
                let luck =
                    (entry.id.0 ^ self.settings.seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
                let explores = self.settings.has(Mechanism::Exploration)
                    && luck.is_multiple_of(EXPLORE_ONE_IN);
                let size = if pressure == Pressure::Bytes {
                    (entry.cost_with_media() as f32).ln()
                } else {
                    0.0
                };
                let rate = self.evaluator.hazard.log_rate(&self.profile(slot));
                f64::from(rate - size + if explores { EXPLORATION_BONUS } else { 0.0 })
            }
        }
    }

    /// All held memories, or with `may_sample` a fair sample of a large store.
    pub(crate) fn sample(&self, may_sample: bool) -> Vec<Slot> {
        let slots = self.catalog.entries.len();
        if !may_sample || slots <= SAMPLE || self.catalog.len() < slots / 8 {
            return self.catalog.held().map(|(slot, _)| slot).collect();
        }
        let mut rng = self.rng(self.ledger.forgotten);
        let drawn = (0..SAMPLE).map(|_| Slot::new(rng.random_range(0..slots)));
        drawn.filter(|&slot| self.catalog[slot].is_held()).collect()
    }

    /// Forgets, or fades, until both limits hold.
    pub(crate) fn hold_budget(&mut self) -> Result<(), StoreError> {
        while let Some(pressure) = self.pressure() {
            let Some(slot) = self.next_victim(pressure) else { break };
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
            self.must_commit = true;
        }
        Ok(())
    }

    fn next_victim(&mut self, pressure: Pressure) -> Option<Slot> {
        for _ in 0..2 {
            while let Some(Victim { id, active, was_shielded }) = self.victims.pop() {
                let Some(slot) = self.catalog.slot(id) else { continue };
                let entry = &self.catalog[slot];
                let is_unchanged = entry.id == id
                    && (entry.active == active || self.settings.policy == Policy::Fifo);
                if is_unchanged
                    && entry.class != Class::Pinned
                    && (was_shielded || self.shield(entry).is_none())
                {
                    return Some(slot);
                }
            }
            self.victims = self.choose_victims(pressure);
        }
        None
    }

    /// The next few to go, the first of them last.
    fn choose_victims(&self, pressure: Pressure) -> Vec<Victim> {
        let looked_at = self.sample(self.settings.policy == Policy::Learned);
        let mut ranked: Vec<_> = (looked_at.iter().map(|&slot| (slot, &self.catalog[slot])))
            .filter(|(_, entry)| entry.class != Class::Pinned)
            .map(|(slot, entry)| {
                // The newest memory is still to be named in a decision.
                let shield = u8::from(self.shield(entry).is_some())
                    + 2 * u8::from(entry.id == self.newest_id());
                (shield, self.merit(slot, pressure), entry)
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
        // A shield gives way only when nothing else is left, and then for one memory.
        ranked.truncate(ranked.partition_point(|&(shield, ..)| shield == 0).max(1));
        let victim = |(shield, _, entry): (u8, f64, &Entry)| Victim {
            id: entry.id,
            active: entry.active,
            was_shielded: shield > 0,
        };
        ranked.into_iter().rev().map(victim).collect()
    }

    /// Cuts a memory down to its title, its start and its vector, if that frees enough to matter.
    fn fade(&mut self, slot: Slot) -> Result<bool, StoreError> {
        let entry = self.catalog[slot].clone();
        let may_fade = !entry.is_gist && matches!(entry.class, Class::Ordinary | Class::Proven);
        if !may_fade
            || self.settings.policy != Policy::Learned
            || (entry.costs[0] + entry.costs[2] + entry.media_cost) < 1500
        {
            return Ok(false);
        }
        let vector = self.catalog.vector(&self.store, slot)?;
        let (time, now) = (self.now(), self.moment());
        let slot = self.catalog.replace(&mut self.store, slot, |body, life| {
            [&mut body.title, &mut body.text]
                .into_iter()
                .for_each(|text| text.truncate(clip(text, GIST_BYTES).len()));
            if body.attrs.size() > GIST_BYTES {
                body.attrs = Attrs::default();
            }
            (body.is_gist, life.examples, life.media) = (true, Vec::new(), Vec::new());
            life.trace(Change::Faded, time, now);
        })?;
        if let Some(vector) = vector {
            self.catalog.set_vectors(&mut self.store, slot, vector, Some(Vec::new()));
        }
        metrics::counter!("deja_faded_total").increment(1);
        Ok(true)
    }

    /// Takes a memory out of everything, and leaves its ghost.
    pub(crate) fn forget(&mut self, slot: Slot, end: Change) -> Result<(), StoreError> {
        let (Entry { id, source, active, strength, .. }, profile) =
            (self.catalog[slot].clone(), self.profile(slot));
        let (traits, bits) = (
            profile.traits,
            if end == Change::Deleted { Vec::new() } else { profile.bits.to_vec() },
        );
        // What is dropped for room was not withdrawn, so what it replaced stays replaced.
        self.hand_over_predecessors(slot, end == Change::Deleted)?;
        let (body, _) = self.catalog.remove(&mut self.store, slot)?;
        let end = Trace { time: self.now(), change: end, strength: strength.at(self.moment()) };
        self.evaluator.ghosts.add(Ghost {
            id,
            origin: stable_hash([&*body.origin]),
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
