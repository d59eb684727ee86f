//! `deja learn`, and what is made of a failing build's log.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Run, deja, replay, write};

const TICKETS: &str = "Summary,Issue key,Status,Priority,Resolution,Created,Description,Comment\n\
    Mail relay certificate expired,OPS-101,Done,Highest,Fixed,14/Aug/25 2:14 AM,SMTP clients fail with x509: certificate has expired,14/Aug/25 2:58 AM;priya;Renewed with certbot\n\
    Search is slow,OPS-102,Done,Low,Fixed,15/Aug/25 2:14 AM,Queries take ten seconds,15/Aug/25 2:58 AM;tom;Done\n";
const EXPIRED: &str = "smtp: x509: certificate has expired or is not yet valid on mail relay";
const NO_SLOTS: &str = "FATAL: remaining connection slots are reserved for superuser connections";

/// A folder with an export, a postmortem and a file that is neither.
fn past(fix: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    write(folder.path(), "jira.csv", TICKETS);
    write(folder.path(), "package.json", r#"{"name":"docs"}"#);
    postmortem(folder.path(), fix);
    folder
}

fn postmortem(folder: &Path, fix: &str) -> String {
    let page =
        format!("# Checkout was down\n## Timeline\n- 02:14 `{NO_SLOTS}`\n## Resolution\n{fix}\n");
    write(folder, "checkout.md", page)
}

fn text(folder: &TempDir) -> &str {
    folder.path().to_str().unwrap()
}

fn on(store: &TempDir, args: &[&str]) -> Run {
    deja(&[args, &["--data-dir", text(store), "--json"]].concat(), b"")
}

fn fix_for(store: &TempDir, alert: &str) -> Value {
    replay(&["--data-dir", text(store)], &[json!({"text": alert})])[0]["fix"].clone()
}

#[test]
fn a_later_alert_is_offered_the_fix_of_a_ticket_or_a_page_and_learning_twice_changes_nothing() {
    let (store, past) = (TempDir::new().unwrap(), past("Put the job behind pgbouncer."));
    let first = on(&store, &["learn", text(&past)]);
    let tally = json!({"files": 2, "problems": 3, "fixes": 2, "known": 0, "refused": 0});
    assert_eq!((first.code, &first.json()[0]), (0, &tally), "{first:?}");

    let held = || {
        let mut list = on(&store, &["list"]).json().remove(0);
        let memories = list["memories"].as_array_mut().unwrap().iter();
        memories.map(|it| json!([it["id"], it["count"], it["fixes"]])).collect::<Vec<_>>()
    };
    let before = held();
    assert_eq!(on(&store, &["learn", text(&past)]).json()[0]["known"], 3);
    assert_eq!(held(), before);

    let fix = fix_for(&store, EXPIRED);
    assert_eq!((&fix["text"], &fix["event"]), (&json!("Renewed with certbot"), &json!("OPS-101")));
    let fix = fix_for(&store, NO_SLOTS);
    assert_eq!(fix["text"], "Put the job behind pgbouncer.");
    assert!(fix["event"].as_str().unwrap().ends_with("checkout.md"));
    assert_eq!(fix_for(&store, "Search is slow: queries take ten seconds"), Value::Null);
}

#[test]
fn an_edited_page_gives_its_new_fix() {
    let (store, past) = (TempDir::new().unwrap(), past("Restart the job."));
    on(&store, &["learn", text(&past)]);
    on(&store, &["learn", &postmortem(past.path(), "Raise max_connections.")]);
    assert_eq!(fix_for(&store, NO_SLOTS)["text"], "Raise max_connections.");
}

#[tokio::test]
async fn the_daemon_that_has_the_store_learns_it() {
    let (store, past) = (TempDir::new().unwrap(), past("Restart the job."));
    let daemon = Daemon::start(store.path(), &[]).await;
    assert_eq!(on(&store, &["learn", text(&past)]).code, 0);
    let decision = daemon.event(json!({"text": EXPIRED})).await;
    assert_eq!(decision["fix"]["text"], "Renewed with certbot");
    let memory = decision["fix"]["memory"].as_str().unwrap();
    assert_eq!(daemon.get(&format!("/v1/memories/{memory}")).await.1["attrs"]["learned"], true);
}

#[test]
fn a_dry_run_an_import_and_a_file_of_another_kind_store_nothing() {
    let (store, past) = (TempDir::new().unwrap(), past("Restart the job."));
    let tickets = write(past.path(), "jira.csv", TICKETS);
    let listed = on(&store, &["learn", "--dry-run", &tickets]).json();
    assert_eq!(
        (&listed[0]["fix"], &listed[1]["fix"]),
        (&json!("Renewed with certbot"), &Value::Null)
    );
    for path in [&*tickets, text(&past)] {
        let import = on(&store, &["import", path]);
        assert!(
            import.code == 1 && import.err.contains(&format!("deja learn {path}")),
            "{import:?}"
        );
    }
    let log = on(&store, &["learn", &write(past.path(), "app.log", "Started\nStopped\n")]);
    assert!(log.code == 1 && log.err.contains("no ticket export"), "{log:?}");
    assert_eq!(store.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_cause_of_a_failing_build_comes_first_with_its_context_and_every_baseline_counts() {
    let folder = TempDir::new().unwrap();
    let flaky = "ERROR could not reach the cache, so building without it";
    let cause = "src/cart.c:12:5: error: expected ';' before 'return'";
    let monday = write(folder.path(), "monday.log", "Fetching sources\ncc -c src/cart.c\n");
    let tuesday = write(folder.path(), "tuesday.log", format!("Fetching sources\n{flaky}\n"));
    let lines = [
        "Runner image was updated",
        flaky,
        "cc -c src/cart.c",
        cause,
        "make: *** [Makefile:8: cart.o] Error 1",
        "Error: Process completed with exit code 2.",
    ];
    let today = write(folder.path(), "today.log", lines.join("\n"));
    let args = ["replay", &today, "--baseline", &monday, "--baseline", &tuesday];

    let ranked = deja(&[&args[..], &["--json"]].concat(), b"").json();
    assert_eq!(ranked.iter().map(|it| &it["line"]).collect::<Vec<_>>(), [4, 5, 6, 1]);
    assert_eq!(ranked[0]["context"]["before"][2], json!({"line": 3, "text": lines[2]}));
    assert_eq!(ranked[0]["context"]["after"][0]["line"], 5);

    let read = deja(&args, b"");
    assert!(read.code == 3 && read.out.starts_with(&format!("{today}:4: {cause}\n")), "{read:?}");
    assert!(read.out.contains("3 | cc -c src/cart.c"), "{read:?}");
}
