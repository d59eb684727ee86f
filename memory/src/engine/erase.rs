//! Forgetting on request, down to the bytes on disk.

use std::sync::Arc;

use deja_model::{Change, Filter, Input, Kind, MemoryId, Name, Timestamp};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::catalog::{Entry, Slot};
use crate::provenance::{Origin, Part};
use crate::recall::{Mode, Probe};
use crate::record::{Body, State};
use crate::seen::name_hash;
use crate::{Memory, StoreError};

/// The memories that one slice deletes, and the slots that it looks at.
const SLICE_MEMORIES: usize = 64;
const SLICE_SLOTS: usize = 100_000;

/// Which memories to forget.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// Those of this scope, or of all.
    pub scope: Option<Name>,
    /// What they must satisfy besides.
    pub filter: Filter,
}

/// What was deleted, for whoever else may quote it.
#[derive(Debug, Default)]
pub struct Erased {
    /// The memories.
    pub memories: HashSet<MemoryId>,
    /// Those that are still held, but no longer say all that they did.
    pub changed: HashSet<MemoryId>,
    /// Those among them that a person reworded.
    pub rewritten: HashSet<MemoryId>,
    /// Notes that were changed: the memory, the old text, and the new one unless it was removed.
    pub notes: Vec<(MemoryId, Arc<str>, Option<Arc<str>>)>,
    /// Which of their inputs were deleted.
    pub inputs: Vec<Filter>,
    /// Scopes of which nothing is to remain; `None` stands for all.
    pub scopes: Vec<Option<Name>>,
}

impl Erased {
    /// Whether nothing of this scope is to remain.
    pub fn has_scope(&self, scope: &Name) -> bool {
        self.scopes.iter().any(|erased| erased.as_ref().is_none_or(|erased| erased == scope))
    }

    /// Whether nothing was deleted.
    pub fn is_empty(&self) -> bool {
        self.memories.is_empty() && self.changed.is_empty() && self.scopes.is_empty()
    }
}

/// How far the rewriting of the files after a deletion has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Scrub {
    #[default]
    Done,
    /// Waiting since then, so that one rewrite serves many deletions.
    Due(Timestamp),
    Running,
}

impl Memory {
    /// Counts, and unless `is_dry` deletes, a slice of the selection from the place `from` on.
    /// Returns how many there were, and where to go on unless that was all.
    pub(super) fn forget_slice(
        &mut self,
        selection: &Selection,
        from: usize,
        is_dry: bool,
    ) -> Result<(usize, Option<usize>), StoreError> {
        let mut input = Input::default();
        input.scope = selection.scope.clone().unwrap_or_default();
        let time = self.now();
        let everything = MemoryId(u64::MAX);
        let probe = Probe {
            filter: Some(&selection.filter),
            ..Probe::of(&input, Mode::Question, None, time, everything)
        };
        let matches = probe.filtering();
        let end = self.catalog.entries.len();

        let mut found = 0;
        let mut next = from;
        while next < end.min(from + SLICE_SLOTS) && (is_dry || found < SLICE_MEMORIES) {
            let slot = Slot::new(next);
            let entry = &self.catalog.entries[next];
            next += 1;
            let is_in_scope = selection.scope.is_none() || entry.scope == probe.scope;
            if entry.is_held()
                && is_in_scope
                && matches(entry)
                && self.recall().passes_on_record(&probe, slot)?
            {
                let filter = &selection.filter;
                let parts = self.catalog.open(&self.store, slot)?.state.provenance.parts();
                let matching = parts.iter().filter(|part| part.matches(filter)).count();
                let is_by_origin = filter.source.is_some() || filter.subject.is_some();
                let is_whole = !is_by_origin || matching == parts.len();
                found += usize::from(is_whole || matching > 0);
                match is_dry {
                    false if is_whole => self.delete(slot)?,
                    false if matching > 0 => self.delete_inputs(slot, filter)?,
                    _ => {}
                }
            }
        }
        if next == end && !is_dry && selection.filter == Filter::default() {
            self.erase_scope(selection.scope.clone());
        }
        Ok((found, (next < end).then_some(next)))
    }

    /// Drops what a scope has besides its memories; with none, what all have and what was learned.
    fn erase_scope(&mut self, scope: Option<Name>) {
        self.lexicon.drop_scope(&mut self.store, scope.as_deref());
        self.evaluator.blank_queries(scope.as_deref());
        if scope.is_none() {
            self.reset_learning();
            self.sources.clear();
        }
        self.erased.scopes.push(scope);
        self.note_erasure();
    }

    /// Deletes a memory, with the episodes, summaries and aliases that were made from it.
    pub(super) fn delete(&mut self, slot: Slot) -> Result<(), StoreError> {
        let scope = self.catalog.body(&self.store, slot)?.scope;
        let entry = &self.catalog[slot];
        let own = entry.id;
        let sources: Vec<u32> =
            entry.origins.iter().map(|it| it.source).chain([entry.source]).collect();
        let absorbed = self.catalog.open(&self.store, slot)?.state.absorbed.iter();
        let ids: Vec<MemoryId> = absorbed.map(|&(id, _)| id).chain([own]).collect();

        self.delete_quoting(&ids, |_| true)?;
        self.forget(slot, Change::Deleted)?;
        self.erased.memories.extend(&ids);
        self.erase_traces(&ids, &scope, &sources);
        Ok(())
    }

    /// Deletes the inputs of the sources and subjects that `filter` matches, and keeps the others'.
    fn delete_inputs(&mut self, slot: Slot, filter: &Filter) -> Result<(), StoreError> {
        let id = self.catalog[slot].id;
        let scope = self.catalog.body(&self.store, slot)?.scope;
        let time = self.now();
        let now = self.moment();
        let mut sources = Vec::new();
        self.catalog.replace(&mut self.store, slot, |body, state| {
            sources =
                without_inputs(body, state, filter).iter().map(|part| part.origin.source).collect();
            state.trace(Change::PartlyDeleted, time, now);
        })?;
        self.catalog.backlog.push_back(id);
        self.delete_quoting(&[id], |_| true)?;
        self.erased.changed.insert(id);
        self.erased.inputs.extend((!self.erased.inputs.contains(filter)).then(|| filter.clone()));
        self.erase_traces(&[id], &scope, &sources);
        Ok(())
    }

    /// Deletes the episodes and summaries that deja wrote from these memories.
    pub(super) fn delete_derived(&mut self, ids: &[MemoryId]) -> Result<(), StoreError> {
        self.delete_quoting(ids, |entry| entry.is_derived)
    }

    fn delete_quoting(
        &mut self,
        ids: &[MemoryId],
        goes: impl Fn(&Entry) -> bool,
    ) -> Result<(), StoreError> {
        let evidence = self.catalog.evidence.iter();
        let quoting = evidence.filter(|(_, evidence)| evidence.iter().any(|id| ids.contains(id)));
        let mut slots: Vec<Slot> =
            quoting.map(|(&slot, _)| slot).filter(|&slot| goes(&self.catalog[slot])).collect();
        slots.sort_unstable();
        for slot in slots {
            self.erased.memories.insert(self.catalog[slot].id);
            self.forget(slot, Change::Deleted)?;
        }
        Ok(())
    }

    /// Drops the aliases, queries and names of sources that may hold a deleted memory's words.
    fn erase_traces(&mut self, ids: &[MemoryId], scope: &str, sources: &[u32]) {
        ids.iter().for_each(|&id| self.lexicon.unlearn(&mut self.store, Some(id)));
        // Whoever looked for it may have used its words.
        self.evaluator.blank_queries(Some(scope));
        let unused =
            sources.iter().filter(|source| !self.catalog.usage.by_source.contains_key(source));
        unused.for_each(|&source| self.sources.remove(source));
        self.note_erasure();
    }

    pub(super) fn note_erasure(&mut self) {
        if !matches!(self.scrub, Scrub::Due(_)) {
            self.scrub = Scrub::Due(self.now());
        }
        self.ledger.needs_scrub = true;
    }
}

/// Takes all that came with the matching inputs out of a memory that has others too, and returns their parts.
fn without_inputs(body: &mut Body, state: &mut State, filter: &Filter) -> Vec<Part> {
    const NO_WORDING: &str = "(its wording is no longer kept)";
    let loses_first = state.provenance.parts()[0].matches(filter);
    let removed = state.provenance.remove(filter);
    let kept = state.provenance.by_recency();
    // A subject may since have been counted under its source alone.
    let is_removed = |origin: Origin| {
        removed.iter().any(|part| part.origin.source == origin.source)
            && kept.iter().all(|part| part.origin != origin)
            && (filter.subject.is_none() || removed.iter().any(|part| part.origin == origin))
    };

    state.count = state.count.saturating_sub(removed.iter().map(|part| part.count).sum()).max(1);
    state.first = kept.iter().map(|part| part.first).min().unwrap_or(state.first);
    state.last = kept[0].last;
    state.is_open = kept.iter().any(|part| part.is_open);
    let events = kept.iter().map(|part| part.event.clone()).filter(|id| !id.is_empty());
    state.events = events.take(state.events.inline_size()).collect();
    state.examples.retain(|example| example.origin.is_some_and(|origin| !is_removed(origin)));
    state.fixes.edit(|note| !is_removed(note.origin));
    state
        .media
        .retain(|media| kept.iter().any(|part| part.media.contains(&name_hash(&media.sha256))));
    state
        .subjects
        .retain(|&known| removed.iter().all(|part| part.origin.subject ^ part.labels != known));
    // These mix all the inputs, and are learned again.
    (state.usual, state.histogram, state.rhythm) = Default::default();

    if loses_first {
        let first = &state.provenance.parts()[0];
        (body.source, body.subject) = (first.source.clone(), first.subject.clone());
        body.origin = first.event.clone();
        body.attrs.0.retain(|key, _| {
            ["severity", "level", "status"].iter().any(|it| it.eq_ignore_ascii_case(key))
        });
        // The inputs of a fact all say the same, and a person's wording is no source's.
        if body.kind == Kind::Event && !state.is_edited {
            body.title.clone_from(&first.title);
            body.text =
                if first.has_wording() { first.text.clone() } else { NO_WORDING.to_owned() };
        }
    }
    removed
}
