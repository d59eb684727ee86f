//! Each line of a followed log counts once, however the log is rotated.

use std::ops::Range;
use std::os::unix::fs::symlink;
use std::time::Duration;

use tempfile::TempDir;

use super::ways::File;
use super::{Way, assert_taken_in, ticks};
use crate::harness::{Daemon, eventually, gzip, write};

const GAPS: &str = "deja_file_gaps_total";

fn lines(numbers: Range<u64>) -> String {
    ticks(numbers).join("\n") + "\n"
}

async fn follow(files: &File, store: &TempDir, pattern: &str) -> Daemon {
    Daemon::start(store.path(), &["--follow", &format!("{}/{pattern}", files.0.path().display())])
        .await
}

fn logrotate(files: &File, directives: &str) {
    let folder = TempDir::new().unwrap();
    let config =
        format!("{}/app.log {{\n{}\n}}", files.0.path().display(), directives.replace(", ", "\n"));
    let mut command = std::process::Command::new("logrotate");
    command.args(["--force", "--state", "/dev/null", &write(folder.path(), "conf", config)]);
    assert!(command.status().expect("the tests need logrotate").success());
}

async fn rotates_while_up_and_down(directives: &str, pattern: &str) {
    let (mut files, store) = (File::start().await, TempDir::new().unwrap());
    let mut written = 0;
    let mut write_and_rotate = |files: &File| {
        files.append("app.log", &lines(written..written + 20));
        logrotate(files, &format!("rotate 30, {directives}"));
        written += 20;
    };
    files.append("app.log", "");
    let daemon = follow(&files, &store, pattern).await;
    for pause in [0, 0, 400, 30, 130, 0, 600, 70] {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        write_and_rotate(&files);
    }
    assert_eq!(daemon.wait_for_inputs(160).await, 160, "{}", daemon.log());
    assert_eq!(daemon.metric(GAPS).await, 0.0, "{}", daemon.log());
    drop(daemon);
    (0..3).for_each(|_| write_and_rotate(&files));
    follow(&files, &store, pattern).await.wait_for_inputs(220).await;
    let daemon = follow(&files, &store, pattern).await;
    assert_taken_in(&mut files, &daemon, 220).await;
    assert_eq!(daemon.metric(GAPS).await, 0.0, "{}", daemon.log());
}

#[tokio::test]
async fn a_log_that_is_renamed_loses_nothing() {
    rotates_while_up_and_down("create", "*.log").await;
}

#[tokio::test]
async fn a_log_that_is_renamed_and_compressed_loses_nothing() {
    rotates_while_up_and_down("create, compress", "*.log").await;
}

#[tokio::test]
async fn a_log_that_is_there_only_between_two_polls_loses_nothing() {
    rotates_while_up_and_down("nocreate, compress", "*.log").await;
}

#[tokio::test]
async fn a_log_that_is_copied_and_truncated_loses_nothing() {
    rotates_while_up_and_down("copytruncate, compress", "app.log").await;
}

#[tokio::test]
async fn a_pattern_that_matches_the_copies_counts_nothing_twice() {
    rotates_while_up_and_down("copytruncate, compress, delaycompress", "app.log*").await;
}

#[tokio::test]
async fn generations_that_start_alike_are_told_apart_and_older_archives_are_left() {
    let (mut files, store) = (File::start().await, TempDir::new().unwrap());
    let archive = write(files.0.path(), "app.log.1.gz", gzip(b"tick 0\ntick 999\n"));
    std::fs::File::open(archive).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    files.append("app.log", &format!("tick 0\n{}", lines(1..10)));
    follow(&files, &store, "*.log").await.wait_for_inputs(10).await;
    for start in [10, 20] {
        logrotate(&files, "rotate 9, create, compress");
        files.append("app.log", &format!("tick 0\n{}", lines(start + 1..start + 10)));
    }
    let daemon = follow(&files, &store, "*.log").await;
    assert_taken_in(&mut files, &daemon, 30).await;
}

#[tokio::test]
async fn a_copy_that_misses_the_last_lines_is_no_new_file() {
    let (mut files, store) = (File::start().await, TempDir::new().unwrap());
    files.append("app.log", &lines(0..10));
    let daemon = follow(&files, &store, "app.log*").await;
    daemon.wait_for_inputs(10).await;
    files.append("app.log.1", &lines(0..10));
    files.append("app.log", &lines(10..15));
    daemon.wait_for_inputs(15).await;
    write(files.0.path(), "app.log", lines(15..20));
    daemon.wait_for_inputs(20).await;
    drop(daemon);
    let daemon = follow(&files, &store, "app.log*").await;
    assert_taken_in(&mut files, &daemon, 20).await;
}

#[tokio::test]
async fn a_writer_that_does_not_append_is_followed_past_the_hole_that_it_leaves() {
    let (mut files, store) = (File::start().await, TempDir::new().unwrap());
    let mut writer = std::fs::File::create(files.0.path().join("app.log")).unwrap();
    let daemon = follow(&files, &store, "*.log").await;
    for start in [0, 500, 1000] {
        std::io::Write::write_all(&mut writer, lines(start..start + 500).as_bytes()).unwrap();
        daemon.wait_for_inputs(start + 500).await;
        logrotate(&files, "rotate 9, copytruncate");
    }
    assert_taken_in(&mut files, &daemon, 1500).await;
}

#[tokio::test]
async fn a_generation_of_which_no_copy_is_left_is_reported_once() {
    let (mut files, store) = (File::start().await, TempDir::new().unwrap());
    files.append("app.log", &lines(0..5));
    follow(&files, &store, "*.log").await.wait_for_inputs(5).await;
    write(files.0.path(), "app.log", lines(9..12));
    let daemon = follow(&files, &store, "*.log").await;
    assert_taken_in(&mut files, &daemon, 8).await;
    assert!(daemon.metric(GAPS).await == 1.0 && daemon.log().contains("may be lost"));
}

#[tokio::test]
async fn a_binary_file_is_passed_over_with_one_warning() {
    let (mut files, store) = (File::start().await, TempDir::new().unwrap());
    let binary: String =
        (0..20_000_u32).map(|number| char::from((number * 7 % 127) as u8)).collect();
    files.append("index.log", &binary);
    let daemon = follow(&files, &store, "*.log").await;
    files.append("index.log", &binary);
    files.append("app.log", &lines(0..3));
    assert_taken_in(&mut files, &daemon, 3).await;
    assert_eq!(daemon.log().matches("it is binary").count(), 1);
}

#[tokio::test]
async fn a_folder_of_containers_is_followed_through_its_links_and_their_rotation() {
    let (files, store) = (File::start().await, TempDir::new().unwrap());
    let (root, log) = (files.0.path(), "pods/shop_cart-1_1f0e/web/0.log");
    let say = |second: u8, line: &str| {
        files.append(log, &format!("2026-03-01T10:00:{second:02}Z stderr F {line}\n"))
    };
    std::fs::create_dir_all(root.join(log).parent().unwrap()).unwrap();
    std::fs::create_dir(root.join("containers")).unwrap();
    symlink(
        root.join(log),
        root.join(format!("containers/cart-1_shop_web-{}.log", "0a".repeat(32))),
    )
    .unwrap();
    say(1, "ERROR cart 7 failed");
    say(1, "  at add(cart.js:7)");
    follow(&files, &store, "containers").await.wait_for_inputs(1).await;
    for second in [2, 3] {
        files.rename(log, &format!("{log}.20260301-10000{second}"));
        say(second, "ERROR cart 8 failed");
        say(second, "  at add(cart.js:7)");
    }
    let daemon = follow(&files, &store, "containers").await;
    daemon.wait_for_inputs(3).await;
    let memory = daemon.get("/v1/memories/m1").await.1;
    assert!(
        memory["subject"] == "cart-1" && memory["source"] == "shop/web" && memory["count"] == 3,
        "{memory}"
    );
}

#[tokio::test]
async fn a_runbook_that_is_renamed_or_removed_leaves_recall_whether_deja_is_up_or_not() {
    let (files, store) = (File::start().await, TempDir::new().unwrap());
    for (name, text) in
        [("disk.md", "# Disk full"), ("mail.md", "# Mail is late"), ("pool.md", "# Pool empty")]
    {
        files.append(name, text);
    }
    let wait_for = async |daemon: &Daemon, names: &[&str]| {
        let has_them = async || {
            let page = daemon.get("/v1/memories?source=runbooks").await.1;
            let cards = page["memories"].as_array()?.iter();
            let mut held: Vec<_> =
                cards.filter_map(|card| card["subject"].as_str()?.rsplit('/').next()).collect();
            held.sort_unstable();
            (held == names).then_some(())
        };
        eventually(&format!("{names:?} are held"), has_them).await;
    };
    let daemon = follow(&files, &store, "").await;
    daemon.wait_for_inputs(3).await;
    files.rename("disk.md", "space.md");
    wait_for(&daemon, &["mail.md", "pool.md", "space.md"]).await;
    drop(daemon);
    std::fs::remove_file(files.0.path().join("mail.md")).unwrap();
    wait_for(&follow(&files, &store, "").await, &["pool.md", "space.md"]).await;
}
