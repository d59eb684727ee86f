//! `deja mcp`: through the daemon at a URL, or on a data directory that it may share with others.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, HeaderValue};

use super::args::Daemon;
use super::run::stop_on_signal;
use crate::Settings;
use crate::client::Client;
use crate::mcp::{self, Backend, SharedStore};
use deja_service::SharedEmbedder;
use deja_service::access::{AGENT_HEADER, DRAFTS_HEADER};

pub(super) async fn serve(
    settings: Settings,
    daemon: Daemon,
    agent: &str,
    wants_drafts: bool,
    checkout: Option<PathBuf>,
    all_tools: bool,
) -> Result<ExitCode> {
    let mut headers = HeaderMap::new();
    headers.insert(AGENT_HEADER, agent.parse().context("--agent must be plain ASCII")?);
    if wants_drafts {
        headers.insert(DRAFTS_HEADER, HeaderValue::from_static("true"));
    }
    let stop = stop_on_signal()?;
    let embedder = SharedEmbedder::default();
    let mut code = None;
    if let Some(checkout) = checkout {
        code = Some(
            mcp::CodeTools::open(&settings, &checkout, embedder.clone(), agent, all_tools).await?,
        );
    }
    if let Some(url) = daemon.url {
        let mut client = Client::remote(&settings, &url)?;
        client.headers.extend(headers);
        let serve = mcp::serve_stdio(Backend::Fixed(client.into()), code);
        return stop.run_until_cancelled(serve).await.transpose().map(|_| ExitCode::SUCCESS);
    }

    let store = Arc::new(SharedStore::new(settings, headers, embedder));
    let serve = async {
        store.connect().await?;
        mcp::serve_stdio(Backend::Shared(Arc::clone(&store)), code).await
    };
    let served = stop.run_until_cancelled(serve).await.transpose();
    served.and(store.close().await).map(|()| ExitCode::SUCCESS)
}
