//! HTTP and NATS on the way out. Each delivery carries its idempotency key.

use std::time::{Duration, SystemTime};

use deja_brain::{ActionSettings, Failure};
use deja_bus::source::nats::NatsSettings;
use deja_model::{Timestamp, clip};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{StatusCode, redirect};
use tokio::sync::OnceCell;

const MAX_REPLY_BYTES: usize = 256 << 10;

/// Connections are made when they are first needed.
pub(super) struct Transport {
    http: OnceCell<reqwest::Client>,
    nats_settings: NatsSettings,
    nats: OnceCell<async_nats::Client>,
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

/// A webhook's URL is often its secret, so it stays out of messages.
fn unreachable(error: reqwest::Error) -> Failure {
    passing(anyhow::Error::from(error.without_url()).root_cause())
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let at_date = || Some(value.parse::<Timestamp>().ok()?.since(SystemTime::now().into()));
    value.trim().parse().ok().map(Duration::from_secs).or_else(at_date)
}

impl Transport {
    pub(super) fn new(nats: &NatsSettings) -> Self {
        Self { http: OnceCell::new(), nats_settings: nats.clone(), nats: OnceCell::new() }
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
            crate::setup::http_client().redirect(redirect::Policy::none()).build()
        });
        let request = client
            .await
            .map_err(passing)?
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header("idempotency-key", key);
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
            format!("it answered {status}: {}", clip(String::from_utf8_lossy(&reply).trim(), 300))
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

    async fn nats(
        &self,
        key: &str,
    ) -> Result<(&async_nats::Client, async_nats::HeaderMap), Failure> {
        let options = async_nats::ConnectOptions::new().request_timeout(None);
        let client = self
            .nats
            .get_or_try_init(|| deja_bus::source::nats::connect(&self.nats_settings, options));
        let mut headers = async_nats::HeaderMap::new();
        headers.insert("Nats-Msg-Id", key);
        Ok((client.await.map_err(passing)?, headers))
    }

    /// Ends once the server has the message.
    pub(super) async fn publish(
        &self,
        subject: &str,
        key: &str,
        body: Vec<u8>,
    ) -> Result<(), Failure> {
        let (client, headers) = self.nats(key).await?;
        client
            .publish_with_headers(subject.to_owned(), headers, body.into())
            .await
            .map_err(passing)?;
        // A flush only empties the buffer. The server handles a connection in order, so its refusal
        // of a request that nobody serves shows that it has had what came before.
        match client.request(client.new_inbox(), Default::default()).await {
            Err(error) if error.kind() != async_nats::RequestErrorKind::NoResponders => {
                Err(passing(error))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn request(
        &self,
        subject: &str,
        key: &str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let (client, headers) = self.nats(key).await?;
        Ok(client
            .request_with_headers(subject.to_owned(), headers, body.into())
            .await
            .map_err(passing)?
            .payload
            .into())
    }
}
