//! The commits, tied to the files as they are called now.

use deja_model::Timestamp;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{FileId, Index};
use crate::git::Commit;
use crate::syntax::Role;
use crate::words::best;

/// A commit counts for half when this share of the history has come after it. A share, and not a
/// time, suits a repository of any pace.
const HALF_LIFE_SHARE: f32 = 0.25;
const MIN_HALF_LIFE_COMMITS: f32 = 100.0;
/// A commit to more files is a sweep, and says nothing about any one.
const MAX_FOCUSED_FILES: usize = 20;
/// What a change that mends nothing adds to a file's churn.
const PLAIN_CHANGE: f32 = 0.3;
const MAX_COMPANIONS: usize = 8;

/// A commit, as it is shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommitView {
    /// Its id.
    pub commit: String,
    /// When it was made.
    pub time: Timestamp,
    /// The first line of its message.
    pub subject: String,
    /// Whether the message says that it mends something.
    pub is_fix: bool,
}

impl From<&Commit> for CommitView {
    fn from(commit: &Commit) -> Self {
        Self {
            commit: commit.id.clone(),
            time: commit.time,
            subject: commit.subject.clone(),
            is_fix: commit.is_fix,
        }
    }
}

/// How often a file has been changed and mended.
#[derive(Debug, Serialize)]
pub struct Hotspot {
    /// The file.
    pub path: String,
    /// The commits that changed it.
    pub changes: usize,
    /// Those of them that were fixes.
    pub fixes: usize,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) head: Option<String>,
    /// The newest first.
    pub(crate) commits: Vec<Commit>,
    /// For each commit: its files that are still there, each with its place among the changes.
    files: Vec<Vec<(FileId, usize)>>,
    /// For each file: its commits, the newest first.
    by_file: Vec<Vec<usize>>,
    /// For each file: its changes, with fixes and recent ones counting most.
    pub(crate) churn: Vec<f32>,
    /// Where each renamed path is now.
    moved: HashMap<String, FileId>,
}

impl History {
    pub(super) fn new(head: Option<String>, commits: Vec<Commit>, index: &Index) -> Self {
        let count = index.files.len();
        let mut history = Self {
            head,
            by_file: vec![Vec::new(); count],
            churn: vec![0.0; count],
            ..Self::default()
        };
        for (number, commit) in commits.iter().enumerate() {
            let now = |path: &str| history.moved.get(path).copied().or_else(|| index.id_of(path));
            let files: Vec<_> = commit
                .changes
                .iter()
                .enumerate()
                .filter_map(|(place, change)| Some((now(&change.path)?, place)))
                .collect();
            for &(file, place) in &files {
                history.by_file[file].push(number);
                history
                    .moved
                    .extend(commit.changes[place].renamed_from.clone().map(|old| (old, file)));
            }
            history.files.push(files);
        }
        history.commits = commits;
        for file in 0..count {
            let worth = |&commit: &usize| {
                history.recency(commit)
                    * if history.commits[commit].is_fix { 1.0 } else { PLAIN_CHANGE }
            };
            history.churn[file] = history.by_file[file]
                .iter()
                .filter(|&&commit| history.is_focused(commit))
                .map(worth)
                .sum();
        }
        history
    }

    pub(crate) fn commits_of(&self, file: FileId) -> &[usize] {
        self.by_file.get(file).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn files_of(&self, commit: usize) -> impl Iterator<Item = FileId> + Clone {
        self.files[commit].iter().map(|&(file, _)| file)
    }

    /// What a commit did to a file, under the name that it had then.
    pub(crate) fn change(&self, commit: usize, file: FileId) -> Option<&crate::git::Change> {
        self.files[commit]
            .iter()
            .find(|&&(changed, _)| changed == file)
            .map(|&(_, place)| &self.commits[commit].changes[place])
    }

    pub(crate) fn moved(&self, old_path: &str) -> Option<FileId> {
        self.moved.get(old_path).copied()
    }

    /// From 1 for the latest commit towards 0.
    pub(crate) fn recency(&self, commit: usize) -> f32 {
        let half_life = (self.commits.len() as f32 * HALF_LIFE_SHARE).max(MIN_HALF_LIFE_COMMITS);
        0.5_f32.powf(commit as f32 / half_life)
    }

    pub(crate) fn is_focused(&self, commit: usize) -> bool {
        let commit = &self.commits[commit];
        commit.parent.is_some() && commit.changes.len() <= MAX_FOCUSED_FILES
    }

    /// The files that change with this one, each with the share of its changes in which it did.
    pub(crate) fn companions(&self, file: FileId) -> Vec<(FileId, f32)> {
        // One more than there were, so that a single shared commit is no certainty.
        let mut shared = vec![0.0; self.by_file.len()];
        let mut all = 1.0;
        for &commit in self.commits_of(file).iter().filter(|&&commit| self.is_focused(commit)) {
            let recency = self.recency(commit);
            all += recency;
            self.files_of(commit)
                .filter(|&other| other != file)
                .for_each(|other| shared[other] += recency);
        }
        best(shared.into_iter().map(|shared| shared / all), MAX_COMPANIONS)
    }
}

impl Index {
    pub(crate) fn hotspot(&self, file: FileId) -> Hotspot {
        let commits = self.history.commits_of(file);
        let fixes = commits.iter().filter(|&&commit| self.history.commits[commit].is_fix).count();
        Hotspot { path: self.files[file].path.clone(), changes: commits.len(), fixes }
    }

    /// The source files that have needed the most mending lately.
    pub(crate) fn hotspots(&self, limit: usize) -> Vec<Hotspot> {
        let churn = self
            .files
            .iter()
            .zip(&self.history.churn)
            .map(|(file, &churn)| if file.role == Role::Source { churn } else { 0.0 });
        best(churn, limit).into_iter().map(|(file, _)| self.hotspot(file)).collect()
    }
}
