//! A change to some files, as their texts before and after.

use std::collections::{BTreeMap, BTreeSet};

use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchSet};

/// None for a file that is not there.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Edited {
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Patch {
    pub(crate) files: BTreeMap<String, Edited>,
    /// The new files that are executable. Any other file keeps its mode.
    pub(crate) executables: BTreeSet<String>,
}

/// Reads a file that a patch names, or says why that file may not be touched.
pub(crate) type Read<'a> = &'a dyn Fn(&str) -> Result<Option<String>, String>;

impl Patch {
    /// Changes a file, on top of what the patch does to it already.
    pub(crate) fn edit(
        &mut self,
        path: &str,
        read: Read,
        change: impl FnOnce(Option<&str>) -> Result<Option<String>, String>,
    ) -> Result<(), String> {
        let Edited { before, after } = match self.files.remove(path) {
            Some(edited) => edited,
            None => read(path).map(|text| Edited { before: text.clone(), after: text })?,
        };
        let after = change(after.as_deref())?;
        self.files.extend((before != after).then(|| (path.to_owned(), Edited { before, after })));
        Ok(())
    }

    /// From a unified diff, with or without git's headers.
    pub(crate) fn from_diff(diff: &str, read: Read) -> Result<Self, String> {
        let mut patch = Self::default();
        let is_git = diff.lines().any(|line| line.starts_with("diff --git "));
        for file in PatchSet::parse(
            diff,
            if is_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() },
        ) {
            let file = file.map_err(|error| format!("its diff cannot be read: {error}"))?;
            let hunks = file.patch().as_text().ok_or("it changes a binary file")?;
            let (path, is_deleted) = match file.operation() {
                FileOperation::Create(path) | FileOperation::Modify { modified: path, .. } => {
                    (path, false)
                }
                FileOperation::Delete(path) => (path, true),
                _ => {
                    return Err(
                        "it renames or copies a file; have it edit the files instead".to_owned()
                    );
                }
            };
            if file.new_mode() == Some(&FileMode::Symlink) {
                return Err(format!("it makes {path} a link"));
            }
            let path = path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path);
            patch.edit(path, read, |text| match diffy::apply(text.unwrap_or_default(), hunks) {
                Ok(text) => Ok(Some(text).filter(|_| !is_deleted)),
                Err(error) => Err(format!("its diff does not fit {path}: {error}")),
            })?;
            if file.new_mode() == Some(&FileMode::Executable) {
                patch.make_executable(path);
            }
        }
        Ok(patch)
    }

    /// Does nothing unless the patch adds this file.
    pub(crate) fn make_executable(&mut self, path: &str) {
        let is_new = self.files.get(path).is_some_and(|file| file.before.is_none());
        self.executables.extend(is_new.then(|| path.to_owned()));
    }

    /// The same for two patches that differ only in blank lines and in spaces at the ends of lines.
    pub(crate) fn fingerprint(&self) -> u64 {
        deja_model::stable_hash(self.files.iter().flat_map(|(path, file)| {
            let lines = file.after.iter().flat_map(|text| text.lines()).map(str::trim_end);
            std::iter::once(&**path).chain(lines.filter(|line| !line.is_empty()))
        }))
    }

    /// As `git apply` takes it.
    pub(crate) fn diff(&self) -> String {
        let file = |(path, Edited { before, after }): (&String, &Edited)| {
            let hunks = diffy::create_patch(
                before.as_deref().unwrap_or_default(),
                after.as_deref().unwrap_or_default(),
            );
            let hunks = diffy::PatchFormatter::new()
                .suppress_blank_empty(false)
                .fmt_patch(&hunks)
                .to_string();
            let hunks = hunks.splitn(3, '\n').nth(2).unwrap_or_default();
            let side = |text: &Option<String>, prefix| {
                if text.is_some() {
                    format!("{prefix}/{path}{}", if path.contains(' ') { "\t" } else { "" })
                } else {
                    "/dev/null".to_owned()
                }
            };
            let mode = match (before, after) {
                _ if self.executables.contains(path) => "new file mode 100755\n",
                (None, _) => "new file mode 100644\n",
                (_, None) => "deleted file mode 100644\n",
                _ => "",
            };
            let body = if hunks.is_empty() {
                String::new()
            } else {
                format!("--- {}\n+++ {}\n{hunks}", side(before, "a"), side(after, "b"))
            };
            format!("diff --git a/{path} b/{path}\n{mode}{body}")
        };
        self.files.iter().map(file).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_read_back_from_its_own_diff() {
        let files = [
            ("a b.py", Some("x\r\n\r\ny"), Some("x\r\n\r\nz")),
            ("gone", Some("1\n"), None),
            ("new/c", None, Some("\n-- 2\n")),
        ];
        let edited = |(path, before, after): (&str, Option<&str>, Option<&str>)| {
            (
                path.to_owned(),
                Edited { before: before.map(Into::into), after: after.map(Into::into) },
            )
        };
        let patch = Patch { files: files.map(edited).into(), executables: ["new/c".into()].into() };
        assert_eq!(
            Patch::from_diff(&patch.diff(), &|path| Ok(patch.files[path].before.clone())),
            Ok(patch.clone())
        );
    }
}
