//! A fix as it is remembered: what it took out and put in, with the lines around, and no line numbers.

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::patch::Patch;

/// More than a diff's three, since some of it will have changed.
const CONTEXT_LINES: usize = 6;
const MAX_BYTES: usize = 32 << 10;

/// Each part is whole lines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Hunk {
    pub(super) path: String,
    pub(super) before: String,
    pub(super) removed: String,
    pub(super) added: String,
    pub(super) after: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(super) hunks: Vec<Hunk>,
    /// The files that it added, with their texts.
    pub(super) created: Vec<(String, String)>,
}

impl Recipe {
    /// From each file's path, old text and new text. None if it changes nothing, or too much.
    pub(crate) fn between(
        files: impl IntoIterator<Item = (String, Option<String>, String)>,
    ) -> Option<Self> {
        let mut recipe = Self::default();
        for (path, old, new) in files {
            let Some(old) = old else {
                recipe.created.push((path, new));
                continue;
            };
            let [old, new] = [&old, &new].map(|text| text.lines().collect::<Vec<_>>());
            let joined = |lines: &[&str]| lines.iter().flat_map(|line| [line, "\n"]).collect();
            for change in capture_diff_slices(Algorithm::Myers, &old, &new)
                .iter()
                .filter(|change| change.tag() != DiffTag::Equal)
            {
                let removed = change.old_range();
                recipe.hunks.push(Hunk {
                    path: path.clone(),
                    before: joined(
                        &old[removed.start.saturating_sub(CONTEXT_LINES)..removed.start],
                    ),
                    after: joined(&old[removed.end..old.len().min(removed.end + CONTEXT_LINES)]),
                    removed: joined(&old[removed]),
                    added: joined(&new[change.new_range()]),
                });
            }
        }
        let of_hunks = recipe.hunks.iter().map(|hunk| {
            hunk.before.len() + hunk.removed.len() + hunk.added.len() + hunk.after.len()
        });
        let bytes: usize = of_hunks.chain(recipe.created.iter().map(|(_, text)| text.len())).sum();
        (1..=MAX_BYTES).contains(&bytes).then_some(recipe)
    }

    /// One recipe for each hunk, and for each file that it adds.
    pub(crate) fn split(self) -> impl Iterator<Item = Self> {
        let hunks =
            self.hunks.into_iter().map(|hunk| Self { hunks: vec![hunk], created: Vec::new() });
        hunks.chain(
            self.created.into_iter().map(|file| Self { hunks: Vec::new(), created: vec![file] }),
        )
    }

    pub(crate) fn joined(parts: &[Self]) -> Self {
        Self {
            hunks: parts.iter().flat_map(|part| part.hunks.clone()).collect(),
            created: parts.iter().flat_map(|part| part.created.clone()).collect(),
        }
    }

    /// Whether it puts in a line that `other` puts in, or takes out one that that takes out.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        /// Shorter lines, such as `else:`, are in every change.
        const DISTINCTIVE_BYTES: usize = 12;
        let sides: [fn(&Hunk) -> &str; 2] = [|hunk| &hunk.added, |hunk| &hunk.removed];
        sides.into_iter().any(|side| {
            let mut lines = other.hunks.iter().flat_map(|hunk| side(hunk).lines()).map(str::trim);
            lines.any(|line| {
                line.len() >= DISTINCTIVE_BYTES
                    && self.hunks.iter().any(|hunk| side(hunk).contains(line))
            })
        })
    }

    /// Whether it puts back exactly what `other` replaced, somewhere.
    pub(crate) fn undoes(&self, other: &Self) -> bool {
        let is_reverse = |own: &Hunk, hunk: &Hunk| {
            own.path == hunk.path && own.added == hunk.removed && own.removed == hunk.added
        };
        other.hunks.iter().any(|hunk| self.hunks.iter().any(|own| is_reverse(own, hunk)))
    }

    pub(crate) fn of(patch: &Patch) -> Option<Self> {
        Self::between(patch.files.iter().filter_map(|(path, file)| {
            Some((path.clone(), file.before.clone(), file.after.clone()?))
        }))
    }
}
