//! Forgetting on request, down to the bytes on disk.

use deja_model::{Change, Filter, Input, MemoryId, Name, Timestamp};
use foldhash::HashSet;

use crate::catalog::Slot;
use crate::retrieval::{Mode, Probe};
use crate::{Memory, StoreError};

/// The memories that one slice deletes, and the slots that it looks at.
const SLICE_MEMORIES: usize = 64;
const SLICE_SLOTS: usize = 100_000;

/// Which memories to forget.
#[derive(Debug, Clone, Default)]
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
    /// Scopes of which nothing is to remain; `None` stands for all.
    pub scopes: Vec<Option<Name>>,
}

impl Erased {
    /// Whether nothing was.
    pub fn is_empty(&self) -> bool {
        self.memories.is_empty() && self.scopes.is_empty()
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
    pub fn forget_slice(
        &mut self,
        selection: &Selection,
        from: usize,
        is_dry: bool,
    ) -> Result<(usize, Option<usize>), StoreError> {
        let mut input = Input::default();
        input.scope = selection.scope.clone().unwrap_or_default();
        let (time, everything) = (self.now(), MemoryId(u64::MAX));
        let probe = Probe {
            filter: Some(&selection.filter),
            ..Probe::of(&input, Mode::Question, None, time, everything)
        };
        let (matches, end) = (probe.filtering(), self.catalog.entries.len());

        let (mut found, mut next) = (0, from);
        while next < end.min(from + SLICE_SLOTS) && (is_dry || found < SLICE_MEMORIES) {
            let (slot, entry) = (Slot::new(next), &self.catalog.entries[next]);
            next += 1;
            let is_in_scope = selection.scope.is_none() || entry.scope == probe.scope;
            if entry.is_held()
                && is_in_scope
                && matches(entry)
                && self.passes_on_record(&probe, slot)?
            {
                found += 1;
                if !is_dry {
                    self.delete(slot)?;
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
        let (scope, source) =
            (self.catalog.body(&self.store, slot)?.scope, self.catalog[slot].source);
        let own = self.catalog[slot].id;
        let absorbed = self.catalog.open(&self.store, slot)?.life.absorbed.iter();
        let ids: Vec<MemoryId> = absorbed.map(|&(id, _)| id).chain([own]).collect();

        let quoting = self
            .catalog
            .evidence
            .iter()
            .filter(|(_, evidence)| evidence.iter().any(|id| ids.contains(id)));
        let mut doomed: Vec<Slot> = quoting.map(|(&derived, _)| derived).collect();
        doomed.sort_unstable();
        for slot in doomed.into_iter().chain([slot]) {
            self.erased.memories.insert(self.catalog[slot].id);
            self.forget(slot, Change::Deleted)?;
        }
        for id in ids {
            self.lexicon.unlearn(&mut self.store, Some(id));
            self.erased.memories.insert(id);
        }
        // Whoever looked for it may have used its words.
        self.evaluator.blank_queries(Some(&scope));
        if !self.catalog.usage.by_source.contains_key(&source) {
            self.sources.remove(source);
        }
        self.note_erasure();
        Ok(())
    }

    pub(super) fn note_erasure(&mut self) {
        if !matches!(self.scrub, Scrub::Due(_)) {
            self.scrub = Scrub::Due(self.now());
        }
        (self.ledger.needs_scrub, self.must_commit) = (true, true);
    }

    /// What has been deleted since this was last asked.
    pub fn take_erased(&mut self) -> Erased {
        std::mem::take(&mut self.erased)
    }

    /// Rewrites every file once a deletion has waited long enough. Call it when all is committed.
    pub(super) fn scrub_if_due(&mut self) -> Result<(), StoreError> {
        match self.scrub {
            Scrub::Due(since)
                if self.now().since(since) >= self.settings.erase_after.0
                    && self.store.start_checkpoint(true)? =>
            {
                self.scrub = Scrub::Running
            }
            Scrub::Running if !self.store.is_checkpointing() => {
                tracing::info!("what was deleted is gone from the files");
                (self.scrub, self.ledger.needs_scrub, self.must_commit) =
                    (Scrub::Done, false, true);
            }
            _ => {}
        }
        Ok(())
    }
}
