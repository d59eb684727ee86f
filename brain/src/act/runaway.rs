//! Stops a rule or an agent that keeps triggering itself.
//!
//! Inside deja a chain of results has a depth. A loop that goes out through a webhook or the bus
//! and comes back has none, and shows only in how often it acts on the same memory.

use std::time::Duration;

use deja_model::{Name, Situation, Timestamp, stable_hash};
use foldhash::HashMap;

use super::Act;
use super::inbox::Chain;

const WINDOW: Duration = Duration::from_secs(60);
/// How long it stays stopped.
const TIME_OUT: Duration = Duration::from_secs(600);
const MAX_WATCHED: usize = 65_536;

/// For each actor and memory: until when the count runs, and how often it has acted.
#[derive(Default)]
pub(super) struct Runaways(HashMap<u64, (Timestamp, u32)>);

impl Act {
    /// Whether a rule or an agent may act on this situation. The first refusal is reported.
    pub(super) fn may_act(&mut self, actor: &Name, situation: &Situation, chain: &Chain) -> bool {
        // A goal has limits of its own.
        if chain.goal.is_some() {
            return true;
        }
        let (now, limit, watched) =
            (self.now, self.definitions.act.runaway_limit, &mut self.runaways.0);
        if watched.len() >= MAX_WATCHED {
            watched.retain(|_, (until, count)| *until > now && *count > 1);
            watched.extract_if(|_, (_, count)| *count <= limit).take(MAX_WATCHED / 2).count();
        }
        let key = stable_hash([&**actor]) ^ chain.root.0;
        let (until, count) = watched.entry(key).or_default();
        if *until <= now {
            (*until, *count) = (now.after(WINDOW), 0);
        }
        *count = count.saturating_add(1);
        let problem = if *count == limit.saturating_add(1) {
            *until = now.after(TIME_OUT);
            format!(
                "it acted {limit} times in a minute on the same thing, and is stopped there for ten minutes"
            )
        } else if *count > limit {
            return false;
        } else if chain.depth >= self.definitions.act.max_steps {
            format!("it kept triggering itself, and was stopped after {} steps", chain.depth)
        } else {
            return true;
        };
        metrics::counter!("deja_runaways_total").increment(1);
        if self.is_live {
            self.announce(situation, format!("{actor} is held back ({problem})"));
            self.report(actor, situation, problem);
        }
        false
    }
}
