//! An input's further values, and the severity that they may state.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// Any further values of an input. They are kept and shown as they came.
#[derive(Debug, Clone, Default, PartialEq, ToSchema)]
#[schema(value_type = Object)]
pub struct Attrs(pub Map<String, Value>);

impl Attrs {
    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets a value.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.to_owned(), value.into());
    }

    /// A value as text. The key's case does not matter.
    #[inline]
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, v)| as_text(v))
    }

    /// Every key with its value as text.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), as_text(value)))
    }

    /// The bytes of all keys and values, as text.
    #[doc(hidden)]
    #[inline]
    pub fn size(&self) -> usize {
        self.pairs().map(|(key, value)| key.len() + value.len()).sum()
    }

    /// What `severity` or `level` says.
    #[doc(hidden)]
    #[inline]
    pub fn severity(&self) -> Option<Severity> {
        ["severity", "level"].iter().find_map(|key| Severity::from_word(&self.text(key)?))
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}

// The stored format does not describe itself, so there the values travel as JSON text.
impl Serialize for Attrs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.0.serialize(serializer)
        } else if self.is_empty() {
            serializer.serialize_str("")
        } else {
            serializer.serialize_str(&serde_json::to_string(&self.0).map_err(ser::Error::custom)?)
        }
    }
}

impl<'de> Deserialize<'de> for Attrs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Map::deserialize(deserializer).map(Self);
        }
        match String::deserialize(deserializer)?.as_str() {
            "" => Ok(Self::default()),
            json => serde_json::from_str(json).map(Self).map_err(de::Error::custom),
        }
    }
}

/// How bad an event says it is.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Detail for developers.
    Debug,
    /// Ordinary operation, or nothing was said.
    #[default]
    Info,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
    /// Someone should be woken.
    Critical,
}

impl Severity {
    /// Reads the level names of the common loggers and pagers, in any case.
    #[doc(hidden)]
    pub fn from_word(word: &str) -> Option<Self> {
        // Trackers write priorities as `1 - Critical`.
        let word = word.split_once(" - ").map_or(word, |(_, name)| name);
        Some(match word.trim().to_ascii_lowercase().as_str() {
            "p0" | "p1" | "sev0" | "sev1" | "blocker" | "highest" | "urgent" => Self::Critical,
            "p2" | "sev2" => Self::Error,
            "p3" | "sev3" | "moderate" => Self::Warning,
            "trace" | "debug" | "verbose" => Self::Debug,
            "info" | "information" | "informational" | "notice" | "normal" | "low" => Self::Info,
            "warn" | "warning" | "minor" | "medium" => Self::Warning,
            "err" | "error" | "severe" | "major" | "high" => Self::Error,
            "crit" | "critical" | "fatal" | "panic" | "alert" | "emerg" | "emergency" | "page" => {
                Self::Critical
            }
            _ => return None,
        })
    }

    /// Its name in JSON and in rules.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Critical => "critical",
        }
    }
}
