//! Finds the commit that broke a test, by bisection, and the part of it that did.
//!
//! A probe runs today's tests on older source, so a test is never what gets undone.

use std::collections::BTreeSet;

use super::guard;
use super::tester::Tester;
use crate::adapt::{Adapter, Recipe};
use crate::error::Result;
use crate::git::Commit;
use crate::index::Index;
use crate::patch::Patch;
use crate::syntax::Role;

/// How many commits to the source each probe goes back, until the test passes. The first steps are
/// single, since today's tests may fail on older source for other reasons.
const STEPS_BACK: [usize; 7] = [1, 2, 3, 4, 8, 16, 32];
/// How many commits are looked through for those that change source.
const MAX_COMMITS: usize = 200;
/// The search may take the time that is left divided by this. The rest is for the tries.
const TIME_SHARE: u32 = 2;

pub(super) struct Regression {
    /// The test passes before it, and fails after it.
    pub(super) commit: Commit,
    /// The smallest part of its reverse that was seen to help, and then all of its reverse.
    pub(super) patches: Vec<Patch>,
}

/// None if the test fails on every version that is tried, or only with uncommitted changes.
pub(super) fn find(
    index: &Index,
    tester: &mut Tester,
    commands: &str,
) -> Result<Option<Regression>> {
    let reader = index.repository.reader();
    let parent = |commit: &Commit| reader.commit(commit.parent.as_ref()?).ok();
    let commits: Vec<Commit> = std::iter::successors(reader.commit("HEAD").ok(), parent)
        .take(MAX_COMMITS)
        .filter(|commit| commit.parent.is_some() && sources(commit).next().is_some())
        .take(STEPS_BACK[STEPS_BACK.len() - 1])
        .collect();
    let reserve = tester.time_left() - tester.time_left() / TIME_SHARE;
    let uncommitted: Vec<&str> = index.uncommitted_sources().collect();
    // Whether the test passes without the latest `undone` commits. None once the time is up.
    let mut passes_without = |undone: usize| -> Result<Option<bool>> {
        let base = commits[..undone].last().map_or(&index.history.head, |commit| &commit.parent);
        let Some(base) = base.as_ref().filter(|_| tester.time_left() > reserve) else {
            return Ok(None);
        };
        let paths = commits[..undone].iter().flat_map(sources).chain(uncommitted.iter().copied());
        let mut patch = Patch::default();
        for path in BTreeSet::from_iter(paths) {
            // A file that no patch may touch stays as it is.
            _ = patch.edit(path, &|path| tester.workspace.read(path), |_| {
                Ok(reader.text_at(base, path))
            });
        }
        tester.passes(&patch).map(Some)
    };
    if commits.is_empty() || (!uncommitted.is_empty() && passes_without(0)? != Some(false)) {
        return Ok(None);
    }
    let mut bad = 0;
    let mut good = None;
    loop {
        let undone = match (good, STEPS_BACK.into_iter().find(|&step| step > bad)) {
            (Some(good), _) if good == bad + 1 => break,
            (Some(good), _) => bad.midpoint(good),
            (None, Some(step)) if bad < commits.len() => step.min(commits.len()),
            (None, _) => return Ok(None),
        };
        match passes_without(undone)? {
            Some(true) => good = Some(undone),
            Some(false) => bad = undone,
            None => return Ok(None),
        }
    }

    let commit = commits[bad].clone();
    let adapter = Adapter::new(index);
    let patch_of = |hunks: &[Recipe]| {
        adapter.adapt(&Recipe::joined(hunks)).into_iter().next().map(|adapted| adapted.patch)
    };
    let mut hunks = reversed_hunks(index, &commit);
    // Such as a change to an inline test.
    hunks.retain(|hunk| {
        patch_of(std::slice::from_ref(hunk))
            .is_none_or(|patch| guard::check(&patch, commands).is_ok())
    });
    let mut needed = &hunks[..];
    'halving: while needed.len() > 1 && tester.time_left() > reserve {
        for half in <[_; 2]>::from(needed.split_at(needed.len() / 2)) {
            if patch_of(half).map_or(Ok(false), |patch| tester.passes(&patch))? {
                needed = half;
                continue 'halving;
            }
        }
        break;
    }
    Ok(Some(Regression {
        patches: [needed, &hunks].into_iter().filter_map(patch_of).collect(),
        commit,
    }))
}

/// The source files that a commit changed, under their old and new names.
fn sources(commit: &Commit) -> impl Iterator<Item = &str> {
    let paths = commit.changes.iter().flat_map(|change| [&change.path, change.old_path()]);
    paths.filter(|path| Role::of(path) == Role::Source)
}

/// What undoes each hunk of a commit. The files that it added are left alone.
fn reversed_hunks(index: &Index, commit: &Commit) -> Vec<Recipe> {
    let reader = index.repository.reader();
    let changes = commit.changes.iter().filter(|change| Role::of(&change.path) == Role::Source);
    let reversed = changes.filter_map(|change| {
        let before = reader.text_at(commit.parent.as_ref()?, change.old_path())?;
        Recipe::between([(change.path.clone(), reader.text_at(&commit.id, &change.path), before)])
    });
    reversed.flat_map(Recipe::split).collect()
}
