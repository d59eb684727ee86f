//! Webhooks that carry a signature instead of a token: an HMAC-SHA256 of the body, in hex.

use std::time::{SystemTime, UNIX_EPOCH};

use deja_model::Name;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use sha2::Sha256;

use crate::settings::{Signer, WebhookSettings, read_secret, tenant_or_default};
use crate::{Settings, SettingsError};

/// Where Grafana is to put the time that it signs too, if it is told to.
const GRAFANA_TIME: &str = "x-grafana-alerting-timestamp";
/// How far that time may be from ours.
const MAX_SKEW_SECONDS: u64 = 600;
const SLACK_TIME: &str = "x-slack-request-timestamp";

pub struct Webhook {
    signer: Signer,
    mac: Hmac<Sha256>,
    pub tenant: Name,
}

impl Webhook {
    pub(super) fn new(
        settings: &Settings,
        name: &str,
        webhook: &WebhookSettings,
    ) -> Result<Self, SettingsError> {
        settings.require_tenant(&format!("webhooks.{name}.tenant"), &webhook.tenant)?;
        let wrong =
            |problem: String| SettingsError(format!("webhooks.{name}.secret_file: {problem}"));
        let secret = read_secret(&webhook.secret_file).map_err(|error| wrong(error.0))?;
        let mac = Hmac::new_from_slice(secret.as_bytes()).ok().filter(|_| !secret.is_empty());
        Ok(Self {
            signer: webhook.signed_by,
            mac: mac.ok_or_else(|| wrong("it is empty".to_owned()))?,
            tenant: tenant_or_default(&webhook.tenant).into(),
        })
    }

    /// Whether it is sent the presses of buttons in Slack, and not input.
    pub fn is_slack(&self) -> bool {
        self.signer == Signer::Slack
    }

    /// The signature that a request claims.
    pub fn signature(&self, headers: &HeaderMap) -> Result<Vec<u8>, String> {
        let (header, prefix) = match self.signer {
            Signer::Github => ("x-hub-signature-256", "sha256="),
            Signer::Sentry => ("sentry-hook-signature", ""),
            Signer::Grafana => ("x-grafana-alerting-signature", ""),
            Signer::Slack => ("x-slack-signature", "v0="),
        };
        let signature = headers
            .get(header)
            .and_then(|value| hex::decode(value.as_bytes().strip_prefix(prefix.as_bytes())?).ok());
        signature.ok_or_else(|| format!("this webhook must be signed in the header {header}"))
    }

    pub fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), String> {
        let mut mac = self.mac.clone();
        let time = match self.signer {
            Signer::Grafana => headers.get(GRAFANA_TIME),
            Signer::Slack => {
                mac.update(b"v0:");
                Some(
                    headers
                        .get(SLACK_TIME)
                        .ok_or_else(|| format!("the header {SLACK_TIME} is missing"))?,
                )
            }
            Signer::Github | Signer::Sentry => None,
        };
        if let Some(time) = time {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            let signed = time.to_str().ok().and_then(|time| time.parse::<u64>().ok());
            if signed.is_none_or(|signed| signed.abs_diff(now) > MAX_SKEW_SECONDS) {
                return Err(format!("the signed time is more than {MAX_SKEW_SECONDS} s from now"));
            }
            mac.update(&[time.as_bytes(), b":"].concat());
        }
        mac.update(body);
        mac.verify_slice(&self.signature(headers)?).map_err(|_| {
            "the signature does not match; is the secret the same on both sides?".to_owned()
        })
    }
}
