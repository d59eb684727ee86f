//! A new branch, made without touching the index or the working tree.

use gix::object::tree::EntryKind;
use gix::refs::transaction::PreviousValue;

use super::Repository;
use crate::error::{Error, Result, refuse};
use crate::patch::Patch;

impl Repository {
    /// Refuses a name that is taken, or that git does not allow.
    pub(crate) fn check_branch(&self, name: &str) -> Result<()> {
        if self.reader().head().is_none() {
            refuse!("a branch needs a commit to start from");
        }
        match self.reader().0.try_find_reference(&format!("refs/heads/{name}")) {
            Ok(None) if !name.starts_with('-') => Ok(()),
            Ok(Some(_)) => refuse!("the branch {name} is there already; choose another name"),
            _ => refuse!("{name:?} is not a name that a branch can have"),
        }
    }

    /// Commits `patch` on top of HEAD, as the branch `name`.
    pub(crate) fn create_branch(&self, name: &str, patch: &Patch, message: &str) -> Result<()> {
        write(self.reader().0, name, patch, message).map_err(Error::git)
    }
}

fn write(
    mut repository: gix::Repository,
    name: &str,
    patch: &Patch,
    message: &str,
) -> Result<(), Box<dyn std::error::Error>> {
    let author = repository.committer_or_set_generic_fallback()?.to_owned()?;
    let head = repository.head_commit()?;
    let before = head.tree()?;
    let mut tree = before.edit()?;
    for (path, file) in &patch.files {
        let kind = match before.lookup_entry_by_path(path)? {
            Some(entry) => entry.mode().kind(),
            None if patch.executables.contains(path) => EntryKind::BlobExecutable,
            None => EntryKind::Blob,
        };
        match &file.after {
            Some(text) => tree.upsert(path.as_str(), kind, repository.write_blob(text)?)?,
            None => tree.remove(path.as_str())?,
        };
    }
    let mut time = Default::default();
    let author = author.to_ref(&mut time);
    let commit = repository.new_commit_as(author, author, message, tree.write()?, [head.id])?;
    repository.reference(
        format!("refs/heads/{name}"),
        commit.id,
        PreviousValue::MustNotExist,
        "deja code fix",
    )?;
    Ok(())
}
