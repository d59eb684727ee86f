//! The evaluator, and what it changes about what is kept.

use deja::{Edit, Input, Kind, Reason, ServiceError};
use deja_model::{Change, Evaluation, filled};

use crate::harness::{Embedded, day, filler, ids, salad};

fn fillers(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Input> {
    numbers.map(|number| Input::event(filler(number)))
}

#[tokio::test]
async fn a_memory_that_helped_outlives_an_equal_one_that_did_not_across_a_restart() {
    // Either way round, and without the reserved shares, so that only the credit differs.
    for (helpful, other) in [("a", "b"), ("b", "a")] {
        let mut deja =
            Embedded::start(&[("memory.max_items", "20"), ("memory.off", "shares")]).await;
        deja.event("a", "Restarted the billing worker").await;
        deja.event("b", "Restarted the indexing worker").await;
        deja.event("problem", "Jobs are piling up").await;
        deja.restart().await;
        deja.helped("problem", helpful).await;
        deja.restart().await;
        deja.send_all(fillers(0..80)).await;
        assert!(deja.holds(helpful).await);
        assert_eq!(deja.why(other).await.history[0].change, Change::DroppedForItems);
        assert_eq!(deja.service().status().await.unwrap().memory.items, 20);
    }
}

#[tokio::test]
async fn an_evaluation_is_rewarded_penalised_or_expires_in_silence() {
    let mut deja = Embedded::start(&[]).await;
    let names = ["helpful", "silent", "misleading"];
    deja.send_all(
        names
            .iter()
            .zip(0..)
            .map(|(id, number)| Input::event(filler(number)).with_id(id).at(day(0.0))),
    )
    .await;
    deja.restart().await;
    assert_eq!(deja.memory("silent").await.evaluation, Evaluation::Pending);
    deja.send(Input::event("Jobs are piling up").with_id("problem").at(day(3.0))).await;
    deja.feedback("problem", |feedback| {
        (feedback.helped, feedback.misled) = (vec![names[0].into()], vec![names[2].into()])
    })
    .await;
    deja.send_all([8.0, 8.1].map(|time| Input::event("tick").at(day(time)))).await;
    let [helpful, silent, misleading] =
        [deja.memory(names[0]).await, deja.memory(names[1]).await, deja.memory(names[2]).await];
    assert_eq!(
        [helpful.evaluation, silent.evaluation, misleading.evaluation],
        [Evaluation::Rewarded, Evaluation::Expired, Evaluation::Penalised]
    );
    assert!(helpful.strength > silent.strength && silent.strength > misleading.strength);
}

#[tokio::test]
async fn the_same_feedback_counts_once_and_a_flood_stays_in_bounds() {
    let mut deja = Embedded::start(&[]).await;
    deja.event("fix", "Restarted the billing worker").await;
    deja.event("problem", "Jobs are piling up").await;
    assert_eq!(deja.helped("problem", "fix").await.credited, 1);
    deja.restart().await;
    assert_eq!(
        (deja.helped("problem", "fix").await.credited, deja.memory("fix").await.helped),
        (0, 1)
    );

    let feedback = |number: usize| {
        filled!(deja::Feedback {
            about: Some(number.to_string().as_str().into()),
            helped: vec!["fix".into()],
            ..Default::default()
        })
    };
    deja.send_all((0..3000).map(|number| Input::feedback(feedback(number)))).await;
    let (why, other) =
        (deja.why("fix").await, deja.event("other", "The TLS certificate expired").await);
    assert!(
        why.memory.unwrap().strength <= 1.0
            && why
                .retention
                .unwrap()
                .parts
                .iter()
                .all(|part| (part.value * part.weight).abs() < 20.0)
    );
    assert_eq!(deja.ask("expired certificate").await.recalled[0].memory, other);
}

#[tokio::test]
async fn a_fix_and_a_fact_are_still_whole_after_ninety_noisy_days() {
    let deja = Embedded::start(&[("memory.max_items", "40")]).await;
    deja.send(
        Input::event("Checkout is slow: the connection pool is exhausted")
            .with_id("incident")
            .at(day(0.0)),
    )
    .await;
    deja.note("incident", "Raised the pool to 200.").await;
    deja.send(Input::fact("The primary database is db-3.").with_id("fact")).await;
    deja.send_all(
        (0..900).map(|number| Input::event(filler(number)).at(day(number as f64 / 10.0))),
    )
    .await;
    let again = deja.send(Input::event("Checkout hangs waiting for a pooled connection")).await;
    assert_eq!(&*again.recalled[0].fixes[0], "Raised the pool to 200.");
    assert_eq!(ids(&deja.ask("which database is the primary?").await)[0], "fact");
}

#[tokio::test]
async fn feedback_on_what_was_forgotten_teaches_what_to_keep() {
    const SERVERS: &str = "database replica kernel firewall socket compiler cache daemon router cluster latency packet thread disk proxy";
    let kept = async |off: &str| {
        let deja = Embedded::start(&[("memory.max_items", "30"), ("memory.off", off)]).await;
        // One input in five is about servers, and is needed only after FIFO would have dropped it.
        for round in 0..70_usize {
            let useful = Input::event(salad(SERVERS, round)).with_id(&format!("s{round}"));
            deja.send_all(fillers(round * 4..round * 4 + 4).chain([useful])).await;
            if let Some(earlier) = round.checked_sub(9).filter(|_| round < 55) {
                deja.helped(&format!("s{round}"), &format!("s{earlier}")).await;
            }
        }
        deja.holds("s60").await
    };
    assert!(kept("shares").await);
    assert!(!kept("shares,retention").await);
}

#[tokio::test]
async fn a_source_without_feedback_keeps_a_minimum_share() {
    let deja = Embedded::start(&[("memory.max_items", "40")]).await;
    let mut rare = Input::event("The generator was tested").with_id("rare");
    rare.source = "facilities".into();
    deja.send_all([rare].into_iter().chain(fillers(0..200))).await;
    assert_eq!(
        deja.why("rare").await.retention.unwrap().protection.unwrap(),
        "its source has a minimum share"
    );
}

#[tokio::test]
async fn a_resolution_rewards_only_what_was_tried_while_the_alert_was_open() {
    let deja = Embedded::start(&[]).await;
    let alert = |id: &str, status: &str| {
        let mut input = Input::event("Queue depth is above 900").with_id(id);
        input.attrs.set("status", status);
        input
    };
    deja.event("runbook", "Add two consumers to drain the queue").await;
    deja.send_all([alert("1", "firing"), alert("1-over", "resolved")]).await;
    assert_eq!(deja.memory("1").await.evaluation, Evaluation::Pending, "it resolved by itself");

    let mut using = alert("2", "firing");
    using.used.push("runbook".into());
    deja.send_all([
        using,
        alert("2-over", "resolved"),
        alert("3", "firing"),
        alert("3-over", "resolved"),
    ])
    .await;
    let changes: Vec<_> =
        deja.why("runbook").await.history.iter().map(|trace| trace.change).collect();
    assert_eq!(changes, [Change::Used, Change::Resolved]);
}

#[tokio::test]
async fn a_fault_that_returns_after_a_quiet_spell_is_surfaced_and_counts_as_a_use() {
    let deja = Embedded::start(&[]).await;
    let decisions = deja
        .send_all(
            [0.0, 0.01, 0.02, 0.03, 20.0]
                .map(|time| Input::event("Replica is 4 s behind").at(day(time))),
        )
        .await;
    assert_eq!(
        decisions.iter().map(|decision| decision.reason).collect::<Vec<_>>(),
        [None, None, None, None, Some(Reason::Returned)]
    );
    assert_eq!(deja.memory(&decisions[0].id).await.evaluation, Evaluation::Rewarded);
}

#[tokio::test]
async fn pins_never_fade_and_those_that_would_overflow_are_refused() {
    let mut deja = Embedded::start(&[("memory.max_items", "8"), ("memory.policy", "fifo")]).await;
    let mut pinned = Vec::new();
    for number in 0..3 {
        let memory = deja.event(&format!("p{number}"), &filler(number)).await;
        pinned.push(deja.service().edit(Edit::Pin(memory, true)).await);
    }
    assert!(matches!(pinned[..], [Ok(()), Ok(()), Err(ServiceError::Refused(_))]), "{pinned:?}");
    deja.send_all(fillers(10..40)).await;
    assert_eq!(
        [deja.holds("p0").await, deja.holds("p1").await, deja.holds("p2").await],
        [true, true, false]
    );

    deja.stop().await;
    deja.settings.set("memory.max_items", "2").unwrap();
    let smaller = deja::Runtime::builder(deja.settings.clone()).start().unwrap();
    assert!(
        smaller
            .ready()
            .await
            .unwrap_err()
            .to_string()
            .starts_with("2 pinned memories leave no room")
    );
}

#[tokio::test]
async fn under_a_byte_budget_memories_fade_to_a_gist_and_the_directory_stays_within_it() {
    let mut deja = Embedded::start(&[("memory.max_bytes", "4MiB")]).await;
    let long = |number: usize| {
        let digits = (0..1500_u64).map(|nth| {
            format!(" {:x}", (nth + 7919 * number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        });
        Input::event(filler(number) + &digits.collect::<String>()).with_id(&number.to_string())
    };
    let size = |deja: &Embedded| {
        deja.folder
            .path()
            .read_dir()
            .unwrap()
            .filter_map(|file| Some(file.ok()?.metadata().ok()?.len()))
            .sum::<u64>()
    };
    for first in (0..240).step_by(8) {
        deja.send_all((first..first + 8).map(long)).await;
        assert!(size(&deja) <= 4 << 20, "{} bytes after {first}", size(&deja));
    }
    deja.restart().await;
    let (oldest, newest) = (deja.memory("0").await, deja.memory("239").await);
    assert!(oldest.gist && oldest.text.starts_with(&filler(0)) && !newest.gist);
}

#[tokio::test]
async fn a_merged_memorys_id_and_credit_go_to_the_one_that_it_joined() {
    let mut deja = Embedded::start(&[]).await;
    let first = deja
        .send(
            Input::event("The nightly export is failing on the reporting database")
                .with_id("a")
                .at(day(0.0)),
        )
        .await;
    let second = deja
        .send(
            Input::event("Nightly export is failing on reporting database.")
                .with_id("b")
                .at(day(0.0)),
        )
        .await;
    assert_ne!(first.memory, second.memory);
    deja.note("b", "Freed disk space.").await;
    deja.send_all([1.0, 1.1].map(|time| Input::event("tick").at(day(time)))).await;
    deja.restart().await;
    deja.helped("anything", &second.memory.unwrap().to_string()).await;
    let merged = deja.service().memory(second.memory.unwrap()).await.unwrap();
    assert_eq!(
        (Some(merged.id), merged.count, merged.helped, &*merged.fixes[0].text),
        (first.memory, 2, 1, "Freed disk space.")
    );
}

#[tokio::test]
async fn old_events_that_are_alike_get_a_summary_that_links_to_them() {
    let deja = Embedded::start(&[]).await;
    let teams = ["billing", "search", "mobile", "payments", "support"];
    let event = |(team, time): (&&str, u8)| {
        Input::event(format!("The TLS certificate of the {team} gateway is about to expire"))
            .at(day(time.into()))
    };
    deja.send_all(teams.iter().zip(0..).map(event)).await;
    deja.send_all((5..60).map(|time| Input::event("tick").at(day(time.into())))).await;
    let answer = deja.ask("certificates about to expire").await;
    let summaries: Vec<_> =
        answer.recalled.iter().filter(|memory| memory.kind == Kind::Summary).collect();
    assert_eq!(summaries.len(), 1, "{answer:#?}");
    assert!(deja.service().memory(summaries[0].memory).await.unwrap().links.len() >= 4);
}
