//! The settings that say who may do what, and what is kept from whom.

use std::path::{Path, PathBuf};

use deja_bus::masking::Sensitive;
use deja_model::{Bytes, Name};
use deja_store::Keys;
use serde::{Deserialize, Serialize};

use super::layers::read_text;
use super::{Settings, SettingsError};

/// The tenant of whoever names none.
pub const DEFAULT_TENANT: &str = "default";
/// The variables that may hold the master key, and the one that it replaces.
pub(crate) const KEY_VARIABLES: [&str; 2] = ["DEJA_MASTER_KEY", "DEJA_PREVIOUS_MASTER_KEY"];
const MIN_KEY_BYTES: usize = 32;
/// Each has a store, a brain and threads of its own.
const MAX_TENANTS: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessSettings {
    pub tokens_file: PathBuf,
    pub(crate) allow_anonymous: bool,
    pub(crate) hosts: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebhookSettings {
    pub(crate) signed_by: Signer,
    pub(crate) secret_file: PathBuf,
    pub tenant: Name,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signer {
    #[default]
    Github,
    Sentry,
    Grafana,
    Slack,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncryptionSettings {
    key_file: PathBuf,
    previous_key_file: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaskingSettings {
    pub kinds: Vec<Sensitive>,
}

impl Default for MaskingSettings {
    fn default() -> Self {
        Self { kinds: vec![Sensitive::Secrets] }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSettings {
    max_items: usize,
    max_bytes: Bytes,
    pub per_second: u32,
    rules: PathBuf,
    agent: Name,
    extractor: Name,
    notify: Name,
}

impl Default for TenantSettings {
    fn default() -> Self {
        Self {
            max_items: 50_000,
            max_bytes: Bytes(128 << 20),
            per_second: 0,
            rules: PathBuf::new(),
            agent: Name::default(),
            extractor: Name::default(),
            notify: Name::default(),
        }
    }
}

/// An empty name in a setting means the default tenant.
pub fn tenant_or_default(name: &str) -> &str {
    if name.is_empty() { DEFAULT_TENANT } else { name }
}

/// The text of a file that holds one secret.
pub(crate) fn read_secret(path: &Path) -> Result<String, SettingsError> {
    read_text(path).map(|text| text.trim().to_owned())
}

impl Settings {
    #[doc(hidden)]
    pub fn tenant_names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(DEFAULT_TENANT).chain(self.tenants.keys().map(Name::as_str))
    }

    pub(crate) fn require_tenant(&self, key: &str, name: &str) -> Result<(), SettingsError> {
        match self.tenant_names().any(|known| known == tenant_or_default(name)) {
            true => Ok(()),
            false => {
                Err(SettingsError(format!("{key}: there is no [tenants.{name}] in the settings")))
            }
        }
    }

    #[doc(hidden)]
    pub fn tenant_dir(&self, name: &str) -> Result<PathBuf, SettingsError> {
        Ok(self.data_dir()?.join("tenants").join(name))
    }

    /// The settings that one tenant's runtime runs with. The default tenant has what the others leave.
    #[doc(hidden)]
    pub fn of_tenant(&self, name: &str) -> Result<Self, SettingsError> {
        self.require_tenant("the tenant", name)?;
        let mut own = Self { tenants: Default::default(), ..self.clone() };
        let Some(tenant) = self.tenants.get(name) else {
            for other in self.tenants.values() {
                own.memory.max_items = own.memory.max_items.saturating_sub(other.max_items);
                own.memory.max_bytes.0 = own.memory.max_bytes.0.saturating_sub(other.max_bytes.0);
            }
            return Ok(own);
        };
        (own.tenant, own.data_dir) = (name.into(), self.tenant_dir(name)?);
        (own.memory.max_items, own.memory.max_bytes, own.per_second) =
            (tenant.max_items, tenant.max_bytes, tenant.per_second);
        (own.act.rules, own.act.agent, own.act.notify) =
            (tenant.rules.clone(), tenant.agent.clone(), tenant.notify.clone());
        own.act.extractor = tenant.extractor.clone();
        own.schedules.clear();
        own.nats.stream = format!("{}_{name}", self.nats.stream);
        own.nats.prefix = format!("{}.{name}", self.nats.prefix);
        own.nats.subject.clear();
        Ok(own)
    }

    pub(super) fn check_tenants(&self) -> Result<(), SettingsError> {
        if self.tenants.is_empty() {
            return Ok(());
        } else if self.tenants.len() > MAX_TENANTS {
            return Err(SettingsError(format!("there may be {MAX_TENANTS} tenants")));
        }
        for (name, tenant) in &self.tenants {
            // It becomes a folder, and a part of a subject beside these.
            let is_plain =
                name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            if !is_plain
                || !(1..=32).contains(&name.len())
                || [DEFAULT_TENANT, "in", "out", "dead", "log", "cluster"].contains(&name.as_str())
            {
                return Err(SettingsError(format!(
                    "tenants.{name}: a name is up to 32 of a-z, 0-9 and -, and not default, in, out, dead, log or cluster"
                )));
            }
            for (key, value, section, is_known) in [
                ("notify", &tenant.notify, "actions", self.actions.contains_key(&tenant.notify)),
                ("agent", &tenant.agent, "agents", self.agents.contains_key(&tenant.agent)),
            ] {
                if !value.is_empty() && !is_known {
                    return Err(SettingsError(format!(
                        "tenants.{name}.{key}: there is no [{section}.{value}] in the settings"
                    )));
                }
            }
        }
        self.tenant_names().try_for_each(|name| {
            let whose = if name == DEFAULT_TENANT {
                "after the tenants' shares".to_owned()
            } else {
                format!("tenants.{name}")
            };
            self.of_tenant(name)?
                .memory
                .check()
                .map_err(|problem| SettingsError(format!("{whose}: {problem}")))
        })
    }

    /// What opens this tenant's store.
    #[doc(hidden)]
    pub fn keys(&self) -> Result<Keys, SettingsError> {
        let read = |path: &Path, variable: &str| {
            let (origin, key) = match path.as_os_str().is_empty() {
                true => (
                    variable.to_owned(),
                    std::env::var(variable).ok().map(|key| key.trim().to_owned()),
                ),
                false => (path.display().to_string(), Some(read_secret(path)?)),
            };
            match key {
                Some(key) if key.len() < MIN_KEY_BYTES => Err(SettingsError(format!(
                    "the master key in {origin} must have at least {MIN_KEY_BYTES} characters; `openssl rand -base64 32` makes one"
                ))),
                key => Ok(key),
            }
        };
        let current = read(&self.encryption.key_file, KEY_VARIABLES[0])?;
        let previous = read(&self.encryption.previous_key_file, KEY_VARIABLES[1])?;
        Ok(Keys::derive(tenant_or_default(&self.tenant), current.as_deref(), previous.as_deref()))
    }
}
