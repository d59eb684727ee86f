//! What comes of an effect goes through the log, so that no agent is asked twice after a takeover.

use std::sync::Arc;

use deja_brain::{Attempted, Failure};
use deja_model::{Timestamp, clip};
use deja_service::effects::SharedLog;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Partition;
use crate::lease::Lease;
use crate::log::{Payload, RETRY_PAUSE};
use crate::nats::Nats;

/// More than the brain keeps of an action's output.
const OUTPUT_BYTES: usize = 16 << 10;

/// What a partition's runtime sees of the cluster.
pub(crate) struct PartitionLog {
    pub(crate) nats: Arc<Nats>,
    pub(crate) partition: Partition,
    pub(crate) lease: Arc<Lease>,
    /// Cancelled once its holder has come to the end of the log.
    pub(crate) caught_up: CancellationToken,
    /// Until then, the time of the entry that is being applied.
    pub(crate) entry_time: Mutex<Option<Timestamp>>,
}

impl PartitionLog {
    fn fit(&self, mut result: Result<Attempted, Failure>) -> Result<Attempted, Failure> {
        if let Ok(Attempted::Ran(_, output)) = &mut result {
            *output = clip(output.trim(), OUTPUT_BYTES).to_owned();
        }
        match serde_json::to_vec(&result) {
            Ok(json) if json.len() <= self.nats.max_payload() => result,
            _ => Err(Failure::Final("its answer is too large for a NATS message".to_owned())),
        }
    }
}

impl SharedLog for PartitionLog {
    fn may_act(&self) -> BoxFuture<'_, ()> {
        self.caught_up.cancelled().then(|()| self.lease.valid()).boxed()
    }

    fn past_time(&self) -> Option<Timestamp> {
        self.entry_time.lock().filter(|_| !self.caught_up.is_cancelled())
    }

    fn record(&self, cause: u64, result: Result<Attempted, Failure>) -> BoxFuture<'_, ()> {
        let (result, address) = (self.fit(result), self.nats.client.new_inbox());
        Box::pin(async move {
            let entry = || Payload::Settle { cause, result: result.clone() };
            while let Err(error) =
                self.nats.append_request(&self.partition, &address, entry()).await
            {
                tracing::warn!(partition = %self.partition, %error, "cannot log a result; trying again");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        })
    }
}
