//! Incidents as people, agents and the memory see them.

use std::fmt::Write;

use deja_memory::Episode;
use deja_model::{
    Candidate, Incident, IncidentId, IncidentState, KnownFix, Name, Timestamp, clip, filled,
};
use serde::{Deserialize, Serialize};

use super::Incidents;
use super::record::Record;

/// The messages that are quoted to tell two incidents apart, of each.
const DIFFERENCES: usize = 2;
/// The entries that an episode quotes, and how much of each.
const EPISODE_ENTRIES: usize = 8;
const QUOTE_BYTES: usize = 160;

/// Which incidents to list.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct IncidentQuery {
    /// Only that one.
    pub id: Option<IncidentId>,
    /// Only those of this scope.
    pub scope: Option<Name>,
    /// Only those in this state.
    pub state: Option<IncidentState>,
    /// Of the closed ones, only those that went on until this time or later.
    pub since: Option<Timestamp>,
    /// The most that are listed.
    pub limit: usize,
}

impl Incidents {
    /// The latest first.
    pub(crate) fn list(&self, query: &IncidentQuery) -> Vec<Incident> {
        let is_wanted = |it: &&Record| {
            query.id.is_none_or(|id| id == it.id)
                && query.scope.as_ref().is_none_or(|scope| *scope == it.scope)
                && query.state.is_none_or(|state| state == it.state())
                && it
                    .closed
                    .is_none_or(|(at, _)| query.since.is_none_or(|since| at.max(it.last) >= since))
        };
        let mut wanted = Vec::from_iter(self.records.values().filter(is_wanted));
        wanted.sort_by_key(|it| std::cmp::Reverse((it.opened, it.id)));
        wanted.into_iter().take(query.limit).filter_map(|it| self.view(it.id)).collect()
    }

    pub(crate) fn view(&self, id: IncidentId) -> Option<Incident> {
        let record = self.records.get(&id)?;
        let candidate = |&(id, score): &(IncidentId, f32)| {
            let earlier = self.records.get(&id)?;
            Some(filled!(Candidate {
                incident: id,
                title: earlier.title().to_owned(),
                opened: earlier.opened,
                fix: earlier.note()?.clone(),
                score: (score * 100.0).round() / 100.0,
                only_then: earlier.messages_not_in(record),
                only_now: record.messages_not_in(earlier),
            }))
        };
        Some(filled!(Incident {
            id,
            title: record.title().to_owned(),
            state: record.state(),
            scope: record.scope.clone(),
            sources: record.sources.clone(),
            subjects: record.subjects.clone(),
            severity: record.severity,
            opened: record.opened,
            last: record.last,
            closed: record.closed.map(|(time, _)| time),
            ending: record.ending(),
            count: record.count,
            sparkline: record.histogram.map(|it| it.sparkline()).unwrap_or_default(),
            muted_until: record.muted_until,
            relapses: record.relapses,
            is_recurrence: record.is_recurrence,
            is_silence: record.silent.is_some(),
            runbook: record.runbook.clone(),
            timeline: record.timeline.clone(),
            fix: self.fix_of(record),
            candidates: record.precedents.iter().filter_map(candidate).collect(),
            note: record.note().cloned(),
            failed_fix: record
                .verdict
                .as_ref()
                .filter(|it| !it.has_helped)
                .map(|it| it.fix.clone()),
        }))
    }

    /// How many are open, in all scopes.
    pub(crate) fn open_count(&self) -> usize {
        self.active
            .iter()
            .filter(|id| self.records.get(id).is_some_and(|it| it.closed.is_none()))
            .count()
    }

    pub(super) fn fix_of(&self, record: &Record) -> Option<KnownFix> {
        let has_failed = |fix: &KnownFix| {
            record.verdict.as_ref().is_some_and(|it| !it.has_helped && it.fix.text == fix.text)
        };
        self.precedent_fix(record)
            .or_else(|| record.event_fix.clone().filter(|fix| !self.is_contradicted(record, fix)))
            .filter(|fix| !has_failed(fix))
    }

    /// Whether a fix that one line has was for an outage that shares only such lines with this one:
    /// each has errors that the other lacks.
    pub(super) fn is_contradicted(&self, record: &Record, fix: &KnownFix) -> bool {
        if record.is_known || record.kinds.len() < 2 {
            return false;
        }
        let has_more = |one: &Record, other: &Record| {
            one.errors().any(|own| other.kinds.iter().all(|it| it.template != own.template))
        };
        let is_its = |it: &&Record| it.id != record.id && it.note() == Some(&fix.text);
        let mut fixed = self.records.values().filter(is_its).peekable();
        fixed.peek().is_some() && fixed.all(|it| has_more(it, record) && has_more(record, it))
    }

    /// The fix of the earlier incident that is the same problem, if there is one.
    pub(super) fn precedent_fix(&self, record: &Record) -> Option<KnownFix> {
        let (id, _) = record.precedents.first().filter(|_| record.is_known)?;
        let earlier = self.records.get(id)?;
        let fix = &earlier.verdict.as_ref().filter(|it| it.has_helped)?.fix;
        // Where the note is on one of this incident's own lines, the memory has judged that line,
        // and knows its values and whether the fix has held.
        let was_judged = record.errors().any(|kind| kind.memory == fix.memory);
        let is_refused =
            was_judged && record.event_fix.as_ref().is_none_or(|own| own.text != fix.text);
        (!is_refused).then(|| {
            filled!(KnownFix {
                recorded_on: earlier.title().into(),
                incident: Some(*id),
                ..fix.clone()
            })
        })
    }
}

impl Record {
    fn state(&self) -> IncidentState {
        if self.closed.is_some() { IncidentState::Closed } else { IncidentState::Open }
    }

    fn messages_not_in(&self, other: &Self) -> Vec<String> {
        let is_shared = |memory| {
            let mut own = self.kinds.iter().filter(|kind| kind.memory == memory);
            own.all(|own| {
                other
                    .kinds
                    .iter()
                    .any(|it| (it.template, it.problem) == (own.template, own.problem))
            })
        };
        let own = self.timeline.iter().filter(|entry| !is_shared(entry.memory));
        own.take(DIFFERENCES).map(|entry| entry.text.clone()).collect()
    }

    /// None for a lone event, whose own memory says it all.
    pub(super) fn episode(&self) -> Option<Episode> {
        let (end, ending) =
            self.closed.filter(|_| self.timeline.len() > 1 && self.silent.is_none())?;
        let cause = self.cause()?;
        let others = self.timeline.iter().filter(|entry| entry.memory != cause.memory);
        let mut text = format!("An incident began with: {}", clip(&cause.text, QUOTE_BYTES));
        let mut quoted = vec![cause.memory];
        for entry in others.take(EPISODE_ENTRIES) {
            _ = write!(text, "\n- {}: {}", entry.source, clip(&entry.text, QUOTE_BYTES));
            quoted.push(entry.memory);
        }
        match self.verdict.as_ref().filter(|it| it.has_helped) {
            Some(verdict) => {
                _ = write!(
                    text,
                    "\nIt was fixed by: {}",
                    clip(&verdict.fix.text, QUOTE_BYTES).replace('\n', " ")
                );
                quoted
                    .extend((!quoted.contains(&verdict.fix.memory)).then_some(verdict.fix.memory));
            }
            None => _ = write!(text, "\nIt ended when {ending}."),
        }
        Some(Episode { scope: self.scope.clone(), text, quoted, span: [self.opened, end] })
    }
}
