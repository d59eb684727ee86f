//! The brain's state, and what it makes of each perception. It does no I/O and reads no clock.

use deja_memory::{Cue, Episode, Perception, Sighting};
use deja_model::{Input, Intent, MemoryId, Name, Outcome, Reason, Timestamp};

use crate::shelf::Writes;
use crate::triage::{is_news, salience, triage};
use crate::working_memory::Stimulus;
use crate::{Act, Item, PinsFull};

/// Working memory, and everything else that the brain holds between inputs.
pub struct Mind {
    /// Goals, timers and effects, and the working memory in which they pin things.
    pub act: Act,
}

impl Mind {
    /// What working memory lends to a recall in this scope.
    pub(crate) fn context(&self, scope: &str) -> Vec<Cue> {
        self.act.attention.get(scope).map(|working| working.cues(self.act.now)).unwrap_or_default()
    }

    /// Takes a perception into working memory, and chooses what to do about it.
    ///
    /// `own` names the input's entry in the inbox, if deja sent it itself.
    pub(crate) fn act(
        &mut self,
        input: &Input,
        perception: Perception,
        own: Option<u64>,
    ) -> Outcome {
        let outcome = match perception {
            Perception::Seen(mut sighting) => {
                self.act.hear_clock(sighting.now);
                let was_in_mind = self.attend(input, &sighting);
                sighting.decision.action = triage(input, &sighting, was_in_mind);
                return Outcome::Decided(self.act.react(input, sighting, own));
            }
            Perception::Accepted(receipt) => Outcome::Accepted(receipt),
            Perception::Refused(reason) => Outcome::Refused(reason),
        };
        own.inspect(|&id| self.act.discard_own(id));
        outcome
    }

    fn attend(&mut self, input: &Input, sighting: &Sighting) -> bool {
        let is_first_delivery = sighting.decision.reason != Some(Reason::Redelivery);
        let Some(memory) = sighting.decision.memory.filter(|_| is_first_delivery) else {
            return false;
        };
        let stimulus = Stimulus {
            memory,
            salience: salience(input, sighting),
            // What follows from an agent's work is told in its goal's own episode.
            is_notable: input.intent == Intent::Event && input.cause.is_none() && is_news(sighting),
            time: sighting.time,
            now: self.act.now,
        };
        self.act.attention.edit(&input.scope, |working, slots| working.attend(stimulus, slots))
    }

    /// Lets working memory go of what is over, and returns the episodes that this completes.
    pub(crate) fn consolidate(&mut self, is_idle: bool) -> Vec<Episode> {
        self.act.attention.consolidate(self.act.now, is_idle)
    }

    /// What has changed since this was last called.
    pub(crate) fn take_writes(&mut self) -> Writes {
        let mut writes = Writes::default();
        self.act.flush(&mut writes);
        writes
    }

    /// A scope's working memory: each item with its salience, the most salient first.
    pub fn working_memory(&self, scope: &str) -> Vec<(f32, Item)> {
        self.act
            .attention
            .get(scope)
            .map(|working| working.by_salience(self.act.now))
            .unwrap_or_default()
    }

    /// The scopes that have a working memory, and the slots that they fill.
    pub fn working_memory_size(&self) -> (usize, usize) {
        self.act.attention.size()
    }

    /// Holds a memory in a scope's working memory until it is unpinned.
    pub fn pin(&mut self, scope: &Name, memory: MemoryId) -> Result<(), PinsFull> {
        let now: Timestamp = self.act.now;
        self.act.attention.edit(scope, |working, slots| working.pin(memory, now, slots))
    }

    /// Drops a memory from every working memory, pinned or not.
    pub fn release(&mut self, memory: MemoryId) {
        self.act.attention.forget(|held| held == memory);
    }
}
