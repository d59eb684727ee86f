//! Judges whether two events of different templates are the same problem.
//!
//! One tool words one problem in one way. So two events in the same frame that differ in a content
//! word are two problems, however close their vectors; and the host that two events share is no
//! evidence at all. Weights are log odds, set on model-labelled pairs such as those in `tests/cases`.

use deja_model::{Input, clip};

use crate::contrast::{Contrast, Word, split, words};
use crate::novelty::{Mark, exception_in, marks_of};

const DESCRIPTION_BYTES: usize = 600;
/// At this closeness, with half their words in common, the odds are even.
const EVEN_CLOSENESS: f32 = 0.6;
const CLOSENESS_WEIGHT: f32 = 10.0;
const WORDS_WEIGHT: f32 = 4.0;
/// A shared host or id brings the vectors closer by about 0.08, and proves nothing.
const SHARED_PLACE_WEIGHT: f32 = -0.8;
/// Each time that it has helped or misled with some other event counts for this much, to a limit.
const RECORD_WEIGHT: f32 = 0.5;
/// Two texts with this share of their words in the same order have one frame.
const FRAME_SHARE: f32 = 0.4;

/// What an event says is wrong.
pub(crate) struct Problem {
    /// Its words. One blank stands for each number, host and id.
    symptom: Vec<Word>,
    places: Vec<Word>,
    /// The words after its last colon: the message, without who reports it.
    message: Vec<Word>,
    pub(crate) marks: Vec<Mark>,
}

impl Problem {
    pub(crate) fn of(input: &Input) -> Self {
        let text = match exception_in(&input.text) {
            Some(exception) => exception.line.to_owned(),
            None if input.title == input.text => input.text.clone(),
            None => format!("{} {}", input.title, clip(&input.text, DESCRIPTION_BYTES)),
        };
        let message = words(text.rsplit(": ").next().unwrap_or_default());
        let mut problem =
            Self { symptom: Vec::new(), places: Vec::new(), message, marks: marks_of(input) };
        for word in split(&text) {
            if word.contains(char::is_numeric) || word == &*input.subject {
                problem.symptom.push(Word::BLANK);
                problem.places.extend(word.contains(char::is_alphabetic).then(|| Word::of(word)));
            } else {
                problem.symptom.extend(humps(word).map(Word::of));
            }
        }
        problem
    }

    /// `closeness` is that of their vectors, and `record` the log of how often the earlier one has
    /// helped, less that of how often it has misled.
    pub(crate) fn is_same_as(&self, earlier: &Self, closeness: f32, record: f32) -> bool {
        let contrast = Contrast::of(&earlier.symptom, &self.symptom);
        let is_passed_on =
            self.message == earlier.message && Mark::share_quoted_name(&earlier.marks, &self.marks);
        if Mark::are_at_odds(&earlier.marks, &self.marks)
            || (are_rivals(&contrast) && !is_passed_on)
        {
            return false;
        }
        let [own, other] = [self, earlier].map(Self::content);
        let shared = own.iter().filter(|word| other.contains(word)).count();
        let shared_share = shared as f32 / own.len().min(other.len()).max(1) as f32;
        let shares_place = self.places.iter().any(|place| earlier.places.contains(place));
        let log_odds = CLOSENESS_WEIGHT * (closeness - EVEN_CLOSENESS)
            + WORDS_WEIGHT * (shared_share - 0.5)
            + SHARED_PLACE_WEIGHT * f32::from(shares_place)
            + RECORD_WEIGHT * record;
        // One word in common is usually the name of a service.
        shared >= 2 && log_odds > 0.0
    }

    /// The different content words of the symptom.
    fn content(&self) -> Vec<Word> {
        let mut content = Vec::new();
        for &word in self.symptom.iter().filter(|word| word.is_content()) {
            content.extend((!content.contains(&word)).then_some(word));
        }
        content
    }
}

/// Whether two symptoms have one frame, and each has something else in it, or one a denial.
fn are_rivals(contrast: &Contrast) -> bool {
    let Contrast { left, right, pairs, gaps } = contrast;
    let is_moved = |word: &Word| {
        word.is_content() && right.contains(word) && contrast.shared().all(|kept| kept != word)
    };
    let [start, end] = [
        gaps.first().map_or(left.len(), |gap| gap.left.start),
        gaps.last().map_or(0, |gap| gap.left.end),
    ];
    let share_an_end = left[..start].iter().chain(&left[end..]).any(Word::is_content);
    let share_order = pairs.len() as f32 >= FRAME_SHARE * left.len().max(right.len()) as f32;
    let is_bare_denial =
        contrast.differs_in_negation() && !gaps.iter().any(|gap| contrast.changes_content(gap));
    // "Disk inode usage" narrows "disk usage" to another thing.
    let is_narrowed = matches!(&gaps[..], [gap] if contrast.changes_content(gap)
        && left[..start].last().is_some_and(Word::is_content)
        && left[end..].first().is_some_and(Word::is_content));
    (share_an_end || share_order)
        && !left.iter().any(is_moved)
        && (is_bare_denial || is_narrowed || gaps.iter().any(|gap| contrast.is_exchange(gap)))
}

/// `HostOutOfMemory` is four words.
fn humps(word: &str) -> impl Iterator<Item = &str> {
    let bytes = word.as_bytes();
    let is_start =
        move |&at: &usize| bytes[at].is_ascii_uppercase() && bytes[at - 1].is_ascii_lowercase();
    let ends = (1..word.len()).filter(is_start).chain([word.len()]);
    ends.scan(0, |start, end| Some(&word[std::mem::replace(start, end)..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With vectors that are very close, so that only the words can tell the two apart.
    fn is_same(earlier: &str, later: &str) -> bool {
        let [earlier, later] = [earlier, later].map(|text| Problem::of(&Input::event(text)));
        later.is_same_as(&earlier, 0.9, 0.0)
    }

    #[test]
    fn another_place_or_other_words_for_the_symptom_are_the_same_problem() {
        assert!(is_same("Vault on sec-1 is sealed", "Error from sec-3: Vault is sealed"));
        assert!(is_same("The shop cannot load its prices", "The shop could not load its prices"));
        assert!(is_same("Consumer billing is lagging", "Lag is growing for the billing consumer"));
    }

    #[test]
    fn another_symptom_product_or_identity_is_another_problem() {
        for (earlier, later) in [
            ("HostOutOfDiskSpace on web-1", "HostOutOfMemory on web-1"),
            ("Postgres uses 90% of its connections", "Redis uses 90% of its connections"),
            ("No module named 'yaml'", "Worker cannot start: no module named 'boto3'"),
            ("Disk usage is high on web-1", "Disk inode usage is high on web-1"),
            ("The backup job is running", "The backup job is not running"),
        ] {
            assert!(!is_same(earlier, later), "{later}");
        }
    }
}
