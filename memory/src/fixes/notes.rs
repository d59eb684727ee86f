//! The notes on what fixed one memory, with the record of each.

use std::sync::Arc;
use std::time::Duration;

use deja_model::{Fix, Name, Timestamp, filled, stable_hash};
use serde::{Deserialize, Serialize};

use crate::novelty::Mark;
use crate::provenance::Origin;

const MAX_NOTES: usize = 8;
/// Lines that were on their way when a fix was recorded say nothing against it.
const GRACE: Duration = Duration::from_secs(60);
/// A fault that comes back later than this is a new occurrence, which the fix may well cure again.
const TRIAL: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) text: Arc<str>,
    /// When it was last recorded.
    pub(crate) time: Timestamp,
    pub(crate) helped: u16,
    pub(crate) failed: u16,
    /// Whether a relapse would still count against it.
    pub(crate) is_on_trial: bool,
    /// The event that it was recorded on: its origin, labels, id, words and the values that identify it.
    pub(crate) origin: Origin,
    pub(crate) labels: u32,
    pub(crate) event: Option<Name>,
    pub(crate) recorded_on: Arc<str>,
    pub(crate) marks: Vec<Mark>,
}

impl Note {
    /// It changes with the text, so that an edit made from a stale page is refused.
    pub(crate) fn id(&self) -> Name {
        format!("{:08x}", stable_hash([&*self.text]) as u32).into()
    }

    fn record(&self) -> i32 {
        i32::from(self.helped) - i32::from(self.failed)
    }

    /// Whether it has not failed more often than it has helped again.
    pub(crate) fn holds(&self) -> bool {
        self.record() >= 0
    }

    pub(crate) fn view(&self) -> Fix {
        filled!(Fix {
            id: self.id(),
            text: Arc::clone(&self.text),
            time: self.time,
            recorded_on: Arc::clone(&self.recorded_on),
            helped: self.helped,
            failed: self.failed,
        })
    }
}

/// The most helpful first, and of equally helpful ones the newest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Notes(Vec<Note>);

impl std::ops::Deref for Notes {
    type Target = [Note];

    fn deref(&self) -> &[Note] {
        &self.0
    }
}

impl Notes {
    /// Adds a note in place of the least helpful, if there is no room. One that is recorded again
    /// for the same problem has helped again.
    pub(crate) fn add(&mut self, mut note: Note) {
        // Each source keeps its own, so that forgetting one takes no other's away.
        let known = self.0.iter().position(|held| {
            (&held.text, &held.marks, held.origin.source)
                == (&note.text, &note.marks, note.origin.source)
        });
        if let Some(known) = known.map(|index| self.0.remove(index)) {
            note.helped = note.helped.saturating_add(known.helped).saturating_add(1);
            note.failed = note.failed.saturating_add(known.failed);
        }
        self.0.truncate(MAX_NOTES - 1);
        // Only the latest remedy can be blamed for a relapse.
        self.0.iter_mut().for_each(|held| held.is_on_trial &= held.origin != note.origin);
        self.0.insert(0, note);
        self.sort();
    }

    /// Changes or, where `change` returns false, removes each note.
    pub(crate) fn edit(&mut self, change: impl FnMut(&mut Note) -> bool) {
        self.0.retain_mut(change);
        self.sort();
    }

    /// Changes the record of the first note that `is_meant`.
    pub(crate) fn judge(
        &mut self,
        is_meant: impl Fn(&Note) -> bool,
        change: impl FnOnce(&mut Note),
    ) {
        self.0.iter_mut().find(|note| is_meant(note)).map(change);
        self.sort();
    }

    /// Hears that the fault has come again, and returns the note that this shows not to have held.
    pub(crate) fn hear_repeat(
        &mut self,
        time: Timestamp,
        is_same_fault: impl Fn(&Note) -> bool,
    ) -> Option<Arc<str>> {
        let is_tried = |note: &&mut Note| note.is_on_trial && time.since(note.time) >= GRACE;
        let note = self.0.iter_mut().filter(is_tried).find(|note| is_same_fault(note))?;
        note.is_on_trial = false;
        let failed = (time.since(note.time) <= TRIAL).then(|| Arc::clone(&note.text))?;
        note.failed = note.failed.saturating_add(1);
        self.sort();
        Some(failed)
    }

    fn sort(&mut self) {
        self.0.sort_by_key(|note| std::cmp::Reverse((note.record(), note.time)));
    }

    /// At least their encoded size.
    pub(crate) fn size(&self) -> usize {
        let size = |note: &Note| {
            let event = note.event.as_ref().map_or(0, |id| id.len());
            41 + note.text.len() + event + note.recorded_on.len() + 11 * note.marks.len()
        };
        self.0.iter().map(size).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_millis(minute * 60_000)
    }

    fn note(text: &str, at: i64) -> Note {
        Note { text: text.into(), time: minute(at), is_on_trial: true, ..Note::default() }
    }

    #[test]
    fn the_note_that_helped_most_comes_first_and_is_never_pushed_out() {
        let mut notes = Notes::default();
        notes.add(note("proven", 0));
        notes.add(note("proven", 1));
        (2..30).for_each(|at| notes.add(note(&format!("guess {at}"), at)));
        assert_eq!([&*notes[0].text, &*notes[1].text], ["proven", "guess 29"]);
        assert_eq!(notes.len(), MAX_NOTES);
    }

    #[test]
    fn a_relapse_counts_once_and_only_soon_after_the_fix() {
        for (repeats, relapses) in [(&[0, 5, 6][..], 1), (&[0, 600, 601], 0)] {
            let mut notes = Notes::default();
            notes.add(note("Restarted it.", 0));
            let heard = repeats.iter().filter_map(|&at| notes.hear_repeat(minute(at), |_| true));
            assert_eq!(heard.count(), relapses);
            assert_eq!(notes[0].holds(), relapses == 0);
        }
    }
}
