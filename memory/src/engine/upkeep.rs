//! What the memory does between inputs, a short slice at a time: it expires evaluations, merges
//! near-duplicates, writes episodes and summaries, and makes the vectors that could wait.

use std::time::Duration;

use deja_model::Timestamp;
use rand::RngExt;

use super::{Episode, Observe, Observed, Pause};
use crate::catalog::Slot;
use crate::{Mechanism, Memory, Policy, StoreError};

/// A tick is due after this many inputs, or this long on the memory's clock.
pub(super) const TICK_INPUTS: u64 = 1024;
const TICK_PERIOD: Duration = Duration::from_secs(300);
/// Old memories are looked over this often.
const REVIEW_PERIOD: Duration = Duration::from_secs(86_400);
/// Memories whose missing vectors are made in one slice.
const BACKLOG_SLICE: usize = 16;

/// What is left after a slice of idle work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    /// Nothing was to be done.
    Done,
    /// Some was done, which wants a commit, and there may be more.
    Progressed,
    /// The rest waits for the embedder.
    Waiting,
}

impl Memory {
    /// Takes in inputs. Under constant load there is no idle time, so deferred vectors are made here.
    pub(crate) fn observe_and_keep_up(
        &mut self,
        request: &Observe,
    ) -> Result<Observed, StoreError> {
        if self.defers() && request.now.is_some() && !request.is_read_only {
            self.embed_backlog(BACKLOG_SLICE)?;
        }
        crate::timed("perceive", || self.observe(request))
    }

    pub(crate) fn use_idle_time(&mut self) -> Result<Upkeep, StoreError> {
        if self.catalog.backlog.is_empty() {
            return Ok(Upkeep::Done);
        }
        let is_waiting = self.embed_backlog(BACKLOG_SLICE)? == Some(Pause::Vector);
        Ok(if is_waiting { Upkeep::Waiting } else { Upkeep::Progressed })
    }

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
        if now.is_some() && self.seen.unflushed() > 0 {
            self.require_commit();
        }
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
            let mut rng = self.ledger.rng(&self.settings, age.since(Default::default()).as_secs());
            if consolidates {
                self.summarise_around(Slot::new(rng.random_range(0..self.catalog.entries.len())))?;
            }
        }
        self.hold_budget()?;
        // On the input's clock, vectors must not depend on how fast the embedder is.
        self.embed_backlog(if now.is_some() { BACKLOG_SLICE } else { 0 }).map(drop)
    }
}
