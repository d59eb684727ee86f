//! Logs and metrics. Neither ever becomes a memory.

use std::io::IsTerminal;

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use deja_service::settings::{LogFormat, LogLevel, LogSettings};

const WAYS_IN: &[&str] = &["file", "http", "kafka", "mqtt", "nats", "syslog"];

/// Each counter with its help, and its label with the values that start at zero.
const COUNTERS: &[(&str, &str, &str, &[&str])] = &[
    ("deja_inputs_total", "Inputs read.", "via", WAYS_IN),
    ("deja_refused_total", "Inputs refused as broken or past a limit.", "via", WAYS_IN),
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
    ("deja_incidents_total", "Incidents that have opened.", "", &[]),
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
    (
        "deja_overloads_total",
        "Requests turned away because deja was busy or past its rate.",
        "",
        &[],
    ),
    ("deja_source_reconnects_total", "Attempts to connect to a source again.", "via", WAYS_IN),
    (
        "deja_file_gaps_total",
        "Followed files that went, or could not be read, before their end was seen.",
        "",
        &[],
    ),
    (
        "deja_publishes_denied_total",
        "Decisions, dead letters and acknowledgements that NATS refused.",
        "",
        &[],
    ),
    ("deja_masked_total", "Inputs in which something was masked.", "", &[]),
    ("deja_denied_total", "Requests refused for their token, signature, host or origin.", "", &[]),
    ("deja_audit_failures_total", "Entries that the audit log could not take.", "", &[]),
    ("deja_cluster_takeovers_total", "Partitions that this worker has taken up.", "", &[]),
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
    for (name, help) in [
        ("deja_cluster_partitions", "Partitions that this worker holds."),
        ("deja_cluster_log_fill", "The share of cluster.max_log_bytes that the log takes."),
        ("deja_cluster_refusing", "Partitions that are so far behind that their input is refused."),
    ] {
        describe_gauge!(name, help);
        gauge!(name).set(0);
    }
    Ok(handle)
}
