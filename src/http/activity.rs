//! The routes for what the act phase has under way.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode};
use deja_model::Activity;
use serde::Deserialize;

use super::problem::Problem;
use crate::Service;

pub(super) async fn show(State(service): State<Service>) -> Result<Json<Activity>, Problem> {
    Ok(Json(service.activity().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    approve: bool,
}

pub(super) async fn approve(
    State(service): State<Service>,
    Path(id): Path<u64>,
    Json(approval): Json<Approval>,
) -> Result<StatusCode, Problem> {
    service.approve(id, approval.approve).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// `POST` tries a dead letter again, and `DELETE` drops it.
pub(super) async fn retry(
    State(service): State<Service>,
    method: Method,
    Path(id): Path<u64>,
) -> Result<StatusCode, Problem> {
    service.clear_dead_letter(id, method == Method::POST).await?;
    Ok(StatusCode::NO_CONTENT)
}
