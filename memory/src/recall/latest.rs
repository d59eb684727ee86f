//! Puts the latest word on a matter first, and the facts that it may have changed after it.

use std::cmp::Reverse;

use deja_model::{Kind, MemoryId};
use foldhash::HashMap;

use super::candidates::Scoring;
use super::{Candidate, Mode, Probe, Recall, Signal};
use crate::StoreError;
use crate::catalog::Slot;
use crate::contrast::words;
use crate::facts::{Comparison, Lead, Statement};

/// The best-matching facts, which are compared with each other.
const COMPARED: usize = 8;
/// How many of the latest values of a matter join them.
const LATEST_VALUES: usize = 3;
/// The closeness of unrelated facts, where a question finds none to measure it on.
const UNRELATED_CLOSENESS: f32 = 0.2;

/// How the facts among a probe's candidates bear on each other.
#[derive(Default)]
pub(super) struct Matters {
    /// For each fact that was compared, the latest that seems to change it.
    later: HashMap<Slot, Option<Slot>>,
    /// Pairs that say one thing in two ways.
    paraphrases: Vec<[Slot; 2]>,
}

impl Matters {
    /// How many facts lie between a compared one and the latest on its matter.
    fn steps_to_latest(&self, slot: Slot) -> Option<usize> {
        let later = |slot: &Slot| self.later.get(slot).copied().flatten();
        let steps = std::iter::successors(*self.later.get(&slot)?, later);
        Some(steps.take(self.later.len()).count())
    }

    pub(super) fn are_paraphrases(&self, a: Slot, b: Slot) -> bool {
        self.paraphrases.iter().any(|pair| *pair == [a, b] || *pair == [b, a])
    }
}

/// A fact among the candidates.
struct Compared {
    /// Its index there.
    index: usize,
    slot: Slot,
    total: f32,
    meaning: f32,
    statement: Statement,
}

impl Recall<'_> {
    /// A fact as the guess reads it; none for a document, or while it has no vector.
    pub(crate) fn statement(&mut self, slot: Slot) -> Result<Option<Statement>, StoreError> {
        let Some(vector) = self.catalog.vector(self.store, slot)? else { return Ok(None) };
        let text = self.catalog.open(self.store, slot)?.headline.clone();
        let frequency = |term| self.catalog.words.frequency(self.catalog[slot].scope, term);
        Ok(Statement::of(&text, vector, self.embedder, frequency))
    }

    /// The facts that follow this one and that the probe may return, the latest last.
    fn later_values(&self, probe: &Probe, slot: Slot) -> Vec<Slot> {
        let admits = probe.admission();
        let said = self.catalog[slot].said(probe.as_of).0;
        let later = self.catalog.succession.later(self.catalog[slot].id);
        let is_shown = |&later: &Slot| {
            let entry = &self.catalog[later];
            admits(entry) && (probe.as_of.is_none() || entry.said(probe.as_of).0 >= said)
        };
        later.filter_map(|later| self.catalog.slot(later.by)).filter(is_shown).collect()
    }

    /// The later fact that may have changed this one, as far as this probe can tell.
    pub(super) fn outdated_by(
        &self,
        probe: &Probe,
        matters: &Matters,
        slot: Slot,
    ) -> Option<MemoryId> {
        let stored = || {
            let mut later = self.catalog.succession.later(self.catalog[slot].id);
            let is_known_then = |id: &MemoryId| {
                self.catalog.slot(*id).is_some_and(|later| {
                    let entry = &self.catalog[later];
                    probe.as_of.map_or(entry.is_current_fact(), |as_of| entry.last <= as_of)
                })
            };
            later.find(|later| is_known_then(&later.by)).map(|later| later.by)
        };
        let found = matters.later.get(&slot).copied().flatten();
        found.map(|later| self.catalog[later].id).or_else(stored)
    }

    /// The latest fact on the same matter: the fact itself, if none follows it.
    pub(super) fn matter_of(&self, matters: &Matters, slot: Slot) -> MemoryId {
        let found = matters.later.get(&slot).copied().flatten();
        let id = self.catalog[found.unwrap_or(slot)].id;
        self.catalog.succession.later(id).last().map_or(id, |later| later.by)
    }

    /// Lifts each later fact to the score of the best earlier one that it seems to change.
    pub(super) fn lead_with_latest(
        &mut self,
        probe: &Probe,
        scoring: &Scoring,
        candidates: &mut Vec<Candidate>,
    ) -> Result<Matters, StoreError> {
        let facts = self.facts_to_compare(probe, scoring, candidates)?;
        let question = if probe.mode == Mode::Question { words(probe.text) } else { Vec::new() };
        let mut matters = Matters::default();
        for (rank, earlier) in facts.iter().enumerate() {
            let stored = self.later_values(probe, earlier.slot);
            let mut changes = Vec::new();
            for later in &facts {
                if !self.may_follow(probe, earlier.slot, later.slot, &stored)? {
                    continue;
                }
                let comparison = self.compare(earlier, later);
                if comparison.is_paraphrase() {
                    matters.paraphrases.push([earlier.slot, later.slot]);
                }
                let is_change = if stored.contains(&later.slot) {
                    stored.first() == Some(&later.slot) || comparison.is_possible()
                } else if rank == 0 && probe.mode == Mode::Question {
                    comparison.is_likely_given(self.lead(earlier, later, &facts))
                } else {
                    comparison.is_likely()
                };
                if is_change && !comparison.is_earlier_meant_by(&question) {
                    changes.push(later);
                }
            }
            // Several may seem to change it and be unrelated to each other. The question chooses.
            if let Some(&closest) = changes.iter().max_by(|a, b| a.meaning.total_cmp(&b.meaning)) {
                let line = self.later_values(probe, closest.slot);
                let said = |it: &Compared| self.catalog[it.slot].said(probe.as_of);
                changes.retain(|other| {
                    said(other) <= said(closest)
                        || line.contains(&other.slot)
                        || self.compare(closest, other).is_likely()
                });
            }
            for later in &changes {
                let candidate = &mut candidates[later.index];
                candidate.lift += (earlier.total - candidate.total).max(0.0);
                candidate.total = candidate.total.max(earlier.total);
            }
            let order = |later: &&&Compared| self.order_of(probe, later.slot, &stored);
            matters.later.insert(earlier.slot, changes.iter().max_by_key(order).map(|it| it.slot));
        }
        // Of equal scores, a fact goes before all that lead to it.
        let place = |slot: Slot| {
            let said = Reverse(self.catalog[slot].said(probe.as_of));
            Reverse(matters.steps_to_latest(slot).map(|steps| Reverse((steps, said))))
        };
        candidates.sort_by(|a, b| {
            b.total.total_cmp(&a.total).then_with(|| place(a.slot).cmp(&place(b.slot)))
        });
        Ok(matters)
    }

    /// By time, and at one time by the stored order, which knows what was said again.
    fn order_of(&self, probe: &Probe, slot: Slot, stored: &[Slot]) -> impl Ord + use<> {
        let (time, id) = self.catalog[slot].said(probe.as_of);
        (time, stored.iter().position(|&later| later == slot), id)
    }

    /// The best-matching facts, then the latest values of their matters, which become candidates.
    fn facts_to_compare(
        &mut self,
        probe: &Probe,
        scoring: &Scoring,
        candidates: &mut Vec<Candidate>,
    ) -> Result<Vec<Compared>, StoreError> {
        let considered = candidates.iter().take(probe.limit + COMPARED).map(|it| it.slot);
        let mut slots: Vec<Slot> = considered
            .filter(|&slot| self.catalog[slot].kind == Kind::Fact)
            .take(COMPARED)
            .collect();
        for best in slots.clone() {
            for later in self.later_values(probe, best).into_iter().rev().take(LATEST_VALUES) {
                slots.extend((!slots.contains(&later)).then_some(later));
            }
        }
        let mut facts = Vec::new();
        for slot in slots {
            if !self.passes_on_record(probe, slot)? {
                continue;
            }
            let Some(statement) = self.statement(slot)? else { continue };
            let index = candidates.iter().position(|it| it.slot == slot).unwrap_or_else(|| {
                candidates.push(self.measure(probe, scoring, slot));
                candidates.len() - 1
            });
            let Candidate { total, signals, .. } = candidates[index];
            facts.push(Compared {
                index,
                slot,
                total,
                meaning: signals[Signal::Meaning],
                statement,
            });
        }
        Ok(facts)
    }

    fn closeness_of(&self, a: &Compared, b: &Compared) -> f32 {
        self.embedder.closeness(a.statement.vector.cosine(&b.statement.vector))
    }

    fn compare(&self, earlier: &Compared, later: &Compared) -> Comparison {
        Comparison::of(&earlier.statement, &later.statement, self.closeness_of(earlier, later))
    }

    /// How far `later` is ahead of the other facts, leaving out those that it may change as well.
    fn lead(&self, earlier: &Compared, later: &Compared, facts: &[Compared]) -> Lead {
        let others = facts.iter().filter(|it| it.slot != earlier.slot && it.slot != later.slot);
        let rivals: Vec<_> = others.filter(|it| !self.compare(it, later).is_likely()).collect();
        let best = |measure: &dyn Fn(&Compared) -> f32| {
            rivals.iter().map(|it| measure(it)).reduce(f32::max).unwrap_or(UNRELATED_CLOSENESS)
        };
        Lead {
            question: later.meaning - best(&|it| it.meaning),
            earlier: self.closeness_of(earlier, later) - best(&|it| self.closeness_of(earlier, it)),
        }
    }

    /// Whether one fact came after another, and nothing that is known keeps their matters apart.
    fn may_follow(
        &mut self,
        probe: &Probe,
        earlier: Slot,
        later: Slot,
        stored: &[Slot],
    ) -> Result<bool, StoreError> {
        if stored.contains(&later) {
            return Ok(true);
        }
        let [a, b] = [earlier, later].map(|slot| &self.catalog[slot]);
        let later_id = b.id;
        let was_said_again = probe.as_of.is_none() && self.catalog.succession.leads_to(b.id, a.id);
        if a.subject != b.subject || a.said(probe.as_of) >= b.said(probe.as_of) || was_said_again {
            return Ok(false);
        }
        let later_key = self.catalog.open(self.store, later)?.state.key.clone();
        let state = &self.catalog.open(self.store, earlier)?.state;
        let have_two_keys = state.key.is_some() && later_key.is_some() && state.key != later_key;
        Ok(!have_two_keys && later_id > state.holds_despite)
    }
}
