//! The bounded way in. A mailbox is no queue: it is unbounded and dies with its actor. So work
//! takes a permit and waits here, where a restarted brain finds it again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deja_embed::Embedder;
use deja_memory::Batch;
use deja_model::Message;
use deja_store::Snapshot;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tokio::time::Instant;

use crate::pending::{Job, PendingBatches, is_lone_query};
use crate::requests::{ReplyTo, Request, Routed};
use crate::{Feed, Lane, Ticket, Unavailable};

/// The bytes of input that may wait.
const WAITING_BYTES: usize = 64 << 20;
/// What each input counts for beyond its text, which bounds their number too.
const INPUT_OVERHEAD_BYTES: usize = 512;
/// What a request counts for at least: no more than 2,048 wait.
const REQUEST_BYTES: usize = WAITING_BYTES / 2048;
/// Further room for small batches with a critical event, so that a flood does not shut them out.
const RESERVED_BYTES: usize = 4 << 20;
const MAX_RESERVED_BATCH: usize = RESERVED_BYTES / 16;
/// Reads have their own room, so that a flood of input does not shut them out.
const WAITING_READS: usize = 256;

/// The stage of its cycle in which the brain is mostly to be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Counting repeats.
    Perceive,
    /// Embedding and searching.
    Recall,
    /// Setting effects in motion.
    Act,
    /// Writing episodes, or making vectors that could wait.
    Consolidate,
    /// Nothing, for a second or more.
    Idle,
}

/// What a health check needs to know, readable while the brain is stuck.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    /// The bytes of input that wait, as permits count them.
    pub waiting_bytes: usize,
    /// The most that may.
    pub max_waiting_bytes: usize,
    /// The reads that wait.
    pub waiting_reads: usize,
    /// Rises whenever work gets done.
    pub progress: u64,
}

impl Load {
    /// Whether a usual batch would be refused. The last eighth of the room is seldom all taken.
    pub fn is_nearly_full(&self) -> bool {
        self.waiting_bytes >= self.max_waiting_bytes / 8 * 7
    }
}

#[derive(Default)]
struct Waiting {
    /// Lone queries that follow nothing, and so may go first.
    queries: Vec<Job>,
    batches: Vec<Job>,
    requests: Vec<Request>,
}

pub(crate) struct Shared {
    waiting: Mutex<Waiting>,
    /// Starts on each query at once, while the brain finishes its slice.
    embedder: Mutex<Option<Embedder>>,
    pub(crate) arrived: Notify,
    /// Held by the running brain, and released as it is if that one dies.
    pub(crate) pending: Arc<tokio::sync::Mutex<PendingBatches>>,
    progress: AtomicU64,
    feed: Feed,
    /// What the brain last worked on, and when.
    stage: Mutex<Option<(Stage, Instant)>>,
    closed: watch::Sender<bool>,
    bytes: Arc<Semaphore>,
    reserved: Arc<Semaphore>,
    reads: Arc<Semaphore>,
    lanes: AtomicU64,
}

/// A handle by which work reaches the brain.
#[derive(Clone)]
pub struct Intake(pub(crate) Arc<Shared>);

impl Default for Intake {
    fn default() -> Self {
        Self(Arc::new(Shared {
            waiting: Mutex::default(),
            embedder: Mutex::default(),
            arrived: Notify::new(),
            pending: Arc::default(),
            progress: AtomicU64::new(0),
            feed: Feed::default(),
            stage: Mutex::default(),
            closed: watch::Sender::new(false),
            bytes: Arc::new(Semaphore::new(WAITING_BYTES)),
            reserved: Arc::new(Semaphore::new(RESERVED_BYTES)),
            reads: Arc::new(Semaphore::new(WAITING_READS)),
            lanes: AtomicU64::new(0),
        }))
    }
}

impl Intake {
    /// A lane that nothing else uses.
    pub fn lane(&self) -> Lane {
        Lane(self.0.lanes.fetch_add(1, Ordering::Relaxed))
    }

    /// The room that a batch needs, and where.
    fn room_for(&self, batch: &Batch) -> (Arc<Semaphore>, u32) {
        if is_lone_query(batch) {
            return (Arc::clone(&self.0.reads), 1);
        }
        let bytes: usize =
            batch.inputs().iter().map(|input| input.size() + INPUT_OVERHEAD_BYTES).sum();
        let bytes = bytes.clamp(REQUEST_BYTES, WAITING_BYTES / 2);
        let Shared { bytes: usual, reserved, .. } = &*self.0;
        let takes_reserve = usual.available_permits() < bytes
            && bytes <= MAX_RESERVED_BATCH.min(reserved.available_permits())
            && batch.has_critical();
        (Arc::clone(if takes_reserve { reserved } else { usual }), bytes as u32)
    }

    /// Hands over a batch, waiting for room if there is none. Without a lane it follows no other.
    pub async fn submit(&self, lane: Option<Lane>, batch: Batch) -> Result<Ticket, Unavailable> {
        let (room, size) = self.room_for(&batch);
        let permit = room.acquire_many_owned(size).await.map_err(|_| Unavailable::Stopped)?;
        self.accept(lane, batch, permit, true)
    }

    /// Hands over a batch, or refuses it at once if there is no room.
    pub fn try_submit(&self, batch: Batch) -> Result<Ticket, Unavailable> {
        let (room, size) = self.room_for(&batch);
        let refusal = if room.is_closed() { Unavailable::Stopped } else { Unavailable::Overloaded };
        self.accept(None, batch, room.try_acquire_many_owned(size).map_err(|_| refusal)?, false)
    }

    fn accept(
        &self,
        lane: Option<Lane>,
        batch: Batch,
        permit: OwnedSemaphorePermit,
        is_patient: bool,
    ) -> Result<Ticket, Unavailable> {
        let (reply, handled) = oneshot::channel();
        let mut job = Job::new(lane.unwrap_or_else(|| self.lane()), batch, Some((reply, permit)));
        job.is_patient = is_patient;
        if lane.is_none() && is_lone_query(&job.batch) {
            self.0
                .embedder
                .lock()
                .iter()
                .for_each(|embedder| embedder.start_on(&job.batch.inputs()[0]));
            self.arrive(|waiting| waiting.queries.push(job))?;
        } else {
            self.arrive(|waiting| waiting.batches.push(job))?;
        }
        Ok(Ticket(handled))
    }

    fn arrive(&self, add: impl FnOnce(&mut Waiting)) -> Result<(), Unavailable> {
        let mut waiting = self.0.waiting.lock();
        if self.is_closed() {
            return Err(Unavailable::Stopped);
        }
        add(&mut waiting);
        self.0.arrived.notify_one();
        Ok(())
    }

    pub(crate) fn take_queries(&self) -> Vec<Job> {
        std::mem::take(&mut self.0.waiting.lock().queries)
    }

    pub(crate) fn take_arrivals(&self) -> (Vec<Job>, Vec<Request>) {
        let Waiting { batches, requests, .. } = &mut *self.0.waiting.lock();
        (std::mem::take(batches), std::mem::take(requests))
    }

    pub(crate) fn use_embedder(&self, embedder: Embedder) {
        *self.0.embedder.lock() = Some(embedder);
    }

    pub(crate) fn count_progress(&self) {
        self.0.progress.fetch_add(1, Ordering::Relaxed);
    }

    /// Has the memory or the brain answer a message, between two inputs.
    pub async fn ask<P: Routed, M: Message<P>>(
        &self,
        message: M,
    ) -> Result<M::Answer, Unavailable> {
        let reply = self.request(|to| P::REQUEST(message.into_request(), to)).await?;
        Ok(M::answer_in(reply).expect("each request gets the reply of its kind"))
    }

    /// All that is stored, the brain's own state included, as of one commit.
    pub async fn snapshot(&self) -> Result<Snapshot, Unavailable> {
        self.request(Request::Snapshot).await
    }

    async fn request<T>(&self, make: impl FnOnce(ReplyTo<T>) -> Request) -> Result<T, Unavailable> {
        let room = Arc::clone(&self.0.reads).acquire_owned().await;
        let (sender, answer) = oneshot::channel();
        let request = make(ReplyTo(sender, room.map_err(|_| Unavailable::Stopped)?));
        self.arrive(|waiting| waiting.requests.push(request))?;
        answer.await.map_err(|_| {
            if self.is_closed() { Unavailable::Stopped } else { Unavailable::Interrupted }
        })
    }

    /// Takes no more work. The brain finishes what it has, checkpoints and stops.
    pub fn close(&self) {
        let _waiting = self.0.waiting.lock();
        self.0.closed.send_replace(true);
        self.0.bytes.close();
        self.0.reserved.close();
        self.0.reads.close();
        self.0.arrived.notify_one();
    }

    /// Closes it, and fails what is still waiting. For when no brain will run again.
    pub async fn abandon(&self) {
        self.close();
        *self.0.waiting.lock() = Waiting::default();
        self.0.embedder.lock().take();
        *self.0.pending.lock().await = PendingBatches::default();
    }

    /// Holds the input that was being worked on responsible for the last crash.
    pub async fn blame_current_input(&self) {
        self.0.pending.lock().await.blame();
    }

    /// Whether it takes no more work.
    pub fn is_closed(&self) -> bool {
        *self.0.closed.borrow()
    }

    /// Waits until it takes no more work.
    pub async fn closed(&self) {
        drop(self.0.closed.subscribe().wait_for(|&is_closed| is_closed).await);
    }

    /// The latest decisions.
    pub fn feed(&self) -> &Feed {
        &self.0.feed
    }

    /// What the brain has been doing within the last second.
    pub fn stage(&self) -> Stage {
        self.0
            .stage
            .lock()
            .filter(|(_, at)| at.elapsed().as_secs() < 1)
            .map_or(Stage::Idle, |(stage, _)| stage)
    }

    pub(crate) fn note(&self, stage: Stage) {
        *self.0.stage.lock() = Some((stage, Instant::now()));
    }

    /// How much waits, and whether any gets done.
    pub fn load(&self) -> Load {
        Load {
            waiting_bytes: WAITING_BYTES - self.0.bytes.available_permits(),
            max_waiting_bytes: WAITING_BYTES,
            waiting_reads: WAITING_READS - self.0.reads.available_permits(),
            progress: self.0.progress.load(Ordering::Relaxed),
        }
    }
}
