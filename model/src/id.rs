//! Ids.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Name;

/// A hash of several strings that is the same in every build, so it may be stored.
pub fn stable_hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    parts
        .into_iter()
        .fold(0, |seed, part| xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed))
}

/// The id of a memory, written `m42`. Ids rise with time and are never reused. `m0` is no memory's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, pattern = "^m[0-9]+$")]
pub struct MemoryId(pub u64);

impl fmt::Display for MemoryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "m{}", self.0)
    }
}

/// A text that is not a [`MemoryId`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a memory id; those look like \"m42\"")]
pub struct BadId(String);

impl FromStr for MemoryId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        text.strip_prefix('m')
            .filter(|digits| *digits == "0" || !digits.starts_with(['+', '0']))
            .and_then(|digits| digits.parse().ok())
            .map(Self)
            .ok_or_else(|| BadId(crate::clip(text, 64).to_owned()))
    }
}

impl Serialize for MemoryId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            use compact_str::{CompactString, ToCompactString};
            let mut text = CompactString::const_new("m");
            text.push_str(&self.0.to_compact_string());
            serializer.serialize_str(&text)
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for MemoryId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Name::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            u64::deserialize(deserializer).map(Self)
        }
    }
}

/// Names an earlier input or a memory.
///
/// Without a source it means the newest input with that id, else the memory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// Where the input came from.
    pub source: Option<Name>,
    /// The id of the input or memory.
    pub id: Name,
}

impl From<&str> for Reference {
    fn from(id: &str) -> Self {
        Self { source: None, id: id.into() }
    }
}

impl From<MemoryId> for Reference {
    fn from(id: MemoryId) -> Self {
        id.to_string().as_str().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memory_id_has_one_spelling() {
        assert_eq!("m42".parse(), Ok(MemoryId(42)));
        assert_eq!(
            MemoryId::default().to_string().parse(),
            Ok(MemoryId::default()),
            "it is stored so"
        );
        for other in ["42", "m", "m042", "m+42", "M42", "m-1"] {
            assert!(other.parse::<MemoryId>().is_err(), "{other}");
        }
        let refusal = "x".repeat(1000).parse::<MemoryId>().unwrap_err().to_string();
        assert!(refusal.starts_with(&format!("{:?} is not a memory id", "x".repeat(64))));
    }

    #[test]
    fn the_stored_hash_sees_where_parts_end() {
        assert_ne!(stable_hash(["ab", "c"]), stable_hash(["a", "bc"]));
        assert_eq!(stable_hash([""]), 0x2d06_8005_38d3_94c2);
    }
}
