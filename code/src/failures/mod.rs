//! Failures that were seen before, and the fixes that were tried for them.

mod counts;
mod mining;
mod pattern;
mod reading;
mod runs;
mod suggest;
mod tap;

pub(crate) use counts::Counts;
pub(crate) use mining::Lead;
pub use pattern::Told;
pub(crate) use pattern::{Fix, Pattern};
pub use reading::Failure;
pub(crate) use reading::{Reading, error_line, read};
pub use runs::{Gone, Reported};
pub use suggest::{Familiarity, Suggested, Suggestion};

use crate::error::{Result, check_text, refuse};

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
