//! Bytes as text, and patterns in text.

use std::borrow::Cow;

use deja_model::decode_text;
use serde::de::DeserializeOwned;

/// A larger file is not read as text.
pub(crate) const MAX_FILE_BYTES: u64 = 1 << 20;
/// git takes a file for binary if it has a zero among this many bytes.
const SNIFFED_BYTES: usize = 8000;

/// A regular expression that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*COMPILED
    }};
}
pub(crate) use regex;

/// A file's text with plain line ends, whichever way it was saved. None if it is binary.
pub(crate) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let is_utf_16 = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    if !is_utf_16 && bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0) {
        return None;
    }
    let text = decode_text(bytes);
    Some(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text
    })
}

/// A log without its colours, and without the times that CI puts before each line.
pub(crate) fn plain_log(text: &str) -> String {
    let text = regex!(r"\x1b\[[0-9;?]*[ -/]*[@-~]").replace_all(text, "").replace("\r\n", "\n");
    regex!(r"(?m)^\[?[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z\]? ?").replace_all(&text, "").into_owned()
}

/// A value as it is spelled in JSON.
pub(crate) fn from_json_string<T: DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into())
        .map_err(|error| error.to_string().replace("variant", "value"))
}

/// The last `max_bytes` of `text` at most.
pub(crate) fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// The same, from the start of a line if it holds one.
pub(crate) fn last_lines(text: &str, max_bytes: usize) -> &str {
    let text = text.trim();
    let end = tail(text, max_bytes);
    end.split_once('\n').filter(|_| end.len() < text.len()).map_or(end, |(_, lines)| lines)
}

/// The first line that is not blank.
pub(crate) fn first_line(text: &str) -> &str {
    text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
}

/// The folder of a path in the repository, and the file's name.
pub(crate) fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// What follows the last dot of a file's name.
pub(crate) fn extension(path: &str) -> &str {
    split_path(path).1.rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Whether `path` is `place`, or lies in it. The empty place is the whole repository.
pub(crate) fn is_within(path: &str, place: &str) -> bool {
    place.is_empty()
        || path.strip_prefix(place).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_text_is_cut_between_lines() {
        let ends = [9, 7, 3].map(|max_bytes| last_lines("abcd\nefgh\n", max_bytes));
        assert_eq!(ends, ["abcd\nefgh", "efgh", "fgh"]);
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), b"\xe9\rb", &utf16] {
            assert_eq!(decode(saved).as_deref(), Some("é\nb"));
        }
        assert_eq!(decode(b"\x7fELF\x02\x01\x01\0"), None);
        assert_eq!(decode(b"\x89PNG\0\0"), None);
    }
}
