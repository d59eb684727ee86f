//! `deja mcp`: through the daemon that has the store, or else as that store's only user.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::HeaderMap;
use deja_memory::Directory;
use tokio_util::task::TaskTracker;

use super::args::Daemon;
use super::run::stop_on_signal;
use crate::access::{AGENT_HEADER, Gate};
use crate::client::Client;
use crate::code::Codebase;
use crate::http::{self, Server};
use crate::node::Node;
use crate::runtime::SharedEmbedder;
use crate::{Runtime, Settings, mcp};

pub(super) async fn serve(
    mut settings: Settings,
    daemon: Daemon,
    agent: &str,
    wants_drafts: bool,
    checkout: Option<PathBuf>,
) -> Result<ExitCode> {
    let (name, stop) = (agent.parse().context("--agent must be plain ASCII")?, stop_on_signal()?);
    let (embedder, mut code) = (SharedEmbedder::default(), None);
    if let Some(checkout) = checkout {
        let codebase = Codebase::open(&settings, &checkout, embedder.clone()).await?;
        code = Some(mcp::CodeTools::new(codebase, settings.act.author(&agent.into())));
    }
    if let Some(mut client) = Client::of_daemon(&settings, daemon.url.as_deref())? {
        client.headers.insert(AGENT_HEADER, name);
        return stop
            .run_until_cancelled(mcp::serve_stdio(client, code))
            .await
            .transpose()
            .map(|_| ExitCode::SUCCESS);
    }

    settings.act.trust.extend((!wants_drafts).then(|| "*".into()));
    settings.http = Default::default();
    settings.http.listen = "127.0.0.1:0".to_owned();
    let runtime = Runtime::builder(settings.clone()).sharing(embedder).start()?;
    let node = |gate| {
        Node::around(&settings, runtime.service()).map(|node| Arc::new(node.guarded_by(gate)))
    };

    // Commands, the inspector and further agents reach the store here while this has it.
    let server = Server::bind(&settings.http).await?;
    let url = settings.http.local_url(server.address()?);
    drop(Directory::announce(&settings.data_dir()?, &url));
    tracing::info!("the inspector is at {url}");
    tokio::spawn(server.serve(
        http::router(node(Gate::new(&settings)?)?, None),
        TaskTracker::new(),
        stop.clone(),
    ));

    let own = http::router(node(Gate::open(&settings))?, None);
    let client = Client::routed(
        own,
        HeaderMap::from_iter([(axum::http::HeaderName::from_static(AGENT_HEADER), name)]),
    );
    let serve = async {
        runtime.ready().await?;
        mcp::serve_stdio(client, code).await
    };
    let served = stop.run_until_cancelled(serve).await.transpose();
    stop.cancel();
    served.and(runtime.stop().await.map_err(Into::into)).map(|()| ExitCode::SUCCESS)
}
