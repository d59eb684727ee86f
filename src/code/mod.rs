//! Gives repository memory its settings and its model, and a runtime for repairs.

mod repairer;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use deja_bus::masking::Masker;
use deja_code::{Caller, Codebase, LoadModel, Project, Reply, Request};
use deja_service::SharedEmbedder;

use crate::Settings;

#[derive(Clone)]
pub(crate) struct CodeService {
    pub(crate) codebase: Codebase,
    settings: Arc<Settings>,
    embedder: SharedEmbedder,
}

impl CodeService {
    pub(crate) async fn open(
        settings: &Settings,
        checkout: &Path,
        embedder: SharedEmbedder,
    ) -> Result<Self> {
        let data_dir = settings.data_dir()?;
        let keys = settings.keys()?;
        let tokio = tokio::runtime::Handle::current();
        let shared = embedder.clone();
        let wanted = settings.embedder.clone();
        // A project is only ever used on a thread that may block.
        let model: LoadModel = Arc::new(move || {
            let loaded = tokio.block_on(shared.get(&wanted));
            loaded.map_err(|error| deja_code::Error::Refused(error.to_string()))
        });
        let project = Project::open(checkout, &data_dir, keys, settings.memory.clone(), model)?;
        let masker = Masker::new(&settings.masking.kinds);
        let codebase = Codebase::new(project, move |text| _ = masker.mask(text))?;
        Ok(Self { codebase, settings: Arc::new(settings.clone()), embedder })
    }

    pub(crate) async fn ask(&self, request: Request, caller: Caller) -> Result<Reply> {
        let stop = Arc::clone(&caller.stop);
        self.codebase.ask(request, caller, |options| repairer::repair(self, options, stop)).await
    }
}
