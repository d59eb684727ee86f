//! Records that the memory keeps for others, so that they share its one commit point: how far each
//! stream has been read, and the brain's own state.

use deja_model::{Position, StreamId};
use foldhash::HashMap;

use crate::Memory;
use crate::storage::{Store, StoreError, Table, stored_cost};

#[derive(Default)]
pub(super) struct Shelf {
    /// Each with the count of inputs when it last moved.
    positions: HashMap<StreamId, (Position, u64)>,
    costs: HashMap<u64, u32>,
    cost: usize,
}

impl Shelf {
    pub(super) fn load(store: &Store) -> Result<Self, StoreError> {
        let mut shelf = Self::default();
        store.scan(Table::Position, |id, moved, _| {
            _ = shelf.positions.insert(StreamId(id), moved)
        })?;
        store.scan(Table::Shelf, |key, (): (), bytes| {
            _ = shelf.costs.insert(key, stored_cost(bytes))
        })?;
        shelf.cost = shelf.costs.values().map(|&cost| cost as usize).sum();
        Ok(shelf)
    }

    pub(super) fn position(&self, stream: StreamId) -> Option<Position> {
        self.positions.get(&stream).map(|&(position, _)| position)
    }
}

impl Memory {
    /// Records how far a stream has been read, as part of the next commit.
    pub fn set_position(&mut self, stream: StreamId, position: Position) {
        let positions = &mut self.shelf.positions;
        if positions.len() >= self.capacities.positions && !positions.contains_key(&stream) {
            let stalest =
                positions.iter().min_by_key(|(id, (_, moved))| (*moved, id.0)).map(|(&id, _)| id);
            stalest
                .inspect(|id| _ = positions.remove(id))
                .inspect(|id| self.store.delete(Table::Position.key(id.0)));
        }
        let moved = (position, self.ledger.inputs);
        positions.insert(stream, moved);
        self.store.put(Table::Position.key(stream.0), &moved);
        self.must_commit = true;
    }

    /// Stores or removes one of the caller's own records, as part of the next commit.
    ///
    /// The caller keeps them within [`shelf_room`](Self::shelf_room).
    pub fn shelve(&mut self, key: u64, record: Option<&[u8]>) {
        let old = match record {
            Some(record) => {
                let cost = stored_cost(self.store.put(Table::Shelf.key(key), &record));
                self.shelf.cost += cost as usize;
                self.shelf.costs.insert(key, cost)
            }
            None => {
                self.shelf.costs.remove(&key).inspect(|_| self.store.delete(Table::Shelf.key(key)))
            }
        };
        self.shelf.cost -= old.unwrap_or(0) as usize;
        self.must_commit = true;
    }

    /// How many more bytes the shelf may take, and its whole size.
    pub fn shelf_room(&self) -> (usize, usize) {
        (self.capacities.shelf_bytes.saturating_sub(self.shelf.cost), self.capacities.shelf_bytes)
    }

    /// Every record on the shelf, by key.
    pub fn shelved(&self) -> Result<Vec<(u64, Vec<u8>)>, StoreError> {
        let mut records = Vec::new();
        self.store.scan(Table::Shelf, |key, record, _| records.push((key, record)))?;
        records.sort_unstable();
        Ok(records)
    }
}
