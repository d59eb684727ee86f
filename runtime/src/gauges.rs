//! The metrics that are read when they are scraped.

use deja_brain::Load;
use deja_brain::protocol::read as brain;
use deja_bus::Link;
use deja_memory::protocol::{Vitals, read as memory};
use deja_model::{Activity, MemoryStatus};
use metrics::{describe_gauge, gauge};

use crate::Service;
use crate::health::PROBE_TIMEOUT;

/// Reads the gauges afresh, as totals over the runtimes. While one does not answer, those of the
/// memory and the brain keep their last values.
pub async fn refresh_gauges(services: &[Service], links: &[Link]) {
    refresh_sources(links);
    let set = |name: &'static str, help: &'static str, value: f64| {
        describe_gauge!(name, help);
        gauge!(name).set(value);
    };
    let all = |holds: fn(&Service) -> bool| f64::from(services.iter().all(holds));
    let load = |part: fn(Load) -> usize| {
        services.iter().map(|service| part(service.intake().load()) as f64).sum()
    };
    set("deja_intake_bytes", "Input that waits for the brain.", load(|load| load.waiting_bytes));
    set(
        "deja_intake_max_bytes",
        "The most input that may wait.",
        load(|load| load.max_waiting_bytes),
    );
    set(
        "deja_intake_reads",
        "Queries and look-ups that wait for the brain.",
        load(|load| load.waiting_reads),
    );
    set(
        "deja_live",
        "Whether /healthz passes.",
        all(|service| service.health().liveness(service.intake().load()).is_ok()),
    );
    set(
        "deja_running",
        "Whether the brain and memory are running.",
        all(|service| service.check_running().is_ok()),
    );
    set(
        "deja_disk_full",
        "Whether a full disk keeps deja from writing.",
        1.0 - all(|service| !service.health().is_disk_full()),
    );

    let asked = futures_util::future::join_all(services.iter().map(Reading::of));
    let Some(readings) =
        tokio::time::timeout(PROBE_TIMEOUT, asked).await.ok().and_then(Option::<Vec<_>>::from_iter)
    else {
        return;
    };
    for &(name, help, part) in GAUGES {
        set(name, help, readings.iter().fold(0.0, |total, reading| total + part(reading) as f64));
    }
    let calibration = readings.iter().map(|reading| f64::from(reading.calibration)).sum::<f64>()
        / readings.len().max(1) as f64;
    set(
        "deja_calibration",
        "How often a used memory was rated above a random one; 0.5 is chance.",
        calibration,
    );
    set(
        "deja_embedder_queue",
        "Texts that wait for the embedder.",
        readings.first().map_or(0, |reading| reading.queued) as f64,
    );
}

/// Each kind of source shows the worst of its links.
fn refresh_sources(links: &[Link]) {
    describe_gauge!("deja_source_up", "Whether a source is connected.");
    describe_gauge!("deja_source_lag_seconds", "How long its oldest undecided input has waited.");
    for via in links.iter().map(Link::name) {
        let own = || links.iter().filter(|link| link.name() == via);
        gauge!("deja_source_up", "via" => via)
            .set(u8::from(own().all(|it| it.problem().is_none())));
        gauge!("deja_source_lag_seconds", "via" => via)
            .set(own().map(Link::lag).max().unwrap_or_default());
    }
}

/// How one runtime stands.
struct Reading {
    status: MemoryStatus,
    calibration: f32,
    queued: usize,
    /// Scopes and slots.
    working_memory: (usize, usize),
    activity: Activity,
    open_incidents: usize,
}

impl Reading {
    async fn of(service: &Service) -> Option<Self> {
        service.check_running().ok()?;
        let intake = service.intake();
        let Vitals { status, calibration, embedder_queue: queued, .. } =
            intake.ask(memory::Vitals).await.ok()?;
        let working_memory = intake.ask(brain::WorkingMemorySize).await.ok()?;
        let activity = intake.ask(brain::Activity).await.ok()?;
        let open_incidents = intake.ask(brain::OpenIncidents).await.ok()?;
        Some(Self { status, calibration, queued, working_memory, activity, open_incidents })
    }
}

type Part = fn(&Reading) -> usize;

const GAUGES: &[(&str, &str, Part)] = &[
    ("deja_memory_items", "Memories held.", |r| r.status.items),
    ("deja_memory_max_items", "memory.max_items.", |r| r.status.max_items),
    ("deja_memory_bytes", "Bytes in the data directory.", |r| r.status.disk_bytes as usize),
    ("deja_memory_max_bytes", "memory.max_bytes.", |r| r.status.max_bytes as usize),
    ("deja_evaluations_pending", "Stores that wait for their evaluation.", |r| {
        r.status.pending_evaluations
    }),
    ("deja_embedding_backlog", "Memories that lack some of their vectors.", |r| {
        r.status.embedding_backlog
    }),
    ("deja_review_waiting", "Drafts and proposals that wait for a person.", |r| r.status.to_review),
    ("deja_outbox_effects", "Effects that are under way or wait to be tried.", |r| {
        r.activity.outbox
    }),
    ("deja_approvals_waiting", "Actions that wait for a person.", |r| r.activity.approvals.len()),
    ("deja_incidents_open", "Incidents that are going on.", |r| r.open_incidents),
    ("deja_goals_open", "Goals under way.", |r| r.activity.goals.len()),
    ("deja_working_memory_scopes", "Scopes that have a working memory.", |r| r.working_memory.0),
    ("deja_working_memory_slots", "Slots of working memory in use.", |r| r.working_memory.1),
];
