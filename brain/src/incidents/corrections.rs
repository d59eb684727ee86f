//! What people say of incidents: verdicts on fixes, merges and splits, and forgetting.

use deja_memory::{Erased, Heard, Rejection};
use deja_model::{
    Ending, Feedback, IncidentEdit, IncidentId, KnownFix, MemoryId, TimelineEntry, Timestamp,
    filled,
};

use super::Incidents;
use super::record::{Record, Verdict, add};
use super::sign::hash;

impl Incidents {
    /// Takes feedback on an event as feedback on its incident. A fix closes that.
    pub(crate) fn hear(&mut self, feedback: &Feedback, heard: &Heard, time: Timestamp) {
        let Some((memory, event)) = heard.about.zip(feedback.about.as_ref()) else { return };
        let has_event = |it: &Record| it.timeline.iter().any(|entry| entry.event == event.id);
        let concerned = self.records.values().filter(|it| it.has_memory(memory));
        let Some(record) = concerned
            .max_by_key(|it| (Some(it.id) == feedback.incident, has_event(it), it.last, it.id))
        else {
            return;
        };

        let candidates =
            record.precedents.iter().filter_map(|(id, _)| self.records.get(id)?.verdict.clone());
        let offered =
            Vec::from_iter(self.fix_of(record).into_iter().chain(candidates.map(|it| it.fix)));
        let own = record.verdict.as_ref().map(|it| &it.fix);
        let named = |ids: &[MemoryId]| {
            offered.iter().chain(own).find(|fix| ids.contains(&fix.memory)).cloned()
        };
        let note = feedback.note.as_deref().map(str::trim).filter(|note| !note.is_empty());
        let noted = note.map(|note| {
            let recorded_on = record.title().into();
            filled!(KnownFix {
                text: note.into(),
                memory,
                event: Some(event.id.clone()),
                recorded_on
            })
        });
        // Only a new note takes the place of the fix that worked.
        let may_judge = |fix: &KnownFix| record.note().is_none_or(|note| *note == fix.text);
        let helped = noted.or_else(|| named(&heard.helped).filter(may_judge));
        let misled = named(&heard.misled).filter(may_judge);
        let verdict = (helped.map(|fix| Verdict { fix, has_helped: true }))
            .or(misled.map(|fix| Verdict { fix, has_helped: false }));
        let is_withdrawn = record.verdict.as_ref().is_some_and(|Verdict { fix, has_helped }| {
            (fix.incident.is_some() || !has_helped) && heard.withdrawn.contains(&fix.memory)
        });
        if verdict.is_none() && !is_withdrawn {
            return;
        }

        let id = record.id;
        self.precedents.pop(&record.scope);
        if verdict.as_ref().is_some_and(|it| it.has_helped) {
            self.close(id, record.closed.map_or(time, |(at, _)| at), Ending::Fixed);
        }
        self.records.entry(id).and_modify(|record| {
            record.verdict = verdict;
            record.has_episode = false;
        });
        if self.records.get(&id).is_some_and(|it| it.closed.is_none()) {
            self.recall(id);
        }
        self.note_change(id, true);
    }

    /// Returns the incident that comes of it: the one that was split off, or else the same.
    pub(crate) fn edit(
        &mut self,
        id: IncidentId,
        edit: IncidentEdit,
        now: Timestamp,
    ) -> Result<IncidentId, Rejection> {
        let missing =
            |id| Rejection::Missing(format!("there is no {id}; `deja incidents` lists them"));
        let record = self.records.get_mut(&id).ok_or_else(|| missing(id))?;
        match edit {
            IncidentEdit::Mute(until) => record.muted_until = Some(until),
            IncidentEdit::Merge(other) => {
                let record = &self.records[&id];
                let other = self.records.get(&other).ok_or_else(|| missing(other))?;
                if other.id == id
                    || other.scope != record.scope
                    || record.silent.is_some()
                    || other.silent.is_some()
                {
                    return Err(Rejection::Refused(
                        "only two different incidents of one scope can be merged, and no silence"
                            .to_owned(),
                    ));
                }
                if record.note().zip(other.note()).is_some_and(|(own, other)| own != other) {
                    return Err(Rejection::Refused(format!(
                        "{id} and {} have different fixes, and one would be lost; record the same fix on both first",
                        other.id
                    )));
                }
                self.merge(id, other.id);
            }
            IncidentEdit::Split(memories) => return self.split(id, &memories),
            _ if record.closed.is_some() => {
                return Err(Rejection::Refused(format!("{id} is closed already")));
            }
            _ => self.close(id, now, Ending::Dismissed),
        }
        self.note_change(id, true);
        Ok(id)
    }

    /// From now on its kinds of event have come together, which draws them together the next time.
    fn merge(&mut self, id: IncidentId, other: IncidentId) {
        let Some((mut record, other)) = self.remove(id).zip(self.remove(other)) else { return };
        record.absorb(other);
        self.put_as_latest(record);
    }

    fn split(&mut self, id: IncidentId, memories: &[MemoryId]) -> Result<IncidentId, Rejection> {
        let whole = &self.records[&id];
        let goes = |memory: MemoryId| memories.contains(&memory);
        let [mut kept, mut moved] = [false, true].map(|is_moved| {
            let mut part = whole.clone();
            // Frames are on no timeline, and go where the lines of their source do.
            let side_of = |memory, source: u32| {
                let entries = || whole.timeline.iter().filter(|it| hash(&it.source) == source);
                let is_frame = entries().all(|it| it.memory != memory);
                if is_frame {
                    entries().next().is_some() && entries().all(|it| goes(it.memory))
                } else {
                    goes(memory)
                }
            };
            part.retain(|memory, source| side_of(memory, source) == is_moved);
            part
        });
        if kept.kinds.is_empty() || moved.kinds.is_empty() {
            return Err(Rejection::Refused(format!(
                "name some of the memories on the timeline of {id}, and not all"
            )));
        }
        self.remove(id);
        self.last_id += 1;
        moved.id = IncidentId(self.last_id);
        // People hear of it in a message of its own.
        moved.told.take_if(|_| moved.closed.is_some());
        moved.told.iter_mut().for_each(|told| (told.thread, told.is_worse) = (None, true));
        moved.has_episode = false;
        for part in [&mut kept, &mut moved] {
            part.event_fix = None;
        }
        let has_note =
            |part: &Record| part.verdict.as_ref().is_some_and(|it| part.has_memory(it.fix.memory));
        if has_note(&moved) {
            kept.verdict = None
        } else {
            moved.verdict = None
        }
        for part in [&mut kept, &mut moved].into_iter().filter(|it| it.verdict.is_none()) {
            if let Some((_, ending @ Ending::Fixed)) = &mut part.closed {
                *ending = Ending::Quiet;
            }
        }
        add(&mut kept.apart, [moved.id]);
        add(&mut moved.apart, [id]);
        let new = moved.id;
        [kept, moved].into_iter().for_each(|part| self.put_as_latest(part));
        Ok(new)
    }

    fn put_as_latest(&mut self, record: Record) {
        let id = record.id;
        self.precedents.pop(&record.scope);
        self.by_kind.extend(record.kinds.iter().map(|kind| (kind.key, id)));
        self.put(record);
        self.recall(id);
    }

    /// Drops whatever quotes what was deleted or reworded.
    pub(crate) fn erase(&mut self, erased: &Erased) {
        self.silences.erase(erased);
        let is_gone = |memory| erased.memories.contains(&memory);
        let is_touched = |memory| is_gone(memory) || erased.changed.contains(&memory);
        let is_deleted = |entry: &TimelineEntry| {
            let matches = |it: &deja_model::Filter| {
                it.source.as_ref().is_none_or(|source| *source == entry.source)
                    && it.subject.as_ref().is_none_or(|subject| *subject == entry.subject)
            };
            is_touched(entry.memory) && erased.inputs.iter().any(matches)
        };
        let is_concerned = |it: &&Record| {
            let fixes = it.event_fix.iter().chain(it.verdict.as_ref().map(|it| &it.fix));
            let memories = it
                .kinds
                .iter()
                .map(|kind| kind.memory)
                .chain(it.timeline.iter().map(|it| it.memory));
            erased.has_scope(&it.scope)
                || memories.chain(fixes.map(|fix| fix.memory)).any(is_touched)
        };
        for id in Vec::from_iter(self.records.values().filter(is_concerned).map(|it| it.id)) {
            let Some(mut record) = self.remove(id).filter(|it| !erased.has_scope(&it.scope)) else {
                continue;
            };
            let deleted = Vec::from_iter(
                record
                    .timeline
                    .iter()
                    .filter(|it| is_deleted(it))
                    .map(|it| (it.memory, hash(&it.source))),
            );
            let is_source_gone = |memory, source| {
                let names = |it: &deja_model::Filter| {
                    it.subject.is_none() && it.source.as_deref().map(hash) == Some(source)
                };
                is_touched(memory) && erased.inputs.iter().any(names)
            };
            let stays = |memory, source| {
                !is_gone(memory)
                    && !deleted.contains(&(memory, source))
                    && !is_source_gone(memory, source)
            };
            if record.kinds.iter().any(|it| !stays(it.memory, it.source))
                || record.timeline.iter().any(|it| !stays(it.memory, hash(&it.source)))
            {
                record.retain(stays);
            }
            record.timeline.retain(|entry| !erased.rewritten.contains(&entry.memory));
            record.subjects.retain(|it| {
                erased.inputs.iter().all(|filter| filter.subject.as_ref() != Some(it))
            });
            record.event_fix.take_if(|fix| is_touched(fix.memory));
            if let Some(mut verdict) = record.verdict.take().filter(|it| !is_gone(it.fix.memory)) {
                let fix = &mut verdict.fix;
                fix.recorded_on = record.title().into();
                let edit = erased
                    .notes
                    .iter()
                    .find(|(memory, old, _)| (memory, old) == (&fix.memory, &fix.text));
                let is_kept = match edit {
                    Some((.., new)) => new.clone().map(|text| fix.text = text).is_some(),
                    None => {
                        erased.inputs.is_empty()
                            || !is_touched(fix.memory)
                            || record.has_memory(fix.memory)
                    }
                };
                record.verdict = is_kept.then_some(verdict);
            }
            if !record.timeline.is_empty() || !record.kinds.is_empty() {
                self.precedents.pop(&record.scope);
                self.put(record);
            }
        }
    }
}
