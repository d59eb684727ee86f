//! All that the memory can be asked, besides taking in inputs.

use std::sync::Arc;
use std::time::Duration;

use deja_model::{
    Alias, Gone, Learned, MemoryId, MemoryStatus, MemoryView, Name, Page, Position, Reference,
    ScopeView, StreamId, Why, protocol,
};
use deja_store::CommitId;
use serde::{Deserialize, Serialize};

use crate::{Edit, Listing, Profile, Rejection, Selection};

protocol! {
    /// A question. It changes nothing.
    pub enum Read in read -> ReadReply {
        /// A memory, or the one that it was merged into.
        Memory { id: MemoryId } -> Option<MemoryView>;
        /// The headline of each of these memories.
        Headlines { ids: Vec<MemoryId> } -> Vec<Option<Arc<str>>>;
        /// What became of an input or a memory, and why.
        Why { reference: Reference } -> Option<Why>;
        /// One page of memories.
        List { listing: Listing } -> Page;
        /// The scopes that hold memories, by name.
        Scopes { after: Option<String>, limit: usize } -> Vec<ScopeView>;
        /// The latest memories to go, the newest first.
        Forgotten { limit: usize } -> Vec<Gone>;
        /// What is known in a scope.
        Profile { scope: Name, max_facts: usize, others: Vec<MemoryId> } -> Profile;
        /// The content of an image or file.
        Media { sha256: String } -> Option<Vec<u8>>;
        /// What the evaluator has learned.
        Learned -> Learned;
        /// The pairs of the lexicon.
        Aliases -> Vec<Alias>;
        /// How far a stream had been read when its last input was taken in.
        Position { stream: StreamId } -> Option<Position>;
        /// What is held, and how the upkeep stands.
        Vitals -> Vitals;
        /// Makes the daemon panic.
        #[cfg(feature = "simulation")]
        Panic -> ();
    }
}

protocol! {
    /// A change. It is answered once it is durable.
    pub enum Change in change -> ChangeReply {
        /// Deletes, pins, mutes, rewords or reviews a memory.
        Apply { edit: Edit } -> Result<(), Rejection>;
        /// Counts, and unless `is_dry` deletes, a slice of a selection from the place `from` on.
        /// The answer is how many there were, and where to go on unless that was all.
        Forget { selection: Selection, from: usize, is_dry: bool } -> (usize, Option<usize>);
        /// Records how far a stream has been read.
        Seek { stream: StreamId, position: Position } -> ();
        /// Numbers new memories from this input's place in a cluster's log.
        NumberFrom { input: u64 } -> ();
    }
}

/// How the memory stands.
#[derive(Debug, Serialize, Deserialize)]
pub struct Vitals {
    /// What is held, against the budget.
    pub status: MemoryStatus,
    /// The last commit that is durable.
    pub committed: CommitId,
    /// How long the running checkpoint has taken, if one runs.
    pub checkpoint_age: Option<Duration>,
    /// The texts that wait for the embedder.
    pub embedder_queue: usize,
    /// How often a used memory was rated above a random one, lately.
    pub calibration: f32,
}
