//! Moves a tenant's input stream into its partitions' logs, each input exactly once.
//!
//! Each entry says how far into the input it reaches, and is appended only on top of the entry that
//! the router last saw. So a router that starts too early, or has been replaced, adds nothing twice.
//!
//! That also lets it pass over a partition that takes no input, and go back for it later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use deja_bus::masking::Masker;
use deja_bus::source::Error;
use deja_bus::{Closed, Delivery, Inlet};
use deja_model::{Input, Outcome, Position, Receipt, StreamId};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::lease::{self, Lease};
use crate::log::{Origin, Packed, RETRY_PAUSE, Unreadable, pack};
use crate::nats::Nats;
use crate::{Layout, Partition};
use deja_service::Rate;

pub(crate) struct Router {
    pub(crate) nats: Arc<Nats>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) layout: Layout,
    pub(crate) masker: Masker,
    pub(crate) rate: Rate,
    pub(crate) passed_over: Arc<PassedOver>,
}

/// The partitions that lack some of what the router has read.
#[derive(Default)]
pub(crate) struct PassedOver(Mutex<BTreeSet<Partition>>);

impl PassedOver {
    /// Ends once one of them takes input again.
    pub(crate) async fn any_recovered(&self, nats: &Nats) {
        const PERIOD: Duration = Duration::from_secs(1);
        loop {
            tokio::time::sleep(PERIOD).await;
            let partitions = self.0.lock().clone();
            for partition in partitions.iter().filter(|partition| !nats.is_refusing(partition)) {
                if last_position(nats, partition).await.is_ok() {
                    return;
                }
            }
        }
    }
}

/// The sequence number of the partition's last entry from the bus, and how far that reaches.
async fn last_position(
    nats: &Nats,
    partition: &Partition,
) -> Result<(u64, Option<Position>), Error> {
    let Some(last) = nats.last_routed(partition).await? else { return Ok((0, None)) };
    match last.entry.map(|entry| entry.origin) {
        Ok(Origin::Bus(position)) => Ok((last.sequence, Some(position))),
        Err(reason) if reason.is_worth_waiting_for() => Err(reason.into()),
        _ => Ok((last.sequence, None)),
    }
}

/// How far the input stream has been routed, once the router's lease says as much as the logs do.
///
/// The lease is written only as it is renewed. A backup with an older position would have its
/// latest input read again after a restore.
pub(crate) async fn settled_position(
    nats: &Nats,
    layout: &Layout,
    patience: Duration,
) -> Result<Option<Position>, Error> {
    let mut furthest = None;
    for partition in layout.all() {
        let (_, reach) = last_position(nats, &partition).await?;
        furthest = furthest.max(reach.map(|it| (it.mark, it.offset)));
    }
    let deadline = Instant::now() + patience;
    loop {
        let routed = lease::read(nats, &lease::router_key(&layout.tenant)).await?.1.routed;
        if routed.map(|it| (it.mark, it.offset)) >= furthest || Instant::now() >= deadline {
            return Ok(routed);
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// An input's index in its delivery, and its position in the input stream.
type Tag = (usize, Position);

impl Router {
    /// Appends those of the inputs that the partition's log does not have yet.
    async fn append(&self, partition: &Partition, group: &[(Tag, Packed)]) -> Result<(), Error> {
        let (after, routed) = last_position(&self.nats, partition).await?;
        // An input stream that was made anew counts from 1 again, with later times.
        let is_routed = |position: &Position| {
            routed.is_some_and(|it| position.offset <= it.offset && position.mark <= it.mark)
        };
        let fresh: Vec<_> =
            group.iter().filter(|((_, position), _)| !is_routed(position)).collect();
        let Some(((_, reach), _)) = fresh.last() else { return Ok(()) };
        self.nats
            .append_routed(
                partition,
                after,
                *reach,
                fresh.iter().map(|(_, packed)| &**packed).collect(),
            )
            .await
            .map(drop)
    }

    fn pass_over(&self, partition: &Partition) {
        tracing::warn!(%partition, "its input stays in the input stream until it goes on");
        self.passed_over.0.lock().insert(partition.clone());
    }

    /// Returns the inputs that are too large for the log.
    async fn route(
        &self,
        partition: Partition,
        inputs: Vec<(Tag, Input)>,
    ) -> Vec<(usize, Outcome)> {
        let mut refused = Vec::new();
        for group in pack(inputs, self.nats.max_payload(), |(index, _), outcome| {
            refused.push((index, outcome))
        }) {
            let mut has_warned = false;
            while !self.passed_over.0.lock().contains(&partition) {
                match self.nats.is_refusing(&partition) {
                    true => self.pass_over(&partition),
                    false => match self.append(&partition, &group).await {
                        Ok(()) => break,
                        Err(error) if error.is::<Unreadable>() => self.pass_over(&partition),
                        Err(error) => {
                            if !std::mem::replace(&mut has_warned, true) {
                                tracing::warn!(%partition, %error, "cannot add to the log; trying again");
                            }
                            tokio::time::sleep(RETRY_PAUSE).await;
                        }
                    },
                }
            }
        }
        refused
    }
}

impl Inlet for Router {
    async fn position(&self, _: StreamId) -> Result<Option<Position>, Closed> {
        Ok(self.lease.record().await.routed)
    }

    async fn seek(&self, _: StreamId, position: Position) -> Result<(), Closed> {
        self.lease.note(|record| record.routed = Some(position)).await;
        Ok(())
    }

    /// The memories are the partitions'. A router holds none.
    async fn subjects(&self, _: &str) -> Result<Vec<deja_model::Name>, Closed> {
        Ok(Vec::new())
    }

    async fn forget(&self, _: &str, _: deja_model::Name) -> Result<(), Closed> {
        Ok(())
    }

    async fn submit(
        &self,
        delivery: Delivery,
    ) -> Result<impl Future<Output = Result<Vec<Outcome>, Closed>> + Send + use<>, Closed> {
        let Delivery { mut inputs, stream, redelivered, .. } = delivery;
        let positions = stream.map(|(_, positions)| positions).unwrap_or_default();
        // Decisions are for the partitions' holders to publish.
        let mut outcomes = vec![Outcome::Accepted(Receipt::default()); inputs.len()];
        self.rate.wait(inputs.len() - redelivered).await;
        inputs.iter_mut().for_each(deja_service::service::strip_colours);
        self.masker.mask_inputs(&mut inputs);

        let mut by_partition = BTreeMap::<Partition, Vec<_>>::new();
        for (tag, input) in positions.iter().copied().enumerate().zip(inputs).skip(redelivered) {
            by_partition.entry(self.layout.of_input(&input)).or_default().push((tag, input));
        }
        let routed =
            by_partition.into_iter().map(|(partition, inputs)| self.route(partition, inputs));
        for (index, refusal) in futures_util::future::join_all(routed).await.into_iter().flatten() {
            outcomes[index] = refusal;
        }
        let has_advanced = positions.len() > redelivered && self.passed_over.0.lock().is_empty();
        if let Some(&last) = positions.last().filter(|_| has_advanced) {
            self.lease.note(|record| record.routed = Some(last)).await;
        }
        Ok(std::future::ready(Ok(outcomes)))
    }
}
