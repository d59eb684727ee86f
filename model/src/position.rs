//! How far a file or a broker's stream has been read.

use serde::{Deserialize, Serialize};

/// Names a file or stream whose position is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamId(pub u64);

impl StreamId {
    /// The id of the stream of this kind (`"file"`, `"nats"`, …) with this name.
    pub fn new(kind: &str, name: &str) -> Self {
        Self(crate::stable_hash([kind, name]))
    }
}

/// The place just after an input. It is stored in the same commit as that input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// How many records, bytes or messages come before it.
    pub offset: u64,
    /// Lets the source tell whether it is still the same stream: a hash or a time.
    pub mark: u64,
}
