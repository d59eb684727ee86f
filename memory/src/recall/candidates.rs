//! Finds the memories that a probe might want, and measures each.

use deja_model::Standing;
use foldhash::HashMap;

use super::{Candidate, Mode, Probe, Recall, Signal, Signals};
use crate::catalog::{Class, Entry, Slot, attribute_bits};
use crate::index::{Term, WordMatch, is_unspaced};
use crate::seen::name_hash;
use crate::{Mechanism, StoreError};
use deja_embed::Vector;

/// Candidates from each of the two indexes, beyond the number asked for.
const DEPTH: usize = 100;
/// Candidates beyond those asked for that an exact vector might move up among them.
const RUNNERS_UP: usize = 100;
/// Age counts for so much that the latest memories are searched on their own as well.
const RECENT_ROWS: usize = 1024;
/// The best matches whose neighbouring turns become candidates too.
const CONVERSATION_SEEDS: usize = 20;
/// Until both have a vector, the words in common stand in for it: all of them, for this cosine.
const MEANING_OF_WORDS: f32 = 0.85;
/// How the title counts beside BM25 in a search for precedents by words alone.
const TITLE_SHARE: f32 = 0.3;
/// A text that has this share of another's words is a variant of it, and this many are looked at.
const VARIANT_SHARE: f32 = 0.5;
const VARIANTS: usize = 5;
/// The length, in terms, of an ordinary turn of conversation.
const USUAL_TURN: f32 = 16.0;

fn meaning_of_words(share: f32) -> f32 {
    MEANING_OF_WORDS * share.min(1.0).sqrt()
}

fn title_share(matched: WordMatch, entry: &Entry) -> f32 {
    (matched.title_rarity / entry.title_rarity.max(0.5)).min(1.0)
}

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
            entry.has_origin(source, subject)
                && entry.attrs & attrs == attrs
                && since.is_none_or(|since| entry.last >= since)
                && until.is_none_or(|until| entry.first <= until)
        }
    }
}

/// What is among a probe's best few matches by words.
pub(crate) struct Closest {
    pub(crate) has_variant: bool,
    /// Whether one has a fix, has helped, or is a fact.
    pub(crate) has_help: bool,
}

/// What measuring needs besides the probe, worked out once for all candidates.
pub(crate) struct Scoring {
    best_bm25: f32,
    /// The summed rarity of those of the probe's terms that a full match would have.
    findable_rarity: f32,
    /// How well the best match by words fits: its share of that, or the probe's share of its title.
    best_word_fit: f32,
    /// The closest later passage of each long text that has a close one.
    passages: HashMap<Slot, f32>,
    /// The stored vectors of the best candidates whose rows are compressed.
    exact: HashMap<Slot, Vector>,
    context: Vec<(f32, Vector)>,
    weights: Signals,
}

impl Recall<'_> {
    fn aliases(&self, probe: &Probe) -> Vec<(Term, f32)> {
        match self.settings.has(Mechanism::Lexicon) {
            true => self.lexicon.expand(probe.scope, probe.sought()),
            false => Vec::new(),
        }
    }

    fn search_words(&mut self, probe: &Probe) {
        let (aliases, effort) = (self.aliases(probe), self.settings.effort());
        self.catalog.words.search(probe.scope, probe.sought(), &aliases, effort, self.matches);
    }

    /// Does the part of a recall that needs no vector, while the embedder is making that.
    pub(crate) fn search_ahead(&mut self, probe: &Probe) {
        self.search_words(probe);
        self.catalog.words.find_leaders(self.matches, (DEPTH + probe.limit) * 3 / 2);
    }

    /// Whether some memory shares so many of the probe's words that it might be alike.
    pub(super) fn may_find_alike_words(&mut self, probe: &Probe) -> bool {
        let (words, aliases) = (&self.catalog.words, self.aliases(probe));
        let share = words.largest_share(probe.scope, probe.sought(), &aliases, self.matches);
        meaning_of_words(share) >= super::ALIKE_WITH_WORDS
    }

    pub(crate) fn closest_by_words(&mut self, probe: &Probe) -> Closest {
        self.search_words(probe);
        let (catalog, matches, admits) = (&*self.catalog, &*self.matches, probe.admission());
        let best = catalog.words.best(matches, VARIANTS, |row| admits(&catalog[Slot(row)]));
        let is_variant = |slot| {
            catalog.words.matched(matches, slot).rarity >= VARIANT_SHARE * matches.query_rarity
        };
        Closest {
            has_variant: best.iter().any(|&(_, slot)| is_variant(slot)),
            has_help: best.iter().any(|&(_, slot)| catalog[slot].class != Class::Ordinary),
        }
    }

    /// Every plausible memory for the probe, and `also`, the best first.
    pub(crate) fn gather(
        &mut self,
        probe: &Probe,
        also: &[Slot],
    ) -> Result<(Vec<Candidate>, Scoring), StoreError> {
        self.search_words(probe);
        let effort = self.settings.effort();
        let (catalog, depth) = (&self.catalog, DEPTH + probe.limit);
        let admits = probe.admission();
        let admit = |row: u32| admits(&catalog[Slot(row)]);
        // The many old values of one matter must not fill the list, so then the rest are sought too.
        let is_outdated = |row: u32| catalog[Slot(row)].is_outdated;
        let admit_latest = |row: u32| admit(row) && !is_outdated(row);

        let mut by_words = catalog.words.best(self.matches, depth, admit);
        if by_words.iter().filter(|(_, slot)| is_outdated(slot.0)).count() > depth / 2 {
            by_words.extend(catalog.words.best(self.matches, depth, admit_latest));
        }
        let members = catalog.scopes.get(&probe.scope).map_or(&[][..], |scope| &scope.members);
        let recent =
            members.len().checked_sub(RECENT_ROWS).filter(|_| probe.mode == Mode::Precedent);
        let recent = recent.map(|start| &members[start..]);
        if let Some(&[first, ..]) = recent.filter(|_| probe.vector.is_none()) {
            let first = catalog[Slot(first)].id;
            let is_recent = |row: u32| catalog[Slot(row)].id >= first && admit(row);
            // With fewer matches than that, the list has them all.
            if by_words.len() >= depth {
                by_words.extend(catalog.words.best(self.matches, DEPTH / 3, is_recent));
            }
        }
        let mut slots: Vec<Slot> =
            by_words.iter().map(|&(_, slot)| slot).chain(also.iter().copied()).collect();
        let mut passages = HashMap::default();
        if let (Some(scope), Some(vector)) = (catalog.scopes.get(&probe.scope), &probe.vector) {
            let mut nearest = catalog.vectors.nearest(&scope.members, vector, depth, effort, admit);
            if nearest.iter().filter(|&&(_, row)| is_outdated(row)).count() > depth / 2 {
                let members = &scope.members;
                nearest.extend(catalog.vectors.nearest(
                    members,
                    vector,
                    depth,
                    effort,
                    admit_latest,
                ));
            }
            if let Some(recent) = recent {
                nearest.extend(catalog.vectors.nearest(recent, vector, DEPTH / 3, effort, admit));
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
        let vector_of = |id| catalog.vectors.get(catalog.slot(id)?.index());
        // Without spaces, about half the pairs of characters straddle two words, and match nothing.
        let is_unspaced_question = probe.mode == Mode::Question
            && probe.vector.is_none()
            && probe.text.contains(is_unspaced);
        let findable = if is_unspaced_question { 0.5 } else { 1.0 };
        let findable_rarity = (findable * self.matches.query_rarity).max(f32::MIN_POSITIVE);
        let best = by_words.iter().max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let share_of = |&(_, slot): &(f32, Slot)| {
            let matched = catalog.words.matched(self.matches, slot);
            (matched.rarity / findable_rarity).max(title_share(matched, &catalog[slot]))
        };
        let mut scoring = Scoring {
            findable_rarity,
            best_word_fit: best.map_or(0.0, share_of),
            best_bm25: by_words.iter().fold(f32::MIN_POSITIVE, |best, &(bm25, _)| best.max(bm25)),
            passages,
            exact: HashMap::default(),
            context: cues.filter_map(|cue| Some((cue.weight, vector_of(cue.memory)?))).collect(),
            weights: self.sources.weights(probe.source, probe.mode),
        };
        slots.sort_unstable();
        slots.dedup();
        let mut candidates: Vec<_> =
            slots.iter().map(|&slot| self.measure(probe, &scoring, slot)).collect();
        self.sort(&mut candidates);
        self.measure_exactly(probe, &mut scoring, &mut candidates)?;
        if probe.mode == Mode::Question && self.settings.has(Mechanism::Neighbours) {
            self.add_conversation(probe, &scoring, &mut candidates);
        }
        self.sort(&mut candidates);
        Ok((candidates, scoring))
    }

    /// Measures the best candidates again on their stored vectors, where RAM has only a likeness.
    fn measure_exactly(
        &self,
        probe: &Probe,
        scoring: &mut Scoring,
        candidates: &mut [Candidate],
    ) -> Result<(), StoreError> {
        let best = candidates.iter_mut().take(probe.limit + RUNNERS_UP);
        for candidate in
            best.filter(|candidate| self.catalog.vectors.is_coarse(candidate.slot.index()))
        {
            let stored = self.catalog.vector(self.store, candidate.slot)?;
            scoring.exact.extend(stored.map(|stored| (candidate.slot, stored)));
            *candidate = self.measure(probe, scoring, candidate.slot);
        }
        Ok(())
    }

    /// Of equal scores, the later memory comes first.
    pub(super) fn sort(&self, candidates: &mut [Candidate]) {
        let id = |candidate: &Candidate| self.catalog[candidate.slot].id;
        candidates
            .sort_unstable_by(|a, b| b.total.total_cmp(&a.total).then_with(|| id(b).cmp(&id(a))));
    }

    /// Between a memory and `other`, by the best vector that is at hand.
    fn cosine(&self, scoring: &Scoring, slot: Slot, other: &Vector) -> f32 {
        match scoring.exact.get(&slot) {
            Some(exact) => exact.cosine(other),
            None => self.catalog.vectors.cosine(slot.index(), other),
        }
    }

    fn meaning(&self, vector: Option<&Vector>, scoring: &Scoring, slot: Slot) -> f32 {
        let cosine = vector.map_or(0.0, |vector| self.cosine(scoring, slot, vector));
        let lead = self.embedder.closeness(cosine);
        // In a text that is on the subject anyway, one of its many passages is closer by chance.
        let discounted =
            |&cosine: &f32| self.embedder.closeness(cosine) - 0.03 - 0.2 * lead.max(0.0);
        lead.max(scoring.passages.get(&slot).map_or(f32::MIN, discounted))
    }

    pub(super) fn measure(&self, probe: &Probe, scoring: &Scoring, slot: Slot) -> Candidate {
        let (catalog, entry) = (&self.catalog, &self.catalog[slot]);
        let words = catalog.words.matched(self.matches, slot);
        let distance = self.ledger.distance(entry.active, probe.before);
        let months = probe.time.since(entry.last).as_secs_f32() / (30.0 * 86_400.0);
        let shared_attrs = (entry.attrs & probe.attrs).count_ones() as f32;
        let context = scoring
            .context
            .iter()
            .map(|(weight, cue)| weight * self.embedder.closeness(self.cosine(scoring, slot, cue)));

        let mut signals = Signals::default();
        let word_share = words.rarity / scoring.findable_rarity;
        signals[Signal::Words] = (words.bm25 / scoring.best_bm25).min(1.0);
        signals[Signal::Title] = title_share(words, entry);
        let is_report_by_words =
            probe.vector.is_none() && probe.mode == Mode::Precedent && entry.title_rarity > 0.0;
        signals[Signal::Meaning] = match &probe.vector {
            Some(vector) if catalog.vectors.has(slot.index()) => {
                self.meaning(Some(vector), scoring, slot)
            }
            // The share alone would favour long texts, so it only sets the scale.
            None if is_report_by_words => {
                let fit = (1.0 - TITLE_SHARE) * signals[Signal::Words]
                    + TITLE_SHARE * signals[Signal::Title];
                meaning_of_words(scoring.best_word_fit) * fit
            }
            _ => meaning_of_words(word_share),
        };
        signals[Signal::Topic] =
            f32::from(entry.title_rarity > 0.0) * (signals[Signal::Meaning] - 0.5).max(0.0);
        if probe.vector.is_some() && catalog.vectors.has(slot.index()) {
            signals[Signal::Commonness] =
                self.centre.commonness(|centre| self.cosine(scoring, slot, centre));
        }
        signals[Signal::Distance] = (distance / 20.0).ln_1p();
        signals[Signal::Age] = months.ln_1p();
        signals[Signal::Attributes] =
            shared_attrs / (entry.attrs | probe.attrs).count_ones().max(1) as f32;
        signals[Signal::Subject] = f32::from(probe.subject == Some(entry.subject));
        signals[Signal::Length] = (catalog.words.length(slot) as f32 / USUAL_TURN).ln().max(0.0);
        signals[Signal::Context] = context.fold(0.0, f32::max);
        signals[Signal::Derived] = f32::from(entry.is_derived);
        if self.settings.has(Mechanism::Strength) {
            signals[Signal::Record] = entry.record();
        }
        let total = signals.weigh(&scoring.weights);
        Candidate { slot, signals, word_share, is_report_by_words, lift: 0.0, total }
    }

    /// An answer often shares no word with the question, while the turns around it do.
    fn add_conversation(&self, probe: &Probe, scoring: &Scoring, candidates: &mut Vec<Candidate>) {
        let catalog = &self.catalog;
        let around = |slot: Slot| {
            let [before, after] = [0, 1].map(|side| catalog.neighbour(slot, side));
            let further = |next: Option<Slot>, side| catalog.neighbour(next?, side);
            [before, further(before, 0), after, further(after, 1)]
        };
        let fit_with = |slot: Slot, words: f32| {
            (self.meaning(probe.vector.as_ref(), scoring, slot) + 0.7 * words - 0.25).max(0.0)
        };
        let fit = |slot: Slot| {
            let bm25 = catalog.words.matched(self.matches, slot).bm25;
            fit_with(slot, (bm25 / scoring.best_bm25).min(1.0))
        };
        let fits = candidates.iter().map(|each| fit_with(each.slot, each.signals[Signal::Words]));
        let best_fit = fits.fold(0.5, f32::max);
        self.sort(candidates);
        let seeds = candidates.iter().take(CONVERSATION_SEEDS).flat_map(|seed| around(seed.slot));
        let admits = probe.admission();
        for slot in seeds.flatten().filter(|&slot| admits(&catalog[slot])).collect::<Vec<_>>() {
            if candidates.iter().all(|candidate| candidate.slot != slot) {
                candidates.push(self.measure(probe, scoring, slot));
            }
        }
        for Candidate { slot, signals, total, .. } in candidates {
            let (neighbours, speaker) = (around(*slot), catalog[*slot].speaker);
            let question = neighbours[0].filter(|&before| catalog[before].asks);
            signals[Signal::Neighbours] =
                neighbours.into_iter().flatten().map(fit).sum::<f32>() / best_fit;
            signals[Signal::Answers] = question.map_or(0.0, fit) / best_fit;
            // Lines that are tagged alike are no conversation. In one, people take turns.
            let is_other = |turn: &Slot| ![0, speaker].contains(&catalog[*turn].speaker);
            if speaker != 0 && neighbours.iter().flatten().any(is_other) {
                let is_named = probe.bag.counts.iter().any(|&(term, _)| term as u32 == speaker);
                signals[Signal::Speaker] = f32::from(is_named);
                signals[Signal::Substance] =
                    (catalog.words.length(*slot) as f32 / USUAL_TURN).ln().min(1.0);
            }
            *total = signals.weigh(&scoring.weights);
        }
    }
}
