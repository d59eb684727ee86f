//! Notes on code, which know when what they are about has changed.

mod anchor;
mod claims;
mod sharing;

use deja_model::{Name, Standing, Timestamp};
use serde::{Deserialize, Serialize};

pub use anchor::Freshness;
pub use claims::{Checked, Finding, Verdict};
pub use sharing::Imported;

use crate::Project;
use crate::error::{Result, check_text, refuse};
use crate::index::{Index, spelled};
use crate::journal::{Journal, Record};
use anchor::Anchor;

const NOTE_BYTES: usize = 4000;
pub(crate) const MAX_ANCHORS: usize = 16;
const RECALLED_NOTES: usize = 10;

/// What a note tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// What can go wrong here.
    Risk,
    /// What others rely on.
    Contract,
    /// Why it is as it is.
    Decision,
    /// How things are done here.
    Convention,
}

impl NoteKind {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        ["risk", "contract", "decision", "convention"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) id: String,
    kind: NoteKind,
    text: String,
    anchors: Vec<Anchor>,
    pub(crate) standing: Standing,
    /// The agent that wrote it, if one did.
    author: Option<Name>,
    /// The trajectories and commits that it rests on.
    evidence: Vec<String>,
    /// When it was written, reviewed, or last found in another state.
    pub(crate) since: Timestamp,
}

impl Record for Note {
    const LETTER: u8 = b'n';
    const NAME: &str = "note";
    const LIMIT: usize = 5000;
}

/// A note to be.
pub(crate) struct Draft<'a> {
    pub(crate) kind: NoteKind,
    pub(crate) text: &'a str,
    pub(crate) places: &'a [String],
    pub(crate) author: Option<Name>,
    pub(crate) evidence: Vec<String>,
}

/// A note, as it stands.
#[derive(Debug, Clone, Serialize)]
pub struct NoteView {
    /// Its id.
    pub id: String,
    /// What it tells.
    pub kind: NoteKind,
    /// Its words.
    pub text: String,
    /// Draft, approved or archived.
    pub standing: Standing,
    /// Historical if all its anchors in the code are, else stale if any is not current.
    pub freshness: Freshness,
    /// What it is about.
    pub anchors: Vec<AnchorView>,
    /// The agent that wrote it, if one did.
    pub author: Option<Name>,
    /// What it rests on.
    pub evidence: Vec<String>,
}

/// One thing that a note is about.
#[derive(Debug, Clone, Serialize)]
pub struct AnchorView {
    /// The file or folder where it was last seen, or `commit:ID`.
    pub path: String,
    /// The symbol, unless it is about all of that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub symbol: String,
    /// Where it was at first, if it has moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<String>,
    /// Whether it has changed.
    pub freshness: Freshness,
}

impl NoteView {
    /// On one line, with its text in quotes.
    pub fn line(&self) -> String {
        let place = |anchor: &AnchorView| {
            let was = anchor.was.as_ref().map(|was| format!(" (was {was})")).unwrap_or_default();
            let place = if anchor.path.is_empty() {
                ".".to_owned()
            } else {
                spelled(&anchor.path, &anchor.symbol)
            };
            let has_own_state = self.anchors.len() > 1 && anchor.freshness != Freshness::Current;
            format!(
                "{place}{was}{}",
                if has_own_state {
                    format!(" ({})", anchor.freshness.as_str())
                } else {
                    String::new()
                }
            )
        };
        let places = self.anchors.iter().map(place).collect::<Vec<_>>().join(", ");
        let kind = self.kind.as_str();
        let standing = self.standing.as_str();
        let freshness = self.freshness.as_str();
        deja_model::printable(&format!(
            "{} [{kind}, {standing}, {freshness}] {:?} on {places}",
            self.id, self.text
        ))
    }
}

impl Note {
    pub(crate) fn freshness(&self) -> Freshness {
        let has_code = self.anchors.iter().any(|anchor| !anchor.is_commit());
        let mut states = self
            .anchors
            .iter()
            .filter(|anchor| anchor.is_commit() != has_code)
            .map(|anchor| anchor.freshness);
        match states.clone().min() {
            Some(Freshness::Historical) => Freshness::Historical,
            _ if states.any(|state| state != Freshness::Current) => Freshness::Stale,
            _ => Freshness::Current,
        }
    }

    pub(crate) fn view(&self) -> NoteView {
        let anchor = |anchor: &Anchor| {
            let place = anchor.place();
            let origin = spelled(&anchor.origin.path, &anchor.origin.symbol);
            let was = Some(origin).filter(|origin| *origin != spelled(&place.path, &place.symbol));
            let path = format!("{}{}", if anchor.is_commit() { "commit:" } else { "" }, place.path);
            AnchorView { path, symbol: place.symbol.clone(), was, freshness: anchor.freshness }
        };
        let Self { id, kind, text, standing, author, evidence, .. } = self.clone();
        NoteView {
            id,
            kind,
            text,
            standing,
            freshness: self.freshness(),
            anchors: self.anchors.iter().map(anchor).collect(),
            author,
            evidence,
        }
    }

    /// Looks for its anchors in the code as it is now, and keeps what was found.
    pub(crate) fn follow(mut self, index: &Index, journal: &mut Journal) -> Result<Self> {
        let before = self.freshness();
        self.anchors.iter_mut().for_each(|anchor| anchor.follow(index));
        if self.standing != Standing::Draft && before != self.freshness() {
            self.since = journal.now;
        }
        journal.put(&self.id, &self).map(|()| self)
    }

    /// Whether a branch that is not checked out here may still have what it is about.
    pub(crate) fn is_on_a_branch(&self, index: &Index) -> bool {
        let reader = index.repository.reader();
        let has = |commit: &String, place: &anchor::Location| {
            let name = place.symbol.rsplit('.').next().unwrap_or_default();
            reader.text_at(commit, &place.path).is_some_and(|text| text.contains(name))
        };
        let others = reader
            .branches()
            .into_iter()
            .filter(|commit| Some(commit) != index.history.head.as_ref());
        others
            .into_iter()
            .any(|commit| self.anchors.iter().any(|anchor| has(&commit, anchor.place())))
    }

    /// Every note, as it stands now.
    pub(crate) fn all(index: &Index, journal: &mut Journal) -> Result<Vec<Self>> {
        journal.all::<Self>()?.into_iter().map(|note| note.follow(index, journal)).collect()
    }

    /// Gives it an id and a memory.
    fn insert(mut self, journal: &mut Journal) -> Result<Self> {
        if journal.is_full::<Self>() {
            refuse!(
                "there are {} notes, which is the limit; reject some, or run `deja code vacuum`",
                Self::LIMIT
            );
        }
        self.id = journal.new_id::<Self>()?;
        journal.remember::<Self>(&self.id, &self.text)?;
        journal.put(&self.id, &self).map(|()| self)
    }
}

impl Project {
    /// Anchors a note to symbols, files, folders or commits. An agent's is a draft.
    pub fn note(
        &self,
        kind: NoteKind,
        text: &str,
        places: &[String],
        author: Option<Name>,
    ) -> Result<NoteView> {
        let draft = Draft { kind, text, places, author, evidence: Vec::new() };
        self.with_journal(|journal| Ok(self.add_note(journal, draft)?.view()))
    }

    pub(crate) fn add_note(
        &self,
        journal: &mut Journal,
        Draft { kind, text, places, author, evidence }: Draft,
    ) -> Result<Note> {
        check_text("the note", text, NOTE_BYTES)?;
        check_anchors(places.len())?;
        let anchors: Vec<_> =
            places.iter().map(|place| Anchor::new(&self.index, place)).collect::<Result<_>>()?;
        let standing = if author.is_some() { Standing::Draft } else { Standing::Approved };
        let text = text.trim().to_owned();
        let notes = journal.all::<Note>()?;
        let is_same = |note: &&Note| {
            (note.kind, &note.text, &note.anchors) == (kind, &text, &anchors)
                && [standing, Standing::Approved].contains(&note.standing)
        };
        if let Some(same) = notes.iter().find(is_same) {
            return Ok(same.clone());
        } else if author.is_some() {
            self.check_room_for_drafts(&notes, 1)?;
        }
        Note {
            id: String::new(),
            kind,
            text,
            anchors,
            standing,
            author,
            evidence,
            since: journal.now,
        }
        .insert(journal)
    }

    fn check_room_for_drafts(&self, notes: &[Note], more: usize) -> Result<()> {
        let drafts = notes.iter().filter(|note| note.standing == Standing::Draft).count();
        let limit = self.settings.max_drafts;
        if drafts + more > limit {
            refuse!(
                "{drafts} drafts wait for review, and memory.max_drafts is {limit}; a person must go through `deja code notes --state draft`"
            );
        }
        Ok(())
    }

    /// Every note, the oldest first; or those that `text` recalls, the best first.
    pub fn notes(&self, text: Option<&str>) -> Result<Vec<NoteView>> {
        self.with_journal(|journal| {
            let all = Note::all(&self.index, journal)?;
            let Some(text) = text else { return Ok(all.iter().map(Note::view).collect()) };
            Ok(journal
                .recall::<Note>("notes", text, RECALLED_NOTES)?
                .iter()
                .map(|(note, _)| note.view())
                .collect())
        })
    }

    /// A person's word that a note holds for the code as it is now. `places` replace its anchors.
    pub fn approve(&self, id: &str, places: &[String]) -> Result<NoteView> {
        if !places.is_empty() {
            check_anchors(places.len())?;
        }
        self.review(id, Standing::Approved, |note| {
            if !places.is_empty() {
                note.anchors = places
                    .iter()
                    .map(|place| Anchor::new(&self.index, place))
                    .collect::<Result<_>>()?;
            } else if note.freshness() == Freshness::Historical {
                refuse!("what {id} is about is gone; say with --on what it is about now");
            }
            note.anchors
                .retain(|anchor| anchor.is_commit() || anchor.freshness != Freshness::Historical);
            note.anchors.iter_mut().for_each(Anchor::renew);
            Ok(())
        })
    }

    /// Keeps a note for the record, and shows it no more.
    pub fn archive(&self, id: &str) -> Result<NoteView> {
        self.review(id, Standing::Archived, |_| Ok(()))
    }

    fn review(
        &self,
        id: &str,
        standing: Standing,
        change: impl FnOnce(&mut Note) -> Result<()>,
    ) -> Result<NoteView> {
        self.with_journal(|journal| {
            let mut note = journal.get::<Note>(id)?.follow(&self.index, journal)?;
            change(&mut note)?;
            note.standing = standing;
            note.since = journal.now;
            Ok(note.follow(&self.index, journal)?.view())
        })
    }

    /// Deletes a note.
    pub fn reject(&self, id: &str) -> Result<NoteView> {
        self.with_journal(|journal| {
            let note = journal.get::<Note>(id)?;
            journal.remove::<Note>(&note.id).map(|()| note.view())
        })
    }
}

fn check_anchors(count: usize) -> Result<()> {
    if !(1..=MAX_ANCHORS).contains(&count) {
        refuse!("a note needs from 1 to {MAX_ANCHORS} anchors; `.` is the whole repository");
    }
    Ok(())
}
