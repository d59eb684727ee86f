//! HTTP: a thin view of the [`Service`].

mod activity;
mod admin;
mod body;
mod feedback_page;
mod guard;
mod inputs;
mod memories;
mod probes;
mod problem;
mod routes;
mod server;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use metrics_exporter_prometheus::PrometheusHandle;

pub(crate) use routes::Reach;
pub(crate) use server::Server;

use crate::Service;
use crate::node::Node;

/// The body of a request that carries no input.
pub(crate) const SMALL_BODY_BYTES: usize = 64 << 10;

/// Every route. `/metrics` needs this process's recorder.
pub(crate) fn router(node: Arc<Node>, metrics: Option<PrometheusHandle>) -> Router {
    let guarded = routes::all().into_iter().fold(Router::new(), |router, route| {
        let guard = middleware::from_fn_with_state((Arc::clone(&node), route.policy), guard::guard);
        router.route(route.path, route.handler.route_layer(guard))
    });
    guarded
        .route("/v1/webhooks/{name}", post(inputs::webhook))
        .route("/healthz", get(probes::liveness))
        .route("/readyz", get(probes::readiness))
        .layer((
            DefaultBodyLimit::max(SMALL_BODY_BYTES),
            Extension(node),
            Extension(metrics),
            middleware::map_response(problem::ensure),
        ))
}

/// The routes that a partition answers for the workers of its cluster, who have checked the caller.
pub(crate) fn partition_router(service: Service) -> Router {
    let routes = routes::all().into_iter().filter(|route| route.policy.reach != Reach::Door);
    routes
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .layer(Extension(service))
}
