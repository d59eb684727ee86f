//! Memories that deja writes from others. They quote their evidence and link to it.

use std::fmt::Write;
use std::time::Duration;

use deja_model::{Kind, LinkKind, MemoryId, Name, Timestamp, clip};

use crate::catalog::{Class, Entry, Slot};
use crate::index::{Bag, Effort};
use crate::record::Body;
use crate::{Memory, StoreError};
use deja_embed::Vector;

/// The memories that one summary quotes.
const MAX_QUOTED: usize = 8;
const QUOTE_BYTES: usize = 160;
/// One event must follow another in two incidents before recall follows the link.
const FOLLOWED_SHARE: f32 = 0.3;
const MIN_SUMMARY: usize = 4;
/// How long a memory must have lain unused to be summarised.
const OLD: Duration = Duration::from_secs(30 * 86_400);
/// How close each member of a summary is to the one that it is built around.
const CLUSTER_CLOSENESS: f32 = 0.7;

/// An incident that is over, in words.
#[derive(Debug, Clone)]
pub struct Episode {
    /// Its scope.
    pub scope: Name,
    /// How it began, went on and ended.
    pub text: String,
    /// The memories that the text quotes, in the order in which they came.
    pub quoted: Vec<MemoryId>,
    /// When it began and when it ended.
    pub span: [Timestamp; 2],
}

impl Memory {
    pub(super) fn store_episode(&mut self, episode: &Episode) -> Result<(), StoreError> {
        let quotable =
            |&id| self.catalog.slot(id).filter(|&slot| self.catalog[slot].may_be_quoted());
        let Some(evidence) = episode.quoted.iter().map(quotable).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let now = self.moment().age;
        for pair in evidence.windows(2).filter(|pair| pair[0] != pair[1]) {
            let next = self.catalog[pair[1]].id;
            self.catalog.edit(&self.store, pair[0], |state| {
                state.links.strengthen(LinkKind::Followed, next, FOLLOWED_SHARE, now)
            })?;
        }
        let Episode { scope, text, span, .. } = episode;
        self.store_derived(Kind::Episode, scope, text.clone(), &evidence, *span)
    }

    /// Writes a summary if the memory in `seed` is old, and several other old ones are like it.
    pub(super) fn summarise_around(&mut self, seed: Slot) -> Result<(), StoreError> {
        let catalog = &self.catalog;
        let time = self.now();
        let is_old = |entry: &Entry| {
            entry.is_held()
                && entry.kind == Kind::Event
                && entry.class == Class::Ordinary
                && entry.may_be_quoted()
                && time.since(entry.last) >= OLD
        };
        let around =
            catalog.vectors.get(seed.index()).zip(catalog.scopes.get(&catalog[seed].scope));
        let Some((vector, scope)) = around.filter(|_| is_old(&catalog[seed])) else {
            return Ok(());
        };
        let mut alike =
            catalog.vectors.nearest(&scope.members, &vector, MAX_QUOTED, Effort::Bounded, |row| {
                is_old(&catalog[Slot(row)])
            });
        alike.retain(|&(cosine, _)| self.embedder.closeness(cosine) >= CLUSTER_CLOSENESS);
        let mut evidence: Vec<Slot> = alike.into_iter().map(|(_, row)| Slot(row)).collect();
        evidence.sort_by_key(|&slot| catalog[slot].id);
        let summaries =
            catalog.evidence.iter().filter(|(slot, _)| catalog[**slot].kind == Kind::Summary);
        let ids: Vec<MemoryId> = evidence.iter().map(|&slot| catalog[slot].id).collect();
        if evidence.len() < MIN_SUMMARY
            || summaries.flat_map(|(_, of)| of).any(|id| ids.contains(id))
        {
            return Ok(());
        }

        let first = evidence.iter().map(|&slot| catalog[slot].first).min().unwrap_or(time);
        let last = evidence.iter().map(|&slot| catalog[slot].last).max().unwrap_or(time);
        let mut text = String::from("These old events are alike:");
        for &slot in &evidence {
            let count = self.catalog.open(&self.store, slot)?.state.count;
            self.quote(&mut text, slot, count)?;
        }
        let scope = self.catalog.body(&self.store, seed)?.scope;
        self.store_derived(Kind::Summary, &scope, text, &evidence, [first, last])
    }

    fn quote(&mut self, text: &mut String, slot: Slot, count: u64) -> Result<(), StoreError> {
        let open = self.catalog.open(&self.store, slot)?;
        let _ = write!(
            text,
            "\n- {}",
            clip(open.headline.lines().next().unwrap_or_default(), QUOTE_BYTES)
        );
        if count > 1 {
            let _ = write!(text, " ({count} times)");
        }
        if let Some(fix) = open.state.fixes.first() {
            let _ = write!(text, "; fixed by: {}", clip(&fix.text, QUOTE_BYTES));
        }
        Ok(())
    }

    fn store_derived(
        &mut self,
        kind: Kind,
        scope: &Name,
        text: String,
        evidence: &[Slot],
        [first, last]: [Timestamp; 2],
    ) -> Result<(), StoreError> {
        let now = self.moment();
        let newest = self.newest_id();
        let ids = evidence.iter().map(|&slot| self.catalog[slot].id);
        // An episode that ended another way is another episode.
        let ending = if kind == Kind::Episode { text.lines().next_back() } else { None };
        let shape = ids.clone().fold(deja_model::stable_hash(ending), |sum, id| {
            sum.wrapping_add(xxhash_rust::xxh3::xxh3_64(&id.0.to_le_bytes()))
        });
        // The same things together once more are the same episode once more.
        if let Some(slot) = self.catalog.templates.known(shape).and_then(|id| self.catalog.slot(id))
        {
            return self.catalog.edit(&self.store, slot, |state| {
                (state.count, state.last, state.active) =
                    (state.count + 1, state.last.max(last), newest);
            });
        }
        let body = Body {
            kind,
            source: "deja".into(),
            scope: scope.clone(),
            text,
            shape,
            ..Body::default()
        };
        let mut state = self.new_state(&body, last);
        state.first = first;
        ids.for_each(|id| state.links.strengthen(LinkKind::Evidence, id, 1.0, now.age));
        // Its meaning is between its parts', so it needs no run of the model.
        let parts = evidence.iter().map(|&slot| self.catalog.vector(&self.store, slot));
        let parts = parts.collect::<Result<Vec<_>, _>>()?.into_iter().flatten();
        let vector = Vector::mean(parts.map(|part| (1.0, part)));
        let bag = Bag::of("", &body.text);
        let derived = self.store_memory(body, state, &bag, vector);
        let id = self.catalog[derived].id;
        metrics::counter!("deja_summaries_total", "kind" => kind.as_str()).increment(1);
        evidence.iter().try_for_each(|&slot| {
            self.catalog.edit(&self.store, slot, |state| {
                state.links.strengthen(LinkKind::PartOf, id, 0.25, now.age)
            })
        })
    }
}
