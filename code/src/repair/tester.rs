//! Runs the test and the suite on the workspace, and says what they make of a patch.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::RepairOptions;
use super::process::{self, Ending, Ran};
use super::sandbox::Sandbox;
use super::workspace::Workspace;
use crate::Project;
use crate::error::{Error, Result, refuse};
use crate::output::{self, Counts, TestOutput};
use crate::patch::Patch;
use crate::syntax::Role;
use crate::text::{last_lines, plain_log, regex};

/// A test must fail this often in a row, and then pass this often, so that luck is not taken for a fix.
pub(super) const REPRODUCTIONS: usize = 3;
pub(super) const CONFIRMATIONS: usize = 2;
/// The shell's exit codes for a command that it cannot run or find.
const NOT_EXECUTED: [i32; 2] = [126, 127];
const SHOWN_OUTPUT_BYTES: usize = 1000;

/// What the tests make of a patch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Trial {
    Verified,
    /// The suite fails, in no test that passes without the patch.
    Partial,
    /// The suite fails as it does without the patch, and names no test that ran.
    Unjudged,
    TestFails,
    SuiteFails,
    /// The command succeeds, but has run fewer tests than it did.
    Evades,
}

impl Trial {
    /// Whether the patch mends the test, and is not known to do harm.
    pub(super) fn has_worked(self) -> bool {
        matches!(self, Self::Verified | Self::Partial | Self::Unjudged)
    }
}

pub(super) struct Tester {
    options: RepairOptions,
    pub(super) sandbox: Sandbox,
    pub(super) workspace: Workspace,
    stop: Arc<AtomicBool>,
    started: Instant,
    /// The time that has gone to tests and proposers since this was last taken.
    pub(super) waited: Duration,
    /// Of the test as it failed.
    counts: Option<Counts>,
    /// How the suite ends and what it prints without any patch, once that was needed.
    baseline: Option<(Ending, String)>,
}

/// Whether a run that succeeds has passed fewer tests than passed or failed in an earlier one.
fn has_lost_tests(before: Option<Counts>, output: &str) -> bool {
    before.is_some_and(|before| {
        Counts::of(output).is_none_or(|now| now.passed < (before.passed + before.failed).max(1))
    })
}

impl Tester {
    pub(super) fn new(
        project: &Project,
        options: RepairOptions,
        stop: Arc<AtomicBool>,
    ) -> Result<Self> {
        let workspace = Workspace::new(&project.index, &project.folder, &options.share)?;
        let sandbox = Sandbox::new(&options, project.root(), &project.data_dir, &workspace)?;
        Ok(Self {
            options,
            sandbox,
            workspace,
            stop,
            started: Instant::now(),
            waited: Duration::ZERO,
            counts: None,
            baseline: None,
        })
    }

    /// A command that the repair's own time cuts short has not failed, so that is an error.
    pub(super) fn run(&mut self, command: Command, input: Vec<u8>, limit: Duration) -> Result<Ran> {
        let left = self.time_left();
        let ran = process::run(command, input, limit.min(left), &self.stop)
            .map_err(Error::at(&self.workspace.tree()))?;
        self.waited += ran.time;
        match ran.ending {
            Ending::Interrupted => Err(Error::Interrupted),
            Ending::Killed(_) if ran.time >= left => Err(Error::OutOfTime),
            _ => Ok(ran),
        }
    }

    pub(super) fn time_left(&self) -> Duration {
        self.options.time.0.saturating_sub(self.started.elapsed())
    }

    /// On a fresh tree with this patch, so that no run can prepare the next.
    fn test(&mut self, script: &str, patch: &Patch) -> Result<(Ending, String)> {
        self.workspace.apply(patch)?;
        let ran = self.run(
            self.sandbox.test(script, &self.workspace),
            Vec::new(),
            self.options.test_time.0,
        )?;
        Ok((ran.ending, plain_log(&ran.output())))
    }

    /// What the test printed, each time that it failed.
    pub(super) fn reproduce(&mut self) -> Result<Vec<String>> {
        let never_started = regex!(
            r"(?m)^(\S*python\S*: (No module named|can't open)|ERROR: (file or directory )?not found|=* ?no tests ran|(ERROR: \S+ \(unittest.loader._FailedTest(.|\n)*AttributeError: (type object|module) ))"
        );
        let test = self.options.test.clone();
        let mut failed = Vec::new();
        for _ in 0..REPRODUCTIONS {
            let (ending, output) = self.test(&test, &Patch::default())?;
            let is_mistyped =
                never_started.is_match(&output) && !output.contains("ERROR collecting");
            match ending {
                Ending::Exited(0) => {}
                Ending::Exited(code) if is_mistyped || NOT_EXECUTED.contains(&code) => refuse!(
                    "the test command runs no test: {}\nIt runs at the top of the repository. The sandbox hides /home and /tmp, except for tools on PATH; --share shows it a folder.",
                    last_lines(&output, SHOWN_OUTPUT_BYTES)
                ),
                _ => failed.push(output),
            }
        }
        self.counts = failed.first().and_then(|output| Counts::of(output));
        Ok(failed)
    }

    /// Whether one run of the test passes with this patch.
    pub(super) fn passes(&mut self, patch: &Patch) -> Result<bool> {
        let (ending, output) = self.test(&self.options.test.clone(), patch)?;
        Ok(ending == Ending::Exited(0) && !has_lost_tests(self.counts, &output))
    }

    /// The verdict, and what the last command printed.
    pub(super) fn try_out(&mut self, patch: &Patch) -> Result<(Trial, String)> {
        // A new test file could mend the code only for as long as the tests run.
        let mut bare = patch.clone();
        bare.files.retain(|path, _| Role::of(path) != Role::Test);
        let test = self.options.test.clone();
        for patch in std::iter::repeat_n(&bare, CONFIRMATIONS - 1).chain([patch]) {
            match self.test(&test, patch)? {
                (Ending::Exited(0), output) if has_lost_tests(self.counts, &output) => {
                    return Ok((Trial::Evades, output));
                }
                (Ending::Exited(0), _) => {}
                (_, output) => return Ok((Trial::TestFails, output)),
            }
        }
        match self.options.suite.clone().filter(|suite| *suite != test) {
            Some(suite) => self.try_suite(&suite, patch),
            None => Ok((Trial::Verified, String::new())),
        }
    }

    fn try_suite(&mut self, suite: &str, patch: &Patch) -> Result<(Trial, String)> {
        let (ending, output) = self.test(suite, patch)?;
        if ending == Ending::Exited(0) && Counts::of(&output).is_none() {
            return Ok((Trial::Verified, output));
        }
        let baseline = match self.baseline.take() {
            Some(baseline) => baseline,
            None => self.test(suite, &Patch::default())?,
        };
        let trial = judge(&baseline, ending, &output);
        self.baseline = Some(baseline);
        Ok((trial, output))
    }
}

/// What a run of the suite with a patch shows, beside one without.
fn judge((ended, baseline): &(Ending, String), ending: Ending, output: &str) -> Trial {
    let [before, now] = [baseline, output].map(output::read);
    let is_no_worse = *ended != Ending::Exited(0) && now.ids.is_subset(&before.ids);
    let has_more_passing = Counts::of(baseline)
        .zip(Counts::of(output))
        .is_none_or(|(before, now)| now.passed > before.passed);
    let has_run_tests = |output: &str, reading: &TestOutput| match Counts::of(output) {
        Some(counts) => counts.passed + counts.failed > 0,
        None => reading.failures.iter().any(|failure| !failure.test.is_empty()),
    };
    let has_ever_run_tests = has_run_tests(baseline, &before) || has_run_tests(output, &now);
    match ending {
        Ending::Exited(0) if has_lost_tests(Counts::of(baseline), output) => Trial::Evades,
        Ending::Exited(0) => Trial::Verified,
        Ending::Exited(_) if is_no_worse && !has_ever_run_tests => Trial::Unjudged,
        Ending::Exited(_) if is_no_worse && !now.ids.is_empty() && has_more_passing => {
            Trial::Partial
        }
        _ => Trial::SuiteFails,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_judges_a_patch_only_by_the_tests_that_it_ran() {
        let failing = "FAILED a.py::x\nFAILED a.py::y\n2 failed, 3 passed in 1s";
        let (uncollected, unparsed) =
            ("__ ERROR collecting a.py __\n1 error in 1s", "sh: Syntax error: unterminated");
        for (before, (code, now), trial) in [
            (failing, (0, "5 passed in 1s"), Trial::Verified),
            (failing, (0, "4 passed in 1s"), Trial::Evades),
            (failing, (1, "FAILED a.py::y\n1 failed, 4 passed in 1s"), Trial::Partial),
            (failing, (1, "FAILED a.py::z\n1 failed, 4 passed in 1s"), Trial::SuiteFails),
            (failing, (5, "no tests ran in 1s"), Trial::SuiteFails),
            ("no tests ran in 1s", (5, "no tests ran in 1s"), Trial::Unjudged),
            (uncollected, (2, uncollected), Trial::Unjudged),
            (unparsed, (2, unparsed), Trial::Unjudged),
        ] {
            let baseline = (Ending::Exited(1), before.to_owned());
            assert_eq!(judge(&baseline, Ending::Exited(code), now), trial, "{before}, then {now}");
        }
    }
}
