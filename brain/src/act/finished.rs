//! The memories on which an agent has finished its work, so that the next repeat is work again.

use deja_model::MemoryId;

use super::table::Table;
use crate::records::{RecordKind, Records, Writes};

const MAX_MEMORIES: usize = 1024;

pub(super) struct FinishedWork(Table<()>);

impl FinishedWork {
    pub(super) fn load(records: &Records) -> serde_json::Result<Self> {
        Table::load(records, RecordKind::FinishedWork, usize::MAX).map(Self)
    }

    /// When there is no room, the oldest memory gives way.
    pub(super) fn add(&mut self, memory: MemoryId) {
        if self.0.len() >= MAX_MEMORIES {
            self.0.remove_first();
        }
        self.0.put(memory.0, ());
    }

    /// Whether work on this memory has finished since this was last asked.
    pub(super) fn take(&mut self, memory: MemoryId) -> bool {
        self.0.remove(memory.0).is_some()
    }

    pub(super) fn flush(&mut self, writes: &mut Writes) {
        writes.0.append(&mut self.0.writes.0);
    }
}
