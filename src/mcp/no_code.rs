//! Takes the place of `code.rs` in a build without the feature `code`.

use std::path::Path;

use deja_service::SharedEmbedder;
use rmcp::handler::server::router::tool::ToolRoute;

use crate::{Settings, SettingsError};

pub(crate) enum CodeTools {}

impl CodeTools {
    pub(crate) async fn open(
        _: &Settings,
        _: &Path,
        _: SharedEmbedder,
        _: &str,
        _: bool,
    ) -> Result<Self, SettingsError> {
        Err(SettingsError("--repo needs a deja that is built with the feature `code`".to_owned()))
    }

    pub(super) fn lists(&self, _: &rmcp::model::Tool) -> bool {
        match *self {}
    }

    pub(super) fn routes(&self) -> Vec<ToolRoute<super::Tools>> {
        match *self {}
    }

    pub(super) async fn use_idle_time(&self) {}
}
