//! Turns text into vectors: a pool of threads, each with a session of the model, and the fetching
//! of that model.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

#[cfg(feature = "fake")]
mod fake;
mod onnx;
pub mod passages;
mod pool;
mod profile;
mod settings;
pub mod setup;
mod vector;
mod vocabulary;
mod worker;

pub use onnx::{CatalogueEntry, ModelFiles, TOKENIZER_FILES, catalogue, silence_onnx_runtime};
pub use pool::{Embedder, Priority};
pub use settings::{EmbedderSettings, or_usual_folder};
pub use vector::{Vector, dot};
pub use vocabulary::Vocabulary;

/// The model or its runtime failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct EmbedError(String);

/// One thread's copy of a model.
trait Session {
    fn embed(&mut self, text: &str) -> Result<Vector, EmbedError>;

    fn vocabulary(&self) -> Vocabulary;
}
