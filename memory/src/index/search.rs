//! BM25 over the terms of one scope, within a bounded effort.

use foldhash::HashMap;

use super::terms::{Bag, Term};
use super::words::{Posting, WordIndex, weighted};
use super::{Effort, ScopeId, Slot, keep_best};

const K1: f32 = 1.5;
const B: f32 = 0.8;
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
/// The parts into which a query's rarity is cut, where a quick estimate will do.
const SHARE_STEPS: f32 = 4096.0;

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
    scope: ScopeId,
    term: Term,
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
    /// For [`WordIndex::largest_share`], which leaves it all zeros.
    steps: Vec<u16>,
}

impl WordIndex {
    fn list_of(&self, term: &Sought) -> &[Posting] {
        self.list(term.scope, term.term)
    }

    /// No memory has a larger share of the query's rarity than this. It costs far less than a search.
    pub(crate) fn largest_share(
        &self,
        scope: ScopeId,
        query: &Bag,
        aliases: &[(Term, f32)],
        scratch: &mut Matches,
    ) -> f32 {
        let own = query.counts.iter().map(|&(term, _)| term);
        let whole: f32 = own.clone().map(|term| self.rarity(scope, term)).sum();
        let lists = own.chain(aliases.iter().map(|&(term, _)| term)).map(|term| {
            let steps = (SHARE_STEPS * self.rarity(scope, term) / whole).ceil() as u16;
            (self.list(scope, term), steps)
        });
        let (short, long): (Vec<_>, Vec<_>) = lists.partition(|(list, _)| list.len() <= LONG_LIST);
        if short.len() > MAX_QUERY_TERMS {
            return 1.0;
        }
        scratch.steps.resize(self.lengths.len(), 0);
        let mut most = 0;
        for &(list, steps) in &short {
            for posting in list {
                let sum = &mut scratch.steps[posting.slot().index()];
                *sum = sum.saturating_add(steps);
                most = most.max(*sum);
            }
        }
        for (list, _) in short {
            list.iter().for_each(|posting| scratch.steps[posting.slot().index()] = 0);
        }
        long.iter().fold(f32::from(most), |sum, &(_, steps)| sum + f32::from(steps)) / SHARE_STEPS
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
        found.per_length = K1 * B / self.mean_length(scope);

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
            let sought = Sought { scope, term, rarity: self.rarity(scope, term), weight };
            if is_bounded && read >= LONG_LIST && list.len() > LONG_LIST {
                summed += list.len();
                let has_room = found.looked_up.len() < MAX_LOOKUPS && summed <= SUMMED_BUDGET;
                found.looked_up.extend(has_room.then_some(sought));
            } else {
                let latest =
                    list.len().min(if is_bounded { POSTINGS_BUDGET - read } else { usize::MAX });
                read += latest;
                found.read.push((sought, latest));
            }
        }
        let Matches { read, by_slot, slots, per_length, .. } = found;
        for (term, latest) in read {
            let list = self.list_of(term);
            for &posting in &list[list.len() - *latest..] {
                let entry = &mut by_slot[posting.slot().index()];
                if entry.bm25 == 0.0 {
                    slots.push(posting.slot());
                }
                entry.add(posting, term, self.damping(*per_length, posting.slot()));
            }
        }
    }

    fn damping(&self, per_length: f32, slot: Slot) -> f32 {
        K1 * (1.0 - B) + per_length * self.lengths[slot.index()] as f32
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
                matched.add(posting, term, self.damping(found.per_length, slot));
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
        let (mut sums, mut bar, per_length) = ([0.0; BLOCK_SLOTS], 0.0, found.per_length);
        for first in (0..self.lengths.len()).step_by(BLOCK_SLOTS) {
            for (term, list) in &mut lists {
                let mut summed = 0;
                for &posting in list.iter().take_while(|it| it.slot().index() < first + BLOCK_SLOTS)
                {
                    let damping = self.damping(per_length, posting.slot());
                    sums[posting.slot().index() % BLOCK_SLOTS] += term.bm25(posting, damping);
                    summed += 1;
                }
                *list = &list[summed..];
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
    fn the_estimate_of_the_largest_share_is_close_and_never_below_it() {
        let (mut index, scope, mut found) = (WordIndex::default(), ScopeId(1), Matches::default());
        for (nth, text) in ["disk full on db", "disk slow", "pool is full"].iter().enumerate() {
            index.add(scope, Slot::new(nth), &Bag::of("", text));
        }
        for query in ["disk full", "slow pool", "disk on fire", "cache"].map(|it| Bag::of("", it)) {
            index.search(scope, &query, &[], Effort::Bounded, &mut found);
            let rarities = (0..3).map(|nth| index.matched(&found, Slot::new(nth)).rarity);
            let exact = rarities.fold(0.0, f32::max) / found.query_rarity;
            let estimate = index.largest_share(scope, &query, &[], &mut found);
            assert!((exact..exact + 0.001).contains(&estimate), "{estimate} for {exact}");
        }
    }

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
