use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{CART, Repo, each};
use crate::harness::{Daemon, Receiver, Reply, Server, eventually};

const TEST: &str = "python3 -m unittest tests.test_cart.Cart.test_discount_starts_at_100";
const TESTS: &str = "\
import unittest
from shop.cart import total

class Cart(unittest.TestCase):
    def test_small(self):
        self.assertEqual(total([(10, 1)], 'fr'), 12)

    def test_discount_starts_at_100(self):
        self.assertEqual(total([(50, 2)], 'fr'), 108)
";
const MEND: &str = "sed -i 's/> 100/>= 100/' shop/cart.py";

/// With a bug that has never been fixed.
fn broken() -> Repo {
    let repo = Repo::empty();
    repo.commit(
        "Start",
        &[
            ("shop/cart.py", &CART.replace(">=", ">")),
            ("shop/tax.py", super::TAX),
            ("tests/test_cart.py", TESTS),
        ],
    );
    repo
}

fn fix(repo: &Repo, args: &[&str]) -> Value {
    let (repaired, code) = repo.answer(&[&["fix", "--test", TEST], args].concat());
    assert_eq!(code == 0, repaired["verified"] == true);
    repaired
}

fn leftovers(repo: &Repo) -> usize {
    let homes = std::fs::read_dir(repo.beside("store/code")).into_iter().flatten().flatten();
    homes.filter_map(|home| std::fs::read_dir(home.path().join("work")).ok()).flatten().count()
}

#[test]
fn a_fix_from_history_is_made_again_after_the_code_has_moved_and_the_checkout_is_untouched() {
    let repo = broken();
    repo.commit(
        "Drop a test",
        &[("tests/test_cart.py", TESTS.split("\n    def test_discount").next().unwrap())],
    );
    let old_fix = repo.commit(
        "Give the discount at exactly 100",
        &[("shop/cart.py", CART), ("tests/test_cart.py", TESTS)],
    );
    let moved = CART
        .replace(">=", ">")
        .replace("gross", "net")
        .replace("(items, country)", "(\n    items: list,\n    country: str,\n)");
    repo.commit(
        "Tidy up",
        &[
            ("shop/billing/due.py", &moved.replace('\n', "\r\n")),
            ("shop/cart.py", "from shop.billing.due import total\n"),
        ],
    );

    let repaired = fix(&repo, &["--branch", "mend"]);
    let description = repaired["description"].as_str().unwrap();
    assert!(
        repaired["verified"] == true
            && repaired["suite"] == "python3 -m unittest discover -s tests",
        "{repaired:#}"
    );
    assert!(
        [
            "## Cause",
            &old_fix[..8],
            "## Evidence",
            "## What was tried",
            "## What passed",
            "## What is at risk"
        ]
        .iter()
        .all(|part| description.contains(part)),
        "{description}"
    );
    assert_eq!(
        (
            repo.git(&["status", "--porcelain", "--ignored"]),
            repo.git(&["branch", "--show-current"]),
            leftovers(&repo)
        ),
        (String::new(), "main".to_owned(), 0)
    );
    repo.refuses(&["fix", "--test", TEST, "--branch", "mend"], "is there already");

    std::fs::write(repo.beside("patch"), repo.run(&["fix", "--test", TEST], b"").out).unwrap();
    repo.git(&["apply", &repo.beside("patch")]);
    assert_eq!(
        repo.read("shop/billing/due.py"),
        moved.replace("> 100", ">= 100").replace('\n', "\r\n")
    );
    assert_eq!(repo.git(&["diff", "mend"]), "");
}

#[test]
fn a_fix_that_was_built_on_is_restored_as_it_last_stood() {
    let repo = broken();
    repo.commit(
        "Test the bound",
        &[("shop/cart.py", CART), ("tests/test_cart.py", &TESTS.replace("(50, 2)", "(100, 1)"))],
    );
    repo.replace("shop/cart.py", ">= 100:", ">= 100 or len(items) > 2:");
    let bulk =
        "\n    def test_bulk(self):\n        self.assertEqual(total([(20, 1)] * 3, 'fr'), 60)\n";
    repo.commit(
        "Discount bulk too",
        &[("tests/test_cart.py", &(repo.read("tests/test_cart.py") + bulk))],
    );
    repo.commit("Merge badly", &[("shop/cart.py", &CART.replace(">=", ">"))]);
    let repaired = fix(&repo, &[]);
    assert!(
        repaired["verified"] == true
            && repaired["description"].as_str().unwrap().contains("Merge badly"),
        "{repaired:#}"
    );
}

#[test]
fn a_command_learns_from_its_failed_tries_and_its_fix_is_remembered() {
    let repo = broken();
    let proposer = format!(
        "brief=$(cat); case $brief in *'breaks the suite'*) echo The bound was open.; {MEND};; *'still fails'*) sed -i 's/> 100/> 1/' shop/cart.py;; *'def total'*) echo x=1 >> {}/shop/tax.py;; esac",
        repo.root.display()
    );
    let repaired = fix(&repo, &["--proposer", &proposer]);
    assert_eq!(
        each(&repaired["tries"], "outcome"),
        [
            "the test still fails",
            "the test passes, but the patch breaks the suite",
            "the test and the suite pass"
        ]
    );
    assert!(
        repaired["message"].as_str().unwrap().contains("The bound was open.")
            && !repaired["patch"].as_str().unwrap().contains("tax.py")
    );
    assert_eq!(repo.git(&["status", "--porcelain"]), "");

    repo.replace("shop/cart.py", "gross", "sum_due");
    let again = fix(&repo, &[]);
    assert_eq!(
        (each(&again["tries"], "proposer"), &again["verified"]),
        (vec!["memory"], &json!(true))
    );
}

#[test]
fn a_patch_that_cheats_or_strays_is_rejected_and_one_that_leaves_the_suite_failing_is_not_verified()
{
    let repo = broken();
    for (proposer, reason) in [
        ("sed -i 's/108/120/' tests/test_cart.py", "changes or deletes tests"),
        (&*format!("{MEND}; mkdir -p .git/hooks; echo x > .git/hooks/pre-commit"), "in .git"),
        ("printf -- '--- /dev/null\\n+++ b/../x\\n@@ -0,0 +1 @@\\n+x\\n'", "leaves the tree"),
        ("ln -s /etc/hostname shop/name.py", "leaves the tree"),
    ] {
        let repaired = fix(&repo, &["--proposer", proposer, "--tries", "1"]);
        assert!(
            repaired["patch"] == "" && each(&repaired["tries"], "outcome")[0].contains(reason),
            "{repaired:#}"
        );
    }
    repo.replace(
        "tests/test_cart.py",
        "    def test_discount",
        "    @unittest.skipIf(total([], 'de'), 'off')\n    def test_discount",
    );
    let skipped = fix(
        &repo,
        &[
            "--proposer",
            "sed -i 's/return gross/return (not items) + gross/' shop/cart.py",
            "--tries",
            "1",
        ],
    );
    assert!(each(&skipped["tries"], "outcome")[0].contains("tests are skipped"), "{skipped:#}");
    repo.refuses(&["fix", "--test", &format!("{TEST}_mistyped")], "runs no test");
    repo.refuses(&["fix", "--test", "sleep 60", "--time", "1s"], "time ran out");
    repo.write("shop/new.py", "");
    repo.refuses(&["fix", "--test", TEST, "--branch", "b"], "shop/new.py is not committed");

    repo.replace("tests/test_cart.py", "12)", "13)");
    let partial = fix(&repo, &["--proposer", MEND]);
    assert_eq!((&partial["verified"], &partial["outcome"]), (&json!(false), &json!("partial")));
}

#[test]
fn an_ignored_folder_is_named_and_can_be_shared_and_a_new_script_stays_executable() {
    let repo = broken();
    repo.commit("Ignore what is built", &[(".gitignore", "build/\n")]);
    repo.write("build/rates", "");
    let script = "echo true > tool; chmod +x tool";
    let args = ["fix", "--test", "cat build/rates && \"$PWD\"/t*l || exit 1", "--proposer", script];
    let (unfixed, _) = repo.answer(&args);
    assert!(
        unfixed["description"].as_str().unwrap().contains("Git ignores `build`"),
        "{unfixed:#}"
    );

    let share = ["--share", &repo.beside("shop/build"), "--branch", "tool"];
    let repaired = repo.ask(&[&args[..], &share].concat());
    assert!(repaired["patch"].as_str().unwrap().contains("new file mode 100755"));
    assert!(repo.git(&["ls-tree", "tool", "tool"]).starts_with("100755"));
}

#[test]
fn a_failure_that_does_not_always_come_is_flaky_and_nothing_is_tried() {
    let repo = broken();
    for test in
        ["true", "test -e ~/.cache || { mkdir ~/.cache; echo 'TimeoutError: slow'; false; }"]
    {
        let (repaired, _) = repo.answer(&["fix", "--test", test, "--proposer", MEND]);
        assert_eq!(
            [&repaired["outcome"], &repaired["verified"], &repaired["tries"]],
            [&json!("flaky"), &json!(false), &json!([])]
        );
    }
    assert_eq!(repo.ask(&["suggest", "TimeoutError: slow"])["verdict"], "flaky");
}

#[test]
fn tests_have_no_network_no_secrets_and_limits_and_need_the_sandbox_unless_told() {
    let repo = broken();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    repo.write(".gitignore", ".env\n");
    repo.write(".env", "KEY=1");
    std::fs::write(repo.beside("secret"), "1").unwrap();
    let reach = format!(
        "python3 -c \"import socket; socket.create_connection(('127.0.0.1', {}))\"",
        listener.local_addr().unwrap().port()
    );
    let passes = |test: &str, more: &[&str]| {
        repo.answer(&[&["fix", "--test", test], more].concat()).0["failure"].is_null()
    };
    assert!(passes(&reach, &["--no-sandbox"]));
    assert!(passes(
        &format!(
            "! {reach} && test -z \"$DEJA_EMBEDDER_OFFLINE\" -a ! -e .env -a ! -e ../secret && ! touch /usr/x"
        ),
        &[]
    ));
    assert!(!passes("python3 -c 'bytearray(400 << 20)'", &["--memory", "100MiB"]));
    for (test, limit, reason) in
        [("sleep 600", "200ms", "time limit"), ("yes", "10m", "for printing over")]
    {
        assert!(
            repo.answer(&["fix", "--test", test, "--test-time", limit]).0["failure"]["error"]
                .as_str()
                .unwrap()
                .contains(reason)
        );
    }

    let without =
        command(&repo, &["fix", "--test", TEST]).env("PATH", repo.beside("none")).output().unwrap();
    assert!(
        String::from_utf8_lossy(&without.stderr).contains("--no-sandbox")
            && !without.status.success()
    );
    assert_eq!(leftovers(&repo), 0);
}

fn command(repo: &Repo, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_deja"));
    command
        .current_dir(&repo.root)
        .args(["code", "--data-dir", &repo.beside("store")])
        .args(args)
        .stdout(Stdio::null());
    command
}

#[tokio::test]
async fn an_interrupted_run_leaves_nothing_behind() {
    let repo = broken();
    let seconds = format!("600.{}", std::process::id());
    let is_sleeping = || {
        let lines = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
        lines.into_iter().any(|line| line == format!("sleep\0{seconds}\0").as_bytes())
    };
    for signal in ["-INT", "-KILL"] {
        let mut run = Server(
            command(&repo, &["fix", "--test", &format!("sleep {seconds}")])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("the test runs", async || is_sleeping().then_some(())).await;
        Command::new("sh").args(["-c", &format!("kill {signal} {}", run.0.id())]).status().unwrap();
        assert!(!run.0.wait().unwrap().success());
        eventually("the test has ended", async || (!is_sleeping()).then_some(())).await;
        assert_eq!(leftovers(&repo), usize::from(signal == "-KILL"));
    }
    repo.ask(&["notes"]);
    assert_eq!(
        (leftovers(&repo), repo.git(&["status", "--porcelain", "--ignored"])),
        (0, String::new())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_is_asked_last_and_is_told_why_its_answer_did_not_do() {
    let repo = broken();
    let model = Receiver::start(|request, _| {
        let find = if request["messages"][1]["content"].as_str().unwrap().contains("0 times") { "> 100" } else { "nowhere" };
        let said = json!({"cause": "An open bound.", "edits": [{"path": "shop/cart.py", "find": find, "replace": ">= 100"}]});
        Reply::Json(json!({"choices": [{"message": {"content": format!("```json\n{said}\n```")}}]}))
    })
    .await;
    let repaired = tokio::task::block_in_place(|| {
        fix(
            &repo,
            &[
                "--proposer",
                "true",
                "--model",
                "m",
                "--set",
                &format!("agents.m.endpoint={}", model.url),
            ],
        )
    });
    assert_eq!(
        (each(&repaired["tries"], "proposer"), &repaired["verified"]),
        (vec!["command", "model", "model"], &json!(true))
    );
}

#[tokio::test]
async fn a_rule_starts_the_loop_from_a_failed_job() {
    let repo = broken();
    let words = [
        env!("CARGO_BIN_EXE_deja"),
        "code",
        "fix",
        "--repo",
        repo.root.to_str().unwrap(),
        "--data-dir",
        &repo.beside("store"),
        "--test",
        TEST,
        "--proposer",
        MEND,
        "--branch",
        "deja/fix",
    ];
    let settings = format!("[actions.repair]\ncommand = {}\ntimeout = \"30m\"\n", json!(words));
    let daemon = Daemon::configured(repo.folder.path(), &settings, "[[rule]]\nname = \"repair\"\nwhen = 'source == \"junit\" && severity == \"error\" && action != \"suppress\"'\ndo = [\"repair\"]\n").await;
    daemon.post("/v1/events", "<testsuite name='shop'><testcase name='test_discount'><failure message='120 != 108'/></testcase></testsuite>").await;
    eventually("there is a branch", async || {
        Some(()).filter(|()| repo.git(&["branch"]).contains("deja/fix"))
    })
    .await;
    assert!(repo.git(&["show", "deja/fix"]).contains("+    if gross >= 100:"));
}

#[test]
fn the_commit_that_broke_the_test_is_found_and_only_its_faulty_part_is_undone() {
    for later_commits in [0, 5] {
        let repo = Repo::shop();
        // The test comes with no source, and next to none, so history has no fix for it.
        for (path, text) in [("README.md", "Shop"), ("tests/test_cart.py", TESTS), ("NEWS.md", "")]
        {
            repo.commit("Add a file", &[(path, text)]);
        }
        repo.replace("shop/cart.py", ">= 100", "> 100");
        repo.replace("shop/cart.py", "price * count for", "count * price for");
        repo.replace("shop/tax.py", "'de': 19", "'de': 16");
        let culprit = repo.commit("Lower the German rate", &[]);
        for number in 0..later_commits {
            repo.commit("Tune", &[("shop/limits.py", &format!("RETRIES = {number}\n"))]);
        }

        let repaired = fix(&repo, &["--tries", "1"]);
        let lines = repaired["patch"].as_str().unwrap().lines();
        let added: Vec<_> = lines.filter(|line| line.starts_with('+')).collect();
        assert_eq!(added, ["+++ b/shop/cart.py", "+    if gross >= 100:"], "{repaired:#}");
        assert!(repaired["message"].as_str().unwrap().contains(&culprit[..8]), "{repaired:#}");
    }
}

#[test]
fn the_commit_that_a_known_fix_undid_is_not_suggested() {
    let repo = Repo::shop();
    repo.commit("Add a test", &[("tests/test_cart.py", TESTS)]);
    let culprit = repo.commit("Simplify", &[("shop/cart.py", &CART.replace(">=", ">"))]);
    let failure = "FAILED tests/test_cart.py::Cart::test_discount_starts_at_100 - AssertionError";
    let suggested = || repo.ask(&["suggest", failure])["fixes"].to_string();
    let mend = repo.commit("Mend the discount", &[("shop/cart.py", CART)]);
    assert!(suggested().contains(&culprit), "{}", suggested());
    repo.ask(&["learn", failure, "--commit", &mend]);
    assert!(suggested().contains(&mend) && !suggested().contains(&culprit), "{}", suggested());
}
