//! Every guarded route, with the right that it needs and what the OpenAPI document says of it.

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};

use deja_model::{
    Activity, Alias, Brief, Decision, Gone, Incident, Learned, MemoryView, Page, Receipt,
    ScopeView, SlotView, Why,
};

use super::openapi::{Doc, wire};
use super::{
    activity, admin, chat, feedback_page, incidents, inputs, inspector, lists, memories, probes,
    stream,
};
use crate::Status;
use deja_service::access::AuditEntry;
use deja_service::access::Right::{self, Admin, Ingest, Read, Review};
use deja_service::context::{Context, ContextRequest};

#[derive(Debug, Clone, Copy)]
pub(super) struct Policy {
    pub(super) right: Right,
    /// Whether its body is JSON whatever its sender calls it, as `curl -d` calls it a form.
    pub(super) takes_only_json: bool,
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
    handler: impl Handler<T, ()>,
) -> Route {
    let filter = MethodFilter::try_from(method.clone()).expect("the routes use the usual methods");
    Route {
        method,
        path,
        policy: Policy { right, takes_only_json: true },
        handler: on(filter, handler),
        doc: Doc::default(),
    }
}

impl Route {
    fn heeds_content_type(mut self) -> Self {
        self.policy.takes_only_json = false;
        self
    }
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<Route> {
    const GET: Method = Method::GET;
    const PUT: Method = Method::PUT;
    const POST: Method = Method::POST;
    const DELETE: Method = Method::DELETE;
    vec![
        route(POST, "/v1/events", Ingest, inputs::events).heeds_content_type()
            .does("Take in events, facts, queries and feedback").takes::<wire::Inputs>().gives::<inputs::Answer>(),
        route(POST, "/v1/logs", Ingest, inputs::logs).heeds_content_type()
            .does("Take in OTLP logs").takes::<wire::Otlp>().gives::<wire::Otlp>().fails_with::<wire::Otlp>(),
        route(POST, "/v1/messages", Ingest, chat::messages)
            .does("Take in chat messages").takes::<chat::Conversation>().gives::<chat::Heard>(),
        route(POST, "/v1/feedback", Ingest, inputs::feedback)
            .does("Say what helped").takes::<wire::Feedback>().gives::<Receipt>(),
        route(POST, "/v1/recall", Read, inputs::recall)
            .does("Search the memory").takes::<wire::Query>().gives::<Decision>(),
        route(POST, "/v1/context", Read, lists::context)
            .does("Get text for a prompt").takes::<ContextRequest>().gives::<Context>(),
        route(GET, "/v1/decisions", Read, stream::decisions)
            .does("Watch decisions as they are made").asks::<stream::Watching>().sends("text/event-stream"),
        route(GET, "/v1/incidents", Read, incidents::list)
            .does("List incidents").asks::<incidents::Wanted>().gives::<incidents::Incidents>(),
        route(GET, "/v1/incidents/{incident}", Read, incidents::show)
            .does("Show an incident").gives::<Incident>(),
        route(POST, "/v1/incidents/{incident}/feedback", Review, incidents::feedback)
            .does("Say what fixed it, or did not").takes::<incidents::IncidentFeedback>().gives::<Incident>(),
        route(POST, "/v1/incidents/{incident}/close", Review, incidents::close)
            .does("Close it").gives::<Incident>(),
        route(PUT, "/v1/incidents/{incident}/mute", Review, incidents::mute)
            .does("Tell no one of it for a while").takes::<memories::Mute>().gives::<Incident>(),
        route(POST, "/v1/incidents/{incident}/merge", Review, incidents::merge)
            .does("Move another incident into it").takes::<incidents::Merge>().gives::<Incident>(),
        route(POST, "/v1/incidents/{incident}/split", Review, incidents::split)
            .does("Make a part of it an incident of its own").takes::<incidents::SplitOff>().gives::<Incident>(),
        route(GET, "/v1/brief", Read, incidents::brief)
            .does("Get the hand-over").asks::<incidents::Since>().gives::<Brief>(),
        route(GET, "/v1/memories", Read, lists::memories)
            .does("List memories").asks::<lists::Wanted>().gives::<Page>(),
        route(GET, "/v1/memories/{id}", Read, memories::show)
            .does("Show a memory").gives::<MemoryView>(),
        route(PUT, "/v1/memories/{id}", Review, memories::rewrite)
            .does("Change its title and text").takes::<memories::Wording>(),
        route(DELETE, "/v1/memories/{id}", Admin, memories::delete)
            .does("Forget it"),
        route(PUT, "/v1/memories/{id}/pin", Review, memories::pin)
            .does("Exempt it from forgetting").may_take::<memories::Pin>(),
        route(DELETE, "/v1/memories/{id}/pin", Review, memories::unpin)
            .does("Take its pin off"),
        route(PUT, "/v1/memories/{id}/mute", Review, memories::mute)
            .does("Suppress its repeats for a while").takes::<memories::Mute>(),
        route(DELETE, "/v1/memories/{id}/mute", Review, memories::unmute)
            .does("End that"),
        route(PUT, "/v1/memories/{id}/fixes/{fix}", Review, memories::reword_note)
            .does("Change one of its notes").takes::<memories::Note>(),
        route(DELETE, "/v1/memories/{id}/fixes/{fix}", Review, memories::remove_note)
            .does("Remove that note"),
        route(POST, "/v1/memories/{id}/split", Review, memories::split)
            .does("Make an example a memory of its own").takes::<memories::Split>(),
        route(POST, "/v1/memories/{id}/review", Review, memories::review)
            .does("Decide on a draft, a proposal or an outdated fact").takes::<memories::Decided>(),
        route(POST, "/v1/memories/{id}/proposal", Ingest, memories::propose)
            .does("Ask a person to forget it").takes::<memories::Proposed>(),
        route(POST, "/v1/memories/{id}/retraction", Ingest, memories::retract)
            .does("Take back what the asker alone wrote"),
        route(GET, "/v1/scopes", Read, lists::scopes)
            .does("List the scopes that hold memories").asks::<lists::ScopesWanted>().lists::<ScopeView>(),
        route(GET, "/v1/media/{sha256}", Read, memories::media)
            .does("Get an image or file").sends("*/*"),
        route(GET, "/v1/why", Read, memories::why)
            .does("Say what became of an input or memory").asks::<memories::Asked>().gives::<Why>(),
        route(GET, "/v1/forgotten", Read, lists::forgotten)
            .does("List what was forgotten lately").asks::<lists::HowMany>().lists::<Gone>(),
        route(GET, "/v1/rights", Read, admin::rights)
            .does("List what the asker may do").lists::<String>(),
        route(GET, "/v1/status", Read, memories::status)
            .does("Show what is held").gives::<Status>(),
        route(GET, "/v1/learned", Read, memories::learned)
            .does("Show what feedback has taught").asks::<memories::InScope>().gives::<Learned>(),
        route(DELETE, "/v1/learned", Admin, memories::reset_learned)
            .does("Forget that"),
        route(GET, "/v1/lexicon", Read, memories::aliases)
            .does("List the words that count as alike").lists::<Alias>(),
        route(PUT, "/v1/lexicon", Review, memories::set_alias)
            .does("Enter a pair, or with the weight 0 bar it").takes::<memories::NewAlias>(),
        route(DELETE, "/v1/lexicon", Review, memories::remove_alias)
            .does("Remove a pair").asks::<memories::Pair>(),
        route(GET, "/v1/working-memory", Read, memories::working_memory)
            .does("List a scope's working memory").asks::<memories::InScope>().lists::<SlotView>(),
        route(PUT, "/v1/working-memory/{id}", Review, memories::hold_in_mind)
            .does("Hold a memory there"),
        route(DELETE, "/v1/working-memory/{id}", Review, memories::hold_in_mind)
            .does("Drop it from there"),
        route(GET, "/v1/activity", Read, activity::show)
            .does("List goals, approvals, timers and dead letters").gives::<Activity>(),
        route(POST, "/v1/approvals/{id}", Review, activity::approve)
            .does("Approve or reject an action").takes::<activity::Approval>(),
        route(POST, "/v1/dead-letters/{id}", Review, activity::retry)
            .does("Try a dead letter again"),
        route(DELETE, "/v1/dead-letters/{id}", Review, activity::retry)
            .does("Drop it"),
        route(POST, "/v1/forget", Admin, admin::forget)
            .does("Forget all that matches").takes::<admin::Forgetting>().gives::<admin::Forgotten>(),
        route(GET, "/v1/backup", Admin, admin::backup)
            .does("Get a backup").sends("application/octet-stream"),
        route(GET, "/v1/export", Admin, admin::export)
            .does("Get an export").sends("application/jsonl"),
        route(GET, "/v1/audit", Admin, admin::audit)
            .does("List who did what").asks::<admin::AuditQuery>().lists::<AuditEntry>(),
        route(GET, "/", Read, inspector::page),
        route(GET, "/feedback", Read, feedback_page::show),
        route(POST, "/feedback", Ingest, feedback_page::submit).heeds_content_type(),
        route(GET, "/metrics", Read, probes::metrics),
    ]
}
