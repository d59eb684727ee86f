//! A memory as people see it, and the story of how it came to be so.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Attrs, Excerpt, Media, MemoryId, Name, Precedent, Proposal, Severity, Sparkline, Standing,
    Timestamp,
};

/// What sort of thing a memory holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Something that happened, perhaps many times.
    #[default]
    Event,
    /// Something that is, or was, so.
    Fact,
    /// A note on a fix whose event is not held.
    Fix,
    /// Things that happened together, and how they ended.
    Episode,
    /// A group of old memories that are alike.
    Summary,
}

impl Kind {
    /// Every kind, in the order of their discriminants.
    #[doc(hidden)]
    pub const ALL: [Self; 5] = [Self::Event, Self::Fact, Self::Fix, Self::Episode, Self::Summary];

    /// Its name in JSON, rules and metrics.
    pub fn as_str(self) -> &'static str {
        ["event", "fact", "fix", "episode", "summary"][self as usize]
    }

    /// Whether deja wrote it from other memories.
    #[doc(hidden)]
    pub fn is_derived(self) -> bool {
        matches!(self, Self::Episode | Self::Summary)
    }
}

/// Whether storing a memory turned out to be worth it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evaluation {
    /// Nothing is known yet.
    #[default]
    Pending,
    /// It helped.
    Rewarded,
    /// It misled.
    Penalised,
    /// Nothing was heard in time. Later credit still counts.
    Expired,
}

/// A note on what fixed something.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fix {
    /// What it is called in `/v1/memories/{id}/fixes/{fix}`. It changes with the text.
    #[schema(value_type = String)]
    pub id: Name,
    /// The note.
    #[schema(value_type = String)]
    pub text: Arc<str>,
    /// When it was last recorded.
    pub time: Timestamp,
    /// The words of the event that it was recorded on.
    #[schema(value_type = String)]
    pub recorded_on: Arc<str>,
    /// How often it helped again.
    pub helped: u16,
    /// How often it did not hold.
    pub failed: u16,
}

/// The inputs of a memory that came from one source, about one subject.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SeenOn {
    /// Their source.
    #[schema(value_type = String)]
    pub source: Name,
    /// Their subject.
    #[schema(value_type = String)]
    pub subject: Name,
    /// How many there were.
    pub count: u64,
    /// When the latest came.
    pub last: Timestamp,
    /// Its words; empty if they are no longer kept.
    pub text: String,
    /// Whether it has been declared over since.
    pub resolved: bool,
}

/// How one memory bears on another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LinkKind {
    /// The other helped with this one.
    Helped,
    /// The other misled on this one.
    Misled,
    /// The other tends to follow this one.
    #[default]
    Followed,
    /// This fact replaced the other.
    Supersedes,
    /// This one is part of that episode or summary.
    PartOf,
    /// The other is evidence for this episode or summary.
    Evidence,
}

/// A link to another memory.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LinkView {
    /// How it bears on this one.
    pub kind: LinkKind,
    /// The other memory.
    pub memory: MemoryId,
    /// From 0 to 1; it grows with use and decays with time.
    pub weight: f32,
}

/// Something that happened to a memory.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// Feedback said that it helped.
    Helped,
    /// Feedback said that it misled.
    Misled,
    /// An input relied on it.
    Used,
    /// It came back after a quiet spell.
    Returned,
    /// It was the fix for something that then resolved.
    Resolved,
    /// A note was recorded for it.
    Noted,
    /// Its evaluation expired in silence.
    Expired,
    /// An input worded differently joined it.
    Joined,
    /// That memory was merged into it.
    Absorbed(MemoryId),
    /// It was merged into that memory.
    MergedInto(MemoryId),
    /// That fact replaced it.
    SupersededBy(MemoryId),
    /// It was cut down to its gist to save space.
    Faded,
    /// It was pinned.
    Pinned,
    /// Its pin was taken off.
    Unpinned,
    /// It was dropped to hold `memory.max_items`.
    DroppedForItems,
    /// It was dropped to hold `memory.max_bytes`.
    DroppedForBytes,
    /// Someone deleted it.
    Deleted,
    /// A person vouched for it.
    Approved,
    /// A person archived it.
    Archived,
    /// A person changed its text.
    Edited,
    /// A person made one of its examples that memory.
    Split(MemoryId),
    /// It was a draft that no one reviewed in time. Only stores of format 1 record this.
    DraftExpired,
    /// It is a current fact again.
    Restored,
    /// It happened again soon after its fix was recorded.
    Relapsed,
    /// A verdict on it was withdrawn or replaced.
    Withdrawn,
    /// The inputs of one of its sources or subjects were forgotten.
    PartlyDeleted,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Helped => "feedback said that it helped",
            Self::Misled => "feedback said that it misled",
            Self::Used => "an input relied on it",
            Self::Returned => "it came back after a quiet spell",
            Self::Resolved => "it was the fix for something that then resolved",
            Self::Noted => "a fix was recorded",
            Self::Expired => "its evaluation expired with no feedback",
            Self::Joined => "an input that differs only in wording or variable parts joined it",
            Self::Absorbed(id) => return write!(f, "the near-duplicate {id} was merged into it"),
            Self::MergedInto(id) => return write!(f, "it was merged into its near-duplicate {id}"),
            Self::SupersededBy(id) => return write!(f, "the later fact {id} superseded it"),
            Self::Faded => "it was cut down to its gist, to hold memory.max_bytes",
            Self::Pinned => "it was pinned",
            Self::Unpinned => "it was unpinned",
            Self::DroppedForItems => "it was forgotten, to hold memory.max_items",
            Self::DroppedForBytes => "it was forgotten, to hold memory.max_bytes",
            Self::Deleted => "it was deleted on request",
            Self::Approved => "a person vouched for it",
            Self::Archived => "it was archived",
            Self::Edited => "its text was edited",
            Self::Split(id) => return write!(f, "an example was split off as {id}"),
            Self::DraftExpired => "it was a draft that no one reviewed in time",
            Self::Restored => "it became a current fact again",
            Self::Relapsed => "its fix did not hold",
            Self::Withdrawn => "a verdict on it was taken back",
            Self::PartlyDeleted => "some of its inputs were deleted on request",
        })
    }
}

/// One line of a memory's history.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    /// When.
    pub time: Timestamp,
    /// What.
    pub change: Change,
    /// Its strength afterwards.
    pub strength: f32,
}

/// Everything that is held about a memory.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MemoryView {
    /// Its id.
    pub id: MemoryId,
    /// What sort of memory it is.
    pub kind: Kind,
    /// Sent with a ruling, it has that refused if the memory is no longer as it was shown.
    pub revision: String,
    /// The first input's title.
    pub title: String,
    /// The first input's text, or its title when it had no text.
    pub text: String,
    /// Where it first came from.
    #[schema(value_type = String)]
    pub source: Name,
    /// What it was first about.
    #[schema(value_type = String)]
    pub subject: Name,
    /// Whose memory it is.
    #[schema(value_type = String)]
    pub scope: Name,
    /// The first input's further values.
    pub attrs: Attrs,
    /// How bad it said it was.
    pub severity: Severity,
    /// How many inputs it stands for.
    pub count: u64,
    /// When it was first seen.
    pub first: Timestamp,
    /// When it was last seen.
    pub last: Timestamp,
    /// The ids of its latest inputs, the newest first.
    #[schema(value_type = Vec<String>)]
    pub events: Vec<Name>,
    /// Its sources and subjects, the latest first.
    pub seen_on: Vec<SeenOn>,
    /// Whether it has been declared over on all of them.
    pub resolved: bool,
    /// Other wordings that joined it.
    pub examples: Vec<String>,
    /// Those of them that can be split off. The others differ only in variable parts.
    pub splittable: Vec<String>,
    /// The notes recorded for it, the most helpful first.
    pub fixes: Vec<Fix>,
    /// Its images and files, the newest first.
    pub media: Vec<Media>,
    /// From 0 to 1; it decays with time and grows with useful use.
    pub strength: f32,
    /// Whether storing it paid off.
    pub evaluation: Evaluation,
    /// How often it helped.
    pub helped: u16,
    /// How often it misled.
    pub misled: u16,
    /// Whether it is exempt from forgetting.
    pub pinned: bool,
    /// Whether only its gist is left.
    pub gist: bool,
    /// Until when its repeats are suppressed.
    pub muted_until: Option<Timestamp>,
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
    /// How far it can be relied on.
    pub standing: Standing,
    /// The agent that wrote it.
    #[schema(value_type = Option<String>)]
    pub author: Option<Name>,
    /// For a draft, the fact that it would replace, or the event that it is a note on.
    pub concerns: Option<MemoryId>,
    /// An agent's wish that it be forgotten.
    pub proposal: Option<Proposal>,
    /// The name of its pin.
    #[schema(value_type = Option<String>)]
    pub pin_name: Option<Name>,
    /// How its inputs are spread over time.
    pub sparkline: Sparkline,
    /// What helped with it, or else what it was most like when it came.
    pub precedent: Option<Precedent>,
    /// Its links to other memories.
    pub links: Vec<LinkView>,
}

/// Why a memory is kept.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Retention {
    /// What shields it from forgetting, if anything does.
    pub protection: Option<String>,
    /// The share of memories that would be forgotten before it, from a sample.
    pub rank: f32,
    /// The terms of its log rate of future use.
    pub parts: Vec<crate::ScorePart>,
}

/// The answer to `deja why`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Why {
    /// The memory that the reference names, or named.
    pub id: MemoryId,
    /// The memory, unless it is gone.
    pub memory: Option<MemoryView>,
    /// Why it is kept, unless it is gone.
    pub retention: Option<Retention>,
    /// What happened to it lately, the oldest first.
    pub history: Vec<Trace>,
}
