//! Incidents: trouble is gathered across sources, matched with the past as it unfolds, and told once.
//!
//! Events are grouped by their own times, so an old file gives the same incidents as it gave live.

mod cadence;
mod corrections;
mod grouping;
mod precedents;
mod record;
mod sign;
mod silence;
mod timers;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use deja_memory::{Lru, Sighting, lru_of};
use deja_model::{
    Ending, IncidentId, IncidentUpdate, Input, Intent, KnownFix, Name, Reason, Severity, Timestamp,
};
use foldhash::HashMap;

pub use views::IncidentQuery;

use crate::BrainSettings;
use crate::records::{RecordKind, Records, Writes};
use grouping::Placing;
use precedents::Precedents;
use record::{Record, Told};
use sign::{Sign, hash};
use silence::Silences;

/// An incident draws in new kinds of trouble for this long after the last, and closes after as long a lull.
const QUIET: Duration = Duration::from_secs(300);
/// Within this long, the same trouble again reopens its incident.
const RELAPSE: Duration = Duration::from_secs(3600);
/// An event that is older than this when it comes is from an old file.
const BACKFILL: Duration = Duration::from_secs(3600);
const MAX_INCIDENTS: usize = 4096;
/// The scopes whose precedents are indexed at one time.
const INDEXED_SCOPES: usize = 16;
/// What the room on disk is divided by, for the watch on silences.
const SILENCES_SHARE: usize = 3;

/// An event's place in an incident.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Membership {
    pub(crate) id: IncidentId,
    /// What people should be told because of the event.
    pub(crate) update: Option<IncidentUpdate>,
}

pub(crate) struct Incidents {
    settings: BrainSettings,
    records: BTreeMap<IncidentId, Record>,
    /// Those that are open, or that still have something to be done about them.
    active: BTreeSet<IncidentId>,
    /// The incident that each kind of event was last in.
    by_kind: HashMap<u64, IncidentId>,
    precedents: Lru<Name, Precedents>,
    silences: Silences,
    last_id: u64,
    sizes: HashMap<IncidentId, usize>,
    bytes: usize,
    max_bytes: usize,
    /// When the timers next need a look.
    next_look: Timestamp,
    changed: BTreeSet<IncidentId>,
}

impl Incidents {
    /// `restarted` is the wall clock's time, if that rules.
    pub(crate) fn load(
        settings: BrainSettings,
        records: &Records,
        max_bytes: usize,
        restarted: Option<Timestamp>,
    ) -> serde_json::Result<Self> {
        let last_id = records.records(RecordKind::LastIncident).next();
        let mut incidents = Self {
            settings,
            records: BTreeMap::new(),
            active: BTreeSet::new(),
            by_kind: HashMap::default(),
            precedents: lru_of(INDEXED_SCOPES),
            silences: Silences::load(records, max_bytes / SILENCES_SHARE)?,
            last_id: last_id.map_or(Ok(0), |(_, bytes)| serde_json::from_slice(bytes))?,
            sizes: HashMap::default(),
            bytes: 0,
            max_bytes: max_bytes - max_bytes / SILENCES_SHARE,
            next_look: Timestamp::default(),
            changed: BTreeSet::new(),
        };
        for (_, bytes) in records.records(RecordKind::Incident) {
            incidents.put(serde_json::from_slice(bytes)?);
        }
        incidents.changed.clear();
        restarted.inspect(|&now| incidents.resume(now));
        Ok(incidents)
    }

    /// Goes on after a time in which deja heard nothing, so that no lull or silence is read into it.
    pub(crate) fn resume(&mut self, now: Timestamp) {
        self.records.values_mut().for_each(|record| record.heard = now);
        self.silences.excuse_until(now);
    }

    pub(crate) fn is_on(&self) -> bool {
        self.settings.working_memory > 0
    }

    /// Goes on with ids from here, so that those of several brains do not collide.
    pub(crate) fn number_from(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    /// Takes an event into its incident, and puts that incident's fix into its decision.
    pub(crate) fn take_in(
        &mut self,
        input: &Input,
        sighting: &mut Sighting,
        now: Timestamp,
    ) -> Option<Membership> {
        let memory = sighting.decision.memory?;
        let is_from_outside = input.intent == Intent::Event
            && input.author.is_none()
            && !input.label.starts_with("deja.")
            && !input.is_turn
            && !input.is_learned();
        if !self.is_on() || !is_from_outside || sighting.decision.reason == Some(Reason::Redelivery)
        {
            return None;
        }
        let sign = Sign::of(input, sighting, memory);
        let returned = self.count_beat(&sign, now);
        let membership = if sighting.is_resolution {
            self.take_resolution(&sign, now)
        } else if sign.is_trouble() {
            self.take_trouble(&sign, now)
        } else {
            self.take_reading(&sign)
        };
        let membership = membership.or(returned.map(|id| Membership { id, update: None }))?;
        sighting.decision.incident = Some(membership.id);
        if !sighting.is_resolution && sighting.severity >= Severity::Error {
            let is_alert = Sign::of(input, sighting, memory).is_alert();
            self.judge_fix(membership.id, is_alert, sighting);
        }
        Some(membership)
    }

    fn take_trouble(&mut self, sign: &Sign, now: Timestamp) -> Option<Membership> {
        let Sign { input, sighting, .. } = *sign;
        if sighting.is_muted
            && !(sign.is_critical() && sighting.decision.reason == Some(Reason::NewSubject))
        {
            return None;
        }
        self.close_lapsed(&input.scope, sighting.time.min(now));
        let kind = sign.kind() ^ sign::hash(&input.scope) as u64;
        let id = match self.place(sign, kind) {
            Placing::Background => return None,
            Placing::Into(id) => id,
            Placing::New(earlier) => self.open(&input.scope, sighting.time, earlier),
        };
        let record = self.records.get_mut(&id)?;
        let was_fixed = record.ending() == Some(Ending::Fixed);
        let lull = sighting.time.since(record.last);
        let is_back =
            record.closed.take().is_some_and(|(_, it)| it != Ending::Quiet || lull > QUIET);
        if is_back {
            record.relapses += 1;
            record.longest_lull = record.longest_lull.max(lull);
            record.verdict.iter_mut().filter(|_| was_fixed).for_each(|it| it.has_helped = false);
        }
        let subjects = record.subjects.len();
        let is_new_kind = record.take(sign, kind, now);
        let has_spread = record.subjects.len() > subjects;
        let update = match &mut record.told {
            _ if record.muted_until.is_some_and(|until| now < until)
                && !(is_new_kind && sign.is_critical()) =>
            {
                None
            }
            None => (is_new_kind || is_back || sign.is_news()).then_some(IncidentUpdate::Opened),
            Some(told) if told.is_over => Some(IncidentUpdate::Reopened),
            Some(_) if is_new_kind && sign.is_critical() => Some(IncidentUpdate::Worse),
            Some(told) => {
                // The hosts of one alert come one by one, and are told together.
                let is_graver = (sign.is_critical() && (has_spread || sign.is_news()))
                    || (is_new_kind && sign.entry().is_some())
                    || sighting.decision.reason == Some(Reason::Burst);
                told.is_worse |= is_graver && now > told.time.after(timers::SETTLE);
                None
            }
        };
        self.by_kind.insert(kind, id);
        self.active.insert(id);
        if was_fixed {
            self.precedents.pop(&input.scope);
        }
        if is_new_kind || is_back {
            self.recall(id);
        }
        self.note_change(id, is_new_kind || has_spread || sign.is_firing);
        Some(Membership { id, update })
    }

    /// Tells the watch on silences of an event, and returns the silence that it ends, if any.
    fn count_beat(&mut self, sign: &Sign, now: Timestamp) -> Option<IncidentId> {
        let is_live = now.since(sign.sighting.time) <= BACKFILL && !sign.sighting.is_muted;
        let back = self.settings.watch_silence.then(|| self.silences.beat(sign, is_live))?;
        let [source, line] = back.map(|key| self.end_silence(key?, sign.sighting.time));
        source.or(line)
    }

    /// Of routine events, only an unusual reading joins an incident, as part of its timeline.
    fn take_reading(&mut self, sign: &Sign) -> Option<Membership> {
        let id = sign.is_unusual().then(|| self.place_reading(sign))??;
        let record = self.records.get_mut(&id)?;
        if record.timeline.iter().all(|entry| entry.memory != sign.memory) {
            record.add_entry(sign.entry());
            self.note_change(id, true);
        }
        Some(Membership { id, update: None })
    }

    fn take_resolution(&mut self, sign: &Sign, now: Timestamp) -> Option<Membership> {
        /// With an error more recent than this, an incident outlasts its alerts.
        const STILL_FAILING: Duration = Duration::from_secs(30);
        let Sign { input, sighting, .. } = *sign;
        let has_alert = |it: &&Record| sighting.resolved.iter().any(|&alert| it.has_memory(alert));
        let is_meant = |it: &record::Firing| {
            sighting.resolved.contains(&it.memory)
                && (input.subject.is_empty() || it.subject == hash(&input.subject))
                && (sighting.labels == 0 || it.labels == sighting.labels)
        };
        let concerned = self.open_in(&input.scope).filter(has_alert);
        let id = concerned.max_by_key(|it| (it.firing.iter().any(is_meant), it.id))?.id;
        let record = self.records.get_mut(&id)?;
        let had_firing = !record.firing.is_empty();
        record.firing.retain(|it| !is_meant(it));
        let time = sighting.time.max(record.last);
        let has_other_errors = record.errors().any(|it| !sighting.resolved.contains(&it.memory));
        // What has flapped must stay resolved for a while.
        let may_close =
            record.relapses == 0 && (!has_other_errors || time.since(record.last) > STILL_FAILING);
        if had_firing {
            record.last = time;
            record.heard = now;
        }
        if record.firing.is_empty() && may_close {
            self.close(id, time, Ending::Resolved);
        }
        self.note_change(id, false);
        Some(Membership { id, update: None })
    }

    /// Chooses between the fix that an event has on its own and that of its incident.
    fn judge_fix(&mut self, id: IncidentId, is_alert: bool, sighting: &mut Sighting) {
        let Some(record) = self.records.get(&id) else { return };
        let decision = &mut sighting.decision;
        // One alert has many causes. Where errors were logged, they say which this is.
        let is_overruled = |fix: &KnownFix| {
            is_alert
                && record.errors().next().is_some()
                && self.precedents.peek(&record.scope).is_some_and(|it| it.has_fix(&fix.text))
        };
        let own = decision
            .known_fix()
            .filter(|fix| !is_overruled(fix) && !self.is_contradicted(record, fix))
            .cloned();
        if is_alert
            && record.relapses == 0
            && record.count > 1
            && decision.reason == Some(Reason::Relapse)
        {
            decision.reason = Some(Reason::Returned);
            decision.evidence = None;
        }
        let fix = own.clone().or_else(|| self.precedent_fix(record));
        if fix.is_some() || decision.fix.is_some() || !record.precedents.is_empty() {
            decision.fix = Some(fix.map(Box::new));
        }
        if let Some(record) =
            self.records.get_mut(&id).filter(|it| it.event_fix.is_none() && own.is_some())
        {
            record.event_fix = own;
            self.note_change(id, true);
        }
    }

    /// Matches an incident with the past, by all that it has had so far.
    fn recall(&mut self, id: IncidentId) {
        let Some(record) = self.records.get(&id) else { return };
        let index = || Precedents::of(self.records.values().filter(|it| it.scope == record.scope));
        let found = self.precedents.get_or_insert(record.scope.clone(), index).closest_to(record);
        self.records.entry(id).and_modify(|record| (record.precedents, record.is_known) = found);
    }

    /// Records that people have been told how an incident stands.
    pub(crate) fn mark_told(&mut self, id: IncidentId, now: Timestamp) {
        let fix = self.records.get(&id).and_then(|it| self.fix_of(it)).map(|fix| hash(&fix.text));
        let Some(record) = self.records.get_mut(&id) else { return };
        let thread = record.told.take().and_then(|told| told.thread);
        let is_over = record.closed.is_some();
        record.told = Some(Told { time: now, fix, is_worse: false, is_over, thread });
        self.note_change(id, false);
    }

    /// The chat message that stands for an incident.
    pub(crate) fn thread(&self, id: IncidentId) -> Option<String> {
        self.records.get(&id)?.told.as_ref()?.thread.clone()
    }

    pub(crate) fn set_thread(&mut self, id: IncidentId, thread: String) {
        if let Some(told) = self.records.get_mut(&id).and_then(|it| it.told.as_mut()) {
            told.thread = Some(thread);
            self.note_change(id, false);
        }
    }

    fn open_in(&self, scope: &str) -> impl Iterator<Item = &Record> {
        let active = self.active.iter().filter_map(|id| self.records.get(id));
        active.filter(move |it| it.closed.is_none() && it.scope == scope)
    }

    /// `earlier` is the incident that its first event was last in.
    fn open(&mut self, scope: &Name, time: Timestamp, earlier: Option<IncidentId>) -> IncidentId {
        if self.open_in(scope).count() >= self.settings.working_memory
            && let Some(least) = self.open_in(scope).min_by_key(|it| (it.severity, it.last, it.id))
        {
            self.close(least.id, time, Ending::Quiet);
        }
        self.last_id += 1;
        let id = IncidentId(self.last_id);
        let earlier = earlier.and_then(|id| self.records.get(&id));
        metrics::counter!("deja_incidents_total").increment(1);
        self.put(Record {
            id,
            scope: scope.clone(),
            opened: time,
            grown: time,
            last: time,
            is_recurrence: earlier.is_some(),
            apart: earlier.map(|it| it.apart.clone()).unwrap_or_default(),
            ..Record::default()
        });
        id
    }

    fn close(&mut self, id: IncidentId, time: Timestamp, ending: Ending) {
        self.records.entry(id).and_modify(|record| {
            record.closed = Some((time, ending));
            record.firing.clear();
        });
        self.active.insert(id);
        self.note_change(id, false);
        // People are told at once.
        self.next_look = Timestamp::default();
    }

    fn put(&mut self, record: Record) {
        let id = record.id;
        for kind in &record.kinds {
            let latest = self.by_kind.entry(kind.key).or_insert(id);
            *latest = id.max(*latest);
        }
        if !record.has_episode || record.closed.is_none() {
            self.active.insert(id);
        }
        self.records.insert(id, record);
        self.note_change(id, true);
    }

    fn remove(&mut self, id: IncidentId) -> Option<Record> {
        let record = self.records.remove(&id)?;
        for kind in &record.kinds {
            if self.by_kind.get(&kind.key) == Some(&id) {
                self.by_kind.remove(&kind.key);
            }
        }
        if record.verdict.is_some() {
            self.precedents.pop(&record.scope);
        }
        self.bytes -= self.sizes.remove(&id).unwrap_or(0);
        self.active.remove(&id);
        self.changed.insert(id);
        Some(record)
    }

    /// Has an incident written with the next commit and, if it may have grown, holds the budget.
    fn note_change(&mut self, id: IncidentId, has_grown: bool) {
        self.changed.insert(id);
        let Some(size) = self.records.get(&id).filter(|_| has_grown).map(Record::size) else {
            return;
        };
        self.bytes = self.bytes + size - self.sizes.insert(id, size).unwrap_or(0);
        while self.bytes > self.max_bytes || self.records.len() > MAX_INCIDENTS {
            let others = self.records.values().filter(|it| it.id != id);
            let worth = |it: &&Record| (it.closed.is_none(), it.verdict.is_some(), it.last, it.id);
            let Some(least) = others.min_by_key(worth).map(|it| it.id) else { break };
            self.remove(least);
        }
    }

    pub(crate) fn flush(&mut self, writes: &mut Writes) {
        if !self.changed.is_empty() {
            writes.set(RecordKind::LastIncident, 0, Some(self.last_id.to_string().into_bytes()));
        }
        for id in std::mem::take(&mut self.changed) {
            let json = |record| serde_json::to_vec(record).expect("records are plain data");
            writes.set(RecordKind::Incident, id.0, self.records.get(&id).map(json));
        }
        self.silences.flush(writes);
    }
}
