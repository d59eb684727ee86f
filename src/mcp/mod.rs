//! MCP: a few tools, each one request to the HTTP routes, which decide what the agent may do.

mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use crate::access::{AGENT_HEADER, TENANT_HEADER};
use crate::client::Client;
use tools::Tools;

/// What an agent is called that has no token and gives no name.
pub(crate) const DEFAULT_AGENT: &str = "mcp";

/// Serves one host on standard input and output, until it closes them.
pub(crate) async fn serve_stdio(client: Client) -> anyhow::Result<()> {
    match Tools::new(client).serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop)?,
        Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Answers one request of streamable HTTP. There are no sessions, so any worker can answer any.
pub(crate) async fn serve_http(routes: Router, request: Request) -> Response {
    let passed_on = [header::AUTHORIZATION.as_str(), TENANT_HEADER, AGENT_HEADER];
    let mut headers: HeaderMap = request
        .headers()
        .iter()
        .filter(|(name, _)| passed_on.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    headers.entry(AGENT_HEADER).or_insert(HeaderValue::from_static(DEFAULT_AGENT));
    let tools = move || Ok(Tools::new(Client::routed(routes.clone(), headers.clone())));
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
