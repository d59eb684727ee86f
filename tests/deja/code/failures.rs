use serde_json::json;

use super::{Repo, each};

fn trace(line: u32, value: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/srv/{value}/tax.py\", line {line}, in levy\nKeyError: '{value}'\n"
    )
}

fn junit(has_failed: bool) -> String {
    let failure =
        if has_failed { "<failure message='AssertionError: 1 != 2 @all &lt;b>'/>" } else { "" };
    format!(
        "<testsuite><testcase name='test_other'/><testcase name='test_total'>{failure}</testcase></testsuite>"
    )
}

#[test]
fn fixes_are_ranked_by_their_record_and_those_that_keep_failing_are_warned_of_and_pruned() {
    let repo = Repo::shop();
    assert_eq!(repo.ask(&["suggest", &trace(5, "it")])["verdict"], "new");
    repo.ask(&[
        "learn",
        &trace(5, "it"),
        "--fix",
        "Catch the error",
        "--cause",
        "A country has no rate.",
    ]);
    for _ in 0..3 {
        repo.ask(&["learn", "p1", "--fix", "Add the rate"]);
        repo.ask(&["learn", &trace(6, "es"), "--fix", "Restart", "--failed"]);
    }
    let known = repo.ask(&["suggest", &trace(71, "pt")]);
    assert_eq!(
        (&known["verdict"], &known["cause"]),
        (&json!("seen_before"), &json!("A country has no rate."))
    );
    assert_eq!(
        (each(&known["fixes"], "summary"), each(&known["warnings"], "summary")),
        (vec!["Add the rate", "Catch the error"], vec!["Restart"])
    );
    let alike = repo.ask(&["suggest", &trace(5, "it").replace("levy", "levy_all")]);
    assert_eq!(
        (&alike["verdict"], &alike["fixes"][0]["summary"], &alike["warnings"]),
        (&json!("new"), &json!("Add the rate"), &json!([]))
    );

    repo.ask(&["vacuum", "--ahead", "40d"]);
    let known = repo.ask(&["suggest", &trace(5, "it")]);
    assert_eq!((each(&known["fixes"], "summary").len(), &known["warnings"]), (2, &json!([])));
}

#[test]
fn a_ci_comment_says_new_then_what_fixed_it_then_flaky() {
    let repo = Repo::shop();
    let comment = |has_failed| {
        std::fs::write(repo.beside("junit.xml"), junit(has_failed)).unwrap();
        repo.run(&["report", &repo.beside("junit.xml")], b"").out
    };
    assert_eq!(comment(true), "### `test_total: AssertionError: 1 != 2 @all <b>`\n\n**New**.\n");
    repo.commit("Break it otherwise", &[("shop/mail.py", "")]);
    let otherwise = repo
        .run(&["report", "-"], junit(true).replace("AssertionError", "NameError").as_bytes())
        .out;
    assert!(otherwise.contains("**New**") && !otherwise.contains("Fixed"), "{otherwise}");
    repo.replace("shop/cart.py", "- 10", "- 5");
    repo.git(&["commit", "--quiet", "--all", "--message", "Halve the discount"]);
    let fix = repo.git(&["rev-parse", "HEAD"]);
    assert!(comment(false).contains(&format!("**Fixed**, it seems by {fix}")));
    let another = junit(true).replace("test_total", "test_total_again");
    let another = repo.run(&["report", "-", "--job=b"], another.as_bytes()).out;
    assert!(another.contains("Not tried here") && !another.contains("worked"), "{another}");

    repo.replace("shop/cart.py", "- 5", "- 10");
    let again = comment(true);
    assert!(
        again.contains("**Seen before** (1×")
            && again.contains(&format!("Fixed by `Halve the discount` in {fix}")),
        "{again}"
    );
    assert!(comment(false).contains("**Flaky**") && comment(true).contains("**Flaky**"));

    assert!(
        repo.run(&["report", "-"], b"<testsuite><testcase")
            .err
            .contains("the JUnit report is broken")
    );
    assert_eq!(
        repo.run(&["report", "-", "--job=a"], b"a.py::test_error PASSED\n=== 1 passed in 0.1s ===")
            .out,
        "Nothing failed.\n"
    );
    assert!(repo.run(&["report", "-"], b"all is quiet").err.contains("say --passed or --failed"));
}
