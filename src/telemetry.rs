//! Logs and metrics. Neither ever becomes a memory.

use std::io::IsTerminal;

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::Service;
use crate::health::PROBE_TIMEOUT;
use crate::settings::{LogFormat, LogLevel, LogSettings};

/// Each counter with its help, and its label with the values that start at zero.
const COUNTERS: &[(&str, &str, &str, &[&str])] = &[
    ("deja_inputs_total", "Inputs read.", "via", &["file", "http", "nats"]),
    (
        "deja_refused_total",
        "Inputs refused as broken or past a limit.",
        "via",
        &["file", "http", "nats"],
    ),
    (
        "deja_verdicts_total",
        "Durable decisions on events and facts.",
        "verdict",
        &["new", "related", "repeat", "update"],
    ),
    (
        "deja_actions_total",
        "What the act phase chose.",
        "action",
        &["suppress", "note", "surface", "escalate"],
    ),
    ("deja_queries_total", "Queries answered.", "", &[]),
    ("deja_feedback_total", "Feedback taken in.", "", &[]),
    ("deja_feedback_unknown_total", "References in feedback that named nothing known.", "", &[]),
    (
        "deja_rewards_total",
        "Credit given to held memories.",
        "kind",
        &["helped", "misled", "used", "returned", "resolved"],
    ),
    ("deja_evaluations_expired_total", "Stores whose evaluation ended in silence.", "", &[]),
    ("deja_regrets_total", "Uses of a memory that had been forgotten.", "", &[]),
    ("deja_forgotten_total", "Memories dropped to hold the budget.", "limit", &["items", "bytes"]),
    ("deja_faded_total", "Memories cut down to their gist.", "", &[]),
    ("deja_merges_total", "Near-duplicates merged.", "", &[]),
    ("deja_summaries_total", "Memories written by consolidation.", "kind", &["episode", "summary"]),
    ("deja_wal_bytes_total", "Bytes committed to the WAL.", "", &[]),
    ("deja_wal_torn_tails_total", "Unacknowledged WAL tails dropped in recovery.", "", &[]),
    ("deja_restarts_total", "Restarts after a failure.", "part", &["brain", "memory", "recovery"]),
    ("deja_dead_letters_total", "Effects given up on, and agents' faults.", "", &[]),
    ("deja_runaways_total", "Rules and agents stopped for triggering themselves.", "", &[]),
    ("deja_goals_total", "Goals that have ended.", "outcome", &["done", "failed"]),
    ("deja_overloads_total", "Requests answered with 429.", "", &[]),
    ("deja_source_reconnects_total", "Attempts to connect to a source again.", "via", &["nats"]),
];

const SECONDS: [f64; 12] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.25, 1.0, 5.0, 30.0];

pub(crate) fn start_logging(
    settings: &LogSettings,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) {
    let level = match settings.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let layer = match settings.format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text if std::io::stderr().is_terminal() => {
            layer.without_time().with_ansi(console::colors_enabled_stderr()).boxed()
        }
        LogFormat::Text => layer.with_ansi(false).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("deja", level))
        .init();
}

/// Makes this process's metrics available. The handle needs [`PrometheusHandle::run_upkeep`].
pub(crate) fn start_metrics() -> anyhow::Result<PrometheusHandle> {
    let handle = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
    for &(name, help, label, values) in COUNTERS {
        describe_counter!(name, help);
        values.iter().for_each(|&value| counter!(name, label => value).increment(0));
        if values.is_empty() {
            counter!(name).increment(0);
        }
    }
    describe_histogram!(
        "deja_phase_seconds",
        "Time in each phase. Perceiving includes its recalls."
    );
    describe_histogram!("deja_checkpoint_seconds", "Time to move the WAL into the store.");
    describe_counter!("deja_effects_total", "Attempts to ask an agent or call an action.");
    describe_gauge!("deja_source_up", "Whether a source is connected.");
    Ok(handle)
}

/// Reads the gauges afresh. While the memory does not answer, its own keep their last values.
pub(crate) async fn refresh_gauges(service: &Service) {
    let set = |name: &'static str, help: &'static str, value: f64| {
        describe_gauge!(name, help);
        gauge!(name).set(value);
    };
    let (intake, pulse) = (service.intake(), service.intake().pulse());
    set("deja_intake_bytes", "Input that waits for the brain.", pulse.waiting_bytes as f64);
    set("deja_intake_max_bytes", "The most input that may wait.", pulse.max_waiting_bytes as f64);
    set(
        "deja_intake_reads",
        "Queries and look-ups that wait for the brain.",
        pulse.waiting_reads as f64,
    );
    set("deja_live", "Whether /healthz passes.", service.health().liveness(pulse).is_ok().into());
    set(
        "deja_running",
        "Whether the brain and memory are running.",
        service.check_running().is_ok().into(),
    );
    if service.check_running().is_err() {
        return;
    }
    let asked = async {
        let memory = intake
            .ask_memory(|memory| {
                Ok((memory.status(), memory.calibration(), memory.embedder_queue()))
            })
            .await;
        memory.ok().zip(
            intake.ask_mind(|mind| (mind.working_memory_size(), mind.act.activity())).await.ok(),
        )
    };
    let Ok(Some(((status, calibration, queued), ((scopes, slots), activity)))) =
        tokio::time::timeout(PROBE_TIMEOUT, asked).await
    else {
        return;
    };
    set("deja_memory_items", "Memories held.", status.items as f64);
    set("deja_memory_max_items", "memory.max_items.", status.max_items as f64);
    set("deja_memory_bytes", "Bytes in the data directory.", status.disk_bytes as f64);
    set("deja_memory_max_bytes", "memory.max_bytes.", status.max_bytes as f64);
    set(
        "deja_evaluations_pending",
        "Stores that wait for their evaluation.",
        status.pending_evaluations as f64,
    );
    set(
        "deja_calibration",
        "How often a used memory was rated above a random one; 0.5 is chance.",
        calibration.into(),
    );
    set("deja_embedder_queue", "Texts that wait for the embedder.", queued as f64);
    set(
        "deja_embedding_backlog",
        "Memories that lack some of their vectors.",
        status.embedding_backlog as f64,
    );
    set(
        "deja_outbox_effects",
        "Effects that are under way or wait to be tried.",
        activity.outbox as f64,
    );
    set(
        "deja_approvals_waiting",
        "Actions that wait for a person.",
        activity.approvals.len() as f64,
    );
    set("deja_goals_open", "Goals under way.", activity.goals.len() as f64);
    set("deja_working_memory_scopes", "Scopes that have a working memory.", scopes as f64);
    set("deja_working_memory_slots", "Slots of working memory in use.", slots as f64);
}
