//! All that the brain can be asked about its own state.

use deja_memory::Rejection;
use deja_model::{Activity, Incident, IncidentEdit, IncidentId, MemoryId, Name, protocol};

use crate::{Attempted, Failure, IncidentQuery, Item, PinsFull};

protocol! {
    /// A question. It changes nothing.
    pub enum Read in read -> ReadReply {
        /// A scope's working memory: each item with its salience, the most salient first.
        WorkingMemory { scope: Name } -> Vec<(f32, Item)>;
        /// The scopes that have a working memory, and the slots that they fill.
        WorkingMemorySize -> (usize, usize);
        /// Incidents, the latest first.
        Incidents { query: IncidentQuery } -> Vec<Incident>;
        /// How many incidents are open.
        OpenIncidents -> usize;
        /// All that is under way.
        Activity -> Activity;
        /// The id of the effect with this cause, if it is still to be carried out.
        EffectOf { cause: u64 } -> Option<u64>;
        /// Whether input that deja sends itself is due, and not yet taken in.
        HasDueInput -> bool;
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
        /// Lets an action go ahead, or rejects it, unless it has changed since that revision.
        Approve { id: u64, is_approved: bool, revision: Option<String> } -> Result<(), Rejection>;
        /// Drops a dead letter or tries it afresh. The answer is whether it was there.
        ClearDeadLetter { id: u64, retry: bool } -> bool;
        /// Holds a memory in a scope's working memory until it is released.
        Pin { scope: Name, memory: MemoryId } -> Result<(), PinsFull>;
        /// Drops a memory from every working memory, pinned or not.
        Release { memory: MemoryId } -> ();
        /// Closes, mutes, merges or splits an incident. The answer is the one that comes of it.
        EditIncident { id: IncidentId, edit: IncidentEdit } -> Result<IncidentId, Rejection>;
        /// Goes on with ids from here, so that those of several brains do not collide.
        NumberFrom { id: u64 } -> ();
    }
}
