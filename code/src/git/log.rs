//! What each commit changed.

use std::ops::ControlFlow;

use deja_model::{Timestamp, clip};
use gix::object::tree::diff::Change as TreeChange;
use gix::revision::walk::Sorting;
use serde::{Deserialize, Serialize};

use super::{Reader, object};
use crate::error::{Error, Result};
use crate::text::{first_line, regex};
use crate::words::Bag;

/// Renames are looked for by likeness only among this many pairs of files in a commit.
const RENAME_PAIRS: usize = 2500;
const MESSAGE_BYTES: usize = 2000;
const SUBJECT_BYTES: usize = 200;
/// How far back from HEAD an earlier commit is looked for.
const ANCESTORS_SEARCHED: usize = 1000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub(crate) id: String,
    /// The first parent, if the clone has it.
    pub(crate) parent: Option<String>,
    pub(crate) time: Timestamp,
    pub(crate) subject: String,
    pub(crate) words: Bag,
    /// Whether its message says that it mends something.
    pub(crate) is_fix: bool,
    pub(crate) changes: Vec<Change>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) path: String,
    pub(crate) renamed_from: Option<String>,
}

impl Change {
    pub(crate) fn old_path(&self) -> &str {
        self.renamed_from.as_deref().unwrap_or(&self.path)
    }
}

impl Reader {
    /// The latest commits that HEAD is made of, the newest first. A merge only repeats its sides.
    pub(crate) fn log(&self, limit: usize) -> Result<Vec<String>> {
        let Ok(head) = self.0.head_id() else { return Ok(Vec::new()) };
        let walk = head.ancestors().sorting(Sorting::ByCommitTime(Default::default())).all();
        let mut ids = Vec::new();
        for commit in walk.map_err(Error::git)? {
            let commit = commit.map_err(Error::git)?;
            ids.extend((commit.parent_ids.len() < 2).then(|| commit.id.to_string()));
            if ids.len() == limit {
                break;
            }
        }
        Ok(ids)
    }

    /// The commits after this one, the newest first. None if HEAD does not come from it, or far on.
    pub(crate) fn commits_since(&self, id: &str) -> Option<Vec<String>> {
        const MAX_COMMITS: usize = 100;
        let (head, since) = (self.0.head_id().ok()?, object(id).ok()?);
        head.ancestors()
            .all()
            .ok()?
            .take(ANCESTORS_SEARCHED)
            .flatten()
            .find(|commit| commit.id == since)?;
        let later = head
            .ancestors()
            .with_hidden([since])
            .all()
            .ok()?
            .flatten()
            .filter(|commit| commit.parent_ids.len() < 2);
        Some(later.map(|commit| commit.id.to_string()).take(MAX_COMMITS).collect())
    }

    /// Each commit, against its first parent.
    pub(crate) fn commits(&self, ids: &[String]) -> Result<Vec<Commit>> {
        let mut blobs = self.0.diff_resource_cache_for_tree_diff().map_err(Error::git)?;
        let read = |id: &String| {
            blobs.clear_resource_cache_keep_allocation();
            self.read_commit(id, object(id)?, &mut blobs)
                .map_err(|error| Error::git(format!("commit {id}: {error}")))
        };
        ids.iter().map(read).collect()
    }

    /// The commit that a revision names.
    pub(crate) fn commit(&self, revision: &str) -> Result<Commit> {
        Ok(self.commits(&[self.resolve(revision)?])?.remove(0))
    }

    fn read_commit(
        &self,
        name: &str,
        id: gix::ObjectId,
        blobs: &mut gix::diff::blob::Platform,
    ) -> Result<Commit, Box<dyn std::error::Error>> {
        let commit = self.0.find_commit(id)?;
        let parent = commit.parent_ids().next().and_then(|id| self.0.find_commit(id).ok());
        let before = parent.as_ref().map_or_else(|| Ok(self.0.empty_tree()), gix::Commit::tree)?;
        let after = commit.tree()?;
        let mut changes = Vec::new();
        let mut compare = |rewrites| {
            changes.clear();
            before
                .changes()?
                .options(|options| _ = options.track_path().track_rewrites(rewrites))
                .for_each_to_obtain_tree_with_cache(&after, blobs, |change| {
                    let renamed_from = match change {
                        TreeChange::Rewrite { source_location, .. } => {
                            Some(source_location.to_string())
                        }
                        _ => None,
                    };
                    let path = change.location().to_string();
                    changes.extend(
                        (!change.entry_mode().is_tree()).then_some(Change { path, renamed_from }),
                    );
                    Ok(ControlFlow::Continue(()))
                })
        };
        // A partial clone lacks the blobs that likeness needs.
        compare(Some(gix::diff::Rewrites { limit: RENAME_PAIRS, ..Default::default() }))
            .or_else(|_| compare(None))?;

        let message = commit.message_raw_sloppy().to_string();
        let message = clip(&message, MESSAGE_BYTES);
        let mends =
            regex!(r"(?i-u)\b(fix|bug|regress|crash|broke|incorrect|wrong|resolve|close[sd]? #)");
        Ok(Commit {
            id: name.to_owned(),
            parent: parent.map(|parent| parent.id.to_string()),
            time: Timestamp::from_millis(
                commit.time().map_or(0, |time| time.seconds.saturating_mul(1000)),
            ),
            subject: clip(first_line(message), SUBJECT_BYTES).to_owned(),
            words: Bag::of(message),
            is_fix: mends.is_match(message),
            changes,
        })
    }
}
