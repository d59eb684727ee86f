//! The one way in for inputs: a batch is taken in order until something must be waited for.

use deja_model::{
    Action, Decision, Input, Intent, MemoryId, Name, Reason, Receipt, Timestamp, Verdict, filled,
    labels,
};
use foldhash::HashSet;

use super::batch::Prepared;
use super::{Batch, Cue, Observe, Observed, Pause, Perception, Sighting};
use crate::catalog::{Slot, media};
use crate::embedder::Lane;
use crate::novelty::{Shape, Value};
use crate::provenance::Origin;
use crate::seen::{Identity, name_hash};
use crate::storage::DiskBudget;
use crate::{Memory, StoreError};

/// Why an input was not taken in. Nothing has changed, unless the store failed.
pub(crate) enum Halt {
    Pause(Pause),
    Refuse(String),
    Fail(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Fail(error)
    }
}

/// One input's turn.
pub(crate) struct Turn<'a> {
    pub(crate) input: &'a Input,
    pub(crate) identity: Identity,
    pub(crate) shape: Shape,
    pub(crate) origin: Origin,
    pub(crate) labels: u32,
    pub(crate) values: &'a [Value],
    pub(crate) time: Timestamp,
    /// Its number in a shared log.
    number: Option<u64>,
    pub(super) is_live: bool,
    /// Missing when earlier inputs of the request may have changed working memory.
    context: Option<&'a [Cue]>,
}

impl Turn<'_> {
    pub(super) fn context(&self) -> Result<&[Cue], Halt> {
        self.context.ok_or(Halt::Pause(Pause::Context))
    }
}

impl Memory {
    /// Takes in inputs in order. A run of repeats costs one call; whatever needs a recall is first
    /// in its call, so that it sees the same working memory however inputs are grouped.
    pub fn observe(&mut self, request: &Observe) -> Result<Observed, StoreError> {
        request.now.inspect(|&now| self.ledger.clock.show(now));
        let (batch, mut perceptions, mut pause) = (&*request.batch, Vec::new(), None);
        for index in request.range.clone() {
            let input = &batch.inputs[index];
            let Prepared { identity, shape, origin, labels, values } =
                batch.prepared[index].clone();
            let time = input
                .time
                .or(batch.logged.map(|logged| logged.time))
                .or(request.now)
                .or(self.ledger.clock.last_shown())
                .unwrap_or(batch.start);
            let context = perceptions.is_empty().then_some(&*request.context);
            let turn = Turn {
                input,
                identity,
                shape,
                origin,
                labels,
                values: &batch.values[values],
                time,
                number: batch.logged.map(|logged| logged.first + index as u64),
                is_live: request.now.is_some(),
                context,
            };
            match self.perceive(&turn, index < batch.redelivered) {
                Ok(perception) => perceptions.push(perception),
                Err(Halt::Refuse(reason)) => perceptions.push(Perception::Refused(reason)),
                Err(Halt::Fail(error)) => return Err(error),
                Err(Halt::Pause(reason)) => {
                    pause = Some(reason);
                    break;
                }
            }
        }
        let next = request.range.start + perceptions.len();
        if !perceptions.is_empty() {
            self.advance_stream(batch, next);
        }
        let scouted = match pause {
            Some(Pause::Vector) => self.scout(batch, request.scouted.max(next + 1)),
            _ => request.scouted,
        };
        Ok(Observed { perceptions, pause, scouted })
    }

    /// Records that the first `done` inputs of the batch need never be read again.
    pub fn advance_stream(&mut self, batch: &Batch, done: usize) {
        if let Some((stream, positions)) =
            batch.stream.as_ref().filter(|_| done > batch.redelivered)
        {
            self.set_position(*stream, positions[done - 1]);
        }
    }

    fn perceive(&mut self, turn: &Turn, is_redelivery: bool) -> Result<Perception, Halt> {
        // A live query changes next to nothing, so it need not wait for either.
        let may_wait = !(turn.is_live && matches!(turn.input.intent, Intent::Query(_)));
        if may_wait && self.is_commit_due() {
            return Err(Halt::Pause(Pause::Commit));
        } else if may_wait && self.is_tick_due() {
            return Err(Halt::Pause(Pause::Tick));
        }
        turn.input.check().map_err(Halt::Refuse)?;
        let (size, limit) = (turn.input.size(), DiskBudget(self.settings.max_bytes.0).group());
        if size > limit {
            return Err(Halt::Refuse(format!(
                "the input has {size} bytes; at this memory.max_bytes the limit is {limit}"
            )));
        }
        turn.input
            .media
            .iter()
            .try_for_each(|attachment| media::describe(attachment).map(drop))
            .map_err(Halt::Refuse)?;
        let delivered = self.seen.redelivery(turn.identity);
        match &turn.input.intent {
            Intent::Query(query) => self.answer(turn, query),
            Intent::Feedback(_) if is_redelivery => Ok(Perception::Accepted(Receipt::default())),
            Intent::Feedback(feedback) => self.take_feedback(turn, feedback),
            _ if is_redelivery || delivered.is_some() => self.answer_redelivery(turn, delivered),
            Intent::Event if turn.input.label == labels::EPISODE => self.take_episode(turn),
            Intent::Event => self.take_event(turn),
            Intent::Fact => self.take_fact(turn),
        }
    }

    /// Marks the point past which the input is surely taken in. Nothing may change before it.
    pub(crate) fn begin(&mut self, turn: &Turn) {
        let is_first = self.ledger.clock.last_shown().is_none();
        if !turn.is_live && (turn.input.time.is_some() || is_first) {
            self.ledger.clock.show(turn.time);
        }
        turn.number.inspect(|&number| self.number_from(number));
        self.must_commit |= !matches!(turn.input.intent, Intent::Query(_));
        self.sources.register(turn.identity.source, &turn.input.source, self.now());
    }

    pub(super) fn sighting(&self, turn: &Turn, id: Name) -> Sighting {
        Sighting {
            decision: filled!(Decision { id, action: Action::Note }),
            time: turn.time,
            now: self.now(),
            severity: turn.shape.severity,
            source_since: self.sources.get(turn.identity.source).map(|source| source.since),
            memory_age: self.moment().age.since(Default::default()),
            ..Sighting::default()
        }
    }

    /// Counts an event or fact that now stands in `slot`, and settles what it says of others.
    pub(super) fn finish(
        &mut self,
        turn: &Turn,
        slot: Slot,
        mut sighting: Sighting,
    ) -> Result<Perception, Halt> {
        let id = self.catalog[slot].id;
        sighting.decision.memory = Some(id);
        self.ledger.inputs += 1;
        if !turn.input.used.is_empty() {
            self.take_used(turn, slot)?;
        }
        turn.input.cause.map_or(Ok(()), |cause| self.link_cause(cause, turn.input, slot))?;
        if sighting.is_resolution {
            self.take_resolution(turn, slot)?;
        }
        let may_attach = turn.input.author.is_none() || self.is_draft(slot);
        for attachment in turn.input.media.iter().filter(|_| may_attach) {
            let media = media::describe(attachment).map_err(Halt::Refuse)?;
            let hash = name_hash(&media.sha256);
            self.catalog.attach(&mut self.store, slot, media, &attachment.data)?;
            self.catalog.edit(&self.store, slot, |life| {
                if let Some(part) = life.provenance.find(turn.origin, turn.labels) {
                    part.media.retain(|&held| held != hash);
                    part.media.insert(0, hash);
                    part.media.truncate(deja_model::limits::MEDIA);
                }
            })?;
        }
        self.seen.add(turn.identity, Some(id));
        turn.input
            .alias
            .iter()
            .for_each(|alias| _ = self.seen.add(turn.identity.known_as(alias), Some(id)));
        self.hold_budget()?;
        Ok(Perception::Seen(sighting))
    }

    fn answer_redelivery(
        &mut self,
        turn: &Turn,
        delivered: Option<MemoryId>,
    ) -> Result<Perception, Halt> {
        let memory = delivered.or_else(|| {
            self.template_of(turn.input, turn.shape).0.map(|slot| self.catalog[slot].id)
        });
        let slot = memory.and_then(|id| self.catalog.slot(id));
        let mut sighting = self.sighting(turn, self.seen.id_for(turn.input, turn.identity));
        if turn.input.id.is_none() && memory.is_some() {
            // The id that it is given here must resolve, and be given to nothing else.
            self.seen.add(turn.identity, memory);
        }
        let decision = &mut sighting.decision;
        (decision.verdict, decision.reason) = (Some(Verdict::Repeat), Some(Reason::Redelivery));
        decision.memory = slot.map(|slot| self.catalog[slot].id).or(memory);
        decision.count = slot
            .map(|slot| self.catalog.open(&self.store, slot).map(|open| open.life.count))
            .transpose()?;
        Ok(Perception::Seen(sighting))
    }

    /// Hands the embedder the coming inputs that look new, so that it works ahead on every core.
    fn scout(&mut self, batch: &Batch, mut index: usize) -> usize {
        let mut shapes = HashSet::default();
        while let Some(input) =
            batch.inputs.get(index).filter(|_| self.embedder.is_hungry(Lane::Bulk))
        {
            let Prepared { identity, shape, .. } = batch.prepared[index];
            let is_first_delivery =
                index >= batch.redelivered && self.seen.redelivery(identity).is_none();
            let needs_vector = match input.intent {
                Intent::Event => {
                    is_first_delivery
                        && !self.defers()
                        && (shapes.insert(shape.key) || input.is_turn)
                        && self.template_of(input, shape).0.is_none()
                }
                Intent::Fact => is_first_delivery,
                Intent::Query(_) => true,
                Intent::Feedback(_) => false,
            };
            if needs_vector {
                drop(self.embedder.poll_lead(&input.title, &input.text, Lane::Bulk));
            }
            index += 1;
        }
        index
    }
}
