//! Too much, too slow and too large.

use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Daemon, deja, filler, gzip};

#[test]
fn a_logs_routine_lines_and_variants_of_its_errors_do_not_wait_for_the_model() {
    let folder = TempDir::new().unwrap();
    let lines = [
        "INFO the cache was warmed",
        "ERROR cannot attach the volume to the server: the device is busy",
        "ERROR cannot attach the volume to the server: the device is gone",
        "ERROR the certificate has expired",
    ];
    let log = lines.map(|line| format!("2026-03-01 10:00:00 {line}\n")).concat();
    let store = ["--data-dir", folder.path().to_str().unwrap()];
    let ask = |args: &[&str], stdin: &str| deja(&[args, &store].concat(), stdin.as_bytes()).json();
    assert_eq!(ask(&["replay", "-"], &log)[2]["verdict"], "related");
    assert_eq!(ask(&["status", "--json"], "")[0]["embedding_backlog"], 2);
}

#[tokio::test]
async fn a_flood_is_shed_with_503_while_probes_and_recall_go_on_and_what_was_acknowledged_is_counted()
 {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    // Each batch waits for one new text's vector, and takes a tenth of the intake meanwhile.
    let send = async |number: usize| {
        let body = format!("{}\n{}", filler(number), "tick 1\n".repeat(12_000));
        let response = daemon.request(Method::POST, "/v1/events").body(body).send().await.unwrap();
        assert!(
            response.status() == 200
                || (response.status() == 503 && response.headers().contains_key("retry-after")),
            "{response:?}"
        );
        response.status() == 200
    };
    let watch = async {
        for _ in 0..20 {
            assert!(daemon.get("/healthz").await.0.is_success());
            daemon.recall("apple").await;
        }
    };
    let (taken, ()) = tokio::join!(futures_util::future::join_all((0..100).map(send)), watch);
    let taken = taken.into_iter().filter(|&is_taken| is_taken).count();
    assert!((1..100).contains(&taken), "{taken}");
    assert_eq!(daemon.status().await["inputs"], taken * 12_001);
}

#[tokio::test]
async fn bombs_and_deep_documents_are_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let bombs = [
        (gzip(&vec![b' '; 1 << 20]).repeat(2000), 413, "larger than"),
        (gzip(b"tick 1")[..12].to_vec(), 400, "gzip"),
        ("{\"a\":".repeat(100_000).into(), 400, "nests"),
        (format!("<testsuite>{}", "<a>".repeat(1_000_000)).into(), 400, "XML"),
        ("x\n".repeat(4_000_000).into(), 413, "send it in parts"),
    ];
    for (body, status, cause) in bombs {
        let response = daemon.request(Method::POST, "/v1/events").body(body).send().await.unwrap();
        let (found, problem) = (response.status(), response.text().await.unwrap());
        assert!(found == status && problem.contains(cause), "{found}: {problem}");
    }
    assert_eq!(daemon.send(Method::POST, "/v1/logs", "[".repeat(100_000)).await.0, 400);
    assert_eq!(daemon.status().await["inputs"], 0);
}

#[tokio::test]
async fn slow_clients_are_hung_up_on_and_keep_no_one_else_waiting() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    let mut stalled = Vec::new();
    for start in [
        "",
        "POST /v1/events HTTP/1.1\r\nHost: local",
        "POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\ntick",
    ]
    .repeat(50)
    {
        stalled
            .push_mut(TcpStream::connect(daemon.url.trim_start_matches("http://")).await.unwrap())
            .write_all(start.as_bytes())
            .await
            .unwrap();
    }
    daemon.post("/v1/events", "tick 1").await;
    for mut connection in stalled {
        let mut answer = String::new();
        connection.read_to_string(&mut answer).await.unwrap();
        assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 408"), "{answer}");
    }
}

#[tokio::test]
async fn a_flood_of_new_text_is_answered_by_its_words_and_embedded_later() {
    let folder = TempDir::new().unwrap();
    let daemon = Daemon::start(folder.path(), &[]).await;
    daemon.event(json!({"text": "My automobile is broken"})).await;
    let flood = (0..1500).map(|number| json!({"text": filler(number)}));
    let alert = json!({"text": "The car does not work", "attrs": {"severity": "critical"}});
    let answer = daemon.post("/v1/events", json!(Vec::from_iter(flood.chain([alert])))).await;
    assert!(daemon.status().await["embedding_backlog"].as_u64().unwrap() > 0);
    // The two have no word in common, so the alert had its vector.
    assert_eq!(answer["decisions"][1500]["recalled"][0]["memory"], "m1");
}
