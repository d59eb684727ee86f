use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde_json::Value;

use super::eventually;

/// What a [`Receiver`] does with a request.
pub(crate) enum Reply {
    Json(Value),
    Text(&'static str),
    /// 429, with this `Retry-After`.
    Busy(&'static str),
    Status(u16),
    /// 400, with this body.
    Refusal(&'static str),
    Never,
}

/// An HTTP server that stands for a webhook, an agent or a model, and keeps what it is sent.
pub(crate) struct Receiver {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Receiver {
    /// `reply` is given each body, and how many came before it.
    pub(crate) async fn start(
        reply: impl Fn(&Value, usize) -> Reply + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&receiver.requests);
        let handle = move |headers: HeaderMap, body: String| async move {
            let body: Value = serde_json::from_str(&body).unwrap_or(Value::String(body));
            let reply = {
                let mut requests = requests.lock().unwrap();
                requests.push((headers, body.clone()));
                reply(&body, requests.len() - 1)
            };
            match reply {
                Reply::Json(json) => json.to_string().into_response(),
                Reply::Text(text) => text.into_response(),
                Reply::Busy(wait) => {
                    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)]).into_response()
                }
                Reply::Status(status) => StatusCode::from_u16(status).unwrap().into_response(),
                Reply::Refusal(text) => (StatusCode::BAD_REQUEST, text).into_response(),
                Reply::Never => std::future::pending().await,
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        receiver
    }

    pub(crate) async fn accepting() -> Self {
        Self::start(|_, _| Reply::Text("")).await
    }

    /// The bodies so far, once there are at least `count`.
    pub(crate) async fn bodies(&self, count: usize) -> Vec<Value> {
        let bodies = async || {
            Some(
                self.requests
                    .lock()
                    .unwrap()
                    .iter()
                    .map(|(_, body)| body.clone())
                    .collect::<Vec<_>>(),
            )
            .filter(|all| all.len() >= count)
        };
        eventually(&format!("{count} requests have come"), bodies).await
    }

    /// The value of a header in each request so far.
    pub(crate) fn header(&self, name: &str) -> Vec<String> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|(headers, _)| headers[name].to_str().unwrap().to_owned())
            .collect()
    }
}
