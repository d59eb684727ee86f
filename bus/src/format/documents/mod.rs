//! Streams that are one document and not a run of lines.

pub(super) mod junit;
pub(super) mod past;
pub(super) mod runbook;
#[cfg(test)]
mod tests;
pub(super) mod tickets;
