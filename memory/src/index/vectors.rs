//! Nearest vectors, by a scan of their sign bits and a rescoring of the closest.
//!
//! The bits are an eighth of the bytes, so a million rows take a few milliseconds, with no graph
//! to build, store or mend after a deletion.

use std::ops::RangeInclusive;

use super::rows::{Rows, sign_bits};
use super::{Effort, keep_best};
use deja_embed::Vector;

/// Up to this many rows, all are scored.
const SCORED_ROWS: usize = 2048;
/// The rows whose distances are counted to choose a radius.
const SAMPLED_ROWS: usize = 32_000;
/// A longer scan is shared with a second thread. Its half then takes far longer than starting one.
const ROWS_OF_ONE_THREAD: usize = 50_000;

impl Rows {
    /// The `count` rows among `rows` that are nearest to the query and that `admit` lets through.
    pub(crate) fn nearest(
        &self,
        rows: &[u32],
        query: &Vector,
        count: usize,
        effort: Effort,
        admit: impl Fn(u32) -> bool,
    ) -> Vec<(f32, u32)> {
        if rows.len() <= SCORED_ROWS || effort == Effort::Exhaustive {
            let admitted = Vec::from_iter(rows.iter().copied().filter(|&row| admit(row)));
            return self.best_of(&admitted, query, count);
        }
        // The more rows, the more of them come close in bits by chance.
        let wanted = 3 * count.max(64) + rows.len() / 200;
        let mut distances = vec![0; rows.len()];
        // Asking about a row costs a cache miss, and without a filter nearly all are let through.
        let scan = |rows: &[u32], distances: &mut [u16], wanted| {
            hamming_distances(
                &self.signs,
                rows,
                &Vec::from_iter(sign_bits(&query.codes)),
                distances,
            );
            self.best_of(&self.shortlist(rows, distances, wanted, |_| true), query, 2 * count)
        };
        let mut best = if rows.len() > ROWS_OF_ONE_THREAD {
            let (early, late) = rows.split_at(rows.len() / 2);
            let (to_early, to_late) = distances.split_at_mut(early.len());
            let each = wanted / 2 + count;
            let halves = rayon::join(|| scan(early, to_early, each), || scan(late, to_late, each));
            [halves.0, halves.1].concat()
        } else {
            scan(rows, &mut distances, wanted)
        };
        keep_best(&mut best, 2 * count);
        best.retain(|&(_, row)| admit(row));
        if best.len() < count {
            return self.best_of(&self.shortlist(rows, &distances, wanted, admit), query, count);
        }
        keep_best(&mut best, count);
        best
    }

    fn best_of(&self, rows: &[u32], query: &Vector, count: usize) -> Vec<(f32, u32)> {
        let mut scored = Vec::with_capacity(rows.len());
        for rows in rows.chunks(16) {
            self.prefetch(rows);
            scored.extend(rows.iter().map(|&row| (self.cosine(row as usize, query), row)));
        }
        keep_best(&mut scored, count);
        scored
    }

    /// About `wanted` of the rows that `admit` lets through, the closest in bits.
    fn shortlist(
        &self,
        rows: &[u32],
        distances: &[u16],
        wanted: usize,
        admit: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let mut histogram = vec![0; self.words() * 64 + 1];
        // With an odd step, a stream that takes turns between two sources is sampled from both.
        let step = rows.len().div_ceil(SAMPLED_ROWS) | 1;
        let sample = distances.iter().step_by(step);
        sample.for_each(|&distance| histogram[usize::from(distance)] += step);

        // A filter may turn most rows away, so the radius widens until enough are through.
        let (mut found, mut from, mut reach) = (Vec::new(), 0, wanted);
        while found.len() < wanted * 3 / 4 && from < histogram.len() {
            let mut within = 0;
            let last = histogram[from..].iter().position(|rows_here| {
                within += rows_here;
                within >= reach
            });
            let to = last.map_or(histogram.len(), |last| from + last);
            let band = rows_within(rows, distances, from as u16..=to as u16);
            found.extend(band.into_iter().filter(|&row| admit(row)));
            (from, reach) = (to + 1, reach * 8);
        }
        found
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn rows_within(rows: &[u32], distances: &[u16], band: RangeInclusive<u16>) -> Vec<u32> {
    let (start, width, mut found) = (*band.start(), band.end() - band.start(), Vec::new());
    for (rows, distances) in rows.chunks(32).zip(distances.chunks(32)) {
        // Without a branch, this is a few vector instructions.
        let mut close = (distances.iter().enumerate()).fold(0_u32, |close, (nth, distance)| {
            close | u32::from(distance.wrapping_sub(start) <= width) << nth
        });
        while close != 0 {
            found.push(rows[close.trailing_zeros() as usize]);
            close &= close - 1;
        }
    }
    found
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
    use super::*;
    use crate::index::rows::tests::random_vectors;

    #[test]
    fn the_scan_finds_a_near_vector_in_either_tier_whatever_the_filter_turns_away() {
        for count in [5000, ROWS_OF_ONE_THREAD + 1] {
            let (vectors, mut rows) = (random_vectors(count, 384), Rows::new(384, 2048));
            vectors.iter().enumerate().for_each(|(row, vector)| rows.set(row, Some(vector)));
            let (all, last) = (Vec::from_iter(0..count as u32), count - 1);
            let blend = [(1.0, vectors[77].clone()), (0.5, vectors[last].clone())];
            let blend = Vector::mean(blend).unwrap();
            let best = |admit: &dyn Fn(u32) -> bool| {
                rows.nearest(&all, &blend, 1, Effort::Bounded, admit)[0].1 as usize
            };
            assert_eq!(best(&|_| true), 77);
            assert_eq!(best(&|row| row != 77), last);
            assert_eq!(best(&|row| row == 5), 5);
        }
    }
}
