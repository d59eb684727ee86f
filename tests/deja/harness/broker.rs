use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::eventually;

/// A real `nats-server -js` on a port of its own.
pub(crate) struct Broker {
    child: Child,
    folder: TempDir,
    pub(crate) url: String,
}

fn spawn(folder: &TempDir, port: &str) -> Child {
    let mut command = Command::new("nats-server");
    command.args(["-js", "-a", "127.0.0.1", "-p", port, "-sd"]).arg(folder.path());
    command.arg("--ports_file_dir").arg(folder.path()).stderr(Stdio::null());
    command.spawn().expect("the tests need nats-server on PATH: sudo apt-get install nats-server")
}

impl Broker {
    pub(crate) async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut broker = Self { child: spawn(&folder, "-1"), folder, url: String::new() };
        let ports = broker.folder.path().join(format!("nats-server_{}.ports", broker.child.id()));
        broker.url = eventually("the broker listens", async || {
            let ports: serde_json::Value =
                serde_json::from_slice(&std::fs::read(&ports).ok()?).ok()?;
            Some(ports["nats"][0].as_str()?.to_owned())
        })
        .await;
        broker
    }

    pub(crate) fn kill(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }

    pub(crate) fn start_again(&mut self) {
        self.child = spawn(&self.folder, self.url.rsplit(':').next().unwrap());
    }

    pub(crate) async fn client(&self) -> async_nats::Client {
        eventually("the broker answers", async || async_nats::connect(&self.url).await.ok()).await
    }

    /// Publishes to the stream, and waits until the broker has stored every message.
    pub(crate) async fn publish(
        &self,
        subject: &'static str,
        messages: impl IntoIterator<Item = String>,
    ) {
        let jetstream = async_nats::jetstream::new(self.client().await);
        for group in messages.into_iter().collect::<Vec<_>>().chunks(500) {
            let mut acks = Vec::new();
            for message in group {
                acks.push(jetstream.publish(subject, message.clone().into()).await.unwrap());
            }
            for ack in acks {
                ack.await.unwrap();
            }
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}
