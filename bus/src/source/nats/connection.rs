//! The `[nats]` settings, and connecting with them.

use std::path::PathBuf;

use async_nats::{Client, ConnectOptions, jetstream};
use deja_model::Period;
use serde::{Deserialize, Serialize};

use crate::source::{Error, given};

/// The `[nats]` settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NatsSettings {
    /// The servers, separated by commas; empty for none.
    pub url: String,
    /// The JetStream stream, which is created when it is missing.
    pub stream: String,
    /// The name of deja's consumer on it. Each data directory needs its own.
    pub consumer: String,
    /// What the subjects `.in.>`, `.out.>` and `.dead.>` start with.
    pub prefix: String,
    /// What to read instead of `PREFIX.in.>`, from a stream that others write to.
    pub subject: String,
    /// Whether `deja.` types are honoured there too.
    pub trust: bool,
    /// How long the server waits for a sign of life before it delivers a message again.
    pub ack_wait: Period,
    /// A `.creds` file.
    pub credentials_file: PathBuf,
    /// The certificates that vouch for the server, instead of the system's.
    pub ca_file: PathBuf,
    /// deja's own certificate, for servers that ask for one.
    pub cert_file: PathBuf,
    /// That certificate's key.
    pub key_file: PathBuf,
}

impl Default for NatsSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            stream: "DEJA".into(),
            consumer: "deja".into(),
            prefix: "deja".into(),
            subject: String::new(),
            trust: false,
            ack_wait: Period::minutes(10),
            credentials_file: PathBuf::new(),
            ca_file: PathBuf::new(),
            cert_file: PathBuf::new(),
            key_file: PathBuf::new(),
        }
    }
}

impl NatsSettings {
    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        let is_address = |url: &str| url.parse::<async_nats::ServerAddr>().is_ok();
        if !self.url.is_empty() && !self.url.split(',').all(is_address) {
            return Err("nats.url is not an address such as \"nats://127.0.0.1:4222\"".to_owned());
        }
        for (key, name, banned) in [
            ("stream", &self.stream, " *>./"),
            ("consumer", &self.consumer, " *>./"),
            ("prefix", &self.prefix, " *>"),
        ] {
            if name.is_empty() || name.contains(|c| banned.contains(c)) {
                return Err(format!("nats.{key} must not be empty or hold any of {banned:?}"));
            }
        }
        if given(&self.cert_file).is_some() != given(&self.key_file).is_some() {
            return Err("nats.cert_file and nats.key_file go together".to_owned());
        } else if self.ack_wait < Period::seconds(1) {
            return Err("nats.ack_wait must be at least \"1s\"".to_owned());
        }
        Ok(())
    }

    /// The subjects that are read.
    pub(super) fn input_subject(&self) -> String {
        if self.subject.is_empty() { format!("{}.in.>", self.prefix) } else { self.subject.clone() }
    }
}

/// Connects, with the files of the settings and the password or token that the URL may hold.
pub async fn connect(settings: &NatsSettings, options: ConnectOptions) -> Result<Client, Error> {
    let servers: Vec<&str> = settings.url.split(',').collect();
    let address: async_nats::ServerAddr = servers[0].parse()?;
    let plain =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut options = match (address.username(), address.password()) {
        (Some(user), Some(password)) => options.user_and_password(plain(user), plain(password)),
        (Some(token), None) => options.token(plain(token)),
        _ => options,
    };
    if let Some(path) = given(&settings.credentials_file) {
        let unusable =
            |error| format!("cannot use nats.credentials_file, {}: {error}", path.display());
        options = options.credentials_file(path).await.map_err(unusable)?;
    }
    if let Some(path) = given(&settings.ca_file) {
        options = options.add_root_certificates(path.into()).require_tls(true);
    }
    if let Some(path) = given(&settings.cert_file) {
        options = options
            .add_client_certificate(path.into(), settings.key_file.clone())
            .require_tls(true);
    }
    Ok(options.name("deja").connect(servers).await?)
}

/// Whether the server answers, has JetStream and would let deja read, without changing anything on it.
pub async fn check(settings: &NatsSettings) -> Result<String, Error> {
    let client = connect(settings, ConnectOptions::new()).await?;
    let version = client.server_info().version;
    // The client's own reading of this answer fails on NATS 2.9.
    let jetstream = jetstream::new(client);
    let account = jetstream.request::<_, _, serde_json::Value>("INFO", &()).await;
    let account = account.map_err(|error| format!("{error}; start nats-server with -js"))?;
    if let Some(problem) = account["error"]["description"].as_str() {
        return Err(problem.into());
    }
    let is_used_up = |what: &str| {
        let (used, limit) =
            (account[what].as_i64(), account["limits"][format!("max_{what}")].as_i64());
        used.zip(limit).is_some_and(|(used, limit)| limit > 0 && used >= limit)
    };
    match jetstream.get_stream(&settings.stream).await {
        Ok(stream) => {
            super::consumer::check_stream(settings, &stream)?;
            let info = stream.cached_info();
            let is_full =
                (1..=info.state.consumer_count as i64).contains(&info.config.max_consumers.into());
            if is_full && stream.consumer_info(&settings.consumer).await.is_err() {
                return Err(
                    format!("the stream {} allows no further consumer", settings.stream).into()
                );
            }
        }
        Err(_) if is_used_up("streams") => {
            return Err("the account allows no further stream".into());
        }
        Err(_) => {}
    }
    Ok(format!("NATS {version} with JetStream"))
}
