//! The routes that list memories, and that give them as text for a prompt.

use axum::extract::Query;
use axum::{Extension, Json};
use deja_memory::{Listing, Order, Selection};
use deja_model::{Filter, Gone, Kind, Name, Page, ScopeView, Severity, Timestamp, filled};
use serde::Deserialize;
use utoipa::IntoParams;

use super::CallersTenant;
use super::problem::Problem;
use deja_service::context::{Context, ContextRequest};
use deja_service::protocol::{change, read};

const USUAL_PAGE: usize = 50;
const MAX_PAGE: usize = 500;
const SCOPES_SHOWN: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    /// Only this scope; all when missing.
    #[param(value_type = Option<String>)]
    scope: Option<Name>,
    #[param(value_type = Option<String>)]
    source: Option<Name>,
    #[param(value_type = Option<String>)]
    subject: Option<Name>,
    /// An attribute, as `key=value`.
    attr: Option<String>,
    /// Last seen at or after this time.
    #[param(inline)]
    since: Option<Timestamp>,
    /// First seen at or before this time. A date stands for the end of that day.
    #[serde(default, deserialize_with = "deja_model::deserialize_until")]
    #[param(inline)]
    until: Option<Timestamp>,
    #[param(inline)]
    kind: Option<Kind>,
    /// Only drafts, and memories that an agent has proposed to forget.
    review: Option<bool>,
    pinned: Option<bool>,
    /// Only those that are at least this severe.
    #[param(inline)]
    severity: Option<Severity>,
    /// By when they were made, which it is when missing; by when they were last seen; or by severity.
    #[param(value_type = Option<String>, pattern = "^(newest|latest|severity)$")]
    order: Option<Order>,
    /// The `next` of the page before.
    after: Option<String>,
    /// 50 when missing.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

fn page_size(limit: Option<usize>) -> Result<usize, &'static str> {
    let limit = Some(limit.unwrap_or(USUAL_PAGE));
    limit.filter(|limit| (1..=MAX_PAGE).contains(limit)).ok_or("limit must be from 1 to 500")
}

impl Wanted {
    fn into_listing(self) -> Result<Listing, &'static str> {
        let Self {
            scope,
            source,
            subject,
            attr,
            since,
            until,
            kind,
            review,
            pinned,
            severity,
            order,
            after,
            limit,
        } = self;
        let attr = attr
            .as_deref()
            .map(|attr| attr.split_once('=').ok_or("write attr as key=value"))
            .transpose()?;
        let attrs =
            attr.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let place = |after: String| {
            Listing::place(&after).ok_or("after must be the \"next\" of the page before")
        };
        Ok(Listing {
            selection: Selection {
                scope,
                filter: filled!(Filter { source, subject, attrs, since, until }),
            },
            kind,
            to_review: review == Some(true),
            pinned: pinned == Some(true),
            severity,
            order: order.unwrap_or_default(),
            after: after.map(place).transpose()?,
            limit: page_size(limit)?,
        })
    }
}

pub(super) async fn memories(
    Extension(tenant): CallersTenant,
    Query(wanted): Query<Wanted>,
) -> Result<Json<Page>, Problem> {
    let listing = wanted.into_listing().map_err(|detail| Problem::bad_input(detail.to_owned()))?;
    Ok(Json(tenant.read(read::List { listing }).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ScopesWanted {
    /// The last name of the answer before. An answer has up to 1,000, in the order of their names.
    after: Option<String>,
}

pub(super) async fn scopes(
    Extension(tenant): CallersTenant,
    Query(ScopesWanted { after }): Query<ScopesWanted>,
) -> Result<Json<Vec<ScopeView>>, Problem> {
    Ok(Json(tenant.read(read::Scopes { after, limit: SCOPES_SHOWN }).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct HowMany {
    /// 50 when missing.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

pub(super) async fn forgotten(
    Extension(tenant): CallersTenant,
    Query(HowMany { limit }): Query<HowMany>,
) -> Result<Json<Vec<Gone>>, Problem> {
    let limit = page_size(limit).map_err(|detail| Problem::bad_input(detail.to_owned()))?;
    Ok(Json(tenant.read(read::Forgotten { limit }).await?))
}

pub(super) async fn context(
    Extension(tenant): CallersTenant,
    Json(request): Json<ContextRequest>,
) -> Result<Json<Context>, Problem> {
    Ok(Json(tenant.change(change::Context { request }).await?))
}
