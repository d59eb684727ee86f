//! Which model a setting names, and where its files are.

use std::path::{Path, PathBuf};

use crate::{CatalogueEntry, ModelFiles, TOKENIZER_FILES, catalogue};
use anyhow::{Context, Result, bail};

use super::download::{fetch, keep, verify};
use crate::EmbedderSettings;
use deja_model::SettingsError;

/// fastembed's name for all-MiniLM-L6-v2 in int8.
pub const DEFAULT_MODEL: &str = "AllMiniLML6V2Q";

/// The SHA-256 of each file of the default model.
const PINNED: [(&str, &str); 5] = [
    (
        "onnx/model_quantized.onnx",
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    ),
    ("tokenizer.json", "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    ("config.json", "7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7"),
    ("special_tokens_map.json", "b6d346be366a7d1d48332dbc9fdf3bf8960b5d879522b7799ddba59e76237ee3"),
    ("tokenizer_config.json", "9261e7d79b44c8195c1cada2b453e55b00aeb81e907a6664974b4d7776172ab3"),
];

/// Where a local folder may keep its graph.
const GRAPHS: [&str; 4] =
    ["model.onnx", "onnx/model.onnx", "model_quantized.onnx", "onnx/model_quantized.onnx"];

pub(super) enum Model {
    Published(CatalogueEntry),
    Local(PathBuf),
}

pub(super) fn choose(settings: &EmbedderSettings) -> Result<Model, SettingsError> {
    let wanted = &settings.model;
    let simple = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let mut known = catalogue();
    if let Some(index) = known.iter().position(|entry| simple(&entry.name) == simple(wanted)) {
        return Ok(Model::Published(known.swap_remove(index)));
    } else if Path::new(wanted).is_dir() {
        return Ok(Model::Local(wanted.into()));
    }
    let likeness = |entry: &&CatalogueEntry| {
        (strsim::sorensen_dice(&simple(&entry.name), &simple(wanted)) * 1000.0) as u32
    };
    let nearest = known.iter().max_by_key(likeness).map_or(DEFAULT_MODEL, |entry| &entry.name);
    Err(SettingsError(format!(
        "embedder.model: {wanted:?} is neither a folder nor a fastembed model; did you mean {nearest:?}? `deja setup --list` names them all"
    )))
}

impl Model {
    pub(super) async fn find_or_fetch(
        self,
        settings: &EmbedderSettings,
        runtime: PathBuf,
    ) -> Result<ModelFiles> {
        let entry = match self {
            Self::Published(entry) => entry,
            Self::Local(folder) => return local(folder, runtime),
        };
        let folder = settings.download_dir()?.join("models").join(&entry.repository);
        for file in TOKENIZER_FILES.into_iter().chain([&*entry.graph]) {
            let path = folder.join(file);
            let pinned = PINNED
                .iter()
                .find(|(name, _)| *name == file && entry.name == DEFAULT_MODEL)
                .map(|&(_, sum)| sum);
            let check = |path: &Path| pinned.map_or(Ok(()), |sum| verify(path, sum));
            if path.is_file() {
                check(&path).with_context(|| {
                    format!("{} is damaged; delete it and run `deja setup`", path.display())
                })?;
                continue;
            }
            let how = format!(
                "run `deja setup` on a machine with a network and copy its folder to {}, or set embedder.model to a local folder",
                settings.download_dir()?.display()
            );
            if settings.offline {
                bail!("the model file {} is missing; {how}", path.display());
            }
            let hub = std::env::var("HF_ENDPOINT")
                .unwrap_or_else(|_| "https://huggingface.co".to_owned());
            let url =
                format!("{}/{}/resolve/main/{file}", hub.trim_end_matches('/'), entry.repository);
            tracing::debug!(url, "fetching the model, once");
            let draft = fetch(&url, path.parent().unwrap_or(&folder))
                .await
                .and_then(|draft| check(draft.path()).map(|()| draft));
            keep(
                draft.with_context(|| format!("cannot fetch the model from {url} ({how})"))?,
                &path,
            )?;
        }
        let graph = folder.join(&entry.graph);
        Ok(ModelFiles {
            name: entry.name,
            folder,
            graph,
            first_token_pooling: entry.first_token_pooling,
            runtime,
        })
    }
}

fn local(folder: PathBuf, runtime: PathBuf) -> Result<ModelFiles> {
    let graph = GRAPHS.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    let graph = graph
        .with_context(|| format!("{} holds none of {}", folder.display(), GRAPHS.join(", ")))?;
    // sentence-transformers records how its models pool.
    let pooling = std::fs::read(folder.join("1_Pooling/config.json")).unwrap_or_default();
    let pooling: serde_json::Value = serde_json::from_slice(&pooling).unwrap_or_default();
    let first_token_pooling = pooling["pooling_mode_cls_token"] == true;
    Ok(ModelFiles {
        name: folder.display().to_string(),
        folder,
        graph,
        first_token_pooling,
        runtime,
    })
}
