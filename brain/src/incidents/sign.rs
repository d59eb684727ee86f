//! What one event says of trouble.

use std::sync::LazyLock;

use deja_memory::{Sighting, is_frame, message_of};
use deja_model::{Input, MemoryId, Reason, Severity, TimelineEntry, clip, filled, stable_hash};
use regex::Regex;

use crate::triage::is_news;

const TEXT_BYTES: usize = 300;
/// How much of an event is searched for ids and names.
const SEARCHED_BYTES: usize = 2000;
/// Shorter words are mostly grammar.
const MIN_WORD_BYTES: usize = 3;

pub(super) fn hash(text: &str) -> u32 {
    stable_hash([text]) as u32
}

/// The hashes of a text's words, without its values.
pub(super) fn words(text: &str) -> impl Iterator<Item = u32> {
    let tokens = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
    let plain = tokens.filter(|token| !token.contains(char::is_numeric));
    let words = plain.flat_map(|token| token.split('-')).filter(|it| it.len() >= MIN_WORD_BYTES);
    words.map(|word| hash(&word.to_lowercase()))
}

/// An event, as incidents see it.
pub(super) struct Sign<'a> {
    pub(super) input: &'a Input,
    pub(super) sighting: &'a Sighting,
    pub(super) memory: MemoryId,
    /// Whether its sender will also say when it is over.
    pub(super) is_firing: bool,
}

impl<'a> Sign<'a> {
    pub(super) fn of(input: &'a Input, sighting: &'a Sighting, memory: MemoryId) -> Self {
        let is_firing =
            input.attrs.text("status").is_some_and(|it| it.eq_ignore_ascii_case("firing"));
        Self { input, sighting, memory, is_firing }
    }

    /// A monitor's report of a symptom, and not a line that the failing program wrote itself.
    pub(super) fn is_alert(&self) -> bool {
        self.is_firing || (self.is_critical() && !self.sighting.has_clock)
    }

    pub(super) fn is_critical(&self) -> bool {
        self.sighting.severity == Severity::Critical
    }

    pub(super) fn is_trouble(&self) -> bool {
        let least = if self.is_firing { Severity::Warning } else { Severity::Error };
        self.sighting.severity >= least || self.sighting.is_running_out
    }

    pub(super) fn is_unusual(&self) -> bool {
        self.sighting.decision.reason == Some(Reason::Unusual)
    }

    pub(super) fn is_news(&self) -> bool {
        is_news(self.sighting)
    }

    /// The same for events of one source and template. Alerts must also have the same labels, but
    /// for those that name a host.
    pub(super) fn kind(&self) -> u64 {
        let mut kind =
            stable_hash([&*self.input.source]) ^ self.memory.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for (key, value) in self.input.attrs.pairs().filter(|_| self.sighting.labels != 0) {
            if key != "fingerprint"
                && *value != *self.input.subject
                && !value.contains(char::is_numeric)
            {
                kind ^= stable_hash([key, &value]);
            }
        }
        kind
    }

    pub(super) fn text(&self) -> &'a str {
        clip(
            if self.input.text.is_empty() { &self.input.title } else { &self.input.text },
            SEARCHED_BYTES,
        )
    }

    /// The hashes of the request and trace ids in it, and of an alert's name.
    pub(super) fn ids(&self) -> Vec<u32> {
        static ID: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?-u)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{16,}\b";
            Regex::new(pattern).expect("a valid pattern")
        });
        let found = ID.find_iter(self.text()).map(|id| id.as_str());
        let written = found.filter(|id| id.contains(char::is_alphabetic)).map(hash);
        let named =
            ["trace_id", "request_id"].into_iter().filter_map(|key| self.input.attrs.text(key));
        written.chain(named.map(|id| hash(&id))).collect()
    }

    /// None for a trace's heading or one of its frames, which say nothing to a person.
    pub(super) fn entry(&self) -> Option<TimelineEntry> {
        let line = self.input.headline().lines().next().unwrap_or_default();
        let message = message_of(line);
        (!is_frame(line) && !message.is_empty()).then(|| {
            filled!(TimelineEntry {
                time: self.sighting.time,
                memory: self.memory,
                event: self.sighting.decision.id.clone(),
                source: self.input.source.clone(),
                subject: self.input.subject.clone(),
                text: clip(message.trim_end(), TEXT_BYTES).to_owned(),
                severity: self.sighting.severity,
                count: 1,
                evidence: self.sighting.decision.evidence.clone().filter(|_| self.is_unusual()),
            })
        })
    }
}
