//! Turns text in any script into index terms.

use std::cell::RefCell;
use std::num::NonZeroU64;

use deja_model::{is_ideograph, is_unspaced};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use xxhash_rust::xxh3::xxh3_64;

/// The hash of a stemmed word. The index holds no text.
pub(crate) type Term = u64;

const STOP_WORDS: &str = "a an and are as at be been but by can could did do does for from had has \
    have he her him his how i if in into is it its me my of on or our s she so t than that the \
    their them then there these they this to us was we were what when where which who why will \
    with would you your";
/// About how much of a text one term takes.
const USUAL_TERM_BYTES: usize = 5;
/// Stemming costs more than all the rest, and most words come again.
const CACHED_WORDS: usize = 1 << 16;

/// Calls `emit` with each term of `text`, in order.
///
/// An identifier yields its parts and itself, so `flushPendingWrites` is found either way. Scripts
/// without spaces yield each pair of characters, and ideographs each one too. Case and accents are dropped.
pub fn each_term(text: &str, mut emit: impl FnMut(Term)) {
    let folded: String;
    let text = if text.is_ascii() {
        text
    } else {
        let is_accent = |c: char| is_combining_mark(c) && c < '\u{370}';
        folded = text.nfkd().filter(|&c| !is_accent(c)).nfc().collect();
        &folded
    };
    let is_joiner = |c: char| matches!(c, '_' | '-' | '.');
    let in_word =
        |c: char| c.is_alphanumeric() || is_joiner(c) || (!c.is_ascii() && is_combining_mark(c));
    for run in text.split(|c| !in_word(c)).filter(|run| !run.is_empty()) {
        // Most runs are one plain word, which has no parts to look for.
        if let [first, rest @ ..] = run.as_bytes()
            && first.is_ascii_alphabetic()
            && rest.iter().all(u8::is_ascii_lowercase)
        {
            term_of(run).into_iter().for_each(&mut emit);
            continue;
        }
        let compound = run.trim_matches(is_joiner);
        for word in compound.split(is_joiner).filter(|word| !word.is_empty()) {
            if word.is_ascii() {
                spaced_word(word, &mut emit);
            } else {
                mixed_scripts(word, &mut emit);
            }
        }
        if compound.contains(is_joiner) {
            emit(xxh3_64(compound.to_lowercase().as_bytes()));
        }
    }
}

/// The term of a single word, unless it is a stop word.
pub(crate) fn term_of(word: &str) -> Option<Term> {
    /// A word's hash and term. It stays until another word needs its place.
    type Cached = (u64, Option<NonZeroU64>);
    thread_local! {
        static CACHE: RefCell<Vec<Cached>> = RefCell::new(vec![(0, None); CACHED_WORDS]);
    }
    let hash = xxh3_64(word.as_bytes());
    CACHE.with_borrow_mut(|cache| {
        let cached = &mut cache[hash as usize % CACHED_WORDS];
        if cached.0 != hash {
            *cached = (hash, stem(word).and_then(NonZeroU64::new));
        }
        cached.1.map(Term::from)
    })
}

fn stem(word: &str) -> Option<Term> {
    let word = word.to_lowercase();
    let is_stop = word.len() <= 5 && STOP_WORDS.split(' ').any(|stop| stop == word);
    (!is_stop).then(|| xxh3_64(Stemmer::create(Algorithm::English).stem(&word).as_bytes()))
}

fn spaced_word(word: &str, emit: &mut impl FnMut(Term)) {
    let bytes = word.as_bytes();
    if bytes[0].is_ascii_digit() {
        return emit(xxh3_64(word.to_ascii_lowercase().as_bytes()));
    }
    term_of(word).into_iter().for_each(&mut *emit);
    let starts_part = |&at: &usize| {
        let next_is_lower = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        let (before, here) = (bytes[at - 1], bytes[at]);
        (here.is_ascii_uppercase() && (before.is_ascii_lowercase() || next_is_lower))
            || (here.is_ascii_digit()
                && !before.is_ascii_digit()
                && bytes[at..].iter().all(u8::is_ascii_digit))
    };
    let mut start = 0;
    for end in (1..bytes.len()).filter(starts_part).chain([bytes.len()]) {
        if end - start > 1 && end - start < bytes.len() {
            term_of(&word[start..end]).into_iter().for_each(&mut *emit);
        }
        start = end;
    }
}

fn mixed_scripts(word: &str, emit: &mut impl FnMut(Term)) {
    for spaced in word.split(is_unspaced).filter(|run| !run.is_empty()) {
        term_of(spaced).into_iter().for_each(&mut *emit);
    }
    for run in word.split(|c| !is_unspaced(c)).filter(|run| !run.is_empty()) {
        // A character includes the marks on it.
        let starts = run.char_indices().filter(|&(at, c)| at == 0 || !is_combining_mark(c));
        let bounds: Vec<usize> = starts.map(|(at, _)| at).chain([run.len()]).collect();
        for (index, span) in bounds.windows(2).enumerate() {
            let character = &run[span[0]..span[1]];
            if character.starts_with(is_ideograph) || character == run {
                emit(xxh3_64(character.as_bytes()));
            }
            if let Some(previous) = index.checked_sub(1) {
                emit(xxh3_64(&run.as_bytes()[bounds[previous]..span[1]]));
            }
        }
    }
}

/// How often each term comes in a title and in a text.
#[derive(Debug, Default)]
pub(crate) struct Bag {
    /// Sorted by term.
    pub(crate) counts: Vec<(Term, [u8; 2])>,
}

impl Bag {
    pub(crate) fn of(title: &str, text: &str) -> Self {
        let mut counts = Vec::with_capacity((title.len() + text.len()) / USUAL_TERM_BYTES);
        each_term(title, |term| counts.push((term, [1, 0])));
        each_term(text, |term| counts.push((term, [0, 1_u8])));
        counts.sort_unstable_by_key(|&(term, _)| term);
        counts.dedup_by(|(term, more), (kept, total)| {
            if term == kept {
                *total = [total[0].saturating_add(more[0]), total[1].saturating_add(more[1])];
            }
            term == kept
        });
        Self { counts }
    }

    pub(crate) fn has_title(&self) -> bool {
        self.counts.iter().any(|(_, [in_title, _])| *in_title > 0)
    }

    pub(crate) fn contains(&self, term: Term) -> bool {
        self.counts.binary_search_by_key(&term, |&(term, _)| term).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_term_of_the_query_is_in_the_text() {
        for (text, query) in [
            ("raised in flushPendingWrites", "flush pending write"),
            ("ERR_TOKEN_EXPIRED", "expired tokens"),
            ("see err_token_expired.", "ERR_TOKEN_EXPIRED"),
            ("Échec à Zürich", "echec zurich"),
            ("数据库连接池已耗尽", "连接池"),
            ("Redisサーバーが停止", "redis サーバー"),
            ("Ошибка РЕПЛИКАЦИИ", "репликации"),
            ("ฐานข้อมูลล่มเมื่อคืน", "ฐานข้อมูล"),
            ("डेटाबेस बंद है।", "डेटाबेस"),
        ] {
            let (bag, wanted) = (Bag::of("", text), Bag::of("", query));
            assert!(!wanted.counts.is_empty());
            assert!(wanted.counts.iter().all(|&(term, _)| bag.contains(term)), "{query} in {text}");
        }
    }
}
