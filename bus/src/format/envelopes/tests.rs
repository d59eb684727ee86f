use std::path::Path;

use deja_model::{Input, Intent};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::format::syslog::Splitter;
use crate::format::{Decoder, Formats, Record, Trust};

const TIME: &str = "2026-03-01T10:00:00.000000001Z";

fn decoder() -> Decoder {
    Decoder::new("test", Trust::Untrusted, &Formats::default())
}

fn read(bytes: impl AsRef<[u8]>) -> Vec<Input> {
    decoder().read_all(bytes.as_ref()).into_iter().map(|record| record.input.unwrap()).collect()
}

fn texts(bytes: impl AsRef<[u8]>) -> Vec<String> {
    read(bytes).into_iter().map(|input| input.text).collect()
}

#[test]
fn a_line_gives_the_same_event_bare_or_in_any_envelope() {
    let bare = [
        "ERROR request failed",
        "Traceback (most recent call last):",
        "  File \"app.py\", line 3, in <module>",
        "ValueError: bad cart",
        "",
        r#"{"level":60,"msg":"out of memory"}"#,
        r#"level=warn msg="slow query""#,
        r#"{"type":"deja.fact","text":"The door is open"}"#,
        "{",
        r#"  "level": "error", "message": "spread out""#,
        "}",
        "the last line",
    ];
    let envelopes: [fn(&str) -> String; 7] = [
        |line| format!("{TIME} stderr F {line}"),
        |line| json!({"log": format!("{line}\n"), "stream": "stderr", "time": TIME}).to_string(),
        |line| {
            json!({"log": line, "stream": "stderr", "_p": "F", "time": TIME, "kubernetes": {"pod_name": "a"}}).to_string()
        },
        |line| json!({"date": 1_772_359_200.5, "log": line}).to_string(),
        |line| {
            json!({"@timestamp": TIME, "message": line, "log": {"file": {"path": "/a.log"}}})
                .to_string()
        },
        |line| {
            json!({"timestamp": TIME, "message": line, "source_type": "file", "file": "/a.log"})
                .to_string()
        },
        |line| {
            json!({"__REALTIME_TIMESTAMP": "1772359200000000", "PRIORITY": "6", "_STREAM_ID": "a", "MESSAGE": line}).to_string()
        },
    ];
    let said = |lines: [String; 12]| -> Vec<_> {
        let inputs = read(lines.join("\n"))
            .into_iter()
            .inspect(|input| assert_eq!(input.intent, Intent::Event));
        inputs.map(|input| (input.attrs.severity(), input.text)).collect()
    };
    let expected = said(bare.map(str::to_owned));
    assert_eq!(expected.len(), 6);
    for envelope in envelopes {
        assert_eq!(said(bare.map(envelope)), expected, "{}", envelope("…"));
    }
}

#[test]
fn pieces_and_traces_are_joined_within_their_own_stream() {
    let lines: [&[u8]; 7] = [
        b"stderr F ERROR failed",
        b"stdout P one long ",
        b"stderr F \tat a.B.c(B.java:1)",
        b"stdout P caf\xc3",
        b"stderr F \tat a.B.d(B.java:2)",
        b"stdout F \xa9",
        b"stdout F next",
    ];
    assert_eq!(
        texts(lines.map(|line| [TIME.as_bytes(), b" ", line, b"\n"].concat()).concat()),
        ["ERROR failed\n\tat a.B.c(B.java:1)\n\tat a.B.d(B.java:2)", "one long café", "next"]
    );
}

#[test]
fn interleaved_streams_read_the_same_from_every_place_to_resume_at() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..300 {
        let line = |number| {
            let stream = ["stdout", "stderr"][rng.random_range(0..2)];
            let kind = ["F event", "F event", "F   frame", "P piece", "F"][rng.random_range(0..5)];
            format!("2026-03-01T10:00:{:02}Z {stream} {kind} {number}\n", number / 2)
        };
        let log: String = (0..40).map(line).collect();
        let outline = |records: &[Record]| -> Vec<_> {
            records.iter().map(|record| (record.opening, record.input.clone())).collect()
        };
        let whole = decoder().read_all(log.as_bytes());
        for (index, at) in
            whole.iter().enumerate().filter_map(|(index, record)| Some((index, record.resume_at?)))
        {
            let rest = decoder().resumed(at).read_all(&log.as_bytes()[at as usize..]);
            assert_eq!(outline(&rest), outline(&whole[index..]), "from byte {at} of\n{log}");
        }
    }
}

#[test]
fn a_quiet_stream_does_not_hold_up_a_busy_one() {
    let (mut decoder, mut records) = (decoder(), Vec::new());
    decoder.feed(format!("{TIME} stdout P Password:\n").as_bytes(), &mut records);
    decoder.feed(format!("{TIME} stderr F tick\n").repeat(5000).as_bytes(), &mut records);
    assert_eq!(records.len(), 5000);
    decoder.pause(&mut records);
    assert_eq!(records.len(), 5001);
}

#[test]
fn a_containers_log_is_about_its_pod() {
    for path in [
        format!("/var/log/containers/cart-7d4-x2_shop_web-{}.log", "0a".repeat(32)),
        "/var/log/pods/shop_cart-7d4-x2_1f0e/web/3.log".to_owned(),
    ] {
        let decoder = Decoder::of_file(Path::new(&path), Trust::Untrusted, &Formats::default());
        let line = format!(r#"{TIME} stdout F {{"msg":"started","service":"api"}}"#);
        let event = decoder.read_all(line.as_bytes()).remove(0).input.unwrap();
        assert_eq!(
            (&*event.source, &*event.subject, event.time),
            ("shop/web", "cart-7d4-x2", TIME.parse().ok())
        );
    }
}

#[test]
fn a_time_without_a_zone_gives_way_to_the_envelopes() {
    let time_of =
        |time: &str| read(format!(r#"{TIME} stdout F {{"msg":"a","time":"{time}"}}"#))[0].time;
    assert_eq!(time_of("2026-03-01 05:00:00"), TIME.parse().ok());
    assert_eq!(time_of("2026-03-01T05:00:00Z"), "2026-03-01T05:00:00Z".parse().ok());
}

#[test]
fn syslog_keeps_the_programs_name_and_all_of_a_line_that_only_looks_like_logfmt() {
    let audit = r#"type=USER_AUTH msg=audit(1.2:3): pid=1 acct="root" res=failed"#;
    for (line, text) in [
        (audit, audit),
        ("msg=a msg=b", "msg=a msg=b"),
        (r#"msg="conn refused""#, "conn refused"),
        (r#"{"msg":"conn refused"}"#, "conn refused"),
    ] {
        let (mut splitter, mut events) = (Splitter::default(), Vec::new());
        splitter.feed(format!("<11>Mar  1 10:00:00 h1 app[3]: {line}\n").as_bytes(), &mut events);
        splitter.joiner.flush(&mut events);
        assert_eq!(events.remove(0).unwrap().text, format!("app: {text}"));
    }
}

#[test]
fn a_short_line_without_its_end_is_no_piece() {
    let docker =
        |line: &str| format!("{}\n", json!({"log": line, "stream": "stderr", "time": TIME}));
    assert_eq!(texts(docker("disk full") + &docker("pool empty")), ["disk full", "pool empty"]);
    let piece = "a".repeat(16 << 10);
    assert_eq!(texts(docker(&piece) + &docker("b\n")), [piece + "b"]);
}

#[test]
fn a_record_that_its_shipper_has_parsed_is_about_its_pod() {
    for record in [
        json!({"log": "{}", "msg": "failed", "app": "shop", "kubernetes": {"pod_name": "cart-1"}}),
        json!({"message": "failed", "error": {"message": "EOF"}, "log": {"offset": 7}, "kubernetes": {"pod": {"name": "cart-1"}}}),
    ] {
        assert_eq!(&*read(record.to_string())[0].subject, "cart-1");
    }
}
