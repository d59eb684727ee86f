//! Moving committed records from the WAL into the shards, while commits go on.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::shard::{SHARDS, Shards, shard_of};
use crate::{CommitId, DiskBudget, Overlay, StoreError};

const NICENESS: i32 = 5;

pub(crate) struct Checkpoint {
    pub(crate) position: CommitId,
    /// The WAL segments that hold nothing after `position`.
    pub(crate) covered: Vec<String>,
    pub(crate) records: Arc<Overlay>,
    pub(crate) shards: Arc<Shards>,
    pub(crate) budget: DiskBudget,
    pub(crate) repack: bool,
}

pub(crate) struct Running {
    /// Readers look here until the shards have it all.
    pub(crate) records: Arc<Overlay>,
    started: Instant,
    thread: JoinHandle<Result<(), StoreError>>,
}

impl Checkpoint {
    #[expect(clippy::disallowed_methods, reason = "timed for health and metrics only")]
    pub(crate) fn start(self) -> Result<Running, StoreError> {
        let (records, started) = (Arc::clone(&self.records), Instant::now());
        let is_serial = self.shards.disk().is_serial();
        let failed = StoreError::io("start a checkpoint of", self.shards.disk().path(""));
        let thread = thread::Builder::new().name("deja-checkpoint".to_owned()).spawn(move || {
            // On Linux this is the thread's own priority. Someone waits for recall; no one for this.
            let _ = rustix::process::nice(NICENESS);
            self.run()?;
            metrics::histogram!("deja_checkpoint_seconds").record(started.elapsed());
            Ok(())
        });
        let thread = thread.map_err(failed)?;
        while is_serial && !thread.is_finished() {
            thread::yield_now();
        }
        Ok(Running { records, started, thread })
    }

    fn run(&self) -> Result<(), StoreError> {
        let mut by_shard = vec![Vec::new(); SHARDS];
        for (&key, value) in self.records.iter() {
            by_shard[shard_of(key)].push((key, value.as_deref()));
        }
        for (index, writes) in by_shard.iter_mut().enumerate() {
            writes.sort_unstable_by_key(|&(key, _)| key);
            let new: u64 = writes.iter().map(|(_, v)| v.map_or(0, |v| v.len() as u64 + 32)).sum();
            let held = self.shards.shard_bytes(index);
            // In place, redb may copy every page and then double the file.
            let roomy = self.shards.bytes() + 4 * (held + 2 * new) <= self.budget.shards();
            // A rewrite costs little more when much of the shard is new anyway.
            let mostly_old = held > 4 * new && held > 0;
            if roomy && mostly_old && !self.repack && !self.shards.is_shared(index) {
                self.shards.update(index, writes, self.position)?;
            } else {
                self.shards.rewrite(index, writes, self.position)?;
            }
        }
        let disk = self.shards.disk();
        for name in &self.covered {
            disk.remove(name).map_err(StoreError::io("remove", disk.path(name)))?;
        }
        disk.sync().map_err(StoreError::io("sync", disk.path("")))
    }
}

impl Running {
    pub(crate) fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    pub(crate) fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn join(self) -> Result<(), StoreError> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
