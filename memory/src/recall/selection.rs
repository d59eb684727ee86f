//! From candidates to an answer: follow links, drop the irrelevant, avoid copies.

use deja_model::{Filter, Kind, LinkKind, Recalled, ScorePart};
use foldhash::HashMap;

use super::candidates::Scoring;
use super::latest::Matters;
use super::{Candidate, Mode, Probe, Recall, Signal};
use crate::catalog::Slot;
use crate::provenance::Part;
use crate::{Mechanism, StoreError};

/// The best matches whose links are followed.
const LINK_SEEDS: usize = 3;
/// Links followed from each of them.
const LINKS_FOLLOWED: usize = 3;
/// Memories this close are copies of one thing. Two are shown, and the rest go to the back.
const COPY_CLOSENESS: f32 = 0.93;
const COPIES_SHOWN: usize = 2;
/// The values of one matter that keep their places. The others wait for the other good answers.
const VALUES_SHOWN: usize = 3;
/// An answer this far below the best, in log odds, is no longer one of those.
const GOOD_ANSWER_RANGE: f32 = 6.0;

impl Candidate {
    /// Unless one candidate is this good, nothing is recalled.
    fn is_convincing(&self) -> bool {
        let meaning = self.signals[Signal::Meaning];
        meaning >= 0.33 || self.word_share >= 0.4 || (meaning >= 0.2 && self.word_share >= 0.15)
    }

    fn is_relevant(&self) -> bool {
        let around =
            self.signals[Signal::Neighbours] >= 1.5 || self.signals[Signal::Answers] >= 0.5;
        self.signals[Signal::Meaning] >= 0.22
            || self.word_share >= 0.15
            || self.lift > 0.0
            || around
    }

    /// The total, squashed to between 0 and 1. A plain good match lands near 0.8.
    fn score(&self) -> f32 {
        (1000.0 / (1.0 + ((5.5 - self.total) / 3.0).exp())).round() / 1000.0
    }
}

impl Recall<'_> {
    /// What the probe brings to mind, best first, with the candidate behind each.
    pub(crate) fn find(&mut self, probe: &Probe) -> Result<Vec<(Candidate, Recalled)>, StoreError> {
        // The lines of one system share many words by chance, so by words alone they must be alike.
        let is_line_by_words =
            probe.mode == Mode::Precedent && probe.vector.is_none() && !probe.bag.has_title();
        if is_line_by_words && !self.may_find_alike_words(probe) {
            return Ok(Vec::new());
        }
        let (mut candidates, scoring) = self.gather(probe, &[])?;
        let is_enough =
            if is_line_by_words { Candidate::is_alike } else { Candidate::is_convincing };
        if !candidates.iter().any(is_enough) {
            return Ok(Vec::new());
        }
        if self.settings.has(Mechanism::Links) {
            self.follow_links(probe, &scoring, &mut candidates)?;
        }
        let matters = self.lead_with_latest(probe, &scoring, &mut candidates)?;
        candidates.retain(Candidate::is_relevant);
        self.make_room_for_other_matters(probe, &matters, &mut candidates);

        let mut chosen = Vec::<Candidate>::new();
        let mut deferred = Vec::new();
        for candidate in candidates {
            if chosen.len() == probe.limit {
                break;
            } else if !self.passes_on_record(probe, candidate.slot)? {
                continue;
            }
            let is_redundant = self.is_redundant(probe, &matters, candidate.slot, &chosen);
            if is_redundant { &mut deferred } else { &mut chosen }.push(candidate);
        }
        // What adds nothing fills only spare places, and not all of them.
        let spare = (probe.limit - chosen.len()).min(1 + probe.limit / 5);
        chosen.extend(deferred.into_iter().take(spare));

        let mut ceiling = f32::MAX;
        let present = |mut candidate: Candidate| {
            // What was moved back scores no more than what it follows.
            ceiling = ceiling.min(candidate.total);
            candidate.total = ceiling;
            let recalled = self.present(probe, &matters, &candidate)?;
            Ok((candidate, recalled))
        };
        chosen.into_iter().map(present).collect()
    }

    /// Moves a matter's values, past the first few, behind the other good answers.
    fn make_room_for_other_matters(
        &self,
        probe: &Probe,
        matters: &Matters,
        candidates: &mut [Candidate],
    ) {
        let Some(best) = candidates.first().map(|best| best.total) else { return };
        let shown = VALUES_SHOWN.min(probe.limit.div_ceil(2));
        let mut values = HashMap::<_, usize>::default();
        let mut tiers = HashMap::default();
        for candidate in candidates.iter() {
            let is_good = candidate.total >= best - GOOD_ANSWER_RANGE;
            let mut is_surplus = false;
            if is_good && self.catalog[candidate.slot].kind == Kind::Fact {
                let seen = values.entry(self.matter_of(matters, candidate.slot)).or_default();
                *seen += 1;
                is_surplus = *seen > shown;
            }
            tiers.insert(candidate.slot, (!is_good, is_surplus));
        }
        candidates.sort_by_key(|candidate| tiers[&candidate.slot]);
    }

    /// Lifts what helped with a good match to just below that match, and lowers what misled on it.
    fn follow_links(
        &mut self,
        probe: &Probe,
        scoring: &Scoring,
        candidates: &mut Vec<Candidate>,
    ) -> Result<(), StoreError> {
        let (admits, now) = (probe.admission(), self.ledger.moment(self.settings).age);
        let seeds = candidates.iter().filter(|seed| seed.is_convincing()).take(LINK_SEEDS);
        for (seed, seed_total) in seeds.map(|seed| (seed.slot, seed.total)).collect::<Vec<_>>() {
            let links = self.catalog.open(self.store, seed)?.state.links.clone();
            let bearing = links.alive(now).filter(|link| {
                matches!(link.kind, LinkKind::Helped | LinkKind::Misled)
                    || (link.kind == LinkKind::Followed && link.weight(now) >= 0.45)
            });
            for link in bearing.take(LINKS_FOLLOWED) {
                let Some(slot) =
                    self.catalog.current(link.to).filter(|&slot| admits(&self.catalog[slot]))
                else {
                    continue;
                };
                let known = candidates.iter().position(|candidate| candidate.slot == slot);
                let index = known.unwrap_or_else(|| {
                    candidates.push(self.measure(probe, scoring, slot));
                    candidates.len() - 1
                });
                let (target, weight) = (&mut candidates[index], link.weight(now));
                let lift = match link.kind {
                    LinkKind::Misled => -4.0 * weight,
                    LinkKind::Helped => {
                        (seed_total - 0.1 - 2.0 * (1.0 - weight) - target.total).max(0.0)
                    }
                    _ => (seed_total - 2.0 - 4.0 * (1.0 - weight) - target.total).max(0.0),
                };
                // What is alike anyway has been judged by its own signals, and needs half the help.
                let lift = if lift > 0.0 && target.is_alike() { lift / 2.0 } else { lift };
                target.lift += lift;
                target.total += lift;
            }
        }
        self.sort(candidates);
        Ok(())
    }

    /// The parts of a filter that RAM cannot settle.
    pub(crate) fn passes_on_record(
        &mut self,
        probe: &Probe,
        slot: Slot,
    ) -> Result<bool, StoreError> {
        let later = self.catalog.succession.successor(self.catalog[slot].id);
        if let Some((as_of, later)) = probe.as_of.zip(later)
            && later.is_certain
            && later.since <= as_of
        {
            return Ok(false);
        }
        // An event that came before a period and after it may not have come in it.
        if let Some((since, until)) = probe.filter.and_then(|it| it.since.zip(it.until))
            && self.catalog[slot].kind == Kind::Event
            && let Some(histogram) = &self.catalog.open(self.store, slot)?.state.histogram
            && !histogram.may_have_any(since, until)
        {
            return Ok(false);
        }
        let Some(filter) = probe.filter.filter(|filter| !filter.attrs.is_empty()) else {
            return Ok(true);
        };
        let attrs = self.catalog.body(self.store, slot)?.attrs;
        Ok(filter
            .attrs
            .iter()
            .all(|(key, wanted)| attrs.text(key).is_some_and(|value| value == *wanted)))
    }

    /// Whether it is one more copy of what is chosen, or a summary of it.
    fn is_redundant(
        &self,
        probe: &Probe,
        matters: &Matters,
        slot: Slot,
        chosen: &[Candidate],
    ) -> bool {
        let catalog = &self.catalog;
        // Facts with close vectors may still say different things.
        if catalog[slot].kind == Kind::Fact {
            return chosen.iter().any(|other| matters.are_paraphrases(slot, other.slot));
        }
        if let Some(evidence) = catalog.evidence.get(&slot).filter(|_| catalog[slot].is_derived) {
            return chosen.iter().any(|other| evidence.contains(&catalog[other.slot].id));
        }
        // A model that cannot read the probe takes its matches for copies of each other.
        let own = catalog.vectors.get(slot.index()).filter(|_| probe.vector.is_some());
        let Some(own) = own else { return false };
        let closeness = |other: &Candidate| {
            self.embedder.closeness(catalog.vectors.cosine(other.slot.index(), &own))
        };
        let has_help = catalog[slot].class != crate::catalog::Class::Ordinary;
        !has_help
            && chosen.iter().filter(|other| closeness(other) >= COPY_CLOSENESS).count()
                >= COPIES_SHOWN
    }

    fn present(
        &mut self,
        probe: &Probe,
        matters: &Matters,
        candidate: &Candidate,
    ) -> Result<Recalled, StoreError> {
        let mut recalled = self.catalog.recalled(self.store, candidate.slot, candidate.score())?;
        if recalled.kind == Kind::Event && probe.mode == Mode::Question {
            let provenance = &self.catalog.open(self.store, candidate.slot)?.state.provenance;
            let latest =
                provenance.latest(probe.filter.unwrap_or(&Filter::default())).map(Part::headline);
            recalled.latest = latest.filter(|&latest| latest != &*recalled.text).map(str::to_owned);
        } else if recalled.kind == Kind::Fact {
            recalled.outdated_by = self.outdated_by(probe, matters, candidate.slot);
        }
        if probe.explain {
            let weights = self.sources.weights(probe.source, probe.mode);
            let weighed = candidate
                .signals
                .named()
                .zip(weights.named())
                .map(|((name, value), (_, weight))| (name, value, weight));
            let parts = weighed
                .chain([("link", candidate.lift, 1.0)])
                .filter(|(_, value, weight)| value * weight != 0.0);
            recalled.explain = parts
                .map(|(name, value, weight)| ScorePart { signal: name.into(), value, weight })
                .collect();
        }
        Ok(recalled)
    }
}
