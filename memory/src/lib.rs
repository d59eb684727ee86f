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
mod contrast;
mod conversations;
mod daemon;
mod engine;
mod evaluator;
mod facts;
mod fixes;
mod index;
mod ledger;
mod lexicon;
mod links;
mod migration;
mod novelty;
mod positions;
pub mod protocol;
mod provenance;
mod ranking;
mod recall;
mod record;
mod regroup;
mod repair;
mod ring;
mod seen;
mod settings;
mod sources;
mod strength;
mod transfer;

use std::num::NonZeroUsize;

use deja_store::{Disk, Keys, Snapshot, StoreError};

pub use catalog::media::image_type;
pub use daemon::{Daemon, DaemonHandle, DaemonMessage, DaemonStopped};
pub use engine::{
    Batch, BrainRecords, Edit, Episode, Erased, Heard, Listing, Logged, Memory, Observe, Observed,
    Order, Pause, Perception, Profile, Recovered, Rejection, Selection, Sighting, Upkeep,
};
pub use index::each_term;
pub use ledger::IDS_PER_INPUT;
pub use novelty::{Histogram, is_frame, message_of};
pub use recall::Cue;
pub use regroup::{Belonging, Share, Whole, join};
pub use repair::{Repaired, repair};
pub use settings::{Mechanism, MemorySettings, Policy};
pub use transfer::{export, import};

/// A cache that drops what was used least lately.
pub type Lru<K, V> = lru::LruCache<K, V, foldhash::fast::RandomState>;

/// An empty [`Lru`] that grows to `capacity`, and takes no room until then.
pub fn lru_of<K: std::hash::Hash + Eq, V>(capacity: usize) -> Lru<K, V> {
    let mut cache = Lru::unbounded_with_hasher(Default::default());
    cache.resize(NonZeroUsize::new(capacity).unwrap_or(NonZeroUsize::MIN));
    cache
}

/// Runs `work`, and records how long that took as one of the loop's phases.
#[expect(clippy::disallowed_methods, reason = "the time goes to metrics and decides nothing")]
pub fn timed<T>(phase: &'static str, work: impl FnOnce() -> T) -> T {
    let started = std::time::Instant::now();
    let result = work();
    metrics::histogram!("deja_phase_seconds", "phase" => phase).record(started.elapsed());
    result
}
