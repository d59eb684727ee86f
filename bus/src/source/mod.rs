//! Where input comes from. Each source acknowledges only what is durable.

pub mod file;
pub mod nats;
