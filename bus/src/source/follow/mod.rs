//! Follows files through rotation and truncation, and folders of runbooks through their edits.
//!
//! It polls. That works on every file system, mounted and remote ones too, and no change can be
//! missed because a notification was.

mod tail;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use deja_model::{Name, Outcome, Timestamp};
use serde::{Deserialize, Serialize};

use super::runbooks::{Runbook, is_markdown, runbooks_in};
use super::{Error, Port};
use crate::{Closed, Delivery, Inlet};
use tail::{Halt, Tail};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// The patterns are matched again after this many polls.
const POLLS_PER_SEARCH: u32 = 4;
const MAX_FILES: usize = 512;
/// What one pattern may list, its archives and folders included.
const MAX_LISTED: usize = 16 * MAX_FILES;
/// Rotation compresses files that have been read already.
const ARCHIVES: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];

/// The `[files]` settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSettings {
    /// Patterns such as `/var/log/**/*.log`. A folder, or a Markdown file, holds runbooks.
    pub follow: Vec<String>,
    /// Whether `deja.` types are honoured in every file, not only in `.jsonl` and `.json`.
    pub trust: bool,
    /// The tenant that their input belongs to.
    pub tenant: Name,
}

impl FileSettings {
    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        let check = |pattern: &String| {
            glob::Pattern::new(pattern)
                .map(drop)
                .map_err(|error| format!("files.follow: {pattern:?}: {}", error.msg))
        };
        self.follow.iter().try_for_each(check)
    }
}

/// Follows the files until told to stop. It needs tokio's multi-threaded runtime.
pub async fn run(settings: FileSettings, port: Port<impl Inlet>) {
    let follow = async || {
        let mut follower = Follower {
            settings: &settings,
            port: &port,
            tails: BTreeMap::new(),
            runbooks: HashMap::new(),
            has_searched: false,
            unreadable: Vec::new(),
        };
        port.stop.run_until_cancelled(follower.follow()).await.unwrap_or(Ok(()))
    };
    port.keep_connected(follow).await;
}

/// A file, whatever it is called: its device and inode.
type FileId = (u64, u64);

fn id_of(metadata: &std::fs::Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

struct Follower<'a, I> {
    settings: &'a FileSettings,
    port: &'a Port<I>,
    tails: BTreeMap<FileId, Tail>,
    /// When each runbook had last changed when it was read.
    runbooks: HashMap<PathBuf, Timestamp>,
    has_searched: bool,
    /// What went wrong since the last search, which opens those files again.
    unreadable: Vec<String>,
}

impl<I: Inlet> Follower<'_, I> {
    async fn follow(&mut self) -> Result<(), Error> {
        loop {
            self.search().await?;
            for _ in 0..POLLS_PER_SEARCH {
                if !self.poll().await? {
                    tokio::time::sleep(POLL_PERIOD).await;
                }
            }
        }
    }

    /// Gives each file a piece in turn, and says whether any had one.
    async fn poll(&mut self) -> Result<bool, Closed> {
        let (mut is_busy, mut broken) = (false, Vec::new());
        for (id, tail) in &mut self.tails {
            match tail.read_on(self.port).await {
                Ok(had_piece) => is_busy |= had_piece,
                Err(Halt::Closed(closed)) => return Err(closed),
                Err(Halt::Unreadable(error)) => {
                    broken.push(*id);
                    self.unreadable.push(format!("cannot read {}: {error}", tail.path.display()));
                }
            }
        }
        self.tails.retain(|id, tail| !tail.is_over() && !broken.contains(id));
        Ok(is_busy)
    }

    /// Opens what has come to match, and lets go of what no longer does.
    async fn search(&mut self) -> Result<(), Closed> {
        let (logs, runbooks, mut problems) =
            tokio::task::block_in_place(|| matches(&self.settings.follow));
        problems.append(&mut self.unreadable);
        if !std::mem::replace(&mut self.has_searched, true) {
            tracing::info!(logs = logs.len(), runbooks = runbooks.len(), "following files");
            for pattern in
                self.settings.follow.iter().filter(|pattern| {
                    glob::glob(pattern).is_ok_and(|mut found| found.next().is_none())
                })
            {
                tracing::warn!(pattern, "no file matches yet");
            }
            self.finish_rotated(&logs).await?;
        }
        self.tails.iter_mut().for_each(|(id, tail)| tail.is_matched = logs.contains_key(id));
        for (id, path) in logs {
            match self.tails.len() {
                _ if self.tails.contains_key(&id) => {}
                MAX_FILES.. => problems.push(format!(
                    "more than {MAX_FILES} files match, so {} is not read",
                    path.display()
                )),
                _ => match Tail::open(&path, &path, self.settings.trust) {
                    Ok((id, tail)) => _ = self.tails.entry(id).or_insert(tail),
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                    Err(error) => problems.push(format!("cannot read {}: {error}", path.display())),
                },
            }
        }
        self.read_runbooks(runbooks).await?;

        let problem = problems.into_iter().next();
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.port.link.problem()) {
            tracing::warn!("{}", deja_model::printable(problem));
        }
        self.port.link.set(problem);
        Ok(())
    }

    /// Reads to their end the files that were rotated away while deja was down.
    async fn finish_rotated(&mut self, logs: &BTreeMap<FileId, PathBuf>) -> Result<(), Closed> {
        // Rotation adds to a name, or puts a date before its extension. No new file need have the old name.
        let stem = |path: &Path| glob::Pattern::escape(&path.with_extension("").to_string_lossy());
        let patterns =
            self.settings.follow.iter().map(|pattern| pattern.trim_end_matches('*').to_owned());
        let wider: Vec<_> = logs
            .values()
            .take(MAX_FILES)
            .map(|path| stem(path))
            .chain(patterns)
            .map(|start| start + "*")
            .collect();
        let (siblings, ..) = tokio::task::block_in_place(|| matches(&wider));
        let mut rotated: Vec<_> = siblings
            .into_iter()
            .filter(|(id, _)| !logs.contains_key(id))
            .map(|(_, path)| path)
            .collect();
        rotated.sort_by_cached_key(|path| oldest_first(path));

        let mut begun = Vec::new();
        for path in rotated {
            let is_its_log = |log: &&PathBuf| {
                path.to_string_lossy().starts_with(&*log.with_extension("").to_string_lossy())
            };
            let name =
                logs.values().filter(is_its_log).max_by_key(|log| log.as_os_str().len()).cloned();
            let name = name.unwrap_or_else(|| path.with_extension(""));
            let Ok((id, mut tail)) = Tail::open(&path, &name, self.settings.trust) else {
                continue;
            };
            // A generation that is later than one which was begun came and went while deja was down.
            let is_later = begun.contains(&name)
                && path.to_string_lossy().starts_with(&*name.to_string_lossy());
            if self.tails.len() < MAX_FILES
                && (is_later || tail.was_begun(&self.port.inlet).await?)
            {
                // Each is read before the next, to keep the order. If it cannot be, the next poll says so.
                if let Err(Halt::Closed(closed)) = tail.catch_up(self.port).await {
                    return Err(closed);
                }
                self.tails.insert(id, tail);
                begun.push(name);
            }
        }
        Ok(())
    }

    async fn read_runbooks(&mut self, found: Vec<Runbook>) -> Result<(), Closed> {
        let read_before = std::mem::take(&mut self.runbooks);
        for runbook in found {
            self.runbooks.insert(runbook.path.clone(), runbook.changed);
            if read_before.get(&runbook.path) == Some(&runbook.changed) {
                continue;
            }
            let outcomes = match tokio::task::block_in_place(|| runbook.read()) {
                Ok(fact) => {
                    self.port
                        .deliver(Delivery { inputs: vec![fact], ..Delivery::default() })
                        .await?
                }
                Err(reason) => vec![Outcome::Refused(reason)],
            };
            if let [Outcome::Refused(reason)] = &outcomes[..] {
                self.port.refuse(&runbook.path.to_string_lossy(), reason, 1);
            }
        }
        Ok(())
    }
}

/// File times are coarse, so ties go by the name: rotation counts backwards, and dates forwards.
fn oldest_first(path: &Path) -> impl Ord + use<> {
    let changed = path.metadata().and_then(|metadata| metadata.modified()).ok();
    let rotations = path.extension().and_then(|end| end.to_str()?.parse::<u16>().ok());
    (changed, Reverse(rotations), path.to_owned())
}

/// The logs and the runbooks that the patterns match, and what could not be looked at.
fn matches(patterns: &[String]) -> (BTreeMap<FileId, PathBuf>, Vec<Runbook>, Vec<String>) {
    let (mut logs, mut runbooks, mut problems) = (BTreeMap::new(), Vec::new(), Vec::new());
    for pattern in patterns {
        let is_archive = |path: &Path| {
            path.extension().is_some_and(|end| ARCHIVES.iter().any(|archive| end == *archive))
        };
        for found in glob::glob(pattern).into_iter().flatten().take(MAX_LISTED) {
            let Ok(path) = found.map_err(|error| problems.push(error.to_string())) else {
                continue;
            };
            // It may have gone since it was listed.
            let Ok(metadata) = path.metadata() else { continue };
            if is_markdown(&path) || (metadata.is_dir() && path == Path::new(pattern)) {
                match runbooks_in(&path) {
                    Ok(found) => runbooks.extend(found),
                    Err(error) => problems.push(format!("cannot read {}: {error}", path.display())),
                }
            } else if metadata.is_file() && !is_archive(&path) {
                logs.insert(id_of(&metadata), path);
            }
        }
    }
    (logs, runbooks, problems)
}
