//! A durable table of the act phase's records, bounded in bytes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::records::{RecordKind, Records, Writes};

/// Records by id. They hold other people's JSON, so they are stored as JSON.
pub(super) struct Table<T> {
    kind: RecordKind,
    records: BTreeMap<u64, (T, usize)>,
    bytes: usize,
    max_bytes: usize,
    pub(super) writes: Writes,
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    pub(super) fn load(
        records: &Records,
        kind: RecordKind,
        max_bytes: usize,
    ) -> serde_json::Result<Self> {
        let read =
            |(id, bytes): (u64, &[u8])| Ok((id, (serde_json::from_slice(bytes)?, bytes.len())));
        let records: BTreeMap<_, _> =
            records.records(kind).map(read).collect::<serde_json::Result<_>>()?;
        let bytes = records.values().map(|(_, bytes)| bytes).sum();
        Ok(Self { kind, records, bytes, max_bytes, writes: Writes::default() })
    }

    /// Callers ask before they add. A record that is there may always be changed.
    pub(super) fn is_full(&self) -> bool {
        self.bytes >= self.max_bytes
    }

    /// The share of its room that some records take.
    pub(super) fn share_of(&self, counts: impl Fn(&T) -> bool) -> f64 {
        let counted = self.records.values().filter(|(record, _)| counts(record));
        counted.map(|(_, bytes)| bytes).sum::<usize>() as f64 / self.max_bytes as f64
    }

    pub(super) fn put(&mut self, id: u64, record: T) {
        let json = serde_json::to_vec(&record).expect("records are plain data");
        self.bytes += json.len();
        self.bytes -= self.records.insert(id, (record, json.len())).map_or(0, |(_, bytes)| bytes);
        self.writes.set(self.kind, id, Some(json));
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<T> {
        let (record, bytes) = self.records.remove(&id)?;
        self.bytes -= bytes;
        self.writes.set(self.kind, id, None);
        Some(record)
    }

    /// Removes the record with the lowest id, and says whether there was one.
    pub(super) fn remove_first(&mut self) -> bool {
        let first = self.records.keys().next().copied();
        first.and_then(|id| self.remove(id)).is_some()
    }

    pub(super) fn last_id(&self) -> Option<u64> {
        self.records.keys().next_back().copied()
    }

    pub(super) fn edit<R>(&mut self, id: u64, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        let mut record = self.remove(id)?;
        let result = change(&mut record);
        self.put(id, record);
        Some(result)
    }

    pub(super) fn get(&self, id: u64) -> Option<&T> {
        self.records.get(&id).map(|(record, _)| record)
    }

    /// The oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.records.iter().map(|(&id, (record, _))| (id, record))
    }

    pub(super) fn ids_where(&self, holds: impl Fn(&T) -> bool) -> Vec<u64> {
        self.iter().filter(|(_, record)| holds(record)).map(|(id, _)| id).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.records.len()
    }
}
