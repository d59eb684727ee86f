//! Rebuilds every index from the store, which is their one source of truth.
//!
//! Memories are read and tokenised on every core, and indexed in the order of their ids. So every
//! list grows at its end, which is also its newest part.

use deja_model::{Evaluation, Kind, MemoryId};
use deja_store::{Store, StoreError, Table};
use rayon::prelude::*;

use super::{Catalog, Entry, missing};
use crate::index::{Bag, Effort};
use crate::novelty::{Line, Templates};
use crate::record::{Body, State, Vectors};

/// The memories that one thread reads at a time.
const RUN: usize = 1024;
/// More threads would only wait for the one that indexes.
const MAX_READERS: usize = 4;

/// What the indexes need of one stored memory.
#[derive(Default)]
struct Stored {
    entry: Entry,
    /// Without its title and text, which may be large.
    body: Body,
    bag: Bag,
    /// Only for the latest events, which new ones are aligned with.
    line: Option<Line>,
    state: State,
    vectors: Option<Vectors>,
}

fn read(store: &Store, ids: &[u64], aligned_from: u64) -> Result<Vec<Stored>, StoreError> {
    let mut all = Vec::from_iter(ids.iter().map(|_| Stored::default()));
    store.get_many(Table::Body, ids, |index, body: Body, bytes| {
        let stored = &mut all[index];
        stored.entry.id = MemoryId(ids[index]);
        stored.entry.describe_body(&body, bytes);
        stored.bag = Bag::of(&body.title, &body.text);
        if body.kind == Kind::Event && !body.is_gist && ids[index] >= aligned_from {
            stored.line = Line::of(&body.to_input());
        }
        stored.body = Body { title: String::new(), text: String::new(), ..body };
    })?;
    if let Some(index) = all.iter().position(|stored| !stored.entry.is_held()) {
        return Err(missing(MemoryId(ids[index])));
    }
    store.get_many(Table::State, ids, |index, state, _| {
        all[index].entry.describe_state(&state);
        all[index].state = state;
    })?;
    store.get_many(Table::Vectors, ids, |index, vectors, bytes| {
        all[index].entry.describe_vectors(bytes);
        all[index].vectors = Some(vectors);
    })?;
    Ok(all)
}

impl Catalog {
    pub(crate) fn load(
        store: &Store,
        dimensions: usize,
        embedder: u32,
        effort: Effort,
    ) -> Result<Self, StoreError> {
        let mut ids = Vec::new();
        store.scan(Table::State, |id, (): (), _| ids.push(id))?;
        ids.sort();
        let aligned_from =
            ids.get(ids.len().saturating_sub(Templates::ALIGNED)).map_or(0, |&id| id);

        let mut catalog = Self::new(dimensions, embedder, effort);
        // Room that is not written takes no RAM, and the next memory would otherwise copy them all.
        catalog.entries.reserve(2 * ids.len());
        catalog.by_id.reserve(ids.len());
        catalog.by_input.reserve(ids.len());
        let mut waiting: Vec<Vec<Stored>> = Vec::new();
        for window in ids.chunks(RUN * rayon::current_num_threads().min(MAX_READERS)) {
            let runs = window.par_chunks(RUN).map(|run| read(store, run, aligned_from));
            let adopt = || waiting.into_iter().flatten().for_each(|stored| catalog.adopt(stored));
            let ((), next) = rayon::join(adopt, || runs.collect::<Result<_, _>>());
            waiting = next?;
        }
        waiting.into_iter().flatten().for_each(|stored| catalog.adopt(stored));
        catalog.words.shrink_to_fit();
        Ok(catalog)
    }

    fn adopt(&mut self, Stored { entry, body, bag, line, state, vectors }: Stored) {
        let id = entry.id;
        let slot = self.take_slot(id);
        self.usage.count(&entry, 1);
        self.entries[slot.index()] = Entry { neighbours: [slot.0; 2], ..entry };
        self.index_body(slot, &body, &bag);
        self.index_state(slot, &state);
        if let Some(line) = line {
            self.templates.add_line(line, id);
        }
        if state.evaluation == Evaluation::Pending {
            self.pending.push_back((id, state.born));
        }
        let vectors = vectors.filter(|vectors| vectors.embedder == self.embedder);
        if vectors.as_ref().is_none_or(|vectors| vectors.later.is_none()) {
            self.backlog.push_back(id);
        }
        if let Some(vectors) = vectors {
            self.index_vectors(slot, &vectors);
        }
    }
}
