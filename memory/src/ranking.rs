//! The signals that rank a memory, and the weights that feedback teaches.

/// Whether a recall answers a question or looks for precedents of an event. They reward different
/// things: age says much about a precedent and nothing about an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Precedent,
    Question,
}

/// Learned weights are stored in this order. A new signal goes last, and removing one takes a migration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The cosine of the vectors.
    Meaning,
    /// How far that is above a half, for a titled memory: its vector says more than a remark's.
    Topic,
    /// BM25, as a share of the best.
    Words,
    /// How much of the memory's title the input has.
    Title,
    /// How close the memory is to the average one. Such a memory is near everything.
    Commonness,
    /// The log of how many memories were stored since it was last active.
    Distance,
    /// The log of its age in months.
    Age,
    /// The share of attributes in common.
    Attributes,
    Subject,
    /// The log of its length.
    Length,
    /// The log of how often it helped, less that of how often it misled.
    Record,
    /// How close it is to what working memory holds.
    Context,
    /// Whether the input names its speaker.
    Speaker,
    /// The log of a turn's length against the usual. Short turns are small talk.
    Substance,
    /// How well the turns around it match.
    Neighbours,
    /// How well the question just before it matches.
    Answers,
    /// Whether deja wrote it from other memories, which say it better.
    Derived,
}

struct Prior {
    name: &'static str,
    /// For a precedent, and for a question.
    weights: [f32; 2],
    /// How far one lesson moves the weight. A signal with a narrow range needs a large weight.
    step: f32,
}

/// Weights are log odds. The priors are rounded from softmax fits on duplicate tickets and on
/// questions about conversations; feedback takes each source on from there.
/// There is one for each [`Signal`], in its order.
const PRIORS: &[Prior] = &[
    Prior { name: "meaning", weights: [12.5, 6.0], step: 0.2 },
    Prior { name: "topic", weights: [0.0, 12.0], step: 0.08 },
    Prior { name: "words", weights: [3.8, 4.2], step: 0.024 },
    Prior { name: "title", weights: [1.3, 1.3], step: 0.02 },
    Prior { name: "commonness", weights: [-9.0, -2.0], step: 0.2 },
    Prior { name: "distance", weights: [-0.4, -0.02], step: 0.0012 },
    Prior { name: "age", weights: [-0.7, 0.0], step: 0.002 },
    Prior { name: "attributes", weights: [1.6, 1.6], step: 0.02 },
    Prior { name: "subject", weights: [0.2, 1.0], step: 0.012 },
    Prior { name: "length", weights: [-0.25, 0.0], step: 0.002 },
    Prior { name: "record", weights: [0.8, 0.4], step: 0.012 },
    Prior { name: "context", weights: [0.4, 1.5], step: 0.02 },
    Prior { name: "speaker", weights: [0.0, 2.2], step: 0.008 },
    Prior { name: "substance", weights: [0.0, 1.6], step: 0.008 },
    Prior { name: "neighbours", weights: [0.0, 1.3], step: 0.008 },
    Prior { name: "answers", weights: [0.0, 2.0], step: 0.008 },
    Prior { name: "derived", weights: [-2.0, -2.0], step: 0.012 },
];
const SIGNALS: usize = PRIORS.len();
/// A weight stays within this many steps of its prior, whatever flood of feedback comes.
const MAX_STEPS: f32 = 150.0;

/// A value for each signal: what was measured of a memory, or what each measure weighs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Signals([f32; SIGNALS]);

impl std::ops::Index<Signal> for Signals {
    type Output = f32;

    fn index(&self, signal: Signal) -> &f32 {
        &self.0[signal as usize]
    }
}

impl std::ops::IndexMut<Signal> for Signals {
    fn index_mut(&mut self, signal: Signal) -> &mut f32 {
        &mut self.0[signal as usize]
    }
}

impl Signals {
    pub(crate) fn prior(mode: Mode) -> Self {
        Self(std::array::from_fn(|index| PRIORS[index].weights[mode as usize]))
    }

    /// Signals that are newer than `stored` keep their values.
    pub(crate) fn starting_with(mut self, stored: &[f32]) -> Self {
        self.0.iter_mut().zip(stored).for_each(|(value, stored)| *value = *stored);
        self
    }

    pub(crate) fn to_vec(self) -> Vec<f32> {
        self.0.to_vec()
    }

    pub(crate) fn weigh(&self, weights: &Self) -> f32 {
        self.0.iter().zip(weights.0).map(|(value, weight)| value * weight).sum()
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, f32)> {
        PRIORS.iter().map(|prior| prior.name).zip(self.0)
    }

    /// One step of softmax regression: towards `chosen` if it `helped`, away from it if not.
    pub(crate) fn learn(&mut self, mode: Mode, candidates: &[Self], chosen: &Self, helped: bool) {
        let best = candidates.iter().map(|signals| signals.weigh(self)).fold(f32::MIN, f32::max);
        let odds: Vec<f32> =
            candidates.iter().map(|signals| (signals.weigh(self) - best).exp()).collect();
        let total: f32 = odds.iter().sum();
        // Misleading teaches only as much as the memory was believed in.
        let pull = if helped { 1.0 } else { -(chosen.weigh(self) - best).exp() / total };
        for (index, prior) in PRIORS.iter().enumerate() {
            let expected: f32 =
                candidates.iter().zip(&odds).map(|(s, odds)| s.0[index] * odds / total).sum();
            let (centre, reach) = (prior.weights[mode as usize], MAX_STEPS * prior.step);
            let moved = self.0[index] + prior.step * pull * (chosen.0[index] - expected);
            self.0[index] = moved.clamp(centre - reach, centre + reach);
        }
        // Whatever it is told, matching better never counts against a memory.
        for signal in [Signal::Meaning, Signal::Words] {
            self[signal] = self[signal].max(1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feedback_moves_a_weight_and_a_flood_cannot_move_it_far() {
        let (mut same_subject, mut closer) = (Signals::default(), Signals::default());
        same_subject[Signal::Subject] = 1.0;
        closer[Signal::Meaning] = 0.2;
        let mut weights = Signals::prior(Mode::Precedent);
        assert!(closer.weigh(&weights) > same_subject.weigh(&weights));
        for _ in 0..100_000 {
            weights.learn(Mode::Precedent, &[same_subject, closer], &same_subject, true);
        }
        assert!(closer.weigh(&weights) < same_subject.weigh(&weights));
        assert!(weights[Signal::Subject] <= 2.0 && weights[Signal::Meaning] >= 1.0);
    }
}
