//! What a brain is made from.

use std::sync::Arc;

use deja_embed::Embedder;
use deja_memory::DaemonHandle;
use deja_model::Timestamp;

use crate::{ActConfig, BrainSettings, Dispatch, Intake};

/// Where time comes from.
#[derive(Clone)]
pub enum TimeSource {
    /// From this function. The brain also consolidates whenever it is idle.
    Wall(Arc<dyn Fn() -> Timestamp + Send + Sync>),
    /// The same, but nothing is set off: for one command on a stopped daemon's store.
    Quiet(Arc<dyn Fn() -> Timestamp + Send + Sync>),
    /// From the inputs alone, so that a replay gives the same decisions every time.
    Input,
}

impl TimeSource {
    pub(crate) fn now(&self) -> Option<Timestamp> {
        match self {
            Self::Wall(now) | Self::Quiet(now) => Some(now()),
            Self::Input => None,
        }
    }
}

/// What a brain is made from. All of it but the daemon outlives a restart.
#[derive(Clone)]
pub struct BrainParts {
    /// Its settings.
    pub settings: BrainSettings,
    /// Where its work comes from.
    pub intake: Intake,
    /// The memory daemon.
    pub daemon: DaemonHandle,
    /// The embedder that the daemon uses.
    pub embedder: Embedder,
    /// Its rules, actions and agents.
    pub config: ActConfig,
    /// Takes each effect once it is durable, and must not block. Never called on the input's clock.
    pub dispatch: Arc<dyn Fn(Dispatch) + Send + Sync>,
    /// Its time.
    pub clock: TimeSource,
    /// Whether to checkpoint on stopping. A throwaway store has no next start.
    pub checkpoints_at_end: bool,
    /// Whether the disk is full. It then answers queries, and changes and sets off nothing.
    pub is_read_only: bool,
}
