//! MCP: a few tools, each one request to the HTTP routes, which decide what the agent may do.

mod arguments;
mod backend;
#[cfg_attr(not(feature = "code"), path = "no_code.rs")]
mod code;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use axum::routing::post;
use metrics_exporter_prometheus::PrometheusHandle;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use crate::client::Client;
use crate::http;
use crate::node::Node;
pub(crate) use backend::{Backend, SharedStore};
pub(crate) use code::CodeTools;
use deja_service::access::{AGENT_HEADER, TENANT_HEADER};
use tools::Tools;

/// What an agent is called that has no token and gives no name.
pub(crate) const DEFAULT_AGENT: &str = "mcp";

/// Serves one host on standard input and output, until it closes them.
pub(crate) async fn serve_stdio(backend: Backend, code: Option<CodeTools>) -> anyhow::Result<()> {
    let running = match Tools::new(backend, code.as_ref()).serve(rmcp::transport::stdio()).await {
        Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        running => running?,
    };
    let idle =
        futures_util::future::OptionFuture::from(code.as_ref().map(CodeTools::use_idle_time));
    tokio::select! {
        ended = running.waiting() => Ok(ended.map(drop)?),
        Some(()) = idle => Ok(()),
    }
}

/// Every HTTP route, with `/mcp` among them.
pub(crate) fn router(node: Arc<Node>, metrics: Option<PrometheusHandle>) -> Router {
    http::router(node, metrics, |routes| post(move |request| serve_http(routes.clone(), request)))
}

/// Answers one request of streamable HTTP. There are no sessions, so any worker can answer any.
async fn serve_http(routes: Router, request: Request) -> Response {
    let passed_on = [header::AUTHORIZATION.as_str(), TENANT_HEADER, AGENT_HEADER];
    let mut headers: HeaderMap = request
        .headers()
        .iter()
        .filter(|(name, _)| passed_on.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    headers.entry(AGENT_HEADER).or_insert(HeaderValue::from_static(DEFAULT_AGENT));
    let tools = move || {
        Ok(Tools::new(Backend::Fixed(Client::routed(routes.clone(), headers.clone()).into()), None))
    };
    // The guard has checked the host and the origin.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(deja_model::limits::INPUT_BYTES);
    StreamableHttpService::new(tools, Arc::new(NeverSessionManager::default()), config)
        .handle(request)
        .await
        .map(Body::new)
}
