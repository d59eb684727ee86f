//! How facts bear on each other. A guess may rank and mark; only certainty may hide or join.

mod matter;
mod succession;
mod wording;

pub(crate) use matter::{Comparison, Lead, Statement};
pub(crate) use succession::{Handle, Succession, Successor};
pub(crate) use wording::is_same_wording;
