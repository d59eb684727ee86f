//! Where the tools' requests go: to one fixed place, or to whichever process has the store now.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::{HeaderMap, Method};
use deja_store::Directory;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::client::{Away, Client};
use crate::http::Server;
use crate::node::Node;
use crate::{Runtime, RuntimeError, Settings};
use deja_service::SharedEmbedder;
use deja_service::access::Gate;

/// Long enough for one process to close a store and another to open it.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(crate) enum Backend {
    Fixed(Box<Client>),
    Shared(Arc<SharedStore>),
}

impl Backend {
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value> {
        match self {
            Self::Fixed(client) => client.request(method, path, body).await,
            Self::Shared(store) => store.request(method, path, body).await,
        }
    }

    /// An id for an input that may be sent twice, so that it counts once.
    pub(super) fn delivery_id(&self) -> Option<String> {
        let random = getrandom::u64().ok().filter(|_| matches!(self, Self::Shared(_)))?;
        Some(format!("mcp-{random:016x}"))
    }
}

/// A data directory that several `deja mcp` use. One has it and serves the others; when that one
/// exits, the next to be called takes over.
pub(crate) struct SharedStore {
    settings: Settings,
    /// Who is asking.
    headers: HeaderMap,
    embedder: SharedEmbedder,
    stop: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    client: Option<Arc<Client>>,
    /// There while this process has the store.
    runtime: Option<Runtime>,
    /// Taking the store from under a daemon would keep it from starting again.
    is_daemons: bool,
}

impl SharedStore {
    pub(crate) fn new(settings: Settings, headers: HeaderMap, embedder: SharedEmbedder) -> Self {
        Self {
            settings,
            headers,
            embedder,
            stop: CancellationToken::new(),
            state: Mutex::default(),
        }
    }

    /// Finds the store's owner, or becomes it.
    pub(crate) async fn connect(&self) -> Result<()> {
        patiently(|| self.client()).await.map(drop)
    }

    pub(crate) async fn close(&self) -> Result<()> {
        self.stop.cancel();
        if let Some(runtime) = self.state.lock().await.runtime.take() {
            runtime.stop().await?;
        }
        Ok(())
    }

    async fn request(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let attempt = || async {
            let answer = self.client().await?.request(method.clone(), path, body.clone()).await;
            if answer.as_ref().is_err_and(anyhow::Error::is::<Away>) {
                let mut state = self.state.lock().await;
                if state.runtime.is_none() {
                    state.client = None;
                }
            }
            answer
        };
        patiently(attempt).await
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let mut state = self.state.lock().await;
        if let Some(client) = &state.client {
            return Ok(Arc::clone(client));
        }
        let data_dir = self.settings.data_dir()?;
        let mut client = match Directory::owner(&data_dir) {
            Some(owner) => {
                state.is_daemons = !owner.passes_on;
                Client::remote(&self.settings, &owner.url)?
            }
            None if state.is_daemons => {
                let path = data_dir.display();
                return Err(Away(format!(
                    "the daemon that had {path} has stopped; start `deja run` again"
                ))
                .into());
            }
            None => self.open(&mut state).await?,
        };
        client.headers.extend(self.headers.clone());
        Ok(Arc::clone(state.client.insert(client.into())))
    }

    async fn open(&self, state: &mut State) -> Result<Client> {
        let mut settings = self.settings.clone();
        // Whether an agent writes drafts must not depend on which of them has the store.
        settings.act.trust.push("*".into());
        settings.http = Default::default();
        settings.http.listen = "127.0.0.1:0".to_owned();
        let runtime =
            match Runtime::builder(settings.clone()).sharing(self.embedder.clone()).start() {
                Err(RuntimeError::InUse(holder)) => return Err(Away(holder).into()),
                started => state.runtime.insert(started?),
            };
        let routes = |gate| -> Result<_> {
            let node = Node::around(&settings, runtime.service())?.guarded_by(gate);
            Ok(crate::mcp::router(Arc::new(node), None))
        };

        // Commands, the inspector and further agents reach the store here while this has it.
        let server = Server::bind(&settings.http).await?;
        let url = settings.http.local_url(server.address()?);
        drop(Directory::announce_until_gone(&settings.data_dir()?, &url));
        tracing::info!("the inspector is at {url}");
        let others = routes(Gate::new(&settings)?)?;
        tokio::spawn(server.serve(others, TaskTracker::new(), self.stop.clone()));

        let own = routes(Gate::open(&settings))?;
        runtime.ready().await?;
        Ok(Client::routed(own, HeaderMap::new()))
    }
}

/// Tries again for as long as the store is between owners.
async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Err(error) if error.is::<Away>() && Instant::now() < deadline => {
                sleep(RETRY_PAUSE).await
            }
            answer => return answer,
        }
    }
}
