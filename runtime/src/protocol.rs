//! All that a [`Service`] can be asked, besides taking in inputs. HTTP is a view of these messages,
//! and a cluster logs the changes.

use deja_brain::IncidentQuery;
use deja_brain::protocol as brain;
use deja_bus::masking::Masker;
use deja_memory::protocol::read as memory;
use deja_memory::{Edit, Listing, Selection};
use deja_model::{
    Activity, Alias, Gone, Incident, IncidentEdit, IncidentId, Learned, MemoryId, MemoryView, Name,
    Page, Reference, ScopeView, SlotView, Why, protocol,
};

use crate::context::{Context, ContextRequest};
use crate::{Service, ServiceError, Status};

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

pub(crate) fn mask_edit(edit: &mut Edit, masker: &Masker) {
    match edit {
        Edit::Rewrite { title, text, .. } => _ = masker.mask(title) | masker.mask(text),
        Edit::Note(_, _, Some(text)) => _ = masker.mask(text),
        Edit::Propose(_, proposal) => _ = masker.mask(&mut proposal.reason),
        _ => {}
    }
}

#[doc(hidden)]
impl Service {
    pub async fn read(&self, read: Read) -> Result<ReadReply, ServiceError> {
        use ReadReply as Reply;
        self.check_running()?;
        let intake = self.intake();
        Ok(match read {
            Read::Memory { id } => Reply::Memory(self.memory(id).await?),
            Read::Why { reference } => Reply::Why(self.why(reference).await?),
            Read::List { listing } => Reply::List(intake.ask(memory::List { listing }).await?),
            Read::Scopes { after, limit } => {
                Reply::Scopes(intake.ask(memory::Scopes { after, limit }).await?)
            }
            Read::Forgotten { limit } => {
                Reply::Forgotten(intake.ask(memory::Forgotten { limit }).await?)
            }
            Read::Media { sha256 } => Reply::Media(self.media(&sha256).await?),
            Read::Status => Reply::Status(self.status().await?),
            Read::Learned { .. } => Reply::Learned(intake.ask(memory::Learned).await?),
            Read::Aliases => Reply::Aliases(intake.ask(memory::Aliases).await?),
            Read::WorkingMemory { scope } => {
                Reply::WorkingMemory(self.working_memory(scope).await?)
            }
            Read::Incidents { query } => {
                Reply::Incidents(intake.ask(brain::read::Incidents { query }).await?)
            }
            Read::Activity => Reply::Activity(self.activity().await?),
        })
    }

    pub async fn change(&self, change: Change) -> Result<ChangeReply, ServiceError> {
        use ChangeReply as Reply;
        match change {
            Change::Context { .. } => self.check_running()?,
            _ => self.check_writable()?,
        }
        match change {
            Change::Apply { edit } => self.edit(edit).await.map(Reply::Apply),
            Change::Forget { selection, is_dry } => {
                self.forget(selection, is_dry).await.map(Reply::Forget)
            }
            Change::HoldInMind { id, pinned } => {
                self.hold_in_mind(id, pinned).await.map(Reply::HoldInMind)
            }
            Change::EditIncident { id, edit } => Ok(Reply::EditIncident(
                self.intake().ask(brain::change::EditIncident { id, edit }).await??,
            )),
            Change::Approve { id, is_approved, revision } => Ok(Reply::Approve(
                self.intake().ask(brain::change::Approve { id, is_approved, revision }).await??,
            )),
            Change::ClearDeadLetter { id, retry } => {
                self.clear_dead_letter(id, retry).await.map(Reply::ClearDeadLetter)
            }
            Change::Context { request } => self.context(request).await.map(Reply::Context),
        }
    }
}
