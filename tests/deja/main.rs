//! Whole-program tests: the real binary or library, the real model, a real broker.

#![allow(clippy::unwrap_used, reason = "a test's helpers should fail as loudly as the test")]

mod agents;
mod alertmanager;
mod cases;
mod cli;
mod crashes;
mod facts;
mod harness;
mod http;
mod learning;
mod medic;
mod nats;
mod notifications;
mod recall;
mod working_memory;
