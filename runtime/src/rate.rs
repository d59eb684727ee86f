//! A tenant's limit on inputs a second.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How far a sender may get ahead of its rate.
const BURST: Duration = Duration::from_secs(1);

/// Shared by all of its ways in.
pub struct Rate {
    /// Zero for no limit.
    per_second: u32,
    /// When all that was let through will have been paid for.
    paid_at: Mutex<Instant>,
}

impl Rate {
    /// Zero stands for no limit.
    pub fn new(per_second: u32) -> Self {
        Self { per_second, paid_at: Mutex::new(Instant::now()) }
    }

    /// Lets `count` inputs through, or says how long to wait. A batch of any size gets through in
    /// the end, and the next one pays for it.
    pub fn take(&self, count: usize) -> Result<(), Duration> {
        if self.per_second == 0 {
            return Ok(());
        }
        let (mut paid_at, now) = (self.paid_at.lock(), Instant::now());
        let debt = paid_at.saturating_duration_since(now);
        if debt >= BURST {
            return Err(debt - BURST + Duration::from_millis(1));
        }
        *paid_at = now + debt + Duration::from_secs_f64(count as f64 / f64::from(self.per_second));
        Ok(())
    }

    /// Waits until `count` inputs may pass.
    pub async fn wait(&self, count: usize) {
        while let Err(wait) = self.take(count) {
            tokio::time::sleep(wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_second_s_worth_passes_at_once_and_the_rest_at_the_rate() {
        let (rate, started) = (Rate::new(10), Instant::now());
        assert_eq!((0..50).filter(|_| rate.take(1).is_ok()).count(), 10);
        rate.wait(100).await;
        rate.wait(1).await;
        assert_eq!(started.elapsed().as_secs(), 10);
    }
}
