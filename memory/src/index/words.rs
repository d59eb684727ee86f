//! The memories that have each term, by scope.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::terms::{Bag, Term};
use super::{ScopeId, Slot};

/// A word of the title counts as this many of the text.
const TITLE_WEIGHT: u32 = 5;

/// A slot, and how often the term is in its title and its text, in four bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Posting(u32);

impl Posting {
    fn new(slot: Slot, [title, text]: [u8; 2]) -> Self {
        Self((slot.index() as u32) << 8 | u32::from(title.min(7)) << 5 | u32::from(text.min(31)))
    }

    pub(super) fn slot(self) -> Slot {
        Slot::new(self.0 as usize >> 8)
    }

    pub(super) fn is_in_title(self) -> bool {
        self.0 & 0xe0 != 0
    }

    pub(super) fn frequency(self) -> u32 {
        (self.0 >> 5 & 7) * TITLE_WEIGHT + (self.0 & 31)
    }
}

pub(super) fn weighted([title, text]: [u8; 2]) -> u32 {
    Posting::new(Slot::new(0), [title, text]).frequency()
}

#[derive(Default, Clone, Copy)]
struct Totals {
    /// Removed memories count until the sweep, as their postings do.
    memories: u32,
    length: u64,
}

#[derive(Default)]
pub(crate) struct WordIndex {
    /// Each list is in the order of slots.
    postings: HashMap<u64, SmallVec<[Posting; 4]>>,
    /// Counts the changes, so that a search knows when its last result still holds.
    pub(super) revision: u64,
    pub(super) lengths: Vec<u32>,
    totals: HashMap<ScopeId, Totals>,
}

impl WordIndex {
    pub(crate) fn shrink_to_fit(&mut self) {
        self.postings.values_mut().for_each(SmallVec::shrink_to_fit);
    }

    pub(crate) fn add(&mut self, scope: ScopeId, slot: Slot, bag: &Bag) {
        self.revision += 1;
        if self.lengths.len() <= slot.index() {
            self.lengths.resize(slot.index() + 1, 0);
        }
        let length = bag.counts.iter().map(|&(_, counts)| weighted(counts)).sum::<u32>().max(1);
        let totals = self.totals.entry(scope).or_default();
        totals.memories += u32::from(self.lengths[slot.index()] == 0);
        totals.length += u64::from(length);
        self.lengths[slot.index()] += length;
        for &(term, counts) in &bag.counts {
            let list = self.postings.entry(term ^ scope.0).or_default();
            // Doubling would leave a third of the index's RAM empty.
            if list.len() == list.capacity() {
                list.reserve_exact(list.len() / 4 + 4);
            }
            let posting = Posting::new(slot, counts);
            match list.last().is_some_and(|&last| last > posting) {
                true => list.insert(list.partition_point(|&other| other < posting), posting),
                false => list.push(posting),
            }
        }
    }

    /// How many memories of a scope have a term.
    pub(crate) fn frequency(&self, scope: ScopeId, term: Term) -> usize {
        self.list(scope, term).len()
    }

    pub(crate) fn length(&self, slot: Slot) -> u32 {
        self.lengths.get(slot.index()).copied().unwrap_or(0)
    }

    /// Drops every trace of these slots, after which they can be used again.
    pub(crate) fn sweep(&mut self, removed: &[(ScopeId, Slot)]) {
        self.revision += 1;
        for &(scope, slot) in removed {
            let length = self.lengths.get_mut(slot.index()).map_or(0, std::mem::take);
            if let Some(totals) = self.totals.get_mut(&scope).filter(|_| length > 0) {
                totals.memories -= 1;
                totals.length -= u64::from(length);
            }
        }
        self.totals.retain(|_, totals| totals.memories > 0);
        self.postings.retain(|_, list| {
            list.retain(|posting| self.lengths[posting.slot().index()] > 0);
            if list.capacity() > 2 * list.len() {
                list.shrink_to_fit();
            }
            !list.is_empty()
        });
    }

    pub(super) fn list(&self, scope: ScopeId, term: Term) -> &[Posting] {
        self.postings.get(&(term ^ scope.0)).map_or(&[], |list| list)
    }

    pub(super) fn mean_length(&self, scope: ScopeId) -> f32 {
        let totals = self.totals.get(&scope).copied().unwrap_or_default();
        totals.length.max(1) as f32 / totals.memories.max(1) as f32
    }

    /// From 0 for a term that every memory has, to 1 for one that none has.
    pub(crate) fn rarity(&self, scope: ScopeId, term: Term) -> f32 {
        let memories = self.totals.get(&scope).map_or(0, |totals| totals.memories) as f32;
        let having = (self.list(scope, term).len() as f32).min(memories);
        ((memories + 1.0) / (having + 0.5)).ln() / (2.0 * memories + 2.0).ln()
    }

    pub(crate) fn title_rarity(&self, scope: ScopeId, bag: &Bag) -> f32 {
        let in_title = bag.counts.iter().filter(|(_, [title, _])| *title > 0);
        in_title.map(|&(term, _)| self.rarity(scope, term)).sum()
    }
}
