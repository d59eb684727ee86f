//! One source's way into a runtime: in order, and at its tenant's rate.

use std::sync::Arc;
use std::time::Duration;

use deja_brain::{Lane, Ticket, Unavailable};
use deja_bus::{Closed, Delivery, Inlet};
use deja_memory::protocol::{change, read};
use deja_memory::{Listing, Selection};
use deja_model::{Kind, Name, Outcome, Position, StreamId};

use super::Rate;
use crate::Service;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const PAGE_MEMORIES: usize = 500;

/// Takes the deliveries of one source.
pub struct SourceInlet {
    service: Service,
    lane: Lane,
    rate: Arc<Rate>,
}

impl SourceInlet {
    /// One at the rate of its tenant.
    pub fn new(service: &Service, rate: Arc<Rate>) -> Self {
        Self { service: service.clone(), lane: service.intake().lane(), rate }
    }

    /// One with no limit on its rate.
    pub fn unlimited(service: &Service) -> Self {
        Self::new(service, Rate::new(0).into())
    }

    /// Waits for room, and not for the decisions.
    pub async fn hand_over(&self, delivery: Delivery) -> Result<Ticket, Closed> {
        self.rate.wait(delivery.fresh()).await;
        let batch = self.service.batch_of(delivery);
        self.service.intake().submit(Some(self.lane), batch).await.map_err(|_| Closed)
    }
}

impl Inlet for SourceInlet {
    async fn position(&self, stream: StreamId) -> Result<Option<Position>, Closed> {
        persist(|| self.service.intake().ask(read::Position { stream })).await
    }

    async fn seek(&self, stream: StreamId, position: Position) -> Result<(), Closed> {
        persist(|| self.service.intake().ask(change::Seek { stream, position })).await
    }

    async fn subjects(&self, source: &str) -> Result<Vec<Name>, Closed> {
        let mut listing =
            Listing { kind: Some(Kind::Fact), limit: PAGE_MEMORIES, ..Listing::default() };
        listing.selection.filter.source = Some(source.into());
        let mut subjects = Vec::new();
        loop {
            let page =
                persist(|| self.service.intake().ask(read::List { listing: listing.clone() }))
                    .await?;
            subjects.extend(page.memories.into_iter().map(|card| card.subject));
            listing.after = page.next.as_deref().and_then(Listing::place);
            if listing.after.is_none() {
                return Ok(subjects);
            }
        }
    }

    async fn forget(&self, source: &str, subject: Name) -> Result<(), Closed> {
        let mut selection = Selection::default();
        (selection.filter.source, selection.filter.subject) = (Some(source.into()), Some(subject));
        while self.service.forget(selection.clone(), false).await.is_err() {
            if self.service.intake().is_closed() {
                return Err(Closed);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    async fn submit(
        &self,
        delivery: Delivery,
    ) -> Result<impl Future<Output = Result<Vec<Outcome>, Closed>> + Send + use<>, Closed> {
        let ticket = self.hand_over(delivery).await?;
        Ok(async move { ticket.wait().await.map(|handled| handled.outcomes).map_err(|_| Closed) })
    }
}

/// Asks again for as long as a restart or a full disk is in the way.
async fn persist<T, F: Future<Output = Result<T, Unavailable>>>(
    ask: impl Fn() -> F,
) -> Result<T, Closed> {
    loop {
        match ask().await {
            Err(Unavailable::Interrupted) => tokio::time::sleep(RETRY_PAUSE).await,
            answer => return answer.map_err(|_| Closed),
        }
    }
}
