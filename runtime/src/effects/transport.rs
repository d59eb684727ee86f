//! HTTP and NATS on the way out. Each delivery carries its idempotency key.

use std::time::{Duration, SystemTime};

use async_nats::{ConnectOptions, Event, RequestErrorKind, ServerError};
use deja_brain::{ActionSettings, Failure};
use deja_bus::source::nats::{NatsSettings, connect};
use deja_model::{Timestamp, clip};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{StatusCode, redirect};
use tokio::sync::{OnceCell, mpsc};

use super::dialect::Dialects;

const MAX_REPLY_BYTES: usize = 256 << 10;
/// More than one publish and one request can cause.
const MAX_SERVER_ERRORS: usize = 8;

/// Connections are made when they are first needed.
pub(super) struct Transport {
    http: OnceCell<reqwest::Client>,
    nats_settings: NatsSettings,
    nats: OnceCell<async_nats::Client>,
    pub(super) dialects: Dialects,
}

pub(super) fn headers(action: &ActionSettings) -> Result<HeaderMap, String> {
    let header = |(name, value): (&String, &String)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        header
            .ok_or_else(|| format!("the header {name:?} has a character that HTTP does not allow"))
    };
    action.headers.iter().map(header).collect()
}

fn passing(error: impl std::fmt::Display) -> Failure {
    Failure::Passing(error.to_string(), None)
}

/// A webhook's path is often its secret, so only its host and port go into messages.
pub(super) fn address_of(url: &str) -> String {
    reqwest::Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

fn keyed(key: &str) -> async_nats::HeaderMap {
    let mut headers = async_nats::HeaderMap::new();
    headers.insert("Nats-Msg-Id", key);
    headers
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let at_date = || Some(value.parse::<Timestamp>().ok()?.since(SystemTime::now().into()));
    value.trim().parse().ok().map(Duration::from_secs).or_else(at_date)
}

impl Transport {
    pub(super) fn new(nats: &NatsSettings) -> Self {
        Self {
            http: OnceCell::new(),
            nats_settings: nats.clone(),
            nats: OnceCell::new(),
            dialects: Dialects::default(),
        }
    }

    /// The body of a successful answer.
    pub(super) async fn post(
        &self,
        url: &str,
        key: &str,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let client = self.http.get_or_try_init(async || {
            deja_embed::setup::http_client().redirect(redirect::Policy::none()).build()
        });
        let request = client
            .await
            .map_err(passing)?
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header("idempotency-key", key);
        let address = address_of(url);
        let unreachable = |error: reqwest::Error| {
            let error = anyhow::Error::from(error.without_url());
            passing(format!("{address} cannot be reached: {}", error.root_cause()))
        };
        let mut response = request.headers(headers).body(body).send().await.map_err(unreachable)?;
        let (status, mut reply) = (response.status(), Vec::new());
        let wait =
            response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        while let Some(chunk) =
            response.chunk().await.map_err(unreachable)?.filter(|_| reply.len() < MAX_REPLY_BYTES)
        {
            reply.extend_from_slice(&chunk);
        }
        let problem = || {
            format!(
                "{address} answered {status}: {}",
                clip(String::from_utf8_lossy(&reply).trim(), 300)
            )
        };
        match status {
            _ if status.is_success() => Ok(reply),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                Err(Failure::Passing(problem(), wait))
            }
            _ if status.is_server_error() => Err(Failure::Passing(problem(), wait)),
            _ => Err(Failure::Final(problem())),
        }
    }

    /// Ends once the server has taken the message.
    ///
    /// A server reports a denial apart from the message, so each has a connection to itself.
    pub(super) async fn publish(
        &self,
        subject: &str,
        key: &str,
        body: Vec<u8>,
    ) -> Result<(), Failure> {
        let (report, mut errors) = mpsc::channel(MAX_SERVER_ERRORS);
        let options = ConnectOptions::new().event_callback(move |event| {
            if let Event::ServerError(ServerError::Other(error)) = event {
                drop(report.try_send(error));
            }
            async {}
        });
        let client = connect(&self.nats_settings, options).await.map_err(passing)?;
        client
            .publish_with_headers(subject.to_owned(), keyed(key), body.into())
            .await
            .map_err(passing)?;
        // A flush only empties the buffer. The server handles a connection in order, so any answer to
        // a request that nobody serves, a denial too, comes after its verdict on the message.
        let inbox = client.new_inbox();
        let first_error = tokio::select! {
            Some(error) = errors.recv() => Some(error),
            answer = client.request(inbox.clone(), Default::default()) => match answer {
                Err(error) if error.kind() != RequestErrorKind::NoResponders => return Err(passing(error)),
                _ => {
                    // Errors are handed on by another task, which ends with the connection.
                    client.drain().await.map_err(passing)?;
                    drop(client);
                    errors.recv().await
                }
            },
        };
        let prefix = inbox.split('.').next().unwrap_or_default().to_lowercase();
        match first_error.filter(|error| !error.to_lowercase().contains(&format!("\"{prefix}."))) {
            Some(error) => Err(Failure::Final(format!("the server refused it: {error}"))),
            None => Ok(()),
        }
    }

    pub(super) async fn request(
        &self,
        subject: &str,
        key: &str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let options = ConnectOptions::new().request_timeout(None);
        let client = self.nats.get_or_try_init(|| connect(&self.nats_settings, options));
        let client = client.await.map_err(passing)?;
        Ok(client
            .request_with_headers(subject.to_owned(), keyed(key), body.into())
            .await
            .map_err(passing)?
            .payload
            .into())
    }
}
