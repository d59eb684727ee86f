//! Whose word a memory is, and what a person makes of it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Name;

/// How far a memory can be relied on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// It is held as its sender gave it.
    #[default]
    Recorded,
    /// An agent or a model wrote it, and no person has reviewed it.
    Draft,
    /// A person has approved it.
    Approved,
    /// It is kept for the record, and never recalled.
    Archived,
}

impl Standing {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        ["recorded", "draft", "approved", "archived"][self as usize]
    }
}

/// An agent's wish that a memory be forgotten.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Proposal {
    /// The agent.
    #[schema(value_type = String)]
    pub by: Name,
    /// Why.
    pub reason: String,
}

/// What a person decides about a memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ruling {
    /// It is true. A draft then replaces the facts that its `key` or `replaces` named.
    Approve,
    /// The draft is wrong, and is deleted.
    Reject,
    /// It is out of date.
    Archive,
    /// It is deleted, as an agent has proposed.
    Forget,
    /// It stays, whatever an agent has proposed.
    Keep,
    /// The later fact that seemed to change it did, and so replaces it.
    Confirm,
    /// It still holds, whatever replaced it or seemed to.
    Restore,
}
