//! The recent inputs: what a redelivery is recognised by, and what a reference resolves through.

use deja_model::{Input, Intent, MemoryId, Name, Reference, stable_hash};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::ring::Ring;
use deja_store::{Store, StoreError, Table};

pub(crate) const CHUNK: usize = 48;

/// The hashes that identify one input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Zero for an assigned id, which holds its own number and needs no index.
    #[serde(with = "postcard::fixint::le")]
    id: u64,
    #[serde(with = "postcard::fixint::le")]
    pub(crate) source: u32,
    #[serde(with = "postcard::fixint::le")]
    content: u32,
}

pub(crate) fn name_hash(name: &str) -> u32 {
    stable_hash([name]) as u32
}

impl Identity {
    pub(crate) fn of(input: &Input) -> Self {
        let kind = if input.intent == Intent::Fact { "fact" } else { &input.label };
        let mut content =
            stable_hash([&*input.title, &input.text, &input.subject, &input.scope, kind]);
        for (key, value) in input.attrs.pairs() {
            content ^= stable_hash([key, &value]);
        }
        content ^=
            input.time.map_or(0, |time| time.millis().cast_unsigned().wrapping_mul(ODD) >> 32);
        let asked = input.key.iter().chain(input.replaces.iter().map(|named| &named.id));
        content ^=
            asked.fold(u64::from(input.always), |all, name| all ^ stable_hash(["asks", name]));
        for media in &input.media {
            content ^= xxhash_rust::xxh3::xxh3_64(&media.data);
        }
        let id = input.id.as_ref().map_or(0, |id| stable_hash([&**id]).max(1));
        Self { id, source: name_hash(&input.source), content: content as u32 }
    }

    /// The same input under a further id.
    pub(crate) fn known_as(self, alias: &str) -> Self {
        Self { id: stable_hash([alias]).max(1), ..self }
    }

    /// The keys of its id alone, of its id in its source, and of the whole delivery.
    fn keys(self) -> [u64; 3] {
        let in_source = sourced(self.id, self.source);
        [
            self.id,
            in_source,
            in_source ^ (u64::from(self.content) + 1).wrapping_mul(ODD).rotate_left(17),
        ]
    }
}

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

fn sourced(id: u64, source: u32) -> u64 {
    id ^ (u64::from(source) + 1).wrapping_mul(ODD)
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Entry {
    identity: Identity,
    /// Zero for a query.
    memory: MemoryId,
}

/// What a recent input became.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sighted {
    /// Its place among all inputs.
    pub(crate) number: u64,
    pub(crate) memory: Option<MemoryId>,
    pub(crate) source: u32,
}

pub(crate) struct Seen {
    ring: Ring<Entry, CHUNK>,
    /// The newest entry for each of [`Identity::keys`].
    newest: HashMap<u64, u64>,
}

impl Seen {
    pub(crate) fn load(store: &Store, capacity: usize) -> Result<Self, StoreError> {
        let ring = Ring::<Entry, CHUNK>::load(store, Table::Seen, capacity)?;
        let named = ring.iter().filter(|(_, entry)| entry.identity.id != 0);
        let newest = named
            .flat_map(|(number, entry)| entry.identity.keys().map(|key| (key, number)))
            .collect();
        Ok(Self { ring, newest })
    }

    /// The input's own id, or the one that it gets if it is added next.
    ///
    /// The number makes an assigned id unique here, and the hash keeps a sender from hitting on it.
    pub(crate) fn id_for(&self, input: &Input, identity: Identity) -> Name {
        input.id.clone().unwrap_or_else(|| assigned_id(self.ring.next_number(), identity.content))
    }

    pub(crate) fn add(&mut self, identity: Identity, memory: Option<MemoryId>) -> u64 {
        let number = self.ring.next_number();
        if identity.id != 0 {
            self.newest.extend(identity.keys().map(|key| (key, number)));
        }
        self.ring.push(Entry { identity, memory: memory.unwrap_or_default() }, |number, old| {
            for key in old.identity.keys().into_iter().filter(|_| old.identity.id != 0) {
                if self.newest.get(&key) == Some(&number) {
                    self.newest.remove(&key);
                }
            }
        });
        number
    }

    fn sighted(&self, number: u64) -> Option<Sighted> {
        let entry = self.ring.get(number)?;
        let memory = Some(entry.memory).filter(|memory| memory.0 != 0);
        Some(Sighted { number, memory, source: entry.identity.source })
    }

    /// The memory that this very delivery made or joined before.
    pub(crate) fn redelivery(&self, identity: Identity) -> Option<MemoryId> {
        let number = self.newest.get(&identity.keys()[2]).filter(|_| identity.id != 0)?;
        self.sighted(*number)?.memory
    }

    /// The memory of the newest input with this one's id and source, whatever it said.
    pub(crate) fn latest_under(&self, identity: Identity) -> Option<MemoryId> {
        self.sighted(*self.newest.get(&identity.keys()[1])?)?.memory
    }

    /// The newest recent input that `reference` names.
    pub(crate) fn find(&self, reference: &Reference) -> Option<Sighted> {
        let id = stable_hash([&*reference.id]).max(1);
        let key = reference.source.as_ref().map_or(id, |source| sourced(id, name_hash(source)));
        let assigned = || {
            let number = reference.id.strip_prefix('i')?.split_once('-')?.0.parse().ok()?;
            (assigned_id(number, self.ring.get(number)?.identity.content) == reference.id)
                .then_some(number)
        };
        self.sighted(self.newest.get(&key).copied().or_else(assigned)?)
    }

    /// Every recent input with this id, the newest first. It reads the whole ring.
    pub(crate) fn find_all(&self, id: &str) -> impl Iterator<Item = Sighted> {
        let id = stable_hash([id]).max(1);
        let same = self.ring.iter().rev().filter(move |(_, entry)| entry.identity.id == id);
        same.filter_map(|(number, _)| self.sighted(number))
    }

    /// The events and facts, the oldest first. An assigned id, which is a place here, becomes a given one.
    pub(crate) fn portable(&self) -> impl Iterator<Item = (Identity, MemoryId)> {
        let stored = self.ring.iter().filter(|(_, entry)| entry.memory.0 != 0);
        stored.map(|(number, &Entry { identity, memory })| match identity.id {
            0 => (identity.known_as(&assigned_id(number, identity.content)), memory),
            _ => (identity, memory),
        })
    }

    pub(crate) fn unflushed(&self) -> usize {
        self.ring.unflushed()
    }

    pub(crate) fn flush(&mut self, store: &mut Store) {
        self.ring.flush(store);
    }
}

fn assigned_id(number: u64, content: u32) -> Name {
    use compact_str::{CompactString, ToCompactString};
    let mut id = CompactString::const_new("i");
    id.push_str(&number.to_compact_string());
    id.push('-');
    id.extend((0..8).filter_map(|digit| char::from_digit(content >> (4 * digit) & 0xf, 16)));
    id.as_str().into()
}
