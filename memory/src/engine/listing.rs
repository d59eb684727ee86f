//! Lists of memories, a page at a time.

use deja_model::{
    Card, Input, Kind, LinkKind, MemoryId, Name, Page, Precedent, ScopeView, Timestamp, Trace,
    filled,
};

use super::Selection;
use crate::catalog::{Class, Entry, ScopeId, Slot};
use crate::novelty::Histogram;
use crate::retrieval::{Mode, Probe};
use crate::{Memory, StoreError};

/// Which memories to list, and how.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    /// Their scope and filter.
    pub selection: Selection,
    /// Only those of this kind.
    pub kind: Option<Kind>,
    /// Only those that wait for review.
    pub to_review: bool,
    /// Only those that are pinned.
    pub pinned: bool,
    /// By when they were last seen, and not by when they were made.
    pub is_by_activity: bool,
    /// The place of the last memory on the page before.
    pub after: Option<(i64, MemoryId)>,
    /// The most on a page.
    pub limit: usize,
}

impl Listing {
    /// Reads a [`Page::next`].
    pub fn place(cursor: &str) -> Option<(i64, MemoryId)> {
        let (time, id) = cursor.split_once('_')?;
        Some((time.parse().ok()?, id.parse().ok()?))
    }

    fn cursor((time, id): (i64, MemoryId)) -> String {
        format!("{time}_{id}")
    }

    fn place_of(&self, last: Timestamp, id: MemoryId) -> (i64, MemoryId) {
        (if self.is_by_activity { last.millis() } else { 0 }, id)
    }

    /// One page from those of several memories, whose ids do not collide.
    pub fn merge(&self, pages: Vec<Page>) -> Page {
        let place = |card: &Card| self.place_of(card.last, card.id);
        // Past the end of one page there may be memories that were not sent.
        let end = pages.iter().filter_map(|page| Self::place(page.next.as_ref()?)).max();
        let cards = pages.into_iter().flat_map(|page| page.memories);
        let mut memories = Vec::from_iter(cards.filter(|card| Some(place(card)) >= end));
        memories.sort_by_key(|card| std::cmp::Reverse(place(card)));
        let end = memories.get(self.limit).map(|_| place(&memories[self.limit - 1])).or(end);
        memories.truncate(self.limit);
        Page { memories, next: end.map(Self::cursor) }
    }
}

impl Memory {
    /// One page, the newest first.
    pub fn list(&mut self, listing: &Listing) -> Result<Page, StoreError> {
        let Listing { selection: Selection { scope, filter }, limit, .. } = listing;
        let mut input = Input::default();
        input.scope = scope.clone().unwrap_or_default();
        let probe = Probe {
            filter: Some(filter),
            ..Probe::of(&input, Mode::Question, None, self.now(), MemoryId(u64::MAX))
        };
        let matches = probe.filtering();
        let place = |entry: &Entry| listing.place_of(entry.last, entry.id);
        let is_wanted = |entry: &Entry| {
            (scope.is_none() || entry.scope == probe.scope)
                && listing.kind.is_none_or(|kind| entry.kind == kind)
                && (!listing.pinned || entry.class == Class::Pinned)
                && (!listing.to_review || self.catalog.to_review.contains(&entry.id))
                && matches(entry)
        };

        // New memories mostly lie at the end, so from there few rows get past the bar.
        let (mut best, mut bar) = (Vec::new(), (i64::MIN, MemoryId(0)));
        let keep_best = |best: &mut Vec<((i64, MemoryId), Slot)>| {
            best.sort_unstable_by(|a, b| b.cmp(a));
            best.truncate(limit + 1);
        };
        for (index, entry) in
            self.catalog.entries.iter().enumerate().rev().filter(|(_, entry)| entry.is_held())
        {
            if place(entry) > bar
                && listing.after.is_none_or(|after| place(entry) < after)
                && is_wanted(entry)
            {
                best.push((place(entry), Slot::new(index)));
                if best.len() > 2 * limit + 1 {
                    keep_best(&mut best);
                    bar = best[*limit].0;
                }
            }
        }
        keep_best(&mut best);

        let has_more = best.len() > *limit;
        best.truncate(*limit);
        let mut page = Page {
            memories: Vec::new(),
            next: best.last().filter(|_| has_more).map(|&(place, _)| Listing::cursor(place)),
        };
        for (_, slot) in best {
            if self.passes_on_record(&probe, slot)? {
                page.memories.push(self.card_of(slot)?);
            }
        }
        Ok(page)
    }

    /// The memory with this id, or the one that it was merged into, as a row.
    pub fn card(&mut self, id: MemoryId) -> Result<Option<Card>, StoreError> {
        self.catalog.slot(id).map(|slot| self.card_of(slot)).transpose()
    }

    fn card_of(&mut self, slot: Slot) -> Result<Card, StoreError> {
        let (body, mut card) = (self.catalog.body(&self.store, slot)?, Card::default());
        card.precedent = self.precedent_of(slot)?;
        let [replaced, outdated] = [true, false].map(|sure| self.catalog.predecessors(slot, sure));
        card.replaced = self.catalog.excerpts(&self.store, &replaced)?;
        card.outdates = self.catalog.excerpts(&self.store, &outdated)?;
        (card.id, card.standing) = (self.catalog[slot].id, self.catalog[slot].standing);
        (card.kind, card.source, card.subject, card.scope, card.severity) =
            (body.kind, body.source, body.subject, body.scope, body.severity);
        let open = self.catalog.open(&self.store, slot)?;
        let (life, review) = (&open.life, open.life.review.clone().unwrap_or_default());
        (card.text, card.count, card.first, card.last) =
            (open.headline.clone(), life.count, life.first, life.last);
        (card.event, card.fix) =
            (life.events.first().cloned(), life.fixes.first().map(|fix| fix.text.clone()));
        card.sparkline = life
            .histogram
            .as_deref()
            .copied()
            .unwrap_or_else(|| Histogram::starting(life.first))
            .sparkline();
        card.pinned = life.pinned;
        card.superseded_by = life.superseded_by();
        card.outdated_by = life.outdated_by();
        card.key = life.key.clone();
        card.always = life.always;
        (card.author, card.proposal, card.pin_name) =
            (review.author, review.proposal, review.pin_name);
        Ok(card)
    }

    fn precedent_of(&mut self, slot: Slot) -> Result<Option<Precedent>, StoreError> {
        let life = &self.catalog.open(&self.store, slot)?.life;
        let alike = life
            .like
            .filter(|&like| life.links.targets(LinkKind::Misled).all(|misled| misled != like));
        let helps = life.links.targets(LinkKind::Helped).map(|id| (id, true));
        for (id, helped) in helps.chain(alike.map(|id| (id, false))).collect::<Vec<_>>() {
            if let Some(other) = self.current(id).filter(|&other| other != slot) {
                let found = self.catalog.recalled(&self.store, other, 0.0)?;
                let fix = found.fixes.into_iter().next();
                return Ok(Some(filled!(Precedent {
                    memory: found.memory,
                    text: found.text,
                    time: found.time,
                    fix,
                    standing: found.standing,
                    helped,
                })));
            }
        }
        Ok(None)
    }

    /// The pins of a scope that have names, by name.
    pub fn named_pins(&mut self, scope: &str) -> Result<Vec<(Name, MemoryId)>, StoreError> {
        let members = self.catalog.members(ScopeId::of(scope));
        let pinned: Vec<Slot> =
            members.filter(|&slot| self.catalog[slot].class == Class::Pinned).collect();
        let mut pins = Vec::new();
        for slot in pinned {
            let name = self.catalog.open(&self.store, slot)?.life.pin_name().cloned();
            pins.extend(name.map(|name| (name, self.catalog[slot].id)));
        }
        pins.sort();
        Ok(pins)
    }

    /// The first `limit` scopes that hold memories, by name, from the one after `after` on.
    pub fn scopes(&self, after: Option<&str>, limit: usize) -> Vec<ScopeView> {
        let held = self.catalog.scopes.values().filter(|scope| scope.held > 0);
        let mut scopes: Vec<_> = held.filter(|scope| Some(&*scope.name) > after).collect();
        scopes.sort_unstable_by_key(|scope| &scope.name);
        let first = scopes.into_iter().take(limit);
        first
            .map(|scope| filled!(ScopeView { scope: scope.name.clone(), memories: scope.held }))
            .collect()
    }

    /// The latest memories to go, the newest first, with when and why.
    pub fn forgotten(&self, count: usize) -> Vec<(MemoryId, Trace)> {
        self.evaluator
            .ghosts
            .all()
            .iter()
            .rev()
            .take(count)
            .map(|ghost| (ghost.id, ghost.end))
            .collect()
    }
}
