//! How far each stream has been read. It shares the commit of the inputs, so none counts twice.

use deja_model::{Position, StreamId};
use deja_store::{Store, StoreError, Table};
use foldhash::HashMap;

pub(crate) struct Positions {
    /// Each with the count of inputs when it last moved.
    known: HashMap<StreamId, (Position, u64)>,
    capacity: usize,
}

impl Positions {
    pub(crate) fn load(store: &Store, capacity: usize) -> Result<Self, StoreError> {
        let mut known = HashMap::default();
        store.scan(Table::Position, |id, moved, _| _ = known.insert(StreamId(id), moved))?;
        Ok(Self { known, capacity })
    }

    pub(crate) fn get(&self, stream: StreamId) -> Option<Position> {
        self.known.get(&stream).map(|&(position, _)| position)
    }

    /// If there is no room, the stream that moved longest ago gives way.
    pub(crate) fn set(&mut self, store: &mut Store, stream: StreamId, to: Position, inputs: u64) {
        if self.known.len() >= self.capacity
            && !self.known.contains_key(&stream)
            && let Some((&stalest, _)) = self.known.iter().min_by_key(|(id, (_, at))| (*at, id.0))
        {
            self.known.remove(&stalest);
            store.delete(Table::Position.key(stalest.0));
        }
        self.known.insert(stream, (to, inputs));
        store.put(Table::Position.key(stream.0), &(to, inputs));
    }
}
