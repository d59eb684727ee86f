//! A memory's vectors: one for its start, and one for each later passage.

use deja_model::{MemoryId, Severity};

use super::{Catalog, Entry, Slot, part_of};
use crate::record::Vectors;
use deja_embed::Vector;
use deja_store::{Store, StoreError, Table};

impl Catalog {
    /// Has a memory's missing vectors made later, those of errors before the rest.
    pub(crate) fn defer(&mut self, id: MemoryId, severity: Severity) {
        if severity >= Severity::Error {
            self.backlog.push_front(id);
        } else {
            self.backlog.push_back(id);
        }
    }

    pub(super) fn index_vectors(&mut self, slot: Slot, vectors: &Vectors) {
        self.vectors.set(slot.index(), Some(&vectors.lead));
        let Entry { id, scope, .. } = self[slot];
        for vector in vectors.later.iter().flatten() {
            let row =
                self.free_passages.pop().map_or(self.passage_owners.len(), |row| row as usize);
            self.passage_owners.resize(self.passage_owners.len().max(row + 1), id);
            self.passage_owners[row] = id;
            self.passages.set(row, Some(vector));
            self.scopes.entry(scope).or_default().passages.push(row as u32);
        }
    }

    pub(crate) fn set_vectors(
        &mut self,
        store: &mut Store,
        slot: Slot,
        lead: Vector,
        later: Option<Vec<Vector>>,
    ) {
        let vectors = Vectors { embedder: self.embedder, lead, later };
        let bytes = store.put(Table::Vectors.key(self[slot].id.0), &vectors);
        self.usage.recount(&mut self.entries[slot.index()], |entry| entry.describe_vectors(bytes));
        self.index_vectors(slot, &vectors);
    }

    /// The memory that a passage is from, unless it is gone or cut down to its gist.
    pub(crate) fn passage_owner(&self, row: u32) -> Option<Slot> {
        let id = self.passage_owners[row as usize];
        self.slot(id).filter(|&slot| self[slot].id == id && !self[slot].is_gist)
    }

    /// The memory's exact vector, from the store if RAM holds only a likeness.
    pub(crate) fn vector(&self, store: &Store, slot: Slot) -> Result<Option<Vector>, StoreError> {
        if !self.vectors.is_coarse(slot.index()) {
            return Ok(self.vectors.get(slot.index()));
        }
        Ok(Some(part_of::<Vectors>(store, Table::Vectors, self[slot].id)?.lead))
    }
}
