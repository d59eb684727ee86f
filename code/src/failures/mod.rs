//! Failures that were seen before, and the fixes that were tried for them.

mod mining;
mod pattern;
mod runs;
mod suggest;

pub(crate) use mining::Candidate;
pub use pattern::FixReport;
pub(crate) use pattern::{Fix, Pattern};
pub use runs::{Gone, Reported};
pub use suggest::{Familiarity, Suggested, Suggestion};

use crate::error::{Result, check_text, refuse};
use crate::output::{Failure, read};

/// The failures in what someone has handed in as one. There is at least one.
fn failures_in(text: &str) -> Result<Vec<Failure>> {
    check_text("the failure", text, crate::MAX_REPORT_BYTES)?;
    let run = read(text);
    match (run.problem, run.tests) {
        (Some(problem), _) => refuse!("{problem}"),
        _ if !run.failures.is_empty() => Ok(run.failures),
        (_, Some(_)) => refuse!("no test in this report failed"),
        _ => Ok(vec![Failure::new("", &crate::text::plain_log(text))]),
    }
}
