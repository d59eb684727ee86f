//! The brain's durable records. They ride in the memory's commits, so there is one commit point.

use deja_memory::{Belonging, BrainRecords};
use deja_model::{MemoryId, Name};

/// A family of records. The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordKind {
    WorkingMemoryOfFormat1 = 1,
    LastId = 2,
    Outbox = 3,
    DeadLetter = 4,
    Inbox = 5,
    Goal = 6,
    FinishedWork = 7,
    Published = 8,
    WorkingMemory = 9,
    Incident = 10,
    LastIncident = 11,
    Cadence = 12,
    Decided = 13,
}

const ID_MASK: u64 = (1 << 56) - 1;

impl RecordKind {
    fn key(self, id: u64) -> u64 {
        (self as u64) << ID_MASK.count_ones() | id & ID_MASK
    }
}

/// Where one of the brain's records goes when stores are joined or split.
pub fn belonging(key: u64, bytes: &[u8]) -> Belonging {
    use RecordKind as Kind;
    let is_in = |kinds: &[Kind]| kinds.iter().any(|kind| kind.key(key) == key);
    let scope_at = |pointer: &str| {
        let record: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        Belonging::Scope(record.pointer(pointer).and_then(|it| it.as_str()).unwrap_or("").into())
    };
    if is_in(&[Kind::Outbox, Kind::DeadLetter, Kind::Decided]) {
        scope_at("/situation/input/scope")
    } else if is_in(&[Kind::Inbox]) {
        scope_at("/input/scope")
    } else if is_in(&[Kind::Goal]) {
        scope_at("/prompt/input/scope")
    } else if is_in(&[Kind::Incident, Kind::Cadence]) {
        scope_at("/scope")
    } else if is_in(&[Kind::WorkingMemory, Kind::WorkingMemoryOfFormat1]) {
        // Each starts with its scope.
        postcard::from_bytes::<Name>(bytes).map_or(Belonging::Nowhere, Belonging::Scope)
    } else if is_in(&[Kind::FinishedWork]) {
        Belonging::Memory(MemoryId(key & ID_MASK))
    } else if is_in(&[Kind::LastId, Kind::LastIncident]) {
        serde_json::from_slice(bytes).map_or(Belonging::Nowhere, Belonging::Counter)
    } else {
        Belonging::Nowhere
    }
}

/// The records as they were at the last commit.
pub(crate) struct Records(pub(crate) Vec<(u64, Vec<u8>)>);

impl Records {
    pub(crate) fn records(&self, kind: RecordKind) -> impl Iterator<Item = (u64, &[u8])> {
        let own = self.0.iter().filter(move |(key, _)| kind.key(*key) == *key);
        own.map(|(key, bytes)| (key & ID_MASK, &bytes[..]))
    }
}

/// What the next commit must write.
#[derive(Debug, Default)]
pub(crate) struct Writes(pub(crate) BrainRecords);

impl Writes {
    /// `None` is a deletion.
    pub(crate) fn set(&mut self, kind: RecordKind, id: u64, record: Option<Vec<u8>>) {
        self.0.insert(kind.key(id), record);
    }
}
