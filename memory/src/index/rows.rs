//! The vectors that RAM holds, in two tiers.
//!
//! The last rows are exact. The others keep four bits a dimension, which is enough to choose
//! candidates, and the best of those are measured again on the exact vector in the store. Rows are
//! used again after evictions, so a memory's tier says little of its age.

use deja_embed::{Vector, dot};

/// Rows are allocated and compressed a block at a time, so growing never copies the index.
const BLOCK_ROWS: usize = 1024;
/// The rows that stay exact: 50 MB of the default model's.
pub(crate) const HOT_ROWS: usize = 128 * BLOCK_ROWS;
/// The width of each of the 16 levels, in standard deviations, that loses least of a normal spread.
const LEVEL_WIDTH: f32 = 0.335;

enum Block {
    Exact(Box<[i8]>),
    /// A byte holds one dimension from each half of the vector.
    Coarse(Box<[u8]>),
}

/// Vectors by row number. A row that was never set scores zero against everything.
pub(crate) struct Rows {
    dimensions: usize,
    hot_blocks: usize,
    blocks: Vec<Block>,
    scales: Vec<f32>,
    /// The sign of each component, [`Self::words`] to a row.
    pub(super) signs: Vec<u64>,
}

impl Rows {
    pub(crate) fn new(dimensions: usize, hot_rows: usize) -> Self {
        Self {
            dimensions,
            hot_blocks: hot_rows.div_ceil(BLOCK_ROWS),
            blocks: Vec::new(),
            scales: Vec::new(),
            signs: Vec::new(),
        }
    }

    pub(super) fn words(&self) -> usize {
        self.dimensions.div_ceil(64)
    }

    fn coarse_bytes(&self) -> usize {
        self.dimensions.div_ceil(2)
    }

    pub(crate) fn set(&mut self, row: usize, vector: Option<&Vector>) {
        let (words, half) = (self.words(), self.coarse_bytes());
        if self.scales.len() <= row {
            self.scales.resize(row + 1, 0.0);
            self.signs.resize((row + 1) * words, 0);
        }
        while self.blocks.len() <= row / BLOCK_ROWS {
            self.add_block();
        }
        let Some(vector) = vector else { return self.scales[row] = 0.0 };
        let at = row % BLOCK_ROWS;
        self.scales[row] = match &mut self.blocks[row / BLOCK_ROWS] {
            Block::Exact(codes) => {
                codes[at * self.dimensions..][..self.dimensions].copy_from_slice(&vector.codes);
                vector.scale
            }
            Block::Coarse(levels) => {
                compress(&vector.codes, vector.scale, &mut levels[at * half..][..half])
            }
        };
        let signs = self.signs[row * words..].iter_mut().zip(sign_bits(&vector.codes));
        signs.for_each(|(word, bits)| *word = bits);
    }

    /// Adds an exact block, and compresses the one that is then no longer among the last.
    fn add_block(&mut self) {
        self.blocks.push(Block::Exact(vec![0; BLOCK_ROWS * self.dimensions].into()));
        let Some(cooled) = (self.blocks.len() - 1).checked_sub(self.hot_blocks) else { return };
        let Block::Exact(codes) = &self.blocks[cooled] else { return };
        let half = self.coarse_bytes();
        let mut levels = vec![0; BLOCK_ROWS * half];
        let rows = codes.chunks(self.dimensions).zip(levels.chunks_mut(half));
        for ((codes, levels), scale) in rows.zip(&mut self.scales[cooled * BLOCK_ROWS..]) {
            if *scale > 0.0 {
                *scale = compress(codes, *scale, levels);
            }
        }
        self.blocks[cooled] = Block::Coarse(levels.into());
    }

    fn row(&self, row: usize) -> Row<'_> {
        let (at, half) = (row % BLOCK_ROWS, self.coarse_bytes());
        match &self.blocks[row / BLOCK_ROWS] {
            Block::Exact(codes) => Row::Exact(&codes[at * self.dimensions..][..self.dimensions]),
            Block::Coarse(levels) => Row::Coarse(&levels[at * half..][..half]),
        }
    }

    pub(crate) fn has(&self, row: usize) -> bool {
        self.scales[row] > 0.0
    }

    /// Whether the row has a vector of which RAM holds only a likeness.
    pub(crate) fn is_coarse(&self, row: usize) -> bool {
        self.has(row) && matches!(self.row(row), Row::Coarse(_))
    }

    /// The row's vector, or its likeness. That is fit to compare, and not to store.
    pub(crate) fn get(&self, row: usize) -> Option<Vector> {
        let codes = || match self.row(row) {
            Row::Exact(codes) => codes.into(),
            Row::Coarse(levels) => {
                let halves =
                    [0, 4].map(|shift| levels.iter().map(move |byte| value(byte >> shift)));
                halves.into_iter().flatten().take(self.dimensions).collect()
            }
        };
        self.has(row).then(|| Vector { scale: self.scales[row], codes: codes() })
    }

    /// The row's sign bits; none if it has no vector.
    pub(crate) fn bits(&self, row: usize) -> &[u64] {
        &self.signs[row * self.words()..][..if self.has(row) { self.words() } else { 0 }]
    }

    pub(crate) fn cosine(&self, row: usize, query: &Vector) -> f32 {
        let product = match self.row(row) {
            _ if !self.has(row) => 0,
            Row::Exact(codes) => dot(codes, &query.codes),
            Row::Coarse(levels) => coarse_dot(levels, &query.codes),
        };
        product as f32 * self.scales[row] * query.scale
    }

    /// Reads a byte of each cache line of these rows, so that the processor fetches them together.
    pub(super) fn prefetch(&self, rows: &[u32]) {
        let touch = |&row: &u32| {
            let lines = match self.row(row as usize) {
                Row::Exact(codes) => {
                    codes.iter().step_by(64).fold(0, |any, &code| any | code as u8)
                }
                Row::Coarse(levels) => levels.iter().step_by(64).fold(0, |any, level| any | level),
            };
            u32::from(lines) | self.scales[row as usize].to_bits()
        };
        std::hint::black_box(rows.iter().map(touch).fold(0, |any, read| any | read));
    }
}

enum Row<'a> {
    Exact(&'a [i8]),
    Coarse(&'a [u8]),
}

/// The sign of each component, 64 to a word.
pub(super) fn sign_bits(codes: &[i8]) -> impl Iterator<Item = u64> {
    codes
        .chunks(64)
        .map(|chunk| chunk.iter().rev().fold(0, |bits, &code| bits << 1 | u64::from(code > 0)))
}

/// What the low four bits stand for: an odd number from -15 to 15.
fn value(level: u8) -> i8 {
    (level & 15).cast_signed() * 2 - 15
}

/// Packs a unit vector into `levels`, and returns the scale at which cosines come out unbiased.
fn compress(codes: &[i8], scale: f32, levels: &mut [u8]) -> f32 {
    let per_code = (256.0 * scale * (codes.len() as f32).sqrt() / LEVEL_WIDTH).min(255.0) as i16;
    let level = |code: i8| (((i16::from(code) * per_code) >> 8).clamp(-8, 7) + 8) as u8;
    let (low, high) = codes.split_at(levels.len());
    levels.iter_mut().zip(low).for_each(|(byte, &code)| *byte = level(code));
    levels.iter_mut().zip(high).for_each(|(byte, &code)| *byte |= level(code) << 4);
    (scale * coarse_dot(levels, codes).max(1) as f32).recip()
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn coarse_dot(levels: &[u8], codes: &[i8]) -> i32 {
    let (low, high) = codes.split_at(levels.len());
    let product = |level: u8, code: i8| i32::from(value(level)) * i32::from(code);
    levels.iter().zip(low).map(|(&byte, &code)| product(byte, code)).sum::<i32>()
        + levels.iter().zip(high).map(|(&byte, &code)| product(byte >> 4, code)).sum::<i32>()
}

#[cfg(test)]
pub(super) mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    pub(crate) fn random_vectors(count: usize, dimensions: usize) -> Vec<Vector> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut bell = || (0..4).map(|_| rng.random::<f32>() - 0.5).sum();
        let mut vector = || Vector::quantise(&Vec::from_iter((0..dimensions).map(|_| bell())));
        (0..count).map(|_| vector()).collect()
    }

    #[test]
    fn older_rows_are_compressed_and_keep_their_angles() {
        for dimensions in [383, 384] {
            let vectors = random_vectors(2 * BLOCK_ROWS + 1, dimensions);
            let mut rows = Rows::new(dimensions, 2 * BLOCK_ROWS);
            vectors.iter().enumerate().for_each(|(row, vector)| rows.set(row, Some(vector)));
            rows.set(3, None);
            rows.set(5, Some(&vectors[5]));

            assert_eq!(rows.get(BLOCK_ROWS).as_ref(), Some(&vectors[BLOCK_ROWS]));
            assert_eq!((rows.get(3), rows.cosine(3, &vectors[3])), (None, 0.0));
            for (row, vector) in vectors.iter().enumerate().take(BLOCK_ROWS).skip(4) {
                let near =
                    Vector::mean([(1.0, vector.clone()), (1.0, vectors[0].clone())]).unwrap();
                assert!(rows.is_coarse(row));
                assert!((rows.cosine(row, &near) - vector.cosine(&near)).abs() < 0.02);
                assert_eq!(rows.get(row).unwrap().cosine(&near), rows.cosine(row, &near));
            }
        }
    }
}
