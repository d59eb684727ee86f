//! The page behind a notification's feedback link. Opening it changes nothing, since chat programs
//! fetch every link that they show.

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Form};
use deja_model::{Feedback, Input, MemoryId, Name, Reference, filled};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::Deserialize;
use serde_json::json;

use super::CallersTenant;
use super::problem::Problem;
use deja_service::access::Caller;
use deja_service::protocol::read;

const PAGE: &str = include_str!("feedback_page.html");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

#[derive(Deserialize)]
pub(super) struct Link {
    about: Name,
    source: Option<Name>,
    #[serde(default)]
    scope: Name,
    /// The precedent that the notification showed.
    memory: Option<MemoryId>,
}

#[derive(Deserialize)]
pub(super) struct Filled {
    #[serde(default)]
    verdict: String,
    #[serde(default)]
    note: String,
}

fn page(values: serde_json::Value) -> Result<Response, Problem> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    let html = environment
        .render_str(PAGE, Serde(values))
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(html)).into_response())
}

pub(super) async fn show(
    Extension(tenant): CallersTenant,
    Query(link): Query<Link>,
) -> Result<Response, Problem> {
    let about = tenant
        .read(read::Why { reference: Reference { source: link.source, id: link.about } })
        .await?
        .memory;
    let precedent = match link.memory {
        Some(id) => tenant.read(read::Memory { id }).await.ok(),
        None => None,
    };
    page(json!({"about": about, "precedent": precedent}))
}

pub(super) async fn submit(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    Query(link): Query<Link>,
    Form(filled): Form<Filled>,
) -> Result<Response, Problem> {
    let named = |verdict: &str| {
        link.memory.filter(|_| filled.verdict == verdict).map(Reference::from).into_iter().collect()
    };
    let (helped, misled) = (named("helped"), named("misled"));
    let about = Some(Reference { source: link.source, id: link.about });
    let mut input =
        Input::feedback(filled!(Feedback { about, helped, misled, note: Some(filled.note) }));
    (input.source, input.scope) = ("/feedback".into(), link.scope);
    super::inputs::take_one(&tenant, &caller, Ok(input)).await?;
    page(json!({"is_done": true}))
}
