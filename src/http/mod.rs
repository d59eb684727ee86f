//! HTTP: a thin view of the [`Service`].

mod activity;
mod body;
mod feedback_page;
mod inputs;
mod memories;
mod problem;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use metrics_exporter_prometheus::PrometheusHandle;
use serde_json::{Value, json};

use crate::Service;
use problem::Problem;

/// Every route. `/metrics` needs this process's recorder.
pub(crate) fn router(service: Service, metrics: Option<PrometheusHandle>) -> Router {
    let api = Router::new()
        .route("/events", post(inputs::events))
        .route("/recall", post(inputs::recall))
        .route("/feedback", post(inputs::feedback))
        .route("/memories/{id}", get(memories::show).delete(memories::delete))
        .route("/memories/{id}/pin", put(memories::pin).delete(memories::pin))
        .route("/memories/{id}/mute", put(memories::mute).delete(memories::unmute))
        .route("/activity", get(activity::show))
        .route("/approvals/{id}", post(activity::approve))
        .route("/dead-letters/{id}", post(activity::retry).delete(activity::retry))
        .route("/why", get(memories::why))
        .route("/status", get(memories::status))
        .route("/learned", get(memories::learned).delete(memories::reset_learned))
        .route("/lexicon", get(memories::aliases).put(memories::set_alias))
        .route("/working-memory", get(memories::working_memory))
        .route("/working-memory/{id}", put(memories::hold_in_mind).delete(memories::hold_in_mind))
        .layer(DefaultBodyLimit::max(64 << 10))
        .layer(middleware::from_fn_with_state(service.clone(), while_running));
    let mut router = Router::new()
        .nest("/v1", api)
        .route("/feedback", get(feedback_page::show).post(feedback_page::submit))
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness));
    if let Some(metrics) = metrics {
        router =
            router.route("/metrics", get(move |State(service)| scrape(service, metrics.clone())));
    }
    router.layer(middleware::map_response(problem::ensure)).with_state(service)
}

async fn while_running(
    State(service): State<Service>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    service.check_running()?;
    Ok(next.run(request).await)
}

async fn liveness(State(service): State<Service>) -> Result<Json<Value>, Problem> {
    let alive = service.health().liveness(service.intake().pulse());
    alive
        .map(|()| Json(json!({"status": "alive"})))
        .map_err(|detail| Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}

async fn readiness(State(service): State<Service>) -> Result<Json<Value>, Problem> {
    match service.health().problems(service.intake()).await {
        problems if problems.is_empty() => Ok(Json(json!({"status": "ready"}))),
        problems => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, problems.join("; "))),
    }
}

async fn scrape(service: Service, metrics: PrometheusHandle) -> impl IntoResponse {
    crate::telemetry::refresh_gauges(&service).await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.render())
}
