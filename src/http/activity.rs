//! The routes for what the act phase has under way.

use axum::extract::Path;
use axum::http::{Method, StatusCode};
use axum::{Extension, Json};
use deja_model::Activity;
use serde::Deserialize;
use utoipa::ToSchema;

use super::CallersTenant;
use super::problem::Problem;
use deja_service::protocol::{change, read};

pub(super) async fn show(Extension(tenant): CallersTenant) -> Result<Json<Activity>, Problem> {
    Ok(Json(tenant.read(read::Activity).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    approve: bool,
    /// That of the action as it was shown. If it has changed since, the answer is 409.
    revision: Option<String>,
}

pub(super) async fn approve(
    Extension(tenant): CallersTenant,
    Path(id): Path<u64>,
    Json(Approval { approve, revision }): Json<Approval>,
) -> Result<StatusCode, Problem> {
    tenant.change(change::Approve { id, is_approved: approve, revision }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// `POST` tries a dead letter again, and `DELETE` drops it.
pub(super) async fn retry(
    Extension(tenant): CallersTenant,
    method: Method,
    Path(id): Path<u64>,
) -> Result<StatusCode, Problem> {
    tenant.change(change::ClearDeadLetter { id, retry: method == Method::POST }).await?;
    Ok(StatusCode::NO_CONTENT)
}
