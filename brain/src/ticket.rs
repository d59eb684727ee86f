//! What a sender gets for a batch.

use std::sync::Arc;

use deja_memory::Batch;
use deja_model::Outcome;
use tokio::sync::oneshot;

/// Why work was not done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// Too much is waiting already.
    #[error("deja has more input waiting than it may hold; try again shortly")]
    Overloaded,
    /// The brain restarted while it was on this request.
    #[error("deja is recovering from a failure; try again shortly")]
    Interrupted,
    /// Nothing can be written.
    #[error(
        "the disk is full, so deja only answers queries; it goes on by itself when there is room"
    )]
    DiskFull,
    /// The runtime is shutting down, or has.
    #[error("deja has stopped")]
    Stopped,
}

/// Batches in one lane are taken in order. Lanes take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lane(pub(crate) u64);

/// A batch that is durable, with what became of each input.
#[derive(Debug)]
pub struct Handled {
    /// The batch.
    pub batch: Arc<Batch>,
    /// One for each of its inputs.
    pub outcomes: Vec<Outcome>,
    /// Whether all of it was refused because the disk is full.
    pub was_turned_away: bool,
}

/// The promise of a [`Handled`]. Dropping it does not cancel the work.
#[derive(Debug)]
pub struct Ticket(pub(crate) oneshot::Receiver<Handled>);

impl Ticket {
    /// Waits until the batch is durable.
    pub async fn wait(self) -> Result<Handled, Unavailable> {
        self.0.await.map_err(|_| Unavailable::Stopped)
    }
}
