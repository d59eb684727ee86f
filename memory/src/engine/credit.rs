//! Hands rewards, penalties and expiry to the memories, notes and links that they concern.

use deja_model::{Change, Evaluation, LinkKind, Timestamp};

use super::Incoming;
use crate::catalog::Slot;
use crate::evaluator::Credit;
use crate::{Mechanism, Memory, StoreError};

impl Memory {
    pub(super) fn credit(
        &mut self,
        slot: Slot,
        credit: Credit,
        time: Timestamp,
    ) -> Result<(), StoreError> {
        metrics::counter!("deja_rewards_total", "kind" => credit.name()).increment(1);
        self.learn_from_use(self.catalog[slot].id, credit.weight());
        let now = self.moment();
        let newest = self.newest_id();
        self.catalog.edit(&self.store, slot, |state| credit.give(state, newest, time, now))
    }

    /// Takes back a verdict of `Helped` or `Misled` on `slot`, with the link that it made from `about`.
    pub(super) fn withdraw(
        &mut self,
        about: Option<Slot>,
        slot: Slot,
        credit: Credit,
        time: Timestamp,
    ) -> Result<(), StoreError> {
        let id = self.catalog[slot].id;
        let now = self.moment();
        let had_helped = credit == Credit::Helped;
        self.learn_from_use(id, -credit.weight());
        self.catalog.edit(&self.store, slot, |state| {
            credit.take_back(state, about == Some(slot), time, now);
        })?;
        let Some(about) = about else { return Ok(()) };
        self.catalog.edit(&self.store, about, |state| {
            state.links.remove(if had_helped { LinkKind::Helped } else { LinkKind::Misled }, id);
            state.relied_on.retain(|&relied_on| relied_on != id);
        })
    }

    /// Passes a verdict on a memory to the note that it offers. Misleading on some other problem
    /// says nothing against the note.
    pub(super) fn credit_note(
        &mut self,
        slot: Slot,
        credit: Credit,
        is_own_problem: bool,
    ) -> Result<(), StoreError> {
        self.catalog.edit(&self.store, slot, |state| {
            state.fixes.judge(
                |_| true,
                |note| match credit {
                    Credit::Helped => note.helped = note.helped.saturating_add(1),
                    Credit::Misled if is_own_problem => note.failed = note.failed.saturating_add(1),
                    _ => {}
                },
            );
        })
    }

    /// Records on `about` that `other` helped or misled with it.
    pub(super) fn link_credit(
        &mut self,
        about: Slot,
        other: Slot,
        credit: Credit,
    ) -> Result<(), StoreError> {
        let id = self.catalog[other].id;
        let now = self.moment().age;
        let may_link = about != other && self.catalog[about].scope == self.catalog[other].scope;
        self.catalog.edit(&self.store, about, |state| {
            let (kind, opposite) = match credit {
                Credit::Misled => (LinkKind::Misled, LinkKind::Helped),
                _ => (LinkKind::Helped, LinkKind::Misled),
            };
            if may_link {
                state.links.remove(opposite, id);
                state.links.strengthen(kind, id, 0.7 * credit.weight().abs(), now);
            }
            match credit {
                Credit::Misled => state.relied_on.retain(|&relied_on| relied_on != id),
                _ => state.rely_on(id),
            }
        })
    }

    /// Closes an alert. Most resolve by themselves, so only what was tried meanwhile is rewarded.
    pub(super) fn resolve_alert(
        &mut self,
        alert: Slot,
        resolution: &Incoming,
    ) -> Result<(), StoreError> {
        let time = resolution.time;
        let tried = self.catalog.edit(&self.store, alert, |state| {
            state.resolve(resolution.origin.subject, resolution.labels);
            std::mem::take(&mut state.relied_on)
        })?;
        for id in tried {
            if let Some(fix) =
                self.catalog.slot(id).filter(|_| self.settings.has(Mechanism::Feedback))
            {
                self.credit(fix, Credit::Resolved, time)?;
                self.link_credit(alert, fix, Credit::Resolved)?;
            }
        }
        Ok(())
    }

    /// Expires up to `most` evaluations that have waited out the window in silence.
    pub(super) fn expire_evaluations(&mut self, most: usize) -> Result<(), StoreError> {
        let now = self.moment();
        let time = self.now();
        let window = self.settings.evaluation_window.0;
        for _ in 0..most {
            let Some((id, _)) =
                self.catalog.pending.pop_front_if(|(_, born)| now.age.since(*born) >= window)
            else {
                break;
            };
            let Some(slot) = self.catalog.slot(id).filter(|&slot| self.catalog[slot].id == id)
            else {
                continue;
            };
            if self.catalog[slot].is_pending {
                metrics::counter!("deja_evaluations_expired_total").increment(1);
                self.catalog.edit(&self.store, slot, |state| {
                    state.evaluation = Evaluation::Expired;
                    state.strength.expire(now);
                    state.trace(Change::Expired, time, now);
                })?;
            }
        }
        Ok(())
    }
}
