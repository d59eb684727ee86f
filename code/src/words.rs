//! Words in code, and BM25 over them.
//!
//! There are no postings. One pass over every bag costs a millisecond for 100,000 lines, and leaves
//! nothing to rebuild when a file changes.

use deja_memory::each_term;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The hash of a stemmed word, a name or a phrase.
pub(crate) type Term = u32;

/// BM25's usual saturation and length normalisation.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// Longer runs are hashes or encoded data.
const MAX_WORD_BYTES: usize = 80;
const PHRASE_WORDS: usize = 3;

/// The term of a name as it is spelled.
pub(crate) fn name_term(name: &str) -> Term {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as Term
}

/// The share of two sorted lists' terms that both have.
pub(crate) fn overlap(a: &[Term], b: &[Term]) -> f32 {
    let shared = a.iter().filter(|term| b.binary_search(term).is_ok()).count();
    shared as f32 / (a.len() + b.len() - shared).max(1) as f32
}

/// The terms of `text`: each identifier, and its parts.
pub(crate) fn terms(text: &str, mut emit: impl FnMut(Term)) {
    let runs =
        text.split(|c: char| c.is_ascii() && !(c.is_ascii_alphanumeric() || c == '_' || c == '-'));
    for run in runs.filter(|run| run.len() > 1 && (run.len() <= MAX_WORD_BYTES || !run.is_ascii()))
    {
        each_term(run, |term| emit(term as Term));
    }
}

/// Each few words in a row, by which a message is found where it is written.
pub(crate) fn phrases(text: &str) -> Vec<Term> {
    let lines = text.lines().map(|line| {
        line.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
    });
    let of_line = |words: Vec<&str>| -> Vec<Term> {
        words
            .windows(PHRASE_WORDS)
            .map(|words| deja_model::stable_hash(words.iter().copied()) as Term)
            .collect()
    };
    lines.flat_map(of_line).collect()
}

/// How often each term comes in a text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bag {
    /// Sorted by term.
    counts: Vec<(Term, u16)>,
    length: u32,
}

impl Bag {
    pub(crate) fn of(text: &str) -> Self {
        let mut all = Vec::new();
        terms(text, |term| all.push(term));
        Self::counting(all)
    }

    pub(crate) fn counting(mut terms: Vec<Term>) -> Self {
        terms.sort_unstable();
        let count = |run: &[Term]| (run[0], u16::try_from(run.len()).unwrap_or(u16::MAX));
        Self {
            counts: terms.chunk_by(|a, b| a == b).map(count).collect(),
            length: terms.len() as u32,
        }
    }

    pub(crate) fn has(&self, term: Term) -> bool {
        self.counts.binary_search_by_key(&term, |&(term, _)| term).is_ok()
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = Term> {
        self.counts.iter().map(|&(term, _)| term)
    }
}

/// Weighted terms to look for.
pub(crate) struct Query {
    places: HashMap<Term, usize>,
    weights: Vec<f32>,
    /// Set for the low bits of every term, since most terms of a bag are not wanted.
    may_want: Vec<bool>,
}

impl Query {
    const FILTER: usize = 1 << 14;

    /// The terms of several bags, each with its weight. Saying a word again adds less each time.
    pub(crate) fn of(parts: &[(&Bag, f32)]) -> Self {
        let mut query = Self {
            places: HashMap::default(),
            weights: Vec::new(),
            may_want: vec![false; Self::FILTER],
        };
        for (bag, weight) in parts {
            for &(term, count) in &bag.counts {
                let place = *query.places.entry(term).or_insert_with(|| {
                    query.weights.push(0.0);
                    query.weights.len() - 1
                });
                query.weights[place] += weight * (1.0 + f32::from(count).ln());
                query.may_want[term as usize % Self::FILTER] = true;
            }
        }
        query
    }

    /// The BM25 score of each bag, among these bags.
    pub(crate) fn scores<'a>(&self, bags: impl Iterator<Item = &'a Bag>) -> Vec<f32> {
        let mut lengths = Vec::new();
        let mut hits = Vec::new();
        let mut holders = vec![0.0_f32; self.weights.len()];
        for (number, bag) in bags.enumerate() {
            lengths.push(bag.length as f32);
            for (term, count) in
                bag.counts.iter().filter(|(term, _)| self.may_want[*term as usize % Self::FILTER])
            {
                if let Some(&place) = self.places.get(term) {
                    hits.push((number as u32, place as u32, f32::from(*count)));
                    holders[place] += 1.0;
                }
            }
        }
        let all = lengths.len() as f32;
        let usual_length = (lengths.iter().sum::<f32>() / all).max(1.0);
        let rarity = |holders: f32| (1.0 + (all - holders + 0.5) / (holders + 0.5)).ln();
        let worth: Vec<f32> = self
            .weights
            .iter()
            .zip(holders)
            .map(|(weight, holders)| weight * rarity(holders))
            .collect();
        let mut scores = vec![0.0; lengths.len()];
        for (number, place, count) in hits {
            let saturation = K1 * (1.0 - B + B * lengths[number as usize] / usual_length);
            scores[number as usize] +=
                worth[place as usize] * count * (K1 + 1.0) / (count + saturation);
        }
        scores
    }
}

/// The best `limit` of the positive scores, with their places, the best first.
pub(crate) fn best(scores: impl IntoIterator<Item = f32>, limit: usize) -> Vec<(usize, f32)> {
    let mut ranked: Vec<_> =
        scores.into_iter().enumerate().filter(|&(_, score)| score > 0.0).collect();
    let order = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    if ranked.len() > limit {
        ranked.select_nth_unstable_by(limit, order);
        ranked.truncate(limit);
    }
    ranked.sort_unstable_by(order);
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_identifier_outranks_its_parts_and_a_rare_word_a_common_one() {
        let bags = ["self.retry_limit = 3", "the limit of each retry", "the limit", "nothing"]
            .map(Bag::of);
        let scores = Query::of(&[(&Bag::of("retry_limit is ignored"), 1.0)]).scores(bags.iter());
        assert_eq!(best(scores, 9).iter().map(|&(place, _)| place).collect::<Vec<_>>(), [0, 1, 2]);
    }
}
