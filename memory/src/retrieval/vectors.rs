//! Nearest vectors, by a scan of their sign bits and an exact rescoring of the closest.
//!
//! The bits are an eighth of the bytes, so a million rows take a few milliseconds, with no graph
//! to build, store or mend after a deletion.

use super::Effort;
use crate::embedder::{Vector, dot};

/// Rows are allocated a block at a time, so growing never copies the index.
const BLOCK_ROWS: usize = 1024;
/// Up to this many rows, all are scored exactly.
const EXACT_ROWS: usize = 2048;
/// The rows whose distances are counted to choose a radius.
const SAMPLED_ROWS: usize = 100_000;
/// A longer scan is shared with a second thread. Its half then takes far longer than starting one.
const ROWS_OF_ONE_THREAD: usize = 200_000;

/// The sign of each component, 64 to a word.
pub(crate) fn sign_bits(codes: &[i8]) -> impl Iterator<Item = u64> {
    codes
        .chunks(64)
        .map(|chunk| chunk.iter().rev().fold(0, |bits, &code| bits << 1 | u64::from(code > 0)))
}

/// Vectors by row number. A row that was never set scores zero against everything.
pub(crate) struct Rows {
    dimensions: usize,
    words: usize,
    blocks: Vec<Box<[i8]>>,
    scales: Vec<f32>,
    bits: Vec<u64>,
}

impl Rows {
    pub(crate) fn new(dimensions: usize) -> Self {
        let words = dimensions.div_ceil(64);
        Self { dimensions, words, blocks: Vec::new(), scales: Vec::new(), bits: Vec::new() }
    }

    pub(crate) fn set(&mut self, row: usize, vector: Option<&Vector>) {
        if self.scales.len() <= row {
            self.scales.resize(row + 1, 0.0);
            self.bits.resize((row + 1) * self.words, 0);
            let block = || vec![0; BLOCK_ROWS * self.dimensions].into_boxed_slice();
            self.blocks.resize_with(row / BLOCK_ROWS + 1, block);
        }
        self.scales[row] = vector.map_or(0.0, |vector| vector.scale);
        let Some(Vector { codes, .. }) = vector else { return };
        self.blocks[row / BLOCK_ROWS][row % BLOCK_ROWS * self.dimensions..][..self.dimensions]
            .copy_from_slice(codes);
        self.bits[row * self.words..]
            .iter_mut()
            .zip(sign_bits(codes))
            .for_each(|(word, bits)| *word = bits);
    }

    fn codes(&self, row: usize) -> &[i8] {
        &self.blocks[row / BLOCK_ROWS][row % BLOCK_ROWS * self.dimensions..][..self.dimensions]
    }

    pub(crate) fn has(&self, row: usize) -> bool {
        self.scales[row] > 0.0
    }

    pub(crate) fn get(&self, row: usize) -> Option<Vector> {
        (self.scales[row] > 0.0)
            .then(|| Vector { scale: self.scales[row], codes: self.codes(row).into() })
    }

    /// The row's sign bits; none if it has no vector.
    pub(crate) fn bits(&self, row: usize) -> &[u64] {
        &self.bits[row * self.words..][..if self.scales[row] > 0.0 { self.words } else { 0 }]
    }

    pub(crate) fn cosine(&self, row: usize, query: &Vector) -> f32 {
        dot(self.codes(row), &query.codes) as f32 * self.scales[row] * query.scale
    }

    pub(crate) fn cosine_between(&self, a: usize, b: usize) -> f32 {
        dot(self.codes(a), self.codes(b)) as f32 * self.scales[a] * self.scales[b]
    }

    /// The `count` rows among `rows` that are nearest to the query and that `admit` lets through.
    pub(crate) fn nearest(
        &self,
        rows: &[u32],
        query: &Vector,
        count: usize,
        effort: Effort,
        admit: impl Fn(u32) -> bool,
    ) -> Vec<(f32, u32)> {
        if rows.len() <= EXACT_ROWS || effort == Effort::Exhaustive {
            let mut scored =
                self.scored(&Vec::from_iter(rows.iter().copied().filter(|&row| admit(row))), query);
            keep_best(&mut scored, count);
            return scored;
        }
        // The more rows, the more of them come close in bits by chance.
        let (wanted, distances) =
            (3 * count.max(64) + rows.len() / 200, self.distances(rows, query));
        // Asking about a row costs a cache miss, and without a filter nearly all are let through.
        let mut scored = self.scored(&self.shortlist(rows, &distances, wanted, |_| true), query);
        keep_best(&mut scored, 2 * count);
        scored.retain(|&(_, row)| admit(row));
        if scored.len() < count {
            scored = self.scored(&self.shortlist(rows, &distances, wanted, admit), query);
        }
        keep_best(&mut scored, count);
        scored
    }

    fn scored(&self, rows: &[u32], query: &Vector) -> Vec<(f32, u32)> {
        let mut scored = Vec::with_capacity(rows.len());
        for rows in rows.chunks(16) {
            // Reading a byte of each line first has the processor fetch them all at once.
            let lines = rows.iter().flat_map(|&row| self.codes(row as usize).iter().step_by(64));
            std::hint::black_box(lines.fold(0, |any, code| any | code));
            scored.extend(rows.iter().map(|&row| (self.cosine(row as usize, query), row)));
        }
        scored
    }

    fn distances(&self, rows: &[u32], query: &Vector) -> Vec<u16> {
        let (query, mut distances) = (Vec::from_iter(sign_bits(&query.codes)), vec![0; rows.len()]);
        let own = if rows.len() > ROWS_OF_ONE_THREAD { rows.len() / 2 } else { rows.len() };
        let (first, second) = distances.split_at_mut(own);
        std::thread::scope(|scope| {
            if !second.is_empty() {
                scope.spawn(|| hamming_distances(&self.bits, &rows[own..], &query, second));
            }
            hamming_distances(&self.bits, &rows[..own], &query, first);
        });
        distances
    }

    /// About `wanted` of the rows that `admit` lets through, the closest in bits.
    fn shortlist(
        &self,
        rows: &[u32],
        distances: &[u16],
        wanted: usize,
        admit: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let mut histogram = vec![0; self.words * 64 + 1];
        let step = rows.len().div_ceil(SAMPLED_ROWS);
        distances
            .iter()
            .step_by(step)
            .for_each(|&distance| histogram[usize::from(distance)] += step);
        // A filter may turn most rows away, so the radius widens until enough are through.
        let (mut found, mut from, mut reach) = (Vec::new(), 0, wanted);
        while found.len() < wanted * 3 / 4 && from < histogram.len() {
            let mut within = 0;
            let last = histogram[from..].iter().position(|rows_here| {
                within += rows_here;
                within >= reach
            });
            let band = from as u16..=last.map_or(histogram.len(), |last| from + last) as u16;
            for (rows, distances) in rows.chunks(32).zip(distances.chunks(32)) {
                // One vector instruction rules out most stretches.
                if distances.iter().fold(u16::MAX, |least, &next| least.min(next)) <= *band.end() {
                    let close =
                        rows.iter().zip(distances).filter(|(_, distance)| band.contains(distance));
                    found.extend(close.map(|(&row, _)| row).filter(|&row| admit(row)));
                }
            }
            (from, reach) = (usize::from(*band.end()) + 1, reach * 8);
        }
        found
    }
}

/// Keeps the `count` highest, in no particular order.
pub(crate) fn keep_best<T: Ord>(scored: &mut Vec<(f32, T)>, count: usize) {
    if scored.len() > count {
        scored
            .select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0).then_with(|| b.1.cmp(&a.1)));
        scored.truncate(count);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+popcnt", "x86_64+popcnt"))]
fn hamming_distances(bits: &[u64], rows: &[u32], query: &[u64], distances: &mut [u16]) {
    let distance = |row: &[u64], query: &[u64]| -> u16 {
        row.iter().zip(query).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() as u16
    };
    // With the default model's width known, the loop unrolls.
    if let Ok(query) = <&[u64; 6]>::try_from(query) {
        let (table, _) = bits.as_chunks::<6>();
        for (out, &row) in distances.iter_mut().zip(rows) {
            *out = distance(&table[row as usize], query);
        }
    } else {
        for (out, &row) in distances.iter_mut().zip(rows) {
            *out = distance(&bits[row as usize * query.len()..][..query.len()], query);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_scan_finds_a_near_vector_whatever_the_filter_turns_away() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let values: Vec<Vec<f32>> =
            (0..5000).map(|_| (0..384).map(|_| rng.random::<f32>() - 0.5).collect()).collect();
        let mut rows = Rows::new(384);
        values
            .iter()
            .enumerate()
            .for_each(|(row, values)| rows.set(row, Some(&Vector::quantise(values))));
        let all: Vec<u32> = (0..5000).collect();
        let blend: Vec<f32> =
            values[77].iter().zip(&values[4000]).map(|(a, b)| a + 0.5 * b).collect();
        let best = |admit: &dyn Fn(u32) -> bool| {
            rows.nearest(&all, &Vector::quantise(&blend), 1, Effort::Bounded, admit)[0].1
        };
        assert_eq!(best(&|_| true), 77);
        assert_eq!(best(&|row| row != 77), 4000);
        assert_eq!(best(&|row| row == 5), 5);
    }
}
