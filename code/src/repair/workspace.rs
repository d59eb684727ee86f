//! A throwaway copy of the working tree. Git knows nothing of it, so nothing can be left in git.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::guard::check_path;
use crate::error::{Error, Result};
use crate::home::{create_private, wait_for_lock};
use crate::index::{Index, Skip};
use crate::patch::Patch;
use crate::text::{MAX_FILE_BYTES, split_path};

/// Ignored folders that a build reads and does not make.
const DEPENDENCIES: [&str; 2] = ["node_modules", "vendor"];
/// An ignored file may be made by a build and needed by the tests, such as a version or a library.
const MAX_IGNORED_BYTES: u64 = 64 << 20;

/// What builds keep in the home folder.
const CACHES: [&str; 2] = ["target", ".cache"];
/// What editors and `patch` leave beside a file.
const BACKUPS: [&str; 4] = [".bak", ".orig", ".rej", "~"];

type Stamp = [i64; 4];

pub(super) struct Workspace {
    folder: PathBuf,
    /// Every file and folder of the tree, as it was last put in place.
    stamps: BTreeMap<PathBuf, Stamp>,
    /// Folders of the checkout that are too large to copy, and are only read.
    pub(super) borrowed: Vec<String>,
    _lock: File,
}

fn stamp(file: &Metadata) -> Stamp {
    if file.is_dir() {
        [file.mode().into(), 0, 0, 0]
    } else {
        [file.mode().into(), file.size().cast_signed(), file.ctime(), file.ctime_nsec()]
    }
}

/// Links are copied as links, and never followed.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::symlink_metadata(from)? {
        link if link.is_symlink() => std::os::unix::fs::symlink(fs::read_link(from)?, to),
        folder if folder.is_dir() => fs::create_dir_all(to),
        _ => fs::copy(from, to).map(drop),
    }
}

/// Also what a test has made read-only.
fn remove(path: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.is_dir() {
        return fs::remove_file(path);
    }
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
    fs::remove_dir(path)
}

/// Visits what is in `folder`, each folder before what it holds, if `visit` says to go in.
fn walk(
    root: &Path,
    folder: &Path,
    visit: &mut dyn FnMut(&Path, &Metadata) -> io::Result<bool>,
) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        let metadata = entry.metadata()?;
        if visit(&path, &metadata)? && metadata.is_dir() {
            walk(root, &path, visit)?;
        }
    }
    Ok(())
}

/// Removes the workspaces of runs that were killed.
pub(crate) fn remove_abandoned(home: &Path) -> Result<()> {
    let Ok(workspaces) = fs::read_dir(home.join("work")) else { return Ok(()) };
    let _lock = wait_for_lock(&home.join("work.lock"))?;
    let is_in_use = |workspace: &Path| {
        File::open(workspace.join("lock")).is_ok_and(|lock| lock.try_lock().is_err())
    };
    workspaces
        .flatten()
        .map(|workspace| workspace.path())
        .filter(|workspace| !is_in_use(workspace))
        .try_for_each(|workspace| remove(&workspace).map_err(Error::at(&workspace)))
}

impl Workspace {
    /// With the changes that are not committed, since the test fails with those.
    pub(super) fn new(index: &Index, home: &Path, shared: &[PathBuf]) -> Result<Self> {
        let root = &index.repository.root;
        let workspaces = home.join("work");
        create_private(&workspaces)?;
        let guard = wait_for_lock(&home.join("work.lock"))?;
        let folder = tempfile::tempdir_in(&workspaces).map_err(Error::at(&workspaces))?.keep();
        let mut workspace = Self {
            _lock: wait_for_lock(&folder.join("lock"))?,
            folder,
            stamps: BTreeMap::new(),
            borrowed: Vec::new(),
        };
        drop(guard);
        [workspace.pristine(), workspace.tree(), workspace.home()]
            .iter()
            .try_for_each(|folder| create_private(folder))?;

        let is_needed = |path: &&String| match fs::symlink_metadata(root.join(path)) {
            Ok(folder) if folder.is_dir() => {
                DEPENDENCIES.contains(&split_path(path).1)
                    || root.join(path).join("pyvenv.cfg").exists()
                    || shared.iter().any(|folder| folder.starts_with(root.join(path)))
            }
            // Ignored files that are hidden, such as `.env`, are where secrets are kept.
            Ok(file) => {
                !split_path(path).1.starts_with('.')
                    && (file.is_file() || file.is_symlink())
                    && file.len() <= MAX_IGNORED_BYTES
            }
            Err(_) => false,
        };
        let present = index
            .scan
            .entries
            .iter()
            .filter(|(_, entry)| entry.skip != Some(Skip::Unreadable))
            .map(|(path, _)| path);
        for path in present.chain(index.scan.ignored.iter().filter(is_needed)) {
            let from = root.join(path);
            copy(&from, &workspace.pristine().join(path)).map_err(Error::at(&from))?;
            workspace.borrowed.extend((!from.is_symlink() && from.is_dir()).then(|| path.clone()));
        }
        workspace.reset().map(|()| workspace)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    fn pristine(&self) -> PathBuf {
        self.folder.join("pristine")
    }

    /// Where patches are applied and commands run.
    pub(super) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// The commands' home folder. Only [`CACHES`] last from one run to the next.
    pub(super) fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Rolls back all that a patch, a test or a proposer has done to the tree.
    pub(super) fn reset(&mut self) -> Result<()> {
        let tree = self.tree();
        let pristine = self.pristine();
        let mut kept = BTreeMap::new();
        let result = walk(&tree, Path::new(""), &mut |path, file| match self.stamps.get(path)
            == Some(&stamp(file))
        {
            true => Ok(kept.insert(path.to_owned(), stamp(file)).is_none()),
            false => remove(&tree.join(path)).map(|()| false),
        });
        self.stamps = kept;
        let home = self.home();
        let clear = &mut |path: &Path, _: &Metadata| match CACHES
            .iter()
            .any(|cache| path == Path::new(cache))
        {
            true => Ok(false),
            false => remove(&home.join(path)).map(|()| false),
        };
        walk(&home, Path::new(""), clear).map_err(Error::at(&home))?;
        let restore = &mut |path: &Path, _: &Metadata| {
            if !self.stamps.contains_key(path) {
                copy(&pristine.join(path), &tree.join(path))?;
                self.stamps.insert(path.to_owned(), stamp(&fs::symlink_metadata(tree.join(path))?));
            }
            Ok(true)
        };
        result.and_then(|()| walk(&pristine, Path::new(""), restore)).map_err(Error::at(&tree))
    }

    /// A file as the checkout has it, or why a patch may not touch it.
    pub(super) fn read(&self, path: &str) -> Result<Option<String>, String> {
        check_path(path)?;
        read_text(&self.pristine(), path)
    }

    /// The tree is as the checkout is, with this patch.
    pub(super) fn apply(&mut self, patch: &Patch) -> Result<()> {
        self.reset()?;
        for (path, file) in &patch.files {
            let path = self.tree().join(path);
            let write = |text| {
                path.parent()
                    .map_or(Ok(()), fs::create_dir_all)
                    .and_then(|()| fs::write(&path, text))
            };
            file.after
                .as_ref()
                .map_or_else(|| fs::remove_file(&path), write)
                .map_err(Error::at(&path))?;
            self.stamps.remove(path.strip_prefix(self.tree()).unwrap_or(&path));
        }
        let executables = patch.executables.iter().filter(|path| patch.files.contains_key(*path));
        for path in executables.map(|path| self.tree().join(path)) {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
                .map_err(Error::at(&path))?;
        }
        Ok(())
    }

    /// What a proposer has done to the tree, apart from what its tools left lying about.
    pub(super) fn changes(
        &self,
        is_ignored: &mut dyn FnMut(&Path, bool) -> bool,
    ) -> Result<Patch, String> {
        let tree = self.tree();
        let mut changed = Vec::new();
        let visit = &mut |path: &Path, file: &Metadata| {
            let is_artifact = !self.stamps.contains_key(path)
                && !path.ends_with(".git")
                && (is_ignored(path, file.is_dir())
                    || path.ends_with("__pycache__")
                    || BACKUPS.iter().any(|ending| path.to_string_lossy().ends_with(ending))
                    || tree.join(path).join("CACHEDIR.TAG").exists());
            changed.extend(
                (!is_artifact && !file.is_dir() && self.stamps.get(path) != Some(&stamp(file)))
                    .then(|| path.to_owned()),
            );
            Ok(!is_artifact)
        };
        walk(&tree, Path::new(""), visit).map_err(|error| error.to_string())?;
        changed.extend(
            self.stamps
                .keys()
                .filter(|path| {
                    !self.pristine().join(path).is_dir()
                        && fs::symlink_metadata(tree.join(path)).is_err()
                })
                .cloned(),
        );
        let mut patch = Patch::default();
        for path in changed {
            let path = path.to_string_lossy();
            patch.edit(&path, &|path| self.read(path), |_| read_text(&tree, &path))?;
            if fs::metadata(tree.join(&*path)).is_ok_and(|file| file.mode() & 0o100 != 0) {
                patch.make_executable(&path);
            }
        }
        Ok(patch)
    }
}

fn read_text(root: &Path, path: &str) -> Result<Option<String>, String> {
    if Path::new(path).ancestors().any(|part| root.join(part).is_symlink()) {
        return Err(format!("it leaves the tree, through the link at {path}"));
    }
    match fs::metadata(root.join(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(file) if file.is_file() && file.len() <= MAX_FILE_BYTES => {
            fs::read_to_string(root.join(path))
                .map(Some)
                .map_err(|_| format!("it changes {path}, which is not UTF-8 text"))
        }
        _ => Err(format!("it changes {path}, which is huge or no plain file")),
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.folder) {
            tracing::warn!("cannot remove {}: {error}", self.folder.display());
        }
    }
}
