//! A file of vectors that lets repeated benchmark runs skip the model. It is off by default.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Vector;

/// About 400 MB at 384 dimensions. Past it, nothing more is added.
const MAX_VECTORS: usize = 1 << 20;

pub(super) struct FileCache(Mutex<(File, HashMap<u64, Vector>)>);

impl FileCache {
    /// Entries are appended whole and checksummed; reading stops at the first bad one.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (mut vectors, mut rest) = (HashMap::default(), &bytes[..]);
        while let Ok(((key, vector, sum), after)) =
            postcard::take_from_bytes::<(u64, Vector, u32)>(rest)
            && sum == checksum(key, &vector)
        {
            vectors.insert(key, vector);
            rest = after;
        }
        if vectors.is_empty() && !bytes.is_empty() {
            return Err(io::Error::other("it holds something other than vectors"));
        }
        if !rest.is_empty() {
            file.set_len((bytes.len() - rest.len()) as u64)?;
        }
        Ok(Self(Mutex::new((file, vectors))))
    }

    pub(super) fn get(&self, key: u64) -> Option<Vector> {
        self.0.lock().1.get(&key).cloned()
    }

    pub(super) fn add(&self, key: u64, vector: &Vector) {
        let (file, vectors) = &mut *self.0.lock();
        if vectors.len() < MAX_VECTORS && vectors.insert(key, vector.clone()).is_none() {
            let entry =
                postcard::to_stdvec(&(key, vector, checksum(key, vector))).unwrap_or_default();
            if let Err(error) = file.write_all(&entry) {
                tracing::warn!(%error, "cannot add to embedder.cache");
            }
        }
    }
}

fn checksum(key: u64, vector: &Vector) -> u32 {
    crc32fast::hash(&postcard::to_stdvec(&(key, vector)).unwrap_or_default())
}
