//! The routes for what the act phase has under way.

use axum::extract::Path;
use axum::http::{Method, StatusCode};
use axum::{Extension, Json};
use deja_model::Activity;
use serde::Deserialize;
use utoipa::ToSchema;

use super::problem::Problem;
use crate::Service;

pub(super) async fn show(
    Extension(service): Extension<Service>,
) -> Result<Json<Activity>, Problem> {
    Ok(Json(service.activity().await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    approve: bool,
}

pub(super) async fn approve(
    Extension(service): Extension<Service>,
    Path(id): Path<u64>,
    Json(approval): Json<Approval>,
) -> Result<StatusCode, Problem> {
    service.approve(id, approval.approve).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// `POST` tries a dead letter again, and `DELETE` drops it.
pub(super) async fn retry(
    Extension(service): Extension<Service>,
    method: Method,
    Path(id): Path<u64>,
) -> Result<StatusCode, Problem> {
    service.clear_dead_letter(id, method == Method::POST).await?;
    Ok(StatusCode::NO_CONTENT)
}
