//! The inspector's files, which are built into the binary.

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use super::problem::Problem;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/inspector");

/// Nothing runs or loads but these files, and no string ever becomes markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// A hash of all the files. They are fetched under it, so that a browser can keep them for good.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    fn hash(folder: &Dir) -> u64 {
        let own = deja_model::stable_hash(folder.files().filter_map(|file| file.contents_utf8()));
        folder.dirs().fold(own, |all, folder| all.rotate_left(1) ^ hash(folder))
    }
    format!("{:016x}/", hash(&FILES))
});

pub(super) async fn page() -> Result<Response, Problem> {
    asset(Path("index.html".to_owned())).await
}

pub(super) async fn asset(Path(name): Path<String>) -> Result<Response, Problem> {
    let (name, keep) = name
        .strip_prefix(&*VERSION)
        .map_or((&*name, "no-cache"), |name| (name, "max-age=31536000, immutable"));
    let content_type = match name.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    let (content_type, file) = content_type.zip(FILES.get_file(name)).ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, "the inspector has no such file; it starts at /")
    })?;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, keep),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    let text = file.contents_utf8().unwrap_or_default();
    let text = if name == "index.html" {
        text.replace("\"assets/", &format!("\"assets/{}", *VERSION)).into()
    } else {
        Cow::from(text)
    };
    Ok((headers, text).into_response())
}
