//! Drafts: what agents and models write waits for a person, within a cap and a time.

use deja_model::{Change, Input, Kind, MemoryId, Proposal, Ruling, Standing};

use super::{EditError, Halt};
use crate::catalog::{Class, Slot};
use crate::record::Review;
use crate::{Memory, StoreError};

/// The drafts that one slice of consolidation lets expire.
const EXPIRED_AT_ONCE: usize = 64;

impl Memory {
    fn queue_is_full(&self) -> Option<String> {
        let most = self.settings.max_drafts;
        (self.catalog.to_review.len() >= most).then(|| format!("{most} drafts and proposals wait for review, which is memory.max_drafts; a person must go through them with `deja review`"))
    }

    /// Refuses an agent's input that would make one draft too many.
    pub(crate) fn check_room_for_draft(&self, input: &Input) -> Result<(), Halt> {
        input
            .author
            .as_ref()
            .and_then(|_| self.queue_is_full())
            .map_or(Ok(()), |full| Err(Halt::Refuse(full)))
    }

    pub(crate) fn is_draft(&self, slot: Slot) -> bool {
        self.catalog[slot].standing == Standing::Draft
    }

    /// Whether it is a draft that no person has pinned or written a note on.
    pub(super) fn is_untouched_draft(&self, slot: Slot) -> bool {
        let entry = &self.catalog[slot];
        self.is_draft(slot) && !matches!(entry.class, Class::Pinned | Class::Fix)
    }

    pub(crate) fn edit_review(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Review),
    ) -> Result<(), StoreError> {
        self.catalog.edit(&self.store, slot, |life| change(life.review.get_or_insert_default()))?;
        self.catalog.index_review(&self.store, slot)
    }

    pub(super) fn propose(&mut self, slot: Slot, proposal: Proposal) -> Result<(), EditError> {
        if let Some(full) = self
            .queue_is_full()
            .filter(|_| !self.catalog.to_review.contains(&self.catalog[slot].id))
        {
            return Err(EditError::Refused(full));
        }
        let now = self.moment().age;
        Ok(self.edit_review(slot, |review| {
            review.since = if review.standing == Standing::Draft { review.since } else { now };
            review.proposal = Some(proposal);
        })?)
    }

    pub(super) fn rule(&mut self, slot: Slot, ruling: Ruling) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let is_proposed = self.catalog.open(&self.store, slot)?.life.is_proposed();
        match ruling {
            Ruling::Approve => match self.overtaken_by(slot)? {
                None => self.approve(slot, Standing::Approved)?,
                Some(later) => {
                    return Err(EditError::Refused(format!(
                        "{id} would replace {later}, which was said after it; reject {id}, and say it again yourself if it still holds"
                    )));
                }
            },
            Ruling::Archive => self.set_standing(slot, Standing::Archived, Change::Archived)?,
            Ruling::Reject if self.is_draft(slot) => self.delete(slot)?,
            Ruling::Reject => {
                return Err(EditError::Refused(format!(
                    "{id} is no draft; archive it, or forget it"
                )));
            }
            Ruling::Forget if is_proposed => self.delete(slot)?,
            Ruling::Keep if is_proposed => {
                self.edit_review(slot, |review| review.proposal = None)?
            }
            Ruling::Forget | Ruling::Keep => {
                return Err(EditError::Refused(format!("no one has proposed to forget {id}")));
            }
        }
        Ok(())
    }

    /// The fact that has replaced the one that a draft disputes, since the draft was written.
    fn overtaken_by(&mut self, draft: Slot) -> Result<Option<MemoryId>, StoreError> {
        let disputed = self.catalog.open(&self.store, draft)?.life.concerns();
        let current = disputed.map(|id| self.current(id)).transpose()?.flatten();
        let draft = &self.catalog[draft];
        Ok(current
            .map(|slot| self.catalog[slot].id)
            .filter(|&id| draft.kind == Kind::Fact && id > draft.id))
    }

    fn set_standing(
        &mut self,
        slot: Slot,
        standing: Standing,
        change: Change,
    ) -> Result<(), StoreError> {
        let (time, now) = (self.now(), self.moment());
        self.catalog.edit(&self.store, slot, |life| life.trace(change, time, now))?;
        self.edit_review(slot, |review| (review.standing, review.proposal) = (standing, None))
    }

    /// Gives a memory its new standing. A draft then does what it would have done had a person sent it.
    pub(super) fn approve(&mut self, slot: Slot, standing: Standing) -> Result<(), StoreError> {
        let mut concerns = None;
        self.edit_review(slot, |review| concerns = review.concerns.take())?;
        self.set_standing(slot, standing, Change::Approved)?;
        let Some(other) = concerns
            .map(|id| self.current(id))
            .transpose()?
            .flatten()
            .filter(|&other| other != slot)
        else {
            return Ok(());
        };
        match self.catalog[slot].kind {
            Kind::Fact if !self.catalog[slot].is_superseded => {
                self.supersede(other, slot, self.now())
            }
            Kind::Fix => {
                let note = self.catalog.body(&self.store, slot)?.text;
                self.attach_fix(other, &note, self.now())?;
                // With two copies, forgetting one would leave the text in the other.
                self.forget(slot, Change::SupersededBy(self.catalog[other].id))
            }
            _ => Ok(()),
        }
    }

    /// Drops the drafts, and the proposals, that no one has reviewed in time.
    pub(crate) fn expire_drafts(&mut self) -> Result<(), StoreError> {
        let (now, life) = (self.moment().age, self.settings.draft_life.0);
        let waiting = self.catalog.to_review.iter().filter_map(|&id| self.catalog.slot(id));
        let unpinned = waiting.filter(|&slot| self.catalog[slot].class != Class::Pinned);
        for slot in unpinned.take(EXPIRED_AT_ONCE).collect::<Vec<_>>() {
            let review = self.catalog.open(&self.store, slot)?.life.review.as_ref();
            if review.is_none_or(|review| now.since(review.since) < life) {
                continue;
            } else if self.is_draft(slot) {
                self.forget(slot, Change::DraftExpired)?;
            } else {
                self.edit_review(slot, |review| review.proposal = None)?;
            }
            self.must_commit = true;
        }
        Ok(())
    }
}
