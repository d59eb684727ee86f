use deja_model::Intent;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

const CLEAN: &str = "{\"id\":\"7\",\"time\":\"2026-03-01T10:00:00Z\",\"text\":\"café \\\"a\\\" {\"}\n{\"id\":\"8\",\"text\":\"b\"}\n";

fn read(bytes: impl AsRef<[u8]>) -> Vec<Result<Input, String>> {
    Decoder::new("test", Trust::Trusted, &Default::default())
        .read_all(bytes.as_ref())
        .into_iter()
        .map(|record| record.input)
        .collect()
}

/// Each record as `line: text` or `line! reason`.
fn outline(trust: Trust, text: &str) -> Vec<String> {
    let show = |Record { line, input, .. }| {
        input.map_or_else(
            |reason| format!("{line}! {reason}"),
            |input| format!("{line}: {}", input.text),
        )
    };
    Decoder::new("test", trust, &Default::default())
        .read_all(text.as_bytes())
        .into_iter()
        .map(show)
        .collect()
}

fn as_people_save_it() -> Vec<Vec<u8>> {
    let values: Vec<serde_json::Value> =
        CLEAN.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let utf16 = |bom: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("{bom}{CLEAN}").encode_utf16().flat_map(bytes).collect()
    };
    vec![
        format!("\u{feff}{CLEAN}").into(),
        CLEAN.replace("\n{", "\n\u{feff}{").into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', " \n\n \t\n  ").into(),
        CLEAN.replace('\n', ",\n").into(),
        CLEAN.replace('\n', "").into(),
        CLEAN.trim_end().into(),
        CLEAN.replace("\"7\"", "7").replace("\"8\"", "8.0").into(),
        CLEAN.replace("\"id\"", "\"ID\"").replace("\"text\"", "\"Text\"").into(),
        CLEAN.replace("\"2026-03-01T10:00:00Z\"", "1772359200").into(),
        CLEAN.chars().map(|c| c as u8).collect(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        utf16("", u16::to_be_bytes),
        serde_json::to_vec(&values).unwrap(),
        serde_json::to_vec_pretty(&values).unwrap(),
        values.iter().map(|value| format!("{value:#}\n")).collect::<String>().into(),
    ]
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = read(CLEAN);
    assert_eq!(
        clean.iter().flatten().map(|input| &*input.text).collect::<Vec<_>>(),
        ["café \"a\" {", "b"]
    );
    for saved in as_people_save_it() {
        assert_eq!(read(&saved), clean, "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn where_the_pieces_are_cut_changes_nothing() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let alphabet = b"{}[]\",:\\ \n\r\ta1\xc3";
    let noise: Vec<Vec<u8>> = (0..3000)
        .map(|_| (0..40).map(|_| alphabet[rng.random_range(0..alphabet.len())]).collect())
        .collect();
    for bytes in as_people_save_it().into_iter().chain(noise) {
        let [cut, whole] = [rng.random_range(1..4), bytes.len()].map(|size| {
            let (mut decoder, mut records) =
                (Decoder::new("test", Trust::Trusted, &Default::default()), Vec::new());
            bytes.chunks(size).for_each(|piece| decoder.feed(piece, &mut records));
            decoder.finish(&mut records);
            records
        });
        assert_eq!(cut, whole, "{:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_bad_line_is_refused_with_its_place_and_the_rest_goes_on() {
    let lines = [
        r#"{"text":"cut off"#,
        r#"{"text":"one"}"#,
        r#"{"text":"unclosed","used":["a","#,
        r#"{"text":["x"]}"#,
        r#"{"text":"x","time":"soon"}"#,
        r#"{"type":"deja.fcat","text":"x"}"#,
        r#"{"id":"empty"}"#,
        r#"{"type":"deja.query","text":"x","filter":{"after":1}}"#,
        r#"{"text":"half \ud83d"}"#,
        "[INFO] plain",
    ];
    let expected = [
        "1! broken JSON at column 16: EOF while parsing a string",
        "2: one",
        "3! broken JSON at column 31: EOF while parsing a value",
        "4! \"text\" must be text, not a list",
        "5! \"time\": cannot read the time \"soon\"",
        "6! unknown type \"deja.fcat\"",
        "7! an input needs \"text\" or \"title\"",
        "8! \"filter\" has no \"after\"",
        "9: half \u{fffd}",
        "10: [INFO] plain",
    ];
    let found = outline(Trust::Trusted, &lines.join("\r\n"));
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    found
        .iter()
        .zip(expected)
        .for_each(|(found, start)| assert!(found.starts_with(start), "{found}"));
}

#[test]
fn input_past_a_limit_is_refused_without_being_held() {
    let deep = format!("{{\"text\":\"x\",\"a\":{}{}}}\nnext", "[".repeat(40), "]".repeat(40));
    assert_eq!(
        outline(Trust::Trusted, &deep),
        ["1! the JSON nests 41 deep; the limit is 32", "2: next"]
    );
    for start in ["plain ", "{\"text\":\""] {
        let found = outline(Trust::Trusted, &format!("{start}{}\nnext", "x".repeat(3 << 20)));
        assert!(found[0].ends_with("bytes; the limit is 1048576") && found[1] == "2: next");
    }
}

#[test]
fn any_number_of_boms_is_nothing() {
    assert_eq!(
        outline(
            Trust::Untrusted,
            &format!("{}a\n\u{feff}  at b\n\u{ff01}", "\u{feff}".repeat(100_000))
        ),
        ["1: a\n  at b", "3: \u{ff01}"]
    );
}

#[test]
fn an_array_that_is_cut_off_is_reported_and_swallows_nothing() {
    let cut = "! the JSON array has no closing ]; is the rest cut off?";
    assert_eq!(
        outline(Trust::Trusted, "[{\"text\":\"a\"},"),
        ["1: a".to_owned(), format!("1{cut}")]
    );
    assert_eq!(
        outline(Trust::Trusted, "[{\"text\":\"a\"}\n10:00 x, y"),
        ["1: a".to_owned(), format!("2{cut}"), "2: 10:00 x, y".to_owned()]
    );
}

#[test]
fn a_strangers_line_is_text_whatever_it_claims() {
    let lines = [
        "{broken",
        "{pid 7} started",
        r#"{"type":"deja.feedback","helped":["x"]}"#,
        r#"{"text":"disk","used":93}"#,
    ];
    let records = Decoder::new("test", Trust::Untrusted, &Default::default())
        .read_all(lines.join("\n").as_bytes());
    let inputs: Vec<Input> = records.into_iter().map(|record| record.input.unwrap()).collect();
    assert_eq!(
        inputs.iter().map(|input| &*input.text).collect::<Vec<_>>(),
        [lines[0], lines[1], lines[2], "disk"]
    );
    assert!(inputs.iter().all(|input| input.intent == Intent::Event && input.used.is_empty()));
}

#[test]
fn a_stack_trace_is_one_event() {
    for trace in [
        "10:00 ERROR request failed\njava.io.IOException: closed\n\tat a.B.c(B.java:1)\nCaused by: x.Y\n\t... 3 more",
        "10:00 ERROR job died\nTraceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nKeyError: 'x'",
        "Traceback (most recent call last):\n  File \"a\"\nA: x\nDuring handling of the above exception, another exception occurred:\nTraceback (most recent call last):\n  File \"b\"\nB",
        "panic: nil map\ngoroutine 1 [running]:\nmain.main()\n\t/a/main.go:5 +0x1d",
        "thread 'main' panicked at src/a.rs:1:1:\nno value\nstack backtrace:\n   0: a::main",
    ] {
        let found = outline(Trust::Untrusted, &format!("before\n{trace}\nNext line (ok)"));
        assert_eq!(found[1], format!("2: {trace}"), "{found:#?}");
        assert_eq!(found.len(), 3);
    }
}

#[test]
fn a_trace_is_one_event_when_each_of_its_lines_has_the_logs_header() {
    let traces = [
        "ERROR job died\nTraceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\nKeyError: 'x'",
        "java.io.IOException: closed\n\tat a.B.c(B.java:1)\nCaused by: x.Y\n\t... 3 more",
        "TypeError: no\n    at f (/a.js:1:2)\n    at /b.js:3:4",
    ];
    let headers: [fn(usize) -> String; 2] = [
        |line| format!("2026-03-01 10:00:00.{line:03} 77 WARN shop.jobs "),
        |line| format!("Mar  1 10:00:0{line} web-1 shop[77]: "),
    ];
    for (trace, header) in
        traces.into_iter().flat_map(|trace| headers.map(|header| (trace, header)))
    {
        let lines = trace.lines().chain(["", "Next job"]).enumerate();
        let log: String =
            lines.map(|(number, line)| format!("{}{line}\n", header(number))).collect();
        for log in [log.replace('\t', "#011"), log] {
            let found = outline(Trust::Untrusted, &log);
            assert_eq!(
                (&found[0], found.len()),
                (&format!("1: {}{trace}", header(0)), 2),
                "{found:#?}"
            );
        }
    }
    let two_writers = "10:00:00 a[7]: ERROR x\n10:00:00 a[8]: Traceback (most recent call last):";
    assert_eq!(outline(Trust::Untrusted, two_writers).len(), 2);
}

#[test]
fn fences_and_comments_in_json_lines_are_no_events() {
    let annotated = format!("# id, text\n```json\n  // two events\n{CLEAN}```\n");
    let decoder = Decoder::of_file("test.jsonl".as_ref(), Trust::Trusted, &Default::default());
    let ids: Vec<_> = decoder
        .read_all(annotated.as_bytes())
        .into_iter()
        .map(|record| record.input.unwrap().id.unwrap())
        .collect();
    assert_eq!(ids, ["7", "8"]);
}

#[test]
fn the_order_of_day_and_month_is_settled_for_every_format() {
    let formats = Formats { date_order: DateOrder::DayFirst, ..Formats::default() };
    for text in [
        r#"{"text":"a","time":"01/02/2026"}"#,
        r#"{"msg":"a","time":"01/02/2026"}"#,
        "time=01/02/2026 msg=a",
        "summary,created\na,01/02/2026",
    ] {
        let record =
            Decoder::new("test", Trust::Trusted, &formats).read_all(text.as_bytes()).remove(0);
        assert_eq!(record.input.unwrap().time, "2026-02-01".parse().ok(), "{text}");
    }
}

#[test]
fn damaged_samples_of_every_format_read_the_same_wherever_they_are_cut() {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/formats")).unwrap();
    let mut samples: Vec<_> =
        folder.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    samples.retain(|sample| sample.len() < 2000);
    samples.sort();
    let masker = crate::masking::Masker::new(&[crate::masking::Sensitive::Secrets]);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let splices = [
        "\n",
        "\r",
        " P ",
        "{",
        "[",
        "]",
        "\"",
        "\\",
        "é",
        "\0",
        "  ",
        "\\n",
        "password=",
        " -u a:",
    ];
    for round in 0..20_000 {
        let mut bytes = samples[round % samples.len()].clone();
        for _ in 0..rng.random_range(1..6) {
            let at = rng.random_range(0..bytes.len());
            let end = bytes.len().min(at + rng.random_range(0..4));
            bytes.splice(at..end, splices[rng.random_range(0..splices.len())].bytes());
        }
        let [cut, whole] = [rng.random_range(1..40), bytes.len()].map(|size| {
            let (mut decoder, mut records) =
                (Decoder::new("test", Trust::Untrusted, &Default::default()), Vec::new());
            bytes.chunks(size).for_each(|piece| decoder.feed(piece, &mut records));
            decoder.finish(&mut records);
            records
        });
        assert_eq!(cut, whole, "{:?}", String::from_utf8_lossy(&bytes));
        masker.mask_inputs(
            &mut whole.into_iter().flat_map(|record| record.input).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn a_header_in_a_legacy_encoding_reads_the_same_whatever_follows_it() {
    let table = b"Key,Summary,Priorit\xff\r\nOPS-4,Slow search,1\r\n";
    let longer = [&table[..], b"OPS-5,No mai", &[0xab; 48], b"l,2\r\n"].concat();
    assert_eq!(read(table)[0], read(longer)[0]);
}
