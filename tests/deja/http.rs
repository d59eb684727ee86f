//! The HTTP routes.

use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::Daemon;

#[tokio::test]
async fn an_event_is_stored_recalled_credited_and_deleted() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let event = json!({"id": "INC-7", "title": "Checkout p99 above 2 s", "text": "Pool exhausted on db-3."});
    let path = format!(
        "/v1/memories/{}",
        daemon.post("/v1/events", &event).await["decisions"][0]["memory"].as_str().unwrap()
    );
    let again = &daemon.post("/v1/events", &event).await["decisions"][0];
    assert_eq!(
        (&again["verdict"], &again["count"]),
        (&json!("repeat"), &json!(1)),
        "a redelivery changes nothing"
    );

    let (before, question) = (daemon.get(&path).await.1, json!({"text": "why was checkout slow?"}));
    let asked = daemon.post("/v1/recall", &question).await;
    assert_eq!(asked["recalled"][0]["events"], json!(["INC-7"]));
    assert!(
        daemon.get(&path).await.1["strength"].as_f64() <= before["strength"].as_f64(),
        "being recalled is no reward"
    );
    let receipt = daemon
        .post("/v1/feedback", json!({"about": asked["id"], "helped": ["INC-7", "nobody"]}))
        .await;
    assert_eq!((&receipt["credited"], &receipt["unknown"]), (&json!(1), &json!(["nobody"])));
    assert!(daemon.get(&path).await.1["strength"].as_f64() > before["strength"].as_f64());

    for (series, value) in [
        ("deja_verdicts_total{verdict=\"new\"}", 1.0),
        ("deja_rewards_total{kind=\"helped\"}", 1.0),
        ("deja_feedback_unknown_total", 1.0),
        ("deja_phase_seconds_count{phase=\"recall\"}", 2.0),
        ("deja_memory_items", 1.0),
    ] {
        assert_eq!(daemon.metric(series).await, value, "{series}");
    }

    assert!(daemon.send(Method::DELETE, &path, "").await.0.is_success());
    drop(daemon);
    let daemon = Daemon::start(folder.path(), &[]).await;
    assert_eq!(daemon.get(&path).await.0, 404);
    assert_eq!(daemon.post("/v1/recall", &question).await["recalled"], json!([]));
    assert_eq!(daemon.get("/v1/working-memory").await.1, json!([]));
}

#[tokio::test]
async fn a_partly_bad_batch_names_its_bad_items_and_keeps_the_rest() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    for body in [
        r#"[7, {"id":"a","text":"one"}, {"text":1}, {"id":"b","text":"two"}]"#,
        "{\n{\"id\":\"a\",\"text\":\"one\"}\n{}\n{\"id\":\"b\",\"text\":\"two\"}",
    ] {
        let answer = daemon.post("/v1/events", body).await;
        let column = |list: &str, name: &str| {
            json!(
                answer[list].as_array().unwrap().iter().map(|item| &item[name]).collect::<Vec<_>>()
            )
        };
        assert_eq!(
            (column("decisions", "id"), column("refused", "index")),
            (json!(["a", "b"]), json!([0, 2])),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn every_error_is_a_problem_document() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let huge = json!({"text": "x".repeat(1 << 20)}).to_string();
    for (method, path, body, status, detail) in [
        (Method::POST, "/v1/events", "", 400, "the body is empty"),
        (Method::POST, "/v1/events", "{\"text\":", 400, "item 0: broken JSON"),
        (Method::POST, "/v1/events", &huge, 413, "the limit is 1048576"),
        (Method::POST, "/v1/recall", "{}", 400, "needs \"text\""),
        (Method::POST, "/v1/recall", r#"{"text":"x","limit":-1}"#, 400, "\"limit\""),
        (Method::POST, "/v1/feedback", r#"{"about":"x"}"#, 400, "feedback needs"),
        (Method::GET, "/v1/memories/m9", "", 404, "there is no memory m9"),
        (Method::GET, "/v1/memories/nine", "", 404, "look like \"m42\""),
        (Method::GET, "/v1/why", "", 400, "missing field `id`"),
        (Method::GET, "/v1/events", "", 405, "another method"),
        (Method::GET, "/nowhere", "", 404, "no such route"),
    ] {
        let response = daemon
            .http
            .request(method, format!("{}{path}", daemon.url))
            .body(body.to_owned())
            .send()
            .await
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
            (status, "application/problem+json"),
            "{path}"
        );
        let problem: serde_json::Value = response.json().await.unwrap();
        assert!(
            problem["status"] == status && problem["detail"].as_str().unwrap().contains(detail),
            "{problem}"
        );
    }
}
