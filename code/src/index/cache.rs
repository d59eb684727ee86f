//! The index on disk: outlines and commits, each under the hash of what it was made from.
//!
//! So an interrupted refresh loses one batch at most, and another branch shares what is the same.
//! All of it can be made again, so a file that is damaged or of another version is thrown away.

use std::fs::{self, File};
use std::path::Path;

use foldhash::HashSet;
use rayon::prelude::*;
use redb::{
    Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition, TableError,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{Error, Result};

/// Its number goes up with any change to what is stored, or to how an outline is made.
const FILE: &str = "index-2.redb";
const EARLIER_FILE: &str = "index-1.redb";
/// redb's default is 1 GiB, and each value is read only once.
const PAGE_CACHE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, Copy)]
pub(super) enum Table {
    Scans,
    Outlines,
    Commits,
    Logs,
}

impl Table {
    fn definition(self) -> TableDefinition<'static, u64, &'static [u8]> {
        TableDefinition::new(["surveys", "outlines", "commits", "logs"][self as usize])
    }
}

/// Others wait while one is open, so it is kept only for a batch.
pub(super) struct Cache {
    database: Database,
    _lock: File,
}

impl Cache {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let lock = crate::home::wait_for_lock(&folder.join("index.lock"))?;
        let path = folder.join(FILE);
        if !path.exists() {
            // There may be none, and one that stays only takes room.
            drop(fs::remove_file(folder.join(EARLIER_FILE)));
        }
        let database = Database::builder()
            .set_cache_size(PAGE_CACHE_BYTES)
            .create(path)
            .map_err(Error::index)?;
        Ok(Self { database, _lock: lock })
    }

    pub(super) fn discard(folder: &Path) -> Result<()> {
        let _lock = crate::home::wait_for_lock(&folder.join("index.lock"))?;
        let path = folder.join(FILE);
        tracing::warn!("{} cannot be used, so it is made anew", path.display());
        fs::remove_file(&path).map_err(Error::at(&path))
    }

    pub(super) fn bytes(folder: &Path) -> u64 {
        fs::metadata(folder.join(FILE)).map_or(0, |file| file.len())
    }

    /// None for a value that is missing or damaged.
    pub(super) fn get<T: DeserializeOwned + Send>(
        &self,
        table: Table,
        keys: &[u64],
    ) -> Result<Vec<Option<T>>> {
        let table = match self
            .database
            .begin_read()
            .map_err(Error::index)?
            .open_table(table.definition())
        {
            Err(TableError::TableDoesNotExist(_)) => {
                return Ok(keys.iter().map(|_| None).collect());
            }
            table => table.map_err(Error::index)?,
        };
        let read = |&key: &u64| {
            Ok(table.get(key).map_err(Error::index)?.and_then(|stored| decode(key, stored.value())))
        };
        keys.par_iter().map(read).collect()
    }

    pub(super) fn put<'a, T: Serialize + 'a>(
        &self,
        table: Table,
        values: impl IntoIterator<Item = (u64, &'a T)>,
    ) -> Result<()> {
        self.change(table, |table| {
            for (key, value) in values {
                let mut bytes = postcard::to_stdvec(value).map_err(Error::index)?;
                bytes.extend(xxh3_64_with_seed(&bytes, key).to_le_bytes());
                table.insert(key, &*bytes).map_err(Error::index)?;
            }
            Ok(())
        })
    }

    pub(super) fn len(&self, table: Table) -> usize {
        let count =
            || self.database.begin_read().ok()?.open_table(table.definition()).ok()?.len().ok();
        count().unwrap_or(0) as usize
    }

    pub(super) fn retain(&self, table: Table, keys: &HashSet<u64>) -> Result<()> {
        self.change(table, |table| table.retain(|key, _| keys.contains(&key)).map_err(Error::index))
    }

    pub(super) fn compact(&mut self) -> Result<()> {
        self.database.compact(redb::CompactionMode::Maximum).map(drop).map_err(Error::index)
    }

    fn change(
        &self,
        table: Table,
        work: impl FnOnce(&mut redb::Table<u64, &[u8]>) -> Result<()>,
    ) -> Result<()> {
        let transaction = self.database.begin_write().map_err(Error::index)?;
        work(&mut transaction.open_table(table.definition()).map_err(Error::index)?)?;
        transaction.commit().map_err(Error::index)
    }
}

fn decode<T: DeserializeOwned>(key: u64, stored: &[u8]) -> Option<T> {
    let (bytes, checksum) = stored.split_last_chunk()?;
    (xxh3_64_with_seed(bytes, key) == u64::from_le_bytes(*checksum))
        .then(|| postcard::from_bytes(bytes).ok())?
}
