//! The redb files. Each holds a share of the keys, and its own position in the WAL.
//!
//! One large file would grow in large steps, keep deleted bytes in its free pages and shut readers
//! out while it compacts. A small one can be rewritten beside the old one, within the budget.

use std::io;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use rayon::prelude::*;
use redb::{
    CompactionMode, ConcurrencyMode, Database, ReadableDatabase, ReadableTable, TableDefinition,
};

use crate::backend::{Backend, Unlocked};
use crate::codec::{Codec, verify};
use crate::key::KEY_BYTES;
use crate::{CommitId, Disk, DiskFile, Key, StoreError, Table};

/// Part of the stored format: it decides which file holds a key.
pub(crate) const SHARDS: usize = 16;
/// What the shards take before they hold a record.
pub(crate) const EMPTY_BYTES: u64 = SHARDS as u64 * (48 << 10);
/// Enough for the upper pages of a shard's tree; the system's cache holds the leaves.
const CACHE_BYTES: usize = 512 << 10;
const DRAFT: &str = "shard.new";

const RECORDS: TableDefinition<&[u8; KEY_BYTES], &[u8]> = TableDefinition::new("records");
const POSITION: TableDefinition<(), u64> = TableDefinition::new("position");

/// Records to write or delete, in key order.
type Writes<'a> = [(Key, Option<&'a [u8]>)];

pub(crate) fn shard_of(key: Key) -> usize {
    (key.id % SHARDS as u64) as usize
}

pub(crate) fn shard_name(index: usize) -> String {
    format!("shard-{index:02}.redb")
}

/// An open file. A snapshot may hold it for a while after it has been replaced.
struct Shard {
    database: Database,
    bytes: Arc<AtomicU64>,
}

/// Whether a file is checked before it is trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// It was found on disk. redb verifies every page, its own lists of free pages included.
    Found,
    /// This process has just written it.
    Written,
}

impl Shard {
    fn open(file: Box<dyn DiskFile>, trust: Trust) -> Result<Self, redb::Error> {
        let backend = Backend::new(file)?;
        let bytes = Arc::clone(&backend.bytes);
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(trust == Trust::Found)
            .create_with_backend(backend)?;
        Ok(Self { database, bytes })
    }
}

fn position_of(database: &impl ReadableDatabase) -> Result<CommitId, redb::Error> {
    let table = database.begin_read()?.open_table(POSITION)?;
    Ok(table.get(())?.map_or(0, |position| position.value()))
}

/// One shard's records as they were when it was made.
pub(crate) struct ShardReader {
    records: redb::ReadOnlyTable<&'static [u8; KEY_BYTES], &'static [u8]>,
    _shard: Arc<Shard>,
}

impl ShardReader {
    pub(crate) fn each(
        &self,
        mut visit: impl FnMut(Key, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.records.iter().map_err(io::Error::other)?.try_for_each(|entry| {
            let (key, value) = entry.map_err(io::Error::other)?;
            visit(Key::from_bytes(key.value()), value.value())
        })
    }
}

/// Visits what can be reached in a damaged shard, from both ends of each table, and reads its position.
pub(crate) fn salvage_shard(
    disk: &dyn Disk,
    index: usize,
    position: &mut CommitId,
    mut visit: impl FnMut(Key, &[u8]),
) -> Result<(), String> {
    let salvage = || -> Result<bool, redb::Error> {
        if !disk.list()?.contains(&shard_name(index)) {
            return Ok(true);
        }
        // As a reader beside a writer, redb changes nothing and does not read its lists of free pages.
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .set_concurrency_mode(ConcurrencyMode::SingleWriter)
            .open_read_only_with_backend(Unlocked(Backend::new(disk.open(&shard_name(index))?)?))?;
        *position = position_of(&database).unwrap_or(0);
        let records = database.begin_read()?.open_table(RECORDS)?;
        let mut walk = |table: Table, is_forward: bool| {
            let walked = catch_unwind(AssertUnwindSafe(|| -> Result<(), redb::Error> {
                let mut range =
                    records.range(&table.key(0).to_bytes()..=&table.key(u64::MAX).to_bytes())?;
                while let Some((key, value)) =
                    if is_forward { range.next() } else { range.next_back() }.transpose()?
                {
                    visit(Key::from_bytes(key.value()), value.value());
                }
                Ok(())
            }));
            matches!(walked, Ok(Ok(())))
        };
        let broken: Vec<Table> =
            Table::ALL.into_iter().filter(|&table| !walk(table, true)).collect();
        broken.iter().for_each(|&table| _ = walk(table, false));
        Ok(broken.is_empty())
    };
    match catch_unwind(AssertUnwindSafe(salvage)).unwrap_or(Ok(false)) {
        Ok(true) => Ok(()),
        Ok(false) => Err("part of its tree cannot be reached".to_owned()),
        Err(error) => Err(format!("it cannot be opened: {error}")),
    }
}

pub(crate) struct Shards {
    disk: Arc<dyn Disk>,
    codec: Arc<Codec>,
    /// Each is missing until the first checkpoint.
    shards: [RwLock<Option<Arc<Shard>>>; SHARDS],
    position: CommitId,
}

impl Shards {
    pub(crate) fn open(disk: Arc<dyn Disk>, codec: Arc<Codec>) -> Result<Self, StoreError> {
        let names = disk.list().map_err(StoreError::io("list", disk.path("")))?;
        if names.iter().any(|name| name == DRAFT) {
            disk.remove(DRAFT).map_err(StoreError::io("remove", disk.path(DRAFT)))?;
        }
        let mut all = Self { disk, codec, shards: Default::default(), position: CommitId::MAX };
        let load = |index: usize| match names.contains(&shard_name(index)) {
            true => all
                .guarded(index, || all.load(index, Trust::Found))
                .map_err(|error| all.first_unsound_record(index, &error).unwrap_or(error)),
            false => Ok(0),
        };
        let positions: Vec<_> = match all.disk.is_serial() {
            true => (0..SHARDS).map(load).collect(),
            false => (0..SHARDS).into_par_iter().map(load).collect(),
        };
        for position in positions {
            all.position = all.position.min(position?);
        }
        // A rename that was never synced could still be undone, after the WAL had been retired.
        all.disk.sync().map_err(StoreError::io("sync", all.disk.path("")))?;
        Ok(all)
    }

    fn load(&self, index: usize, trust: Trust) -> Result<CommitId, redb::Error> {
        let shard = Shard::open(self.disk.open(&shard_name(index))?, trust)?;
        let position = position_of(&shard.database)?;
        // Closing the old one takes a sync, which readers need not wait for.
        let old = self.shards[index].write().replace(shard.into());
        drop(old);
        Ok(position)
    }

    /// Says where a file is damaged, if that is in a record.
    fn first_unsound_record(&self, index: usize, error: &StoreError) -> Option<StoreError> {
        matches!(error, StoreError::Damaged { .. }).then_some(())?;
        let mut first = None;
        drop(salvage_shard(&*self.disk, index, &mut 0, |key, bytes| {
            if let (None, Err(problem)) = (&first, verify(key, bytes)) {
                first = Some(self.damaged_in(index, key, bytes, problem));
            }
        }));
        first
    }

    fn shard(&self, index: usize) -> Option<Arc<Shard>> {
        self.shards[index].read().clone()
    }

    pub(crate) fn readers(&self) -> Result<Vec<ShardReader>, StoreError> {
        let reader = |(index, shard): (usize, Arc<Shard>)| {
            let records =
                self.guarded(index, || Ok(shard.database.begin_read()?.open_table(RECORDS)?))?;
            Ok(ShardReader { records, _shard: shard })
        };
        (0..SHARDS).filter_map(|index| Some((index, self.shard(index)?))).map(reader).collect()
    }

    /// Whether a snapshot may be holding the shard's pages, which an update could then not reuse.
    pub(crate) fn is_shared(&self, index: usize) -> bool {
        self.shards[index].read().as_ref().is_some_and(|shard| Arc::strong_count(shard) > 1)
    }

    /// The last commit that every shard had when they were opened.
    pub(crate) fn position(&self) -> CommitId {
        self.position
    }

    pub(crate) fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    pub(crate) fn shard_bytes(&self, index: usize) -> u64 {
        self.shards[index].read().as_ref().map_or(0, |shard| shard.bytes.load(Ordering::Relaxed))
    }

    pub(crate) fn bytes(&self) -> u64 {
        (0..SHARDS).map(|index| self.shard_bytes(index)).sum()
    }

    pub(crate) fn get<T>(
        &self,
        key: Key,
        decode: impl FnOnce(&[u8]) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let found = self.with(shard_of(key), |database| {
            let records = database.begin_read()?.open_table(RECORDS)?;
            Ok(records.get(&key.to_bytes())?.map(|value| decode(value.value())))
        })?;
        found.flatten().transpose()
    }

    pub(crate) fn scan(
        &self,
        table: Table,
        ids: RangeInclusive<u64>,
        mut visit: impl FnMut(Key, &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let [first, last] = [ids.start(), ids.end()].map(|&id| table.key(id).to_bytes());
        for index in 0..SHARDS {
            let visited = self.with(index, |database| {
                let records = database.begin_read()?.open_table(RECORDS)?;
                for entry in records.range(&first..=&last)? {
                    let (key, value) = entry?;
                    if let Err(error) = visit(Key::from_bytes(key.value()), value.value()) {
                        return Ok(Err(error));
                    }
                }
                Ok(Ok(()))
            })?;
            visited.transpose()?;
        }
        Ok(())
    }

    /// Applies the writes to the file as it is.
    pub(crate) fn update(
        &self,
        index: usize,
        writes: &Writes,
        position: CommitId,
    ) -> Result<(), StoreError> {
        let updated = self.with(index, |database| {
            write_to(database, position, |records| {
                for (key, value) in writes {
                    match value {
                        Some(value) => drop(records.insert(&key.to_bytes(), value)?),
                        None => drop(records.remove(&key.to_bytes())?),
                    }
                }
                Ok(())
            })
        });
        updated.map(drop)
    }

    /// Replaces the file with a packed one that has the writes too. Readers never wait long.
    pub(crate) fn rewrite(
        &self,
        index: usize,
        writes: &Writes,
        position: CommitId,
    ) -> Result<(), StoreError> {
        let rewrite = || -> Result<(), redb::Error> {
            let file = self.disk.open(DRAFT)?;
            file.resize(0)?;
            let (mut draft, old) = (Shard::open(file, Trust::Written)?.database, self.shard(index));
            write_to(&draft, position, |records| {
                merge(old.as_ref().map(|old| &old.database), writes, &self.codec, records)
            })?;
            draft.compact(CompactionMode::Balanced)?;
            draft.close()?;
            self.disk.rename(DRAFT, &shard_name(index))?;
            self.disk.sync()?;
            self.load(index, Trust::Written).map(drop)
        };
        // On a full disk, a draft that stayed would hold the room that the WAL needs.
        self.guarded(index, rewrite).inspect_err(|_| drop(self.disk.remove(DRAFT)))
    }

    fn with<T>(
        &self,
        index: usize,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<Option<T>, StoreError> {
        let shard = self.shards[index].read();
        shard.as_ref().map(|shard| self.guarded(index, || work(&shard.database))).transpose()
    }

    /// redb trusts its pages, and may panic on a damaged one.
    fn guarded<T>(
        &self,
        index: usize,
        work: impl FnOnce() -> Result<T, redb::Error>,
    ) -> Result<T, StoreError> {
        let result = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(redb::Error::Corrupted("a page makes no sense".to_owned())));
        result.map_err(|error| self.failed(index, error))
    }

    fn failed(&self, index: usize, error: redb::Error) -> StoreError {
        let path = self.disk.path(&shard_name(index));
        match error {
            redb::Error::Io(cause)
                if !matches!(
                    cause.kind(),
                    io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof
                ) =>
            {
                StoreError::io("read or write", path)(cause)
            }
            redb::Error::PreviousIo => {
                StoreError::io("use", path)(io::Error::other(error.to_string()))
            }
            _ => StoreError::Damaged {
                path,
                place: "its tree".to_owned(),
                problem: error.to_string(),
            },
        }
    }

    pub(crate) fn damaged(&self, key: Key, bytes: &[u8], problem: String) -> StoreError {
        self.damaged_in(shard_of(key), key, bytes, problem)
    }

    fn damaged_in(&self, index: usize, key: Key, bytes: &[u8], problem: String) -> StoreError {
        let name = shard_name(index);
        let exists = self.disk.list().is_ok_and(|names| names.contains(&name));
        let contents = exists.then(|| self.disk.open(&name)?.read_all());
        let offset = contents.and_then(|contents| memchr::memmem::find(&contents.ok()?, bytes));
        let place = offset.map_or(key.to_string(), |offset| format!("offset {offset}, {key}"));
        StoreError::Damaged { path: self.disk.path(&name), place, problem }
    }
}

type Records<'txn> = redb::Table<'txn, &'static [u8; KEY_BYTES], &'static [u8]>;

fn write_to(
    database: &Database,
    position: CommitId,
    fill: impl FnOnce(&mut Records) -> Result<(), redb::Error>,
) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // Without it, opening after a crash reads every page.
    transaction.set_quick_repair(true);
    fill(&mut transaction.open_table(RECORDS)?)?;
    transaction.open_table(POSITION)?.insert((), position)?;
    Ok(transaction.commit()?)
}

/// Appends the old records and the writes in key order, which fills every page.
fn merge(
    old: Option<&Database>,
    writes: &Writes,
    codec: &Codec,
    records: &mut Records,
) -> Result<(), redb::Error> {
    let mut end = records.upper_bound_mut(std::ops::Bound::<&[u8; KEY_BYTES]>::Unbounded)?;
    let mut append = |key: Key, value: Option<&[u8]>| match value {
        Some(value) => end.insert_before(&key.to_bytes(), &*codec.refresh(key, value)),
        None => Ok(()),
    };
    let mut writes = writes.iter().copied().peekable();
    if let Some(old) = old {
        for entry in old.begin_read()?.open_table(RECORDS)?.iter()? {
            let (key, value) = entry?;
            let key = Key::from_bytes(key.value());
            while let Some((earlier, value)) = writes.next_if(|&(written, _)| written < key) {
                append(earlier, value)?;
            }
            let newer = writes.next_if(|&(written, _)| written == key);
            append(key, newer.map_or(Some(value.value()), |(_, value)| value))?;
        }
    }
    writes.try_for_each(|(key, value)| append(key, value))?;
    Ok(end.close()?)
}
