//! Guesses whether a later fact speaks of the same matter as an earlier one.
//!
//! The guess only ranks and marks. Weights are log odds, rounded from logistic fits on
//! model-labelled pairs, such as those in `tests/cases`.

use crate::contrast::{Contrast, Gap, Word, words};
use crate::index::Bag;
use deja_embed::{Embedder, Vector};

/// Longer texts are documents, which speak of many matters.
const MAX_STATEMENT_BYTES: usize = 600;

const BIAS: f32 = -6.3;
const CLOSENESS_WEIGHT: f32 = 11.3;
const CHANGE_WEIGHT: f32 = 11.5;
const RARE_WORDS_WEIGHT: f32 = 1.9;
const COMMON_WORDS_WEIGHT: f32 = -5.3;
const SAME_FRAME_WEIGHT: f32 = 3.0;
const OTHER_SUBJECT_WEIGHT: f32 = -1.2;
const OTHER_ROLE_WEIGHT: f32 = -1.1;
/// Each fact has words of its own that the scope uses often, as in "born in" and "citizen of".
const TWO_RELATIONS_WEIGHT: f32 = -6.0;
/// A later fact that sounds this much more like a change is expected to use other words.
const CLEAR_CHANGE: f32 = 0.1;
/// With a question at hand, the pair's own log odds count for this much, beside its [`Lead`].
const PAIR_WEIGHT: f32 = 0.55;
const LEAD_WEIGHT: f32 = 9.5;
const QUESTION_BIAS: f32 = -1.2;
/// A greater lead says no more.
const MAX_LEAD: f32 = 0.25;

/// Below these log odds, not even a chain of likely steps connects the two.
const IMPLAUSIBLE: f32 = -4.5;
/// A model puts any two texts in a language that it does not know at least this close.
const FOREIGN_CLOSENESS: f32 = 0.4;
/// Facts this close, with no value exchanged, say one thing in two ways.
const PARAPHRASE_CLOSENESS: f32 = 0.88;

/// A fact, ready to be compared.
pub(crate) struct Statement {
    words: Vec<Word>,
    /// Each term, with one over the number of facts that have it, other than the pair.
    terms: Vec<(u64, f32)>,
    pub(crate) vector: Vector,
    /// How much it sounds like a change.
    change: f32,
    is_foreign: bool,
}

impl Statement {
    /// `frequency` says how many memories of the scope have a term. A document is no statement.
    pub(crate) fn of(
        text: &str,
        vector: Vector,
        embedder: &Embedder,
        frequency: impl Fn(u64) -> usize,
    ) -> Option<Self> {
        let rarity = |term| 1.0 / (frequency(term).saturating_sub(2) + 1) as f32;
        (text.len() <= MAX_STATEMENT_BYTES).then(|| Self {
            words: words(text),
            terms: Bag::of("", text).counts.iter().map(|&(term, _)| (term, rarity(term))).collect(),
            change: embedder.likeness_to_change(&vector),
            is_foreign: !embedder.vocabulary().knows_language(text),
            vector,
        })
    }

    /// The first content word and its position: usually what the statement is about.
    fn subject(&self) -> Option<(usize, &Word)> {
        let is_about_speaker = self.words.first().is_some_and(|first| *first == Word::of("I"));
        self.words.iter().enumerate().find(|(_, word)| word.is_content() && !is_about_speaker)
    }

    /// Whether it has a term that is common in the scope, and that `other` lacks.
    fn has_own_relation(&self, other: &Self) -> bool {
        self.terms.iter().any(|term| term.1 < 1.0 && !other.terms.contains(term))
    }

    fn content(&self) -> impl DoubleEndedIterator<Item = &Word> {
        self.words.iter().filter(|word| word.is_content())
    }

    /// Whether it ends with what `other` is about, as "X wrote Y" does for "Y is long".
    fn ends_with_subject_of(&self, other: &Self) -> bool {
        other.subject().is_some_and(|(_, subject)| {
            self.content().rev().take(3).any(|word| word == subject)
                && self.content().take(2).all(|word| word != subject)
        })
    }
}

/// How far a later fact is ahead of every unrelated one that a question found.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Lead {
    /// In closeness to the question.
    pub(crate) question: f32,
    /// In closeness to the earlier fact.
    pub(crate) earlier: f32,
}

/// What an earlier fact and a later one have in common.
pub(crate) struct Comparison {
    /// Missing when they are plainly about two things.
    log_odds: Option<f32>,
    /// The earlier fact's words that name what it is about, where the later has others.
    qualifier: Vec<Word>,
    /// Its other content words.
    claim: Vec<Word>,
    is_paraphrase: bool,
}

impl Comparison {
    /// `closeness` is that of their vectors.
    pub(crate) fn of(earlier: &Statement, later: &Statement, closeness: f32) -> Self {
        let contrast = Contrast::of(&earlier.words, &later.words);
        let are_foreign = earlier.is_foreign && later.is_foreign;
        let closeness = match are_foreign {
            true => (closeness - FOREIGN_CLOSENESS) / (1.0 - FOREIGN_CLOSENESS),
            false => closeness,
        };
        let shared = earlier.terms.iter().filter(|term| later.terms.contains(term));
        let rarity = |&(_, rarity): &(u64, f32)| rarity;
        let rare_words = shared.clone().map(rarity).sum::<f32>()
            / earlier.terms.iter().map(rarity).sum::<f32>().max(f32::MIN_POSITIVE);
        let common_words =
            shared.map(|term| 1.0 - rarity(term)).sum::<f32>() / earlier.terms.len().max(1) as f32;
        let has_other_role =
            earlier.ends_with_subject_of(later) || later.ends_with_subject_of(earlier);
        let is_same_frame = is_same_frame(&contrast);
        let change = later.change - earlier.change;
        let has_other_subject = has_other_subject(earlier, later);
        let has_two_relations = !is_same_frame
            && change < CLEAR_CHANGE
            && earlier.has_own_relation(later)
            && later.has_own_relation(earlier);
        let log_odds = BIAS
            + CLOSENESS_WEIGHT * closeness
            + CHANGE_WEIGHT * change
            + RARE_WORDS_WEIGHT * rare_words
            // A frame's words are common once it has had many values.
            + if is_same_frame { SAME_FRAME_WEIGHT } else { COMMON_WORDS_WEIGHT * common_words }
            + OTHER_SUBJECT_WEIGHT * f32::from(has_other_subject)
            + OTHER_ROLE_WEIGHT * f32::from(has_other_role)
            + TWO_RELATIONS_WEIGHT * f32::from(has_two_relations);

        let qualifier: Vec<Word> = match &contrast.gaps[..] {
            [gap]
                if may_hold_names(&contrast, gap)
                    && earlier.words[gap.left.end..].iter().any(Word::is_content) =>
            {
                contrast.dropped(gap).copied().collect()
            }
            _ if has_other_subject => earlier.content().take(1).copied().collect(),
            _ => Vec::new(),
        };
        let claim = earlier.content().filter(|word| !qualifier.contains(word)).copied().collect();
        let is_paraphrase = closeness >= PARAPHRASE_CLOSENESS
            && !contrast.differs_in_negation()
            && !contrast.gaps.iter().any(|gap| contrast.is_exchange(gap));
        let is_apart = differ_in_thing_and_value(&contrast)
            || denies_another_value(&contrast)
            || (are_foreign && earlier.content().all(|word| !later.words.contains(word)));
        Self { log_odds: (!is_apart).then_some(log_odds), qualifier, claim, is_paraphrase }
    }

    fn exceeds(&self, bar: f32) -> bool {
        self.log_odds.is_some_and(|log_odds| log_odds > bar)
    }

    /// Whether the two alone are enough to mark the earlier fact.
    pub(crate) fn is_likely(&self) -> bool {
        self.exceeds(0.0)
    }

    pub(crate) fn is_possible(&self) -> bool {
        self.exceeds(IMPLAUSIBLE)
    }

    /// Whether they seem two answers to one question.
    pub(crate) fn is_likely_given(&self, lead: Lead) -> bool {
        let lead = lead.question.clamp(0.0, MAX_LEAD) + lead.earlier.clamp(0.0, MAX_LEAD);
        self.is_likely() || self.exceeds(-(QUESTION_BIAS + LEAD_WEIGHT * lead) / PAIR_WEIGHT)
    }

    /// Whether a question names what sets the earlier fact apart: "staging", not "production".
    ///
    /// One that repeats the whole fact asks whether it still holds, unless it names an id.
    pub(crate) fn is_earlier_meant_by(&self, question: &[Word]) -> bool {
        let asks_for_value = self.claim.iter().any(|word| !question.contains(word));
        let mut named = self.qualifier.iter().filter(|word| question.contains(word));
        named.any(|word| asks_for_value || word.is_number())
    }

    pub(crate) fn is_paraphrase(&self) -> bool {
        self.is_paraphrase
    }
}

/// "The primary database is db-3" and "… db-7".
fn is_same_frame(contrast: &Contrast) -> bool {
    let content = |words: &[Word]| words.iter().filter(|word| word.is_content()).count();
    let shortest = content(contrast.left).min(content(contrast.right));
    let shared = contrast.shared().count();
    matches!(&contrast.gaps[..], [gap] if gap.left.start > 0)
        && shared >= 2
        && 2 * shared + 1 >= shortest
}

/// "My sister …" and "My mother …".
fn has_other_subject(earlier: &Statement, later: &Statement) -> bool {
    earlier.subject().zip(later.subject()).is_some_and(|((at, own), (other_at, other))| {
        at == other_at
            && earlier.words[..at] == later.words[..at]
            && !later.words.contains(own)
            && !earlier.words.contains(other)
    })
}

/// Whether a gap starts after a word such as "of", where a name of any length may stand.
fn follows_particle(contrast: &Contrast, gap: &Gap) -> bool {
    let before = &contrast.left[..gap.left.start];
    before.iter().any(Word::is_content) && before.last().is_some_and(|last| !last.is_content())
}

/// Whether a gap could hold two names of things.
fn may_hold_names(contrast: &Contrast, gap: &Gap) -> bool {
    const MAX_NAME_WORDS: usize = 3;
    follows_particle(contrast, gap)
        || (gap.left.len() <= MAX_NAME_WORDS && gap.left.len().abs_diff(gap.right.len()) <= 1)
}

/// "The export job runs on worker-1" and "The import job runs on worker-2".
fn differ_in_thing_and_value(contrast: &Contrast) -> bool {
    let [thing, rest @ ..] = &contrast.gaps[..] else { return false };
    let mut values = rest.iter().filter(|gap| !gap.left.is_empty() && !gap.right.is_empty());
    let Some(value) = values.rfind(|gap| contrast.changes_content(gap)) else { return false };
    let relation = &contrast.left[thing.left.end..value.left.start];
    contrast.is_exchange(thing)
        && may_hold_names(contrast, thing)
        && (relation.iter().any(|word| word.is_content() && contrast.right.contains(word))
            || follows_particle(contrast, thing)
            || (thing.left.start > 0 && thing.left.len() == 1 && thing.right.len() == 1))
}

/// "Use staging" and "Do not use production".
fn denies_another_value(contrast: &Contrast) -> bool {
    let mut changing = contrast.gaps.iter().filter(|gap| contrast.changes_content(gap));
    match (changing.next(), changing.next()) {
        (Some(only), None) => {
            contrast.differs_in_negation()
                && contrast.is_exchange(only)
                && contrast.gaps.first() != Some(only)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the vectors as close as they can be, so that only the words decide.
    fn compare(earlier: &str, later: &str) -> Comparison {
        let statement = |text| Statement {
            words: words(text),
            terms: Vec::new(),
            vector: Vector::default(),
            change: 0.0,
            is_foreign: false,
        };
        Comparison::of(&statement(earlier), &statement(later), 1.0)
    }

    #[test]
    fn close_vectors_do_not_connect_facts_about_two_things() {
        for (earlier, later) in [
            ("The minimum length is 12.", "The maximum length is 128."),
            ("The owner of billing is Ana.", "The owner of search is Ben."),
            ("Use the staging cluster.", "Do not use the production cluster."),
        ] {
            assert!(!compare(earlier, later).is_possible(), "{later}");
        }
        assert!(compare("The limit is 50 MB.", "We raised the limit to 500 MB.").is_likely());
    }

    #[test]
    fn a_question_can_single_out_a_thing_but_not_a_stale_value() {
        let things = compare("Staging uses Postgres.", "Production uses Postgres.");
        assert!(things.is_earlier_meant_by(&words("What does staging use?")));
        let values = compare("Ana lives in Berlin.", "Ana lives in Lisbon.");
        assert!(!values.is_earlier_meant_by(&words("Does Ana live in Berlin?")));
        let tastes = compare("Ana likes open offices.", "Ana dislikes open offices.");
        assert!(!tastes.is_earlier_meant_by(&words("Does Ana like open offices?")));
    }

    #[test]
    fn another_value_or_a_denial_is_no_paraphrase() {
        assert!(compare("Ana leads billing.", "Billing is what Ana leads.").is_paraphrase());
        assert!(!compare("Ana takes metformin.", "Ana takes warfarin.").is_paraphrase());
        assert!(!compare("Ana drives.", "Ana doesn't drive.").is_paraphrase());
    }
}
