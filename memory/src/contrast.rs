//! Lines up two short texts word by word, to tell what they share from where they differ.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::index::{is_unspaced, term_of};

/// Aligning is quadratic, so a longer text is compared by its start.
const MAX_WORDS: usize = 128;
/// Vectors put a statement next to its denial, so only the words can tell the two apart. This is a
/// closed class, and `t` is what is left of "n't".
const NEGATIONS: &str = "not no never cannot t nicht kein keine nie pas non não niet не нет 不 没";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Content,
    /// It has a digit, as an id or an amount does.
    Number,
    Stop,
    Negation,
}

/// A word, by its stem.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Word {
    stem: u64,
    part: Part,
}

impl Word {
    /// Stands for a word that is left out of the comparison.
    pub(crate) const BLANK: Self = Self { stem: 0, part: Part::Stop };

    pub(crate) fn of(written: &str) -> Self {
        let lower = written.to_lowercase();
        let (stem, part) = match term_of(&lower) {
            _ if NEGATIONS.split(' ').any(|negation| negation == lower) => (0, Part::Negation),
            Some(term) if lower.contains(char::is_numeric) => (term, Part::Number),
            Some(term) if is_particle(written) => (term, Part::Stop),
            Some(term) => (term, Part::Content),
            None => (xxh3_64(lower.as_bytes()), Part::Stop),
        };
        Self { stem, part }
    }

    pub(crate) fn is_content(&self) -> bool {
        matches!(self.part, Part::Content | Part::Number)
    }

    pub(crate) fn is_number(&self) -> bool {
        self.part == Part::Number
    }
}

/// In any language with spaces, a word of a letter or two is mostly grammar, unless it is an acronym.
fn is_particle(written: &str) -> bool {
    let is_acronym = written.chars().all(|c| c.is_ascii_uppercase());
    written.chars().count() <= 2 && !is_acronym && !written.contains(is_unspaced)
}

/// Splits at spaces and punctuation, but keeps `db-3` and `9:30` whole. In a script without spaces,
/// each character is a word.
pub(crate) fn split(text: &str) -> impl Iterator<Item = &str> {
    let is_joiner = |c: char| matches!(c, '-' | '.' | ':' | '_');
    let runs = text.split(move |c: char| !c.is_alphanumeric() && !is_joiner(c));
    let parts = runs.flat_map(|run| run.split_inclusive(is_unspaced)).flat_map(|part| {
        let last = part.char_indices().next_back().filter(|&(_, c)| is_unspaced(c));
        <[&str; 2]>::from(part.split_at(last.map_or(part.len(), |(at, _)| at)))
    });
    parts.map(move |part| part.trim_matches(is_joiner)).filter(|w| !w.is_empty()).take(MAX_WORDS)
}

pub(crate) fn words(text: &str) -> Vec<Word> {
    split(text).map(Word::of).collect()
}

/// A stretch in which two texts differ.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(crate) left: Range<usize>,
    pub(crate) right: Range<usize>,
}

/// Two texts, aligned.
pub(crate) struct Contrast<'a> {
    pub(crate) left: &'a [Word],
    pub(crate) right: &'a [Word],
    /// The positions of the words that they share in order.
    pub(crate) pairs: Vec<(usize, usize)>,
    pub(crate) gaps: Vec<Gap>,
}

impl<'a> Contrast<'a> {
    pub(crate) fn of(left: &'a [Word], right: &'a [Word]) -> Self {
        let pairs = common_subsequence(left, right, Word::eq);
        let mut gaps = Vec::new();
        let mut from = (0, 0);
        for &(l, r) in pairs.iter().chain([&(left.len(), right.len())]) {
            if (l, r) != from {
                gaps.push(Gap { left: from.0..l, right: from.1..r });
            }
            from = (l + 1, r + 1);
        }
        Self { left, right, pairs, gaps }
    }

    /// The content words in a gap that only the left text has.
    pub(crate) fn dropped(&self, gap: &Gap) -> impl Iterator<Item = &'a Word> {
        only_in(&self.left[gap.left.clone()], self.right)
    }

    /// The content words in a gap that only the right text has.
    pub(crate) fn added(&self, gap: &Gap) -> impl Iterator<Item = &'a Word> {
        only_in(&self.right[gap.right.clone()], self.left)
    }

    /// Whether each text has content of its own in the gap.
    pub(crate) fn is_exchange(&self, gap: &Gap) -> bool {
        self.dropped(gap).next().is_some() && self.added(gap).next().is_some()
    }

    /// Whether either has.
    pub(crate) fn changes_content(&self, gap: &Gap) -> bool {
        self.dropped(gap).chain(self.added(gap)).next().is_some()
    }

    /// The content words that they share in order.
    pub(crate) fn shared(&self) -> impl Iterator<Item = &'a Word> {
        let left = self.left;
        self.pairs.iter().map(move |&(l, _)| &left[l]).filter(|word| word.is_content())
    }

    /// Whether one of them denies and the other does not.
    pub(crate) fn differs_in_negation(&self) -> bool {
        let denies = |words: &[Word]| words.iter().any(|word| word.part == Part::Negation);
        denies(self.left) != denies(self.right)
    }
}

fn only_in<'a>(own: &'a [Word], other: &'a [Word]) -> impl Iterator<Item = &'a Word> {
    own.iter().filter(|word| word.is_content() && !other.contains(word))
}

/// The positions in `left` and `right` of a longest common subsequence.
pub(crate) fn common_subsequence<T>(
    left: &[T],
    right: &[T],
    same: impl Fn(&T, &T) -> bool,
) -> Vec<(usize, usize)> {
    let width = right.len() + 1;
    let mut longest = vec![0_u16; (left.len() + 1) * width];
    for (l, a) in left.iter().enumerate().rev() {
        for (r, b) in right.iter().enumerate().rev() {
            longest[l * width + r] = match same(a, b) {
                true => longest[(l + 1) * width + r + 1] + 1,
                false => longest[(l + 1) * width + r].max(longest[l * width + r + 1]),
            };
        }
    }
    let (mut l, mut r) = (0, 0);
    let mut pairs = Vec::new();
    while l < left.len() && r < right.len() {
        if same(&left[l], &right[r]) {
            pairs.push((l, r));
            (l, r) = (l + 1, r + 1);
        } else if longest[(l + 1) * width + r] >= longest[l * width + r + 1] {
            l += 1;
        } else {
            r += 1;
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_times_stay_whole_and_unspaced_scripts_split_by_character() {
        let split = |text| split(text).collect::<Vec<_>>();
        assert_eq!(split("At 9:30, db-3 isn't up."), ["At", "9:30", "db-3", "isn", "t", "up"]);
        assert_eq!(split("Redis停止 now"), ["Redis", "停", "止", "now"]);
    }

    #[test]
    fn a_gap_holds_what_only_one_text_has() {
        let before = words("Backups run daily at noon");
        let after = words("The backup runs weekly at noon");
        let contrast = Contrast::of(&before, &after);
        let exchanges: Vec<_> = contrast.gaps.iter().map(|gap| contrast.is_exchange(gap)).collect();
        assert_eq!(exchanges, [false, true]);
        assert_eq!(contrast.shared().count(), 3);
    }
}
