//! What agents write is marked as a draft, and what they want forgotten waits for a person.

use deja_model::{Change, Kind, Proposal, Ruling, Standing, stable_hash};

use super::EditError;
use crate::catalog::{Class, Slot};
use crate::record::{Body, Review, State};
use crate::{Memory, StoreError};

/// The proposals that one slice of consolidation lets lapse.
const LAPSED_AT_ONCE: usize = 64;

/// Changes whenever a ruling on the memory would mean something else.
pub(super) fn revision_of(body: &Body, state: &State) -> String {
    let review = state.review.as_ref().map(|it| (it.standing, &it.proposal, it.concerns));
    let standing = format!("{review:?} {:?} {:?}", state.successor, state.would_replace);
    format!("{:016x}", stable_hash([&*body.title, &body.text, &standing]))
}

impl Memory {
    pub(super) fn check_revision(&mut self, slot: Slot, shown: &str) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let body = self.catalog.body(&self.store, slot)?;
        if revision_of(&body, &self.catalog.open(&self.store, slot)?.state) == shown {
            return Ok(());
        }
        Err(EditError::Refused(format!("{id} has changed since it was shown; look at it again")))
    }

    pub(super) fn is_draft(&self, slot: Slot) -> bool {
        self.catalog[slot].standing == Standing::Draft
    }

    /// Whether it is a draft that no person has pinned or written a note on.
    pub(super) fn is_untouched_draft(&self, slot: Slot) -> bool {
        let entry = &self.catalog[slot];
        self.is_draft(slot) && !matches!(entry.class, Class::Pinned | Class::Fix)
    }

    pub(super) fn edit_review(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Review),
    ) -> Result<(), StoreError> {
        self.catalog
            .edit(&self.store, slot, |state| change(state.review.get_or_insert_default()))?;
        self.catalog.index_review(&self.store, slot)
    }

    pub(super) fn propose(&mut self, slot: Slot, proposal: Proposal) -> Result<(), EditError> {
        let most = self.settings.max_drafts;
        let proposed = &self.catalog.proposed;
        if proposed.len() >= most && !proposed.contains(&self.catalog[slot].id) {
            return Err(EditError::Refused(format!(
                "{most} proposals wait for review, which is memory.max_drafts; a person must go through them with `deja review`"
            )));
        }
        let now = self.moment().age;
        Ok(self.edit_review(slot, |review| {
            review.since = now;
            review.proposal = Some(proposal);
        })?)
    }

    /// Deletes a memory for the one who wrote it, unless someone else has come to rely on it.
    pub(super) fn retract(&mut self, slot: Slot, by: &str) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let state = &self.catalog.open(&self.store, slot)?.state;
        let obstacle = if state.sole_sender.as_deref() != Some(by) {
            "someone else wrote it, or has said it too"
        } else if state.pinned || !matches!(state.standing(), Standing::Draft | Standing::Recorded)
        {
            "a person has pinned or reviewed it"
        } else if !state.fixes.is_empty() && self.catalog[slot].kind != Kind::Fix {
            "it has a note on a fix"
        } else {
            return Ok(self.delete(slot)?);
        };
        Err(EditError::Refused(format!(
            "{id} cannot be retracted, since {obstacle}; propose to forget it"
        )))
    }

    pub(super) fn rule(&mut self, slot: Slot, ruling: Ruling) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let is_proposed = self.catalog.open(&self.store, slot)?.state.is_proposed();
        match ruling {
            Ruling::Approve => {
                self.check_not_overtaken(slot)?;
                self.approve(slot, Standing::Approved)?;
            }
            Ruling::Archive => self.archive(slot)?,
            Ruling::Confirm => self.confirm(slot, None)?,
            Ruling::Restore => self.restore(slot)?,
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
            _ => {
                return Err(EditError::Refused(format!("no one has proposed to forget {id}")));
            }
        }
        Ok(())
    }

    /// Takes a memory out of recall. What it replaced is current again, until it is approved.
    fn archive(&mut self, slot: Slot) -> Result<(), StoreError> {
        let id = self.catalog[slot].id;
        if !self.catalog[slot].is_superseded {
            let earlier = self.catalog.succession.predecessors(id);
            let replaced: Vec<_> = earlier.filter(|&(_, is_certain)| is_certain).collect();
            self.catalog.edit(&self.store, slot, |state| {
                replaced.iter().for_each(|&(earlier, _)| state.ask_to_replace(earlier));
            })?;
        }
        self.hand_over_predecessors(slot, true)?;
        self.set_standing(slot, Standing::Archived, Change::Archived)
    }

    /// Fails if another fact has taken the place of one that a draft would replace, since it was written.
    pub(super) fn check_not_overtaken(&mut self, draft: Slot) -> Result<(), EditError> {
        let id = self.catalog[draft].id;
        let wanted = self.catalog.open(&self.store, draft)?.state.would_replace.clone();
        let current = wanted.into_iter().filter_map(|id| self.catalog.current(id));
        match current.map(|slot| self.catalog[slot].id).find(|&later| later > id) {
            None => Ok(()),
            Some(later) => Err(EditError::Refused(format!(
                "{id} would replace {later}, which was said after it; reject {id}, and say it again yourself if it still holds"
            ))),
        }
    }

    /// Adds a line to a memory's history.
    pub(super) fn trace(&mut self, slot: Slot, change: Change) -> Result<(), StoreError> {
        let time = self.now();
        let now = self.moment();
        self.catalog.edit(&self.store, slot, |state| state.trace(change, time, now))
    }

    fn set_standing(
        &mut self,
        slot: Slot,
        standing: Standing,
        change: Change,
    ) -> Result<(), StoreError> {
        self.trace(slot, change)?;
        self.edit_review(slot, |review| (review.standing, review.proposal) = (standing, None))
    }

    /// Gives a memory its new standing. A draft then does what it would have done had a person sent it.
    pub(super) fn approve(&mut self, slot: Slot, standing: Standing) -> Result<(), StoreError> {
        let mut concerns = None;
        self.edit_review(slot, |review| concerns = review.concerns.take())?;
        self.set_standing(slot, standing, Change::Approved)?;
        let wanted = self
            .catalog
            .edit(&self.store, slot, |state| std::mem::take(&mut state.would_replace))?;
        for earlier in wanted {
            if let Some(earlier) = self.catalog.slot(earlier)
                && !self.catalog[slot].is_superseded
            {
                self.replace_on_request(earlier, slot)?;
            }
        }
        let Some(event) = concerns.and_then(|id| self.catalog.current(id)) else { return Ok(()) };
        let note = self.catalog.body(&self.store, slot)?.text;
        self.attach_fix(event, None, &note, self.now())?;
        // With two copies, forgetting one would leave the text in the other.
        self.forget(slot, Change::SupersededBy(self.catalog[event].id))
    }

    /// Drops the proposals that no one has answered in time. Their memories stay.
    pub(super) fn lapse_proposals(&mut self) -> Result<(), StoreError> {
        let now = self.moment().age;
        let waiting = self.catalog.proposed.iter().filter_map(|&id| self.catalog.slot(id));
        for slot in waiting.take(LAPSED_AT_ONCE).collect::<Vec<_>>() {
            let review = self.catalog.open(&self.store, slot)?.state.review.as_ref();
            if review.is_some_and(|review| now.since(review.since) >= self.settings.draft_life.0) {
                self.edit_review(slot, |review| review.proposal = None)?;
            }
        }
        Ok(())
    }
}
