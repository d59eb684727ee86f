//! An event repeats a template, or starts a memory.

use deja_model::{Change, Input, Kind, LinkKind, MemoryId, Reference, Standing, Verdict, labels};

use super::Named;
use super::{Halt, Incoming, Perception, Sighting};
use crate::catalog::{Class, Slot};
use crate::novelty::{Line, Shape};
use crate::recall::{Mode, Probe, Signal};
use crate::record::Body;
use crate::seen::name_hash;
use crate::{Mechanism, Memory, StoreError};
use deja_embed::{Priority, Vector};

/// Two events this close are looked at for merging.
const NEAR_DUPLICATE: f32 = 0.9;

/// How much a link grows: to the episode of a goal that was reached, and to any other consequence.
const SUCCESS_LINK: f32 = 0.7;
const SEQUEL_LINK: f32 = 0.2;

/// The latest failures of one build that its next green run closes.
const RESOLVED_AT_ONCE: usize = 100;

pub(super) fn is_resolution(input: &Input) -> bool {
    input.resolves.is_some()
        || input.attrs.text("status").is_some_and(|status| status.eq_ignore_ascii_case("resolved"))
}

impl Memory {
    /// The memory that an event repeats, and its line if it had to be aligned.
    pub(super) fn template_of(&self, input: &Input, shape: Shape) -> (Option<Slot>, Option<Line>) {
        let catalog = &self.catalog;
        let live =
            |id| catalog.slot(id).filter(|&slot| catalog[slot].standing != Standing::Archived);
        if input.is_turn {
            return (None, None);
        } else if let Some(slot) = catalog.templates.known(shape.key).and_then(live) {
            return (Some(slot), None);
        }
        let line = Line::of(input).filter(|_| self.settings.has(Mechanism::Alignment));
        let source = self
            .sources
            .get(name_hash(&input.source))
            .filter(|_| self.settings.has(Mechanism::Header));
        let header = source.map_or(0, |source| source.header.fields());
        let aligned = line
            .as_ref()
            .and_then(|line| catalog.templates.align(line, header, |id| live(id).is_some()));
        (aligned.and_then(|id| catalog.slot(id)), line)
    }

    pub(super) fn take_event(&mut self, incoming: &Incoming) -> Result<Perception, Halt> {
        let mut template = self.template_of(incoming.input, incoming.shape);
        // All that can be waited for comes first, since nothing may change before `begin`.
        let mut vector = None;
        if template.0.is_none_or(|slot| self.yields_to(slot, incoming.input)) {
            incoming.context()?;
            vector = self.vector_unless_deferred(incoming)?;
        }
        self.begin(incoming);
        while let Some(draft) = template.0.filter(|&slot| self.yields_to(slot, incoming.input)) {
            self.forget(draft, Change::SupersededBy(self.next_id()))?;
            template = self.template_of(incoming.input, incoming.shape);
        }
        let (slot, mut sighting) = match template {
            (Some(slot), line) if self.catalog[slot].is_held() => {
                if line.is_some() {
                    self.catalog.templates.add_variant(incoming.shape.key, self.catalog[slot].id);
                }
                (slot, self.repeat(incoming, slot, line.is_some())?)
            }
            (_, line) => {
                let (slot, sighting) = self.start_memory(incoming, Kind::Event, vector)?;
                if let Some(line) = line {
                    self.sources
                        .edit(incoming.identity.source)
                        .into_iter()
                        .for_each(|source| source.header.learn(&line));
                    self.catalog.templates.add_line(line, self.catalog[slot].id);
                }
                (slot, sighting)
            }
        };
        sighting.is_resolution = is_resolution(incoming.input);
        self.finish(incoming, slot, sighting)
    }

    /// Whether an agent's draft is deleted when this real event matches it. Joining it would pass
    /// the agent's values off as the source's, and hide the first real sighting.
    fn yields_to(&self, slot: Slot, input: &Input) -> bool {
        input.author.is_none()
            && self.is_untouched_draft(slot)
            && self.catalog[slot].class == Class::Ordinary
    }

    /// Stores how a goal went. Each is its own memory, and stands for no input.
    pub(super) fn take_episode(&mut self, incoming: &Incoming) -> Result<Perception, Halt> {
        incoming.context()?;
        let vector = self.vector(&incoming.input.title, &incoming.input.text, Priority::Bulk)?;
        self.begin(incoming);
        let (slot, sighting) = self.start_memory(incoming, Kind::Episode, Some(vector))?;
        self.catalog.edit(&self.store, slot, |state| state.events.clear())?;
        self.finish(incoming, slot, sighting)
    }

    /// Links a memory to what it led to. The episode of a goal that was reached is what helped.
    pub(super) fn link_cause(
        &mut self,
        cause: MemoryId,
        input: &Input,
        slot: Slot,
    ) -> Result<(), StoreError> {
        let is_in_scope =
            |&from: &Slot| from != slot && self.catalog[from].scope == self.catalog[slot].scope;
        let Some(from) = self.catalog.slot(cause).filter(is_in_scope) else { return Ok(()) };
        let to = self.catalog[slot].id;
        let now = self.moment().age;
        let is_success = input.label == labels::EPISODE
            && input.attrs.text("outcome").is_some_and(|outcome| outcome == "done");
        let (kind, share) = if is_success {
            (LinkKind::Helped, SUCCESS_LINK)
        } else {
            (LinkKind::Followed, SEQUEL_LINK)
        };
        if input.label == labels::EPISODE {
            // It quotes its cause, and so goes if that is deleted.
            self.catalog.edit(&self.store, slot, |state| {
                state.links.strengthen(LinkKind::Evidence, cause, 1.0, now)
            })?;
            self.catalog.evidence.insert(slot, [cause].into());
        }
        self.catalog.edit(&self.store, from, |state| state.links.strengthen(kind, to, share, now))
    }

    /// Recalls what is like the input, then stores it.
    pub(super) fn start_memory(
        &mut self,
        incoming: &Incoming,
        kind: Kind,
        vector: Option<Vector>,
    ) -> Result<(Slot, Sighting), Halt> {
        let input = incoming.input;
        let id = self.next_id();
        let probe = Probe {
            context: incoming.context()?,
            ..Probe::of(
                input,
                Mode::Precedent,
                self.if_readable(input, vector.as_ref()),
                incoming.time,
                id,
            )
        };
        let found = crate::timed("recall", || self.recall().find(&probe))?;
        let mut sighting = self.sighting(incoming, self.seen.id_for(input, incoming.identity));
        let is_related = found.iter().any(|(candidate, _)| candidate.is_alike());
        sighting.decision.verdict = Some(if is_related { Verdict::Related } else { Verdict::New });
        (sighting.decision.count, sighting.per_minute) = (Some(1), 1.0);
        let twin = found
            .iter()
            .find(|(candidate, _)| candidate.signals[Signal::Meaning] >= NEAR_DUPLICATE);
        self.near_duplicates
            .extend(twin.filter(|_| kind == Kind::Event).map(|(_, twin)| (twin.memory, id)));
        sighting.decision.recalled = found.into_iter().map(|(_, recalled)| recalled).collect();
        let same_problem =
            self.judge_precedents(input, probe.vector.as_ref(), &mut sighting.decision)?;

        let mut body = Body {
            severity: incoming.shape.severity,
            shape: if kind == Kind::Event && !input.is_turn { incoming.shape.key } else { 0 },
            ..Body::of(input, kind, sighting.decision.id.clone())
        };
        if kind == Kind::Event && input.title.is_empty() {
            body.follows = self.conversations.add(input, id, incoming.time);
        }
        let mut state = self.new_state(&body, incoming.time).written_by(input);
        state.like = same_problem.or(sighting.decision.similar);
        state.is_like_same_problem = same_problem.is_some();
        state.is_open = kind == Kind::Event;
        Ok((self.store_memory(body, state, &probe.bag, vector), sighting))
    }

    /// Closes the alerts that a resolution names, or else the one that it has the wording of.
    pub(super) fn take_resolution(
        &mut self,
        incoming: &Incoming,
        own: Slot,
    ) -> Result<Vec<MemoryId>, StoreError> {
        let alerts = match &incoming.input.resolves {
            Some(reference) => self.named_alerts(reference, &incoming.input.scope),
            None => Vec::from_iter([Some("firing"), None].into_iter().find_map(|status| {
                let mut firing = incoming.input.clone();
                firing.attrs.0.retain(|key, _| !key.eq_ignore_ascii_case("status"));
                status.inspect(|&status| firing.attrs.set("status", status));
                self.template_of(&firing, Shape::of(&firing)).0
            })),
        };
        // What the resolution itself says it used was used while the alert was open.
        let used = self.catalog.edit(&self.store, own, |state| {
            state.is_open = alerts.contains(&own);
            state.provenance.parts_mut().iter_mut().for_each(|part| part.is_open &= state.is_open);
            std::mem::take(&mut state.relied_on)
        })?;
        for &alert in &alerts {
            self.catalog
                .edit(&self.store, alert, |state| used.iter().for_each(|&id| state.rely_on(id)))?;
            self.resolve_alert(alert, incoming)?;
        }
        Ok(alerts.into_iter().map(|alert| self.catalog[alert].id).collect())
    }

    /// The memory that a reference names, and those of the same source that share its alias.
    fn named_alerts(&self, reference: &Reference, scope: &str) -> Vec<Slot> {
        let Named::Held(newest) = self.find(reference, scope) else { return Vec::new() };
        let place = |slot: Slot| (self.catalog[slot].scope, self.catalog[slot].source);
        let sharing = self
            .seen
            .find_all(&reference.id)
            .take(RESOLVED_AT_ONCE)
            .filter_map(|sighted| self.catalog.slot(sighted.memory?));
        let mut alerts: Vec<Slot> =
            sharing.filter(|&slot| place(slot) == place(newest)).chain([newest]).collect();
        alerts.sort_unstable_by_key(|&slot| self.catalog[slot].id);
        alerts.dedup();
        alerts
    }
}
