//! Telling people, sparingly enough that they keep it switched on.

use std::time::Duration;

use deja_memory::{Lru, Sighting, lru_of};
use deja_model::{
    Action, Decision, Incident, IncidentUpdate, Input, Name, Observation, Severity, Situation,
    Timestamp, Verdict, clip, filled, labels,
};

use super::Act;
use super::effect::{Effect, Work};
use super::inbox::Chain;
use crate::incidents::Incidents;

/// The headlines that a digest quotes.
const QUOTED: usize = 5;
const QUOTED_BYTES: usize = 200;
/// A storm that will not end still sends a digest this often.
const LONGEST_DIGEST: Duration = Duration::from_secs(15 * 60);
const MAX_STORMS: usize = 16_384;

#[derive(Default)]
struct Storm {
    window_start: Timestamp,
    sent: u32,
    /// The digest that is filling, and since when.
    digest: Option<(u64, Timestamp)>,
}

/// By scope and urgency, so that noise never holds back what is critical.
pub(super) struct Storms(Lru<(Name, bool), Storm>);

impl Default for Storms {
    fn default() -> Self {
        Self(lru_of(MAX_STORMS))
    }
}

impl Act {
    pub(super) fn is_backfill(&self, sighting: &Sighting) -> bool {
        self.is_live && self.now.since(sighting.time) > self.definitions.act.backfill.0
    }

    /// At first everything that a source says is new. An error log is silent until its first outage,
    /// so errors wait only for the memory as a whole.
    pub(super) fn is_warming_up(&self, sighting: &Sighting) -> bool {
        let age = match sighting.severity >= Severity::Error {
            true => Some(sighting.memory_age),
            false => sighting.source_since.map(|since| sighting.now.since(since)),
        };
        age.is_some_and(|age| age < self.definitions.act.warm_up.0)
    }

    /// Tells people what the passing of time has done to incidents. Says whether any was not over.
    pub(crate) fn tell_of_incidents(&mut self, incidents: &mut Incidents) -> bool {
        let mut has_trouble = false;
        for (id, update) in incidents.advance(self.now) {
            let Some(incident) = incidents.view(id) else { continue };
            incidents.mark_told(id, self.now);
            has_trouble |= update != IncidentUpdate::Over;
            if self.is_live {
                self.notify(&mut situation_of(incident, update));
            }
        }
        has_trouble
    }

    /// Sends the hand-over, if the input is the turn of a schedule that asks for it.
    pub(super) fn send_brief_if_due(&mut self, input: &Input, sighting: &Sighting) {
        let schedule = self.definitions.schedules.get(&input.subject);
        let Some(schedule) = schedule.filter(|it| it.brief && input.label == labels::SCHEDULE)
        else {
            return;
        };
        let since = self.now.millis().saturating_sub_unsigned(schedule.every.0.as_millis() as u64);
        let mut situation = Situation::default();
        situation.input =
            Observation::of(input, sighting.decision.id.clone(), sighting.time, sighting.severity);
        situation.decision = sighting.decision.clone();
        let work = Work::Brief(Timestamp::from_millis(since));
        self.enqueue(Effect::new(
            self.definitions.act.notify.clone(),
            work,
            situation,
            Chain::default(),
        ));
    }

    /// Tells people of something that deja itself has to say about a situation.
    pub(super) fn announce(&mut self, situation: &Situation, news: String) {
        let mut situation = situation.clone();
        situation.update = None;
        situation.input.headline = format!("{news}: {}", situation.input.headline);
        self.notify(&mut situation);
    }

    pub(super) fn notify(&mut self, situation: &mut Situation) {
        let (limits, now) = (self.definitions.act.clone(), self.now);
        if limits.notify.is_empty() {
            return;
        }
        let key = (situation.input.scope.clone(), situation.decision.action == Action::Escalate);
        let mut storm = self.storms.0.pop(&key).unwrap_or_default();
        let is_filling = |&(id, _): &(u64, Timestamp)| {
            self.outbox
                .effects
                .get(id)
                .is_some_and(|digest| digest.attempts == 0 && digest.not_before > now)
        };
        storm.digest = storm.digest.filter(is_filling);
        if storm.digest.is_none() && now.since(storm.window_start) >= limits.storm_window.0 {
            (storm.window_start, storm.sent) = (now, 0);
        }
        let is_storm = storm.sent >= limits.storm_limit;
        storm.sent = storm.sent.saturating_add(1);
        situation.decision.effects.push(format!(
            "{} {}",
            if is_storm { "digest" } else { "notify" },
            limits.notify
        ));

        let calm = now.after(limits.storm_window.0);
        if let Some((id, opened)) = storm.digest {
            let headline = match situation.update.zip(situation.incident.as_ref()) {
                Some((update, incident)) => format!("{} ({})", incident.title, update.as_str()),
                None => situation.input.headline.clone(),
            };
            self.outbox.effects.edit(id, |digest| {
                digest.not_before = calm.min(opened.after(LONGEST_DIGEST));
                if let Work::Notify { total, others } = &mut digest.work {
                    *total += 1;
                    others.extend(
                        (others.len() < QUOTED).then(|| clip(&headline, QUOTED_BYTES).to_owned()),
                    );
                }
            });
        } else if self.is_live {
            let work = Work::Notify { total: 1, others: Vec::new() };
            let mut effect = Effect::new(limits.notify, work, situation.clone(), Chain::default());
            effect.not_before = if is_storm { calm } else { Timestamp::default() };
            storm.digest = self.enqueue(effect).filter(|_| is_storm).map(|id| (id, now));
        }
        self.storms.0.put(key, storm);
    }
}

/// An update that no input brought, as if the incident's main event had.
fn situation_of(incident: Incident, update: IncidentUpdate) -> Situation {
    let main = incident.main_event().cloned().unwrap_or_default();
    let is_urgent = incident.severity == Severity::Critical && update != IncidentUpdate::Over;
    filled!(Situation {
        input: filled!(Observation {
            id: main.event.clone(),
            time: main.time,
            source: main.source,
            subject: main.subject,
            scope: incident.scope.clone(),
            headline: main.text.clone(),
            text: main.text,
            severity: incident.severity,
        }),
        decision: filled!(Decision {
            id: main.event,
            verdict: Some(Verdict::Repeat),
            memory: Some(main.memory),
            count: Some(main.count),
            action: if is_urgent { Action::Escalate } else { Action::Surface },
            incident: Some(incident.id),
            fix: incident.fix.clone().map(|fix| Some(fix.into())),
            notify: true,
        }),
        update: Some(update),
        incident: Some(incident.into()),
    })
}
