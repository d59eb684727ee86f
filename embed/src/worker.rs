//! One thread, with its own session of the model.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, after, never, select_biased};

use crate::pool::{Embedded, KEPT_RESULTS, Shared, Text};
use crate::profile::Profile;
use crate::{EmbedError, Session};

/// With no query for this long, the first thread goes back to other work.
const RESERVATION: Duration = Duration::from_millis(100);
/// Once in this many texts input goes before queries, so that no flood of those can stop it.
const BULK_TURN: u64 = 4;

pub(crate) struct Worker {
    pub(crate) shared: Arc<Shared>,
    pub(crate) queues: [Receiver<Text>; 3],
    pub(crate) first: Option<Receiver<Text>>,
}

impl Worker {
    /// Tells `loaded` how loading went. The first worker adds the model's profile.
    pub(crate) fn run(
        self,
        session: Result<impl Session, EmbedError>,
        loaded: Sender<Result<Option<Profile>, EmbedError>>,
    ) {
        let mut session = match session {
            Ok(session) => session,
            Err(error) => return drop(loaded.send(Err(error))),
        };
        let _ = loaded.send(self.first.as_ref().map(|_| Profile::of(&mut session)).transpose());
        drop(loaded);
        for (key, text) in (1..).map_while(|turn| self.next(turn)) {
            if self.shared.is_stopping.load(Ordering::Relaxed) {
                return;
            }
            let started = Instant::now();
            let result = catch_unwind(AssertUnwindSafe(|| session.embed(&text)));
            metrics::histogram!("deja_phase_seconds", "phase" => "embed").record(started.elapsed());
            self.finish(
                key,
                result.unwrap_or_else(|_| Err(EmbedError("the model crashed".to_owned()))),
            );
        }
    }

    /// The most urgent text, or none once every handle is gone.
    fn next(&self, turn: u64) -> Option<Text> {
        let ([queries, bulk, idle], nothing) = (&self.queues, never());
        loop {
            let is_reserved =
                self.first.is_some() && self.shared.is_reserved.load(Ordering::Relaxed);
            if !is_reserved
                && turn.is_multiple_of(BULK_TURN)
                && let Ok(text) = bulk.try_recv()
            {
                return Some(text);
            }
            let lapse = if is_reserved { after(RESERVATION) } else { never() };
            let [bulk, idle] = if is_reserved { [&nothing; 2] } else { [bulk, idle] };
            select_biased! {
                recv(self.first.as_ref().unwrap_or(&nothing)) -> job => return job.ok(),
                recv(queries) -> job => return job.ok(),
                recv(bulk) -> job => return job.ok(),
                recv(idle) -> job => return job.ok(),
                recv(lapse) -> _ => self.shared.is_reserved.store(false, Ordering::Relaxed),
            }
        }
    }

    fn finish(&self, key: u64, result: Embedded) {
        let mut results = self.shared.results.lock();
        results.by_key.insert(key, Some(result));
        results.finished.push_back(key);
        if results.finished.len() > KEPT_RESULTS
            && let Some(oldest) = results.finished.pop_front()
        {
            results.by_key.remove(&oldest);
        }
        drop(results);
        self.shared.listeners.lock().retain(|listener| {
            listener.upgrade().inspect(|listener| listener.notify_one()).is_some()
        });
    }
}
