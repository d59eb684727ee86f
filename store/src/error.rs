//! What can go wrong with the data directory.

use std::io;
use std::path::PathBuf;

/// A failure of the data directory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The operating system refused.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// On what.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// Stored bytes are not what was written.
    #[error("{} is damaged at {place}: {problem}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// The offset or record.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// The store was written by a later version.
    #[error("{} has format {found}, and this deja reads up to {known}; upgrade deja", path.display())]
    Newer {
        /// The file that says so.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The latest version that this build reads.
        known: u32,
    },
    /// The store is encrypted, and the key is missing or another's.
    #[error("the store in {} is encrypted, and {problem}", path.display())]
    WrongKey {
        /// The directory.
        path: PathBuf,
        /// What is wrong with the key.
        problem: &'static str,
    },
    /// A store was to be made where there is one.
    #[error("{} holds a store already; choose another --data-dir, or move that one away", .0.display())]
    Occupied(PathBuf),
    /// A restore or an import did not finish.
    #[error("the store in {} was being restored or imported, and that did not finish; run it again", .0.display())]
    Unfinished(PathBuf),
    /// The pins alone would fill the budget.
    #[error(
        "{0} pinned memories leave no room under this memory.max_items and memory.max_bytes; raise them, or unpin some with `deja pin --remove`"
    )]
    Pinned(i64),
    /// Another process has the directory.
    #[error(
        "the data directory {} is in use by {holder}; send the input to that daemon, stop it, or choose another --data-dir",
        path.display()
    )]
    Locked {
        /// The directory.
        path: PathBuf,
        /// Who has it.
        holder: String,
    },
}

impl StoreError {
    /// Whether the disk, or this user's share of it, has no room.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    pub(crate) fn io(action: &'static str, path: PathBuf) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path, cause }
    }
}
