//! What the settings of every part have in common.

/// A setting that is unknown, unreadable or out of range.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(#[doc(hidden)] pub String);
