//! Embeddings, quantised to one byte a dimension.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

/// A unit vector: each component is `scale` times the stored byte.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Vector {
    /// What one step of a code is worth.
    pub scale: f32,
    /// One for each dimension.
    #[serde(deserialize_with = "read_codes")]
    pub codes: Arc<[i8]>,
}

/// In the stored format a list of codes is a run of bytes, which is far faster to read as one.
fn read_codes<'de, D: Deserializer<'de>>(codes: D) -> Result<Arc<[i8]>, D::Error> {
    if codes.is_human_readable() {
        return Arc::deserialize(codes);
    }
    Ok(<&[u8]>::deserialize(codes)?.iter().map(|byte| byte.cast_signed()).collect())
}

impl Vector {
    /// The vector of unit length in this direction.
    pub fn quantise(values: &[f32]) -> Self {
        let largest = values.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs()));
        let codes: Arc<[i8]> = values.iter().map(|v| (v / largest * 127.0).round() as i8).collect();
        Self { scale: (dot(&codes, &codes).max(1) as f32).sqrt().recip(), codes }
    }

    /// The direction between several vectors, if there are any.
    pub fn mean(weighted: impl IntoIterator<Item = (f32, Self)>) -> Option<Self> {
        let mut sum = Vec::new();
        for (weight, vector) in weighted {
            sum.resize(vector.codes.len(), 0.0);
            sum.iter_mut().zip(vector.values()).for_each(|(total, value)| *total += weight * value);
        }
        (!sum.is_empty()).then(|| Self::quantise(&sum))
    }

    /// One for each dimension.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.codes.iter().map(|&code| f32::from(code) * self.scale)
    }

    /// The cosine of the angle to another vector of the same model.
    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.codes, &other.codes) as f32 * self.scale * other.scale
    }
}

/// The dot product, with the widest instructions that this processor has.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantising_keeps_the_angle() {
        let (a, b) = (Vector::quantise(&[3.0, 4.0, 0.0]), Vector::quantise(&[0.0, 0.5, 0.0]));
        assert!((a.cosine(&a) - 1.0).abs() < 1e-6);
        assert!((a.cosine(&b) - 0.8).abs() < 0.005);
    }
}
