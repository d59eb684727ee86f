//! A durable queue of the latest entries. It is stored in chunks, so a push rewrites only one.

use std::collections::VecDeque;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::storage::{Store, StoreError, Table};

/// Entries are numbered from zero in the order of their pushes. `CHUNK` is part of the format.
pub(crate) struct Ring<T, const CHUNK: usize> {
    table: Table,
    capacity: usize,
    entries: VecDeque<T>,
    /// The number of the oldest entry: always the start of a chunk.
    first: u64,
    /// The numbers of the oldest entry in the store, and of the first that is not yet there.
    stored: (u64, u64),
}

impl<T: Serialize + DeserializeOwned, const CHUNK: usize> Ring<T, CHUNK> {
    pub(crate) fn load(store: &Store, table: Table, capacity: usize) -> Result<Self, StoreError> {
        let mut chunks = Vec::new();
        store.scan(table, |number, entries: Vec<T>, _| chunks.push((number, entries)))?;
        chunks.sort_unstable_by_key(|&(number, _)| number);
        let first = chunks.first().map_or(0, |(number, _)| number * CHUNK as u64);
        let entries: VecDeque<T> = chunks.into_iter().flat_map(|(_, entries)| entries).collect();
        let stored = (first, first + entries.len() as u64);
        Ok(Self { table, capacity, entries, first, stored })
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
        if self.unflushed() > 0 {
            for chunk in chunk_of(stored_next.max(self.first))..=chunk_of(self.next_number() - 1) {
                let start = (chunk * CHUNK as u64 - self.first) as usize;
                let entries: Vec<&T> = self.entries.range(start..).take(CHUNK).collect();
                store.put(self.table.key(chunk), &entries);
            }
        }
        self.stored = (self.first, self.next_number());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::storage::{DiskBudget, sim_disk::SimDisk};

    #[test]
    fn it_holds_the_latest_entries_however_flushes_fall() {
        for flush_every in [1, 3, 7, 100] {
            let mut store = Store::open(Arc::new(SimDisk::default()), DiskBudget(1 << 30)).unwrap();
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
