//! The repository, through gix. Nothing here changes it, except [`Repository::create_branch`].

mod branch;
mod log;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::dir::entry::{Kind, Status};
use gix::dir::walk::EmissionMode;

pub(crate) use log::{Change, Commit};

use crate::error::{Error, Result, refuse};
use crate::text::{MAX_FILE_BYTES, decode};

const OBJECT_CACHE_BYTES: usize = 16 << 20;

pub(crate) struct Repository {
    shared: gix::ThreadSafeRepository,
    /// The top of the working tree.
    pub(crate) root: PathBuf,
}

/// The paths in a working tree.
#[derive(Default)]
pub(crate) struct Listing {
    /// Those that are tracked, or new and not ignored. Some may be gone, or be no plain files.
    /// Each with whether it is tracked.
    pub(crate) present: BTreeMap<String, bool>,
    /// Files and whole folders.
    pub(crate) ignored: Vec<String>,
    /// Those whose names are not UTF-8, as well as they can be shown.
    pub(crate) unnamed: Vec<String>,
}

impl Repository {
    /// The repository that `folder` is in.
    pub(crate) fn discover(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().map_err(Error::at(folder))?;
        let Ok(repository) = gix::discover(&folder) else {
            refuse!(
                "{} is not in a git repository; name one with --repo, or run `git init`",
                folder.display()
            )
        };
        let Some(root) = repository.workdir() else {
            refuse!("{} has no working tree; name a checkout with --repo", folder.display())
        };
        let root = root.canonicalize().map_err(Error::at(root))?;
        Ok(Self { shared: repository.into_sync(), root })
    }

    /// A handle for one thread.
    pub(crate) fn reader(&self) -> Reader {
        let mut repository = self.shared.to_thread_local();
        repository.object_cache_size_if_unset(OBJECT_CACHE_BYTES);
        Reader(repository)
    }

    /// The git folder that all worktrees share.
    pub(crate) fn common_folder(&self) -> PathBuf {
        let folder = self.shared.to_thread_local().common_dir().to_owned();
        folder.canonicalize().unwrap_or(folder)
    }

    /// Hands `work` a test of whether git would ignore a path, given whether that is a folder.
    pub(crate) fn with_ignore_rules<T>(
        &self,
        work: impl FnOnce(&mut dyn FnMut(&Path, bool) -> bool) -> T,
    ) -> Result<T> {
        let repository = self.shared.to_thread_local();
        let index = repository.index_or_empty().map_err(Error::git)?;
        let mut rules =
            repository.excludes(&index, None, Default::default()).map_err(Error::git)?;
        let mode = |is_folder| {
            if is_folder { gix::index::entry::Mode::DIR } else { gix::index::entry::Mode::FILE }
        };
        Ok(work(&mut |path, is_folder| {
            rules.at_path(path, Some(mode(is_folder))).is_ok_and(|rule| rule.is_excluded())
        }))
    }

    pub(crate) fn list(&self) -> Result<Listing> {
        let repository = self.shared.to_thread_local();
        let index = repository.index_or_empty().map_err(Error::git)?;
        let mut listing = Listing::default();
        let mut add = |path: &[u8], status: Status| match (std::str::from_utf8(path), status) {
            (Ok(path), Status::Ignored(_)) => listing.ignored.push(path.to_owned()),
            (Ok(path), _) => {
                _ = listing.present.entry(path.to_owned()).or_insert(status == Status::Tracked)
            }
            (Err(_), _) => listing.unnamed.push(String::from_utf8_lossy(path).into_owned()),
        };
        index.entries().iter().for_each(|entry| add(entry.path(&index), Status::Tracked));
        let options = repository
            .dirwalk_options()
            .map_err(Error::git)?
            .emit_untracked(EmissionMode::Matching)
            .emit_ignored(Some(EmissionMode::Matching));
        let walk = repository.dirwalk_iter(index, None::<&str>, Default::default(), options);
        for item in walk.map_err(Error::git)? {
            let entry = item.map_err(Error::git)?.entry;
            if entry.status != Status::Untracked || entry.disk_kind != Some(Kind::Directory) {
                add(&entry.rela_path, entry.status);
            }
        }
        Ok(listing)
    }
}

/// Reads commits and what they hold.
pub(crate) struct Reader(gix::Repository);

fn object(id: &str) -> Result<ObjectId> {
    ObjectId::from_hex(id.as_bytes()).map_err(Error::git)
}

impl Reader {
    /// None before the first commit.
    pub(crate) fn head(&self) -> Option<String> {
        Some(self.0.head_id().ok()?.to_string())
    }

    pub(crate) fn is_shallow(&self) -> bool {
        self.0.is_shallow().unwrap_or(false)
    }

    /// The full id of a revision such as `HEAD~2`.
    pub(crate) fn resolve(&self, revision: &str) -> Result<String> {
        let commit =
            || self.0.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok();
        match commit() {
            Some(commit) => Ok(commit.id.to_string()),
            None => refuse!("the repository has no commit {revision:?}"),
        }
    }

    /// The commit of each local branch.
    pub(crate) fn branches(&self) -> Vec<String> {
        let tips = || {
            Some(
                self.0
                    .references()
                    .ok()?
                    .local_branches()
                    .ok()?
                    .flatten()
                    .filter_map(|branch| Some(branch.try_id()?.to_string()))
                    .collect(),
            )
        };
        tips().unwrap_or_default()
    }

    /// The commit that the history starts with, which every whole clone has in common.
    pub(crate) fn first_commit(&self) -> Option<String> {
        let walk = self.0.head_id().ok()?.ancestors().first_parent_only().all().ok()?;
        Some(walk.last()?.ok()?.id.to_string()).filter(|_| !self.is_shallow())
    }

    /// A file as it was in a commit. None if it was not there, or was binary or huge.
    pub(crate) fn text_at(&self, commit: &str, path: &str) -> Option<String> {
        let tree = self.0.find_commit(object(commit).ok()?).ok()?.tree().ok()?;
        let entry = tree.lookup_entry_by_path(path).ok()?.filter(|entry| entry.mode().is_blob())?;
        let is_small = self.0.find_header(entry.object_id()).ok()?.size() <= MAX_FILE_BYTES;
        Some(decode(&is_small.then(|| entry.object().ok())??.data)?.into_owned())
    }
}
