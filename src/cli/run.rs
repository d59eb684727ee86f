//! `deja run` and `deja replay`: start, take input, and shut down in order.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::args::Files;
use super::ingest::{self, Ingest, Shown};
use super::screen::Screen;
use crate::http::Server;
use crate::node::{Node, Sources};
use crate::{Runtime, Settings, SettingsError, telemetry};

/// How long sources get to finish what they have begun, and then clients to read their answers.
const GRACE: Duration = Duration::from_secs(3);
const UPKEEP_PERIOD: Duration = Duration::from_secs(5);

/// The exit status of a replay that has found something that its baseline lacks.
const SOMETHING_NEW: u8 = 3;

/// A token that SIGTERM or SIGINT cancels.
pub(super) fn stop_on_signal() -> Result<CancellationToken> {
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
    tenant: &str,
    files: Files,
    screen: Screen,
    is_json: bool,
) -> Result<ExitCode> {
    let (files, stop, metrics) =
        (ingest::open(&files, &settings)?, stop_on_signal()?, telemetry::start_metrics()?);
    if settings.cluster.is_on() && !files.is_empty() {
        return Err(SettingsError(
            "a cluster takes its input by HTTP and NATS, not from files".to_owned(),
        )
        .into());
    }
    let mut hangups = signal(SignalKind::hangup())?;
    let (running, tasks) = (Node::start(&settings)?, TaskTracker::new());
    let sources = Sources::plan(&running.node, &settings, &stop)?;

    // HTTP comes first, so that the probes are answered during recovery.
    let server = Server::bind(&settings.http).await?;
    announce(&settings, &server)?;
    tasks.spawn(server.serve(
        crate::mcp::router(Arc::clone(&running.node), Some(metrics.clone())),
        tasks.clone(),
        stop.clone(),
    ));
    tokio::spawn(upkeep(Arc::clone(&running.node), metrics));

    let mut result = stop.run_until_cancelled(running.ready()).await.unwrap_or(Ok(()));
    if result.is_ok() && !stop.is_cancelled() {
        sources.start(&tasks);
        if let Some(service) = running.node.tenants[tenant].service().filter(|_| !files.is_empty())
        {
            tasks.spawn(read_files(Ingest {
                service: service.clone(),
                files,
                screen,
                is_json,
                shown: Shown::Usual,
                stop: stop.clone(),
            }));
        }
        let reload = async {
            while hangups.recv().await.is_some() {
                running.reload(&settings);
            }
        };
        tokio::select! {
            ended = running.run(&stop) => result = ended,
            () = reload => {}
        }
    }

    stop.cancel();
    tasks.close();
    let _ = tokio::time::timeout(GRACE, tasks.wait()).await;
    result.and(running.stop().await)?;
    let _ = tokio::time::timeout(GRACE, tasks.wait()).await;
    tracing::info!("stopped; everything acknowledged is stored");
    Ok(ExitCode::SUCCESS)
}

fn announce(settings: &Settings, server: &Server) -> Result<()> {
    let (address, folder) = (server.address()?, settings.data_dir()?);
    tracing::info!(
        "listening on {}://{address}, with data in {}",
        settings.http.scheme(),
        folder.display()
    );
    // This lets `deja recall --data-dir` find the daemon. Without it, --url still does.
    for tenant in settings.tenant_names() {
        drop(deja_store::Directory::announce(
            &settings.of_tenant(tenant)?.data_dir()?,
            &settings.http.local_url(address),
        ));
    }
    Ok(())
}

async fn read_files(ingest: Ingest) {
    let stop = ingest.stop.clone();
    match ingest.run().await {
        Ok(_) if stop.is_cancelled() => {}
        Ok(_) => tracing::info!("still running; ask with `deja recall TEXT`, and stop with Ctrl-C"),
        Err(error) => tracing::error!("cannot print decisions, so stopping: {error}"),
    }
}

async fn upkeep(node: Arc<Node>, metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(UPKEEP_PERIOD).await;
        metrics.run_upkeep();
        // Also notices a stall between two probes that are far apart.
        if let Err(stall) = node.liveness() {
            tracing::error!("{stall}");
        }
    }
}

pub(super) async fn replay(
    settings: Settings,
    files: Files,
    baseline: Vec<PathBuf>,
    screen: Screen,
    json: bool,
    is_throwaway: bool,
) -> Result<ExitCode> {
    let mut baseline = ingest::open(&Files { paths: baseline, trust: files.trust }, &settings)?;
    let (files, stop, is_compared) =
        (ingest::open(&files, &settings)?, stop_on_signal()?, !baseline.is_empty());
    // Each baseline stands for the file in the same place, or for the last.
    baseline
        .iter_mut()
        .enumerate()
        .for_each(|(index, earlier)| earlier.pass_for(&files[index.min(files.len() - 1)]));
    let builder = Runtime::builder(settings).replay();
    let runtime = if is_throwaway { builder.throwaway() } else { builder }.start()?;
    let is_json = json || (!is_compared && !std::io::stdout().is_terminal());
    let ingest = |files, shown| {
        Ingest {
            service: runtime.service(),
            files,
            screen: screen.clone(),
            is_json,
            shown,
            stop: stop.child_token(),
        }
        .run()
    };
    let read = async {
        runtime.ready().await?;
        let is_whole = !is_compared || ingest(baseline, Shown::Nothing).await?.is_whole;
        let read = ingest(files, if is_compared { Shown::New } else { Shown::Usual }).await?;
        anyhow::Ok(match read.new {
            _ if !is_whole || !read.is_whole => ExitCode::FAILURE,
            1.. if is_compared => ExitCode::from(SOMETHING_NEW),
            _ => ExitCode::SUCCESS,
        })
    };
    let status = stop.run_until_cancelled(read).await;
    runtime.stop().await?;
    status.context("interrupted")?
}
