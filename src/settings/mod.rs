//! Every setting. `config/deja.toml` documents them, and a test holds the two together.

mod layers;
mod safety;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use deja_brain::{
    ActSettings, ActionSettings, AgentSettings, BrainSettings, Repertoire, Rules, ScheduleSettings,
};
use deja_bus::format::{Formats, Mappings};
use deja_bus::source::follow::FileSettings;
use deja_bus::source::kafka::KafkaSettings;
use deja_bus::source::mqtt::MqttSettings;
use deja_bus::source::nats::NatsSettings;
use deja_bus::source::syslog::SyslogSettings;
use deja_memory::MemorySettings;
use deja_model::{DateOrder, Name, Period};
use serde::{Deserialize, Serialize};

pub(crate) use layers::{located, read_text};
use safety::{AccessSettings, EncryptionSettings, MaskingSettings, TenantSettings};
pub(crate) use safety::{
    DEFAULT_TENANT, KEY_VARIABLES, Signer, WebhookSettings, read_secret, tenant_or_default,
};

use crate::cluster::ClusterSettings;

/// A setting that is unknown, unreadable or out of range.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(crate) String);

/// All settings. The keys are those of `config/deja.toml`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Empty for the platform's usual folder.
    pub(crate) data_dir: PathBuf,
    /// Whose settings these are; empty for the default tenant's.
    #[serde(skip)]
    pub(crate) tenant: Name,
    /// The most inputs a second; 0 for no limit.
    pub(crate) per_second: u32,
    pub(crate) date_order: DateOrder,
    pub(crate) memory: MemorySettings,
    pub(crate) brain: BrainSettings,
    pub(crate) act: ActSettings,
    pub(crate) actions: BTreeMap<Name, ActionSettings>,
    pub(crate) agents: BTreeMap<Name, AgentSettings>,
    pub(crate) schedules: BTreeMap<Name, ScheduleSettings>,
    pub(crate) embedder: EmbedderSettings,
    pub(crate) http: HttpSettings,
    pub(crate) nats: NatsSettings,
    pub(crate) mqtt: MqttSettings,
    pub(crate) kafka: KafkaSettings,
    pub(crate) syslog: SyslogSettings,
    pub(crate) files: FileSettings,
    pub(crate) mappings: Mappings,
    pub(crate) cluster: ClusterSettings,
    pub(crate) access: AccessSettings,
    pub(crate) webhooks: BTreeMap<Name, WebhookSettings>,
    pub(crate) tenants: BTreeMap<Name, TenantSettings>,
    pub(crate) encryption: EncryptionSettings,
    pub(crate) masking: MaskingSettings,
    pub(crate) health: HealthSettings,
    pub(crate) log: LogSettings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EmbedderSettings {
    pub(crate) model: String,
    pub(crate) threads: usize,
    pub(crate) runtime: PathBuf,
    pub(crate) download_dir: PathBuf,
    pub(crate) offline: bool,
    pub(crate) cache: PathBuf,
}

impl Default for EmbedderSettings {
    fn default() -> Self {
        Self {
            model: crate::setup::DEFAULT_MODEL.to_owned(),
            threads: 0,
            runtime: PathBuf::new(),
            download_dir: PathBuf::new(),
            offline: false,
            cache: PathBuf::new(),
        }
    }
}

impl EmbedderSettings {
    pub(crate) fn threads(&self) -> usize {
        /// Each thread holds a copy of the model, so more are had only by asking.
        const MOST_BY_DEFAULT: usize = 4;
        match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from).min(MOST_BY_DEFAULT),
            threads => threads,
        }
    }

    pub(crate) fn download_dir(&self) -> Result<PathBuf, SettingsError> {
        or_usual(&self.download_dir, "embedder.download_dir", directories::BaseDirs::cache_dir)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HttpSettings {
    pub(crate) listen: String,
    pub(crate) cert_file: PathBuf,
    pub(crate) key_file: PathBuf,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7341".to_owned(),
            cert_file: PathBuf::new(),
            key_file: PathBuf::new(),
        }
    }
}

impl HttpSettings {
    pub(crate) fn has_tls(&self) -> bool {
        !self.cert_file.as_os_str().is_empty() || !self.key_file.as_os_str().is_empty()
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.has_tls() { "https" } else { "http" }
    }

    /// How a program on this machine reaches a daemon that listens on `address`.
    pub(crate) fn local_url(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        format!("{}://{address}", self.scheme())
    }

    pub(crate) fn address(&self) -> Result<SocketAddr, SettingsError> {
        let found = std::net::ToSocketAddrs::to_socket_addrs(&self.listen)
            .ok()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        found.ok_or_else(|| {
            SettingsError(format!(
                "http.listen: {:?} is not an address such as \"127.0.0.1:7341\"",
                self.listen
            ))
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HealthSettings {
    pub(crate) stall_after: Period,
    pub(crate) max_checkpoint_time: Period,
    pub(crate) max_index_lag: usize,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            stall_after: Period::seconds(60),
            max_checkpoint_time: Period::minutes(5),
            max_index_lag: 250_000,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogSettings {
    pub(crate) format: LogFormat,
    pub(crate) level: LogLevel,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Settings {
    pub(crate) fn data_dir(&self) -> Result<PathBuf, SettingsError> {
        or_usual(&self.data_dir, "data_dir", directories::BaseDirs::data_local_dir)
    }

    /// Refuses a source that names a tenant that there is not.
    pub(crate) fn check_sources_tenants(&self) -> Result<(), SettingsError> {
        let named = [
            ("mqtt", &self.mqtt.tenant),
            ("kafka", &self.kafka.tenant),
            ("syslog", &self.syslog.tenant),
            ("files", &self.files.tenant),
        ];
        named.into_iter().try_for_each(|(source, tenant)| {
            self.require_tenant(&format!("{source}.tenant"), tenant)
        })
    }

    pub(crate) fn formats(&self) -> Formats {
        Formats { mappings: self.mappings.clone(), date_order: self.date_order }
    }

    pub(crate) fn repertoire(&self) -> Repertoire {
        let Self { act, actions, agents, schedules, .. } = self.clone();
        Repertoire { act, actions, agents, schedules }
    }

    /// Reads `act.rules`.
    pub(crate) fn rules(&self) -> Result<Rules, SettingsError> {
        let path = &self.act.rules;
        if path.as_os_str().is_empty() {
            return Ok(Rules::default());
        }
        let text = layers::read_text(path)?;
        Rules::parse(&text, &self.repertoire())
            .map_err(|error| layers::located(path, &text, error.span.start, &error.message))
    }

    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        self.memory.check().and_then(|()| self.brain.check()).map_err(SettingsError)?;
        if self.embedder.threads > 256 {
            return Err(SettingsError("embedder.threads must be at most 256".to_owned()));
        }
        let sources = [
            self.nats.check(),
            self.mqtt.check(),
            self.kafka.check(),
            self.syslog.check(),
            self.files.check(),
        ];
        sources.into_iter().try_for_each(|checked| checked.map_err(SettingsError))?;
        for (name, mapping) in self.mappings.iter() {
            mapping
                .check()
                .map_err(|problem| SettingsError(format!("mappings.{name} {problem}")))?;
        }
        self.cluster.check(self).map_err(SettingsError)?;
        self.check_tenants()?;
        self.http.address().map(drop)
    }
}

fn or_usual(
    path: &std::path::Path,
    key: &str,
    usual: fn(&directories::BaseDirs) -> &std::path::Path,
) -> Result<PathBuf, SettingsError> {
    if !path.as_os_str().is_empty() {
        return Ok(path.to_owned());
    }
    let found = directories::BaseDirs::new().map(|folders| usual(&folders).join("deja"));
    found
        .ok_or_else(|| SettingsError(format!("this user has no home folder, so {key} must be set")))
}
