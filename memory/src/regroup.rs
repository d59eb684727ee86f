//! Joins the stores of a cluster's partitions into one, and splits one into partitions by scope.
//!
//! Memories keep their ids. What a partition has learned about sources and about what to keep cannot
//! be added up, so a joined store has that of its largest part. Recent queries are left behind.

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_model::{MemoryId, Name, Position, StreamId};
use deja_store::{DiskBudget, Filling, Key, Store, Table, stored_cost};
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::catalog::media;
use crate::engine::SETTINGS;
use crate::evaluator::{CREDIT_CHUNK, GHOST_CHUNK, Ghost, Hazard};
use crate::ledger::{IDS_PER_INPUT, Ledger};
use crate::lexicon::Pair;
use crate::positions::Positions;
use crate::recall::Centre;
use crate::record::{Body, State, Vectors};
use crate::ring::Ring;
use crate::seen::Seen;
use crate::settings::Capacities;
use crate::sources::Source;
use crate::{Disk, Keys, MemorySettings, StoreError, migration};

type Result<T> = std::result::Result<T, StoreError>;

/// Nothing is dropped here. A store cuts its queues down to its own budget when it next runs.
const UNLIMITED: usize = usize::MAX / 2;

/// Where one of the brain's records belongs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Belonging {
    /// With this scope.
    Scope(Name),
    /// With this memory.
    Memory(MemoryId),
    /// It is the last id that was given out, so the highest is kept.
    Counter(u64),
    /// It means nothing in another store.
    Nowhere,
}

/// Tells the [`Belonging`] of a record from its key and its bytes.
type Placer = fn(u64, &[u8]) -> Belonging;

/// What one partition has got.
#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    /// Its memories.
    pub memories: usize,
    bytes: u64,
}

impl Share {
    /// Whether a partition with these settings can keep all of it.
    pub fn fits(self, settings: &MemorySettings) -> bool {
        self.memories <= settings.max_items && self.bytes <= Capacities::of(settings).memory_bytes
    }
}

/// A store that is read to make others.
pub struct Whole {
    store: Store,
    ledger: Ledger,
    placer: Placer,
}

/// A store that is being made.
struct Part {
    filling: Filling,
    ledger: Ledger,
    seen: Seen,
    ghosts: Ring<Ghost, GHOST_CHUNK>,
    credits: Ring<u64, CREDIT_CHUNK>,
    media: HashSet<u64>,
    counters: BTreeMap<u64, (u64, Vec<u8>)>,
    share: Share,
}

impl Part {
    fn start(disk: Arc<dyn Disk>, keys: &Keys, ledger: Ledger) -> Result<Self> {
        let filling = Filling::start(disk, keys)?;
        Ok(Self {
            seen: Seen::load(&filling.0, UNLIMITED)?,
            ghosts: Ring::load(&filling.0, Table::Ghost, UNLIMITED)?,
            credits: Ring::load(&filling.0, Table::Credit, UNLIMITED)?,
            filling,
            ledger,
            media: HashSet::default(),
            counters: BTreeMap::new(),
            share: Share::default(),
        })
    }

    /// Returns what the record costs.
    fn put(&mut self, key: Key, record: &impl Serialize) -> Result<u64> {
        let cost = stored_cost(self.filling.0.put(key, record));
        self.filling.keep_up().map(|()| cost.into())
    }

    fn finish(mut self) -> Result<Share> {
        let store = &mut self.filling.0;
        self.seen.flush(store);
        self.ghosts.flush(store);
        self.credits.flush(store);
        for (&key, (_, record)) in &self.counters {
            store.put(Table::Brain.key(key), record);
        }
        store.put(Table::Ledger.key(0), &self.ledger);
        self.filling.finish().map(|()| self.share)
    }
}

/// Makes one store on `disk` from several. `position` is how far all of them have read a stream.
pub fn join(
    mut wholes: Vec<Whole>,
    disk: Arc<dyn Disk>,
    keys: &Keys,
    settings: &MemorySettings,
    position: Option<(StreamId, Position)>,
) -> Result<()> {
    // Where they have the same record, the last one's stays.
    wholes.sort_by_key(|whole| whole.ledger.inputs);
    let ledgers = || wholes.iter().map(|whole| &whole.ledger);
    let oldest = ledgers().max_by_key(|ledger| ledger.clock.age());
    let mut ledger = oldest.map(Ledger::without_counts).unwrap_or_default();
    ledgers().for_each(|other| ledger.add_counts(other));
    ledger.newest = ledgers().map(|other| other.newest).max().unwrap_or_default();

    let mut parts = [Part::start(disk, keys, ledger)?];
    wholes.iter().try_for_each(|whole| whole.copy(&mut parts, &|_| 0))?;
    let [mut part] = parts;
    part.put(SETTINGS, &serde_json::to_string(settings).unwrap_or_default())?;
    if let Some((stream, position)) = position {
        let store = &mut part.filling.0;
        Positions::load(store, UNLIMITED)?.set(store, stream, position, part.ledger.inputs);
    }
    part.finish().map(drop)
}

impl Whole {
    /// Opens the store on `disk`. `placer` knows the brain's records.
    pub fn open(disk: Arc<dyn Disk>, keys: &Keys, placer: Placer) -> Result<Self> {
        let mut store = Store::open(disk, keys, DiskBudget::UNLIMITED)?;
        migration::run(&mut store)?;
        let ledger = store.get(Table::Ledger.key(0))?.unwrap_or_default();
        Ok(Self { store, ledger, placer })
    }

    /// How far it has read a stream.
    pub fn position(&self, stream: StreamId) -> Result<Option<Position>> {
        Ok(Positions::load(&self.store, UNLIMITED)?.get(stream))
    }

    /// A place in a shared log whose ids lie after all of this store's.
    pub fn first_free_input(&self) -> Result<u64> {
        let mut highest = self.ledger.newest.0;
        self.store.scan(Table::Brain, |key, bytes: Vec<u8>, _| {
            if let Belonging::Counter(last) = (self.placer)(key, &bytes) {
                highest = highest.max(last);
            }
        })?;
        // Each input so far needs a place behind it, by which its memory's recency is told.
        Ok(highest / IDS_PER_INPUT + 1 + self.ledger.inputs)
    }

    /// Makes a store on each disk, whose inputs will be numbered from the number beside it.
    /// `part_of` says which of them gets a scope.
    pub fn split(
        &self,
        disks: impl IntoIterator<Item = (Arc<dyn Disk>, u64)>,
        keys: &Keys,
        part_of: &dyn Fn(&str) -> usize,
    ) -> Result<Vec<Share>> {
        let start = |(disk, first_input)| {
            let mut ledger = self.ledger.without_counts();
            ledger.number_from(first_input);
            Part::start(disk, keys, ledger)
        };
        let mut parts = disks.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        parts[0].ledger.add_counts(&self.ledger);
        self.copy(&mut parts, part_of)?;
        parts.into_iter().map(Part::finish).collect()
    }

    fn copy(&self, parts: &mut [Part], part_of: &dyn Fn(&str) -> usize) -> Result<()> {
        let homes = self.copy_memories(parts, part_of)?;
        let home_of = |memory: MemoryId| homes.get(&memory).copied();
        self.each(Table::Alias, |key, pair: Pair| {
            parts[part_of(&pair.alias.scope)].put(Table::Alias.key(key), &pair).map(drop)
        })?;
        self.each(Table::Brain, |key, bytes: Vec<u8>| {
            let home = match (self.placer)(key, &bytes) {
                Belonging::Scope(scope) => Some(part_of(&scope)),
                Belonging::Memory(memory) => home_of(memory),
                Belonging::Counter(last) => {
                    for highest in parts.iter_mut().map(|it| it.counters.entry(key).or_default()) {
                        *highest = std::mem::take(highest).max((last, bytes.clone()));
                    }
                    None
                }
                Belonging::Nowhere => None,
            };
            home.map_or(Ok(()), |home| parts[home].put(Table::Brain.key(key), &bytes).map(drop))
        })?;
        for (identity, memory) in Seen::load(&self.store, UNLIMITED)?.portable() {
            parts[home_of(memory).unwrap_or(0)].seen.add(identity, Some(memory));
        }
        self.copy_lessons(parts)
    }

    /// Returns which part has each memory.
    fn copy_memories(
        &self,
        parts: &mut [Part],
        part_of: &dyn Fn(&str) -> usize,
    ) -> Result<HashMap<MemoryId, usize>> {
        let mut homes = HashMap::default();
        self.each(Table::Body, |id, body: Body| {
            let part = &mut parts[*homes.entry(MemoryId(id)).or_insert(part_of(&body.scope))];
            part.share.memories += 1;
            part.put(Table::Body.key(id), &body).map(|cost| part.share.bytes += cost)
        })?;
        self.each(Table::State, |id, mut state: State| {
            let Some(&home) = homes.get(&MemoryId(id)) else { return Ok(()) };
            let part = &mut parts[home];
            homes.extend(state.absorbed.iter().map(|&(absorbed, _)| (absorbed, home)));
            part.media.extend(state.media.iter().filter_map(|it| media::key_of(&it.sha256)));
            state.active = part.ledger.as_far_back(state.active, &self.ledger);
            part.put(Table::State.key(id), &state).map(|cost| part.share.bytes += cost)
        })?;
        self.each(Table::Vectors, |id, vectors: Vectors| {
            let Some(part) = homes.get(&MemoryId(id)).map(|&home| &mut parts[home]) else {
                return Ok(());
            };
            part.put(Table::Vectors.key(id), &vectors).map(|cost| part.share.bytes += cost)
        })?;
        self.each(Table::Media, |key, data: Vec<u8>| {
            parts.iter_mut().filter(|part| part.media.contains(&key)).try_for_each(|part| {
                part.put(Table::Media.key(key), &data).map(|cost| part.share.bytes += cost)
            })
        })?;
        Ok(homes)
    }

    fn copy_lessons(&self, parts: &mut [Part]) -> Result<()> {
        self.copy_to_all::<Source>(Table::Source, parts)?;
        self.copy_to_all::<Hazard>(Table::Hazard, parts)?;
        self.copy_to_all::<Centre>(Table::Centre, parts)?;
        let credits = Ring::<u64, CREDIT_CHUNK>::load(&self.store, Table::Credit, UNLIMITED)?;
        for part in parts.iter_mut() {
            credits.entries().iter().for_each(|&credit| part.credits.push(credit, |_, _| {}));
        }
        // A ghost has no scope, and is to be listed once.
        let Part { ghosts, ledger, .. } = &mut parts[0];
        for ghost in
            Ring::<Ghost, GHOST_CHUNK>::load(&self.store, Table::Ghost, UNLIMITED)?.entries()
        {
            let active = ledger.as_far_back(ghost.active, &self.ledger);
            ghosts.push(Ghost { active, ..ghost.clone() }, |_, _| {});
        }
        Ok(())
    }

    fn copy_to_all<T: Serialize + DeserializeOwned>(
        &self,
        table: Table,
        parts: &mut [Part],
    ) -> Result<()> {
        self.each(table, |id, record: T| {
            parts.iter_mut().try_for_each(|part| part.put(table.key(id), &record).map(drop))
        })
    }

    /// Visits a table's records until a visit fails.
    fn each<T: DeserializeOwned>(
        &self,
        table: Table,
        mut visit: impl FnMut(u64, T) -> Result<()>,
    ) -> Result<()> {
        let mut visited = Ok(());
        self.store.scan(table, |id, record, _| {
            if visited.is_ok() {
                visited = visit(id, record);
            }
        })?;
        visited
    }
}
