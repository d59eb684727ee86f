//! deja's memory: what was seen, what it is like, what helped, and what to forget.
//!
//! [`Memory`] is a state machine over durable records. It is handed its time and its seed, so the
//! same inputs give the same decisions however they are grouped into commits. [`Daemon`] is the
//! thin actor that owns one.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod catalog;
mod clock;
mod compaction;
mod consolidation;
mod contrast;
mod daemon;
mod embedder;
mod engine;
mod evaluator;
mod facts;
mod fixes;
mod lexicon;
mod links;
mod migration;
mod novelty;
mod parallel;
mod provenance;
mod record;
mod repair;
mod retrieval;
mod ring;
mod seen;
mod settings;
mod sources;
mod storage;
mod strength;
mod transfer;

pub use catalog::media::image_type;
pub use consolidation::{Episode, Leaving};
pub use daemon::{Daemon, DaemonHandle, Gone, Message};
pub use embedder::{
    CatalogueEntry, EmbedError, Embedder, ModelFiles, TOKENIZER_FILES, Vector, catalogue,
    silence_onnx_runtime,
};
pub use engine::{
    Batch, Cue, Edit, EditError, Erased, Listing, Logged, Memory, Observe, Observed, Pause,
    Perception, Selection, Sighting,
};
pub use repair::{Repaired, repair};
pub use retrieval::each_term;
pub use settings::{Mechanism, MemorySettings, Policy};
#[cfg(feature = "simulation")]
pub use storage::sim_disk::SimDisk;
pub use storage::{
    CommitId, Directory, Disk, DiskFile, Frozen, Keys, Owner, Snapshot, StoreError, is_store_file,
    restore,
};
pub use transfer::import;

/// Runs `work`, and records how long that took as one of the loop's phases.
#[expect(clippy::disallowed_methods, reason = "the time goes to metrics and decides nothing")]
pub fn timed<T>(phase: &'static str, work: impl FnOnce() -> T) -> T {
    let started = std::time::Instant::now();
    let result = work();
    metrics::histogram!("deja_phase_seconds", "phase" => phase).record(started.elapsed());
    result
}
