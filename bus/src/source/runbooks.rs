//! Finds the Markdown files of a folder.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use deja_model::limits::INPUT_BYTES;
use deja_model::{Input, Timestamp};

use crate::format::read_runbook;

/// The most files and folders that one search looks at.
const MAX_ENTRIES: usize = 50_000;

#[derive(Debug, Clone)]
pub(super) struct Runbook {
    pub(super) path: PathBuf,
    /// Its path as it was given. Any shorter name could be another runbook's too.
    pub(super) name: String,
    /// When its inode last changed. Unlike its modification time, that never goes back.
    pub(super) changed: Timestamp,
}

pub(super) fn is_markdown(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("md") || end.eq_ignore_ascii_case("markdown"))
}

/// The runbook at `path`, or all in and below that folder, but for hidden ones and linked folders.
pub(super) fn runbooks_in(path: &Path) -> io::Result<Vec<Runbook>> {
    let path: PathBuf = path.components().collect();
    let (mut runbooks, mut unvisited, mut seen) = (Vec::new(), vec![path.clone()], 0);
    while let Some(next) = unvisited.pop() {
        let Ok(metadata) = next.metadata() else { continue };
        if metadata.is_file() && is_markdown(&next) {
            let name = next.strip_prefix(".").unwrap_or(&next).to_string_lossy().into_owned();
            let changed =
                Timestamp::from_millis(metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000);
            runbooks.push(Runbook { path: next, name, changed });
        } else if metadata.is_dir() && (next == path || !next.is_symlink()) {
            for entry in next.read_dir()? {
                let entry = entry?;
                unvisited.extend(
                    (!entry.file_name().as_encoded_bytes().starts_with(b".")).then(|| entry.path()),
                );
                seen += 1;
            }
        }
        if seen > MAX_ENTRIES {
            return Err(io::Error::other(format!("it holds more than {MAX_ENTRIES} files")));
        }
    }
    runbooks.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(runbooks)
}

impl Runbook {
    pub(super) fn read(&self) -> Result<Input, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&self.path)
            .and_then(|file| file.take(INPUT_BYTES as u64 + 1).read_to_end(&mut bytes));
        match read.map_err(|error| error.to_string())? {
            ..=INPUT_BYTES => read_runbook(&self.name, &bytes, self.changed),
            _ => Err(format!("the runbook is larger than the limit of {INPUT_BYTES} bytes")),
        }
    }
}
