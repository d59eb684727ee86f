//! Moves a tenant's input stream into its partitions' logs, each input exactly once.
//!
//! Each entry says how far into the input it reaches, and is appended only on top of the entry that
//! the router last saw. So a router that starts too early, or has been replaced, adds nothing twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_bus::masking::Masker;
use deja_bus::source::Error;
use deja_bus::{Closed, Delivery, Inlet};
use deja_model::{Input, Outcome, Position, Receipt, StreamId};

use crate::lease::Lease;
use crate::log::{Origin, Packed, RETRY_PAUSE, pack};
use crate::nats::Nats;
use crate::{Layout, Partition};
use deja_service::Rate;

pub(crate) struct Router {
    pub(crate) nats: Arc<Nats>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) layout: Layout,
    pub(crate) masker: Masker,
    pub(crate) rate: Rate,
}

/// An input's index in its delivery, and its position in the input stream.
type Tag = (usize, Position);

impl Router {
    /// Appends those of the inputs that the partition's log does not have yet.
    async fn append(&self, partition: &Partition, group: &[(Tag, Packed)]) -> Result<(), Error> {
        let last = self.nats.last_routed(partition).await?;
        let after = last.as_ref().map_or(0, |last| last.sequence);
        let routed = match last.map(|last| last.entry).transpose()?.map(|entry| entry.origin) {
            Some(Origin::Bus(position)) => Some(position),
            _ => None,
        };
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
            while let Err(error) = self.append(&partition, &group).await {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%partition, %error, "cannot add to the log; trying again");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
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
        if let Some(&last) = positions.last().filter(|_| positions.len() > redelivered) {
            self.lease.note(|record| record.routed = Some(last)).await;
        }
        Ok(std::future::ready(Ok(outcomes)))
    }
}
