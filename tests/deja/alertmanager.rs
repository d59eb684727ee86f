//! The first recipe, against a real Alertmanager and a real Prometheus.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Receiver, eventually};

/// One of Prometheus's servers, with a configuration of its own.
struct Server {
    child: Child,
    url: String,
    _folder: TempDir,
}

impl Server {
    fn start(program: &str, configuration: &Value, args: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("config.yml"), configuration.to_string()).unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new(program);
        command
            .current_dir(folder.path())
            .args(["--config.file=config.yml", &format!("--web.listen-address={address}")])
            .args(args);
        let child = command
            .stderr(Stdio::null())
            .spawn()
            .unwrap_or_else(|_| panic!("the tests need {program}: sudo apt-get install {program}"));
        Self { child, url: format!("http://{address}"), _folder: folder }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

#[tokio::test]
async fn a_note_on_one_alert_reaches_the_webhook_when_a_like_one_fires_on_another_host() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let settings =
        format!("[act]\nnotify = 'hook'\nwarm_up = '0s'\n[actions.hook]\nwebhook = '{}'", hook.url);
    let deja = Daemon::configured(folder.path(), &settings, "").await;
    let route = json!({"receiver": "deja", "group_by": ["..."], "group_wait": "0s", "group_interval": "200ms", "repeat_interval": "400ms"});
    let receiver = json!({"name": "deja", "webhook_configs": [{"url": format!("{}/v1/events", deja.url), "send_resolved": true}]});
    let alertmanager = Server::start(
        "prometheus-alertmanager",
        &json!({"route": route, "receivers": [receiver]}),
        &["--cluster.listen-address=", "--storage.path=data"],
    );
    let job = json!({"job_name": "deja", "scrape_interval": "1s", "static_configs": [{"targets": [deja.url.trim_start_matches("http://")]}]});
    let prometheus = Server::start(
        "prometheus",
        &json!({"scrape_configs": [job]}),
        &["--storage.tsdb.path=data"],
    );

    let send = async |host: &str, percent: u8, is_over: bool| {
        let mut alert = json!({
            "labels": {"alertname": "DiskFull", "instance": host, "severity": "warning"},
            "annotations": {"summary": "A disk is nearly full", "description": format!("/var on {host} is {percent}% full")},
        });
        if is_over {
            alert["endsAt"] = json!(deja::Timestamp::from(std::time::SystemTime::now()));
        }
        let request =
            || deja.http.post(format!("{}/api/v2/alerts", alertmanager.url)).json(&[&alert]).send();
        eventually("Alertmanager takes the alert", async || {
            request().await.ok()?.error_for_status().ok()
        })
        .await;
    };
    send("alpha", 91, false).await;
    let first = hook.bodies(1).await.remove(0);
    let memory =
        async || deja.get(&format!("/v1/memories/{}", first["memory"].as_str().unwrap())).await.1;
    eventually("it is notified again", async || {
        (deja.metric("deja_inputs_total{via=\"http\"}").await >= 2.0).then_some(())
    })
    .await;
    assert_eq!(memory().await["count"], 1, "the same occurrence counts once");

    deja.post("/v1/feedback", json!({"about": first["id"], "note": "Rotated the logs."})).await;
    send("alpha", 91, true).await;
    eventually("the resolution rewards the note", async || {
        (memory().await["evaluation"] == "rewarded").then_some(())
    })
    .await;

    send("beta", 96, false).await;
    let is_second = |body: &Value| body["subject"] == "beta";
    let second = async || hook.bodies(2).await.into_iter().find(is_second);
    let second = eventually("the other host is told of", second).await;
    assert_eq!((&second["subject"], &second["fix"]), (&json!("beta"), &json!("Rotated the logs.")));
    send("alpha", 93, false).await;
    eventually("firing again counts again", async || (memory().await["count"] == 3).then_some(()))
        .await;

    let query = format!("{}/api/v1/query?query=sum(deja_rewards_total)", prometheus.url);
    eventually("Prometheus has scraped the reward", async || {
        let answer: Value = deja.http.get(&query).send().await.ok()?.json().await.ok()?;
        (answer["data"]["result"][0]["value"][1] == "1").then_some(())
    })
    .await;
}

#[tokio::test]
async fn alertmanager_sends_again_what_deja_was_too_busy_for() {
    let folder = TempDir::new().unwrap();
    let deja = Daemon::start(folder.path(), &["--set", "per_second=1"]).await;
    // With so long an interval, only a retry brings an alert a second time.
    let route = json!({"receiver": "deja", "group_by": ["..."], "group_wait": "0s", "group_interval": "1h"});
    let receiver =
        json!({"name": "deja", "webhook_configs": [{"url": format!("{}/v1/events", deja.url)}]});
    let alertmanager = Server::start(
        "prometheus-alertmanager",
        &json!({"route": route, "receivers": [receiver]}),
        &["--cluster.listen-address=", "--storage.path=data"],
    );
    let alerts =
        Vec::from_iter((1..=4).map(
            |host| json!({"labels": {"alertname": "Down", "instance": format!("web-{host}")}}),
        ));
    eventually("Alertmanager has the alerts", async || {
        let request = deja.http.post(format!("{}/api/v2/alerts", alertmanager.url));
        request.json(&alerts).send().await.ok()?.error_for_status().ok()
    })
    .await;
    assert_eq!(deja.wait_for_inputs(4).await, 4);
    assert!(deja.metric("deja_overloads_total").await > 0.0);
}
