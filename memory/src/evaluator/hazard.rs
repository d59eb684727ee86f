//! Predicts how often a memory will be used, so that the least promising can go first.
//!
//! Counting uses favours the old, which have had longer to collect them. So this is a proportional
//! hazards model: each use is compared with the memories, held or lately forgotten, that could have
//! been used at that same moment and were not.

use serde::{Deserialize, Serialize};

/// The name of each trait, its weight before any use is seen, and how far one lesson moves it.
const PRIORS: [(&str, f32, f32); 5] = [
    // The log of how many memories came since it was last active. Alone, this is LRU.
    ("distance", -1.0, 0.01),
    ("strength", 2.0, 0.05),
    ("record", 1.2, 0.02),
    ("derived", -1.5, 0.02),
    ("superseded", -1.0, 0.02),
];
/// A trait's weight stays within this factor of its prior, and keeps its sign.
const TRAIT_RANGE: f32 = 3.0;
/// How far one lesson moves the weights of a memory's meaning.
const MEANING_STEP: f32 = 0.5;
/// The share of those weights that each lesson forgets, so that interests can change.
const MEANING_DECAY: f32 = 0.004;
/// How far one lesson moves a source's worth, and how far from zero that can get.
pub(super) const SOURCE_STEP: f32 = 0.15;
pub(crate) const SOURCE_RANGE: f32 = 3.0;

pub(crate) type Traits = [f32; PRIORS.len()];

/// A memory as the model sees it.
pub(crate) struct Profile<'a> {
    pub(crate) traits: Traits,
    /// The signs of its vector, which is all that a ghost keeps.
    pub(crate) bits: &'a [u64],
    pub(crate) source: u32,
    pub(crate) source_worth: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Hazard {
    traits: Traits,
    meaning: Vec<f32>,
    pub(crate) uses: u64,
    pub(crate) regrets: u64,
    /// How often a used memory was rated above another, over the last hundred uses or so.
    pub(crate) calibration: f32,
}

fn signs(bits: &[u64]) -> impl Iterator<Item = f32> {
    let unit = (bits.len() as f32 * 64.0).sqrt().recip();
    bits.iter().flat_map(move |&word| {
        (0..64).map(move |bit| if word >> bit & 1 == 1 { unit } else { -unit })
    })
}

impl Hazard {
    pub(crate) fn new(dimensions: usize) -> Self {
        let meaning = vec![0.0; dimensions.next_multiple_of(64)];
        Self {
            traits: PRIORS.map(|(_, prior, _)| prior),
            meaning,
            uses: 0,
            regrets: 0,
            calibration: 0.5,
        }
    }

    /// The weights of one embedder's dimensions mean nothing to another.
    pub(crate) fn change_embedder(&mut self, dimensions: usize) {
        self.meaning = Self::new(dimensions).meaning;
    }

    pub(crate) fn weights(&self) -> impl Iterator<Item = (&'static str, f32)> {
        PRIORS.iter().map(|&(name, ..)| name).zip(self.traits)
    }

    /// The name, value and weight of each term of the log rate.
    pub(crate) fn terms(
        &self,
        profile: &Profile,
    ) -> impl Iterator<Item = (&'static str, f32, f32)> {
        let meaning =
            signs(profile.bits).zip(&self.meaning).map(|(sign, weight)| sign * weight).sum();
        let traits =
            self.weights().zip(profile.traits).map(|((name, weight), value)| (name, value, weight));
        traits.chain([("meaning", meaning, 1.0), ("source", profile.source_worth, 1.0)])
    }

    /// The log of the expected rate of use, but for a constant.
    pub(crate) fn log_rate(&self, profile: &Profile) -> f32 {
        self.terms(profile).map(|(_, value, weight)| value * weight).sum()
    }

    /// Each one's share of the next use.
    pub(super) fn shares(&self, profiles: &[Profile]) -> Vec<f32> {
        let rates: Vec<f32> = profiles.iter().map(|profile| self.log_rate(profile)).collect();
        let best = rates.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = rates.iter().map(|rate| (rate - best).exp()).sum();
        rates.iter().map(|rate| (rate - best).exp() / total).collect()
    }

    /// Learns that the first of `profiles` was used and the others were not.
    pub(super) fn learn_traits(&mut self, profiles: &[Profile], shares: &[f32], weight: f32) {
        for (index, (_, prior, step)) in PRIORS.into_iter().enumerate() {
            let expected: f32 =
                profiles.iter().zip(shares).map(|(p, share)| p.traits[index] * share).sum();
            let moved = self.traits[index] + weight * step * (profiles[0].traits[index] - expected);
            self.traits[index] = prior * (moved / prior).clamp(TRAIT_RANGE.recip(), TRAIT_RANGE);
        }
        let beaten = shares.iter().filter(|&&share| share < shares[0]).count();
        self.calibration +=
            0.01 * (beaten as f32 / (shares.len() - 1).max(1) as f32 - self.calibration);
        self.uses += 1;
    }

    /// The same for what they mean. A negative `weight` says that the first one misled.
    pub(super) fn learn_meaning(&mut self, profiles: &[Profile], shares: &[f32], weight: f32) {
        self.meaning.iter_mut().for_each(|meaning| *meaning *= 1.0 - MEANING_DECAY);
        for (index, (profile, share)) in profiles.iter().zip(shares).enumerate() {
            let step = weight * MEANING_STEP * (f32::from(index == 0) - share);
            self.meaning
                .iter_mut()
                .zip(signs(profile.bits))
                .for_each(|(meaning, sign)| *meaning += step * sign);
        }
    }
}
