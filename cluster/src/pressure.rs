//! Keeps a partition that is stuck from filling the log, which all of them share.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use deja_bus::source::Error;
use deja_model::Timestamp;

use crate::nats::Nats;
use crate::{Layout, Partition, lease};

/// The share of the log from which partitions that are behind are refused. The rest is the others'.
const CROWDED: f64 = 0.5;
/// A partition is behind once an entry has waited for a snapshot this many times as long as is usual.
const PATIENCE: u32 = 2;

impl Nats {
    pub(crate) fn is_refusing(&self, partition: &Partition) -> bool {
        self.refusing.lock().contains(partition)
    }

    /// Looks at the log, and decides afresh whose input is refused.
    pub(crate) async fn review_pressure(&self, snapshot_every: Duration) -> Result<(), Error> {
        let log = self.log.get_info().await?;
        let fill = log.state.bytes as f64 / log.config.max_bytes.max(1) as f64;
        let mut behind = BTreeSet::new();
        for partition in self.layouts().flat_map(Layout::all).filter(|_| fill >= CROWDED) {
            if self.is_behind(&partition, snapshot_every * PATIENCE).await? {
                behind.insert(partition);
            }
        }
        metrics::gauge!("deja_cluster_log_fill").set(fill);
        metrics::gauge!("deja_cluster_refusing").set(behind.len() as f64);
        let mut refusing = self.refusing.lock();
        for partition in behind.difference(&refusing) {
            tracing::warn!(%partition, "the log is filling, so this partition's input is refused");
        }
        *refusing = behind;
        Ok(())
    }

    async fn is_behind(&self, partition: &Partition, patience: Duration) -> Result<bool, Error> {
        // A lease that cannot be read is a newer version's, whose own workers judge it.
        let Ok((_, record)) = lease::read(self, &partition.to_string()).await else {
            return Ok(false);
        };
        let saved = record.snapshot.map_or(0, |snapshot| snapshot.progress.sequence);
        let oldest = self.next_entry(partition, saved).await?;
        let now = Timestamp::from(SystemTime::now());
        Ok(record.is_stuck || oldest.is_some_and(|entry| now.since(entry.time) > patience))
    }
}
