//! Working memory matters to the result.

use deja::{Action, Input};
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Daemon, Embedded, day, filler, ids};

#[tokio::test]
async fn what_is_going_on_decides_between_two_equally_good_answers() {
    for (going_on, expected) in [
        ("FATAL the Postgres database refuses every SQL connection", "database"),
        ("FATAL outgoing email is stuck in the SMTP mail queue", "mail"),
    ] {
        let deja = Embedded::start(&[]).await;
        deja.send(
            Input::event("Restarting the Postgres database fixed the outage")
                .with_id("database")
                .at(day(0.0)),
        )
        .await;
        deja.send(
            Input::event("Restarting the SMTP mail relay fixed the outage")
                .with_id("mail")
                .at(day(1.0)),
        )
        .await;
        deja.send(Input::event(going_on).with_id("now").at(day(3.0))).await;
        let answer = deja.ask("which restart fixed the outage?").await;
        assert_eq!(ids(&answer)[0], expected, "{answer:#?}");
    }
}

#[tokio::test]
async fn a_fix_is_shown_once_for_a_run_of_repeats_and_again_for_the_next_run() {
    let deja = Embedded::start(&[]).await;
    let alert =
        |time: f64| Input::event("Disk /var is 91% full").with_id(&time.to_string()).at(day(time));
    deja.send(alert(0.0)).await;
    deja.note("0", "Rotated the logs.").await;
    deja.send(Input::event(filler(1)).at(day(0.5))).await;
    let actions: Vec<_> = deja
        .send_all([1.0, 1.001, 1.002].map(alert))
        .await
        .iter()
        .map(|decision| decision.action)
        .collect();
    assert_eq!(actions, [Action::Surface, Action::Suppress, Action::Suppress]);
}

#[tokio::test]
async fn pins_take_at_most_half_of_the_slots_and_survive_a_crash() {
    let (folder, slots) = (TempDir::new().unwrap(), ["--set", "brain.working_memory=2"]);
    let daemon = Daemon::start(folder.path(), &slots).await;
    let fill = async |daemon: &Daemon, first: usize| {
        daemon
            .post("/v1/events", json!([first, first + 1].map(|n| json!({"text": filler(n)}))))
            .await
    };
    fill(&daemon, 0).await;
    assert_eq!(daemon.send(Method::PUT, "/v1/working-memory/m1", "").await.0, 204);
    assert_eq!(daemon.send(Method::PUT, "/v1/working-memory/m2", "").await.0, 409);
    drop(daemon);
    let daemon = Daemon::start(folder.path(), &slots).await;
    fill(&daemon, 10).await;
    let held = daemon.get("/v1/working-memory").await.1;
    assert_eq!(
        (&held[0]["memory"], &held[0]["pinned"], &held[1]["text"]),
        (&json!("m1"), &json!(true), &json!(filler(11)))
    );
}
