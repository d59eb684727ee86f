//! Where input comes from. Each source acknowledges only what is durable.

pub mod file;
pub mod follow;
pub mod kafka;
mod messages;
pub mod mqtt;
pub mod nats;
mod port;
mod runbooks;
pub mod syslog;

pub use port::Port;

/// Why a source's connection ended.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The secret in a file, without the line break that an editor adds.
fn read_secret(key: &str, path: &std::path::Path) -> Result<String, Error> {
    let bytes = std::fs::read(path)
        .map_err(|error| format!("cannot read {key}, {}: {error}", path.display()))?;
    Ok(deja_model::decode_text(&bytes).trim().to_owned())
}

/// A path from the settings, unless it is empty.
fn given(path: &std::path::Path) -> Option<&std::path::Path> {
    Some(path).filter(|path| !path.as_os_str().is_empty())
}
