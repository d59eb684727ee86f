//! Every setting. `config/deja.toml` documents them, and a test holds the two together.

mod cluster;
mod layers;
mod safety;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use deja_brain::{
    ActSettings, ActionSettings, AgentSettings, BrainSettings, Definitions, Rules, ScheduleSettings,
};
use deja_bus::format::{Formats, Mappings};
use deja_bus::source::follow::FileSettings;
use deja_bus::source::kafka::KafkaSettings;
use deja_bus::source::mqtt::MqttSettings;
use deja_bus::source::nats::NatsSettings;
use deja_bus::source::syslog::SyslogSettings;
pub use deja_embed::EmbedderSettings;
use deja_embed::or_usual_folder;
use deja_memory::MemorySettings;
pub use deja_model::SettingsError;
use deja_model::{DateOrder, Name, Period};
use serde::{Deserialize, Serialize};

pub(crate) use layers::located;
pub use layers::read_text;
use safety::{AccessSettings, EncryptionSettings, MaskingSettings, TenantSettings};
pub use safety::{DEFAULT_TENANT, tenant_or_default};
pub(crate) use safety::{KEY_VARIABLES, Signer, WebhookSettings, read_secret};

use cluster::ClusterSettings;

/// All settings. The keys are those of `config/deja.toml`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Empty for the platform's usual folder.
    #[doc(hidden)]
    pub data_dir: PathBuf,
    /// Whose settings these are; empty for the default tenant's.
    #[serde(skip)]
    #[doc(hidden)]
    pub tenant: Name,
    /// The most inputs a second; 0 for no limit.
    #[doc(hidden)]
    pub per_second: u32,
    #[doc(hidden)]
    pub date_order: DateOrder,
    #[doc(hidden)]
    pub memory: MemorySettings,
    #[doc(hidden)]
    pub brain: BrainSettings,
    #[doc(hidden)]
    pub act: ActSettings,
    #[doc(hidden)]
    pub actions: BTreeMap<Name, ActionSettings>,
    #[doc(hidden)]
    pub agents: BTreeMap<Name, AgentSettings>,
    #[doc(hidden)]
    pub schedules: BTreeMap<Name, ScheduleSettings>,
    #[doc(hidden)]
    pub embedder: EmbedderSettings,
    #[doc(hidden)]
    pub http: HttpSettings,
    #[doc(hidden)]
    pub nats: NatsSettings,
    #[doc(hidden)]
    pub mqtt: MqttSettings,
    #[doc(hidden)]
    pub kafka: KafkaSettings,
    #[doc(hidden)]
    pub syslog: SyslogSettings,
    #[doc(hidden)]
    pub files: FileSettings,
    #[doc(hidden)]
    pub mappings: Mappings,
    #[doc(hidden)]
    pub cluster: ClusterSettings,
    #[doc(hidden)]
    pub access: AccessSettings,
    #[doc(hidden)]
    pub webhooks: BTreeMap<Name, WebhookSettings>,
    #[doc(hidden)]
    pub tenants: BTreeMap<Name, TenantSettings>,
    #[doc(hidden)]
    pub encryption: EncryptionSettings,
    #[doc(hidden)]
    pub masking: MaskingSettings,
    #[doc(hidden)]
    pub health: HealthSettings,
    #[doc(hidden)]
    pub log: LogSettings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    pub listen: String,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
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
    pub fn has_tls(&self) -> bool {
        !self.cert_file.as_os_str().is_empty() || !self.key_file.as_os_str().is_empty()
    }

    pub fn scheme(&self) -> &'static str {
        if self.has_tls() { "https" } else { "http" }
    }

    /// How a program on this machine reaches a daemon that listens on `address`.
    pub fn local_url(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        format!("{}://{address}", self.scheme())
    }

    pub fn address(&self) -> Result<SocketAddr, SettingsError> {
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
pub struct HealthSettings {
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
pub struct LogSettings {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Settings {
    #[doc(hidden)]
    pub fn data_dir(&self) -> Result<PathBuf, SettingsError> {
        or_usual_folder(&self.data_dir, "data_dir", directories::BaseDirs::data_local_dir)
    }

    /// Refuses a source that names a tenant that there is not.
    #[doc(hidden)]
    pub fn check_sources_tenants(&self) -> Result<(), SettingsError> {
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

    #[doc(hidden)]
    pub fn formats(&self) -> Formats {
        Formats { mappings: self.mappings.clone(), date_order: self.date_order }
    }

    pub(crate) fn definitions(&self) -> Definitions {
        let Self { act, actions, agents, schedules, .. } = self.clone();
        Definitions { act, actions, agents, schedules }
    }

    /// Reads `act.rules`.
    #[doc(hidden)]
    pub fn rules(&self) -> Result<Rules, SettingsError> {
        let path = &self.act.rules;
        if path.as_os_str().is_empty() {
            return Ok(Rules::default());
        }
        let text = layers::read_text(path)?;
        Rules::parse(&text, &self.definitions())
            .map_err(|error| layers::located(path, &text, error.span.start, &error.message))
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), SettingsError> {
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
