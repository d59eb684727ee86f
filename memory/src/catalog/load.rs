//! Rebuilds every index from the store, which is their one source of truth.

use std::convert::identity;

use deja_model::{Evaluation, Kind, LinkKind, MemoryId};
use serde::de::DeserializeOwned;

use super::Catalog;
use crate::index::{Bag, Effort};
use crate::novelty::{Line, Templates};
use crate::record::{Body, State, Vectors};
use deja_store::{Store, StoreError, Table, stored_cost};

/// What the reading thread hands over at a time: so many records, or so many bytes of them.
const HANDFUL: (usize, usize) = (512, 1 << 20);

/// Scans a table, reading and preparing its records on a second thread.
fn scan_beside<T: DeserializeOwned, U: Send>(
    store: &Store,
    table: Table,
    prepare: impl Fn(T) -> U + Send,
    mut visit: impl FnMut(u64, U, usize),
) -> Result<(), StoreError> {
    let (sender, handfuls) = crossbeam_channel::bounded(2);
    let read = move || {
        let (mut handful, mut held) = (Vec::new(), 0);
        store.scan(table, |id, record, bytes| {
            handful.push((id, prepare(record), bytes));
            held += bytes;
            if handful.len() == HANDFUL.0 || held >= HANDFUL.1 {
                drop(sender.send(std::mem::take(&mut handful)));
                held = 0;
            }
        })?;
        drop(sender.send(handful));
        Ok(())
    };
    let records = handfuls.into_iter().flatten();
    std::thread::scope(|scope| {
        let reader = scope.spawn(read);
        records.for_each(|(id, record, bytes)| visit(id, record, bytes));
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Catalog {
    pub(crate) fn load(
        store: &Store,
        dimensions: usize,
        embedder: u32,
        effort: Effort,
    ) -> Result<Self, StoreError> {
        let mut catalog = Self::new(dimensions, embedder, effort);
        // Slots go in the order of ids, so that the end of a list is its newest part.
        let mut ids = Vec::new();
        store.scan(Table::State, |id, (): (), _| ids.push(MemoryId(id)))?;
        ids.sort_unstable();
        ids.iter().for_each(|&id| _ = catalog.take_slot(id));

        let aligned_from = ids.get(ids.len().saturating_sub(Templates::ALIGNED)).copied();
        let mut lines = Vec::new();
        catalog.words.start_loading();
        let with_bag = |body: Body| (Bag::of(&body.title, &body.text), body);
        scan_beside(store, Table::Body, with_bag, |id, (bag, body), bytes| {
            let Some(slot) = catalog.slot(MemoryId(id)) else { return };
            catalog.entries[slot.index()].describe_body(&body, bytes);
            catalog.index_body(slot, &body, &bag);
            if body.kind == Kind::Event && !body.is_gist && Some(MemoryId(id)) >= aligned_from {
                lines.extend(Line::of(&body.to_input()).map(|line| (MemoryId(id), line)));
            }
        })?;
        lines.sort_unstable_by_key(|&(id, _)| id);
        lines.into_iter().for_each(|(id, line)| catalog.templates.add_line(line, id));
        catalog.scopes.values_mut().for_each(|scope| scope.members.sort_unstable());

        let mut pending = Vec::new();
        scan_beside(store, Table::State, identity, |id, state: State, _| {
            let Some(slot) = catalog.slot(MemoryId(id)) else { return };
            catalog.entries[slot.index()].describe_state(&state);
            catalog.index_state(slot, &state);
            if state.links.targets(LinkKind::Evidence).next().is_some() {
                catalog.evidence.insert(slot, state.links.targets(LinkKind::Evidence).collect());
            }
            if state.evaluation == Evaluation::Pending {
                pending.push((MemoryId(id), state.born));
            }
        })?;
        catalog.words.end_loading();
        pending.sort_unstable();
        catalog.pending = pending.into();

        let mut complete = vec![false; ids.len()];
        scan_beside(store, Table::Vectors, identity, |id, vectors: Vectors, bytes| {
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
