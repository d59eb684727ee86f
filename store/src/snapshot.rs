//! The store as it was at one commit, read while commits go on; and its form as one file.
//!
//! A backup is `DEJA-BAK`, the format version, and then numbered frames like the WAL's: the `KEY`
//! file, the records as they are stored, and an empty one that shows that nothing was cut off.

use std::io::{self, Read, Write};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::codec::{self, Codec};
use crate::disk::{FORMAT_VERSION, RESTORING_FILE, read_if_there, replace};
use crate::keys::KEY_FILE;
use crate::shard::ShardReader;
use crate::wal::frame;
use crate::{Disk, DiskBudget, Key, Keys, Overlay, Store, StoreError, key};

const MAGIC: &[u8; 8] = b"DEJA-BAK";
const FRAME_BYTES: usize = 1 << 20;
/// A frame is closed once it is past its size, so it can be larger by one record.
const MAX_FRAME_BYTES: usize = 16 << 20;

/// Every record, as of one commit.
pub struct Snapshot {
    /// The newest first.
    overlays: Vec<Arc<Overlay>>,
    shards: Vec<ShardReader>,
    codec: Arc<Codec>,
    key_file: Vec<u8>,
}

impl Store {
    /// Call it when all is committed.
    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let moving = self.checkpoint.iter().map(|running| Arc::clone(&running.records));
        Ok(Snapshot {
            overlays: std::iter::once(Arc::new(self.overlay.clone())).chain(moving).collect(),
            shards: self.shards.readers()?,
            codec: Arc::clone(&self.codec),
            key_file: read_if_there(self.shards.disk(), KEY_FILE)?.unwrap_or_default(),
        })
    }
}

impl Snapshot {
    /// Visits every record, in no particular order.
    pub fn each(&self, mut visit: impl FnMut(Key, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let is_in = |overlays: &[Arc<Overlay>], key: &Key| {
            overlays.iter().any(|overlay| overlay.contains_key(key))
        };
        for shard in &self.shards {
            shard.each(
                |key, bytes| if is_in(&self.overlays, &key) { Ok(()) } else { visit(key, bytes) },
            )?;
        }
        for (depth, overlay) in self.overlays.iter().enumerate() {
            for (key, bytes) in
                overlay.iter().filter(|(key, _)| !is_in(&self.overlays[..depth], key))
            {
                bytes.as_ref().map_or(Ok(()), |bytes| visit(*key, bytes))?;
            }
        }
        Ok(())
    }

    /// Reads a record that [`each`](Self::each) has visited.
    pub fn decode<T: DeserializeOwned>(&self, key: Key, bytes: &[u8]) -> io::Result<T> {
        self.codec
            .decode(key, bytes)
            .map_err(|problem| io::Error::other(format!("{key}: {problem}")))
    }

    /// Writes it as a backup. That of an encrypted store is encrypted.
    pub fn write_backup(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        let (mut number, mut encoded) = (0, Vec::new());
        let mut write = |payload: &[u8]| {
            frame::encode(number, payload, &mut encoded);
            number += 1;
            out.write_all(&encoded)
        };
        write(&self.key_file)?;
        let mut writes = Vec::new();
        self.each(|key, bytes| {
            codec::verify(key, bytes)
                .map_err(|problem| io::Error::other(format!("{key}: {problem}")))?;
            key::push_write(&mut writes, key, Some(bytes));
            if writes.len() >= FRAME_BYTES { write(&std::mem::take(&mut writes)) } else { Ok(()) }
        })?;
        if !writes.is_empty() {
            write(&writes)?;
        }
        write(&[])?;
        out.flush()
    }
}

/// A store that is being filled. Until it is [finished](Self::finish), nothing else opens it.
pub struct Filling(pub Store);

impl Filling {
    /// Starts in a directory that holds no store, or one whose filling was cut short.
    pub fn start(disk: Arc<dyn Disk>, keys: &Keys) -> Result<Self, StoreError> {
        let names = disk.list().map_err(StoreError::io("list", disk.path("")))?;
        let mut own = names.iter().filter(|name| super::is_store_file(name));
        if own.clone().next().is_some() && !names.iter().any(|name| name == RESTORING_FILE) {
            return Err(StoreError::Occupied(disk.path("")));
        }
        replace(&*disk, RESTORING_FILE, b"")?;
        own.try_for_each(|name| {
            disk.remove(name).map_err(StoreError::io("remove", disk.path(name)))
        })?;
        Store::open_unchecked(disk, keys, DiskBudget::UNLIMITED).map(Self)
    }

    /// Commits now and then, so that RAM stays bounded.
    pub fn keep_up(&mut self) -> Result<(), StoreError> {
        if self.0.uncommitted_bytes() >= FRAME_BYTES { self.0.commit() } else { Ok(()) }
    }

    /// Ends the filling, after which the store may be opened.
    pub fn finish(mut self) -> Result<(), StoreError> {
        self.0.commit()?;
        self.0.repack()?;
        let disk = self.0.shards.disk();
        disk.remove(RESTORING_FILE)
            .and_then(|()| disk.sync())
            .map_err(StoreError::io("finish restoring", disk.path("")))
    }
}

/// Makes a store from a backup, which messages call `name`. It needs no key.
pub fn restore(disk: Arc<dyn Disk>, name: &str, backup: impl Read) -> Result<(), StoreError> {
    let mut reader = BackupReader { name, backup, offset: 0, number: 0 };
    reader.header()?;
    let key_file = reader.frame()?;
    let mut filling = Filling::start(Arc::clone(&disk), &Keys::default())?;
    while let writes @ [_, ..] = &reader.frame()?[..] {
        let read = key::read_writes(writes, |key, bytes| {
            bytes.into_iter().for_each(|bytes| filling.0.put_encoded(key, bytes.into()))
        });
        read.ok_or_else(|| reader.damaged("a frame ends inside a record"))?;
        filling.keep_up()?;
    }
    if !key_file.is_empty() {
        replace(&*disk, KEY_FILE, &key_file)?;
    }
    filling.finish()
}

struct BackupReader<'a, R> {
    name: &'a str,
    backup: R,
    offset: usize,
    number: u64,
}

impl<R: Read> BackupReader<'_, R> {
    fn damaged(&self, problem: &str) -> StoreError {
        StoreError::Damaged {
            path: self.name.into(),
            place: format!("offset {}", self.offset),
            problem: problem.to_owned(),
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<(), StoreError> {
        self.backup.read_exact(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged("the backup is cut short"),
            _ => StoreError::io("read", self.name.into())(error),
        })
    }

    fn header(&mut self) -> Result<(), StoreError> {
        let (mut magic, mut version) = ([0; 8], [0; 4]);
        self.fill(&mut magic).and_then(|()| self.fill(&mut version))?;
        match u32::from_le_bytes(version) {
            _ if magic != *MAGIC => return Err(self.damaged("this is not a backup of deja")),
            found if found > FORMAT_VERSION => {
                return Err(StoreError::Newer {
                    path: self.name.into(),
                    found,
                    known: FORMAT_VERSION,
                });
            }
            _ => self.offset = magic.len() + version.len(),
        }
        Ok(())
    }

    fn frame(&mut self) -> Result<Vec<u8>, StoreError> {
        let mut bytes = vec![0; frame::HEADER_BYTES];
        self.fill(&mut bytes)?;
        let len = frame::payload_len(&bytes).filter(|&len| len <= MAX_FRAME_BYTES);
        bytes.resize(
            frame::HEADER_BYTES + len.ok_or_else(|| self.damaged("a frame fails its checksum"))?,
            0,
        );
        self.fill(&mut bytes[frame::HEADER_BYTES..])?;
        if frame::decode(&bytes).is_none_or(|(number, _)| number != self.number) {
            return Err(self.damaged("a frame fails its checksum"));
        }
        (self.offset, self.number) = (self.offset + bytes.len(), self.number + 1);
        Ok(bytes.split_off(frame::HEADER_BYTES))
    }
}
