//! What every request passes: who is asking, may they, where is their memory, and the audit log.

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::problem::Problem;
use super::routes::Policy;
use crate::node::Node;
use deja_service::access::{AuditEntry, Denial, Right};

pub(super) async fn guard(
    State((node, policy)): State<(Arc<Node>, Policy)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let caller = node.gate.admit(request.headers()).inspect_err(|_| count_denial())?;
    let missing = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("there is no tenant {:?}", deja_model::clip(&caller.tenant, 64)),
        )
    };
    let tenant = Arc::clone(node.tenants.get(&caller.tenant).ok_or_else(missing)?);
    let (who, did) = (caller.name.clone(), describe(&request));
    let is_weighty = policy.right == Right::Admin || policy.right == Right::Review;
    // A scrape shows no one's text, and would be the one write of an idle daemon.
    let is_audited = request.uri().path() != "/metrics";

    let (is_allowed, is_agent) = (caller.may(policy.right), caller.is_agent);
    let served = async move {
        let response = match is_allowed {
            true => {
                if policy.takes_only_json {
                    // It is `Origin` that keeps web pages out.
                    let json = HeaderValue::from_static("application/json");
                    request.headers_mut().insert(header::CONTENT_TYPE, json);
                }
                request.extensions_mut().insert(Arc::clone(&tenant));
                request.extensions_mut().insert(caller);
                next.run(request).await
            }
            false => {
                count_denial();
                let needed =
                    format!("this needs a token with the right {:?}", policy.right).to_lowercase();
                Problem::from(Denial::Forbidden(if is_agent && is_weighty {
                    "only a person may do this, not an agent".to_owned()
                } else {
                    needed
                }))
                .into_response()
            }
        };
        if is_audited {
            let entry = AuditEntry {
                time: SystemTime::now().into(),
                who,
                did,
                status: response.status().as_u16(),
            };
            tenant.audit.record(entry, is_weighty && is_allowed).await;
        }
        response
    };
    // A client that hangs up must not leave a change half made, or out of the log.
    match is_weighty {
        true => tokio::spawn(served)
            .await
            .map_err(|crash| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, crash.to_string())),
        false => Ok(served.await),
    }
}

pub(super) fn count_denial() {
    metrics::counter!("deja_denied_total").increment(1);
}

/// The method and the path, whose variable parts are shown only if they are ids.
fn describe(request: &Request) -> String {
    let (path, pattern) = (
        request.uri().path(),
        request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str),
    );
    let is_id = |part: &str| {
        part.len() <= 64
            && part
                .trim_start_matches("incident-")
                .trim_start_matches('m')
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit())
    };
    let is_plain =
        path.split('/').zip(pattern.split('/')).all(|(part, fixed)| part == fixed || is_id(part));
    format!("{} {}", request.method(), if is_plain { path } else { pattern })
}
