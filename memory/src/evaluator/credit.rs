//! What each sign of use does to a memory.

use std::cmp::Ordering;

use deja_model::{Change, Evaluation, MemoryId, Timestamp};

use crate::record::State;
use crate::strength::Moment;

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

    pub(crate) fn name(self) -> &'static str {
        self.describe().0
    }

    pub(crate) fn weight(self) -> f32 {
        self.describe().2
    }

    /// `newest` is the last memory that was made.
    pub(crate) fn give(self, state: &mut State, newest: MemoryId, time: Timestamp, now: Moment) {
        let (_, change, weight) = self.describe();
        if weight < 0.0 {
            state.strength.penalise(now);
            state.misled = state.misled.saturating_add((self == Self::Misled).into());
            state.evaluation = Evaluation::Penalised;
        } else {
            state.strength.reward(weight, now);
            state.helped =
                state.helped.saturating_add(matches!(self, Self::Helped | Self::Resolved).into());
            state.evaluation = Evaluation::Rewarded;
            state.active = newest;
        }
        state.trace(change, time, now);
    }

    /// Takes back `Helped` or `Misled`. `is_own_problem` says that it was given on the memory's own event.
    pub(crate) fn take_back(
        self,
        state: &mut State,
        is_own_problem: bool,
        time: Timestamp,
        now: Moment,
    ) {
        if self == Self::Helped {
            state.strength.undo_reward(self.weight(), now);
            state.helped = state.helped.saturating_sub(1);
            state.fixes.judge(|note| note.helped > 0, |note| note.helped -= 1);
        } else {
            state.strength.undo_penalty(now);
            state.misled = state.misled.saturating_sub(1);
            state.fixes.judge(|note| is_own_problem && note.failed > 0, |note| note.failed -= 1);
        }
        state.evaluation = match state.helped.cmp(&state.misled) {
            Ordering::Less => Evaluation::Penalised,
            Ordering::Equal => Evaluation::Expired,
            Ordering::Greater => Evaluation::Rewarded,
        };
        state.trace(Change::Withdrawn, time, now);
    }
}
