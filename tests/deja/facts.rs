//! Facts over time. `tests/cases` has the pairs that must join or stay apart.

use deja::{Input, Intent, Verdict};
use deja_model::filled;

use crate::harness::{Embedded, day, ids};

#[tokio::test]
async fn as_of_reads_the_value_that_was_current_then_in_whatever_order_they_came() {
    let mut deja = Embedded::start(&[]).await;
    let facts = [("db-1", 1.0), ("db-9", 9.0), ("db-5", 5.0), ("db-3", 3.0)];
    let decisions = deja
        .send_all(facts.map(|(name, time)| {
            Input::fact(format!("The primary database is {name}.")).with_id(name).at(day(time))
        }))
        .await;
    assert!(decisions[1..].iter().all(|decision| decision.verdict == Some(Verdict::Update)));
    deja.restart().await;
    for (as_of, expected) in [
        (Some(0.5), &[][..]),
        (Some(2.0), &["db-1"]),
        (Some(4.0), &["db-3"]),
        (Some(5.0), &["db-5"]),
        (None, &["db-9"]),
    ] {
        let mut query = Input::query("Which database is the primary?");
        query.intent = Intent::Query(Box::new(filled!(deja::Query {
            as_of: as_of.map(day),
            ..Default::default()
        })));
        assert_eq!(ids(&deja.send(query).await), expected, "as of day {as_of:?}");
    }
}

#[tokio::test]
async fn a_synonym_joins_and_a_look_alike_does_not() {
    for (first, second, joins) in [
        (
            "The courier delivers parcels by bicycle every morning.",
            "The courier delivers parcels by bike every morning.",
            true,
        ),
        (
            "Nightly backups of the orders database go to cold storage.",
            "Nightly exports of the orders database go to cold storage.",
            false,
        ),
        (
            "The reports are stored in the east bucket.",
            "The reports are stored in the west bucket.",
            false,
        ),
        ("The session cache runs on redis.", "The session cache runs on memcached.", false),
        (
            "Customer records are encrypted before upload.",
            "Customer records are decrypted before upload.",
            false,
        ),
    ] {
        let deja = Embedded::start(&[]).await;
        let decisions = deja.send_all([first, second].map(Input::fact)).await;
        assert_eq!(decisions[0].memory == decisions[1].memory, joins, "{second}");
    }
}

#[tokio::test]
async fn an_edited_document_supersedes_its_old_text() {
    let deja = Embedded::start(&[]).await;
    let page = |text: &str| {
        let mut input = Input::fact(text).with_id("disk.md");
        input.title = "Disk full".to_owned();
        input
    };
    let decisions = deja
        .send_all([
            page("Delete old logs by hand."),
            page("Run the clean-up job, then check the quota."),
        ])
        .await;
    assert_eq!(decisions[1].verdict, Some(Verdict::Update));
    assert_eq!(
        deja.ask("disk full")
            .await
            .recalled
            .iter()
            .map(|memory| Some(memory.memory))
            .collect::<Vec<_>>(),
        [decisions[1].memory]
    );
}
