//! Words that stand for each other here, learned from the stream and from feedback.

use deja_model::{Alias, MemoryId, Name, filled, stable_hash};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use unicode_normalization::char::is_combining_mark;

use crate::catalog::ScopeId;
use crate::index::{Bag, Term, term_of};
use deja_store::{Store, StoreError, Table};

/// A pair takes part in recall from this weight on.
const ACTIVE_WEIGHT: f32 = 0.45;
/// The share of the way to full weight for a word and its abbreviation: active at once.
const ABBREVIATION_STEP: f32 = 0.7;
/// The same for any two words on either side of a fix: active the fourth time.
const ASSOCIATION_STEP: f32 = 0.15;
const MAX_WORD_CHARACTERS: usize = 32;
/// How much of a text is searched for definitions.
const DEFINITION_BYTES: usize = 4096;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) alias: Alias,
    /// The memories that it was first learned from, so that it can be erased with them.
    origins: [MemoryId; 2],
}

pub(crate) struct Lexicon {
    pairs: HashMap<u64, Pair>,
    active: Active,
    capacity: usize,
}

/// One direction of a pair. A word has several terms where its script has no spaces.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
struct Expansion {
    from: Vec<Term>,
    to: Vec<Term>,
    weight: f32,
}

/// The expansions of each scope, in order, by the first of the terms that they start from.
#[derive(Default)]
struct Active(HashMap<u64, Vec<Expansion>>);

impl Active {
    /// The key and the entry of each direction of a pair, if it is strong enough to take part.
    fn entries(alias: &Alias) -> impl Iterator<Item = (u64, Expansion)> {
        let words = Some(&alias.words).filter(|_| alias.weight >= ACTIVE_WEIGHT);
        let directions = words.into_iter().flat_map(|[a, b]| [(a, b), (b, a)]);
        directions.filter_map(|(from, to)| {
            let expansion = Expansion { from: terms(from), to: terms(to), weight: alias.weight };
            Some((expansion.from.first()? ^ ScopeId::of(&alias.scope).0, expansion))
        })
    }

    fn add(&mut self, alias: &Alias) {
        for (key, entry) in Self::entries(alias) {
            let expansions = self.0.entry(key).or_default();
            expansions.insert(expansions.partition_point(|other| *other < entry), entry);
        }
    }

    fn remove(&mut self, alias: &Alias) {
        for (key, entry) in Self::entries(alias) {
            let expansions = self.0.entry(key).or_default();
            if let Some(index) = expansions.iter().position(|other| *other == entry) {
                expansions.remove(index);
            }
            if expansions.is_empty() {
                self.0.remove(&key);
            }
        }
    }
}

/// The terms by which the index knows a word.
fn terms(word: &str) -> Vec<Term> {
    match word.is_ascii() {
        true => Vec::from_iter(term_of(word)),
        false => Bag::of("", word).counts.iter().map(|&(term, _)| term).collect(),
    }
}

fn key_of(scope: &str, words: &[Name; 2]) -> u64 {
    stable_hash([scope, words[0].as_str().min(&words[1]), words[0].as_str().max(&words[1])])
}

/// Whether `short` could be written for `long`: `pg` for `postgres`, `k8s` for `kubernetes`.
fn abbreviates(short: &str, long: &str) -> bool {
    let mut letters = long.chars();
    // A number stands for that many letters, so `p99` is not short for `paying`.
    let digits = short.trim_matches(|c: char| !c.is_ascii_digit());
    let fits = |count: usize| short.len() - digits.len() + count == long.len();
    (2..=5).contains(&short.len())
        && (digits.is_empty() || digits.parse().is_ok_and(fits))
        && long.len() >= 2 * short.len()
        && short.chars().next() == long.chars().next()
        && short.chars().filter(|c| !c.is_ascii_digit()).all(|c| letters.any(|letter| letter == c))
}

/// The words of a text that a lexicon could hold, in lower case.
pub(crate) fn words_of(text: &str) -> impl Iterator<Item = Name> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c));
    let fitting =
        words.filter(|word| word.len() >= 2 && word.chars().count() <= MAX_WORD_CHARACTERS);
    fitting
        .filter(|word| word.starts_with(char::is_alphabetic))
        .map(|word| word.to_lowercase().into())
}

impl Lexicon {
    pub(crate) fn load(store: &Store, capacity: usize) -> Result<Self, StoreError> {
        let mut lexicon = Self { pairs: HashMap::default(), active: Active::default(), capacity };
        store.scan(Table::Alias, |key, pair, _| drop(lexicon.pairs.insert(key, pair)))?;
        lexicon.pairs.values().for_each(|pair| lexicon.active.add(&pair.alias));
        Ok(lexicon)
    }

    /// The terms that stand for a query's, each with how much it counts.
    pub(crate) fn expand(&self, scope: ScopeId, query: &Bag) -> Vec<(Term, f32)> {
        let candidates =
            query.counts.iter().filter_map(|(term, _)| self.active.0.get(&(term ^ scope.0)));
        let named = candidates
            .flatten()
            .filter(|alias| alias.from.iter().all(|&term| query.contains(term)));
        let terms = named.flat_map(|alias| alias.to.iter().map(|&term| (term, alias.weight)));
        terms.filter(|&(term, _)| !query.contains(term)).collect()
    }

    /// Learns from definitions such as `postgres (pg)` and `dead letter queue (DLQ)`.
    pub(crate) fn read(&mut self, store: &mut Store, scope: &Name, text: &str, origin: MemoryId) {
        let text = deja_model::clip(text, DEFINITION_BYTES);
        for (at, _) in text.match_indices(" (") {
            let inside = text[at + 2..].split_once(')').map_or("", |(inside, _)| inside);
            let Some(short) = words_of(inside).next().filter(|word| word.len() == inside.len())
            else {
                continue;
            };
            let before = text[..at].rsplit(' ').take(short.len()).flat_map(words_of);
            let mut long: Vec<Name> = before.collect();
            let initials = long.iter().rev().filter_map(|word| word.chars().next());
            if !initials.eq(short.chars()) {
                long.truncate(1);
                long.retain(|word| abbreviates(&short, word) || abbreviates(word, &short));
            }
            for word in long {
                self.strengthen(
                    store,
                    scope,
                    [short.clone(), word],
                    ABBREVIATION_STEP,
                    [origin; 2],
                );
            }
        }
    }

    /// Learns from the words that only a problem has, and those that only what helped with it has.
    pub(crate) fn associate(
        &mut self,
        store: &mut Store,
        scope: &Name,
        sides: [&[Name]; 2],
        origins: [MemoryId; 2],
    ) {
        for (a, b) in sides[0].iter().flat_map(|a| sides[1].iter().map(move |b| (a, b))) {
            let step = if abbreviates(a, b) || abbreviates(b, a) {
                ABBREVIATION_STEP
            } else {
                ASSOCIATION_STEP
            };
            self.strengthen(store, scope, [a.clone(), b.clone()], step, origins);
        }
    }

    fn strengthen(
        &mut self,
        store: &mut Store,
        scope: &Name,
        words: [Name; 2],
        step: f32,
        origins: [MemoryId; 2],
    ) {
        let key = key_of(scope, &words);
        if words[0] == words[1] || !self.pairs.contains_key(&key) && !self.make_room(store) {
            return;
        }
        let alias = filled!(Alias { scope: scope.clone(), words, weight: 0.0, manual: false });
        let pair = self.pairs.entry(key).or_insert(Pair { alias, origins });
        if !pair.alias.manual {
            self.active.remove(&pair.alias);
            pair.alias.weight += (1.0 - pair.alias.weight) * step;
            self.active.add(&pair.alias);
            store.put(Table::Alias.key(key), pair);
        }
    }

    /// Drops the weakest and oldest eighth of the learned pairs when the lexicon is full.
    fn make_room(&mut self, store: &mut Store) -> bool {
        if self.pairs.len() >= self.capacity {
            let learned = self.pairs.iter().filter(|(_, pair)| !pair.alias.manual);
            let mut order: Vec<_> =
                learned.map(|(&key, p)| (p.alias.weight.to_bits(), p.origins[0], key)).collect();
            let dropped = self.capacity.div_ceil(8);
            if dropped < order.len() {
                order.select_nth_unstable(dropped);
            }
            for &(.., key) in order.iter().take(dropped) {
                self.pairs.remove(&key).inspect(|pair| self.active.remove(&pair.alias));
                store.delete(Table::Alias.key(key));
            }
        }
        self.pairs.len() < self.capacity
    }

    /// Enters a person's pair. A weight of zero keeps the pair from being learned again.
    pub(crate) fn set(&mut self, store: &mut Store, mut alias: Alias) -> Result<(), String> {
        for word in &mut alias.words {
            let read = words_of(word)
                .next()
                .filter(|read| *read == word.to_lowercase() && !terms(read).is_empty());
            *word = read.ok_or_else(|| {
                format!("{word:?} is not one word of 2 to {MAX_WORD_CHARACTERS} characters that recall uses")
            })?;
        }
        if !(0.0..=1.0).contains(&alias.weight) {
            return Err("an alias's weight is between 0 and 1".to_owned());
        }
        let key = key_of(&alias.scope, &alias.words);
        if !self.pairs.contains_key(&key) && !self.make_room(store) {
            return Err(format!("the lexicon is full, with {} entered aliases", self.capacity));
        }
        let pair =
            Pair { alias: filled!(Alias { manual: true, ..alias }), origins: Default::default() };
        store.put(Table::Alias.key(key), &pair);
        self.active.add(&pair.alias);
        self.pairs.insert(key, pair).inspect(|old| self.active.remove(&old.alias));
        Ok(())
    }

    pub(crate) fn unset(&mut self, store: &mut Store, alias: &Alias) -> Result<(), String> {
        let words = alias.words.clone().map(|word| word.to_lowercase().into());
        let key = key_of(&alias.scope, &words);
        let pair = self.pairs.remove(&key).ok_or("the lexicon has no such pair")?;
        self.active.remove(&pair.alias);
        store.delete(Table::Alias.key(key));
        Ok(())
    }

    /// Removes what was learned from one memory, or from all.
    pub(crate) fn unlearn(&mut self, store: &mut Store, origin: Option<MemoryId>) {
        self.remove(store, |pair| {
            !pair.alias.manual && origin.is_none_or(|id| pair.origins.contains(&id))
        });
    }

    /// Removes every pair of one scope, or of all, whoever entered it.
    pub(crate) fn drop_scope(&mut self, store: &mut Store, scope: Option<&str>) {
        self.remove(store, |pair| scope.is_none_or(|scope| pair.alias.scope == scope));
    }

    fn remove(&mut self, store: &mut Store, goes: impl Fn(&Pair) -> bool) {
        for (key, pair) in self.pairs.extract_if(|_, pair| goes(pair)) {
            self.active.remove(&pair.alias);
            store.delete(Table::Alias.key(key));
        }
    }

    /// The pairs that take part in recall, or that a person entered.
    pub(crate) fn list(&self) -> Vec<Alias> {
        let shown = self
            .pairs
            .values()
            .map(|pair| &pair.alias)
            .filter(|a| a.manual || a.weight >= ACTIVE_WEIGHT);
        let mut aliases: Vec<_> = shown.cloned().collect();
        aliases.sort_by(|a, b| (&a.scope, &a.words).cmp(&(&b.scope, &b.words)));
        aliases
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_in_an_abbreviation_counts_the_letters_left_out() {
        assert!(abbreviates("k8s", "kubernetes") && abbreviates("pg", "postgres"));
        assert!(!abbreviates("p99", "paying") && !abbreviates("db3", "database"));
    }
}
