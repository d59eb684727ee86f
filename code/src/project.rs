//! One repository, with its index and its journal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deja_embed::Embedder;
use deja_memory::MemorySettings;
use deja_store::Keys;

use crate::error::{Error, Result};
use crate::git::Repository;
use crate::home;
use crate::index::{Index, Progress, Summary};
use crate::journal::Journal;

/// Gives a handle to the model. Loading it takes longer than a search, so it is asked for only when
/// a text is to be remembered or recalled.
pub type LoadModel = Arc<dyn Fn() -> Result<Embedder> + Send + Sync>;

/// What deja knows of one repository. Its methods block.
///
/// It holds no lock between calls, so any number of processes can share a data directory.
pub struct Project {
    pub(crate) index: Index,
    load_model: LoadModel,
    pub(crate) settings: MemorySettings,
    pub(crate) folder: PathBuf,
    pub(crate) data_dir: PathBuf,
    keys: Keys,
}

impl Project {
    /// The repository that `checkout` is in. It knows no code until it is [refreshed](Self::refresh).
    pub fn open(
        checkout: &Path,
        data_dir: &Path,
        keys: Keys,
        settings: MemorySettings,
        load_model: LoadModel,
    ) -> Result<Self> {
        let repository = Repository::discover(checkout)?;
        let folder = home::find_or_create(data_dir, &repository)?;
        let data_dir = data_dir.canonicalize().map_err(Error::at(data_dir))?;
        let own_folder =
            if data_dir == repository.root { data_dir.join("code") } else { data_dir.clone() };
        Ok(Self {
            index: Index::new(repository, folder.clone(), own_folder),
            load_model,
            settings,
            folder,
            data_dir,
            keys,
        })
    }

    /// The top of the working tree.
    pub fn root(&self) -> &Path {
        &self.index.repository.root
    }

    /// Reads what has changed in the working tree and in the history.
    ///
    /// Starts afresh if the cache turns out damaged. redb trusts its pages, and may panic on one.
    pub fn refresh(&mut self, progress: Progress) -> Result<()> {
        match catch_unwind(AssertUnwindSafe(|| self.index.refresh(progress))) {
            Ok(Err(Error::Index(_))) | Err(_) => {
                self.index.discard_cache().and_then(|()| self.index.refresh(progress))
            }
            Ok(result) => result,
        }
    }

    /// What the index holds.
    pub fn summary(&self) -> Summary {
        self.index.summary()
    }

    pub(crate) fn journal(&self) -> Result<Journal> {
        Journal::open(&self.folder, &self.keys, &self.settings, &self.load_model)
    }

    /// Keeps what `work` changes only if it succeeds.
    pub(crate) fn with_journal<T>(
        &self,
        work: impl FnOnce(&mut Journal) -> Result<T>,
    ) -> Result<T> {
        let mut journal = self.journal()?;
        let result = work(&mut journal)?;
        journal.close().map(|()| result)
    }
}
