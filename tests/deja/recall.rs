//! What recall finds, and what it leaves out.

use deja_model::filled;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Daemon, Embedded, deja, eventually, filler, ids, replay};

#[tokio::test]
async fn a_symptom_finds_a_fix_that_shares_no_word_with_it() {
    let deja = Embedded::start(&[]).await;
    deja.event("fix", "Swapped the optic in port seven").await;
    deja.event("symptom", "Video calls keep freezing for everyone upstairs").await;
    assert_eq!(ids(&deja.ask("video calls freeze").await), ["symptom"]);
    deja.helped("symptom", "fix").await;
    assert_eq!(ids(&deja.ask("video calls freeze").await), ["symptom", "fix"]);
    deja.feedback("symptom", |feedback| feedback.misled.push("fix".into())).await;
    assert_eq!(ids(&deja.ask("video calls freeze").await), ["symptom"]);
}

#[tokio::test]
async fn a_note_is_found_by_its_own_words_even_when_its_event_is_unknown() {
    let mut deja = Embedded::start(&[]).await;
    deja.event("alert", "Disk is full").await;
    deja.note("alert", "Enabled logrotate").await;
    let loose = deja.note("never-seen", "Replaced the switch in rack twelve").await.note;
    deja.restart().await;
    assert_eq!(ids(&deja.ask("logrotate").await), ["alert"]);
    assert_eq!(Some(deja.ask("which switch was replaced?").await.recalled[0].memory), loose);
}

#[tokio::test]
async fn the_end_of_a_long_text_is_found_by_meaning_alone() {
    let padding: String = (0..60).map(|number| filler(number) + ". ").collect();
    for title in ["", "Weekly notes"] {
        let deja = Embedded::start(&[]).await;
        let mut long = deja::Input::event(format!("{padding}\nFinally the physician prescribed antibiotics for the infection, and the patient recovered.")).with_id("long");
        long.title = title.to_owned();
        deja.send(long).await;
        assert_eq!(
            ids(&deja.ask("doctor gave medicine to someone sick").await),
            ["long"],
            "{title:?}"
        );
    }
}

#[test]
fn every_filter_applies() {
    let event = |id: &str, source, subject, zone, time| json!({"id": id, "text": format!("backup of the {id} volume"), "source": source, "subject": subject, "attrs": {"zone": zone}, "time": time});
    let filters = [
        (json!({"source": "cron"}), vec!["green", "red"]),
        (json!({"subject": "db"}), vec!["blue", "green"]),
        (json!({"attrs": {"zone": 2}}), vec!["blue"]),
        (json!({"since": "2026-02-01", "until": "2026-02-28"}), vec!["green"]),
        (json!({"source": "cron", "subject": "db", "until": "2026-01-15"}), vec![]),
    ];
    let events = [
        event("red", "cron", "web", 1, "2026-01-10"),
        event("green", "cron", "db", 1, "2026-02-10"),
        event("blue", "agent", "db", 2, "2026-03-10"),
    ];
    let queries = filters.iter().map(
        |(filter, _)| json!({"type": "deja.query", "text": "backup volume", "filter": filter}),
    );
    let decisions = replay(&[], &events.into_iter().chain(queries).collect::<Vec<_>>());
    for (decision, (filter, expected)) in decisions[3..].iter().zip(filters) {
        let mut found: Vec<_> = decision["recalled"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|memory| memory["events"][0].as_str())
            .collect();
        found.sort_unstable();
        assert_eq!(found, expected, "{filter}");
    }
}

#[tokio::test]
async fn copies_of_one_thing_leave_room_for_another_and_each_score_is_explained() {
    let deja = Embedded::start(&[("memory.off", "consolidation")]).await;
    deja.event("other", "A customer could not log in after changing phones").await;
    for (number, word) in
        "so well now then still again also just really simply often today".split(' ').enumerate()
    {
        deja.event(&number.to_string(), &format!("The login page of the customer portal is loading very slowly for all customers {word}")).await;
    }
    let mut query = deja::Input::query("customer login is slow");
    query.intent =
        deja::Intent::Query(Box::new(filled!(deja::Query { explain: true, ..Default::default() })));
    let answer = deja.send(query).await;
    assert!(
        ids(&answer)[..5].contains(&"other") && answer.recalled.len() < 10,
        "{:?}",
        ids(&answer)
    );
    let total: f32 = answer.recalled[0].explain.iter().map(|part| part.value * part.weight).sum();
    assert!((answer.recalled[0].score - 1.0 / (1.0 + ((5.5 - total) / 3.0).exp())).abs() < 0.002);
}

#[test]
fn aliases_are_learned_used_shown_edited_and_reset() {
    let folder = TempDir::new().unwrap();
    let store = ["--data-dir", folder.path().to_str().unwrap()];
    let run = |args: &[&str]| deja(&[args, &store].concat(), b"").out;
    replay(
        &store,
        &[
            json!({"text": "We moved to the new frobnicator (frb) today"}),
            json!({"id": "wanted", "text": "The frobnicator ran out of memory"}),
            json!({"id": "fix", "text": "Vacuumed postgres"}),
            json!({"id": "problem", "text": "pg is bloated"}),
            json!({"type": "deja.feedback", "about": "problem", "helped": ["fix"]}),
        ],
    );
    assert!(
        run(&["lexicon"]).contains("frb = frobnicator")
            && run(&["lexicon"]).contains("pg = postgres")
    );
    assert!(
        run(&["recall", "frb"]).contains("wanted") && !run(&["recall", "zork"]).contains("wanted")
    );
    run(&["lexicon", "zork", "frobnicator"]);
    assert!(run(&["learned"]).contains("meaning"));
    run(&["learned", "--reset"]);
    assert!(!run(&["learned"]).contains("meaning") && !run(&["lexicon"]).contains("frb"));
    assert!(run(&["recall", "zork"]).contains("wanted"));
}

#[tokio::test]
async fn another_embedder_takes_over_in_the_background() {
    // The same graph pooled another way is another embedder, and needs no second download.
    let (folder, model) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let default = directories::BaseDirs::new()
        .unwrap()
        .cache_dir()
        .join("deja/models/Xenova/all-MiniLM-L6-v2");
    for file in default.read_dir().unwrap().map(Result::unwrap) {
        std::os::unix::fs::symlink(file.path(), model.path().join(file.file_name())).unwrap();
    }
    std::fs::create_dir(model.path().join("1_Pooling")).unwrap();
    std::fs::write(
        model.path().join("1_Pooling/config.json"),
        r#"{"pooling_mode_cls_token": true}"#,
    )
    .unwrap();
    let events = (0..50)
        .map(|number| json!({"text": filler(number)}))
        .chain([json!({"id": "wanted", "text": "The physician prescribed antibiotics"})]);
    replay(&["--data-dir", folder.path().to_str().unwrap()], &events.collect::<Vec<_>>());

    let daemon = Daemon::start(
        folder.path(),
        &["--set", &format!("embedder.model={}", model.path().display())],
    )
    .await;
    let best = async |text: &str| {
        daemon.post("/v1/recall", json!({"text": text})).await["recalled"][0]["events"][0].clone()
    };
    assert!(daemon.log().contains("the embedder changed"));
    assert_eq!(best("antibiotics").await, "wanted");
    eventually("all is embedded again", async || {
        (daemon.status().await["embedding_backlog"] == 0).then_some(())
    })
    .await;
    assert_eq!(best("a doctor gave medicine").await, "wanted");
}
