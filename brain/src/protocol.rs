//! All that the brain can be asked about its own state.

use deja_model::{Activity, MemoryId, Name, protocol};

use crate::{Attempted, Failure, Item, PinsFull};

protocol! {
    /// A question. It changes nothing.
    pub enum Read in read -> ReadReply {
        /// A scope's working memory: each item with its salience, the most salient first.
        WorkingMemory { scope: Name } -> Vec<(f32, Item)>;
        /// The scopes that have a working memory, and the slots that they fill.
        WorkingMemorySize -> (usize, usize);
        /// All that is under way.
        Activity -> Activity;
        /// Makes the brain panic.
        #[cfg(feature = "simulation")]
        Panic -> ();
    }
}

protocol! {
    /// A change. It is answered once it is durable.
    pub enum Change in change -> ChangeReply {
        /// Takes in what came of an attempt at an effect.
        Settle { id: u64, result: Result<Attempted, Failure> } -> ();
        /// Lets an action go ahead, or rejects it. The answer is whether it was waiting.
        Approve { id: u64, is_approved: bool } -> bool;
        /// Drops a dead letter or tries it afresh. The answer is whether it was there.
        ClearDeadLetter { id: u64, retry: bool } -> bool;
        /// Holds a memory in a scope's working memory until it is released.
        Pin { scope: Name, memory: MemoryId } -> Result<(), PinsFull>;
        /// Drops a memory from every working memory, pinned or not.
        Release { memory: MemoryId } -> ();
        /// Goes on with ids from here, so that those of several brains do not collide.
        NumberFrom { id: u64 } -> ();
    }
}
