//! Incidents: one message for an outage, and the fix that fits what is happening.

use std::time::SystemTime;

use deja_model::Timestamp;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Receiver, Reply, deja, eventually, replay, write};

const POOL: [(&str, &str); 2] = [
    ("pgbouncer", "ERROR connection pool exhausted, clients are waiting"),
    ("app", "ERROR order failed: timed out waiting for a database connection"),
];
const CERTIFICATE: [(&str, &str); 1] =
    [("gateway", "ERROR TLS handshake with the card processor failed: certificate has expired")];
const DAY: i64 = 86_400;

fn at(second: i64) -> String {
    Timestamp::from_millis((1_770_000_000 + second) * 1000).to_string()
}

fn line(second: i64, (source, text): (&str, &str)) -> Value {
    json!({"time": at(second), "source": source, "text": text})
}

fn alert(second: i64, id: &str) -> Value {
    json!({"time": at(second), "id": id, "source": "pager", "text": "Checkout is failing", "attrs": {"severity": "critical"}})
}

/// The errors, then the one alert that every outage ends in.
fn outage(day: i64, errors: &[(&str, &str)]) -> Vec<Value> {
    let errors = errors.iter().zip(0..).map(|(&error, second)| line(day * DAY + second, error));
    errors.chain([alert(day * DAY + 60, &format!("alert-{day}"))]).collect()
}

fn fixed(day: i64, errors: &[(&str, &str)], note: &str) -> Vec<Value> {
    let about = format!("alert-{day}");
    let note =
        json!({"type": "deja.feedback", "time": at(day * DAY + 900), "about": about, "note": note});
    [outage(day, errors), vec![note]].concat()
}

fn past() -> Vec<Value> {
    [fixed(0, &POOL, "Raised the pool."), fixed(1, &CERTIFICATE, "Renewed it.")].concat()
}

/// The same inputs, happening now.
fn live(mut inputs: Vec<Value>) -> Value {
    inputs.iter_mut().for_each(|input| _ = input.as_object_mut().unwrap().remove("time"));
    json!(inputs)
}

async fn incidents(daemon: &Daemon, query: &str) -> Vec<Value> {
    daemon.get(&format!("/v1/incidents{query}")).await.1["incidents"].as_array().unwrap().clone()
}

#[test]
fn one_alert_gets_the_fix_of_the_cause_that_it_has_this_time_and_none_for_a_new_one() {
    let fix_for = |errors: &[(&str, &str)]| {
        replay(&[], &[past(), outage(2, errors)].concat()).pop().unwrap()["fix"]["text"].clone()
    };
    assert_eq!(fix_for(&POOL), "Raised the pool.");
    assert_eq!(fix_for(&CERTIFICATE), "Renewed it.");
    assert_eq!(fix_for(&[("redis", "ERROR out of memory, writes are refused")]), Value::Null);
}

#[test]
fn an_incident_is_known_again_after_the_memories_of_its_errors_were_forgotten() {
    let chatter = ["cache warmed", "user signed in", "invoice sent", "index built", "mail queued"];
    let chatter = chatter.map(|text| line(DAY + DAY / 2, ("app", &format!("INFO {text}"))));
    let tight = ["--set", "memory.max_items=4", "--set", "memory.policy=fifo"];
    let decisions = replay(&tight, &[past(), chatter.to_vec(), outage(2, &POOL)].concat());
    let [.., first_error, _, alert] = &decisions[..] else { panic!("{decisions:#?}") };
    assert_eq!(first_error["count"], 1);
    assert_eq!(alert["fix"]["text"], "Raised the pool.");
}

#[test]
fn outages_on_different_subjects_stay_two_though_they_start_together() {
    let on = |subject: &str, error| {
        let mut line = line(0, error);
        line["subject"] = subject.into();
        line
    };
    let inputs = [on("db-1", POOL[0]), on("edge-1", CERTIFICATE[0]), on("db-1", POOL[1])];
    let decisions = replay(&[], &inputs);
    let ids = Vec::from_iter(decisions.iter().map(|it| it["incident"].as_str().unwrap()));
    assert_eq!(ids, ["incident-1", "incident-2", "incident-1"]);
}

#[test]
fn an_alert_that_flaps_on_twenty_hosts_is_one_incident() {
    let round = |minute: i64, status: &'static str| {
        (0..20).map(move |host| {
            json!({"time": at(minute * 60), "source": "alertmanager", "subject": format!("web-{host}"),
                "title": "HostDown", "text": format!("web-{host} does not answer"),
                "attrs": {"severity": "critical", "status": status}})
        })
    };
    let rounds = (0..10).flat_map(|nth| round(nth, ["firing", "resolved"][nth as usize % 2]));
    let decisions = replay(&[], &Vec::from_iter(rounds));
    assert!(decisions.iter().all(|it| it["incident"] == "incident-1"), "{decisions:#?}");
    let pages = decisions.iter().filter(|it| it["notify"] == true).count();
    assert!((1..=3).contains(&pages), "{pages}");
}

#[test]
fn a_nightly_job_that_stops_opens_an_incident_until_it_is_back() {
    let backup = |night: i64| line(night * DAY, ("cron", "INFO the backup is done"));
    let other = |hour: i64| line(hour * 3600 + 1, ("app", "INFO the cache is refreshed"));
    let mut inputs = Vec::from_iter((0..8).chain([11]).map(backup).chain((0..12 * 24).map(other)));
    inputs.sort_by_key(|input| input["time"].to_string());
    let folder = TempDir::new().unwrap();
    let data = folder.path().to_str().unwrap();
    replay(&["--data-dir", data], &inputs);
    let listed = deja(&["incidents", "--json", "--data-dir", data], b"").json().remove(0);
    let [silence] = &listed["incidents"].as_array().unwrap()[..] else { panic!("{listed:#}") };
    assert_eq!(
        (&silence["title"], &silence["ending"], &silence["closed"]),
        (&json!("cron has gone silent"), &json!("returned"), &json!(at(11 * DAY)))
    );
}

#[tokio::test]
async fn an_outage_is_told_once_survives_a_kill_and_becomes_an_episode_that_can_be_forgotten() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let settings = format!(
        "act = {{ notify = 'hook', warm_up = '0s' }}\nactions.hook.webhook = '{}'",
        hook.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    let errors = (0..50).map(|nth| line(0, POOL[nth % 2]));
    daemon.post("/v1/events", live(errors.collect())).await;
    hook.bodies(1).await;
    eventually("it is delivered", async || {
        (daemon.get("/v1/activity").await.1["outbox"] == 0).then_some(())
    })
    .await;
    drop(daemon);

    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    daemon.post("/v1/events", live(vec![line(0, POOL[1]), alert(0, "alert")])).await;
    let open = incidents(&daemon, "?state=open").await;
    assert_eq!((open.len(), &open[0]["count"]), (1, &json!(52)), "{open:#?}");
    assert!(open[0]["title"].as_str().unwrap().contains("pool exhausted"));
    let brief = deja(&["brief", "--url", &daemon.url], b"").out;
    assert!(brief.contains("Open (1)") && brief.contains("No fix yet (1)"), "{brief}");

    let note = ["incident", "1", "--note", "Raised the pool.", "--url", &daemon.url];
    assert_eq!(deja(&note, b"").code, 0);
    let updates = Vec::from_iter(hook.bodies(3).await.iter().map(|it| it["update"].clone()));
    assert_eq!(updates, ["opened", "worse", "over"]);

    let episode = async || {
        let recalled = daemon.recall("the incident when the pool was exhausted").await;
        recalled.into_iter().find(|memory| memory["kind"] == "episode")
    };
    let text = eventually("an episode is written", episode).await["text"].to_string();
    assert!(text.contains("order failed") && text.contains("Raised the pool."), "{text}");
    daemon.send(Method::DELETE, "/v1/memories/m2", "").await;
    assert_eq!(episode().await, None);
    assert!(!json!(incidents(&daemon, "").await).to_string().contains("order failed"));
}

#[tokio::test]
async fn a_verdict_on_a_fix_can_be_taken_back_and_never_replaces_a_note() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    daemon.post("/v1/events", json!([past(), outage(2, &POOL)].concat())).await;
    let incident = incidents(&daemon, "").await.remove(0);
    let (id, fix) = (incident["id"].as_str().unwrap(), incident["fix"]["memory"].as_str().unwrap());
    let path = format!("/v1/incidents/{id}/feedback");

    let failed = deja(&["incident", id, "--misled", fix, "--json", "--url", &daemon.url], b"")
        .json()
        .remove(0);
    assert_eq!(
        (&failed["fix"], &failed["failed_fix"]["text"]),
        (&Value::Null, &json!("Raised the pool."))
    );
    let undone = daemon.post(&path, json!({"withdrawn": fix})).await;
    assert_eq!((&undone["fix"], &undone["failed_fix"]), (&incident["fix"], &Value::Null));

    daemon.post(&path, json!({"note": "Killed the report query."})).await;
    assert_eq!(daemon.send(Method::POST, &path, json!({"helped": fix})).await.0, 409);
    assert_eq!(incidents(&daemon, "").await[0]["note"], "Killed the report query.");
}

#[tokio::test]
async fn a_split_and_a_merge_are_followed_the_next_time() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let are_together = async |day: i64, apart: i64| {
        let inputs = json!([line(day * DAY, POOL[0]), line(day * DAY + apart, CERTIFICATE[0])]);
        let decisions = &daemon.post("/v1/events", inputs).await["decisions"];
        assert!(decisions[0]["incident"].is_string() && decisions[1]["incident"].is_string());
        decisions[0]["incident"] == decisions[1]["incident"]
    };
    assert!(are_together(0, 1).await);
    daemon.post("/v1/incidents/1/split", json!({"memories": ["m2"]})).await;
    assert!(!are_together(1, 1).await);
    daemon.post("/v1/incidents/3/merge", json!({"with": "incident-4"})).await;
    assert!(are_together(2, 100).await);
    let again = daemon.send(Method::POST, "/v1/incidents/4/close", "").await;
    assert_eq!(again.0, 404);
}

#[tokio::test]
async fn slack_has_one_message_that_is_updated_and_buttons_whose_presses_are_signed() {
    // As Slack documents `chat.postMessage` and `chat.update`.
    let slack = Receiver::start(|body, _| match body["channel"].as_str() {
        Some("C1") => Reply::Json(json!({"ok": true, "channel": "C1", "ts": "1503435956.000247"})),
        _ => Reply::Json(json!({"ok": false, "error": "channel_not_found"})),
    })
    .await;
    let folder = TempDir::new().unwrap();
    let token = write(folder.path(), "token", "xoxb-test\n");
    let secret = write(folder.path(), "secret", "signing");
    let settings = format!(
        "act = {{ notify = 'bot', warm_up = '0s' }}
        actions.bot = {{ slack_channel = 'C1', slack_token_file = '{token}', webhook = '{}' }}
        webhooks.slack = {{ signed_by = 'slack', secret_file = '{secret}' }}",
        slack.url
    );
    let history = past().iter().map(|input| format!("{input}\n")).collect::<String>();
    let history = write(folder.path(), "past.jsonl", history);
    let data = folder.path().join("store");
    assert_eq!(deja(&["replay", &history, "--data-dir", data.to_str().unwrap()], b"").code, 0);
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    let is_current = |body: &Value| body.to_string().contains("incident-3");
    let messages = async |count: usize| {
        eventually("Slack is called", async || {
            let bodies = Vec::from_iter(slack.bodies(0).await.into_iter().filter(is_current));
            (bodies.len() >= count).then_some(bodies)
        })
        .await
    };

    daemon.post("/v1/events", live(outage(2, &POOL))).await;
    let [first, update, reply] = &messages(3).await[..] else { panic!("too many calls") };
    assert!(first["ts"].is_null() && first["text"].as_str().unwrap().contains("pool exhausted"));
    assert!(update["ts"] == "1503435956.000247" && reply["thread_ts"] == update["ts"]);
    assert!(update["text"].as_str().unwrap().contains("*What helped:* Raised the pool."));
    assert_eq!(slack.header("authorization")[0], "Bearer xoxb-test");

    let button = &update["blocks"][1]["elements"][0];
    let payload = json!({"type": "block_actions", "user": {"id": "U1"}, "actions": [button]});
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    let form = form.append_pair("payload", &payload.to_string()).finish();
    let press = async |secret: &str| {
        let time = Timestamp::from(SystemTime::now()).millis() / 1000;
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        mac.update(format!("v0:{time}:{form}").as_bytes());
        let request = daemon
            .request(Method::POST, "/v1/webhooks/slack")
            .header("x-slack-request-timestamp", time)
            .header(
                "x-slack-signature",
                format!("v0={}", hex::encode(mac.finalize().into_bytes())),
            );
        request.body(form.clone()).send().await.unwrap().status()
    };
    assert_eq!(press("another").await, 401);
    assert_eq!(incidents(&daemon, "?state=open").await.len(), 1);
    assert!(press("signing").await.is_success());
    assert_eq!(daemon.get("/v1/incidents/3").await.1["ending"], "fixed");
    assert!(messages(5).await[3]["text"].as_str().unwrap().contains("*Over:*"));
}

#[tokio::test]
async fn a_schedule_sends_the_hand_over() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let settings = format!(
        "act.notify = 'hook'\nactions.hook.webhook = '{}'\nschedules.shift = {{ every = '2s', brief = true }}",
        hook.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    daemon.post("/v1/events", live(vec![line(0, POOL[0])])).await;
    eventually("a hand-over has the open incident", async || {
        hook.bodies(0).await.iter().find(|it| it["brief"]["open"][0]["id"] == "incident-1").cloned()
    })
    .await;
}

/// The times at which people are told of anything.
fn pages(inputs: &[Value]) -> Vec<String> {
    let events = inputs.iter().filter(|input| input["type"].is_null());
    let told = events.zip(replay(&[], inputs)).filter(|(_, decision)| decision["notify"] == true);
    told.map(|(input, _)| input["time"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_run_of_an_error_that_comes_now_and_then_is_told_and_so_is_later_trouble_in_its_log() {
    let lone = (0..6).map(|nth| line(nth * 7200, POOL[1]));
    let run = (1..30).map(|nth| line(36_000 + nth * 10, POOL[1]));
    let other = line(36_295, ("app", "ERROR the avatar has a bad PNG header"));
    let told = pages(&Vec::from_iter(lone.chain(run).chain([other])));
    assert!(told.contains(&at(36_010)) && told.contains(&at(36_295)), "{told:?}");
}

#[test]
fn a_source_that_logs_only_errors_or_has_finished_a_retry_loop_is_not_silent() {
    let work = (0..400).map(|nth| line(nth * 10, ("app", "INFO a job is done")));
    let errors = (400..520).map(|nth| line(nth * 10, POOL[1]));
    let retries = (0..40).map(|nth| line(nth * 5, ("redis", "INFO reconnecting to the primary")));
    let mut inputs = Vec::from_iter(work.chain(errors).chain(retries));
    inputs.sort_by_key(|input| input["time"].to_string());
    assert_eq!(pages(&inputs), [at(4000)]);
}

#[test]
fn a_fix_is_withdrawn_when_the_outage_turns_out_to_be_another() {
    let failed = ("app", "ERROR the request failed");
    let mut first = line(0, failed);
    first["id"] = "first".into();
    let note = json!({"type": "deja.feedback", "time": at(60), "about": "first", "note": "Raised the pool."});
    let full = ("app", "ERROR cannot write the snapshot: no space left on device");
    let again = [line(DAY, failed), line(DAY, full), line(DAY + 1, failed)];
    let decisions = replay(&[], &[&[first, line(0, POOL[1]), note][..], &again].concat());
    assert_eq!(decisions[2]["fix"]["text"], "Raised the pool.");
    assert_eq!(decisions[4]["fix"], Value::Null);
}
