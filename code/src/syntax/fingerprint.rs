//! A hash of code that formatters do not change.
//!
//! It covers the tokens and how they nest. It leaves out spacing, comments, the style of quotes,
//! trailing commas and needless brackets. Notes store it, so it must stay the same between releases.

use std::ops::Range;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

const OPEN: u64 = 1;
const CLOSE: u64 = 2;
const OWN_NAME: u64 = 3;
const QUOTE: u64 = 4;

/// The tokens of a file, each with a byte that lies in it.
#[derive(Default)]
pub(super) struct Tokens(Vec<(usize, u64)>);

impl Tokens {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn open(&mut self, at: usize) {
        self.0.push((at, OPEN));
    }

    pub(super) fn close(&mut self, at: usize) {
        self.0.push((at, CLOSE));
    }

    pub(super) fn word(&mut self, at: usize, text: &str) {
        self.0.push((at, xxh3_64(text.as_bytes())));
    }

    /// The start or end of a string. Its prefix, such as `r`, counts.
    pub(super) fn quote(&mut self, at: usize, text: &str) {
        self.0.push((at, QUOTE));
        self.word(at, &text.trim_end_matches(['"', '\'']).to_ascii_lowercase());
    }

    /// Text that formatters wrap and indent.
    pub(super) fn prose(&mut self, at: usize, text: &str) {
        text.split_whitespace().for_each(|word| self.word(at, word));
    }

    /// Of these tokens, without the first `name` from a byte on, so that what it names can be renamed.
    pub(super) fn fingerprint(&self, tokens: Range<usize>, name: &str, from: usize) -> u64 {
        let mut hasher = Xxh3::new();
        let mut name = Some(xxh3_64(name.as_bytes()));
        // What opens before the first word may be a body that merely starts with this symbol.
        for &(at, token) in self.0[tokens].iter().skip_while(|&&(_, token)| token == OPEN) {
            let is_name = name.take_if(|name| *name == token && at >= from).is_some();
            hasher.update(&if is_name { OWN_NAME } else { token }.to_le_bytes());
        }
        hasher.digest()
    }

    /// The place of the first token at or after this byte.
    pub(super) fn first_from(&self, byte: usize) -> usize {
        self.0.iter().rposition(|&(at, _)| at < byte).map_or(0, |before| before + 1)
    }
}

/// One fingerprint for several definitions of a name: overloads, or a getter and its setter.
pub(super) fn joined(first: u64, second: u64) -> u64 {
    xxh3_64([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}
