//! What can be asked about a repository. The commands and the MCP tools are both made from this.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use deja_model::Period;

use crate::text::from_json_string;
use crate::{Check, NoteKind, Outcome, RepairOptions, Signal};

/// The requests that an agent may not make.
pub const HUMAN_ONLY_REQUESTS: [&str; 4] = ["approve", "reject", "archive", "promote"];
/// The arguments that an agent may not give, since they reach past the sandbox or the repository.
pub const HUMAN_ONLY_ARGUMENTS: [&str; 8] =
    ["no_sandbox", "share", "env", "proposer", "branch", "file", "ahead", "off"];

const NOTES_FILE: &str = ".deja/notes.jsonl";

/// One command of `deja code`.
#[derive(Subcommand)]
pub enum Request {
    /// Index the repository, or bring its index up to date, and say what it holds
    #[command(visible_alias = "init")]
    Refresh,
    /// Find the files and symbols that an issue, a stack trace or a CI log is about
    Find {
        /// The issue, trace or log
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// The most files to show
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
        limit: u16,
        /// Give the best code, notes and past fixes as text for a prompt
        #[arg(long)]
        context: bool,
        /// The size of that text
        #[arg(long, default_value_t = 2000)]
        max_tokens: u32,
        /// Leave out these signals, to see what they earn
        #[arg(long, value_name = "SIGNAL", value_delimiter = ',', value_parser = from_json_string::<Signal>)]
        off: Vec<Signal>,
    },
    /// Say which files or notes helped with a search, so that what led there counts for more
    Feedback {
        /// The search's id, such as s7
        search: String,
        /// A path or a note's id that helped
        #[arg(long, value_name = "PLACE")]
        helped: Vec<String>,
        /// One that led astray
        #[arg(long, value_name = "PLACE")]
        misled: Vec<String>,
        /// The commit with the fix that was really made
        #[arg(long, value_name = "REV")]
        commit: Option<String>,
    },
    /// Show what to know before editing a place: notes, past changes and fixes, tests and callers
    ForPath {
        /// A folder, a file, FILE::SYMBOL or FILE:LINE
        place: String,
    },
    /// Show when a file or a symbol changed; without one, the files that are mended most
    History {
        /// A file, FILE::SYMBOL or FILE:LINE
        place: Option<String>,
        /// The most to show
        #[arg(long, default_value_t = 10)]
        limit: u16,
    },
    /// Keep a note on code, which turns stale when that code changes
    Note {
        /// What to know
        text: String,
        /// What it is about: FILE::SYMBOL, a file, a folder, or commit:REV
        #[arg(long, required = true, value_name = "PLACE")]
        on: Vec<String>,
        /// One of decision, contract, risk and convention
        #[arg(long, default_value = "decision", value_parser = from_json_string::<NoteKind>)]
        kind: NoteKind,
    },
    /// List the notes, or search them
    Notes {
        /// What to look for
        text: Option<String>,
        /// Only those in this state
        #[arg(long, value_parser = ["draft", "approved", "archived", "current", "stale", "historical"])]
        state: Option<String>,
    },
    /// Say that a note holds for the code as it is now
    Approve {
        /// The note's id
        id: String,
        /// Anchor it here instead
        #[arg(long, value_name = "PLACE")]
        on: Vec<String>,
    },
    /// Delete a note
    Reject {
        /// The note's id
        id: String,
    },
    /// Keep a note for the record, and show it no more
    Archive {
        /// The note's id
        id: String,
    },
    /// Test whether the paths, symbols, tests and commits in a claim exist, and its notes are current
    Check {
        /// The claim, with names in backticks
        claim: String,
    },
    /// Write the approved notes to a file that the team can commit
    Export {
        /// From the top of the repository
        #[arg(default_value = NOTES_FILE)]
        file: PathBuf,
    },
    /// Read the notes that the team has committed
    Import {
        /// From the top of the repository
        #[arg(default_value = NOTES_FILE)]
        file: PathBuf,
    },
    /// Remove what is past its retention, and what the index no longer needs
    Vacuum {
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Act as if this much more time had passed, such as 30d
        #[arg(long, value_name = "PERIOD")]
        ahead: Option<Period>,
    },
    /// Declare a change before making it
    Start {
        /// What it is for
        intent: String,
        /// A file, folder or glob that is to change
        #[arg(long, required = true, value_name = "PLACE")]
        scope: Vec<String>,
        /// One that must not
        #[arg(long, value_name = "PLACE")]
        forbid: Vec<String>,
        /// The id of the search that led here
        #[arg(long, value_name = "ID")]
        search: Option<String>,
    },
    /// End a declared change, and learn what was changed beside what was declared
    Finish(Finish),
    /// List the declared changes, or search them; as JSON, this is their export
    Trajectories {
        /// An id such as t7, or what to look for
        text: Option<String>,
        /// The most to show
        #[arg(long, default_value_t = 20)]
        limit: u16,
    },
    /// List the advice that has been distilled from what recurs across changes
    Experiences,
    /// Make an experience an approved note
    Promote {
        /// The experience's id
        id: String,
    },
    /// Rank the fixes that may suit a failure, and warn of those that have failed
    Suggest {
        /// A trace, a compiler's output, a JUnit report or a CI log
        #[arg(allow_hyphen_values = true)]
        failure: String,
    },
    /// Record a fix that was tried for a failure, and whether it worked
    Learn {
        /// The failure's output, or its pattern's id
        #[arg(allow_hyphen_values = true)]
        failure: String,
        /// What was done, or the id of a fix that was suggested
        #[arg(long, value_name = "TEXT")]
        fix: Option<String>,
        /// The commit that did it, so that it can be applied again
        #[arg(long, value_name = "REV")]
        commit: Option<String>,
        /// Why it failed
        #[arg(long, value_name = "TEXT")]
        cause: Option<String>,
        /// It did not work
        #[arg(long)]
        failed: bool,
    },
    /// Record a CI job's run, and say in Markdown what is new, flaky or seen before
    Report {
        /// Its JUnit report or its log
        #[arg(allow_hyphen_values = true, required_unless_present = "passed")]
        report: Option<String>,
        /// The job's name, which tells its runs from those of other jobs
        #[arg(long, value_name = "NAME")]
        job: Option<String>,
        /// The job passed, whatever its log says
        #[arg(long)]
        passed: bool,
        /// The job failed, whatever its log says
        #[arg(long, conflicts_with = "passed")]
        failed: bool,
    },
    /// Repair a failing test in a sandboxed copy, and give a verified patch
    Fix(Box<RepairOptions>),
}

impl Request {
    /// The texts that may be stored, and so are masked.
    pub(super) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let texts = match self {
            Self::Find { text, .. }
            | Self::Note { text, .. }
            | Self::Start { intent: text, .. }
            | Self::Suggest { failure: text } => vec![Some(text)],
            Self::Finish(Finish { summary, passed, failed, .. }) => {
                summary.iter_mut().chain(passed).chain(failed).map(Some).collect()
            }
            Self::Learn { failure, fix, cause, .. } => {
                vec![Some(failure), fix.as_mut(), cause.as_mut()]
            }
            Self::Report { report, .. } => vec![report.as_mut()],
            _ => Vec::new(),
        };
        texts.into_iter().flatten()
    }
}

/// The end of a declared change.
#[derive(Args)]
pub struct Finish {
    /// The change's id, such as t7
    pub(super) id: String,
    /// One of success, failure and abandoned
    #[arg(long, value_parser = ending)]
    pub(super) outcome: Outcome,
    /// What was done, and why
    #[arg(long, value_name = "TEXT")]
    pub(super) summary: Option<String>,
    /// A check that was run and passed
    #[arg(long, value_name = "COMMAND")]
    pub(super) passed: Vec<String>,
    /// One that failed
    #[arg(long, value_name = "COMMAND")]
    pub(super) failed: Vec<String>,
}

impl Finish {
    pub(super) fn checks(&self) -> Vec<Check> {
        let lists = [(&self.passed, true), (&self.failed, false)].into_iter();
        lists
            .flat_map(|(names, passed)| {
                names.iter().map(move |name| Check { name: name.clone(), passed })
            })
            .collect()
    }
}

fn ending(name: &str) -> Result<Outcome, &'static str> {
    from_json_string(name)
        .ok()
        .filter(|&outcome| outcome != Outcome::Open)
        .ok_or("it must be success, failure or abandoned")
}
