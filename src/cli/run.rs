//! `deja run` and `deja replay`: start, take input, and shut down in order.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use deja_bus::source::nats;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::args::Files;
use super::ingest::{self, Ingest};
use super::screen::Screen;
use crate::{Runtime, Service, Settings, http, telemetry};

/// How long sources get to finish what they have begun, and then clients to read their answers.
const GRACE: Duration = Duration::from_secs(3);
const UPKEEP_PERIOD: Duration = Duration::from_secs(5);

/// A token that SIGTERM or SIGINT cancels.
fn stop_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        signalled.cancel();
        // A second Ctrl-C does not wait. Nothing that was acknowledged is lost by that.
        interrupt.recv().await;
        std::process::exit(130);
    });
    Ok(stop)
}

pub(super) async fn run(
    settings: Settings,
    files: Files,
    screen: Screen,
    is_json: bool,
) -> Result<ExitCode> {
    let (files, stop, metrics) =
        (ingest::open(&files)?, stop_on_signal()?, telemetry::start_metrics()?);
    let mut hangups = signal(SignalKind::hangup())?;
    let address = settings.http.address()?;
    let runtime = Runtime::builder(settings.clone()).start()?;
    let (service, tasks) = (runtime.service(), TaskTracker::new());

    let nats_link = (!settings.nats.url.is_empty()).then(|| service.health().link("nats"));

    // HTTP comes first, so that the probes are answered during recovery.
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; --listen chooses another address"))?;
    let (url, folder) = (format!("http://{}", listener.local_addr()?), settings.data_dir()?);
    tracing::info!("listening on {url}, with data in {}", folder.display());
    // This lets `deja recall --data-dir` find the daemon. Without it, --url still does.
    drop(deja_memory::Directory::announce(&folder, &url));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = axum::serve(listener, http::router(service.clone(), Some(metrics.clone())));
    tasks.spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
    tokio::spawn(upkeep(service.clone(), metrics));

    if let Some(Ok(())) = stop.run_until_cancelled(runtime.ready()).await {
        if let Some(link) = nats_link {
            tasks.spawn(nats::run(settings.nats.clone(), service.inlet(), link, stop.clone()));
        }
        if !files.is_empty() {
            let (stop, ingest) = (
                stop.clone(),
                Ingest { service: service.clone(), files, screen, is_json, stop: stop.clone() },
            );
            tasks.spawn(async move {
                match ingest.run().await {
                    Ok(_) if stop.is_cancelled() => {}
                    Ok(_) => tracing::info!(
                        "still running; ask with `deja recall TEXT`, and stop with Ctrl-C"
                    ),
                    Err(error) => tracing::error!("cannot print decisions, so stopping: {error}"),
                }
            });
        }
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                _ = service.health().wait_until(|_| false) => break,
                _ = hangups.recv() => match runtime.reload_rules() {
                    Ok(rules) => tracing::info!(rules, "read the rules again"),
                    Err(error) => tracing::error!("keeping the old rules: {error}"),
                },
            }
        }
    }

    stop.cancel();
    tasks.close();
    let _ = tokio::time::timeout(GRACE, tasks.wait()).await;
    runtime.stop().await?;
    let _ = tokio::time::timeout(GRACE, tasks.wait()).await;
    tracing::info!("stopped; everything acknowledged is stored");
    Ok(ExitCode::SUCCESS)
}

async fn upkeep(service: Service, metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(UPKEEP_PERIOD).await;
        metrics.run_upkeep();
        // Also notices a stall between two probes that are far apart.
        if let Err(stall) = service.health().liveness(service.intake().pulse()) {
            tracing::error!("{stall}");
        }
    }
}

pub(super) async fn replay(
    settings: Settings,
    files: Files,
    screen: Screen,
    json: bool,
    is_throwaway: bool,
) -> Result<ExitCode> {
    let (files, stop) = (ingest::open(&files)?, stop_on_signal()?);
    let builder = Runtime::builder(settings).replay();
    let runtime = if is_throwaway { builder.throwaway() } else { builder }.start()?;
    let (service, is_json) = (runtime.service(), json || !std::io::stdout().is_terminal());
    let ingest = async {
        runtime.ready().await?;
        Ingest { service, files, screen, is_json, stop: stop.child_token() }.run().await
    };
    let all_taken = stop.run_until_cancelled(ingest).await;
    runtime.stop().await?;
    Ok(if all_taken.context("interrupted")?? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
