//! Puts facts in order: for certain by key, id or request, and otherwise by guess.

use deja_model::{Change, Kind, MemoryId, Standing, Timestamp};

use super::EditError;
use crate::catalog::Slot;
use crate::facts::{Comparison, Successor};
use crate::{Memory, StoreError};

impl Memory {
    /// Walks back from a current fact to the value that held at `time`, and the one after that.
    /// If the current one held by then, it is both.
    pub(super) fn holder_at(&self, current: Slot, time: Timestamp) -> (Option<Slot>, Slot) {
        let mut later = current;
        let mut earlier = Some(current);
        while let Some(slot) = earlier.filter(|&slot| self.catalog[slot].first > time) {
            later = slot;
            let replaced = self.catalog.predecessors(slot, true).into_iter();
            earlier = replaced.max_by_key(|&slot| self.catalog[slot].said(None));
        }
        (earlier, later)
    }

    /// Files a fact among the values of its key or id, of which `rival` is the current one.
    pub(super) fn order_for_certain(&mut self, slot: Slot, rival: Slot) -> Result<(), StoreError> {
        let time = self.catalog[slot].last;
        if slot == rival {
            return Ok(());
        } else if time >= self.catalog[rival].last {
            return self.replace(rival, slot);
        }
        // A value dated between two sightings of the current one is filed before both.
        let (earlier, later) = self.holder_at(rival, time);
        if let Some(earlier) = earlier.filter(|&earlier| earlier != later)
            && !self.is_draft(slot)
        {
            self.replace(earlier, slot)?;
        }
        self.replace(slot, later)
    }

    /// Replaces a fact that a sender named. What has replaced it since was not named, and is
    /// touched only if it settles the same matter by its key.
    pub(super) fn replace_on_request(&mut self, named: Slot, by: Slot) -> Result<(), StoreError> {
        let Some(current) = self.catalog.current(self.catalog[named].id).filter(|&it| it != by)
        else {
            return Ok(());
        };
        if current == named {
            return self.replace(named, by);
        }
        let own_key = self.catalog.open(&self.store, by)?.state.key.clone();
        let key = self.catalog.open(&self.store, current)?.state.key.clone();
        if key.is_some() && own_key.is_none() {
            self.catalog.set_key(&self.store, by, key)?;
            self.order_for_certain(by, current)?;
        }
        Ok(())
    }

    /// Makes `earlier` history. A draft can only mark what is no draft, until it is approved.
    fn replace(&mut self, earlier: Slot, later: Slot) -> Result<(), StoreError> {
        let is_certain = !self.is_draft(later) || self.is_untouched_draft(earlier);
        self.succeed(earlier, later, is_certain)
    }

    fn succeed(&mut self, earlier: Slot, later: Slot, is_certain: bool) -> Result<(), StoreError> {
        let earlier_id = self.catalog[earlier].id;
        let by = self.catalog[later].id;
        if self.catalog.succession.leads_to(by, earlier_id) {
            if self.catalog[later].is_superseded {
                return Ok(());
            }
            self.catalog.set_successor(&self.store, later, None)?;
        }
        let since = self.catalog[later].last;
        let old = self.catalog.open(&self.store, earlier)?.state.clone();
        self.catalog.set_successor(
            &self.store,
            earlier,
            Some(Successor { by, since, is_certain }),
        )?;
        if !is_certain {
            return self.catalog.edit(&self.store, later, |state| state.ask_to_replace(earlier_id));
        }

        let now = self.moment();
        let trace = Change::SupersededBy(by);
        self.catalog.edit(&self.store, earlier, |state| state.trace(trace, since, now))?;
        // The new value answers to the old one's key, and is a standing rule if that was.
        let has_key = self.catalog.edit(&self.store, later, |state| {
            state.always |= old.always;
            old.would_replace.iter().for_each(|&id| state.ask_to_replace(id));
            state.key.is_some()
        })?;
        if has_key { Ok(()) } else { self.catalog.set_key(&self.store, later, old.key) }
    }

    /// Marks the earlier facts that this one seems to change, and this one if it arrives late.
    ///
    /// A fact that `is_said_again` is the latest once more, and trades places with what followed it.
    pub(super) fn order_by_guess(
        &mut self,
        slot: Slot,
        nearby: &[Slot],
        is_said_again: bool,
    ) -> Result<(), StoreError> {
        let id = self.catalog[slot].id;
        if self.catalog[slot].is_superseded {
            return Ok(());
        } else if is_said_again {
            let latest = self.latest_after(slot);
            if latest != slot && self.catalog[latest].last <= self.catalog[slot].last {
                self.catalog.set_successor(&self.store, slot, None)?;
                self.outdate(latest, slot)?;
            }
            return Ok(());
        }
        let Some(own) = self.recall().statement(slot)? else { return Ok(()) };
        let key = self.catalog.open(&self.store, slot)?.state.key.clone();
        let said = self.catalog[slot].said(None);

        let mut others: Vec<Slot> = nearby.iter().map(|&near| self.latest_after(near)).collect();
        others.extend(nearby);
        others.retain(|&other| other != slot && self.catalog[other].is_current_fact());
        // The latest goes first, so that a chain grows at its end and keeps its order.
        others.sort_unstable_by_key(|&other| std::cmp::Reverse(self.catalog[other].said(None)));
        others.dedup();
        for other in others {
            let other_key = &self.catalog.open(&self.store, other)?.state.key;
            // The sender has said that they settle two matters.
            if key.is_some() && other_key.is_some() && key != *other_key {
                continue;
            }
            let Some(statement) = self.recall().statement(other)? else { continue };
            let closeness = self.embedder.closeness(own.vector.cosine(&statement.vector));
            if self.catalog[other].said(None) > said {
                if Comparison::of(&own, &statement, closeness).is_likely() {
                    self.outdate(slot, other)?;
                }
            } else if Comparison::of(&statement, &own, closeness).is_likely()
                && !self.catalog.succession.leads_to(self.catalog[other].id, id)
            {
                self.outdate(other, slot)?;
            }
        }
        Ok(())
    }

    /// The last held fact in the line that starts at this one.
    fn latest_after(&self, slot: Slot) -> Slot {
        let later = self.catalog.succession.later(self.catalog[slot].id);
        later.filter_map(|later| self.catalog.slot(later.by)).last().unwrap_or(slot)
    }

    fn outdate(&mut self, earlier: Slot, later: Slot) -> Result<(), StoreError> {
        let by = self.catalog[later].id;
        if self.catalog[earlier].is_superseded
            || self.catalog.succession.leads_to(by, self.catalog[earlier].id)
        {
            return Ok(());
        }
        let guess = Successor { by, since: self.catalog[later].last, is_certain: false };
        self.catalog.set_successor(&self.store, earlier, Some(guess))
    }

    /// Passes the predecessors of a fact that is leaving on to its successor. Where there is no
    /// certain one and the fact `is_withdrawn`, those that it replaced are current again.
    pub(super) fn hand_over_predecessors(
        &mut self,
        slot: Slot,
        is_withdrawn: bool,
    ) -> Result<(), StoreError> {
        let id = self.catalog[slot].id;
        let next = self.catalog.succession.successor(id);
        for (earlier, was_certain) in self.catalog.succession.predecessors(id).collect::<Vec<_>>() {
            let Some(earlier) = self.catalog.slot(earlier) else { continue };
            let is_certain = was_certain && (!is_withdrawn || next.is_some_and(|n| n.is_certain));
            match next {
                None if is_certain => continue,
                _ => {
                    let successor = next.map(|next| Successor { is_certain, ..next });
                    self.catalog.set_successor(&self.store, earlier, successor)?;
                }
            }
            if was_certain && !is_certain {
                self.trace(earlier, Change::Restored)?;
            }
        }
        Ok(())
    }

    /// Replaces a fact for a person, with the fact `by` or else the one that seems to change it.
    pub(super) fn confirm(&mut self, slot: Slot, by: Option<MemoryId>) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let guess = self.catalog.open(&self.store, slot)?.state.outdated_by();
        let by = by.or(guess).ok_or_else(|| {
            EditError::Refused(format!(
                "say which fact replaces {id}, as in `deja review confirm {id} --by m7`"
            ))
        })?;
        let later = self.catalog.slot(by).ok_or(EditError::NotFound(by))?;
        let [a, b] = [slot, later].map(|slot| &self.catalog[slot]);
        if slot == later || a.scope != b.scope || !a.is_current_fact() || !b.is_current_fact() {
            return Err(EditError::Refused(format!(
                "{id} and {by} are not two current facts of one scope"
            )));
        }
        self.catalog
            .edit(&self.store, later, |state| state.would_replace.retain(|&it| it != id))?;
        Ok(self.succeed(slot, later, true)?)
    }

    /// Drops the guesses about a fact, which were made on words that it no longer has.
    pub(super) fn drop_guesses(&mut self, slot: Slot) -> Result<(), StoreError> {
        let earlier = self.catalog.succession.predecessors(self.catalog[slot].id);
        let guessed = earlier
            .filter(|&(_, is_certain)| !is_certain)
            .filter_map(|(id, _)| self.catalog.slot(id));
        let own = self.catalog[slot].is_outdated.then_some(slot);
        for marked in guessed.chain(own).collect::<Vec<_>>() {
            self.catalog.set_successor(&self.store, marked, None)?;
        }
        Ok(())
    }

    /// Makes a fact current and unmarked again.
    pub(super) fn restore(&mut self, slot: Slot) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        if self.catalog[slot].kind != Kind::Fact {
            return Err(EditError::Refused(format!("{id} is no fact")));
        } else if self.catalog[slot].standing == Standing::Archived {
            return Err(EditError::Refused(format!(
                "{id} is archived; approve it to bring it back"
            )));
        }
        let later = self.catalog.succession.successor(id);
        if let Some(later) = later.and_then(|later| self.catalog.slot(later.by)) {
            self.catalog
                .edit(&self.store, later, |state| state.would_replace.retain(|&it| it != id))?;
        }
        self.catalog.set_successor(&self.store, slot, None)?;
        let newest = self.newest_id();
        self.catalog.edit(&self.store, slot, |state| state.holds_despite = newest)?;
        Ok(self.trace(slot, Change::Restored)?)
    }
}
