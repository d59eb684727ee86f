//! What every source is given, and what they all do alike.

use std::time::{Duration, SystemTime};

use deja_model::{Outcome, printable};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::format::Formats;
use crate::masking::Masker;
use crate::{Backoff, Closed, Delivery, Inlet, Link};

/// One source's place at the runtime.
pub struct Port<I> {
    /// Where its input goes.
    pub inlet: I,
    /// Where it says whether it is connected.
    pub link: Link,
    /// How its input is read.
    pub formats: Formats,
    /// What must not be quoted of a refused message.
    pub masker: Masker,
    /// Tells it to finish what it has begun, and end.
    pub stop: CancellationToken,
}

impl<I: Inlet> Port<I> {
    /// Runs sessions until one ends well or it is told to stop, backing off after each failure.
    pub(super) async fn keep_connected<F: Future<Output = Result<(), Error>>>(
        &self,
        mut session: impl FnMut() -> F,
    ) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        let via = self.link.name();
        while let Err(error) = session().await {
            if error.is::<Closed>() {
                return;
            } else if self.link.problem().is_none() {
                backoff.succeed();
            }
            let (wait, problem) = (backoff.fail(), Some(error.to_string()));
            if self.link.problem() != problem {
                tracing::warn!(via, %error, "a source is unavailable; trying again");
            }
            self.link.set(problem);
            metrics::counter!("deja_source_reconnects_total", "via" => via).increment(1);
            if self.stop.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
                return;
            }
        }
    }

    /// Hands a delivery over, waiting for room. The inner future ends when it is durable.
    pub(super) async fn submit(
        &self,
        delivery: Delivery,
    ) -> Result<impl Future<Output = Result<Vec<Outcome>, Closed>> + Send + use<I>, Closed> {
        let fresh = delivery.fresh() as u64;
        metrics::counter!("deja_inputs_total", "via" => self.link.name()).increment(fresh);
        let backlog = self.link.backlog_since(delivery.sent.unwrap_or_else(SystemTime::now));
        let durable = self.inlet.submit(delivery).await?;
        Ok(durable.inspect(move |_| drop(backlog)))
    }

    /// Hands a delivery over, and waits until it is durable.
    pub(super) async fn deliver(&self, delivery: Delivery) -> Result<Vec<Outcome>, Closed> {
        self.submit(delivery).await?.await
    }

    /// Reports `count` inputs at `place` that were not taken in.
    pub(super) fn refuse(&self, place: &str, reason: &str, count: usize) {
        let (via, place, mut reason) = (self.link.name(), printable(place), printable(reason));
        self.masker.mask(&mut reason);
        tracing::warn!(via, place, reason, count, "refused input");
        metrics::counter!("deja_refused_total", "via" => via).increment(count as u64);
    }
}
