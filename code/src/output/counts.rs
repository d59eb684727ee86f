//! How many tests passed, failed and were skipped, as a runner's summary says.

use crate::text::regex;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Counts {
    pub(crate) passed: usize,
    /// Without the errors, such as a file that cannot be imported, for which no test ran.
    pub(crate) failed: usize,
    pub(crate) errors: usize,
    pub(crate) skipped: usize,
}

impl Counts {
    /// None unless pytest, unittest, cargo, Jest or Node got as far as its summary.
    pub(crate) fn of(output: &str) -> Option<Self> {
        let summaries = regex!(
            r"(?m)^(?:=* ?[0-9]+ [a-z]+(?:, [0-9]+ [a-z ]+)* in [0-9.]+ ?s.*|test result: .*|Tests: .*|Ran (?<ran>[0-9]+) tests? in .*\s+(?:OK|FAILED).*)$"
        );
        let node = regex!(
            r"(?m)^[#ℹ] pass ([0-9]{1,9})\n[#ℹ] fail ([0-9]{1,9})\n[#ℹ] cancelled ([0-9]{1,9})\n[#ℹ] skipped ([0-9]{1,9})$"
        );
        let mut total: Option<Self> = None;
        for summary in node.captures_iter(output) {
            let [passed, failed, cancelled, skipped] =
                summary.extract().1.map(|count| count.parse().unwrap_or(0));
            let total = total.get_or_insert_default();
            total.passed += passed;
            total.failed += failed;
            total.errors += cancelled;
            total.skipped += skipped;
        }
        for summary in summaries.captures_iter(output) {
            let count = |words: &[&str]| -> usize {
                let pairs =
                    regex!(r"([0-9]+) ([a-z]+)|([a-z]+)=([0-9]+)").captures_iter(&summary[0]);
                let wanted = pairs.filter(|pair| {
                    pair.get(2).or(pair.get(3)).is_some_and(|word| words.contains(&word.as_str()))
                });
                wanted
                    .filter_map(|pair| pair.get(1).or(pair.get(4))?.as_str().parse::<u32>().ok())
                    .map(|count| count as usize)
                    .sum()
            };
            let (failed, errors, skipped) = (
                count(&["failed", "failures"]),
                count(&["error", "errors"]),
                count(&["skipped", "ignored", "xfailed"]),
            );
            let ran = summary.name("ran").and_then(|ran| ran.as_str().parse::<u32>().ok());
            let total = total.get_or_insert_default();
            total.passed += ran.map_or_else(
                || count(&["passed"]),
                |ran| (ran as usize).saturating_sub(failed + errors + skipped),
            );
            // Each subtest that fails is in that count, and none that passes is in the other.
            total.failed +=
                ran.map_or(failed, |ran| failed.min((ran as usize).saturating_sub(skipped)));
            total.errors += errors;
            total.skipped += skipped;
        }
        let subtests = regex!(r"(?m)^SUBFAILED").find_iter(output).count();
        total.map(|total| Self { failed: total.failed.saturating_sub(subtests), ..total })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_summary_is_read() {
        for summary in [
            "=== 1 failed, 4 passed, 2 skipped, 9 warnings in 0.12s ===",
            "Ran 7 tests in 0.001s\n\nFAILED (failures=1, skipped=2)",
            "test result: ok. 3 passed; 0 failed; 2 ignored; 0 measured\ntest result: FAILED. 1 passed; 1 failed; 0 ignored",
            "Tests:       1 failed, 2 skipped, 4 passed, 7 total",
        ] {
            assert_eq!(
                Counts::of(summary),
                Some(Counts { passed: 4, failed: 1, errors: 0, skipped: 2 }),
                "{summary}"
            );
        }
        for subtests in [
            "Ran 1 test in 0.001s\n\nFAILED (failures=2)",
            "SUBFAILED(n=1) a.py::t\nSUBFAILED(n=2) a.py::t\nFAILED a.py::t\n3 failed in 0.1s",
        ] {
            assert_eq!(Counts::of(subtests), Some(Counts { failed: 1, ..Counts::default() }));
        }
        assert_eq!(Counts::of("3 apples passed by"), None);
    }
}
