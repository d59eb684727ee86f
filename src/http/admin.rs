//! The routes that take the memory away, or a copy of it, and the log of who did.

use std::io::{self, BufWriter};

use axum::body::Body;
use axum::extract::Query;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use deja_memory::Selection;
use deja_model::{Filter, Name};
use deja_store::Snapshot;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc};
use utoipa::{IntoParams, ToSchema};

use super::CallersTenant;
use super::problem::Problem;
use crate::ServiceError;
use crate::node::Tenant;
use deja_service::access::{AuditEntry, Caller, Right};
use deja_service::protocol::change;

const PIECE_BYTES: usize = 256 << 10;
/// Each copy that is being read holds the WAL's records in RAM, and old files on disk.
static COPIES: Semaphore = Semaphore::const_new(4);

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Forgetting {
    #[schema(value_type = Option<String>)]
    scope: Option<Name>,
    filter: Filter,
    /// Must be said when nothing else is.
    everything: bool,
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Forgotten {
    memories: usize,
}

pub(super) async fn forget(
    Extension(tenant): CallersTenant,
    Json(asked): Json<Forgetting>,
) -> Result<Json<Forgotten>, Problem> {
    let Forgetting { scope, filter, everything, dry_run } = asked;
    if everything != (scope.is_none() && filter == Filter::default()) {
        return Err(Problem::bad_input(
            "say what to forget: a \"scope\", a \"filter\" or both, or else \"everything\": true"
                .to_owned(),
        ));
    }
    let forget = change::Forget { selection: Selection { scope, filter }, is_dry: dry_run };
    Ok(Json(Forgotten { memories: tenant.change(forget).await? }))
}

pub(super) async fn backup(Extension(tenant): CallersTenant) -> Result<Response, Problem> {
    copy(&tenant, "application/octet-stream", |snapshot, out| snapshot.write_backup(out)).await
}

pub(super) async fn export(Extension(tenant): CallersTenant) -> Result<Response, Problem> {
    copy(&tenant, "application/jsonl", deja_memory::export).await
}

/// Hands what is written to a response's body.
struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl io::Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(bytes.to_vec()))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn copy(
    tenant: &Tenant,
    content_type: &'static str,
    write: fn(&Snapshot, BufWriter<Pipe>) -> io::Result<()>,
) -> Result<Response, Problem> {
    let permit = COPIES.try_acquire().map_err(|_| ServiceError::Overloaded)?;
    let (snapshot, (sender, mut pieces)) = (tenant.snapshot().await?, mpsc::channel(4));
    tokio::task::spawn_blocking(move || {
        let written = write(&snapshot, BufWriter::with_capacity(PIECE_BYTES, Pipe(sender.clone())));
        // Before the body ends, since its reader may close the store then.
        drop((snapshot, permit));
        if let Err(error) = written {
            tracing::warn!(%error, "a backup or an export was not finished");
            drop(sender.blocking_send(Err(error)));
        }
    });
    let pieces = futures_util::stream::poll_fn(move |context| pieces.poll_recv(context)).fuse();
    Ok(([(header::CONTENT_TYPE, content_type)], Body::from_stream(pieces)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct AuditQuery {
    limit: Option<usize>,
    #[serde(default)]
    changes: bool,
}

pub(super) async fn audit(
    Extension(tenant): CallersTenant,
    Query(query): Query<AuditQuery>,
) -> Result<Json<Vec<AuditEntry>>, Problem> {
    let entries = tokio::task::spawn_blocking(move || {
        tenant.audit.latest(query.limit.unwrap_or(100), query.changes)
    });
    Ok(Json(entries.await.map_err(|crash| ServiceError::Unavailable(crash.to_string()))?))
}

pub(super) async fn rights(Extension(caller): Extension<Caller>) -> Json<Vec<Right>> {
    let all = [Right::Ingest, Right::Read, Right::Review, Right::Admin];
    Json(all.into_iter().filter(|&right| caller.may(right)).collect())
}
