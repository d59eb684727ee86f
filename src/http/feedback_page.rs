//! The page behind a notification's feedback link. Opening it changes nothing, since chat programs
//! fetch every link that they show.

use axum::extract::{Query, Request};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Form};
use deja_model::{
    Feedback, IncidentId, Input, MemoryId, MemoryView, Name, Reference, SeenOn, filled,
};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::Deserialize;
use serde_json::json;

use super::CallersTenant;
use super::problem::{Detail, Problem};
use crate::ServiceError;
use crate::node::Tenant;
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
    #[serde(default)]
    subject: Name,
    /// The event's memory. Its id alone may have been used again, in another scope too.
    of: Option<MemoryId>,
    incident: Option<IncidentId>,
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

impl Link {
    /// The event's memory, and the most exact name that still leads to it.
    async fn resolve(&self, tenant: &Tenant) -> Result<(MemoryView, Reference), Problem> {
        let event = Reference { source: self.source.clone(), id: self.about.clone() };
        for reference in [event].into_iter().chain(self.of.map(Reference::from)) {
            let why = match tenant.read(read::Why { reference: reference.clone() }).await {
                Err(ServiceError::NotFound(_)) => continue,
                why => why?,
            };
            let is_meant = |it: &MemoryView| {
                it.scope == self.scope
                    && self.of.is_none_or(|of| of == it.id || reference == of.into())
            };
            if let Some(memory) = why.memory.filter(is_meant) {
                return Ok((memory, reference));
            }
        }
        let detail = "this event has been forgotten, or the link is broken";
        Err(Problem::new(StatusCode::NOT_FOUND, detail))
    }
}

/// Rewrites any error of this page as a page.
pub(super) async fn answer_as_page(request: Request, next: Next) -> Response {
    let is_page = request.uri().path() == "/feedback";
    let mut response = next.run(request).await;
    if let Some(Detail(problem)) = response.extensions().get().filter(|_| is_page)
        && let Ok(page) = page(json!({"problem": problem}))
    {
        let (parts, body) = page.into_parts();
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response.headers_mut().extend(parts.headers);
        *response.body_mut() = body;
    }
    response
}

pub(super) async fn show(
    Extension(tenant): CallersTenant,
    Query(link): Query<Link>,
) -> Result<Response, Problem> {
    let (memory, _) = link.resolve(&tenant).await?;
    let is_its = |it: &&SeenOn| {
        link.source.as_ref() == Some(&it.source)
            && it.subject == link.subject
            && !it.text.is_empty()
    };
    let first = deja_model::headline(&memory.title, &memory.text);
    let about = memory.seen_on.iter().find(is_its).map_or(first, |it| &it.text);
    let precedent = match link.memory {
        Some(id) => tenant.read(read::Memory { id }).await.ok(),
        None => None,
    };
    page(json!({"about": about, "subject": link.subject, "precedent": precedent}))
}

pub(super) async fn submit(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    Query(link): Query<Link>,
    Form(filled): Form<Filled>,
) -> Result<Response, Problem> {
    let named = |verdict: &str| -> Vec<Reference> {
        link.memory.filter(|_| filled.verdict == verdict).map(Reference::from).into_iter().collect()
    };
    let (helped, misled) = (named("helped"), named("misled"));
    let has_fix = !helped.is_empty() || !filled.note.trim().is_empty();
    if !has_fix && misled.is_empty() {
        return Err(Problem::bad_input(
            "the form is empty; go back and say what helped".to_owned(),
        ));
    }
    let (_, about) = link.resolve(&tenant).await?;
    let mut input = Input::feedback(filled!(Feedback {
        about: Some(about),
        incident: link.incident,
        helped,
        misled,
        note: Some(filled.note),
    }));
    (input.source, input.scope) = ("/feedback".into(), link.scope);
    super::inputs::take_one(&tenant, &caller, Ok(input)).await?;
    page(json!({"is_done": true, "has_fix": has_fix}))
}
