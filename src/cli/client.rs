//! Asks a running daemon over HTTP, or a stopped one's store through the very same routes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, Response, header};
use deja_memory::Directory;
use serde_json::Value;
use tower::ServiceExt;

use crate::access::TENANT_HEADER;
use crate::node::Node;
use crate::{Runtime, RuntimeError, Settings, SettingsError, http, setup};

const TOKEN_VARIABLE: &str = "DEJA_TOKEN";
/// Forgetting a large store says nothing for a while.
const SILENCE: Duration = Duration::from_secs(600);

pub(super) enum Client {
    Remote { http: reqwest::Client, url: String },
    Local(Box<Runtime>, Router),
}

impl Client {
    /// Without a URL: the store in the data directory or, if a daemon has it, that daemon.
    pub(super) async fn connect(settings: &Settings, url: Option<&str>) -> Result<Self> {
        if let Some(url) = url {
            return Self::remote(settings, url);
        }
        let folder = settings.data_dir()?;
        match Directory::daemon_url(&folder) {
            Some(url) => return Self::remote(settings, &url),
            None if Directory::holds_store(&folder) => {}
            None => bail!(
                "there is no store in {}; name one with --data-dir, or a running daemon with --url",
                folder.display()
            ),
        }
        Ok(Self::local(settings, Runtime::builder(settings.clone()).visit().start()?).await?)
    }

    async fn local(settings: &Settings, runtime: Runtime) -> Result<Self, RuntimeError> {
        runtime.ready().await?;
        let router = http::router(Arc::new(Node::around(settings, runtime.service())?), None);
        Ok(Self::Local(runtime.into(), router))
    }

    fn remote(settings: &Settings, url: &str) -> Result<Self> {
        let url = if url.contains("://") {
            url.trim_end_matches('/').to_owned()
        } else {
            format!("http://{url}")
        };
        let parsed = reqwest::Url::parse(&url)
            .map_err(|error| SettingsError(format!("--url {url:?}: {error}")))?;
        let mut headers = header::HeaderMap::new();
        if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
            let value = format!("Bearer {}", token.trim())
                .parse()
                .map_err(|_| SettingsError(format!("{TOKEN_VARIABLE} is not a token")))?;
            headers.insert(header::AUTHORIZATION, value);
        }
        if !settings.tenant.is_empty() {
            headers.insert(TENANT_HEADER, settings.tenant.parse()?);
        }
        let builder = setup::http_client().read_timeout(SILENCE).default_headers(headers);
        let is_local = matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        Ok(Self::Remote { http: if is_local { builder.no_proxy() } else { builder }.build()?, url })
    }

    /// The body of a successful answer. A problem document becomes the error.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Body> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let response = match self {
            Self::Remote { http, url } => {
                let request = http
                    .request(method, format!("{url}{path}"))
                    .header(header::CONTENT_TYPE, "application/json");
                let unreachable = |error: reqwest::Error| {
                    anyhow!(
                        "no answer from {url}: {}; is `deja run` running there?",
                        anyhow!(error).root_cause()
                    )
                };
                Response::from(request.body(body).send().await.map_err(unreachable)?).map(Body::new)
            }
            Self::Local(_, router) => {
                let request = Request::builder()
                    .method(method)
                    .uri(path)
                    .header(header::CONTENT_TYPE, "application/json");
                router.clone().oneshot(request.body(Body::from(body))?).await?
            }
        };
        let status = response.status();
        if !status.is_success() {
            let problem = json_of(response.into_body())
                .await
                .with_context(|| format!("the answer ({status}) is not from deja"))?;
            bail!("{}", problem["detail"].as_str().unwrap_or(status.as_str()));
        }
        Ok(response.into_body())
    }

    /// The answer's JSON, or null if it has no body.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value> {
        json_of(self.open(method, path, body).await?).await.context("the answer is not from deja")
    }

    pub(super) async fn close(self) -> Result<()> {
        if let Self::Local(runtime, _) = self {
            runtime.stop().await?;
        }
        Ok(())
    }
}

async fn json_of(body: Body) -> Result<Value> {
    let bytes = to_bytes(body, usize::MAX).await?;
    Ok(if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes)? })
}
