//! HTTP: a thin view of the service.

mod activity;
mod admin;
mod body;
mod chat;
mod feedback_page;
mod guard;
mod incidents;
mod inputs;
mod inspector;
mod lists;
mod memories;
mod openapi;
mod probes;
mod problem;
mod routes;
mod server;
mod stream;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Router, middleware};
use metrics_exporter_prometheus::PrometheusHandle;

pub(crate) use incidents::Incidents;
pub(crate) use server::Server;

use crate::node::Node;
use deja_service::access::Right;

/// The body of a request that carries no input.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// What a handler is given to ask: the tenant of the caller, wherever its memory is.
type CallersTenant = Extension<Arc<crate::node::Tenant>>;

/// Every route. `/metrics` needs this process's recorder. `mcp` makes the handler of `/mcp` from
/// the other routes, which its tools call.
pub(crate) fn router(
    node: Arc<Node>,
    metrics: Option<PrometheusHandle>,
    mcp: impl FnOnce(Router) -> MethodRouter,
) -> Router {
    let guard = |policy| middleware::from_fn_with_state((Arc::clone(&node), policy), guard::guard);
    let finish = |router: Router| {
        router.layer((
            DefaultBodyLimit::max(SMALL_BODY_BYTES),
            Extension(Arc::clone(&node)),
            Extension(metrics.clone()),
            middleware::from_fn(inputs::answer_as_otlp),
            middleware::from_fn(feedback_page::answer_as_page),
            middleware::map_response(problem::ensure),
        ))
    };
    let guarded = routes::all().into_iter().fold(Router::new(), |router, route| {
        router.route(route.path, route.handler.route_layer(guard(route.policy)))
    });
    let mcp = mcp(finish(guarded.clone()));
    finish(
        guarded
            .route(
                "/mcp",
                mcp.route_layer(guard(routes::Policy {
                    right: Right::Read,
                    takes_only_json: false,
                })),
            )
            .route("/v1/webhooks/{name}", post(inputs::webhook))
            .route("/assets/{*name}", get(inspector::asset))
            .route("/openapi.json", get(openapi::serve))
            .route("/healthz", get(probes::liveness))
            .route("/readyz", get(probes::readiness)),
    )
}
