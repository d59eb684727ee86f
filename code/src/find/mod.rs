//! From a report to the code that it is about: seed, walk, and show why.

mod clues;
mod feedback;
mod pack;
mod seeds;
mod walk;

use deja_model::{Standing, clip};
use foldhash::HashMap;
use serde::Serialize;

pub use feedback::Reinforced;
pub(crate) use feedback::{Search, reinforce};
pub use seeds::Signal;

use crate::Project;
use crate::error::{Result, check_text};
use crate::index::{CommitView, EdgeKind, FileId};
use crate::journal::Journal;
use crate::notes::{Freshness, Note, NoteView};
use crate::output;
use crate::syntax::{Role, SymbolKind};
use crate::text::{first_line, plain_log, tail};
use crate::words::{Bag, Term, best};
use feedback::PastFeedback;
use seeds::Scoreboard;
use walk::Walk;

/// The most that may be asked about. CI logs are long.
pub const MAX_REPORT_BYTES: usize = 16 << 20;
/// Of a longer report, only the start, its failures and its end are read.
const READ_BYTES: usize = 48 << 10;
/// How much of a report stands for it in lessons and for notes.
const GIST_BYTES: usize = 1000;
const SHOWN_SYMBOLS: usize = 3;
const SHOWN_FIXES: usize = 3;
const SHOWN_NOTES: usize = 5;
/// Evidence that adds less is not shown.
const FAINT: f32 = 0.05;
const TITLE_BYTES: usize = 300;
/// The best files, whose routes are kept for feedback.
const FEEDBACK_FILES: usize = 30;
/// The best files, whose past fixes and notes are shown.
const FILES_WITH_FIXES: usize = 5;
const FILES_WITH_NOTES: usize = 3;

/// How to search.
#[derive(Debug, Clone)]
pub struct FindOptions {
    /// The most files to return.
    pub limit: usize,
    /// The size of the context pack; 0 for none.
    pub max_tokens: usize,
    /// Signals to leave out, to see what they earn.
    pub off: Vec<Signal>,
}

/// Where a report points.
#[derive(Debug, Serialize)]
pub struct Found {
    /// What feedback calls this search.
    pub id: String,
    /// The best first.
    pub files: Vec<FoundFile>,
    /// How far the first is ahead of the second, from 0 to 1.
    pub confidence: f32,
    /// How many steps of the graph were taken.
    pub depth: usize,
    /// Past fixes that were described like this.
    pub fixes: Vec<CommitView>,
    /// Notes on the best files, or like the report.
    pub notes: Vec<NoteView>,
    /// The notes, fixes and best symbols as text, within the budget.
    pub context: String,
    /// The time that it took on the loaded index.
    pub milliseconds: f32,
}

/// A file that may be at fault.
#[derive(Debug, Serialize)]
pub struct FoundFile {
    /// From the top of the repository.
    pub path: String,
    /// From 0 to 1.
    pub score: f32,
    /// What it is for.
    pub role: Role,
    /// Its symbols that fit best.
    pub symbols: Vec<FoundSymbol>,
    /// Why it is here, the strongest first.
    pub evidence: Vec<Evidence>,
}

/// A symbol that may be at fault.
#[derive(Debug, Serialize)]
pub struct FoundSymbol {
    /// Empty for lines that are in no symbol.
    pub name: String,
    /// What it is.
    pub kind: SymbolKind,
    /// Its first and last line.
    pub lines: [u32; 2],
    /// How well it fits, against other symbols.
    pub score: f32,
}

/// One reason for a file.
#[derive(Debug, Clone, Serialize)]
pub struct Evidence {
    /// Its kind.
    pub signal: Signal,
    /// What it adds.
    pub score: f32,
    /// The steps from the report to the file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<String>,
}

/// An issue, a trace or a log, cleaned and cut to what matters.
struct Report {
    text: String,
}

impl Report {
    fn new(text: &str) -> Self {
        let text = plain_log(text);
        if text.len() <= READ_BYTES {
            return Self { text };
        }
        let failures = output::failures_in(&text);
        let failures: String = failures
            .iter()
            .map(|failure| format!("{}\n{}\n", failure.error, failure.output))
            .collect();
        let third = READ_BYTES / 3;
        Self { text: [clip(&failures, third), clip(&text, third), tail(&text, third)].join("\n") }
    }

    /// A trace or a log has no title, and its error says most.
    fn title(&self) -> &str {
        let first = first_line(&self.text);
        let is_output = first.starts_with("Traceback")
            || !first.starts_with(|c: char| c.is_alphanumeric() || "[`\"'#-".contains(c));
        clip(output::error_line(&self.text).filter(|_| is_output).unwrap_or(first), TITLE_BYTES)
    }

    fn gist(&self) -> String {
        let start = clip(self.text.trim(), GIST_BYTES);
        if start.starts_with(self.title()) {
            start.to_owned()
        } else {
            format!("{}\n{start}", self.title())
        }
    }
}

/// What a file's score is multiplied by. A fault is mostly in the code itself.
fn role_share(role: Role) -> f32 {
    match role {
        Role::Source => 1.0,
        Role::Test | Role::Config | Role::Doc => 0.5,
        Role::Other => 0.4,
    }
}

fn ranked(scoreboard: &Scoreboard, limit: usize) -> Vec<(FileId, f32)> {
    best(
        scoreboard
            .index
            .files
            .iter()
            .enumerate()
            .map(|(id, file)| scoreboard.score(id) * role_share(file.role)),
        limit,
    )
}

fn lead(ranked: &[(FileId, f32)]) -> f32 {
    match ranked {
        [] => 0.0,
        [_] => 1.0,
        [(_, first), (_, second), ..] => 1.0 - second / first,
    }
}

impl Project {
    /// The files and symbols that an issue, a stack trace or a CI log is about.
    pub fn find(&self, text: &str, options: &FindOptions) -> Result<Found> {
        self.with_journal(|journal| self.find_with(journal, text, options))
    }

    pub(crate) fn find_with(
        &self,
        journal: &mut Journal,
        text: &str,
        options: &FindOptions,
    ) -> Result<Found> {
        check_text("the text to find", text, MAX_REPORT_BYTES)?;
        let report = Report::new(text);
        check_text("the text to find", &report.text, usize::MAX)?;

        let started = std::time::Instant::now();
        let index = &self.index;
        let terms: Vec<Term> = Bag::of(&report.gist()).terms().collect();
        let feedback = PastFeedback::load(journal)?;
        let mut scoreboard = Scoreboard::seeded(index, &report, &options.off);
        if !options.off.contains(&Signal::Feedback) {
            feedback.advise(&mut scoreboard, &terms);
        }
        let walk = Walk::take(&mut scoreboard, &feedback, &options.off);
        let ranked = ranked(&scoreboard, options.limit.max(2));
        let shown = &ranked[..ranked.len().min(options.limit)];

        let id = journal.new_id::<Search>()?;
        let ways = self::ranked(&scoreboard, FEEDBACK_FILES).into_iter().filter_map(|(file, _)| {
            Some((index.files[file].path.clone(), walk.routes.get(&file)?.hops(index)))
        });
        let advice = feedback.on_notes(&terms);
        journal.put(&id, &Search { terms, ways: ways.collect() })?;
        let touches_best = |&&commit: &&usize| {
            index
                .history
                .files_of(commit)
                .any(|file| shown.iter().take(FILES_WITH_FIXES).any(|&(best, _)| best == file))
        };
        let fixes = scoreboard
            .commits
            .iter()
            .filter(touches_best)
            .map(|&commit| &index.history.commits[commit])
            .filter(|commit| commit.is_fix);
        let files: Vec<_> =
            shown.iter().map(|&(file, score)| describe(&scoreboard, file, score)).collect();
        let mut found = Found {
            notes: self.notes_for(journal, &report.gist(), &files, &advice)?,
            fixes: fixes.take(SHOWN_FIXES).map(CommitView::from).collect(),
            confidence: lead(&ranked),
            depth: walk.depth,
            context: String::new(),
            milliseconds: 0.0,
            files,
            id,
        };
        found.context = pack::pack(index, &found, options.max_tokens);
        found.milliseconds = started.elapsed().as_secs_f32() * 1e3;
        Ok(found)
    }

    /// Those that are anchored in the best files, have most of their words in common with the
    /// report, or helped with one like it. The most alike come first.
    fn notes_for(
        &self,
        journal: &mut Journal,
        gist: &str,
        files: &[FoundFile],
        advice: &HashMap<&str, f32>,
    ) -> Result<Vec<NoteView>> {
        /// The share of the shorter text's words that the other must have.
        const CLOSE: f32 = 0.5;
        let asked = Bag::of(gist);
        let mut notes = Vec::new();
        for note in Note::all(&self.index, journal)?.iter().map(Note::view) {
            let words = Bag::of(&note.text);
            let shared = words.terms().filter(|&term| asked.has(term)).count();
            let fewest = words.terms().count().min(asked.terms().count()).max(1);
            let fit = shared as f32 / fewest as f32 + advice.get(&*note.id).unwrap_or(&0.0);
            let is_here = note.anchors.iter().any(|anchor| {
                files.iter().take(FILES_WITH_NOTES).any(|file| file.path == anchor.path)
            });
            let is_live =
                note.standing != Standing::Archived && note.freshness != Freshness::Historical;
            if is_live && (is_here || fit >= CLOSE) {
                notes.push((note, fit));
            }
        }
        notes.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        Ok(notes.into_iter().map(|(note, _)| note).take(SHOWN_NOTES).collect())
    }
}

fn describe(scoreboard: &Scoreboard, id: FileId, score: f32) -> FoundFile {
    /// The score at which a file is as likely as not.
    const EVEN: f32 = 2.0;
    let file = &scoreboard.index.files[id];
    let fits = (0..file.outline.symbols.len())
        .map(|symbol| scoreboard.symbols.get(&(id, symbol)).copied().unwrap_or(0.0));
    let symbol = |(place, score): (usize, f32)| {
        let symbol = &file.outline.symbols[place];
        FoundSymbol { name: symbol.name.clone(), kind: symbol.kind, lines: symbol.lines, score }
    };
    let symbols: Vec<_> = best(fits, SHOWN_SYMBOLS).into_iter().map(symbol).collect();
    let mut evidence: Vec<_> = scoreboard.evidence[id]
        .iter()
        .filter(|evidence| evidence.score.abs() >= FAINT)
        .cloned()
        .collect();
    evidence.sort_by(|a, b| b.score.total_cmp(&a.score));
    if let (Some(evidence), Some(symbol)) = (
        evidence.iter_mut().find(|evidence| evidence.signal == Signal::Symbol),
        symbols.iter().find(|symbol| !symbol.name.is_empty()),
    ) {
        evidence.chain.push(format!("{} {} {}", file.path, EdgeKind::Contains.verb(), symbol.name));
    }
    FoundFile {
        path: file.path.clone(),
        score: score / (score + EVEN),
        role: file.role,
        symbols,
        evidence,
    }
}
