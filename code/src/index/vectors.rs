//! The symbols' vectors, which are filled in after all the rest.

use deja_embed::Embedder;
use foldhash::HashSet;

use super::cache::Table;
use super::{FileId, Index, Progress, Stage};
use crate::error::Result;
use crate::syntax::{Role, Symbol};

pub(super) fn key(symbol: &Symbol, model: u32) -> Option<u64> {
    symbol.passage.map(|passage| passage ^ u64::from(model))
}

impl Index {
    pub(super) fn unembedded(&self) -> impl Iterator<Item = ((FileId, usize), &Symbol)> {
        self.symbols().filter(|&((file, place), symbol)| {
            symbol.passage.is_some() && self.files[file].vectors[place].is_none()
        })
    }

    /// Loads the vectors that are cached and makes the rest, source first, until `progress` stops it.
    pub(crate) fn embed(&mut self, embedder: &Embedder, progress: Progress) -> Result<()> {
        let model = embedder.fingerprint();
        let mut lacking: Vec<_> =
            self.unembedded().filter_map(|(at, symbol)| Some((key(symbol, model)?, at))).collect();
        lacking.sort_by_key(|&(_, (file, _))| self.files[file].role != Role::Source);
        let mut seen = HashSet::default();
        let wanted: Vec<_> = lacking.iter().copied().filter(|&(key, _)| seen.insert(key)).collect();
        let vectors = self.fetch(Table::Vectors, Stage::Vectors, &wanted, progress, |batch| {
            let mut keys = Vec::new();
            let mut passages = Vec::new();
            for run in batch.chunk_by(|(_, (a, _)), (_, (b, _))| a == b) {
                let file = &self.files[run[0].1.0];
                let Some(text) = self.text(file) else { continue };
                keys.extend(run.iter().map(|&(key, _)| key));
                passages
                    .extend(run.iter().map(|&(_, at)| self.symbol(at).passage(&text, file.role)));
            }
            Ok(keys.into_iter().zip(pollster::block_on(embedder.embed(&passages))?).collect())
        })?;
        for (key, (file, place)) in lacking {
            self.files[file].vectors[place] = vectors.get(&key).cloned();
        }
        Ok(())
    }
}
