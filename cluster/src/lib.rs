//! Many machines, on JetStream.
//!
//! A tenant's memory is split by scope into partitions. The truth about each is its part of a log
//! and its last snapshot; a worker's disk is only a cache. JetStream orders the log and settles who
//! holds what, so there is no consensus code here.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod backups;
mod effects;
mod gateway;
mod holder;
mod layout;
mod lease;
mod log;
mod merging;
mod nats;
mod pressure;
mod queries;
mod router;
mod routing;
mod snapshots;
mod upgrade;
mod worker;

pub use backups::restore;
pub use gateway::Gateway;
use layout::{Layout, Partition};
pub use worker::Worker;
