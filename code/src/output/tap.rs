//! The Test Anything Protocol, which Node's test runner prints when its output is no terminal.

use super::Failure;
use crate::text::regex;

/// Each `not ok`, but for those that are expected and suites that only have a failed test in them.
pub(super) fn failures(text: &str) -> impl Iterator<Item = Failure> {
    let points = regex!(
        r"(?m)^[ \t]*not ok [0-9]+(?: -)? ?(?<name>[^\n]*)(?:\n[ \t]*---\n(?<yaml>(?s:.*?))\n[ \t]*\.\.\.$|(?<comments>(?:\n[ \t]*#[^\n]*)*))"
    );
    points.captures_iter(text).filter_map(|point| {
        let details = point.name("yaml").or(point.name("comments"))?.as_str();
        let is_expected = regex!(r"(?i)(^| )# (todo|skip)").is_match(&point["name"]);
        let is_suite = field(details, "failureType") == "subtestsFailed";
        let said = [field(details, "error"), field(details, "message")].concat();
        let output = match field(details, "name") {
            _ if said.is_empty() => details.to_owned(),
            kind if kind.is_empty() => {
                format!("Error: {said}\n{}", field_lines(details, "stack").join("\n"))
            }
            kind => format!("{kind}: {said}\n{}", field_lines(details, "stack").join("\n")),
        };
        (!is_expected && !is_suite).then(|| Failure::new(&point["name"], &output))
    })
}

/// A value of the YAML block, on one line.
fn field(yaml: &str, key: &str) -> String {
    field_lines(yaml, key).join(" ")
}

fn field_lines<'a>(yaml: &'a str, key: &str) -> Vec<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let top = yaml.lines().next().map_or(0, indent);
    let value_in = |line: &'a str| line.get(top..)?.strip_prefix(key)?.strip_prefix(':');
    let mut lines = yaml.lines();
    match lines.find_map(value_in).map(str::trim) {
        None => Vec::new(),
        Some("|-" | "|" | ">-" | ">") => {
            let block =
                lines.filter(|line| !line.trim().is_empty()).take_while(|line| indent(line) > top);
            block.map(str::trim).collect()
        }
        Some(value) => {
            let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
            vec![['\'', '"'].into_iter().find_map(unquoted).unwrap_or(value)]
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::output::read;

    #[test]
    fn the_failed_assertion_is_the_failure_and_no_heading_or_suite_is() {
        let run = read(include_str!("../../../tests/formats/node-test.log"));
        assert_eq!(run.ids.len(), 26);
        assert_eq!(
            run.failures[0].error,
            "AssertionError: Expected values to be strictly equal: null !== 'ab'"
        );
        assert!(run.failures.iter().all(|failure| failure.test.starts_with("when ")));
    }

    #[test]
    fn a_run_that_passes_has_no_failure_whatever_its_tests_are_called() {
        let run = "# Subtest: throws an error\nok 1 - throws an error\nnot ok 2 - later # TODO\n1..2\n# pass 1\n# fail 0\n# cancelled 0\n# skipped 0\n";
        assert_eq!(read(run).failures, []);
    }
}
