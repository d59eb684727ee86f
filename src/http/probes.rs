//! Liveness, readiness and metrics.

use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use metrics_exporter_prometheus::PrometheusHandle;
use serde_json::{Value, json};

use super::problem::Problem;
use crate::node::Node;
use deja_service::access::Caller;
use deja_service::settings::DEFAULT_TENANT;

pub(super) async fn liveness(
    Extension(node): Extension<Arc<Node>>,
) -> Result<Json<Value>, Problem> {
    node.liveness()
        .map(|()| Json(json!({"status": "alive"})))
        .map_err(|detail| Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}

pub(super) async fn readiness(
    Extension(node): Extension<Arc<Node>>,
) -> Result<Json<Value>, Problem> {
    match node.problems().await {
        problems if problems.is_empty() => Ok(Json(json!({"status": "ready"}))),
        problems => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, problems.join("; "))),
    }
}

pub(super) async fn metrics(
    Extension(node): Extension<Arc<Node>>,
    Extension(caller): Extension<Caller>,
    Extension(metrics): Extension<Option<PrometheusHandle>>,
) -> Result<impl IntoResponse, Problem> {
    if caller.tenant != DEFAULT_TENANT {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "the metrics count every tenant, so they need a token of the default one",
        ));
    }
    deja_service::refresh_gauges(&node.services(), &node.links()).await;
    Ok((
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        metrics.map(|metrics| metrics.render()).unwrap_or_default(),
    ))
}
