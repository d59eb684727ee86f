//! The example agent looks after the example shop, which the test breaks.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, eventually};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/medic");

/// A Python server, and its address.
struct Script(Child, String);

impl Script {
    fn start(name: &str, args: &[&str]) -> Self {
        let mut command = Command::new("python3");
        let command = command
            .arg(format!("{EXAMPLE}/{name}"))
            .arg("0")
            .args(args)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, line.rsplit(' ').next().unwrap().to_owned())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

struct Ward {
    folder: TempDir,
    settings: String,
    shop: Script,
    _agent: Script,
}

impl Ward {
    fn new(recall: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let files = folder.path().join("shop").display().to_string();
        let (shop, agent) = (Script::start("shop.py", &[&files]), Script::start("agent.py", &[]));
        let settings = (std::fs::read_to_string(format!("{EXAMPLE}/deja.toml")).unwrap())
            .replace("127.0.0.1:8800", &agent.1)
            .replace("127.0.0.1:8801", &shop.1)
            .replace("/tmp/deja-shop", &files)
            .replace("[agents.medic]", &format!("[agents.medic]\nrecall = {recall}"));
        Self { folder, settings, shop, _agent: agent }
    }

    async fn deja(&self) -> Daemon {
        Daemon::configured(self.folder.path(), &self.settings, "").await
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("shop").join(name)
    }

    async fn is_healthy(&self, deja: &Daemon) -> bool {
        deja.http
            .get(format!("http://{}/", self.shop.1))
            .send()
            .await
            .unwrap()
            .status()
            .is_success()
    }

    /// Breaks the shop by writing these files, and raises the alert. Returns the alert's memory.
    async fn break_it(&self, deja: &Daemon, files: &[String], alert: &str) -> Value {
        files.iter().for_each(|name| std::fs::write(self.file(name), "garbage").unwrap());
        assert!(!self.is_healthy(deja).await);
        deja.event(json!({"text": alert})).await["memory"].take()
    }

    /// Waits for the goal's episode, and returns it with the number of actions that it tells of.
    async fn cured(&self, deja: &Daemon, alert: &Value) -> (Value, usize) {
        let view =
            async |id: &Value| deja.get(&format!("/v1/memories/{}", id.as_str().unwrap())).await.1;
        let episode = eventually("the goal is reached", async || {
            let alert = view(alert).await;
            Some(view(&alert["links"].as_array()?.iter().find(|link| link["kind"] == "helped")?["memory"]).await)
        })
        .await;
        assert!(self.is_healthy(deja).await);
        let steps = episode["text"]
            .as_str()
            .unwrap()
            .lines()
            .filter(|line| line.starts_with(char::is_numeric))
            .count();
        (episode, steps)
    }
}

/// The actions taken for three faults, and then for the first again in other words.
async fn treat_four_faults(recall: bool) -> (Vec<usize>, Value) {
    let ward = Ward::new(recall);
    let (deja, prices) = (ward.deja().await, ["prices.json".to_owned()]);
    let alert = ward.break_it(&deja, &prices, "The shop cannot parse its price list").await;

    // SIGKILL in the middle of the goal, which is pinned in working memory until it ends.
    eventually("a remedy has been tried", async || {
        (deja.get("/v1/activity").await.1["goals"][0]["steps"].as_array()?.len() >= 2).then_some(())
    })
    .await;
    assert!(
        deja.get("/v1/working-memory")
            .await
            .1
            .as_array()
            .unwrap()
            .iter()
            .any(|slot| slot["memory"] == alert && slot["pinned"] == true)
    );
    drop(deja);
    assert_eq!(
        std::fs::read_to_string(ward.file("prices.json")).unwrap(),
        "garbage",
        "it was killed too late"
    );
    let deja = ward.deja().await;
    let (first_episode, first) = ward.cured(&deja, &alert).await;

    let mut steps = vec![first];
    for (files, alert) in [
        (
            (0..20).map(|number| format!("spool/{number}")).collect(),
            "No space is left in the spool folder",
        ),
        (vec!["orders.lock".to_owned()], "Orders hang on a lock that nobody holds"),
        (prices.to_vec(), "Reading the shop's prices fails with a JSON syntax error"),
    ] {
        let alert = ward.break_it(&deja, &files, alert).await;
        steps.push(ward.cured(&deja, &alert).await.1);
    }
    assert!(
        deja.get("/v1/working-memory")
            .await
            .1
            .as_array()
            .unwrap()
            .iter()
            .all(|slot| slot["pinned"] == false)
    );
    (steps, deja.get(&format!("/v1/memories/{}", first_episode["id"].as_str().unwrap())).await.1)
}

#[tokio::test]
async fn a_fault_that_returns_in_other_words_takes_fewer_steps_and_rewards_the_episode() {
    let (steps, episode) = treat_four_faults(true).await;
    assert_eq!((steps[0], steps[3]), (7, 3), "{steps:?}");
    assert!(episode["text"].as_str().unwrap().starts_with("Done: restore_prices"));
    assert_eq!((&episode["evaluation"], &episode["helped"]), (&json!("rewarded"), &json!(1)));
}

#[tokio::test]
async fn with_recall_switched_off_it_takes_as_many_steps_as_before() {
    let (steps, episode) = treat_four_faults(false).await;
    assert_eq!((steps, &episode["helped"]), (vec![7, 3, 5, 7], &json!(0)));
}
