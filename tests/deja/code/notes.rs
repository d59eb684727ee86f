use std::process::Command;

use super::{CART, Repo, each};
use crate::harness::eventually;

/// The first note's freshness, and where it is.
fn state(repo: &Repo) -> String {
    let note = &repo.ask(&["notes"])["notes"][0];
    let part = |name: &str| note["anchors"][0][name].as_str().unwrap_or_default();
    format!("{} {}::{}", note["freshness"].as_str().unwrap(), part("path"), part("symbol"))
}

#[test]
fn a_note_is_stale_when_its_symbol_changes_and_only_then() {
    let repo = Repo::shop();
    repo.ask(&[
        "note",
        "The discount comes before tax.",
        "--on",
        "shop/cart.py::total",
        "--on",
        "commit:HEAD",
    ]);
    for (from, to, expected) in [
        (
            "(gross, country)",
            "(\n        gross,  # net\n        country,\n    )",
            "current shop/cart.py::total",
        ),
        ("sum(", "0 + sum(", "current shop/cart.py::total"),
        ("- 10", "- 15", "stale shop/cart.py::total"),
        ("- 15", "- 10", "current shop/cart.py::total"),
        ("def total", "def amount_due", "current shop/cart.py::amount_due"),
        (">= 100", "> 100", "stale shop/cart.py::amount_due"),
    ] {
        repo.replace("shop/cart.py", from, to);
        assert_eq!(state(&repo), expected, "{from} to {to}");
    }
    assert_eq!(repo.ask(&["approve", "n1"])["freshness"], "current");

    let cart = repo.read("shop/cart.py");
    let (rest, function) = cart.split_at(cart.find("def amount_due").unwrap());
    repo.write("shop/cart.py", rest);
    assert_eq!(state(&repo), "historical shop/cart.py::amount_due");
    repo.refuses(&["approve", "n1"], "is gone");
    repo.write("shop/billing.py", function);
    assert_eq!(state(&repo), "current shop/billing.py::amount_due");
    repo.write("shop/billing.py", "def (((");
    assert_eq!(state(&repo), "stale shop/billing.py::amount_due");
}

#[test]
fn a_note_does_not_jump_to_a_twin_and_follows_its_file() {
    let repo = Repo::shop();
    repo.commit("Copy", &[("shop/old_cart.py", CART)]);
    repo.refuses(&["note", "x", "--on", "total"], "names 2 symbols");
    repo.ask(&["note", "On the function.", "--on", "shop/cart.py:10"]);
    repo.ask(&["note", "On the file.", "--on", "shop/tax.py"]);
    repo.git(&["rm", "--quiet", "shop/cart.py"]);
    repo.git(&["mv", "shop/tax.py", "shop/duty.py"]);
    let notes = repo.ask(&["notes"]);
    assert_eq!(each(&notes["notes"], "freshness"), ["historical", "current"]);
    assert_eq!(notes["notes"][1]["anchors"][0]["path"], "shop/duty.py");
}

#[test]
fn an_agents_note_is_a_draft_and_retention_spares_what_is_approved() {
    let repo = Repo::shop();
    assert_eq!(
        repo.ask(&["note", "Never round up.", "--on", "levy", "--kind", "risk", "--agent", "bot"])
            ["standing"],
        "draft"
    );
    repo.refuses(&["approve", "n1", "--agent", "bot"], "for a person to decide");
    repo.refuses(
        &["note", "More.", "--on", ".", "--agent", "bot", "--set", "memory.max_drafts=1"],
        "wait for review",
    );
    repo.ask(&["note", "Money is whole cents.", "--on", "shop", "--kind", "convention"]);
    repo.refuses(&["for-path", "tax.py"], "as in shop/tax.py");
    repo.ask(&["note", "Mail is slow.", "--on", "shop/mail.py"]);

    let briefing = repo.ask(&["for-path", "shop/tax.py::levy"]);
    assert_eq!(
        (each(&briefing["notes"], "id"), each(&briefing["neighbours"], "place")),
        (vec!["n2", "n1"], vec!["shop/cart.py::total"])
    );
    assert_eq!(each(&repo.ask(&["for-path", "shop/new.py"])["notes"], "id"), ["n2"]);
    assert_eq!(repo.ask(&["notes", "how is currency stored?"])["notes"][0]["id"], "n2");

    repo.git(&["rm", "--quiet", "shop/mail.py"]);
    assert_eq!(
        repo.ask(&["vacuum", "--ahead", "200d", "--dry-run"])["notes"],
        serde_json::json!(["n1", "n3"])
    );
    assert_eq!(repo.ask(&["vacuum", "--ahead", "40d"])["notes"], serde_json::json!(["n1"]));
    repo.git(&["branch", "with-mail"]);
    repo.commit("Drop the mail", &[]);
    repo.ask(&["vacuum", "--ahead", "200d"]);
    assert_eq!(each(&repo.ask(&["notes"])["notes"], "id"), ["n2", "n3"]);

    std::fs::remove_dir_all(repo.root.join(".git")).unwrap();
    repo.git(&["init", "--quiet"]);
    repo.commit("Another repository in its place", &[]);
    assert_eq!(repo.ask(&["notes"])["notes"], serde_json::json!([]));
}

#[test]
fn a_claims_references_are_checked_and_the_rest_is_said_to_be_unjudged() {
    let repo = Repo::shop();
    let commit = repo.commit("Test", &[("tests/test_cart.py", "def test_total():\n    pass\n")]);
    repo.ask(&["note", "Rounds down.", "--on", "levy"]);
    let sound = format!(
        "By n1 and {}, shop.cart.total() in cart.py is covered by tests/test_cart.py::test_total.",
        &commit[..9]
    );
    assert_eq!(each(&repo.ask(&["check", &sound])["references"], "verdict"), ["holds"; 5]);

    repo.replace("shop/tax.py", "//", "/");
    let (checked, code) = repo.answer(&["check", "n1 n7 shop/gone.py tests/test_cart.py::test_tax `refund` 1234abcd https://example.invalid/a `x > 1`"]);
    assert_eq!(
        (each(&checked["references"], "verdict").join(" "), code),
        ("outdated missing missing missing missing missing unjudged unjudged".to_owned(), 1)
    );
    assert_eq!(
        each(&repo.ask(&["check", "On GitHub, see shop/cart.py:2-5"])["references"], "verdict"),
        ["unjudged", "holds"]
    );
    assert!(repo.run(&["check", "It is fast."], b"").out.contains("nothing was checked"));
}

#[test]
fn exported_notes_keep_their_anchors_in_another_store_however_the_file_was_saved() {
    let repo = Repo::shop();
    let other = Repo::shop();
    repo.ask(&["note", "Rounds \"down\".", "--on", "levy"]);
    repo.ask(&["note", "A guess.", "--on", "total", "--agent", "bot"]);
    assert_eq!(repo.ask(&["export"])["notes"], 1);
    other.write(
        ".deja/notes.jsonl",
        format!(
            "\u{feff}{}\r\n<<<<<<< HEAD\r\n",
            repo.read(".deja/notes.jsonl").replace('\n', "\r\n")
        ),
    );
    other.replace("shop/tax.py", "//", "/");
    let (imported, code) = other.answer(&["import"]);
    assert!(
        imported["added"] == 1
            && code == 1
            && imported["refused"][0].as_str().unwrap().starts_with("line 4:"),
        "{imported}"
    );
    assert_eq!(
        (state(&other), &other.answer(&["import"]).0["unchanged"]),
        ("stale shop/tax.py::levy".to_owned(), &1.into())
    );

    let third = Repo::shop();
    third.write(".deja/notes.jsonl", repo.read(".deja/notes.jsonl"));
    third.ask(&["note", "Mine.", "--on", "shop"]);
    assert_eq!(third.ask(&["export"])["notes"], 2, "someone else's note stays");

    other.ask(&["approve", "n1"]);
    other.ask(&["export"]);
    repo.replace("shop/tax.py", "//", "/");
    repo.write(".deja/notes.jsonl", other.read(".deja/notes.jsonl"));
    assert_eq!(
        (&repo.ask(&["import"])["renewed"], state(&repo)),
        (&1.into(), "current shop/tax.py::levy".to_owned())
    );
}

#[tokio::test]
async fn an_import_that_is_killed_keeps_all_of_its_notes_or_none() {
    const NOTES: usize = 200;
    // With this budget, the memory asks for a commit about every 50 notes.
    const SMALL: &str = "--set=memory.max_bytes=4MiB";
    let (source, repo) = (Repo::shop(), Repo::shop());
    source.ask(&["note", "Rounds down.", "--on", "levy"]);
    source.ask(&["export"]);
    let exported = source.read(".deja/notes.jsonl");
    let (header, note) = exported.split_once('\n').unwrap();
    let notes: String =
        (0..NOTES).map(|rule| note.replace("down", &format!("by rule {rule}"))).collect();
    repo.write(".deja/notes.jsonl", format!("{header}\n{notes}"));

    let mut import = Command::new(env!("CARGO_BIN_EXE_deja"))
        .args(["code", "import", SMALL, "--data-dir", &repo.beside("store")])
        .current_dir(&repo.root)
        .spawn()
        .unwrap();
    let entries =
        |folder: std::path::PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    eventually("a commit is in the WAL", async || {
        let files = entries(repo.beside("store/code").into())
            .flat_map(|home| entries(home.path().join("journal")));
        let mut logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("wal"));
        let has_commit = logs.any(|log| log.metadata().is_ok_and(|log| log.len() > 8 << 10));
        (has_commit || import.try_wait().unwrap().is_some()).then_some(())
    })
    .await;
    import.kill().unwrap();
    import.wait().unwrap();

    let count = || each(&repo.ask(&["notes", SMALL])["notes"], "id").len();
    let kept = count();
    assert!(kept == 0 || kept == NOTES, "{kept} notes were kept");
    repo.ask(&["import", SMALL]);
    assert_eq!(count(), NOTES);
    let found = repo.ask(&["notes", "Rounds by rule 7.", SMALL]);
    assert_eq!(found["notes"][0]["text"], "Rounds by rule 7.");
    assert_eq!(each(&found["notes"], "id").len(), 10, "no text without a record takes a place");
}
