//! What is stored of one incident.

use std::sync::Arc;
use std::time::Duration;

use deja_memory::Histogram;
use deja_model::{
    Ending, IncidentId, KnownFix, MemoryId, Name, Severity, TimelineEntry, Timestamp, clip,
};
use serde::{Deserialize, Serialize};

use super::sign::{Sign, hash, words};
use super::{QUIET, RELAPSE};

/// How an incident began says most about it, so each list keeps its first entries.
const MAX_KINDS: usize = 256;
const MAX_LISTED: usize = 64;
const MAX_TIMELINE: usize = 32;
const RUNBOOK_BYTES: usize = 500;
/// The first cause is sought among what the first source wrote within this long.
const FIRST_MOMENT: Duration = Duration::from_secs(2);
/// An alert whose resolution never comes does not keep its incident open for ever.
const LONGEST_FIRING: Duration = Duration::from_secs(7 * 86_400);

/// One kind of event that an incident has had.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Kind {
    pub(super) key: u64,
    pub(super) memory: MemoryId,
    /// What incidents are compared by, since it outlasts the memory.
    pub(super) template: u64,
    pub(super) source: u32,
    pub(super) problem: u32,
    pub(super) is_alert: bool,
}

/// An alert that has not resolved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Firing {
    pub(super) memory: MemoryId,
    pub(super) subject: u32,
    pub(super) labels: u32,
}

/// What a person said of a fix for this incident.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) fix: KnownFix,
    /// If not, it was tried and did not help.
    pub(super) has_helped: bool,
}

/// What people have been told.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Told {
    pub(super) time: Timestamp,
    pub(super) fix: Option<u32>,
    /// Whether it has spread since.
    pub(super) is_worse: bool,
    pub(super) is_over: bool,
    /// The chat message that stands for the incident.
    pub(super) thread: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: IncidentId,
    pub(super) scope: Name,
    pub(super) sources: Vec<Name>,
    pub(super) subjects: Vec<Name>,
    pub(super) severity: Severity,
    pub(super) count: u64,
    pub(super) histogram: Option<Histogram>,
    pub(super) opened: Timestamp,
    /// When it last gained a kind of event.
    pub(super) grown: Timestamp,
    pub(super) last: Timestamp,
    /// When that last event came in, which is later than it happened if its source lags.
    pub(super) heard: Timestamp,
    pub(super) closed: Option<(Timestamp, Ending)>,
    pub(super) relapses: u32,
    /// The longest silence from which it came back.
    pub(super) longest_lull: Duration,
    pub(super) is_recurrence: bool,
    pub(super) runbook: Option<String>,
    pub(super) timeline: Vec<TimelineEntry>,
    pub(super) kinds: Vec<Kind>,
    pub(super) alert_words: Vec<u32>,
    pub(super) ids: Vec<u32>,
    pub(super) firing: Vec<Firing>,
    /// The cadences that have stopped, if it is a silence.
    pub(super) silent: Option<Vec<u64>>,
    /// The incidents that a person has said are not this one.
    pub(super) apart: Vec<IncidentId>,
    /// The closest precedents with their scores, and whether the first is the same problem.
    pub(super) precedents: Vec<(IncidentId, f32)>,
    pub(super) is_known: bool,
    /// The fix that one of its events had on its own.
    pub(super) event_fix: Option<KnownFix>,
    pub(super) verdict: Option<Verdict>,
    pub(super) told: Option<Told>,
    pub(super) muted_until: Option<Timestamp>,
    pub(super) has_episode: bool,
}

pub(super) fn add<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if list.len() < MAX_LISTED && !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Record {
    pub(super) fn ending(&self) -> Option<Ending> {
        self.closed.map(|(_, ending)| ending)
    }

    pub(super) fn has(&self, kind: u64) -> bool {
        self.kinds.iter().any(|held| held.key == kind)
    }

    pub(super) fn has_memory(&self, memory: MemoryId) -> bool {
        self.kinds.iter().any(|held| held.memory == memory)
    }

    pub(super) fn is_alerted(&self) -> bool {
        self.kinds.iter().any(|kind| kind.is_alert)
    }

    /// The kinds that failing programs wrote themselves.
    pub(super) fn errors(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.iter().filter(|kind| !kind.is_alert)
    }

    /// Its own fix.
    pub(super) fn note(&self) -> Option<&Arc<str>> {
        self.verdict.as_ref().filter(|it| it.has_helped).map(|it| &it.fix.text)
    }

    /// How long it stays open with no event. What has flapped waits longer.
    pub(super) fn patience(&self) -> Duration {
        if !self.firing.is_empty() || self.silent.is_some() {
            return LONGEST_FIRING;
        }
        (2 * self.longest_lull).clamp(QUIET, RELAPSE)
    }

    /// Counts an event, and says whether it is of a kind that the incident had not had.
    pub(super) fn take(&mut self, sign: &Sign, kind: u64, now: Timestamp) -> bool {
        let Sign { input, sighting, memory, .. } = *sign;
        self.count += 1;
        match &mut self.histogram {
            Some(histogram) => histogram.count(sighting.time),
            None => self.histogram = Some(Histogram::starting(sighting.time)),
        }
        self.last = self.last.max(sighting.time);
        self.heard = now;
        self.severity = self.severity.max(sighting.severity);
        add(&mut self.subjects, Some(input.subject.clone()).filter(|it| !it.is_empty()));
        let firing = Firing { memory, subject: hash(&input.subject), labels: sighting.labels };
        if sign.is_firing && self.firing.len() < MAX_KINDS && !self.firing.contains(&firing) {
            self.firing.push(firing);
        }
        if self.ids.len() < MAX_LISTED && (self.count as usize) < MAX_KINDS {
            add(&mut self.ids, sign.ids());
        }
        if self.has(kind) || self.kinds.len() == MAX_KINDS {
            let is_own = |it: &&mut TimelineEntry| it.memory == memory && it.source == input.source;
            self.timeline.iter_mut().find(is_own).into_iter().for_each(|it| it.count += 1);
            return false;
        }
        self.grown = self.grown.max(sighting.time);
        self.opened = self.opened.min(sighting.time);
        let is_alert = sign.is_alert();
        let source = hash(&input.source);
        let (template, problem) = (sighting.template, sighting.problem);
        self.kinds.push(Kind { key: kind, memory, template, source, problem, is_alert });
        add(&mut self.sources, [input.source.clone()]);
        if is_alert {
            add(&mut self.alert_words, words(&input.title).chain(words(sign.text())));
        }
        let runbook = input.attrs.text("runbook").map(|url| clip(&url, RUNBOOK_BYTES).to_owned());
        self.runbook = self.runbook.take().or(runbook);
        self.add_entry(sign.entry());
        true
    }

    /// With no room, a critical event takes the place of the latest lesser one.
    pub(super) fn add_entry(&mut self, entry: Option<TimelineEntry>) {
        let Some(entry) = entry else { return };
        if self.timeline.len() == MAX_TIMELINE {
            let lesser = self.timeline.iter().rposition(|it| it.severity < entry.severity);
            let Some(lesser @ 1..) = lesser else { return };
            self.timeline.remove(lesser);
        }
        self.timeline.insert(self.timeline.partition_point(|it| it.time <= entry.time), entry);
    }

    /// The likeliest first cause: what the first failing program said first or, if it logged an
    /// exception just then, that.
    pub(super) fn cause(&self) -> Option<&TimelineEntry> {
        let is_error = |entry: &&TimelineEntry| self.errors().any(|it| it.memory == entry.memory);
        // A line of an access log says that a request failed, and never why.
        let is_access = |entry: &&TimelineEntry| {
            let after =
                entry.text.split_once(" HTTP/").and_then(|(_, rest)| rest.split_once("\" "));
            after.is_some_and(|(version, rest)| {
                version.len() <= "1.1".len() && rest.starts_with('5')
            })
        };
        let mut errors =
            self.timeline.iter().filter(|it| is_error(it) && !is_access(it)).peekable();
        let Some(&first) = errors.peek() else { return self.timeline.first() };
        let is_exception = |entry: &&TimelineEntry| {
            let name = entry.text.split_once(':').map_or("", |(name, _)| name);
            name.rsplit('.').next().is_some_and(|class| class.starts_with(char::is_uppercase))
                && name.contains(char::is_lowercase)
                && !name.contains(' ')
                && name.chars().filter(|c| c.is_uppercase()).count() > 1
        };
        let at_once = errors.take_while(|it| it.time.since(first.time) <= FIRST_MOMENT);
        at_once.filter(|it| it.source == first.source).find(is_exception).or(Some(first))
    }

    pub(super) fn title(&self) -> &str {
        self.cause().map_or("A stack trace", |cause| &cause.text)
    }

    /// Takes over the events of another incident.
    pub(super) fn absorb(&mut self, other: Self) {
        self.count += other.count;
        match (&mut self.histogram, other.histogram) {
            (Some(own), Some(other)) => own.absorb(other),
            (own, other) => *own = own.or(other),
        }
        self.severity = self.severity.max(other.severity);
        self.opened = self.opened.min(other.opened);
        self.grown = self.grown.max(other.grown);
        self.last = self.last.max(other.last);
        self.heard = self.heard.max(other.heard);
        self.closed = self.closed.filter(|_| other.closed.is_some());
        self.runbook = self.runbook.take().or(other.runbook);
        self.verdict = self.verdict.take().or(other.verdict);
        self.event_fix = self.event_fix.take().or(other.event_fix);
        self.told = self.told.take().or(other.told);
        self.apart.retain(|&id| id != other.id);
        add(&mut self.sources, other.sources);
        add(&mut self.subjects, other.subjects);
        add(&mut self.alert_words, other.alert_words);
        add(&mut self.ids, other.ids);
        self.firing.extend(other.firing);
        self.firing.truncate(MAX_KINDS);
        let new: Vec<_> = other.kinds.into_iter().filter(|kind| !self.has(kind.key)).collect();
        self.kinds.extend(new);
        self.kinds.truncate(MAX_KINDS);
        other.timeline.into_iter().for_each(|entry| self.add_entry(Some(entry)));
    }

    /// Keeps only the events that `stays` picks by their memory and the hash of their source.
    pub(super) fn retain(&mut self, stays: impl Fn(MemoryId, u32) -> bool) {
        let gone = self.timeline.extract_if(.., |it| !stays(it.memory, hash(&it.source)));
        self.count = self.count.saturating_sub(gone.map(|entry| entry.count).sum());
        self.kinds.retain(|kind| stays(kind.memory, kind.source));
        let (kinds, timeline) = (&self.kinds, &self.timeline);
        self.firing.retain(|firing| kinds.iter().any(|kind| kind.memory == firing.memory));
        self.sources.retain(|source| kinds.iter().any(|kind| kind.source == hash(source)));
        self.subjects.retain(|subject| {
            timeline.iter().any(|entry| entry.subject == *subject)
                || self.firing.iter().any(|firing| firing.subject == hash(subject))
        });
        self.count = self.count.max(timeline.iter().map(|entry| entry.count).sum());
        self.opened = timeline.first().map_or(self.opened, |first| first.time);
        self.ids.clear();
        // Whose events it counted is not known.
        self.histogram = None;
        if !self.is_alerted() {
            self.alert_words.clear();
            self.runbook = None;
        }
    }

    /// At least its size on disk. It is reckoned, so that what is dropped does not depend on when
    /// commits fall.
    pub(super) fn size(&self) -> usize {
        let fix = |fix: &KnownFix| 200 + fix.text.len() + fix.recorded_on.len();
        let fixes: usize =
            self.event_fix.iter().chain(self.verdict.as_ref().map(|it| &it.fix)).map(fix).sum();
        let entry = |it: &TimelineEntry| {
            200 + it.text.len() + it.source.len() + it.subject.len() + it.event.len()
        };
        let names: usize = self.sources.iter().chain(&self.subjects).map(|it| it.len() + 3).sum();
        let hashes = self.alert_words.len() + self.ids.len();
        1500 + fixes
            + names
            + self.timeline.iter().map(entry).sum::<usize>()
            + 110 * self.kinds.len()
            + 70 * self.firing.len()
            + 11 * hashes
    }
}
