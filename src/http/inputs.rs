//! The routes that take input.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use deja_bus::format::{Decoder, Record, Trust, read_typed};
use deja_memory::Batch;
use deja_model::limits::INPUT_BYTES;
use deja_model::{Decision, Outcome};
use serde::Serialize;

use super::body::Limited;
use super::problem::{Problem, Refusal};
use crate::Service;

const BATCH_BYTES: usize = 16 << 20;
const BATCH_INPUTS: usize = 50_000;
/// A larger body is parsed off the threads that serve the other requests.
const INLINE_BYTES: usize = 64 << 10;

#[derive(Serialize)]
struct Answer {
    decisions: Vec<Decision>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    refused: Vec<Refusal>,
}

/// The inputs of a body, the index of each, and the items that could not be read.
fn read_batch(bytes: &[u8]) -> Result<(Batch, Vec<usize>, Vec<Refusal>), Problem> {
    let Some(records) = Decoder::read_up_to(BATCH_INPUTS, "/v1/events", Trust::Trusted, bytes)
    else {
        let detail = format!("the batch has more than {BATCH_INPUTS} inputs; send it in parts");
        return Err(Problem::new(axum::http::StatusCode::PAYLOAD_TOO_LARGE, detail));
    };
    let (mut inputs, mut indexes, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for Record { item: index, input, .. } in records {
        match input {
            Ok(input) => {
                inputs.push(input);
                indexes.push(index);
            }
            Err(detail) => refused.push(Refusal { index, detail }),
        }
    }
    Ok((Batch::new(inputs), indexes, refused))
}

pub(super) async fn events(
    State(service): State<Service>,
    body: Limited<BATCH_BYTES>,
) -> Result<Json<impl Serialize>, Problem> {
    if body.bytes.trim_ascii().is_empty() {
        return Err(Problem::bad_input(
            "the body is empty; send one input, a JSON array of them, or JSON Lines".to_owned(),
        ));
    }
    let (batch, indexes, mut refused) = match body.bytes.len() {
        ..INLINE_BYTES => read_batch(&body.bytes),
        _ => tokio::task::spawn_blocking(move || read_batch(&body.bytes))
            .await
            .map_err(|error| Problem::bad_input(error.to_string()))?,
    }?;
    let (items, mut decisions) = (indexes.len() + refused.len(), Vec::with_capacity(indexes.len()));
    for (index, outcome) in indexes.into_iter().zip(service.try_observe(batch).await?.outcomes) {
        match outcome {
            Outcome::Decided(decision) => decisions.push(decision),
            Outcome::Accepted(_) => {}
            Outcome::Refused(detail) => refused.push(Refusal { index, detail }),
        }
    }
    count(items, refused.len());
    refused.sort_by_key(|refusal| refusal.index);
    match refused.first().filter(|_| refused.len() == items) {
        Some(Refusal { index, detail }) => {
            let problem = Problem::bad_input(format!("item {index}: {detail}"));
            Err(Problem { refused, ..problem })
        }
        None => Ok(Json(Answer { decisions, refused })),
    }
}

pub(super) async fn recall(
    State(service): State<Service>,
    body: Limited<INPUT_BYTES>,
) -> Result<Response, Problem> {
    take_one(&service, "/v1/recall", "deja.query", &body.bytes).await
}

pub(super) async fn feedback(
    State(service): State<Service>,
    body: Limited<INPUT_BYTES>,
) -> Result<Response, Problem> {
    take_one(&service, "/v1/feedback", "deja.feedback", &body.bytes).await
}

async fn take_one(
    service: &Service,
    route: &str,
    type_name: &str,
    bytes: &[u8],
) -> Result<Response, Problem> {
    let outcome = match read_typed(route, type_name, bytes) {
        Ok(input) => service.try_observe(Batch::new(vec![input])).await?.outcomes.remove(0),
        Err(detail) => Outcome::Refused(detail),
    };
    count(1, matches!(outcome, Outcome::Refused(_)).into());
    match outcome {
        Outcome::Decided(decision) => Ok(Json(decision).into_response()),
        Outcome::Accepted(receipt) => Ok(Json(receipt).into_response()),
        Outcome::Refused(detail) => Err(Problem::bad_input(detail)),
    }
}

fn count(items: usize, refused: usize) {
    metrics::counter!("deja_inputs_total", "via" => "http").increment((items - refused) as u64);
    metrics::counter!("deja_refused_total", "via" => "http").increment(refused as u64);
}
