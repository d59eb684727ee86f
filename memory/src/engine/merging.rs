//! Merges events that differ only in case, spacing, fillers or spelling.

use deja_model::{Change, Kind, MemoryId};

use crate::catalog::Class;
use crate::facts::is_same_wording;
use crate::{Memory, StoreError};

/// One memory takes in this many others at most, since each one's id must go on resolving.
const MAX_ABSORBED: usize = 16;

impl Memory {
    /// Merges the newer into the older, if their words bear out what their vectors suggested.
    ///
    /// The newer is compared with the older's first input, and what has absorbed is never absorbed,
    /// so merges form no chains that drift.
    pub(super) fn merge(&mut self, (older, newer): (MemoryId, MemoryId)) -> Result<(), StoreError> {
        let itself = |id| self.catalog.slot(id).filter(|&slot| self.catalog[slot].id == id);
        let (Some(kept), Some(merged)) = (itself(older), itself(newer)) else { return Ok(()) };
        let (a, b) =
            (self.catalog.body(&self.store, kept)?, self.catalog.body(&self.store, merged)?);
        let agrees = (a.kind, b.kind) == (Kind::Event, Kind::Event)
            && (a.severity, &a.subject, a.attrs.text("status"))
                == (b.severity, &b.subject, b.attrs.text("status"))
            && is_same_wording(&a.title, &b.title)
            && is_same_wording(&a.text, &b.text);
        if !agrees
            || self.catalog[merged].class == Class::Pinned
            || self.catalog[merged].media_cost > 0
            || a.shape == 0
            || b.shape == 0
            || self.catalog.open(&self.store, merged)?.state.review.is_some()
            || self.catalog.open(&self.store, kept)?.state.review.is_some()
            || self.catalog.open(&self.store, kept)?.state.absorbed.len() == MAX_ABSORBED
            || !self.catalog.open(&self.store, merged)?.state.absorbed.is_empty()
        {
            return Ok(());
        }

        self.catalog.start_provenance(&self.store, kept)?;
        self.catalog.start_provenance(&self.store, merged)?;
        let (_, other) = self.catalog.remove(&mut self.store, merged)?;
        let now = self.moment();
        let time = self.now();
        self.catalog.edit(&self.store, kept, |state| {
            state.absorb(&other, now);
            state.absorbed.push((newer, b.shape));
            state.add_example(deja_model::headline(&b.title, &b.text), b.shape, b.first_origin());
            state.links.remove_all(newer);
            state.links.remove_all(older);
            state.trace(Change::Absorbed(newer), time, now);
        })?;
        self.catalog.index_absorbed(kept, newer, b.shape);
        other.fixes.iter().for_each(|note| self.catalog.index_fix(kept, &note.text));
        metrics::counter!("deja_merges_total").increment(1);
        Ok(())
    }
}
