//! The counters and the clock of the whole memory, which are written with every commit.

use deja_model::{MemoryId, Timestamp};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::MemorySettings;
use crate::clock::{Age, Clock};
use crate::strength::Moment;

/// In a shared log, the ids for each input: one for its memory, and the rest for what deja writes
/// itself before the next. It is odd, so that the memories spread over the shards.
pub const IDS_PER_INPUT: u64 = 1021;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The last id that was given out.
    pub(crate) newest: MemoryId,
    /// Whether ids come from places in a shared log, and so lie far apart.
    is_logged: bool,
    /// Whether the files may still hold something that was deleted.
    pub(crate) needs_scrub: bool,
    pub(crate) clock: Clock,
    /// Events and facts taken in.
    pub(crate) inputs: u64,
    pub(crate) forgotten: u64,
    /// The inputs and the age at the last tick.
    pub(crate) last_tick: (u64, Age),
    pub(crate) last_review: Age,
    /// The name and fingerprint of the model that makes the vectors.
    pub(crate) embedder: (String, u32),
}

impl Ledger {
    /// Goes on with the ids that belong to this place in a shared log.
    pub(crate) fn number_from(&mut self, input: u64) {
        self.newest = self.newest.max(MemoryId(input * IDS_PER_INPUT));
        self.is_logged = true;
    }

    /// How many memories came between two ids; with a shared log, how many inputs.
    pub(crate) fn distance(&self, earlier: MemoryId, later: MemoryId) -> f32 {
        (later.0.saturating_sub(earlier.0) / self.stride()) as f32
    }

    fn stride(&self) -> u64 {
        if self.is_logged { IDS_PER_INPUT } else { 1 }
    }

    /// The id that is as far behind the newest here as `id` is in `other`.
    pub(crate) fn as_far_back(&self, id: MemoryId, other: &Self) -> MemoryId {
        let distance = other.newest.0.saturating_sub(id.0) / other.stride();
        MemoryId(self.newest.0.saturating_sub(distance * self.stride()))
    }

    /// With this one's clock and embedder, for a store that has taken in nothing.
    pub(crate) fn without_counts(&self) -> Self {
        Self {
            clock: self.clock,
            last_tick: (0, self.last_tick.1),
            last_review: self.last_review,
            embedder: self.embedder.clone(),
            ..Self::default()
        }
    }

    /// Counts what another has counted, too.
    pub(crate) fn add_counts(&mut self, other: &Self) {
        self.inputs += other.inputs;
        self.forgotten += other.forgotten;
        self.last_tick.0 = self.inputs;
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now().unwrap_or_default()
    }

    pub(crate) fn moment(&self, settings: &MemorySettings) -> Moment {
        Moment { age: self.clock.age(), half_life: settings.half_life.0 }
    }

    /// Chance that depends only on the seed and on what has been taken in, so none needs storing.
    pub(crate) fn rng(&self, settings: &MemorySettings, occasion: u64) -> Xoshiro256PlusPlus {
        let state = self.inputs.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ occasion;
        Xoshiro256PlusPlus::seed_from_u64(state ^ settings.seed.rotate_left(32))
    }
}
