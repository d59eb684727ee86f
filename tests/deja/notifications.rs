//! Triage that people keep switched on, and the outbox that delivers it.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Receiver, Reply, deja, eventually, filler};

fn settings(hook: &Receiver, act: &str, action: &str) -> String {
    format!("[act]\nnotify = 'hook'\n{act}\n[actions.hook]\nwebhook = '{}'\n{action}", hook.url)
}

const NO_WARM_UP: &str = "warm_up = '0s'";

fn critical(text: &str) -> Value {
    json!({"text": text, "attrs": {"severity": "critical"}})
}

#[tokio::test]
async fn a_known_event_on_a_new_subject_shows_count_last_seen_and_the_fix_from_the_feedback_link() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let daemon = Daemon::configured(folder.path(), &settings(&hook, NO_WARM_UP, ""), "").await;
    let alert =
        |host: &str| json!({"subject": host, "text": format!("Disk <b>full</b> on {host}")});
    daemon.event(alert("alpha")).await;
    let link = hook.bodies(1).await[0]["feedback_url"]
        .as_str()
        .unwrap()
        .replace("http://127.0.0.1:0", &daemon.url);
    let page = daemon.http.get(&link).send().await.unwrap().text().await.unwrap();
    assert!(page.contains("Disk &lt;b&gt;full") && page.contains("<form"), "{page}");
    let filled = daemon
        .http
        .post(&link)
        .header("content-type", "application/x-www-form-urlencoded")
        .body("note=Rotated+the+logs");
    assert!(filled.send().await.unwrap().status().is_success());

    daemon.event(alert("alpha")).await;
    daemon.event(alert("beta")).await;
    let sent = &hook.bodies(2).await[1];
    assert_eq!(
        (&sent["subject"], &sent["count"], &sent["fix"]),
        (&json!("beta"), &json!(3), &json!("Rotated the logs"))
    );
    assert!(sent["last_seen"].is_string() && sent["reason"] == "new_subject", "{sent}");
}

#[tokio::test]
async fn a_storm_sends_one_digest_and_slack_gets_text_as_text() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let act = format!("{NO_WARM_UP}\nstorm_limit = 2\nstorm_window = '4s'");
    let daemon =
        Daemon::configured(folder.path(), &settings(&hook, &act, "template = 'slack'"), "").await;
    let storm = (0..30).map(|number| json!({"text": format!("<!channel> \"{}\"", filler(number))}));
    daemon
        .post(
            "/v1/events",
            json!(storm.chain([critical("The database is gone")]).collect::<Vec<_>>()),
        )
        .await;
    let texts: Vec<String> =
        hook.bodies(4).await.iter().map(|body| body["text"].as_str().unwrap().to_owned()).collect();
    assert!(
        texts[0].starts_with(&format!("*New:* &lt;!channel&gt; \"{}\"", filler(0))),
        "{texts:#?}"
    );
    assert!(texts[2].contains("The database is gone"), "noise does not hold back what is critical");
    assert!(
        texts[3].starts_with("*28 more events*") && !texts.concat().contains("<!"),
        "{texts:#?}"
    );
    eventually("the outbox is empty", async || {
        (daemon.get("/v1/activity").await.1["outbox"] == 0).then_some(())
    })
    .await;
    assert_eq!(hook.bodies(0).await.len(), 4);
}

#[tokio::test]
async fn backfill_warm_up_and_muted_memories_tell_no_one_unless_critical() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let told = async |daemon: &Daemon, input: Value| {
        daemon.event(input).await["effects"] == json!(["notify hook"])
    };
    let daemon = Daemon::configured(folder.path(), &settings(&hook, "", ""), "").await;
    assert!(
        !told(&daemon, json!({"text": filler(0)})).await
            && told(&daemon, critical(&filler(1))).await
    );
    drop(daemon);

    let daemon = Daemon::configured(
        folder.path(),
        &settings(&hook, NO_WARM_UP, ""),
        "[[rule]]\nwhen = 'scope == \"hushed\"'\naction = 'suppress'",
    )
    .await;
    assert!(!told(&daemon, json!({"text": filler(2), "time": "2020-01-01"})).await);
    assert!(
        told(
            &daemon,
            json!({"text": filler(3), "time": "2020-01-01", "attrs": {"severity": "critical"}})
        )
        .await
    );
    assert!(
        told(
            &daemon,
            json!({"text": filler(4), "scope": "hushed", "attrs": {"severity": "critical"}})
        )
        .await,
        "no rule hides a first critical"
    );

    let on = |host: &str| json!({"text": filler(0), "subject": host});
    assert_eq!(deja(&["mute", "m1", "--until", "1h", "--url", &daemon.url], b"").code, 0);
    assert!(!told(&daemon, on("alpha")).await);
    assert_eq!(deja(&["mute", "m1", "--remove", "--url", &daemon.url], b"").code, 0);
    assert!(told(&daemon, on("beta")).await);
}

#[tokio::test]
async fn a_delivery_survives_sigkill_and_is_retried_under_one_idempotency_key() {
    let reply = |_: &Value, earlier| match earlier {
        0 => Reply::Never,
        1 => Reply::Status(500),
        2 => Reply::Busy("3600"),
        _ => Reply::Text(""),
    };
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::start(reply).await);
    let start = async || Daemon::configured(folder.path(), &settings(&hook, "", ""), "").await;
    let daemon = start().await;
    daemon.event(critical("The database is gone")).await;
    hook.bodies(1).await;
    drop(daemon);
    let daemon = start().await;
    hook.bodies(3).await;

    // The plain back-off would have tried again long before a timer of two seconds.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    let keys = hook.header("idempotency-key");
    assert!(keys.len() == 3 && keys.iter().all(|key| *key == keys[0]), "{keys:?}");
    assert_eq!(daemon.get("/v1/activity").await.1["outbox"], 1);
}

#[tokio::test]
async fn a_refused_delivery_is_a_dead_letter_that_can_be_tried_again() {
    let hook = Receiver::start(
        |_, earlier| if earlier == 0 { Reply::Status(403) } else { Reply::Text("") },
    )
    .await;
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::configured(folder.path(), &settings(&hook, "", ""), "").await;
    daemon.event(critical("The database is gone")).await;
    let id = daemon.activity("dead_letters", 1).await[0]["id"].to_string();
    assert!(deja(&["activity", "--url", &daemon.url], b"").out.contains(" answered 403 Forbidden"));
    assert_eq!(deja(&["retry", &id, "--url", &daemon.url], b"").code, 0);
    assert_eq!(hook.bodies(2).await[1]["headline"], "The database is gone");
    daemon.activity("dead_letters", 0).await;
}

#[tokio::test]
async fn a_rate_limit_holds_the_next_call_back() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let daemon =
        Daemon::configured(folder.path(), &settings(&hook, "", "per_minute = 1"), "").await;
    daemon.post("/v1/events", json!([critical(&filler(0)), critical(&filler(1))])).await;
    eventually("one is delivered", async || {
        (daemon.get("/v1/activity").await.1["outbox"] == 1).then_some(())
    })
    .await;
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert_eq!(hook.bodies(1).await.len(), 1);
}
