//! Finds the ONNX Runtime that pip installed along with this binary, so that no second one is fetched.

use std::path::{Path, PathBuf};

use deja_embed::EmbedderSettings;

/// Chooses that library, unless the user has named one.
pub(super) fn use_its_runtime(settings: &mut EmbedderSettings) {
    let is_named = !settings.runtime.as_os_str().is_empty()
        || std::env::var_os("ORT_DYLIB_PATH").is_some_and(|path| !path.is_empty());
    if !is_named && let Some(library) = std::env::current_exe().ok().and_then(runtime_beside) {
        settings.runtime = library;
    }
}

/// A wheel's binary is `PREFIX/bin/deja`, and its package is in `PREFIX/lib/python3.N/site-packages`.
fn runtime_beside(binary: PathBuf) -> Option<PathBuf> {
    let prefix = binary.parent()?.parent()?;
    starting_with(&prefix.join("lib"), "python3")
        .map(|python| python.join("site-packages"))
        .filter(|packages| packages.join("deja").is_dir())
        .flat_map(|packages| starting_with(&packages.join("onnxruntime/capi"), "libonnxruntime."))
        .next()
}

fn starting_with(folder: &Path, start: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(start))
        .map(|entry| entry.path())
}
