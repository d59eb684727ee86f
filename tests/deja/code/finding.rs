use serde_json::Value;

use super::{Repo, each};

fn evidence<'a>(found: &'a Value, path: &str, signal: &str) -> Option<&'a Value> {
    let file = found["files"].as_array()?.iter().find(|file| file["path"] == path)?;
    file["evidence"].as_array()?.iter().find(|evidence| evidence["signal"] == signal)
}

#[test]
fn an_issue_a_trace_and_a_log_each_find_their_file_and_say_why() {
    let repo = Repo::shop();
    let fix = repo.commit(
        "Fix rounding of cents for bulk buyers",
        &[("shop/tax.py", &super::TAX.replace("// 100", "/ 100"))],
    );
    let trace = "Traceback (most recent call last):\n  File \"/srv/shop/cart.py\", line 90, in total\n  File \"/srv/shop/tax.py\", line 80, in levy\nKeyError: 3";
    let log = format!(
        "{}2026-03-01T10:00:00Z \x1b[31mValueError: there is no duty table for this destination\r\n{0}",
        "collecting packages\n".repeat(5000)
    );
    for (text, path, signal) in [
        ("No letter reaches the inbox", "shop/mail.py", "words"),
        ("`subtotal` is wrong", "shop/cart.py", "named"),
        (trace, "shop/tax.py", "frame"),
        (&log, "shop/tax.py", "message"),
        ("Rounding of cents is off for bulk buyers", "shop/tax.py", "past_fix"),
    ] {
        let found = &repo.run(&["find", "-", "--json"], text.as_bytes()).json()[0];
        assert!(
            found["files"][0]["path"] == path && evidence(found, path, signal).is_some(),
            "{signal}: {found:#}"
        );
        assert!(signal != "past_fix" || each(&found["fixes"], "commit") == [&fix]);
        assert!(signal != "frame" || found["files"][0]["symbols"][0]["name"] == "levy");
    }
    repo.refuses(&["find", " "], "is empty");
}

#[test]
fn the_graph_leads_from_a_test_to_its_code_and_feedback_strengthens_the_way() {
    let repo = Repo::shop();
    repo.commit("Add a test", &[("tests/test_zebra.py", "from shop import mail, tax\n\ndef test_zebra_crossing():\n    mail.send_receipt(tax.levy())\n")]);
    let ask = || repo.ask(&["find", "zebra crossing"]);
    let before = ask();
    let way =
        |found: &Value, path| evidence(found, path, "graph").unwrap()["score"].as_f64().unwrap();
    assert!(
        evidence(&before, "shop/tax.py", "graph").unwrap()["chain"][0]
            .as_str()
            .unwrap()
            .starts_with("tests/test_zebra.py"),
        "{before:#}"
    );

    repo.commit("Mend it", &[("shop/mail.py", &super::MAIL.replace("(address)", "(address, 1)"))]);
    assert_eq!(
        repo.ask(&["feedback", before["id"].as_str().unwrap(), "--commit", "HEAD"])["edges"],
        1
    );
    let after = ask();
    assert_eq!(after["files"][0]["path"], "shop/mail.py");
    assert!(
        way(&after, "shop/tax.py") / way(&after, "shop/mail.py")
            < way(&before, "shop/tax.py") / way(&before, "shop/mail.py")
    );
    repo.ask(&["feedback", "s1", "--misled", "shop/mail.py"]);
    assert_ne!(ask()["files"][0]["path"], "shop/mail.py");
    repo.refuses(&["feedback", "s99", "--helped", "shop/tax.py"], "there is no search");
}

#[test]
fn the_context_has_notes_and_code_within_its_budget() {
    let repo = Repo::shop();
    repo.ask(&["note", "Duty is rounded down.\x1b[2J\n```", "--on", "levy", "--kind", "contract"]);
    for tokens in [0, 120, 2000] {
        let found =
            repo.ask(&["find", "levy gives the wrong duty", "--max-tokens", &tokens.to_string()]);
        let context = found["context"].as_str().unwrap();
        assert!(context.len() <= 3 * tokens && !context.contains('\x1b'), "{context}");
        assert!(
            tokens < 2000
                || (context.contains("n1 [contract, approved, current]")
                    && context.contains("return amount * RATES")),
            "{context}"
        );
    }
}

#[test]
fn the_context_leads_with_the_first_file() {
    let repo = Repo::shop();
    repo.commit("Add settings", &[("shop/warehouse.py", "A = 1\n")]);
    repo.ask(&["note", "Duty is rounded down.", "--on", "levy"]);
    for report in ["levy gives the wrong duty", "shop/warehouse.py", "total in shop/mail.py"] {
        let found = repo.ask(&["find", report]);
        let heading = found["context"].as_str().unwrap().lines().nth(2).unwrap();
        assert!(heading.starts_with(each(&found["files"], "path")[0]), "{found:#}");
    }
}

#[test]
fn a_search_shows_notes_without_loading_the_model() {
    let repo = Repo::shop();
    repo.ask(&["note", "Duty is rounded down.", "--on", "levy"]);
    repo.ask(&["note", "Whole percents only.", "--on", "levy"]);
    let no_model = ["--set", "embedder.model=no-such-model"];
    let find = || repo.ask(&[&["find", "levy gives the wrong duty"], &no_model[..]].concat());
    assert_eq!(each(&find()["notes"], "id"), ["n1", "n2"]);
    repo.ask(&["feedback", "s1", "--helped", "n2"]);
    assert_eq!(each(&find()["notes"], "id"), ["n2", "n1"]);
    repo.refuses(&[&["note", "New.", "--on", "levy"], &no_model[..]].concat(), "no-such-model");
}
