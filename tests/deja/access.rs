//! No one reads what is not theirs.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Broker, Certificates, Daemon, deja, eventually, filler, write};

const RIGHTS: [&str; 4] = ["ingest", "read", "review", "admin"];

/// A new token, and its entry.
fn token(name: &str, rights: &str, tenant: &str) -> (String, String) {
    let run = deja(&["token", name, "--rights", rights, "--tenant", tenant], b"");
    (run.err.trim().to_owned(), run.out)
}

/// Every route of the table that the router is built from: its method, path and right.
fn routes() -> Vec<(Method, String, String)> {
    let rows = include_str!("../../src/http/routes.rs")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("route("));
    let route = |row: &str| {
        let cells: Vec<&str> = row.split(',').map(|cell| cell.trim().trim_matches('"')).collect();
        (cells[0].parse().unwrap(), cells[1].to_owned(), cells[2].to_lowercase())
    };
    rows.map(route).collect()
}

#[tokio::test]
async fn every_route_turns_away_no_token_too_few_rights_and_another_tenant() {
    let folder = TempDir::new().unwrap();
    let all_but = |right: &str| {
        RIGHTS[..3].iter().filter(|other| **other != right).copied().collect::<Vec<_>>().join(",")
    };
    let lacking = RIGHTS.map(|right| token(right, &all_but(right), "acme"));
    let (owner, rival) = (token("owner", "admin", "acme"), token("rival", "admin", "rival"));
    let entries: String =
        lacking.iter().chain([&owner, &rival]).map(|(_, entry)| &**entry).collect();
    assert!(!entries.contains(&owner.0));
    let settings = format!(
        "[access]\ntokens_file = {:?}\n[tenants.acme]\n[tenants.rival]",
        write(folder.path(), "tokens.toml", entries)
    );
    let mut daemon = Daemon::configured(folder.path(), &settings, "").await;

    daemon.token.clone_from(&owner.0);
    daemon.event(json!({"id": "e1", "text": "The zeppelin hangar is flooded", "media": [{"data": "emVwcGVsaW4="}]})).await;
    daemon.post("/v1/feedback", json!({"about": "e1", "note": "Pumped the zeppelin dry."})).await;
    daemon.send(Method::PUT, "/v1/lexicon", json!({"words": ["zeppelin", "airship"]})).await;
    let before = daemon.get("/v1/memories/m1").await.1;

    assert!(routes().len() > 30);
    for (method, pattern, right) in routes() {
        let id = if pattern.contains("memor") { "m1" } else { "1" };
        let path = pattern
            .replace("{id}", id)
            .replace("{sha256}", before["media"][0]["sha256"].as_str().unwrap());
        let (path, body) = match &*path {
            "/v1/why" => (path + "?id=e1", json!({})),
            "/feedback" => (path + "?about=e1", json!({})),
            "/v1/forget" => (path, json!({"everything": true})),
            _ => (path, json!({"type": "deja.query", "text": "flooded hangar"})),
        };
        let lacks_it = &lacking[RIGHTS.iter().position(|known| *known == right).unwrap()].0;
        for (token, expected) in [("", 401), ("deja_0", 401), (lacks_it, 403)] {
            daemon.token = token.to_owned();
            assert_eq!(
                daemon.send(method.clone(), &path, &body).await.0,
                expected,
                "{method} {path} with {token:?}"
            );
        }
        daemon.token.clone_from(&rival.0);
        assert_eq!(
            daemon
                .request(method.clone(), &path)
                .header("deja-tenant", "acme")
                .send()
                .await
                .unwrap()
                .status(),
            403
        );
        // The stream has no end to wait for.
        let mut response =
            daemon.request(method.clone(), &path).body(body.to_string()).send().await.unwrap();
        let answer = match &*path {
            "/v1/decisions" => format!("{:?}", response.chunk().await.unwrap()),
            _ => response.text().await.unwrap(),
        };
        assert!(
            !answer.contains("zeppelin") && !answer.contains("owner"),
            "{method} {path}: {answer}"
        );
    }
    daemon.token.clone_from(&owner.0);
    let after = daemon.get("/v1/memories/m1").await.1;
    assert_eq!(
        json!([after["text"], after["pinned"], after["fixes"]]),
        json!([before["text"], false, before["fixes"]])
    );

    // A token that may only send learns the verdict, and nothing of what is held.
    daemon.token.clone_from(&lacking[1].0);
    let decision = daemon.event(json!({"text": "The zeppelin hangar is flooded"})).await;
    assert_eq!(json!([decision["verdict"], decision["recalled"]]), json!(["repeat", []]));
    assert_eq!(
        daemon
            .send(Method::POST, "/v1/events", json!({"type": "deja.query", "text": "hangar"}))
            .await
            .0,
        400
    );

    daemon.token.clone_from(&owner.0);
    daemon.send(Method::DELETE, "/v1/memories/m1", "").await;
    let changes = daemon.get("/v1/audit?changes=true&limit=1").await.1;
    assert_eq!(
        json!([changes[0]["who"], changes[0]["did"], changes[0]["status"]]),
        json!(["owner", "DELETE /v1/memories/m1", 204])
    );

    write(folder.path(), "tokens.toml", rival.1);
    daemon.signal("HUP");
    eventually("the token is revoked", async || {
        daemon.get("/v1/status").await.0.eq(&401).then_some(())
    })
    .await;
}

#[tokio::test]
async fn tenants_have_their_own_subjects_ids_budgets_and_rates() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let settings = format!(
        "[nats]\nurl = '{}'\n[tenants.noisy]\nmax_items = 20\nper_second = 10\n[tenants.quiet]\nmax_items = 20",
        broker.url
    );
    let daemon = Daemon::configured(folder.path(), &settings, "").await;
    let ask = async |tenant: &str, method, path: &str, body: Value| {
        let response = daemon
            .request(method, path)
            .header("deja-tenant", tenant)
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        (response.status(), response.json::<Value>().await.unwrap())
    };
    broker.publish("deja.quiet.in.a", [filler(0)]).await;
    eventually("it is taken in", async || {
        (ask("quiet", Method::GET, "/v1/status", json!({})).await.1["items"] == 1).then_some(())
    })
    .await;

    let flood = ask(
        "noisy",
        Method::POST,
        "/v1/events",
        (0..300).map(|number| json!({"text": filler(number)})).collect(),
    )
    .await
    .1;
    assert_eq!(
        json!([flood["decisions"][0]["memory"], flood["decisions"][0]["verdict"]]),
        json!(["m1", "new"])
    );
    assert_eq!(ask("noisy", Method::POST, "/v1/events", json!({"text": "more"})).await.0, 503);
    let quiet = ask("quiet", Method::POST, "/v1/events", json!({"text": filler(0)})).await.1;
    assert_eq!(
        json!([quiet["decisions"][0]["memory"], quiet["decisions"][0]["count"]]),
        json!(["m1", 2])
    );
    assert_eq!(ask("noisy", Method::GET, "/v1/status", json!({})).await.1["items"], 20);
    assert_eq!(
        json!([daemon.status().await["items"], daemon.status().await["max_items"]]),
        json!([0, 999_960])
    );
}

#[tokio::test]
async fn without_tokens_neither_the_network_nor_a_web_page_gets_in() {
    let folder = TempDir::new().unwrap();
    let refused =
        deja(&["run", "--listen", "0.0.0.0:0", "--data-dir", folder.path().to_str().unwrap()], b"");
    assert!(refused.code == 2 && refused.err.contains("access.allow_anonymous"), "{refused:?}");

    let daemon = Daemon::start(folder.path(), &["--set", "access.hosts=deja.example"]).await;
    for (header, value, status) in [
        ("host", "rebound.example:7341", 403),
        ("origin", "https://evil.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("origin", &daemon.url, 200),
        ("host", "localhost:7341", 200),
        ("host", "Deja.example", 200),
    ] {
        let response = daemon
            .request(Method::POST, "/v1/events")
            .header(header, value)
            .body("tick")
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{header}: {value}");
    }
}

#[tokio::test]
async fn with_a_certificate_it_speaks_only_tls() {
    let (folder, certificates) = (TempDir::new().unwrap(), Certificates::new());
    let tls = [
        format!("http.cert_file={}", certificates.cert),
        format!("http.key_file={}", certificates.key),
    ];
    let mut daemon = Daemon::spawn(folder.path(), &["--set", &tls[0], "--set", &tls[1]]).await;
    assert!(daemon.http.get(daemon.url.replace("https", "http")).send().await.is_err());
    let authority =
        reqwest::Certificate::from_pem(&std::fs::read(&certificates.ca).unwrap()).unwrap();
    daemon.http =
        reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    daemon.wait_until_ready().await;
    assert_eq!(daemon.event(json!({"text": "tick"})).await["verdict"], "new");
    let listen = format!("http.listen={}", daemon.url.trim_start_matches("https://"));
    assert_eq!(
        deja(&["health", "--ready", "--set", &tls[0], "--set", &listen], b"").out,
        "ready\n"
    );
}

#[tokio::test]
async fn a_webhook_is_taken_only_with_its_senders_signature_and_is_never_trusted() {
    let folder = TempDir::new().unwrap();
    let secret = write(folder.path(), "secret", "shared between the two\n");
    let signers = [
        ("github", "x-hub-signature-256", "sha256="),
        ("sentry", "sentry-hook-signature", ""),
        ("grafana", "x-grafana-alerting-signature", ""),
    ];
    let hooks: String = signers
        .iter()
        .map(|(name, ..)| {
            format!("[webhooks.{name}]\nsigned_by = '{name}'\nsecret_file = {secret:?}\n")
        })
        .collect();
    let mut daemon = Daemon::configured(folder.path(), &hooks, "").await;
    daemon.token.clear();

    let body = json!({"type": "deja.fact", "text": "The door is open"}).to_string();
    let sign = |signed: &str| {
        hex::encode(
            Hmac::<sha2::Sha256>::new_from_slice(b"shared between the two")
                .unwrap()
                .chain_update(signed)
                .finalize()
                .into_bytes(),
        )
    };
    let post = |name: &str| {
        daemon.request(Method::POST, &format!("/v1/webhooks/{name}")).body(body.clone())
    };
    for (name, header, prefix) in signers {
        assert_eq!(post(name).send().await.unwrap().status(), 401);
        for (signed, status) in [("another body", 401), (&body, 200)] {
            assert_eq!(
                post(name)
                    .header(header, format!("{prefix}{}", sign(signed)))
                    .send()
                    .await
                    .unwrap()
                    .status(),
                status,
                "{name}"
            );
        }
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (time, status) in [(now - 3600, 401), (now, 200)] {
        let timed = post("grafana")
            .header("x-grafana-alerting-timestamp", time)
            .header(signers[2].1, sign(&format!("{time}:{body}")));
        assert_eq!(timed.send().await.unwrap().status(), status);
    }
    assert_eq!(
        json!([daemon.status().await["inputs"], daemon.status().await["kinds"]["fact"]]),
        json!([4, 0])
    );
}
