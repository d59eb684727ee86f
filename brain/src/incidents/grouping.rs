//! Which incident an event belongs to.

use std::time::Duration;

use deja_model::{Ending, IncidentId, Reason};

use super::record::Record;
use super::sign::{Sign, hash, words};
use super::{Incidents, QUIET, RELAPSE};

/// Trouble that starts this close to other trouble has the same cause, unless their subjects differ.
const TOGETHER: Duration = Duration::from_secs(3);
/// So has trouble that starts this close to other trouble in the same log.
const SAME_LOG: Duration = Duration::from_secs(60);
/// Errors may go on for this long after a fix, before they say that it has not held.
const GRACE: Duration = Duration::from_secs(60);
/// Lines that are closer than this are one occurrence, such as the frames of a trace.
const RUN_GAP: Duration = Duration::from_secs(1);
/// An id that two subjects share after longer than this is a tenant's or the like, and no request's.
const LONGEST_REQUEST: Duration = Duration::from_secs(60);
/// A shorter name may turn up in any text.
const MIN_NAME_BYTES: usize = 4;

/// What ties a new kind of event to an open incident, the weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    /// It is an alert, and the incident has had none. A monitor reports late on what was logged elsewhere.
    Monitor,
    /// It names one of the incident's sources or subjects.
    Name,
    Time,
    /// It has come with the incident's first event before.
    Habit,
    /// It has the same subject, or the same log.
    Place,
    Id,
}

pub(super) enum Placing {
    Into(IncidentId),
    /// It starts an incident, and was last in this one.
    New(Option<IncidentId>),
    Background,
}

impl Incidents {
    pub(super) fn place(&self, sign: &Sign, kind: u64) -> Placing {
        let Sign { input, sighting, .. } = *sign;
        let time = sighting.time;
        let own = self.by_kind.get(&kind).and_then(|id| self.records.get(id));
        let continued = own.filter(|own| {
            let is_elsewhere = sign.is_alert()
                && !input.subject.is_empty()
                && !own.subjects.contains(&input.subject)
                && time.since(own.grown) > QUIET;
            !is_elsewhere && own.opened.since(time) <= QUIET
        });
        if let Some(own) = continued.filter(|own| own.closed.is_none()) {
            return Placing::Into(own.id);
        }

        let ids = sign.ids();
        let links =
            self.open_in(&input.scope).filter_map(|it| Some((self.link(it, sign, own, &ids)?, it)));
        let linked = links.max_by_key(|(link, it)| (*link, it.grown, it.id)).map(|(_, it)| it);
        // A line that two troubles share, such as a frame, goes with the one that is unfolding.
        let unfolding = linked.filter(|it| time.since(it.grown) <= TOGETHER);
        let relapsed = continued.filter(|own| match own.closed {
            Some((_, Ending::Quiet | Ending::Resolved)) => time.since(own.last) <= RELAPSE,
            Some((_, Ending::Fixed)) => {
                sighting.decision.reason == Some(Reason::Relapse) && linked.is_none()
            }
            _ => false,
        });
        let has_been_going_on =
            |since| sighting.previous.is_some_and(|it| it < since && since.since(it) <= QUIET);
        let was_ended = own.is_some_and(|own| match own.closed {
            // What was on its way when the fix was recorded says nothing against it.
            Some((at, Ending::Fixed)) => time.since(at) > GRACE,
            Some((_, Ending::Background | Ending::Dismissed)) => false,
            // An error that comes every few hours is no news by itself, but a run of it is.
            _ => {
                own.is_alerted()
                    || sighting
                        .previous
                        .is_some_and(|it| (RUN_GAP..=QUIET).contains(&time.since(it)))
            }
        });
        let is_trouble = sign.is_news() || was_ended || (sign.is_firing && own.is_none());
        match (relapsed.filter(|_| unfolding.is_none()), linked) {
            (Some(own), _) => Placing::Into(own.id),
            (_, Some(it))
                if is_trouble
                    || !has_been_going_on(it.opened)
                        && own.is_none_or(|own| own.ending() != Some(Ending::Background)) =>
            {
                Placing::Into(it.id)
            }
            _ if is_trouble => Placing::New(own.map(|own| own.id)),
            _ => Placing::Background,
        }
    }

    /// The open incident that an unusual reading may help to explain.
    pub(super) fn place_reading(&self, sign: &Sign) -> Option<IncidentId> {
        let ids = sign.ids();
        let links = self
            .open_in(&sign.input.scope)
            .filter_map(|it| Some((self.link(it, sign, None, &ids)?, it.id)));
        links.max().map(|(_, id)| id)
    }

    /// `own` is the incident that the event's kind was last in.
    fn link(&self, open: &Record, sign: &Sign, own: Option<&Record>, ids: &[u32]) -> Option<Link> {
        let Sign { input, sighting, .. } = *sign;
        let age = sighting.time.since(open.grown).max(open.opened.since(sighting.time));
        let first = open.kinds.first()?.key;
        let mut kept_apart =
            own.iter().flat_map(|own| &own.apart).filter_map(|id| self.records.get(id));
        // Old trouble that drags on must not swallow new trouble.
        if age > QUIET || kept_apart.any(|other| other.has(first)) {
            return None;
        }
        let has_other_subject = !input.subject.is_empty() && !open.subjects.is_empty();
        let is_same_log = !sign.is_alert()
            && age <= SAME_LOG
            && open.errors().any(|it| it.source == hash(&input.source));
        let is_named = || {
            let text = format!("{} {} {}", input.title, input.subject, sign.text());
            let said = Vec::from_iter(words(&text));
            let stems =
                open.sources.iter().filter_map(|it| it.rsplit('/').next()?.split('.').next());
            let mut stems = stems.filter(|it| {
                it.len() >= MIN_NAME_BYTES && deja_model::Severity::from_word(it).is_none()
            });
            open.subjects.iter().any(|it| it.len() >= MIN_NAME_BYTES && text.contains(&**it))
                || (!sign.is_alert() || !open.sources.contains(&input.source))
                    && stems.any(|stem| {
                        words(stem).next().is_some() && words(stem).all(|it| said.contains(&it))
                    })
        };
        let may_share_id = sign.is_alert() || !has_other_subject || age <= LONGEST_REQUEST;
        // Both have been fixed before, and they have never come together.
        let is_known_apart = || {
            let with_first = || self.records.values().filter(|it| it.has(first));
            own.is_some_and(|own| own.note().is_some())
                && with_first().any(|it| it.note().is_some())
                && !with_first().any(|it| it.has_memory(sign.memory))
        };
        if may_share_id && ids.iter().any(|id| open.ids.contains(id)) {
            Some(Link::Id)
        } else if open.subjects.contains(&input.subject) || (is_same_log && !has_other_subject) {
            Some(Link::Place)
        } else if own.is_some_and(|own| own.id != open.id && own.has(first)) {
            Some(Link::Habit)
        } else if age <= TOGETHER
            && !has_other_subject
            && (!sign.is_alert() || open.errors().next().is_some())
            && !is_known_apart()
        {
            Some(Link::Time)
        } else if is_named() {
            Some(Link::Name)
        } else {
            (sign.is_alert() && !open.is_alerted() && !has_other_subject).then_some(Link::Monitor)
        }
    }
}
