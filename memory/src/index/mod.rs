//! The indexes in RAM, of words and of vectors. They know rows, and not memories.

mod rows;
mod search;
mod terms;
mod vectors;
mod words;

use deja_model::stable_hash;

pub(crate) use deja_model::is_unspaced;
pub(crate) use rows::{HOT_ROWS, Rows};
pub(crate) use search::{Matches, WordMatch};
pub use terms::each_term;
pub(crate) use terms::{Bag, Term, term_of};
pub(crate) use words::WordIndex;

/// A memory's row in the indexes. Unlike its id, it is used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot(pub(crate) u32);

impl Slot {
    /// A posting has 24 bits for its slot.
    pub(crate) const LIMIT: usize = 1 << 24;

    pub(crate) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct ScopeId(pub(crate) u64);

impl ScopeId {
    pub(crate) fn of(name: &str) -> Self {
        Self(stable_hash([name]))
    }
}

/// How much of a large store a search looks at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    Bounded,
    /// All of it, to measure what the bounds cost.
    Exhaustive,
}

/// Keeps the `count` highest, in no particular order.
fn keep_best<T: Ord>(scored: &mut Vec<(f32, T)>, count: usize) {
    if scored.len() > count {
        scored
            .select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then_with(|| b.1.cmp(&a.1)));
        scored.truncate(count);
    }
}
