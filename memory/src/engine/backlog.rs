//! Makes the vectors that could wait: those of deferred events, the rest of long texts, and all of
//! them for a new embedder.

use std::task::Poll;

use deja_model::{Input, Intent, MemoryId, Severity};
use foldhash::HashSet;

use super::{Batch, Halt, Incoming, Pause};
use crate::index::Bag;
use crate::novelty::is_frame;
use crate::recall::{Mode, Probe};
use crate::{Mechanism, Memory, StoreError};
use deja_embed::{Priority, Vector, passages};

/// How many memories beyond the next the embedder is given to work ahead on.
const AHEAD: usize = 8;
/// A batch with more kinds of new text than this would hold up what follows it for a noticeable time.
const FLOOD_SHAPES: usize = 64;
/// With this many memories waiting for their vectors, a flood waits for the model too.
const MAX_FLOOD_BACKLOG: usize = 200_000;

impl Memory {
    /// Completes up to `most` memories of the backlog, and says what it must wait for, if anything.
    pub(super) fn embed_backlog(&mut self, most: usize) -> Result<Option<Pause>, StoreError> {
        for _ in 0..most {
            let Some(&id) = self.catalog.backlog.front() else { break };
            if self.is_commit_due() {
                return Ok(Some(Pause::Commit));
            }
            if self.complete(id, true)?.is_pending() {
                let ahead: Vec<_> =
                    self.catalog.backlog.iter().skip(1).take(AHEAD).copied().collect();
                for id in ahead {
                    if self.embedder.is_hungry(Priority::Idle) {
                        _ = self.complete(id, false)?;
                    }
                }
                return Ok(Some(Pause::Vector));
            }
            self.catalog.backlog.pop_front();
            self.backlog_limit = self.backlog_limit.saturating_sub(1);
            self.hold_budget()?;
        }
        Ok(None)
    }

    /// A new event's vector, or none if it may be made later. When the backlog is full, the event
    /// waits for a place in it.
    pub(super) fn vector_unless_deferred(
        &mut self,
        incoming: &Incoming,
    ) -> Result<Option<Vector>, Halt> {
        let Input { title, text, .. } = incoming.input;
        let is_critical = incoming.shape.severity == Severity::Critical;
        if !self.defers() {
            let may_wait = !is_critical && self.has_room_for_flood();
            if may_wait && (incoming.is_in_flood || self.are_words_enough(incoming)) {
                return Ok(None);
            }
            let is_urgent = is_critical && incoming.is_live;
            let priority = if is_urgent { Priority::Query } else { Priority::Bulk };
            return self.vector(title, text, priority).map(Some);
        }
        let excess = (self.catalog.backlog.len() + 1).saturating_sub(self.settings.max_deferred);
        self.embed_backlog(excess.min(AHEAD))?.map_or(Ok(None), |pause| Err(Halt::Pause(pause)))
    }

    /// Whether the model would change nothing about a line of a log: it is routine, or it is a
    /// frame of a trace or a variant of known trouble, and nothing like it has a fix.
    fn are_words_enough(&mut self, incoming: &Incoming) -> bool {
        let Incoming { input, shape, time, .. } = *incoming;
        if !shape.has_clock || input.is_turn {
            return false;
        }
        if shape.severity < Severity::Warning {
            return true;
        }
        // Times and ids are the rarest words of all, and say nothing of what is wrong.
        let words = input.text.split_whitespace().filter(|word| !word.contains(char::is_numeric));
        let bag = Bag::of(&input.title, &Vec::from_iter(words).join(" "));
        let whole = Probe::of(input, Mode::Precedent, None, time, self.next_id());
        let probe = Probe { bag, lead: None, ..whole };
        let closest = self.recall().closest_by_words(&probe);
        !closest.has_help && (closest.has_variant || is_frame(input.headline()))
    }

    /// Whether the batch's events from `start` on are too many and too new to wait for the model.
    pub(super) fn is_flood(&self, batch: &Batch, start: usize) -> bool {
        let shapes = batch.inputs.iter().zip(&batch.prepared).skip(start);
        let events = shapes.filter(|(input, _)| input.intent == Intent::Event && !input.is_turn);
        let mut new = HashSet::default();
        let keys = events.map(|(_, prepared)| prepared.shape.key);
        let mut unknown =
            keys.filter(|&key| self.catalog.templates.known(key).is_none() && new.insert(key));
        unknown.nth(FLOOD_SHAPES).is_some()
    }

    pub(super) fn has_room_for_flood(&self) -> bool {
        self.catalog.backlog.len() < MAX_FLOOD_BACKLOG
    }

    /// Whether all new events go without their vectors, which leaves the embedder to the backlog.
    pub(super) fn defers(&self) -> bool {
        self.settings.max_deferred > 0
    }

    /// Asks for a memory's missing vectors, and with `store` keeps them once all are there.
    fn complete(&mut self, id: MemoryId, store: bool) -> Result<Poll<()>, StoreError> {
        let Some(slot) = self.catalog.slot(id).filter(|&slot| self.catalog[slot].id == id) else {
            return Ok(Poll::Ready(()));
        };
        let body = self.catalog.body(&self.store, slot)?;
        let held = self.catalog.vector(&self.store, slot)?;
        let has_lead = held.is_some();
        let lead = held.map_or_else(
            || self.embedder.poll_lead(&body.title, &body.text, Priority::Idle),
            |lead| Poll::Ready(Ok(lead)),
        );
        let wants_later = self.settings.has(Mechanism::Passages) && !body.kind.is_derived();
        let later = if wants_later { passages::later(&body.title, &body.text) } else { Vec::new() };
        match (lead, self.embedder.poll_all(later, Priority::Idle)) {
            (Poll::Pending, _) | (_, Poll::Pending) => return Ok(Poll::Pending),
            _ if !store => {}
            (Poll::Ready(Ok(lead)), Poll::Ready(Ok(later))) => {
                if !has_lead {
                    self.add_to_centre(&lead);
                }
                self.catalog.set_vectors(&mut self.store, slot, lead, Some(later));
            }
            (Poll::Ready(Err(error)), _) | (_, Poll::Ready(Err(error))) => {
                tracing::warn!(memory = %id, %error, "this memory stays findable by its words only");
            }
        }
        Ok(Poll::Ready(()))
    }
}
