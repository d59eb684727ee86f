//! The `[brain]` settings.

use deja_model::Period;
use serde::{Deserialize, Serialize};

const MAX_SLOTS: usize = 1024;

/// How much the brain holds in mind, and for how long.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BrainSettings {
    /// Slots of working memory in each scope. Pins may take half. As many incidents may be open.
    pub working_memory: usize,
    /// Scopes that have a working memory at one time. The least recently used gives way.
    pub max_scopes: usize,
    /// After this long with nothing notable, a scope's working memory is emptied.
    pub episode_gap: Period,
    /// Whether a source or a regular line that stops opens an incident.
    pub watch_silence: bool,
}

impl Default for BrainSettings {
    fn default() -> Self {
        Self {
            working_memory: 32,
            max_scopes: 16_384,
            episode_gap: Period::minutes(15),
            watch_silence: true,
        }
    }
}

impl BrainSettings {
    /// Says which setting is out of range, if one is.
    pub fn check(&self) -> Result<(), String> {
        if self.working_memory > MAX_SLOTS {
            return Err(format!("brain.working_memory must be at most {MAX_SLOTS}"));
        }
        if self.max_scopes == 0 {
            return Err("brain.max_scopes must be at least 1".to_owned());
        }
        Ok(())
    }
}
