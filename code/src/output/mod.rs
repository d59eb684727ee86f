//! The failures in a trace, a compiler's output, a JUnit report or a CI log, and their signatures.

mod counts;
mod frames;
mod tap;

use std::collections::BTreeSet;

use deja_model::{clip, stable_hash, without_control_codes};
use roxmltree::{Document, ParsingOptions};
use serde::{Deserialize, Serialize};

pub(crate) use counts::Counts;
pub(crate) use frames::{Frame, frames};

use crate::text::{plain_log, regex, tail};

const MAX_FAILURES: usize = 200;
const OUTPUT_BYTES: usize = 6000;
const ERROR_BYTES: usize = 300;
/// A JUnit report names its first suite within this many bytes.
const JUNIT_HEAD_BYTES: usize = 4096;
/// Not every heading starts a failure.
const MAX_HEADINGS: usize = 4 * MAX_FAILURES;
const MAX_XML_NODES: u32 = 1_000_000;

/// One thing that went wrong.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The same for the same failure, whatever its line numbers, paths and values.
    pub signature: String,
    /// The test, if it is one, without its file and parameters.
    pub test: String,
    /// The line that says what went wrong.
    pub error: String,
    /// The test as the runner names it, else the error.
    #[serde(skip)]
    id: String,
    /// What was printed about it.
    #[serde(skip)]
    pub(crate) output: String,
}

/// What one run printed.
#[derive(Debug, Default)]
pub(crate) struct TestOutput {
    /// Each signature once.
    pub(crate) failures: Vec<Failure>,
    /// The failed tests as the runner names them, with their parameters; else the errors.
    pub(crate) ids: BTreeSet<String>,
    /// The [own names](own_name) of the tests that passed, if the report lists them.
    pub(crate) passed: BTreeSet<String>,
    /// A hash of all its tests' names, if the report lists those that passed too.
    pub(crate) tests: Option<u64>,
    /// Why a report that looks like JUnit could not be read as such.
    pub(crate) problem: Option<String>,
}

/// The line of some output that best says what went wrong.
pub(crate) fn error_line(output: &str) -> Option<&str> {
    let last = |pattern: &regex::Regex| pattern.captures_iter(output).last();
    let found = regex!(r"(?m)^(?:Caused by: )?[^\n]*panicked at [^\n]*:\n([^\n]+)").captures(output)
        .or_else(|| regex!(r"(undefined reference to [^\n]+)").captures(output))
        .or_else(|| regex!(r"(?m)^(?:[^\s]+?[:(][0-9][0-9:,)]* ?:? )?((?:fatal )?error(?:\[E[0-9]+\]| TS[0-9]+)?: [^\n]+)").captures(output))
        .or_else(|| last(regex!(r"(?m)^(?:E +|Caused by: |Exception in thread [^ ]+ | *)((?:[A-Za-z_][A-Za-z0-9_$]*\.)*[A-Za-z]*(?:Error|Exception|Warning|Failed|Exit)(?:[: ][^\n]*)?)$")))
        .or_else(|| regex!(r"(?m)^(?:E +|panic: |[ \t]*[^\s]+\.go:[0-9:]+ )([^\n]+)").captures(output))
        .or_else(|| regex!(r"(?mi-u)^(?u:([^\n]*(?:error|fatal|fail|exception|assert|expect)[^\n]*))").captures(output));
    Some(found?.get(1)?.as_str().trim())
}

/// An error without what differs from one time to the next. Names in backticks are no values.
fn shape(error: &str) -> String {
    if regex!(r"(?i)^(assert|expect)|Assertion|ComparisonFailure").is_match(error) {
        return "assertion".to_owned();
    }
    let values = regex!(
        r#"'[^']*'|"[^"]*"|\[[^E].*\]|\{.*\}|<.*>|[^\s]*[/\\][^\s]*|(?-u:\b)[0-9a-f-]*[0-9][0-9a-zA-Z.:_-]*"#
    );
    values.replace_all(&error.replace(['‘', '’'], "'"), "_").into_owned()
}

/// A test's name without its file and its parameters.
fn plain_name(test: &str) -> String {
    regex!(r"^[^\s]+\.[a-z]+::|\[.*| \(.*|\(\)$").replace_all(test.trim(), "").replace("::", ".")
}

/// A test's name without its class or module, which not every report gives.
pub(crate) fn own_name(test: &str) -> &str {
    test.rsplit('.').next().unwrap_or_default()
}

impl Failure {
    pub(crate) fn new(test: &str, output: &str) -> Self {
        let id = test.to_owned();
        let test = plain_name(test);
        let error = error_line(output)
            .or_else(|| output.lines().map(str::trim).rfind(|line| !line.is_empty()))
            .unwrap_or("no output");
        // A test's name says where it failed. A crash has only its frames to say so.
        let frames = if test.is_empty() { frames(output) } else { Vec::new() };
        let place = Some(own_name(&test))
            .filter(|name| !name.is_empty())
            .or(frames.first().map(|frame| frame.function));
        let signature = format!("{:016x}", stable_hash([place.unwrap_or_default(), &shape(error)]));
        let half = OUTPUT_BYTES / 2;
        let test = clip(&test, ERROR_BYTES).to_owned();
        let error = clip(error, ERROR_BYTES).to_owned();
        let output = if output.len() > OUTPUT_BYTES {
            format!("{}\n{}", clip(output, half), tail(output, half))
        } else {
            output.to_owned()
        };
        Self { id: if id.is_empty() { error.clone() } else { id }, signature, test, error, output }
    }

    /// The test and its error, on one line.
    pub fn headline(&self) -> String {
        if self.test.is_empty() {
            self.error.clone()
        } else {
            format!("{}: {}", self.test, self.error)
        }
    }
}

pub(crate) fn read(text: &str) -> TestOutput {
    let text = plain_log(text);
    let is_junit =
        text.trim_start().starts_with('<') && clip(&text, JUNIT_HEAD_BYTES).contains("<testsuite");
    let mut run = if is_junit {
        read_junit(&text)
    } else {
        TestOutput { failures: read_log(&text), ..TestOutput::default() }
    };
    run.ids = run.failures.iter().map(|failure| failure.id.clone()).collect();
    run.failures.iter().for_each(|failure| _ = run.passed.remove(own_name(&failure.test)));
    let mut seen = foldhash::HashSet::default();
    run.failures.retain(|failure| seen.insert(failure.signature.clone()));
    run
}

/// Each failed test of a runner that is known, else the one error of the whole.
fn read_log(text: &str) -> Vec<Failure> {
    if Counts::of(text).is_some_and(|counts| counts.failed + counts.errors == 0)
        && !regex!(r"(?m)^error[:\[]").is_match(text)
    {
        return Vec::new();
    }
    let headings = regex!(
        r"(?m)^(?:_+ (?:ERROR (?:at [a-z]+ of|collecting) )?([^\s_][^\n]*?) _+|(?:FAIL|ERROR): ([A-Za-z0-9_]+) \([^\n]*|---- ([^\s]+) stdout ----|[ \t]*--- FAIL: ([^\s/]+)[^\n]*|[ \t]*● ([^\n]+)|=+ (?:short test summary|warnings summary)[^\n]*|Ran [0-9]+ tests? in[^\n]*|failures:)$"
    );
    let found: Vec<_> = headings.captures_iter(text).take(MAX_HEADINGS).collect();
    let ends = found.iter().skip(1).map(|heading| heading.get_match().start()).chain([text.len()]);
    let section = |(heading, end): (&regex::Captures, usize)| {
        Some(Failure::new(
            heading.iter().skip(1).flatten().next()?.as_str(),
            &text[heading.get_match().end()..end],
        ))
    };
    let mut failures: Vec<_> =
        found.iter().zip(ends).filter_map(section).take(MAX_FAILURES).collect();
    if failures.is_empty() {
        failures.extend(tap::failures(text).take(MAX_FAILURES));
    }
    if failures.is_empty() {
        let lines = regex!(r"(?m)^(?:FAILED|ERROR) ([^\s]+::[^\n]+?)(?: - ([^\n]*))?$")
            .captures_iter(text)
            .take(MAX_FAILURES);
        failures
            .extend(lines.map(|line| {
                Failure::new(&line[1], line.get(2).map_or("", |error| error.as_str()))
            }));
    }
    let says_all_is_well = |error: &str| {
        regex!(r"(?i)(^|[^0-9])(0|no) (failed|failures|errors)|(failures|errors|failed)[:=] ?0")
            .is_match(error)
    };
    if failures.is_empty() && error_line(text).is_some_and(|error| !says_all_is_well(error)) {
        failures.push(Failure::new("", text));
    }
    failures
}

fn read_junit(text: &str) -> TestOutput {
    let text = without_control_codes(text.trim_start());
    let document = match Document::parse_with_options(
        &text,
        ParsingOptions { nodes_limit: MAX_XML_NODES, allow_dtd: true, ..ParsingOptions::default() },
    ) {
        Ok(document) => document,
        Err(error) => {
            return TestOutput {
                problem: Some(format!("the JUnit report is broken: {error}")),
                ..TestOutput::default()
            };
        }
    };
    let mut run = TestOutput::default();
    let mut names = 0_u64;
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let name = case.attribute("name").unwrap_or("a test");
        if !case.children().any(|child| child.has_tag_name("skipped")) {
            names = names.wrapping_add(stable_hash([name]));
            run.passed.insert(own_name(&plain_name(name)).to_owned());
        }
        let fault =
            case.children().find(|child| matches!(child.tag_name().name(), "failure" | "error"));
        let output = |fault: roxmltree::Node| {
            format!(
                "{}\n{}",
                fault.attribute("message").unwrap_or_default(),
                fault.text().unwrap_or_default()
            )
        };
        run.failures.extend(
            fault
                .filter(|_| run.failures.len() < MAX_FAILURES)
                .map(|fault| Failure::new(name, &plain_log(&output(fault)))),
        );
    }
    TestOutput { tests: Some(names), ..run }
}

/// The failures in a test runner's output or report.
pub fn failures_in(text: &str) -> Vec<Failure> {
    read(text).failures
}

#[cfg(test)]
mod tests {
    use super::*;

    const PYTEST: &str = "F.\n=== FAILURES ===\n____ TestCart.test_total[7-eur] ____\n\n    def test_total():\n_ _ _ _ _\nE       KeyError: 'eur7'\n\n/home/a/cart.py:71: KeyError\n=== short test summary info ===\nFAILED tests/test_cart.py::TestCart::test_total[7-eur] - KeyError: 'eur7'\n";

    fn only(text: &str) -> Failure {
        let [failure] =
            read(text).failures.try_into().unwrap_or_else(|all| panic!("{all:?} in {text}"));
        failure
    }

    #[test]
    fn a_signature_survives_other_lines_paths_and_values_but_not_another_error() {
        for (text, test, error, (from, to)) in [
            (PYTEST, "TestCart.test_total", "KeyError: 'eur7'", ("KeyError", "TypeError")),
            (
                "FAIL: test_total (home.Cart)\nAssertionError: 7 != 8\nRan 1 test in 0.7s\nFAILED (failures=1)",
                "test_total",
                "AssertionError: 7 != 8",
                ("test_total", "test_sum"),
            ),
            (
                "---- cart::total stdout ----\nthread 'x' panicked at home/a.rs:7:1:\nindex 7 is out of range\n\nfailures:\n",
                "cart.total",
                "index 7 is out of range",
                ("out of range", "taken"),
            ),
            (
                "--- FAIL: TestTotal (0.07s)\n    cart_test.go:7: no price for 7 items\nFAIL",
                "TestTotal",
                "no price for 7 items",
                ("price", "stock"),
            ),
            (
                "Traceback (most recent call last):\n  File \"/home/a.py\", line 7, in load\nOSError: no /home/x7",
                "",
                "OSError: no /home/x7",
                ("load", "save"),
            ),
            (
                "error[E0425]: cannot find value `rate`\n --> home/a.rs:7:3\nerror: could not compile",
                "",
                "error[E0425]: cannot find value `rate`",
                ("rate", "tax"),
            ),
            (
                "2026-01-07T07:00:00.7Z \x1b[1mhome/a.c:7:2: error: unknown type name\x1b[0m\r\n",
                "",
                "error: unknown type name",
                ("type", "field"),
            ),
        ] {
            let failure = only(text);
            assert_eq!((&*failure.test, &*failure.error), (test, error));
            assert_eq!(
                failure.signature,
                only(
                    &text
                        .replace('7', "93")
                        .replace("-093T093", "-01T01")
                        .replace("home", "ci/build")
                )
                .signature,
                "{text}"
            );
            assert_ne!(failure.signature, only(&text.replace(from, to)).signature, "{text}");
        }
    }

    #[test]
    fn junit_and_the_log_of_the_same_run_agree_and_a_good_run_has_no_failure() {
        let junit = "<testsuite><testcase name='ok'/><testcase name='test_total[1]'><failure message='KeyError: 1'>E  KeyError: 'x'</failure></testcase></testsuite>";
        assert_eq!(only(junit).signature, only(PYTEST).signature);
        for good in [
            "test result: ok. 3 passed; 0 failed",
            "3 passed in 1s",
            "<testsuite><testcase name='ok'/></testsuite>",
        ] {
            assert_eq!(read(good).failures, []);
        }
        assert!(read("<testsuite><testcase").problem.is_some());
    }
}
