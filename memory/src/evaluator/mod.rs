//! The delayed evaluator. It hears, maybe days later, which memories helped, and teaches three
//! things: how strong each memory is, how to rank, and what to keep.
//!
//! Being recalled is never a reward. Credit comes only from outside.

mod credit;
mod ghosts;
mod hazard;
mod retention;

use std::collections::VecDeque;

use deja_model::{MemoryId, Name, Timestamp};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

pub(crate) use credit::Credit;
pub(crate) use ghosts::{Ghost, Ghosts};
pub(crate) use hazard::{Hazard, Profile, SOURCE_RANGE, Traits};
pub(crate) use retention::{Lesson, Population};

use crate::ring::Ring;
use crate::settings::Capacities;
use deja_embed::Vector;
use deja_store::{Store, StoreError, Table};

pub(crate) const GHOST_CHUNK: usize = 8;
pub(crate) const CREDIT_CHUNK: usize = 64;
const MAX_UNSTORED_QUERIES: usize = 256;

/// A recent query, kept only so that feedback can name it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Asked {
    /// Its place among all inputs.
    pub(crate) number: u64,
    pub(crate) text: String,
    pub(crate) source: Name,
    pub(crate) scope: Name,
    pub(crate) time: Timestamp,
    /// The fingerprint of the embedder, and what it made of the text.
    pub(crate) vector: (u32, Vector),
    /// The id that the next memory was to get.
    pub(crate) before: MemoryId,
}

pub(crate) struct Evaluator {
    hazard: Hazard,
    is_hazard_changed: bool,
    pub(crate) ghosts: Ghosts,
    queries: Ring<Asked, 1>,
    /// Those that are kept in RAM only.
    unstored_queries: VecDeque<Asked>,
    /// Hashes of the credits given lately, so that none is given twice.
    credits: Ring<u64, CREDIT_CHUNK>,
    credited: HashSet<u64>,
}

impl Evaluator {
    pub(crate) fn load(
        store: &Store,
        capacities: &Capacities,
        dimensions: usize,
    ) -> Result<Self, StoreError> {
        let credits = Ring::load(store, Table::Credit, capacities.credits)?;
        Ok(Self {
            hazard: store.get(Table::Hazard.key(0))?.unwrap_or_else(|| Hazard::new(dimensions)),
            is_hazard_changed: false,
            ghosts: Ghosts::load(store, capacities.ghosts)?,
            queries: Ring::load(store, Table::Query, capacities.queries)?,
            unstored_queries: VecDeque::new(),
            credited: credits.entries().iter().copied().collect(),
            credits,
        })
    }

    pub(crate) fn hazard(&self) -> &Hazard {
        &self.hazard
    }

    pub(crate) fn hazard_mut(&mut self) -> &mut Hazard {
        self.is_hazard_changed = true;
        &mut self.hazard
    }

    /// Whether this credit is being given for the first time.
    pub(crate) fn is_first(&mut self, credit: u64) -> bool {
        let is_first = self.credited.insert(credit);
        if is_first {
            self.credits.push(credit, |_, old| _ = self.credited.remove(&old));
        }
        is_first
    }

    /// Forgets that a credit was given, and says whether it had been.
    pub(crate) fn take_back(&mut self, credit: u64) -> bool {
        let was_given = self.credited.remove(&credit);
        if was_given {
            self.credits.edit(|held| *held == credit && std::mem::take(held) == credit);
        }
        was_given
    }

    pub(crate) fn keep_query(&mut self, asked: Asked, may_store: bool) {
        if may_store {
            return self.queries.push(asked, |_, _| {});
        } else if self.unstored_queries.len() == MAX_UNSTORED_QUERIES {
            self.unstored_queries.pop_front();
        }
        self.unstored_queries.push_back(asked);
    }

    /// Wipes the recent queries of one scope, or of all. Feedback can no longer name them.
    pub(crate) fn blank_queries(&mut self, scope: Option<&str>) {
        self.unstored_queries.retain(|asked| scope.is_some_and(|scope| asked.scope != scope));
        self.queries.edit(|asked| {
            let goes = !asked.text.is_empty() && scope.is_none_or(|scope| asked.scope == scope);
            if goes {
                (asked.text, asked.source, asked.scope, asked.vector) = Default::default();
            }
            goes
        });
    }

    pub(crate) fn query(&self, number: u64) -> Option<&Asked> {
        let mut found =
            [self.queries.entries(), &self.unstored_queries].into_iter().filter_map(|queries| {
                queries.get(queries.binary_search_by_key(&number, |asked| asked.number).ok()?)
            });
        found.find(|asked| !asked.text.is_empty())
    }

    pub(crate) fn flush(&mut self, store: &mut Store) {
        if std::mem::take(&mut self.is_hazard_changed) {
            store.put(Table::Hazard.key(0), &self.hazard);
        }
        self.ghosts.flush(store);
        self.queries.flush(store);
        self.credits.flush(store);
    }
}
