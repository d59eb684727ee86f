//! Is this event new? Events repeat by template. Closeness of vectors alone merges nothing.

mod header;
mod histogram;
mod rhythm;
mod signatures;
mod templates;
mod tokens;
mod vocabulary;

pub(crate) use header::Header;
pub(crate) use histogram::Histogram;
pub(crate) use rhythm::Rhythm;
pub(crate) use templates::{Line, Templates};
pub(crate) use tokens::Shape;
