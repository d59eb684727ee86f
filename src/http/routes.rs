//! Every guarded route, with the right that it needs, whose answer it is in a cluster, and
//! what the OpenAPI document says of it.

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};

use deja_model::{
    Activity, Alias, Decision, Learned, MemoryView, Page, Receipt, ScopeView, SlotView, Why,
};

use super::openapi::{Doc, wire};
use super::{
    activity, admin, chat, feedback_page, inputs, inspector, lists, memories, probes, stream,
};
use crate::Status;
use crate::access::AuditEntry;
use crate::access::Right::{self, Admin, Ingest, Read, Review};
use crate::context::{Context, ContextRequest};

/// Who answers a request when the memory is spread over partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The worker that was asked. Its handler is given the tenant, not a service.
    Door,
    /// The partition that gave out the id in the path.
    Id,
    /// The partition of the `scope` in the query or the body.
    Scope,
    /// The same or, with no `scope`, all partitions, with their pages merged.
    Pages,
    /// All partitions, with their lists of scopes merged.
    Names,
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
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) policy: Policy,
    pub(super) handler: MethodRouter,
    pub(super) doc: Doc,
}

fn route<T: 'static>(
    method: Method,
    path: &'static str,
    right: Right,
    reach: Reach,
    handler: impl Handler<T, ()>,
) -> Route {
    let filter = MethodFilter::try_from(method.clone()).expect("the routes use the usual methods");
    Route {
        method,
        path,
        policy: Policy { right, reach },
        handler: on(filter, handler),
        doc: Doc::default(),
    }
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<Route> {
    use Reach::{All, Alone, Any, Door, Id, Names, Pages, Scope};
    const GET: Method = Method::GET;
    const PUT: Method = Method::PUT;
    const POST: Method = Method::POST;
    const DELETE: Method = Method::DELETE;
    vec![
        route(POST, "/v1/events", Ingest, Door, inputs::events)
            .does("Take in events, facts, queries and feedback").takes::<wire::Inputs>().gives::<inputs::Answer>(),
        route(POST, "/v1/logs", Ingest, Door, inputs::logs)
            .does("Take in OTLP logs").takes::<wire::Otlp>().gives::<wire::Otlp>(),
        route(POST, "/v1/messages", Ingest, Door, chat::messages)
            .does("Take in chat messages").takes::<chat::Conversation>().gives::<chat::Heard>(),
        route(POST, "/v1/feedback", Ingest, Door, inputs::feedback)
            .does("Say what helped").takes::<wire::Feedback>().gives::<Receipt>(),
        route(POST, "/v1/recall", Read, Door, inputs::recall)
            .does("Search the memory").takes::<wire::Query>().gives::<Decision>(),
        route(POST, "/v1/context", Read, Scope, lists::context)
            .does("Get text for a prompt").takes::<ContextRequest>().gives::<Context>(),
        route(GET, "/v1/decisions", Read, Alone, stream::decisions)
            .does("Watch decisions as they are made").asks::<stream::Watching>().sends("text/event-stream"),
        route(GET, "/v1/memories", Read, Pages, lists::memories)
            .does("List memories").asks::<lists::Wanted>().gives::<Page>(),
        route(GET, "/v1/memories/{id}", Read, Id, memories::show)
            .does("Show a memory").gives::<MemoryView>(),
        route(PUT, "/v1/memories/{id}", Review, Id, memories::rewrite)
            .does("Change its title and text").takes::<memories::Wording>(),
        route(DELETE, "/v1/memories/{id}", Admin, Id, memories::delete)
            .does("Forget it"),
        route(PUT, "/v1/memories/{id}/pin", Review, Id, memories::pin)
            .does("Exempt it from forgetting").may_take::<memories::Pin>(),
        route(DELETE, "/v1/memories/{id}/pin", Review, Id, memories::unpin)
            .does("Take its pin off"),
        route(PUT, "/v1/memories/{id}/mute", Review, Id, memories::mute)
            .does("Suppress its repeats for a while").takes::<memories::Mute>(),
        route(DELETE, "/v1/memories/{id}/mute", Review, Id, memories::unmute)
            .does("End that"),
        route(PUT, "/v1/memories/{id}/fixes/{fix}", Review, Id, memories::reword_note)
            .does("Change one of its notes").takes::<memories::Note>(),
        route(DELETE, "/v1/memories/{id}/fixes/{fix}", Review, Id, memories::remove_note)
            .does("Remove that note"),
        route(POST, "/v1/memories/{id}/split", Review, Id, memories::split)
            .does("Make an example a memory of its own").takes::<memories::Split>(),
        route(POST, "/v1/memories/{id}/review", Review, Id, memories::review)
            .does("Decide on a draft, a proposal or an outdated fact").takes::<memories::Decided>(),
        route(POST, "/v1/memories/{id}/proposal", Ingest, Id, memories::propose)
            .does("Ask a person to forget it").takes::<memories::Proposed>(),
        route(POST, "/v1/memories/{id}/retraction", Ingest, Id, memories::retract)
            .does("Take back what the asker alone wrote"),
        route(GET, "/v1/scopes", Read, Names, lists::scopes)
            .does("List the scopes that hold memories").asks::<lists::ScopesWanted>().lists::<ScopeView>(),
        route(GET, "/v1/media/{sha256}", Read, Any, memories::media)
            .does("Get an image or file").sends("*/*"),
        route(GET, "/v1/why", Read, Any, memories::why)
            .does("Say what became of an input or memory").asks::<memories::Asked>().gives::<Why>(),
        route(GET, "/v1/forgotten", Read, All, lists::forgotten)
            .does("List what was forgotten lately").lists::<lists::Gone>(),
        route(GET, "/v1/status", Read, All, memories::status)
            .does("Show what is held").gives::<Status>(),
        route(GET, "/v1/learned", Read, Scope, memories::learned)
            .does("Show what feedback has taught").gives::<Learned>(),
        route(DELETE, "/v1/learned", Admin, All, memories::reset_learned)
            .does("Forget that"),
        route(GET, "/v1/lexicon", Read, All, memories::aliases)
            .does("List the words that count as alike").lists::<Alias>(),
        route(PUT, "/v1/lexicon", Review, Scope, memories::set_alias)
            .does("Enter a pair, or with the weight 0 bar it").takes::<memories::NewAlias>(),
        route(GET, "/v1/working-memory", Read, Scope, memories::working_memory)
            .does("List a scope's working memory").asks::<memories::InScope>().lists::<SlotView>(),
        route(PUT, "/v1/working-memory/{id}", Review, Id, memories::hold_in_mind)
            .does("Hold a memory there"),
        route(DELETE, "/v1/working-memory/{id}", Review, Id, memories::hold_in_mind)
            .does("Drop it from there"),
        route(GET, "/v1/activity", Read, All, activity::show)
            .does("List goals, approvals, timers and dead letters").gives::<Activity>(),
        route(POST, "/v1/approvals/{id}", Review, Id, activity::approve)
            .does("Approve or reject an action").takes::<activity::Approval>(),
        route(POST, "/v1/dead-letters/{id}", Review, Id, activity::retry)
            .does("Try a dead letter again"),
        route(DELETE, "/v1/dead-letters/{id}", Review, Id, activity::retry)
            .does("Drop it"),
        route(POST, "/v1/forget", Admin, All, admin::forget)
            .does("Forget all that matches").takes::<admin::Forgetting>().gives::<admin::Forgotten>(),
        route(GET, "/v1/backup", Admin, Alone, admin::backup)
            .does("Get a backup").sends("application/octet-stream"),
        route(GET, "/v1/export", Admin, Alone, admin::export)
            .does("Get an export").sends("application/jsonl"),
        route(GET, "/v1/audit", Admin, Door, admin::audit)
            .does("List who did what").asks::<admin::AuditQuery>().lists::<AuditEntry>(),
        route(GET, "/", Read, Door, inspector::page),
        route(GET, "/feedback", Read, Any, feedback_page::show),
        route(POST, "/feedback", Ingest, Door, feedback_page::submit),
        route(GET, "/metrics", Read, Door, probes::metrics),
    ]
}
