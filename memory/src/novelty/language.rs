//! Reduces an English statement to the words that carry its meaning.
//!
//! Other languages pass through word by word, so they join only when their words are the same.

use rust_stemmers::{Algorithm, Stemmer};

/// Words whose presence changes no claim.
const FILLERS: &str = "a an the some this that these those is are was were be been being am has \
    have had do does did it its there which who s just now currently very really also please so but then";
/// Words that tie a statement together. Swapping one for another seldom matters.
const CONNECTIVES: &str =
    "of in on at to for with by from into onto through across along as and while via";
const NEGATIONS: &str = "not no never none cannot nor neither";
const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve";
/// The words of one group mean the same. The first stands for all.
const SYNONYMS: &[&str] = &[
    "each every",
    "must should shall",
    "allow permit",
    "start begin launch",
    "man guy",
    "woman lady",
];
/// Vectors place these close to their opposites or neighbours, so they are never interchangeable.
const CONTRASTS: &str = "before after above below over under more less most least min max minimum \
    maximum first last next previous second third always sometimes often rarely only all any \
    without except unless until if or can may might must could will would true false yes on off \
    up down left right top bottom north south east west inner outer internal external public \
    private primary secondary read write import export input output upload download inbound \
    outbound ingress egress push pull send receive source target client server start stop open \
    close enable disable allow deny accept reject add remove increase decrease raise lower high \
    low large small fast slow old new early late hot cold light dark win lose buy sell pass fail \
    success failure production staging development test millisecond minute hour day week month \
    year hourly daily nightly weekly monthly yearly morning evening night weekday weekend monday \
    tuesday wednesday thursday friday saturday sunday byte kb mb gb tb hundred thousand million \
    billion red green blue yellow black white he she his her i you we they my your our their man \
    woman boy girl father mother son daughter brother sister husband wife former ex future quit used \
    plan intend want hope try pretend claim seem deny refuse almost half partial maybe perhaps fake \
    temporary seldom once twice again still yet soon";
/// Words for when, which are another sort of value than where or who.
const TIMES: &str = "january february march april may june july august september october november \
    december monday tuesday wednesday thursday friday saturday sunday morning noon afternoon evening \
    night midnight weekend weekends today tomorrow yesterday spring summer autumn winter";

/// What a word does in a statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Connective,
    Negation,
    /// A number, or a name with a digit in it.
    Number,
    /// A capitalised word or an identifier.
    Name,
    Contrast,
    Plain,
}

#[derive(Debug, Clone)]
pub(super) struct Word {
    pub(super) spelling: String,
    pub(super) stem: String,
    pub(super) part: Part,
    /// Whether a form of "to be" or "to have" comes anywhere before it.
    pub(super) follows_copula: bool,
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of a statement, without its fillers.
pub(super) fn words(statement: &str) -> Vec<Word> {
    let stemmer = Stemmer::create(Algorithm::English);
    let stem = |word: &str| stemmer.stem(word).into_owned();
    let contrasts: Vec<String> = CONTRASTS.split(' ').map(stem).collect();
    let expanded =
        (statement.replace('’', "'").replace("can't", "can not").replace("cannot", "can not"))
            .replace("won't", "will not")
            .replace("n't", " not")
            .replace("!=", "≠")
            .replace("'ve", "")
            .replace("'re", "")
            .replace("'m", "");
    // In a headline, every word has a capital and none is a name for that.
    let capitals = expanded.split(' ').filter(|word| word.starts_with(char::is_uppercase)).count();
    let is_headline = capitals > 3 && capitals * 4 > expanded.split(' ').count() * 3;

    let (mut words, mut follows_copula) = (Vec::new(), false);
    for (index, written) in split(&expanded).enumerate() {
        let lower = written.to_lowercase();
        let is_label =
            index > 0 && written.len() == 1 && written != lower && written != "I" && !is_headline;
        let follows_number = words.last().is_some_and(|last: &Word| last.part == Part::Number);
        if lists(FILLERS, &lower) && !is_label && !(follows_number && lower == "am") {
            follows_copula |= lists("is are was were am has have", &lower);
            continue;
        }
        let mut word =
            Word { stem: stem(&lower), spelling: lower, part: Part::Plain, follows_copula };
        if let Some(group) =
            SYNONYMS.iter().find(|group| group.split(' ').any(|w| stem(w) == word.stem))
        {
            word.stem = stem(group.split(' ').next().unwrap_or_default());
        }
        word.part = if let Some(value) = NUMBERS.split(' ').position(|name| name == word.spelling) {
            word.stem = value.to_string();
            Part::Number
        } else if written.contains(char::is_numeric) || !written.contains(char::is_alphabetic) {
            word.stem = number_stem(written);
            Part::Number
        } else if follows_number && written.len() == 2 && written.ends_with(['b', 'B', 'm']) {
            // `am` is not `pm`, and `Mb` is not `MB`.
            word.stem = word.spelling.replace(
                'b',
                if written.starts_with(char::is_uppercase) && written.ends_with('b') {
                    "bit"
                } else {
                    "b"
                },
            );
            Part::Contrast
        } else if lists(NEGATIONS, &word.spelling) {
            word.stem = "not".to_owned();
            Part::Negation
        } else if lists(CONNECTIVES, &word.spelling) {
            Part::Connective
        } else if contrasts.contains(&word.stem)
            || (word.spelling.ends_with("ly") && written == word.spelling)
        {
            Part::Contrast
        } else if written.contains(['_', '.', '/']) || !written.is_ascii() {
            word.stem.clone_from(&word.spelling);
            Part::Name
        } else if written != word.spelling && index > 0 && !is_headline {
            Part::Name
        } else {
            Part::Plain
        };
        words.push(word);
    }
    words
}

/// Commas go only where they group thousands, and case only where it is not part of a key.
fn number_stem(written: &str) -> String {
    let groups_thousands = written
        .split(',')
        .skip(1)
        .all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3);
    let is_key = written
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let stem = if is_key { written.to_owned() } else { written.to_lowercase() };
    if groups_thousands { stem.replace(',', "") } else { stem }
}

impl Word {
    pub(super) fn is_time_or_number(&self) -> bool {
        self.part == Part::Number || lists(TIMES, &self.spelling)
    }
}

/// Whether one statement is about the past and the other about now, or only one asks.
pub(super) fn differ_in_mood(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(str::to_lowercase);
    let has = |text: &str, list: &str| split(text).any(|word| lists(list, word));
    let has_ended = |past: &str, present: &str| {
        let says = |verb: &str| {
            split(present).any(|word| {
                word.strip_suffix('s').is_some_and(|word| word.trim_end_matches('e') == verb)
            })
        };
        (has(past, "was were")
            && !has(past, "is are")
            && has(present, "is are")
            && !has(present, "was were"))
            || split(past)
                .filter(|word| !has(present, word))
                .filter_map(|word| word.strip_suffix("ed"))
                .any(says)
    };
    a.trim_end().ends_with('?') != b.trim_end().ends_with('?')
        || has_ended(&a, &b)
        || has_ended(&b, &a)
}

/// Splits at spaces and punctuation, but keeps `db-3`, `-1.5`, `a_b`, `C++` and `<=` whole.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let is_kept = |c: char| {
        c.is_alphanumeric()
            || "_.,/-+#<>=%$€£≠≤≥".contains(c)
            || matches!(c, '\u{2190}'..='\u{2bff}' | '\u{1f000}'..)
    };
    let trimmed =
        text.split(move |c: char| !is_kept(c)).map(|word| word.trim_end_matches(['.', ',']));
    let parts = trimmed.flat_map(|word| {
        let is_whole =
            word.contains(char::is_numeric) || matches!(word.as_bytes(), [b'A'..=b'Z', b'-']);
        word.split(move |c| !is_whole && matches!(c, '-' | ','))
    });
    parts.map(|word| word.trim_start_matches(',')).filter(|word| !word.is_empty())
}

/// The positions in `left` and `right` of a longest common subsequence.
pub(super) fn common_subsequence<T>(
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
    let (mut l, mut r, mut pairs) = (0, 0, Vec::new());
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
