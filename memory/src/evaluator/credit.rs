//! Rewards, penalties and expiry: what each sign of use does to a memory.

use deja_model::{Change, Evaluation, LinkKind, Timestamp};

use crate::catalog::Slot;
use crate::{Mechanism, Memory, StoreError};

/// A sign that a memory was, or was not, worth having.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Credit {
    Helped,
    Misled,
    /// An input relied on it.
    Used,
    /// It came back after a quiet spell, so knowing it paid.
    Returned,
    /// It was the fix for something that then resolved.
    Resolved,
}

impl Credit {
    /// Its name in metrics, its line in a history, and how much it counts.
    fn describe(self) -> (&'static str, Change, f32) {
        match self {
            Self::Helped => ("helped", Change::Helped, 1.0),
            Self::Misled => ("misled", Change::Misled, -1.0),
            Self::Used => ("used", Change::Used, 0.4),
            Self::Returned => ("returned", Change::Returned, 0.3),
            Self::Resolved => ("resolved", Change::Resolved, 0.7),
        }
    }

    pub(super) fn weight(self) -> f32 {
        self.describe().2
    }
}

impl Memory {
    pub(crate) fn credit(
        &mut self,
        slot: Slot,
        credit: Credit,
        time: Timestamp,
    ) -> Result<(), StoreError> {
        let (name, change, weight) = credit.describe();
        metrics::counter!("deja_rewards_total", "kind" => name).increment(1);
        self.learn_from_use(self.catalog[slot].id, weight);
        let (now, newest) = (self.moment(), self.newest_id());
        self.catalog.edit(&self.store, slot, |life| {
            if credit == Credit::Misled {
                life.strength.penalise(now);
                life.misled = life.misled.saturating_add(1);
                life.evaluation = Evaluation::Penalised;
            } else {
                life.strength.reward(weight, now);
                life.helped = life
                    .helped
                    .saturating_add(matches!(credit, Credit::Helped | Credit::Resolved).into());
                life.evaluation = Evaluation::Rewarded;
                life.active = newest;
            }
            life.trace(change, time, now);
        })
    }

    /// Records on `about` that `other` helped or misled with it.
    pub(crate) fn link_credit(
        &mut self,
        about: Slot,
        other: Slot,
        credit: Credit,
    ) -> Result<(), StoreError> {
        let (id, now) = (self.catalog[other].id, self.moment().age);
        let may_link = about != other && self.catalog[about].scope == self.catalog[other].scope;
        self.catalog.edit(&self.store, about, |life| {
            let (kind, opposite) = match credit {
                Credit::Misled => (LinkKind::Misled, LinkKind::Helped),
                _ => (LinkKind::Helped, LinkKind::Misled),
            };
            if may_link {
                life.links.remove(opposite, id);
                life.links.strengthen(kind, id, 0.7 * credit.weight().abs(), now);
            }
            match credit {
                Credit::Misled => life.relied_on.retain(|&relied_on| relied_on != id),
                _ => life.rely_on(id),
            }
        })
    }

    /// Closes an alert. Most resolve by themselves, so only what was tried meanwhile is rewarded.
    pub(crate) fn resolve_alert(&mut self, alert: Slot, time: Timestamp) -> Result<(), StoreError> {
        let tried = self.catalog.edit(&self.store, alert, |life| {
            life.is_open = false;
            std::mem::take(&mut life.relied_on)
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
    pub(crate) fn expire_evaluations(&mut self, most: usize) -> Result<(), StoreError> {
        let (now, time, window) = (self.moment(), self.now(), self.settings.evaluation_window.0);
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
                self.catalog.edit(&self.store, slot, |life| {
                    life.evaluation = Evaluation::Expired;
                    life.strength.expire(now);
                    life.trace(Change::Expired, time, now);
                })?;
                self.must_commit = true;
            }
        }
        Ok(())
    }
}
