//! Asks a running daemon over HTTP, or a stopped one's store through the very same routes.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, StatusCode, header};
use deja_memory::Directory;
use serde_json::Value;
use tower::ServiceExt;

use crate::{Runtime, RuntimeError, Settings, SettingsError, http, setup};

pub(super) enum Client {
    Remote { http: reqwest::Client, url: String },
    Local(Box<Runtime>),
}

impl Client {
    /// Without a URL: the store in the data directory or, if a daemon has it, that daemon.
    pub(super) async fn connect(settings: &Settings, url: Option<&str>) -> Result<Self> {
        if let Some(url) = url {
            return Self::remote(url);
        }
        let folder = settings.data_dir()?;
        if !Directory::holds_store(&folder) {
            bail!(
                "there is no store in {}; name one with --data-dir, or a running daemon with --url",
                folder.display()
            );
        }
        let runtime = match Runtime::builder(settings.clone()).visit().start() {
            Err(RuntimeError::InUse(refusal)) => {
                return Directory::daemon_url(&folder)
                    .map_or(Err(anyhow!(refusal)), |url| Self::remote(&url));
            }
            started => started?,
        };
        runtime.ready().await?;
        Ok(Self::Local(runtime.into()))
    }

    fn remote(url: &str) -> Result<Self> {
        let url = if url.contains("://") {
            url.trim_end_matches('/').to_owned()
        } else {
            format!("http://{url}")
        };
        let parsed = reqwest::Url::parse(&url)
            .map_err(|error| SettingsError(format!("--url {url:?}: {error}")))?;
        let builder = setup::http_client().timeout(Duration::from_secs(60));
        let is_local = matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        Ok(Self::Remote { http: if is_local { builder.no_proxy() } else { builder }.build()?, url })
    }

    /// The answer's JSON, or null if it has no body. A problem document becomes the error.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let (status, bytes): (StatusCode, _) = match self {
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
                let response = request.body(body).send().await.map_err(unreachable)?;
                (response.status(), response.bytes().await?)
            }
            Self::Local(runtime) => {
                let request = Request::builder()
                    .method(method)
                    .uri(path)
                    .header(header::CONTENT_TYPE, "application/json");
                let response = http::router(runtime.service(), None)
                    .oneshot(request.body(Body::from(body))?)
                    .await?;
                (response.status(), to_bytes(response.into_body(), usize::MAX).await?)
            }
        };
        let answer = if bytes.is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_slice::<Value>(&bytes)
        };
        let answer = answer.with_context(|| format!("the answer ({status}) is not from deja"))?;
        if !status.is_success() {
            bail!("{}", answer["detail"].as_str().unwrap_or(status.as_str()));
        }
        Ok(answer)
    }

    pub(super) async fn close(self) -> Result<()> {
        if let Self::Local(runtime) = self {
            runtime.stop().await?;
        }
        Ok(())
    }
}
