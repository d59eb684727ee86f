//! How a memory's inputs are spread over its life, in a fixed number of spans that widen with it.

use std::ops::Range;
use std::time::Duration;

use deja_model::{Sparkline, Timestamp};
use serde::{Deserialize, Serialize};

const SPANS: usize = 24;
const FIRST_SPAN_MILLIS: u64 = 1000;

/// Counts over time.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Histogram {
    start: Timestamp,
    /// How often the spans have been doubled.
    doublings: u8,
    counts: [u32; SPANS],
}

impl Histogram {
    /// With one input, at `start`.
    pub fn starting(start: Timestamp) -> Self {
        let mut histogram = Self { start, ..Self::default() };
        histogram.counts[0] = 1;
        histogram
    }

    /// What is earlier than the start is counted there.
    pub fn count(&mut self, time: Timestamp) {
        self.add(time, 1);
    }

    /// Takes in another's counts, each at the start of its span.
    pub fn absorb(&mut self, mut other: Self) {
        if other.start < self.start {
            std::mem::swap(self, &mut other);
        }
        other.spans().for_each(|(span, count)| self.add(span.start, count));
    }

    /// Whether a span with an input in it reaches into this period. Earlier inputs are counted in
    /// the first span, so nothing is known of the time before that.
    pub(crate) fn may_have_any(&self, since: Timestamp, until: Timestamp) -> bool {
        since < self.start || self.spans().any(|(span, _)| since < span.end && span.start <= until)
    }

    /// Those that are not empty, with their counts.
    fn spans(&self) -> impl Iterator<Item = (Range<Timestamp>, u32)> {
        let length = Duration::from_millis(FIRST_SPAN_MILLIS << self.doublings);
        let start_of = move |nth: u32| self.start.after(length * nth);
        let used = (0..).zip(self.counts).filter(|&(_, count)| count > 0);
        used.map(move |(nth, count)| (start_of(nth)..start_of(nth + 1), count))
    }

    fn add(&mut self, time: Timestamp, inputs: u32) {
        let first_spans =
            (time.millis() - self.start.millis()).max(0).cast_unsigned() / FIRST_SPAN_MILLIS;
        while first_spans >> self.doublings >= SPANS as u64 {
            let old = self.counts;
            self.counts = std::array::from_fn(|span| {
                old.get(2 * span..2 * span + 2).map_or(0, |pair| pair[0].saturating_add(pair[1]))
            });
            self.doublings += 1;
        }
        let count = &mut self.counts[(first_spans >> self.doublings) as usize];
        *count = count.saturating_add(inputs);
    }

    /// Without the empty spans at its end.
    pub fn sparkline(&self) -> Sparkline {
        let used = self.counts.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let seconds = Duration::from_millis(FIRST_SPAN_MILLIS << self.doublings).as_secs();
        Sparkline { start: self.start, seconds, counts: self.counts[..used].to_vec() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spans_widen_and_no_input_is_lost() {
        let mut histogram = Histogram::starting(Timestamp::from_millis(5000));
        [0, 6000, 9000, 5000 + 95_000]
            .into_iter()
            .for_each(|millis| histogram.count(Timestamp::from_millis(millis)));
        let Sparkline { seconds, counts, .. } = histogram.sparkline();
        assert_eq!((seconds, counts.len(), counts[0], counts[1], counts[23]), (4, 24, 3, 1, 1));
    }
}
