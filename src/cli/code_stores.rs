//! The repositories' journals, for the commands that copy and empty a data directory.
//!
//! A copy that has journals starts with a [`Contents`] line. Each journal follows as a backup or an
//! export of its own, and then the daemon's store. A build without repository memory carries them too.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use deja_store::{Directory, Disk, DiskBudget, Store};
use serde::{Deserialize, Serialize};

use crate::Settings;

const MARK: &[u8] = b"{\"deja_repositories\":";
const MAX_CONTENTS_BYTES: u64 = 16 << 20;
const HOMES: &str = "code";
const JOURNAL: &str = "journal";
/// Its files lead from a checkout or a first commit to a repository's folder.
const KNOWN: &str = "known";

/// How a store is written out.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Backup,
    Export,
}

impl Form {
    /// Makes a store from the next copy in `source`, which messages call `name`.
    fn read(
        self,
        settings: &Settings,
        disk: Arc<dyn Disk>,
        name: &str,
        source: impl BufRead,
    ) -> Result<()> {
        match self {
            Self::Backup => deja_store::restore(disk, name, source)?,
            Self::Export => deja_memory::import(disk, &settings.keys()?, name, source)?,
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Contents {
    /// The names of their folders, in the order in which their journals follow.
    deja_repositories: Vec<String>,
    known: BTreeMap<String, String>,
    /// Whether the daemon's store follows them.
    has_store: bool,
}

/// The folders of repositories that have a journal.
#[derive(Default)]
pub(super) struct Repositories(Vec<PathBuf>);

impl Repositories {
    /// Those in the data directory; none if the command is for a daemon at a URL.
    pub(super) fn all(settings: &Settings, url: Option<&str>) -> Result<Self> {
        match url {
            Some(_) => Ok(Self::default()),
            None => Ok(Self::among(entries(&settings.data_dir()?.join(HOMES))?)),
        }
    }

    /// The one that `checkout` is in.
    #[cfg(feature = "code")]
    pub(super) fn of(settings: &Settings, checkout: &Path) -> Result<Self> {
        Ok(Self::among(vec![deja_code::home_of(checkout, &settings.data_dir()?)?]))
    }

    #[cfg(not(feature = "code"))]
    pub(super) fn of(_: &Settings, _: &Path) -> Result<Self> {
        bail!("this deja was built without repository memory, so it cannot tell which one that is")
    }

    fn among(mut homes: Vec<PathBuf>) -> Self {
        homes.retain(|home| Directory::holds_store(&home.join(JOURNAL)));
        Self(homes)
    }

    pub(super) fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Whether the data directory holds these and no store of a daemon's.
    pub(super) fn are_alone(&self, settings: &Settings) -> Result<bool> {
        Ok(!self.0.is_empty() && !Directory::holds_store(&settings.data_dir()?))
    }

    /// Writes all that comes before the daemon's store in a copy, which is nothing if there are none.
    pub(super) fn write(
        &self,
        settings: &Settings,
        form: Form,
        has_store: bool,
        mut out: impl Write,
    ) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut known = BTreeMap::new();
        for path in entries(&settings.data_dir()?.join(HOMES).join(KNOWN))? {
            if !["lock", "draft"].contains(&&*name_of(&path)) {
                known.insert(name_of(&path), fs::read_to_string(&path)?);
            }
        }
        let deja_repositories = self.0.iter().map(|home| name_of(home)).collect();
        serde_json::to_writer(&mut out, &Contents { deja_repositories, known, has_store })?;
        out.write_all(b"\n")?;
        let keys = settings.keys()?;
        for home in &self.0 {
            let _lock = lock(home)?;
            let disk = Arc::new(Directory::lock(&home.join(JOURNAL))?);
            let store = Store::open(disk, &keys, DiskBudget(settings.memory.max_bytes.0))?;
            match form {
                Form::Backup => store.snapshot()?.write_backup(&mut out)?,
                Form::Export => deja_memory::export(&store.snapshot()?, &mut out)?,
            }
        }
        Ok(())
    }

    /// Deletes the journals. The indexes stay, as they hold only what git does.
    pub(super) fn forget(&self) -> Result<()> {
        for home in &self.0 {
            let _lock = lock(home)?;
            remove_store(&Directory::lock(&home.join(JOURNAL))?)?;
        }
        Ok(())
    }
}

/// If this is cut short, the rest refuses to open until it is removed again.
pub(super) fn remove_store(disk: &dyn Disk) -> Result<()> {
    Ok(Directory::while_unfinished(disk, || {
        let mut files = disk.list()?;
        files.retain(|name| deja_store::is_store_file(name));
        files.sort_by_key(|name| name == "FORMAT");
        files.iter().try_for_each(|name| disk.remove(name))
    })?)
}

/// Whether a copy that starts so has journals.
pub(super) fn has_journals(start: &[u8]) -> bool {
    start.starts_with(MARK)
}

/// Makes the stores of a copy, which messages call `name`. Journals appear only once all is read.
pub(super) fn restore(
    settings: &Settings,
    form: Form,
    name: &str,
    mut source: impl BufRead,
) -> Result<()> {
    let data_dir = settings.data_dir()?;
    let mut start = Vec::new();
    let read = source.by_ref().take(MARK.len() as u64).read_to_end(&mut start);
    read.with_context(|| format!("cannot read {name}"))?;
    let mut source = start.as_slice().chain(source);
    let disk = Arc::new(Directory::lock(&data_dir)?);
    if !has_journals(&start) {
        return form.read(settings, disk, name, source);
    }
    let homes = data_dir.join(HOMES);
    if Repositories::all(settings, None)?.count() > 0 {
        bail!("{} already holds repository memory; use an empty data directory", homes.display());
    }
    let contents =
        read_contents(&mut source).with_context(|| format!("{name} is damaged at line 1"))?;
    let draft = tempfile::Builder::new().prefix("restoring-").tempdir_in(&data_dir)?;
    for repository in &contents.deja_repositories {
        let journal = Arc::new(Directory::lock(&draft.path().join(repository).join(JOURNAL))?);
        form.read(settings, journal, &format!("{name} (repository {repository})"), &mut source)?;
        File::open(draft.path().join(repository))?.sync_all()?;
    }
    let known = draft.path().join(KNOWN);
    DirBuilder::new().mode(0o700).create(&known)?;
    for (key, value) in &contents.known {
        fs::write(known.join(key), value)?;
        File::open(known.join(key))?.sync_all()?;
    }
    File::open(&known)?.sync_all()?;
    File::open(draft.path())?.sync_all()?;
    if contents.has_store {
        form.read(settings, disk.clone(), &format!("{name} (after its repositories)"), source)?;
    }
    if homes.exists() {
        // It has only indexes, which are made again.
        fs::remove_dir_all(&homes)?;
    }
    fs::set_permissions(draft.path(), fs::metadata(&known)?.permissions())?;
    fs::rename(draft.keep(), &homes)?;
    Ok(disk.sync()?)
}

fn read_contents(source: impl BufRead) -> Result<Contents> {
    let mut line = String::new();
    source.take(MAX_CONTENTS_BYTES).read_line(&mut line)?;
    let contents: Contents = serde_json::from_str(&line)?;
    let values = contents.known.values().filter(|value| !value.is_empty());
    for name in contents.deja_repositories.iter().chain(contents.known.keys()).chain(values) {
        ensure!(
            name_of(Path::new(name)) == *name && !name.is_empty(),
            "{name:?} is not a file's name"
        );
    }
    Ok(contents)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Sorted, and none if there is no such folder.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let mut paths = listed.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Waits for the journal's current transaction, and holds off the next until it is dropped.
fn lock(home: &Path) -> Result<File> {
    let path = home.join("journal.lock");
    let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot lock {}", path.display()))
}
