//! The routes for incidents and the hand-over.

use std::time::{Duration, SystemTime};

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::{Extension, Json};
use deja_brain::IncidentQuery;
use deja_model::{
    Brief, Feedback, Incident, IncidentEdit, IncidentId, IncidentState, Input, MemoryId, Name,
    Outcome, Period, Reference, Timestamp, filled,
};
use deja_service::access::Caller;
use deja_service::brief;
use deja_service::protocol::{change, read};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::CallersTenant;
use super::problem::Problem;
use crate::node::Tenant;

const USUAL_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
const USUAL_PERIOD: &str = "12h";
const SLACK_MUTE: Duration = Duration::from_secs(86_400);

type Answer<T> = Result<Json<T>, Problem>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    /// Only this scope; all when missing.
    #[param(value_type = Option<String>)]
    scope: Option<Name>,
    #[param(inline)]
    state: Option<IncidentState>,
    /// 100 when missing.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Incidents {
    /// The latest first.
    pub(crate) incidents: Vec<Incident>,
}

pub(super) async fn list(
    Extension(tenant): CallersTenant,
    Query(Wanted { scope, state, limit }): Query<Wanted>,
) -> Answer<Incidents> {
    let limit = Some(limit.unwrap_or(USUAL_LIMIT)).filter(|it| (1..=MAX_LIMIT).contains(it));
    let limit =
        limit.ok_or_else(|| Problem::bad_input(format!("limit must be from 1 to {MAX_LIMIT}")))?;
    let query = IncidentQuery { scope, state, limit, ..IncidentQuery::default() };
    Ok(Json(Incidents { incidents: tenant.read(read::Incidents { query }).await? }))
}

async fn find(tenant: &Tenant, id: IncidentId) -> Result<Incident, Problem> {
    let query = IncidentQuery { id: Some(id), limit: 1, ..IncidentQuery::default() };
    let found = tenant.read(read::Incidents { query }).await?.pop();
    found.ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("there is no {id}; `deja incidents` lists them"),
        )
    })
}

pub(super) async fn show(
    Extension(tenant): CallersTenant,
    Path(id): Path<IncidentId>,
) -> Answer<Incident> {
    find(&tenant, id).await.map(Json)
}

async fn edit(tenant: &Tenant, id: IncidentId, edit: IncidentEdit) -> Answer<Incident> {
    find(tenant, tenant.change(change::EditIncident { id, edit }).await?).await.map(Json)
}

pub(super) async fn close(
    Extension(tenant): CallersTenant,
    Path(id): Path<IncidentId>,
) -> Answer<Incident> {
    edit(&tenant, id, IncidentEdit::Close).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Merge {
    /// The incident whose events move into this one.
    with: IncidentId,
}

pub(super) async fn merge(
    Extension(tenant): CallersTenant,
    Path(id): Path<IncidentId>,
    Json(Merge { with }): Json<Merge>,
) -> Answer<Incident> {
    edit(&tenant, id, IncidentEdit::Merge(with)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SplitOff {
    /// The memories of the timeline's entries that are to be an incident of their own.
    memories: Vec<MemoryId>,
}

pub(super) async fn split(
    Extension(tenant): CallersTenant,
    Path(id): Path<IncidentId>,
    Json(SplitOff { memories }): Json<SplitOff>,
) -> Answer<Incident> {
    edit(&tenant, id, IncidentEdit::Split(memories)).await
}

pub(super) async fn mute(
    Extension(tenant): CallersTenant,
    Path(id): Path<IncidentId>,
    Json(mute): Json<super::memories::Mute>,
) -> Answer<Incident> {
    edit(&tenant, id, IncidentEdit::Mute(mute.until)).await
}

/// What a person says of an incident.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct IncidentFeedback {
    /// What fixed it. This closes it.
    note: Option<String>,
    /// The memory of a fix that was offered and helped. This closes it too.
    helped: Option<MemoryId>,
    /// That of one that did not.
    misled: Option<MemoryId>,
    /// That of one whose verdict is taken back.
    withdrawn: Option<MemoryId>,
}

/// Sends it as feedback on the incident's main event, so that the evaluator hears it too.
async fn give(
    tenant: &Tenant,
    id: IncidentId,
    said: IncidentFeedback,
    sign: impl FnOnce(&mut Input),
) -> Answer<Incident> {
    let incident = find(tenant, id).await?;
    let main = incident.main_event().filter(|_| !incident.is_silence);
    let main = main.ok_or_else(|| {
        Problem::new(StatusCode::CONFLICT, format!("{id} has no event to keep a fix on; close it"))
    })?;
    if let (Some(note), Some(_), None) = (&incident.note, said.helped, &said.note)
        && incident.fix.as_ref().is_none_or(|offered| offered.text != *note)
    {
        let detail = format!("{id} has another fix already, which only a note replaces: {note}");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let mut input = Input::feedback(filled!(Feedback {
        about: Some(Reference { source: Some(main.source.clone()), id: main.event.clone() }),
        incident: Some(id),
        note: said.note,
        helped: said.helped.into_iter().map(Reference::from).collect(),
        misled: said.misled.into_iter().map(Reference::from).collect(),
        withdrawn: said.withdrawn.into_iter().map(Reference::from).collect(),
    }));
    input.scope = incident.scope;
    input.source = "/v1/incidents".into();
    sign(&mut input);
    match tenant.observe(vec![input]).await?.remove(0) {
        Outcome::Refused(detail) => Err(Problem::bad_input(detail)),
        _ => find(tenant, id).await.map(Json),
    }
}

pub(super) async fn feedback(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    Path(id): Path<IncidentId>,
    Json(said): Json<IncidentFeedback>,
) -> Answer<Incident> {
    if said.note.as_ref().is_none_or(|note| note.trim().is_empty())
        && said.helped.or(said.misled).or(said.withdrawn).is_none()
    {
        return Err(Problem::bad_input(
            "say a \"note\", or which memory \"helped\" or \"misled\"".to_owned(),
        ));
    }
    give(&tenant, id, said, |input| caller.sign(input)).await
}

/// Takes the press of a button in Slack, whose signature has been checked.
pub(super) async fn press(tenant: &Tenant, form: &[u8]) -> Result<(), Problem> {
    let payload = url::form_urlencoded::parse(form).find(|(key, _)| key == "payload");
    let payload: Value =
        payload.and_then(|(_, json)| serde_json::from_str(&json).ok()).unwrap_or_default();
    let action = &payload["actions"][0];
    let named = action["value"].as_str().and_then(|value| {
        let (incident, fix) = value.split_once(' ')?;
        Some((incident.parse().ok()?, fix.parse().ok()?))
    });
    let unknown = || Problem::bad_input("this is no press of one of deja's buttons".to_owned());
    let (id, fix) = named.ok_or_else(unknown)?;
    let said = match action["action_id"].as_str() {
        Some("helped") => IncidentFeedback { helped: Some(fix), ..IncidentFeedback::default() },
        Some("misled") => IncidentFeedback { misled: Some(fix), ..IncidentFeedback::default() },
        Some("mute") => {
            let until = Timestamp::from(SystemTime::now()).after(SLACK_MUTE);
            return edit(tenant, id, IncidentEdit::Mute(until)).await.map(drop);
        }
        _ => return Err(unknown()),
    };
    let sender = format!("slack:{}", payload["user"]["id"].as_str().unwrap_or_default());
    give(tenant, id, said, |input| input.sender = Some(sender.into())).await.map(drop)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Since {
    /// A time, or a period before now such as `12h`, which it is when missing.
    since: Option<String>,
    /// Only this scope; all when missing.
    #[param(value_type = Option<String>)]
    scope: Option<Name>,
}

pub(super) async fn brief(
    Extension(tenant): CallersTenant,
    Query(Since { since, scope }): Query<Since>,
) -> Answer<Brief> {
    let since = since.as_deref().unwrap_or(USUAL_PERIOD);
    let since = match since.parse::<Period>() {
        Ok(Period(period)) => {
            // No time passes in a store that is not running.
            let now = tenant.read(read::Status).await?.memory.clock.unwrap_or_default();
            Timestamp::from_millis(now.millis().saturating_sub_unsigned(period.as_millis() as u64))
        }
        Err(_) => since.parse().map_err(|_| {
            Problem::bad_input("since must be a time, or a period such as 12h".to_owned())
        })?,
    };
    let (incidents, newest) = brief::questions(scope, since);
    Ok(Json(brief::assemble(since, tenant.read(incidents).await?, tenant.read(newest).await?)))
}
