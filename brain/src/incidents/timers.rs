//! What happens to incidents as time passes: lulls, silences, late news and episodes.

use std::time::Duration;

use deja_memory::Episode;
use deja_model::{Ending, IncidentId, IncidentUpdate, Timestamp};

use super::record::{Record, add};
use super::sign::hash;
use super::silence::Overdue;
use super::{BACKFILL, Incidents, QUIET, RELAPSE};

/// The timers are looked at this often.
const LOOK_PERIOD: Duration = Duration::from_secs(10);
/// After a message, lesser news waits this long, to settle and to ride on a graver one.
pub(super) const SETTLE: Duration = Duration::from_secs(120);
/// Errors that go on for this long with nothing new and no alert are background.
const BACKGROUND: Duration = Duration::from_secs(86_400);
/// That an incident ended longer ago than this is no news.
const STALE: Duration = Duration::from_secs(2 * 3600);
/// An old file is read within moments, so its incidents do not wait out their lull.
const BACKFILL_LULL: Duration = Duration::from_secs(2);

impl Incidents {
    /// Closes what is over and opens what has fallen silent. Returns what people should be told.
    pub(crate) fn advance(&mut self, now: Timestamp) -> Vec<(IncidentId, IncidentUpdate)> {
        if now < self.next_look && self.next_look.since(now) <= LOOK_PERIOD {
            return Vec::new();
        }
        let mut updates = Vec::new();
        if self.is_on() && self.settings.watch_silence {
            let overdue = self.silences.take_overdue(now).into_iter();
            let opened = overdue.filter_map(|it| self.take_silence(it, now));
            updates.extend(opened.map(|id| (id, IncidentUpdate::Opened)));
        }
        for id in self.active.clone() {
            if let Some((time, ending)) = self.records.get(&id).and_then(|it| end_of(it, now)) {
                self.close(id, time, ending);
            }
            let update = self.records.get(&id).and_then(|it| self.update_of(it, now));
            updates.extend(update.map(|update| (id, update)));
        }
        self.next_look = now.after(LOOK_PERIOD);
        updates
    }

    fn update_of(&self, record: &Record, now: Timestamp) -> Option<IncidentUpdate> {
        let told =
            record.told.as_ref().filter(|_| record.muted_until.is_none_or(|it| it <= now))?;
        // Whoever said that the fix did not help need not be told so.
        let has_other_fix = || match self.fix_of(record) {
            Some(fix) => Some(hash(&fix.text)) != told.fix,
            None => told.fix.is_some() && record.verdict.is_none(),
        };
        match record.closed {
            Some((at, _)) => {
                (!told.is_over && now.since(at) <= STALE).then_some(IncidentUpdate::Over)
            }
            None if now.since(told.time) < SETTLE => None,
            None if told.is_worse => Some(IncidentUpdate::Worse),
            None => has_other_fix().then_some(IncidentUpdate::Fix),
        }
    }

    /// Closes a scope's incidents that had been quiet for long enough when an event happened.
    pub(super) fn close_lapsed(&mut self, scope: &str, time: Timestamp) {
        let lapsed = self.open_in(scope).filter(|it| time.since(it.last) > it.patience());
        for (id, end) in Vec::from_iter(lapsed.map(|it| (it.id, it.last))) {
            self.close(id, end, Ending::Quiet);
        }
    }

    /// Returns the incident, if it is a new one. What falls silent together is one.
    fn take_silence(&mut self, overdue: Overdue, now: Timestamp) -> Option<IncidentId> {
        let Overdue { key, scope, entry, .. } = overdue;
        let is_same = |it: &&Record| {
            it.silent.is_some()
                && (it.sources.contains(&entry.source) || entry.time.since(it.grown) <= QUIET)
        };
        let known = self.open_in(&scope).find(is_same).map(|it| it.id);
        let id = known.unwrap_or_else(|| self.open(&scope, entry.time, None));
        let record = self.records.get_mut(&id)?;
        add(record.silent.get_or_insert_default(), [key]);
        add(&mut record.sources, [entry.source.clone()]);
        record.severity = entry.severity;
        record.count += 1;
        record.heard = now;
        record.add_entry(Some(entry));
        self.note_change(id, true);
        known.is_none().then_some(id)
    }

    /// Hears that something overdue is back, and returns its incident.
    pub(super) fn end_silence(&mut self, key: u64, time: Timestamp) -> Option<IncidentId> {
        let is_waiting =
            |it: &&Record| it.closed.is_none() && it.silent.iter().flatten().any(|&it| it == key);
        let id = self.active.iter().filter_map(|id| self.records.get(id)).find(is_waiting)?.id;
        let record = self.records.get_mut(&id)?;
        let silent = record.silent.as_mut()?;
        silent.retain(|&other| other != key);
        record.last = record.last.max(time);
        if silent.is_empty() {
            self.close(id, time, Ending::Returned);
        }
        self.note_change(id, false);
        Some(id)
    }

    /// The episodes of the incidents that are over for good. Each is returned once.
    pub(crate) fn take_episodes(&mut self, now: Timestamp) -> Vec<Episode> {
        let is_settled = |it: &&Record| {
            let is_told = it.told.as_ref().is_none_or(|told| told.is_over)
                || it.muted_until.is_some()
                || it.closed.is_some_and(|(at, _)| now.since(at) > STALE);
            is_told
                && it
                    .closed
                    .is_some_and(|(at, ending)| ending == Ending::Fixed || now.since(at) > RELAPSE)
        };
        let settled = self.active.iter().filter_map(|id| self.records.get(id)).filter(is_settled);
        let mut episodes = Vec::new();
        for id in Vec::from_iter(settled.map(|it| it.id)) {
            self.active.remove(&id);
            if let Some(record) = self.records.get_mut(&id).filter(|it| !it.has_episode) {
                record.has_episode = true;
                episodes.extend(record.episode());
                self.note_change(id, false);
            }
        }
        episodes
    }
}

/// When and why an open incident has ended by `now`, if it has.
fn end_of(record: &Record, now: Timestamp) -> Option<(Timestamp, Ending)> {
    let is_backfill = record.heard.since(record.last) > BACKFILL + record.patience();
    let is_waiting = !record.firing.is_empty() || record.silent.is_some();
    let patience = if is_backfill && !is_waiting { BACKFILL_LULL } else { record.patience() };
    if record.closed.is_some() {
        None
    } else if now.since(record.heard) > patience {
        Some((record.last, Ending::Quiet))
    } else {
        let is_background = record.last.since(record.grown) > BACKGROUND && !is_waiting;
        is_background.then_some((record.last, Ending::Background))
    }
}
