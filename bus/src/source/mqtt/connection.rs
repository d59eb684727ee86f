//! The `[mqtt]` settings, and connecting with them.

use std::path::PathBuf;

use deja_model::Name;
use rumqttc::Transport;
use rumqttc::v5::MqttOptions;
use serde::{Deserialize, Serialize};

use super::IN_FLIGHT;
use crate::source::{Error, given, read_secret};

/// The broker keeps a larger message from deja.
const MAX_PACKET_BYTES: u32 = 2 << 20;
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

    pub(super) fn options(&self) -> Result<MqttOptions, Error> {
        let url = self.address()?;
        let is_secure = url.scheme() == "mqtts";
        let port = url.port().unwrap_or(if is_secure { 8883 } else { 1883 });
        let mut options =
            MqttOptions::new(&self.client_id, url.host_str().unwrap_or_default(), port);
        options
            .set_clean_start(false)
            .set_session_expiry_interval(Some(SESSION_SECONDS))
            .set_manual_acks(true);
        options.set_receive_maximum(Some(IN_FLIGHT)).set_max_packet_size(Some(MAX_PACKET_BYTES));
        let mut network = options.network_options();
        network.set_tcp_nodelay(true);
        options.set_network_options(network);
        if !url.username().is_empty() {
            let plain = |text: &str| {
                percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
            };
            let from_file = given(&self.password_file)
                .map(|path| read_secret("mqtt.password_file", path))
                .transpose()?;
            options.set_credentials(
                plain(url.username()),
                from_file.or(url.password().map(plain)).unwrap_or_default(),
            );
        }
        match given(&self.ca_file) {
            Some(path) => {
                _ = options.set_transport(Transport::tls(
                    read_secret("mqtt.ca_file", path)?.into(),
                    None,
                    None,
                ))
            }
            None if is_secure => _ = options.set_transport(Transport::tls_with_default_config()),
            None => {}
        }
        Ok(options)
    }
}
