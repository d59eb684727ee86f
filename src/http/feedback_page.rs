//! The page behind a notification's feedback link. Opening it changes nothing, since chat programs
//! fetch every link that they show.

use axum::Form;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use deja_model::{Feedback, Input, MemoryId, Name, Outcome, Reference};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::Deserialize;
use serde_json::json;

use super::problem::Problem;
use crate::Service;

const PAGE: &str = include_str!("feedback_page.html");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

#[derive(Deserialize)]
pub(super) struct Link {
    about: Name,
    source: Option<Name>,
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
    State(service): State<Service>,
    Query(link): Query<Link>,
) -> Result<Response, Problem> {
    service.check_running()?;
    let about = service.why(Reference { source: link.source, id: link.about }).await?.memory;
    let precedent = match link.memory {
        Some(id) => service.memory(id).await.ok(),
        None => None,
    };
    page(json!({"about": about, "precedent": precedent}))
}

pub(super) async fn submit(
    State(service): State<Service>,
    Query(link): Query<Link>,
    Form(filled): Form<Filled>,
) -> Result<Response, Problem> {
    let named = |verdict: &str| {
        link.memory.filter(|_| filled.verdict == verdict).map(Reference::from).into_iter().collect()
    };
    let (helped, misled) = (named("helped"), named("misled"));
    let about = Some(Reference { source: link.source, id: link.about });
    let mut input = Input::feedback(Feedback { about, helped, misled, note: Some(filled.note) });
    input.source = "/feedback".into();
    match service.try_observe(deja_memory::Batch::new(vec![input])).await?.outcomes.remove(0) {
        Outcome::Refused(detail) => Err(Problem::bad_input(detail)),
        _ => page(json!({"is_done": true})),
    }
}
