//! Takes each message of the protocol to the actor that answers it.

use deja_brain::protocol as brain;
use deja_memory::protocol::read as memory;

use crate::protocol::{Change, ChangeReply, Read, ReadReply};
use crate::{Service, ServiceError};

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
