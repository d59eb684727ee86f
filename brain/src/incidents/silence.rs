//! Watches each source, and each of its routine lines, for a silence.

use std::collections::BTreeSet;
use std::time::Duration;

use deja_memory::{Erased, Lru, lru_of, message_of};
use deja_model::{
    MemoryId, Name, Period, Severity, TimelineEntry, Timestamp, clip, filled, stable_hash,
};
use serde::{Deserialize, Serialize};

use super::cadence::Cadence;
use super::sign::Sign;
use crate::records::{RecordKind, Records, Writes};

const MAX_WATCHED: usize = 8192;
/// What one takes on disk, at most.
const WATCHED_BYTES: usize = 1500;
const TEXT_BYTES: usize = 160;
/// A busy one is written no more often than this. After a crash it starts from there.
const SAVE_PERIOD: Duration = Duration::from_secs(600);
/// Keys must fit beside their kind of record.
const KEY_BITS: u32 = 56;

#[derive(Serialize, Deserialize)]
struct Watched {
    scope: Name,
    source: Name,
    /// The line or, for a source, its latest line when it was last saved.
    memory: MemoryId,
    event: Name,
    /// Missing for a source as a whole.
    text: Option<String>,
    cadence: Cadence,
    saved: Timestamp,
    /// Whether its latest event was live. What is read from an old file was never going to go on.
    is_live: bool,
    is_overdue: bool,
}

/// Something that has stopped coming.
pub(super) struct Overdue {
    pub(super) key: u64,
    pub(super) scope: Name,
    pub(super) is_source: bool,
    pub(super) entry: TimelineEntry,
}

pub(super) struct Silences {
    watched: Lru<u64, Watched>,
    changed: BTreeSet<u64>,
}

impl Silences {
    pub(super) fn load(records: &Records, max_bytes: usize) -> serde_json::Result<Self> {
        let capacity = MAX_WATCHED.min(max_bytes / WATCHED_BYTES);
        let mut silences = Self { watched: lru_of(capacity), changed: BTreeSet::new() };
        for (key, bytes) in records.records(RecordKind::Cadence) {
            let watched: Watched = serde_json::from_slice(bytes)?;
            silences.changed.extend(silences.watched.push(key, watched).map(|(old, _)| old));
        }
        Ok(silences)
    }

    /// Whatever did not come before `now` may have come while deja was not looking.
    pub(super) fn excuse_until(&mut self, now: Timestamp) {
        let watched = self.watched.iter_mut().filter(|(_, it)| !it.is_overdue);
        watched.for_each(|(_, it)| it.cadence.excuse_until(now));
    }

    /// Counts an event, and returns the keys of what had been overdue.
    pub(super) fn beat(&mut self, sign: &Sign, is_live: bool) -> [Option<u64>; 2] {
        let Sign { input, sighting, memory, .. } = *sign;
        let source = stable_hash([&*input.scope, &input.source]);
        let line = source ^ memory.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        // Trouble shows that its source is alive, but no one misses it when it stops.
        let is_routine = sighting.severity < Severity::Warning && !sighting.is_resolution;
        [(source, false), (line, true)].map(|(key, is_line)| {
            let key = key >> (u64::BITS - KEY_BITS);
            let Some(watched) = self.watched.get_mut(&key) else {
                // Most lines never come again, and must not push out those that do.
                if is_routine && (!is_line || sighting.previous.is_some()) {
                    self.start(key, sign, is_line, is_live);
                }
                return None;
            };
            if is_routine {
                watched.cadence.beat(sighting.time);
            } else {
                watched.cadence.excuse_until(sighting.time);
            }
            let was_overdue = std::mem::take(&mut watched.is_overdue);
            let was_live = std::mem::replace(&mut watched.is_live, is_live);
            if was_overdue
                || was_live != is_live
                || sighting.time.since(watched.saved) >= SAVE_PERIOD
            {
                watched.saved = sighting.time;
                watched.memory = memory;
                watched.event.clone_from(&sighting.decision.id);
                self.changed.insert(key);
            }
            was_overdue.then_some(key)
        })
    }

    fn start(&mut self, key: u64, sign: &Sign, is_line: bool, is_live: bool) {
        let Sign { input, sighting, memory, .. } = *sign;
        let mut cadence =
            Cadence::starting(sighting.previous.filter(|_| is_line).unwrap_or(sighting.time));
        cadence.beat(sighting.time);
        let watched = Watched {
            scope: input.scope.clone(),
            source: input.source.clone(),
            memory,
            event: sighting.decision.id.clone(),
            text: is_line.then(|| clip(message_of(input.headline()).trim(), TEXT_BYTES).to_owned()),
            cadence,
            saved: sighting.time,
            is_live,
            is_overdue: false,
        };
        self.changed.extend(self.watched.push(key, watched).map(|(old, _)| old));
        self.changed.insert(key);
    }

    /// What has become overdue by `now`, the earliest first. Each is returned once.
    pub(super) fn take_overdue(&mut self, now: Timestamp) -> Vec<Overdue> {
        let mut overdue = Vec::new();
        for (&key, watched) in
            self.watched.iter_mut().filter(|(_, it)| it.is_live && !it.is_overdue)
        {
            let Watched { scope, source, text, cadence, .. } = &*watched;
            // This settles it for most, and costs far less than a deadline.
            if now.since(cadence.last) <= cadence.usual_gap() {
                continue;
            }
            let Some(deadline) = cadence.deadline(text.is_some()).filter(|&it| it < now) else {
                continue;
            };
            let gap = Period(Duration::from_secs(
                cadence.usual_gap().as_secs_f32().round().max(1.0) as u64,
            ));
            let entry = filled!(TimelineEntry {
                time: deadline,
                memory: watched.memory,
                event: watched.event.clone(),
                source: source.clone(),
                text: match text {
                    Some(text) => format!("This line has stopped coming: {text}"),
                    None => format!("{source} has gone silent"),
                },
                severity: Severity::Error,
                count: 1,
                evidence: Some(format!("last heard at {}; usually within {gap}", cadence.last)),
            });
            overdue.push(Overdue { key, scope: scope.clone(), is_source: text.is_none(), entry });
            watched.is_overdue = true;
            self.changed.insert(key);
        }
        overdue.sort_by_key(|it| (!it.is_source, it.entry.time, it.key));
        overdue
    }

    pub(super) fn erase(&mut self, erased: &Erased) {
        let goes = |it: &Watched| {
            erased.memories.contains(&it.memory)
                || erased.changed.contains(&it.memory)
                || erased.has_scope(&it.scope)
                || erased.inputs.iter().any(|filter| filter.source.as_ref() == Some(&it.source))
        };
        let keys =
            Vec::from_iter(self.watched.iter().filter(|(_, it)| goes(it)).map(|(&key, _)| key));
        keys.iter().for_each(|key| _ = self.watched.pop(key));
        self.changed.extend(keys);
    }

    pub(super) fn flush(&mut self, writes: &mut Writes) {
        for key in std::mem::take(&mut self.changed) {
            let json = |it| serde_json::to_vec(it).expect("records are plain data");
            writes.set(RecordKind::Cadence, key, self.watched.peek(&key).map(json));
        }
    }
}
