//! The memory as one state machine. It routes each message through the parts, which own their
//! state and know nothing of it, and stages what they change for the one commit.

/// What judging a memory's worth reads, borrowed apart from the parts that do the judging.
macro_rules! population {
    ($memory:ident) => {
        crate::evaluator::Population {
            catalog: &$memory.catalog,
            sources: &$memory.sources,
            ledger: &$memory.ledger,
            settings: &$memory.settings,
        }
    };
}

mod backlog;
mod batch;
mod commit;
mod credit;
mod edit;
mod erase;
mod events;
mod facts;
mod feedback;
mod fixes;
mod forgetting;
mod inspect;
mod lessons;
mod listing;
mod merging;
mod observe;
mod profile;
mod queries;
mod repeats;
mod review;
mod routing;
mod succession;
mod summaries;
#[cfg(test)]
mod tests;
mod upkeep;

use std::sync::Arc;
use std::task::Poll;

use deja_embed::{Embedder, Priority, Vector, passages};
use deja_model::{Input, MemoryId, Timestamp};
use deja_store::{Disk, DiskBudget, Key, Keys, Store, StoreError, Table};

pub use batch::{Batch, Heard, Logged, Observe, Observed, Pause, Perception, Sighting};
pub use commit::{BrainRecords, Recovered};
use edit::EditError;
pub use edit::{Edit, Rejection};
use erase::Scrub;
pub use erase::{Erased, Selection};
use feedback::Named;
pub use listing::{Listing, Order};
use observe::{Halt, Incoming};
pub use profile::Profile;
pub use summaries::Episode;
pub use upkeep::Upkeep;

use crate::catalog::{Catalog, Class, Slot};
use crate::compaction::Compaction;
use crate::conversations::Conversations;
use crate::evaluator::Evaluator;
use crate::index::{Bag, Matches};
use crate::ledger::Ledger;
use crate::lexicon::Lexicon;
use crate::migration;
use crate::positions::Positions;
use crate::recall::{Centre, Recall};
use crate::record::{Body, State};
use crate::seen::Seen;
use crate::settings::{Capacities, MemorySettings};
use crate::sources::Sources;
use crate::strength::{Moment, Strength};

/// Past this percentage of the budget, pins leave a store no room to work in.
const MAX_PINNED_PERCENT: i64 = 90;
/// The backlog memories that a one-off command embeds before it answers: a second or two.
const ONE_OFF_BACKLOG: usize = 32;
pub(crate) const SETTINGS: Key = Table::Ledger.key(1);

/// Everything that deja remembers, over one data directory.
///
/// A change is in RAM at once, so the next input sees it, but must not be shown to anyone before
/// it is committed. After any [`StoreError`], drop the value and open it again.
pub struct Memory {
    settings: MemorySettings,
    store: Store,
    embedder: Embedder,
    ledger: Ledger,
    catalog: Catalog,
    centre: Centre,
    lexicon: Lexicon,
    sources: Sources,
    seen: Seen,
    positions: Positions,
    conversations: Conversations,
    evaluator: Evaluator,
    compaction: Compaction,
    scrub: Scrub,
    erased: Erased,
    matches: Matches,
    /// Pairs for the next tick to look at, the older first.
    near_duplicates: Vec<(MemoryId, MemoryId)>,
    /// Whether a message has come that changes more than queries do.
    is_commit_required: bool,
    /// How many more memories of the backlog a query on the input's clock will wait for.
    backlog_limit: usize,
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
        if store.get::<String>(SETTINGS)?.as_ref() != Some(&recorded) {
            store.put(SETTINGS, &recorded);
        }
        let mut memory = Self::load(store, settings, embedder)?;
        let pins = memory.catalog.usage.by_class[Class::Pinned as usize];
        if !memory.compaction.fits(pins, MAX_PINNED_PERCENT, 1) {
            return Err(StoreError::Pinned(pins.items));
        }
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
    pub fn open_as_last_run(
        disk: Arc<dyn Disk>,
        keys: &Keys,
        embedder: Embedder,
    ) -> Result<Result<Self, String>, StoreError> {
        let mut store = Store::open(disk, keys, DiskBudget(DiskBudget::MIN_BYTES))?;
        let recorded = store.get::<String>(SETTINGS)?;
        let settings = recorded.and_then(|json| migration::settings(&json)).unwrap_or_default();
        store.set_budget(DiskBudget(settings.max_bytes.0));
        let memory =
            Self { backlog_limit: ONE_OFF_BACKLOG, ..Self::load(store, settings, embedder)? };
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
            positions: Positions::load(&store, capacities.positions)?,
            matches: Matches::default(),
            compaction: Compaction::new(&settings, capacities.memory_bytes),
            near_duplicates: Vec::new(),
            conversations: Conversations::default(),
            is_commit_required: false,
            backlog_limit: usize::MAX,
            settings,
            store,
            embedder,
        })
    }

    /// Records which model makes the vectors. Those of another are made anew from the backlog.
    fn adopt_embedder(&mut self) {
        let current = (self.embedder.name().to_owned(), self.embedder.fingerprint());
        if self.ledger.embedder.1 != current.1 {
            if self.catalog.len() > 0 {
                let from = &self.ledger.embedder.0;
                let to = &current.0;
                let memories = self.catalog.len();
                tracing::info!(
                    from,
                    to,
                    memories,
                    "the embedder changed; embedding again in the background"
                );
            }
            self.centre = Centre::default();
            self.store.delete(Table::Centre.key(0));
            self.evaluator.hazard_mut().change_embedder(self.embedder.dimensions());
        }
        self.ledger.embedder = current;
    }

    fn recall(&mut self) -> Recall<'_> {
        let Self {
            catalog,
            matches,
            store,
            embedder,
            centre,
            lexicon,
            sources,
            ledger,
            settings,
            ..
        } = self;
        Recall { catalog, matches, store, embedder, centre, lexicon, sources, ledger, settings }
    }

    fn newest_id(&self) -> MemoryId {
        self.ledger.newest
    }

    fn next_id(&self) -> MemoryId {
        MemoryId(self.ledger.newest.0 + 1)
    }

    fn now(&self) -> Timestamp {
        self.ledger.now()
    }

    fn moment(&self) -> Moment {
        self.ledger.moment(&self.settings)
    }

    /// The vector of an input, or the reason to stop and wait for it.
    fn vector(&self, title: &str, text: &str, priority: Priority) -> Result<Vector, Halt> {
        match self.embedder.poll_lead(title, text, priority) {
            Poll::Ready(result) => result.map_err(|error| Halt::Refuse(error.to_string())),
            Poll::Pending => Err(Halt::Pause(Pause::Vector)),
        }
    }

    /// An input's vector, unless the model cannot read its script. All such texts look alike to it.
    fn if_readable(&self, input: &Input, vector: Option<&Vector>) -> Option<Vector> {
        vector.filter(|_| self.embedder.vocabulary().can_read(input.headline())).cloned()
    }

    fn new_state(&self, body: &Body, time: Timestamp) -> State {
        let mut state = State::default();
        (state.count, state.first, state.last) = (1, time, time);
        (state.born, state.active) = (self.moment().age, self.next_id());
        state.strength = Strength::fresh(body.severity, self.moment());
        state.events.extend(Some(body.origin.clone()).filter(|origin| !origin.is_empty()));
        state
    }

    /// The one way in for a new memory. It opens that memory's pending evaluation.
    fn store_memory(
        &mut self,
        body: Body,
        state: State,
        bag: &Bag,
        vector: Option<Vector>,
    ) -> Slot {
        let id = self.next_id();
        self.ledger.newest = id;
        let has_later = !body.kind.is_derived() && passages::has_later(&body.title, &body.text);
        if has_later || vector.is_none() {
            self.catalog.defer(id, body.severity);
        }
        if !body.kind.is_derived() {
            for text in [&body.title, &body.text] {
                self.lexicon.read(&mut self.store, &body.scope, text, id);
            }
        }
        let slot = self.catalog.insert(&mut self.store, id, body, state, bag);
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
}
