//! Figures on the memory as a whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{MemoryId, Name, Timestamp};

/// What the memory holds, against its budget.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MemoryStatus {
    /// Memories held.
    pub items: usize,
    /// `memory.max_items`.
    pub max_items: usize,
    /// Memories held, by kind.
    pub kinds: BTreeMap<String, usize>,
    /// Bytes in the data directory.
    pub disk_bytes: u64,
    /// `memory.max_bytes`.
    pub max_bytes: u64,
    /// Events and facts taken in, not counting redeliveries.
    pub inputs: u64,
    /// Memories dropped to hold the budget.
    pub forgotten: u64,
    /// Stores that still wait for their evaluation.
    pub pending_evaluations: usize,
    /// Drafts and proposals that wait for a person.
    pub to_review: usize,
    /// Memories whose vectors are still to be made.
    pub embedding_backlog: usize,
    /// Scopes that hold a memory.
    pub scopes: usize,
    /// `memory.policy`.
    pub policy: String,
    /// The model that made the vectors.
    pub embedder: String,
    /// The memory's clock.
    pub clock: Option<Timestamp>,
}

/// What the evaluator has learned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Learned {
    /// Uses that it has learned from.
    pub uses: u64,
    /// Uses of a memory that had been forgotten.
    pub regrets: u64,
    /// How often a used memory was rated above a random one, lately. 0.5 is chance.
    pub calibration: f32,
    /// The weights that decide what is kept.
    pub retention: BTreeMap<String, f32>,
    /// What was learned about each source.
    pub sources: Vec<LearnedSource>,
}

/// What was learned about one source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LearnedSource {
    /// Its name.
    #[schema(value_type = String)]
    pub source: Name,
    /// How many leading fields of its lines are a header.
    pub header_fields: usize,
    /// The log of how much more often its memories are used than others'.
    pub worth: f32,
    /// The ranking weights for its events, once feedback has moved them.
    pub event_ranking: BTreeMap<String, f32>,
    /// The ranking weights for its queries, once feedback has moved them.
    pub query_ranking: BTreeMap<String, f32>,
}

/// Two words that recall treats as alike.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Alias {
    /// The scope in which they are.
    #[schema(value_type = String)]
    pub scope: Name,
    /// The words.
    #[schema(value_type = Vec<String>, min_items = 2, max_items = 2)]
    pub words: [Name; 2],
    /// From 0 to 1: how much one counts for the other.
    pub weight: f32,
    /// Whether a person entered it.
    pub manual: bool,
}

/// One slot of working memory.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SlotView {
    /// The memory in it.
    pub memory: MemoryId,
    /// That memory's headline.
    pub text: String,
    /// How many inputs the slot holds as one.
    pub count: u64,
    /// How strongly it holds its place.
    pub salience: f32,
    /// Whether it stays until it is unpinned.
    pub pinned: bool,
}
