//! Is this event new? Events repeat by template. Closeness of vectors alone merges nothing.

mod header;
mod histogram;
mod message;
mod reading;
mod rhythm;
mod signatures;
mod templates;
mod tokens;
mod trace;
mod usual;
mod values;
mod vocabulary;

pub(crate) use header::Header;
pub use histogram::Histogram;
pub use message::{is_frame, message_of};
pub(crate) use rhythm::Rhythm;
pub(crate) use templates::{Line, Templates};
pub(crate) use tokens::Shape;
pub(crate) use trace::exception_in;
pub(crate) use usual::Usual;
pub(crate) use values::{Mark, Value, marks_of, read};
