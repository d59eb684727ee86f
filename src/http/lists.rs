//! The routes that list memories, and that give them as text for a prompt.

use axum::extract::Query;
use axum::{Extension, Json};
use deja_memory::{Listing, Selection};
use deja_model::{Change, Filter, Kind, MemoryId, Name, Page, ScopeView, Timestamp, filled};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::CallersTenant;
use super::problem::Problem;
use deja_service::context::{Context, ContextRequest};
use deja_service::protocol::{change, read};

const USUAL_PAGE: usize = 50;
const MAX_PAGE: usize = 500;
const FORGOTTEN_SHOWN: usize = 50;
const SCOPES_SHOWN: usize = 1000;

#[derive(Deserialize, ToSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// By when they were made.
    Newest,
    /// By when they were last seen.
    Latest,
}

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
    /// `newest` when missing.
    #[param(inline)]
    order: Option<Order>,
    /// The `next` of the page before.
    after: Option<String>,
    /// 50 when missing.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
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
            is_by_activity: order == Some(Order::Latest),
            after: after.map(place).transpose()?,
            limit: Some(limit.unwrap_or(USUAL_PAGE))
                .filter(|limit| (1..=MAX_PAGE).contains(limit))
                .ok_or("limit must be from 1 to 500")?,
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

/// A memory that is gone. Nothing of its text is left.
#[derive(Serialize, ToSchema)]
pub(super) struct Gone {
    memory: MemoryId,
    time: Timestamp,
    change: Change,
    /// The same in words.
    why: String,
}

pub(super) async fn forgotten(
    Extension(tenant): CallersTenant,
) -> Result<Json<Vec<Gone>>, Problem> {
    let ends = tenant.read(read::Forgotten { limit: FORGOTTEN_SHOWN }).await?;
    Ok(Json(
        ends.into_iter()
            .map(|(memory, end)| Gone {
                memory,
                time: end.time,
                change: end.change,
                why: end.change.to_string(),
            })
            .collect(),
    ))
}

pub(super) async fn context(
    Extension(tenant): CallersTenant,
    Json(request): Json<ContextRequest>,
) -> Result<Json<Context>, Problem> {
    Ok(Json(tenant.change(change::Context { request }).await?))
}
