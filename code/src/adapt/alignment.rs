//! Finds old code in a file, token by token, so that neither layout nor a few new names hide it.

use std::ops::Range;

use foldhash::HashMap;

use crate::text::regex;

const MATCH: i32 = 4;
const MISMATCH: i32 = -2;
/// Code more often gains lines than loses them.
const EXTRA: i32 = -1;
const MISSING: i32 = -2;
/// Tokens in a row that vote for where the old code lies.
const GRAM: usize = 3;
/// How far past its own length the old code may have been spread, at each end.
const SLACK: usize = 120;
/// The best-voted places that are aligned. One place can win two neighbouring votes.
const STRETCHES: usize = 6;
const MAX_CELLS: usize = 4 << 20;
/// A stretch with less than this share of the best one's votes is not aligned.
const MIN_VOTE_SHARE: f32 = 0.5;

/// A text, and its words and signs.
pub(super) struct Tokens {
    pub(super) text: String,
    pub(super) spans: Vec<Range<usize>>,
    pub(super) keys: Vec<u64>,
}

impl Tokens {
    pub(super) fn of(text: String) -> Self {
        let spans: Vec<_> = regex!(r"[A-Za-z0-9_]+|[^ \t\r\n]")
            .find_iter(&text)
            .map(|token| token.range())
            .collect();
        let key = |token: &str| {
            xxhash_rust::xxh3::xxh3_64(if token == "'" { "\"" } else { token }.as_bytes())
        };
        Self { keys: spans.iter().map(|span| key(&text[span.clone()])).collect(), spans, text }
    }

    pub(super) fn token(&self, place: usize) -> &str {
        &self.text[self.spans[place].clone()]
    }

    /// How many tokens start before this byte.
    pub(super) fn before(&self, byte: usize) -> usize {
        self.spans.partition_point(|span| span.start < byte)
    }

    /// The bytes of the line that a token is on, with its end.
    pub(super) fn line(&self, place: usize) -> Range<usize> {
        let at = self.spans[place].start;
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
            ..self.text[at..].find('\n').map_or(self.text.len(), |end| at + end + 1)
    }

    pub(super) fn indent(&self, place: usize) -> &str {
        indent(&self.text[self.line(place)])
    }
}

pub(super) fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

pub(super) struct Alignment {
    pub(super) score: i32,
    /// For each token of the old code, the one that stands for it now.
    pub(super) places: Vec<Option<usize>>,
}

impl Alignment {
    /// 1 if all of the old code is there as it was.
    pub(super) fn quality(&self) -> f32 {
        self.score as f32 / (MATCH * self.places.len().max(1) as i32) as f32
    }

    /// The best of the few stretches of `file` that share the most with `old`.
    pub(super) fn find(old: &[u64], file: &[u64]) -> Option<(Self, Range<usize>)> {
        let mut grams: HashMap<&[u64], Vec<usize>> = HashMap::default();
        old.windows(GRAM.min(old.len()).max(1))
            .enumerate()
            .for_each(|(at, gram)| grams.entry(gram).or_default().push(at));
        let mut votes = vec![0.0; file.len() / SLACK + 1];
        for (at, gram) in file.windows(GRAM.min(old.len()).max(1)).enumerate() {
            let starts = grams.get(gram).map_or(&[][..], Vec::as_slice);
            starts.iter().for_each(|start| {
                votes[at.saturating_sub(*start) / SLACK] += 1.0 / starts.len() as f32
            });
        }
        let mut bins = crate::words::best(votes, STRETCHES);
        let most = bins.first()?.1;
        bins.retain(|&(_, votes)| votes >= most * MIN_VOTE_SHARE);
        let stretches = bins.into_iter().map(|(bin, _)| {
            (bin * SLACK).saturating_sub(SLACK)..file.len().min((bin + 2) * SLACK + old.len())
        });
        stretches
            .filter_map(|stretch| Some((Self::within(old, file, stretch.clone())?, stretch)))
            .max_by_key(|(alignment, _)| alignment.score)
    }

    /// Needleman and Wunsch's alignment, with nothing to pay for the file's tokens at either end.
    pub(super) fn within(old: &[u64], file: &[u64], stretch: Range<usize>) -> Option<Self> {
        let now = &file[stretch.clone()];
        let width = stretch.len() + 1;
        let mut scores =
            vec![0; Some(width * (old.len() + 1)).filter(|&cells| cells <= MAX_CELLS)?];
        let pair = |row: usize, column: usize| {
            if old[row - 1] == now[column - 1] { MATCH } else { MISMATCH }
        };
        for row in 1..=old.len() {
            scores[row * width] = row as i32 * MISSING;
            for column in 1..width {
                let at = row * width + column;
                let above = (row - 1) * width + column;
                scores[at] = (scores[above - 1] + pair(row, column))
                    .max(scores[above] + MISSING)
                    .max(scores[at - 1] + EXTRA);
            }
        }
        let mut row = old.len();
        let mut places = vec![None; old.len()];
        let (mut column, &score) =
            scores[row * width..].iter().enumerate().rev().max_by_key(|&(_, score)| score)?;
        while row > 0 && column > 0 {
            let at = row * width + column;
            if scores[at] == scores[at - 1] + EXTRA {
                column -= 1;
            } else if scores[at] == scores[at - width - 1] + pair(row, column) {
                (row, column) = (row - 1, column - 1);
                places[row] = Some(stretch.start + column);
            } else {
                row -= 1;
            }
        }
        Some(Self { score, places })
    }
}
