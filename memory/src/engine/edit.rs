//! What a person may change by hand.

use deja_model::{Alias, Change, MemoryId, Timestamp};

use crate::catalog::{Amount, Class, Slot};
use crate::compaction::PINNED_PERCENT;
use crate::evaluator::Hazard;
use crate::{Memory, StoreError};

/// A change made on request.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Edit {
    /// Removes a memory, with the episodes, summaries and aliases made from it.
    Delete(MemoryId),
    /// Exempts a memory from forgetting, or ends that.
    Pin(MemoryId, bool),
    /// Suppresses a memory's repeats until a time, or ends that.
    Mute(MemoryId, Option<Timestamp>),
    /// Enters a pair of words into the lexicon.
    Alias(Alias),
    /// Returns every learned weight to its prior, and empties the learned part of the lexicon.
    ResetLearning,
}

/// Why an edit was not made.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    /// No such memory is held.
    #[error("there is no memory {0}; `deja why {0}` says what became of it")]
    NotFound(MemoryId),
    /// It is not allowed.
    #[error("{0}")]
    Refused(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Memory {
    /// Makes a change, as part of the next commit.
    pub fn edit(&mut self, edit: Edit) -> Result<(), EditError> {
        let slot_of = |id| self.catalog.slot(id).ok_or(EditError::NotFound(id));
        match edit {
            Edit::Delete(id) => self.delete(slot_of(id)?)?,
            Edit::Pin(id, pinned) => self.pin(slot_of(id)?, pinned)?,
            Edit::Mute(id, until) => {
                self.catalog.edit(&self.store, slot_of(id)?, |life| life.muted_until = until)?
            }
            Edit::Alias(alias) => {
                self.lexicon.set(&mut self.store, alias).map_err(EditError::Refused)?
            }
            Edit::ResetLearning => self.reset_learning(),
        }
        self.must_commit = true;
        Ok(())
    }

    pub(super) fn reset_learning(&mut self) {
        self.evaluator.hazard = Hazard::new(self.embedder.dimensions());
        self.evaluator.hazard_changed = true;
        self.sources.forget_lessons();
        self.lexicon.unlearn(&mut self.store, None);
    }

    fn pin(&mut self, slot: Slot, pinned: bool) -> Result<(), EditError> {
        let (entry, pins) =
            (&self.catalog[slot], self.catalog.usage.by_class[Class::Pinned as usize]);
        if pinned == (entry.class == Class::Pinned) {
            return Ok(());
        }
        let with_this = Amount {
            items: pins.items + 1,
            bytes: pins.bytes + entry.cost_with_media().cast_signed(),
        };
        if pinned && !self.fits(with_this, PINNED_PERCENT, 1) {
            return Err(EditError::Refused(format!(
                "pins may take {PINNED_PERCENT}% of memory.max_items and memory.max_bytes, and the {} there are leave no room; unpin one or raise the budget",
                pins.items
            )));
        }
        let (time, now) = (self.now(), self.moment());
        Ok(self.catalog.edit(&self.store, slot, |life| {
            life.pinned = pinned;
            life.trace(if pinned { Change::Pinned } else { Change::Unpinned }, time, now);
        })?)
    }
}
