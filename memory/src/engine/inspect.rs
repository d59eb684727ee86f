//! Reading the memory without changing it: one memory, its story, and the whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_model::{
    Change, Kind, Learned, LearnedSource, LinkKind, LinkView, MemoryId, MemoryStatus, MemoryView,
    Reference, Retention, ScorePart, Why, filled,
};

use super::Named;
use crate::catalog::Slot;
use crate::compaction::{Compaction, Pressure};
use crate::fixes::Note;
use crate::provenance::Part;
use crate::recall::{Mode, Signals};
use crate::{Memory, StoreError};

impl Memory {
    /// The memory with this id, or the one that it was merged into.
    pub(super) fn view(&mut self, id: MemoryId) -> Result<Option<MemoryView>, StoreError> {
        self.catalog.slot(id).map(|slot| self.view_of(slot)).transpose()
    }

    /// What stands for a memory in a list.
    pub(super) fn headline(&mut self, id: MemoryId) -> Result<Option<Arc<str>>, StoreError> {
        let slot = self.catalog.slot(id);
        slot.map(|slot| Ok(Arc::clone(&self.catalog.open(&self.store, slot)?.headline))).transpose()
    }

    pub(super) fn view_of(&mut self, slot: Slot) -> Result<MemoryView, StoreError> {
        let body = self.catalog.body(&self.store, slot)?;
        let now = self.moment();
        let state = self.catalog.open(&self.store, slot)?.state.clone();
        let mut seen_on: Vec<_> =
            state.provenance.by_recency().into_iter().map(Part::view).collect();
        seen_on.iter_mut().for_each(|part| part.resolved &= body.kind == Kind::Event);
        let card = self.card(self.catalog[slot].id)?.unwrap_or_default();
        let review = state.review.clone().unwrap_or_default();
        let link = |kind, memory, weight| filled!(LinkView { kind, memory, weight });
        let links = state.links.alive(now.age).filter(|link| self.catalog.slot(link.to).is_some());
        let links = links.map(|held| link(held.kind, held.to, held.weight(now.age)));
        let replaced =
            card.replaced.iter().map(|fact| link(LinkKind::Supersedes, fact.memory, 1.0));
        let splittable = state.examples.iter().filter(|example| body.can_split_off(example.shape));
        let splittable = splittable.map(|example| example.text.clone()).collect();
        Ok(filled!(MemoryView {
            id: self.catalog[slot].id,
            kind: body.kind,
            text: if body.text.is_empty() { body.title.clone() } else { body.text },
            title: body.title,
            source: body.source,
            subject: body.subject,
            scope: body.scope,
            attrs: body.attrs,
            severity: body.severity,
            count: state.count,
            first: state.first,
            last: state.last,
            events: state.events.to_vec(),
            strength: state.strength.at(now),
            evaluation: state.evaluation,
            helped: state.helped,
            misled: state.misled,
            pinned: state.pinned,
            gist: body.is_gist,
            muted_until: state.muted_until,
            revision: card.revision,
            superseded_by: card.superseded_by,
            outdated_by: card.outdated_by,
            key: card.key,
            always: card.always,
            links: links.chain(replaced).collect(),
            replaced: card.replaced,
            outdates: card.outdates,
            standing: review.standing,
            author: review.author,
            concerns: review.concerns.or(state.would_replace.first().copied()),
            proposal: review.proposal,
            pin_name: review.pin_name,
            sparkline: card.sparkline,
            precedent: card.precedent,
            splittable,
            examples: state.examples.into_iter().map(|example| example.text).collect(),
            fixes: state.fixes.iter().map(Note::view).collect(),
            seen_on,
            resolved: card.resolved,
            media: state.media,
        }))
    }

    /// What became of an input or a memory, and why; nothing if it was never heard of.
    pub(super) fn why(&mut self, reference: &Reference) -> Result<Option<Why>, StoreError> {
        let slot = match self.find(reference, "") {
            Named::Held(slot) => slot,
            Named::Forgotten(id) => {
                let history =
                    self.evaluator.ghosts.get(id).map(|ghost| ghost.end).into_iter().collect();
                return Ok(Some(filled!(Why { id, memory: None, retention: None, history })));
            }
            Named::Query(_) | Named::Unknown => return Ok(None),
        };
        let mut history = self.catalog.open(&self.store, slot)?.state.history.clone();
        let held = self.catalog[slot].id;
        let asked = reference.id.parse().ok();
        for trace in
            history.iter_mut().filter(|trace| Some(trace.change) == asked.map(Change::Absorbed))
        {
            trace.change = Change::MergedInto(held);
        }
        let retention = Some(self.retention(slot));
        Ok(Some(filled!(Why { id: held, memory: Some(self.view_of(slot)?), retention, history })))
    }

    fn retention(&self, slot: Slot) -> Retention {
        let population = population!(self);
        let hazard = self.evaluator.hazard();
        let worth = |slot| Compaction::worth(population, hazard, slot, Pressure::Items);
        let others = Compaction::sample(population, true);
        let below = others.iter().filter(|&&other| worth(other) < worth(slot)).count();
        let profile = population.profile(slot);
        let terms = hazard.terms(&profile).filter(|(_, value, _)| *value != 0.0);
        filled!(Retention {
            protection: self
                .compaction
                .protection(population, &self.catalog[slot])
                .map(str::to_owned),
            rank: below as f32 / others.len().max(1) as f32,
            parts: terms
                .map(|(name, value, weight)| ScorePart { signal: name.into(), value, weight })
                .collect(),
        })
    }

    /// What is held, against the budget.
    pub(super) fn status(&self) -> MemoryStatus {
        let usage = &self.catalog.usage;
        let count =
            |kind: Kind| (kind.as_str().to_owned(), usage.by_kind[kind as usize].items as usize);
        filled!(MemoryStatus {
            items: self.catalog.len(),
            max_items: self.settings.max_items,
            kinds: Kind::ALL.map(count).into(),
            disk_bytes: self.store.disk_bytes(),
            max_bytes: self.settings.max_bytes.0,
            inputs: self.ledger.inputs,
            forgotten: self.ledger.forgotten,
            pending_evaluations: usage.pending_evaluations as usize,
            to_review: self.catalog.to_review.len(),
            embedding_backlog: self.catalog.backlog.len(),
            scopes: self.catalog.scopes.values().filter(|scope| scope.held > 0).count(),
            policy: format!("{:?}", self.settings.policy).to_lowercase(),
            embedder: self.ledger.embedder.0.clone(),
            clock: self.ledger.clock.now(),
        })
    }

    /// What the evaluator has learned.
    pub(super) fn learned(&self) -> Learned {
        fn table<'a>(weights: impl Iterator<Item = (&'a str, f32)>) -> BTreeMap<String, f32> {
            weights.map(|(name, weight)| (name.to_owned(), weight)).collect()
        }
        let ranking = |weights: &Option<Signals>| table(weights.iter().flat_map(Signals::named));
        let sources = self.sources.iter().map(|source| LearnedSource {
            source: source.name.clone(),
            header_fields: source.header.fields(),
            worth: source.worth,
            event_ranking: ranking(&source.learned(Mode::Precedent)),
            query_ranking: ranking(&source.learned(Mode::Question)),
        });
        let hazard = self.evaluator.hazard();
        let mut sources = sources.collect::<Vec<_>>();
        sources.sort_by(|a, b| a.source.cmp(&b.source));
        let uses = hazard.uses;
        let regrets = hazard.regrets;
        let calibration = hazard.calibration;
        Learned { uses, regrets, calibration, retention: table(hazard.weights()), sources }
    }
}
