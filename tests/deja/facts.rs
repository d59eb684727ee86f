//! Facts over time. `tests/cases` has the pairs that must join, stay apart or come in order.

use deja::{Edit, Input, Intent, MemoryId, Outcome, Query, Ruling, Verdict};
use deja_model::filled;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Daemon, Embedded, day, deja, ids};

fn keyed(key: &str, id: &str, text: &str) -> Input {
    filled!(Input { key: Some(key.into()), ..Input::fact(text).with_id(id) })
}

fn asking(text: &str, query: Query) -> Input {
    filled!(Input { intent: Intent::Query(query.into()), ..Input::query(text) })
}

async fn rule(deja: &Embedded, memory: u64, ruling: Ruling) {
    deja.service().edit(Edit::Review(MemoryId(memory), ruling)).await.unwrap();
}

#[tokio::test]
async fn a_fact_that_is_changed_back_under_its_id_is_current_again_and_a_resent_one_is_not() {
    let deja = Embedded::start(&[]).await;
    let said =
        |name: &str| Input::fact(format!("The primary database is {name}.")).with_id("primary");
    let current = async || deja.send(Input::query("Which database is the primary?")).await.recalled;
    deja.send_all(["db-1", "db-2", "db-1"].map(said)).await;
    assert!(matches!(&current().await[..], [only] if only.text.contains("db-1")));

    let [old, new] = [("a", "db-3"), ("b", "db-4")]
        .map(|(id, name)| keyed("replica", id, &format!("The replica is {name}.")));
    let decisions = deja.send_all([old.clone(), new, old]).await;
    assert_eq!(decisions[2].reason, Some(deja::Reason::Redelivery));
}

#[tokio::test]
async fn late_facts_fall_into_their_true_order_and_only_a_key_hides_the_earlier() {
    for key in [Some("primary"), None] {
        let mut deja = Embedded::start(&[]).await;
        let facts =
            [("db-1", 1.0), ("db-9", 9.0), ("db-5", 5.0), ("db-3", 3.0)].map(|(name, time)| {
                let fact = Input::fact(format!("The primary database is {name}.")).with_id(name);
                filled!(Input { key: key.map(Into::into), ..fact.at(day(time)) })
            });
        let decisions = deja.send_all(facts).await;
        assert!(decisions[1..].iter().all(|decision| decision.verdict == Some(Verdict::Update)));
        deja.restart().await;
        for (as_of, known) in [
            (Some(0.5), &[][..]),
            (Some(2.0), &["db-1"]),
            (Some(4.0), &["db-3", "db-1"]),
            (Some(5.0), &["db-5", "db-3", "db-1"]),
            (None, &["db-9", "db-5", "db-3", "db-1"]),
        ] {
            let query = filled!(Query { as_of: as_of.map(day) });
            let answer = deja.send(asking("Which database is the primary?", query)).await;
            let shown = if key.is_some() { known.len().min(1) } else { known.len() };
            assert_eq!(ids(&answer), known[..shown], "as of day {as_of:?} with {key:?}");
            let marks = answer.recalled.iter().map(|fact| fact.outdated_by.is_some());
            assert!(marks.eq((0..shown).map(|rank| rank > 0)), "{answer:?}");
        }
    }
}

#[tokio::test]
async fn a_key_an_id_or_a_reference_replaces_and_deleting_the_later_undoes_that() {
    let berlin = keyed("home", "a", "The user lives in Berlin.");
    let lisbon = Input::fact("A flat in Lisbon is where the user lives.");
    for later in [
        filled!(Input { key: Some("home".into()), ..lisbon.clone().with_id("b") }),
        filled!(Input { replaces: vec!["a".into()], ..lisbon.clone().with_id("b") }),
        lisbon.with_id("a"),
    ] {
        let mut deja = Embedded::start(&[]).await;
        let decision = deja.send_all([berlin.clone(), later]).await.remove(1);
        assert_eq!(&*decision.replaced[0].text, berlin.text);
        let held = async |deja: &Embedded| {
            let answer = deja.ask("Where does the user live?").await;
            Vec::from_iter(answer.recalled.iter().map(|it| (it.memory.0, it.replaces.len())))
        };
        assert_eq!(held(&deja).await, [(2, 1)]);

        deja.restart().await;
        rule(&deja, 2, Ruling::Archive).await;
        assert_eq!(held(&deja).await, [(1, 0)]);
        rule(&deja, 2, Ruling::Approve).await;
        assert_eq!(held(&deja).await, [(2, 1)]);
        deja.service().edit(Edit::Delete(MemoryId(2))).await.unwrap();
        assert_eq!(held(&deja).await, [(1, 0)]);
    }
}

#[tokio::test]
async fn only_what_was_named_is_replaced_and_a_correction_keeps_every_letter() {
    let deja = Embedded::start(&[]).await;
    let replacing = |id, text| {
        filled!(Input { replaces: vec!["both".into()], ..Input::fact(text).with_id(id) })
    };
    deja.send_all([
        Input::fact("The user has a cat and a dog.").with_id("both"),
        replacing("cat", "The user has a cat named Tom."),
        replacing("dog", "The dog died in May."),
        keyed("wifi", "old", "The wifi password is Sunshine."),
        keyed("wifi", "new", "The wifi password is sunshine."),
    ])
    .await;
    assert!(ids(&deja.ask("Does the user have a cat?").await).contains(&"cat"));
    assert_eq!(
        &*deja.ask("wifi password").await.recalled[0].text,
        "The wifi password is sunshine."
    );
}

#[tokio::test]
async fn an_archived_value_keeps_no_earlier_one_hidden() {
    let deja = Embedded::start(&[]).await;
    deja.send_all(
        ["Berlin", "Lisbon", "Paris"].map(|city| keyed("home", city, &format!("Home is {city}."))),
    )
    .await;
    rule(&deja, 2, Ruling::Archive).await;
    deja.service().edit(Edit::Delete(MemoryId(3))).await.unwrap();
    assert_eq!(ids(&deja.ask("Where is home?").await), ["Berlin"]);
}

#[tokio::test]
async fn keys_and_ids_belong_to_their_scope() {
    let deja = Embedded::start(&[]).await;
    let of = |scope: &str, input: Input| filled!(Input { scope: scope.into(), ..input });
    let decisions = deja
        .send_all([
            of("ana", keyed("home", "1", "Lives in Berlin.")),
            of("ben", keyed("home", "1", "Lives in Lisbon.")),
        ])
        .await;
    assert_eq!(decisions[1].verdict, Some(Verdict::New));
    let reaching = filled!(Input { replaces: vec!["m1".into()], ..Input::fact("Lives in Rome.") });
    for scope in ["", "ben"] {
        let outcome = deja.service().observe(of(scope, reaching.clone())).await.unwrap();
        assert!(matches!(outcome, Outcome::Refused(why) if why.contains("no fact of this scope")));
    }
}

#[tokio::test]
async fn a_person_settles_a_guess_either_way() {
    let deja = Embedded::start(&[]).await;
    let facts = ["The user takes metformin.", "The user takes warfarin."].map(Input::fact);
    assert_eq!(deja.send_all(facts).await[1].outdates[0].memory, MemoryId(1));
    let marks = async || {
        let answer = deja.ask("What does the user take?").await;
        let mut marks =
            Vec::from_iter(answer.recalled.iter().map(|it| (it.memory.0, it.outdated_by)));
        marks.sort();
        marks
    };
    assert_eq!(marks().await, [(1, Some(MemoryId(2))), (2, None)]);
    rule(&deja, 1, Ruling::Confirm).await;
    assert_eq!(marks().await, [(2, None)]);
    rule(&deja, 1, Ruling::Restore).await;
    assert_eq!(marks().await, [(1, None), (2, None)]);
}

#[tokio::test]
async fn a_long_chain_of_values_leaves_room_for_other_answers() {
    let deja = Embedded::start(&[]).await;
    deja.send(Input::fact("Each release is signed by the build team.").with_id("other")).await;
    let values = (0..260).map(|number| {
        Input::fact(format!("The current release is version {number}."))
            .with_id(&format!("v{number}"))
    });
    deja.send_all(values).await;
    let mut query = Input::query("What do we know about the release?");
    query.limit = Some(5);
    let answer = deja.send(query).await;
    assert!(ids(&answer)[0] == "v259" || ids(&answer)[..2] == ["other", "v259"], "{answer:?}");
    assert!(ids(&answer).contains(&"other"), "{answer:?}");
}

#[tokio::test]
async fn many_values_that_are_all_true_are_all_shown() {
    let deja = Embedded::start(&[]).await;
    let allergens = ["peanuts", "penicillin", "latex", "shellfish", "pollen", "wasp stings"];
    let facts =
        allergens.map(|it| Input::fact(format!("The user is allergic to {it}.")).with_id(it));
    deja.send_all(facts).await;
    let others =
        "plays the cello,drives a Volvo,speaks Dutch,is a nurse,has a cat,likes spicy food";
    deja.send_all(others.split(',').map(|it| Input::fact(format!("The user {it}.")))).await;
    let answer = deja.ask("What is the user allergic to?").await;
    assert!(allergens.iter().all(|it| ids(&answer).contains(it)), "{answer:?}");
}

#[tokio::test]
async fn paraphrases_stay_as_two_and_fill_one_place() {
    let deja = Embedded::start(&[]).await;
    let facts = [
        ("other", "Backups are kept for thirty days."),
        ("first", "Backups run every night at two."),
        ("second", "Every night at two, backups run."),
    ];
    let decisions = deja.send_all(facts.map(|(id, text)| Input::fact(text).with_id(id))).await;
    assert_ne!(decisions[1].memory, decisions[2].memory);
    let query = filled!(Input { limit: Some(2), ..Input::query("When do backups run?") });
    assert_eq!(ids(&deja.send(query).await), ["second", "other"]);
}

#[tokio::test]
async fn a_titled_fact_is_recalled_with_its_text() {
    let deja = Embedded::start(&[]).await;
    deja.send(filled!(Input { title: "home".into(), ..Input::fact("Lisbon, since May") })).await;
    assert_eq!(&*deja.ask("home").await.recalled[0].text, "home: Lisbon, since May");
}

#[tokio::test]
async fn a_script_that_the_model_cannot_read_is_found_by_its_words_and_aliases() {
    let deja = Embedded::start(&[]).await;
    let texts = [
        "ฐานข้อมูลล่มเมื่อคืนเพราะดิสก์เต็ม",
        "วันนี้อากาศดีเหมาะกับการเดินเล่นที่สวน",
        "ร้านกาแฟเปิดตั้งแต่เจ็ดโมงเช้า",
        "แมวชอบนอนกลางวันบนโซฟาตัวใหม่",
    ];
    deja.send_all(texts.map(Input::event)).await;
    assert_eq!(&*deja.ask("ทำไมฐานข้อมูลถึงล่ม").await.recalled[0].text, texts[0]);
    assert!(deja.ask("ดาต้าเบส").await.recalled.is_empty());
    let words = ["ดาต้าเบส".into(), "ฐานข้อมูล".into()];
    deja.service().edit(Edit::Alias(filled!(deja::Alias { words, weight: 1.0 }))).await.unwrap();
    assert_eq!(&*deja.ask("ดาต้าเบส").await.recalled[0].text, texts[0]);
}

#[tokio::test]
async fn user_id_is_the_scope_and_several_scopes_are_searched_only_by_name() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    for (user, text) in [
        ("ana", "The salary is 90."),
        ("ben", "The salary is 70."),
        ("team", "Salaries are paid monthly."),
    ] {
        daemon.event(json!({"type": "deja.fact", "user_id": user, "text": text})).await;
    }
    let scopes_of = async |query| {
        let answer = daemon.post("/v1/recall", query).await;
        let found = answer["recalled"].as_array().unwrap().iter();
        json!(found.map(|it| [&it["memory"], &it["scope"]]).collect::<Vec<_>>())
    };
    assert_eq!(scopes_of(json!({"text": "salary", "user_id": "ben"})).await, json!([["m2", null]]));
    assert_eq!(
        scopes_of(json!({"text": "what is the salary?", "scopes": ["ana", "team"]})).await,
        json!([["m1", "ana"], ["m3", "team"]])
    );
    for refused in [
        json!({"text": "salary", "run_id": "7"}),
        json!({"text": "salary", "user_id": "ana", "agent_id": "x"}),
    ] {
        assert_eq!(daemon.send(reqwest::Method::POST, "/v1/recall", refused).await.0, 400);
    }
    assert_eq!(
        daemon.get("/v1/scopes?after=ben").await.1,
        json!([{"scope": "team", "memories": 1}])
    );
}

#[test]
fn asking_about_a_forgotten_scope_does_not_store_its_name() {
    let store = TempDir::new().unwrap();
    let run = |args: &[&str], input: &[u8]| {
        let run = deja(&[args, &["--data-dir", store.path().to_str().unwrap()]].concat(), input);
        assert_eq!(run.code, 0, "{run:?}");
        run.out
    };
    run(&["remember", "--scope", "patient-4471", "Takes warfarin."], b"");
    run(&["forget", "--scope", "patient-4471"], b"");
    let query = br#"{"type":"deja.query","scope":"patient-4471","text":"Any medication?"}"#;
    run(&["replay", "--trust", "-"], query);
    assert!(!run(&["export", "-"], b"").contains("patient-4471"));
}

#[tokio::test]
async fn a_context_has_the_standing_rules_and_the_profile_but_no_small_talk() {
    let store = TempDir::new().unwrap();
    let daemon = Daemon::start(store.path(), &[]).await;
    daemon
        .event(json!({"type": "deja.fact", "text": "Never suggest peanuts.", "always": true}))
        .await;
    for text in ["The user plays the cello.", "The user works at a bank."] {
        daemon.event(json!({"type": "deja.fact", "text": text})).await;
    }
    daemon.post("/v1/feedback", json!({"helped": ["m2"]})).await;
    let chat = json!([{"role": "user", "content": "I keep bees."}, {"role": "assistant", "content": "Noted."}]);
    daemon.post("/v1/messages", json!({"messages": chat})).await;

    assert_eq!(
        daemon.post("/v1/context", json!({})).await["memories"],
        json!(["m1", "m2", "m3", "m4"])
    );
    let narrow = json!({"text": "Where does the user work?", "max_tokens": 110});
    assert_eq!(daemon.post("/v1/context", narrow).await["memories"], json!(["m1", "m3"]));
}
