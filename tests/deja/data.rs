//! Backups, exports, repair, encryption, and the stores of earlier formats.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Run, deja, filler, write};

const KEYS: [&str; 2] =
    ["the first master key, which is long enough", "the second master key, which is long enough"];

fn on(folder: &Path, args: &[&str]) -> Run {
    deja(&[args, &["--data-dir", folder.to_str().unwrap()]].concat(), b"")
}

#[track_caller]
fn ok(run: Run) -> Run {
    assert_eq!(run.code, 0, "{}", run.err);
    run
}

/// Something of every kind that is stored or learned.
fn story() -> String {
    let mut inputs: Vec<Value> = (0..60).map(|number| json!({"id": format!("f{number}"), "time": "2026-03-01T09:00:00Z", "text": filler(number)})).collect();
    inputs.extend([
        json!({"id": "e1", "time": "2026-03-01T10:00:00Z", "title": "Checkout is slow", "text": "The postgres (pg) pool is exhausted. ".repeat(30), "attrs": {"team": "shop"}, "media": [{"name": "graph.png", "data": "AAEC"}]}),
        json!({"id": "e2", "time": "2026-03-02T10:00:00Z", "text": "Paying hangs"}),
        json!({"type": "deja.feedback", "about": "e2", "helped": ["e1"], "misled": ["f1"], "note": "Raised the pool."}),
        json!({"type": "deja.fact", "text": "The primary database is db-3."}),
        json!({"type": "deja.fact", "time": "2026-03-03T10:00:00Z", "text": "The primary database is db-4."}),
        json!({"type": "deja.query", "text": "which pool?"}),
    ]);
    inputs.iter().map(|input| format!("{input}\n")).collect()
}

fn fill(folder: &Path, args: &[&str]) {
    ok(deja(
        &[&["replay", "--trust", "-", "--data-dir", folder.to_str().unwrap()], args].concat(),
        story().as_bytes(),
    ));
}

/// What a store recalls, with every score's parts, and what it has learned.
fn answers(folder: &Path, args: &[&str]) -> Value {
    let ask = |question: &[&str]| {
        ok(on(folder, &[question, &["--json"], args].concat())).json().remove(0)
    };
    let recalled = ["paying is slow", "primary database", "pg"]
        .map(|text| ask(&["recall", "--explain", text])["recalled"].take());
    assert!(recalled.iter().all(|memories| memories[0].is_object()));
    json!([recalled, ask(&["learned"]), ask(&["lexicon"])])
}

/// The store's own files.
fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let names =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| deja_store::is_store_file(name))
        .map(|name| (name.clone(), std::fs::read(folder.join(name)).unwrap()))
        .collect()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn a_backup_and_an_export_each_come_back_with_the_same_recall() {
    let folder = TempDir::new().unwrap();
    let original = folder.path().join("original");
    fill(&original, &[]);
    for (out, back) in [("backup", "restore"), ("export", "import")] {
        let (file, copy) =
            (folder.path().join(out).display().to_string(), folder.path().join(back));
        ok(on(&original, &[out, &file]));
        let whole = std::fs::read(&file).unwrap();
        let cut = on(&copy, &[back, &write(folder.path(), "cut", &whole[..whole.len() - 25])]);
        assert!(cut.code == 1 && cut.err.contains("cut is damaged at"), "{cut:?}");
        assert!(on(&copy, &["status"]).err.contains("did not finish"));

        ok(on(&copy, &[back, &file]));
        assert_eq!(answers(&copy, &[]), answers(&original, &[]), "{out}");
        assert!(on(&copy, &[back, &file]).err.contains("holds a store already"));
    }
}

#[test]
fn an_export_whose_text_was_altered_is_refused_with_its_line() {
    let folder = TempDir::new().unwrap();
    fill(&folder.path().join("original"), &[]);
    let export = ok(on(&folder.path().join("original"), &["export", "-"])).out;
    let line = export.lines().position(|line| line.contains("Paying hangs")).unwrap() + 1;
    let altered = write(folder.path(), "export", export.replace("Paying hangs", "Paying works"));
    let refused = on(&folder.path().join("copy"), &["import", &altered]);
    assert!(
        refused.err.contains(&format!("line {line}: this record has been altered")),
        "{refused:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_that_is_taken_while_input_pours_in_is_of_one_moment() {
    let folder = TempDir::new().unwrap();
    let (live, copy, file) = (
        folder.path().join("live"),
        folder.path().join("copy"),
        folder.path().join("backup").display().to_string(),
    );
    let daemon = Daemon::start(&live, &["--set", "memory.max_bytes=4MiB"]).await;
    daemon.post("/v1/events", "tick 0\n".repeat(5000)).await;
    let backup = tokio::task::spawn_blocking(move || {
        ok(on(&live, &["backup", &file])).code == 0 && on(&copy, &["restore", &file]).code == 0
    });
    while !backup.is_finished() {
        daemon.post("/v1/events", "tick 0\n".repeat(1000)).await;
    }
    assert!(backup.await.unwrap());
    let ask = |args: &[&str]| ok(on(&folder.path().join("copy"), args)).json().remove(0);
    let inputs = ask(&["status", "--json"])["inputs"].as_u64().unwrap();
    assert!(inputs >= 5000 && ask(&["why", "m1", "--json"])["memory"]["count"] == inputs);
}

#[test]
fn a_reset_says_what_it_would_do_and_saves_a_snapshot_first() {
    let folder = TempDir::new().unwrap();
    let (store, snapshot) =
        (folder.path().join("store"), folder.path().join("snapshot").display().to_string());
    fill(&store, &[]);
    assert!(
        ok(on(&store, &["reset", "--dry-run", "--snapshot", &snapshot])).err.contains("would save")
    );
    assert_eq!(on(&store, &["reset", "--snapshot", "/nowhere/snapshot"]).code, 1);
    let before = answers(&store, &[]);
    assert!(!Path::new(&snapshot).exists());

    ok(on(&store, &["reset", "--snapshot", &snapshot]));
    assert_eq!(on(&store, &["status", "--json"]).json()[0]["items"], 0);
    assert_eq!(on(&store, &["learned", "--json"]).json()[0]["uses"], 0);
    ok(on(&folder.path().join("again"), &["restore", &snapshot]));
    assert_eq!(answers(&folder.path().join("again"), &[]), before);
}

#[test]
fn damage_stops_deja_with_the_file_and_offset_and_a_repair_saves_the_rest_and_the_original() {
    let folder = TempDir::new().unwrap();
    fill(folder.path(), &[]);
    let (name, mut bytes) =
        files(folder.path()).into_iter().find(|(_, bytes)| holds(bytes, &filler(7))).unwrap();
    let at =
        bytes.windows(filler(7).len()).position(|window| window == filler(7).as_bytes()).unwrap();
    bytes[at] ^= 1;
    write(folder.path(), &name, &bytes);
    let stopped = on(folder.path(), &["status"]);
    assert!(
        stopped.code == 1
            && stopped.err.contains(&format!("{name} is damaged at offset "))
            && stopped.err.contains("--repair"),
        "{stopped:?}"
    );

    let damaged = files(folder.path());
    assert!(
        ok(on(folder.path(), &["doctor", "--repair"])).err.contains("1 memories lacked a part")
    );
    let kept = folder
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.is_dir())
        .unwrap();
    assert!(files(&kept) == damaged);
    assert_eq!(on(folder.path(), &["why", "f8", "--json"]).json()[0]["memory"]["text"], filler(8));
    assert_eq!(on(folder.path(), &["why", "f7", "--json"]).json()[0]["memory"], Value::Null);
    assert_eq!(answers(folder.path(), &[])[0][1][0]["text"], "The primary database is db-4.");
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    fill(folder.path(), &[]);
    write(folder.path(), "FORMAT", "deja 999\n");
    let before = files(folder.path());
    for command in [&["status"][..], &["replay", "-"], &["doctor", "--repair"]] {
        assert!(on(folder.path(), command).err.contains("has format 999"), "{command:?}");
    }
    assert!(files(folder.path()) == before);
}

#[test]
fn encryption_can_be_turned_on_and_its_key_rotated_and_a_wrong_key_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let (store, backup) =
        (folder.path().join("store"), folder.path().join("backup").display().to_string());
    let [first, second] = [0, 1].map(|nth| write(folder.path(), &nth.to_string(), KEYS[nth]));
    let [first, second, previous] = [
        format!("encryption.key_file={first}"),
        format!("encryption.key_file={second}"),
        format!("encryption.previous_key_file={first}"),
    ];
    let shows_text = |folder: &Path| {
        files(folder)
            .values()
            .any(|bytes| holds(bytes, "Paying hangs") || holds(bytes, "graph.png"))
    };
    fill(&store, &[]);
    let plain = answers(&store, &[]);
    assert!(shows_text(&store));

    assert_eq!(answers(&store, &["--set", &first]), plain);
    assert!(!shows_text(&store));
    let under_first = files(&store);
    for (args, cause) in
        [(&[][..], "no key was given"), (&["--set", &second], "this is not its key")]
    {
        let refused = on(&store, &[&["status"], args].concat());
        assert!(refused.code == 1 && refused.err.contains(cause), "{refused:?}");
    }
    assert!(files(&store) == under_first);

    ok(on(&store, &["status", "--set", &second, "--set", &previous]));
    assert_eq!(answers(&store, &["--set", &second]), plain);
    assert_eq!(on(&store, &["status", "--set", &first]).code, 1);

    ok(on(&store, &["backup", &backup, "--set", &second]));
    assert!(!holds(&std::fs::read(&backup).unwrap(), "Paying hangs"));
    ok(on(&folder.path().join("copy"), &["restore", &backup]));
    assert_eq!(answers(&folder.path().join("copy"), &["--set", &second]), plain);

    // The old key with the old KEY file opens no record of the store as it is now.
    write(&store, "KEY", &under_first["KEY"]);
    assert!(on(&store, &["status", "--set", &first]).err.contains("does not open this record"));
}

#[tokio::test]
async fn each_tenant_has_its_own_key_and_the_wal_is_encrypted_too() {
    let folder = TempDir::new().unwrap();
    let key = format!("encryption.key_file={}", write(folder.path(), "key", KEYS[0]));
    let daemon = Daemon::start(
        &folder.path().join("store"),
        &["--set", &key, "--set", "tenants.acme.max_items=100"],
    )
    .await;
    let sent = daemon
        .request(reqwest::Method::POST, "/v1/events")
        .header("deja-tenant", "acme")
        .body("Paying hangs")
        .send()
        .await;
    assert_eq!(sent.unwrap().status(), 200);
    drop(daemon);

    let acme = folder.path().join("store/tenants/acme");
    assert!(files(&acme).values().all(|bytes| !holds(bytes, "Paying hangs")));
    assert!(on(&acme, &["status", "--set", &key]).err.contains("this is not its key"));
    assert!(
        ok(on(
            &folder.path().join("store"),
            &["recall", "paying", "--tenant", "acme", "--set", &key]
        ))
        .out
        .contains("Paying hangs")
    );
}

/// `tests/fixtures/make` made each. A released one is never made again.
#[test]
fn the_stores_backups_and_exports_of_every_format_version_open() {
    for fixture in Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"))
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("format-"))
    {
        let folder = TempDir::new().unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(&fixture).unwrap()))
            .unpack(&folder)
            .unwrap();
        let part = |name: &str| folder.path().join(name);
        ok(on(&part("restored"), &["restore", part("backup").to_str().unwrap()]));
        ok(on(&part("imported"), &["import", part("export.jsonl").to_str().unwrap()]));
        let key = format!("encryption.key_file={}", part("key").display());
        let format = || std::fs::read(part("encrypted/FORMAT")).unwrap();
        let untouched = format();
        assert_eq!(on(&part("encrypted"), &["list"]).code, 1);
        assert_eq!(format(), untouched, "opening without the key upgraded it");
        for (store, args) in [
            ("plain", &[][..]),
            ("encrypted", &["--set", &key]),
            ("restored", &[]),
            ("imported", &[]),
        ] {
            let ask = |question: &[&str]| {
                ok(on(&part(store), &[question, &["--json"], args].concat())).json().remove(0)
            };
            let (memory, activity) = (ask(&["why", "e2"])["memory"].take(), ask(&["activity"]));
            let facts = ask(&["recall", "primary database"])["recalled"].take();
            let found = json!([
                memory["text"],
                memory["count"],
                memory["fixes"][0]["text"],
                memory["media"][0]["name"],
                facts[0]["text"],
                [&facts[1]["text"], &facts[1]["outdated_by"]],
                ask(&["lexicon"])[0]["words"],
                activity["approvals"][0]["target"],
                activity["timers"][0][1]
            ]);
            assert_eq!(
                found,
                json!([
                    "Paying hangs",
                    2,
                    "Raised the pool.",
                    "graph.png",
                    "The primary database is db-4.",
                    ["The primary database is db-3.", facts[0]["memory"]],
                    ["pg", "postgres"],
                    "restart",
                    "nightly"
                ]),
                "{store} of {}",
                fixture.display()
            );
        }
    }
}
