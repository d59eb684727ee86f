//! What is forgotten on request, and what is masked, is nowhere in the directory's bytes.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Daemon, Receiver, deja, eventually, filler};

/// The names of the files in and below `folder` that hold `word`, as it is or compressed.
fn holders(folder: &Path, word: &str) -> Vec<String> {
    let holds = |bytes: &[u8]| bytes.windows(word.len()).any(|window| window == word.as_bytes());
    // A compressed record starts with 0x11 and its length. One that is no longer in use is unpacked too.
    let unpacked = |bytes: &[u8], at: usize| {
        let len = u32::from_le_bytes(*bytes[at + 1..].first_chunk()?) as usize;
        let mut plain = vec![0; Some(len).filter(|len| (512..1 << 20).contains(len))?];
        drop(lz4_flex::decompress_into(&bytes[at + 5..bytes.len().min(at + 5 + len)], &mut plain));
        Some(plain)
    };
    let mut found = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = std::fs::read(&path).unwrap_or_default();
        if path.is_dir() {
            found.extend(holders(&path, word));
        } else if holds(&bytes)
            || (0..bytes.len())
                .filter(|&at| bytes[at] == 0x11)
                .filter_map(|at| unpacked(&bytes, at))
                .any(|plain| holds(&plain))
        {
            found.push(path.file_name().unwrap().to_string_lossy().into_owned());
        }
    }
    found
}

/// Gets `word` into a memory and all that is made from one: examples, a note, media, an alias, an
/// episode, a recent query and a notification that waits in the outbox.
fn story(word: &str, scope: &str) -> Vec<Value> {
    let text = |host: u8| {
        format!(
            "Customer {word} ({}) was charged twice on host {host}. {}",
            &word[..2],
            "The ledger disagrees. ".repeat(40)
        )
    };
    let mut inputs = vec![
        json!({"id": format!("{}-1", word.len()), "source": format!("billing-{}", word.len()), "text": text(1), "attrs": {"severity": "critical", "customer": word}, "media": [{"name": word, "data": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, word)}]}),
        json!({"source": format!("billing-{}", word.len()), "text": text(2), "attrs": {"severity": "critical"}}),
        json!({"source": "ledger", "text": "ERROR the books are locked"}),
        json!({"type": "deja.feedback", "about": format!("{}-1", word.len()), "note": format!("Refunded {word}.")}),
        json!({"type": "deja.query", "text": format!("what happened to {word}?")}),
    ];
    inputs.extend((0..6).map(|number| json!({"text": filler(number)})));
    inputs.iter_mut().for_each(|input| input["scope"] = scope.into());
    inputs
}

#[tokio::test]
async fn forgetting_by_id_filter_scope_or_tenant_leaves_the_text_nowhere() {
    let folder = TempDir::new().unwrap();
    let (store, words) = (
        folder.path().join("store"),
        ["Quizzwort", "Vexmondial", "Jubjubbirds", "Xanthippekid", "Keptforgoodness"],
    );
    let settings = "[memory]\nerase_after = '1s'\n[act]\nnotify = 'hook'\n[actions.hook]\nwebhook = 'http://127.0.0.1:1'\n[tenants.acme]";
    let mut daemon = Daemon::configured(folder.path(), settings, "").await;
    let mut first = Vec::new();
    for (word, scope) in [(words[0], "a"), (words[1], "b"), (words[2], words[2]), (words[4], "e")] {
        first.push(
            daemon.post("/v1/events", json!(story(word, scope))).await["decisions"][0]["memory"]
                .take(),
        );
    }
    daemon
        .request(Method::POST, "/v1/events")
        .header("deja-tenant", "acme")
        .body(json!(story(words[3], "")).to_string())
        .send()
        .await
        .unwrap();
    eventually("episodes quote them", async || {
        (daemon.status().await["kinds"]["episode"].as_u64()? >= 4).then_some(())
    })
    .await;

    // A stop moves all into the shards, and a repeat puts some into the WAL again.
    assert!(daemon.terminate().await.success());
    daemon = Daemon::configured(folder.path(), settings, "").await;
    daemon.event(story(words[0], "a").remove(1)).await;
    for word in words {
        assert!(holders(&store, word).iter().any(|name| name.starts_with("shard")), "{word}");
    }
    assert!(holders(&store, words[0]).iter().any(|name| name.starts_with("wal")));
    assert!(
        !holders(&store, "The ledger disagrees. The ledger disagrees. ".repeat(10).as_str())
            .is_empty(),
        "the search does not unpack"
    );

    let forget = |args: &[&str]| {
        assert_eq!(deja(&[&["forget", "--url", &daemon.url], args].concat(), b"").code, 0)
    };
    forget(&[first[0].as_str().unwrap()]);
    forget(&["--attr", &format!("customer={}", words[1])]);
    forget(&["--scope", words[2]]);
    forget(&["--tenant", "acme", "--everything"]);
    // A crash before the files are rewritten only puts that off.
    drop(daemon);
    let daemon = Daemon::configured(folder.path(), settings, "").await;
    for word in &words[..4] {
        eventually(&format!("{word} is gone"), async || {
            (holders(&store, word).is_empty() && holders(&store, &word.to_lowercase()).is_empty())
                .then_some(())
        })
        .await;
    }
    assert!(!holders(&store, words[4]).is_empty());
    assert_eq!(
        daemon.get(&format!("/v1/memories/{}", first[3].as_str().unwrap())).await.1["count"],
        2
    );
}

#[tokio::test]
async fn a_secret_reaches_no_file_log_answer_or_webhook() {
    let (folder, hook) = (TempDir::new().unwrap(), Receiver::accepting().await);
    let settings = format!(
        "[act]\nnotify = 'hook'\n[actions.hook]\nwebhook = '{}'\n[actions.leak]\ncommand = ['sh', '-c', 'echo password=swordfish$((6*7))']",
        hook.url
    );
    let rules = "[[rule]]\nname = 'leak'\nwhen = 'text.contains(\"reach\")'\ndo = ['leak']";
    let daemon = Daemon::configured(folder.path(), &settings, rules).await;
    daemon.event(json!({"id": "e1", "text": "cannot reach postgres://shop:swordfish42@db-3", "attrs": {"severity": "critical", "api_key": "swordfish42"}})).await;
    daemon.wait_for_inputs(2).await;
    let seen = [
        json!(hook.bodies(1).await),
        json!(daemon.recall("password=swordfish42 postgres").await),
        json!(daemon.log()),
    ];
    assert!(
        seen[1].to_string().contains("postgres://shop:[masked]@db-3")
            && !json!(seen).to_string().contains("swordfish42"),
        "{seen:?}"
    );
    assert_eq!(holders(&folder.path().join("store"), "swordfish42"), [""; 0]);
    assert!(!holders(&folder.path().join("store"), "password=[masked]").is_empty());
}
