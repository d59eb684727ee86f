//! Which turn came before each one, in a conversation or a log.

use std::time::Duration;

use deja_model::{Input, MemoryId, Timestamp, stable_hash};

use crate::{Lru, lru_of};

/// After a longer pause, a turn starts a new conversation.
const PAUSE: Duration = Duration::from_secs(300);
const MAX_CONVERSATIONS: usize = 16_384;

/// The latest turn of each.
pub(crate) struct Conversations(Lru<u64, (MemoryId, Timestamp)>);

impl Default for Conversations {
    fn default() -> Self {
        Self(lru_of(MAX_CONVERSATIONS))
    }
}

impl Conversations {
    /// Notes `id` as the latest turn of the input's conversation, and returns the turn before.
    pub(crate) fn add(&mut self, input: &Input, id: MemoryId, time: Timestamp) -> Option<MemoryId> {
        let conversation = stable_hash([&*input.scope, &input.source, &input.subject]);
        let (before, at) = self.0.put(conversation, (id, time))?;
        (time.since(at).max(at.since(time)).as_secs() <= PAUSE.as_secs()).then_some(before)
    }
}
