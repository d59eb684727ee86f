//! What comes in: events, facts, queries and feedback.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Attachment, Attrs, MemoryId, Name, Reference, Timestamp, headline};

/// The limits past which an input is refused.
pub mod limits {
    /// The size of one input.
    pub const INPUT_BYTES: usize = 1 << 20;
    /// How deep its JSON may nest.
    pub const NESTING: usize = 32;
    /// The size of an id, source, subject, scope or type.
    pub const NAME_BYTES: usize = 512;
    /// The size of a feedback's note.
    pub const NOTE_BYTES: usize = 8 << 10;
    /// The references in `used`, `replaces`, `helped` or `misled`.
    pub const REFERENCES: usize = 100;
    /// The images and files of one input, and of one memory.
    pub const MEDIA: usize = 8;
    /// The size of a caption.
    pub const CAPTION_BYTES: usize = 1024;
    /// The memories that one query may ask for.
    pub const RECALLED: usize = 1000;
    /// The scopes that one query may search.
    pub const SCOPES: usize = 16;

    /// Whether a refusal is for the input's size, as "the input has 7 bytes…" is.
    pub fn is_about_size(refusal: &str) -> bool {
        refusal
            .strip_prefix("the input has ")
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }
}

/// The `type`s of the events that deja sends itself. No sender may use them.
pub mod labels {
    /// What came of an action.
    pub const RESULT: &str = "deja.result";
    /// A timer that has run out.
    pub const TIMER: &str = "deja.timer";
    /// One turn of a schedule.
    pub const SCHEDULE: &str = "deja.schedule";
    /// How a goal went.
    pub const EPISODE: &str = "deja.episode";
}

/// One thing that deja is told or asked.
///
/// Its serde form is deja's own, and is not the JSON that senders write.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Input {
    /// What it is for.
    pub intent: Intent,
    /// The sender's id. One is assigned when it is missing.
    pub id: Option<Name>,
    /// When it happened.
    pub time: Option<Timestamp>,
    /// Where it came from.
    pub source: Name,
    /// What it is about: a service, a host, a conversation.
    pub subject: Name,
    /// Whose memory it belongs to.
    pub scope: Name,
    /// The sender's own `type`.
    pub label: Name,
    /// A short form of what happened.
    pub title: String,
    /// What happened.
    pub text: String,
    /// Any further values.
    pub attrs: Attrs,
    /// For a fact, the matter that it settles. It replaces the fact with that key in its scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// For a fact, the facts that it replaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Reference>,
    /// For a fact, whether it is a standing rule, which every context of its scope includes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    /// What the sender relied on.
    pub used: Vec<Reference>,
    /// The earlier event that this one declares over.
    pub resolves: Option<Box<Reference>>,
    /// A further id, which it may share with others, by which a later event can resolve it.
    pub alias: Option<Name>,
    /// The images and files that come with it.
    pub media: Vec<Attachment>,
    /// The agent or model that wrote it, unless that is trusted. What it stores is then a draft.
    pub author: Option<Name>,
    /// The person or agent who sent it, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Name>,
    /// Whether it is a turn of a conversation, and so repeats nothing.
    pub is_turn: bool,
    /// The memory that led to it, which will link to it.
    pub cause: Option<MemoryId>,
    /// The most memories to recall for it; 10 when missing.
    pub limit: Option<usize>,
}

/// What an input is for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Intent {
    /// Something happened.
    #[default]
    Event,
    /// Something is so.
    Fact,
    /// Recall only.
    Query(Box<Query>),
    /// What helped, and what did not.
    Feedback(Box<Feedback>),
}

/// How a query narrows and reports its recall.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Query {
    /// What a recalled memory must satisfy.
    pub filter: Filter,
    /// Recall what was known and current at this time.
    pub as_of: Option<Timestamp>,
    /// Give the parts of each score.
    pub explain: bool,
    /// The scopes to search besides the input's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_scopes: Vec<Name>,
}

/// Conditions on a memory. Every one that is given applies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// It came from this source, at least once.
    #[schema(value_type = Option<String>)]
    pub source: Option<Name>,
    /// It was about this subject, at least once.
    #[schema(value_type = Option<String>)]
    pub subject: Option<Name>,
    /// It has these attributes, compared as text.
    pub attrs: BTreeMap<String, String>,
    /// It was last seen at or after this time.
    pub since: Option<Timestamp>,
    /// It was first seen at or before this time. A date stands for the end of that day.
    #[serde(deserialize_with = "crate::deserialize_until")]
    pub until: Option<Timestamp>,
}

/// A verdict from outside on what helped with an input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Feedback {
    /// The incident that `about` is meant as a part of, where its memory has been in several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incident: Option<crate::IncidentId>,
    /// The input that needed help.
    pub about: Option<Reference>,
    /// What helped with it.
    pub helped: Vec<Reference>,
    /// What led astray.
    pub misled: Vec<Reference>,
    /// What the sender takes back their verdict on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<Reference>,
    /// What fixed it, in words.
    pub note: Option<String>,
}

impl Input {
    /// Whether `deja learn` read it from a team's past, so that nothing is done about it.
    #[doc(hidden)]
    pub fn is_learned(&self) -> bool {
        self.attrs.0.get("learned") == Some(&serde_json::Value::Bool(true))
    }

    /// An event with this text.
    pub fn event(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A fact with this text.
    pub fn fact(text: impl Into<String>) -> Self {
        Self { intent: Intent::Fact, ..Self::event(text) }
    }

    /// A query with this text.
    pub fn query(text: impl Into<String>) -> Self {
        Self { intent: Intent::Query(Box::default()), ..Self::event(text) }
    }

    /// Feedback.
    pub fn feedback(feedback: Feedback) -> Self {
        Self { intent: Intent::Feedback(Box::new(feedback)), ..Self::default() }
    }

    /// The same input with this id.
    #[must_use]
    pub fn with_id(self, id: &str) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// The same input at this time.
    #[must_use]
    pub fn at(self, time: Timestamp) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Its title, else the start of its text.
    pub fn headline(&self) -> &str {
        headline(&self.title, &self.text)
    }

    /// The most memories to recall for it.
    #[doc(hidden)]
    pub fn limit(&self) -> usize {
        const USUAL: usize = 10;
        self.limit.unwrap_or(USUAL)
    }

    /// About how many bytes it holds.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        let note = match &self.intent {
            Intent::Feedback(feedback) => feedback.note.as_ref().map_or(0, String::len),
            _ => 0,
        };
        let media: usize = self.media.iter().map(|media| media.data.len()).sum();
        self.title.len() + self.text.len() + self.attrs.size() + note + media
    }

    /// Says what is missing or past a [limit](limits), if anything is.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        let within = |what: &str, size: usize, limit: usize, unit: &str| match size <= limit {
            true => Ok(()),
            false => Err(format!("{what} has {size} {unit}; the limit is {limit}")),
        };
        within("the input", self.size(), limits::INPUT_BYTES, "bytes")?;
        within("\"used\"", self.used.len(), limits::REFERENCES, "entries")?;
        within("\"replaces\"", self.replaces.len(), limits::REFERENCES, "entries")?;
        if let Intent::Query(query) = &self.intent {
            within("\"scopes\"", query.other_scopes.len() + 1, limits::SCOPES, "entries")?;
        }
        within("\"limit\"", self.limit.unwrap_or(0), limits::RECALLED, "results")?;
        for (what, name) in [
            ("\"id\"", self.id.as_deref().unwrap_or_default()),
            ("\"source\"", &self.source),
            ("\"subject\"", &self.subject),
            ("\"scope\"", &self.scope),
            ("\"type\"", &self.label),
            ("\"key\"", self.key.as_deref().unwrap_or_default()),
        ] {
            within(what, name.len(), limits::NAME_BYTES, "bytes")?;
        }
        within("\"media\"", self.media.len(), limits::MEDIA, "entries")?;
        for Attachment { name, caption, .. } in &self.media {
            within("a name in \"media\"", name.len(), limits::NAME_BYTES, "bytes")?;
            within("a caption", caption.len(), limits::CAPTION_BYTES, "bytes")?;
            if !matches!(self.intent, Intent::Event | Intent::Fact) {
                return Err("only an event or a fact may have \"media\"".to_owned());
            }
        }
        let Intent::Feedback(feedback) = &self.intent else {
            return match self.title.chars().chain(self.text.chars()).all(char::is_whitespace) {
                true => Err("an input needs \"text\" or \"title\"".to_owned()),
                false => Ok(()),
            };
        };
        let note = feedback.note.as_deref().unwrap_or_default();
        if [&feedback.helped, &feedback.misled, &feedback.withdrawn, &self.used]
            .iter()
            .all(|list| list.is_empty())
            && note.trim().is_empty()
        {
            return Err(
                "feedback needs \"helped\", \"misled\", \"withdrawn\" or \"note\"".to_owned()
            );
        }
        within("\"helped\"", feedback.helped.len(), limits::REFERENCES, "entries")?;
        within("\"misled\"", feedback.misled.len(), limits::REFERENCES, "entries")?;
        within("\"withdrawn\"", feedback.withdrawn.len(), limits::REFERENCES, "entries")?;
        within("\"note\"", note.len(), limits::NOTE_BYTES, "bytes")
    }
}
