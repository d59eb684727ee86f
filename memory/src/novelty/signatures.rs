//! One bit for each word of a template, stored by bit, so that 64 templates are ruled out at once.

/// For each 64 rows, which of them have each bit.
#[derive(Default)]
pub(super) struct Signatures(Vec<[u64; 128]>);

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
        self.0.resize(self.0.len().max(row / 64 + 1), [0; 128]);
        bits_of(bits).for_each(|bit| self.0[row / 64][bit] ^= 1 << (row % 64));
    }

    /// The rows that lack at most `spare` of the `wanted` bits, where `spare` is 2 or less.
    pub(super) fn having(&self, wanted: u128, spare: usize) -> impl Iterator<Item = usize> {
        let wanted = Vec::from_iter(bits_of(wanted));
        self.0.iter().enumerate().flat_map(move |(block, columns)| {
            // The rows that lack more than none, one and two.
            let lacking = wanted.iter().fold([0; 3], |[one, two, three], &bit| {
                let lacks = !columns[bit];
                [one | lacks, two | one & lacks, three | two & lacks]
            });
            bits_of((!lacking[spare]).into()).map(move |row| block * 64 + row)
        })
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
            ([(); 192].map(|()| rng.random::<u128>()), Signatures::default());
        rows.iter().enumerate().for_each(|(row, &bits)| signatures.flip(row, bits));
        for spare in (0..=2).cycle().take(60) {
            let wanted = (0..5).fold(0, |bits, _| bits | 1 << rng.random_range(0..128));
            let counted =
                (0..192).filter(|&row| (wanted & !rows[row]).count_ones() as usize <= spare);
            assert!(signatures.having(wanted, spare).eq(counted));
        }
    }
}
