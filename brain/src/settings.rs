//! The `[brain]` settings.

use deja_model::Period;
use serde::{Deserialize, Serialize};

/// How much the brain holds in mind, and for how long.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BrainSettings {
    /// Slots of working memory in each scope. Pins may take half.
    pub working_memory: usize,
    /// Scopes that have a working memory at one time. The least recently used gives way.
    pub max_scopes: usize,
    /// After this long with nothing notable, a scope's working memory becomes an episode.
    pub episode_gap: Period,
}

impl Default for BrainSettings {
    fn default() -> Self {
        Self { working_memory: 32, max_scopes: 16_384, episode_gap: Period::minutes(15) }
    }
}

impl BrainSettings {
    /// Says which setting is out of range, if one is.
    pub fn check(&self) -> Result<(), String> {
        if !(1..=1024).contains(&self.working_memory) {
            return Err("brain.working_memory must be between 1 and 1024".to_owned());
        }
        if self.max_scopes == 0 {
            return Err("brain.max_scopes must be at least 1".to_owned());
        }
        Ok(())
    }
}
