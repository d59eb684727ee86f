//! deja's memory: what was seen, what it is like, what helped, and what to forget.
//!
//! [`Memory`] is a state machine over durable records. It is handed its time and its seed, so the
//! same inputs give the same decisions however they are grouped into commits. [`Daemon`] is the
//! thin actor that owns one.

mod catalog;
mod clock;
mod compaction;
mod consolidation;
mod daemon;
mod embedder;
mod engine;
mod evaluator;
mod lexicon;
mod links;
mod novelty;
mod record;
mod retrieval;
mod ring;
mod seen;
mod settings;
mod sources;
mod storage;
mod strength;

pub use consolidation::{Episode, Leaving};
pub use daemon::{Daemon, DaemonHandle, Gone, Message};
pub use embedder::{CatalogueEntry, EmbedError, Embedder, ModelFiles, TOKENIZER_FILES, catalogue};
pub use engine::{
    Batch, Cue, Edit, EditError, Memory, Observe, Observed, Pause, Perception, Sighting,
};
pub use settings::{Mechanism, MemorySettings, Policy};
pub use storage::{CommitId, Directory, Disk, DiskFile, StoreError};

/// Runs `work`, and records how long that took as one of the loop's phases.
#[expect(clippy::disallowed_methods, reason = "the time goes to metrics and decides nothing")]
pub fn timed<T>(phase: &'static str, work: impl FnOnce() -> T) -> T {
    let started = std::time::Instant::now();
    let result = work();
    metrics::histogram!("deja_phase_seconds", "phase" => phase).record(started.elapsed());
    result
}
