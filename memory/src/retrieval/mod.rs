//! Recall: gather candidates by words and by vectors, weigh their signals, follow links, choose.

mod candidates;
mod centre;
mod latest;
mod ranking;
mod rows;
mod selection;
mod terms;
mod vectors;
mod words;

use deja_model::{Filter, Input, MemoryId, Timestamp};

pub(crate) use centre::Centre;
pub(crate) use ranking::{Mode, Signal, Signals};
pub(crate) use rows::{HOT_ROWS, Rows};
pub use terms::each_term;
pub(crate) use terms::{Bag, Term, is_ideograph, is_unspaced, term_of};
pub(crate) use words::{Matches, WordIndex};

use crate::Cue;
use crate::catalog::{ScopeId, Slot, bits_of};
use crate::embedder::Vector;
use crate::seen::name_hash;

/// How much of a large store a search looks at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    Bounded,
    /// All of it, to measure what the bounds cost.
    Exhaustive,
}

/// What a recall looks for.
pub(crate) struct Probe<'a> {
    pub(crate) mode: Mode,
    pub(crate) scope: ScopeId,
    pub(crate) source: u32,
    pub(crate) subject: Option<u32>,
    pub(crate) attrs: u64,
    pub(crate) text: &'a str,
    pub(crate) bag: Bag,
    pub(crate) vector: Option<Vector>,
    pub(crate) time: Timestamp,
    pub(crate) limit: usize,
    pub(crate) context: &'a [Cue],
    pub(crate) filter: Option<&'a Filter>,
    pub(crate) as_of: Option<Timestamp>,
    /// Only memories older than this one: what a past recall could have found.
    pub(crate) before: MemoryId,
    pub(crate) explain: bool,
}

impl<'a> Probe<'a> {
    pub(crate) fn of(
        input: &'a Input,
        mode: Mode,
        vector: Option<Vector>,
        time: Timestamp,
        before: MemoryId,
    ) -> Self {
        Self {
            mode,
            scope: ScopeId::of(&input.scope),
            source: name_hash(&input.source),
            subject: (!input.subject.is_empty()).then(|| name_hash(&input.subject)),
            attrs: bits_of(&input.attrs),
            text: input.headline(),
            bag: Bag::of(&input.title, &input.text),
            vector,
            time,
            limit: input.limit(),
            context: &[],
            filter: None,
            as_of: None,
            before,
            explain: false,
        }
    }
}

/// Keeps the `count` highest, in no particular order.
fn keep_best<T: Ord>(scored: &mut Vec<(f32, T)>, count: usize) {
    if scored.len() > count {
        scored
            .select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then_with(|| b.1.cmp(&a.1)));
        scored.truncate(count);
    }
}

/// A memory that a probe reached, with what was measured of it.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub(crate) slot: Slot,
    pub(crate) signals: Signals,
    /// The share of the probe's words that it has, rare ones counting for more.
    word_share: f32,
    /// What a link from a better match adds, or takes away.
    lift: f32,
    /// The weighed signals and the lift: log odds, but for a constant.
    total: f32,
}

impl Candidate {
    /// Whether it is close enough that a new event counts as `related` to it.
    pub(crate) fn is_alike(&self) -> bool {
        let meaning = self.signals[Signal::Meaning];
        self.signals[Signal::Derived] == 0.0
            && (meaning >= 0.65 || (meaning >= 0.5 && self.word_share >= 0.15))
    }
}
