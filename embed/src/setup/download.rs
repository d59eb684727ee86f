//! Fetching a file: through the user's proxy and certificates, checked, and whole or not at all.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// No model or runtime that deja can use is larger.
const MAX_DOWNLOAD_BYTES: u64 = 4 << 30;

/// Makes ring the provider of TLS, unless one has been chosen.
pub fn choose_tls_provider() {
    // An error means that the embedding program has chosen a provider already.
    #[expect(deprecated, reason = "the NATS client uses ring too, and one TLS provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client that trusts the system's certificate roots and honours the proxy variables.
pub fn http_client() -> reqwest::ClientBuilder {
    choose_tls_provider();
    let agent = concat!("deja/", env!("CARGO_PKG_VERSION"));
    reqwest::Client::builder().user_agent(agent).connect_timeout(Duration::from_secs(15))
}

/// A file in `folder` that has no name yet.
pub(super) fn draft_in(folder: &Path) -> Result<NamedTempFile> {
    let draft = std::fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder));
    draft.with_context(|| {
        format!(
            "cannot write in {}; embedder.download_dir chooses another folder",
            folder.display()
        )
    })
}

/// Gives a draft its name, readable by a service's user too.
pub(super) fn keep(draft: NamedTempFile, path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    draft.as_file().set_permissions(std::fs::Permissions::from_mode(0o644))?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

pub(super) async fn fetch(url: &str, folder: &Path) -> Result<NamedTempFile> {
    let mut draft = draft_in(folder)?;
    let client = http_client().read_timeout(Duration::from_secs(120)).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
    let name = url.rsplit('/').next().unwrap_or(url).to_owned();
    let bar = ProgressBar::new(response.content_length().unwrap_or(0))
        .with_style(style)
        .with_message(name);
    while let Some(chunk) = response.chunk().await? {
        draft.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
        if bar.position() > MAX_DOWNLOAD_BYTES {
            bail!("it is larger than {}", deja_model::Bytes(MAX_DOWNLOAD_BYTES));
        }
    }
    bar.finish_and_clear();
    Ok(draft)
}

pub(super) fn verify(path: &Path, expected: &str) -> Result<()> {
    let (mut file, mut hasher, mut buffer) =
        (std::fs::File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let len @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..len]);
    }
    let found = hex::encode(hasher.finalize());
    if found != expected {
        bail!("its SHA-256 is {found}, not {expected}");
    }
    Ok(())
}

pub(super) fn unpack(mut entry: impl Read, folder: &Path) -> Result<NamedTempFile> {
    let mut draft = draft_in(folder)?;
    io::copy(&mut entry, &mut draft)?;
    Ok(draft)
}
