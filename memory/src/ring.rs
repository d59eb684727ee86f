//! A durable queue of the latest entries. It is stored in chunks, so a push rewrites only one.

use std::collections::VecDeque;

use serde::Serialize;
use serde::de::DeserializeOwned;

use deja_store::{Store, StoreError, Table};

/// Drops what lies before a missing or incomplete chunk, so that the rest is a ring again.
pub(crate) fn mend(store: &mut Store, table: Table, chunk: usize) -> Result<(), StoreError> {
    // A stored list starts with its length.
    let mut chunks = Vec::new();
    store.scan(table, |number, len: usize, _| chunks.push((number, len)))?;
    chunks.sort_unstable();
    let gap = chunks.windows(2).rposition(|pair| pair[0] != (pair[1].0 - 1, chunk));
    chunks[..gap.map_or(0, |gap| gap + 1)]
        .iter()
        .for_each(|&(number, _)| store.delete(table.key(number)));
    Ok(())
}

/// Entries are numbered from zero in the order of their pushes. `CHUNK` is part of the format.
pub(crate) struct Ring<T, const CHUNK: usize> {
    table: Table,
    capacity: usize,
    entries: VecDeque<T>,
    /// The number of the oldest entry: always the start of a chunk.
    first: u64,
    /// The numbers of the oldest entry in the store, and of the first that is not yet there.
    stored: (u64, u64),
    /// Stored entries that have been changed.
    edited: Vec<u64>,
}

impl<T: Serialize + DeserializeOwned, const CHUNK: usize> Ring<T, CHUNK> {
    pub(crate) fn load(store: &Store, table: Table, capacity: usize) -> Result<Self, StoreError> {
        let mut chunks = Vec::new();
        store.scan(table, |number, entries: Vec<T>, _| chunks.push((number, entries)))?;
        chunks.sort_unstable_by_key(|&(number, _)| number);
        let first = chunks.first().map_or(0, |(number, _)| number * CHUNK as u64);
        let entries: VecDeque<T> = chunks.into_iter().flat_map(|(_, entries)| entries).collect();
        let stored = (first, first + entries.len() as u64);
        Ok(Self { table, capacity, entries, first, stored, edited: Vec::new() })
    }

    /// The number that the next entry will get.
    pub(crate) fn next_number(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    /// Adds an entry, and hands each that falls off the other end to `dropped`.
    pub(crate) fn push(&mut self, entry: T, mut dropped: impl FnMut(u64, T)) {
        self.entries.push_back(entry);
        while self.entries.len() >= self.capacity + CHUNK {
            (self.first..).zip(self.entries.drain(..CHUNK)).for_each(|(n, old)| dropped(n, old));
            self.first += CHUNK as u64;
        }
    }

    /// Offers every entry to `change`, which says whether it changed it.
    pub(crate) fn edit(&mut self, mut change: impl FnMut(&mut T) -> bool) {
        let numbered = (self.first..).zip(&mut self.entries);
        self.edited.extend(numbered.filter_map(|(number, entry)| change(entry).then_some(number)));
    }

    pub(crate) fn get(&self, number: u64) -> Option<&T> {
        self.entries.get(usize::try_from(number.checked_sub(self.first)?).ok()?)
    }

    /// Each entry with its number, the oldest first.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.entries.iter().enumerate().map(|(index, entry)| (self.first + index as u64, entry))
    }

    pub(crate) fn entries(&self) -> &VecDeque<T> {
        &self.entries
    }

    /// How many entries wait for a flush.
    pub(crate) fn unflushed(&self) -> usize {
        (self.next_number() - self.stored.1) as usize
    }

    pub(crate) fn flush(&mut self, store: &mut Store) {
        let chunk_of = |number: u64| number / CHUNK as u64;
        let (stored_first, stored_next) = self.stored;
        for chunk in chunk_of(stored_first)..chunk_of(self.first).min(chunk_of(stored_next) + 1) {
            store.delete(self.table.key(chunk));
        }
        let fresh = (self.unflushed() > 0)
            .then(|| chunk_of(stored_next.max(self.first))..=chunk_of(self.next_number() - 1));
        let edited = self.edited.drain(..).filter(|&number| number >= self.first).map(chunk_of);
        for chunk in edited.chain(fresh.into_iter().flatten()) {
            let start = (chunk * CHUNK as u64 - self.first) as usize;
            let entries: Vec<&T> = self.entries.range(start..).take(CHUNK).collect();
            store.put(self.table.key(chunk), &entries);
        }
        self.stored = (self.first, self.next_number());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use deja_store::{DiskBudget, SimDisk};

    #[test]
    fn it_holds_the_latest_entries_however_flushes_fall() {
        for flush_every in [1, 3, 7, 100] {
            let mut store =
                Store::open(Arc::new(SimDisk::default()), &Default::default(), DiskBudget(1 << 30))
                    .unwrap();
            let mut ring = Ring::<u64, 4>::load(&store, Table::Seen, 10).unwrap();
            for number in 0..203 {
                ring.push(number, |number, entry| assert_eq!(number, entry));
                if number % flush_every == 0 {
                    ring.flush(&mut store);
                }
            }
            ring.flush(&mut store);
            let reloaded = Ring::<u64, 4>::load(&store, Table::Seen, 10).unwrap();
            assert!(
                reloaded
                    .iter()
                    .map(|(number, &entry)| (number, entry))
                    .eq((192..203).map(|n| (n, n)))
            );
        }
    }
}
