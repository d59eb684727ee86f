//! Takes off a stream's BOM, and turns UTF-16 into UTF-8 so that its line ends can be found.
//!
//! Any other stream passes through untouched, which keeps its byte offsets. Each record of it is
//! decoded by itself, with [`deja_model::decode_text`].

use std::borrow::Cow;

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A BOM, or two letters of UTF-16.
const TELLING_BYTES: usize = 4;

pub(super) enum Transcoder {
    /// The first bytes, while they are too few to tell.
    Starting(Vec<u8>),
    Wide(Box<Decoder>),
    /// With the bytes of the stream that came before those passed on.
    Narrow {
        skipped: u64,
    },
}

impl Default for Transcoder {
    fn default() -> Self {
        Self::Starting(Vec::new())
    }
}

impl Transcoder {
    /// What to add to a place in its output to get the place in its input, if that is fixed.
    pub(super) fn skipped(&self) -> Option<u64> {
        if let Self::Narrow { skipped } = *self { Some(skipped) } else { None }
    }

    pub(super) fn feed<'a>(&mut self, bytes: &'a [u8], is_last: bool) -> Cow<'a, [u8]> {
        match self {
            Self::Narrow { .. } => Cow::Borrowed(bytes),
            Self::Wide(decoder) => {
                let mut text =
                    String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
                let _ = decoder.decode_to_string(bytes, &mut text, is_last);
                Cow::Owned(text.into_bytes())
            }
            Self::Starting(start)
                if start.is_empty() && (bytes.len() >= TELLING_BYTES || is_last) =>
            {
                let (encoding, bom) = match bytes {
                    [b'\t'..=b'~', 0, 1..=255, 0, ..] => (UTF_16LE, 0),
                    [0, b'\t'..=b'~', 0, 1..=255, ..] => (UTF_16BE, 0),
                    _ => Encoding::for_bom(bytes).unwrap_or((UTF_8, 0)),
                };
                *self = match encoding == UTF_8 {
                    true => Self::Narrow { skipped: bom as u64 },
                    false => Self::Wide(encoding.new_decoder_without_bom_handling().into()),
                };
                self.feed(&bytes[bom..], is_last)
            }
            Self::Starting(start) => {
                start.extend_from_slice(bytes);
                if start.len() < TELLING_BYTES && !is_last {
                    return Cow::Borrowed(&[]);
                }
                let start = std::mem::take(start);
                Cow::Owned(self.feed(&start, is_last).into_owned())
            }
        }
    }
}
