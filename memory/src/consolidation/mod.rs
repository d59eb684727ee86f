//! What the memory does between inputs, a short slice at a time: it expires evaluations, merges
//! near-duplicates, goes over what helped, and writes episodes and summaries.

mod merging;
mod summaries;

use std::time::Duration;

use deja_model::Timestamp;
use rand::RngExt;

pub use summaries::{Episode, Leaving};

use crate::catalog::Slot;
use crate::{Mechanism, Memory, Policy, StoreError};

/// A tick is due after this many inputs, or this long on the memory's clock.
const TICK_INPUTS: u64 = 1024;
const TICK_PERIOD: Duration = Duration::from_secs(300);
/// Old memories are looked over this often.
const REVIEW_PERIOD: Duration = Duration::from_secs(86_400);
/// Memories looked at in one review, for useful ones to go over.
const REPLAY_DRAWS: usize = 8;
/// Going over a use again teaches this share of what the use did.
const REPLAY_WEIGHT: f32 = 0.25;

impl Memory {
    pub(crate) fn is_tick_due(&self) -> bool {
        let (inputs, age) = self.ledger.last_tick;
        self.ledger.inputs - inputs >= TICK_INPUTS
            || self.ledger.clock.age().since(age) >= TICK_PERIOD
    }

    /// One slice of consolidation. `now` is the wall clock's time, unless the input's clock rules.
    ///
    /// With nothing to do, it writes nothing.
    pub fn consolidate(
        &mut self,
        now: Option<Timestamp>,
        episodes: &[Episode],
    ) -> Result<(), StoreError> {
        now.inspect(|&now| self.ledger.clock.show(now));
        // A few queries get no commit of their own, and feedback may name them after a crash.
        self.must_commit |= now.is_some() && self.seen.unflushed() > 0;
        let age = self.ledger.clock.age();
        self.ledger.last_tick = (self.ledger.inputs, age);
        self.expire_evaluations(2 * TICK_INPUTS as usize)?;
        self.lapse_proposals()?;

        // The plain policies are baselines, so they hold their inputs and nothing else.
        let consolidates =
            self.settings.has(Mechanism::Consolidation) && self.settings.policy == Policy::Learned;
        let near_duplicates = std::mem::take(&mut self.near_duplicates);
        if consolidates {
            near_duplicates.into_iter().try_for_each(|pair| self.merge(pair))?;
            episodes.iter().try_for_each(|episode| self.store_episode(episode))?;
        }
        if age.since(self.ledger.last_review) >= REVIEW_PERIOD && self.catalog.len() > 0 {
            self.ledger.last_review = age;
            let mut rng = self.rng(self.ledger.clock.age().since(Default::default()).as_secs());
            let drawn = [(); REPLAY_DRAWS]
                .map(|()| Slot::new(rng.random_range(0..self.catalog.entries.len())));
            self.replay(&drawn);
            if consolidates {
                self.summarise_around(drawn[0])?;
            }
        }
        self.hold_budget()
    }

    /// Goes over memories that helped, so that a few uses teach as much as they can about what to
    /// keep. Their own strength does not change: memory never rewards itself.
    fn replay(&mut self, drawn: &[Slot]) {
        for &slot in drawn {
            if self.catalog[slot].record() > 0.0 && self.settings.has(Mechanism::Replay) {
                self.learn_interest(self.catalog[slot].id, REPLAY_WEIGHT);
            }
        }
    }
}
