//! How regularly a source or a line comes, and so when it is overdue.

use std::time::Duration;

use deja_model::Timestamp;
use serde::{Deserialize, Serialize};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// Nothing is overdue sooner than this.
const MIN_SILENCE: Duration = Duration::from_secs(300);
/// A silence is this many times the longest ordinary gap. What keeps a timetable gets less.
const SILENCE_FACTOR: f32 = 3.0;
const TIMETABLE_FACTOR: f32 = 1.5;
/// It keeps a timetable if no ordinary gap is this many times another.
const JITTER: f32 = 1.5;
/// The gaps that show a timetable, if they are hours long and if they are not, and a steady flow.
const SLOW_GAPS: u32 = 4;
const FAST_GAPS: u32 = 30;
const STEADY_GAPS: u32 = 100;
/// The longest gap is forgotten by this share with each one.
const FADING: f32 = 0.999;
/// Two weeks of nights and weekends.
const MAX_PAUSES: usize = 14;
/// A pause may end this much later than it did before, at most.
const MAX_SLACK: Duration = Duration::from_secs(3 * 3600);
/// With this many unforeseen pauses lately, it has no habit to hold it to. They halve in a week.
const MAX_SURPRISES: f32 = 2.5;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Cadence {
    first: Timestamp,
    pub(super) last: Timestamp,
    /// The ordinary gaps: how many there were, and the extremes in seconds.
    gaps: u32,
    shortest: f32,
    longest: f32,
    /// The starts and ends of the latest gaps that were far longer.
    pauses: Vec<(Timestamp, Timestamp)>,
    has_regular_pauses: bool,
    surprises: f32,
}

impl Cadence {
    pub(super) fn starting(at: Timestamp) -> Self {
        Self { first: at, last: at, shortest: f32::MAX, ..Self::default() }
    }

    pub(super) fn beat(&mut self, time: Timestamp) {
        let gap = time.since(self.last);
        // The lines of one run or one request are one beat.
        if gap < Duration::from_secs(1) {
            return;
        }
        if self.gaps >= SLOW_GAPS - 1 && gap > self.allowance() {
            let is_foreseen = time <= self.deadline_from(self.last);
            self.has_regular_pauses |= is_foreseen;
            let since = self.pauses.last().map_or(self.first, |&(start, _)| start);
            self.surprises *= (-self.last.since(since).div_duration_f32(WEEK)).exp2();
            self.surprises += f32::from(!is_foreseen);
            self.pauses.push((self.last, time));
            self.pauses.drain(..self.pauses.len().saturating_sub(MAX_PAUSES));
        } else {
            self.gaps = self.gaps.saturating_add(1);
            self.shortest = self.shortest.min(gap.as_secs_f32());
            self.longest = (self.longest * FADING).max(gap.as_secs_f32());
        }
        self.last = time;
    }

    /// Goes on from `time` as if nothing had been missed, as after deja's own downtime.
    pub(super) fn excuse_until(&mut self, time: Timestamp) {
        self.last = self.last.max(time);
    }

    fn keeps_timetable(&self) -> bool {
        self.gaps > 0 && self.longest <= JITTER * self.shortest
    }

    /// The longest gap between two beats that is no pause.
    pub(super) fn usual_gap(&self) -> Duration {
        Duration::from_secs_f32(self.longest)
    }

    fn allowance(&self) -> Duration {
        let is_slow = self.keeps_timetable() && self.usual_gap() >= HOUR / 2;
        self.usual_gap()
            .mul_f32(if is_slow { TIMETABLE_FACTOR } else { SILENCE_FACTOR })
            .max(MIN_SILENCE)
    }

    /// When it is overdue, if it has a habit. A line must keep a timetable to have one, and for a
    /// day unless it is rare, since a busy source's lines come and go.
    pub(super) fn deadline(&self, is_line: bool) -> Option<Timestamp> {
        let known_for = self.last.since(self.first);
        let has_habit = match self.keeps_timetable() {
            _ if self.has_regular_pauses && known_for < WEEK + DAY => false,
            true if self.usual_gap() >= HOUR / 2 => self.gaps >= SLOW_GAPS,
            true => {
                self.gaps >= FAST_GAPS
                    && known_for >= HOUR / 2
                    && (!is_line || known_for >= DAY || self.usual_gap() >= 4 * MINUTE)
            }
            false => {
                !is_line
                    && known_for >= DAY
                    && (self.gaps >= STEADY_GAPS || self.has_regular_pauses)
            }
        };
        let since_pause =
            self.last.since(self.pauses.last().map_or(self.last, |&(start, _)| start));
        let surprises = self.surprises * (-since_pause.div_duration_f32(WEEK)).exp2();
        (has_habit && surprises < MAX_SURPRISES).then(|| self.deadline_from(self.last))
    }

    /// The allowance from `start` on, or the end of a pause that came at this time of day or week before.
    fn deadline_from(&self, start: Timestamp) -> Timestamp {
        let mut deadline = start.after(self.allowance());
        // A night may run into a weekend.
        for _ in 0..2 {
            for &(from, to) in &self.pauses {
                let length = to.since(from);
                let slack = (length / 4).min(MAX_SLACK).max(self.allowance());
                let days = (1..=4).filter(|_| length < DAY).chain([7, 14]);
                for shift in days.map(|days| DAY * days) {
                    let [from, to] = [from, to].map(|it| it.after(shift));
                    if from <= deadline.after(slack) && deadline <= to && start.after(slack) < to {
                        deadline = deadline.max(to.after(slack));
                    }
                }
            }
        }
        deadline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_millis(minute * 60_000)
    }

    /// The minutes after which it was overdue, and how long after the last it would be.
    fn watch(is_line: bool, minutes: impl IntoIterator<Item = i64>) -> (Vec<i64>, Option<u64>) {
        let mut minutes = minutes.into_iter();
        let mut cadence = Cadence::starting(minute(minutes.next().unwrap()));
        let mut overdue = Vec::new();
        for at in minutes {
            if cadence.deadline(is_line).is_some_and(|deadline| deadline < minute(at)) {
                overdue.push(cadence.last.millis() / 60_000);
            }
            cadence.beat(minute(at));
        }
        (overdue, cadence.deadline(is_line).map(|it| it.since(cadence.last).as_secs() / 60))
    }

    #[test]
    fn a_heartbeat_and_a_nightly_job_are_overdue_after_their_own_time() {
        assert_eq!(watch(false, 0..60), (vec![], Some(5)));
        assert_eq!(watch(true, (0..8).map(|night| night * 1440)), (vec![], Some(36 * 60)));
    }

    #[test]
    fn nights_and_weekends_are_learned_without_a_false_alarm() {
        let is_at_work = |at: &i64| at / 1440 % 7 < 5 && (9 * 60..17 * 60).contains(&(at % 1440));
        let tuesday_noon = 22 * 1440 + 12 * 60;
        let traffic = (0..tuesday_noon).filter(|at| at * at % 11 < 4).filter(is_at_work);
        let (overdue, allowed) = watch(false, traffic);
        assert!(
            overdue.is_empty() && allowed.is_some_and(|minutes| minutes < 30),
            "{overdue:?} {allowed:?}"
        );
    }

    #[test]
    fn what_comes_in_bursts_at_any_time_has_no_habit() {
        let bursts = (0..60)
            .flat_map(|nth: i64| (0..8).map(move |at| nth * 700 + nth * nth % 613 + at * at));
        let (overdue, _) = watch(false, bursts);
        assert!(overdue.len() <= 1, "{overdue:?}");
    }
}
