//! Which partitions a message is for. An id that came with a backup may be in any.

use deja_memory::Edit;
use deja_service::protocol::{Change, Read};

use crate::{Layout, Partition};

impl Layout {
    pub(crate) fn of_read(&self, read: &Read) -> Vec<Partition> {
        let one = match read {
            Read::Memory { id } => self.of_number(id.0),
            Read::Learned { scope } | Read::WorkingMemory { scope } => Some(self.of_scope(scope)),
            Read::List { listing } => listing.selection.scope.as_ref().map(|it| self.of_scope(it)),
            Read::Incidents { query } => {
                let by_scope = || Some(self.of_scope(query.scope.as_ref()?));
                query.id.and_then(|id| self.of_number(id.0)).or_else(by_scope)
            }
            Read::Why { .. }
            | Read::Scopes { .. }
            | Read::Forgotten { .. }
            | Read::Media { .. }
            | Read::Status
            | Read::Aliases
            | Read::Activity => None,
        };
        self.one_or_all(one)
    }

    pub(crate) fn of_change(&self, change: &Change) -> Vec<Partition> {
        let one = match change {
            Change::Apply { edit: Edit::Alias(alias) | Edit::RemoveAlias(alias) } => {
                Some(self.of_scope(&alias.scope))
            }
            Change::Apply { edit } => edit.memory().and_then(|id| self.of_number(id.0)),
            Change::HoldInMind { id, .. } => self.of_number(id.0),
            Change::Approve { id, .. } | Change::ClearDeadLetter { id, .. } => self.of_number(*id),
            Change::EditIncident { id, .. } => self.of_number(id.0),
            Change::Context { request } => Some(self.of_scope(&request.scope)),
            Change::Forget { .. } => None,
        };
        self.one_or_all(one)
    }

    fn one_or_all(&self, one: Option<Partition>) -> Vec<Partition> {
        one.map_or_else(|| self.all().collect(), |partition| vec![partition])
    }
}
