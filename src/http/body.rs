//! Reads request bodies within a size, a time, and a cap on all that are being read at once.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::ServiceError;

const ALL_BODIES_BYTES: usize = 128 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

static ROOM: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(ALL_BODIES_BYTES)));

/// A body of at most `LIMIT` bytes.
pub(super) struct Limited<const LIMIT: usize> {
    pub(super) bytes: Vec<u8>,
    _room: Vec<OwnedSemaphorePermit>,
}

impl<const LIMIT: usize, S: Sync> FromRequest<S> for Limited<LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_large = || {
            Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than {LIMIT} bytes, this route's limit"),
            )
        };
        if request.body().size_hint().lower() > LIMIT as u64 {
            return Err(too_large());
        }
        if request.headers().get("content-encoding").is_some_and(|encoding| encoding != "identity")
        {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send the body without a Content-Encoding",
            ));
        }
        let (mut chunks, mut body) =
            (request.into_body().into_data_stream(), Self { bytes: Vec::new(), _room: Vec::new() });
        let read = async {
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| {
                    Problem::bad_input(format!("cannot read the body: {error}"))
                })?;
                if body.bytes.len() + chunk.len() > LIMIT {
                    return Err(too_large());
                }
                let room = Arc::clone(&ROOM)
                    .try_acquire_many_owned(chunk.len() as u32)
                    .map_err(|_| ServiceError::Overloaded)?;
                match body._room.first_mut() {
                    Some(held) => held.merge(room),
                    None => body._room.push(room),
                }
                body.bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        let slow = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took more than {} s to arrive", READ_TIMEOUT.as_secs()),
            )
        };
        tokio::time::timeout(READ_TIMEOUT, read).await.map_err(slow)??;
        Ok(body)
    }
}
