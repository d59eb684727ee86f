//! Takes in a fact: it joins the same statement, replaces what it names, and marks what it seems to change.

use deja_model::{Input, Kind, MemoryId, Reference, Verdict};

use super::Named;
use super::{Halt, Incoming, Perception, Sighting};
use crate::catalog::{ScopeId, Slot};
use crate::facts::{Handle, Successor, is_same_wording};
use crate::index::{Bag, Effort};
use crate::seen::name_hash;
use crate::{Memory, StoreError};
use deja_embed::{Priority, Vector};

/// The held facts that a new one is compared with, from each of the two indexes.
const COMPARED: usize = 8;

/// The facts next to one in time.
#[derive(PartialEq)]
struct Neighbours {
    /// Each with whether it was replaced for certain.
    earlier: Vec<(MemoryId, bool)>,
    later: Option<Successor>,
}

impl Memory {
    pub(super) fn take_fact(&mut self, incoming: &Incoming) -> Result<Perception, Halt> {
        let input = incoming.input;
        incoming.context()?;
        let named: Vec<Slot> =
            input.replaces.iter().map(|id| self.fact_named(id, input)).collect::<Result<_, _>>()?;
        let vector = self.vector(&input.title, &input.text, Priority::Bulk)?;
        let rivals = self.rivals(input)?;
        let nearby = self.nearby_facts(input, &vector);
        let twin = self.twin(incoming, &rivals, &named, &nearby)?;

        self.begin(incoming);
        let (slot, mut sighting) = match twin {
            Some(slot) => (slot, self.repeat(incoming, slot, true)?),
            None => self.start_memory(incoming, Kind::Fact, Some(vector))?,
        };
        if !self.catalog[slot].is_superseded {
            self.mark_as_sent(slot, input)?;
            let before = self.neighbours_of(slot);
            for rival in rivals {
                self.order_for_certain(slot, rival)?;
            }
            for earlier in named {
                self.replace_on_request(earlier, slot)?;
            }
            self.order_by_guess(slot, &nearby, twin.is_some())?;
            self.report_succession(slot, &before, &mut sighting)?;
        }
        self.finish(incoming, slot, sighting)
    }

    /// The fact of the input's own scope that a reference in `replaces` names.
    fn fact_named(&self, reference: &Reference, input: &Input) -> Result<Slot, Halt> {
        let scope = ScopeId::of(&input.scope);
        let is_own_fact = |&slot: &Slot| {
            self.catalog[slot].kind == Kind::Fact && self.catalog[slot].scope == scope
        };
        let source = reference.source.as_ref().unwrap_or(&input.source);
        let by_id = self.catalog.succession.holders(Handle::id(scope, source, &reference.id));
        let found = match self.find(reference, &input.scope) {
            Named::Held(slot) => Some(slot),
            _ => None,
        };
        let recent = self.seen.find_all(&reference.id).filter(|_| reference.source.is_none());
        let ids = by_id.last().copied().into_iter().chain(recent.filter_map(|seen| seen.memory));
        let mut slots = found.into_iter().chain(ids.filter_map(|id| self.catalog.slot(id)));
        slots.find(is_own_fact).ok_or_else(|| {
            Halt::Refuse(format!(
                "\"replaces\" names {:?}, which is no fact of this scope",
                reference.id
            ))
        })
    }

    /// The current facts that have the input's key, or came under its id.
    fn rivals(&mut self, input: &Input) -> Result<Vec<Slot>, StoreError> {
        let scope = ScopeId::of(&input.scope);
        let current = |handle: Option<Handle>| -> Vec<Slot> {
            let ids = handle.into_iter().flat_map(|handle| self.catalog.succession.holders(handle));
            let slots = ids.filter_map(|&id| self.catalog.slot(id));
            slots.filter(|&slot| self.catalog[slot].is_current_fact()).collect()
        };
        let mut rivals = current(input.key.as_ref().map(|key| Handle::key(scope, key)));
        for slot in current(input.id.as_ref().map(|id| Handle::id(scope, &input.source, id))) {
            // If it was also said under another id, that one has not been edited.
            let events = &self.catalog.open(&self.store, slot)?.state.events;
            if events.iter().all(|id| Some(id) == input.id.as_ref()) && !rivals.contains(&slot) {
                rivals.push(slot);
            }
        }
        Ok(rivals)
    }

    /// The current facts of the input's scope and subject that are most like it, the closest first.
    fn nearby_facts(&mut self, input: &Input, vector: &Vector) -> Vec<Slot> {
        let scope = ScopeId::of(&input.scope);
        let subject = name_hash(&input.subject);
        let catalog = &self.catalog;
        let admit = |row: u32| {
            let entry = &catalog[Slot(row)];
            entry.is_current_fact() && entry.subject == subject
        };
        let Some(members) = catalog.scopes.get(&scope).map(|scope| &scope.members) else {
            return Vec::new();
        };
        let bag = Bag::of(&input.title, &input.text);
        catalog.words.search(scope, &bag, &[], Effort::Bounded, &mut self.matches);
        let by_words = catalog.words.best(&self.matches, COMPARED, admit).into_iter();
        let mut nearby: Vec<_> = by_words
            .map(|(_, slot)| (catalog.vectors.cosine(slot.index(), vector), slot.0))
            .collect();
        nearby.extend(catalog.vectors.nearest(members, vector, COMPARED, Effort::Bounded, admit));
        nearby.sort_by(|a, b| {
            b.0.total_cmp(&a.0).then_with(|| catalog[Slot(b.1)].id.cmp(&catalog[Slot(a.1)].id))
        });
        nearby.dedup_by_key(|(_, row)| *row);
        nearby.into_iter().map(|(_, row)| Slot(row)).collect()
    }

    /// The held fact that the input only says again.
    fn twin(
        &mut self,
        incoming: &Incoming,
        rivals: &[Slot],
        named: &[Slot],
        nearby: &[Slot],
    ) -> Result<Option<Slot>, StoreError> {
        let input = incoming.input;
        // A fact that arrives late may repeat the value of its own time, and no later one.
        let then = rivals.iter().map(|&rival| self.holder_at(rival, incoming.time));
        let then: Vec<Slot> = then.map(|(earlier, later)| earlier.unwrap_or(later)).collect();
        for &slot in then.iter().chain(nearby.iter().filter(|slot| !rivals.contains(slot))) {
            let held = self.catalog.body(&self.store, slot)?;
            // Whoever corrects a fact means every letter of the correction.
            let is_corrected = then.contains(&slot) || named.contains(&slot);
            let is_same = |a: &str, b: &str| {
                if is_corrected { a.trim() == b.trim() } else { is_same_wording(a, b) }
            };
            // An agent cannot make a person's fact newer, so it brings one back with a draft.
            let is_out_of_reach =
                input.author.is_some() && !self.is_draft(slot) && self.catalog[slot].is_outdated;
            let key = &self.catalog.open(&self.store, slot)?.state.key;
            if !is_out_of_reach
                && held.subject == input.subject
                && (key.is_none() || input.key.is_none() || *key == input.key)
                && (input.attrs.0.is_empty() || input.attrs == held.attrs)
                && is_same(&held.title, &input.title)
                && is_same(&held.text, &input.text)
            {
                let asks_for_more = input.key.is_some() && key.is_none()
                    || input.always && !self.catalog[slot].is_rule
                    || !input.replaces.is_empty()
                    || !rivals.is_empty() && !then.contains(&slot);
                // What an agent asks for waits in a draft of its own.
                if !(asks_for_more && input.author.is_some() && !self.is_draft(slot)) {
                    return Ok(Some(slot));
                }
            }
        }
        Ok(None)
    }

    fn mark_as_sent(&mut self, slot: Slot, input: &Input) -> Result<(), StoreError> {
        if input.key.is_some() {
            self.catalog.set_key(&self.store, slot, input.key.clone())?;
        }
        self.catalog.edit(&self.store, slot, |state| state.always |= input.always)
    }

    fn neighbours_of(&self, slot: Slot) -> Neighbours {
        let id = self.catalog[slot].id;
        let succession = &self.catalog.succession;
        Neighbours {
            earlier: succession.predecessors(id).collect(),
            later: succession.successor(id),
        }
    }

    /// Says in the decision what has changed since `before`.
    fn report_succession(
        &mut self,
        slot: Slot,
        before: &Neighbours,
        sighting: &mut Sighting,
    ) -> Result<(), StoreError> {
        let own = self.catalog[slot].id;
        let after = self.neighbours_of(slot);
        if after == *before {
            return Ok(());
        }
        let fresh = |is_certain: bool| -> Vec<Slot> {
            let earlier = after.earlier.iter().filter(|found| !before.earlier.contains(found));
            let wanted = earlier.filter(|&&(_, certain)| certain == is_certain);
            wanted.filter_map(|&(id, _)| self.catalog.slot(id)).collect()
        };
        let (replaced, outdated) = (fresh(true), fresh(false));
        let decision = &mut sighting.decision;
        decision.verdict = Some(Verdict::Update);
        decision.replaced = self.catalog.excerpts(&self.store, &replaced)?;
        decision.outdates = self.catalog.excerpts(&self.store, &outdated)?;
        decision.recalled.retain_mut(|recalled| {
            let successor = self.catalog.succession.successor(recalled.memory);
            recalled.outdated_by = successor.map(|later| later.by);
            recalled.memory != own && !successor.is_some_and(|later| later.is_certain)
        });
        Ok(())
    }
}
