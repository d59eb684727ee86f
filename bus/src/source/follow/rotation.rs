//! The names that rotation gives a log's earlier generations.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::content::{FileId, id_of};

const ARCHIVES: [&str; 6] = [".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"];
const SEPARATORS: [char; 3] = ['.', '-', '_'];
/// The digits of the shortest date, such as `202603`.
const DATE_DIGITS: usize = 6;
/// The most entries of a folder that are looked at.
const MAX_ENTRIES: usize = 50_000;

/// A file as it was when it was listed.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Listed {
    pub(super) path: PathBuf,
    pub(super) id: FileId,
    pub(super) len: u64,
    pub(super) modified: SystemTime,
    pub(super) created: Option<SystemTime>,
}

impl Listed {
    pub(super) fn new(path: PathBuf, metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        Self {
            path,
            id: id_of(metadata),
            len: metadata.len(),
            modified,
            created: metadata.created().ok(),
        }
    }

    /// File times are coarse, so ties go by the name: rotation counts backwards, and dates forwards.
    fn age(&self) -> impl Ord + use<> {
        let name = name_of(&self.path);
        let rotations = unpacked(&name).rsplit('.').next().and_then(|end| end.parse::<u16>().ok());
        (self.modified, Reverse(rotations), name)
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn unpacked(name: &str) -> &str {
    ARCHIVES.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

pub(super) fn is_archive(path: &Path) -> bool {
    let name = name_of(path);
    unpacked(&name) != name
}

/// `.1`, `-2026-03-01`, `.old`: what rotation adds.
fn is_mark(mark: &str) -> bool {
    mark.strip_prefix(SEPARATORS).is_some_and(|rest| {
        let is_of_date =
            |c: char| c.is_ascii_digit() || SEPARATORS.contains(&c) || "T:Z".contains(c);
        matches!(rest, "old" | "bak")
            || (rest.starts_with(|c: char| c.is_ascii_digit()) && rest.chars().all(is_of_date))
    })
}

/// The log that a file is a generation of, if rotation has added to the end of its name.
pub(super) fn log_of(path: &Path) -> Option<PathBuf> {
    let name = name_of(path);
    let plain = unpacked(&name);
    let mark = plain.match_indices(SEPARATORS).find(|&(at, _)| at > 0 && is_mark(&plain[at..]));
    mark.map(|(at, _)| &plain[..at])
        .or((plain != name).then_some(plain))
        .map(|log| path.with_file_name(log))
}

/// Whether rotation could have made this name.
pub(super) fn looks_rotated(path: &Path) -> bool {
    log_of(path).is_some() || log_of(&path.with_extension("")).is_some()
}

/// Whether rotation could have made this name of a log's. Where the mark stands before the
/// extension, as in `node-1.log`, that log has to be there.
pub(super) fn has_original(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    log_of(path).is_some()
        || log_of(&path.with_extension(""))
            .is_some_and(|stem| stem.with_added_extension(extension).exists())
}

/// What a log and all its generations share: their folder, and the first word of their names.
pub(super) fn family_of(path: &Path) -> PathBuf {
    path.with_file_name(format!("{}*", name_of(path).split(SEPARATORS).next().unwrap_or_default()))
}

/// How a file's name stands to a log's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kinship {
    Generation,
    /// `app.1.log` is a generation of `app.log`, unless it is followed under its own name.
    Numbered,
    /// `worker-1.log` may be a generation of `worker.log`, or another writer's.
    Possible,
}

pub(super) fn kinship(path: &Path, log: &Path) -> Option<Kinship> {
    let (name, log) = (name_of(path), name_of(log));
    let plain = unpacked(&name);
    if plain
        .strip_prefix(&log)
        .is_some_and(|mark| is_mark(mark) || (mark.is_empty() && plain != name))
    {
        return Some(Kinship::Generation);
    }
    let (stem, extension) = log.rsplit_once('.')?;
    let mark = plain
        .strip_prefix(stem)?
        .strip_suffix(extension)?
        .strip_suffix('.')
        .filter(|mark| is_mark(mark))?;
    let is_date = mark.bytes().filter(u8::is_ascii_digit).count() >= DATE_DIGITS;
    Some(match mark.starts_with('.') {
        _ if is_date => Kinship::Generation,
        true => Kinship::Numbered,
        false => Kinship::Possible,
    })
}

/// The files beside `log` that rotation could have made of it, the oldest first.
pub(super) fn relatives(log: &Path) -> Vec<Listed> {
    let entries = log.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten();
    let is_relative = |path: &PathBuf| kinship(path, log).is_some();
    let paths: Vec<_> =
        entries.take(MAX_ENTRIES).flatten().map(|entry| entry.path()).filter(is_relative).collect();
    // An archive whose original is still there is not finished.
    let is_unfinished = |path: &Path| is_archive(path) && paths.contains(&path.with_extension(""));
    let listed = paths.iter().filter(|path| !is_unfinished(path)).filter_map(|path| {
        path.metadata()
            .ok()
            .filter(Metadata::is_file)
            .map(|metadata| Listed::new(path.clone(), &metadata))
    });
    let mut relatives: Vec<_> = listed.collect();
    relatives.sort_by_cached_key(Listed::age);
    relatives
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_rotations_make_generations_and_a_numbered_writer_does_not() {
        let is_of_app = |name: &&str| {
            kinship(Path::new(name), Path::new("app.log"))
                .is_some_and(|kin| kin != Kinship::Possible)
        };
        let generations = [
            "app.log.1",
            "app.log.2.gz",
            "app.log-20260301",
            "app.log.20260301-100000.gz",
            "app.log.old",
            "app.log.gz",
            "app.1.log",
            "app-2026-03-01T10-00-00.000.log.gz",
        ];
        assert_eq!(generations.iter().find(|name| !is_of_app(name)), None);
        assert_eq!(
            ["app-1.log", "app-errors.log", "app.log.lock", "apple.log.1"]
                .iter()
                .copied()
                .find(is_of_app),
            None
        );
    }
}
