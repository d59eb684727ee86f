//! Who read, changed, approved and deleted: JSON Lines in the tenant's folder.
//!
//! Changes have a log of their own, so that no flood of reads can push them out. Each log is two
//! files, and the older is dropped when the newer is full. An entry never holds anyone's text.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deja_model::{Name, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Each of the four files may take this share of `memory.max_bytes`.
const BUDGET_SHARE: u64 = 256;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub time: Timestamp,
    #[schema(value_type = String)]
    pub who: Name,
    /// The method and the path.
    pub did: String,
    pub status: u16,
}

pub struct Audit {
    changes: Mutex<RotatedLog>,
    traffic: Mutex<RotatedLog>,
}

impl Audit {
    pub fn new(folder: &Path, budget_bytes: u64) -> Self {
        let max_bytes = (budget_bytes / BUDGET_SHARE).min(MAX_FILE_BYTES);
        let log = |name| Mutex::new(RotatedLog { path: folder.join(name), max_bytes, open: None });
        Self { changes: log("audit-changes.jsonl"), traffic: log("audit-traffic.jsonl") }
    }

    fn log(&self, is_change: bool) -> parking_lot::MutexGuard<'_, RotatedLog> {
        if is_change { &self.changes } else { &self.traffic }.lock()
    }

    /// A full disk must not stop recall, so an entry that cannot be written is only counted.
    pub async fn record(self: &Arc<Self>, entry: AuditEntry, is_change: bool) {
        let mut line = serde_json::to_vec(&entry).unwrap_or_default();
        line.push(b'\n');
        let audit = Arc::clone(self);
        let append = move || audit.log(is_change).append(&line, is_change);
        if !matches!(tokio::task::spawn_blocking(append).await, Ok(Ok(()))) {
            metrics::counter!("deja_audit_failures_total").increment(1);
        }
    }

    /// The latest `count` entries, the oldest first.
    pub fn latest(&self, count: usize, changes_only: bool) -> Vec<AuditEntry> {
        let logs = [true, false].into_iter().take(if changes_only { 1 } else { 2 });
        let mut entries = Vec::new();
        for text in logs.map(|is_change| self.log(is_change).read()) {
            entries.extend(
                text.lines()
                    .rev()
                    .filter_map(|line| serde_json::from_str::<AuditEntry>(line).ok())
                    .take(count),
            );
        }
        entries.reverse();
        entries.sort_by_key(|entry| entry.time);
        entries.split_off(entries.len().saturating_sub(count))
    }
}

struct RotatedLog {
    path: PathBuf,
    max_bytes: u64,
    /// The newer file and its length, once it is needed.
    open: Option<(File, u64)>,
}

impl RotatedLog {
    fn older(&self) -> PathBuf {
        self.path.with_extension("1.jsonl")
    }

    fn open(&self) -> io::Result<(File, u64)> {
        let mut file =
            File::options().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        let (len, mut last) = (file.metadata()?.len(), *b"\n");
        if len > 0 {
            file.read_exact_at(&mut last, len - 1)?;
        }
        // A line that a crash or a full disk cut short must not spoil the next.
        let mend: &[u8] = if last == *b"\n" { b"" } else { b"\n" };
        file.write_all(mend)?;
        Ok((file, len + mend.len() as u64))
    }

    fn append(&mut self, line: &[u8], is_synced: bool) -> io::Result<()> {
        let (mut file, mut len) = self.open.take().map_or_else(|| self.open(), Ok)?;
        if len + line.len() as u64 > self.max_bytes {
            std::fs::rename(&self.path, self.older())?;
            (file, len) = self.open()?;
        }
        file.write_all(line)?;
        if is_synced {
            file.sync_data()?;
        }
        self.open = Some((file, len + line.len() as u64));
        Ok(())
    }

    fn read(&self) -> String {
        [self.older(), self.path.clone()]
            .iter()
            .filter_map(|path| std::fs::read(path).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_files_are_capped_on_line_boundaries_and_reads_never_push_out_a_change() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("audit-changes.jsonl"), "{\"cut").unwrap();
        let audit = Arc::new(Audit::new(folder.path(), 1000 * BUDGET_SHARE));
        let entry = |number: i64| AuditEntry {
            time: Timestamp::from_millis(number),
            who: "ann".into(),
            did: format!("GET /{number}"),
            status: 200,
        };
        for number in 0..500 {
            audit.record(entry(number), number == 0).await;
        }

        for name in ["audit-traffic.jsonl", "audit-traffic.1.jsonl"] {
            let text = std::fs::read_to_string(folder.path().join(name)).unwrap();
            assert!(
                text.len() <= 1000
                    && text.lines().all(|line| serde_json::from_str::<AuditEntry>(line).is_ok())
            );
        }
        let kept = audit.latest(1000, false);
        assert_eq!((&*kept[0].did, &*kept[kept.len() - 1].did), ("GET /0", "GET /499"));
        assert_eq!(folder.path().read_dir().unwrap().count(), 3);
    }
}
