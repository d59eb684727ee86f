//! All that a [`Service`](crate::Service) can be asked, besides taking in inputs. HTTP is a view of these messages,
//! and a cluster logs the changes.

use deja_brain::IncidentQuery;
use deja_bus::masking::Masker;
use deja_memory::{Edit, Listing, Selection};
use deja_model::{
    Activity, Alias, Gone, Incident, IncidentEdit, IncidentId, Learned, MemoryId, MemoryView, Name,
    Page, Reference, ScopeView, SlotView, Why, protocol,
};

use crate::context::{Context, ContextRequest};
use crate::service::{Status, mask_edit};

protocol! {
    /// A question. It changes nothing.
    pub enum Read in read -> ReadReply {
        /// A memory, or the one that it was merged into.
        Memory { id: MemoryId } -> MemoryView;
        /// What became of an input or a memory, and why.
        Why { reference: Reference } -> Why;
        /// One page of memories.
        List { listing: Listing } -> Page;
        /// The scopes that hold memories, by name.
        Scopes { after: Option<String>, limit: usize } -> Vec<ScopeView>;
        /// The latest memories to go, the newest first.
        Forgotten { limit: usize } -> Vec<Gone>;
        /// The content of an image or file.
        Media { sha256: String } -> Vec<u8>;
        /// How the runtime stands.
        Status -> Status;
        /// What the store that holds this scope has learned.
        Learned { scope: Name } -> Learned;
        /// The pairs of the lexicon.
        Aliases -> Vec<Alias>;
        /// A scope's working memory.
        WorkingMemory { scope: Name } -> Vec<SlotView>;
        /// Incidents, the latest first.
        Incidents { query: IncidentQuery } -> Vec<Incident>;
        /// The goals, approvals, timers and dead letters.
        Activity -> Activity;
    }
}

protocol! {
    /// A change. It is answered once it is durable.
    pub enum Change in change -> ChangeReply {
        /// Deletes, pins, mutes, rewords or reviews a memory, or changes what was learned.
        Apply { edit: Edit } -> ();
        /// Deletes the selected memories or, with `is_dry`, only counts them.
        Forget { selection: Selection, is_dry: bool } -> usize;
        /// Holds a memory in its scope's working memory, or lets it go.
        HoldInMind { id: MemoryId, pinned: bool } -> ();
        /// Closes, mutes, merges or splits an incident. The answer is the one that comes of it.
        EditIncident { id: IncidentId, edit: IncidentEdit } -> IncidentId;
        /// Lets an action that waits for approval go ahead, or rejects it.
        Approve { id: u64, is_approved: bool, revision: Option<String> } -> ();
        /// Drops a dead letter or, with `retry`, tries it afresh.
        ClearDeadLetter { id: u64, retry: bool } -> ();
        /// Text for a prompt. It is a change because its query is kept for feedback to name.
        Context { request: ContextRequest } -> Context;
    }
}

impl Change {
    /// Masks the secrets in whatever text it carries.
    pub fn mask(&mut self, masker: &Masker) {
        match self {
            Self::Apply { edit } => mask_edit(edit, masker),
            Self::Context { request } => _ = masker.mask(&mut request.text),
            _ => {}
        }
    }
}
