//! Every guarded route, with the right that it needs and whose answer it is in a cluster.

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::{activity, admin, feedback_page, inputs, memories, probes};
use crate::access::Right::{self, Admin, Ingest, Read, Review};

/// Who answers a request when the memory is spread over partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The worker that was asked. Its handler is given the tenant, not a service.
    Door,
    /// The partition that gave out the id in the path.
    Id,
    /// The partition of the `scope` in the query or the body.
    Scope,
    /// Whichever partition knows.
    Any,
    /// All partitions, with their answers added up.
    All,
    /// None: a cluster does not have this route.
    Alone,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Policy {
    pub(super) right: Right,
    pub(super) reach: Reach,
}

pub(super) struct Route {
    pub(super) path: &'static str,
    pub(super) policy: Policy,
    pub(super) handler: MethodRouter,
}

fn route<T: 'static>(
    method: Method,
    path: &'static str,
    right: Right,
    reach: Reach,
    handler: impl Handler<T, ()>,
) -> Route {
    let filter = MethodFilter::try_from(method).expect("the routes use the usual methods");
    Route { path, policy: Policy { right, reach }, handler: on(filter, handler) }
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<Route> {
    use Reach::{All, Alone, Any, Door, Id, Scope};
    const GET: Method = Method::GET;
    const PUT: Method = Method::PUT;
    const POST: Method = Method::POST;
    const DELETE: Method = Method::DELETE;
    vec![
        route(POST,   "/v1/events",              Ingest, Door,  inputs::events),
        route(POST,   "/v1/logs",                Ingest, Door,  inputs::logs),
        route(POST,   "/v1/feedback",            Ingest, Door,  inputs::feedback),
        route(POST,   "/v1/recall",              Read,   Door,  inputs::recall),
        route(GET,    "/v1/memories/{id}",       Read,   Id,    memories::show),
        route(DELETE, "/v1/memories/{id}",       Admin,  Id,    memories::delete),
        route(PUT,    "/v1/memories/{id}/pin",   Review, Id,    memories::pin),
        route(DELETE, "/v1/memories/{id}/pin",   Review, Id,    memories::pin),
        route(PUT,    "/v1/memories/{id}/mute",  Review, Id,    memories::mute),
        route(DELETE, "/v1/memories/{id}/mute",  Review, Id,    memories::unmute),
        route(GET,    "/v1/media/{sha256}",      Read,   Any,   memories::media),
        route(GET,    "/v1/why",                 Read,   Any,   memories::why),
        route(GET,    "/v1/status",              Read,   All,   memories::status),
        route(GET,    "/v1/learned",             Read,   Scope, memories::learned),
        route(DELETE, "/v1/learned",             Admin,  All,   memories::reset_learned),
        route(GET,    "/v1/lexicon",             Read,   All,   memories::aliases),
        route(PUT,    "/v1/lexicon",             Review, Scope, memories::set_alias),
        route(GET,    "/v1/working-memory",      Read,   Scope, memories::working_memory),
        route(PUT,    "/v1/working-memory/{id}", Review, Id,    memories::hold_in_mind),
        route(DELETE, "/v1/working-memory/{id}", Review, Id,    memories::hold_in_mind),
        route(GET,    "/v1/activity",            Read,   All,   activity::show),
        route(POST,   "/v1/approvals/{id}",      Review, Id,    activity::approve),
        route(POST,   "/v1/dead-letters/{id}",   Review, Id,    activity::retry),
        route(DELETE, "/v1/dead-letters/{id}",   Review, Id,    activity::retry),
        route(POST,   "/v1/forget",              Admin,  All,   admin::forget),
        route(GET,    "/v1/backup",              Admin,  Alone, admin::backup),
        route(GET,    "/v1/export",              Admin,  Alone, admin::export),
        route(GET,    "/v1/audit",               Admin,  Door,  admin::audit),
        route(GET,    "/feedback",               Read,   Any,   feedback_page::show),
        route(POST,   "/feedback",               Ingest, Door,  feedback_page::submit),
        route(GET,    "/metrics",                Read,   Door,  probes::metrics),
    ]
}
