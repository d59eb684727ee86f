use deja_model::{Intent, Timestamp};

use crate::format::{Decoder, Formats, Trust, read_runbook};

/// Each record as `line: id|subject|severity|title|text`, or its refusal.
fn read(name: &str, text: &str) -> Vec<String> {
    let whole = Decoder::new(name, Trust::Untrusted, &Formats::default()).read_all(text.as_bytes());
    let (mut decoder, mut pieced) =
        (Decoder::new(name, Trust::Untrusted, &Formats::default()), Vec::new());
    text.as_bytes().chunks(5).for_each(|piece| decoder.feed(piece, &mut pieced));
    decoder.finish(&mut pieced);
    assert_eq!(whole, pieced);
    let shown = whole.into_iter().map(|record| match record.input {
        Ok(input) => {
            let id = input.id.as_deref().unwrap_or_default().rsplit(':').next().unwrap_or_default();
            let severity = input.attrs.severity().unwrap_or_default().as_str();
            format!(
                "{}: {id}|{}|{severity}|{}|{}",
                record.line, input.subject, input.title, input.text
            )
        }
        Err(reason) => format!("{}: {reason}", record.line),
    });
    shown.collect()
}

#[test]
fn tickets_are_read_below_a_title_with_any_delimiter_and_a_bad_row_is_refused_alone() {
    let export = "Open tickets\r\n\r\nIssue key,Summary,Priority,Component/s,Created,Description\r\n\
        OPS-1,\"Login \"\"hangs\"\"\",High,auth,01/Mar/26 2:05 PM,\"First line\r\nsecond\"\r\n,,,,,\r\n\
        OPS-2,Slow search,Low,search,03/04/2026,\r\n7.0,No mail,,,,\r\n```";
    for delimiter in [",", ";", "\t"] {
        assert_eq!(
            read("stdin", &export.replace(',', delimiter)),
            [
                "4: OPS-1|auth|error|Login \"hangs\"|First line\nsecond",
                "7: \"Created\": the time \"03/04/2026\" could be day first or month first; set date_order, or write it like 2026-03-01T10:00:00Z",
                "8: 7||info|No mail|"
            ]
        );
    }
    assert_eq!(read("app.log", "message, received\nok\n").len(), 2);
}

#[test]
fn a_report_gives_its_failures_or_else_one_green_event_that_resolves_them() {
    let report = |fault: &str| {
        format!(
            "<?xml version=\"1.0\"?>\n<testsuites><testsuite name=\"unit-2026\">\n<testcase classname=\"cart\" name=\"adds\">{fault}</testcase>\n<testcase name=\"skips\"><skipped/></testcase></testsuite></testsuites>"
        )
    };
    let (red, green) = (
        report("<failure message=\"1 != 2\"><![CDATA[at cart.py:7\u{1b}]]></failure>"),
        report(""),
    );
    assert_eq!(read("report", &red), ["3: failed|cart|error|adds failed|1 != 2\nat cart.py:7"]);
    assert_eq!(
        read("report", &green),
        ["1: passed|unit|info|Tests passed: unit|2 tests, and none failed"]
    );
    let [red, green] = [red, green].map(|text| super::junit::read(&text).unwrap().remove(0).1);
    assert_eq!(red.alias.unwrap(), green.resolves.unwrap().id);
}

#[test]
fn broken_deep_and_self_expanding_xml_is_refused() {
    let deep = format!("<testsuite>{}{}</testsuite>", "<a>".repeat(50_000), "</a>".repeat(50_000));
    let expanding = "<!DOCTYPE x [<!ENTITY a \"aa\">]><testsuite>&a;</testsuite>";
    for (text, cause) in
        [("<testsuite><testcase>", "broken XML"), (&deep, "nests"), (expanding, "DTD")]
    {
        assert!(
            matches!(&read("report", text)[..], [refusal] if refusal.contains(cause)),
            "{cause}"
        );
    }
}

#[test]
fn a_runbook_is_titled_by_its_front_matter_its_heading_or_its_name() {
    for (text, title) in [
        ("---\r\ntitle: \"Disk full\"\r\n---\r\n# Other\r\nFree it.", "Disk full"),
        ("\u{feff}## Disk\nFree it.", "Disk"),
        ("```\n# a comment\n```\nFree it.", "disk"),
    ] {
        let fact = read_runbook("ops/disk.md", text.as_bytes(), Timestamp::default()).unwrap();
        assert_eq!(
            (fact.intent, &*fact.title, &*fact.subject),
            (Intent::Fact, title, "ops/disk.md")
        );
        assert!(fact.text.ends_with("\nFree it.") && !fact.text.contains("---"));
    }
}
