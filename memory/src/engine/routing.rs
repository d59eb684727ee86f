//! Takes each message of the protocol to the code that answers it.

use super::{EditError, Erased, Memory, Rejection};
use crate::StoreError;
use crate::catalog::media::Blobs;
use crate::protocol::{Change, ChangeReply, Read, ReadReply, Vitals};

impl Memory {
    /// Answers a question.
    pub fn read(&mut self, read: Read) -> Result<ReadReply, StoreError> {
        use ReadReply as Reply;
        Ok(match read {
            Read::Memory { id } => Reply::Memory(self.view(id)?),
            Read::Headlines { ids } => {
                Reply::Headlines(ids.iter().map(|&id| self.headline(id)).collect::<Result<_, _>>()?)
            }
            Read::Why { reference } => Reply::Why(self.why(&reference)?),
            Read::List { listing } => Reply::List(self.list(&listing)?),
            Read::Scopes { after, limit } => Reply::Scopes(self.scopes(after.as_deref(), limit)),
            Read::Forgotten { limit } => Reply::Forgotten(self.forgotten(limit)),
            Read::Profile { scope, max_facts, others } => {
                Reply::Profile(self.profile(&scope, max_facts, &others)?)
            }
            Read::Media { sha256 } => Reply::Media(Blobs::get(&self.store, &sha256)?),
            Read::Learned => Reply::Learned(self.learned()),
            Read::Aliases => Reply::Aliases(self.lexicon.list()),
            Read::Position { stream } => Reply::Position(self.positions.get(stream)),
            Read::Vitals => Reply::Vitals(Vitals {
                status: self.status(),
                committed: self.store.committed(),
                checkpoint_age: self.store.checkpoint_age(),
                embedder_queue: self.embedder.queued(),
                calibration: self.evaluator.hazard().calibration,
            }),
            // Unlike `panic!`, this prints nothing.
            #[cfg(feature = "simulation")]
            Read::Panic => std::panic::resume_unwind(Box::new("a planted panic")),
        })
    }

    /// Makes a change, as part of the next commit. Also returns what it deleted, so that the brain
    /// can erase its own copies.
    pub fn change(&mut self, change: Change) -> Result<(ChangeReply, Erased), StoreError> {
        use ChangeReply as Reply;
        self.require_commit();
        let reply = match change {
            Change::Apply { edit } => Reply::Apply(match self.edit(edit) {
                Ok(()) => Ok(()),
                Err(EditError::NotFound(id)) => Err(Rejection::NotFound(id)),
                Err(EditError::Refused(reason)) => Err(Rejection::Refused(reason)),
                Err(EditError::Store(error)) => return Err(error),
            }),
            Change::Forget { selection, from, is_dry } => {
                Reply::Forget(self.forget_slice(&selection, from, is_dry)?)
            }
            Change::Seek { stream, position } => {
                self.positions.set(&mut self.store, stream, position, self.ledger.inputs);
                Reply::Seek(())
            }
            Change::NumberFrom { input } => {
                self.ledger.number_from(input);
                Reply::NumberFrom(())
            }
        };
        Ok((reply, std::mem::take(&mut self.erased)))
    }
}
