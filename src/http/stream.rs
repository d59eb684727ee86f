//! Decisions as server-sent events. A client that connects again goes on where it was.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use axum::Extension;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use deja_brain::FeedPage;
use deja_model::Action;
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use tokio::sync::Semaphore;
use utoipa::IntoParams;

use super::CallersTenant;
use super::problem::Problem;
use crate::ServiceError;

static WATCHERS: Semaphore = Semaphore::const_new(64);
/// A stream ends after this long, so that its token is checked again.
const LIFETIME: Duration = Duration::from_secs(300);
/// Decisions are numbered afresh at every start, so an id names the start too.
static START: LazyLock<u32> = LazyLock::new(|| getrandom::u32().unwrap_or(0));

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Watching {
    /// Leave out decisions with a quieter action.
    #[param(inline)]
    least: Option<Action>,
    /// The id of the last event that was received, unless `Last-Event-ID` gives it.
    after: Option<String>,
}

fn event(kind: &'static str, next: u64) -> Event {
    Event::default().event(kind).id(format!("{:08x}-{next}", *START))
}

pub(super) async fn decisions(
    Extension(tenant): CallersTenant,
    headers: HeaderMap,
    Query(watching): Query<Watching>,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, Problem> {
    let service = tenant.local_service()?.clone();
    let permit = WATCHERS.try_acquire().map_err(|_| ServiceError::Overloaded)?;
    let (now, least) =
        (service.intake().feed().watch(), watching.least.unwrap_or(Action::Suppress));
    let last = headers
        .get("last-event-id")
        .and_then(|id| id.to_str().ok())
        .or(watching.after.as_deref())
        .filter(|id| !id.is_empty());
    let resumed = last
        .and_then(|id| id.strip_prefix(&format!("{:08x}-", *START))?.parse().ok())
        .filter(|&next| next <= now);
    let opening = match last.is_some() && resumed.is_none() {
        true => event("gap", now).data("{\"missed\":null}"),
        false => event("open", resumed.unwrap_or(now)).data("{}"),
    };

    let intake = service.intake().clone();
    let pages = stream::unfold(
        (resumed.unwrap_or(now), permit, service),
        move |(from, permit, service)| async move {
            let FeedPage { missed, decisions, next } =
                service.intake().feed().read(from, least).await;
            let gap = (missed > 0)
                .then(|| event("gap", from + missed).data(format!("{{\"missed\":{missed}}}")));
            let told = decisions
                .into_iter()
                .filter_map(|(number, told)| event("decision", number + 1).json_data(told).ok());
            Some((stream::iter(gap.into_iter().chain(told)), (next, permit, service)))
        },
    );
    let end = async move { drop(tokio::time::timeout(LIFETIME, intake.closed()).await) };
    Ok(Sse::new(stream::iter([opening]).chain(pages.flatten()).take_until(end).map(Ok))
        .keep_alive(KeepAlive::default()))
}
