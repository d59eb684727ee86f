//! The memories that are held, and every index over them. A memory enters and leaves all together.

mod entry;
mod load;
pub(crate) mod media;
mod removal;
mod usage;
mod vectors;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use deja_model::{
    Evaluation, Excerpt, Kind, LinkKind, Media, MemoryId, Name, Recalled, Severity, filled,
    stable_hash,
};
use foldhash::HashMap;
use serde::de::DeserializeOwned;

pub(crate) use crate::index::{ScopeId, Slot};
pub(crate) use entry::{Class, Entry, attribute_bits, bits_of};
pub(crate) use usage::{Amount, Usage};

use crate::clock::Age;
use crate::facts::{Handle, Succession, Successor};
use crate::index::{Bag, Effort, HOT_ROWS, Rows, WordIndex};
use crate::novelty::{self, Templates};
use crate::provenance::{Arrival, labels_of};
use crate::record::{Body, State, Vectors};
use crate::seen::name_hash;
use crate::{Lru, lru_of};
use deja_store::{Store, StoreError, Table};

/// How many memories stay decoded in RAM between commits.
const MAX_OPEN: usize = 4096;
const USUAL_STATE_BYTES: usize = 512;
/// How many of a fact's predecessors an answer names.
const PREDECESSORS_SHOWN: usize = 10;

/// A memory in use: its state, and what every answer shows of its body.
pub(crate) struct Open {
    pub(crate) state: State,
    pub(crate) headline: Arc<str>,
    pub(crate) source: Name,
    pub(crate) severity: Severity,
    pub(crate) shape: u64,
    /// The input ids under which it was indexed before it changed; missing while unchanged.
    indexed_events: Option<Vec<u64>>,
}

impl Open {
    fn read(store: &Store, id: MemoryId) -> Result<Self, StoreError> {
        Ok(Self::new(&part_of(store, Table::Body, id)?, part_of(store, Table::State, id)?))
    }

    fn new(body: &Body, state: State) -> Self {
        Self {
            state,
            headline: body.headline(),
            source: body.source.clone(),
            severity: body.severity,
            shape: body.shape,
            indexed_events: None,
        }
    }
}

/// The memories of one scope. Slots that were emptied stay listed until the next sweep.
#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) name: Name,
    /// How many of the members are held.
    pub(crate) held: usize,
    /// The oldest first.
    pub(crate) members: Vec<u32>,
    /// Rows of [`Catalog::passages`].
    pub(crate) passages: Vec<u32>,
}

pub(crate) struct Catalog {
    pub(crate) entries: Vec<Entry>,
    pub(crate) scopes: HashMap<ScopeId, Scope>,
    pub(crate) words: WordIndex,
    /// A row for each slot.
    pub(crate) vectors: Rows,
    /// A row for each later passage of a long text, and the memory that it is from.
    pub(crate) passages: Rows,
    pub(crate) passage_owners: Vec<MemoryId>,
    pub(crate) templates: Templates,
    pub(crate) succession: Succession,
    /// What each episode or summary was made from.
    pub(crate) evidence: HashMap<Slot, Box<[MemoryId]>>,
    /// Stores that await their evaluation, the oldest first. Some may have had it since.
    pub(crate) pending: VecDeque<(MemoryId, Age)>,
    /// Memories that lack some of their vectors.
    pub(crate) backlog: VecDeque<MemoryId>,
    /// Drafts, and memories that an agent has proposed to forget.
    pub(crate) to_review: BTreeSet<MemoryId>,
    /// The second of those two.
    pub(crate) proposed: BTreeSet<MemoryId>,
    pub(crate) usage: Usage,
    pub(crate) blobs: media::Blobs,
    embedder: u32,
    /// Also the ids of memories that were merged into another.
    by_id: HashMap<MemoryId, Slot>,
    /// The ids of each memory's first and latest inputs, which outlive the recent inputs.
    by_input: HashMap<u64, Slot>,
    /// Unbounded between two [trims](Self::trim), since what has changed must stay.
    open: Lru<Slot, Open>,
    changed: Vec<Slot>,
    /// Emptied slots that the indexes still mention.
    unswept: Vec<(ScopeId, Slot)>,
    free_slots: Vec<Slot>,
    free_passages: Vec<u32>,
}

fn input_key(id: &str) -> u64 {
    stable_hash([id])
}

fn part_of<T: DeserializeOwned>(
    store: &Store,
    table: Table,
    id: MemoryId,
) -> Result<T, StoreError> {
    store.get(table.key(id.0))?.ok_or_else(|| missing(id))
}

fn missing(id: MemoryId) -> StoreError {
    let (place, problem) = (format!("memory {id}"), "a part of it is missing".to_owned());
    StoreError::Damaged { path: "the store".into(), place, problem }
}

impl Catalog {
    fn new(dimensions: usize, embedder: u32, effort: Effort) -> Self {
        let hot_rows = if effort == Effort::Bounded { HOT_ROWS } else { usize::MAX };
        Self {
            entries: Vec::new(),
            scopes: HashMap::default(),
            words: WordIndex::default(),
            vectors: Rows::new(dimensions, hot_rows),
            passages: Rows::new(dimensions, hot_rows),
            passage_owners: Vec::new(),
            templates: Templates::default(),
            succession: Succession::default(),
            evidence: HashMap::default(),
            pending: VecDeque::new(),
            backlog: VecDeque::new(),
            to_review: BTreeSet::new(),
            proposed: BTreeSet::new(),
            usage: Usage::default(),
            blobs: media::Blobs::default(),
            embedder,
            by_id: HashMap::default(),
            by_input: HashMap::default(),
            open: lru_of(usize::MAX),
            changed: Vec::new(),
            unswept: Vec::new(),
            free_slots: Vec::new(),
            free_passages: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.usage.total.items as usize
    }

    /// Where the memory with this id is, or the one that it was merged into.
    pub(crate) fn slot(&self, id: MemoryId) -> Option<Slot> {
        self.by_id.get(&id).copied()
    }

    /// The same or, if it is a fact that was replaced, its current value.
    pub(crate) fn current(&self, id: MemoryId) -> Option<Slot> {
        let replacements = self.succession.later(id).take_while(|later| later.is_certain);
        self.slot(replacements.last().map_or(id, |later| later.by))
    }

    pub(crate) fn slot_of_input(&self, id: &str) -> Option<Slot> {
        self.by_input.get(&input_key(id)).copied().filter(|&slot| self[slot].is_held())
    }

    /// The memories of a scope, the oldest first.
    pub(crate) fn members(&self, scope: ScopeId) -> impl Iterator<Item = Slot> {
        let rows = self.scopes.get(&scope).into_iter().flat_map(|scope| &scope.members);
        rows.map(|&row| Slot(row)).filter(|&slot| self[slot].is_held())
    }

    pub(crate) fn holds_scope(&self, scope: ScopeId) -> bool {
        self.scopes.get(&scope).is_some_and(|scope| scope.held > 0)
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        let all = self.entries.iter().enumerate();
        all.filter(|(_, entry)| entry.is_held()).map(|(index, entry)| (Slot::new(index), entry))
    }

    /// The turn before (`side` 0) or after (1) a memory.
    pub(crate) fn neighbour(&self, slot: Slot, side: usize) -> Option<Slot> {
        Some(Slot(self[slot].neighbours[side])).filter(|&other| other != slot)
    }

    fn take_slot(&mut self, id: MemoryId) -> Slot {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            Slot::new(self.entries.len() - 1)
        });
        self.entries[slot.index()] = Entry { id, neighbours: [slot.0; 2], ..Entry::default() };
        self.vectors.set(slot.index(), None);
        self.by_id.insert(id, slot);
        slot
    }

    /// Adds a memory, which still needs [its vectors](Self::set_vectors).
    pub(crate) fn insert(
        &mut self,
        store: &mut Store,
        id: MemoryId,
        mut body: Body,
        state: State,
        bag: &Bag,
    ) -> Slot {
        let slot = self.take_slot(id);
        body.title_rarity = self.words.title_rarity(ScopeId::of(&body.scope), bag);
        let entry = &mut self.entries[slot.index()];
        entry.describe_body(&body, store.put(Table::Body.key(id.0), &body));
        entry.describe_state(&state);
        self.usage.count(entry, 1);
        self.index_body(slot, &body, bag);
        self.index_state(slot, &state);
        if state.evaluation == Evaluation::Pending
            && self.pending.back().is_none_or(|(last, _)| *last < id)
        {
            self.pending.push_back((id, state.born));
        }
        self.open.put(slot, Open { indexed_events: Some(Vec::new()), ..Open::new(&body, state) });
        self.changed.push(slot);
        slot
    }

    fn index_body(&mut self, slot: Slot, body: &Body, bag: &Bag) {
        let Entry { id, scope, .. } = self[slot];
        let named = || Scope { name: body.scope.clone(), ..Scope::default() };
        let own = self.scopes.entry(scope).or_insert_with(named);
        own.members.push(slot.0);
        own.held += 1;
        if body.kind == Kind::Fact {
            self.succession.hold(Handle::id(scope, &body.source, &body.origin), id);
        }
        self.words.add(scope, slot, bag);
        if body.shape != 0 {
            self.templates.add_shape(body.shape, id);
        }
        if !body.origin.is_empty() {
            self.index_input(input_key(&body.origin), slot);
        }
        if let Some(before) =
            body.follows.and_then(|id| self.slot(id).filter(|&slot| self[slot].id == id))
        {
            self.entries[slot.index()].neighbours[0] = before.0;
            self.entries[before.index()].neighbours[1] = slot.0;
        }
    }

    fn index_state(&mut self, slot: Slot, state: &State) {
        state.events.iter().for_each(|event| self.index_input(input_key(event), slot));
        state.fixes.iter().for_each(|note| self.index_fix(slot, &note.text));
        let Entry { id, scope, .. } = self[slot];
        self.to_review.extend(state.awaits_review().then_some(id));
        self.proposed.extend(state.is_proposed().then_some(id));
        if state.successor.is_some() {
            self.succession.set(id, state.successor);
        }
        state.key.iter().for_each(|key| self.succession.hold(Handle::key(scope, key), id));
        if state.links.targets(LinkKind::Evidence).next().is_some() {
            self.evidence.insert(slot, state.links.targets(LinkKind::Evidence).collect());
        }
        state.absorbed.iter().for_each(|&(id, shape)| self.index_absorbed(slot, id, shape));
        for media in &state.media {
            self.blobs.hold(media);
            self.index_media(slot, media);
        }
    }

    /// Of two memories with one input id, the later keeps it.
    fn index_input(&mut self, key: u64, slot: Slot) {
        let holder = self.by_input.entry(key).or_insert(slot);
        if self.entries[holder.index()].id < self.entries[slot.index()].id {
            *holder = slot;
        }
    }

    /// Lets a memory be found by the words of a note on it.
    pub(crate) fn index_fix(&mut self, slot: Slot, note: &str) {
        self.words.add(self[slot].scope, slot, &Bag::of("", note));
    }

    pub(crate) fn index_review(&mut self, store: &Store, slot: Slot) -> Result<(), StoreError> {
        let id = self[slot].id;
        let state = &self.open(store, slot)?.state;
        let (waits, is_proposed) = (state.awaits_review(), state.is_proposed());
        for (set, is_in) in [(&mut self.to_review, waits), (&mut self.proposed, is_proposed)] {
            if is_in {
                set.insert(id)
            } else {
                set.remove(&id)
            };
        }
        Ok(())
    }

    /// The one way to change what follows a fact.
    pub(crate) fn set_successor(
        &mut self,
        store: &Store,
        slot: Slot,
        successor: Option<Successor>,
    ) -> Result<(), StoreError> {
        self.succession.set(self[slot].id, successor);
        self.edit(store, slot, |state| state.successor = successor)?;
        self.index_review(store, slot)
    }

    /// The one way to change a fact's key.
    pub(crate) fn set_key(
        &mut self,
        store: &Store,
        slot: Slot,
        key: Option<Name>,
    ) -> Result<(), StoreError> {
        let Entry { id, scope, .. } = self[slot];
        let old = self.edit(store, slot, |state| std::mem::replace(&mut state.key, key.clone()))?;
        old.iter().for_each(|key| self.succession.release(Handle::key(scope, key), id));
        key.iter().for_each(|key| self.succession.hold(Handle::key(scope, key), id));
        Ok(())
    }

    /// The latest of the facts that this one replaced or, unless `is_certain`, may have changed.
    pub(crate) fn predecessors(&self, slot: Slot, is_certain: bool) -> Vec<Slot> {
        let all = self.succession.predecessors(self[slot].id).rev();
        let wanted = all.filter(|&(_, certain)| certain == is_certain);
        wanted.filter_map(|(id, _)| self.slot(id)).take(PREDECESSORS_SHOWN).collect()
    }

    pub(crate) fn excerpts(
        &mut self,
        store: &Store,
        slots: &[Slot],
    ) -> Result<Vec<Excerpt>, StoreError> {
        let excerpt = |&slot: &Slot| {
            let text = Arc::clone(&self.open(store, slot)?.headline);
            Ok(Excerpt { memory: self[slot].id, text })
        };
        slots.iter().map(excerpt).collect()
    }

    /// Changes a memory's body, which takes indexing it afresh. It is left with no vectors.
    pub(crate) fn replace(
        &mut self,
        store: &mut Store,
        slot: Slot,
        change: impl FnOnce(&mut Body, &mut State),
    ) -> Result<Slot, StoreError> {
        let (id, media) = (self[slot].id, self.open(store, slot)?.state.media.clone());
        media.iter().for_each(|media| _ = self.blobs.hold(media));
        let (mut body, mut state) = self.remove(store, slot)?;
        change(&mut body, &mut state);
        let bag = Bag::of(&body.title, &body.text);
        let slot = self.insert(store, id, body, state, &bag);
        media.iter().for_each(|media| self.blobs.release(store, media));
        Ok(slot)
    }

    fn index_media(&mut self, slot: Slot, media: &Media) {
        self.words.add(self[slot].scope, slot, &Bag::of(&media.name, &media.caption));
    }

    /// Gives a memory an image or file, in place of its oldest if it has no room.
    pub(crate) fn attach(
        &mut self,
        store: &mut Store,
        slot: Slot,
        media: Media,
        data: &[u8],
    ) -> Result<(), StoreError> {
        if self.open(store, slot)?.state.media.contains(&media) {
            return Ok(());
        }
        self.blobs.add(store, &media, data);
        self.index_media(slot, &media);
        let dropped = self.edit(store, slot, |state| {
            state.media.insert(0, media);
            state.media.split_off(state.media.len().min(deja_model::limits::MEDIA))
        })?;
        dropped.iter().for_each(|media| self.blobs.release(store, media));
        Ok(())
    }

    /// Lets a merged memory's id and shape lead to the one that it joined.
    pub(crate) fn index_absorbed(&mut self, slot: Slot, id: MemoryId, shape: u64) {
        self.by_id.insert(id, slot);
        self.templates.add_shape(shape, self[slot].id);
    }

    pub(crate) fn body(&self, store: &Store, slot: Slot) -> Result<Body, StoreError> {
        part_of(store, Table::Body, self[slot].id)
    }

    /// Whether the memory has changed since the last flush.
    pub(crate) fn is_changed(&self, slot: Slot) -> bool {
        self.open.peek(&slot).is_some_and(|open| open.indexed_events.is_some())
    }

    pub(crate) fn open(&mut self, store: &Store, slot: Slot) -> Result<&mut Open, StoreError> {
        let id = self[slot].id;
        self.open.try_get_or_insert_mut(slot, || Open::read(store, id))
    }

    /// The one way to change a memory's state.
    pub(crate) fn edit<T>(
        &mut self,
        store: &Store,
        slot: Slot,
        change: impl FnOnce(&mut State) -> T,
    ) -> Result<T, StoreError> {
        let entry = &mut self.entries[slot.index()];
        let open = self.open.try_get_or_insert_mut(slot, || Open::read(store, entry.id))?;
        if open.indexed_events.is_none() {
            // The first input's id stays indexed for good.
            let later = open.state.events.iter().take(open.state.count.saturating_sub(1) as usize);
            open.indexed_events = Some(later.map(|id| input_key(id)).collect());
            self.changed.push(slot);
        }
        let result = change(&mut open.state);
        self.usage.recount(entry, |entry| entry.describe_state(&open.state));
        Ok(result)
    }

    /// Starts the record of a memory's origins and usual values with its first input, unless it has one.
    pub(crate) fn start_provenance(&mut self, store: &Store, slot: Slot) -> Result<(), StoreError> {
        if !self[slot].origins.is_empty() {
            return Ok(());
        }
        let body = self.body(store, slot)?;
        let first = body.to_input();
        let mut values = Vec::new();
        if body.kind == Kind::Event {
            novelty::read(&first, &mut values);
        }
        self.edit(store, slot, |state| {
            state.usual.observe(&first, &values, body.severity, 0);
            let part = state.provenance.count(&Arrival {
                input: &first,
                origin: body.first_origin(),
                labels: labels_of(&body.attrs),
                id: &body.origin,
                time: state.last,
                may_be_shown: !state.is_edited,
            });
            (part.count, part.first, part.is_open) = (state.count, state.first, state.is_open);
            part.media = state.media.iter().map(|media| name_hash(&media.sha256)).collect();
        })
    }

    /// Changes what a memory is indexed by, and keeps its vectors.
    pub(crate) fn reindex(
        &mut self,
        store: &mut Store,
        slot: Slot,
        change: impl FnOnce(&mut State),
    ) -> Result<Slot, StoreError> {
        let vectors: Option<Vectors> = store.get(Table::Vectors.key(self[slot].id.0))?;
        let slot = self.replace(store, slot, |_, state| change(state))?;
        match vectors.filter(|vectors| vectors.embedder == self.embedder) {
            Some(Vectors { lead, later: later @ Some(_), .. }) => {
                self.set_vectors(store, slot, lead, later)
            }
            _ => self.defer(self[slot].id, self[slot].severity),
        }
        Ok(slot)
    }

    pub(crate) fn recalled(
        &mut self,
        store: &Store,
        slot: Slot,
        score: f32,
    ) -> Result<Recalled, StoreError> {
        let Entry { id, kind, standing, .. } = self[slot];
        let replaced = if kind == Kind::Fact { self.predecessors(slot, true) } else { Vec::new() };
        let replaces = replaced.into_iter().map(|earlier| self[earlier].id).collect();
        let Open { state, headline, source, .. } = self.open(store, slot)?;
        Ok(filled!(Recalled {
            replaces,
            outdated_by: state.outdated_by(),
            proposal: state.review.as_ref().and_then(|review| review.proposal.clone()),
            memory: id,
            events: state.events.to_vec(),
            score,
            text: Arc::clone(headline),
            fixes: state.fixes.iter().map(|fix| Arc::clone(&fix.text)).collect(),
            kind,
            standing,
            source: source.clone(),
            time: state.last,
            media: state.media.clone(),
            explain: Vec::new(),
        }))
    }

    /// About how many bytes the next flush will write.
    pub(crate) fn unflushed_bytes(&self) -> usize {
        self.changed.len() * USUAL_STATE_BYTES
    }

    /// Writes the states that changed.
    pub(crate) fn flush(&mut self, store: &mut Store) {
        for slot in std::mem::take(&mut self.changed) {
            let Some(open) = self.open.peek_mut(&slot) else { continue };
            let Some(stale) = open.indexed_events.take() else { continue };
            store.put(Table::State.key(self.entries[slot.index()].id.0), &open.state);
            let current: Vec<u64> = open.state.events.iter().map(|id| input_key(id)).collect();
            stale.into_iter().for_each(|key| self.unindex_input(key, slot));
            current.into_iter().for_each(|key| self.index_input(key, slot));
        }
    }

    /// Drops the decoded memories that were used least lately. Call it when all is flushed.
    pub(crate) fn trim(&mut self) {
        while self.open.len() > MAX_OPEN {
            self.open.pop_lru();
        }
    }
}

impl std::ops::Index<Slot> for Catalog {
    type Output = Entry;

    fn index(&self, slot: Slot) -> &Entry {
        &self.entries[slot.index()]
    }
}
