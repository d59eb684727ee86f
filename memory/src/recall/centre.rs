//! The average of recent vectors. A memory close to it is near everything and says little.

use serde::{Deserialize, Serialize};

use deja_embed::Vector;

/// About how many of the latest memories it averages over.
const SPAN: f32 = 1000.0;
/// It is published and stored only every so many memories, so a small store has none.
const PUBLISH_EVERY: u32 = 128;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Centre {
    mean: Vec<f32>,
    count: u32,
    direction: Option<Vector>,
    length: f32,
}

impl Centre {
    /// Takes in a new memory's vector, and says whether the published centre moved.
    pub(crate) fn add(&mut self, vector: &Vector) -> bool {
        self.mean.resize(vector.codes.len(), 0.0);
        self.count = self.count.wrapping_add(1);
        let step = 1.0 / (self.count as f32).clamp(1.0, SPAN);
        self.mean
            .iter_mut()
            .zip(vector.values())
            .for_each(|(mean, value)| *mean += step * (value - *mean));
        let is_due = self.count.is_multiple_of(PUBLISH_EVERY);
        if is_due {
            self.direction = Some(Vector::quantise(&self.mean));
            self.length = self.mean.iter().map(|value| value * value).sum::<f32>().sqrt();
        }
        is_due
    }

    /// How much closer to the centre a memory is than the average one.
    pub(super) fn commonness(&self, cosine_with: impl FnOnce(&Vector) -> f32) -> f32 {
        // Being unlike everything is no worth, so only part of the distance below average counts.
        let beyond_average = |centre| (self.length * (cosine_with(centre) - self.length)).max(-0.1);
        self.direction.as_ref().map_or(0.0, beyond_average)
    }
}
