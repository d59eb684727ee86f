//! The commands, as a user types them.

use std::io::Write;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Run, deja, filler, replay};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/shop.jsonl");

fn file(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path.to_str().unwrap().to_owned()
}

fn field<'a>(decisions: &'a [Value], name: &str) -> Vec<&'a Value> {
    decisions.iter().map(|decision| &decision[name]).collect()
}

#[tokio::test]
async fn the_first_command_makes_its_point_on_one_screen() {
    let folder = TempDir::new().unwrap();
    let mut daemon = Daemon::start(folder.path(), &[SAMPLE]).await;
    daemon.wait_for_log("still running").await;
    let screen = daemon.log();
    assert!(screen.lines().count() <= 28, "{screen}");
    assert!(
        screen.contains("Backup of volume 9 failed") && screen.contains("repeats folded"),
        "{screen}"
    );
    assert!(
        screen.split_once("377 clients are waiting").unwrap().1.contains("Raised pgbouncer's pool"),
        "{screen}"
    );

    // The same question gets the same answer from the daemon, by either name, and from its store.
    let ask = |flag: &str, place: &str| {
        deja(&["recall", "slow checkout", "--json", flag, place], b"").json()[0]["recalled"][0]["memory"].clone()
    };
    let (data_dir, by_url) = (folder.path().to_str().unwrap(), ask("--url", &daemon.url));
    assert!(by_url.is_string() && ask("--data-dir", data_dir) == by_url);
    assert!(daemon.terminate().await.success());
    assert_eq!(ask("--data-dir", data_dir), by_url);
    assert!(
        deja(&["why", "INC-7", "--data-dir", data_dir], b"")
            .out
            .contains("fixes have a reserved share")
    );
    assert_eq!(deja(&["status", "--json", "--data-dir", data_dir], b"").json()[0]["inputs"], 949);
    assert_eq!(deja(&["doctor", "--data-dir", data_dir], b"").code, 0);
}

#[test]
fn a_bad_line_is_reported_by_file_and_line_and_the_rest_goes_on() {
    let folder = TempDir::new().unwrap();
    let path = file(
        &folder,
        "in.jsonl",
        "{\"id\":1,\"text\":\"a\"}\n{\"text\":\n{\"text\":\"b\",\"time\":\"noon\"}\n{\"id\":4,\"text\":\"c\"}\n",
    );
    let run = deja(&["replay", &path], b"");
    assert_eq!((run.code, field(&run.json(), "id")), (1, vec![&json!("1"), &json!("4")]));
    assert!(
        run.err.contains("in.jsonl:2: broken JSON") && run.err.contains("in.jsonl:3: \"time\""),
        "{}",
        run.err
    );
}

#[test]
fn a_gzipped_log_reads_like_a_plain_one_and_a_cut_one_is_reported() {
    let (folder, lines) = (TempDir::new().unwrap(), "disk 91% full\ndisk 93% full\n");
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(lines.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    let run = deja(&["replay", &file(&folder, "a.log.gz", &zipped)], b"");
    assert_eq!(
        (run.code, field(&run.json(), "verdict")),
        (0, vec![&json!("new"), &json!("repeat")])
    );
    let cut = deja(&["replay", &file(&folder, "cut.log.gz", &zipped[..zipped.len() - 6])], b"");
    assert!(cut.code == 1 && cut.err.contains("cannot read all of"), "{cut:?}");
}

#[test]
fn deja_types_in_a_log_need_trust() {
    let line = br#"{"type":"deja.query","text":"x"}"#;
    assert_eq!(deja(&["replay", "-"], line).json()[0]["verdict"], "new");
    assert_eq!(deja(&["replay", "--trust", "-"], line).json()[0]["verdict"], Value::Null);
}

#[test]
fn a_file_is_taken_in_once_however_often_it_is_read() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store");
    let counts = |lines: &str| {
        let run = deja(
            &["replay", "--data-dir", store.to_str().unwrap(), &file(&folder, "app.log", lines)],
            b"",
        );
        run.json().last().unwrap()["count"].as_u64().unwrap()
    };
    assert_eq!(counts("tick 1\ntick 2\n"), 2);
    assert_eq!(counts("tick 1\ntick 2\n"), 2);
    assert_eq!(counts("tick 1\ntick 2\ntick 3\n"), 3, "only what was appended is new");
    assert_eq!(counts("tick 7\ntick 8\ntick 9\n"), 6, "a file that was replaced is read whole");
}

#[test]
fn a_replay_decides_the_same_whatever_the_threads_and_the_grouping() {
    let input = |number: usize| match number % 7 {
        0 => json!({"type": "deja.query", "text": filler(number / 3), "time": number * 600}),
        1 => {
            json!({"type": "deja.feedback", "about": number - 2.min(number), "helped": [number / 2], "time": number * 600})
        }
        _ => json!({"id": number, "text": filler(number % 150), "time": number * 600}),
    };
    let inputs: Vec<_> = (0..400).map(input).collect();
    let budget = ["--set", "memory.max_items=60"];
    let whole = replay(&[&budget[..], &["--set", "embedder.threads=1"]].concat(), &inputs);
    // Each file is at least one commit of its own.
    let folder = TempDir::new().unwrap();
    let with_source =
        |input: &Value| format!("{{\"source\":\"stdin\",{}\n", &input.to_string()[1..]);
    let parts = inputs.chunks(9).enumerate().map(|(n, part)| {
        file(&folder, &format!("{n}.jsonl"), part.iter().map(with_source).collect::<String>())
    });
    let parts: Vec<String> = parts.collect();
    let args = ["replay", "--set", "embedder.threads=3"]
        .into_iter()
        .chain(budget)
        .chain(parts.iter().map(String::as_str));
    assert_eq!(deja(&args.collect::<Vec<_>>(), b"").json(), whole);
}

#[test]
fn wrong_usage_exits_2_and_failure_1_each_with_what_to_do() {
    let folder = TempDir::new().unwrap();
    let config = file(&folder, "deja.toml", "[memory]\nmax_item = 5\n");
    let empty = format!("embedder.download_dir={}", folder.path().display());
    for (args, code, message) in [
        (&["replay"][..], 2, "<FILE>"),
        (&["replay", "-", "--set", "memory.polcy=lru"], 2, "did you mean \"memory.policy\""),
        (&["replay", "-", "--set", "memory.policy=random"], 2, "`learned`, `fifo`, `lru`"),
        (&["replay", "-", "--set", "memory.max_bytes=1KB"], 2, "at least 4.0 MiB"),
        (&["replay", "-", "--set", "embedder.model=mpnet"], 2, "AllMpnetBaseV2"),
        (&["replay", "-", "--config", &config], 2, "deja.toml:2: unknown key \"max_item\""),
        (&["replay", "no-such.log"], 1, "cannot read no-such.log"),
        (&["replay", "-", "--set", &empty], 1, "deja setup"),
        (
            &["replay", "-", "--set", &format!("embedder.runtime={config}")],
            1,
            "cannot load ONNX Runtime",
        ),
        (&["status", "--data-dir", folder.path().to_str().unwrap()], 1, "there is no store in"),
        (
            &["status", "--set", "tenants.acme.notify=chat"],
            2,
            "tenants.acme.notify: there is no [actions.chat]",
        ),
    ] {
        let Run { code: found, err, .. } = deja(args, b"x");
        assert!(found == code && err.contains(message), "{args:?}: {found}: {err}");
    }
}

#[test]
fn looking_at_a_store_forgets_nothing_whatever_the_visitors_settings() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().to_str().unwrap();
    replay(
        &["--data-dir", store],
        &(0..5).map(|number| json!({"text": filler(number)})).collect::<Vec<_>>(),
    );
    assert_eq!(
        deja(&["status", "--json", "--data-dir", store, "--set", "memory.max_items=1"], b"").json()
            [0]["items"],
        5
    );
}

#[test]
fn an_inputs_escape_codes_do_not_reach_the_terminal() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().to_str().unwrap();
    replay(
        &["--data-dir", store],
        &[json!({"id": "x", "source": "\u{1b}[1m", "text": "alarm \u{1b}[2J\u{7} rings"})],
    );
    for args in [["recall", "alarm rings"], ["why", "x"]] {
        let out = deja(&[&args[..], &["--data-dir", store]].concat(), b"").out;
        assert!(out.contains("rings") && !out.contains(['\u{1b}', '\u{7}']), "{out:?}");
    }
}

#[test]
fn a_period_counts_back_from_now() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().to_str().unwrap();
    replay(&["--data-dir", store], &[json!({"text": "Disk full", "time": "2020-01-01"})]);
    let listed =
        |bound| deja(&["list", bound, "2h", "--data-dir", store], b"").out.contains("Disk full");
    assert_eq!((listed("--since"), listed("--until")), (false, true));
}
