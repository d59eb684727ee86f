use serde_json::{Value, json};

use super::{Repo, each};
use crate::harness::{Run, deja};

const NOTE: &str = "Duty is rounded down.";
const FAILURE: &str = "ValueError: there is no duty table for this destination";

/// A shop with a note, a trajectory and a failure.
fn remembered() -> Repo {
    let repo = Repo::shop();
    repo.ask(&["note", NOTE, "--on", "levy"]);
    repo.ask(&["start", "Add the Dutch rate", "--scope", "shop/tax.py"]);
    repo.ask(&["learn", FAILURE, "--fix", "Add the country to RATES."]);
    repo
}

fn on_store(repo: &Repo, args: &[&str]) -> Run {
    deja(&[args, &["--data-dir", &repo.beside("store")]].concat(), b"")
}

#[track_caller]
fn succeeds(repo: &Repo, args: &[&str]) -> Run {
    let run = on_store(repo, args);
    assert_eq!(run.code, 0, "{args:?}: {run:?}");
    run
}

/// Whether it has the note, the trajectory and the fix.
fn holds(repo: &Repo) -> [bool; 3] {
    let says = |args: &[&str], text: &str| repo.answer(args).0.to_string().contains(text);
    [
        says(&["notes", "duty"], NOTE),
        says(&["trajectories"], "Dutch"),
        says(&["suggest", FAILURE], "Add the country"),
    ]
}

#[test]
fn a_backup_and_an_export_carry_repositories_to_another_clone() {
    for (save, load, has_store) in
        [("backup", "restore", true), ("export", "import", true), ("backup", "restore", false)]
    {
        let mut repo = remembered();
        if has_store {
            succeeds(&repo, &["remember", "The shop closes at six."]);
        }
        let [copy, cut, clone] = ["copy", "cut", "clone"].map(|name| repo.beside(name));
        assert!(succeeds(&repo, &[save, &copy]).err.contains("with 1 repository"));
        assert!(on_store(&repo, &[load, &copy]).err.contains("already holds repository memory"));
        std::fs::remove_dir_all(repo.beside("store")).unwrap();

        let bytes = std::fs::read(&copy).unwrap();
        std::fs::write(&cut, &bytes[..bytes.len() - 5]).unwrap();
        assert_eq!(on_store(&repo, &[load, &cut]).code, 1);
        succeeds(&repo, &[load, &copy]);
        repo.git(&["clone", "--quiet", ".", &clone]);
        repo.root = clone.into();
        assert_eq!(holds(&repo), [true; 3], "{save}");
        assert_eq!(on_store(&repo, &["recall", "shop closes"]).out.contains("at six"), has_store);
    }
}

#[test]
fn a_copy_that_names_a_folder_outside_the_data_directory_is_refused() {
    let repo = Repo::shop();
    let contents = r#"{"deja_repositories":["../../outside"],"known":{},"has_store":false}"#;
    let run = deja(&["restore", "-", "--data-dir", &repo.beside("store")], contents.as_bytes());
    assert!(run.err.contains("is not a file's name"), "{run:?}");
}

#[test]
fn forgetting_reaches_one_repository_or_all() {
    let repo = remembered();
    let other = Repo::empty();
    other.commit("Begin", &[("a.py", "A = 1\n")]);
    let other_root = other.root.display().to_string();
    let in_other = |args: &[&str]| -> Value {
        succeeds(&repo, &[&["code", "--repo", &other_root, "--json"], args].concat())
            .json()
            .remove(0)
    };
    in_other(&["note", "A is one.", "--on", "a.py"]);
    let forget = |args: &[&str]| succeeds(&repo, &[&["forget", "--json"], args].concat()).json();

    assert_eq!(forget(&["--everything", "--dry-run"]), [json!({"memories": 0, "repositories": 2})]);
    assert_eq!(each(&in_other(&["notes"])["notes"], "id"), ["n1"]);
    assert_eq!(forget(&["--repo", &other_root]), [json!({"memories": 0, "repositories": 1})]);
    assert_eq!(in_other(&["notes"])["notes"], json!([]));
    assert_eq!(holds(&repo), [true; 3]);

    succeeds(&repo, &["remember", "The shop closes at six."]);
    assert_eq!(forget(&["--everything"]), [json!({"memories": 1, "repositories": 2})]);
    assert_eq!(holds(&repo), [false; 3]);
}
