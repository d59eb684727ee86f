//! The routes that take input.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use axum::extract::{Path, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use deja_bus::format::{
    Decoder, OtlpEncoding, Record, Trust, read_otlp, read_typed, structured_cloud_event,
};
use deja_model::limits::INPUT_BYTES;
use deja_model::{Decision, Input, Intent, Name, Outcome};
use serde::Serialize;
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::CallersTenant;
use super::body::Limited;
use super::guard::count_denial;
use super::problem::{Detail, Problem, Refusal};
use crate::node::{Node, Tenant};
use deja_service::access::{AuditEntry, Caller, Right};
use deja_service::service::INLINE_BYTES;

const BATCH_BYTES: usize = 16 << 20;
const BATCH_INPUTS: usize = 50_000;

/// What is parsed takes many times the room of its body, so only a few are parsed at once.
static PARSERS: Semaphore = Semaphore::const_new(2);
/// Anyone can send a body to a webhook, so those must not take a tenant's room before they are verified.
static UNVERIFIED_ROOM: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(BATCH_BYTES)));

/// What became of a batch.
#[derive(Default, Serialize, ToSchema)]
pub(super) struct Answer {
    decisions: Vec<Decision>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    refused: Vec<Refusal>,
}

/// Each input with its index in the body, or why that item is refused.
type Items = Vec<(usize, Result<Input, String>)>;

fn too_many() -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the batch has more than {BATCH_INPUTS} inputs; send it in parts"),
    )
}

/// Reads a body's items and takes them in. The body's room is held until they are decided.
async fn take_batch<const LIMIT: usize>(
    tenant: &Tenant,
    caller: Option<&Caller>,
    body: Limited<LIMIT>,
    read: impl FnOnce(&[u8]) -> Result<Items, Problem> + Send + 'static,
) -> Result<(Answer, usize), Problem> {
    // A small body is read even when deja is busy, since there is room in reserve if it is critical.
    if body.bytes.len() >= INLINE_BYTES {
        tenant.check_room()?;
    }
    let may_read = caller.is_some_and(|caller| caller.may(Right::Read));
    let (items, _body) = match body.bytes.len() {
        ..INLINE_BYTES => (read(&body.bytes)?, body),
        _ => {
            let parser = PARSERS.acquire().await;
            tenant.check_room()?;
            let parsed = tokio::task::spawn_blocking(move || {
                read(&body.bytes).map(|items| (items, body)).inspect(|_| drop(parser))
            });
            parsed.await.map_err(|crash| Problem::bad_input(crash.to_string()))??
        }
    };
    let (total, mut answer) = (items.len(), Answer::default());
    let (mut inputs, mut indexes) = (Vec::with_capacity(total), Vec::with_capacity(total));
    for (index, item) in items {
        match item {
            Ok(input) if !may_read && matches!(input.intent, Intent::Query(_)) => {
                answer.refused.push(Refusal {
                    index,
                    detail: "a query needs a token with the right read".to_owned(),
                })
            }
            Ok(mut input) => {
                caller.inspect(|caller| caller.sign(&mut input));
                inputs.push(input);
                indexes.push(index);
            }
            Err(detail) => answer.refused.push(Refusal { index, detail }),
        }
    }
    count_unread(answer.refused.len());
    answer.decisions.reserve(inputs.len());
    for (index, outcome) in indexes.into_iter().zip(tenant.observe(inputs).await?) {
        match outcome {
            Outcome::Decided(mut decision) => {
                if !may_read {
                    decision.hide_memories();
                }
                answer.decisions.push(decision);
            }
            Outcome::Accepted(_) => {}
            Outcome::Refused(detail) => answer.refused.push(Refusal { index, detail }),
        }
    }
    answer.refused.sort_by_key(|refusal| refusal.index);
    Ok((answer, total))
}

async fn take_events<const LIMIT: usize>(
    tenant: &Tenant,
    caller: Option<&Caller>,
    decoder: Decoder,
    body: Limited<LIMIT>,
) -> Result<Json<Answer>, Problem> {
    if body.bytes.trim_ascii().is_empty() {
        return Err(Problem::bad_input(
            "the body is empty; send one input, a JSON array of them, or JSON Lines".to_owned(),
        ));
    }
    let read = |bytes: &[u8]| {
        let records = decoder.read_up_to(BATCH_INPUTS, bytes).ok_or_else(too_many)?;
        Ok(records.into_iter().map(|Record { item, input, .. }| (item, input)).collect())
    };
    let (answer, total) = take_batch(tenant, caller, body, read).await?;
    match answer.refused.first().filter(|_| answer.refused.len() == total) {
        Some(Refusal { index, detail }) => {
            let (problem, detail) =
                (Problem::bad_input(detail.clone()), format!("item {index}: {detail}"));
            Err(Problem { detail, refused: answer.refused, ..problem })
        }
        None => Ok(Json(answer)),
    }
}

pub(super) async fn events(
    Extension(node): Extension<Arc<Node>>,
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    mut body: Limited<BATCH_BYTES>,
) -> Result<Json<Answer>, Problem> {
    if let Some(event) = structured_cloud_event(
        headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())),
        &body.bytes,
    ) {
        body.bytes = event;
    }
    take_events(
        &tenant,
        Some(&caller),
        Decoder::new("/v1/events", Trust::Trusted, &node.formats),
        body,
    )
    .await
}

/// Input that is signed instead of carrying a token. It is another tool's, and so not trusted.
pub(super) async fn webhook(
    Extension(node): Extension<Arc<Node>>,
    Path(name): Path<Name>,
    request: Request,
) -> Result<Json<Answer>, Problem> {
    let missing =
        || Problem::new(StatusCode::NOT_FOUND, "the settings have no [webhooks.NAME] of this name");
    let webhook = node.gate.webhooks.get(&name).ok_or_else(missing)?;
    let (tenant, headers) =
        (node.tenants.get(&webhook.tenant).ok_or_else(missing)?, request.headers().clone());
    let unsigned = |detail: String| {
        count_denial();
        Problem::new(StatusCode::UNAUTHORIZED, detail)
    };
    webhook.signature(&headers).map_err(unsigned)?;
    let body = Limited::<INPUT_BYTES>::read(request, &UNVERIFIED_ROOM).await?;
    webhook.verify(&headers, &body.bytes).map_err(unsigned)?;

    let answer = match webhook.is_slack() {
        true => super::incidents::press(tenant, &body.bytes).await.map(|()| Json::default()),
        false => {
            take_events(tenant, None, Decoder::new(&name, Trust::Untrusted, &node.formats), body)
                .await
        }
    };
    let status = answer.as_ref().map_or_else(|problem| problem.status, |_| StatusCode::OK).as_u16();
    tenant
        .audit
        .record(
            AuditEntry {
                time: SystemTime::now().into(),
                did: format!("POST /v1/webhooks/{name}"),
                who: name,
                status,
            },
            false,
        )
        .await;
    answer
}

fn otlp_encoding(headers: &HeaderMap) -> OtlpEncoding {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    OtlpEncoding::of(content_type.unwrap_or_default())
}

/// Rewrites any error of OTLP's route as the `Status` that its exporters expect.
pub(super) async fn answer_as_otlp(request: Request, next: Next) -> Response {
    let encoding = (request.uri().path() == "/v1/logs").then(|| otlp_encoding(request.headers()));
    let mut response = next.run(request).await;
    if let (Some(encoding), Some(Detail(detail))) = (encoding, response.extensions_mut().remove()) {
        *response.body_mut() = encoding.failure(detail).into();
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(encoding.content_type()));
    }
    response
}

/// OTLP's export of logs, answered as its exporters expect.
pub(super) async fn logs(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Limited<BATCH_BYTES>,
) -> Result<Response, Problem> {
    let encoding = otlp_encoding(&headers);
    let read = move |bytes: &[u8]| match read_otlp(encoding, bytes).map_err(Problem::bad_input)? {
        events if events.len() > BATCH_INPUTS => Err(too_many()),
        events => Ok(events.into_iter().map(Ok).enumerate().collect()),
    };
    let (Answer { refused, .. }, _) = take_batch(&tenant, Some(&caller), body, read).await?;
    let reason = refused
        .first()
        .map(|Refusal { index, detail }| format!("record {index}: {detail}"))
        .unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, encoding.content_type())], encoding.answer(refused.len(), reason))
        .into_response())
}

pub(super) async fn recall(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    body: Limited<INPUT_BYTES>,
) -> Result<Response, Problem> {
    take_one(&tenant, &caller, read_typed("/v1/recall", "deja.query", &body.bytes)).await
}

pub(super) async fn feedback(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    body: Limited<INPUT_BYTES>,
) -> Result<Response, Problem> {
    take_one(&tenant, &caller, read_typed("/v1/feedback", "deja.feedback", &body.bytes)).await
}

pub(super) async fn take_one(
    tenant: &Tenant,
    caller: &Caller,
    input: Result<Input, String>,
) -> Result<Response, Problem> {
    let outcome = match input {
        Ok(mut input) => {
            caller.sign(&mut input);
            tenant.observe(vec![input]).await?.remove(0)
        }
        Err(detail) => {
            count_unread(1);
            Outcome::Refused(detail)
        }
    };
    match outcome {
        Outcome::Decided(decision) => Ok(Json(decision).into_response()),
        Outcome::Accepted(receipt) => Ok(Json(receipt).into_response()),
        Outcome::Refused(detail) => Err(Problem::bad_input(detail)),
    }
}

/// What does reach the tenant is counted there.
fn count_unread(items: usize) {
    metrics::counter!("deja_refused_total", "via" => "http").increment(items as u64);
}
