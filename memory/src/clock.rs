//! The clock by which memories age. It never goes back, and no single input moves it far.

use std::time::Duration;

use deja_model::Timestamp;
use serde::{Deserialize, Serialize};

/// A step up to this long is believed at once. A longer one waits for the next input to agree.
const TRUSTED_STEP: Duration = Duration::from_secs(7 * 86_400);

/// Seconds that the memory has lived. Unlike a date, it starts at zero whatever is replayed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Age(u32);

impl Age {
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_secs(self.0.saturating_sub(earlier.0).into())
    }

    #[cfg(test)]
    pub(crate) fn days(count: u32) -> Self {
        Self(count * 86_400)
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Clock {
    now: Option<Timestamp>,
    /// The last time that it was shown.
    shown: Option<Timestamp>,
    lived_millis: u64,
}

impl Clock {
    pub(crate) fn now(&self) -> Option<Timestamp> {
        self.now
    }

    pub(crate) fn last_shown(&self) -> Option<Timestamp> {
        self.shown
    }

    pub(crate) fn age(&self) -> Age {
        Age(u32::try_from(self.lived_millis / 1000).unwrap_or(u32::MAX))
    }

    pub(crate) fn show(&mut self, time: Timestamp) {
        let before = self.shown.replace(time);
        let (Some(now), Some(before)) = (self.now, before) else {
            self.now = Some(time);
            return;
        };
        if self.lived_millis == 0 && now.since(time.max(before)) > TRUSTED_STEP {
            // The very first input was the one that lay in the future.
            self.now = Some(time.max(before));
            return;
        }
        let agreed = time.min(before).max(now);
        let next = if time.since(agreed) <= TRUSTED_STEP { time.max(agreed) } else { agreed };
        self.lived_millis += next.since(now).as_millis() as u64;
        self.now = Some(next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days_lived(days: &[i64]) -> u64 {
        let mut clock = Clock::default();
        days.iter().for_each(|day| clock.show(Timestamp::from_millis(day * 86_400_000)));
        clock.lived_millis / 86_400_000
    }

    #[test]
    fn it_follows_steady_time_and_never_goes_back() {
        assert_eq!(days_lived(&[100, 101, 103, 50, 104]), 4);
    }

    #[test]
    fn one_input_from_the_future_does_not_move_it() {
        assert_eq!(days_lived(&[100, 101, 40_000, 102]), 2);
        assert_eq!(days_lived(&[40_000, 100, 101, 102]), 1);
    }

    #[test]
    fn a_long_gap_counts_once_a_second_input_agrees() {
        assert_eq!(days_lived(&[100, 190, 191]), 91);
    }
}
