//! Waiting longer after each failure.

use std::time::Duration;

/// Delays that double from a first to a longest.
#[derive(Debug, Clone)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    /// With no failure yet.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// Counts a failure, and returns how long to wait after it.
    pub fn fail(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.wait()
    }

    /// How long to wait after the last failure.
    pub fn wait(&self) -> Duration {
        self.first.saturating_mul(1 << self.failures.saturating_sub(1).min(20)).min(self.longest)
    }

    /// The failures since the last success.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Starts over.
    pub fn succeed(&mut self) {
        self.failures = 0;
    }
}
