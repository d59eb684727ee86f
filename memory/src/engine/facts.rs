//! A fact repeats one that means the same, or supersedes one that it changes.

use std::task::Poll;

use deja_model::{Change, Input, Kind, LinkKind, MemoryId, Standing, Timestamp, Verdict};

use super::{Halt, Pause, Perception, Turn};
use crate::catalog::{ScopeId, Slot};
use crate::embedder::{Lane, Vector};
use crate::novelty::facts::{Relation, compare};
use crate::retrieval::{Bag, Effort};
use crate::seen::name_hash;
use crate::{Memory, StoreError};

/// The held facts that a new one is compared with, from each of the two indexes.
const COMPARED: usize = 8;
/// How far a fact's history is followed.
const MAX_HISTORY: usize = 64;

/// Where a fact goes among the values that the same thing has had.
enum Place {
    Alone,
    Repeats(Slot),
    /// After the first of these and before the second.
    Between(Option<Slot>, Option<Slot>),
    /// It is a draft, which would replace this fact if it were approved.
    Disputes(Slot),
}

impl Memory {
    pub(super) fn take_fact(&mut self, turn: &Turn) -> Result<Perception, Halt> {
        turn.context()?;
        let vector = self.vector(&turn.input.title, &turn.input.text, Lane::Bulk)?;
        let place = self.place(turn, &vector)?;
        if !matches!(place, Place::Repeats(_)) {
            self.check_room_for_draft(turn.input)?;
        }
        self.begin(turn);
        let (slot, sighting) = match place {
            Place::Repeats(slot) => (slot, self.repeat(turn, slot, true)?),
            Place::Alone => self.start_memory(turn, Kind::Fact, Some(vector))?,
            Place::Disputes(other) => {
                let ((slot, sighting), other) =
                    (self.start_memory(turn, Kind::Fact, Some(vector))?, self.catalog[other].id);
                self.edit_review(slot, |review| review.concerns = Some(other))?;
                (slot, sighting)
            }
            Place::Between(earlier, later) => {
                let (slot, mut sighting) = self.start_memory(turn, Kind::Fact, Some(vector))?;
                if let Some(earlier) = earlier {
                    self.supersede(earlier, slot, turn.time)?;
                    // A draft that replaces a draft takes over its dispute.
                    if let Some(disputed) = self.catalog.open(&self.store, earlier)?.life.concerns()
                    {
                        self.edit_review(slot, |review| review.concerns = Some(disputed))?;
                    }
                    // It would be in no queue, and so under no cap.
                    if self.is_untouched_draft(earlier) {
                        self.forget(earlier, Change::SupersededBy(self.catalog[slot].id))?;
                    }
                }
                later.map_or(Ok(()), |later| {
                    self.supersede(slot, later, self.catalog[later].first.max(turn.time))
                })?;
                sighting.decision.verdict = Some(Verdict::Update);
                (slot, sighting)
            }
        };
        self.finish(turn, slot, sighting)
    }

    fn place(&mut self, turn: &Turn, vector: &Vector) -> Result<Place, Halt> {
        let (mut changed, mut changed_draft, is_draft) = (None, None, turn.input.author.is_some());
        for slot in self.nearby_facts(turn.input, vector) {
            match self.relation(slot, turn.input, vector)? {
                Relation::Same
                    if turn.time >= self.catalog[slot].first || is_draft || self.is_draft(slot) =>
                {
                    return Ok(Place::Repeats(slot));
                }
                Relation::Same => return self.place_in_history(turn, vector, slot),
                Relation::Changes if self.is_draft(slot) => {
                    changed_draft = changed_draft.or(Some(slot))
                }
                Relation::Changes => changed = changed.or(Some(slot)),
                _ => {}
            }
        }
        match changed {
            _ if changed_draft.is_some() && (is_draft || changed.is_none()) => {
                Ok(Place::Between(changed_draft, None))
            }
            Some(current) if is_draft => Ok(Place::Disputes(current)),
            Some(current) if turn.time >= self.catalog[current].last => {
                Ok(Place::Between(Some(current), None))
            }
            Some(current) => self.place_in_history(turn, vector, current),
            None => Ok(Place::Alone),
        }
    }

    /// Walks back from the current value to the time of a fact that arrives late.
    fn place_in_history(
        &mut self,
        turn: &Turn,
        vector: &Vector,
        current: Slot,
    ) -> Result<Place, Halt> {
        let (mut later, mut earlier) = (current, self.predecessor(current)?);
        for _ in 0..MAX_HISTORY {
            let Some(slot) = earlier.filter(|&slot| self.catalog[slot].first > turn.time) else {
                break;
            };
            (later, earlier) = (slot, self.predecessor(slot)?);
        }
        for slot in earlier.into_iter().chain([later]) {
            if self.relation(slot, turn.input, vector)? == Relation::Same {
                return Ok(Place::Repeats(slot));
            }
        }
        Ok(Place::Between(earlier, Some(later)))
    }

    /// The current facts of the input's scope and subject that are most like it, the closest first.
    fn nearby_facts(&mut self, input: &Input, vector: &Vector) -> Vec<Slot> {
        let (scope, subject, catalog) =
            (ScopeId::of(&input.scope), name_hash(&input.subject), &self.catalog);
        let admit = |row: u32| {
            let entry = &catalog[Slot(row)];
            entry.is_held()
                && entry.kind == Kind::Fact
                && !entry.is_superseded
                && entry.standing != Standing::Archived
                && entry.subject == subject
        };
        let Some(members) = catalog.scopes.get(&scope).map(|scope| &scope.members) else {
            return Vec::new();
        };
        catalog.words.search(
            scope,
            &Bag::of(&input.title, &input.text),
            &[],
            Effort::Bounded,
            &mut self.matches,
        );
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

    fn relation(&self, slot: Slot, input: &Input, vector: &Vector) -> Result<Relation, Halt> {
        let held = self.catalog.body(&self.store, slot)?;
        // While a fact waits for its new vector, its words alone decide.
        let cosine = self
            .catalog
            .vector(&self.store, slot)?
            .map_or(0.8, |other| self.embedder.closeness(other.cosine(vector)));
        let is_document = !held.title.is_empty() && !held.text.is_empty();
        let is_same_document = is_document && held.title == input.title;
        let relation = match is_same_document {
            true => compare(&held.text, &input.text, cosine),
            false => compare(
                &format!("{} {}", held.title, held.text),
                &format!("{} {}", input.title, input.text),
                cosine,
            ),
        };
        let relation = match relation {
            Relation::SameIfSynonyms { phrases, cosine, otherwise } => {
                match self.embedder.poll_all(&phrases, Lane::Query) {
                    Poll::Pending => return Err(Halt::Pause(Pause::Vector)),
                    Poll::Ready(Ok(pair))
                        if self.embedder.closeness(pair[0].cosine(&pair[1])) >= cosine =>
                    {
                        Relation::Same
                    }
                    Poll::Ready(_) => *otherwise,
                }
            }
            decided => decided,
        };
        // A document sent again under its id is an edit, however much has changed.
        let is_edit = (is_same_document || (is_document && held.subject == held.origin))
            && held.source == input.source
            && input.id.as_ref() == Some(&held.origin);
        Ok(if is_edit && (&held.title, &held.text) != (&input.title, &input.text) {
            Relation::Changes
        } else {
            relation
        })
    }

    pub(super) fn supersede(
        &mut self,
        old: Slot,
        new: Slot,
        from: Timestamp,
    ) -> Result<(), StoreError> {
        let (old_id, new_id, now) = (self.catalog[old].id, self.catalog[new].id, self.moment());
        self.catalog.edit(&self.store, old, |life| {
            life.superseded = Some((new_id, from));
            life.trace(Change::SupersededBy(new_id), from, now);
        })?;
        self.catalog.index_review(&self.store, old)?;
        self.catalog.edit(&self.store, new, |life| {
            let replaced = life.links.targets(LinkKind::Supersedes).next();
            replaced.inspect(|&replaced| life.links.remove(LinkKind::Supersedes, replaced));
            life.links.strengthen(LinkKind::Supersedes, old_id, 1.0, now.age);
        })
    }

    fn predecessor(&mut self, slot: Slot) -> Result<Option<Slot>, StoreError> {
        let id =
            self.catalog.open(&self.store, slot)?.life.links.targets(LinkKind::Supersedes).next();
        Ok(id.and_then(|id| self.catalog.slot(id)))
    }

    /// The memory with this id or, if it is a fact that was superseded, the current value.
    pub(crate) fn current(&mut self, mut id: MemoryId) -> Result<Option<Slot>, StoreError> {
        for _ in 0..MAX_HISTORY {
            let Some(slot) = self.catalog.slot(id) else { break };
            match self.catalog.open(&self.store, slot)?.life.superseded {
                Some((successor, _)) => id = successor,
                None => return Ok(Some(slot)),
            }
        }
        Ok(None)
    }
}
