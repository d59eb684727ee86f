//! Rebuilds every index from the store, which is their one source of truth.

use deja_model::{Evaluation, Kind, LinkKind, MemoryId};

use super::Catalog;
use crate::novelty::{Line, Templates};
use crate::record::{Body, Life, Vectors};
use crate::storage::{Store, StoreError, Table, stored_cost};

impl Catalog {
    pub(crate) fn load(
        store: &Store,
        dimensions: usize,
        embedder: u32,
    ) -> Result<Self, StoreError> {
        let mut catalog = Self::new(dimensions, embedder);
        // Slots go in the order of ids, so that the end of a list is its newest part.
        let mut ids = Vec::new();
        store.scan(Table::Life, |id, (): (), _| ids.push(MemoryId(id)))?;
        ids.sort_unstable();
        ids.iter().for_each(|&id| _ = catalog.take_slot(id));

        let aligned_from = ids.get(ids.len().saturating_sub(Templates::ALIGNED)).copied();
        let mut lines = Vec::new();
        store.scan(Table::Body, |id, body: Body, bytes| {
            let Some(slot) = catalog.slot(MemoryId(id)) else { return };
            catalog.entries[slot.index()].describe_body(&body, bytes);
            catalog.index_body(slot, &body, &crate::retrieval::Bag::of(&body.title, &body.text));
            if body.kind == Kind::Event && !body.is_gist && Some(MemoryId(id)) >= aligned_from {
                lines.extend(Line::of(&body.to_input()).map(|line| (MemoryId(id), line)));
            }
        })?;
        lines.sort_unstable_by_key(|&(id, _)| id);
        lines.into_iter().for_each(|(id, line)| catalog.templates.add_line(line, id));
        catalog.scopes.values_mut().for_each(|scope| scope.members.sort_unstable());

        let mut pending = Vec::new();
        store.scan(Table::Life, |id, life: Life, _| {
            let Some(slot) = catalog.slot(MemoryId(id)) else { return };
            catalog.entries[slot.index()].describe_life(&life);
            catalog.index_life(slot, &life);
            if life.links.targets(LinkKind::Evidence).next().is_some() {
                catalog.evidence.insert(slot, life.links.targets(LinkKind::Evidence).collect());
            }
            if life.evaluation == Evaluation::Pending {
                pending.push((MemoryId(id), life.born));
            }
        })?;
        pending.sort_unstable();
        catalog.pending = pending.into();

        let mut complete = vec![false; ids.len()];
        store.scan(Table::Vectors, |id, vectors: Vectors, bytes| {
            let Some(slot) = catalog.slot(MemoryId(id)) else { return };
            catalog.entries[slot.index()].costs[2] = stored_cost(bytes);
            if vectors.embedder == embedder {
                complete[slot.index()] = vectors.later.is_some();
                catalog.index_vectors(slot, &vectors);
            }
        })?;
        catalog.backlog =
            ids.iter().zip(complete).filter(|(_, done)| !done).map(|(&id, _)| id).collect();
        catalog.entries.iter().for_each(|entry| catalog.usage.count(entry, 1));
        Ok(catalog)
    }
}
