//! Loading an ONNX model through fastembed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use fastembed::{
    EmbeddingModel, InitOptionsUserDefined, Pooling, TextEmbedding, TokenizerFiles,
    UserDefinedEmbeddingModel,
};
use ort::environment::Environment;

use crate::{EmbedError, Session, Vector, Vocabulary};

/// The model reads this much of a text; the rest is embedded in further passages.
const MAX_TOKENS: usize = 128;

/// The files beside the ONNX graph that a model needs.
pub const TOKENIZER_FILES: [&str; 4] =
    ["tokenizer.json", "config.json", "special_tokens_map.json", "tokenizer_config.json"];

/// Where a model and its runtime are on this machine.
#[derive(Debug, Clone)]
pub struct ModelFiles {
    /// What people call it.
    pub name: String,
    /// The folder with the [`TOKENIZER_FILES`].
    pub folder: PathBuf,
    /// The ONNX graph.
    pub graph: PathBuf,
    /// Whether a text's vector is its first token's, and not the mean of all.
    pub first_token_pooling: bool,
    /// ONNX Runtime's shared library.
    pub runtime: PathBuf,
}

/// Where a model that fastembed knows is published.
#[derive(Debug, Clone)]
pub struct CatalogueEntry {
    /// fastembed's name for it, such as `AllMpnetBaseV2`.
    pub name: String,
    /// Its repository on the model hub.
    pub repository: String,
    /// The ONNX graph's path in that repository.
    pub graph: String,
    /// Whether a text's vector is its first token's.
    pub first_token_pooling: bool,
}

/// The text models that fastembed knows and that fit in one ONNX file.
pub fn catalogue() -> Vec<CatalogueEntry> {
    let pooling = |model: &EmbeddingModel| TextEmbedding::get_default_pooling_method(model);
    let known = TextEmbedding::list_supported_models().into_iter();
    let mut entries: Vec<_> = known
        .filter(|info| info.additional_files.is_empty() && info.output_key.is_none())
        .map(|info| CatalogueEntry {
            name: format!("{:?}", info.model),
            first_token_pooling: pooling(&info.model) == Some(Pooling::Cls),
            repository: info.model_code,
            graph: info.model_file,
        })
        .collect();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries
}

/// One single-threaded inference session.
///
/// Batching gains nothing on a CPU and makes int8 results depend on the batch, so each core gets a
/// session and each text a run.
pub(crate) struct OnnxSession(TextEmbedding);

impl OnnxSession {
    pub(crate) fn load(files: &ModelFiles) -> Result<Self, EmbedError> {
        let [tokenizer, config, special, settings] =
            TOKENIZER_FILES.map(|name| read(&files.folder.join(name)));
        let tokenizer = TokenizerFiles {
            tokenizer_file: tokenizer?,
            config_file: config?,
            special_tokens_map_file: special?,
            tokenizer_config_file: settings?,
        };
        let pooling = if files.first_token_pooling { Pooling::Cls } else { Pooling::Mean };
        let model =
            UserDefinedEmbeddingModel::new(read(&files.graph)?, tokenizer).with_pooling(pooling);
        let options = InitOptionsUserDefined::new()
            .with_environment(environment(&files.runtime)?)
            .with_max_length(MAX_TOKENS)
            .with_intra_threads(1);
        TextEmbedding::try_new_from_user_defined(model, options).map(Self).map_err(|error| {
            EmbedError(format!("cannot load the model {}: {error}", files.graph.display()))
        })
    }
}

impl Session for OnnxSession {
    fn vocabulary(&self) -> Vocabulary {
        Vocabulary::of(self.0.tokenizer.get_vocab(false).keys().map(String::as_str))
    }

    fn embed(&mut self, text: &str) -> Result<Vector, EmbedError> {
        let failed = |cause: String| EmbedError(format!("the model failed on this text: {cause}"));
        let vectors = self.0.embed([text], None).map_err(|error| failed(error.to_string()))?;
        vectors
            .first()
            .map(|values| Vector::quantise(values))
            .ok_or_else(|| failed("no output".into()))
    }
}

/// Tells this model's vectors from any other's, whatever its files are called.
pub(crate) fn fingerprint(files: &ModelFiles) -> Result<u32, EmbedError> {
    let seed = MAX_TOKENS as u64 * 2 + u64::from(files.first_token_pooling);
    Ok(xxhash_rust::xxh3::xxh3_64_with_seed(&read(&files.graph)?, seed) as u32)
}

fn read(path: &Path) -> Result<Vec<u8>, EmbedError> {
    fs::read(path).map_err(|error| EmbedError(format!("cannot read {}: {error}", path.display())))
}

/// Stops ONNX Runtime from reporting to its makers, which it starts to do before its API can say no.
///
/// This sets a variable, unless it is set. Call it before any thread that runs C code is started.
pub fn silence_onnx_runtime() {
    const VARIABLE: &str = "ORT_DISABLE_TELEMETRY";
    if std::env::var_os(VARIABLE).is_none_or(|value| value != "1") {
        // SAFETY: Rust's own readers of the environment take the lock that this takes. C code does
        // not, so the binary gets here before it has threads, and the docs ask the same of embedders.
        #[expect(unsafe_code, reason = "the library has no other switch")]
        unsafe {
            std::env::set_var(VARIABLE, "1");
        }
    }
}

/// A process can load the runtime only once.
fn environment(library: &Path) -> Result<Environment, EmbedError> {
    static LOADED: OnceLock<Result<Environment, String>> = OnceLock::new();
    let loaded = LOADED.get_or_init(|| {
        silence_onnx_runtime();
        let builder = ort::init_from(library).map_err(|error| error.to_string())?;
        builder.with_telemetry(false).build().map_err(|error| error.to_string())
    });
    loaded.clone().map_err(|cause| {
        EmbedError(format!("cannot load ONNX Runtime from {}: {cause}", library.display()))
    })
}
