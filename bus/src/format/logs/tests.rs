use serde_json::json;

use crate::format::{Decoder, Formats, Trust};

/// Each event as `severity|text`.
fn read(trust: Trust, line: &str) -> Vec<String> {
    let records = Decoder::new("test", trust, &Formats::default()).read_all(line.as_bytes());
    let events = records.into_iter().map(|record| record.input.unwrap());
    events
        .map(|event| {
            format!("{}|{}", event.attrs.severity().map_or("", |level| level.as_str()), event.text)
        })
        .collect()
}

#[test]
fn each_loggers_level_is_read_on_its_own_scale() {
    for (severity, levels) in [
        ("debug", json!([7, 10, 20, 100, 10_000, "dbug", "FINE", "INFO-2"])),
        ("info", json!([5, 6, 30, 200, 250, 20_000, "notice", "INFO+2"])),
        ("warning", json!([4, 40, 300, 30_000, "WRN"])),
        ("error", json!([3, "3", 50, 400, 40_000, "eror", "ERROR+1"])),
        ("critical", json!([1, 2, 60, 500, 600, 50_000, "dpanic", "ERROR+4"])),
        ("", json!([0, "mine"])),
    ] {
        for level in levels.as_array().unwrap() {
            let line = json!({"level": level, "message": "a"}).to_string();
            assert_eq!(read(Trust::Trusted, &line), [format!("{severity}|a")], "{level}");
        }
    }
}

#[test]
fn an_exception_reaches_the_text_wherever_its_logger_puts_it() {
    for (fields, text) in [
        (json!({"error": "EOF"}), "failed: EOF"),
        (
            json!({"error": "EOF", "stacktrace": "main.f\n\ta.go:1"}),
            "failed: EOF\nmain.f\n\ta.go:1",
        ),
        (
            json!({"err": {"type": "TypeError", "message": "no", "stack": "TypeError: no\n at f"}}),
            "failed\nTypeError: no\n at f",
        ),
        (json!({"error.type": "IOError", "error.message": "closed"}), "failed: IOError: closed"),
        (json!({"exception": "Traceback\nKeyError: 1"}), "failed\nTraceback\nKeyError: 1"),
        (json!({"exc_info": "Traceback\nKeyError: 1"}), "failed\nTraceback\nKeyError: 1"),
        (
            json!({"context": {"exception": {"class": "PDOException", "message": "gone"}}}),
            "failed: PDOException: gone",
        ),
        (json!({"thrown": {"name": "a.B", "message": "closed"}}), "failed: a.B: closed"),
        (
            json!({"record": {"exception": {"type": "KeyError", "value": "1"}}}),
            "failed: KeyError: 1",
        ),
        (json!({"exception": [{"exc_type": "KeyError", "exc_value": "1"}]}), "failed: KeyError: 1"),
        (json!({"error": null, "exc_info": false}), "failed"),
    ] {
        let mut line = fields;
        line["msg"] = "failed".into();
        assert_eq!(read(Trust::Trusted, &line.to_string()), [format!("|{text}")]);
    }
}

#[test]
fn an_input_with_a_message_among_its_attributes_is_still_an_input() {
    for own in [
        json!({"text": "mine", "message": "other"}),
        json!({"id": "7", "text": "mine", "message": "other", "level": 99_999}),
        json!({"text": "mine", "msg": "other", "level": 99_999, "scope": "a"}),
        json!({"text": "mine", "log": "other", "stream": "stdout"}),
    ] {
        assert_eq!(read(Trust::Trusted, &own.to_string()), ["|mine"]);
    }
}

#[test]
fn logfmt_keeps_its_trace_and_a_backslash_that_escapes_nothing() {
    let line = r#"level=error msg="no C:\data \ud83d\ude00" "a key"=1"#;
    assert_eq!(
        read(Trust::Untrusted, &format!("{line}\n\tat a")),
        ["error|no C:\\data 😀\n\tat a"]
    );
}

#[test]
fn an_input_keeps_its_own_fields_beside_a_message_and_a_level() {
    let read = |own: serde_json::Value| {
        let decoder = Decoder::new("test", Trust::Trusted, &Formats::default());
        let input = decoder.read_all(own.to_string().as_bytes()).remove(0).input.unwrap();
        json!([input.id, input.source, input.subject, input.title, input.text])
    };
    for (own, expected) in [
        (
            json!({"id": "X1", "source": "app", "subject": "cart", "text": "Cart failed", "msg": "E42", "level": "error"}),
            json!(["X1", "app", "cart", "", "Cart failed"]),
        ),
        (
            json!({"title": "Backup failed", "text": "no space", "message": "E42", "severity": "error"}),
            json!([null, "test", "", "Backup failed", "no space"]),
        ),
        (
            json!({"text": "no space", "log": "/var/log/backup.log", "severity": "error"}),
            json!([null, "test", "", "", "no space"]),
        ),
        (
            json!({"type": "job", "title": "Late", "msg": "E42", "level": "error"}),
            json!([null, "test", "", "Late", ""]),
        ),
        (
            json!({"source": {"file": "a.go"}, "text": "SELECT 1", "msg": "slow", "level": "WARN"}),
            json!([null, "test", "", "", "slow"]),
        ),
    ] {
        assert_eq!(read(own), expected);
    }
}

#[test]
fn a_line_without_a_message_keeps_what_tells_it_apart() {
    for (line, expected) in [
        (
            r#"level=error event=job reason="disk full" token=abc"#,
            r#"error|job reason="disk full""#,
        ),
        (
            r#"{"level":"error","error":"timeout","op":"charge card","ms":7,"time":"2026-03-01 10:00:00"}"#,
            r#"error|timeout op="charge card""#,
        ),
        (
            r#"{"level":"error","err":"timeout","in":{"op":"send"},"stack":"a\nb"}"#,
            "error|timeout in.op=\"send\"\na\nb",
        ),
    ] {
        assert_eq!(read(Trust::Untrusted, line), [expected]);
    }
}

#[test]
fn only_a_requests_status_overrules_its_words() {
    for (line, severity) in [
        (r#"{"job":"backup","result":"FATAL disk corrupted","status":200}"#, ""),
        (r#"{"job":"backup","result":"FATAL disk corrupted","status":500}"#, ""),
        (r#"{"job":"backup","status":500}"#, "error"),
        (r#"{"method":"GET","path":"/FATAL","status":200}"#, "info"),
    ] {
        assert_eq!(read(Trust::Untrusted, line), [format!("{severity}|{line}")]);
    }
}
