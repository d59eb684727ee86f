//! The brain as an actor, and the one message that keeps it going.

use std::ops::ControlFlow;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{BrainParts, Cycle};

/// The brain actor. It stops by itself once its intake is closed and drained.
pub struct Brain;

/// The brain's only message, which it sends itself.
pub struct Continue;

impl Actor for Brain {
    type Msg = Continue;
    type State = Cycle;
    type Arguments = BrainParts;

    async fn pre_start(
        &self,
        myself: ActorRef<Continue>,
        parts: BrainParts,
    ) -> Result<Cycle, ActorProcessingErr> {
        let cycle = Cycle::recover(parts).await?;
        myself.send_message(Continue)?;
        Ok(cycle)
    }

    async fn handle(
        &self,
        myself: ActorRef<Continue>,
        _: Continue,
        cycle: &mut Cycle,
    ) -> Result<(), ActorProcessingErr> {
        match cycle.run_once().await? {
            ControlFlow::Continue(()) => myself.send_message(Continue)?,
            ControlFlow::Break(()) => myself.stop(None),
        }
        Ok(())
    }
}
