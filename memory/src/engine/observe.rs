//! The one way in for inputs: a batch is taken in order until something must be waited for.

use deja_model::{
    Action, Decision, Input, Intent, MemoryId, Name, Reason, Receipt, Timestamp, Verdict, filled,
    labels,
};
use foldhash::HashSet;

use super::batch::Prepared;
use super::upkeep::TICK_INPUTS;
use super::{Batch, Heard, Observe, Observed, Pause, Perception, Sighting};
use crate::catalog::{Slot, media};
use crate::novelty::{Mark, Shape, Value};
use crate::provenance::Origin;
use crate::recall::Cue;
use crate::seen::{Identity, name_hash};
use crate::{Memory, StoreError};
use deja_embed::Priority;
use deja_store::DiskBudget;

/// The inputs that one request takes in at most, since a tick is due after so many.
const LONGEST_RUN: usize = TICK_INPUTS as usize;

/// Why an input was not taken in. Nothing has changed, unless the store failed.
pub(super) enum Halt {
    Pause(Pause),
    Refuse(String),
    Fail(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Fail(error)
    }
}

/// One input that is being taken in, with all that is known of it.
pub(super) struct Incoming<'a> {
    pub(super) input: &'a Input,
    pub(super) identity: Identity,
    pub(super) shape: Shape,
    pub(super) origin: Origin,
    pub(super) labels: u32,
    pub(super) values: &'a [Value],
    pub(super) time: Timestamp,
    /// Its number in a shared log.
    number: Option<u64>,
    pub(super) is_live: bool,
    pub(super) is_in_flood: bool,
    /// Missing when earlier inputs of the request may have changed working memory.
    context: Option<&'a [Cue]>,
}

impl Incoming<'_> {
    pub(super) fn context(&self) -> Result<&[Cue], Halt> {
        self.context.ok_or(Halt::Pause(Pause::Context))
    }
}

impl Memory {
    /// Takes in inputs in order. A run of repeats costs one call; whatever needs a recall is first
    /// in its call, so that it sees the same working memory however inputs are grouped.
    pub fn observe(&mut self, request: &Observe) -> Result<Observed, StoreError> {
        request.now.inspect(|&now| self.ledger.clock.show(now));
        let batch = &*request.batch;
        let mut perceptions = Vec::with_capacity(request.range.len().min(LONGEST_RUN));
        let mut pause = None;
        for index in request.range.clone() {
            let input = &batch.inputs[index];
            let Prepared { identity, shape, origin, labels, values } =
                batch.prepared[index].clone();
            let time = input
                .time
                .or(batch.logged.map(|logged| logged.time))
                .or_else(|| request.now.map(|now| self.arrival_time(input, now)))
                .or(self.ledger.clock.last_shown())
                .unwrap_or(batch.start);
            let context = perceptions.is_empty().then_some(&*request.context);
            let incoming = Incoming {
                input,
                identity,
                shape,
                origin,
                labels,
                values: &batch.values[values],
                time,
                number: batch.logged.map(|logged| logged.first + index as u64),
                is_live: request.now.is_some(),
                is_in_flood: request.is_flood,
                context,
            };
            match self.perceive(&incoming, index < batch.redelivered) {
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
        let Observe { mut prefetched, mut is_flood, .. } = *request;
        // A batch is judged once, when it first waits for the model. On the input's clock nothing is urgent.
        if pause == Some(Pause::Vector) && prefetched == 0 && request.now.is_some() && !is_flood {
            is_flood = self.is_flood(batch, next);
            pause = if is_flood { Some(Pause::Context) } else { pause };
        }
        if pause == Some(Pause::Vector) && !(is_flood && self.has_room_for_flood()) {
            prefetched = self.prefetch(batch, prefetched.max(next + 1));
        }
        Ok(Observed { perceptions, pause, prefetched, is_flood })
    }

    /// Facts are ordered by their times, so a wall clock that is set back must not date one earlier.
    fn arrival_time(&mut self, input: &Input, now: Timestamp) -> Timestamp {
        if input.intent != Intent::Fact {
            return now;
        }
        // Shown a time twice, the memory's clock follows it however far ahead it is.
        self.ledger.clock.show(now);
        self.now()
    }

    /// Whether the input is a fact that was edited under its id, and now says what it said before.
    fn is_changed_back(&self, incoming: &Incoming, delivered: MemoryId) -> bool {
        let Incoming { input, identity, .. } = *incoming;
        let latest = self.seen.latest_under(identity).filter(|&latest| latest != delivered);
        input.intent == Intent::Fact
            && input.time.is_none()
            && latest
                .and_then(|latest| self.catalog.slot(latest))
                .is_some_and(|latest| self.catalog.current(delivered) == Some(latest))
    }

    /// Records that the first `done` inputs of the batch need never be read again.
    pub(crate) fn advance_stream(&mut self, batch: &Batch, done: usize) {
        if let Some((stream, positions)) =
            batch.stream.as_ref().filter(|_| done > batch.redelivered)
        {
            self.positions.set(&mut self.store, *stream, positions[done - 1], self.ledger.inputs);
        }
    }

    fn perceive(&mut self, incoming: &Incoming, is_redelivery: bool) -> Result<Perception, Halt> {
        // A live query changes next to nothing, so it need not wait for a commit or a tick.
        let may_wait = !(incoming.is_live && matches!(incoming.input.intent, Intent::Query(_)));
        if may_wait && self.is_commit_due() {
            return Err(Halt::Pause(Pause::Commit));
        } else if may_wait && self.is_tick_due() {
            return Err(Halt::Pause(Pause::Tick));
        }
        incoming.input.check().map_err(Halt::Refuse)?;
        let size = incoming.input.size();
        let limit = DiskBudget(self.settings.max_bytes.0).group();
        if size > limit {
            return Err(Halt::Refuse(format!(
                "the input has {size} bytes; at this memory.max_bytes the limit is {limit}"
            )));
        }
        incoming
            .input
            .media
            .iter()
            .try_for_each(|attachment| media::describe(attachment).map(drop))
            .map_err(Halt::Refuse)?;
        let delivered = self.seen.redelivery(incoming.identity);
        let delivered = delivered.filter(|&memory| !self.is_changed_back(incoming, memory));
        match &incoming.input.intent {
            Intent::Query(query) => self.answer(incoming, query),
            Intent::Feedback(_) if is_redelivery => {
                Ok(Perception::Accepted(Receipt::default(), Heard::default()))
            }
            Intent::Feedback(feedback) => self.take_feedback(incoming, feedback),
            _ if is_redelivery || delivered.is_some() => {
                self.answer_redelivery(incoming, delivered)
            }
            Intent::Event if incoming.input.label == labels::EPISODE => self.take_episode(incoming),
            Intent::Event => self.take_event(incoming),
            Intent::Fact => self.take_fact(incoming),
        }
    }

    /// Marks the point past which the input is surely taken in. Nothing may change before it.
    pub(super) fn begin(&mut self, incoming: &Incoming) {
        let is_first = self.ledger.clock.last_shown().is_none();
        if !incoming.is_live && (incoming.input.time.is_some() || is_first) {
            self.ledger.clock.show(incoming.time);
        }
        incoming.number.inspect(|&number| self.ledger.number_from(number));
        if !matches!(incoming.input.intent, Intent::Query(_)) {
            self.require_commit();
        }
        self.sources.register(incoming.identity.source, &incoming.input.source, self.now());
    }

    pub(super) fn sighting(&self, incoming: &Incoming, id: Name) -> Sighting {
        Sighting {
            decision: filled!(Decision { id, action: Action::Note }),
            time: incoming.time,
            now: self.now(),
            severity: incoming.shape.severity,
            template: incoming.shape.key,
            labels: incoming.labels,
            problem: Mark::problem_of(incoming.values.iter().filter_map(Value::mark)),
            is_logged: incoming.shape.is_logged,
            has_clock: incoming.shape.has_clock,
            source_since: self.sources.get(incoming.identity.source).map(|source| source.since),
            memory_age: self.moment().age.since(Default::default()),
            ..Sighting::default()
        }
    }

    /// Counts an event or fact stored in `slot`, and applies its credit, links and resolution.
    pub(super) fn finish(
        &mut self,
        incoming: &Incoming,
        slot: Slot,
        mut sighting: Sighting,
    ) -> Result<Perception, Halt> {
        let id = self.catalog[slot].id;
        sighting.decision.memory = Some(id);
        self.ledger.inputs += 1;
        if !incoming.input.used.is_empty() {
            self.take_used(incoming, slot)?;
        }
        incoming
            .input
            .cause
            .map_or(Ok(()), |cause| self.link_cause(cause, incoming.input, slot))?;
        if sighting.is_resolution {
            sighting.resolved = self.take_resolution(incoming, slot)?;
        }
        let may_attach = incoming.input.author.is_none() || self.is_draft(slot);
        for attachment in incoming.input.media.iter().filter(|_| may_attach) {
            let media = media::describe(attachment).map_err(Halt::Refuse)?;
            let hash = name_hash(&media.sha256);
            self.catalog.attach(&mut self.store, slot, media, &attachment.data)?;
            self.catalog.edit(&self.store, slot, |state| {
                if let Some(part) = state.provenance.find(incoming.origin, incoming.labels) {
                    part.media.retain(|&held| held != hash);
                    part.media.insert(0, hash);
                    part.media.truncate(deja_model::limits::MEDIA);
                }
            })?;
        }
        self.seen.add(incoming.identity, Some(id));
        incoming
            .input
            .alias
            .iter()
            .for_each(|alias| _ = self.seen.add(incoming.identity.known_as(alias), Some(id)));
        self.hold_budget()?;
        Ok(Perception::Seen(sighting))
    }

    fn answer_redelivery(
        &mut self,
        incoming: &Incoming,
        delivered: Option<MemoryId>,
    ) -> Result<Perception, Halt> {
        let memory = delivered.or_else(|| {
            self.template_of(incoming.input, incoming.shape).0.map(|slot| self.catalog[slot].id)
        });
        let slot = memory.and_then(|id| self.catalog.slot(id));
        let mut sighting =
            self.sighting(incoming, self.seen.id_for(incoming.input, incoming.identity));
        if incoming.input.id.is_none() && memory.is_some() {
            // The id that it is given here must resolve, and be given to nothing else.
            self.seen.add(incoming.identity, memory);
        }
        let decision = &mut sighting.decision;
        (decision.verdict, decision.reason) = (Some(Verdict::Repeat), Some(Reason::Redelivery));
        decision.memory = slot.map(|slot| self.catalog[slot].id).or(memory);
        decision.count = slot
            .map(|slot| self.catalog.open(&self.store, slot).map(|open| open.state.count))
            .transpose()?;
        Ok(Perception::Seen(sighting))
    }

    /// Hands the embedder the coming inputs that look new, so that it works ahead on every core.
    fn prefetch(&mut self, batch: &Batch, mut index: usize) -> usize {
        let mut shapes = HashSet::default();
        while let Some(input) =
            batch.inputs.get(index).filter(|_| self.embedder.is_hungry(Priority::Bulk))
        {
            let Prepared { identity, shape, .. } = batch.prepared[index];
            let is_first_delivery =
                index >= batch.redelivered && self.seen.redelivery(identity).is_none();
            let needs_vector = match input.intent {
                Intent::Event => {
                    is_first_delivery
                        && !self.defers()
                        && (!shape.has_clock || input.is_turn)
                        && (shapes.insert(shape.key) || input.is_turn)
                        && self.template_of(input, shape).0.is_none()
                }
                Intent::Fact => is_first_delivery,
                Intent::Query(_) => true,
                Intent::Feedback(_) => false,
            };
            if needs_vector {
                drop(self.embedder.poll_lead(&input.title, &input.text, Priority::Bulk));
            }
            index += 1;
        }
        index
    }
}
