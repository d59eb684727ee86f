//! The routes that show and edit what is remembered.

use axum::extract::{Path, Query};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use deja_memory::Edit;
use deja_model::{
    Alias, Learned, MemoryId, MemoryView, Name, Proposal, Reference, Ruling, SlotView, Timestamp,
    Why, filled,
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::CallersTenant;
use super::problem::Problem;
use crate::Status;
use crate::node::Tenant;
use deja_service::access::Caller;
use deja_service::protocol::{change, read};

type Answer<T> = Result<Json<T>, Problem>;
type Done = Result<StatusCode, Problem>;

pub(super) fn memory_id(text: &str) -> Result<MemoryId, Problem> {
    text.parse::<MemoryId>().map_err(|error| Problem::new(StatusCode::NOT_FOUND, error.to_string()))
}

async fn edit(tenant: &Tenant, edit: Edit) -> Done {
    tenant.change(change::Apply { edit }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn show(
    Extension(tenant): CallersTenant,
    Path(id): Path<String>,
) -> Answer<MemoryView> {
    Ok(Json(tenant.read(read::Memory { id: memory_id(&id)? }).await?))
}

/// A stranger's file is never shown as anything that could run a script.
pub(super) async fn media(
    Extension(tenant): CallersTenant,
    Path(sha256): Path<String>,
) -> Result<Response, Problem> {
    let data = tenant.read(read::Media { sha256 }).await?;
    let content_type = deja_memory::image_type(&data).unwrap_or("application/octet-stream");
    Ok(([(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, "sandbox")], data)
        .into_response())
}

pub(super) async fn delete(Extension(tenant): CallersTenant, Path(id): Path<String>) -> Done {
    edit(&tenant, Edit::Delete(memory_id(&id)?)).await
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pin {
    /// With a name, it is part of its scope's context, in place of the pin of that name.
    #[schema(value_type = Option<String>)]
    name: Option<Name>,
}

pub(super) async fn pin(
    Extension(tenant): CallersTenant,
    Path(id): Path<String>,
    body: axum::body::Bytes,
) -> Done {
    let pin = if body.trim_ascii().is_empty() {
        Pin::default()
    } else {
        serde_json::from_slice(&body).map_err(|error| {
            Problem::bad_input(format!("send nothing, or {{\"name\":…}}: {error}"))
        })?
    };
    let id = memory_id(&id)?;
    edit(&tenant, pin.name.map_or(Edit::Pin(id, true), |name| Edit::PinAs(id, name))).await
}

pub(super) async fn unpin(Extension(tenant): CallersTenant, Path(id): Path<String>) -> Done {
    edit(&tenant, Edit::Pin(memory_id(&id)?, false)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wording {
    #[serde(default)]
    title: String,
    text: String,
}

pub(super) async fn rewrite(
    Extension(tenant): CallersTenant,
    Path(id): Path<String>,
    Json(wording): Json<Wording>,
) -> Done {
    edit(
        &tenant,
        Edit::Rewrite { memory: memory_id(&id)?, title: wording.title, text: wording.text },
    )
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Note {
    text: String,
}

pub(super) async fn reword_note(
    Extension(tenant): CallersTenant,
    Path((id, fix)): Path<(String, Name)>,
    Json(Note { text }): Json<Note>,
) -> Done {
    edit(&tenant, Edit::Note(memory_id(&id)?, fix, Some(text))).await
}

pub(super) async fn remove_note(
    Extension(tenant): CallersTenant,
    Path((id, fix)): Path<(String, Name)>,
) -> Done {
    edit(&tenant, Edit::Note(memory_id(&id)?, fix, None)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Split {
    /// One of the memory's `examples`.
    example: String,
}

pub(super) async fn split(
    Extension(tenant): CallersTenant,
    Path(id): Path<String>,
    Json(split): Json<Split>,
) -> Done {
    edit(&tenant, Edit::Split(memory_id(&id)?, split.example)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decided {
    ruling: Ruling,
    /// With `confirm`, the fact that replaces it, if not the one that it is marked with.
    by: Option<MemoryId>,
    /// That of the memory as it was shown. If it has changed since, the answer is 409.
    revision: Option<String>,
}

pub(super) async fn review(
    Extension(tenant): CallersTenant,
    Path(id): Path<String>,
    Json(decided): Json<Decided>,
) -> Done {
    let id = memory_id(&id)?;
    let change = match (decided.ruling, decided.by, decided.revision) {
        (ruling, None, None) => Edit::Review(id, ruling),
        (ruling, None, Some(revision)) => Edit::ReviewAsShown(id, ruling, revision),
        (Ruling::Confirm, Some(by), None) => Edit::Replace(id, by),
        _ => {
            let detail = "only the ruling \"confirm\" takes \"by\", and then no \"revision\"";
            return Err(Problem::bad_input(detail.to_owned()));
        }
    };
    edit(&tenant, change).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Proposed {
    reason: String,
}

pub(super) async fn propose(
    Extension(tenant): CallersTenant,
    Extension(Caller { name: by, .. }): Extension<Caller>,
    Path(id): Path<String>,
    Json(Proposed { reason }): Json<Proposed>,
) -> Done {
    edit(&tenant, Edit::Propose(memory_id(&id)?, filled!(Proposal { by, reason }))).await
}

pub(super) async fn retract(
    Extension(tenant): CallersTenant,
    Extension(Caller { name: by, .. }): Extension<Caller>,
    Path(id): Path<String>,
) -> Done {
    edit(&tenant, Edit::Retract(memory_id(&id)?, by)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Mute {
    pub(super) until: Timestamp,
}

pub(super) async fn mute(
    Extension(tenant): CallersTenant,
    Path(id): Path<String>,
    Json(mute): Json<Mute>,
) -> Done {
    edit(&tenant, Edit::Mute(memory_id(&id)?, Some(mute.until))).await
}

pub(super) async fn unmute(Extension(tenant): CallersTenant, Path(id): Path<String>) -> Done {
    edit(&tenant, Edit::Mute(memory_id(&id)?, None)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    #[param(value_type = String)]
    id: Name,
    #[param(value_type = Option<String>)]
    source: Option<Name>,
}

pub(super) async fn why(
    Extension(tenant): CallersTenant,
    Query(Asked { id, source }): Query<Asked>,
) -> Answer<Why> {
    Ok(Json(tenant.read(read::Why { reference: Reference { source, id } }).await?))
}

pub(super) async fn status(Extension(tenant): CallersTenant) -> Answer<Status> {
    Ok(Json(tenant.read(read::Status).await?))
}

pub(super) async fn learned(
    Extension(tenant): CallersTenant,
    Query(InScope { scope }): Query<InScope>,
) -> Answer<Learned> {
    Ok(Json(tenant.read(read::Learned { scope }).await?))
}

pub(super) async fn reset_learned(Extension(tenant): CallersTenant) -> Done {
    edit(&tenant, Edit::ResetLearning).await
}

pub(super) async fn aliases(Extension(tenant): CallersTenant) -> Answer<Vec<Alias>> {
    Ok(Json(tenant.read(read::Aliases).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewAlias {
    #[schema(value_type = Vec<String>, min_items = 2, max_items = 2)]
    words: [Name; 2],
    #[serde(default)]
    #[schema(value_type = String)]
    scope: Name,
    weight: Option<f32>,
}

pub(super) async fn set_alias(
    Extension(tenant): CallersTenant,
    Json(NewAlias { words, scope, weight }): Json<NewAlias>,
) -> Done {
    edit(
        &tenant,
        Edit::Alias(filled!(Alias { scope, words, weight: weight.unwrap_or(1.0), manual: true })),
    )
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Pair {
    #[param(value_type = String)]
    word: Name,
    #[param(value_type = String)]
    other: Name,
    #[serde(default)]
    #[param(value_type = String)]
    scope: Name,
}

pub(super) async fn remove_alias(
    Extension(tenant): CallersTenant,
    Query(Pair { word, other, scope }): Query<Pair>,
) -> Done {
    edit(&tenant, Edit::RemoveAlias(filled!(Alias { scope, words: [word, other] }))).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct InScope {
    #[serde(default)]
    #[param(value_type = String)]
    scope: Name,
}

pub(super) async fn working_memory(
    Extension(tenant): CallersTenant,
    Query(InScope { scope }): Query<InScope>,
) -> Answer<Vec<SlotView>> {
    Ok(Json(tenant.read(read::WorkingMemory { scope }).await?))
}

pub(super) async fn hold_in_mind(
    Extension(tenant): CallersTenant,
    method: Method,
    Path(id): Path<String>,
) -> Done {
    tenant
        .change(change::HoldInMind { id: memory_id(&id)?, pinned: method == Method::PUT })
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
