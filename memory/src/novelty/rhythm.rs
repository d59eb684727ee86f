//! How often a template comes, so that a burst or a return stands out from routine.

use std::time::Duration;

use deja_model::{Reason, Severity, Timestamp};
use serde::{Deserialize, Serialize};

const MINUTE: f32 = 60.0;
const HOUR: f32 = 3600.0;
const DAY: f32 = 86_400.0;
/// Fewer than this in a minute is no burst, however rare the event.
const BURST_FLOOR: f32 = 10.0;
/// A burst, or a silence, is this many times the usual.
const UNUSUAL: f32 = 10.0;
/// A burst is reported again only after this long.
const BURST_REST: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Rhythm {
    at: Timestamp,
    /// Occurrences, fading over a minute.
    recent: f32,
    /// Occurrences, fading over a day.
    usual: f32,
    burst_at: Option<Timestamp>,
}

impl Rhythm {
    pub(crate) fn starting(at: Timestamp) -> Self {
        Self { at, recent: 1.0, usual: 1.0, burst_at: None }
    }

    /// About how many came in the last minute.
    pub(crate) fn per_minute(&self) -> f32 {
        self.recent
    }

    /// Counts one more at `time`, after `earlier` of them since `first`.
    pub(crate) fn beat(
        &mut self,
        time: Timestamp,
        first: Timestamp,
        earlier: u64,
        severity: Severity,
    ) -> Option<Reason> {
        let gap = time.since(self.at).as_secs_f32();
        let lifetime = self.at.since(first).as_secs_f32();
        if gap > 0.0 {
            self.recent *= (-gap / MINUTE).exp();
            self.usual *= (-gap / DAY).exp();
        }
        self.recent += 1.0;
        self.usual += 1.0;
        // Going far back lets the rhythm recover from one input dated in the future.
        if gap > 0.0 || self.at.since(time).as_secs_f32() > DAY {
            self.at = time;
        }

        let unusual_gap = UNUSUAL * lifetime / earlier.saturating_sub(1).max(1) as f32;
        let long_silence = match earlier {
            // An error that comes every night is as bad every night. Only a frequent one is background.
            _ if severity >= Severity::Error => unusual_gap.clamp(HOUR / 2.0, 6.0 * HOUR),
            ..3 => 3.0 * DAY,
            _ => unusual_gap.clamp(6.0 * HOUR, 45.0 * DAY),
        };
        if gap >= long_silence {
            return Some(Reason::Returned);
        }
        // A template needs a past before it can be said to leave it.
        let before_per_minute = (self.usual - self.recent) * MINUTE / lifetime.min(DAY);
        let bursts = self.recent >= BURST_FLOOR
            && lifetime > 5.0 * MINUTE
            && self.recent > UNUSUAL * before_per_minute
            && self.burst_at.is_none_or(|last| time.since(last) > BURST_REST || last > self.at);
        self.burst_at = if bursts { Some(time) } else { self.burst_at };
        bursts.then_some(Reason::Burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reasons(seconds: impl IntoIterator<Item = i64>) -> Vec<Reason> {
        reasons_at(Severity::Info, seconds)
    }

    fn reasons_at(severity: Severity, seconds: impl IntoIterator<Item = i64>) -> Vec<Reason> {
        let start = Timestamp::default();
        let mut rhythm = Rhythm::starting(start);
        let beat = |(second, earlier)| {
            rhythm.beat(Timestamp::from_millis(second * 1000), start, earlier, severity)
        };
        seconds.into_iter().zip(1..).filter_map(beat).collect()
    }

    #[test]
    fn a_steady_rate_is_routine_however_high_or_low() {
        assert_eq!(reasons(1..20_000), []);
        assert_eq!(reasons((1..100).map(|day| day * 86_400)), []);
    }

    #[test]
    fn a_nightly_error_returns_every_night_and_a_constant_one_never() {
        assert_eq!(
            reasons_at(Severity::Error, (1..5).map(|day| day * 86_400)),
            [Reason::Returned; 4]
        );
        assert_eq!(reasons_at(Severity::Error, (1..500).map(|nth| nth * 600)), []);
    }

    #[test]
    fn a_burst_is_reported_once() {
        let storm = (0..500).map(|nth| 3600 + nth / 10);
        assert_eq!(reasons((1..60).map(|minute| minute * 60).chain(storm)), [Reason::Burst]);
    }

    #[test]
    fn a_long_silence_makes_a_return() {
        assert_eq!(reasons([60, 120, 180, 240, 90_000, 90_060]), [Reason::Returned]);
    }
}
