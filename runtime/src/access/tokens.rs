//! The file of tokens. It holds only their hashes.

use std::collections::HashMap;

use deja_model::Name;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::{Caller, Right};
use crate::settings::{located, read_text, tenant_or_default};
use crate::{Settings, SettingsError};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<T> {
    #[serde(default = "Vec::new")]
    token: Vec<T>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Name,
    sha256: String,
    rights: Vec<Right>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    tenant: Name,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    agent: bool,
}

/// A token is 256 random bits, so a plain hash cannot be turned back, and looking one up by its hash
/// gives nothing away by its timing.
fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// A new token, and its entry for the file.
pub fn new_token(
    name: &str,
    rights: Vec<Right>,
    tenant: &str,
    agent: bool,
) -> anyhow::Result<(String, String)> {
    if agent && rights.iter().any(|right| matches!(right, Right::Review | Right::Admin)) {
        return Err(SettingsError(
            "an agent cannot review or administer; give its token ingest and read".to_owned(),
        )
        .into());
    }
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    let token = format!("deja_{}", hex::encode(bytes));
    let entry =
        Entry { name: name.into(), sha256: hash(&token), rights, tenant: tenant.into(), agent };
    Ok((token, toml::to_string(&File { token: vec![entry] })? + "\n"))
}

pub(super) struct Tokens(HashMap<String, Caller>);

impl Tokens {
    pub(super) fn read(settings: &Settings) -> Result<Self, SettingsError> {
        let path = &settings.access.tokens_file;
        let text = read_text(path)?;
        let file: File<Spanned<Entry>> = toml::from_str(&text).map_err(|error| {
            located(path, &text, error.span().unwrap_or_default().start, error.message())
        })?;
        let mut holders = HashMap::new();
        for entry in file.token {
            let wrong = |problem: &str| located(path, &text, entry.span().start, problem);
            let Entry { name, sha256, rights, tenant, agent } = entry.get_ref();
            settings.require_tenant("tenant", tenant).map_err(|error| wrong(&error.0))?;
            let caller = Caller {
                name: deja_model::clip(name, 64).into(),
                tenant: tenant_or_default(tenant).into(),
                rights: rights.clone(),
                is_agent: *agent,
                writes_drafts: false,
            };
            if hex::decode(sha256).map_or(true, |bytes| bytes.len() != 32) {
                return Err(wrong(
                    "sha256 must be the token's SHA-256 in hex; `deja token` writes it",
                ));
            } else if holders.insert(sha256.to_ascii_lowercase(), caller).is_some() {
                return Err(wrong("this token is in the file twice"));
            }
        }
        Ok(Self(holders))
    }

    pub(super) fn holder_of(&self, token: &str) -> Option<Caller> {
        self.0.get(&hash(token)).cloned()
    }
}
