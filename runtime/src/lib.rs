//! Runs a brain and a memory under supervision, and serves them through one typed [`Service`].
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

#[doc(hidden)]
pub mod access;
#[doc(hidden)]
pub mod brief;
#[doc(hidden)]
pub mod context;
#[doc(hidden)]
pub mod effects;
mod error;
mod gauges;
#[doc(hidden)]
pub mod health;
mod inlet;
pub mod protocol;
mod rate;
mod routing;
mod runtime;
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod settings;

pub use effects::{Agent, AgentError};
pub use error::RuntimeError;
pub use gauges::refresh_gauges;
pub use inlet::SourceInlet;
pub use rate::Rate;
pub use runtime::{Builder, Runtime, SharedEmbedder};
pub use service::{Service, ServiceError, Status};
pub use settings::{Settings, SettingsError};
