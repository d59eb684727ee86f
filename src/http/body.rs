//! Reads request bodies within a size, a time, and a cap on all that a tenant has in hand at once.

use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::ServiceError;
use crate::node::Tenant;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// For each further piece of it.
const PIECE_TIMEOUT: Duration = Duration::from_secs(10);

/// A small body may be a critical alert, and so has room in reserve when large ones have taken the rest.
const SMALL_BYTES: u64 = 64 << 10;
static RESERVED_ROOM: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Semaphore::new(4 << 20).into());

/// A body of at most `LIMIT` bytes, before unpacking and after.
pub(super) struct Limited<const LIMIT: usize> {
    pub(super) bytes: Vec<u8>,
    room: Arc<Semaphore>,
    taken: Option<OwnedSemaphorePermit>,
}

impl<const LIMIT: usize> Limited<LIMIT> {
    fn empty(room: &Arc<Semaphore>) -> Self {
        Self { bytes: Vec::new(), room: Arc::clone(room), taken: None }
    }

    fn too_large() -> Problem {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than {LIMIT} bytes, this route's limit"),
        )
    }

    fn extend(&mut self, piece: &[u8]) -> Result<(), Problem> {
        if self.bytes.len() + piece.len() > LIMIT {
            return Err(Self::too_large());
        }
        let more = Arc::clone(&self.room)
            .try_acquire_many_owned(piece.len() as u32)
            .map_err(|_| ServiceError::Overloaded)?;
        match &mut self.taken {
            Some(taken) => taken.merge(more),
            None => self.taken = Some(more),
        }
        self.bytes.extend_from_slice(piece);
        Ok(())
    }

    /// Reads it from a sender whom nothing has vouched for yet, within `room`.
    pub(super) async fn read(request: Request, room: &Arc<Semaphore>) -> Result<Self, Problem> {
        if request.body().size_hint().lower() > LIMIT as u64 {
            return Err(Self::too_large());
        }
        let is_gzipped = match request
            .headers()
            .get(header::CONTENT_ENCODING)
            .map(|encoding| encoding.as_bytes().to_ascii_lowercase())
            .as_deref()
        {
            None | Some(b"identity") => false,
            Some(b"gzip" | b"x-gzip") => true,
            Some(_) => {
                return Err(Problem::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    "the only Content-Encoding that deja reads is gzip",
                ));
            }
        };
        let slow = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!(
                    "a body has {} s to arrive, with no pause of {} s",
                    READ_TIMEOUT.as_secs(),
                    PIECE_TIMEOUT.as_secs()
                ),
            )
        };
        let (mut pieces, mut body) = (request.into_body().into_data_stream(), Self::empty(room));
        let deadline = tokio::time::Instant::now() + READ_TIMEOUT;
        while let Some(piece) = tokio::time::timeout_at(
            deadline.min(tokio::time::Instant::now() + PIECE_TIMEOUT),
            pieces.next(),
        )
        .await
        .map_err(slow)?
        {
            body.extend(
                &piece.map_err(|error| {
                    Problem::bad_input(format!("cannot read the body: {error}"))
                })?,
            )?;
        }
        if is_gzipped || deja_bus::format::is_gzip(&body.bytes) {
            return tokio::task::spawn_blocking(move || body.unpacked())
                .await
                .map_err(|crash| Problem::bad_input(crash.to_string()))?;
        }
        Ok(body)
    }

    fn unpacked(self) -> Result<Self, Problem> {
        let (mut packed, mut body, mut piece) = (
            flate2::bufread::MultiGzDecoder::new(&self.bytes[..]),
            Self::empty(&self.room),
            vec![0; 64 << 10],
        );
        while let len @ 1.. = packed
            .read(&mut piece)
            .map_err(|error| Problem::bad_input(format!("the body is not sound gzip: {error}")))?
        {
            body.extend(&piece[..len])?;
        }
        Ok(body)
    }
}

impl<const LIMIT: usize, S: Sync> FromRequest<S> for Limited<LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let tenant = request.extensions().get::<Arc<Tenant>>().expect("the guard names the tenant");
        let is_small = request.body().size_hint().upper().is_some_and(|size| size <= SMALL_BYTES);
        let is_full = (tenant.body_room.available_permits() as u64) < SMALL_BYTES;
        let room = Arc::clone(if is_small && is_full { &RESERVED_ROOM } else { &tenant.body_room });
        Self::read(request, &room).await
    }
}
