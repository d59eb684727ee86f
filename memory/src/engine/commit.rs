//! The one commit point. The brain's records are part of the same commit.

use std::collections::BTreeMap;

use deja_model::Timestamp;
use deja_store::{CommitId, DiskBudget, Snapshot, StoreError, Table};

use super::{Memory, Scrub};
use crate::settings::Capacities;

/// Queries that may wait for some other input's commit before they get their own.
const MAX_UNCOMMITTED_QUERIES: usize = 32;
/// What the record of one recent input takes.
const SEEN_BYTES: usize = 24;

/// The brain's own records, by key. `None` is a deletion.
pub type BrainRecords = BTreeMap<u64, Option<Vec<u8>>>;

/// What a brain starts from.
#[derive(Debug)]
pub struct Recovered {
    /// Its records as of the last commit, by key.
    pub records: Vec<(u64, Vec<u8>)>,
    /// The bytes within which it must keep them.
    pub max_bytes: usize,
    /// The time on the memory's clock.
    pub now: Timestamp,
    /// The last commit that is durable.
    pub committed: CommitId,
}

impl Memory {
    /// The brain's records, and how the memory stands.
    pub fn recovered(&self) -> Result<Recovered, StoreError> {
        let mut records = Vec::new();
        self.store.scan(Table::Brain, |key, record, _| records.push((key, record)))?;
        records.sort_unstable();
        let max_bytes = Capacities::of(&self.settings).brain_bytes;
        Ok(Recovered { records, max_bytes, now: self.now(), committed: self.store.committed() })
    }

    /// Adds the brain's records to the next commit. Returns that commit's id, or the last one's
    /// if there is nothing to write.
    pub fn stage(&mut self, records: &BrainRecords) -> CommitId {
        for (&key, record) in records {
            match record {
                Some(record) => _ = self.store.put(Table::Brain.key(key), record),
                None => self.store.delete(Table::Brain.key(key)),
            }
        }
        self.store.committed() + u64::from(self.has_changes())
    }

    /// Makes the next commit write, although no record may have changed yet.
    pub(super) fn require_commit(&mut self) {
        self.is_commit_required = true;
    }

    fn unwritten_bytes(&self) -> usize {
        self.store.uncommitted_bytes() + self.catalog.unflushed_bytes()
    }

    fn has_changes(&self) -> bool {
        self.is_commit_required
            || self.unwritten_bytes() > 0
            || self.seen.unflushed() >= MAX_UNCOMMITTED_QUERIES
    }

    /// Whether so much has changed that the next input must wait for a commit.
    pub(super) fn is_commit_due(&self) -> bool {
        let bytes = self.unwritten_bytes() + SEEN_BYTES * self.seen.unflushed();
        bytes >= DiskBudget(self.settings.max_bytes.0).group()
    }

    /// Makes every change durable, with one write and one sync.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        if self.has_changes() {
            self.catalog.flush(&mut self.store);
            self.sources.flush(&mut self.store);
            self.seen.flush(&mut self.store);
            self.evaluator.flush(&mut self.store);
            self.store.put(Table::Ledger.key(0), &self.ledger);
            let bytes = self.store.uncommitted_bytes() as u64;
            metrics::counter!("deja_wal_bytes_total").increment(bytes);
            crate::timed("commit", || self.store.commit())?;
            self.is_commit_required = false;
        } else {
            self.store.reap_checkpoint(false)?;
        }
        self.catalog.trim();
        if let Some(fill_percent) = self.store.take_fill_percent() {
            self.compaction.adjust(fill_percent);
        }
        self.scrub_if_due()
    }

    /// Commits and checkpoints, so that the next start has nothing to replay.
    pub fn close(&mut self) -> Result<(), StoreError> {
        self.is_commit_required |= self.seen.unflushed() > 0;
        self.commit()?;
        if self.ledger.needs_scrub {
            self.store.repack()?;
            self.finish_scrub();
            self.commit()?;
        }
        self.store.close()
    }

    /// Rewrites every file once a deletion has waited long enough. Call it when all is committed.
    fn scrub_if_due(&mut self) -> Result<(), StoreError> {
        let is_due = |since| self.ledger.now().since(since) >= self.settings.erase_after.0;
        match self.scrub {
            Scrub::Due(since) if is_due(since) && self.store.start_checkpoint(true)? => {
                self.scrub = Scrub::Running;
            }
            Scrub::Running if !self.store.is_checkpointing() => {
                tracing::info!("what was deleted is gone from the files");
                self.finish_scrub();
            }
            _ => {}
        }
        Ok(())
    }

    fn finish_scrub(&mut self) {
        self.scrub = Scrub::Done;
        self.ledger.needs_scrub = false;
        self.require_commit();
    }

    /// Every record as of the last commit. Call it when all is committed.
    pub(crate) fn snapshot(&self) -> Result<Snapshot, StoreError> {
        self.store.snapshot()
    }

    /// The free disk space that writing needs.
    pub fn headroom(&self) -> u64 {
        self.store.headroom()
    }
}
