//! How well each file fits a report, before the graph is walked.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::clues::{self, Clue};
use super::{Evidence, Report};
use crate::index::{FileId, Index, Place};
use crate::syntax::Role;
use crate::words::{Bag, Query, best, phrases};

/// A title is written to say what is wrong; a body also holds versions, logs and templates.
const TITLE_WEIGHT: f32 = 3.0;
/// The commits whose messages are most like the report, and that vote for their files.
const VOTING_COMMITS: usize = 100;
/// Added to a file's count of commits, so that a new file is not made much of by a single vote.
const USUAL_COMMITS: f32 = 5.0;
/// What a later symbol of a file adds, against the one before it.
const NEXT_SYMBOL: f32 = 0.3;
/// The least that scores are measured against, as a share of the best of any file.
const MIN_SCALE: f32 = 0.25;
const SCORED_SYMBOLS: usize = 3;

/// One kind of evidence for a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Signal {
    /// The report's words are in the file.
    Words,
    /// They are close together, in one symbol.
    Symbol,
    /// The title's words are in the file.
    Title,
    /// The report's words are in its path.
    Path,
    /// The report quotes a message that it prints.
    Message,
    /// It is in the stack trace.
    Frame,
    /// The report names it.
    Mentioned,
    /// The report names something that it defines.
    Named,
    /// Commits that were described like the report changed it.
    PastFix,
    /// A test that fits the report leads to it.
    Graph,
    /// It was said to help with a report like this, or to mislead.
    Feedback,
}

impl Signal {
    /// What it adds to a score at its strongest. What is rare and seldom wrong counts most. What
    /// says the same as another signal, or favours large files, counts least.
    pub(super) fn weight(self) -> f32 {
        match self {
            Self::Feedback => 2.0,
            Self::Symbol => 1.0,
            Self::Message | Self::Frame | Self::PastFix => 0.75,
            Self::Title => 0.5,
            Self::Words | Self::Path | Self::Mentioned | Self::Graph => 0.25,
            Self::Named => 0.125,
        }
    }
}

/// The evidence so far.
pub(super) struct Scoreboard<'a> {
    pub(super) index: &'a Index,
    /// For each file.
    pub(super) evidence: Vec<Vec<Evidence>>,
    /// How well symbols fit, on the scale of the files' scores.
    pub(super) symbols: HashMap<(FileId, usize), f32>,
    /// The commits that are most like the report, the best first.
    pub(super) commits: Vec<usize>,
}

impl<'a> Scoreboard<'a> {
    pub(super) fn seeded(index: &'a Index, report: &Report, off: &[Signal]) -> Self {
        let mut scoreboard = Self {
            index,
            evidence: vec![Vec::new(); index.files.len()],
            symbols: HashMap::default(),
            commits: Vec::new(),
        };
        let title = Bag::of(report.title());
        let words = Bag::of(&report.text);
        let query = Query::of(&[(&title, TITLE_WEIGHT - 1.0), (&words, 1.0)]);
        let of_files = |query: &Query, bag: fn(&'a crate::index::File) -> &'a Bag| {
            query.scores(index.files.iter().map(bag))
        };
        scoreboard.add_scores(Signal::Words, &of_files(&query, |file| &file.outline.words));
        // A long body would drown the title, however that is weighed.
        scoreboard.add_scores(
            Signal::Title,
            &of_files(&Query::of(&[(&title, 1.0)]), |file| &file.outline.words),
        );
        scoreboard.add_scores(Signal::Path, &of_files(&query, |file| &file.path_words));
        scoreboard.add_symbols(
            Signal::Symbol,
            &query.scores(index.symbols().map(|(_, symbol)| &symbol.words)),
        );
        let quoted =
            of_files(&Query::of(&[(&Bag::counting(phrases(&report.text)), 1.0)]), |file| {
                &file.outline.phrases
            });
        scoreboard.add_quotations(&quoted);
        scoreboard.add_clues(Signal::Frame, clues::of_frames(index, &report.text));
        scoreboard.add_clues(Signal::Mentioned, clues::of_paths(index, &report.text));
        scoreboard.add_clues(Signal::Named, clues::of_names(index, &report.text));
        scoreboard.add_past_fixes(&query, &words);
        scoreboard
            .evidence
            .iter_mut()
            .for_each(|evidence| evidence.retain(|evidence| !off.contains(&evidence.signal)));
        scoreboard
    }

    pub(super) fn score(&self, file: FileId) -> f32 {
        self.evidence[file].iter().map(|evidence| evidence.score).sum()
    }

    pub(super) fn add(&mut self, file: FileId, signal: Signal, share: f32, chain: Vec<String>) {
        if share != 0.0 {
            self.evidence[file].push(Evidence { signal, score: signal.weight() * share, chain });
        }
    }

    /// What scores are measured against: the best of a source file, since tests and docs repeat a
    /// report's words more than the code that is at fault does.
    pub(super) fn scale(&self, scores: &[f32]) -> f32 {
        let of_source =
            scores.iter().zip(&self.index.files).filter(|(_, file)| file.role == Role::Source);
        let most = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        of_source.map(|(&score, _)| score).fold(most * MIN_SCALE, f32::max)
    }

    fn add_scores(&mut self, signal: Signal, scores: &[f32]) {
        let scale = self.scale(scores);
        scores
            .iter()
            .enumerate()
            .for_each(|(file, score)| self.add(file, signal, (score / scale).min(1.0), Vec::new()));
    }

    /// Scores each file by its best symbols. `scores` has one for every symbol of the index.
    fn add_symbols(&mut self, signal: Signal, mut scores: &[f32]) {
        let best_of_each: Vec<_> = self
            .index
            .files
            .iter()
            .map(|file| {
                best(
                    scores
                        .split_off(..file.outline.symbols.len())
                        .unwrap_or_default()
                        .iter()
                        .copied(),
                    SCORED_SYMBOLS,
                )
            })
            .collect();
        let total = |best: &Vec<(usize, f32)>| {
            best.iter().rev().fold(0.0, |later, (_, score)| score + NEXT_SYMBOL * later)
        };
        let totals: Vec<f32> = best_of_each.iter().map(total).collect();
        let scale = self.scale(&totals);
        for (file, symbols) in best_of_each.into_iter().enumerate() {
            self.add(file, signal, (totals[file] / scale).min(1.0), Vec::new());
            symbols.into_iter().for_each(|(symbol, score)| {
                *self.symbols.entry((file, symbol)).or_default() += signal.weight() * score / scale
            });
        }
    }

    /// One chance phrase must not count as much as a whole message would.
    fn add_quotations(&mut self, scores: &[f32]) {
        const PHRASES_OF_A_MESSAGE: f32 = 4.0;
        let whole = PHRASES_OF_A_MESSAGE * (self.index.files.len() as f32).ln_1p();
        let scale = self.scale(scores).max(whole);
        scores.iter().enumerate().for_each(|(file, score)| {
            self.add(file, Signal::Message, (score / scale).min(1.0), Vec::new())
        });
    }

    fn add_clues(&mut self, signal: Signal, mut clues: Vec<Clue>) {
        clues.sort_by(|a, b| a.place.file.cmp(&b.place.file).then(b.weight.total_cmp(&a.weight)));
        for clues in clues.chunk_by(|a, b| a.place.file == b.place.file) {
            let Clue { place, said, .. } = &clues[0];
            let share = clues
                .iter()
                .rev()
                .fold(0.0, |later, clue| clue.weight + NEXT_SYMBOL * later)
                .min(clues[0].weight.max(1.0));
            self.add(place.file, signal, share, vec![format!("the report names {said}")]);
            for Clue { place: Place { file, symbol }, weight, .. } in clues {
                symbol.inspect(|&symbol| {
                    *self.symbols.entry((*file, symbol)).or_default() += signal.weight() * weight
                });
            }
        }
    }

    fn add_past_fixes(&mut self, query: &Query, words: &Bag) {
        let index = self.index;
        let history = &self.index.history;
        let likeness = query.scores(history.commits.iter().map(|commit| &commit.words));
        let is_source = |&file: &FileId| index.files[file].role == Role::Source;
        let may_vote = |commit: usize| {
            history.is_focused(commit) && history.files_of(commit).any(|file| is_source(&file))
        };
        let weighed = likeness.iter().enumerate().map(|(commit, &likeness)| {
            if likeness > 0.0 && may_vote(commit) {
                likeness * (1.0 + history.recency(commit))
            } else {
                0.0
            }
        });
        let mut votes = vec![0.0; index.files.len()];
        let mut best_commit = vec![None; index.files.len()];
        // One word in common is chance.
        let is_alike = |&(commit, _): &(usize, f32)| {
            history.commits[commit].words.terms().filter(|&term| words.has(term)).nth(1).is_some()
        };
        for (commit, likeness) in best(weighed, VOTING_COMMITS).into_iter().filter(is_alike) {
            let files = history.files_of(commit).filter(is_source);
            // Squared, so that one commit that is much alike outweighs several that are a little.
            let vote = likeness.powi(2) / files.clone().count() as f32;
            files.for_each(|file| {
                votes[file] += vote;
                best_commit[file].get_or_insert(commit);
            });
            self.commits.push(commit);
        }
        // A file that is in many commits gets votes whatever the report says.
        let damping = |file: usize| (USUAL_COMMITS + history.commits_of(file).len() as f32).sqrt();
        votes.iter_mut().enumerate().for_each(|(file, votes)| *votes /= damping(file));
        let scale = self.scale(&votes);
        for (file, commit) in best_commit
            .into_iter()
            .enumerate()
            .filter_map(|(file, commit)| Some((file, &history.commits[commit?])))
        {
            let chain = vec![format!(
                "{} {:?} was fixed in {}",
                &commit.id[..8],
                commit.subject,
                index.files[file].path
            )];
            self.add(file, Signal::PastFix, (votes[file] / scale).sqrt(), chain);
        }
    }
}
