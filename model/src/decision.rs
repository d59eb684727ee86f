//! What goes out: one decision for every event, fact and query.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::{Excerpt, IncidentId, Kind, Media, MemoryId, Name, Proposal, Standing, Timestamp};

/// What became of one input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// It was an event, fact or query.
    Decided(Decision),
    /// It was feedback.
    Accepted(Receipt),
    /// It changed nothing, for this reason.
    Refused(String),
}

/// The answer to an event, fact or query.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Decision {
    /// The input's id, given or assigned.
    #[schema(value_type = String)]
    pub id: Name,
    /// Whether it was seen before. None for a query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// The memory that it started or joined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryId>,
    /// How many inputs that memory stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// What the act phase chose.
    pub action: Action,
    /// What sets this repeat apart from the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// That reason in words, such as `31,250 ms; usually 20 to 90`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// What fixed this same problem before. Null when deja is not confident; absent when nothing
    /// that was recalled has a fix.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[schema(value_type = Option<KnownFix>)]
    pub fix: Option<Option<Box<KnownFix>>>,
    /// The recalled event that is most worth comparing with this new one. It may be another problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub similar: Option<MemoryId>,
    /// The incident that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incident: Option<IncidentId>,
    /// Whether a person is told because of it, or would be if notifications were set up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub notify: bool,
    /// The facts that it replaced for certain. They have left recall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<Excerpt>,
    /// The earlier facts that it may have changed. They stay in recall.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdates: Vec<Excerpt>,
    /// What it brought to mind, best first.
    pub recalled: Vec<Recalled>,
    /// What was set in motion, such as `notify slack` or `ask medic`; in a replay, what would have been.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<String>,
}

impl Decision {
    /// Takes in what the same query recalled in another scope, and keeps the best `limit`.
    #[doc(hidden)]
    pub fn merge_recalled(&mut self, more: Vec<Recalled>, limit: usize) {
        self.recalled.extend(more);
        // A stable sort keeps a later fact ahead of the one that it outdates, whose score it shares.
        self.recalled.sort_by(|a, b| b.score.total_cmp(&a.score));
        self.recalled.truncate(limit);
    }

    /// Takes out all that it quotes of what is held, for a sender who may not read.
    #[doc(hidden)]
    pub fn hide_memories(&mut self) {
        (self.recalled, self.replaced, self.outdates) = Default::default();
        (self.fix, self.evidence, self.similar) = Default::default();
    }

    /// What fixed this same problem before, if deja is confident that it is the same.
    pub fn known_fix(&self) -> Option<&KnownFix> {
        self.fix.as_ref()?.as_deref()
    }

    /// The text of the [known fix](Self::known_fix), if there is one.
    pub fn helps(&self) -> impl Iterator<Item = &str> {
        self.known_fix().map(|fix| &*fix.text).into_iter()
    }

    /// The memory that `similar` names.
    pub fn similar_event(&self) -> Option<&Recalled> {
        self.recalled.iter().find(|memory| Some(memory.memory) == self.similar)
    }
}

/// Tells a field that is null from one that is absent.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// What fixed a problem before.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct KnownFix {
    /// The note, or the words of the memory that helped.
    #[schema(value_type = String)]
    pub text: Arc<str>,
    /// The memory that holds it.
    pub memory: MemoryId,
    /// The id of the event that it was recorded on, if that is known.
    #[schema(value_type = Option<String>)]
    pub event: Option<Name>,
    /// That event's words.
    #[schema(value_type = String)]
    pub recorded_on: Arc<str>,
    /// The incident that it fixed, if that is why it is offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incident: Option<IncidentId>,
}

/// Whether an input was seen before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Nothing like it is remembered.
    New,
    /// New, and like something remembered.
    Related,
    /// It joined a memory.
    Repeat,
    /// It replaces a fact, or seems to speak of the same matter as one.
    Update,
}

impl Verdict {
    /// Every verdict, in the order of their discriminants.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::New, Self::Related, Self::Repeat, Self::Update];

    /// Its name in JSON, rules and metrics.
    pub fn as_str(self) -> &'static str {
        ["new", "related", "repeat", "update"][self as usize]
    }
}

/// How much attention an input deserves.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Count it and stay quiet.
    Suppress,
    /// Keep it, and tell no one.
    #[default]
    Note,
    /// Show it to a person.
    Surface,
    /// Show it to a person now.
    Escalate,
}

impl Action {
    /// Every action, in the order of their discriminants.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::Suppress, Self::Note, Self::Surface, Self::Escalate];

    /// Its name in JSON, rules and metrics.
    pub fn as_str(self) -> &'static str {
        ["suppress", "note", "surface", "escalate"][self as usize]
    }
}

/// What sets one repeat apart from the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It comes far faster than it usually does.
    Burst,
    /// It is back after a silence, a resolution or a finished repair.
    Returned,
    /// It was never seen on this subject, or with these labels.
    NewSubject,
    /// It was delivered before, and changed nothing.
    Redelivery,
    /// One of its readings is far outside its usual range.
    Unusual,
    /// One of its values had hardly varied, and is new.
    NewValue,
    /// It is back soon after its fix was recorded.
    Relapse,
}

impl Reason {
    /// Its name in JSON and rules.
    pub fn as_str(self) -> &'static str {
        ["burst", "returned", "new_subject", "redelivery", "unusual", "new_value", "relapse"]
            [self as usize]
    }
}

/// A memory that an input brought to mind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Recalled {
    /// Its id.
    pub memory: MemoryId,
    /// The ids of up to three inputs that it stands for, the newest first.
    #[schema(value_type = Vec<String>)]
    pub events: Vec<Name>,
    /// How well it fits, from 0 to 1.
    pub score: f32,
    /// Its title, else the start of its text; of a fact, both.
    #[schema(value_type = String)]
    pub text: Arc<str>,
    /// For a query, the words of its latest input, where they are others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<String>,
    /// The later fact that may have changed this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated_by: Option<MemoryId>,
    /// The facts that this one replaced for certain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<MemoryId>,
    /// An agent's wish that it be forgotten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposal: Option<Proposal>,
    /// Its scope, when the query named several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub scope: Option<Name>,
    /// The notes recorded for it, the most helpful first. They fixed it, and maybe nothing like it.
    #[schema(value_type = Vec<String>)]
    pub fixes: Vec<Arc<str>>,
    /// What sort of memory it is.
    pub kind: Kind,
    /// How far it can be relied on.
    pub standing: Standing,
    /// Where it first came from.
    #[schema(value_type = String)]
    pub source: Name,
    /// When it was last seen.
    pub time: Timestamp,
    /// Its images and files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// What made the score, when a query asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub explain: Vec<ScorePart>,
}

impl Recalled {
    /// Whether it fits well enough to be shown to a person as a precedent.
    pub fn is_close(&self) -> bool {
        const PRECEDENT_SCORE: f32 = 0.6;
        self.score >= PRECEDENT_SCORE && !self.kind.is_derived()
    }
}

/// One signal's share of a score.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScorePart {
    /// The signal's name.
    #[schema(value_type = String)]
    pub signal: Name,
    /// What it measured.
    pub value: f32,
    /// What that is multiplied by.
    pub weight: f32,
}

/// What feedback changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// The memories that were rewarded or penalised.
    pub credited: usize,
    /// The earlier verdicts that were withdrawn or replaced.
    #[serde(default)]
    pub withdrawn: usize,
    /// The references to something already forgotten.
    pub forgotten: usize,
    /// The references that named nothing known.
    #[schema(value_type = Vec<String>)]
    pub unknown: Vec<Name>,
    /// The memory that holds the note.
    pub note: Option<MemoryId>,
}
