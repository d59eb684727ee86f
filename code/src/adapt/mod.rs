//! Adapts a remembered fix to the code as it is now, wherever that has moved.

mod alignment;
mod placement;
mod recipe;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) use recipe::Recipe;

use crate::index::{FileId, Index};
use crate::patch::{Edited, Patch};
use crate::syntax::Role;
use crate::text::extension;
use crate::words::{Bag, Query, best};
use alignment::Tokens;
use placement::{Placement, Renames, Splice, Strategy, spliced};
use recipe::Hunk;

/// Below this, a hunk has no place in a file.
const MIN_QUALITY: f32 = 0.3;
/// From this on, its place is sure.
const SURE_QUALITY: f32 = 0.7;
/// The files that a hunk is looked for in, when it is not in its own.
const OTHER_FILES: usize = 3;

/// One way to make a remembered fix again.
pub(crate) struct Adapted {
    pub(crate) patch: Patch,
    /// How like its old surroundings the code is, from 0 to 1.
    pub(crate) quality: f32,
    /// The share of its hunks that the code lacks. A fix that is mostly there has not been undone.
    pub(crate) lacking: f32,
    /// Its hunks that were left out, for want of a sure place.
    pub(crate) left_out: usize,
}

pub(crate) struct Adapter<'a> {
    index: &'a Index,
    files: RefCell<BTreeMap<FileId, Option<Rc<Tokens>>>>,
}

impl<'a> Adapter<'a> {
    pub(crate) fn new(index: &'a Index) -> Self {
        Self { index, files: RefCell::default() }
    }

    /// The likeliest way first. There is none if the code has the fix, or has no place for it.
    pub(crate) fn adapt(&self, recipe: &Recipe) -> Vec<Adapted> {
        let placed: Vec<_> = recipe.hunks.iter().map(|hunk| self.place(hunk)).collect();
        let needed: Vec<_> =
            placed.iter().flatten().filter(|(_, placement)| !placement.is_applied).collect();
        let renames: Renames =
            needed.iter().flat_map(|(_, placement)| placement.renames()).collect();
        let mut ways: Vec<Adapted> = Vec::new();
        for (strategy, least) in [
            (Strategy::Tokens, MIN_QUALITY),
            (Strategy::Tokens, SURE_QUALITY),
            (Strategy::Lines, MIN_QUALITY),
        ] {
            let mut splices = BTreeMap::<FileId, Vec<Splice>>::new();
            let mut qualities = Vec::new();
            for (file, placement) in
                needed.iter().filter(|(_, placement)| placement.quality >= least)
            {
                if let Some(made) = placement.splices(strategy, &renames) {
                    splices.entry(*file).or_default().extend(made);
                    qualities.push(placement.quality);
                }
            }
            let mut patch = Patch {
                files: splices
                    .into_iter()
                    .filter_map(|(file, splices)| self.edited(file, splices))
                    .collect(),
                ..Patch::default()
            };
            let lacking = recipe.created.iter().filter(|(path, _)| {
                !self.index.holds(path)
                    && self.index.history.moved(path).is_none()
                    && !patch.files.is_empty()
            });
            let lacking: Vec<_> = lacking
                .map(|(path, text)| {
                    (path.clone(), Edited { before: None, after: Some(text.clone()) })
                })
                .collect();
            patch.files.extend(lacking);
            if !patch.files.is_empty() && ways.iter().all(|way| way.patch != patch) {
                let left_out = placed.iter().filter(|placed| placed.is_none()).count()
                    + needed.len()
                    - qualities.len();
                ways.push(Adapted {
                    patch,
                    quality: qualities.iter().sum::<f32>() / qualities.len() as f32,
                    lacking: needed.len() as f32 / placed.len() as f32,
                    left_out,
                });
            }
        }
        ways
    }

    fn place<'h>(&self, hunk: &'h Hunk) -> Option<(FileId, Placement<'h>)> {
        let index = self.index;
        let fit = |file: FileId| {
            let read = || Some(Rc::new(Tokens::of(index.text(&index.files[file])?)));
            let tokens = self.files.borrow_mut().entry(file).or_insert_with(read).clone()?;
            Some((file, Placement::new(hunk, tokens)?))
        };
        let own = index.id_of(&hunk.path).or_else(|| index.history.moved(&hunk.path)).and_then(fit);
        if own.as_ref().is_some_and(|(_, placement)| placement.quality >= SURE_QUALITY) {
            return own;
        }
        let words = Bag::of(&[&*hunk.before, &hunk.removed, &hunk.after].concat());
        let scores =
            Query::of(&[(&words, 1.0)]).scores(index.files.iter().map(|file| &file.outline.words));
        let scores = scores.into_iter().zip(&index.files).map(|(score, file)| {
            if file.role == Role::Source && extension(&file.path) == extension(&hunk.path) {
                score
            } else {
                0.0
            }
        });
        let others = best(scores, OTHER_FILES).into_iter().filter_map(|(file, _)| fit(file));
        others
            .chain(own)
            .filter(|(_, placement)| placement.quality >= MIN_QUALITY)
            .max_by(|a, b| a.1.quality.total_cmp(&b.1.quality))
    }

    /// The file with its splices made, saved as it was.
    fn edited(&self, file: FileId, splices: Vec<Splice>) -> Option<(String, Edited)> {
        let path = &self.index.files[file].path;
        let plain = self.files.borrow().get(&file)?.clone()?;
        let before = std::fs::read_to_string(self.index.repository.root.join(path)).ok()?;
        let after = spliced(&plain.text, splices);
        if after == plain.text {
            return None;
        }
        let after = if before.contains("\r\n") { after.replace('\n', "\r\n") } else { after };
        let after = if before.starts_with('\u{feff}') { format!("\u{feff}{after}") } else { after };
        Some((path.clone(), Edited { before: Some(before), after: Some(after) }))
    }
}
