//! Following files, beyond what every way in does.

use std::time::SystemTime;

use tempfile::TempDir;

use super::ways::File;
use super::{Way, assert_taken_in, start};
use crate::harness::{Daemon, eventually, filler, write};

fn title_of(recalled: &serde_json::Value) -> &str {
    recalled["text"].as_str().unwrap().split(": ").next().unwrap()
}

#[tokio::test]
async fn nothing_is_missed_or_doubled_through_rotation_and_truncation_whether_deja_is_up_or_not() {
    let (mut files, folder) = (File::start().await, TempDir::new().unwrap());
    files.append("app.log", "\u{feff}tick 1\r\ntick 2\r\n");
    let daemon = start(&files, &folder, 0).await;
    daemon.wait_for_inputs(2).await;

    // The writer goes on with the old file for a moment, and ends a line in a second write.
    files.rename("app.log", "app.log.1");
    files.append("app.log.1", "tick 3\r\n");
    files.append("app.log", "tick 1\ntick");
    daemon.wait_for_inputs(4).await;
    files.append("app.log", " 5\n");
    daemon.wait_for_inputs(5).await;

    // Truncated, and with the same first line grown past where it was.
    write(files.0.path(), "app.log", "tick 1\ntick 777\ntick 8\n");
    daemon.wait_for_inputs(8).await;

    drop(daemon);
    files.append("app.log", "tick 9\n");
    files.rename("app.log", "app.log.2");
    files.append("app.log", "tick 10\n");
    files.append("other.log", "tick 11\n");
    let daemon = start(&files, &folder, 0).await;
    assert_taken_in(&mut files, &daemon, 11).await;
}

#[tokio::test]
async fn what_was_rotated_twice_or_for_good_or_written_anew_while_deja_was_down_is_read() {
    let (mut files, folder) = (File::start().await, TempDir::new().unwrap());
    for name in ["twice.log", "gone.log", "anew.log"] {
        files.append(name, "tick 1\ntick 2\n");
    }
    start(&files, &folder, 0).await.wait_for_inputs(6).await;

    files.rename("twice.log", "twice.log.2");
    files.append("twice.log.1", "tick 3\n");
    files.append("twice.log", "tick 4\n");
    files.append("gone.log", "tick 5\n");
    files.rename("gone.log", "gone.log.1");
    write(files.0.path(), "anew.log", "tick 1\ntick 6\ntick 7\n");
    let daemon = start(&files, &folder, 0).await;
    assert_taken_in(&mut files, &daemon, 12).await;
}

#[tokio::test]
async fn a_stack_trace_is_one_event_and_a_restart_does_not_split_it() {
    let (mut files, folder) = (File::start().await, TempDir::new().unwrap());
    let trace = "ERROR cart 7 failed\n  at add(cart.js:7)\n  at main(cart.js:90)\n";
    files.append("app.log", &trace.repeat(2));
    start(&files, &folder, 0).await.wait_for_inputs(2).await;
    files.append("app.log", trace);
    let daemon = start(&files, &folder, 0).await;
    assert_taken_in(&mut files, &daemon, 3).await;
}

#[tokio::test]
async fn an_edited_runbook_supersedes_the_old_one_even_under_a_new_title() {
    let (runbooks, folder) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let edit = |text: &str| write(runbooks.path(), "disk.md", text);
    edit("# Disk full\nDelete the oldest journal files.");
    write(runbooks.path(), "twin.md", "# Disk full\nAsk the storage team for a larger volume.");
    let daemon =
        Daemon::start(folder.path(), &["--follow", runbooks.path().to_str().unwrap()]).await;
    daemon.wait_for_inputs(2).await;

    for (inputs, text, title) in [
        (3, "# No space on the disk\nRun logrotate by hand.", "No space on the disk"),
        (4, "# Disk full\nDelete the oldest journal files.", "Disk full"),
    ] {
        edit(text);
        eventually("the edit is read", async || {
            (daemon.status().await["inputs"] == inputs).then_some(())
        })
        .await;
        let recalled = daemon.recall("the disk is full").await;
        let mut titles: Vec<_> =
            recalled.iter().filter(|memory| memory["kind"] == "fact").map(title_of).collect();
        titles.sort_unstable();
        assert_eq!(titles, ["Disk full", title]);
    }
    drop(daemon);
    let daemon =
        Daemon::start(folder.path(), &["--follow", runbooks.path().to_str().unwrap()]).await;
    assert_eq!(daemon.status().await["inputs"], 4);
}

#[tokio::test]
async fn runbooks_whose_paths_end_alike_stay_apart() {
    let (root, store) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for (service, text) in
        [("api", "# Restart\nRoll the pods."), ("db", "# Failover\nPromote the replica.")]
    {
        let folder = root.path().join(service).join("docs");
        std::fs::create_dir_all(&folder).unwrap();
        write(&folder, "runbook.md", text);
    }
    let daemon =
        Daemon::start(store.path(), &["--follow", &format!("{}/**/*.md", root.path().display())])
            .await;
    daemon.wait_for_inputs(2).await;
    assert_eq!(title_of(&daemon.recall("roll the pods").await[0]), "Restart");
}

#[tokio::test]
async fn a_table_goes_on_where_it_was_unless_it_was_exported_anew_while_deja_was_down() {
    let (tables, store) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for (rows, inputs) in [
        ("Disk full,a\nPool empty,b\n", 2),
        ("Disk full,a\nPool empty,b\nQueue stuck,c\n", 3),
        ("Mail late,d\nLogin slow,e\nCart lost,f\nTill jammed,g\n", 7),
    ] {
        let path = write(tables.path(), "tickets.csv", format!("summary,description\n{rows}"));
        let daemon = Daemon::start(store.path(), &["--follow", &path]).await;
        assert_eq!(daemon.wait_for_inputs(inputs).await, inputs);
    }
}

#[tokio::test]
async fn generations_that_came_and_went_while_deja_was_down_are_read_in_order() {
    for generations in [["app.log.10", "app.log.9"], ["app.log.20260301", "app.log.20260302"]] {
        let (files, folder) = (File::start().await, TempDir::new().unwrap());
        let line = |number| format!("{}\n", filler(number));
        // The later generation is made first and gets the same time, so only the names tell the order.
        files.append(generations[1], "");
        files.append("app.log", &line(1));
        start(&files, &folder, 0).await.wait_for_inputs(1).await;
        files.rename("app.log", generations[0]);
        let now = SystemTime::now();
        for (number, name) in (2..).zip(generations) {
            files.append(name, &line(number));
            std::fs::File::open(files.0.path().join(name)).unwrap().set_modified(now).unwrap();
        }
        files.append("app.log", &(4..12).map(line).collect::<String>());
        let daemon = start(&files, &folder, 0).await;
        daemon.wait_for_inputs(11).await;
        for number in 1..5 {
            let memory = daemon.get(&format!("/v1/memories/m{number}")).await.1;
            assert_eq!(memory["text"], filler(number));
        }
    }
}
