//! What is let go of, and when.

use std::time::Duration;

use deja_model::Standing;
use serde::Serialize;

use crate::Project;
use crate::error::Result;
use crate::failures::Pattern;
use crate::journal::Journal;
use crate::notes::{Freshness, Note};
use crate::trajectories::{Outcome, Trajectory};

const DAY: Duration = Duration::from_secs(86_400);
/// Long enough for any revert that is going to come.
const HISTORICAL_NOTES: Duration = DAY.saturating_mul(180);
const OPEN_TRAJECTORIES: Duration = DAY.saturating_mul(7);
const TRAJECTORIES: Duration = DAY.saturating_mul(365);

/// What retention removed, or would.
#[derive(Debug, Default, Serialize)]
pub struct Vacuumed {
    /// Drafts that nobody reviewed, and notes that have long been historical or archived.
    pub notes: Vec<String>,
    /// Trajectories that were left open, and count as abandoned.
    pub abandoned: Vec<String>,
    /// Old trajectories.
    pub trajectories: Vec<String>,
    /// Old failures, and old fixes that kept failing.
    pub patterns: Vec<String>,
}

impl Project {
    /// Applies retention as if `ahead` had passed, and drops from the index what this checkout does
    /// not use. An approved note on code that is still there is never removed.
    pub fn vacuum(&self, ahead: Duration, is_dry_run: bool) -> Result<Vacuumed> {
        let mut journal = self.journal()?;
        let notes = Note::all(&self.index, &mut journal)?;
        let done = self.retain(&mut journal, &notes, ahead)?;
        if !is_dry_run {
            self.distil(&mut journal)?;
            // An open change will need the outlines of its files as they were.
            let has_open =
                journal.all::<Trajectory>()?.iter().any(|change| change.outcome == Outcome::Open);
            journal.close()?;
            self.index.prune(!has_open)?;
        }
        Ok(done)
    }

    fn retain(&self, journal: &mut Journal, notes: &[Note], ahead: Duration) -> Result<Vacuumed> {
        let now = journal.now.after(ahead);
        let mut done = Vacuumed::default();
        for note in notes {
            let life = match (note.standing, note.freshness()) {
                (Standing::Draft, _) => self.settings.draft_life.0,
                (Standing::Archived, _) => HISTORICAL_NOTES,
                (_, Freshness::Historical) if !note.is_on_a_branch(&self.index) => HISTORICAL_NOTES,
                _ => Duration::MAX,
            };
            if now.since(note.since) > life {
                journal.remove::<Note>(&note.id)?;
                done.notes.push(note.id.clone());
            }
        }
        for trajectory in journal.all::<Trajectory>()? {
            let id = trajectory.id.clone();
            let age = now.since(trajectory.started);
            if trajectory.outcome == Outcome::Open && age > OPEN_TRAJECTORIES {
                trajectory.abandon(journal)?;
                done.abandoned.push(id.clone());
            }
            if age > TRAJECTORIES {
                journal.remove::<Trajectory>(&id)?;
                done.trajectories.push(id);
            }
        }
        done.patterns = Pattern::prune(journal, now)?;
        Ok(done)
    }
}
