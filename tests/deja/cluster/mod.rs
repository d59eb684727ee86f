//! Several workers on real NATS servers.

mod copies;
mod stuck;
mod takeover;

use tempfile::TempDir;

use crate::harness::Daemon;

const PARTITIONS: usize = 4;
const SCOPES: usize = 12;

/// Returns once it answers HTTP, ready or not. Later settings override earlier ones.
async fn spawn_worker(folder: &TempDir, name: &str, url: &str, more: &[&str]) -> Daemon {
    let partitions = format!("cluster.partitions={PARTITIONS}");
    let settings = [&[&*partitions, "embedder.threads=1"], more].concat();
    let args: Vec<&str> = ["--nats", url]
        .into_iter()
        .chain(settings.into_iter().flat_map(|setting| ["--set", setting]))
        .collect();
    Daemon::spawn(&folder.path().join(name), &args).await
}

async fn worker(folder: &TempDir, name: &str, url: &str, more: &[&str]) -> Daemon {
    let worker = spawn_worker(folder, name, url, more).await;
    worker.wait_until_ready().await;
    worker
}
