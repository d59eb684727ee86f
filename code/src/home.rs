//! Where deja keeps what it knows of a repository: `code/NAME` in the data directory.
//!
//! A repository is known by its git folder and by its first commit. So its worktrees and its other
//! clones share one home, and moving it loses nothing.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use deja_model::stable_hash;

use crate::error::{Error, Result, refuse};
use crate::git::Repository;

const MAX_WAIT: Duration = Duration::from_secs(60);
const NAME_BYTES: usize = 60;
const LOCK_POLL: Duration = Duration::from_millis(5);

pub(crate) fn create_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Error::at(folder))
}

/// The folder in `data_dir` that belongs to the repository that `checkout` is in.
pub fn home_of(checkout: &Path, data_dir: &Path) -> Result<PathBuf> {
    find_or_create(data_dir, &Repository::discover(checkout)?)
}

pub(crate) fn find_or_create(data_dir: &Path, repository: &Repository) -> Result<PathBuf> {
    let homes = data_dir.join("code");
    let known = data_dir.join("code/known");
    create_private(&known)?;
    let _lock = wait_for_lock(&known.join("lock"))?;
    let place = format!("{:016x}", stable_hash([&*repository.common_folder().to_string_lossy()]));
    let read =
        |key: &String| fs::read_to_string(known.join(key)).ok().filter(|name| !name.is_empty());
    let write = |key: &String, value: &str| {
        let path = known.join(key);
        // A torn name would lead to another folder, and so lose the journal.
        let draft = known.join("draft");
        fs::write(&draft, value)
            .and_then(|()| File::open(&draft)?.sync_all())
            .and_then(|()| fs::rename(&draft, &path))
            .and_then(|()| File::open(&known)?.sync_all())
            .map_err(Error::at(&path))
    };

    // Finding the first commit takes a walk through them all, so it is noted. If the repository
    // lacks the one that is noted, another has taken its place.
    let reader = repository.reader();
    let first_key = format!("{place}.first");
    let noted = read(&first_key);
    let is_replaced =
        noted.as_ref().is_some_and(|first| reader.resolve(first).is_err() && !reader.is_shallow());
    let found = (noted.is_none() || is_replaced).then(|| reader.first_commit()).flatten();
    let name = read(&place)
        .filter(|_| !is_replaced)
        .or_else(|| found.as_ref().and_then(read))
        .unwrap_or_else(|| {
            let name = repository.root.file_name().unwrap_or_default().to_string_lossy();
            let unique = stable_hash([&*place, noted.as_deref().unwrap_or_default()]);
            format!("{}-{:08x}", deja_model::clip(&name, NAME_BYTES), unique as u32)
        });
    if is_replaced || found.is_some() || read(&place).is_none() {
        write(&place, &name)?;
        found
            .iter()
            .filter(|first| read(first).is_none())
            .try_for_each(|first| write(first, &name))?;
        write(&first_key, found.as_deref().unwrap_or_default())?;
    }
    create_private(&homes.join(&name))?;
    homes.join(name).canonicalize().map_err(Error::at(&homes))
}

/// Held until the file is dropped. Everyone takes it only for a moment.
pub(crate) fn wait_for_lock(path: &Path) -> Result<File> {
    let file = File::create(path).map_err(Error::at(path))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(cause)) => return Err(Error::at(path)(cause)),
            Err(TryLockError::WouldBlock) if started.elapsed() > MAX_WAIT => refuse!(
                "another deja has held {} for a minute; try again when it is done",
                path.display()
            ),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
        }
    }
}
