//! Errors as RFC 9457 problem documents.

use axum::body::to_bytes;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::openapi::ProblemDocument;
use crate::ServiceError;
use deja_service::access::Denial;

const CONTENT_TYPE: &str = "application/problem+json";

/// One item of a batch that was not taken in.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Refusal {
    pub(super) index: usize,
    pub(super) detail: String,
}

/// What a problem says, kept with its response for a route that answers in another form.
#[derive(Clone)]
pub(super) struct Detail(pub(super) String);

#[derive(Debug)]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) detail: String,
    pub(super) refused: Vec<Refusal>,
    pub(super) retry_seconds: u64,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), refused: Vec::new(), retry_seconds: 1 }
    }

    /// An input that is broken or past a limit.
    pub(super) fn bad_input(detail: String) -> Self {
        let is_too_large = deja_model::limits::is_about_size(&detail);
        Self::new(
            if is_too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST },
            detail,
        )
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        let status = match error {
            ServiceError::NotFound(_) => StatusCode::NOT_FOUND,
            ServiceError::Refused(_) => StatusCode::CONFLICT,
            // Not 429, which Alertmanager and others take as final. Every sender tries again after 503.
            ServiceError::Overloaded | ServiceError::OverRate(_) => {
                metrics::counter!("deja_overloads_total").increment(1);
                StatusCode::SERVICE_UNAVAILABLE
            }
            ServiceError::Pending => StatusCode::ACCEPTED,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let retry_seconds =
            if let ServiceError::OverRate(wait) = error { wait.as_secs() + 1 } else { 1 };
        Self { retry_seconds, ..Self::new(status, error.to_string()) }
    }
}

impl From<Denial> for Problem {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Stranger(detail) => Self::new(StatusCode::UNAUTHORIZED, detail),
            Denial::Forbidden(detail) => Self::new(StatusCode::FORBIDDEN, detail),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail, refused, retry_seconds } = self;
        let document = ProblemDocument {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.clone(),
            refused,
        };
        let mut response = (
            status,
            [(header::CONTENT_TYPE, CONTENT_TYPE)],
            serde_json::to_string(&document).unwrap_or_default(),
        )
            .into_response();
        response.extensions_mut().insert(Detail(detail));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, retry_seconds.into());
        } else if status == StatusCode::UNAUTHORIZED {
            // This has a browser ask for the token, as a password.
            response.headers_mut().insert(
                header::WWW_AUTHENTICATE,
                HeaderValue::from_static(
                    "Basic realm=\"deja: any name, and a token as the password\"",
                ),
            );
        }
        response
    }
}

/// Turns the router's and the extractors' own plain-text errors into problem documents too.
pub(super) async fn ensure(mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let is_problem =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|value| value == CONTENT_TYPE);
    if is_problem || response.status().as_u16() < 400 {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = to_bytes(body, 4096).await.unwrap_or_default();
    let detail = match parts.status {
        StatusCode::NOT_FOUND => "there is no such route; input goes to POST /v1/events, the inspector is at /, and /openapi.json lists the rest".into(),
        StatusCode::METHOD_NOT_ALLOWED => "this route takes another method; the Allow header names it".into(),
        _ => String::from_utf8_lossy(&text),
    };
    let mut response = Problem::new(parts.status, detail).into_response();
    response
        .headers_mut()
        .extend(parts.headers.get(header::ALLOW).map(|allow| (header::ALLOW, allow.clone())));
    response
}
