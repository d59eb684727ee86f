//! What recurs across trajectories, distilled into advice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Outcome, Trajectory};
use crate::Project;
use crate::error::{Result, refuse};
use crate::journal::{Journal, Record};
use crate::notes::{Draft, NoteKind, NoteView};
use crate::syntax::Role;

/// Something recurs when it happened this often, and in at least half of the changes to its file.
const MIN_TRAJECTORIES: usize = 2;
/// A larger change says nothing about any one of its files.
const MAX_FILES: usize = 12;
const KEPT_EVIDENCE: usize = 20;

/// Advice that no person has checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Experience {
    /// Its id.
    pub id: String,
    /// The file that it is about.
    pub path: String,
    /// What sort of note it would make.
    pub kind: NoteKind,
    /// The advice.
    pub text: String,
    /// The latest trajectories in which it held.
    pub evidence: Vec<String>,
    /// In how many it held.
    pub held: usize,
    /// How many changed the file.
    pub of: usize,
    /// The note that it was promoted to.
    pub note: Option<String>,
}

impl Record for Experience {
    const LETTER: u8 = b'e';
    const NAME: &str = "experience";
    const LIMIT: usize = 1000;
}

/// What one trajectory suggests about one of its files.
fn observations(trajectory: &Trajectory, path: &str) -> Vec<(NoteKind, String)> {
    let mut seen = Vec::new();
    let is_success = trajectory.outcome == Outcome::Success;
    if trajectory.forbidden.iter().any(|other| other == path) {
        seen.push((
            NoteKind::Risk,
            format!("{path} gets changed when it was declared off limits."),
        ));
    } else if !trajectory.unexpected.iter().any(|other| other == path) && is_success {
        seen.extend(trajectory.unexpected.iter().map(|other| {
            (NoteKind::Contract, format!("A change to {path} also needs one to {other}."))
        }));
    }
    if trajectory.outcome == Outcome::Failure {
        seen.push((NoteKind::Risk, format!("Changes to {path} tend to fail.")));
    }
    for check in trajectory.checks.iter().filter(|check| is_success || !check.passed) {
        seen.push(match check.passed {
            true => (
                NoteKind::Convention,
                format!("Changes to {path} are checked with `{}`.", check.name),
            ),
            false => (NoteKind::Risk, format!("Changes to {path} tend to break `{}`.", check.name)),
        });
    }
    seen.sort_unstable();
    seen.dedup();
    seen
}

impl Project {
    /// Distils the trajectories anew, and returns the experiences. One keeps its id while it holds.
    pub fn consolidate(&self) -> Result<Vec<Experience>> {
        self.with_journal(|journal| self.distil(journal))
    }

    pub(crate) fn distil(&self, journal: &mut Journal) -> Result<Vec<Experience>> {
        let trajectories = journal.all::<Trajectory>()?;
        let mut changes = BTreeMap::<_, usize>::new();
        let mut recurring = BTreeMap::<_, Vec<_>>::new();
        for trajectory in
            trajectories.iter().rev().filter(|trajectory| trajectory.changed.len() <= MAX_FILES)
        {
            for path in trajectory
                .changed
                .iter()
                .filter(|path| self.index.file(path).is_some_and(|file| file.role != Role::Test))
            {
                *changes.entry(path).or_default() += 1;
                observations(trajectory, path).into_iter().for_each(|(kind, text)| {
                    recurring.entry((text, kind, path)).or_default().push(trajectory.id.clone())
                });
            }
        }
        let mut known: BTreeMap<String, Experience> = journal
            .all::<Experience>()?
            .into_iter()
            .map(|experience| (experience.text.clone(), experience))
            .collect();
        let holding = recurring.into_iter().filter(|((.., path), evidence)| {
            evidence.len() >= MIN_TRAJECTORIES && 2 * evidence.len() >= changes[path]
        });
        let holding: Vec<_> = holding
            .take(Experience::LIMIT)
            .map(|(key, evidence)| (known.remove(&key.0), key, evidence))
            .collect();
        known.values().try_for_each(|lapsed| journal.remove::<Experience>(&lapsed.id))?;
        for (old, (text, kind, path), mut evidence) in holding {
            let (id, note) = old.map_or_else(
                || journal.new_id::<Experience>().map(|id| (id, None)),
                |old| Ok((old.id, old.note)),
            )?;
            let held = evidence.len();
            evidence.truncate(KEPT_EVIDENCE);
            journal.put(
                &id,
                &Experience {
                    id: id.clone(),
                    path: path.clone(),
                    kind,
                    text,
                    evidence,
                    held,
                    of: changes[path],
                    note,
                },
            )?;
        }
        journal.all()
    }

    /// A person's word that an experience holds. It becomes an approved note, with its evidence.
    pub fn promote(&self, id: &str) -> Result<NoteView> {
        self.with_journal(|journal| {
            let mut experience: Experience = journal.get(id)?;
            if let Some(note) = &experience.note {
                refuse!("{id} has been promoted already, to {note}");
            }
            let Experience { kind, text, path, evidence, .. } = experience.clone();
            let note = self.add_note(
                journal,
                Draft { kind, text: &text, places: &[path], author: None, evidence },
            )?;
            experience.note = Some(note.id.clone());
            journal.put(id, &experience).map(|()| note.view())
        })
    }
}
