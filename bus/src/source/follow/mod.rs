//! Follows files through rotation and truncation, and folders of runbooks through their edits.
//!
//! It polls. That works on every file system, mounted and remote ones too, and no change can be
//! missed because a notification was.

mod content;
mod cursor;
mod identity;
mod library;
mod logs;
mod rotation;
mod tail;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use deja_model::Name;
use serde::{Deserialize, Serialize};

use super::runbooks::{Runbook, is_markdown, runbooks_in};
use super::{Error, Port};
use crate::{Closed, Inlet};
use library::Library;
use logs::{Logs, MAX_FILES, RotatedAway};
use rotation::Listed;
use tail::Progress;

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// The patterns are matched again at each poll, or this seldom if that takes long.
const MAX_SEARCH_PERIOD: Duration = Duration::from_secs(1);
/// Searching may take one part in this many of the time.
const SEARCH_SHARE: u32 = 100;
/// What one pattern may list, its archives and folders included.
const MAX_LISTED: usize = 16 * MAX_FILES;

/// The `[files]` settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSettings {
    /// Patterns such as `/var/log/**/*.log`. A folder stands for its runbooks and its `*.log`.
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
    let follow =
        async || port.stop.run_until_cancelled(follow(&settings, &port)).await.unwrap_or(Ok(()));
    port.keep_connected(follow).await;
}

/// Why a file is not read any further for now.
#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("it is being rotated")]
    Unsettled,
}

async fn follow(settings: &FileSettings, port: &Port<impl Inlet>) -> Result<(), Error> {
    let patterns = &settings.follow;
    let mut logs = Logs::new(port, settings.trust);
    let mut library = Library::new(patterns, &port.inlet).await?;
    for pattern in patterns.iter().filter(|pattern| listed(pattern).next().is_none()) {
        tracing::warn!(pattern, "no file matches yet");
    }
    tracing::info!(patterns = patterns.len(), "following files");
    loop {
        let (started, now) = (Instant::now(), SystemTime::now());
        let Found { files, rotated_away, runbooks, mut problems } =
            tokio::task::block_in_place(|| search(patterns));
        let period = (started.elapsed() * SEARCH_SHARE).clamp(POLL_PERIOD, MAX_SEARCH_PERIOD);
        logs.update(files, rotated_away, now).await?;
        library.update(runbooks, patterns, port).await?;
        problems.append(&mut logs.problems);
        report(port, problems.into_iter().next());

        let searched = Instant::now();
        while searched.elapsed() < period {
            match logs.poll().await? {
                Progress::Read => {}
                Progress::Idle => tokio::time::sleep(POLL_PERIOD).await,
                Progress::Rewritten => break,
            }
        }
    }
}

fn report<I>(port: &Port<I>, problem: Option<String>) {
    if let Some(problem) = problem.as_ref().filter(|_| problem != port.link.problem()) {
        tracing::warn!("{}", deja_model::printable(problem));
    }
    port.link.set(problem);
}

#[derive(Default)]
struct Found {
    files: Vec<Listed>,
    rotated_away: RotatedAway,
    runbooks: Vec<Runbook>,
    /// What could not be looked at.
    problems: Vec<String>,
}

fn listed(pattern: &str) -> impl Iterator<Item = glob::GlobResult> + use<> {
    glob::glob(pattern).into_iter().flatten().take(MAX_LISTED)
}

/// The pattern of the logs in a folder, if that is what `pattern` names.
fn logs_in(pattern: &str) -> Option<String> {
    Path::new(pattern).is_dir().then(|| format!("{}/*.log", glob::Pattern::escape(pattern)))
}

fn search(patterns: &[String]) -> Found {
    let mut found = Found { rotated_away: rotated_away(patterns), ..Found::default() };
    for pattern in patterns {
        for entry in listed(pattern).chain(logs_in(pattern).iter().flat_map(|logs| listed(logs))) {
            let Ok(path) = entry.map_err(|error| found.problems.push(error.to_string())) else {
                continue;
            };
            // It may have gone since it was listed.
            let Ok(metadata) = path.metadata() else { continue };
            if is_markdown(&path) || (metadata.is_dir() && path == Path::new(pattern)) {
                match runbooks_in(&path) {
                    Ok(runbooks) => found.runbooks.extend(runbooks),
                    Err(error) => {
                        found.problems.push(format!("cannot read {}: {error}", path.display()))
                    }
                }
            } else if metadata.is_file() && !rotation::is_archive(&path) {
                found.files.push(Listed::new(path, &metadata));
            }
        }
    }
    found
}

fn rotated_away(patterns: &[String]) -> RotatedAway {
    let mut logs = RotatedAway::new();
    for pattern in patterns {
        let pattern = logs_in(pattern).unwrap_or_else(|| pattern.clone());
        let Ok(names) = glob::Pattern::new(pattern.rsplit('/').next().unwrap_or_default()) else {
            continue;
        };
        let would_match =
            |path: &Path| path.file_name().is_some_and(|name| names.matches_path(name.as_ref()));
        for path in listed(&format!("{}*", pattern.trim_end_matches('*'))).flatten() {
            if let Some(log) = rotation::log_of(&path)
                && (rotation::is_archive(&path) || !would_match(&path))
                && (would_match(&log) || would_match(&path.with_extension("")))
                && !log.exists()
                && let Ok(modified) = path.metadata().and_then(|metadata| metadata.modified())
            {
                logs.entry(log).and_modify(|last| *last = modified.max(*last)).or_insert(modified);
            }
        }
    }
    logs
}
