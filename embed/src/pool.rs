//! The embedder: one model session on each of its own threads, behind crossbeam channels.
//!
//! Nobody blocks on it. A caller asks for a text, gets the vector if it is ready, and otherwise
//! asks again after [`Embedder::progress`]. Recent results are kept, so it can work ahead.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, TrySendError, bounded};
use deja_model::Input;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::onnx::{self, OnnxSession};
use crate::profile::Profile;
use crate::worker::Worker;
use crate::{EmbedError, ModelFiles, Session, Vector, Vocabulary, passages};

/// Texts that may wait in each priority. A caller that finds its priority full asks again later.
const QUEUE_TEXTS: usize = 256;
/// Results that are kept: far more than can be queued, so none is dropped before it is used.
pub(crate) const KEPT_RESULTS: usize = 4096;
/// Texts queued for each thread before working further ahead stops paying.
const AHEAD_PER_THREAD: usize = 4;

/// The title is in the start too, so on its own it counts for less.
const TITLE_SHARE: f32 = 0.7;

/// Which texts go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// What someone is waiting for.
    Query,
    /// Input.
    Bulk,
    /// What can wait for idle time.
    Idle,
}

/// A text, and the key of its result.
pub(crate) type Text = (u64, String);
pub(crate) type Embedded = Result<Vector, EmbedError>;

#[derive(Default)]
pub(crate) struct Results {
    /// `None` while the text is queued or running.
    pub(crate) by_key: HashMap<u64, Option<Embedded>>,
    pub(crate) finished: VecDeque<u64>,
}

pub(crate) struct Shared {
    pub(crate) results: Mutex<Results>,
    /// One for each memory that uses the embedder.
    pub(crate) listeners: Mutex<Vec<Weak<Notify>>>,
    /// While queries are coming, the first thread takes nothing else, so that each finds it free.
    pub(crate) is_reserved: AtomicBool,
    pub(crate) is_stopping: AtomicBool,
    shares: AtomicU64,
}

/// Waits for the threads when the last handle goes. A process that exits while one is inside ONNX
/// Runtime pulls that library's statics from under it.
struct Threads(Vec<JoinHandle<()>>, Arc<Shared>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.1.is_stopping.store(true, Ordering::Relaxed);
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// A handle to the embedder's threads, which end when the last handle is dropped.
#[derive(Clone)]
pub struct Embedder {
    shared: Arc<Shared>,
    queues: [Sender<Text>; 3],
    /// To the first thread, while it is idle. Its copy of the model is then the one in the caches.
    first: Sender<Text>,
    /// After the senders, because the threads end only once those are dropped.
    threads: Arc<Threads>,
    progress: Arc<Notify>,
    name: Arc<str>,
    fingerprint: u32,
    /// Keeps its results from those of other shares, whose speed would tell what they were sent.
    key_seed: u64,
    profile: Arc<Profile>,
}

impl Embedder {
    /// Loads the model on `threads` threads.
    pub fn start(files: &ModelFiles, threads: usize) -> Result<Self, EmbedError> {
        let own = files.clone();
        let load = move || OnnxSession::load(&own);
        Self::with_sessions(&files.name, onnx::fingerprint(files)?, threads, load)
    }

    pub(crate) fn with_sessions<S: Session>(
        name: &str,
        fingerprint: u32,
        threads: usize,
        load: impl Fn() -> Result<S, EmbedError> + Clone + Send + 'static,
    ) -> Result<Self, EmbedError> {
        let progress = Arc::new(Notify::new());
        let shared = Arc::new(Shared {
            results: Mutex::default(),
            listeners: Mutex::new(vec![Arc::downgrade(&progress)]),
            is_reserved: false.into(),
            is_stopping: false.into(),
            shares: 0.into(),
        });
        let mut running = Threads(Vec::new(), Arc::clone(&shared));
        let channels = [(); 3].map(|()| bounded(QUEUE_TEXTS));
        let receivers = channels.each_ref().map(|(_, receiver)| receiver.clone());
        let queues = channels.map(|(sender, _)| sender);
        let ((loaded, loads), (first, to_first)) = (bounded(threads), bounded(0));
        let mut to_first = Some(to_first);
        for _ in 0..threads {
            let worker = Worker {
                shared: Arc::clone(&shared),
                queues: receivers.clone(),
                first: to_first.take(),
            };
            let load = load.clone();
            let loaded = loaded.clone();
            let spawned =
                thread::Builder::new().name("deja-embedder".to_owned()).spawn(move || {
                    worker.run(load(), loaded);
                });
            let failed = |error| EmbedError(format!("cannot start the embedder: {error}"));
            running.0.push(spawned.map_err(failed)?);
        }
        drop(loaded);
        let loads: Vec<Option<Profile>> = loads.iter().collect::<Result<_, _>>()?;
        let have_all_loaded = loads.len() == threads;
        let Some(profile) = loads.into_iter().flatten().next().filter(|_| have_all_loaded) else {
            return Err(EmbedError(format!("loading the model {name} crashed")));
        };
        Ok(Self {
            shared,
            queues,
            first,
            threads: running.into(),
            progress,
            name: name.into(),
            fingerprint,
            key_seed: 0,
            profile: profile.into(),
        })
    }

    /// A handle to the same threads, for another memory.
    #[must_use]
    pub fn share(&self) -> Self {
        let progress = Arc::new(Notify::new());
        self.shared.listeners.lock().push(Arc::downgrade(&progress));
        let key_seed = self.shared.shares.fetch_add(1, Ordering::Relaxed) + 1;
        Self { progress, key_seed, ..self.clone() }
    }

    /// The vector of `text`, if it is ready. If not, it is asked for.
    pub fn poll(&self, text: &str, priority: Priority) -> Poll<Embedded> {
        let key = xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), self.key_seed);
        let mut results = self.shared.results.lock();
        match results.by_key.get(&key) {
            Some(Some(result)) => return Poll::Ready(result.clone()),
            Some(None) => {}
            None => {
                let job = (key, text.to_owned());
                let unsent = match priority == Priority::Query
                    || !self.shared.is_reserved.load(Ordering::Relaxed)
                {
                    true => self.first.try_send(job).err().map(TrySendError::into_inner),
                    false => Some(job),
                };
                if unsent.is_none_or(|job| self.queues[priority as usize].try_send(job).is_ok()) {
                    results.by_key.insert(key, None);
                }
            }
        }
        Poll::Pending
    }

    /// The one vector of an input: between its start and its title, which ranks better than either.
    pub fn poll_lead(&self, title: &str, text: &str, priority: Priority) -> Poll<Embedded> {
        self.poll_all(passages::first(title, text), priority).map_ok(|mut vectors| {
            match vectors.len() {
                1 => vectors.remove(0),
                _ => Vector::mean([1.0, TITLE_SHARE].into_iter().zip(vectors)).unwrap_or_default(),
            }
        })
    }

    /// The vectors of all `texts`, once all are ready.
    pub fn poll_all(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        priority: Priority,
    ) -> Poll<Result<Vec<Vector>, EmbedError>> {
        let polled: Vec<_> =
            texts.into_iter().map(|text| self.poll(text.as_ref(), priority)).collect();
        let ready = polled.into_iter().map(|poll| match poll {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        });
        ready.collect::<Option<_>>().map_or(Poll::Pending, Poll::Ready)
    }

    /// The vectors of these texts, for a caller that has nothing else to do meanwhile.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vector>, EmbedError> {
        let mut vectors = Vec::with_capacity(texts.len());
        let mut asked = 0;
        while let Some(text) = texts.get(vectors.len()) {
            match self.poll(text, Priority::Bulk) {
                Poll::Ready(vector) => vectors.push(vector?),
                Poll::Pending => {
                    while asked < texts.len() && self.is_hungry(Priority::Bulk) {
                        drop(self.poll(&texts[asked], Priority::Bulk));
                        asked += 1;
                    }
                    self.progress().await;
                }
            }
        }
        Ok(vectors)
    }

    /// Starts on a query that has yet to reach the memory.
    pub fn start_on(&self, query: &Input) {
        self.shared.is_reserved.store(self.threads.0.len() > 1, Ordering::Relaxed);
        drop(self.poll_lead(&query.title, &query.text, Priority::Query));
    }

    /// Whether a thread has nothing to do, so that a core is likely free.
    pub fn has_spare_thread(&self) -> bool {
        let results = self.shared.results.lock();
        results.by_key.len() - results.finished.len() < self.threads.0.len()
    }

    /// Whether more texts in this priority would keep its threads busier.
    pub fn is_hungry(&self, priority: Priority) -> bool {
        self.queues[priority as usize].len() < self.threads.0.len() * AHEAD_PER_THREAD
    }

    /// Waits until a text has been embedded since the last call. Meant for one caller
    /// of each [share](Self::share).
    pub async fn progress(&self) {
        self.progress.notified().await;
    }

    /// Texts that wait for a thread.
    pub fn queued(&self) -> usize {
        self.queues.iter().map(Sender::len).sum()
    }

    /// What people call the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length of its vectors.
    pub fn dimensions(&self) -> usize {
        self.profile.dimensions
    }

    /// A cosine on a scale that is the same for every model: 0 unrelated, 1 the same.
    pub fn closeness(&self, cosine: f32) -> f32 {
        ((cosine - self.profile.floor) / (1.0 - self.profile.floor)).max(-0.2)
    }

    /// How much a text sounds like a change: "moved", "no longer", "took over".
    pub fn likeness_to_change(&self, vector: &Vector) -> f32 {
        self.closeness(self.profile.change.cosine(vector))
    }

    /// What the model can read.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.profile.vocabulary
    }

    /// A hash of the model, which tells whose a stored vector is.
    pub fn fingerprint(&self) -> u32 {
        self.fingerprint
    }
}
