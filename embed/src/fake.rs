//! A stand-in for the model in unit tests: texts are as close as they have words in common.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{EmbedError, Embedder, Session, Vector, Vocabulary};

const DIMENSIONS: u64 = 128;

struct HashedWords;

impl Session for HashedWords {
    fn embed(&mut self, text: &str) -> Result<Vector, EmbedError> {
        let text = text.to_lowercase();
        let words = || text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let sign = |word: &str, seed| (xxh3_64_with_seed(word.as_bytes(), seed) % 2) as f32 - 0.5;
        let value = |dimension| words().map(|word| sign(word, dimension)).sum();
        Ok(Vector::quantise(&Vec::from_iter((0..DIMENSIONS).map(value))))
    }

    fn vocabulary(&self) -> Vocabulary {
        Vocabulary::default()
    }
}

impl Embedder {
    /// An embedder that needs no model, and gives the same vectors on every machine.
    pub fn fake() -> Self {
        Self::with_sessions("fake", 1, 1, || Ok(HashedWords)).expect("it loads nothing")
    }
}
