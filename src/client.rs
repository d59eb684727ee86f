//! Asks a running daemon over HTTP, or a store in this process through the very same routes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Method, Request, Response, header};
use deja_store::Directory;
use serde_json::Value;
use tower::ServiceExt;

use crate::node::Node;
use crate::{Runtime, Settings, SettingsError, http};
use deja_embed::setup;
use deja_service::access::TENANT_HEADER;

const TOKEN_VARIABLE: &str = "DEJA_TOKEN";
/// Forgetting a large store says nothing for a while.
const SILENCE: Duration = Duration::from_secs(600);

pub(crate) struct Client {
    way: Way,
    /// What every request carries.
    pub(crate) headers: HeaderMap,
    /// The store that was opened just for this.
    runtime: Option<Runtime>,
}

/// The daemon is not there or not ready, which may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Away(pub(crate) String);

enum Way {
    Remote { http: reqwest::Client, url: String },
    Routed(Router),
}

/// A path with a query, its values escaped.
pub(crate) fn with_query<'a>(
    path: &str,
    pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    format!(
        "{path}?{}",
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    )
}

impl Client {
    /// The daemon at `url`, or else the one that has the data directory, if one has.
    pub(crate) fn of_daemon(settings: &Settings, url: Option<&str>) -> Result<Option<Self>> {
        let url = match url {
            Some(url) => Some(url.to_owned()),
            None => Directory::daemon_url(&settings.data_dir()?),
        };
        url.map(|url| Self::remote(settings, &url)).transpose()
    }

    /// That daemon or, if there is none, the store in the data directory, in which no time passes.
    pub(crate) async fn connect(settings: &Settings, url: Option<&str>) -> Result<Self> {
        if let Some(client) = Self::of_daemon(settings, url)? {
            return Ok(client);
        } else if !Directory::holds_store(&settings.data_dir()?) {
            bail!(
                "there is no store in {}; name one with --data-dir, or a running daemon with --url",
                settings.data_dir()?.display()
            );
        }
        Self::around(settings, Runtime::builder(settings.clone()).visit().start()?).await
    }

    /// The same for one that is to write: it makes the store if need be, and time passes in it.
    pub(crate) async fn connect_to_write(settings: &Settings, url: Option<&str>) -> Result<Self> {
        match Self::of_daemon(settings, url)? {
            Some(client) => Ok(client),
            None => {
                Self::around(settings, Runtime::builder(settings.clone()).call().start()?).await
            }
        }
    }

    async fn around(settings: &Settings, runtime: Runtime) -> Result<Self> {
        runtime.ready().await?;
        let routes =
            http::router(Arc::new(Node::around(settings, runtime.service())?), None, |_| {
                axum::routing::post(axum::http::StatusCode::NOT_FOUND)
            });
        Ok(Self { runtime: Some(runtime), ..Self::routed(routes, HeaderMap::new()) })
    }

    pub(crate) fn routed(routes: Router, headers: HeaderMap) -> Self {
        Self { way: Way::Routed(routes), headers, runtime: None }
    }

    pub(crate) fn remote(settings: &Settings, url: &str) -> Result<Self> {
        let url = if url.contains("://") {
            url.trim_end_matches('/').to_owned()
        } else {
            format!("http://{url}")
        };
        let parsed =
            reqwest::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| {
            SettingsError(format!("--url {url:?} is not an address such as http://127.0.0.1:7341"))
        })?;
        let mut headers = HeaderMap::new();
        if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
            let value = format!("Bearer {}", token.trim())
                .parse()
                .map_err(|_| SettingsError(format!("{TOKEN_VARIABLE} is not a token")))?;
            headers.insert(header::AUTHORIZATION, value);
        }
        if !settings.tenant.is_empty() {
            headers.insert(TENANT_HEADER, settings.tenant.parse()?);
        }
        let builder =
            setup::http_client().read_timeout(SILENCE).pool_idle_timeout(Duration::from_secs(5));
        let is_local = matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        Ok(Self {
            way: Way::Remote {
                http: if is_local { builder.no_proxy() } else { builder }.build()?,
                url,
            },
            headers,
            runtime: None,
        })
    }

    /// The body of a successful answer. A problem document becomes the error.
    pub(crate) async fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Body> {
        let (body, mut headers) =
            (body.map(|body| body.to_string()).unwrap_or_default(), self.headers.clone());
        headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
        let response = match &self.way {
            Way::Remote { http, url } => {
                let unreachable = |error: reqwest::Error| {
                    Away(format!(
                        "no answer from {url}: {}; is `deja run` running there?",
                        anyhow!(error).root_cause()
                    ))
                };
                Response::from(
                    http.request(method, format!("{url}{path}"))
                        .headers(headers)
                        .body(body)
                        .send()
                        .await
                        .map_err(unreachable)?,
                )
                .map(Body::new)
            }
            Way::Routed(routes) => {
                let mut request =
                    Request::builder().method(method).uri(path).body(Body::from(body))?;
                *request.headers_mut() = headers;
                routes.clone().oneshot(request).await?
            }
        };
        let status = response.status();
        if !status.is_success() || status == 202 {
            let problem = json_of(response.into_body())
                .await
                .with_context(|| format!("the answer ({status}) is not from deja"))?;
            let detail = problem["detail"].as_str().unwrap_or(status.as_str()).to_owned();
            return Err(if status == 503 { Away(detail).into() } else { anyhow!(detail) });
        }
        Ok(response.into_body())
    }

    /// The answer's JSON, or null if it has no body.
    pub(crate) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value> {
        json_of(self.open(method, path, body).await?).await.context("the answer is not from deja")
    }

    pub(crate) async fn close(self) -> Result<()> {
        if let Some(runtime) = self.runtime {
            runtime.stop().await?;
        }
        Ok(())
    }
}

async fn json_of(body: Body) -> Result<Value> {
    let cut_off = |error| Away(format!("the answer was cut off: {error}"));
    let bytes = to_bytes(body, usize::MAX).await.map_err(cut_off)?;
    Ok(if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes)? })
}
