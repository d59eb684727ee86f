//! Why a runtime fails.

use deja_model::SettingsError;
use deja_store::StoreError;

/// Why the runtime could not start, or could not go on.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RuntimeError {
    /// A setting is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// Another process has the data directory.
    #[error("{0}")]
    InUse(String),
    /// The model, the store or an actor failed.
    #[error("{0}")]
    Failed(String),
}

#[doc(hidden)]
impl From<StoreError> for RuntimeError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Damaged { .. } => {
                Self::Failed(format!("{error}; `deja doctor --repair` saves what can be saved"))
            }
            StoreError::Locked { .. } => Self::InUse(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl RuntimeError {
    #[doc(hidden)]
    pub fn failed(error: impl std::fmt::Display) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}
