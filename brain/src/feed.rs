//! The latest durable decisions, for those who watch them live and may need to catch up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use deja_memory::Batch;
use deja_model::{Action, Decision, Outcome, Told};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

/// The decisions that are kept, and the bytes of the inputs that they are about.
const KEPT_DECISIONS: usize = 20_000;
const KEPT_BYTES: usize = 8 << 20;
/// Keeping them costs a copy of each, so that stops when no one has watched for this long.
const WATCHED_FOR: Duration = Duration::from_secs(600);

struct Chunk {
    /// The number of its first decision.
    first: u64,
    batch: Arc<Batch>,
    bytes: usize,
    /// Each with the index of its input.
    decisions: Vec<(usize, Decision)>,
}

#[derive(Default)]
struct Kept {
    chunks: VecDeque<Chunk>,
    bytes: usize,
    watched: Option<Instant>,
}

/// Decisions on events and facts, numbered from 0 since the process started.
#[derive(Default)]
pub struct Feed {
    kept: Mutex<Kept>,
    /// The number that the next will get.
    next: watch::Sender<u64>,
}

/// What a watcher gets at one time.
#[derive(Debug, Default)]
pub struct FeedPage {
    /// How many decisions before these it has missed for good.
    pub missed: u64,
    /// The decisions that it asked for, each with its number.
    pub decisions: Vec<(u64, Told)>,
    /// Where to go on.
    pub next: u64,
}

impl Feed {
    pub(crate) fn add(&self, batch: &Arc<Batch>, outcomes: &[Outcome]) {
        let decisions = outcomes.iter().enumerate().filter_map(|(index, outcome)| match outcome {
            Outcome::Decided(decision) if decision.verdict.is_some() => Some((index, decision)),
            _ => None,
        });
        let (kept, first, count) =
            (&mut *self.kept.lock(), *self.next.borrow(), decisions.clone().count() as u64);
        if count == 0 {
            return;
        } else if kept.watched.is_some_and(|watched| watched.elapsed() < WATCHED_FOR) {
            let bytes = batch.inputs().iter().map(deja_model::Input::size).sum();
            kept.chunks.push_back(Chunk {
                first,
                batch: Arc::clone(batch),
                bytes,
                decisions: decisions.map(|(index, decision)| (index, decision.clone())).collect(),
            });
            kept.bytes += bytes;
            while let Some(old) = kept.chunks.pop_front_if(|old| {
                old.first < first
                    && (kept.bytes > KEPT_BYTES || first - old.first > KEPT_DECISIONS as u64)
            }) {
                kept.bytes -= old.bytes;
            }
        } else {
            *kept = Kept::default();
        }
        self.next.send_replace(first + count);
    }

    /// Drops what is kept, which may quote something that was deleted.
    pub(crate) fn clear(&self) {
        let kept = &mut *self.kept.lock();
        (kept.chunks, kept.bytes) = Default::default();
    }

    /// Starts keeping decisions, and returns the number of the next.
    pub fn watch(&self) -> u64 {
        self.kept.lock().watched = Some(Instant::now());
        *self.next.borrow()
    }

    /// Waits for the decision `from`, and returns those of its batch from there on that are loud enough.
    pub async fn read(&self, from: u64, least: Action) -> FeedPage {
        self.watch();
        drop(self.next.subscribe().wait_for(|&next| next > from).await);
        let kept = self.kept.lock();
        let index =
            kept.chunks.partition_point(|chunk| chunk.first + chunk.decisions.len() as u64 <= from);
        let Some(Chunk { first, batch, decisions, .. }) = kept.chunks.get(index) else {
            let next = *self.next.borrow();
            return FeedPage { missed: next - from, next, ..FeedPage::default() };
        };
        let numbered = (*first..)
            .zip(decisions)
            .filter(|(number, (_, decision))| *number >= from && decision.action >= least);
        let tell = |(number, (index, decision)): (u64, &(usize, Decision))| {
            let input = &batch.inputs()[*index];
            (
                number,
                Told {
                    decision: decision.clone(),
                    headline: input.headline().to_owned(),
                    source: input.source.clone(),
                    scope: input.scope.clone(),
                },
            )
        };
        FeedPage {
            missed: first.saturating_sub(from),
            decisions: numbered.map(tell).collect(),
            next: first + decisions.len() as u64,
        }
    }
}
