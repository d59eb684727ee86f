//! What a finished change teaches: draft notes, and credit for the search that led to it.

use super::{Outcome, Trajectory};
use crate::Project;
use crate::error::{Error, Result};
use crate::find::{Search, reinforce};
use crate::index::Index;
use crate::journal::Journal;
use crate::notes::{Draft, MAX_ANCHORS, NoteKind};
use crate::syntax::Role;

impl Trajectory {
    /// What might be worth a note, and where.
    fn lessons(&self, index: &Index) -> Vec<(NoteKind, String, Vec<String>)> {
        let is_source = |place: &&String| {
            index.locate(place).is_ok_and(|place| index.files[place.file].role == Role::Source)
        };
        let there = |places: &[String]| {
            Vec::from_iter(
                places
                    .iter()
                    .filter(|place| index.locate(place).is_ok())
                    .take(MAX_ANCHORS)
                    .cloned(),
            )
        };
        let symbols = there(&Vec::from_iter(self.symbols.iter().filter(is_source).cloned()));
        let declared = Vec::from_iter(
            self.plan.scope.iter().filter(|entry| index.holds(entry)).take(MAX_ANCHORS).cloned(),
        );
        let places = [symbols, there(&self.changed), declared]
            .into_iter()
            .find(|places| !places.is_empty())
            .unwrap_or_default();
        let intent = &self.plan.intent;
        let summary = &self.summary;
        let mut lessons = Vec::new();
        match self.outcome {
            Outcome::Success if !self.changed.is_empty() => lessons.push((
                NoteKind::Decision,
                format!("Changed in order to: {intent}\n{summary}"),
                places,
            )),
            Outcome::Failure => lessons.push((
                NoteKind::Risk,
                format!("This was tried here, and failed: {intent}\n{summary}"),
                places,
            )),
            _ => {}
        }
        let strayed = there(&[&self.forbidden[..], &self.unexpected].concat());
        lessons.push((
            NoteKind::Risk,
            format!("This was changed too, outside the declared scope, in order to: {intent}"),
            strayed,
        ));
        lessons.retain(|(_, _, places)| !places.is_empty());
        lessons
    }
}

impl Project {
    pub(super) fn learn_from(
        &self,
        journal: &mut Journal,
        trajectory: &mut Trajectory,
    ) -> Result<()> {
        for (kind, text, places) in trajectory.lessons(&self.index) {
            let author = trajectory.plan.agent.clone().or(Some("deja".into()));
            match self.add_note(
                journal,
                Draft {
                    kind,
                    text: &text,
                    places: &places,
                    author,
                    evidence: vec![trajectory.id.clone()],
                },
            ) {
                Err(Error::Refused(problem)) => tracing::warn!("no note is proposed: {problem}"),
                note => trajectory.notes.push(note?.id),
            }
        }
        let fixed = trajectory
            .changed
            .iter()
            .filter(|path| self.index.file(path).is_some_and(|file| file.role == Role::Source));
        match &trajectory.plan.search {
            Some(search)
                if trajectory.outcome == Outcome::Success
                    && journal.find::<Search>(search)?.is_some() =>
            {
                reinforce(
                    &self.index,
                    journal,
                    search,
                    &Vec::from_iter(fixed.map(|path| (path.clone(), true))),
                )
                .map(drop)
            }
            _ => Ok(()),
        }
    }
}
