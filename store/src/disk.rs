//! The data directory, behind a seam that tests fill with a disk that fails.

use std::fmt::Debug;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::StoreError;

/// The version of the directory's layout and of every record in it.
pub const FORMAT_VERSION: u32 = 2;
pub(crate) const FORMAT_FILE: &str = "FORMAT";
/// It is there while a store is being filled from a backup, an export or a damaged one.
pub(crate) const RESTORING_FILE: &str = "RESTORING";
const LOCK_FILE: &str = "LOCK";
const PASSES_ON: &str = "passes on";

/// A flat directory of files.
pub trait Disk: Debug + Send + Sync {
    /// Where a file is, for messages.
    fn path(&self, name: &str) -> PathBuf;
    /// The names of all files.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Opens a file, creating it if it is missing.
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    /// Replaces `to` with `from` in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes creations, renames and removals durable.
    fn sync(&self) -> io::Result<()>;
    /// How much more can be written.
    fn free_bytes(&self) -> io::Result<u64>;

    /// Whether it is to be used by one thread at a time, so that a run can be repeated exactly.
    fn is_serial(&self) -> bool {
        false
    }
}

/// An open file.
pub trait DiskFile: Debug + Send + Sync {
    /// Its length.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer` from `offset`.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes` at `offset`.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts it, or extends it with zeros.
    fn resize(&self, size: u64) -> io::Result<()>;
    /// Makes its contents durable.
    fn sync(&self) -> io::Result<()>;

    /// Its whole contents.
    fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size()? as usize];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }
}

/// The process that has a store.
#[derive(Debug)]
pub struct Owner {
    /// Where it can be asked.
    pub url: String,
    /// Whether another may take the store when it exits. A daemon is expected back.
    pub passes_on: bool,
}

/// A real directory, held against other processes for as long as this value lives.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    /// Creates the directory if need be, and takes its lock.
    pub fn lock(path: &Path) -> Result<Self, StoreError> {
        let failed = |action| StoreError::io(action, path.to_owned());
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.map_err(failed("create the data directory"))?;
        let mut lock = open_private(&path.join(LOCK_FILE)).map_err(failed("write in"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(failed("lock")(cause)),
            Err(TryLockError::WouldBlock) => {
                let pid = io::read_to_string(lock).unwrap_or_default();
                let holder =
                    format!("another deja (process {})", pid.lines().next().unwrap_or_default());
                return Err(StoreError::Locked { path: path.to_owned(), holder });
            }
        }
        // Only for the message above, so a full disk may refuse it.
        let _ = lock.set_len(0).and_then(|()| writeln!(lock, "{}", std::process::id()));
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Notes where the process that has the lock on `path` can be asked.
    pub fn announce(path: &Path, url: &str) -> io::Result<()> {
        let mut lock = File::options().append(true).open(path.join(LOCK_FILE))?;
        lock.write_all(format!("{url}\n").as_bytes())
    }

    /// The same for a process that lets others have the store once it is gone.
    pub fn announce_until_gone(path: &Path, url: &str) -> io::Result<()> {
        Self::announce(path, &format!("{url}\n{PASSES_ON}"))
    }

    /// What the process that has the lock on `path` announced, if one has it.
    pub fn daemon_url(path: &Path) -> Option<String> {
        Self::owner(path).map(|owner| owner.url)
    }

    /// The process that has the lock on `path`, once it has announced itself.
    pub fn owner(path: &Path) -> Option<Owner> {
        let lock = File::open(path.join(LOCK_FILE)).ok()?;
        let is_held = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        let text = io::read_to_string(lock).ok().filter(|_| is_held)?;
        let mut lines = text.lines().skip(1);
        Some(Owner { url: lines.next()?.to_owned(), passes_on: lines.next() == Some(PASSES_ON) })
    }

    /// Has `work` move a store's files. If it is cut short, what is left refuses to open.
    pub fn while_unfinished(
        disk: &dyn Disk,
        work: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), StoreError> {
        replace(disk, RESTORING_FILE, b"")?;
        let moved = work()
            .and_then(|()| disk.sync())
            .and_then(|()| disk.remove(RESTORING_FILE))
            .and_then(|()| disk.sync());
        moved.map_err(StoreError::io("replace the files in", disk.path("")))
    }

    /// Whether a store has been made at `path`.
    pub fn holds_store(path: &Path) -> bool {
        path.join(FORMAT_FILE).exists()
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl Disk for Directory {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?.map(|entry| entry.map(name)).collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(open_private(&self.path(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(&self.path)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Refuses a store from a later version, and says whether it is of this one.
pub(crate) fn check_format(disk: &dyn Disk) -> Result<bool, StoreError> {
    let path = disk.path(FORMAT_FILE);
    let Some(bytes) = read_if_there(disk, FORMAT_FILE)? else { return Ok(false) };
    let text = String::from_utf8_lossy(&bytes);
    match text.trim().strip_prefix("deja ").and_then(|version| version.parse().ok()) {
        Some(found @ 1..=FORMAT_VERSION) => Ok(found == FORMAT_VERSION),
        Some(found @ 1..) => Err(StoreError::Newer { path, found, known: FORMAT_VERSION }),
        _ => {
            let problem = format!("it should read \"deja {FORMAT_VERSION}\"");
            Err(StoreError::Damaged { path, place: "offset 0".to_owned(), problem })
        }
    }
}

/// Marks a store with this version, so that an earlier deja refuses it.
pub(crate) fn mark_format(disk: &dyn Disk) -> Result<(), StoreError> {
    replace(disk, FORMAT_FILE, format!("deja {FORMAT_VERSION}\n").as_bytes())
}

pub(crate) fn read_if_there(disk: &dyn Disk, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
    let names = disk.list().map_err(StoreError::io("list", disk.path("")))?;
    let read = names.iter().any(|there| there == name).then(|| disk.open(name)?.read_all());
    read.transpose().map_err(StoreError::io("read", disk.path(name)))
}

/// Writes a small file, so that a crash leaves it whole or as it was.
pub(crate) fn replace(disk: &dyn Disk, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
    let draft = format!("{name}.new");
    let write = || {
        let file = disk.open(&draft)?;
        file.resize(0)?;
        file.write(0, bytes)?;
        file.sync()?;
        disk.rename(&draft, name)?;
        disk.sync()
    };
    write().map_err(StoreError::io("write", disk.path(name)))
}
