//! Every setting. `config/deja.toml` documents them, and a test holds the two together.

mod layers;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use deja_brain::{
    ActSettings, ActionSettings, AgentSettings, BrainSettings, Repertoire, Rules, ScheduleSettings,
};
use deja_bus::source::nats::NatsSettings;
use deja_memory::MemorySettings;
use deja_model::{Name, Period};
use serde::{Deserialize, Serialize};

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
    pub(crate) memory: MemorySettings,
    pub(crate) brain: BrainSettings,
    pub(crate) act: ActSettings,
    pub(crate) actions: BTreeMap<Name, ActionSettings>,
    pub(crate) agents: BTreeMap<Name, AgentSettings>,
    pub(crate) schedules: BTreeMap<Name, ScheduleSettings>,
    pub(crate) embedder: EmbedderSettings,
    pub(crate) http: HttpSettings,
    pub(crate) nats: NatsSettings,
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
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { listen: "127.0.0.1:7341".to_owned() }
    }
}

impl HttpSettings {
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
        self.nats.check().map_err(SettingsError)?;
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
