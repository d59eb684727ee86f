//! Links from one memory to others. They strengthen with use, decay, and are pruned.

use deja_model::{LinkKind, MemoryId};
use serde::{Deserialize, Serialize};

use crate::clock::Age;

/// The links of one memory; the weakest gives way.
const MAX_LINKS: usize = 12;
/// A link weaker than this is pruned.
const MIN_WEIGHT: f32 = 0.05;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) kind: LinkKind,
    pub(crate) to: MemoryId,
    weight: f32,
    at: Age,
}

impl Link {
    /// Its weight when it was last strengthened.
    pub(crate) fn undecayed_weight(&self) -> f32 {
        self.weight
    }

    pub(crate) fn weight(&self, now: Age) -> f32 {
        // What a person said holds for years; what merely came next, for weeks.
        let half_life_days = match self.kind {
            LinkKind::Helped | LinkKind::Misled => 365.0,
            LinkKind::Followed | LinkKind::PartOf => 30.0,
            _ => return self.weight,
        };
        self.weight * (-now.since(self.at).as_secs_f32() / 86_400.0 / half_life_days).exp2()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Links(Vec<Link>);

impl Links {
    /// Makes the link, or closes `share` of its distance to full weight.
    pub(crate) fn strengthen(&mut self, kind: LinkKind, to: MemoryId, share: f32, now: Age) {
        let old = self.0.iter().position(|link| link.kind == kind && link.to == to);
        let before = old.map_or(0.0, |index| self.0.remove(index).weight(now));
        self.0.insert(0, Link { kind, to, weight: before + (1.0 - before) * share, at: now });
        self.0.retain(|link| link.weight(now) >= MIN_WEIGHT);
        self.0.sort_by(|a, b| b.weight(now).total_cmp(&a.weight(now)));
        self.0.truncate(MAX_LINKS);
    }

    pub(crate) fn remove(&mut self, kind: LinkKind, to: MemoryId) {
        self.0.retain(|link| link.kind != kind || link.to != to);
    }

    pub(crate) fn remove_all(&mut self, to: MemoryId) {
        self.0.retain(|link| link.to != to);
    }

    /// The links that have not decayed away, the strongest first.
    pub(crate) fn alive(&self, now: Age) -> impl Iterator<Item = &Link> {
        self.0.iter().filter(move |link| link.weight(now) >= MIN_WEIGHT)
    }

    pub(crate) fn targets(&self, kind: LinkKind) -> impl Iterator<Item = MemoryId> {
        self.0.iter().filter(move |link| link.kind == kind).map(|link| link.to)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_strengthen_with_use_decay_and_are_pruned() {
        let mut links = Links::default();
        links.strengthen(LinkKind::Followed, MemoryId(1), 0.2, Age::days(0));
        links.strengthen(LinkKind::Helped, MemoryId(2), 0.5, Age::days(0));
        links.strengthen(LinkKind::Helped, MemoryId(2), 0.5, Age::days(0));
        let weights =
            |day| links.alive(Age::days(day)).map(|l| l.weight(Age::days(day))).collect::<Vec<_>>();
        assert_eq!(weights(0), [0.75, 0.2]);
        assert_eq!(weights(365), [0.375]);
    }
}
