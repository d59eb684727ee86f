//! What sets a repeat apart, which fix is offered, and who and where a memory's inputs were.

use deja::{Action, Decision, Edit, Input, MemoryId, Reason};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Embedded, Receiver, Reply, day, deja, eventually, replay};

fn fix_of(decision: &Decision) -> Option<&str> {
    decision.known_fix().map(|fix| &*fix.text)
}

fn from(source: &str, subject: &str, text: &str) -> Value {
    json!({"source": source, "subject": subject, "text": text})
}

#[tokio::test]
async fn what_is_usual_survives_a_restart_and_an_excursion_comes_with_its_evidence() {
    let mut deja = Embedded::start(&[]).await;
    let line = |millis: u32| Input::event(format!("INFO checkout answered in {millis} ms"));
    deja.send_all((0..60).map(|nth| line(20 + nth % 8 * 10))).await;
    deja.restart().await;
    let decisions = deja.send_all([line(31_250), line(30_000)]).await;
    assert_eq!(decisions[0].evidence.as_deref(), Some("31,250 ms; usually 20 to 90"));
    assert_eq!([decisions[0].action, decisions[1].action], [Action::Surface, Action::Suppress]);
}

#[tokio::test]
async fn a_fix_is_offered_for_its_own_problem_and_names_its_event() {
    let deja = Embedded::start(&[]).await;
    let refused = |url: &str| Input::event(format!("ERROR connect() to upstream {url} refused"));
    deja.send(refused("http://10.0.0.5:7523/checkout").with_id("shop")).await;
    deja.note("shop", "Restarted the shop.").await;
    deja.event("disk", "HostOutOfDiskSpace: less than 10% of the disk is left on web-1").await;
    deja.note("disk", "Deleted old archives.").await;

    let same = deja.send(refused("http://10.0.0.5:7523/cart")).await;
    assert_eq!(same.known_fix().unwrap().event.as_deref(), Some("shop"));
    let other = deja.send(refused("http://10.0.0.5:9200/search")).await;
    assert_eq!((other.action, other.fix), (Action::Surface, Some(None)));

    let alike = Input::event("HostOutOfMemory: less than 10% of the memory is left on web-1");
    let first = deja.send(alike.clone()).await;
    assert_eq!((fix_of(&first), first.similar), (None, Some(MemoryId(2))));
    // A person knows better.
    deja.helped(&first.id, "disk").await;
    assert_eq!(fix_of(&deja.send(alike).await), Some("Deleted old archives."));
}

#[tokio::test]
async fn a_note_on_an_earlier_repeat_is_for_that_repeat_alone() {
    let deja = Embedded::start(&[]).await;
    let failed = |errno: u32| Input::event(format!("ERROR write failed, errno={errno}"));
    deja.send_all([failed(11), failed(28).with_id("full"), failed(11)]).await;
    deja.note("full", "Freed some space.").await;
    assert_eq!(fix_of(&deja.send(failed(11)).await), None);
    assert_eq!(fix_of(&deja.send(failed(28)).await), Some("Freed some space."));
}

#[test]
fn an_error_from_another_source_is_news_once() {
    let lines = ["staging", "staging", "production", "production"]
        .map(|source| from(source, "", "ERROR the database refuses connections"));
    let actions: Vec<_> = replay(&[], &lines).iter().map(|it| it["action"] != "suppress").collect();
    assert_eq!(actions, [true, false, true, false]);
}

#[tokio::test]
async fn a_healthy_reading_after_a_fix_is_no_relapse() {
    let deja = Embedded::start(&[]).await;
    let disk =
        |percent: u32, days| Input::event(format!("INFO disk {percent}% used")).at(day(days));
    deja.send_all((0..30).map(|nth| disk(20 + nth % 3, 0.0))).await;
    deja.send(disk(99, 0.001).with_id("full")).await;
    deja.note("full", "Deleted old archives.").await;
    assert_eq!(deja.send(disk(21, 0.005)).await.reason, None);
}

#[tokio::test]
async fn a_relapse_says_that_the_fix_did_not_hold_and_the_fix_is_no_longer_offered() {
    let deja = Embedded::start(&[]).await;
    let fault = |days| Input::event("ERROR no connection slots are left").at(day(days));
    deja.send(fault(0.0).with_id("first")).await;
    deja.note("first", "Restarted it.").await;
    let relapse = deja.send(fault(0.004)).await;
    assert_eq!((relapse.reason, fix_of(&relapse)), (Some(Reason::Relapse), None));
    assert!(relapse.evidence.unwrap().contains("did not hold"));
    assert_eq!(deja.memory("first").await.evaluation, deja::Evaluation::Penalised);
}

#[test]
fn one_exception_on_two_urls_is_one_problem_headed_by_it() {
    let trace = |url: &str, exception: &str| json!({"text": format!("ERROR request {url} failed\nTraceback (most recent call last):\n  File \"app.py\", line 6, in db\n    connect()\n{exception}")});
    let slots = "OperationalError: no slots are left";
    let decisions = replay(
        &[],
        &[
            trace("checkout", slots),
            trace("list?page=4", slots),
            trace("checkout", "KeyError: 'id'"),
        ],
    );
    assert_eq!(
        json!(Vec::from_iter(decisions.iter().map(|it| &it["memory"]))),
        json!(["m1", "m1", "m2"])
    );
    assert_eq!(decisions[1]["recalled"][0]["text"], slots);
}

#[test]
fn a_failed_request_is_not_likened_to_a_good_one_and_a_url_sets_no_level() {
    let line = |url: &str, status| json!({"text": format!("10.0.0.1 - - \"GET {url} HTTP/1.1\" {status} 157")});
    let decisions = replay(&[], &[line("/find?q=fatal", 200), line("/cart", 502)]);
    assert_eq!(decisions[0]["action"], "surface");
    assert_eq!(decisions[1]["recalled"], json!([]));
}

#[test]
fn the_first_error_of_a_silent_log_tells_someone_and_a_new_logs_routine_does_not() {
    let at = |time: &str, source, text| json!({"time": format!("2026-03-01T{time}Z"), "source": source, "text": text});
    let decisions = replay(
        &[],
        &[
            at("00:00:00", "app", "INFO alive"),
            at("09:00:00", "error.log", "ERROR upstream is down"),
            at("09:00:01", "access.log", "INFO listening"),
        ],
    );
    assert_eq!(
        json!(Vec::from_iter(decisions.iter().map(|it| &it["notify"]))),
        json!([null, true, null])
    );
}

#[tokio::test]
async fn alerts_with_other_labels_fire_and_resolve_on_their_own() {
    let deja = Embedded::start(&[]).await;
    let alert = |env: &str, status: &str| {
        let mut alert = Input::event("The gateway is burning its budget");
        [("alertname", "Burn"), ("env", env), ("status", status)]
            .into_iter()
            .for_each(|(key, value)| alert.attrs.set(key, value));
        alert
    };
    let steps = [
        ("staging", "firing"),
        ("production", "firing"),
        ("staging", "resolved"),
        ("production", "firing"),
        ("staging", "firing"),
    ];
    let decisions = deja.send_all(steps.map(|(env, status)| alert(env, status))).await;
    let reasons = [1, 3, 4].map(|step| decisions[step].reason);
    assert_eq!(reasons, [Some(Reason::NewSubject), None, Some(Reason::Returned)]);
}

#[tokio::test]
async fn a_list_shows_the_latest_wording_and_filters_by_any_subject() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    for host in 1..=20 {
        daemon
            .event(from(
                "nodes",
                &format!("web-{host}"),
                &format!("Disk is {}% full on web-{host}", 70 + host),
            ))
            .await;
    }
    for (filter, text) in
        [("", "Disk is 90% full on web-20"), ("?subject=web-7", "Disk is 77% full on web-7")]
    {
        assert_eq!(
            daemon.get(&format!("/v1/memories{filter}")).await.1["memories"][0]["text"],
            text
        );
    }
    let memory = daemon.get("/v1/memories/m1").await.1;
    daemon
        .send(
            Method::PUT,
            "/v1/memories/m1",
            json!({"title": "Disks fill up", "text": memory["text"]}),
        )
        .await;
    let edited = daemon.get("/v1/memories/m1").await.1;
    assert!(memory["examples"][0].is_string() && edited["examples"] == memory["examples"]);
}

#[tokio::test]
async fn forgetting_a_source_erases_its_inputs_and_no_other_sources() {
    for (forgotten, kept) in [("staging", "production"), ("production", "staging")] {
        let store = TempDir::new().unwrap();
        let daemon = Daemon::start(store.path(), &[]).await;
        for source in ["staging", "production", "production"] {
            let event =
                daemon.event(from(source, "", &format!("cannot charge /cards/{source}/7"))).await;
            daemon
                .post(
                    "/v1/feedback",
                    json!({"about": event["id"], "note": format!("Mended {source}.")}),
                )
                .await;
        }
        assert_eq!(
            daemon.post("/v1/forget", json!({"filter": {"source": forgotten}})).await["memories"],
            1
        );
        let memory = daemon.get("/v1/memories/m1").await.1;
        assert_eq!(memory["count"], if kept == "staging" { 1 } else { 2 });
        assert_eq!(memory["fixes"][0]["text"], format!("Mended {kept}."));
        let export = deja(&["export", "-", "--url", &daemon.url], b"").out;
        assert!(export.contains(kept) && !export.contains(forgotten));
    }
}

#[tokio::test]
async fn a_verdict_can_be_changed_or_withdrawn_and_a_note_edited_or_removed() {
    let deja = Embedded::start(&[]).await;
    let memory = deja.event("old", "The queue is stuck").await;
    deja.event("new", "Mail is late").await;
    let record = async || {
        let memory = deja.memory("old").await;
        (memory.helped, memory.misled, deja.memory("new").await.links.len())
    };
    deja.feedback("new", |feedback| feedback.misled.push("old".into())).await;
    assert_eq!(record().await, (0, 1, 1));
    deja.helped("new", "old").await;
    assert_eq!(record().await, (1, 0, 1));
    deja.feedback("new", |feedback| feedback.withdrawn.push("old".into())).await;
    assert_eq!(record().await, (0, 0, 0));

    deja.note("old", "Fed the zebra.").await;
    for text in [Some("Drained it."), None] {
        let note = deja.memory("old").await.fixes[0].id.clone();
        deja.service().edit(Edit::Note(memory, note, text.map(str::to_owned))).await.unwrap();
        assert_eq!(fix_of(&deja.send(Input::event("The queue is stuck")).await), text);
        assert!(deja.ask("zebra").await.recalled.is_empty());
    }
}

#[tokio::test]
async fn work_for_an_agent_is_not_dropped_as_a_repeat() {
    let agent =
        Receiver::start(|_, _| Reply::Json(json!({"goal": "Handle it", "done": "Handled."}))).await;
    let folder = TempDir::new().unwrap();
    let settings = format!("act.agent = 'a'\n[agents.a]\nurl = '{}'", agent.url);
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    let orders = json!([{"text": "refund order 1001"}, {"text": "refund order 1777"}]);
    daemon.post("/v1/events", orders).await;
    assert!(json!(agent.bodies(2).await).to_string().contains("1777"));

    for asked in 3..=4 {
        daemon.event(json!({"text": "ERROR the shop is down"})).await;
        agent.bodies(asked).await;
        let episodes = async || {
            daemon.get("/v1/memories?kind=episode&source=deja/a").await.1["memories"]
                .as_array()
                .unwrap()
                .len()
        };
        eventually("the goal has ended", async || (episodes().await == asked).then_some(())).await;
    }
}
