//! The memory as one state machine: its parts, how it opens, and how it commits.

mod backlog;
mod batch;
mod edit;
mod erase;
mod events;
mod facts;
mod fixes;
mod inspect;
mod listing;
mod observe;
mod profile;
mod queries;
mod repeats;
mod review;
mod shelf;
mod succession;

use std::sync::Arc;
use std::task::Poll;

use deja_model::{Input, MemoryId, Position, StreamId, Timestamp, stable_hash};
use foldhash::HashMap;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

pub use batch::{Batch, Cue, Logged, Observe, Observed, Pause, Perception, Sighting};
pub use edit::{Edit, EditError};
use erase::Scrub;
pub use erase::{Erased, Selection};
pub use listing::Listing;
pub(crate) use observe::{Halt, Turn};
use shelf::Shelf;

use crate::catalog::{Catalog, Class, Slot};
use crate::clock::{Age, Clock};
use crate::compaction::Victim;
use crate::embedder::{Embedder, Lane, Vector, passages};
use crate::evaluator::Evaluator;
use crate::lexicon::Lexicon;
use crate::migration;
use crate::record::{Body, Life};
use crate::retrieval::{Bag, Centre, Matches};
use crate::seen::Seen;
use crate::settings::{Capacities, MemorySettings};
use crate::sources::Sources;
use crate::storage::{CommitId, Disk, DiskBudget, Key, Keys, Snapshot, Store, StoreError, Table};
use crate::strength::{Moment, Strength};

/// Queries that may wait for some other input's commit before they get their own.
const MAX_UNCOMMITTED_QUERIES: usize = 32;
/// A second or two of embedding: what a person at a terminal will wait.
const VISIT_PATIENCE: usize = 32;
const SETTINGS: Key = Table::Ledger.key(1);

/// The counters of the whole memory, written with every commit.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The last id that was given out.
    pub(crate) newest: MemoryId,
    /// Whether ids come from places in a shared log, and so lie far apart.
    is_logged: bool,
    /// Whether the files may still hold something that was deleted.
    needs_scrub: bool,
    pub(crate) clock: Clock,
    /// Events and facts taken in.
    pub(crate) inputs: u64,
    pub(crate) forgotten: u64,
    /// The inputs and the age at the last tick.
    pub(crate) last_tick: (u64, Age),
    pub(crate) last_review: Age,
    /// The name and fingerprint of the model that makes the vectors.
    embedder: (String, u32),
}

/// Everything that deja remembers, over one data directory.
///
/// A change is in RAM at once, so the next input sees it, but must not be shown to anyone before
/// [`commit`](Self::commit) returns. After any [`StoreError`], drop the value and open it again.
pub struct Memory {
    pub(crate) settings: MemorySettings,
    pub(crate) capacities: Capacities,
    pub(crate) store: Store,
    pub(crate) embedder: Embedder,
    pub(crate) ledger: Ledger,
    pub(crate) catalog: Catalog,
    pub(crate) centre: Centre,
    pub(crate) lexicon: Lexicon,
    pub(crate) sources: Sources,
    pub(crate) seen: Seen,
    pub(crate) evaluator: Evaluator,
    shelf: Shelf,
    scrub: Scrub,
    erased: Erased,
    /// The result of the last search by words.
    pub(crate) matches: Matches,
    pub(crate) victims: Vec<Victim>,
    /// Pairs for the next tick to look at, the older first.
    pub(crate) near_duplicates: Vec<(MemoryId, MemoryId)>,
    /// The latest turn of each conversation or log.
    latest_turns: HashMap<u64, (MemoryId, Timestamp)>,
    /// How much of the byte budget is given up because records pack worse than was reckoned.
    pub(crate) squeeze_percent: u8,
    /// Whether something has changed that an answer must not get ahead of.
    pub(crate) must_commit: bool,
    /// How many more memories of the backlog a query on the input's clock will wait for.
    patience: usize,
}

impl Memory {
    /// Opens or creates the memory on `disk`, recovering from a crash if there was one.
    pub fn open(
        disk: Arc<dyn Disk>,
        keys: &Keys,
        settings: MemorySettings,
        embedder: Embedder,
    ) -> Result<Self, StoreError> {
        let mut store = Store::open(disk, keys, DiskBudget(settings.max_bytes.0))?;
        let recorded = serde_json::to_string(&settings).unwrap_or_default();
        let is_changed = store.get::<String>(SETTINGS)?.as_ref() != Some(&recorded);
        if is_changed {
            store.put(SETTINGS, &recorded);
        }
        let mut memory = Self::load(store, settings, embedder)?;
        let pins = memory.catalog.usage.by_class[Class::Pinned as usize];
        if !memory.fits(pins, 90, 1) {
            return Err(StoreError::Pinned(pins.items));
        }
        memory.must_commit = is_changed;
        memory.adopt_embedder();
        // The budget may be smaller than when the store was written.
        memory.hold_budget()?;
        memory.commit()?;
        if memory.store.is_overfull() {
            memory.store.repack()?;
        }
        Ok(memory)
    }

    /// Opens a stopped daemon's memory under the settings that it last ran with, so that a look at
    /// it forgets nothing. If it ran with another embedder, the inner error names that one.
    pub fn visit(
        disk: Arc<dyn Disk>,
        keys: &Keys,
        embedder: Embedder,
    ) -> Result<Result<Self, String>, StoreError> {
        let mut store = Store::open(disk, keys, DiskBudget(DiskBudget::MIN_BYTES))?;
        let recorded =
            store.get::<String>(SETTINGS)?.and_then(|json| serde_json::from_str(&json).ok());
        let settings: MemorySettings = recorded.unwrap_or_default();
        store.set_budget(DiskBudget(settings.max_bytes.0));
        let memory = Self { patience: VISIT_PATIENCE, ..Self::load(store, settings, embedder)? };
        let (name, fingerprint) = memory.ledger.embedder.clone();
        Ok(if name.is_empty() || fingerprint == memory.embedder.fingerprint() {
            Ok(memory)
        } else {
            Err(name)
        })
    }

    fn load(
        mut store: Store,
        settings: MemorySettings,
        embedder: Embedder,
    ) -> Result<Self, StoreError> {
        migration::run(&mut store)?;
        let capacities = Capacities::of(&settings);
        let ledger: Ledger = store.get(Table::Ledger.key(0))?.unwrap_or_default();
        Ok(Self {
            scrub: if ledger.needs_scrub { Scrub::Due(Timestamp::default()) } else { Scrub::Done },
            erased: Erased::default(),
            ledger,
            catalog: Catalog::load(
                &store,
                embedder.dimensions(),
                embedder.fingerprint(),
                settings.effort(),
            )?,
            centre: store.get(Table::Centre.key(0))?.unwrap_or_default(),
            lexicon: Lexicon::load(&store, capacities.aliases)?,
            sources: Sources::load(&store, capacities.sources)?,
            seen: Seen::load(&store, capacities.seen)?,
            evaluator: Evaluator::load(&store, &capacities, embedder.dimensions())?,
            shelf: Shelf::load(&store)?,
            matches: Matches::default(),
            victims: Vec::new(),
            near_duplicates: Vec::new(),
            latest_turns: HashMap::default(),
            squeeze_percent: 0,
            must_commit: false,
            patience: usize::MAX,
            settings,
            capacities,
            store,
            embedder,
        })
    }

    /// Records which model makes the vectors. Those of another are made anew from the backlog.
    fn adopt_embedder(&mut self) {
        let current = (self.embedder.name().to_owned(), self.embedder.fingerprint());
        if self.ledger.embedder.1 != current.1 {
            if self.catalog.len() > 0 {
                let (from, to, memories) =
                    (&self.ledger.embedder.0, &current.0, self.catalog.len());
                tracing::info!(
                    from,
                    to,
                    memories,
                    "the embedder changed; embedding again in the background"
                );
            }
            self.centre = Centre::default();
            self.store.delete(Table::Centre.key(0));
            self.evaluator.hazard.change_embedder(self.embedder.dimensions());
            self.evaluator.hazard_changed = true;
            self.must_commit = true;
        }
        self.ledger.embedder = current;
    }

    /// The id that the next [`commit`](Self::commit) will make durable, or the last one if it will
    /// have nothing to write.
    pub fn next_commit(&self) -> CommitId {
        self.store.committed() + u64::from(self.has_changes())
    }

    /// The last commit that is durable.
    pub fn committed(&self) -> CommitId {
        self.store.committed()
    }

    fn has_changes(&self) -> bool {
        self.must_commit || self.seen.unflushed() >= MAX_UNCOMMITTED_QUERIES
    }

    /// Whether so much has changed that the next input must wait for a commit.
    fn is_commit_due(&self) -> bool {
        let bytes = self.store.uncommitted_bytes()
            + self.catalog.unflushed_bytes()
            + 24 * self.seen.unflushed();
        bytes >= DiskBudget(self.settings.max_bytes.0).group() && self.must_commit
    }

    /// Makes every change durable, with one write and one sync.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        if !self.has_changes() {
            self.store.reap_checkpoint(false)?;
            return self.scrub_if_due();
        }
        self.catalog.flush(&mut self.store);
        self.sources.flush(&mut self.store);
        self.seen.flush(&mut self.store);
        self.evaluator.flush(&mut self.store);
        self.store.put(Table::Ledger.key(0), &self.ledger);
        metrics::counter!("deja_wal_bytes_total").increment(self.store.uncommitted_bytes() as u64);
        crate::timed("commit", || self.store.commit())?;
        self.must_commit = false;
        if self.store.take_overfull_checkpoint() {
            self.squeeze_percent = (self.squeeze_percent + 5).min(60);
        }
        self.scrub_if_due()
    }

    /// Commits and checkpoints, so that the next start has nothing to replay.
    pub fn close(&mut self) -> Result<(), StoreError> {
        self.must_commit |= self.seen.unflushed() > 0;
        self.commit()?;
        if self.ledger.needs_scrub {
            self.store.repack()?;
            (self.scrub, self.ledger.needs_scrub, self.must_commit) = (Scrub::Done, false, true);
            self.commit()?;
        }
        self.store.close()
    }

    /// Every record as of the last commit. Call it when all is committed.
    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        self.store.snapshot()
    }

    /// The free disk space that writing needs.
    pub fn headroom(&self) -> u64 {
        self.store.headroom()
    }

    /// Goes on with the ids that belong to this place in a shared log.
    pub fn number_from(&mut self, input: u64) {
        self.ledger.newest = self.ledger.newest.max(MemoryId(input * Logged::IDS_PER_INPUT));
        self.ledger.is_logged = true;
    }

    /// How far this stream had been read when its last input was taken in.
    pub fn position(&self, stream: StreamId) -> Option<Position> {
        self.shelf.position(stream)
    }

    pub(crate) fn newest_id(&self) -> MemoryId {
        self.ledger.newest
    }

    /// How many memories came between two ids; with a shared log, how many inputs.
    pub(crate) fn distance(&self, earlier: MemoryId, later: MemoryId) -> f32 {
        let ids = later.0.saturating_sub(earlier.0);
        (if self.ledger.is_logged { ids / Logged::IDS_PER_INPUT } else { ids }) as f32
    }

    fn next_id(&self) -> MemoryId {
        MemoryId(self.ledger.newest.0 + 1)
    }

    /// The time on the memory's clock.
    pub fn now(&self) -> Timestamp {
        self.ledger.clock.now().unwrap_or_default()
    }

    pub(crate) fn moment(&self) -> Moment {
        Moment { age: self.ledger.clock.age(), half_life: self.settings.half_life.0 }
    }

    /// Chance that depends only on the seed and on what has been taken in, so none needs storing.
    pub(crate) fn rng(&self, occasion: u64) -> Xoshiro256PlusPlus {
        let state = self.ledger.inputs.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ occasion;
        Xoshiro256PlusPlus::seed_from_u64(state ^ self.settings.seed.rotate_left(32))
    }

    /// The vector of an input, or the reason to stop and wait for it.
    pub(crate) fn vector(&self, title: &str, text: &str, lane: Lane) -> Result<Vector, Halt> {
        match self.embedder.poll_lead(title, text, lane) {
            Poll::Ready(result) => result.map_err(|error| Halt::Refuse(error.to_string())),
            Poll::Pending => Err(Halt::Pause(Pause::Vector)),
        }
    }

    /// An input's vector, unless the model cannot read its script. All such texts look alike to it.
    pub(crate) fn if_readable(&self, input: &Input, vector: Option<&Vector>) -> Option<Vector> {
        vector.filter(|_| self.embedder.vocabulary().can_read(input.headline())).cloned()
    }

    pub(crate) fn new_life(&self, body: &Body, time: Timestamp) -> Life {
        let mut life = Life::default();
        (life.count, life.first, life.last) = (1, time, time);
        (life.born, life.active) = (self.moment().age, self.next_id());
        life.strength = Strength::fresh(body.severity, self.moment());
        life.events.extend(Some(body.origin.clone()).filter(|origin| !origin.is_empty()));
        life
    }

    /// The one way in for a new memory. It opens that memory's pending evaluation.
    pub(crate) fn store_memory(
        &mut self,
        body: Body,
        life: Life,
        bag: &Bag,
        vector: Option<Vector>,
    ) -> Slot {
        let id = self.next_id();
        self.ledger.newest = id;
        let has_later = !body.kind.is_derived() && passages::has_later(&body.title, &body.text);
        if has_later || vector.is_none() {
            self.catalog.backlog.push_back(id);
        }
        if !body.kind.is_derived() {
            for text in [&body.title, &body.text] {
                self.lexicon.read(&mut self.store, &body.scope, text, id);
            }
        }
        let slot = self.catalog.insert(&mut self.store, id, body, life, bag);
        if let Some(vector) = vector {
            self.add_to_centre(&vector);
            self.catalog.set_vectors(&mut self.store, slot, vector, (!has_later).then(Vec::new));
        }
        slot
    }

    fn add_to_centre(&mut self, vector: &Vector) {
        if self.centre.add(vector) {
            self.store.put(Table::Centre.key(0), &self.centre);
        }
    }

    /// Notes the next memory as the latest turn of its conversation, and returns the turn before.
    fn take_turn(&mut self, input: &Input, time: Timestamp) -> Option<MemoryId> {
        /// After a longer pause, a turn starts a new conversation.
        const PAUSE_SECONDS: u64 = 300;
        const MAX_CONVERSATIONS: usize = 16_384;
        if self.latest_turns.len() == MAX_CONVERSATIONS {
            self.latest_turns.clear();
        }
        let conversation = stable_hash([&*input.scope, &input.source, &input.subject]);
        let (before, at) = self.latest_turns.insert(conversation, (self.next_id(), time))?;
        (time.since(at).max(at.since(time)).as_secs() <= PAUSE_SECONDS).then_some(before)
    }
}
