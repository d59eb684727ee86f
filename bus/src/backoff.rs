//! Waiting longer after each failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Delays that double from a first to a longest, until a success.
#[derive(Debug)]
pub struct Backoff {
    plan: ExponentialBuilder,
    delays: ExponentialBackoff,
    last: Duration,
    failures: u32,
}

impl Backoff {
    /// With jitter, so that clients that lost one server do not all come back at once.
    pub fn new(first: Duration, longest: Duration) -> Self {
        // Jitter adds up to the whole delay.
        Self::of(ExponentialBuilder::new().with_jitter(), first / 2, longest / 2)
    }

    /// Without jitter, for a retry that concerns no one else.
    pub fn steady(first: Duration, longest: Duration) -> Self {
        Self::of(ExponentialBuilder::new(), first, longest)
    }

    fn of(plan: ExponentialBuilder, first: Duration, longest: Duration) -> Self {
        let plan = plan.with_min_delay(first).with_max_delay(longest).without_max_times();
        Self { plan, delays: plan.build(), last: first, failures: 0 }
    }

    /// Counts a failure, and returns how long to wait after it.
    pub fn fail(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.last = self.delays.next().unwrap_or(self.last);
        self.last
    }

    /// How long to wait after the last failure.
    pub fn wait(&self) -> Duration {
        self.last
    }

    /// The failures since the last success.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Starts over.
    pub fn succeed(&mut self) {
        self.delays = self.plan.build();
        self.failures = 0;
    }
}
