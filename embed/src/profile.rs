//! What is measured of a model once, when it is loaded, so that any model can take its place.

use crate::{EmbedError, Session, Vector, Vocabulary};

/// Sentences with nothing in common. Some models put even those at a cosine of 0.7.
const UNRELATED: [&str; 3] =
    ["The kettle is boiling.", "Invoice 7 is overdue.", "A comet has a tail."];
/// What these have in common is the direction in which the model puts a change, in any words.
const CHANGES: [&str; 8] = [
    "That has changed.",
    "It was replaced by a new one.",
    "They moved.",
    "They switched.",
    "They stopped.",
    "It is no longer so.",
    "They started recently.",
    "It is different now.",
];

pub(crate) struct Profile {
    pub(crate) dimensions: usize,
    /// The cosine that means nothing in common, where the model's is clearly above zero.
    pub(crate) floor: f32,
    pub(crate) change: Vector,
    pub(crate) vocabulary: Vocabulary,
}

impl Profile {
    pub(crate) fn of(session: &mut impl Session) -> Result<Self, EmbedError> {
        let [a, b, c] = UNRELATED.map(|text| session.embed(text));
        let [a, b, c] = [a?, b?, c?];
        let changes: Vec<_> =
            CHANGES.iter().map(|text| Ok((1.0, session.embed(text)?))).collect::<Result<_, _>>()?;
        Ok(Self {
            dimensions: a.codes.len(),
            floor: ((a.cosine(&b) + b.cosine(&c) + a.cosine(&c)) / 3.0 - 0.1).clamp(0.0, 0.9),
            change: Vector::mean(changes).unwrap_or_default(),
            vocabulary: session.vocabulary(),
        })
    }
}
