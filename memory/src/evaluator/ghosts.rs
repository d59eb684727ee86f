//! What is left of forgotten memories: no text, but enough to regret them and to say why they went.

use deja_model::{Kind, MemoryId, Trace, stable_hash};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{GHOST_CHUNK, Traits};
use crate::ring::Ring;
use deja_store::{Store, StoreError, Table};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ghost {
    pub(crate) id: MemoryId,
    /// The hash of its first input's id.
    pub(crate) origin: u64,
    /// Format 1 did not record it.
    pub(crate) kind: Option<Kind>,
    pub(crate) source: u32,
    pub(crate) active: MemoryId,
    pub(crate) traits: Traits,
    /// Empty when it was deleted on request.
    pub(crate) bits: Vec<u64>,
    pub(crate) end: Trace,
}

pub(crate) struct Ghosts {
    ring: Ring<Ghost, GHOST_CHUNK>,
    /// By memory id and by origin, which are far too unlike to collide.
    numbers: HashMap<u64, u64>,
}

impl Ghosts {
    pub(crate) fn load(store: &Store, capacity: usize) -> Result<Self, StoreError> {
        let ring = Ring::<Ghost, GHOST_CHUNK>::load(store, Table::Ghost, capacity)?;
        let numbers =
            ring.iter().flat_map(|(n, ghost)| [(ghost.id.0, n), (ghost.origin, n)]).collect();
        Ok(Self { ring, numbers })
    }

    pub(crate) fn add(&mut self, ghost: Ghost) {
        self.numbers.extend([ghost.id.0, ghost.origin].map(|key| (key, self.ring.next_number())));
        self.ring.push(ghost, |number, old| {
            for key in [old.id.0, old.origin] {
                if self.numbers.get(&key) == Some(&number) {
                    self.numbers.remove(&key);
                }
            }
        });
    }

    pub(crate) fn get(&self, id: MemoryId) -> Option<&Ghost> {
        self.ring.get(*self.numbers.get(&id.0)?)
    }

    pub(crate) fn of_input(&self, id: &str) -> Option<&Ghost> {
        self.ring.get(*self.numbers.get(&stable_hash([id]))?)
    }

    pub(crate) fn all(&self) -> &std::collections::VecDeque<Ghost> {
        self.ring.entries()
    }

    pub(crate) fn flush(&mut self, store: &mut Store) {
        self.ring.flush(store);
    }
}
