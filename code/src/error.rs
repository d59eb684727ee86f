//! What can go wrong.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use deja_embed::EmbedError;
use deja_store::StoreError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something was not done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request names something that is not there, or is past a limit.
    #[error("{0}")]
    Refused(String),
    /// The repository could not be read or written.
    #[error("git: {0}")]
    Git(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The index's file failed.
    #[error("the index: {0}")]
    Index(String),
    /// The store of notes, trajectories and patterns failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The model failed.
    #[error(transparent)]
    Embedder(#[from] EmbedError),
    /// A repair has used up its time.
    #[error("the time ran out before the test had been run three times; raise --time")]
    OutOfTime,
    /// The work panicked.
    #[error(transparent)]
    Panicked(#[from] tokio::task::JoinError),
    /// The caller asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn git(error: impl Display) -> Self {
        Self::Git(format!("{error:#}"))
    }

    pub(crate) fn index(error: impl Display) -> Self {
        Self::Index(error.to_string())
    }

    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

/// Returns early with [`Error::Refused`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::Refused(format!($($message)*))) };
}
pub(crate) use refuse;

/// Refuses a text that is empty or too long.
pub(crate) fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<()> {
    match text.trim().len() {
        0 => refuse!("{what} is empty"),
        bytes if bytes > max_bytes => refuse!("{what} has {bytes} bytes; the limit is {max_bytes}"),
        _ => Ok(()),
    }
}
