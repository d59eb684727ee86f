//! JUnit XML: an event for each test that failed, or one for a report in which none did.

use deja_model::limits::{NAME_BYTES, NESTING};
use deja_model::{Input, Reference, Severity, clip, stable_hash};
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
    // Test runners copy colour codes into their reports, and XML allows no such character.
    let text = text.trim_start().replace(|c: char| c.is_control() && !c.is_whitespace(), "");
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
    let cases: Vec<Node> =
        document.descendants().filter(|node| node.has_tag_name("testcase")).collect();

    let (mut events, mut line, mut counted) = (Vec::new(), 1, 0);
    for (number, case) in cases.iter().enumerate() {
        let Some(mut failure) = read_failure(*case) else { continue };
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..case.range().start]).count()
            as u64;
        counted = case.range().start;
        failure.id = Some(format!("{report:016x}:{number}:failed").into());
        failure.alias = Some(build.as_str().into());
        events.push((line, failure));
    }
    if let (true, Some(first)) = (events.is_empty(), cases.first()) {
        let said = format!("{} tests, and none failed", cases.len());
        let mut passed =
            event(SOURCE, format!("Tests passed: {name}"), said, name.to_owned(), Severity::Info);
        (passed.id, passed.time) = (Some(format!("{report:016x}:passed").into()), time_of(*first));
        passed.resolves = Some(Reference { source: Some(SOURCE.into()), id: build.into() }.into());
        events.push((1, passed));
    }
    Ok(events)
}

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

fn time_of(case: Node) -> Option<deja_model::Timestamp> {
    let written = case.ancestors().find_map(|node| node.attribute("timestamp"))?;
    written.trim_end_matches(" UTC").parse().ok()
}
