//! The routes that show and edit what is remembered.

use axum::extract::{Path, Query};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use deja_memory::Edit;
use deja_model::{Alias, Learned, MemoryId, MemoryView, Name, Reference, SlotView, Timestamp, Why};
use serde::Deserialize;

use super::problem::Problem;
use crate::{Service, Status};

type Answer<T> = Result<Json<T>, Problem>;
type Done = Result<StatusCode, Problem>;

pub(super) fn memory_id(text: &str) -> Result<MemoryId, Problem> {
    text.parse().map_err(|detail: String| Problem::new(StatusCode::NOT_FOUND, detail))
}

async fn edit(service: &Service, edit: Edit) -> Done {
    service.edit(edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn show(
    Extension(service): Extension<Service>,
    Path(id): Path<String>,
) -> Answer<MemoryView> {
    Ok(Json(service.memory(memory_id(&id)?).await?))
}

/// A stranger's file is never shown as anything that could run a script.
pub(super) async fn media(
    Extension(service): Extension<Service>,
    Path(sha256): Path<String>,
) -> Result<Response, Problem> {
    let data = service.media(&sha256).await?;
    let content_type = deja_memory::image_type(&data).unwrap_or("application/octet-stream");
    Ok(([(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, "sandbox")], data)
        .into_response())
}

pub(super) async fn delete(Extension(service): Extension<Service>, Path(id): Path<String>) -> Done {
    edit(&service, Edit::Delete(memory_id(&id)?)).await
}

pub(super) async fn pin(
    Extension(service): Extension<Service>,
    method: Method,
    Path(id): Path<String>,
) -> Done {
    edit(&service, Edit::Pin(memory_id(&id)?, method == Method::PUT)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mute {
    until: Timestamp,
}

pub(super) async fn mute(
    Extension(service): Extension<Service>,
    Path(id): Path<String>,
    Json(mute): Json<Mute>,
) -> Done {
    edit(&service, Edit::Mute(memory_id(&id)?, Some(mute.until))).await
}

pub(super) async fn unmute(Extension(service): Extension<Service>, Path(id): Path<String>) -> Done {
    edit(&service, Edit::Mute(memory_id(&id)?, None)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    id: Name,
    source: Option<Name>,
}

pub(super) async fn why(
    Extension(service): Extension<Service>,
    Query(Asked { id, source }): Query<Asked>,
) -> Answer<Why> {
    Ok(Json(service.why(Reference { source, id }).await?))
}

pub(super) async fn status(Extension(service): Extension<Service>) -> Answer<Status> {
    Ok(Json(service.status().await?))
}

pub(super) async fn learned(Extension(service): Extension<Service>) -> Answer<Learned> {
    Ok(Json(service.learned().await?))
}

pub(super) async fn reset_learned(Extension(service): Extension<Service>) -> Done {
    edit(&service, Edit::ResetLearning).await
}

pub(super) async fn aliases(Extension(service): Extension<Service>) -> Answer<Vec<Alias>> {
    Ok(Json(service.aliases().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewAlias {
    words: [Name; 2],
    #[serde(default)]
    scope: Name,
    weight: Option<f32>,
}

pub(super) async fn set_alias(
    Extension(service): Extension<Service>,
    Json(NewAlias { words, scope, weight }): Json<NewAlias>,
) -> Done {
    edit(&service, Edit::Alias(Alias { scope, words, weight: weight.unwrap_or(1.0), manual: true }))
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InScope {
    #[serde(default)]
    scope: Name,
}

pub(super) async fn working_memory(
    Extension(service): Extension<Service>,
    Query(InScope { scope }): Query<InScope>,
) -> Answer<Vec<SlotView>> {
    Ok(Json(service.working_memory(scope).await?))
}

pub(super) async fn hold_in_mind(
    Extension(service): Extension<Service>,
    method: Method,
    Path(id): Path<String>,
) -> Done {
    service.hold_in_mind(memory_id(&id)?, method == Method::PUT).await?;
    Ok(StatusCode::NO_CONTENT)
}
