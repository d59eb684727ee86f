//! Makes a sound store from a damaged one.

use std::collections::BTreeSet;
use std::sync::Arc;

use deja_model::MemoryId;

use crate::ledger::Ledger;
use crate::{Disk, Keys, StoreError, evaluator, migration, ring, seen};
use deja_store::{Store, Table};

/// The ids that are skipped, since the last commits may be lost and their ids must not be reused.
const SKIPPED_IDS: u64 = 1_000_000;

/// What a repair saved, and what it could not.
#[derive(Debug)]
pub struct Repaired {
    /// The memories in the new store.
    pub memories: usize,
    /// Each piece of damage that was passed over.
    pub losses: Vec<String>,
}

/// Writes all that can be saved of the store on `damaged` to `fresh`. The first is only read.
pub fn repair(
    damaged: Arc<dyn Disk>,
    fresh: Arc<dyn Disk>,
    keys: &Keys,
) -> Result<Repaired, StoreError> {
    let (mut filling, mut losses) = Store::salvage(damaged, fresh, keys)?;
    let store = &mut filling.0;
    migration::run(store)?;

    let tables = [Table::Body, Table::State, Table::Vectors];
    let mut parts: [BTreeSet<u64>; 3] = Default::default();
    for (table, ids) in tables.into_iter().zip(&mut parts) {
        store.scan(table, |id, (): (), _| _ = ids.insert(id))?;
    }
    let whole: BTreeSet<u64> = parts[0].intersection(&parts[1]).copied().collect();
    let partial: BTreeSet<u64> =
        parts.iter().flat_map(|ids| ids.difference(&whole)).copied().collect();
    partial.iter().for_each(|&id| tables.iter().for_each(|table| store.delete(table.key(id))));
    losses
        .extend((!partial.is_empty()).then(|| format!("{} memories lacked a part", partial.len())));

    for (table, chunk) in [
        (Table::Seen, seen::CHUNK),
        (Table::Ghost, evaluator::GHOST_CHUNK),
        (Table::Query, 1),
        (Table::Credit, evaluator::CREDIT_CHUNK),
    ] {
        ring::mend(store, table, chunk)?;
    }
    let mut ledger: Ledger = store.get(Table::Ledger.key(0))?.unwrap_or_default();
    let newest = whole.last().max(partial.last()).map_or(0, |&id| id).max(ledger.newest.0);
    ledger.newest = MemoryId(newest + if losses.is_empty() { 0 } else { SKIPPED_IDS });
    store.put(Table::Ledger.key(0), &ledger);

    filling.finish()?;
    Ok(Repaired { memories: whole.len(), losses })
}
