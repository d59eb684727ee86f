//! BM25 over the terms of each scope.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::terms::{Bag, Term};
use super::{Effort, ScopeId, Slot, keep_best};

const K1: f32 = 1.5;
const B: f32 = 0.8;
/// A word of the title counts as this many of the text.
const TITLE_WEIGHT: u32 = 5;
/// One search reads this many postings at most, the rarest terms first. Common terms add little.
const POSTINGS_BUDGET: usize = 400_000;
/// Once this many are read, a longer list than this is only summed, and looked into for each candidate.
const LONG_LIST: usize = 16_000;
/// The most such lists, and the most postings in them.
const MAX_LOOKUPS: usize = 24;
const SUMMED_BUDGET: usize = 2_000_000;
/// The slots whose sums are made together, few enough to stay in the processor's nearest cache.
const BLOCK_SLOTS: usize = 4096;
/// The terms of a query that are searched, the rarest first.
const MAX_QUERY_TERMS: usize = 256;

/// A slot, and how often the term is in its title and its text, in four bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Posting(u32);

impl Posting {
    fn new(slot: Slot, [title, text]: [u8; 2]) -> Self {
        Self((slot.index() as u32) << 8 | u32::from(title.min(7)) << 5 | u32::from(text.min(31)))
    }

    fn slot(self) -> Slot {
        Slot::new(self.0 as usize >> 8)
    }

    fn is_in_title(self) -> bool {
        self.0 & 0xe0 != 0
    }

    fn frequency(self) -> u32 {
        (self.0 >> 5 & 7) * TITLE_WEIGHT + (self.0 & 31)
    }
}

fn weighted([title, text]: [u8; 2]) -> u32 {
    Posting::new(Slot::new(0), [title, text]).frequency()
}

#[derive(Default, Clone, Copy)]
struct Totals {
    /// Removed memories count until the sweep, as their postings do.
    memories: u32,
    length: u64,
}

/// What a memory's words have in common with a query's.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct WordMatch {
    pub(crate) bm25: f32,
    /// The rarity of the query's terms that it has.
    pub(crate) rarity: f32,
    /// The rarity of the title's terms that the query has too.
    pub(crate) title_rarity: f32,
}

impl WordMatch {
    fn add(&mut self, posting: Posting, term: &Sought, damping: f32) {
        let Sought { rarity, weight, .. } = *term;
        self.bm25 += term.bm25(posting, damping);
        self.rarity += rarity * weight.min(1.0);
        self.title_rarity += if posting.is_in_title() { rarity } else { 0.0 };
    }
}

/// One term of a query.
#[derive(Clone, Copy)]
struct Sought {
    key: u64,
    rarity: f32,
    weight: f32,
}

impl Sought {
    fn bm25(&self, posting: Posting, damping: f32) -> f32 {
        let frequency = posting.frequency() as f32;
        self.weight * self.rarity * frequency * (K1 + 1.0) / (frequency + damping)
    }
}

/// All that the result of a search depends on.
#[derive(PartialEq)]
struct Question {
    revision: u64,
    scope: ScopeId,
    effort: Effort,
    terms: Vec<(Term, f32)>,
    aliases: Vec<(Term, f32)>,
}

/// The result of a search. It is kept between searches to save clearing a large table.
#[derive(Default)]
pub(crate) struct Matches {
    question: Option<Question>,
    /// The best matches before any filter, if there was time to find them.
    leaders: Option<HashMap<Slot, WordMatch>>,
    by_slot: Vec<WordMatch>,
    slots: Vec<Slot>,
    /// The terms that `by_slot` holds, each with how many of its latest postings.
    read: Vec<(Sought, usize)>,
    /// The common terms, which `by_slot` leaves out.
    looked_up: Vec<Sought>,
    per_length: f32,
    /// The rarity of all the query's terms.
    pub(crate) query_rarity: f32,
}

impl Matches {
    /// No memory has a larger share of the query's rarity than this.
    pub(crate) fn largest_share(&self) -> f32 {
        let read =
            self.slots.iter().map(|slot| self.by_slot[slot.index()].rarity).fold(0.0, f32::max);
        let common: f32 = self.looked_up.iter().map(|term| term.rarity).sum();
        (read + common) / self.query_rarity.max(f32::MIN_POSITIVE)
    }
}

#[derive(Default)]
pub(crate) struct WordIndex {
    /// Each list is in the order of slots.
    postings: HashMap<u64, SmallVec<[Posting; 4]>>,
    /// Counts the changes, so that a search knows when its last result still holds.
    revision: u64,
    lengths: Vec<u32>,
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

    fn list(&self, scope: ScopeId, term: Term) -> &[Posting] {
        self.postings.get(&(term ^ scope.0)).map_or(&[], |list| list)
    }

    fn list_of(&self, term: &Sought) -> &[Posting] {
        self.postings.get(&term.key).map_or(&[], |list| list)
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

    /// Scores the scope's memories against a query's terms, and against `aliases` of them.
    pub(crate) fn search(
        &self,
        scope: ScopeId,
        query: &Bag,
        aliases: &[(Term, f32)],
        effort: Effort,
        found: &mut Matches,
    ) {
        let own = query.counts.iter().map(|&(term, counts)| (term, weighted(counts) as f32));
        let question = Question {
            revision: self.revision,
            scope,
            effort,
            terms: own.clone().collect(),
            aliases: aliases.to_vec(),
        };
        if found.question.as_ref() == Some(&question) {
            return;
        }
        (found.question, found.leaders) = (Some(question), None);
        for slot in found.slots.drain(..) {
            found.by_slot[slot.index()] = WordMatch::default();
        }
        found.by_slot.resize(self.lengths.len(), WordMatch::default());
        let totals = self.totals.get(&scope).copied().unwrap_or_default();
        found.per_length = K1 * B * totals.memories as f32 / totals.length.max(1) as f32;

        found.query_rarity = own.clone().map(|(term, _)| self.rarity(scope, term)).sum();
        let mut terms: Vec<_> = own
            .chain(aliases.iter().copied())
            .map(|(term, weight)| (self.list(scope, term), term, weight))
            .collect();
        terms.retain(|(list, ..)| !list.is_empty());
        terms.sort_unstable_by_key(|&(list, term, _)| (list.len(), term));

        let (mut read, mut summed, is_bounded) = (0, 0, effort == Effort::Bounded);
        found.looked_up.clear();
        found.read.clear();
        for (list, term, weight) in terms.into_iter().take(MAX_QUERY_TERMS) {
            let sought = Sought { key: term ^ scope.0, rarity: self.rarity(scope, term), weight };
            let is_long = read >= LONG_LIST && list.len() > LONG_LIST;
            if is_bounded && is_long {
                summed += list.len();
                let has_room = found.looked_up.len() < MAX_LOOKUPS && summed <= SUMMED_BUDGET;
                found.looked_up.extend(has_room.then_some(sought));
                continue;
            }
            let room = if is_bounded { POSTINGS_BUDGET - read } else { usize::MAX };
            let latest = &list[list.len().saturating_sub(room)..];
            read += latest.len();
            found.read.push((sought, latest.len()));
            for &posting in latest {
                let damping = self.damping(found, posting.slot());
                let entry = &mut found.by_slot[posting.slot().index()];
                if entry.bm25 == 0.0 {
                    found.slots.push(posting.slot());
                }
                entry.add(posting, &sought, damping);
            }
        }
    }

    fn damping(&self, found: &Matches, slot: Slot) -> f32 {
        K1 * (1.0 - B) + found.per_length * self.lengths[slot.index()] as f32
    }

    /// What any memory has in common with the last query.
    pub(crate) fn matched(&self, found: &Matches, slot: Slot) -> WordMatch {
        if let Some(&known) = found.leaders.as_ref().and_then(|leaders| leaders.get(&slot)) {
            return known;
        }
        let mut matched = found.by_slot.get(slot.index()).copied().unwrap_or_default();
        for term in &found.looked_up {
            let list = self.list_of(term);
            let from = &list[list.partition_point(|posting| posting.slot() < slot)..];
            for &posting in from.iter().take_while(|posting| posting.slot() == slot) {
                matched.add(posting, term, self.damping(found, slot));
            }
        }
        matched
    }

    /// Works out the `count` best matches of the last query, so that [`Self::best`] need only filter them.
    pub(crate) fn find_leaders(&self, found: &mut Matches, count: usize) {
        if found.leaders.is_none() {
            let best = self.best(found, count, |_| true).into_iter();
            found.leaders = Some(best.map(|(_, slot)| (slot, self.matched(found, slot))).collect());
        }
    }

    /// The `count` best matches of the last query that `admit` lets through, with their scores.
    pub(crate) fn best(
        &self,
        found: &Matches,
        count: usize,
        admit: impl Fn(u32) -> bool,
    ) -> Vec<(f32, Slot)> {
        let leaders = found.leaders.iter().flatten().filter(|(slot, _)| admit(slot.0));
        let mut leaders = Vec::from_iter(leaders.map(|(&slot, matched)| (matched.bm25, slot)));
        if leaders.len() >= count {
            keep_best(&mut leaders, count);
            return leaders;
        }
        // Most matches are poor ones, and need no look at their entry.
        let (mut best, mut bar) = (Vec::new(), f32::MIN_POSITIVE);
        let mut offer = |bm25: f32, slot: Slot| {
            if bm25 >= bar && admit(slot.0) {
                best.push((bm25, slot));
                if best.len() == 2 * count {
                    keep_best(&mut best, count);
                    bar = best.iter().fold(f32::MAX, |least, &(bm25, _)| least.min(bm25));
                }
            }
            bar
        };
        match found.looked_up.is_empty() {
            true => found
                .slots
                .iter()
                .for_each(|&slot| _ = offer(found.by_slot[slot.index()].bm25, slot)),
            false => self.sum_by_blocks(found, offer),
        }
        keep_best(&mut best, count);
        best
    }

    /// Offers each memory's whole score, unless it is below what `offer` last asked for.
    fn sum_by_blocks(&self, found: &Matches, mut offer: impl FnMut(f32, Slot) -> f32) {
        let read = found
            .read
            .iter()
            .map(|(term, latest)| (term, &self.list_of(term)[self.list_of(term).len() - latest..]));
        let mut lists: Vec<_> =
            read.chain(found.looked_up.iter().map(|term| (term, self.list_of(term)))).collect();
        let (mut sums, mut bar) = ([0.0; BLOCK_SLOTS], 0.0);
        for first in (0..self.lengths.len()).step_by(BLOCK_SLOTS) {
            for (term, list) in &mut lists {
                while let Some(&posting) =
                    list.first().filter(|posting| posting.slot().index() < first + BLOCK_SLOTS)
                {
                    sums[posting.slot().index() % BLOCK_SLOTS] +=
                        term.bm25(posting, self.damping(found, posting.slot()));
                    *list = &list[1..];
                }
            }
            for (number, stretch) in sums.chunks(32).enumerate() {
                if stretch.iter().fold(false, |any, &sum| any | (sum >= bar)) {
                    (first + 32 * number..)
                        .zip(stretch)
                        .for_each(|(slot, &sum)| bar = offer(sum, Slot::new(slot)));
                }
            }
            sums.fill(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_that_is_looked_up_scores_as_one_that_is_read() {
        let (mut index, scope, count) = (WordIndex::default(), ScopeId(1), 3 * LONG_LIST);
        let bags = ["disk full", "disk disk slow", "disk", "pool"].map(|text| Bag::of("", text));
        (1000..count).for_each(|nth| index.add(scope, Slot::new(nth), &bags[nth % 4]));
        (0..1000).for_each(|nth| index.add(scope, Slot::new(nth), &bags[nth % 4]));

        let [mut bounded, exhaustive] = [Effort::Bounded, Effort::Exhaustive].map(|effort| {
            let mut found = Matches::default();
            index.search(scope, &Bag::of("", "full slow disk"), &[], effort, &mut found);
            found
        });
        assert_eq!((bounded.looked_up.len(), exhaustive.looked_up.len()), (1, 0));
        let [ours, exact] =
            [&bounded, &exhaustive].map(|found| index.best(found, 50, |slot| slot % 3 > 0));
        assert!(ours.len() == 50 && ours.iter().all(|best| exact.contains(best)));
        for turned_away in [50, 2] {
            let admit = |slot| slot % turned_away != 1;
            let sorted = |found: &Matches| {
                let mut best = index.best(found, 50, admit);
                best.sort_by_key(|&(_, slot)| slot);
                best
            };
            let afresh = sorted(&exhaustive);
            index.find_leaders(&mut bounded, 75);
            assert_eq!(sorted(&bounded), afresh);
        }
        for slot in (0..count).map(Slot::new) {
            assert_eq!(index.matched(&bounded, slot).bm25, index.matched(&exhaustive, slot).bm25);
        }
    }
}
