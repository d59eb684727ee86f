//! JUnit XML: an event for each test or suite that failed, or one for a report in which none did.

use deja_model::limits::{NAME_BYTES, NESTING};
use deja_model::{Input, Reference, Severity, Timestamp, clip, stable_hash, without_control_codes};
use roxmltree::{Document, Node, ParsingOptions};

use crate::format::payloads::event;

/// A report is read whole.
pub(in crate::format) const MAX_BYTES: usize = 16 << 20;
const MAX_NODES: u32 = 500_000;
/// What is kept of one failure's output.
const OUTPUT_BYTES: usize = 16 << 10;
const SOURCE: &str = "junit";

/// Whether a stream that starts like this is a report.
pub(in crate::format) fn starts(start: &str) -> bool {
    start.trim_start().starts_with('<')
        && start.contains("<testsuite")
        && !start.trim_start()[1..].starts_with(|c: char| c.is_ascii_digit())
}

/// The report's events, each with the line that it starts on.
pub(in crate::format) fn read(text: &str) -> Result<Vec<(u64, Input)>, String> {
    let text = without_control_codes(text.trim_start());
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(&text, options)
        .map_err(|error| format!("broken XML: {error}"))?;
    if document.descendants().any(|node| node.ancestors().nth(NESTING + 1).is_some()) {
        return Err(format!("the XML nests more than {NESTING} deep"));
    }

    // Some runners put the time of the run into its name.
    let name = document.descendants().find_map(|node| node.attribute("name")).unwrap_or("tests");
    let name = clip(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-'), 200);
    let (report, build) = (stable_hash([&*text]), format!("build:{name}"));
    let named = |names: &'static [&str]| {
        document.descendants().filter(move |node| names.contains(&node.tag_name().name()))
    };
    // A suite comes after its tests here, so that they keep their numbers.
    let parts = named(&["testcase"]).chain(named(&["testsuite", "testsuites"]));
    let breaks: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();

    let mut events = Vec::new();
    for (number, part) in parts.enumerate() {
        let Some(mut failure) = read_failure(part) else { continue };
        failure.id = Some(format!("{report:016x}:{number}:failed").into());
        failure.alias = Some(build.as_str().into());
        events.push((1 + breaks.partition_point(|&at| at < part.range().start) as u64, failure));
    }
    if !events.is_empty() {
        return Ok(events);
    }

    let (cases, skipped) =
        (named(&["testcase"]).count(), named(&["testcase"]).filter(is_skipped).count());
    // Some runners count a failure that they give no element.
    let counts_failures = named(&["testsuite", "testsuites"]).any(|suite| {
        let count = |key| suite.attribute(key).and_then(|count| count.parse::<u64>().ok());
        ["errors", "failures"].into_iter().any(|key| count(key).is_some_and(|count| count > 0))
    });
    let (state, title, said, severity) =
        if counts_failures && !named(&["flakyFailure", "flakyError"]).any(|_| true) {
            (
                "failed",
                "Tests failed",
                "The report counts failures, and names none".to_owned(),
                Severity::Error,
            )
        } else if cases == skipped {
            ("skipped", "No test ran", format!("{skipped} tests were skipped"), Severity::Warning)
        } else {
            ("passed", "Tests passed", format!("{cases} tests, and none failed"), Severity::Info)
        };
    let mut whole = event(SOURCE, format!("{title}: {name}"), said, name.to_owned(), severity);
    whole.id = Some(format!("{report:016x}:{state}").into());
    whole.time = named(&["testsuite"]).find_map(time_of);
    match severity {
        Severity::Info => {
            whole.resolves =
                Some(Reference { source: Some(SOURCE.into()), id: build.into() }.into())
        }
        _ => whole.alias = Some(build.into()),
    }
    Ok(vec![(1, whole)])
}

fn is_skipped(case: &Node) -> bool {
    case.children().any(|child| child.has_tag_name("skipped"))
        || matches!(case.attribute("status"), Some("notrun" | "skipped" | "disabled"))
}

/// The failure of a test, or of a suite as a whole, as when it cannot be loaded.
fn read_failure(case: Node) -> Option<Input> {
    let faults =
        case.children().filter(|child| matches!(child.tag_name().name(), "failure" | "error"));
    let said: Vec<String> = faults.map(describe).collect();
    if said.is_empty() {
        return None;
    }
    let suite = case.ancestors().skip(1).find_map(|node| node.attribute("name"));
    let class =
        case.attribute("classname").filter(|class| !class.is_empty()).or(suite).unwrap_or_default();
    let title = format!("{} failed", case.attribute("name").unwrap_or("A test").trim());
    let text = clip(said.join("\n").trim(), OUTPUT_BYTES).to_owned();
    let mut failure =
        event(SOURCE, title, text, clip(class, NAME_BYTES).to_owned(), Severity::Error);
    case.attribute("file").inspect(|&file| failure.attrs.set("file", file));
    failure.time = time_of(case);
    Some(failure)
}

/// A fault's message, unless its output has that too, and then its output.
fn describe(fault: Node) -> String {
    let output: String =
        fault.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect();
    match fault.attribute("message").or(fault.attribute("type")) {
        Some(message) if !output.contains(message) => format!("{message}\n{}", output.trim()),
        _ => output.trim().to_owned(),
    }
}

/// Most runners write their own clock's time with no zone. Read as UTC, a fresh failure could look
/// hours old, so the time of arrival stands for it.
fn time_of(case: Node) -> Option<Timestamp> {
    let written = case.ancestors().find_map(|node| node.attribute("timestamp"))?;
    written.parse().ok().filter(|_| Timestamp::names_zone(written))
}
