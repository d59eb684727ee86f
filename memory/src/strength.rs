//! Strength decays with time and grows with useful use. Decay is worked out on reading.

use std::time::Duration;

use deja_model::Severity;
use serde::{Deserialize, Serialize};

use crate::clock::Age;

/// Each full reward adds one half-life, up to this many: what keeps helping fades slowly.
const MAX_STABILITY: f32 = 12.0;

/// From 0 to 1.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Strength {
    level: f32,
    at: Age,
    /// Its half-life, in units of `memory.half_life`.
    stability: f32,
}

/// The moment at which strength is read or changed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) age: Age,
    pub(crate) half_life: Duration,
}

impl Strength {
    /// Where a new memory starts, and what a repeat restores.
    fn fresh_level(severity: Severity) -> f32 {
        match severity {
            Severity::Debug => 0.25,
            Severity::Info | Severity::Warning => 0.3,
            Severity::Error => 0.35,
            Severity::Critical => 0.45,
        }
    }

    pub(crate) fn fresh(severity: Severity, now: Moment) -> Self {
        Self { level: Self::fresh_level(severity), at: now.age, stability: 1.0 }
    }

    pub(crate) fn at(self, now: Moment) -> f32 {
        let half_lives = now.age.since(self.at).div_duration_f32(now.half_life) / self.stability;
        if half_lives > 0.0 { self.level * (-half_lives).exp2() } else { self.level }
    }

    fn change(&mut self, now: Moment, change: impl FnOnce(f32) -> f32) {
        (self.level, self.at) = (change(self.at(now)), now.age);
    }

    /// Being repeated keeps a memory fresh, but is no proof of use.
    pub(crate) fn refresh(&mut self, severity: Severity, now: Moment) {
        self.change(now, |level| level.max(Self::fresh_level(severity)));
    }

    /// `weight` is 1 for feedback, and less for weaker signs of use.
    pub(crate) fn reward(&mut self, weight: f32, now: Moment) {
        self.change(now, |level| level + (1.0 - level) * 0.5 * weight);
        self.stability = (self.stability + weight).min(MAX_STABILITY);
    }

    pub(crate) fn penalise(&mut self, now: Moment) {
        self.change(now, |level| level * 0.4);
        self.stability = (self.stability / 2.0).max(1.0);
    }

    /// Takes back a [reward](Self::reward) of this weight.
    pub(crate) fn undo_reward(&mut self, weight: f32, now: Moment) {
        let least = Self::fresh_level(Severity::Debug);
        self.change(now, |level| {
            ((level - 0.5 * weight) / (1.0 - 0.5 * weight)).max(least.min(level))
        });
        self.stability = (self.stability - weight).max(1.0);
    }

    pub(crate) fn undo_penalty(&mut self, now: Moment) {
        self.change(now, |level| (level / 0.4).min(1.0));
    }

    /// Silence is weak evidence: most users send no feedback.
    pub(crate) fn expire(&mut self, now: Moment) {
        self.change(now, |level| level * 0.8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(count: u32) -> Moment {
        Moment { age: Age::days(count), half_life: Duration::from_secs(14 * 86_400) }
    }

    #[test]
    fn it_halves_in_a_half_life_and_more_slowly_after_helping() {
        let mut strength = Strength::fresh(Severity::Info, day(0));
        assert!((strength.at(day(14)) - 0.15).abs() < 1e-6);
        strength.reward(1.0, day(0));
        assert!((strength.at(day(28)) - 0.325).abs() < 1e-6);
    }

    #[test]
    fn a_flood_of_feedback_keeps_it_in_bounds() {
        let mut strength = Strength::fresh(Severity::Critical, day(0));
        (0..10_000).for_each(|_| strength.reward(1.0, day(0)));
        assert!(strength.at(day(0)) <= 1.0 && strength.at(day(3650)) < 0.01);
        (0..10_000).for_each(|_| strength.penalise(day(0)));
        assert!(strength.at(day(0)) >= 0.0);
    }
}
