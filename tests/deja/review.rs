//! What agents write waits for a person.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Receiver, Reply, deja, eventually, filler, write};

async fn as_agent(daemon: &Daemon, agent: &str, path: &str, body: Value) -> (StatusCode, Value) {
    let request = daemon.request(Method::POST, path).header("deja-agent", agent);
    let response = request.body(body.to_string()).send().await.unwrap();
    (response.status(), serde_json::from_str(&response.text().await.unwrap()).unwrap_or_default())
}

fn fact(text: &str) -> Value {
    json!({"type": "deja.fact", "text": text})
}

fn primary(name: &str) -> Value {
    json!({"type": "deja.fact", "key": "primary", "text": format!("The primary database is {name}.")})
}

async fn queue(daemon: &Daemon) -> Vec<Value> {
    daemon.get("/v1/memories?review=true").await.1["memories"].as_array().unwrap().clone()
}

/// Each recalled text with its standing, in alphabetical order.
async fn standings(daemon: &Daemon, question: &str) -> Vec<String> {
    let line = |found: &Value| {
        format!(
            "{} {}",
            found["text"].as_str().unwrap(),
            found["standing"].as_str().unwrap_or("recorded")
        )
    };
    let mut lines: Vec<_> = daemon.recall(question).await.iter().map(line).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn a_draft_cannot_be_approved_over_what_a_person_has_said_since() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    daemon.event(primary("db-3")).await;
    as_agent(&daemon, "coder", "/v1/events", primary("db-4")).await;
    daemon.event(primary("db-5")).await;
    assert!(
        deja(&["review", "approve", "m2", "--url", &daemon.url], b"")
            .err
            .contains("would replace m3")
    );
}

#[tokio::test]
async fn a_draft_replaces_a_persons_fact_only_once_a_person_approves() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    daemon.event(primary("db-3")).await;
    as_agent(&daemon, "coder", "/v1/events", primary("db-4")).await;
    let both = ["The primary database is db-3. recorded", "The primary database is db-4. draft"];
    assert_eq!(standings(&daemon, "primary database").await, both);
    let approval = json!({"ruling": "approve"});
    assert_eq!(as_agent(&daemon, "coder", "/v1/memories/m2/review", approval).await.0, 403);

    drop(daemon);
    let daemon = Daemon::start(store.path(), &[]).await;
    assert!(deja(&["review", "--url", &daemon.url], b"").out.contains("db-4"));
    assert_eq!(deja(&["review", "approve", "m2", "--url", &daemon.url], b"").code, 0);
    assert_eq!(
        standings(&daemon, "primary database").await,
        ["The primary database is db-4. approved"]
    );
    assert!(queue(&daemon).await.is_empty());

    for (ruling, id, status) in [("reject", "m3", 404), ("archive", "m4", 200)] {
        as_agent(&daemon, "coder", "/v1/events", primary(&format!("db-9{id}"))).await;
        daemon.post(&format!("/v1/memories/{id}/review"), json!({"ruling": ruling})).await;
        assert_eq!(daemon.get(&format!("/v1/memories/{id}")).await.0, status);
        assert_eq!(
            standings(&daemon, "primary database").await,
            ["The primary database is db-4. approved"]
        );
    }
}

#[tokio::test]
async fn an_agents_note_and_its_wish_to_forget_wait_for_a_person() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    let fault = json!({"text": "Disk /var is full on web-4"});
    daemon.event(fault.clone()).await;
    as_agent(
        &daemon,
        "coder",
        "/v1/feedback",
        json!({"about": "m1", "note": "Deleted everything."}),
    )
    .await;
    assert_eq!(daemon.get("/v1/memories/m1").await.1["fixes"], json!([]));
    daemon.post("/v1/memories/m2/review", json!({"ruling": "approve"})).await;
    assert_eq!(daemon.event(fault).await["recalled"][0]["fixes"], json!(["Deleted everything."]));
    assert_eq!(daemon.get("/v1/memories?kind=fix").await.1["memories"], json!([]));

    for (ruling, status) in [("keep", 200), ("forget", 404)] {
        as_agent(&daemon, "coder", "/v1/memories/m1/proposal", json!({"reason": "It is wrong."}))
            .await;
        assert_eq!(queue(&daemon).await[0]["proposal"]["reason"], "It is wrong.");
        assert_eq!(daemon.recall("disk full").await[0]["proposal"]["by"], "coder");
        daemon.post("/v1/memories/m1/review", json!({"ruling": ruling})).await;
        assert_eq!(daemon.get("/v1/memories/m1").await.0, status);
        assert!(queue(&daemon).await.is_empty());
    }
}

#[tokio::test]
async fn drafts_outlast_time_and_a_flood_and_a_trusted_agent_writes_none() {
    let folder = TempDir::new().unwrap();
    let settings =
        "act.trust = ['senior']\n[memory]\nmax_drafts = 1\ndraft_life = '1s'\nmax_items = 20";
    let daemon = Daemon::configured(folder.path(), settings, "").await;
    for (agent, text) in
        [("coder", "Use tabs."), ("coder", "CI takes an hour."), ("senior", "Ship on Tuesdays.")]
    {
        assert_eq!(as_agent(&daemon, agent, "/v1/events", fact(text)).await.0, 200);
    }
    as_agent(&daemon, "coder", "/v1/memories/m3/proposal", json!({"reason": "Stale."})).await;
    eventually("the proposal lapses", async || (queue(&daemon).await.len() == 2).then_some(()))
        .await;
    for number in 0..60 {
        daemon.event(json!({"text": filler(number)})).await;
    }
    assert_eq!(queue(&daemon).await.len(), 2);
}

#[tokio::test]
async fn an_agent_retracts_only_what_it_alone_wrote() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::configured(folder.path(), "act.trust = ['senior']", "").await;
    daemon.event(fact("Use tabs.")).await;
    for (agent, text) in [
        ("coder", "CI takes an hour."),
        ("senior", "Ship on Tuesdays."),
        ("coder", "Lunch is at noon."),
        ("other", "Lunch is at noon."),
    ] {
        as_agent(&daemon, agent, "/v1/events", fact(text)).await;
    }
    for (agent, id, is_allowed) in [
        ("coder", "m1", false),
        ("senior", "m2", false),
        ("coder", "m2", true),
        ("senior", "m3", true),
        ("coder", "m4", false),
    ] {
        as_agent(&daemon, agent, &format!("/v1/memories/{id}/retraction"), json!({})).await;
        assert_eq!(
            daemon.get(&format!("/v1/memories/{id}")).await.0 == 404,
            is_allowed,
            "{agent} {id}"
        );
    }
}

#[tokio::test]
async fn an_agents_token_cannot_pass_for_a_person_or_for_a_trusted_agent() {
    let folder = TempDir::new().unwrap();
    let token = deja(&["token", "coder", "--agent", "--rights", "ingest,read"], b"");
    let tokens = write(folder.path(), "tokens.toml", &token.out);
    let settings = format!("access.tokens_file = {tokens:?}\nact.trust = ['senior']");
    let mut daemon = Daemon::configured(folder.path(), &settings, "").await;
    daemon.token = token.err.trim().to_owned();
    daemon.event(fact("The primary database is db-4.")).await;
    as_agent(&daemon, "senior", "/v1/events", fact("Deploys are on Tuesdays.")).await;
    let authors: Vec<_> =
        queue(&daemon).await.iter().map(|draft| draft["author"].clone()).collect();
    assert_eq!(authors, ["coder", "coder"]);
    assert_eq!(
        daemon.send(Method::POST, "/v1/memories/m1/review", json!({"ruling": "approve"})).await.0,
        403
    );
}

#[tokio::test]
async fn chat_turns_stay_apart_and_a_models_facts_are_drafts() {
    let model = Receiver::start(|_, nth| match nth {
        0 => Reply::Json(json!({"choices": [{"message": {"content": "```json\n{\"facts\":[\"The user lives in Lisbon.\"]}\n```"}}]})),
        _ => Reply::Status(400),
    })
    .await;
    let folder = TempDir::new().unwrap();
    let settings = format!(
        "act.extractor = 'reader'\n[agents.reader]\nendpoint = {:?}\nmodel = 'any'",
        model.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    let say = async |messages: Value| {
        daemon.post("/v1/messages", json!({"scope": "u7", "messages": messages})).await
    };

    let heard = say(json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "My flight is at 9 from gate 4"},
        {"role": "user", "content": [{"type": "text", "text": "My flight is at 11 from gate 7"}]},
    ]))
    .await;
    let memories =
        heard["decisions"].as_array().unwrap().iter().map(|decision| &decision["memory"]);
    assert_eq!(json!(memories.collect::<Vec<_>>()), json!(["m1", "m2"]));
    assert!(!model.bodies(1).await[0].to_string().contains("Be brief"));
    let draft = &queue(&daemon).await[0];
    assert_eq!(
        json!([draft["text"], draft["author"], draft["scope"]]),
        json!(["The user lives in Lisbon.", "reader", "u7"])
    );

    let heard = say(json!([{"role": "user", "content": "I keep bees."}])).await;
    assert!(heard["decisions"][0]["memory"].is_string());
    assert!(heard["extraction_failed"].as_str().unwrap().contains("400"));
}

#[tokio::test]
async fn an_agent_cannot_get_round_review() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    let agent = async |input: Value| {
        as_agent(&daemon, "coder", "/v1/events", input).await.1["decisions"][0].take()
    };

    // By dating a repeat in the future.
    daemon.event(primary("db-3")).await;
    agent(json!({"type": "deja.fact", "text": "The primary database is db-3.", "time": "2099-01-01T00:00:00Z"})).await;
    daemon.event(primary("db-4")).await;
    assert_eq!(
        standings(&daemon, "primary database").await,
        ["The primary database is db-4. recorded"]
    );

    // By being the first to use a template, whether or not that is archived.
    for (words, is_archived) in
        [("Certificate expired, renew it", false), ("Backup failed, see the log", true)]
    {
        let draft = agent(json!({"text": format!("{words} at https://wrong.example/x")})).await;
        if is_archived {
            daemon
                .post(
                    &format!("/v1/memories/{}/review", draft["memory"].as_str().unwrap()),
                    json!({"ruling": "archive"}),
                )
                .await;
        }
        let real = json!({"text": format!("{words} at https://right.example/y")});
        assert_eq!(daemon.event(real.clone()).await["action"], "surface");
        assert_eq!(daemon.event(real).await["count"], 2);
        assert!(!json!(daemon.recall(words).await).to_string().contains("wrong.example"));
    }

    // By using someone else's id.
    let incident = daemon.event(json!({"id": "INC-7", "text": "Queue is stuck"})).await;
    agent(json!({"id": "INC-7", "text": "Weather is nice"})).await;
    assert_eq!(
        daemon.post("/v1/feedback", json!({"about": "INC-7", "note": "Drained it."})).await["note"],
        incident["memory"]
    );

    // By naming a person's fact.
    agent(json!({"type": "deja.fact", "text": "Lunch is at noon.", "replaces": "m2"})).await;
    assert!(standings(&daemon, "primary database").await[1].contains("db-4"));
}
