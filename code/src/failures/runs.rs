//! The runs of CI jobs, from which deja learns what is flaky and what fixed what.

use std::collections::BTreeSet;

use deja_model::stable_hash;
use serde::{Deserialize, Serialize};

use super::{Familiarity, Fix, Pattern, Suggested, failures_in};
use crate::Project;
use crate::error::{Result, check_text, refuse};
use crate::git::Commit;
use crate::journal::{Journal, Record};
use crate::output::{Counts, Failure, TestOutput, own_name, read};
use crate::syntax::Role;
use crate::words::Bag;

/// The failures of one run that are recorded and described.
const MAX_DESCRIBED: usize = 20;

/// A job, on some code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobContext {
    /// A hash of its name.
    job: u64,
    /// A hash of the code.
    state: u64,
    commit: Option<String>,
}

/// A run in which some tests are known to have passed.
#[derive(Serialize, Deserialize)]
struct Run {
    occasion: JobContext,
    /// A hash of the names of the tests that ran, if its report lists them.
    tests: Option<u64>,
    failed: BTreeSet<String>,
}

impl Record for Run {
    const LETTER: u8 = b'r';
    const NAME: &str = "run";
    const LIMIT: usize = 500;
}

impl Run {
    /// Whether it was this very run, on the same code, and had no trouble with the failure's test.
    fn contradicts(&self, run: &Self, failure: &Failure) -> bool {
        let is_same =
            (self.occasion.job, self.occasion.state) == (run.occasion.job, run.occasion.state);
        is_same
            && self.tests.is_none_or(|tests| run.tests == Some(tests))
            && !self.failed.contains(own_name(&failure.test))
    }
}

/// A failure that has stopped coming.
#[derive(Debug, Serialize)]
pub struct Gone {
    /// Its test and error.
    pub failure: String,
    /// The commit that is taken to have fixed it; none if the code is the same, and it is flaky.
    pub fixed_by: Option<String>,
}

/// What a run showed.
#[derive(Debug, Serialize)]
pub struct Reported {
    /// Its failures, as they were known before this run.
    pub failures: Vec<Suggested>,
    /// How many more it had.
    pub more: usize,
    /// What this job last failed on, and has now passed.
    pub gone: Vec<Gone>,
}

fn read_report(text: &str, has_passed: Option<bool>) -> Result<TestOutput> {
    if has_passed == Some(true) {
        return Ok(TestOutput::default());
    }
    check_text("the report", text, crate::MAX_REPORT_BYTES)?;
    let reading = read(text);
    match (&reading.problem, has_passed) {
        (Some(problem), _) => refuse!("{problem}"),
        _ if !reading.failures.is_empty() => Ok(reading),
        (_, Some(false)) => Ok(TestOutput { failures: failures_in(text)?, ..reading }),
        _ if reading.tests.is_none() && Counts::of(&crate::text::plain_log(text)).is_none() => {
            refuse!("no failure was found in this log; say --passed or --failed")
        }
        _ => Ok(reading),
    }
}

impl Project {
    /// Records a run of a job on the code as it is now. `has_passed` overrules what the text says.
    pub fn report(&self, text: &str, job: &str, has_passed: Option<bool>) -> Result<Reported> {
        let reading = read_report(text, has_passed)?;
        let occasion = JobContext {
            job: stable_hash([job]),
            state: self.index.state(),
            commit: self.index.history.head.clone(),
        };
        let failed =
            reading.failures.iter().map(|failure| own_name(&failure.test).to_owned()).collect();
        let run = Run { occasion, tests: reading.tests, failed };
        self.with_journal(|journal| {
            let earlier = journal.all::<Run>()?;
            let gone = self.settle(journal, &run.occasion, &reading)?;
            let mut failures = Vec::new();
            for failure in reading.failures.iter().take(MAX_DESCRIBED) {
                let mut known = self.suggest_with(journal, failure.clone())?;
                let mut pattern = Pattern::count_occurrence(journal, failure)?;
                pattern.failing = Some(run.occasion.clone());
                if earlier.iter().any(|earlier| earlier.contradicts(&run, failure)) {
                    pattern.is_flaky = true;
                    known.verdict = Familiarity::Flaky;
                }
                journal.put(&pattern.id, &pattern)?;
                failures.push(Suggested { pattern: Some(pattern.id), ..known });
            }
            // A log with a failure may have stopped there.
            if run.tests.is_some() || run.failed.is_empty() {
                let id = journal.new_id::<Run>()?;
                journal.put(&id, &run)?;
            }
            Ok(Reported { more: reading.failures.len() - failures.len(), failures, gone })
        })
    }

    /// Explains each failure of this job that has now passed, on the same code or on later code.
    fn settle(
        &self,
        journal: &mut Journal,
        now: &JobContext,
        reading: &TestOutput,
    ) -> Result<Vec<Gone>> {
        let reader = self.index.repository.reader();
        let mut gone = Vec::new();
        for mut pattern in journal.all::<Pattern>()? {
            let has_passed = match reading.tests {
                Some(_) => reading.passed.contains(own_name(&pattern.failure.test)),
                None => reading.failures.is_empty(),
            };
            let Some(then) =
                pattern.failing.take().filter(|then| then.job == now.job && has_passed)
            else {
                continue;
            };
            let failure = pattern.failure.headline();
            if then.state == now.state {
                pattern.is_flaky = true;
                gone.push(Gone { failure, fixed_by: None });
            } else if let Some(since) = then.commit.and_then(|commit| reader.commits_since(&commit))
            {
                if let Some(commit) =
                    likeliest_fix(&reader.commits(&since)?, &failure).filter(|_| !pattern.is_flaky)
                {
                    let fix =
                        Fix::new(&commit.subject, Some(commit.id.clone()), self.recipe_of(commit));
                    pattern.record(journal, &fix, None, true)?;
                    gone.push(Gone { failure, fixed_by: fix.commit });
                }
            } else {
                // That it passes on another branch says nothing.
                continue;
            }
            journal.put(&pattern.id, &pattern)?;
        }
        Ok(gone)
    }
}

/// The commit that has most of the failure's words; of equals, a fix, and then the newest.
fn likeliest_fix<'a>(commits: &'a [Commit], failure: &str) -> Option<&'a Commit> {
    let words = Bag::of(failure);
    let touches_code =
        |commit: &&Commit| commit.changes.iter().any(|change| Role::of(&change.path) != Role::Doc);
    commits.iter().rev().filter(touches_code).max_by_key(|commit| {
        (words.terms().filter(|&term| commit.words.has(term)).count(), commit.is_fix)
    })
}
