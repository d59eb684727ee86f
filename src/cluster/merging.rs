//! One response from those of several partitions.

use axum::body::Body;
use axum::http::{Response, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::log::Returned;
use crate::http::{Reach, merge_pages, merge_scopes};

pub(super) fn respond(
    reach: Reach,
    uri: &Uri,
    mut answers: Vec<Returned>,
) -> anyhow::Result<Response<Body>> {
    answers.sort_by_key(|answer| (answer.status >= 400) == (reach == Reach::Any));
    let first = &answers[0];
    let body = match (reach, first.status) {
        (Reach::All, 200) => {
            let mut total = Value::Null;
            bodies(&answers)?.into_iter().for_each(|more| add(&mut total, more));
            serde_json::to_vec(&total)?
        }
        (Reach::Pages, 200) => serde_json::to_vec(&merge_pages(uri, bodies(&answers)?)?)?,
        (Reach::Names, 200) => serde_json::to_vec(&merge_scopes(bodies(&answers)?))?,
        _ => BASE64_STANDARD.decode(&first.body)?,
    };
    let response = first
        .headers
        .iter()
        .fold(Response::builder().status(first.status), |response, (name, value)| {
            response.header(name, value)
        });
    Ok(response.body(body.into())?)
}

fn bodies<T: DeserializeOwned>(answers: &[Returned]) -> anyhow::Result<Vec<T>> {
    answers
        .iter()
        .map(|answer| Ok(serde_json::from_slice(&BASE64_STANDARD.decode(&answer.body)?)?))
        .collect()
}

/// Counts are added and lists joined. Of anything else the first stands.
fn add(total: &mut Value, more: Value) {
    match (total, more) {
        (Value::Array(total), Value::Array(more)) => total.extend(more),
        (Value::Object(total), Value::Object(more)) => more
            .into_iter()
            .for_each(|(key, more)| add(total.entry(key).or_insert(Value::Null), more)),
        (total @ Value::Null, more) => *total = more,
        (total, more) => {
            if let Some((a, b)) = total.as_u64().zip(more.as_u64()) {
                *total = (a + b).into();
            }
        }
    }
}
