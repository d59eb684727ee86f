//! Which fact follows which, and which facts answer to a key or an id.

use deja_model::{MemoryId, Timestamp, stable_hash};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::index::ScopeId;

/// The later fact that takes an earlier one's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Successor {
    pub(crate) by: MemoryId,
    pub(crate) since: Timestamp,
    /// If so the earlier fact is history. If not it stays in recall, marked.
    pub(crate) is_certain: bool,
}

/// What a sender calls a fact by, in order to replace it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Handle(u64);

impl Handle {
    pub(crate) fn key(scope: ScopeId, key: &str) -> Self {
        Self(scope.0 ^ stable_hash(["key", key]))
    }

    /// Two sources may number their facts alike.
    pub(crate) fn id(scope: ScopeId, source: &str, id: &str) -> Self {
        Self(scope.0 ^ stable_hash(["id", source, id]))
    }
}

type Facts = SmallVec<[MemoryId; 2]>;

/// An index over the held facts. Each list is in the order of ids.
#[derive(Default)]
pub(crate) struct Succession {
    successors: HashMap<MemoryId, Successor>,
    predecessors: HashMap<MemoryId, Facts>,
    holders: HashMap<Handle, Facts>,
}

impl Succession {
    pub(crate) fn successor(&self, fact: MemoryId) -> Option<Successor> {
        self.successors.get(&fact).copied()
    }

    /// The facts whose successor this one is, each with whether that is certain.
    pub(crate) fn predecessors(
        &self,
        fact: MemoryId,
    ) -> impl DoubleEndedIterator<Item = (MemoryId, bool)> {
        let earlier = self.predecessors.get(&fact).into_iter().flatten();
        earlier.map(|&id| (id, self.successor(id).is_some_and(|later| later.is_certain)))
    }

    /// Its successor, that one's, and so on. There are no circles: see [`Self::leads_to`].
    pub(crate) fn later(&self, fact: MemoryId) -> impl Iterator<Item = Successor> {
        std::iter::successors(self.successor(fact), |later| self.successor(later.by))
            .take(self.successors.len())
    }

    /// Whether `to` is `from` or comes after it, so that `from` must not become its successor.
    pub(crate) fn leads_to(&self, from: MemoryId, to: MemoryId) -> bool {
        from == to || self.later(from).any(|later| later.by == to)
    }

    pub(crate) fn set(&mut self, fact: MemoryId, successor: Option<Successor>) {
        if let Some(old) = self.successors.remove(&fact) {
            remove(&mut self.predecessors, old.by, fact);
        }
        if let Some(new) = successor {
            self.successors.insert(fact, new);
            insert(self.predecessors.entry(new.by).or_default(), fact);
        }
    }

    /// The facts, current or not, that have this key or came under this id.
    pub(crate) fn holders(&self, handle: Handle) -> &[MemoryId] {
        self.holders.get(&handle).map_or(&[], |facts| facts)
    }

    pub(crate) fn hold(&mut self, handle: Handle, fact: MemoryId) {
        insert(self.holders.entry(handle).or_default(), fact);
    }

    pub(crate) fn release(&mut self, handle: Handle, fact: MemoryId) {
        remove(&mut self.holders, handle, fact);
    }
}

fn insert(facts: &mut Facts, fact: MemoryId) {
    if let Err(index) = facts.binary_search(&fact) {
        facts.insert(index, fact);
    }
}

fn remove<K: Eq + std::hash::Hash>(lists: &mut HashMap<K, Facts>, key: K, fact: MemoryId) {
    if let Some(facts) = lists.get_mut(&key) {
        facts.retain(|held| *held != fact);
        if facts.is_empty() {
            lists.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_successor_takes_the_place_of_the_old_in_both_directions() {
        let [a, b, c] = [1, 2, 3].map(MemoryId);
        let guess = |by| Some(Successor { by, since: Timestamp::default(), is_certain: false });
        let mut succession = Succession::default();
        succession.set(a, guess(b));
        succession.set(b, guess(c));
        assert!(succession.leads_to(a, c) && !succession.leads_to(c, a));

        succession.set(a, guess(c));
        assert_eq!(succession.predecessors(b).count(), 0);
        assert!(succession.predecessors(c).eq([(a, false), (b, false)]));
    }
}
