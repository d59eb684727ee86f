//! Reads what can still be read of a damaged store, without changing it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::codec::{self, Codec};
use crate::keys::Keyring;
use crate::shard::{SHARDS, salvage_shard, shard_name, shard_of};
use crate::snapshot::Filling;
use crate::wal::salvage_wal;
use crate::{CommitId, Disk, Frozen, Key, Keys, Store, StoreError, disk, key};

impl Store {
    /// Starts a store on `fresh` with the newest sound version of every record on `damaged`, and
    /// says what was passed over.
    pub fn salvage(
        damaged: Arc<dyn Disk>,
        fresh: Arc<dyn Disk>,
        keys: &Keys,
    ) -> Result<(Filling, Vec<String>), StoreError> {
        let damaged =
            Frozen::over(Arc::clone(&damaged)).map_err(StoreError::io("list", damaged.path("")))?;
        if let Err(newer @ StoreError::Newer { .. }) = disk::check_format(&damaged) {
            return Err(newer);
        }
        let old = Codec(Keyring::unlock(&damaged, keys)?);
        let (mut filling, mut losses) = (Filling::start(fresh, keys)?, Vec::new());
        let (mut unsound, mut failure) = (0, None);
        let mut keep = |key: Key, bytes: Option<&[u8]>| {
            match bytes.map(|bytes| old.recode(key, bytes, &filling.0.codec)) {
                Some(Ok(bytes)) => filling.0.put_encoded(key, bytes),
                Some(Err(_)) => unsound += 1,
                None => filling.0.delete(key),
            }
            failure = failure.take().or(filling.keep_up().err());
        };

        let mut positions: [CommitId; SHARDS] = [0; SHARDS];
        for (index, position) in positions.iter_mut().enumerate() {
            // redb trusts its pages, and may panic on a damaged one.
            let read = catch_unwind(AssertUnwindSafe(|| {
                salvage_shard(&damaged, index, position, |key, bytes| keep(key, Some(bytes)))
            }));
            if let Err(problem) = read.unwrap_or_else(|_| Err("its tree is broken".to_owned())) {
                losses.push(format!("{}: {problem}", shard_name(index)));
            }
        }
        losses.extend(salvage_wal(&damaged, |commit, writes| {
            key::read_writes(writes, |key, bytes| {
                if commit > positions[shard_of(key)]
                    && bytes.is_none_or(|bytes| codec::verify(key, bytes).is_ok())
                {
                    keep(key, bytes);
                }
            });
        })?);
        losses.extend((unsound > 0).then(|| format!("{unsound} records failed their checksums")));
        failure.map_or(Ok((filling, losses)), Err)
    }
}
