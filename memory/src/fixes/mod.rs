//! What fixed a problem, and whether a later event is that same problem.

mod notes;
mod problem;

pub(crate) use notes::{Note, Notes};
pub(crate) use problem::Problem;
