//! Lists of memories, a page at a time.

use std::sync::Arc;

use deja_model::{
    Card, Filter, Gone, Input, Kind, KnownFix, LinkKind, MemoryId, Name, Page, Precedent,
    ScopeView, Severity, Standing, Timestamp, filled,
};
use serde::{Deserialize, Serialize};

use super::Selection;
use super::review::revision_of;
use crate::catalog::{Class, Entry, ScopeId, Slot};
use crate::novelty::{Histogram, marks_of, message_of};
use crate::recall::{Mode, Probe};
use crate::record::State;
use crate::{Memory, StoreError};

const SUBJECTS_SHOWN: usize = 4;
/// In a place in a list, a severity lies above these bits and a time within them.
const TIME_BITS: u32 = 48;

/// What comes first in a list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// What was made last.
    #[default]
    Newest,
    /// What was seen last.
    Latest,
    /// The most severe, and of those what was seen last.
    Severity,
}

/// Which memories to list, and how.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    /// Their scope and filter.
    pub selection: Selection,
    /// Only those of this kind.
    pub kind: Option<Kind>,
    /// Only those that wait for review.
    pub to_review: bool,
    /// Only those that are pinned.
    pub pinned: bool,
    /// Only those that are at least this severe.
    pub severity: Option<Severity>,
    /// What comes first.
    pub order: Order,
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

    fn place_of(&self, severity: Severity, last: Timestamp, id: MemoryId) -> (i64, MemoryId) {
        let rank = match self.order {
            Order::Newest => 0,
            Order::Latest => last.millis(),
            Order::Severity => ((severity as i64) << TIME_BITS) + last.millis(),
        };
        (rank, id)
    }

    /// One page from the pages of several partitions, whose ids do not collide.
    pub fn merge(&self, pages: Vec<Page>) -> Page {
        let place = |card: &Card| self.place_of(card.severity, card.last, card.id);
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
    /// One page, in the listing's order.
    pub(super) fn list(&mut self, listing: &Listing) -> Result<Page, StoreError> {
        let Listing { selection: Selection { scope, filter }, limit, .. } = listing;
        let mut input = Input::default();
        input.scope = scope.clone().unwrap_or_default();
        let probe = Probe {
            filter: Some(filter),
            ..Probe::of(&input, Mode::Question, None, self.now(), MemoryId(u64::MAX))
        };
        let matches = probe.filtering();
        let place = |entry: &Entry| listing.place_of(entry.severity, entry.last, entry.id);
        let is_wanted = |entry: &Entry| {
            (scope.is_none() || entry.scope == probe.scope)
                && listing.kind.is_none_or(|kind| entry.kind == kind)
                && listing.severity.is_none_or(|least| entry.severity >= least)
                && (!listing.pinned || entry.class == Class::Pinned)
                && (!listing.to_review || self.catalog.to_review.contains(&entry.id))
                && matches(entry)
        };

        // New memories mostly lie at the end, so from there few rows get past the bar.
        let mut best = Vec::new();
        let mut bar = (i64::MIN, MemoryId(0));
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
            if self.recall().passes_on_record(&probe, slot)? {
                page.memories.push(self.card_of(slot, filter)?);
            }
        }
        Ok(page)
    }

    /// The memory with this id, or the one that it was merged into, as a row.
    pub(super) fn card(&mut self, id: MemoryId) -> Result<Option<Card>, StoreError> {
        self.catalog.slot(id).map(|slot| self.card_of(slot, &Filter::default())).transpose()
    }

    /// A memory as its latest input that `filter` matches shows it.
    fn card_of(&mut self, slot: Slot, filter: &Filter) -> Result<Card, StoreError> {
        let body = self.catalog.body(&self.store, slot)?;
        let open = self.catalog.open(&self.store, slot)?;
        let state = open.state.clone();
        let mut text = Arc::clone(&open.headline);
        let revision = revision_of(&body, &state);
        let mut shown = body.to_input();
        let latest = state.provenance.latest(filter);
        if let Some(part) = latest {
            (shown.title, shown.text) = (part.title.clone(), part.text.clone());
            (shown.source, shown.subject) = (part.source.clone(), part.subject.clone());
            if !state.is_edited && state.count > 1 {
                text = part.headline().into();
            }
        }
        let id = self.catalog[slot].id;
        let marks = if body.kind == Kind::Event { marks_of(&shown) } else { Vec::new() };
        let fix = self.fix_for(slot, marks.into_iter())?;
        let own_note = match body.kind {
            Kind::Event => fix.as_ref().filter(|fix| fix.memory == id).map(|fix| &fix.text),
            _ => state.fixes.first().map(|note| &note.text),
        };
        let [replaced, outdated] = [true, false].map(|sure| self.catalog.predecessors(slot, sure));
        let review = state.review.clone().unwrap_or_default();
        let histogram = state.histogram.as_deref().copied();
        let mut subjects: Vec<Name> = Vec::new();
        for part in state.provenance.by_recency().into_iter().filter(|it| !it.subject.is_empty()) {
            if subjects.len() < SUBJECTS_SHOWN && !subjects.contains(&part.subject) {
                subjects.push(part.subject.clone());
            }
        }
        let message = message_of(&text).trim();
        let has_header = body.kind == Kind::Event && !message.is_empty();
        Ok(filled!(Card {
            id,
            kind: body.kind,
            message: if has_header { message } else { &text }.into(),
            text,
            subjects,
            reason: state.news.map(|(reason, _)| reason),
            reason_time: state.news.map(|(_, time)| time),
            muted_until: state.muted_until,
            revision,
            source: shown.source,
            subject: shown.subject,
            scope: body.scope,
            severity: body.severity,
            count: state.count,
            first: state.first,
            last: state.last,
            event: latest.map(|part| &part.event).or(state.events.first()).cloned(),
            places: state.provenance.parts().len().max(1),
            resolved: body.kind == Kind::Event && !state.is_open,
            sparkline: histogram.unwrap_or_else(|| Histogram::starting(state.first)).sparkline(),
            fix: own_note.cloned(),
            precedent: self.precedent_of(slot, &state, fix.filter(|fix| fix.memory != id))?,
            standing: review.standing,
            author: review.author,
            proposal: review.proposal,
            pinned: state.pinned,
            pin_name: review.pin_name,
            superseded_by: state.superseded_by(),
            outdated_by: state.outdated_by().filter(|&by| {
                self.catalog
                    .slot(by)
                    .is_some_and(|by| self.catalog[by].standing != Standing::Archived)
            }),
            replaced: self.catalog.excerpts(&self.store, &replaced)?,
            outdates: self.catalog.excerpts(&self.store, &outdated)?,
            key: state.key.clone(),
            always: state.always,
        }))
    }

    /// The other memory that has this one's `fix`; else what was said to help, or was most like it.
    fn precedent_of(
        &mut self,
        slot: Slot,
        state: &State,
        fix: Option<KnownFix>,
    ) -> Result<Option<Precedent>, StoreError> {
        let has_misled = |id: &MemoryId| state.links.targets(LinkKind::Misled).any(|it| it == *id);
        let helps = || state.links.targets(LinkKind::Helped);
        let ids = fix.iter().map(|fix| fix.memory).chain(helps()).chain(state.like);
        let others = ids.filter(|id| !has_misled(id)).filter_map(|id| self.catalog.current(id));
        let Some(other) = { others }
            .find(|&other| other != slot && self.catalog[other].standing != Standing::Archived)
        else {
            return Ok(None);
        };
        let found = self.catalog.recalled(&self.store, other, 0.0)?;
        let note = found.fixes.into_iter().next();
        Ok(Some(filled!(Precedent {
            memory: found.memory,
            text: Some(message_of(&found.text).trim())
                .filter(|message| found.kind == Kind::Event && !message.is_empty())
                .map_or_else(|| found.text.clone(), Into::into),
            time: found.time,
            standing: found.standing,
            helped: helps().any(|id| id == found.memory),
            is_known_fix: fix.is_some(),
            fix: note.map(|note| fix.map_or(note, |fix| fix.text)),
        })))
    }

    /// The pins of a scope that have names, by name.
    pub(super) fn named_pins(&mut self, scope: &str) -> Result<Vec<(Name, MemoryId)>, StoreError> {
        let members = self.catalog.members(ScopeId::of(scope));
        let pinned: Vec<Slot> =
            members.filter(|&slot| self.catalog[slot].class == Class::Pinned).collect();
        let mut pins = Vec::new();
        for slot in pinned {
            let name = self.catalog.open(&self.store, slot)?.state.pin_name().cloned();
            pins.extend(name.map(|name| (name, self.catalog[slot].id)));
        }
        pins.sort();
        Ok(pins)
    }

    /// The first `limit` scopes that hold memories, by name, from the one after `after` on.
    pub(super) fn scopes(&self, after: Option<&str>, limit: usize) -> Vec<ScopeView> {
        let held = self.catalog.scopes.values().filter(|scope| scope.held > 0);
        let mut scopes: Vec<_> = held.filter(|scope| Some(&*scope.name) > after).collect();
        scopes.sort_unstable_by_key(|scope| &scope.name);
        let first = scopes.into_iter().take(limit);
        first
            .map(|scope| filled!(ScopeView { scope: scope.name.clone(), memories: scope.held }))
            .collect()
    }

    /// The latest memories to go, the newest first, with when and why.
    pub(super) fn forgotten(&self, count: usize) -> Vec<Gone> {
        let latest = self.evaluator.ghosts.all().iter().rev().take(count);
        latest
            .map(|ghost| Gone {
                memory: ghost.id,
                kind: ghost.kind,
                source: self.sources.get(ghost.source).map(|source| source.name.clone()),
                time: ghost.end.time,
                change: ghost.end.change,
                why: ghost.end.change.to_string(),
            })
            .collect()
    }
}
