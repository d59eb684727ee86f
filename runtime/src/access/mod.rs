//! Who is asking, and whether they may.

mod audit;
mod origin;
mod tokens;
mod webhooks;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use deja_brain::ActSettings;
use deja_model::{Input, Intent, Name};
use http::{HeaderMap, header};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

pub use audit::{Audit, AuditEntry};
pub use tokens::new_token;
pub(crate) use webhooks::Webhook;

use crate::settings::tenant_or_default;
use crate::{Settings, SettingsError};
use origin::Hosts;
use tokens::Tokens;

/// The header by which a caller who needs no token names a tenant.
pub const TENANT_HEADER: &str = "deja-tenant";

/// The header by which a caller says that it is an agent, and if it has no token, which.
pub const AGENT_HEADER: &str = "deja-agent";

/// The header by which an agent asks that what it writes be drafts, even where it is trusted.
pub const DRAFTS_HEADER: &str = "deja-drafts";

/// What a token allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Send events, facts and feedback
    Ingest,
    /// Recall, and see what is held
    Read,
    /// Approve, pin, mute and edit
    Review,
    /// Everything, with forgetting, backups and the audit log
    Admin,
}

/// Someone who has been let in.
#[derive(Debug, Clone)]
pub struct Caller {
    pub name: Name,
    pub tenant: Name,
    pub rights: Vec<Right>,
    /// An agent may send and read, whatever its token says.
    pub is_agent: bool,
    writes_drafts: bool,
}

impl Caller {
    pub fn may(&self, right: Right) -> bool {
        let is_for_people = matches!(right, Right::Review | Right::Admin);
        !(self.is_agent && is_for_people)
            && (self.rights.contains(&right) || self.rights.contains(&Right::Admin))
    }

    /// Puts its name on an input: as the author of a draft, and as the one who may take it back.
    pub fn sign(&self, input: &mut Input) {
        if self.writes_drafts {
            input.author = Some(self.name.clone());
        }
        if self.is_agent || matches!(input.intent, Intent::Feedback(_)) {
            input.sender = Some(self.name.clone());
        }
    }
}

/// Why a request is not let in.
#[derive(Debug)]
pub enum Denial {
    /// It has no token, or an unknown one.
    Stranger(&'static str),
    Forbidden(String),
}

/// The checks on each request.
#[derive(Default)]
pub struct Gate {
    /// Missing when no token is needed.
    tokens: Option<RwLock<Tokens>>,
    hosts: Hosts,
    act: ActSettings,
    /// Whose a caller with no token is, unless it says.
    tenant: Name,
    pub webhooks: BTreeMap<Name, Arc<Webhook>>,
}

impl Gate {
    /// One that lets everyone in, for requests that never left the process.
    pub fn open(settings: &Settings) -> Self {
        Self { act: settings.act.clone(), tenant: settings.tenant.clone(), ..Self::default() }
    }

    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let address = settings.http.address()?;
        let has_tokens = !settings.access.tokens_file.as_os_str().is_empty();
        if !address.ip().is_loopback() && !has_tokens && !settings.access.allow_anonymous {
            return Err(SettingsError(format!(
                "listening on {address} would let anyone in; make a token with `deja token` and set access.tokens_file, or set access.allow_anonymous=true"
            )));
        }
        let webhooks = settings.webhooks.iter().map(|(name, webhook)| {
            Ok((name.clone(), Arc::new(Webhook::new(settings, name, webhook)?)))
        });
        Ok(Self {
            tokens: has_tokens.then(|| Tokens::read(settings).map(RwLock::new)).transpose()?,
            act: settings.act.clone(),
            tenant: settings.tenant.clone(),
            hosts: Hosts::new(settings, address.ip().is_loopback()),
            webhooks: webhooks.collect::<Result<_, SettingsError>>()?,
        })
    }

    /// Reads the tokens again. A bad file leaves the old ones in force.
    pub fn reload(&self, settings: &Settings) -> Result<(), SettingsError> {
        if let Some(tokens) = &self.tokens {
            *tokens.write() = Tokens::read(settings)?;
        }
        Ok(())
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<Caller, Denial> {
        self.hosts.check(headers).map_err(Denial::Forbidden)?;
        let mut caller = self.identify(headers)?;
        caller.is_agent |= headers.contains_key(AGENT_HEADER);
        caller.writes_drafts = caller.is_agent
            && (self.act.author(&caller.name).is_some() || headers.contains_key(DRAFTS_HEADER));
        Ok(caller)
    }

    fn identify(&self, headers: &HeaderMap) -> Result<Caller, Denial> {
        let named =
            headers.get(TENANT_HEADER).map(|tenant| String::from_utf8_lossy(tenant.as_bytes()));
        let Some(tokens) = &self.tokens else {
            let name = headers
                .get(AGENT_HEADER)
                .and_then(|name| name.to_str().ok())
                .map_or("anonymous", |name| deja_model::clip(name, 64));
            return Ok(Caller {
                name: name.into(),
                is_agent: false,
                writes_drafts: false,
                tenant: tenant_or_default(named.as_deref().unwrap_or(&self.tenant)).into(),
                rights: vec![Right::Admin],
            });
        };
        let token = token_in(headers).ok_or(Denial::Stranger("this needs a token, as `Authorization: Bearer TOKEN`; commands read it from DEJA_TOKEN"))?;
        let caller = tokens.read().holder_of(&token);
        match caller.ok_or(Denial::Stranger("this token is not known"))? {
            caller if named.is_some_and(|named| named != caller.tenant.as_str()) => {
                Err(Denial::Forbidden("this token is another tenant's".to_owned()))
            }
            caller => Ok(caller),
        }
    }
}

/// A bearer token or, as a browser asks for it, a password with any name.
fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().to_owned()),
        "basic" => Some(
            String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?)
                .ok()?
                .split_once(':')?
                .1
                .to_owned(),
        ),
        _ => None,
    }
}
