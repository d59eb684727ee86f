//! The brain's state, and what it makes of each perception. It does no I/O and reads no clock.

use deja_memory::{Cue, Episode, Perception, Sighting};
use deja_model::{Decision, Input, Intent, MemoryId, Name, Outcome, Reason, Timestamp};

use crate::attention::Attention;
use crate::shelf::{Stored, Writes};
use crate::triage::{is_news, salience, triage};
use crate::working_memory::Arrival;
use crate::{BrainSettings, Item, PinsFull};

/// Working memory, and everything else that the brain holds between inputs.
pub struct Mind {
    attention: Attention,
    /// The memory's clock, as last heard.
    now: Timestamp,
    writes: Writes,
}

impl Mind {
    pub(crate) fn load(
        settings: BrainSettings,
        stored: &Stored,
        shelf_bytes: usize,
        now: Timestamp,
    ) -> Result<Self, postcard::Error> {
        let attention = Attention::load(settings, stored, shelf_bytes / 2)?;
        Ok(Self { attention, now, writes: Writes::default() })
    }

    /// What working memory lends to a recall in this scope.
    pub(crate) fn context(&self, scope: &str) -> Vec<Cue> {
        self.attention.get(scope).map(|working| working.cues(self.now)).unwrap_or_default()
    }

    /// Takes a perception into working memory, and chooses what to do about it.
    pub(crate) fn act(&mut self, input: &Input, perception: Perception) -> Outcome {
        match perception {
            Perception::Seen(sighting) => Outcome::Decided(self.decide(input, sighting)),
            Perception::Accepted(receipt) => Outcome::Accepted(receipt),
            Perception::Refused(reason) => Outcome::Refused(reason),
        }
    }

    fn decide(&mut self, input: &Input, sighting: Sighting) -> Decision {
        self.now = sighting.now;
        let was_in_mind = self.attend(input, &sighting);
        Decision { action: triage(input, &sighting, was_in_mind), ..sighting.decision }
    }

    fn attend(&mut self, input: &Input, sighting: &Sighting) -> bool {
        let Some(memory) = sighting
            .decision
            .memory
            .filter(|_| sighting.decision.reason != Some(Reason::Redelivery))
        else {
            return false;
        };
        let arrival = Arrival {
            memory,
            salience: salience(input, sighting),
            is_notable: input.intent == Intent::Event && is_news(sighting),
            time: sighting.time,
            now: sighting.now,
        };
        self.attention.edit(&input.scope, |working, slots| working.attend(arrival, slots))
    }

    /// Lets working memory go of what is over, and returns the episodes that this completes.
    pub(crate) fn consolidate(&mut self, now: Option<Timestamp>, is_idle: bool) -> Vec<Episode> {
        self.now = self.now.max(now.unwrap_or(self.now));
        self.attention.consolidate(self.now, is_idle)
    }

    /// What has changed since this was last called.
    pub(crate) fn take_writes(&mut self) -> Writes {
        self.attention.flush(&mut self.writes);
        std::mem::take(&mut self.writes)
    }

    /// A scope's working memory: each item with its salience, the most salient first.
    pub fn working_memory(&self, scope: &str) -> Vec<(f32, Item)> {
        self.attention.get(scope).map(|working| working.by_salience(self.now)).unwrap_or_default()
    }

    /// The scopes that have a working memory, and the slots that they fill.
    pub fn working_memory_size(&self) -> (usize, usize) {
        self.attention.size()
    }

    /// Holds a memory in a scope's working memory until it is unpinned.
    pub fn pin(&mut self, scope: &Name, memory: MemoryId) -> Result<(), PinsFull> {
        self.attention.edit(scope, |working, slots| working.pin(memory, self.now, slots))
    }

    /// Drops a memory from every working memory, pinned or not.
    pub fn forget(&mut self, memory: MemoryId) {
        self.attention.forget(memory);
    }
}
