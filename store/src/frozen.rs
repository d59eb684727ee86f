//! A view of a directory that keeps every change in RAM.
//!
//! Opening a store writes a little. Through this, one can be opened on a full disk, and a damaged
//! one without touching it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Disk, DiskFile};

const PAGE: u64 = 4096;

/// Reads through to a directory, and never writes to it.
#[derive(Debug)]
pub struct Frozen {
    base: Arc<dyn Disk>,
    /// A file is missing here until it is first opened.
    files: Mutex<BTreeMap<String, Option<FrozenFile>>>,
}

impl Frozen {
    /// A view of `base`, which nothing else may change meanwhile.
    pub fn over(base: Arc<dyn Disk>) -> io::Result<Self> {
        let files = base.list()?.into_iter().map(|name| (name, None)).collect();
        Ok(Self { base, files: Mutex::new(files) })
    }

    fn file(&self, name: &str) -> io::Result<FrozenFile> {
        let mut files = self.files.lock();
        let file = match files.get(name) {
            Some(Some(file)) => file.clone(),
            Some(None) => {
                let base = self.base.open(name)?;
                let size = base.size()?;
                FrozenFile(Arc::new(Mutex::new(Contents {
                    base: Some(base),
                    base_size: size,
                    size,
                    pages: BTreeMap::new(),
                })))
            }
            None => FrozenFile::default(),
        };
        files.insert(name.to_owned(), Some(file.clone()));
        Ok(file)
    }
}

impl Disk for Frozen {
    fn path(&self, name: &str) -> PathBuf {
        self.base.path(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.file(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let file = self.file(from)?;
        self.files.lock().insert(to.to_owned(), Some(file));
        self.remove(from)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.base.free_bytes()
    }
}

#[derive(Debug, Clone, Default)]
struct FrozenFile(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    base: Option<Box<dyn DiskFile>>,
    /// How much of the base has not been cut off.
    base_size: u64,
    size: u64,
    /// The pages that were written to, by number.
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Contents {
    fn read_base(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (there, beyond) =
            buffer.split_at_mut(buffer.len().min(self.base_size.saturating_sub(offset) as usize));
        beyond.fill(0);
        self.base
            .as_ref()
            .filter(|_| !there.is_empty())
            .map_or(Ok(()), |base| base.read(offset, there))
    }
}

/// Where a page and a run of bytes overlap, counted within each.
fn overlap(page: u64, offset: u64, len: usize) -> [std::ops::Range<usize>; 2] {
    let (start, end) = (offset.max(page * PAGE), (offset + len as u64).min((page + 1) * PAGE));
    [page * PAGE, offset].map(|origin| (start - origin) as usize..(end - origin) as usize)
}

fn pages_of(offset: u64, len: usize) -> std::ops::Range<u64> {
    offset / PAGE..(offset + len as u64).div_ceil(PAGE)
}

impl DiskFile for FrozenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().size)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let contents = self.0.lock();
        if offset.saturating_add(buffer.len() as u64) > contents.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        contents.read_base(offset, buffer)?;
        for (&number, page) in contents.pages.range(pages_of(offset, buffer.len())) {
            let [in_page, in_buffer] = overlap(number, offset, buffer.len());
            buffer[in_buffer].copy_from_slice(&page[in_page]);
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.0.lock();
        for number in pages_of(offset, bytes.len()) {
            let mut page = contents.pages.remove(&number).unwrap_or_default();
            if page.is_empty() {
                page.resize(PAGE as usize, 0);
                contents.read_base(number * PAGE, &mut page)?;
            }
            let [in_page, in_bytes] = overlap(number, offset, bytes.len());
            page[in_page].copy_from_slice(&bytes[in_bytes]);
            contents.pages.insert(number, page);
        }
        contents.size = contents.size.max(offset + bytes.len() as u64);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut contents = self.0.lock();
        (contents.size, contents.base_size) = (size, contents.base_size.min(size));
        contents.pages.split_off(&size.div_ceil(PAGE));
        if let Some(page) = contents.pages.get_mut(&(size / PAGE)) {
            page[(size % PAGE) as usize..].fill(0);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
