//! What searches have taught: which edges led to the fix, and which reports to which files.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::seeds::{Scoreboard, Signal};
use crate::Project;
use crate::error::{Result, refuse};
use crate::index::{EdgeKind, Index};
use crate::journal::{Journal, Record};
use crate::notes::Note;
use crate::syntax::Role;
use crate::words::{Term, overlap};

/// A report must share this much of its words with another to be like it.
const MIN_LIKENESS: f32 = 0.2;
const MAX_NAMED: usize = 100;
/// So that no edge drowns all others, however often it has helped.
const MAX_STRENGTH: f32 = 4.0;

/// An edge between two files, by their names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Hop {
    kind: EdgeKind,
    from: String,
    to: String,
}

impl Hop {
    pub(super) fn new(kind: EdgeKind, from: &str, to: &str) -> Self {
        Self { kind, from: from.to_owned(), to: to.to_owned() }
    }
}

/// A recent search, kept so that feedback can name it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Search {
    /// Sorted.
    pub(super) terms: Vec<Term>,
    /// The edges that led to each file.
    pub(super) ways: BTreeMap<String, Vec<Hop>>,
}

impl Record for Search {
    const LETTER: u8 = b's';
    const NAME: &str = "search";
    const LIMIT: usize = 200;
    const HAS_MEMORY: bool = false;
}

/// What came of a search. Feedback on it again replaces what was said of the same files.
#[derive(Serialize, Deserialize)]
struct Lesson {
    search: String,
    terms: Vec<Term>,
    /// Whether each helped, and the edges that had led there.
    files: BTreeMap<String, (bool, Vec<Hop>)>,
    /// Whether each helped.
    #[serde(default)]
    notes: BTreeMap<String, bool>,
}

impl Record for Lesson {
    const LETTER: u8 = b'l';
    const NAME: &str = "lesson";
    const LIMIT: usize = 1000;
    const HAS_MEMORY: bool = false;
}

/// The lessons, ready for a search.
pub(super) struct PastFeedback {
    lessons: Vec<Lesson>,
    /// How often each edge helped and misled, by [`Self::key`].
    edges: HashMap<u64, [f32; 2]>,
}

impl PastFeedback {
    fn key(kind: EdgeKind, from: &str, to: &str) -> u64 {
        deja_model::stable_hash([kind.verb(), from, to])
    }

    pub(super) fn load(journal: &Journal) -> Result<Self> {
        let lessons = journal.all::<Lesson>()?;
        let mut edges = HashMap::<_, [f32; 2]>::default();
        for (has_helped, hops) in lessons.iter().flat_map(|lesson| lesson.files.values()) {
            hops.iter().for_each(|hop| {
                edges.entry(Self::key(hop.kind, &hop.from, &hop.to)).or_default()
                    [usize::from(!has_helped)] += 1.0
            });
        }
        Ok(Self { lessons, edges })
    }

    /// What an edge's weight is multiplied by: 1 until there is feedback on it.
    pub(super) fn strength(&self, kind: EdgeKind, from: &str, to: &str) -> f32 {
        self.edges
            .get(&Self::key(kind, from, to))
            .map_or(1.0, |[helped, misled]| ((1.0 + helped) / (1.0 + misled)).min(MAX_STRENGTH))
    }

    /// For each note that was judged for reports like this one, how far it helped or misled.
    pub(super) fn on_notes(&self, terms: &[Term]) -> HashMap<&str, f32> {
        let mut advice = HashMap::<&str, f32>::default();
        for (lesson, likeness) in self.like(terms) {
            for (note, has_helped) in &lesson.notes {
                *advice.entry(note).or_default() += if *has_helped { likeness } else { -likeness };
            }
        }
        advice
    }

    fn like(&self, terms: &[Term]) -> Vec<(&Lesson, f32)> {
        let all = self.lessons.iter().map(|lesson| (lesson, overlap(&lesson.terms, terms)));
        all.filter(|(_, likeness)| *likeness >= MIN_LIKENESS).collect()
    }

    /// Adds what is known of reports like this one.
    pub(super) fn advise(&self, scoreboard: &mut Scoreboard, terms: &[Term]) {
        let mut advice: BTreeMap<usize, (f32, &str)> = BTreeMap::new();
        for (lesson, likeness) in self.like(terms) {
            for (path, (has_helped, _)) in &lesson.files {
                let Some(file) =
                    scoreboard.index.id_of(path).or_else(|| scoreboard.index.history.moved(path))
                else {
                    continue;
                };
                let (share, search) = advice.entry(file).or_default();
                *share += if *has_helped { likeness } else { -likeness };
                *search = &lesson.search;
            }
        }
        for (file, (share, search)) in advice {
            let said = format!(
                "it {} with {search}, which was like this",
                if share > 0.0 { "helped" } else { "misled" }
            );
            scoreboard.add(file, Signal::Feedback, share.clamp(-1.0, 1.0), vec![said]);
        }
    }
}

/// What feedback changed.
#[derive(Debug, Default, Serialize)]
pub struct Reinforced {
    /// The files and notes that were credited or blamed.
    pub credited: Vec<String>,
    /// The edges that had led to those files.
    pub edges: usize,
}

pub(crate) fn reinforce(
    index: &Index,
    journal: &mut Journal,
    id: &str,
    verdicts: &[(String, bool)],
) -> Result<Reinforced> {
    let search = journal.get::<Search>(id)?;
    let mut done = Reinforced::default();
    // A lesson has its search's number.
    let lesson_id = Lesson::id(Search::number(id).unwrap_or_default());
    let mut lesson = journal.find(&lesson_id)?.unwrap_or(Lesson {
        search: id.to_owned(),
        terms: search.terms,
        files: BTreeMap::new(),
        notes: BTreeMap::new(),
    });
    for (named, has_helped) in verdicts.iter().take(MAX_NAMED) {
        if Note::number(named).is_some() {
            journal.get::<Note>(named)?;
            journal.credit::<Note>(id, named, *has_helped)?;
            lesson.notes.insert(named.clone(), *has_helped);
            done.credited.push(named.clone());
            continue;
        }
        let path = index.files[index.locate(named)?.file].path.clone();
        let hops = search.ways.get(&path).cloned().unwrap_or_default();
        done.edges += hops.len();
        done.credited.push(path.clone());
        lesson.files.insert(path, (*has_helped, hops));
    }
    journal.make_room::<Lesson>()?;
    journal.put(&lesson_id, &lesson)?;
    Ok(done)
}

impl Project {
    /// Says which files and notes helped with a search and which misled. The source files that the
    /// commit `fix` changed count as having helped.
    pub fn feedback(
        &self,
        search: &str,
        helped: &[String],
        misled: &[String],
        fix: Option<&str>,
    ) -> Result<Reinforced> {
        let fixed =
            fix.map(|revision| self.index.repository.reader().commit(revision)).transpose()?;
        let fixed = fixed.iter().flat_map(|commit| &commit.changes).map(|change| &change.path);
        let fixed = fixed
            .filter(|path| self.index.file(path).is_some_and(|file| file.role == Role::Source));
        let verdicts: Vec<_> = helped
            .iter()
            .chain(fixed)
            .map(|named| (named.clone(), true))
            .chain(misled.iter().map(|named| (named.clone(), false)))
            .collect();
        match verdicts.len() {
            0 => refuse!("feedback needs --helped, --misled, or a --commit that changes source"),
            count if count > MAX_NAMED => {
                refuse!("this feedback names {count} files; the limit is {MAX_NAMED}")
            }
            _ => self.with_journal(|journal| reinforce(&self.index, journal, search, &verdicts)),
        }
    }
}
