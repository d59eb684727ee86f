//! Durable records: a WAL in front of several redb files.
//!
//! A commit is one WAL frame and one sync. Its records stay in an overlay in RAM until a
//! checkpoint, on its own thread, has moved them into the shards. Frames hold whole records, so
//! replaying one twice does no harm. This layer does not know what the records mean.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod backend;
mod checkpoint;
mod codec;
mod disk;
mod error;
mod frozen;
mod key;
mod keys;
mod salvage;
mod sealer;
mod shard;
#[cfg(any(test, feature = "simulation"))]
mod sim_disk;
mod snapshot;
#[cfg(test)]
mod tests;
mod wal;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use checkpoint::{Checkpoint, Running};
use codec::Codec;
pub use disk::FORMAT_VERSION;
pub use disk::{Directory, Disk, DiskFile, Owner};
pub use error::StoreError;
pub use frozen::Frozen;
pub use key::{Key, Table};
use keys::Keyring;
pub use keys::Keys;
pub use sealer::{Sealer, Unsealable};
use shard::Shards;
#[cfg(any(test, feature = "simulation"))]
pub use sim_disk::SimDisk;
pub use snapshot::Filling;
pub use snapshot::{Snapshot, restore};
use wal::Wal;

/// The number of a commit. The first is 1.
pub type CommitId = u64;

/// Records that are newer than the shards. `None` is a deletion.
type Overlay = HashMap<Key, Option<Box<[u8]>>>;

fn held_bytes(record: Option<&[u8]>) -> u64 {
    (size_of::<Key>() + record.map_or(0, <[u8]>::len)) as u64
}

/// How `memory.max_bytes` is shared out, so that the directory never exceeds it.
#[derive(Debug, Clone, Copy)]
pub struct DiskBudget(pub u64);

impl DiskBudget {
    /// Below this, the empty shards alone would take too large a share.
    pub const MIN_BYTES: u64 = 4 << 20;

    /// For a store that is only being copied from or to.
    pub const UNLIMITED: Self = Self(u64::MAX / 128);

    /// What records may cost. The rest is for the WAL, one shard's rewrite and slack in pages.
    pub fn records(self) -> u64 {
        self.0 / 100 * 58 - shard::EMPTY_BYTES
    }

    /// Past this, shards are rewritten tightly instead of being updated in place.
    fn shards(self) -> u64 {
        self.0 / 100 * 70
    }

    /// The size of one input, and the size at which a group of inputs must be committed.
    pub fn group(self) -> usize {
        (self.0 / 64).min(deja_model::limits::INPUT_BYTES as u64) as usize
    }

    /// The WAL that brings on a checkpoint, even if it holds the same few records again and again.
    fn wal(self) -> u64 {
        (self.0 / 32).min(64 << 20)
    }
}

/// What a record of `len` bytes takes in a packed shard, where a page holds only whole records.
pub fn stored_cost(len: usize) -> u32 {
    const PAGE: usize = 4096;
    let len = len + key::KEY_BYTES + 8;
    match (PAGE - 8) / len {
        0 => len.next_power_of_two() as u32,
        per_page => (PAGE / per_page) as u32,
    }
}

/// Whether a file of this name is part of a store.
pub fn is_store_file(name: &str) -> bool {
    [disk::FORMAT_FILE, keys::KEY_FILE].contains(&name)
        || name.starts_with("shard")
        || wal::first_commit_of(name).is_some()
}

/// The records of one data directory.
pub struct Store {
    budget: DiskBudget,
    codec: Arc<Codec>,
    wal: Wal,
    shards: Arc<Shards>,
    overlay: Overlay,
    overlay_bytes: u64,
    uncommitted: Vec<u8>,
    checkpoint: Option<Running>,
    /// See [`Self::take_fill_percent`].
    fill_percent: Option<u64>,
}

impl Store {
    /// Opens or creates the store, and replays the WAL's tail.
    pub fn open(disk: Arc<dyn Disk>, keys: &Keys, budget: DiskBudget) -> Result<Self, StoreError> {
        if disk::read_if_there(&*disk, disk::RESTORING_FILE)?.is_some() {
            return Err(StoreError::Unfinished(disk.path("")));
        }
        let mut store = Self::open_unchecked(disk, keys, budget)?;
        if let Some(keyring) =
            Arc::clone(&store.codec).0.as_ref().filter(|keyring| keyring.is_converting)
        {
            if store.committed() > 0 {
                tracing::info!("encrypting every record with a new key");
                store.repack()?;
            }
            keyring.finish_converting(store.shards.disk())?;
        }
        Ok(store)
    }

    fn open_unchecked(
        disk: Arc<dyn Disk>,
        keys: &Keys,
        budget: DiskBudget,
    ) -> Result<Self, StoreError> {
        let is_current = disk::check_format(&*disk)?;
        let codec = Arc::new(Codec(Keyring::unlock(&*disk, keys)?));
        // Not before, since a wrong key must leave an older store as it was.
        if !is_current {
            disk::mark_format(&*disk)?;
        }
        let shards = Shards::open(Arc::clone(&disk), Arc::clone(&codec))?;
        let mut overlay = Overlay::default();
        let wal = Wal::open(disk, shards.position(), |frame| {
            key::read_writes(frame, |key, value| drop(overlay.insert(key, value.map(Box::from))))
        })?;
        let shards = Arc::new(shards);
        Ok(Self {
            budget,
            codec,
            wal,
            shards,
            overlay_bytes: overlay.values().map(|record| held_bytes(record.as_deref())).sum(),
            overlay,
            uncommitted: Vec::new(),
            checkpoint: None,
            fill_percent: None,
        })
    }

    /// Changes the budget, from the next commit on.
    pub fn set_budget(&mut self, budget: DiskBudget) {
        self.budget = budget;
    }

    /// Writes a record as part of the next commit, and returns its encoded size.
    pub fn put(&mut self, key: Key, record: &impl Serialize) -> usize {
        let bytes = self.codec.encode(key, record);
        let len = bytes.len();
        self.put_encoded(key, bytes);
        len
    }

    fn put_encoded(&mut self, key: Key, bytes: Vec<u8>) {
        self.write(key, Some(bytes.into()));
    }

    fn write(&mut self, key: Key, record: Option<Box<[u8]>>) {
        key::push_write(&mut self.uncommitted, key, record.as_deref());
        self.overlay_bytes += held_bytes(record.as_deref());
        if let Some(old) = self.overlay.insert(key, record) {
            self.overlay_bytes -= held_bytes(old.as_deref());
        }
    }

    /// Deletes a record as part of the next commit.
    pub fn delete(&mut self, key: Key) {
        self.write(key, None);
    }

    fn newer_than_shards(&self, key: Key) -> Option<Option<&[u8]>> {
        let moving = || self.checkpoint.as_ref()?.records.get(&key);
        self.overlay.get(&key).or_else(moving).map(Option::as_deref)
    }

    /// Reads a record, committed or not.
    pub fn get<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>, StoreError> {
        match self.newer_than_shards(key) {
            Some(bytes) => bytes.map(|bytes| self.decode(key, bytes)).transpose(),
            None => self.shards.get(key, |bytes| self.decode(key, bytes)),
        }
    }

    /// Visits every record of a table with its id and encoded size, in no particular order.
    pub fn scan<T: DeserializeOwned>(
        &self,
        table: Table,
        mut visit: impl FnMut(u64, T, usize),
    ) -> Result<(), StoreError> {
        let mut visit = |key: Key, bytes: &[u8]| {
            visit(key.id, self.decode(key, bytes)?, bytes.len());
            Ok(())
        };
        self.shards.scan(table, 0..=u64::MAX, |key, bytes| match self.newer_than_shards(key) {
            Some(_) => Ok(()),
            None => visit(key, bytes),
        })?;
        let moving = self.checkpoint.iter().flat_map(|running| running.records.iter());
        let moving = moving.filter(|(key, _)| !self.overlay.contains_key(key));
        for (&key, bytes) in moving.chain(&self.overlay).filter(|(key, _)| key.is_in(table)) {
            bytes.as_ref().map_or(Ok(()), |bytes| visit(key, bytes))?;
        }
        Ok(())
    }

    /// Visits the records with these ids, which must be in order, far faster than one by one.
    ///
    /// `visit` gets each one's index in `ids` and its encoded size, in no particular order.
    pub fn get_many<T: DeserializeOwned>(
        &self,
        table: Table,
        ids: &[u64],
        mut visit: impl FnMut(usize, T, usize),
    ) -> Result<(), StoreError> {
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return Ok(()) };
        let mut visit = |index: usize, bytes: &[u8]| {
            visit(index, self.decode(table.key(ids[index]), bytes)?, bytes.len());
            Ok(())
        };
        let newer = Vec::from_iter(ids.iter().map(|&id| self.newer_than_shards(table.key(id))));
        self.shards.scan(table, first..=last, |key, bytes| match ids.binary_search(&key.id) {
            Ok(index) if newer[index].is_none() => visit(index, bytes),
            _ => Ok(()),
        })?;
        let mut newer = newer.into_iter().map(Option::flatten).enumerate();
        newer.try_for_each(|(index, bytes)| bytes.map_or(Ok(()), |bytes| visit(index, bytes)))
    }

    fn decode<T: DeserializeOwned>(&self, key: Key, bytes: &[u8]) -> Result<T, StoreError> {
        self.codec.decode(key, bytes).map_err(|problem| self.shards.damaged(key, bytes, problem))
    }

    /// The size of the writes since the last commit.
    pub fn uncommitted_bytes(&self) -> usize {
        self.uncommitted.len()
    }

    /// The last commit that is durable.
    pub fn committed(&self) -> CommitId {
        self.wal.last_commit()
    }

    /// Makes every write so far durable. After an error the store must be opened again.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        if self.uncommitted.is_empty() {
            return Ok(());
        }
        // Waiting here is the back-pressure that bounds the WAL.
        self.reap_checkpoint(self.is_checkpoint_due())?;
        self.wal.append(&self.uncommitted)?;
        self.uncommitted.clear();
        if self.is_checkpoint_due() && self.checkpoint.is_none() {
            self.start_checkpoint(false)?;
        }
        Ok(())
    }

    /// A checkpoint's work grows with the store, so a larger store waits for more records.
    fn is_checkpoint_due(&self) -> bool {
        self.overlay_bytes >= (self.shards.bytes() / 16).max(8 << 20)
            || self.wal.bytes() >= self.budget.wal()
    }

    /// Starts moving the committed records into the shards, unless that is under way.
    ///
    /// With `repack`, every shard is rewritten, which leaves no deleted bytes behind.
    pub fn start_checkpoint(&mut self, repack: bool) -> Result<bool, StoreError> {
        self.reap_checkpoint(false)?;
        if self.checkpoint.is_some() || !self.uncommitted.is_empty() {
            return Ok(false);
        }
        let checkpoint = Checkpoint {
            position: self.wal.last_commit(),
            covered: self.wal.rotate()?,
            records: Arc::new(std::mem::take(&mut self.overlay)),
            shards: Arc::clone(&self.shards),
            budget: self.budget,
            repack,
        };
        self.overlay_bytes = 0;
        self.checkpoint = Some(checkpoint.start()?);
        Ok(true)
    }

    /// Collects the result of a finished checkpoint; with `wait`, of a running one too.
    pub fn reap_checkpoint(&mut self, wait: bool) -> Result<(), StoreError> {
        let over = self.checkpoint.take_if(|running| wait || running.is_finished());
        let Some(over) = over else { return Ok(()) };
        over.join()?;
        self.fill_percent = Some((100 * self.shards.bytes()).div_ceil(self.budget.shards()));
        Ok(())
    }

    /// Rewrites every shard and retires the WAL, and waits for that. Call it when all is committed.
    pub fn repack(&mut self) -> Result<(), StoreError> {
        self.reap_checkpoint(true)?;
        self.start_checkpoint(true)?;
        self.reap_checkpoint(true)
    }

    /// Whether a checkpoint has been started and not yet collected.
    pub fn is_checkpointing(&self) -> bool {
        self.checkpoint.is_some()
    }

    /// The free space that a commit and a checkpoint after it may need.
    pub fn headroom(&self) -> u64 {
        self.shards.bytes() / 8
            + 2 * self.wal.bytes()
            + 2 * self.budget.group() as u64
            + shard::EMPTY_BYTES
    }

    /// Commits and checkpoints, so that the next start has nothing to replay.
    pub fn close(&mut self) -> Result<(), StoreError> {
        self.commit()?;
        self.reap_checkpoint(true)?;
        if !self.overlay.is_empty() {
            self.start_checkpoint(false)?;
        }
        self.reap_checkpoint(true)
    }

    /// How long the running checkpoint has taken so far.
    pub fn checkpoint_age(&self) -> Option<Duration> {
        self.checkpoint.as_ref().filter(|running| !running.is_finished()).map(Running::age)
    }

    /// Whether the shards take more than was planned for them, even when packed.
    pub fn is_overfull(&self) -> bool {
        self.checkpoint.is_none() && self.shards.bytes() > self.budget.shards()
    }

    /// How much of what was planned for them the shards take, if a checkpoint has ended since this
    /// was last asked.
    pub fn take_fill_percent(&mut self) -> Option<u64> {
        self.fill_percent.take()
    }

    /// The size of the shards and the WAL.
    pub fn disk_bytes(&self) -> u64 {
        self.shards.bytes() + self.wal.bytes()
    }
}

impl Drop for Store {
    /// The next owner of the directory must not meet a checkpoint that is still writing.
    fn drop(&mut self) {
        if let Err(error) = self.reap_checkpoint(true) {
            tracing::warn!(%error, "the last checkpoint failed; the WAL still holds its records");
        }
    }
}
