//! Learns where a source's line header ends, whatever its layout.
//!
//! A header is a run of leading fields that ends in a landmark (a time, a level, a `tag:`) at the
//! same place in nearly all of the source's *different* lines.

use serde::{Deserialize, Serialize};

use super::Line;
use super::tokens::{Class, HEADER_FIELDS};

/// Fewer different lines can agree by chance.
const MIN_LINES: u16 = 3;
/// The counts are halved here, so that a source may change its layout.
const MAX_LINES: u16 = 200;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    lines: u16,
    /// For each field, how many lines had a landmark in it.
    landmarks: [u16; HEADER_FIELDS],
    /// For each field, how many lines had no wording in it.
    variables: [u16; HEADER_FIELDS],
}

impl Header {
    /// Takes in a line that started a template.
    pub(crate) fn learn(&mut self, line: &Line) {
        if self.lines == MAX_LINES {
            let counts = self.landmarks.iter_mut().chain(&mut self.variables);
            counts.chain([&mut self.lines]).for_each(|count| *count /= 2);
        }
        self.lines += 1;
        let last_field = line.tokens.last().map_or(0, |token| usize::from(token.field));
        for field in 0..HEADER_FIELDS.min(last_field) {
            let mut tokens = line.tokens.iter().filter(|token| usize::from(token.field) == field);
            self.landmarks[field] += u16::from(tokens.clone().any(|token| token.is_landmark));
            self.variables[field] += u16::from(tokens.all(|token| token.class == Class::Variable));
        }
    }

    /// How many leading fields are the header.
    pub(crate) fn fields(&self) -> usize {
        let usual = |count: u16| self.lines >= MIN_LINES && count * 10 >= self.lines * 9;
        let is_time =
            |field: &usize| usual(self.landmarks[*field]) && usual(self.variables[*field]);
        // Without a time it is no log, and `Alice:` is part of the message.
        if !(0..HEADER_FIELDS).any(|field| is_time(&field)) {
            return 0;
        }
        let end = self.landmarks.iter().rposition(|&count| usual(count)).map_or(0, |last| last + 1);
        end + self.variables[end..].iter().take_while(|&&count| usual(count)).count()
    }
}
