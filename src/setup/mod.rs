//! Finds the model and ONNX Runtime, fetching each once if need be. After that nothing here touches
//! the network, and nothing ever stands in for either.

mod download;
mod model;
mod onnx_runtime;

use deja_memory::ModelFiles;

pub(crate) use download::{choose_tls_provider, http_client};
pub(crate) use model::DEFAULT_MODEL;

use crate::settings::EmbedderSettings;

/// The files that the embedder needs. With `embedder.offline`, a missing one is an error.
pub(crate) async fn model_files(settings: &EmbedderSettings) -> anyhow::Result<ModelFiles> {
    let model = model::choose(settings)?;
    let runtime = onnx_runtime::find_or_fetch(settings).await?;
    model.find_or_fetch(settings, runtime).await
}
