//! A Slack bot: one message for an incident, which is kept up to date, with its news in a thread.

use deja_brain::{ActionSettings, Attempted, Dispatch, Failure, Work};
use deja_model::{Incident, IncidentState, IncidentUpdate, clip};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::transport::Transport;
use crate::settings::read_secret;

const API: &str = "https://slack.com/api";
/// Slack's limit for the text of a section.
const SECTION_BYTES: usize = 3000;
/// The errors after which Slack's documentation advises trying again.
const PASSING: [&str; 5] =
    ["ratelimited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"];

pub(super) fn authorisation(action: &ActionSettings) -> Result<HeaderMap, String> {
    let token = read_secret(&action.slack_token_file)
        .map_err(|error| format!("slack_token_file: {error}"))?;
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| "slack_token_file holds no token")?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
}

/// `text` is escaped already.
pub(super) async fn post(
    transport: &Transport,
    action: &ActionSettings,
    dispatch: &Dispatch,
    text: &str,
) -> Result<Attempted, Failure> {
    let headers = authorisation(action).map_err(Failure::Final)?;
    let api = if action.webhook.is_empty() { API } else { action.webhook.trim_end_matches('/') };
    // Slack refuses with 200 too, and says so in the body.
    let call = async |method: &str, body: Value| {
        let url = format!("{api}/{method}");
        let reply =
            transport.post(&url, &dispatch.key, headers.clone(), body.to_string().into()).await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        match reply["error"].as_str().unwrap_or("an answer that is not Slack's") {
            _ if reply["ok"] == true => Ok(Ok(reply)),
            error if PASSING.contains(&error) => {
                Err(Failure::Passing(format!("Slack said {error}"), None))
            }
            error => Ok(Err(error.to_owned())),
        }
    };
    let refused = |error| Failure::Final(format!("Slack refused the message: {error}"));

    let is_single = matches!(dispatch.work, Work::Notify { total: 1, .. });
    let news =
        dispatch.situation.incident.as_deref().zip(dispatch.situation.update).filter(|_| is_single);
    let mut message = json!({"channel": action.slack_channel, "text": text, "unfurl_links": false});
    let Some((incident, update)) = news else {
        return call("chat.postMessage", message)
            .await?
            .map(|_| Attempted::Ran(true, String::new()))
            .map_err(refused);
    };
    message["blocks"] = blocks(incident, text);
    if let Some((channel, ts)) =
        dispatch.thread.as_deref().and_then(|thread| thread.split_once(' '))
    {
        let changed =
            json!({"channel": channel, "ts": ts, "text": text, "blocks": message["blocks"]});
        // If the message was deleted, a new one takes its place.
        if call("chat.update", changed).await?.is_ok() {
            // An edit alerts no one, so bad news is also shown in the channel.
            let is_bad = matches!(update, IncidentUpdate::Worse | IncidentUpdate::Reopened);
            let reply = json!({"channel": channel, "thread_ts": ts, "text": text, "reply_broadcast": is_bad, "unfurl_links": false});
            return call("chat.postMessage", reply)
                .await?
                .map(|_| Attempted::Ran(true, String::new()))
                .map_err(refused);
        }
    }
    let posted = call("chat.postMessage", message).await?.map_err(refused)?;
    let [channel, ts] = ["channel", "ts"].map(|key| posted[key].as_str().unwrap_or_default());
    Ok(Attempted::Posted(incident.id, format!("{channel} {ts}")))
}

fn blocks(incident: &Incident, text: &str) -> Value {
    // A verdict is on the fix that was shown, which may not be the incident's by the time of the press.
    let fix = incident.fix.as_ref().filter(|_| incident.note.is_none());
    let value = format!("{} {}", incident.id, fix.map(|fix| fix.memory).unwrap_or_default());
    let is_open = incident.state == IncidentState::Open;
    let offered = [
        ("helped", "Helped", fix.is_some()),
        ("misled", "Did not help", fix.is_some()),
        ("mute", "Mute for a day", is_open),
    ];
    let button = |(id, label, _)| json!({"type": "button", "action_id": id, "value": value, "text": {"type": "plain_text", "text": label}});
    let buttons =
        Vec::from_iter(offered.into_iter().filter(|&(.., is_offered)| is_offered).map(button));
    let section = json!({"type": "section", "text": {"type": "mrkdwn", "text": clip(text, SECTION_BYTES), "verbatim": true}});
    let actions = (!buttons.is_empty()).then(|| json!({"type": "actions", "elements": buttons}));
    [section].into_iter().chain(actions).collect()
}
