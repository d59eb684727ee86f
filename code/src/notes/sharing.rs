//! Approved notes as a file for a team to commit: JSON Lines, sorted, so that git can merge it.

use deja_model::{Name, Standing};
use serde::{Deserialize, Serialize};

use super::anchor::Anchor;
use super::{NOTE_BYTES, Note, NoteKind, check_anchors};
use crate::Project;
use crate::error::{Result, check_text, refuse};
use crate::journal::Journal;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    deja_notes: u32,
}

#[derive(Serialize, Deserialize)]
struct Shared {
    kind: NoteKind,
    text: String,
    anchors: Vec<Anchor>,
}

/// What an import did.
#[derive(Debug, Default, Serialize)]
pub struct Imported {
    /// Notes that were new.
    pub added: usize,
    /// Notes that someone had approved again, for the code as it is now.
    pub renewed: usize,
    /// Notes that were known.
    pub unchanged: usize,
    /// What is wrong with each line that was left out.
    pub refused: Vec<String>,
}

impl Project {
    /// The approved notes as the text of a file, and how many they are. Those of the file as it was,
    /// `earlier`, stay unless they are known here: they are someone else's.
    pub fn export(&self, earlier: &str) -> Result<(String, usize)> {
        let notes = self.with_journal(|journal| journal.all::<Note>())?;
        let line = |note: Note| {
            let shared = Shared {
                kind: note.kind,
                text: note.text,
                anchors: note.anchors.iter().map(Anchor::portable).collect(),
            };
            serde_json::to_string(&shared).unwrap_or_default() + "\n"
        };
        let is_foreign = |line: &&str| {
            serde_json::from_str::<Shared>(line)
                .is_ok_and(|shared| notes.iter().all(|note| note.text != shared.text))
        };
        let mut lines = std::collections::BTreeSet::from_iter(
            earlier.lines().filter(is_foreign).map(|line| format!("{line}\n")),
        );
        lines
            .extend(notes.into_iter().filter(|note| note.standing == Standing::Approved).map(line));
        let count = lines.len();
        Ok((format!("{{\"deja_notes\":{VERSION}}}\n{}", String::from_iter(lines)), count))
    }

    /// Reads an export. If an agent asks, its notes become drafts and change none that is approved.
    pub fn import(&self, text: &str, author: Option<&Name>) -> Result<Imported> {
        let mut lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        match lines.next().map(|(_, line)| serde_json::from_str(line)) {
            Some(Ok(Header { deja_notes: VERSION })) => {}
            Some(Ok(Header { deja_notes })) => refuse!(
                "the notes are in format {deja_notes}, and this deja reads only format {VERSION}"
            ),
            _ => refuse!(
                "this is not what `deja code export` writes: it must start with {{\"deja_notes\":{VERSION}}}"
            ),
        }
        self.with_journal(|journal| {
            let mut known = Note::all(&self.index, journal)?;
            let mut done = Imported::default();
            for (number, line) in lines {
                let shared = serde_json::from_str(line).map_err(|error| {
                    crate::Error::Refused(error.to_string().replace(" at line 1", ""))
                });
                match shared.and_then(|shared| {
                    self.take_shared(journal, &mut known, shared, author, &mut done)
                }) {
                    Err(crate::Error::Refused(problem)) => {
                        done.refused.push(format!("line {}: {problem}", number + 1))
                    }
                    other => other?,
                }
            }
            Ok(done)
        })
    }

    fn take_shared(
        &self,
        journal: &mut Journal,
        known: &mut Vec<Note>,
        shared: Shared,
        author: Option<&Name>,
        done: &mut Imported,
    ) -> Result<()> {
        let Shared { kind, text, mut anchors } = shared;
        check_text("the note", &text, NOTE_BYTES)?;
        check_anchors(anchors.len())?;
        anchors.iter_mut().for_each(|anchor| anchor.follow(&self.index));
        let standing = if author.is_some() { Standing::Draft } else { Standing::Approved };
        let new = Note {
            id: String::new(),
            kind,
            text,
            anchors,
            standing,
            author: author.cloned(),
            evidence: Vec::new(),
            since: journal.now,
        };
        let shares_a_place = |old: &Note| {
            old.anchors.iter().any(|a| {
                new.anchors.iter().any(|b| {
                    (&a.place().path, &a.place().symbol) == (&b.place().path, &b.place().symbol)
                })
            })
        };
        match known
            .iter_mut()
            .find(|old| (old.kind, &old.text) == (kind, &new.text) && shares_a_place(old))
        {
            Some(old)
                if author.is_none()
                    && old.standing != Standing::Archived
                    && (old.standing == Standing::Draft || new.freshness() < old.freshness()) =>
            {
                *old = Note { id: old.id.clone(), ..new };
                journal.put(&old.id, old)?;
                done.renewed += 1;
            }
            Some(_) => done.unchanged += 1,
            None => {
                author.map_or(Ok(()), |_| self.check_room_for_drafts(known, 1))?;
                known.push(new.insert(journal)?);
                done.added += 1;
            }
        }
        Ok(())
    }
}
