//! Finds the earlier incidents that are most like one, among those that a person gave a verdict on.
//!
//! An incident's signature is the kinds of error that it had, and the words of its alerts. A feature
//! weighs more the fewer fixes it points to, and the more surely it comes back when its fix does.

use std::collections::BTreeMap;

use deja_model::IncidentId;

use super::record::Record;
use super::sign::hash;

/// An alert names a symptom, and the errors say more about the cause.
const ALERT_SHARE: f32 = 0.25;
/// The least similarity at which two incidents are the same problem.
const SAME: f32 = 0.8;
/// The least at which an earlier one is listed as a candidate.
const LISTED: f32 = 0.25;
/// A tie with another fix is no answer.
const MARGIN: f32 = 0.005;
const MAX_CANDIDATES: usize = 3;
/// A feature's chance of coming back with its fix, before any fix has come twice.
const PRIOR_RETURN: f32 = 0.5;

type Feature = u64;

fn errors_of(record: &Record) -> Vec<Feature> {
    // With its codes and peers a line is a second feature, so that another port counts as half the same.
    let features = record
        .errors()
        .flat_map(|kind| [kind.memory.0, kind.memory.0 ^ u64::from(kind.problem) << u32::BITS]);
    let mut features = Vec::from_iter(features);
    features.sort_unstable();
    features.dedup();
    features
}

fn alerts_of(record: &Record) -> Vec<Feature> {
    record.alert_words.iter().map(|&word| word.into()).collect()
}

struct Precedent {
    id: IncidentId,
    /// A hash of its fix, and whether that helped.
    label: (u32, bool),
    has_alerts: bool,
}

/// One kind of feature, over all precedents.
struct Index {
    /// Each feature's weight, and the precedents that have it.
    postings: BTreeMap<Feature, (f32, Vec<usize>)>,
    unseen_weight: f32,
    totals: Vec<f32>,
}

impl Index {
    fn of(precedents: &[Precedent], features: impl Iterator<Item = Vec<Feature>>) -> Self {
        let mut incidents_of = BTreeMap::<_, f32>::new();
        precedents.iter().for_each(|it| *incidents_of.entry(it.label).or_default() += 1.0);
        let mut postings = BTreeMap::<Feature, (f32, Vec<usize>)>::new();
        for (index, features) in features.enumerate() {
            features.into_iter().for_each(|it| postings.entry(it).or_default().1.push(index));
        }
        let weigh = |fixes: usize, returns: f32, chances: f32| {
            let rarity = ((incidents_of.len() + 1) as f32 / fixes as f32).ln();
            rarity * ((returns + PRIOR_RETURN) / (chances + 1.0)).powi(2)
        };
        let mut totals = vec![0.0; precedents.len()];
        for (weight, holders) in postings.values_mut() {
            let mut having = BTreeMap::<_, f32>::new();
            holders.iter().for_each(|&it| *having.entry(precedents[it].label).or_default() += 1.0);
            // Of the other incidents with the same fix, what share had this feature too?
            let repeated =
                || having.iter().map(|(fix, &k)| (k, incidents_of[fix])).filter(|it| it.1 > 1.0);
            let returns = repeated().map(|(k, all)| k * (k - 1.0) / (all - 1.0)).sum();
            *weight = weigh(having.len(), returns, repeated().map(|(k, _)| k).sum());
            holders.iter().for_each(|&it| totals[it] += *weight);
        }
        Self { unseen_weight: weigh(1, 0.0, 0.0), postings, totals }
    }

    /// The weighted cosine with each precedent.
    fn cosines(&self, features: &[Feature]) -> Vec<f32> {
        let mut shared = vec![0.0; self.totals.len()];
        let mut own_total = 0.0;
        for feature in features {
            let posting = self.postings.get(feature);
            own_total += posting.map_or(self.unseen_weight, |(weight, _)| *weight);
            posting
                .inspect(|(weight, holders)| holders.iter().for_each(|&it| shared[it] += weight));
        }
        let cosine = |(shared, total): (f32, &f32)| {
            shared / (own_total * total).sqrt().max(f32::MIN_POSITIVE)
        };
        shared.into_iter().zip(&self.totals).map(cosine).collect()
    }
}

/// Those of one scope. It is built afresh when a verdict changes, which is rare.
pub(super) struct Precedents {
    all: Vec<Precedent>,
    by_errors: Index,
    by_alerts: Index,
}

impl Precedents {
    pub(super) fn of<'a>(records: impl Iterator<Item = &'a Record>) -> Self {
        let precedent = |record: &'a Record| {
            let verdict = record.verdict.as_ref()?;
            let label = (hash(&verdict.fix.text), verdict.has_helped);
            Some((Precedent { id: record.id, label, has_alerts: record.is_alerted() }, record))
        };
        let (all, records): (Vec<_>, Vec<_>) = records.filter_map(precedent).unzip();
        Self {
            by_errors: Index::of(&all, records.iter().copied().map(errors_of)),
            by_alerts: Index::of(&all, records.iter().copied().map(alerts_of)),
            all,
        }
    }

    pub(super) fn has_fix(&self, text: &str) -> bool {
        self.all.iter().any(|it| it.label.0 == hash(text))
    }

    /// The closest precedent of each of the best fixes, and whether the first is the same problem.
    pub(super) fn closest_to(&self, record: &Record) -> (Vec<(IncidentId, f32)>, bool) {
        let errors = errors_of(record);
        let by_errors = self.by_errors.cosines(&errors);
        let by_alerts = self.by_alerts.cosines(&alerts_of(record));
        let score = |(index, precedent): (usize, &'_ Precedent)| {
            let share = match record.is_alerted() && precedent.has_alerts {
                _ if errors.is_empty() => 1.0,
                true => ALERT_SHARE,
                false => 0.0,
            };
            (
                (1.0 - share) * by_errors[index] + share * by_alerts[index],
                precedent.id,
                precedent.label,
            )
        };
        let mut ranked = Vec::from_iter(self.all.iter().enumerate().map(score));
        ranked.retain(|&(score, id, _)| score >= LISTED && id != record.id);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));

        // A fix stands or falls with its closest precedent, and never where it has just failed.
        let failed =
            record.verdict.as_ref().filter(|it| !it.has_helped).map(|it| hash(&it.fix.text));
        let mut judged = Vec::from_iter(failed);
        let mut best = Vec::new();
        for (score, id, (fix, has_helped)) in ranked {
            if !judged.contains(&fix) && best.len() < MAX_CANDIDATES {
                judged.push(fix);
                best.extend(has_helped.then_some((id, score)));
            }
        }
        let nth = |index: usize| best.get(index).map_or(0.0, |&(_, score)| score);
        // Alerts that look alike are often other problems, so their words alone vouch for no fix.
        let is_same = !errors.is_empty() && nth(0) >= SAME && nth(0) - nth(1) >= MARGIN;
        (best, is_same)
    }
}
