//! Finds the memories that a probe might want, and measures each.

use deja_model::Standing;
use foldhash::HashMap;

use super::{Candidate, Effort, Mode, Probe, Signal, Signals};
use crate::catalog::{Entry, Slot, attribute_bits};
use crate::embedder::Vector;
use crate::seen::name_hash;
use crate::{Mechanism, Memory};

/// Candidates from each of the two indexes, beyond the number asked for.
const DEPTH: usize = 100;
/// Age counts for so much that the latest memories are searched on their own as well.
const RECENT_ROWS: usize = 1024;
/// The best matches whose neighbouring turns become candidates too.
const CONVERSATION_SEEDS: usize = 20;
/// Until both have a vector, the words in common stand in for it: all of them, for this cosine.
const MEANING_OF_WORDS: f32 = 0.85;
/// The length, in terms, of an ordinary turn of conversation.
const USUAL_TURN: f32 = 16.0;

impl Probe<'_> {
    /// What can be told from RAM. Attributes and a fact's end are checked again on the record.
    pub(super) fn admission(&self) -> impl Fn(&Entry) -> bool {
        let matches = self.filtering();
        move |entry| {
            entry.is_held()
                && entry.id < self.before
                && entry.standing != Standing::Archived
                && entry.scope == self.scope
                && (!entry.is_superseded || self.as_of.is_some())
                && matches(entry)
        }
    }

    /// The filter's part of that.
    pub(crate) fn filtering(&self) -> impl Fn(&Entry) -> bool + use<> {
        let filter = self.filter.cloned().unwrap_or_default();
        let (source, subject) =
            (filter.source.as_deref().map(name_hash), filter.subject.as_deref().map(name_hash));
        let attrs = attribute_bits(filter.attrs.iter().map(|(key, value)| (key.as_str(), value)));
        let (since, until) = (filter.since, [filter.until, self.as_of].into_iter().flatten().min());
        move |entry| {
            source.is_none_or(|source| entry.source == source)
                && subject.is_none_or(|subject| entry.subject == subject)
                && entry.attrs & attrs == attrs
                && since.is_none_or(|since| entry.last >= since)
                && until.is_none_or(|until| entry.first <= until)
        }
    }
}

/// What measuring needs besides the probe, worked out once for all candidates.
pub(super) struct Yardstick {
    best_bm25: f32,
    /// The closest later passage of each long text that has a close one.
    passages: HashMap<Slot, f32>,
    context: Vec<(f32, Slot)>,
    weights: Signals,
}

impl Memory {
    /// Every plausible memory for the probe, and `also`, the best first.
    pub(crate) fn candidates(&mut self, probe: &Probe, also: &[Slot]) -> Vec<Candidate> {
        self.gather(probe, also).0
    }

    pub(super) fn gather(&mut self, probe: &Probe, also: &[Slot]) -> (Vec<Candidate>, Yardstick) {
        let aliases = match self.settings.has(Mechanism::Lexicon) {
            true => self.lexicon.expand(probe.scope, &probe.bag),
            false => Vec::new(),
        };
        let effort = if self.settings.has(Mechanism::Shortcuts) {
            Effort::Bounded
        } else {
            Effort::Exhaustive
        };
        self.catalog.words.search(probe.scope, &probe.bag, &aliases, effort, &mut self.matches);
        let (catalog, depth) = (&self.catalog, DEPTH + probe.limit);
        let admits = probe.admission();
        let admit = |row: u32| admits(&catalog[Slot(row)]);

        let by_words = catalog.words.best(&self.matches, depth, admit);
        let mut slots: Vec<Slot> =
            by_words.iter().map(|&(_, slot)| slot).chain(also.iter().copied()).collect();
        let mut passages = HashMap::default();
        if let (Some(scope), Some(vector)) = (catalog.scopes.get(&probe.scope), &probe.vector) {
            let mut nearest = catalog.vectors.nearest(&scope.members, vector, depth, effort, admit);
            if let Some(start) = scope
                .members
                .len()
                .checked_sub(RECENT_ROWS)
                .filter(|_| probe.mode == Mode::Precedent)
            {
                nearest.extend(catalog.vectors.nearest(
                    &scope.members[start..],
                    vector,
                    DEPTH / 3,
                    effort,
                    admit,
                ));
            }
            slots.extend(nearest.iter().map(|&(_, row)| Slot(row)));
            let owner = |row| catalog.passage_owner(row).filter(|slot| admit(slot.0));
            for (cosine, row) in
                catalog
                    .passages
                    .nearest(&scope.passages, vector, depth, effort, |row| owner(row).is_some())
            {
                if let Some(best) = owner(row).map(|slot| passages.entry(slot).or_insert(cosine)) {
                    *best = cosine.max(*best);
                }
            }
            slots.extend(passages.keys());
        }

        let cues = probe.context.iter().filter(|_| self.settings.has(Mechanism::Context));
        let yardstick = Yardstick {
            best_bm25: by_words.iter().fold(f32::MIN_POSITIVE, |best, &(bm25, _)| best.max(bm25)),
            passages,
            context: cues.filter_map(|cue| Some((cue.weight, catalog.slot(cue.memory)?))).collect(),
            weights: self.sources.weights(probe.source, probe.mode),
        };
        slots.sort_unstable();
        slots.dedup();
        let mut candidates: Vec<_> =
            slots.iter().map(|&slot| self.measure(probe, &yardstick, slot)).collect();
        if probe.mode == Mode::Question && self.settings.has(Mechanism::Neighbours) {
            self.add_conversation(probe, &yardstick, &mut candidates);
        }
        self.sort(&mut candidates);
        (candidates, yardstick)
    }

    /// Of equal scores, the later memory comes first.
    pub(super) fn sort(&self, candidates: &mut [Candidate]) {
        let id = |candidate: &Candidate| self.catalog[candidate.slot].id;
        candidates
            .sort_unstable_by(|a, b| b.total.total_cmp(&a.total).then_with(|| id(b).cmp(&id(a))));
    }

    fn meaning(&self, vector: Option<&Vector>, yardstick: &Yardstick, slot: Slot) -> f32 {
        let lead = vector.map_or(0.0, |vector| self.catalog.vectors.cosine(slot.index(), vector));
        let lead = self.embedder.closeness(lead);
        // In a text that is on the subject anyway, one of its many passages is closer by chance.
        let discounted =
            |&cosine: &f32| self.embedder.closeness(cosine) - 0.03 - 0.2 * lead.max(0.0);
        lead.max(yardstick.passages.get(&slot).map_or(f32::MIN, discounted))
    }

    pub(super) fn measure(&self, probe: &Probe, yardstick: &Yardstick, slot: Slot) -> Candidate {
        let (catalog, entry) = (&self.catalog, &self.catalog[slot]);
        let words = catalog.words.matched(&self.matches, slot);
        let distance = self.distance(entry.active, probe.before);
        let months = probe.time.since(entry.last).as_secs_f32() / (30.0 * 86_400.0);
        let shared_attrs = (entry.attrs & probe.attrs).count_ones() as f32;
        let context = yardstick.context.iter().map(|&(weight, cue)| {
            weight
                * self.embedder.closeness(catalog.vectors.cosine_between(slot.index(), cue.index()))
        });

        let mut signals = Signals::default();
        let word_share = words.rarity / self.matches.query_rarity.max(f32::MIN_POSITIVE);
        signals[Signal::Meaning] = match probe.vector.is_some() && catalog.vectors.has(slot.index())
        {
            true => self.meaning(probe.vector.as_ref(), yardstick, slot),
            false => MEANING_OF_WORDS * word_share.min(1.0).sqrt(),
        };
        signals[Signal::Topic] =
            f32::from(entry.title_rarity > 0.0) * (signals[Signal::Meaning] - 0.5).max(0.0);
        signals[Signal::Words] = (words.bm25 / yardstick.best_bm25).min(1.0);
        signals[Signal::Title] = (words.title_rarity / entry.title_rarity.max(0.5)).min(1.0);
        signals[Signal::Commonness] = self.centre.commonness(&catalog.vectors, slot);
        signals[Signal::Distance] = (distance / 20.0).ln_1p();
        signals[Signal::Age] = months.ln_1p();
        signals[Signal::Attributes] =
            shared_attrs / (entry.attrs | probe.attrs).count_ones().max(1) as f32;
        signals[Signal::Subject] = f32::from(probe.subject == Some(entry.subject));
        signals[Signal::Length] = (catalog.words.length(slot) as f32 / USUAL_TURN).ln().max(0.0);
        signals[Signal::Context] = context.fold(0.0, f32::max);
        signals[Signal::Derived] = f32::from(entry.is_derived);
        if self.settings.has(Mechanism::Strength) {
            signals[Signal::Strength] = entry.strength.at(self.moment());
            signals[Signal::Record] = entry.record();
        }
        Candidate { slot, signals, word_share, lift: 0.0, total: signals.weigh(&yardstick.weights) }
    }

    /// An answer often shares no word with the question, while the turns around it do.
    fn add_conversation(
        &self,
        probe: &Probe,
        yardstick: &Yardstick,
        candidates: &mut Vec<Candidate>,
    ) {
        let catalog = &self.catalog;
        let around = |slot: Slot| {
            let [before, after] = [0, 1].map(|side| catalog.neighbour(slot, side));
            let further = |next: Option<Slot>, side| catalog.neighbour(next?, side);
            [before, further(before, 0), after, further(after, 1)]
        };
        let fit = |slot: Slot| {
            let words = catalog.words.matched(&self.matches, slot).bm25 / yardstick.best_bm25;
            (self.meaning(probe.vector.as_ref(), yardstick, slot) + 0.7 * words.min(1.0) - 0.25)
                .max(0.0)
        };
        let best_fit = candidates.iter().map(|candidate| fit(candidate.slot)).fold(0.5, f32::max);

        self.sort(candidates);
        let seeds = candidates.iter().take(CONVERSATION_SEEDS).flat_map(|seed| around(seed.slot));
        let admits = probe.admission();
        for slot in seeds.flatten().filter(|&slot| admits(&catalog[slot])).collect::<Vec<_>>() {
            if candidates.iter().all(|candidate| candidate.slot != slot) {
                candidates.push(self.measure(probe, yardstick, slot));
            }
        }
        for Candidate { slot, signals, total, .. } in candidates {
            let (neighbours, speaker) = (around(*slot), catalog[*slot].speaker);
            let question = neighbours[0].filter(|&before| catalog[before].asks);
            signals[Signal::Neighbours] =
                neighbours.into_iter().flatten().map(fit).sum::<f32>() / best_fit;
            signals[Signal::Answers] = question.map_or(0.0, fit) / best_fit;
            if speaker != 0 {
                let is_named = probe.bag.counts.iter().any(|&(term, _)| term as u32 == speaker);
                signals[Signal::Speaker] = f32::from(is_named);
                signals[Signal::Substance] =
                    (catalog.words.length(*slot) as f32 / USUAL_TURN).ln().min(1.0);
            }
            *total = signals.weigh(&yardstick.weights);
        }
    }
}
