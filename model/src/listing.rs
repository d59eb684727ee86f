//! Memories in lists.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Change, Decision, Kind, MemoryId, Name, Proposal, Reason, Severity, Standing, Timestamp,
};

/// A memory as one row of a list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Card {
    /// Its id.
    pub id: MemoryId,
    /// What sort of memory it is.
    pub kind: Kind,
    /// Its latest input's title, else the start of that one's text.
    #[schema(value_type = String)]
    pub text: Arc<str>,
    /// The same without a log line's header.
    pub message: String,
    /// Where that input came from.
    #[schema(value_type = String)]
    pub source: Name,
    /// What that input was about.
    #[schema(value_type = String)]
    pub subject: Name,
    /// Whose memory it is.
    #[schema(value_type = String)]
    pub scope: Name,
    /// How bad it said it was.
    pub severity: Severity,
    /// How many inputs it stands for.
    pub count: u64,
    /// When it was first seen.
    pub first: Timestamp,
    /// When it was last seen.
    pub last: Timestamp,
    /// The id of its latest input, for feedback to name.
    #[schema(value_type = Option<String>)]
    pub event: Option<Name>,
    /// How many sources and subjects it is known to have been seen on.
    pub places: usize,
    /// Up to four of its subjects, the latest first.
    #[schema(value_type = Vec<String>)]
    pub subjects: Vec<Name>,
    /// What last made one of its repeats news.
    pub reason: Option<Reason>,
    /// When that was.
    pub reason_time: Option<Timestamp>,
    /// Until when its repeats are suppressed.
    pub muted_until: Option<Timestamp>,
    /// Sent with a ruling, it has that refused if the memory is no longer as it was shown.
    pub revision: String,
    /// Whether it has been declared over on all of them.
    pub resolved: bool,
    /// How its inputs are spread over time.
    pub sparkline: Sparkline,
    /// The most helpful of its notes that fits its latest input.
    #[schema(value_type = Option<String>)]
    pub fix: Option<Arc<str>>,
    /// What helped with it, or else what it was most like when it came.
    pub precedent: Option<Precedent>,
    /// How far it can be relied on.
    pub standing: Standing,
    /// The agent that wrote it.
    #[schema(value_type = Option<String>)]
    pub author: Option<Name>,
    /// An agent's wish that it be forgotten.
    pub proposal: Option<Proposal>,
    /// Whether it is exempt from forgetting.
    pub pinned: bool,
    /// The name of its pin.
    #[schema(value_type = Option<String>)]
    pub pin_name: Option<Name>,
    /// The fact that replaced it.
    pub superseded_by: Option<MemoryId>,
    /// The later fact that may have changed it.
    pub outdated_by: Option<MemoryId>,
    /// The facts that it replaced for certain.
    pub replaced: Vec<Excerpt>,
    /// The earlier facts that it may have changed.
    pub outdates: Vec<Excerpt>,
    /// The matter that it settles.
    #[schema(value_type = Option<String>)]
    pub key: Option<Name>,
    /// Whether it is a standing rule, which every context of its scope includes.
    pub always: bool,
}

/// A memory that another one refers to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Excerpt {
    /// Its id.
    pub memory: MemoryId,
    /// The start of what it says.
    #[schema(value_type = String)]
    pub text: Arc<str>,
}

/// A memory that is gone. Nothing of its text is left.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gone {
    /// Its id.
    pub memory: MemoryId,
    /// What sort of memory it was, if that is known.
    pub kind: Option<Kind>,
    /// Its source, if that is still known.
    #[schema(value_type = Option<String>)]
    pub source: Option<Name>,
    /// When it went.
    pub time: Timestamp,
    /// Why it did.
    pub change: Change,
    /// The same in words.
    pub why: String,
}

/// A scope that holds memories.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ScopeView {
    /// Its name; empty for the shared scope.
    #[schema(value_type = String)]
    pub scope: Name,
    /// How many it holds.
    pub memories: usize,
}

/// Counts in equal spans of time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Sparkline {
    /// When the first span starts.
    pub start: Timestamp,
    /// The length of each.
    pub seconds: u64,
    /// Up to 24, the oldest first.
    pub counts: Vec<u32>,
}

/// An earlier memory that bears on a later one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Precedent {
    /// Its id.
    pub memory: MemoryId,
    /// Its title, else the start of its text without a log's header.
    #[schema(value_type = String)]
    pub text: Arc<str>,
    /// When it was last seen.
    pub time: Timestamp,
    /// Its most helpful note on a fix.
    #[schema(value_type = Option<String>)]
    pub fix: Option<Arc<str>>,
    /// How far it can be relied on.
    pub standing: Standing,
    /// Whether feedback has said that it helped.
    pub helped: bool,
    /// Whether it is what fixed this same problem. If not, it is only a similar event.
    pub is_known_fix: bool,
}

/// One page of a list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page {
    /// The memories on it.
    pub memories: Vec<Card>,
    /// What to give as `after` for the next page, unless this is the last.
    pub next: Option<String>,
}

/// A decision in the live stream, with what it was about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Told {
    /// The decision.
    #[serde(flatten)]
    pub decision: Decision,
    /// The input's title, else the start of its text.
    pub headline: String,
    /// Where it came from.
    #[schema(value_type = String)]
    pub source: Name,
    /// Whose memory it is in.
    #[schema(value_type = String)]
    pub scope: Name,
}
