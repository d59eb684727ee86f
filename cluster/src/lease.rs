//! A lease is a key that its holder writes again and again, each time over its own last revision.
//!
//! Whoever sees one revision stand for the lease's length may write over it. The holder counts the
//! same length, less a margin, from before its write, so no clocks need agree. What a holder hands
//! on is in the same value, so one that has been replaced cannot change it.

use std::sync::Arc;
use std::time::Duration;

use deja_bus::source::Error;
use deja_model::Position;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::nats::Nats;

const VERSION: u32 = 2;
const RENEWALS_PER_LEASE: u32 = 5;

/// How far into its log a partition has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogPosition {
    /// The sequence number of the last entry applied.
    pub(crate) sequence: u64,
    pub(crate) inputs: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SnapshotId {
    /// The fence of the lease that it was taken under, and its number within that lease.
    pub(crate) serial: (u64, u64),
    pub(crate) progress: LogPosition,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub(crate) holder: Option<String>,
    /// For a partition, its last snapshot.
    pub(crate) snapshot: Option<SnapshotId>,
    /// For a router, a position up to which all is routed.
    pub(crate) routed: Option<Position>,
    /// Whether its holder has come to an entry that it cannot apply.
    #[serde(default)]
    pub(crate) is_stuck: bool,
}

impl Record {
    /// One that no worker has had yet.
    pub(crate) fn unclaimed() -> Self {
        Self { version: VERSION, ..Self::default() }
    }

    /// Whether a worker of the first release wrote it.
    pub(crate) fn is_of_first_release(&self) -> bool {
        self.version == 1
    }
}

/// The key of a tenant's router.
pub(crate) fn router_key(tenant: &str) -> String {
    format!("{tenant}.router")
}

/// A lease as anyone may read it. The revision 0 says that there is none yet.
pub(crate) async fn read(nats: &Nats, key: &str) -> Result<(u64, Record), Error> {
    let Some(entry) = nats.leases.entry(key).await? else { return Ok(Default::default()) };
    let record = serde_json::from_slice::<Record>(&entry.value)
        .ok()
        .filter(|record| record.version <= VERSION);
    Ok((
        entry.revision,
        record.ok_or_else(|| {
            format!("the lease {key} is not one that this deja reads; upgrade it")
        })?,
    ))
}

/// A lease that this worker has.
pub(crate) struct Lease {
    nats: Arc<Nats>,
    key: String,
    worker: String,
    length: Duration,
    /// The revision that claimed it. Each holder's is higher than the last one's.
    pub(crate) fence: u64,
    state: Mutex<(u64, Record)>,
    valid_until: watch::Sender<Instant>,
}

impl Lease {
    /// Takes it, if it still stands as it was seen.
    pub(crate) async fn claim(
        nats: &Arc<Nats>,
        key: &str,
        seen: (u64, Record),
        worker: &str,
        length: Duration,
    ) -> Result<Self, Error> {
        let state = Mutex::new((
            seen.0,
            Record { version: VERSION, holder: Some(worker.to_owned()), ..seen.1 },
        ));
        let mut lease = Self {
            nats: Arc::clone(nats),
            key: key.to_owned(),
            worker: worker.to_owned(),
            length,
            fence: 0,
            state,
            valid_until: watch::Sender::new(Instant::now()),
        };
        lease.write(|_| {}).await?;
        lease.fence = lease.state.get_mut().0;
        Ok(lease)
    }

    pub(crate) async fn record(&self) -> Record {
        self.state.lock().await.1.clone()
    }

    /// Changes the record, for the next renewal to write.
    pub(crate) async fn note(&self, change: impl FnOnce(&mut Record)) {
        change(&mut self.state.lock().await.1);
    }

    /// Changes the record and renews the lease. If this fails, the next renewal tries again.
    pub(crate) async fn write(&self, change: impl FnOnce(&mut Record)) -> Result<(), Error> {
        let (revision, record) = &mut *self.state.lock().await;
        change(record);
        let sent = Instant::now();
        let pause = self.length / RENEWALS_PER_LEASE;
        *revision = tokio::time::timeout(
            pause,
            self.nats.leases.update(&self.key, serde_json::to_vec(record)?.into(), *revision),
        )
        .await??;
        self.valid_until.send_replace(sent + self.length - pause);
        Ok(())
    }

    /// Renews it until another worker has it. While NATS is away it lapses, and is not yet lost.
    pub(crate) async fn keep(&self) {
        let pause = self.length / RENEWALS_PER_LEASE;
        loop {
            if self.write(|_| {}).await.is_ok() {
                tokio::time::sleep(pause).await;
                continue;
            }
            let state = &mut *self.state.lock().await;
            match tokio::time::timeout(pause, read(&self.nats, &self.key)).await {
                // A write whose answer was lost has gone through.
                Ok(Ok((revision, record)))
                    if revision > state.0 && record.holder.as_ref() == Some(&self.worker) =>
                {
                    state.0 = revision
                }
                Ok(Ok((revision, _))) if revision > state.0 => return,
                _ => tokio::time::sleep(pause / 4).await,
            }
        }
    }

    /// Ends at a moment when no other worker can have it.
    pub(crate) async fn valid(&self) {
        drop(self.valid_until.subscribe().wait_for(|&until| Instant::now() < until).await);
    }

    /// Lets the next worker have it at once. If this fails, it does when the lease has run out.
    pub(crate) async fn release(&self) {
        drop(self.write(|record| record.holder = None).await);
        self.valid_until.send_replace(Instant::now());
    }
}
