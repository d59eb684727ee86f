//! Bytes as text. Every part of deja that reads text reads it here.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Where a line is too short to tell, the detector takes it for what this country would write.
const WESTERN: &[u8] = b"uk";
/// How much of a file's start tells whether it is text.
const SAMPLE_BYTES: usize = 8 << 10;
/// Random bytes have a control code in every ten, and text has next to none.
const BYTES_PER_CONTROL_CODE: usize = 50;

/// UTF-16 is known by its BOM, or by the zeros in its first two letters.
fn utf_16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [b'\t'..=b'~', 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, b'\t'..=b'~', 0, 1..=255, ..] => Some(UTF_16BE),
        _ => Encoding::for_bom(start).map(|(found, _)| found).filter(|&found| found != UTF_8),
    }
}

/// Text in UTF-8, in UTF-16, or in an older encoding such as Latin-1.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(encoding) = utf_16(bytes) {
        return encoding.decode(bytes).0;
    } else if let Ok(text) = str::from_utf8(bytes) {
        return text.trim_start_matches('\u{feff}').into();
    } else if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
        // A stray byte must not spoil the UTF-8 around it.
        let chunks = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).utf8_chunks();
        let stray = |bytes| WINDOWS_1252.decode_without_bom_handling(bytes).0;
        return chunks
            .flat_map(|chunk| [chunk.valid().into(), stray(chunk.invalid())])
            .collect::<String>()
            .into();
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(Some(WESTERN), Utf8Detection::Allow).decode(bytes).0
}

/// Whether a file that starts like this is no text. A crash can leave a run of zeros in a log, so
/// a run counts as one control code.
pub fn is_binary(start: &[u8]) -> bool {
    let mut sample = start[..start.len().min(SAMPLE_BYTES)].to_vec();
    sample.dedup_by(|byte, before| (*byte, *before) == (0, 0));
    let codes = sample.iter().filter(|byte| matches!(byte, 0..=6 | 0x0e..=0x19 | 0x1c..=0x1f));
    utf_16(start).is_none()
        && sample.contains(&0)
        && codes.count() > 1 + sample.len() / BYTES_PER_CONTROL_CODE
}

/// XML without the colour codes that test runners copy into their reports, raw or as `&#27;`.
/// XML allows no control character in either form.
pub fn without_control_codes(xml: &str) -> String {
    let (mut kept, mut rest) = (String::with_capacity(xml.len()), xml);
    while let Some(first) = rest.chars().next() {
        let (meant, len) = character_reference(rest).unwrap_or((first, first.len_utf8()));
        let (written, after) = rest.split_at(len);
        rest = after;
        if meant == '\x1b' {
            let colour = rest.strip_prefix('[').and_then(|code| {
                code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m')
            });
            rest = colour.unwrap_or(rest);
        } else if !meant.is_control() || matches!(meant, '\t' | '\n' | '\r') {
            kept.push_str(written);
        }
    }
    kept
}

/// The character of the `&#27;` or `&#x1b;` that `text` starts with, and its length.
fn character_reference(text: &str) -> Option<(char, usize)> {
    let (number, _) = crate::clip(text.strip_prefix("&#")?, 10).split_once(';')?;
    let code = match number.strip_prefix('x') {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => number.parse(),
    };
    Some((char::from_u32(code.ok()?)?, number.len() + "&#;".len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lines_of_latin_1_read_as_they_were_written() {
        for line in [
            "é",
            "café",
            "naïve",
            "Größe überschritten",
            "São Paulo",
            "año",
            "20°C",
            "£5",
            "blåbær på øya",
            "à côté",
            "5µs",
            "così è",
        ] {
            let bytes: Vec<u8> = line.chars().map(|c| c as u8).collect();
            assert_eq!(decode_text(&bytes), line);
        }
    }

    #[test]
    fn a_stray_byte_or_a_cut_character_spoils_nothing_else() {
        let stray = ["支付失败 für Müller".as_bytes(), b"\xa0 x"].concat();
        assert_eq!(decode_text(&stray), "支付失败 für Müller\u{a0} x");
        assert!(decode_text(&"支付失败".as_bytes()[..11]).starts_with("支付失"));
    }

    #[test]
    fn utf_16_needs_no_bom() {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = "für 支付\n".encode_utf16().flat_map(order).collect();
            assert_eq!((&*decode_text(&bytes), is_binary(&bytes)), ("für 支付\n", false));
        }
    }

    #[test]
    fn a_log_with_zeros_from_a_crash_is_text_and_a_program_is_not() {
        assert!(!is_binary(&[b"started\n", &[0; 4096][..], b"started again\n"].concat()));
        assert!(!is_binary(b"\xff\xfea\0b\0c\0"));
        assert!(is_binary(b"\x7fELF\x02\x01\x01\0\0\0"));
    }

    #[test]
    fn control_codes_leave_xml_in_either_form() {
        let xml = "&#27;[31mred&#x1B;[0m \x1b[1;2mbold&#0;&#10;&#233;&#x";
        assert_eq!(without_control_codes(xml), "red bold&#10;&#233;&#x");
    }
}
