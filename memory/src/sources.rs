//! What is known about each source: its line header, its worth, and how to rank for it.

use deja_model::{Name, Timestamp};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::novelty::Header;
use crate::ranking::{Mode, Signals};
use deja_store::{Store, StoreError, Table};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) name: Name,
    /// When its first input came, by the memory's clock.
    pub(crate) since: Timestamp,
    pub(crate) header: Header,
    /// Its term in the log rate of future use.
    pub(crate) worth: f32,
    /// By [`Mode`]; empty until feedback has moved them. As lists, they leave room for new signals.
    pub(crate) ranking: [Vec<f32>; 2],
}

impl Source {
    /// The weights that feedback has taught, if it has.
    pub(crate) fn learned(&self, mode: Mode) -> Option<Signals> {
        let stored = &self.ranking[mode as usize];
        (!stored.is_empty()).then(|| Signals::prior(mode).starting_with(stored))
    }
}

/// Sources by the hash of their name. Those past the capacity are treated by the priors.
pub(crate) struct Sources {
    known: HashMap<u32, Source>,
    changed: HashSet<u32>,
    capacity: usize,
}

impl Sources {
    pub(crate) fn load(store: &Store, capacity: usize) -> Result<Self, StoreError> {
        let mut known = HashMap::default();
        store.scan(Table::Source, |id, source, _| drop(known.insert(id as u32, source)))?;
        Ok(Self { known, changed: HashSet::default(), capacity })
    }

    pub(crate) fn get(&self, id: u32) -> Option<&Source> {
        self.known.get(&id)
    }

    pub(crate) fn edit(&mut self, id: u32) -> Option<&mut Source> {
        self.known.get_mut(&id).inspect(|_| _ = self.changed.insert(id))
    }

    pub(crate) fn register(&mut self, id: u32, name: &Name, since: Timestamp) {
        if self.known.len() < self.capacity && !self.known.contains_key(&id) {
            let name = deja_model::clip(name, 128).into();
            self.known.insert(id, Source { name, since, ..Source::default() });
            self.changed.insert(id);
        }
    }

    /// Makes room, once it is short, when a source's last memory goes.
    pub(crate) fn retire(&mut self, id: u32) {
        if self.known.len() > self.capacity / 2 {
            self.remove(id);
        }
    }

    pub(crate) fn remove(&mut self, id: u32) {
        self.changed.extend(self.known.remove(&id).map(|_| id));
    }

    pub(crate) fn clear(&mut self) {
        self.changed.extend(self.known.drain().map(|(id, _)| id));
    }

    pub(crate) fn weights(&self, id: u32, mode: Mode) -> Signals {
        self.get(id).and_then(|source| source.learned(mode)).unwrap_or_else(|| Signals::prior(mode))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Source> {
        self.known.values()
    }

    pub(crate) fn forget_lessons(&mut self) {
        for (&id, source) in &mut self.known {
            (source.worth, source.ranking) = Default::default();
            self.changed.insert(id);
        }
    }

    pub(crate) fn flush(&mut self, store: &mut Store) {
        for id in self.changed.drain() {
            match self.known.get(&id) {
                Some(source) => drop(store.put(Table::Source.key(id.into()), source)),
                None => store.delete(Table::Source.key(id.into())),
            }
        }
    }
}
