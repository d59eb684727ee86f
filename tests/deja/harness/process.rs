use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use reqwest::{Method, StatusCode};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

/// The binary, with none of the caller's settings.
fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_deja"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("DEJA_")) {
        command.env_remove(name);
    }
    command.env("DEJA_EMBEDDER_OFFLINE", "true");
    command
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Run {
    pub(crate) fn json(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs a command to its end.
pub(crate) fn deja(args: &[&str], stdin: &[u8]) -> Run {
    let mut input = NamedTempFile::new().unwrap();
    input.write_all(stdin).unwrap();
    let output = command().args(args).stdin(input.reopen().unwrap()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// The decisions of a replay that must go well.
pub(crate) fn replay(args: &[&str], inputs: &[Value]) -> Vec<Value> {
    let lines: String = inputs.iter().map(|input| format!("{input}\n")).collect();
    let run = deja(&[&["replay", "--trust", "-"], args].concat(), lines.as_bytes());
    assert_eq!(run.code, 0, "{}", run.err);
    run.json()
}

/// A running `deja run`. Dropping it sends SIGKILL.
pub(crate) struct Daemon {
    child: Child,
    log: NamedTempFile,
    pub(crate) url: String,
    pub(crate) http: reqwest::Client,
    /// What requests carry, unless it is empty.
    pub(crate) token: String,
}

impl Daemon {
    /// Returns once it answers HTTP, ready or not.
    pub(crate) async fn spawn(data_dir: &Path, args: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || Stdio::from(File::options().append(true).open(log.path()).unwrap());
        let mut command = command();
        command.args(["run", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir).args(args);
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn().unwrap();
        #[expect(deprecated, reason = "the provider that deja itself uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut daemon = Self { child, log, url: String::new(), http, token: String::new() };
        daemon.url =
            daemon.wait_for_log("listening on ").await.split(',').next().unwrap().to_owned();
        daemon
    }

    pub(crate) async fn start(data_dir: &Path, args: &[&str]) -> Self {
        let daemon = Self::spawn(data_dir, args).await;
        daemon.wait_until_ready().await;
        daemon
    }

    /// Starts it in `folder`, with these settings and rules.
    pub(crate) async fn configured(folder: &Path, settings: &str, rules: &str) -> Self {
        let [settings_file, rules_file] =
            [("deja.toml", settings), ("rules.toml", rules)].map(|(name, text)| {
                std::fs::write(folder.join(name), text).unwrap();
                folder.join(name).display().to_string()
            });
        Self::start(
            &folder.join("store"),
            &["--config", &settings_file, "--set", &format!("act.rules={rules_file}")],
        )
        .await
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// The rest of the first whole line of its output that holds `text`.
    pub(crate) async fn wait_for_log(&mut self, text: &str) -> String {
        eventually(text, async || {
            assert!(self.child.try_wait().unwrap().is_none(), "deja ended: {}", self.log());
            Some(self.log().split_once(text)?.1.split_once('\n')?.0.to_owned())
        })
        .await
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    pub(crate) async fn wait_until_ready(&self) {
        eventually("deja is ready", async || {
            self.get("/readyz").await.0.is_success().then_some(())
        })
        .await;
    }

    /// Waits until it has taken in at least this many events and facts, and returns how many.
    pub(crate) async fn wait_for_inputs(&self, count: u64) -> u64 {
        let taken =
            async || self.status().await["inputs"].as_u64().filter(|&inputs| inputs >= count);
        eventually(&format!("{count} inputs are taken in"), taken).await
    }

    /// What a query recalls.
    pub(crate) async fn recall(&self, text: &str) -> Vec<Value> {
        self.post("/v1/recall", serde_json::json!({"text": text})).await["recalled"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: impl ToString,
    ) -> (StatusCode, Value) {
        let request = self.request(method, path);
        let response = request
            .header("content-type", "application/json")
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub(crate) async fn get(&self, path: &str) -> (StatusCode, Value) {
        self.send(Method::GET, path, "").await
    }

    /// The answer to a POST that must go well.
    pub(crate) async fn post(&self, path: &str, body: impl ToString) -> Value {
        let (status, answer) = self.send(Method::POST, path, body).await;
        assert!(status.is_success(), "{status}: {answer}");
        answer
    }

    pub(crate) async fn status(&self) -> Value {
        self.get("/v1/status").await.1
    }

    /// Sends one input, and returns its decision.
    pub(crate) async fn event(&self, input: Value) -> Value {
        self.post("/v1/events", input).await["decisions"][0].take()
    }

    /// Waits until this list of `/v1/activity` has `count` entries.
    pub(crate) async fn activity(&self, list: &str, count: usize) -> Vec<Value> {
        let listed = async || {
            self.get("/v1/activity").await.1[list]
                .as_array()
                .filter(|entries| entries.len() == count)
                .cloned()
        };
        eventually(&format!("there are {count} {list}"), listed).await
    }

    /// The value of one series, named with its labels.
    pub(crate) async fn metric(&self, series: &str) -> f64 {
        let (_, text) = self.get("/metrics").await;
        let value = text
            .as_str()
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("there is no {series}")).parse().unwrap()
    }

    pub(crate) fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    pub(crate) async fn terminate(mut self) -> ExitStatus {
        self.signal("TERM");
        eventually("deja has exited", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        if std::thread::panicking() {
            eprintln!("deja's output:\n{}", self.log());
        }
    }
}
