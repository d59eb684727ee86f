//! The commands that put one question to the memory.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use axum::http::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::args::{Daemon, Question, Recall};
use super::code_stores::Repositories;
use super::{incidents, views};
use crate::Settings;
use crate::client::{Client, with_query};

type View = Box<dyn FnOnce(Value) -> Result<String>>;

/// One request, and how to show its answer to a person.
struct Exchange {
    method: Method,
    path: String,
    body: Option<Value>,
    view: View,
}

impl Exchange {
    fn get<T: DeserializeOwned + 'static>(path: impl Into<String>, view: fn(T) -> String) -> Self {
        let view = Box::new(move |answer| Ok(view(serde_json::from_value(answer)?)));
        Self { method: Method::GET, path: path.into(), body: None, view }
    }

    fn post<T: DeserializeOwned + 'static>(path: &str, body: Value, view: fn(T) -> String) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(path, view) }
    }

    fn change(method: Method, path: impl Into<String>, body: Option<Value>, done: String) -> Self {
        Self { method, path: path.into(), body, view: Box::new(move |_| Ok(done + "\n")) }
    }
}

pub(super) async fn ask(settings: Settings, question: Question, is_json: bool) -> Result<ExitCode> {
    let (repositories, is_dry) = match &question {
        Question::Forget { repo: Some(checkout), dry_run, .. } => {
            (Repositories::of(&settings, checkout)?, *dry_run)
        }
        Question::Forget { everything: true, dry_run, daemon, .. } => {
            (Repositories::all(&settings, daemon.url.as_deref())?, *dry_run)
        }
        _ => (Repositories::default(), false),
    };
    let is_for_one = matches!(question, Question::Forget { repo: Some(_), .. });
    let makes_store = matches!(question, Question::Remember { .. });
    let adds = makes_store
        || (matches!(question, Question::Feedback { .. })
            && deja_store::Directory::holds_store(&settings.data_dir()?));
    let (Daemon { url }, Exchange { method, path, body, view }) = plan(question)?;
    let mut answer = json!({"memories": 0});
    if !is_for_one && !repositories.are_alone(&settings)? {
        let client = if adds {
            Client::connect_to_write(&settings, url.as_deref()).await
        } else {
            Client::connect(&settings, url.as_deref()).await
        }?;
        let answered = client.request(method, &path, body).await;
        client.close().await?;
        answer = answered?;
    }
    if !is_dry {
        repositories.forget()?;
    }
    if is_for_one || repositories.count() > 0 {
        answer["repositories"] = repositories.count().into();
    }
    let text = if is_json { format!("{answer}\n") } else { view(answer)? };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn plan(question: Question) -> Result<(Daemon, Exchange)> {
    let put_or_delete = |remove| if remove { Method::DELETE } else { Method::PUT };
    Ok(match question {
        Question::Recall { recall, daemon } => {
            (daemon, Exchange::post("/v1/recall", query(*recall), views::recall))
        }
        Question::Remember { text, event, subject, scope, key, replaces, always, daemon } => {
            let mut input = json!({"text": text.join(" "), "subject": subject, "scope": scope, "source": "cli"});
            if !event {
                let fact = json!({"type": "deja.fact", "key": key, "replaces": replaces, "always": always});
                input = with(input, fact);
            }
            (daemon, Exchange::post("/v1/events", input, views::remembered))
        }
        Question::Feedback { about, helped, misled, withdraw, note, daemon } => {
            let body = json!({"about": about, "helped": helped, "misled": misled, "withdrawn": withdraw, "note": note, "source": "cli"});
            (
                daemon,
                Exchange {
                    method: Method::POST,
                    path: "/v1/feedback".into(),
                    body: Some(body),
                    view: Box::new(|answer| views::receipt(serde_json::from_value(answer)?)),
                },
            )
        }
        Question::Note { memory, note, text, remove, daemon } => {
            let done = format!("The note is {}.", if remove { "removed" } else { "changed" });
            let path = format!("/v1/memories/{memory}/fixes/{note}");
            (
                daemon,
                Exchange::change(put_or_delete(remove), path, Some(json!({"text": text})), done),
            )
        }
        Question::List { conditions, kind, pinned, limit, after, daemon } => {
            let mut pairs = conditions.into_query()?;
            pairs.extend([
                ("order", "latest".to_owned()),
                ("pinned", pinned.to_string()),
                ("limit", limit.to_string()),
            ]);
            pairs.extend(
                [("kind", kind), ("after", after)]
                    .into_iter()
                    .filter_map(|(key, value)| Some((key, value?))),
            );
            (
                daemon,
                Exchange::get(
                    with_query("/v1/memories", pairs.iter().map(|(key, value)| (*key, &**value))),
                    views::list,
                ),
            )
        }
        Question::Scopes { after, daemon } => {
            let path = with_query("/v1/scopes", after.as_deref().map(|after| ("after", after)));
            (daemon, Exchange::get(path, views::scopes))
        }
        Question::Show { id, daemon } => {
            (daemon, Exchange::get(format!("/v1/memories/{id}"), views::show))
        }
        Question::Review { ruling: Some(ruling), id: Some(id), by, daemon } => (
            daemon,
            Exchange::change(
                Method::POST,
                format!("/v1/memories/{id}/review"),
                Some(json!({"ruling": ruling, "by": by})),
                format!("{id}: done."),
            ),
        ),
        Question::Review { daemon, .. } => {
            (daemon, Exchange::get("/v1/memories?review=true&limit=500", views::review))
        }
        Question::Why { id, daemon } => {
            (daemon, Exchange::get(with_query("/v1/why", [("id", &*id)]), views::why))
        }
        Question::Status { daemon } => (daemon, Exchange::get("/v1/status", views::status)),
        Question::Learned { reset: false, daemon } => {
            (daemon, Exchange::get("/v1/learned", views::learned))
        }
        Question::Learned { reset: true, daemon } => (
            daemon,
            Exchange::change(
                Method::DELETE,
                "/v1/learned",
                None,
                "Every weight is back at its prior.".to_owned(),
            ),
        ),
        Question::Lexicon { words, daemon, .. } if words.is_empty() => {
            (daemon, Exchange::get("/v1/lexicon", views::lexicon))
        }
        Question::Lexicon { words, remove, scope, daemon } => {
            let done = format!(
                "Recall {} treats the two as alike.",
                if remove { "no longer" } else { "now" }
            );
            let body = json!({"words": words, "scope": scope, "weight": u8::from(!remove)});
            (daemon, Exchange::change(Method::PUT, "/v1/lexicon", Some(body), done))
        }
        Question::Incidents { open, scope, limit, daemon } => {
            let limit = limit.to_string();
            let given = [
                ("state", open.then_some("open")),
                ("scope", scope.as_deref()),
                ("limit", Some(&limit)),
            ];
            let path = with_query(
                "/v1/incidents",
                given.into_iter().filter_map(|(key, it)| Some((key, it?))),
            );
            (daemon, Exchange::get(path, incidents::list))
        }
        Question::Incident { id, note, helped, misled, close, merge, split, daemon } => {
            let path = format!("/v1/incidents/{id}");
            let post = |what, body| Exchange::post(&format!("{path}/{what}"), body, incidents::one);
            let exchange = match (note, merge) {
                (Some(note), _) => post("feedback", json!({"note": note})),
                (_, Some(with)) => post("merge", json!({"with": with})),
                _ if helped.or(misled).is_some() => {
                    post("feedback", json!({"helped": helped, "misled": misled}))
                }
                _ if close => post("close", json!({})),
                _ if !split.is_empty() => post("split", json!({"memories": split})),
                _ => Exchange::get(&path, incidents::one),
            };
            (daemon, exchange)
        }
        Question::Brief { since, scope, daemon } => {
            let given =
                [("since", &*since)].into_iter().chain(scope.as_deref().map(|it| ("scope", it)));
            (daemon, Exchange::get(with_query("/v1/brief", given), incidents::brief))
        }
        Question::Activity { daemon } => (daemon, Exchange::get("/v1/activity", views::activity)),
        Question::Approve { id, reject, daemon } => {
            let done = format!("Action {id} is {}.", if reject { "rejected" } else { "approved" });
            (
                daemon,
                Exchange::change(
                    Method::POST,
                    format!("/v1/approvals/{id}"),
                    Some(json!({"approve": !reject})),
                    done,
                ),
            )
        }
        Question::Retry { id, drop, daemon } => {
            let (method, done) = if drop {
                (Method::DELETE, "dropped")
            } else {
                (Method::POST, "back in the outbox")
            };
            (
                daemon,
                Exchange::change(
                    method,
                    format!("/v1/dead-letters/{id}"),
                    None,
                    format!("Dead letter {id} is {done}."),
                ),
            )
        }
        Question::Mute { id, until, remove, daemon } => {
            let done = until.map_or(format!("{id} is no longer muted."), |until| {
                format!("{id} is muted until {until}.")
            });
            (
                daemon,
                Exchange::change(
                    put_or_delete(remove),
                    format!("/v1/memories/{id}/mute"),
                    Some(json!({"until": until})),
                    done,
                ),
            )
        }
        Question::Forget { id: Some(id), daemon, .. } => (
            daemon,
            Exchange::change(
                Method::DELETE,
                format!("/v1/memories/{id}"),
                None,
                format!("{id} is forgotten."),
            ),
        ),
        Question::Forget { conditions, everything, dry_run, daemon, .. } => {
            let body = Some(with(
                conditions.into_json(),
                json!({"everything": everything, "dry_run": dry_run}),
            ));
            let view = move |answer: Value| {
                let fate = if dry_run { "that would be forgotten" } else { "forgotten" };
                let repositories = answer
                    .get("repositories")
                    .map(|count| format!("Repositories {fate}: {count}\n"));
                Ok(format!(
                    "Memories {fate}: {}\n{}",
                    answer["memories"],
                    repositories.unwrap_or_default()
                ))
            };
            (
                daemon,
                Exchange {
                    method: Method::POST,
                    path: "/v1/forget".into(),
                    body,
                    view: Box::new(view),
                },
            )
        }
        Question::Audit { limit, changes, daemon } => (
            daemon,
            Exchange::get(format!("/v1/audit?limit={limit}&changes={changes}"), views::audit),
        ),
        Question::Pin { id, name, remove, daemon } => {
            let done = format!("{id} is {}.", if remove { "no longer pinned" } else { "pinned" });
            (
                daemon,
                Exchange::change(
                    put_or_delete(remove),
                    format!("/v1/memories/{id}/pin"),
                    Some(json!({"name": name})),
                    done,
                ),
            )
        }
    })
}

fn query(Recall { text, limit, conditions, also, as_of, explain }: Recall) -> Value {
    let query = conditions.into_json();
    let own = query["scope"].as_str().unwrap_or_default().to_owned();
    let scopes = (!also.is_empty()).then(|| [vec![own], also].concat());
    with(
        query,
        json!({"text": text.join(" "), "scopes": scopes, "limit": limit, "as_of": as_of, "explain": explain}),
    )
}

/// The fields of both objects.
fn with(mut object: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}
