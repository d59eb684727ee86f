//! The one judgement of which fix to offer, and the notes that it draws on.

use std::sync::Arc;

use deja_model::{
    Change, Decision, Input, Intent, Kind, KnownFix, LinkKind, MemoryId, Recalled, Reference,
    Severity, Standing, Timestamp, Verdict, filled,
};

use super::{EditError, Incoming};
use crate::catalog::{Class, Slot};
use crate::fixes::{Note, Problem};
use crate::novelty::{Mark, Shape, Value, marks_of};
use crate::provenance::labels_of;
use crate::{Memory, StoreError};
use deja_embed::Vector;

/// The recalled memories that are judged.
const JUDGED: usize = 5;
/// Feedback or a goal that was reached makes a link this strong, and mere use does not.
const PROVEN_LINK: f32 = 0.45;

impl Memory {
    /// Fills in `fix` and `similar` for a new event or a query, and returns the memory that is the
    /// same problem, if one is.
    pub(super) fn judge_precedents(
        &mut self,
        input: &Input,
        vector: Option<&Vector>,
        decision: &mut Decision,
    ) -> Result<Option<MemoryId>, StoreError> {
        let has_fixes = decision.recalled.iter().any(|memory| !memory.fixes.is_empty());
        decision.fix = has_fixes.then_some(None);
        let is_related = decision.verdict == Some(Verdict::Related);
        if input.intent == Intent::Fact || input.is_turn || !(has_fixes || is_related) {
            return Ok(None);
        }
        let problem = Problem::of(input);
        if is_related && input.title.is_empty() {
            // A 502 line resembles a 200 line, but the success is no precedent for the failure.
            decision.recalled.retain(|memory| {
                let is_plain = self
                    .catalog
                    .slot(memory.memory)
                    .is_some_and(|slot| self.catalog[slot].class == Class::Ordinary);
                let earlier = Input::event(&*memory.text);
                !(is_plain && Mark::differ_in_code(&problem.marks, &marks_of(&earlier)))
            });
            if decision.recalled.is_empty() {
                decision.verdict = Some(Verdict::New);
            }
        }

        let mut same = Vec::new();
        let judged = decision.recalled.iter().take(JUDGED).enumerate();
        for (rank, memory) in judged.filter(|(_, it)| matches!(it.kind, Kind::Event | Kind::Fix)) {
            let Some(slot) = self.catalog.slot(memory.memory) else { continue };
            // The best match is judged even with no fix, since it may get one later.
            let may_have_fix = rank == 0 || self.catalog[slot].class != Class::Ordinary;
            if may_have_fix
                && self.catalog[slot].may_be_quoted()
                && self.is_same_problem(&problem, vector, slot)?
            {
                same.push(slot);
            }
        }
        for &slot in &same {
            let fits = |note: &Note| !Mark::are_at_odds(&note.marks, &problem.marks);
            if let Some(fix) = self.fix_of(slot, fits)? {
                decision.fix = Some(Some(fix.into()));
                return Ok(Some(self.catalog[slot].id));
            }
        }
        let close = || decision.recalled.iter().take(JUDGED).filter(|memory| memory.is_close());
        let noted =
            close().find(|memory| !memory.fixes.is_empty() && memory.standing != Standing::Draft);
        // That the backup once succeeded teaches nothing about its failure.
        let is_failure = |input: &Input| Shape::of(input).severity >= Severity::Warning;
        let teaches = |memory: &&Recalled| {
            memory.kind != Kind::Event
                || !input.title.is_empty()
                || !is_failure(input)
                || is_failure(&Input::event(&*memory.text))
        };
        let first = decision.recalled.iter().find(|it| !it.kind.is_derived()).filter(teaches);
        decision.similar = noted.or(first.filter(|_| is_related)).map(|memory| memory.memory);
        Ok(same.first().map(|&slot| self.catalog[slot].id))
    }

    fn is_same_problem(
        &self,
        problem: &Problem,
        vector: Option<&Vector>,
        slot: Slot,
    ) -> Result<bool, StoreError> {
        /// With no vector to go by, the words must carry the judgement.
        const UNKNOWN_CLOSENESS: f32 = 0.55;
        let mut earlier = self.catalog.body(&self.store, slot)?.to_input();
        if self.catalog[slot].kind == Kind::Fix {
            // Its title is the question that it answered, and its text the answer.
            earlier.text.clear();
        }
        let held = self.catalog.vector(&self.store, slot)?;
        let cosine = vector.zip(held).map(|(own, held)| own.cosine(&held));
        let closeness = cosine.map_or(UNKNOWN_CLOSENESS, |cosine| self.embedder.closeness(cosine));
        Ok(problem.is_same_as(&Problem::of(&earlier), closeness, self.catalog[slot].record()))
    }

    /// A memory's most helpful note that `fits`, or else what feedback said helped with it.
    fn fix_of(
        &mut self,
        slot: Slot,
        fits: impl Fn(&Note) -> bool,
    ) -> Result<Option<KnownFix>, StoreError> {
        match self.note_of(slot, fits)? {
            Some(fix) => Ok(Some(fix)),
            None => self.linked_fix(slot),
        }
    }

    fn note_of(
        &mut self,
        slot: Slot,
        fits: impl Fn(&Note) -> bool,
    ) -> Result<Option<KnownFix>, StoreError> {
        let memory = self.catalog[slot].id;
        let notes = &self.catalog.open(&self.store, slot)?.state.fixes;
        Ok(notes.iter().find(|note| note.holds() && fits(note)).map(|note| {
            filled!(KnownFix {
                text: Arc::clone(&note.text),
                memory,
                event: note.event.clone(),
                recorded_on: Arc::clone(&note.recorded_on),
            })
        }))
    }

    fn linked_fix(&mut self, slot: Slot) -> Result<Option<KnownFix>, StoreError> {
        let now = self.moment().age;
        let open = self.catalog.open(&self.store, slot)?;
        let helps =
            open.state.links.alive(now).filter(|link| {
                link.kind == LinkKind::Helped && link.undecayed_weight() >= PROVEN_LINK
            });
        let helps: Vec<MemoryId> = helps.map(|link| link.to).collect();
        let recorded_on = Arc::clone(&open.headline);
        let mut helps = helps.into_iter().filter_map(|id| self.catalog.current(id));
        let Some(help) = helps.find(|&help| help != slot && self.catalog[help].may_be_quoted())
        else {
            return Ok(None);
        };
        let memory = self.catalog[help].id;
        let open = self.catalog.open(&self.store, help)?;
        if let Some(first) = open.state.fixes.first() {
            // Feedback named the memory. It did not say which of several problems' notes helped.
            let is_one_problem = open.state.fixes.iter().all(|note| note.marks == first.marks);
            return self.note_of(help, |_| is_one_problem);
        }
        Ok(Some(filled!(KnownFix { text: Arc::clone(&open.headline), memory, recorded_on })))
    }

    /// What fixed an event of this memory's template that has these `marks`.
    pub(super) fn fix_for(
        &mut self,
        slot: Slot,
        marks: impl Iterator<Item = Mark> + Clone,
    ) -> Result<Option<KnownFix>, StoreError> {
        let may_be_quoted = self.catalog[slot].may_be_quoted();
        let state = &self.catalog.open(&self.store, slot)?.state;
        let like = state.like.filter(|&like| {
            state.is_like_same_problem && state.links.targets(LinkKind::Misled).all(|id| id != like)
        });
        let has_help = state.links.targets(LinkKind::Helped).next().is_some();
        if state.fixes.is_empty() && !has_help && like.is_none() {
            return Ok(None);
        }
        let fitting = state
            .fixes
            .iter()
            .find(|note| note.holds() && state.usual.agrees(&note.marks, marks.clone()));
        if let Some(id) =
            fitting.filter(|_| may_be_quoted).map(|note| (note.id(), note.marks.clone()))
        {
            return self.note_of(slot, |note| note.id() == id.0 && note.marks == id.1);
        } else if !state.usual.agrees_with_first(marks.clone()) {
            return Ok(None);
        } else if let Some(fix) = self.linked_fix(slot)? {
            return Ok(Some(fix));
        }
        let like = like.and_then(|id| self.catalog.slot(id));
        let Some(like) = like.filter(|&like| self.catalog[like].may_be_quoted()) else {
            return Ok(None);
        };
        let marks: Vec<Mark> = marks.collect();
        self.fix_of(like, |note| !Mark::are_at_odds(&note.marks, &marks))
    }

    /// Fills in `fix` for a repeat.
    pub(super) fn offer_fix_again(
        &mut self,
        slot: Slot,
        incoming: &Incoming,
        decision: &mut Decision,
    ) -> Result<(), StoreError> {
        let fix = self.fix_for(slot, incoming.values.iter().filter_map(Value::mark))?;
        let has_fixes = decision.recalled.iter().any(|memory| !memory.fixes.is_empty());
        decision.fix = (has_fixes || fix.is_some()).then(|| fix.map(Box::new));
        Ok(())
    }

    /// Records a note on a memory's input with the id `about`, or else on its latest.
    pub(super) fn attach_fix(
        &mut self,
        slot: Slot,
        about: Option<&Reference>,
        text: &str,
        time: Timestamp,
    ) -> Result<(), StoreError> {
        let id = self.catalog[slot].id;
        let body = self.catalog.body(&self.store, slot)?;
        let sighted = about.and_then(|about| self.seen.find(about));
        let source = sighted.filter(|it| it.memory == Some(id)).map(|it| it.source);
        let about = about.map(|about| &about.id);
        let is_first =
            about == Some(&body.origin) && source.is_none_or(|it| it == body.first_origin().source);
        let provenance = &self.catalog.open(&self.store, slot)?.state.provenance;
        let part = provenance.input(about, source).filter(|_| !is_first);
        let mut input = body.to_input();
        if let Some(part) = part.filter(|part| part.has_wording()) {
            input = filled!(Input {
                title: part.title.clone(),
                text: part.text.clone(),
                subject: part.subject.clone(),
                ..input
            });
        }
        let note = Note {
            text: text.into(),
            time,
            is_on_trial: true,
            origin: part.map_or(body.first_origin(), |part| part.origin),
            labels: part.map_or(labels_of(&body.attrs), |part| part.labels),
            event: Some(part.map_or(&body.origin, |part| &part.event).clone())
                .filter(|id| !id.is_empty()),
            recorded_on: input.headline().into(),
            marks: marks_of(&input),
            ..Note::default()
        };
        let now = self.moment();
        let newest = self.newest_id();
        let is_new = self.catalog.edit(&self.store, slot, |state| {
            state.rely_on(id);
            state.active = newest;
            state.trace(Change::Noted, time, now);
            let is_new = state.fixes.iter().all(|held| *held.text != *text);
            if let Some(part) = state.provenance.find(note.origin, note.labels) {
                part.is_noted = true;
            }
            state.fixes.add(note);
            is_new
        })?;
        if is_new {
            self.catalog.index_fix(slot, text);
        }
        Ok(())
    }

    /// Rewords a note or, with no text, removes it.
    pub(super) fn edit_note(
        &mut self,
        slot: Slot,
        note: &str,
        text: Option<&str>,
    ) -> Result<(), EditError> {
        let id = self.catalog[slot].id;
        let notes = &self.catalog.open(&self.store, slot)?.state.fixes;
        let Some(old) =
            notes.iter().find(|held| held.id() == note).map(|held| Arc::clone(&held.text))
        else {
            return Err(EditError::Refused(format!(
                "{id} has no note {note:?}; `deja show {id}` lists its notes"
            )));
        };
        let change = |held: &mut Note| {
            held.text != old || text.inspect(|&text| held.text = text.into()).is_some()
        };
        let body = self.catalog.body(&self.store, slot)?;
        // A note that was on no event is its memory's text as well.
        if body.kind == Kind::Fix && *body.text == *old {
            let Some(text) = text else { return Ok(self.delete(slot)?) };
            self.catalog.replace(&mut self.store, slot, |body, state| {
                text.clone_into(&mut body.text);
                state.fixes.edit(change);
            })?;
            self.catalog.backlog.push_back(id);
        } else {
            self.catalog.reindex(&mut self.store, slot, |state| state.fixes.edit(change))?;
        }
        self.delete_derived(&[id])?;
        self.erased.changed.insert(id);
        self.erased.notes.push((id, old, text.map(Arc::from)));
        self.note_erasure();
        Ok(())
    }
}
