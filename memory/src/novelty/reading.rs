//! The usual range of a reading, and the excursions from it.

use serde::{Deserialize, Serialize};

use super::values::Amount;
use super::vocabulary::Quantity;

/// With fewer samples there is no range yet.
const MIN_SAMPLES: u16 = 5;
/// The range is that of the last one or two windows, so that it follows a trend.
const WINDOW_SAMPLES: u16 = 512;
/// An excursion is over after this many usual samples in a row.
const CALM_SAMPLES: u8 = 3;
/// One that lasts this long is the new usual.
const LONGEST_EXCURSION: u16 = 200;
/// After this many in one window, they are part of the range.
const MAX_EXCURSIONS: u8 = 3;
/// One that grows this many times worse is reported again.
const WORSENING: f32 = 10.0;

/// The logs of the factors by which a reading must leave its range: at least, at least if it has
/// never varied, and at most however much it varies.
const LEAST_FACTOR: f32 = 0.35;
const CONSTANT_FACTOR: f32 = 1.1;
const GREATEST_FACTOR: f32 = std::f32::consts::LN_10;
/// A counter is never far below its range, and only beyond this log factor far above it.
const COUNTER_FACTOR: f32 = 3.5;
/// The points by which a percentage must leave its range at least, unless it is close to 100.
const LEAST_POINTS: f32 = 20.0;
/// Near 0 and 100 fewer points will do, if the odds have changed by the greatest factor.
const LEAST_POINTS_AT_EXTREME: f32 = 5.0;
/// A percentage that only rises is about to run out from here on.
const NEARLY_FULL: f32 = 95.0;
/// With this many samples, a reading that has stayed well above zero is not expected there.
const SETTLED_SAMPLES: u16 = 20;
/// A change of this many last digits may be rounding.
const ROUNDING_STEPS: f32 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Range {
    pub(super) low: f32,
    pub(super) high: f32,
}

impl Range {
    fn at(value: f32) -> Self {
        Self { low: value, high: value }
    }

    fn with(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Excursion {
    samples: u16,
    calm: u8,
    /// How far from the range it was when it was last reported.
    reported: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Reading {
    window: Range,
    previous_window: Option<Range>,
    /// Those of the current window.
    samples: u16,
    excursions: u8,
    excursion: Option<Excursion>,
    last: f32,
    rises: u16,
    falls: u16,
    /// The finest last digit that it has had.
    step: f32,
}

impl Reading {
    pub(super) fn starting(amount: Amount) -> Self {
        Self {
            window: Range::at(amount.value),
            previous_window: None,
            samples: 1,
            excursions: 0,
            excursion: None,
            last: amount.value,
            rises: 0,
            falls: 0,
            step: amount.step,
        }
    }

    /// Takes a sample. If it starts an excursion or makes one far worse, returns the range that it has left.
    pub(super) fn observe(&mut self, amount: Amount) -> Option<Range> {
        let usual = self.previous_window.map_or(self.window, |previous| previous.with(self.window));
        if !self.is_far(amount, usual) {
            self.excursion = self
                .excursion
                .map(|excursion| Excursion { calm: excursion.calm + 1, ..excursion })
                .filter(|excursion| excursion.calm < CALM_SAMPLES);
            self.learn(amount);
            return None;
        }
        let samples = self.excursion.map_or(0, |excursion| excursion.samples) + 1;
        let distance = (amount.value - usual.high).max(usual.low - amount.value);
        let known = self.excursion.map(|it| it.reported).filter(|&it| distance < WORSENING * it);
        self.excursion = Some(Excursion { samples, calm: 0, reported: known.unwrap_or(distance) });
        self.excursions = self.excursions.saturating_add((samples == 1).into());
        if samples == LONGEST_EXCURSION {
            *self = Self::starting(amount);
        } else if self.excursions >= MAX_EXCURSIONS {
            self.excursions = 0;
            self.learn(amount);
        }
        known.is_none().then_some(usual)
    }

    fn learn(&mut self, Amount { value, step, .. }: Amount) {
        if self.samples == WINDOW_SAMPLES {
            self.previous_window = Some(std::mem::replace(&mut self.window, Range::at(value)));
            (self.samples, self.excursions) = (0, 0);
            (self.rises, self.falls) = (self.rises / 2, self.falls / 2);
        }
        self.window = self.window.with(Range::at(value));
        self.samples += 1;
        self.rises += u16::from(value > self.last);
        self.falls += u16::from(value < self.last);
        self.last = value;
        self.step = self.step.min(step);
    }

    /// Whether it only ever goes up, but for a reset now and then.
    fn is_counter(&self) -> bool {
        self.rises >= MIN_SAMPLES - 1 && self.falls * 10 < self.rises
    }

    fn is_far(&self, Amount { value, quantity, .. }: Amount, usual: Range) -> bool {
        let samples = if self.previous_window.is_some() { WINDOW_SAMPLES } else { self.samples };
        if (usual.low..=usual.high).contains(&value) || samples < MIN_SAMPLES {
            return false;
        }
        // Few samples understate a range. This is 1 at sixty of them, and nearly 4 at five.
        let caution = 0.75 * (1.0 + 20.0 / f32::from(samples));
        let is_above = value > usual.high;
        let edge = if is_above { usual.high } else { usual.low };
        let width = usual.high - usual.low;
        let distance = (value - edge).abs();
        if quantity == Quantity::Percent && usual.high <= 100.0 {
            let room = if is_above { 0.75 * (100.0 - edge).max(4.0) } else { LEAST_POINTS };
            let odds = |percent: f32| ((percent.max(0.0) + 0.1) / (100.1 - percent).max(0.1)).ln();
            let is_extreme = (odds(value) - odds(edge)).abs() > caution * GREATEST_FACTOR
                && distance > LEAST_POINTS_AT_EXTREME.max(width);
            let is_running_out = self.is_counter()
                && samples >= SETTLED_SAMPLES
                && (edge..=value).contains(&NEARLY_FULL);
            return is_extreme
                || is_running_out
                || distance > caution * (0.8 * width).max(room.min(LEAST_POINTS));
        } else if value == 0.0 && samples >= SETTLED_SAMPLES && usual.low > width + self.step {
            return !self.is_counter();
        }

        let log = |value: f32| (value.abs() / (ROUNDING_STEPS * self.step)).ln_1p().copysign(value);
        let factor = (log(value) - log(edge)).abs();
        // A size that grows is a trend. A count or an age that does is a counter.
        if self.is_counter() && quantity != Quantity::Size {
            return is_above && factor > caution * COUNTER_FACTOR;
        }
        let least = if width == 0.0 { CONSTANT_FACTOR } else { LEAST_FACTOR };
        let bar = (0.8 * (log(usual.high) - log(usual.low))).clamp(least, GREATEST_FACTOR);
        factor > caution * bar && distance > width * if is_above { 1.0 } else { 0.2 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples that start an excursion.
    fn surfaced(quantity: Quantity, samples: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let amount = |value: u32| Amount { value: value as f32, quantity, unit: 1.0, step: 1.0 };
        let mut samples = samples.into_iter();
        let mut reading = Reading::starting(amount(samples.next().unwrap()));
        samples.filter(|&value| reading.observe(amount(value)).is_some()).collect()
    }

    fn routine(low: u32, high: u32) -> impl Iterator<Item = u32> + Clone {
        (0..60).map(move |nth| low + nth * 37 % (high - low + 1))
    }

    #[test]
    fn each_excursion_is_reported_once() {
        let samples = routine(20, 90).chain([31_250, 30_000, 50, 29_000]).chain(routine(20, 90));
        assert_eq!(surfaced(Quantity::Time, samples.chain([9000])), [31_250, 9000]);
        assert_eq!(surfaced(Quantity::Percent, routine(60, 70).chain([75, 99])), [99]);
        assert_eq!(surfaced(Quantity::Size, routine(5000, 5200).chain([4900, 0])), [0]);
    }

    #[test]
    fn a_far_worse_excursion_and_the_ends_of_a_scale_are_reported() {
        let samples = routine(20, 90).chain([900, 1000, 60_000]);
        assert_eq!(surfaced(Quantity::Time, samples), [900, 60_000]);
        assert_eq!(surfaced(Quantity::Percent, routine(100, 100).chain([86])), [86]);
        assert_eq!(surfaced(Quantity::Percent, routine(14, 16).chain([0])), [0]);
        assert_eq!(surfaced(Quantity::Percent, 50..=99), [95]);
        assert_eq!(surfaced(Quantity::Plain, routine(3, 3).chain([0])), [0]);
    }

    #[test]
    fn counters_and_slow_trends_are_routine() {
        assert_eq!(surfaced(Quantity::Plain, (65_000..65_536).chain(0..50)), [0; 0]);
        assert_eq!(
            surfaced(Quantity::Size, (0..3000).map(|nth| 1000 + nth * 10 + nth % 7)),
            [0; 0]
        );
    }

    #[test]
    fn a_lasting_change_becomes_the_usual() {
        let high = routine(5000, 5070).cycle().take(400);
        assert_eq!(surfaced(Quantity::Time, routine(20, 90).chain(high).chain([50])), [5000, 50]);
    }
}
