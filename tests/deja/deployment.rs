//! The deployment files, against the real tools and the real metrics.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Broker, Daemon};

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

#[test]
fn promtool_accepts_the_alert_rules_and_their_tests() {
    for args in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        let output = Command::new("promtool").args(args).current_dir(CONFIG).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[tokio::test]
async fn every_metric_that_the_alerts_and_the_dashboard_name_exists() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    // A histogram shows with its first value, so there must be an input, an effect and a checkpoint.
    let settings = ["memory.erase_after=0s", "act.notify=log", "actions.log.command=true"];
    let daemon = Daemon::start(
        folder.path(),
        &[&["--nats", &broker.url][..], &settings.map(|setting| ["--set", setting]).concat()]
            .concat(),
    )
    .await;
    daemon.event(json!({"text": "The queue is stuck", "attrs": {"severity": "critical"}})).await;
    daemon.send(reqwest::Method::DELETE, "/v1/learned", "").await;
    daemon.post("/v1/forget", json!({"scope": "none"})).await;
    let is_there = |metrics: &str, name: &str| {
        metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name))
    };
    let scraped = async || {
        Some(daemon.get("/metrics").await.1.as_str()?.to_owned()).filter(|metrics| {
            is_there(metrics, "deja_checkpoint_seconds_count")
                && is_there(metrics, "deja_effects_total")
        })
    };
    let metrics = crate::harness::eventually("all has happened once", scraped).await;

    for file in ["alerts.yml", "grafana-dashboard.json"] {
        let text = std::fs::read_to_string(format!("{CONFIG}/{file}")).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<&str> = words.filter(|word| word.starts_with("deja_")).collect();
        let missing: Vec<_> = names.iter().filter(|name| !is_there(&metrics, name)).collect();
        assert!(names.len() > 5 && missing.is_empty(), "{file} names {missing:?}");
    }
}
