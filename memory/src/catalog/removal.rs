//! Taking a memory out: at once from every answer, and later, with others, from the indexes.

use super::{Catalog, Open, Slot, input_key};
use crate::facts::Handle;
use crate::record::{Body, State};
use deja_store::{Store, StoreError, Table};

/// A sweep reads every index, so it waits until this many slots, and this share of all, are empty.
const SWEPT_SLOTS: usize = 32;
const SWEPT_SHARE: usize = 16;

impl Catalog {
    /// Takes a memory out of the store and out of every answer, and returns what it was.
    pub(crate) fn remove(
        &mut self,
        store: &mut Store,
        slot: Slot,
    ) -> Result<(Body, State), StoreError> {
        let body = self.body(store, slot)?;
        self.open(store, slot)?;
        let Open { state, indexed_events, .. } = self.open.pop(&slot).expect("it was just opened");
        for side in 0..2 {
            if let Some(other) = self.neighbour(slot, side) {
                self.entries[other.index()].neighbours[1 - side] = other.0;
            }
        }
        let entry = std::mem::take(&mut self.entries[slot.index()]);
        self.usage.count(&entry, -1);
        if self.usage.by_source.get(&entry.source).is_some_and(|amount| amount.items == 0) {
            self.usage.by_source.remove(&entry.source);
        }
        for table in [Table::Body, Table::State, Table::Vectors] {
            store.delete(table.key(entry.id.0));
        }
        for &(id, shape) in state.absorbed.iter().chain([&(entry.id, body.shape)]) {
            self.by_id.remove(&id);
            self.templates.remove_shape(shape, entry.id);
        }
        let inputs = state.events.iter().chain([&body.origin]).map(|id| input_key(id));
        inputs
            .chain(indexed_events.into_iter().flatten())
            .for_each(|key| self.unindex_input(key, slot));
        state.media.iter().for_each(|media| self.blobs.release(store, media));
        self.evidence.remove(&slot);
        self.to_review.remove(&entry.id);
        self.proposed.remove(&entry.id);
        self.succession.set(entry.id, None);
        let keys = state.key.iter().map(|key| Handle::key(entry.scope, key));
        keys.chain([Handle::id(entry.scope, &body.source, &body.origin)])
            .for_each(|handle| self.succession.release(handle, entry.id));
        self.scopes.entry(entry.scope).and_modify(|scope| scope.held -= 1);
        self.unswept.push((entry.scope, slot));
        if self.unswept.len() > SWEPT_SLOTS + self.len() / SWEPT_SHARE {
            self.sweep();
        }
        Ok((body, state))
    }

    pub(super) fn unindex_input(&mut self, key: u64, slot: Slot) {
        if self.by_input.get(&key) == Some(&slot) {
            self.by_input.remove(&key);
        }
    }

    /// Clears emptied slots out of the indexes. Doing many at once keeps a removal cheap.
    fn sweep(&mut self) {
        let mut scopes = std::mem::take(&mut self.scopes);
        let mut free_passages = std::mem::take(&mut self.free_passages);
        scopes.retain(|_, scope| {
            scope.members.retain(|&slot| self[Slot(slot)].is_held());
            free_passages.extend(
                scope.passages.extract_if(.., |&mut row| self.passage_owner(row).is_none()),
            );
            !scope.members.is_empty()
        });
        free_passages.sort_unstable();
        (self.scopes, self.free_passages) = (scopes, free_passages);
        self.words.sweep(&self.unswept);
        self.free_slots.extend(self.unswept.drain(..).map(|(_, slot)| slot));
        self.pending.retain(|(id, _)| self.by_id.contains_key(id));
        self.backlog.retain(|id| self.by_id.contains_key(id));
    }
}
