//! Whole-program tests: the real binary or library, the real model, a real broker.

#![allow(clippy::unwrap_used, reason = "a test's helpers should fail as loudly as the test")]

mod access;
mod agents;
mod alertmanager;
mod browsing;
mod cases;
mod cli;
mod cluster;
#[cfg(feature = "code")]
mod code;
mod crashes;
mod data;
mod deployment;
mod erasure;
mod events;
mod facts;
mod formats;
mod harness;
mod http;
mod incidents;
mod learning;
mod medic;
mod notifications;
mod overload;
mod past;
mod recall;
mod review;
mod senders;
mod sources;
mod working_memory;
