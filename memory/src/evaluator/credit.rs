//! Rewards, penalties and expiry: what each sign of use does to a memory.

use std::cmp::Ordering;

use deja_model::{Change, Evaluation, LinkKind, Timestamp};

use crate::catalog::Slot;
use crate::engine::Turn;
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
    /// It came back soon after its fix was recorded.
    Relapsed,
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
            Self::Relapsed => ("relapsed", Change::Relapsed, -0.5),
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
            if weight < 0.0 {
                life.strength.penalise(now);
                life.misled = life.misled.saturating_add((credit == Credit::Misled).into());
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
        self.catalog.edit(&self.store, slot, |life| {
            if had_helped {
                life.strength.undo_reward(credit.weight(), now);
                life.helped = life.helped.saturating_sub(1);
                life.fixes.judge(|note| note.helped > 0, |note| note.helped -= 1);
            } else {
                life.strength.undo_penalty(now);
                life.misled = life.misled.saturating_sub(1);
                life.fixes
                    .judge(|note| about == Some(slot) && note.failed > 0, |note| note.failed -= 1);
            }
            life.evaluation = match life.helped.cmp(&life.misled) {
                Ordering::Less => Evaluation::Penalised,
                Ordering::Equal => Evaluation::Expired,
                Ordering::Greater => Evaluation::Rewarded,
            };
            life.trace(Change::Withdrawn, time, now);
        })?;
        let Some(about) = about else { return Ok(()) };
        self.catalog.edit(&self.store, about, |life| {
            life.links.remove(if had_helped { LinkKind::Helped } else { LinkKind::Misled }, id);
            life.relied_on.retain(|&relied_on| relied_on != id);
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
        self.catalog.edit(&self.store, slot, |life| {
            life.fixes.judge(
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
    pub(crate) fn resolve_alert(
        &mut self,
        alert: Slot,
        resolution: &Turn,
    ) -> Result<(), StoreError> {
        let time = resolution.time;
        let tried = self.catalog.edit(&self.store, alert, |life| {
            life.resolve(resolution.origin.subject, resolution.labels);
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
