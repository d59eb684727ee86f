//! Reading the memory without changing it: one memory, its story, and the whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deja_model::{
    Alias, Change, Kind, Learned, LearnedSource, LinkKind, LinkView, MemoryId, MemoryStatus,
    MemoryView, Reference, Retention, ScorePart, Why, filled,
};

use crate::catalog::Slot;
use crate::compaction::Pressure;
use crate::evaluator::Named;
use crate::fixes::Note;
use crate::provenance::Part;
use crate::retrieval::Signals;
use crate::{Memory, StoreError};

impl Memory {
    /// The memory with this id, or the one that it was merged into.
    pub fn view(&mut self, id: MemoryId) -> Result<Option<MemoryView>, StoreError> {
        self.catalog.slot(id).map(|slot| self.view_of(slot)).transpose()
    }

    /// The image or file with this SHA-256, if a memory holds it.
    pub fn media(&self, sha256: &str) -> Result<Option<Vec<u8>>, StoreError> {
        crate::catalog::media::Blobs::get(&self.store, sha256)
    }

    /// What stands for a memory in a list.
    pub fn headline(&mut self, id: MemoryId) -> Result<Option<Arc<str>>, StoreError> {
        let slot = self.catalog.slot(id);
        slot.map(|slot| Ok(Arc::clone(&self.catalog.open(&self.store, slot)?.headline))).transpose()
    }

    pub(super) fn view_of(&mut self, slot: Slot) -> Result<MemoryView, StoreError> {
        let (body, now) = (self.catalog.body(&self.store, slot)?, self.moment());
        let life = self.catalog.open(&self.store, slot)?.life.clone();
        let mut seen_on: Vec<_> =
            life.provenance.by_recency().into_iter().map(Part::view).collect();
        seen_on.iter_mut().for_each(|part| part.resolved &= body.kind == Kind::Event);
        let (card, review) = (
            self.card(self.catalog[slot].id)?.unwrap_or_default(),
            life.review.clone().unwrap_or_default(),
        );
        let link = |kind, memory, weight| filled!(LinkView { kind, memory, weight });
        let links = life.links.alive(now.age).filter(|link| self.catalog.slot(link.to).is_some());
        let links = links.map(|held| link(held.kind, held.to, held.weight(now.age)));
        let replaced =
            card.replaced.iter().map(|fact| link(LinkKind::Supersedes, fact.memory, 1.0));
        let splittable = life.examples.iter().filter(|example| body.can_split_off(example.shape));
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
            count: life.count,
            first: life.first,
            last: life.last,
            events: life.events.to_vec(),
            strength: life.strength.at(now),
            evaluation: life.evaluation,
            helped: life.helped,
            misled: life.misled,
            pinned: life.pinned,
            gist: body.is_gist,
            muted_until: life.muted_until,
            superseded_by: card.superseded_by,
            outdated_by: card.outdated_by,
            key: card.key,
            always: card.always,
            links: links.chain(replaced).collect(),
            replaced: card.replaced,
            outdates: card.outdates,
            standing: review.standing,
            author: review.author,
            concerns: review.concerns.or(life.would_replace.first().copied()),
            proposal: review.proposal,
            pin_name: review.pin_name,
            sparkline: card.sparkline,
            precedent: card.precedent,
            splittable,
            examples: life.examples.into_iter().map(|example| example.text).collect(),
            fixes: life.fixes.iter().map(Note::view).collect(),
            seen_on,
            resolved: card.resolved,
            media: life.media,
        }))
    }

    /// What became of an input or a memory, and why; nothing if it was never heard of.
    pub fn why(&mut self, reference: &Reference) -> Result<Option<Why>, StoreError> {
        let slot = match self.find(reference, "") {
            Named::Held(slot) => slot,
            Named::Forgotten(id) => {
                let history =
                    self.evaluator.ghosts.get(id).map(|ghost| ghost.end).into_iter().collect();
                return Ok(Some(filled!(Why { id, memory: None, retention: None, history })));
            }
            Named::Query(_) | Named::Unknown => return Ok(None),
        };
        let mut history = self.catalog.open(&self.store, slot)?.life.history.clone();
        let (held, asked) = (self.catalog[slot].id, reference.id.parse().ok());
        for trace in
            history.iter_mut().filter(|trace| Some(trace.change) == asked.map(Change::Absorbed))
        {
            trace.change = Change::MergedInto(held);
        }
        let retention = Some(self.retention(slot));
        Ok(Some(filled!(Why { id: held, memory: Some(self.view_of(slot)?), retention, history })))
    }

    fn retention(&self, slot: Slot) -> Retention {
        let (others, merit) = (self.sample(true), self.merit(slot, Pressure::Items));
        let below =
            others.iter().filter(|&&other| self.merit(other, Pressure::Items) < merit).count();
        let profile = self.profile(slot);
        let terms = self.evaluator.hazard.terms(&profile).filter(|(_, value, _)| *value != 0.0);
        filled!(Retention {
            protection: self.shield(&self.catalog[slot]).map(str::to_owned),
            rank: below as f32 / others.len().max(1) as f32,
            parts: terms
                .map(|(name, value, weight)| ScorePart { signal: name.into(), value, weight })
                .collect(),
        })
    }

    /// What is held, against the budget.
    pub fn status(&self) -> MemoryStatus {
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

    /// How long the running checkpoint has taken, if one runs.
    pub fn checkpoint_age(&self) -> Option<Duration> {
        self.store.checkpoint_age()
    }

    /// The texts that wait for the embedder.
    pub fn embedder_queue(&self) -> usize {
        self.embedder.queued()
    }

    /// How often a used memory was rated above a random one, lately.
    pub fn calibration(&self) -> f32 {
        self.evaluator.hazard.calibration
    }

    /// What the evaluator has learned.
    pub fn learned(&self) -> Learned {
        fn table<'a>(weights: impl Iterator<Item = (&'a str, f32)>) -> BTreeMap<String, f32> {
            weights.map(|(name, weight)| (name.to_owned(), weight)).collect()
        }
        let ranking = |weights: &Option<Signals>| table(weights.iter().flat_map(Signals::named));
        let sources = self.sources.iter().map(|source| LearnedSource {
            source: source.name.clone(),
            header_fields: source.header.fields(),
            worth: source.worth,
            event_ranking: ranking(&source.ranking[0]),
            query_ranking: ranking(&source.ranking[1]),
        });
        let (hazard, mut sources) = (&self.evaluator.hazard, sources.collect::<Vec<_>>());
        sources.sort_by(|a, b| a.source.cmp(&b.source));
        let (uses, regrets, calibration) = (hazard.uses, hazard.regrets, hazard.calibration);
        Learned { uses, regrets, calibration, retention: table(hazard.weights()), sources }
    }

    /// The pairs of the lexicon that take part in recall, or that a person entered.
    pub fn aliases(&self) -> Vec<Alias> {
        self.lexicon.list()
    }
}
