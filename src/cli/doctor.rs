//! `deja doctor` and `deja setup`: is everything there, and getting what is not.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use axum::http::Method;
use deja_bus::source::nats;
use deja_embed::{Embedder, catalogue};
use deja_model::Bytes;
use deja_store::Directory;
use serde_json::json;

use super::args::Daemon;
use super::views::Sheet;
use crate::client::Client;
use crate::{Settings, Status};
use deja_embed::setup;
use deja_service::settings::EmbedderSettings;

pub(super) async fn doctor(
    mut settings: Settings,
    daemon: Daemon,
    is_json: bool,
) -> Result<ExitCode> {
    // A check must not change what it checks.
    settings.embedder.offline = true;
    let mut checks = Vec::new();
    if daemon.url.is_none() {
        checks.push(("model", check_model(&settings.embedder).await));
    }
    checks.push(("store", check_store(&settings, daemon.url.as_deref()).await));
    if daemon.url.is_none() && !settings.nats.url.is_empty() {
        checks.push((
            "bus",
            nats::check(&settings.nats).await.map_err(|error| anyhow::anyhow!("{error}")),
        ));
    }

    let (is_well, mut sheet, mut rows) =
        (checks.iter().all(|(_, result)| result.is_ok()), Sheet::default(), Vec::new());
    for (name, result) in checks {
        let (ok, detail) = (result.is_ok(), result.unwrap_or_else(|error| format!("{error:#}")));
        sheet.row(name, format!("{}: {detail}", if ok { "ok" } else { "FAILED" }));
        rows.push(json!({"name": name, "ok": ok, "detail": detail}));
    }
    let text =
        if is_json { format!("{}\n", json!({"ok": is_well, "checks": rows})) } else { sheet.0 };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn check_model(settings: &EmbedderSettings) -> Result<String> {
    let files = setup::model_files(settings).await?;
    let dimensions = Embedder::start(&files, 1)?.dimensions();
    Ok(format!(
        "{} ({dimensions} dimensions) in {}, on {}",
        files.name,
        files.folder.display(),
        files.runtime.display()
    ))
}

/// Opening a store reads every record and checks its checksum.
async fn check_store(settings: &Settings, url: Option<&str>) -> Result<String> {
    if url.is_none() && !Directory::holds_store(&settings.data_dir()?) {
        return Ok(format!(
            "none yet; `deja run` will make one in {}",
            settings.data_dir()?.display()
        ));
    }
    let client = Client::connect(settings, url).await?;
    let answer = client.request(Method::GET, "/v1/status", None).await;
    client.close().await?;
    let Status { memory, problems, .. } = serde_json::from_value(answer?)?;
    if !problems.is_empty() {
        bail!("{}", problems.join("; "));
    }
    Ok(format!(
        "{} memories in {} of {}",
        memory.items,
        Bytes(memory.disk_bytes),
        Bytes(memory.max_bytes)
    ))
}

/// Asks this machine's daemon, for a container that has no other HTTP client.
pub(super) async fn health(settings: &Settings, ready: bool) -> Result<ExitCode> {
    let url = format!(
        "{}/{}",
        settings.http.local_url(settings.http.address()?),
        if ready { "readyz" } else { "healthz" }
    );
    // The certificate names the daemon as others see it, and nothing secret is sent.
    let client = setup::http_client()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .timeout(std::time::Duration::from_secs(5));
    let response = client.build()?.get(&url).send().await.map_err(|error| {
        anyhow::anyhow!("no answer from {url}: {}", anyhow::anyhow!(error).root_cause())
    })?;
    let (is_well, answer) =
        (response.status().is_success(), response.json::<serde_json::Value>().await?);
    if !is_well {
        bail!("{}", answer["detail"].as_str().unwrap_or_default());
    }
    writeln!(std::io::stdout(), "{}", answer["status"].as_str().unwrap_or_default())?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn setup(settings: Settings, list: bool) -> Result<ExitCode> {
    let text = if list {
        catalogue()
            .iter()
            .map(|entry| format!("{:36} {}\n", entry.name, entry.repository))
            .collect()
    } else {
        let (model, folder) =
            (check_model(&settings.embedder).await?, settings.embedder.download_dir()?);
        format!(
            "Ready: {model}.\nFor a machine without a network, copy {} there and name it in embedder.download_dir.\n",
            folder.display()
        )
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
