//! Tells a paraphrase of a fact from a change to it, and both from another fact.
//!
//! No cosine threshold can: `50 MB` and `500 MB` are closer than most paraphrases. So the words
//! that differ are compared, and their order.

use std::ops::Range;

use super::language::{Part, Word, common_subsequence, differ_in_mood, words};

/// Longer texts are documents, and are the same only word for word.
const MAX_STATEMENT_BYTES: usize = 600;
/// How close two statements must be when they differ in nothing but fillers and word forms.
const SAME_WORDS_COSINE: f32 = 0.75;
/// How close they must be when a word is added or exchanged.
const REWORDED_COSINE: f32 = 0.83;
/// How close exchanged words must be to count as synonyms.
const SYNONYM_COSINE: f32 = 0.42;
/// The same at a statement's end, where its value stands and a wrong join would lose an update.
const VALUE_SYNONYM_COSINE: f32 = 0.62;
/// A subject can stand in these relations to many things at once.
const MANY_VALUED: &str = "like love enjoy hate dislik know speak own support accept includ contain \
    provid offer need requir depend call visit allerg interest friend can may";

/// How a new statement bears on a held one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Relation {
    /// It says the same.
    Same,
    /// It says the same if these two phrases do, to at least this cosine; else `otherwise` holds.
    SameIfSynonyms { phrases: [String; 2], cosine: f32, otherwise: Box<Relation> },
    /// It gives the same thing another value, or denies it.
    Changes,
    /// Both can be true.
    Apart,
}

/// A stretch in which two statements differ.
struct Gap {
    left: Range<usize>,
    right: Range<usize>,
}

fn gaps(left: &[Word], right: &[Word]) -> Vec<Gap> {
    let pairs = common_subsequence(left, right, |a, b| a.stem == b.stem);
    let (mut from, mut gaps) = ((0, 0), Vec::new());
    for (l, r) in pairs.into_iter().chain([(left.len(), right.len())]) {
        if (l, r) != from {
            gaps.push(Gap { left: from.0..l, right: from.1..r });
        }
        from = (l + 1, r + 1);
    }
    gaps
}

pub(crate) fn compare(held: &str, new: &str, cosine: f32) -> Relation {
    if held.split_whitespace().eq(new.split_whitespace()) {
        return Relation::Same;
    }
    if held.len().max(new.len()) > MAX_STATEMENT_BYTES {
        return Relation::Apart;
    }
    let may_be_same = !differ_in_mood(held, new);
    let (held, new) = (words(held), words(new));
    let otherwise = if changes_value(&held, &new) { Relation::Changes } else { Relation::Apart };
    paraphrase(&held, &new, cosine, &otherwise).filter(|_| may_be_same).unwrap_or(otherwise)
}

/// Whether two texts have the same words in the same order, but for fillers and word forms.
pub(crate) fn is_same_wording(a: &str, b: &str) -> bool {
    let stems = |text| words(text).into_iter().map(|word| word.stem);
    a.len().max(b.len()) <= 4 * MAX_STATEMENT_BYTES && stems(a).eq(stems(b))
}

fn paraphrase(held: &[Word], new: &[Word], cosine: f32, otherwise: &Relation) -> Option<Relation> {
    if cosine < SAME_WORDS_COSINE || reverses_direction(held, new) {
        return None;
    }
    let content = |words: &[Word]| -> Vec<Word> {
        words.iter().filter(|word| word.part != Part::Connective).cloned().collect()
    };
    let (held, new) = (content(held), content(new));
    let gaps = gaps(&held, &new);
    let dropped: Vec<&Word> = gaps.iter().flat_map(|gap| &held[gap.left.clone()]).collect();
    let added: Vec<&Word> = gaps.iter().flat_map(|gap| &new[gap.right.clone()]).collect();
    let differing = dropped.len() + added.len();
    if differing == 0 {
        return (!held.is_empty()).then_some(Relation::Same);
    }
    let moved =
        dropped.iter().any(|a| added.iter().any(|b| a.stem == b.stem || is_negated_form(a, b)));
    // `Ana Silva` for `Silva` is the same name in full.
    let fills_out_name = |words: &[Word], own: &Range<usize>, other: &Range<usize>| {
        other.is_empty()
            && words[own.start..]
                .iter()
                .take(own.len() + 1)
                .filter(|word| word.part == Part::Name)
                .count()
                > own.len()
    };
    let all_plain = gaps.iter().all(|Gap { left, right }| {
        held[left.clone()].iter().chain(&new[right.clone()]).all(|word| word.part == Part::Plain)
            || fills_out_name(&held, left, right)
            || fills_out_name(&new, right, left)
    });
    let shared = held.len() - dropped.len();
    if moved
        || !all_plain
        || cosine < REWORDED_COSINE
        || dropped.len().max(added.len()) > shared.min(3)
    {
        return None;
    }
    if dropped.is_empty() || added.is_empty() {
        return (differing <= 2).then_some(Relation::Same);
    }
    let at_end = gaps.last().is_some_and(|gap| {
        gap.left.end == held.len() && !gap.left.is_empty() && !gap.right.is_empty()
    });
    let phrase =
        |words: &[&Word]| words.iter().map(|word| &*word.spelling).collect::<Vec<_>>().join(" ");
    Some(Relation::SameIfSynonyms {
        phrases: [phrase(&dropped), phrase(&added)],
        cosine: if at_end { VALUE_SYNONYM_COSINE } else { SYNONYM_COSINE },
        otherwise: Box::new(otherwise.clone()),
    })
}

/// `safe` and `unsafe`, `encrypt` and `decrypt`.
fn is_negated_form(a: &Word, b: &Word) -> bool {
    let root = |word: &Word| {
        let prefixes = ["un", "non", "dis", "de", "en", "in", "im", "ex", "a"];
        let stripped = prefixes.iter().filter_map(|prefix| word.stem.strip_prefix(prefix));
        stripped.chain([&*word.stem]).map(str::to_owned).collect::<Vec<_>>()
    };
    root(a).iter().any(|root_of_a| root_of_a.len() > 2 && root(b).contains(root_of_a))
}

/// `copied to` and `copied from`, `calls` and `is called by`, `is on` and `is off`.
fn reverses_direction(held: &[Word], new: &[Word]) -> bool {
    let directions = |words: &[Word]| -> Vec<String> {
        let directed = words.iter().filter(|word| ["from", "by"].contains(&&*word.stem));
        directed.map(|word| word.stem.clone()).collect()
    };
    let leads = |words: &[Word]| -> Vec<String> {
        let pairs = words.windows(2).filter(|pair| ["from", "by"].contains(&&*pair[0].stem));
        let is_shared = |stem: &String| {
            [held, new].iter().all(|words| words.iter().any(|word| word.stem == *stem))
        };
        pairs.map(|pair| pair[1].stem.clone()).filter(is_shared).collect()
    };
    directions(held) != directions(new) || leads(held) != leads(new)
}

/// Whether the statements share their subject and relation, and differ in one value or a negation.
fn changes_value(held: &[Word], new: &[Word]) -> bool {
    let affirmed = |words: &[Word]| -> Vec<String> {
        let kept = words.iter().filter(|word| word.part != Part::Negation && word.stem != "longer");
        kept.map(|word| word.stem.clone()).collect()
    };
    if affirmed(held) == affirmed(new) {
        return held.len() != new.len();
    }
    let mut prefix = held.iter().zip(new).take_while(|(a, b)| a.stem == b.stem).count();
    // Two names that start alike are still two values.
    let is_name_at = |at: usize| {
        [held, new].iter().any(|words| words.get(at).is_some_and(|word| word.part == Part::Name))
    };
    while prefix > 1
        && is_name_at(prefix)
        && is_name_at(prefix - 1)
        && held[prefix - 1].follows_copula
            == new.get(prefix).is_some_and(|word| word.follows_copula)
    {
        prefix -= 1;
    }
    let (held_rest, new_rest) = (&held[prefix..], &new[prefix..]);
    let suffix = held_rest
        .iter()
        .rev()
        .zip(new_rest.iter().rev())
        .take_while(|(a, b)| a.stem == b.stem)
        .count();
    let (old, value) =
        (&held_rest[..held_rest.len() - suffix], &new_rest[..new_rest.len() - suffix]);
    let (Some(first_old), Some(first_new)) = (old.first(), value.first()) else { return false };
    let frame = &held[..prefix];
    let has = |words: &[Word], part| words.iter().any(|word| word.part == part);
    let only_connects = |words: &[Word]| words.iter().all(|word| word.part == Part::Connective);
    if only_connects(frame)
        || (only_connects(old) && only_connects(value))
        || has(old, Part::Negation) != has(value, Part::Negation)
    {
        return false;
    }
    // What differs must be the predicate, not the subject: `the capital of X is …`.
    let copula_comes_later = |words: &[Word], first: &Word| {
        !first.follows_copula && words.last().is_some_and(|last| last.follows_copula)
    };
    if copula_comes_later(held, first_old) || copula_comes_later(new, first_new) {
        return false;
    }
    let is_setting = |words: &[Word]| {
        words.len() <= 2
            && words
                .iter()
                .all(|w| matches!(w.part, Part::Number | Part::Contrast) || w.stem == "on")
    };
    if is_setting(old) && is_setting(value) {
        // `Server 1 runs …` names its subject with the number.
        return prefix >= 2 || first_new.follows_copula;
    }
    let is_many_valued =
        frame.iter().rev().take(2).any(|word| MANY_VALUED.split(' ').any(|stem| stem == word.stem));
    let names = |words: &[Word]| words.iter().all(|word| word.part != Part::Plain);
    // After a bare subject, a differing verb is another relation and not another value.
    let after_relation = frame.last().is_some_and(|last| last.part == Part::Connective)
        || (first_new.follows_copula
            && !frame[prefix - 1].follows_copula
            && is_described(frame, old, value))
        || (prefix >= 2
            && frame[prefix - 1].part == Part::Plain
            && (names(old) || names(value) || old.len().max(value.len()) <= 2));
    let ends_statement =
        held[held.len() - suffix..].iter().filter(|w| w.part == Part::Plain).count() <= 1
            && suffix <= 3;
    // `born in Paris` and `born in 1990` answer different questions.
    let is_when = |words: &[Word]| words.iter().all(Word::is_time_or_number);
    let answers_another =
        frame[prefix - 1].part == Part::Connective && is_when(old) != is_when(value);
    after_relation
        && !answers_another
        && ends_statement
        && !is_many_valued
        && !restates_frame(old, value)
}

/// `The owner of X is …` has one value. `Alice is …` can be many things at once.
fn is_described(frame: &[Word], old: &[Word], value: &[Word]) -> bool {
    let starts_relation = |words: &[Word]| matches!(words, [first, second, ..] if first.part == Part::Plain && second.part == Part::Connective);
    frame.iter().skip(1).any(|word| word.part != Part::Name)
        && !starts_relation(old)
        && !starts_relation(value)
        || old.iter().chain(value).all(|word| matches!(word.part, Part::Number | Part::Contrast))
}

/// Two values that share an ordinary word hold a relation of their own: `… of X go to Y`.
fn restates_frame(old: &[Word], value: &[Word]) -> bool {
    old.iter().any(|a| a.part == Part::Plain && value.iter().any(|b| a.stem == b.stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the vectors as close as they can be, so that only the words decide.
    #[track_caller]
    fn check(expected: &Relation, pairs: &[(&str, &str)]) {
        for (held, new) in pairs {
            let found = match compare(held, new, 0.99) {
                Relation::SameIfSynonyms { otherwise, .. } => *otherwise,
                decided => decided,
            };
            assert_eq!(&found, expected, "{held} / {new}");
        }
    }

    #[test]
    fn fillers_word_forms_and_spelled_numbers_change_nothing() {
        check(
            &Relation::Same,
            &[
                ("The cluster has three nodes.", "cluster has 3 nodes"),
                ("The job isn't running", "The job is not running."),
                ("Backups run each night", "The backup runs every night"),
            ],
        );
    }

    #[test]
    fn another_value_or_a_denial_is_a_change() {
        check(
            &Relation::Changes,
            &[
                ("The limit is 50 MB.", "The limit is 500 MB."),
                ("The offset is 5", "The offset is -5"),
                ("I live in Berlin.", "I live in Paris."),
                ("The owner of billing is Ana Silva.", "The owner of billing is Ben."),
                ("The owner of billing is Ana Silva.", "The owner of billing is Ana Costa."),
                ("The user prefers dark mode.", "The user prefers light mode."),
                ("The cluster has 3 nodes in each zone", "The cluster has 5 nodes in each zone"),
                ("Deploys are allowed.", "Deploys are no longer allowed."),
                ("The active slot is A", "The active slot is B"),
                ("Tracing is on", "Tracing is off"),
                ("The meeting is at 9 am.", "The meeting is at 9 pm."),
                ("The build status is ✅", "The build status is ❌"),
                ("The rate is 1,5 percent", "The rate is 15 percent"),
                ("The key is aBcD1", "The key is AbCd1"),
                ("The link carries 100 Mb", "The link carries 100 MB"),
            ],
        );
    }

    #[test]
    fn statements_that_can_both_be_true_stay_apart() {
        check(
            &Relation::Apart,
            &[
                ("Staging uses PostgreSQL 15.", "Production uses PostgreSQL 15."),
                ("The owner of billing is Ana.", "The owner of search is Ana."),
                ("The owner of billing is Ana.", "The owner of search is Ben."),
                ("Server 1 runs nginx", "Server 2 runs nginx"),
                ("Ana likes tea", "Ana likes hiking"),
                ("Ana is a doctor", "Ana is tall"),
                ("Ana was born in Paris", "Ana was born in 1990"),
                ("Ben is the CEO", "Ben is the former CEO"),
                ("The disk is encrypted", "The disk is partially encrypted"),
                ("Ana works at Acme", "Ana worked at Acme"),
                ("Ana is the team lead", "Ana was the team lead"),
                ("The database is running.", "Is the database running?"),
                ("Billing calls the ledger", "The ledger calls billing"),
                ("Billing calls the ledger", "Billing is called by the ledger"),
                ("Data is copied to the vault", "Data is copied from the vault"),
                ("Uploads are encrypted at rest", "Downloads are encrypted at rest"),
            ],
        );
    }
}
