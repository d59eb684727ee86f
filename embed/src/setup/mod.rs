//! Finds the model and ONNX Runtime, fetching each once if need be. After that nothing here touches
//! the network, and nothing ever stands in for either.

mod download;
mod model;
mod onnx_runtime;

use crate::ModelFiles;

pub use download::{choose_tls_provider, http_client};
pub use model::DEFAULT_MODEL;

use crate::EmbedderSettings;

/// The files that the embedder needs. With `embedder.offline`, a missing one is an error.
pub async fn model_files(settings: &EmbedderSettings) -> anyhow::Result<ModelFiles> {
    let model = model::choose(settings)?;
    let runtime = onnx_runtime::find_or_fetch(settings).await?;
    model.find_or_fetch(settings, runtime).await
}
