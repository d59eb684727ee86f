//! What is in the working tree now. A file is read only if its size or times have changed.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Result, refuse};
use crate::git::Repository;
use crate::syntax::Role;
use crate::text::{MAX_FILE_BYTES, decode, extension, is_within, split_path};

const MAX_FILES: usize = 200_000;
/// No one writes lines that are this long on average.
const GENERATED_LINE_BYTES: usize = 1000;
/// A file this fresh could change again within the same tick of its clock.
const CLOCK_TICK: Duration = Duration::from_secs(2);
/// Added to the count of lines, so that a short file may have a long one.
const GRACE_LINES: usize = 10;

/// Why a path is not in the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// Git ignores it.
    Ignored,
    /// It is not text.
    Binary,
    /// It has more than 1 MiB.
    Huge,
    /// It is minified, or all on a few lines.
    Generated,
    /// It is a link, and links are never followed.
    Link,
    /// It is a submodule, or another repository.
    Repository,
    /// It cannot be read, or its name is not UTF-8.
    Unreadable,
}

impl Skip {
    /// The reason, in words.
    pub fn reason(self) -> &'static str {
        [
            "ignored by git",
            "binary",
            "over 1 MiB",
            "minified or generated",
            "a link, which is never followed",
            "another repository",
            "unreadable",
        ][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// A hash of its size and times, unless those cannot be relied on yet.
    stamp: Option<u64>,
    /// A hash of all that its outline depends on.
    pub(crate) content: u64,
    pub(crate) skip: Option<Skip>,
    pub(crate) is_tracked: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub(crate) entries: BTreeMap<String, Entry>,
    pub(crate) ignored: Vec<String>,
}

impl Scan {
    /// `own_folder` is deja's, in case that lies in the tree.
    pub(super) fn take(repository: &Repository, own_folder: &Path, last: &Self) -> Result<Self> {
        let root = &repository.root;
        let mut listing = repository.list()?;
        if let Some(own) = own_folder.strip_prefix(root).ok().and_then(Path::to_str) {
            listing.present.retain(|path, _| !is_within(path, own));
        }
        if listing.present.len() > MAX_FILES {
            refuse!(
                "{} has {} files that git does not ignore; the limit is {MAX_FILES}",
                root.display(),
                listing.present.len()
            );
        }
        // Git still lists the files of a folder that has been replaced by a link.
        let folders = std::collections::BTreeSet::from_iter(
            listing.present.keys().map(|path| split_path(path).0),
        );
        let is_linked = |folder: &&str| {
            root.join(folder).canonicalize().is_ok_and(|real| real != root.join(folder))
        };
        let linked: Vec<&str> = folders.into_iter().filter(is_linked).collect();
        let look = |(path, &is_tracked): (&String, &bool)| {
            let metadata = fs::symlink_metadata(root.join(path))
                .ok()
                .filter(|_| !linked.contains(&split_path(path).0))?;
            let stamp = stamp(&metadata);
            let known = last.entries.get(path).filter(|known| known.stamp == Some(stamp));
            Some((
                path.clone(),
                Entry {
                    is_tracked,
                    ..known.copied().unwrap_or_else(|| Entry::read(root, path, &metadata))
                },
            ))
        };
        let mut entries: BTreeMap<_, _> = listing.present.par_iter().filter_map(look).collect();
        entries.extend(listing.unnamed.into_iter().map(|path| {
            (
                path,
                Entry { stamp: None, content: 0, skip: Some(Skip::Unreadable), is_tracked: false },
            )
        }));
        listing.ignored.sort_unstable();
        Ok(Self { entries, ignored: listing.ignored })
    }

    /// The paths that are indexed, each with its content's hash.
    pub(super) fn indexed(&self) -> impl Iterator<Item = (&String, u64)> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.skip.is_none())
            .map(|(path, entry)| (path, entry.content))
    }
}

fn stamp(file: &Metadata) -> u64 {
    let parts = [
        file.size().cast_signed(),
        file.ino().cast_signed(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ];
    xxh3_64(parts.map(i64::to_le_bytes).as_flattened())
}

pub(super) fn content_hash(path: &str, text: &str) -> u64 {
    deja_model::stable_hash([text, extension(path), &format!("{:?}", Role::of(path))])
}

impl Entry {
    fn read(root: &Path, path: &str, metadata: &Metadata) -> Self {
        let (content, skip) = match metadata {
            link if link.is_symlink() => {
                let target = fs::read_link(root.join(path)).unwrap_or_default();
                (xxh3_64(target.as_os_str().as_encoded_bytes()), Some(Skip::Link))
            }
            folder if folder.is_dir() => (0, Some(Skip::Repository)),
            other if !other.is_file() => (0, Some(Skip::Unreadable)),
            huge if huge.len() > MAX_FILE_BYTES => (huge.len(), Some(Skip::Huge)),
            _ => fs::read(root.join(path)).map_or(
                (0, Some(Skip::Unreadable)),
                |bytes| match decode(&bytes) {
                    None => (xxh3_64(&bytes), Some(Skip::Binary)),
                    Some(text)
                        if text.len()
                            > GENERATED_LINE_BYTES * (text.lines().count() + GRACE_LINES) =>
                    {
                        (xxh3_64(&bytes), Some(Skip::Generated))
                    }
                    Some(text) => (content_hash(path, &text), None),
                },
            ),
        };
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().unsigned_abs());
        let is_settled = changed.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        Self { stamp: is_settled.then(|| stamp(metadata)), content, skip, is_tracked: false }
    }
}
