//! Is this new? Events repeat by template, facts by meaning. Closeness of vectors alone merges
//! nothing.

pub(crate) mod facts;
mod header;
mod histogram;
mod language;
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
