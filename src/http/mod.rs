//! HTTP: a thin view of the [`Service`].

mod activity;
mod admin;
mod body;
mod chat;
mod feedback_page;
mod guard;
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
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use metrics_exporter_prometheus::PrometheusHandle;

pub(crate) use lists::{merge_pages, merge_scopes};
pub(crate) use routes::Reach;
pub(crate) use server::Server;

use crate::Service;
use crate::access::Right;
use crate::node::Node;

/// The body of a request that carries no input.
pub(crate) const SMALL_BODY_BYTES: usize = 64 << 10;

/// The name of whoever has sent a request, which goes with it to a partition too.
#[derive(Clone)]
pub(crate) struct Asker(pub(crate) deja_model::Name);

/// Every route. `/metrics` needs this process's recorder.
pub(crate) fn router(node: Arc<Node>, metrics: Option<PrometheusHandle>) -> Router {
    let guard = |policy| middleware::from_fn_with_state((Arc::clone(&node), policy), guard::guard);
    let finish = |router: Router| {
        router.layer((
            DefaultBodyLimit::max(SMALL_BODY_BYTES),
            Extension(Arc::clone(&node)),
            Extension(metrics.clone()),
            middleware::from_fn(inputs::answer_as_otlp),
            middleware::map_response(problem::ensure),
        ))
    };
    let guarded = routes::all().into_iter().fold(Router::new(), |router, route| {
        router.route(route.path, route.handler.route_layer(guard(route.policy)))
    });
    let for_tools = finish(guarded.clone());
    let mcp = post(move |request| crate::mcp::serve_http(for_tools.clone(), request));
    finish(
        guarded
            .route(
                "/mcp",
                mcp.route_layer(guard(routes::Policy { right: Right::Read, reach: Reach::Door })),
            )
            .route("/v1/webhooks/{name}", post(inputs::webhook))
            .route("/assets/{*name}", get(inspector::asset))
            .route("/openapi.json", get(openapi::serve))
            .route("/healthz", get(probes::liveness))
            .route("/readyz", get(probes::readiness)),
    )
}

/// The routes that a partition answers for the workers of its cluster, who have checked the caller.
pub(crate) fn partition_router(service: Service) -> Router {
    let routes = routes::all().into_iter().filter(|route| route.policy.reach != Reach::Door);
    routes
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .layer(Extension(service))
}
