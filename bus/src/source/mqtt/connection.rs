//! The `[mqtt]` settings, and connecting with them.

use std::path::PathBuf;

use deja_model::Name;
use rumqttc::{MqttOptions, Transport, v5};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use super::IN_FLIGHT;
use crate::source::{Error, given, read_secret};

/// The broker keeps a larger message from deja.
const MAX_PACKET_BYTES: u32 = 2 << 20;
/// In 3.1.1 a broker cannot be told of a limit, and a message past it would come again for ever.
const PROTOCOL_MAX_BYTES: usize = 256 << 20;
const SESSION_SECONDS: u32 = 7 * 86_400;

/// The `[mqtt]` settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MqttSettings {
    /// The broker, as `mqtt://user@host:1883` or `mqtts://…`; empty for none.
    pub url: String,
    /// The topic filters that are read.
    pub topics: Vec<String>,
    /// Names the session. Each data directory needs its own.
    pub client_id: String,
    /// What the topics `/out/…` and `/dead/…` start with.
    pub prefix: String,
    /// Whether `deja.` types are honoured.
    pub trust: bool,
    /// The tenant that its input belongs to.
    pub tenant: Name,
    /// A file with the password, if the URL has none.
    pub password_file: PathBuf,
    /// The certificates that vouch for the broker, instead of the system's.
    pub ca_file: PathBuf,
}

impl Default for MqttSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            topics: vec!["deja/in/#".into()],
            client_id: "deja".into(),
            prefix: "deja".into(),
            trust: false,
            tenant: Name::default(),
            password_file: PathBuf::new(),
            ca_file: PathBuf::new(),
        }
    }
}

impl MqttSettings {
    /// Says which setting is unusable, if one is.
    pub fn check(&self) -> Result<(), String> {
        if !self.url.is_empty() {
            self.address()?;
        }
        match self.topics.iter().find(|topic| !rumqttc::valid_filter(topic)) {
            Some(topic) => Err(format!("mqtt.topics: {topic:?} is not a topic filter")),
            None if self.topics.is_empty() || self.client_id.trim().is_empty() => {
                Err("mqtt.topics and mqtt.client_id must not be empty".to_owned())
            }
            None if self.prefix.is_empty() || self.prefix.contains(['#', '+']) => {
                Err("mqtt.prefix must be a topic without wildcards".to_owned())
            }
            None => Ok(()),
        }
    }

    fn address(&self) -> Result<url::Url, String> {
        let url = url::Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "mqtt" | "mqtts") && url.has_host());
        url.ok_or_else(|| "mqtt.url is not an address such as \"mqtt://127.0.0.1:1883\"".to_owned())
    }

    fn host_and_port(&self) -> Result<(String, u16), Error> {
        let url = self.address()?;
        let port = url.port().unwrap_or(if url.scheme() == "mqtts" { 8883 } else { 1883 });
        Ok((url.host_str().unwrap_or_default().to_owned(), port))
    }

    fn credentials(&self) -> Result<Option<(String, String)>, Error> {
        let url = self.address()?;
        if url.username().is_empty() {
            return Ok(None);
        }
        let plain = |text: &str| {
            percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
        };
        let from_file =
            given(&self.password_file).map(|path| read_secret("mqtt.password_file", path));
        let password = from_file.transpose()?.or(url.password().map(plain));
        Ok(Some((plain(url.username()), password.unwrap_or_default())))
    }

    /// A certificate that cannot be used is passed over, as other programs do.
    fn transport(&self) -> Result<Transport, Error> {
        let (certificates, place) = match given(&self.ca_file) {
            Some(path) => {
                let pem = read_secret("mqtt.ca_file", path)?;
                (CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(), "mqtt.ca_file")
            }
            None if self.address()?.scheme() == "mqtts" => {
                (rustls_native_certs::load_native_certs().certs, "the system")
            }
            None => return Ok(Transport::Tcp),
        };
        let mut roots = rustls::RootCertStore::empty();
        if let (0, _) = roots.add_parsable_certificates(certificates) {
            return Err(format!("{place} has no root certificate that can be used").into());
        }
        #[expect(
            deprecated,
            reason = "the NATS client uses ring too, and one TLS provider is enough"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Transport::tls_with_config(config.into()))
    }

    pub(super) fn options_v5(&self) -> Result<v5::MqttOptions, Error> {
        let (host, port) = self.host_and_port()?;
        let mut options = v5::MqttOptions::new(&self.client_id, host, port);
        let mut network = options.network_options();
        network.set_tcp_nodelay(true);
        options
            .set_clean_start(false)
            .set_session_expiry_interval(Some(SESSION_SECONDS))
            .set_manual_acks(true)
            .set_receive_maximum(Some(IN_FLIGHT))
            .set_max_packet_size(Some(MAX_PACKET_BYTES))
            .set_network_options(network)
            .set_transport(self.transport()?);
        if let Some((user, password)) = self.credentials()? {
            options.set_credentials(user, password);
        }
        Ok(options)
    }

    pub(super) fn options_v3(&self) -> Result<MqttOptions, Error> {
        let (host, port) = self.host_and_port()?;
        let mut options = MqttOptions::new(&self.client_id, host, port);
        options
            .set_clean_session(false)
            .set_manual_acks(true)
            .set_max_packet_size(PROTOCOL_MAX_BYTES, PROTOCOL_MAX_BYTES)
            .set_transport(self.transport()?);
        if let Some((user, password)) = self.credentials()? {
            options.set_credentials(user, password);
        }
        Ok(options)
    }
}
