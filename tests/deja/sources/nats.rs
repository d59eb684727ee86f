//! NATS JetStream, against a real server.

use async_nats::jetstream::stream;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::StreamExt;
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Broker, Certificates, Daemon, Server, eventually, free_port, write};

#[tokio::test]
async fn decisions_and_dead_letters_are_published() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let _daemon = Daemon::start(folder.path(), &["--nats", &broker.url]).await;
    let client = broker.client().await;
    let (mut out, mut dead) = (
        client.subscribe("deja.out.>").await.unwrap(),
        client.subscribe("deja.dead.>").await.unwrap(),
    );
    client.flush().await.unwrap();
    broker
        .publish(
            "deja.in.web",
            [r#"{"text":"#, r#"{"id":"a","text":"disk 91% full"}"#, "disk 93% full"]
                .map(String::from),
        )
        .await;

    let next = async |messages: &mut async_nats::Subscriber| {
        let message = messages.next().await.unwrap();
        (message.subject.to_string(), serde_json::from_slice::<Value>(&message.payload).unwrap())
    };
    let ((first_subject, first), (second_subject, second)) =
        (next(&mut out).await, next(&mut out).await);
    assert_eq!((&*first_subject, &first["id"]), ("deja.out.surface", &"a".into()));
    assert_eq!(
        (&*second_subject, &second["recalled"][0]["source"]),
        ("deja.out.suppress", &"deja.in.web".into())
    );
    let (subject, letter) = next(&mut dead).await;
    assert_eq!(
        (&*subject, &letter["payload"], &letter["sequence"]),
        ("deja.dead.web", &r#"{"text":"#.into(), &1.into())
    );
    assert!(letter["detail"].as_str().unwrap().contains("broken JSON"));
}

#[tokio::test]
async fn a_stream_that_was_made_anew_is_read_from_its_start() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let daemon = Daemon::start(folder.path(), &["--nats", &broker.url]).await;
    broker.publish("deja.in.a", (0..3).map(|number| format!("tick {number}"))).await;
    daemon.wait_for_inputs(3).await;
    drop(daemon);

    let jetstream = async_nats::jetstream::new(broker.client().await);
    let config = jetstream.get_stream("DEJA").await.unwrap().cached_info().config.clone();
    jetstream.delete_stream("DEJA").await.unwrap();
    jetstream.create_stream(config).await.unwrap();
    broker.publish("deja.in.a", (0..5).map(|number| format!("tick {number}"))).await;
    assert_eq!(
        Daemon::start(folder.path(), &["--nats", &broker.url]).await.wait_for_inputs(8).await,
        8
    );
}

#[tokio::test]
async fn the_doctor_finds_jetstream() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let run = crate::harness::deja(
        &[
            "doctor",
            "--data-dir",
            folder.path().to_str().unwrap(),
            "--set",
            &format!("nats.url={}", broker.url),
        ],
        b"",
    );
    assert!(run.code == 0 && run.out.contains("with JetStream"), "{run:?}");
}

#[tokio::test]
async fn an_existing_stream_is_read_on_the_named_subject_as_strangers_text() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let jetstream = async_nats::jetstream::new(broker.client().await);
    jetstream
        .create_stream(stream::Config {
            name: "SHOP".into(),
            subjects: vec!["shop.>".into()],
            ..Default::default()
        })
        .await
        .unwrap();
    broker.publish("shop.orders", ["not for deja".to_owned()]).await;
    broker
        .publish(
            "shop.logs.cart",
            [r#"{"type":"deja.fact","text":"The cart is empty"}"#.to_owned()],
        )
        .await;
    let mut headers = async_nats::HeaderMap::new();
    [("ce-specversion", "1.0"), ("ce-type", "till.jam"), ("ce-source", "till"), ("ce-id", "j1")]
        .into_iter()
        .for_each(|(name, value)| headers.insert(name, value));
    jetstream
        .publish_with_headers("shop.logs.till", headers, "Paper is stuck".into())
        .await
        .unwrap()
        .await
        .unwrap();

    let daemon = Daemon::start(
        folder.path(),
        &["--nats", &broker.url, "--set", "nats.stream=SHOP", "--set", "nats.subject=shop.logs.>"],
    )
    .await;
    assert_eq!(daemon.wait_for_inputs(2).await, 2);
    assert_eq!(daemon.status().await["kinds"]["fact"], 0);
    assert_eq!(daemon.get("/v1/why?id=j1").await.1["memory"]["text"], "Paper is stuck");
}

#[tokio::test]
async fn a_message_that_is_held_past_the_ack_wait_is_not_delivered_again() {
    let (broker, folder) = (Broker::start().await, TempDir::new().unwrap());
    let daemon = Daemon::start(
        folder.path(),
        &["--nats", &broker.url, "--set", "nats.ack_wait=2s", "--set", "per_second=1"],
    )
    .await;
    // The first message uses up six seconds of the rate, for which the second is held.
    broker.publish("deja.in.a", ["tick 1\n".repeat(6)]).await;
    daemon.wait_for_inputs(6).await;
    broker.publish("deja.in.a", ["tick 2".to_owned()]).await;
    daemon.wait_for_inputs(7).await;
    let stream =
        async_nats::jetstream::new(broker.client().await).get_stream("DEJA").await.unwrap();
    assert_eq!(stream.consumer_info("deja").await.unwrap().delivered.consumer_sequence, 2);
}

/// The claims of `subject` in NATS's own kind of JWT.
fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "jti": "x", "name": "x", "nats": nats});
    let signed = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
async fn a_server_that_demands_tls_a_client_certificate_and_credentials_is_read_only_with_them() {
    let (folder, port, certificates) = (TempDir::new().unwrap(), free_port(), Certificates::new());
    let [operator, system, account, user] = [
        KeyPair::new_operator(),
        KeyPair::new_account(),
        KeyPair::new_account(),
        KeyPair::new_user(),
    ];
    let limits = |disk: i64| json!({"type": "account", "version": 2, "limits": {"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true, "disk_storage": disk, "streams": -1, "consumer": -1}});
    let Certificates { ca, cert, key, .. } = &certificates;
    let config = format!(
        "listen: 127.0.0.1:{port}\njetstream {{ store_dir: {:?} }}\ntls {{ ca_file: {ca:?}, cert_file: {cert:?}, key_file: {key:?}, verify: true }}\noperator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}: {}\n{}: {} }}",
        folder.path(),
        jwt(&operator, &operator, json!({"type": "operator", "version": 2})),
        system.public_key(),
        system.public_key(),
        jwt(&operator, &system, limits(0)),
        account.public_key(),
        jwt(&operator, &account, limits(-1))
    );
    let _server = Server::start("nats-server", &["-c", &write(folder.path(), "nats.conf", config)]);
    let token = jwt(
        &account,
        &user,
        json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}),
    );
    let credentials = format!(
        "-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        user.seed().unwrap()
    );

    let tls = format!(
        "[nats]\nurl = 'tls://localhost:{port}'\nca_file = {ca:?}\ncert_file = {cert:?}\nkey_file = {key:?}\n"
    );
    let stranger = Daemon::spawn(
        &folder.path().join("a"),
        &["--config", &write(folder.path(), "a.toml", &tls)],
    )
    .await;
    eventually("it is turned away", async || {
        stranger.get("/readyz").await.1["detail"].as_str()?.contains("authorization").then_some(())
    })
    .await;
    let known =
        format!("{tls}credentials_file = {:?}", write(folder.path(), "deja.creds", credentials));
    let daemon = Daemon::start(
        &folder.path().join("b"),
        &["--config", &write(folder.path(), "b.toml", known)],
    )
    .await;
    assert_eq!(daemon.metric(r#"deja_source_up{via="nats"}"#).await, 1.0);
}

#[tokio::test]
async fn a_dead_letter_is_cut_to_fit_the_server_and_a_message_of_countless_lines_is_one() {
    let (folder, port) = (TempDir::new().unwrap(), free_port());
    let config = format!(
        "listen: 127.0.0.1:{port}\nmax_payload: 131072\njetstream {{ store_dir: {:?} }}",
        folder.path()
    );
    let _server = Server::start("nats-server", &["-c", &write(folder.path(), "nats.conf", config)]);
    let url = format!("nats://127.0.0.1:{port}");
    let daemon = Daemon::start(&folder.path().join("store"), &["--nats", &url]).await;
    let client = async_nats::connect(url).await.unwrap();
    let mut dead = client.subscribe("deja.dead.>").await.unwrap();
    // In JSON, each of these control characters takes six bytes.
    let broken = format!("{{\"text\":{}", "\u{1}".repeat(60_000));
    for message in [broken, "a\n".repeat(60_000), "Disk full".to_owned()] {
        client.publish("deja.in.a", message.into()).await.unwrap();
    }
    assert_eq!(daemon.wait_for_inputs(1).await, 1);
    for problem in ["broken JSON", "more than 50000 inputs"] {
        let letter: Value = serde_json::from_slice(&dead.next().await.unwrap().payload).unwrap();
        assert!(letter["detail"].as_str().unwrap().contains(problem), "{}", letter["detail"]);
    }
}
