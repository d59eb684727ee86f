use serde_json::json;

use super::{Repo, each};

#[test]
fn a_change_is_compared_with_what_was_declared() {
    let repo = Repo::shop();
    repo.write("scratch.txt", "dirty before the change");
    repo.ask(&[
        "start",
        "Lower the discount",
        "--scope",
        "shop/cart.py",
        "--scope",
        "docs/**",
        "--forbid",
        "*mail.py",
        "--agent",
        "bot",
    ]);
    assert_eq!(each(&repo.ask(&["for-path", "docs/a/b.md"])["trajectories"], "outcome"), ["open"]);
    repo.replace("shop/cart.py", "- 10", "- 5");
    repo.replace("shop/tax.py", "19", "16");
    repo.git(&["rm", "--quiet", "shop/mail.py"]);

    let change = repo.ask(&[
        "finish",
        "t1",
        "--outcome",
        "success",
        "--summary",
        "It was too generous.",
        "--passed",
        "pytest",
        "--failed",
        "mypy",
    ]);
    for (field, expected) in [
        ("changed", json!(["shop/cart.py", "shop/mail.py", "shop/tax.py"])),
        ("symbols", json!(["shop/cart.py::total", "shop/tax.py::RATES"])),
        ("untouched", json!(["docs/**"])),
        ("unexpected", json!(["shop/tax.py"])),
        ("forbidden", json!(["shop/mail.py"])),
        ("checks", json!([{"name": "pytest", "passed": true}, {"name": "mypy", "passed": false}])),
    ] {
        assert_eq!(change[field], expected, "{field}");
    }
    let briefing = repo.ask(&["for-path", "shop/cart.py"]);
    assert_eq!(
        (each(&briefing["trajectories"], "id"), each(&briefing["notes"], "standing")),
        (vec!["t1"], vec!["draft"])
    );
    assert_eq!(each(&repo.ask(&["trajectories", "generous rebate"])["trajectories"], "id"), ["t1"]);
    repo.refuses(&["finish", "t1", "--outcome", "failure"], "has ended already");
}

#[test]
fn what_recurs_becomes_an_experience_that_only_a_person_can_promote() {
    let repo = Repo::shop();
    for (id, experiences) in [("t1", 0), ("t2", 1)] {
        repo.ask(&["start", "Change the cart", "--scope", "shop/cart.py"]);
        ["shop/cart.py", "shop/tax.py"]
            .iter()
            .for_each(|path| repo.write(path, repo.read(path) + id + " = 1\n"));
        repo.ask(&["finish", id, "--outcome", "success"]);
        assert_eq!(
            repo.ask(&["experiences"])["experiences"].as_array().unwrap().len(),
            experiences
        );
    }
    assert_eq!(
        each(&repo.ask(&["for-path", "shop/cart.py"])["experiences"], "text"),
        ["A change to shop/cart.py also needs one to shop/tax.py."]
    );
    repo.refuses(&["promote", "e1", "--agent", "bot"], "for a person");
    let note = repo.ask(&["promote", "e1"]);
    assert_eq!((&note["standing"], &note["evidence"]), (&json!("approved"), &json!(["t2", "t1"])));
}
