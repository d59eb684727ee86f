//! The embedder: one model session on each of its own threads, behind crossbeam channels.
//!
//! Nobody blocks on it. A caller asks for a text, gets the vector if it is ready, and otherwise
//! asks again after [`Embedder::progress`]. Recent results are kept, so it can work ahead.

mod cache;
mod model;
pub(crate) mod passages;
mod profile;
mod vector;
mod vocabulary;
mod worker;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, TrySendError, bounded};
use deja_model::Input;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use cache::FileCache;
pub use model::{CatalogueEntry, ModelFiles, TOKENIZER_FILES, catalogue, silence_onnx_runtime};
use profile::Profile;
pub use vector::Vector;
pub(crate) use vector::dot;
use vocabulary::Vocabulary;
use worker::Worker;

/// Texts that may wait in each lane. A caller that finds its lane full asks again later.
const QUEUE_TEXTS: usize = 256;
/// Results that are kept: far more than can be queued, so none is dropped before it is used.
const KEPT_RESULTS: usize = 4096;
/// Texts queued for each thread before working further ahead stops paying.
const AHEAD_PER_THREAD: usize = 4;

/// The title is in the start too, so on its own it counts for less.
const TITLE_SHARE: f32 = 0.7;

/// The model or its runtime failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct EmbedError(String);

/// Which texts go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Query,
    Bulk,
    /// What can wait for idle time.
    Idle,
}

/// A text, and the key of its result.
type Text = (u64, String);
type Embedded = Result<Vector, EmbedError>;

#[derive(Default)]
struct Results {
    /// `None` while the text is queued or running.
    by_key: HashMap<u64, Option<Embedded>>,
    finished: VecDeque<u64>,
}

struct Shared {
    results: Mutex<Results>,
    cache: Option<FileCache>,
    /// One for each memory that uses the embedder.
    listeners: Mutex<Vec<Weak<Notify>>>,
    /// While queries are coming, the first thread takes nothing else, so that each finds it free.
    is_reserved: AtomicBool,
    is_stopping: AtomicBool,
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
    lanes: [Sender<Text>; 3],
    /// To the first thread, while it is idle. Its copy of the model is then the one in the caches.
    first: Sender<Text>,
    /// After the senders, because the threads end only once those are dropped.
    threads: Arc<Threads>,
    progress: Arc<Notify>,
    name: Arc<str>,
    fingerprint: u32,
    profile: Arc<Profile>,
}

impl Embedder {
    /// Loads the model on `threads` threads. `cache` names a file that keeps vectors between runs.
    pub fn start(
        files: &ModelFiles,
        threads: usize,
        cache: Option<&Path>,
    ) -> Result<Self, EmbedError> {
        let open = |path: &Path| {
            FileCache::open(path).map_err(|error| {
                EmbedError(format!("cannot use {} as embedder.cache: {error}", path.display()))
            })
        };
        let (cache, progress) = (cache.map(open).transpose()?, Arc::new(Notify::new()));
        let shared = Arc::new(Shared {
            results: Mutex::default(),
            cache,
            listeners: Mutex::new(vec![Arc::downgrade(&progress)]),
            is_reserved: false.into(),
            is_stopping: false.into(),
        });
        let mut running = Threads(Vec::new(), Arc::clone(&shared));
        let channels = [(); 3].map(|()| bounded(QUEUE_TEXTS));
        let receivers = channels.each_ref().map(|(_, receiver)| receiver.clone());
        let lanes = channels.map(|(sender, _)| sender);
        let ((loaded, loads), (first, to_first)) = (bounded(threads), bounded(0));
        let mut to_first = Some(to_first);
        for _ in 0..threads {
            let worker = Worker {
                shared: Arc::clone(&shared),
                lanes: receivers.clone(),
                first: to_first.take(),
            };
            let (files, loaded) = (files.clone(), loaded.clone());
            let spawned =
                thread::Builder::new().name("deja-embedder".to_owned()).spawn(move || {
                    worker.run(&files, loaded);
                });
            let failed = |error| EmbedError(format!("cannot start the embedder: {error}"));
            running.0.push(spawned.map_err(failed)?);
        }
        drop(loaded);
        let fingerprint = model::fingerprint(files)?;
        let loads: Vec<Option<Profile>> = loads.iter().collect::<Result<_, _>>()?;
        let have_all_loaded = loads.len() == threads;
        let Some(profile) = loads.into_iter().flatten().next().filter(|_| have_all_loaded) else {
            return Err(EmbedError(format!("loading {} crashed", files.graph.display())));
        };
        let name = files.name.as_str().into();
        Ok(Self {
            shared,
            lanes,
            first,
            threads: running.into(),
            progress,
            name,
            fingerprint,
            profile: profile.into(),
        })
    }

    /// A handle to the same threads, for another memory.
    #[must_use]
    pub fn share(&self) -> Self {
        let progress = Arc::new(Notify::new());
        self.shared.listeners.lock().push(Arc::downgrade(&progress));
        Self { progress, ..self.clone() }
    }

    /// The vector of `text`, if it is ready. If not, it is asked for.
    pub(crate) fn poll(&self, text: &str, lane: Lane) -> Poll<Embedded> {
        let key = xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), self.fingerprint.into());
        if let Some(vector) = self.shared.cache.as_ref().and_then(|cache| cache.get(key)) {
            return Poll::Ready(Ok(vector));
        }
        let mut results = self.shared.results.lock();
        match results.by_key.get(&key) {
            Some(Some(result)) => return Poll::Ready(result.clone()),
            Some(None) => {}
            None => {
                let job = (key, text.to_owned());
                let unsent =
                    match lane == Lane::Query || !self.shared.is_reserved.load(Ordering::Relaxed) {
                        true => self.first.try_send(job).err().map(TrySendError::into_inner),
                        false => Some(job),
                    };
                if unsent.is_none_or(|job| self.lanes[lane as usize].try_send(job).is_ok()) {
                    results.by_key.insert(key, None);
                }
            }
        }
        Poll::Pending
    }

    /// The one vector of an input: between its start and its title, which ranks better than either.
    pub(crate) fn poll_lead(&self, title: &str, text: &str, lane: Lane) -> Poll<Embedded> {
        self.poll_all(passages::first(title, text), lane).map_ok(|mut vectors| {
            match vectors.len() {
                1 => vectors.remove(0),
                _ => Vector::mean([1.0, TITLE_SHARE].into_iter().zip(vectors)).unwrap_or_default(),
            }
        })
    }

    /// The vectors of all `texts`, once all are ready.
    pub(crate) fn poll_all(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        lane: Lane,
    ) -> Poll<Result<Vec<Vector>, EmbedError>> {
        let polled: Vec<_> = texts.into_iter().map(|text| self.poll(text.as_ref(), lane)).collect();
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
            match self.poll(text, Lane::Bulk) {
                Poll::Ready(vector) => vectors.push(vector?),
                Poll::Pending => {
                    while asked < texts.len() && self.is_hungry(Lane::Bulk) {
                        drop(self.poll(&texts[asked], Lane::Bulk));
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
        drop(self.poll_lead(&query.title, &query.text, Lane::Query));
    }

    /// Whether a thread has nothing to do, so that a core is likely free.
    pub(crate) fn has_spare_thread(&self) -> bool {
        let results = self.shared.results.lock();
        results.by_key.len() - results.finished.len() < self.threads.0.len()
    }

    /// Whether more texts in this lane would keep its threads busier.
    pub(crate) fn is_hungry(&self, lane: Lane) -> bool {
        self.lanes[lane as usize].len() < self.threads.0.len() * AHEAD_PER_THREAD
    }

    /// Waits until a text has been embedded since the last call. Meant for one caller
    /// of each [share](Self::share).
    pub async fn progress(&self) {
        self.progress.notified().await;
    }

    /// Texts that wait for a thread.
    pub fn queued(&self) -> usize {
        self.lanes.iter().map(Sender::len).sum()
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
    pub(crate) fn closeness(&self, cosine: f32) -> f32 {
        ((cosine - self.profile.floor) / (1.0 - self.profile.floor)).max(-0.2)
    }

    /// How much a text sounds like a change: "moved", "no longer", "took over".
    pub(crate) fn likeness_to_change(&self, vector: &Vector) -> f32 {
        self.closeness(self.profile.change.cosine(vector))
    }

    pub(crate) fn vocabulary(&self) -> &Vocabulary {
        &self.profile.vocabulary
    }

    /// A hash of the model, which tells whose a stored vector is.
    pub fn fingerprint(&self) -> u32 {
        self.fingerprint
    }
}
