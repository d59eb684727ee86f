//! The `[embedder]` settings.

use std::path::PathBuf;

use deja_model::SettingsError;
use serde::{Deserialize, Serialize};

/// Which model to use, and where to find it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "config/deja.toml documents each key")]
pub struct EmbedderSettings {
    pub model: String,
    pub threads: usize,
    pub runtime: PathBuf,
    pub runtime_releases: String,
    pub download_dir: PathBuf,
    pub offline: bool,
}

impl Default for EmbedderSettings {
    fn default() -> Self {
        Self {
            model: crate::setup::DEFAULT_MODEL.to_owned(),
            threads: 0,
            runtime: PathBuf::new(),
            runtime_releases: "https://github.com/microsoft/onnxruntime/releases/download"
                .to_owned(),
            download_dir: PathBuf::new(),
            offline: false,
        }
    }
}

impl EmbedderSettings {
    /// How many sessions of the model run.
    pub fn threads(&self) -> usize {
        /// Each thread holds a copy of the model, so more are had only by asking.
        const MOST_BY_DEFAULT: usize = 4;
        match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from).min(MOST_BY_DEFAULT),
            threads => threads,
        }
    }

    /// Where the model and its runtime are kept.
    pub fn download_dir(&self) -> Result<PathBuf, SettingsError> {
        or_usual_folder(
            &self.download_dir,
            "embedder.download_dir",
            directories::BaseDirs::cache_dir,
        )
    }
}

/// `path` or, if the setting `key` leaves it empty, deja's folder in the platform's `usual` one.
pub fn or_usual_folder(
    path: &std::path::Path,
    key: &str,
    usual: fn(&directories::BaseDirs) -> &std::path::Path,
) -> Result<PathBuf, SettingsError> {
    if !path.as_os_str().is_empty() {
        return Ok(path.to_owned());
    }
    let found = directories::BaseDirs::new().map(|folders| usual(&folders).join("deja"));
    found
        .ok_or_else(|| SettingsError(format!("this user has no home folder, so {key} must be set")))
}
