use serde_json::json;

use super::{Repo, each};
use crate::harness::deja;

#[test]
fn whatever_is_not_indexed_is_skipped_with_its_reason() {
    let repo = Repo::empty();
    repo.write(".gitignore", "build/\n");
    repo.write("build/out.py", "def hidden(): pass\n");
    repo.write("logo.png", b"\x89PNG\0\0");
    repo.write("dump.sql", "select 1;\n".repeat(200_000));
    repo.write("broken.py", "def sound():\n    return 1\n\ndef (((\n");
    repo.write(
        "wide.py",
        "\u{feff}def café():\r\n    pass\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    std::fs::write(repo.beside("secret.py"), "def password(): pass\n").unwrap();
    std::os::unix::fs::symlink(repo.beside("secret.py"), repo.root.join("link.py")).unwrap();

    let index = repo.ask(&["init"]);
    assert_eq!(
        index["skipped"],
        json!({"ignored": ["build"], "binary": ["logo.png"], "huge": ["dump.sql"], "link": ["link.py"]})
    );
    assert_eq!(
        [&index["files"], &index["commits"], &index["unparsed"]],
        [&json!(3), &json!(0), &json!(["broken.py"])]
    );
    assert_eq!(
        each(&repo.answer(&["check", "`sound` `café` `password`"]).0["references"], "verdict"),
        ["holds", "holds", "missing"]
    );
    assert!(
        deja(
            &["code", "init", "--repo", &repo.beside(""), "--data-dir", &repo.beside("store")],
            b""
        )
        .err
        .contains("not in a git repository")
    );
}

#[test]
fn a_damaged_index_is_made_again() {
    let repo = Repo::shop();
    assert_eq!(repo.ask(&["find", "levy"])["files"][0]["path"], "shop/tax.py");
    repo.git(&["mv", "shop/mail.py", "shop/post.py"]);
    repo.replace("shop/tax.py", "// 100", "/ 100.0");

    let home = std::fs::read_dir(repo.beside("store/code"))
        .unwrap()
        .flatten()
        .find(|home| home.file_name() != "known")
        .unwrap();
    std::fs::write(home.path().join("index-2.redb"), "garbage".repeat(1000)).unwrap();
    assert_eq!(repo.ask(&["find", "send_receipt"])["files"][0]["path"], "shop/post.py");
}

#[test]
fn worktrees_and_clones_share_notes_and_a_shallow_clone_says_what_it_lacks() {
    let mut repo = Repo::shop();
    repo.commit("Fix the rate", &[("shop/tax.py", &super::TAX.replace("19", "16"))]);
    repo.ask(&["note", "Rates are whole percents.", "--on", "RATES"]);
    let [worktree, clone, shallow] = ["worktree", "clone", "shallow"].map(|name| repo.beside(name));
    repo.git(&["worktree", "add", "--quiet", "--detach", &worktree, "HEAD~"]);
    repo.git(&["clone", "--quiet", ".", &clone]);
    repo.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        &format!("file://{}", repo.root.display()),
        &shallow,
    ]);
    for (root, freshness) in [(worktree, "stale"), (clone + "/shop", "current")] {
        repo.root = root.into();
        assert_eq!(each(&repo.ask(&["notes"])["notes"], "freshness"), [freshness]);
    }
    repo.root = shallow.into();
    assert!(repo.run(&["init"], b"").out.contains("The clone is shallow"));
    assert_eq!(repo.ask(&["check", "fixed in 1234abc"])["references"][0]["verdict"], "unjudged");
}

#[test]
fn a_symbols_history_follows_its_file_and_skips_what_did_not_change_it() {
    let repo = Repo::shop();
    for (message, from, to) in [
        ("Fix the discount", "- 10", "- 5"),
        ("Reformat", "(gross, country)", "(\n        gross,\n        country,\n    )"),
        ("Fix subtotal", "sum(", "0 + sum("),
    ] {
        repo.replace("shop/cart.py", from, to);
        repo.commit(message, &[]);
    }
    repo.git(&["mv", "shop/cart.py", "shop/basket.py"]);
    repo.commit("Rename", &[]);
    assert_eq!(
        each(&repo.ask(&["history", "shop/basket.py::total"])["commits"], "subject"),
        ["Fix the discount", "Open the shop"]
    );
    assert_eq!(
        repo.ask(&["history"])["hotspots"][0],
        json!({"path": "shop/basket.py", "changes": 5, "fixes": 2})
    );
    repo.refuses(&["history", "shop/basket.py::nope"], "has no symbol nope");
    repo.refuses(&["history", "../outside"], "outside the repository");
}

#[test]
fn a_journal_and_an_export_of_the_first_version_open_whole() {
    let repo = Repo::empty();
    std::fs::remove_dir_all(&repo.root).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(
        &include_bytes!("../../fixtures/code-1.tar.gz")[..],
    ))
    .unpack(repo.folder.path())
    .unwrap();
    let known = repo.ask(&["for-path", "tax.py"]);
    assert_eq!(
        (each(&known["notes"], "freshness"), each(&known["experiences"], "id")),
        (vec!["current", "stale", "current"], vec!["e1"])
    );
    assert_eq!(each(&known["trajectories"], "outcome"), ["open", "success", "success"]);
    assert_eq!(
        repo.ask(&["finish", "t3", "--outcome", "abandoned"])["untouched"],
        json!(["tax.py"])
    );
    assert_eq!(
        each(&repo.ask(&["suggest", "KeyError: 'fr'"])["fixes"], "summary"),
        ["Fix the rate"]
    );
    assert_eq!(repo.ask(&["report", "--job", "unit", "--passed"])["gone"], json!([]));
    assert!(
        each(&repo.ask(&["find", "levy is wrong"])["files"][0]["evidence"], "signal")
            .contains(&"feedback")
    );
    assert_eq!(
        (
            &repo.ask(&["feedback", "s1", "--helped", "n3"])["credited"],
            &repo.ask(&["import"])["unchanged"]
        ),
        (&json!(["n3"]), &json!(1))
    );
}
