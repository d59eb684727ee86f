//! The fixes that may suit a failure: those on record, and those in the repository's history.
//!
//! History is mined when a failure asks, so nothing of it is stored, and nothing goes out of date.

use super::{Fix, Pattern};
use crate::Project;
use crate::adapt::Recipe;
use crate::error::Result;
use crate::git::Commit;
use crate::index::{FileId, Place};
use crate::journal::Journal;
use crate::output::{Failure, Frame, frames};
use crate::syntax::Role;
use crate::words::{Bag, Query, best};

/// How alike the failure and a fix's own are taken to be, by what ties them.
const SAME_SIGNATURE: f32 = 1.0;
const SAME_TEST: f32 = 0.9;
const RESTORED: f32 = 0.7;
const BESIDE_THE_TEST: f32 = 0.6;
const RECALLED: f32 = 0.6;
const DESCRIBED_ALIKE: f32 = 0.5;
const SAME_FILE: f32 = 0.3;
/// The score below which a recalled failure is another one.
const MIN_RECALL: f32 = 0.6;
const CHANGES_OF_A_TEST: usize = 8;
/// The latest commits to a fix's file among which the one that undid it is looked for.
const COMMITS_SINCE: usize = 5;
const COMMITS_DESCRIBED_ALIKE: usize = 5;
const COMMITS_OF_SUSPECTS: usize = 50;
/// A commit to more source files is no single fix.
const MAX_FILES: usize = 8;
const RECALLED_PATTERNS: usize = 10;

/// A fix, and why it may suit.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub(crate) fix: Fix,
    pub(crate) likeness: f32,
    pub(crate) reason: String,
    /// The pattern that has it on record.
    pub(crate) pattern: Option<String>,
}

impl Candidate {
    pub(crate) fn score(&self) -> f32 {
        self.likeness * self.fix.rate()
    }

    /// Whether it came with this very test, or has worked for it.
    pub(crate) fn is_for_this_test(&self) -> bool {
        self.likeness >= RESTORED && !self.fix.is_doubtful()
    }

    /// Whether nothing but its words or its files ties it to the failure.
    pub(crate) fn is_only_alike(&self) -> bool {
        self.likeness <= DESCRIBED_ALIKE && self.pattern.is_none()
    }
}

impl Project {
    /// The best first. A fix that was tried on this very failure comes with that record.
    pub(crate) fn candidates(
        &self,
        journal: &mut Journal,
        failure: &Failure,
    ) -> Result<Vec<Candidate>> {
        let recalled = journal.recall::<Pattern>(
            &failure.signature,
            &Pattern::words(failure),
            RECALLED_PATTERNS,
        )?;
        let mut patterns: Vec<_> =
            Pattern::of(journal, failure)?.map(|own| (SAME_SIGNATURE, own)).into_iter().collect();
        let likeness = |other: &Failure, score: f32| {
            if !other.test.is_empty() && other.test == failure.test {
                SAME_TEST
            } else {
                RECALLED * score
            }
        };
        patterns.extend(
            recalled
                .into_iter()
                .filter(|(_, score)| *score >= MIN_RECALL)
                .map(|(pattern, score)| (likeness(&pattern.failure, score), pattern)),
        );

        let mut candidates = Vec::new();
        for (likeness, pattern) in patterns {
            let is_own = pattern.failure.signature == failure.signature;
            let reason = if is_own {
                "it was tried on this very failure".to_owned()
            } else {
                format!("it fixed {:?}", pattern.failure.headline())
            };
            let fixes = pattern.fixes.into_iter().filter(|fix| is_own || fix.successes > 0);
            candidates.extend(fixes.map(|fix| Candidate {
                fix,
                likeness,
                reason: reason.clone(),
                pattern: Some(pattern.id.clone()),
            }));
        }
        // The commit that brought the bug is often close to its test, and its patch applies again.
        let proven = candidates.iter().filter(|known| known.fix.successes > 0);
        let proven = Vec::from_iter(proven.filter_map(|known| known.fix.recipe.clone()));
        let is_the_bug = |recipe: &Recipe| proven.iter().any(|fix| recipe.undoes(fix));
        let mined = self.mined(failure).into_iter();
        candidates.extend(mined.filter(|mined| !mined.fix.recipe.as_ref().is_some_and(is_the_bug)));
        candidates.sort_by(|a, b| b.likeness.total_cmp(&a.likeness));
        let mut seen = foldhash::HashSet::default();
        candidates.retain(|candidate| seen.insert(candidate.fix.id.clone()));
        candidates.sort_by(|a, b| b.score().total_cmp(&a.score()));
        Ok(candidates)
    }

    /// The commits that brought the failing test or changed it, and those described like the failure.
    fn mined(&self, failure: &Failure) -> Vec<Candidate> {
        let history = &self.index.history;
        let mut candidates = Vec::new();
        for commit in self
            .test_of(failure)
            .into_iter()
            .flat_map(|test| self.index.changes_to(test, CHANGES_OF_A_TEST))
        {
            let own = self.candidate(commit, SAME_TEST, "it came with the failing test");
            // Some commit the test by itself, just before or after the fix.
            let beside = [commit + 1, commit.wrapping_sub(1)]
                .into_iter()
                .filter(|&other| own.is_none() && other < history.commits.len());
            candidates.extend(beside.filter_map(|other| {
                self.candidate(other, BESIDE_THE_TEST, "it came next to the failing test")
            }));
            candidates.extend(own.as_ref().and_then(|own| self.restoration(commit, own)));
            candidates.extend(own);
        }
        let likeness = Query::of(&[(&Bag::of(&Pattern::words(failure)), 1.0)])
            .scores(history.commits.iter().map(|commit| &commit.words));
        let alike = best(
            likeness
                .iter()
                .zip(&history.commits)
                .map(|(&likeness, commit)| if commit.is_fix { likeness } else { 0.0 }),
            COMMITS_DESCRIBED_ALIKE,
        );
        candidates.extend(alike.iter().filter_map(|&(commit, likeness)| {
            self.candidate(
                commit,
                DESCRIBED_ALIKE * likeness / alike[0].1,
                "its message has some of the failure's words",
            )
        }));
        candidates
    }

    /// The fix as it last stood, with all that was built on it: the reverse of the commit that took it out.
    fn restoration(&self, fix: usize, candidate: &Candidate) -> Option<Candidate> {
        let history = &self.index.history;
        let reader = self.index.repository.reader();
        let sources =
            history.files_of(fix).filter(|&file| self.index.files[file].role == Role::Source);
        let later = |file| {
            history
                .commits_of(file)
                .iter()
                .copied()
                .take(COMMITS_SINCE)
                .filter(|&commit| commit < fix)
        };
        std::collections::BTreeSet::from_iter(sources.clone().flat_map(later)).into_iter().find_map(
            |number| {
                let commit = &history.commits[number];
                let reversed = sources.clone().filter_map(|file| {
                    let change = history.change(number, file)?;
                    Some((
                        change.path.clone(),
                        Some(reader.text_at(&commit.id, &change.path)?),
                        reader.text_at(commit.parent.as_ref()?, change.old_path())?,
                    ))
                });
                let recipe = Recipe::between(reversed).filter(|recipe| {
                    candidate.fix.recipe.as_ref().is_some_and(|fix| recipe.repeats(fix))
                })?;
                let summary =
                    format!("Restore {} as it stood before {:.8}", candidate.fix.id, commit.id);
                let reason =
                    format!("{:?} took out a fix that came with the failing test", commit.subject);
                Some(Candidate {
                    fix: Fix::new(&summary, None, Some(recipe)),
                    likeness: RESTORED,
                    reason,
                    pattern: None,
                })
            },
        )
    }

    /// A wider net: the latest commits to the files under suspicion, the fixes first.
    pub(crate) fn commits_to(&self, suspects: &[FileId]) -> Vec<Candidate> {
        let history = &self.index.history;
        let of_file = |(rank, &file): (usize, &FileId)| {
            history.commits_of(file).iter().enumerate().map(move |(age, &commit)| {
                (!history.commits[commit].is_fix, age * (rank + 1), commit)
            })
        };
        let mut commits: Vec<_> = suspects.iter().enumerate().flat_map(of_file).collect();
        let mut seen = foldhash::HashSet::default();
        commits.sort_unstable();
        let commits = commits
            .into_iter()
            .map(|(.., commit)| commit)
            .filter(|&commit| seen.insert(commit))
            .take(COMMITS_OF_SUSPECTS);
        commits
            .filter_map(|commit| {
                self.candidate(
                    commit,
                    SAME_FILE,
                    "it changed a file under suspicion, and has since been undone",
                )
            })
            .collect()
    }

    fn candidate(&self, commit: usize, likeness: f32, reason: &str) -> Option<Candidate> {
        let commit = &self.index.history.commits[commit];
        let fix = Fix::new(&commit.subject, Some(commit.id.clone()), Some(self.recipe_of(commit)?));
        Some(Candidate { fix, likeness, reason: reason.to_owned(), pattern: None })
    }

    /// What a commit did to the source, without its tests and docs.
    pub(crate) fn recipe_of(&self, commit: &Commit) -> Option<Recipe> {
        let reader = self.index.repository.reader();
        let parent = commit.parent.as_ref()?;
        let changes: Vec<_> =
            commit.changes.iter().filter(|change| Role::of(&change.path) == Role::Source).collect();
        let versions = changes.iter().filter(|_| changes.len() <= MAX_FILES).filter_map(|change| {
            Some((
                change.path.clone(),
                reader.text_at(parent, change.old_path()),
                reader.text_at(&commit.id, &change.path)?,
            ))
        });
        Recipe::between(versions)
    }

    /// The failing test's symbol. Of several with its name, one in a file that the output names.
    fn test_of(&self, failure: &Failure) -> Option<Place> {
        let index = &self.index;
        let frames = frames(&failure.output);
        // With no test named, the outermost frame in a test will do.
        let names = [&*failure.test]
            .into_iter()
            .chain(failure.test.rsplit('.').take(1))
            .chain(frames.iter().rev().map(|frame| frame.function));
        let is_in_output = |file: FileId| {
            failure.output.contains(crate::text::split_path(&index.files[file].path).1)
        };
        let named = |name: &str| {
            index
                .symbols()
                .filter(|&((file, _), symbol)| {
                    index.files[file].is_test(Some(symbol)) && symbol.answers_to(name)
                })
                .map(|(at, _)| at)
                .max_by_key(|&(file, _)| is_in_output(file))
        };
        let at_frame = |frame: &Frame| {
            let file = *index
                .files_like(frame.path)
                .0
                .first()
                .filter(|&&file| index.files[file].role == Role::Test)?;
            Some((file, index.files[file].outline.symbol_at(frame.line)?))
        };
        let (file, symbol) = names
            .filter(|name| !name.is_empty())
            .find_map(named)
            .or_else(|| frames.iter().rev().find_map(at_frame))?;
        Some(Place {
            file,
            symbol: Some(symbol).filter(|&symbol| !index.symbol((file, symbol)).name.is_empty()),
        })
    }
}
