//! Counts an input into the memory that it repeats. This is the hot path: no embedding and no search.

use deja_model::{
    Change, Kind, LinkKind, Reason, Recalled, Severity, Standing, Timestamp, Verdict, clip,
};

use super::events::is_resolution;
use super::{Incoming, Sighting};
use crate::catalog::{Class, Slot};
use crate::evaluator::Credit;
use crate::fixes::Note;
use crate::novelty::{Mark, Rhythm, Value};
use crate::provenance::Arrival;
use crate::record::State;
use crate::{Mechanism, Memory, StoreError};

/// What helped with a repeat: this many memories at most.
const HELPS_SHOWN: usize = 3;
/// Examples are taken from the first repeats only, so that later ones cost no comparison.
const EXAMPLE_REPEATS: u64 = 8;
const QUOTED_NOTE_BYTES: usize = 200;

impl Memory {
    pub(super) fn repeat(
        &mut self,
        incoming: &Incoming,
        slot: Slot,
        is_reworded: bool,
    ) -> Result<Sighting, StoreError> {
        let input = incoming.input;
        let mut sighting = self.sighting(incoming, self.seen.id_for(input, incoming.identity));
        if self.is_draft(slot) && input.author.is_none() {
            // Someone other than an agent has now said the same.
            self.approve(slot, Standing::Recorded)?;
        }
        self.catalog.start_provenance(&self.store, slot)?;
        sighting.decision.recalled = self.recall_repeat(slot, input.limit())?;

        let now = self.moment();
        let newest = self.newest_id();
        let header = self.sources.get(incoming.identity.source).map_or(0, |it| it.header.fields());
        let is_event = self.catalog[slot].kind == Kind::Event;
        let is_own_kind = input.author.is_none() || self.is_draft(slot);
        let open = self.catalog.open(&self.store, slot)?;
        let is_example = (is_reworded || open.state.count < EXAMPLE_REPEATS)
            && input.author.is_none()
            && input.headline() != &*open.headline;
        let severity = open.severity;
        sighting.template = open.shape;
        // An agent cannot make a person's fact newer than the one that will correct it.
        let time = match input.author {
            Some(_) if is_event || is_own_kind => incoming.time.min(sighting.now),
            Some(_) => open.state.last,
            None => incoming.time,
        };

        let mut has_returned = false;
        self.catalog.edit(&self.store, slot, |state| {
            let id = sighting.decision.id.clone();
            let may_be_shown = is_own_kind && is_event;
            let arrival = Arrival {
                input,
                origin: incoming.origin,
                labels: incoming.labels,
                id: &id,
                time,
                may_be_shown,
            };
            let part = state.provenance.count(&arrival);
            let was_resolved = !std::mem::replace(&mut part.is_open, is_event) || !state.is_open;
            if is_event {
                has_returned = judge(state, incoming, time, was_resolved, header, &mut sighting);
                if let Some(reason) = sighting.decision.reason {
                    state.news = Some((reason, time));
                    state.provenance.keep_notable(&id);
                }
            }
            sighting.is_muted = state.muted_until.is_some_and(|until| sighting.now < until);
            if is_example
                && state.add_example(input.headline(), incoming.shape.key, incoming.origin)
                && is_reworded
            {
                state.trace(Change::Joined, time, now);
            }
            state.add_event(id, time);
            state.strength.refresh(severity, now);
            state.is_open = is_event;
            let sender = input.sender.as_ref().or(input.author.as_ref());
            state.sole_sender.take_if(|sole| Some(&*sole) != sender);
            sighting.decision.count = Some(state.count);
            // A return is credited against how long it had been quiet.
            if !has_returned {
                state.active = newest;
            }
        })?;
        if sighting.decision.reason == Some(Reason::Relapse) {
            self.credit(slot, Credit::Relapsed, time)?;
        } else if has_returned {
            self.credit(slot, Credit::Returned, time)?;
        }
        if is_event && !is_resolution(input) {
            self.offer_fix_again(slot, incoming, &mut sighting.decision)?;
        }
        sighting.decision.verdict = Some(Verdict::Repeat);
        Ok(sighting)
    }

    /// The memory that a repeat joins, and what helped with it.
    fn recall_repeat(&mut self, slot: Slot, limit: usize) -> Result<Vec<Recalled>, StoreError> {
        let mut recalled = vec![self.catalog.recalled(&self.store, slot, 1.0)?];
        if self.catalog[slot].class != Class::Ordinary && self.settings.has(Mechanism::Links) {
            let links = self.catalog.open(&self.store, slot)?.state.links.clone();
            let now = self.moment().age;
            let helps = links.alive(now).filter(|link| link.kind == LinkKind::Helped);
            for link in helps.take(HELPS_SHOWN) {
                let is_shown = |&help: &Slot| {
                    help != slot && self.catalog[help].standing != Standing::Archived
                };
                if let Some(help) = self.catalog.current(link.to).filter(is_shown) {
                    let score = (link.weight(now) * 1000.0).round() / 1000.0;
                    recalled.push(self.catalog.recalled(&self.store, help, score)?);
                }
            }
        }
        recalled.truncate(limit);
        Ok(recalled)
    }
}

/// Learns from a repeated event, and says in the sighting what sets it apart, if anything does.
/// Returns whether it is back after a silence.
fn judge(
    state: &mut State,
    incoming: &Incoming,
    time: Timestamp,
    was_resolved: bool,
    header: usize,
    sighting: &mut Sighting,
) -> bool {
    let Incoming { input, shape, origin, labels, values, .. } = *incoming;
    sighting.previous = Some(state.last);
    let rhythm = state.rhythm.get_or_insert(Rhythm::starting(state.last));
    let beat = rhythm.beat(time, state.first, state.count, shape.severity);
    sighting.per_minute = rhythm.per_minute();

    let first = &state.provenance.parts()[0];
    let is_as_first = (first.origin.subject, first.labels) == (origin.subject, labels);
    let is_placed = !input.subject.is_empty() || labels != 0;
    let is_on_new_subject =
        (is_placed && !is_as_first && state.add_subject(origin.subject, labels))
            || (shape.severity >= Severity::Error && state.provenance.is_new_source(origin.source));
    // An agent's report teaches nothing of what is usual at the source, and blames no fix.
    let is_from_source = input.author.is_none();
    let observed = match is_from_source {
        true => state.usual.observe(input, values, shape.severity, header),
        false => Default::default(),
    };
    if sighting.problem != 0 {
        let marks = values.iter().filter_map(Value::mark);
        sighting.problem = Mark::problem_of(marks.filter(|mark| state.usual.is_identity(mark)));
    }
    sighting.is_running_out = observed.news.as_ref().is_some_and(|news| news.is_running_out);
    sighting.is_another_request = observed.names_another && !shape.is_logged;

    let is_trouble = !is_resolution(input);
    let is_same_fault = |note: &Note| {
        (note.origin, note.labels) == (origin, labels)
            && state.usual.agrees(&note.marks, values.iter().filter_map(Value::mark))
    };
    // A line that reports a reading comes in health too. Only an excursion is then the fault.
    let is_routine_reading =
        shape.severity < Severity::Warning && observed.has_usual_reading && observed.news.is_none();
    let failed = (is_trouble && is_from_source && !is_on_new_subject && !is_routine_reading)
        .then(|| state.fixes.hear_repeat(time, is_same_fault))
        .flatten();

    let decision = &mut sighting.decision;
    (decision.reason, decision.evidence) = match (failed, observed.news) {
        (Some(note), _) => {
            let evidence = format!("the fix did not hold: {}", clip(&note, QUOTED_NOTE_BYTES));
            (Some(Reason::Relapse), Some(evidence))
        }
        (None, news) => {
            let reason = beat
                .or((was_resolved && is_trouble).then_some(Reason::Returned))
                .or(is_on_new_subject.then_some(Reason::NewSubject));
            (reason.or(news.as_ref().map(|news| news.reason)), news.map(|news| news.evidence))
        }
    };
    beat == Some(Reason::Returned)
}
