//! deja's ways in and out. It knows formats and transports, and nothing of memory.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod backoff;
pub mod format;
mod inlet;
mod link;
pub mod masking;
pub mod source;

pub use backoff::Backoff;
pub use inlet::{Closed, Delivery, Inlet};
pub use link::{Backlog, Link};
