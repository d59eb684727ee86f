//! What a model can read. Its vectors say little of other text, and do not show that.

use foldhash::HashSet;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use deja_model::is_ideograph;

/// The start of a text is enough to judge by.
const SAMPLE_BYTES: usize = 1000;
/// A model has most words of its own language whole, and spells out those of others.
const MIN_WHOLE_WORDS: f32 = 0.6;
/// With fewer of its letters in readable words, a text is mostly the token for "unknown".
const MIN_READABLE_LETTERS: f32 = 0.5;

/// The tokens of a model.
#[derive(Default)]
pub struct Vocabulary {
    /// Hashes of the tokens, without the marks for the start of a word.
    tokens: HashSet<u64>,
    letters: HashSet<char>,
    /// A tokenizer that works on bytes has no unknown letters.
    reads_bytes: bool,
}

impl Vocabulary {
    pub(crate) fn of<'a>(tokens: impl Iterator<Item = &'a str>) -> Self {
        let mut vocabulary = Self::default();
        for token in tokens {
            let word = token.trim_start_matches(['▁', 'Ġ']).to_lowercase();
            vocabulary.reads_bytes |= token == "Ġthe" || token == "<0xE0>";
            vocabulary.tokens.insert(xxh3_64(word.as_bytes()));
            vocabulary.letters.extend(word.chars().filter(|c| !c.is_ascii()));
        }
        vocabulary
    }

    /// Whether the text is in a language that the model was trained on.
    pub fn knows_language(&self, text: &str) -> bool {
        let is_whole = |word: &&str| self.tokens.contains(&xxh3_64(word.to_lowercase().as_bytes()));
        let all = words(text).count();
        words(text).filter(is_whole).count() as f32 >= MIN_WHOLE_WORDS * all as f32
    }

    /// Whether a text's vector says anything. One unknown letter makes its whole word unknown.
    pub fn can_read(&self, text: &str) -> bool {
        if text.is_ascii() || self.reads_bytes {
            return true;
        }
        let is_known = |letter: char| {
            let base = letter.to_lowercase().nfd().next().unwrap_or(letter);
            base.is_ascii() || self.letters.contains(&base) || self.letters.contains(&letter)
        };
        let length = |word: &str| word.chars().count();
        let readable = |word: &str| match word.chars().filter(|&c| is_known(c)).count() {
            // Tokenizers split these scripts by character.
            known if word.contains(is_ideograph) || known == length(word) => known,
            _ => 0,
        };
        let all: usize = words(text).map(length).sum();
        words(text).map(readable).sum::<usize>() as f32 >= MIN_READABLE_LETTERS * all as f32
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let sample = deja_model::clip(text, SAMPLE_BYTES);
    sample.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_language_may_be_readable_and_still_not_known() {
        let vocabulary = Vocabulary::of(["the", "▁disk", "is", "full", "д", "##а"].into_iter());
        let judge = |text| (vocabulary.knows_language(text), vocabulary.can_read(text));
        assert_eq!(judge("The disk sdb is full"), (true, true));
        assert_eq!(judge("Die Platte läuft voll"), (false, true));
        assert_eq!(judge("Да"), (false, true));
        assert_eq!(judge("ดิสก์เต็มแล้ว"), (false, false));
    }
}
