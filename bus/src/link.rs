//! How a source stands, for readiness checks and metrics.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// Whether a source is connected, and how far behind it is.
#[derive(Debug, Clone)]
pub struct Link {
    name: &'static str,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    problem: Option<String>,
    /// Since when each [`Backlog`] has waited.
    waiting: Vec<SystemTime>,
}

/// Input that counts towards its source's lag, until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Backlog {
    link: Link,
    since: SystemTime,
}

impl Link {
    /// A link that has not connected yet.
    pub fn new(name: &'static str) -> Self {
        let link = Self::connected(name);
        link.set(Some("connecting".to_owned()));
        link
    }

    /// A link that is up.
    pub fn connected(name: &'static str) -> Self {
        Self { name, state: Arc::default() }
    }

    /// What kind of source it is.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Why it is down, if it is.
    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }

    /// Says that it is up, or why it is not.
    pub fn set(&self, problem: Option<String>) {
        self.state.lock().problem = problem;
    }

    /// Notes input that has waited since this time.
    pub fn backlog_since(&self, since: SystemTime) -> Backlog {
        self.state.lock().waiting.push(since);
        Backlog { link: self.clone(), since }
    }

    /// How long its oldest undecided input has waited.
    pub fn lag(&self) -> Duration {
        let oldest = self.state.lock().waiting.iter().min().copied();
        oldest.and_then(|since| since.elapsed().ok()).unwrap_or_default()
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        let waiting = &mut self.link.state.lock().waiting;
        if let Some(index) = waiting.iter().position(|&since| since == self.since) {
            waiting.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lag_is_that_of_the_oldest_input_that_still_waits() {
        let link = Link::connected("nats");
        let hours_ago = |hours| link.backlog_since(SystemTime::now() - Duration::from_hours(hours));
        let (oldest, later) = (hours_ago(3), hours_ago(1));
        assert_eq!(link.lag().as_secs() / 3600, 3);
        drop(oldest);
        assert_eq!(link.lag().as_secs() / 3600, 1);
        drop(later);
        assert_eq!(link.lag(), Duration::ZERO);
    }
}
