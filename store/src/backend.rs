//! Lets redb work on a [`DiskFile`].

use std::io;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use redb::{BackendError, StorageBackend};

use crate::DiskFile;

type Result<T> = std::result::Result<T, BackendError>;

/// Keeps count of the file's size, too.
#[derive(Debug)]
pub(crate) struct Backend {
    file: Box<dyn DiskFile>,
    pub(crate) bytes: Arc<AtomicU64>,
}

impl Backend {
    pub(crate) fn new(file: Box<dyn DiskFile>) -> io::Result<Self> {
        Ok(Self { bytes: Arc::new(file.size()?.into()), file })
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64> {
        Ok(self.file.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        Ok(self.file.read(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.file.resize(len)?;
        self.bytes.store(len, Ordering::Relaxed);
        Ok(())
    }

    fn sync_data(&self) -> Result<()> {
        Ok(self.file.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        Ok(self.file.write(offset, data)?)
    }
}

/// For reading a file in redb's shared mode, which asks for locks. The directory's lock stands for them.
#[derive(Debug)]
pub(crate) struct Unlocked(pub(crate) Backend);

impl StorageBackend for Unlocked {
    fn len(&self) -> Result<u64> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.0.read(offset, out)
    }

    fn set_len(&self, _: u64) -> Result<()> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Result<()> {
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<()> {
        Err(BackendError::Unsupported)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool> {
        Ok(true)
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<()> {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<()> {
        Ok(())
    }

    /// By one byte, redb asks whether a writer answers for a file that was not closed. By a range,
    /// it asks whether another version of itself has the file.
    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        Ok(start == end)
    }
}
