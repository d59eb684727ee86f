//! One bit for each word of a template, stored by bit, so that many templates are ruled out at once.

/// The words of a column that lie together, which vector instructions take at one time.
const LANES: usize = 16;
const BLOCK_ROWS: usize = 64 * LANES;

/// For each block of rows, which of them have each bit.
#[derive(Default)]
pub(super) struct Signatures(Vec<[[u64; LANES]; 128]>);

fn bits_of(mut bits: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(bit)
    })
}

impl Signatures {
    /// Flips these bits of a row. A row starts with none.
    pub(super) fn flip(&mut self, row: usize, bits: u128) {
        let (block, lane) = (row / BLOCK_ROWS, row % BLOCK_ROWS / 64);
        self.0.resize_with(self.0.len().max(block + 1), || [[0; LANES]; 128]);
        bits_of(bits).for_each(|bit| self.0[block][bit][lane] ^= 1 << (row % 64));
    }

    /// The rows that lack at most `spare` of the `wanted` bits, where `spare` is 2 or less.
    pub(super) fn having(&self, wanted: u128, spare: usize) -> Vec<usize> {
        let mut rows = Vec::new();
        for (block, columns) in self.0.iter().enumerate() {
            // The rows that lack more than none, one and two.
            let mut lacking = [[0; LANES]; 3];
            for bit in bits_of(wanted) {
                let [one, two, three] = &mut lacking;
                for (lane, has) in columns[bit].iter().enumerate() {
                    three[lane] |= two[lane] & !has;
                    two[lane] |= one[lane] & !has;
                    one[lane] |= !has;
                }
            }
            for (lane, lacks) in lacking[spare].iter().enumerate().filter(|(_, it)| **it != !0) {
                let first = block * BLOCK_ROWS + lane * 64;
                rows.extend(bits_of((!lacks).into()).map(|row| first + row));
            }
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_finds_the_rows_that_counting_each_would() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        let (rows, mut signatures) =
            ([(); 2 * BLOCK_ROWS].map(|()| rng.random::<u128>()), Signatures::default());
        rows.iter().enumerate().for_each(|(row, &bits)| signatures.flip(row, bits));
        for spare in (0..=2).cycle().take(60) {
            let wanted = (0..5).fold(0, |bits, _| bits | 1 << rng.random_range(0..128));
            let counted =
                (0..rows.len()).filter(|&row| (wanted & !rows[row]).count_ones() as usize <= spare);
            assert!(signatures.having(wanted, spare).into_iter().eq(counted));
        }
    }
}
