//! From a failing test to a verified patch: reproduce, recall, propose, test, and roll back.
//!
//! [`Repair`] is a state machine. Whoever drives it calls [`step`](Repair::step) until it is over.

mod brief;
mod guard;
mod process;
mod proposers;
mod regression;
mod report;
mod sandbox;
mod suite;
mod tester;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use deja_model::{Bytes, Period};
use serde::Serialize;

pub use brief::Brief;
pub use proposers::Model;
pub use report::{Conclusion, Repaired};
pub(crate) use workspace::remove_abandoned;

use crate::error::{Error, Result, check_text, refuse};
use crate::failures::{Candidate, Pattern};
use crate::find::{Search, reinforce};
use crate::journal::Journal;
use crate::output::{self, Failure};
use crate::syntax::Role;
use crate::text::{from_json_string, tail};
use crate::{FindOptions, Project};
use proposers::{Proposal, Proposers};
use tester::{CONFIRMATIONS, REPRODUCTIONS, Tester, Trial};

/// What a command is shown of the code. It can read the rest itself.
const COMMAND_CONTEXT_TOKENS: usize = 8000;
const SUSPECTS: usize = 5;
const BRIEF_OUTPUT_BYTES: usize = 16 << 10;
const COMMAND_BYTES: usize = 4096;
const ATTEMPT_OUTPUT_BYTES: usize = 2 << 10;
/// More than the suspects, since tests and docs among them are dropped.
const FILES_SEARCHED: usize = 4 * SUSPECTS;

/// What to repair, and within what limits.
#[derive(Debug, Clone, clap::Args)]
pub struct RepairOptions {
    /// The shell command that fails, as it is run at the top of the repository
    #[arg(long, value_name = "CMD")]
    pub test: String,
    /// The one that runs all tests [default: the same runner, with no tests chosen]
    #[arg(long, value_name = "CMD")]
    pub suite: Option<String>,
    /// If no remembered fix works, ask this command: it edits the copy, or prints a diff
    #[arg(long, value_name = "CMD")]
    pub proposer: Option<String>,
    /// After that, ask the model of [agents.NAME] in the settings
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Commit a verified patch to a new branch of this name
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The most patches to try
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=100))]
    pub tries: u8,
    /// The most time for all of it
    #[arg(long, default_value = "30m", value_name = "PERIOD")]
    pub time: Period,
    /// The most time for one run of the test or the suite
    #[arg(long, default_value = "10m", value_name = "PERIOD")]
    pub test_time: Period,
    /// The most memory for each process of a test
    #[arg(long, default_value = "4GiB", value_name = "SIZE", value_parser = from_json_string::<Bytes>)]
    pub memory: Bytes,
    /// Let the tests read this folder too, such as one that git ignores
    #[arg(long, value_name = "DIR")]
    pub share: Vec<PathBuf>,
    /// Let the tests see this variable too
    #[arg(long, value_name = "NAME")]
    pub env: Vec<String>,
    /// Run the tests without bubblewrap, with your own rights and network
    #[arg(long)]
    pub no_sandbox: bool,
}

/// One try.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Attempt {
    /// `memory`, `command` or `model`.
    pub proposer: &'static str,
    /// What the patch does.
    pub summary: String,
    /// The patch.
    pub patch: String,
    /// What came of it.
    pub outcome: String,
    /// The end of what the test or the suite printed, if it failed.
    pub output: String,
    /// The time that deja took, without that of tests and proposers.
    pub own_seconds: f32,
}

/// A repair under way. Dropping it removes all that it has made.
pub struct Repair {
    options: RepairOptions,
    /// The size of the code that a proposer is shown.
    context_tokens: usize,
    tester: Tester,
    proposers: Proposers,
    /// The failure's, once it has been seen.
    pattern: Option<Pattern>,
    failed_runs: usize,
    /// The id of the search for the suspects.
    search: String,
    /// When the work for the next try began. That for the first includes the recall.
    try_started: Instant,
    brief: Brief,
    /// The patch that is verified, or else the first that mends the test and is not seen to break another.
    best: Option<Proposal>,
    conclusion: Option<Conclusion>,
}

impl RepairOptions {
    /// The test's and the suite's.
    fn commands(&self) -> String {
        format!("{} {}", self.test, self.suite.as_deref().unwrap_or_default())
    }
}

impl Repair {
    /// Copies the working tree, and makes sure of the sandbox. Setting `stop` ends any command.
    pub fn new(
        project: &Project,
        mut options: RepairOptions,
        model: Option<Model>,
        stop: Arc<AtomicBool>,
    ) -> Result<Self> {
        for path in &mut options.share {
            *path = path
                .canonicalize()
                .map_err(|cause| Error::Refused(format!("--share {}: {cause}", path.display())))?;
        }
        check_text("the test command", &options.test, COMMAND_BYTES)?;
        if let Some(name) = &options.branch {
            project.index.repository.check_branch(name)?;
            if let Some(path) = project.index.uncommitted_sources().next() {
                refuse!(
                    "{path} is not committed as it is, so a branch would not hold what was tested; commit it, or leave out --branch"
                );
            }
        }
        options.suite = options.suite.or_else(|| suite::guess(&options.test));
        Ok(Self {
            context_tokens: model.as_ref().map_or(COMMAND_CONTEXT_TOKENS, Model::context_tokens),
            tester: Tester::new(project, options.clone(), stop)?,
            proposers: Proposers::new(&options, model),
            brief: Brief { test: options.test.clone(), ..Brief::default() },
            pattern: None,
            failed_runs: 0,
            search: String::new(),
            try_started: Instant::now(),
            best: None,
            conclusion: None,
            options,
        })
    }

    /// A folder that is removed with the repair, even after a kill.
    pub fn scratch(&self) -> &Path {
        self.tester.workspace.folder()
    }

    /// Whether a patch has been verified.
    pub fn is_fixed(&self) -> bool {
        self.conclusion == Some(Conclusion::Fixed)
    }

    /// Reproduces the failure, or makes one try, and says what happened. None when it is over.
    pub fn step(&mut self, project: &Project) -> Result<Option<String>> {
        match (self.conclusion, &self.pattern) {
            (Some(_), _) => Ok(None),
            (None, None) => self.reproduce(project).map(Some),
            (None, Some(_)) if self.tester.time_left().is_zero() => Ok(None),
            (None, Some(_)) => match self.try_next(project) {
                Err(Error::OutOfTime) => Ok(None),
                tried => tried,
            },
        }
    }

    fn reproduce(&mut self, project: &Project) -> Result<String> {
        let outputs = self.tester.reproduce()?;
        self.failed_runs = outputs.len();
        self.conclusion = (self.failed_runs < REPRODUCTIONS).then_some(Conclusion::Flaky);
        let Some(output) = outputs.first() else { return Ok("The test passes.".to_owned()) };
        let failure = output::read(output).failures.into_iter().next();
        let failure = failure
            .unwrap_or_else(|| Failure::new("", &format!("{}\n{output}", self.options.test)));
        self.brief.failure = tail(output, BRIEF_OUTPUT_BYTES).to_owned();
        self.try_started = Instant::now();
        project.with_journal(|journal| self.recall(project, journal, &failure))?;
        self.tester.waited = Duration::ZERO;
        Ok(format!(
            "The test failed {} times out of {REPRODUCTIONS}: {}",
            self.failed_runs,
            failure.headline()
        ))
    }

    /// Records the failure, and gathers the code, notes and fixes that bear on it.
    fn recall(
        &mut self,
        project: &Project,
        journal: &mut Journal,
        failure: &Failure,
    ) -> Result<()> {
        let candidates = project.candidates(journal, failure)?;
        let mut pattern = Pattern::count_occurrence(journal, failure)?;
        pattern.is_flaky |= self.conclusion == Some(Conclusion::Flaky);
        journal.put(&pattern.id, &pattern)?;
        self.pattern = Some(pattern);

        let options =
            FindOptions { limit: FILES_SEARCHED, max_tokens: self.context_tokens, off: Vec::new() };
        let found = project.find_with(
            journal,
            &format!("{}\n{}", failure.headline(), failure.output),
            &options,
        )?;
        let suspects = found.files.into_iter().filter(|file| file.role == Role::Source);
        self.brief.files = suspects.take(SUSPECTS).map(|file| file.path).collect();
        self.brief.context = found.context;
        self.search = found.id;

        let record = |Candidate { fix, reason, .. }: &Candidate| {
            format!(
                "{:?} has worked {} times and failed {}; {reason}",
                fix.summary, fix.successes, fix.failures
            )
        };
        self.brief.advice = candidates
            .iter()
            .filter(|candidate| candidate.pattern.is_some())
            .take(SUSPECTS)
            .map(record)
            .collect();
        self.proposers.remember(project, candidates);
        Ok(())
    }

    fn try_next(&mut self, project: &Project) -> Result<Option<String>> {
        let Some((proposer, offer)) =
            self.proposers.next(project, &mut self.tester, &self.brief)?
        else {
            return Ok(None);
        };
        let mut attempt =
            Attempt { proposer, summary: "a proposal".to_owned(), ..Attempt::default() };
        match offer {
            Err(why) => attempt.outcome = format!("rejected: {why}"),
            Ok(proposal) => {
                let (trial, output) = self.tester.try_out(&proposal.patch)?;
                attempt.summary.clone_from(&proposal.fix.summary);
                attempt.patch = proposal.patch.diff();
                attempt.outcome = self.outcome(trial).to_owned();
                if trial != Trial::Verified {
                    attempt.output = tail(&output, ATTEMPT_OUTPUT_BYTES).to_owned();
                }
                self.learn(project, &proposal, trial.has_worked())?;
                self.conclusion = (trial == Trial::Verified).then_some(Conclusion::Fixed);
                if trial == Trial::Verified || (trial.has_worked() && self.best.is_none()) {
                    self.best = Some(proposal);
                }
            }
        }
        let time = std::mem::replace(&mut self.try_started, Instant::now()).elapsed();
        attempt.own_seconds =
            time.saturating_sub(std::mem::take(&mut self.tester.waited)).as_secs_f32();
        let said = format!(
            "Try {}, from {proposer}, {:?}: {}",
            self.brief.tried.len() + 1,
            attempt.summary,
            attempt.outcome
        );
        self.brief.tried.push(attempt);
        Ok(Some(said))
    }

    fn outcome(&self, trial: Trial) -> &'static str {
        match trial {
            Trial::Verified if self.options.suite.is_none() => "the test passes",
            Trial::Verified => "the test and the suite pass",
            Trial::Partial => "the test passes, but the suite still fails",
            Trial::Unjudged => "the test passes, but the suite fails as before, and names no test",
            Trial::TestFails => "the test still fails",
            Trial::SuiteFails => "the test passes, but the patch breaks the suite",
            Trial::Evades => {
                "the command succeeds, but only because tests are skipped or never run"
            }
        }
    }

    /// Every outcome goes on the failure's record, and to the evaluator.
    fn learn(&self, project: &Project, proposal: &Proposal, has_worked: bool) -> Result<()> {
        let Some(Pattern { failure, .. }) = &self.pattern else { return Ok(()) };
        project.with_journal(|journal| {
            let mut pattern = Pattern::known_or_new(journal, failure)?;
            if has_worked && !proposal.cause.is_empty() {
                pattern.cause.clone_from(&proposal.cause);
            }
            pattern.record(journal, &proposal.fix, proposal.pattern.as_deref(), has_worked)?;
            if has_worked && journal.find::<Search>(&self.search)?.is_some() {
                let fixed =
                    proposal.patch.files.keys().filter(|path| project.index.file(path).is_some());
                reinforce(
                    &project.index,
                    journal,
                    &self.search,
                    &Vec::from_iter(fixed.map(|path| (path.clone(), true))),
                )?;
            }
            Ok(())
        })
    }
}
