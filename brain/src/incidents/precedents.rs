//! Finds the earlier incidents that are most like one, among those that a person gave a verdict on.
//!
//! An incident's signature is the kinds of error that it had, and the words of its alerts. A feature
//! weighs more the fewer fixes it points to, and the more surely it comes back when its fix does.

use deja_model::IncidentId;
use foldhash::HashMap;
use smallvec::SmallVec;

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
        .flat_map(|kind| [kind.template, kind.template ^ u64::from(kind.problem) << u32::BITS]);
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
    postings: HashMap<Feature, (f32, SmallVec<[usize; 2]>)>,
    unseen_weight: f32,
    totals: Vec<f32>,
}

impl Index {
    /// The precedents must be in the order of their labels.
    fn of(precedents: &[Precedent], features: &[Vec<Feature>]) -> Self {
        let by_label = || precedents.chunk_by(|a, b| a.label == b.label);
        let with_same_label =
            Vec::from_iter(by_label().flat_map(|same| same.iter().map(|_| same.len() as f32)));
        let labels = by_label().count();
        let weigh = |fixes: usize, returns: f32, chances: f32| {
            let rarity = ((labels + 1) as f32 / fixes as f32).ln();
            rarity * ((returns + PRIOR_RETURN) / (chances + 1.0)).powi(2)
        };
        let mut postings = HashMap::<Feature, (f32, SmallVec<[usize; 2]>)>::default();
        for (index, features) in features.iter().enumerate() {
            features.iter().for_each(|&it| postings.entry(it).or_default().1.push(index));
        }
        for (weight, holders) in postings.values_mut() {
            let (mut fixes, mut returns, mut chances) = (0, 0.0, 0.0);
            for same in holders.chunk_by(|&a, &b| precedents[a].label == precedents[b].label) {
                let having = same.len() as f32;
                let all = with_same_label[same[0]];
                fixes += 1;
                // Of the other incidents with the same fix, what share had this feature too?
                if all > 1.0 {
                    returns += having * (having - 1.0) / (all - 1.0);
                    chances += having;
                }
            }
            *weight = weigh(fixes, returns, chances);
        }
        let total = |own: &Vec<Feature>| own.iter().map(|it| postings[it].0).sum();
        let totals = features.iter().map(total).collect();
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
        let mut judged = Vec::from_iter(records.filter_map(precedent));
        judged.sort_by_key(|(precedent, _)| precedent.label);
        let (all, records): (Vec<_>, Vec<_>) = judged.into_iter().unzip();
        let index = |features: fn(&Record) -> Vec<Feature>| {
            Index::of(&all, &Vec::from_iter(records.iter().copied().map(features)))
        };
        Self { by_errors: index(errors_of), by_alerts: index(alerts_of), all }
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
