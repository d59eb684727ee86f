//! Takes in feedback: finds what it names, gives credit once, and stores its note.

use deja_model::{
    Feedback, Input, Kind, LinkKind, MemoryId, Name, Receipt, Reference, Timestamp, stable_hash,
};

use super::{Halt, Heard, Incoming, Perception};
use crate::catalog::{ScopeId, Slot};
use crate::evaluator::{Asked, Credit, Lesson};
use crate::index::Bag;
use crate::recall::{Mode, Probe};
use crate::record::Body;
use crate::seen::Sighted;
use crate::{Mechanism, Memory, StoreError};
use deja_embed::{Priority, Vector};

/// An event that needed help teaches this share of what the help does.
const NEED_WEIGHT: f32 = 0.5;

/// What a reference turned out to name.
#[derive(Debug, Clone)]
pub(super) enum Named {
    Held(Slot),
    Query(Box<Asked>),
    Forgotten(MemoryId),
    Unknown,
}

impl Memory {
    /// Resolves a reference: the newest input with that id, else the memory.
    ///
    /// A sender who names a scope is never given another scope's memory.
    pub(super) fn find(&self, reference: &Reference, scope: &str) -> Named {
        let by_id = |id: MemoryId| self.catalog.slot(id).map_or(Named::Forgotten(id), Named::Held);
        let by_sighting = |sighted: Sighted| match sighted.memory {
            Some(id) => by_id(id),
            None => self
                .evaluator
                .query(sighted.number)
                .map_or(Named::Unknown, |asked| Named::Query(asked.clone().into())),
        };
        let in_scope = |named: &Named| match named {
            Named::Held(slot) => {
                scope.is_empty() || self.catalog[*slot].scope == ScopeId::of(scope)
            }
            Named::Query(asked) => scope.is_empty() || asked.scope == scope,
            _ => true,
        };
        let recent =
            self.seen.find(reference).map(by_sighting).and_then(|named| match in_scope(&named) {
                true => Some(named),
                false => self.seen.find_all(&reference.id).map(by_sighting).find(in_scope),
            });
        // An agent cannot take over the id of someone else's input.
        let is_draft = |named: &Named| matches!(named, Named::Held(slot) if self.is_draft(*slot));
        let recent = match recent {
            Some(draft) if is_draft(&draft) && reference.source.is_none() => {
                let mut earlier =
                    self.seen.find_all(&reference.id).map(by_sighting).filter(in_scope);
                earlier
                    .find(|named| matches!(named, Named::Held(_)) && !is_draft(named))
                    .or(Some(draft))
            }
            other => other,
        };
        let from_source = |slot: &Slot| {
            reference
                .source
                .as_ref()
                .is_none_or(|name| self.catalog[*slot].source == crate::seen::name_hash(name))
        };
        let named = recent
            .or_else(|| {
                self.catalog.slot_of_input(&reference.id).filter(from_source).map(Named::Held)
            })
            .or_else(|| {
                self.evaluator
                    .ghosts
                    .of_input(&reference.id)
                    .map(|ghost| Named::Forgotten(ghost.id))
            })
            .or_else(|| {
                reference
                    .id
                    .parse()
                    .ok()
                    .filter(|id| (MemoryId(1)..=self.newest_id()).contains(id))
                    .map(by_id)
            });
        named.filter(in_scope).unwrap_or(Named::Unknown)
    }

    pub(super) fn take_feedback(
        &mut self,
        incoming: &Incoming,
        feedback: &Feedback,
    ) -> Result<Perception, Halt> {
        let input = incoming.input;
        let about =
            feedback.about.as_ref().map_or(Named::Unknown, |about| self.find(about, &input.scope));
        let note = feedback.note.as_deref().map(str::trim).filter(|note| !note.is_empty());
        // A note with no memory to hang on becomes one, under the question if there was one. So does a draft.
        let heading = match &about {
            Named::Query(asked) => Some((asked.text.clone(), asked.scope.clone())),
            &Named::Held(slot) if input.author.is_some() => {
                let body = self.catalog.body(&self.store, slot)?;
                Some((deja_model::headline(&body.title, &body.text).to_owned(), body.scope))
            }
            Named::Held(_) => None,
            Named::Forgotten(_) | Named::Unknown => Some((String::new(), input.scope.clone())),
        };
        let loose_note = note.zip(heading.as_ref());
        let vector = loose_note
            .map(|(note, (title, _))| self.vector(title, note, Priority::Bulk))
            .transpose()?;
        self.begin(incoming);

        let mut receipt = Receipt::default();
        if let (Named::Unknown, Some(reference)) = (&about, &feedback.about) {
            receipt.unknown.push(reference.id.clone());
        }
        // The same words about the same thing are the same feedback, whenever they are sent.
        let occasion = match (&about, &feedback.about) {
            (Named::Held(slot), Some(named)) => {
                stable_hash([&*named.id]) ^ self.catalog[*slot].id.0 << 20
            }
            (Named::Query(asked), _) => stable_hash([&*asked.text]) ^ asked.number << 20,
            (_, named) => stable_hash([named
                .as_ref()
                .map(|named| &named.id)
                .or(input.id.as_ref())
                .map_or("", |id| id)]),
        };
        let lists = [
            (&feedback.helped, Credit::Helped),
            (&feedback.misled, Credit::Misled),
            (&input.used, Credit::Used),
        ];
        let claims = lists
            .into_iter()
            .flat_map(|(list, credit)| list.iter().map(move |named| (named, credit)));
        // Each sender has one verdict on a memory for one occasion.
        let own_occasion =
            occasion ^ input.sender.as_ref().map_or(0, |name| stable_hash([&**name]));
        self.withdraw_earlier(incoming, feedback, &about, own_occasion, &mut receipt)?;
        let judged = self.judge(own_occasion, claims, &input.scope, &mut receipt);
        self.learn_from(&about, &judged)?;
        self.give(&about, &judged, incoming.time)?;

        if let Some(note) = note {
            let is_first = self.evaluator.is_first(
                occasion ^ stable_hash([note, input.author.as_deref().unwrap_or_default()]),
            );
            let slot = match (&about, heading.zip(vector)) {
                (Named::Held(slot), None) => Some(*slot),
                (_, Some((heading, vector))) if is_first => {
                    Some(self.store_note(incoming, &about, heading, note, vector)?)
                }
                _ => None,
            };
            receipt.note = slot.map(|slot| self.catalog[slot].id);
            if let Some(slot) = slot {
                // A note that was removed may be recorded again.
                let notes = &self.catalog.open(&self.store, slot)?.state.fixes;
                if is_first || notes.iter().all(|held| *held.text != *note) {
                    self.attach_fix(slot, feedback.about.as_ref(), note, incoming.time)?;
                }
            }
        }
        metrics::counter!("deja_feedback_total").increment(1);
        metrics::counter!("deja_feedback_unknown_total").increment(receipt.unknown.len() as u64);
        let id_of = |named: &Named| {
            if let &Named::Held(slot) = named { Some(self.catalog[slot].id) } else { None }
        };
        let [helped, misled, withdrawn] = [&feedback.helped, &feedback.misled, &feedback.withdrawn]
            .map(|list| list.iter().filter_map(|it| id_of(&self.find(it, &input.scope))).collect());
        let heard = Heard { about: id_of(&about), helped, misled, withdrawn };
        self.hold_budget()?;
        Ok(Perception::Accepted(receipt, heard))
    }

    /// Takes back the sender's earlier verdicts that this feedback withdraws or contradicts.
    fn withdraw_earlier(
        &mut self,
        incoming: &Incoming,
        feedback: &Feedback,
        about: &Named,
        occasion: u64,
        receipt: &mut Receipt,
    ) -> Result<(), StoreError> {
        let about = if let Named::Held(slot) = *about { Some(slot) } else { None };
        for (references, earlier) in [
            (&feedback.helped, &[Credit::Misled][..]),
            (&feedback.misled, &[Credit::Helped]),
            (&feedback.withdrawn, &[Credit::Helped, Credit::Misled]),
        ] {
            for reference in references {
                let Named::Held(slot) = self.find(reference, &incoming.input.scope) else {
                    receipt.unknown.extend((earlier.len() > 1).then(|| reference.id.clone()));
                    continue;
                };
                for &credit in earlier {
                    if self.evaluator.take_back(credit_key(occasion, self.catalog[slot].id, credit))
                    {
                        self.withdraw(about, slot, credit, incoming.time)?;
                        receipt.withdrawn += 1;
                    }
                }
            }
        }
        Ok(())
    }

    /// Credits what the input that made or joined `slot` says it relied on.
    pub(super) fn take_used(&mut self, incoming: &Incoming, slot: Slot) -> Result<(), StoreError> {
        let claims = incoming.input.used.iter().map(|named| (named, Credit::Used));
        let occasion = stable_hash(["used"]) ^ self.ledger.inputs << 20;
        let mut judged =
            self.judge(occasion, claims, &incoming.input.scope, &mut Receipt::default());
        judged.retain(|&(used, _)| used != slot || self.catalog[slot].id != self.newest_id());
        self.give(&Named::Held(slot), &judged, incoming.time)
    }

    /// The held memories that are owed credit. Forgotten ones teach regret here and now.
    fn judge<'a>(
        &mut self,
        occasion: u64,
        claims: impl Iterator<Item = (&'a Reference, Credit)>,
        scope: &str,
        receipt: &mut Receipt,
    ) -> Vec<(Slot, Credit)> {
        let mut judged = Vec::new();
        for (reference, credit) in claims {
            let (id, slot) = match self.find(reference, scope) {
                Named::Held(slot) => (self.catalog[slot].id, Some(slot)),
                Named::Forgotten(id) => (id, None),
                Named::Query(_) | Named::Unknown => {
                    receipt.unknown.push(reference.id.clone());
                    continue;
                }
            };
            let key = credit_key(occasion, id, credit);
            if !self.settings.has(Mechanism::Feedback) || !self.evaluator.is_first(key) {
                continue;
            }
            receipt.credited += usize::from(slot.is_some());
            receipt.forgotten += usize::from(slot.is_none());
            if let Some(slot) = slot {
                judged.push((slot, credit));
            } else if credit != Credit::Misled {
                metrics::counter!("deja_regrets_total").increment(1);
                self.learn_from_use(id, credit.weight());
                self.evaluator.hazard_mut().regrets += 1;
            }
        }
        judged
    }

    fn give(
        &mut self,
        about: &Named,
        judged: &[(Slot, Credit)],
        time: Timestamp,
    ) -> Result<(), StoreError> {
        for &(slot, credit) in judged {
            self.credit(slot, credit, time)?;
            self.credit_note(slot, credit, matches!(*about, Named::Held(own) if own == slot))?;
            if let Named::Held(about) = *about {
                self.link_credit(about, slot, credit)?;
            }
        }
        Ok(())
    }

    /// Learns how to rank, and which words belong together, from the input that needed help.
    fn learn_from(&mut self, about: &Named, judged: &[(Slot, Credit)]) -> Result<(), StoreError> {
        let (input, mode, vector, time, before) = match about {
            _ if judged.is_empty() => return Ok(()),
            &Named::Held(slot) => {
                let input = self.catalog.body(&self.store, slot)?.to_input();
                let entry = &self.catalog[slot];
                (
                    input,
                    Mode::Precedent,
                    self.catalog.vector(&self.store, slot)?,
                    entry.first,
                    entry.id,
                )
            }
            Named::Query(asked) => {
                let mut input = Input::query(&asked.text);
                (input.source, input.scope) = (asked.source.clone(), asked.scope.clone());
                let vector =
                    (asked.vector.0 == self.embedder.fingerprint()).then(|| asked.vector.1.clone());
                (input, Mode::Question, vector, asked.time, asked.before)
            }
            Named::Forgotten(_) | Named::Unknown => return Ok(()),
        };
        self.learn_ranking(&Probe::of(&input, mode, vector, time, before), judged)?;
        let origin = if mode == Mode::Precedent { before } else { MemoryId::default() };
        if let Some(&(help, _)) = judged.iter().find(|&&(_, credit)| credit == Credit::Helped) {
            self.learn_words(&input, origin, help)?;
            // What needs help today is like what will help tomorrow.
            self.learn_retention(origin, NEED_WEIGHT, Lesson::Interest);
        }
        Ok(())
    }

    fn store_note(
        &mut self,
        incoming: &Incoming,
        about: &Named,
        (title, scope): (String, Name),
        note: &str,
        vector: Vector,
    ) -> Result<Slot, StoreError> {
        let body = Body {
            title,
            scope,
            text: note.to_owned(),
            ..Body::of(incoming.input, Kind::Fix, incoming.input.id.clone().unwrap_or_default())
        };
        let state = self.new_state(&body, incoming.time).written_by(incoming.input);
        let bag = Bag::of(&body.title, "");
        let slot = self.store_memory(body, state, &bag, Some(vector));
        if let &Named::Held(about) = about {
            let draft = self.catalog[slot].id;
            let event = self.catalog[about].id;
            let now = self.moment().age;
            self.edit_review(slot, |review| review.concerns = Some(event))?;
            self.catalog.edit(&self.store, about, |state| {
                state.links.strengthen(LinkKind::Helped, draft, 0.3, now)
            })?;
            // It quotes the event, and so goes if that is deleted.
            self.catalog.edit(&self.store, slot, |state| {
                state.links.strengthen(LinkKind::Evidence, event, 1.0, now)
            })?;
            self.catalog.evidence.insert(slot, [event].into());
        }
        Ok(slot)
    }
}

fn credit_key(occasion: u64, memory: MemoryId, credit: Credit) -> u64 {
    (occasion.rotate_left(29) ^ (memory.0 << 3 | credit as u64)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
