//! Trouble that belongs together, from its first sign to its end.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Card, KnownFix, MemoryId, Name, Severity, Sparkline, Timestamp};

/// The id of an incident, written `incident-42`. Ids rise with time and are never reused.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, pattern = "^incident-[0-9]+$")]
pub struct IncidentId(pub u64);

impl fmt::Display for IncidentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "incident-{}", self.0)
    }
}

impl FromStr for IncidentId {
    type Err = String;

    /// The number alone will do.
    fn from_str(text: &str) -> Result<Self, String> {
        text.strip_prefix("incident-").unwrap_or(text).parse().map(Self).map_err(|_| {
            format!(
                "{:?} is no incident's id; those look like \"incident-42\"",
                crate::clip(text, 64)
            )
        })
    }
}

impl From<IncidentId> for String {
    fn from(id: IncidentId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for IncidentId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Whether an incident is still going on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IncidentState {
    /// It is.
    #[default]
    Open,
    /// It has ended, and may yet reopen.
    Closed,
}

/// Why an incident closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// Someone recorded a fix.
    Fixed,
    /// Its alerts resolved.
    Resolved,
    /// Nothing more came of it.
    Quiet,
    /// What had fallen silent is back.
    Returned,
    /// Its errors went on for a day with nothing new, and now count as background.
    Background,
    /// A person closed it.
    Dismissed,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fixed => "a fix was recorded",
            Self::Resolved => "its alerts resolved",
            Self::Quiet => "it fell quiet",
            Self::Returned => "it is heard from again",
            Self::Background => "it goes on, and now counts as background",
            Self::Dismissed => "a person closed it",
        })
    }
}

/// What people are told of an incident.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IncidentUpdate {
    /// It has begun.
    Opened,
    /// It has a new kind of critical event or, some time after the last message, more trouble of any kind.
    Worse,
    /// A fix has been found that fits it, or the one that was offered no longer does.
    Fix,
    /// It had closed, and is back.
    Reopened,
    /// It has closed.
    Over,
}

impl IncidentUpdate {
    /// Its name in JSON and rules.
    pub fn as_str(self) -> &'static str {
        ["opened", "worse", "fix", "reopened", "over"][self as usize]
    }
}

/// An incident as it stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Incident {
    /// Its id.
    pub id: IncidentId,
    /// The likeliest first cause.
    pub title: String,
    /// Whether it is still going on.
    pub state: IncidentState,
    /// Whose memory it is in.
    #[schema(value_type = String)]
    pub scope: Name,
    /// Where its events came from, the first one first.
    #[schema(value_type = Vec<String>)]
    pub sources: Vec<Name>,
    /// What they were about.
    #[schema(value_type = Vec<String>)]
    pub subjects: Vec<Name>,
    /// That of its gravest event.
    pub severity: Severity,
    /// When it began.
    pub opened: Timestamp,
    /// When its latest event happened.
    pub last: Timestamp,
    /// When it closed.
    pub closed: Option<Timestamp>,
    /// Why it did.
    pub ending: Option<Ending>,
    /// How many events it has had.
    pub count: u64,
    /// How they are spread over time.
    pub sparkline: Sparkline,
    /// Until when no one is told of it.
    pub muted_until: Option<Timestamp>,
    /// How often it has reopened.
    pub relapses: u32,
    /// Whether its first event had been in an earlier incident.
    pub is_recurrence: bool,
    /// Whether it is about something that has stopped coming.
    pub is_silence: bool,
    /// The link that one of its alerts gave.
    pub runbook: Option<String>,
    /// Each kind of event in the order in which it first came, without the frames of traces.
    pub timeline: Vec<TimelineEntry>,
    /// What fixed this same problem before, if deja is confident that it is the same.
    pub fix: Option<KnownFix>,
    /// The earlier incidents with a fix that are most like it, the closest first.
    pub candidates: Vec<Candidate>,
    /// What someone recorded as its own fix.
    #[schema(value_type = Option<String>)]
    pub note: Option<Arc<str>>,
    /// A fix that was tried for it, and did not help.
    pub failed_fix: Option<KnownFix>,
}

impl Incident {
    /// The event that feedback on the incident is about: the one that its fix was found for.
    pub fn main_event(&self) -> Option<&TimelineEntry> {
        let is_main = |entry: &&TimelineEntry| entry.text == self.title;
        self.timeline.iter().find(is_main).or(self.timeline.first())
    }
}

/// One kind of event in an incident.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// When it first came.
    pub time: Timestamp,
    /// Its memory.
    pub memory: MemoryId,
    /// The id of that first event.
    #[schema(value_type = String)]
    pub event: Name,
    /// Where it came from.
    #[schema(value_type = String)]
    pub source: Name,
    /// What it was about.
    #[schema(value_type = String)]
    pub subject: Name,
    /// Its message without its header; of a trace, the exception.
    pub text: String,
    /// How bad it says it is.
    pub severity: Severity,
    /// How often it came.
    pub count: u64,
    /// How its reading or value was unusual.
    pub evidence: Option<String>,
}

/// An earlier incident whose fix may fit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Candidate {
    /// Its id.
    pub incident: IncidentId,
    /// Its title.
    pub title: String,
    /// When it began.
    pub opened: Timestamp,
    /// What fixed it.
    #[schema(value_type = String)]
    pub fix: Arc<str>,
    /// How alike the two are, from 0 to 1.
    pub score: f32,
    /// Messages that it had and this one has not.
    pub only_then: Vec<String>,
    /// Messages that this one has and it had not.
    pub only_now: Vec<String>,
}

/// A person's correction of an incident.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IncidentEdit {
    /// Ends it.
    Close,
    /// Moves all of this other incident into it.
    Merge(IncidentId),
    /// Makes the events of these memories an incident of their own.
    Split(Vec<MemoryId>),
    /// Tells no one of it until then.
    Mute(Timestamp),
}

/// The hand-over for a period.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Brief {
    /// The start of the period.
    pub since: Timestamp,
    /// What is still going on, other than silences.
    pub open: Vec<Incident>,
    /// Sources and regular lines that have stopped, and are not back.
    pub silent: Vec<Incident>,
    /// What happened for the first time, and is over.
    pub new: Vec<Incident>,
    /// What had happened before, and is over.
    pub back: Vec<Incident>,
    /// Those of all these for which no fix is known.
    pub without_fix: Vec<IncidentId>,
    /// New kinds of warning, which open no incident.
    pub warnings: Vec<Card>,
}
