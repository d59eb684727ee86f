//! Text as people save it: with a BOM, in UTF-16, or with Latin-1 bytes in it.

use std::borrow::Cow;

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Takes off a BOM and turns UTF-16 into UTF-8. Anything else passes through untouched.
pub(super) enum Transcoder {
    /// The first bytes, while they are too few to tell.
    Sniffing(Vec<u8>),
    Wide(Box<Decoder>),
    /// With the bytes of the stream that came before those passed on.
    Narrow {
        skipped: u64,
    },
}

impl Default for Transcoder {
    fn default() -> Self {
        Self::Sniffing(Vec::new())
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
            Self::Sniffing(start) if start.is_empty() && (bytes.len() >= 3 || is_last) => {
                let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or(match bytes {
                    [1..=127, 0, ..] => (UTF_16LE, 0),
                    [0, 1..=127, ..] => (UTF_16BE, 0),
                    _ => (UTF_8, 0),
                });
                *self = match encoding == UTF_8 {
                    true => Self::Narrow { skipped: bom as u64 },
                    false => Self::Wide(encoding.new_decoder_without_bom_handling().into()),
                };
                self.feed(&bytes[bom..], is_last)
            }
            Self::Sniffing(start) => {
                start.extend_from_slice(bytes);
                if start.len() < 3 && !is_last {
                    return Cow::Borrowed(&[]);
                }
                let start = std::mem::take(start);
                Cow::Owned(self.feed(&start, is_last).into_owned())
            }
        }
    }
}

/// UTF-8, with any byte that is not read as Windows-1252, so that a file may mix the two.
pub(super) fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(
        |_| {
            let chunks = bytes.utf8_chunks();
            let parts = chunks.flat_map(|chunk| {
                [chunk.valid().into(), WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0]
            });
            Cow::Owned(parts.collect())
        },
        Cow::Borrowed,
    )
}
