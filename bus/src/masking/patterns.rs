//! What each kind of secret looks like. The first group of a pattern that matches is what is masked.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use super::Sensitive;

pub(super) struct Pattern {
    pub(super) kind: Sensitive,
    pub(super) source: &'static str,
    /// Given the text and what would be masked in it, checks what a pattern cannot say.
    pub(super) confirms: fn(&[u8], Range<usize>) -> bool,
}

/// The names of attributes whose whole value is a secret.
pub(super) const SECRET_KEY: &str = r"(?i)(?:passw(?:or)?d|passphrase|secret|(?:api|access|secret|private)[_.-]?key|(?:^|[_.-]|access|auth|api|refresh|session)token|authorization|cookie)$";

const fn secret(source: &'static str) -> Pattern {
    Pattern { kind: Sensitive::Secrets, source, confirms: |_, _| true }
}

pub(super) const PATTERNS: &[Pattern] = &[
    secret(
        r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))",
    ),
    secret(r#"://[^\s:/@"'?#]*:([^\s/"']+)@"#),
    // Issuers mark their keys with a prefix, so that a leak can be found.
    secret(
        r"\b((?:AKIA|ASIA)[0-9A-Z]{16}|AIza[\w-]{35}|(?:gh[pousr]|npm|hf|deja)_[A-Za-z0-9]{30,}|github_pat_\w{30,}|[sr]k_(?:live|test)_\w{16,})",
    ),
    Pattern { confirms: has_digit, ..secret(r"\b((?:sk|glpat|pypi|xox[abeprs])-[\w-]{20,})") },
    secret(r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"),
    secret(r"hooks\.slack\.com/services/([\w/]{20,})"),
    secret(r#"(?i)authorization\\?["']?\s*[:=]\s*\\?["']?(?:bearer|basic|token) ([\w.~+/=-]{8,})"#),
    Pattern { confirms: has_digit, ..secret(r"\bBearer ([\w.~+/=-]{16,})") },
    Pattern {
        confirms: is_value,
        ..secret(
            r#"(?i)(?:passw(?:or)?d|passphrase|secret)(?:\\?["']?\s?[:=]\s?(?:\\?"([^"\\\n]+)\\?"|'([^'\n]+)')|=([^\s"'&;]+))"#,
        )
    },
    // In prose, a colon or a space is followed by an ordinary word.
    Pattern {
        confirms: has_digit,
        ..secret(
            r#"(?i)(?:(?:passw(?:or)?d|passphrase|secret)(?:\\?["']?: ?| is | = )|--password )([^\s"',;]{6,})"#,
        )
    },
    Pattern {
        confirms: has_digit,
        ..secret(
            r#"(?i)(?:token|(?:api|access|secret|account|private)[_-]?key|[?&]sig(?:nature)?)\\?["']?(?:\s?[:=]\s?| is )\\?["']?([\w.~+/=%-]{16,})"#,
        )
    },
    Pattern {
        confirms: is_card,
        ..secret(r"\b([2-6]\d{3}[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|3[47]\d\d[ -]?\d{6}[ -]?\d{5})\b")
    },
    Pattern {
        kind: Sensitive::Email,
        source: r"([\w.+%-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})\b",
        confirms: |_, _| true,
    },
    Pattern {
        kind: Sensitive::Phone,
        source: r"(\+[1-9](?:[ .-]?\(?\d\)?){8,14}|(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4})\b",
        confirms: stands_alone,
    },
    Pattern {
        kind: Sensitive::Ip,
        source: r"\b(\d{1,3}(?:\.\d{1,3}){3})\b",
        confirms: |text, span| {
            parses::<Ipv4Addr>(&text[span.clone()]) && !continues_number(text, span)
        },
    },
    Pattern {
        kind: Sensitive::Ip,
        source: r"\b([0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7})\b",
        confirms: |text, span| parses::<Ipv6Addr>(&text[span]),
    },
];

fn parses<T: std::str::FromStr>(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| text.parse::<T>().is_ok())
}

fn has_digit(text: &[u8], span: Range<usize>) -> bool {
    text[span].iter().any(u8::is_ascii_digit)
}

/// Not a switch, a placeholder, or something that was masked already.
fn is_value(text: &[u8], span: Range<usize>) -> bool {
    let value = &text[span];
    let is_word = ["true", "false", "null", "none", "yes", "no"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    !is_word && !value.starts_with(b"${") && value.iter().any(|byte| !b"*xX=".contains(byte))
}

/// Whether a dot and a digit go on from either end, as in a version or a fraction.
fn continues_number(text: &[u8], span: Range<usize>) -> bool {
    matches!(text[..span.start], [.., b'0'..=b'9', b'.'])
        || matches!(text[span.end..], [b'.', b'0'..=b'9', ..])
}

/// Not a part of a longer number or of an id.
fn stands_alone(text: &[u8], span: Range<usize>) -> bool {
    let is_joined = matches!(text[..span.start], [.., b'-' | b'0'..=b'9'])
        || matches!(text[span.end..], [b'-', b'0'..=b'9', ..]);
    !is_joined && !continues_number(text, span)
}

/// It starts as an issuer's numbers do, and has the right check digit.
fn is_card(text: &[u8], span: Range<usize>) -> bool {
    let digits: Vec<u32> =
        text[span.clone()].iter().filter_map(|&byte| char::from(byte).to_digit(10)).collect();
    let is_issued = matches!(digits[..4].iter().fold(0, |number, digit| 10 * number + digit), 2221..=2720 | 3400..=3799 | 4000..=5599 | 6011 | 6200..=6599);
    let weighed = digits.iter().rev().enumerate().map(|(place, digit)| {
        if place % 2 == 1 { 2 * digit / 10 + 2 * digit % 10 } else { *digit }
    });
    is_issued && weighed.sum::<u32>().is_multiple_of(10) && stands_alone(text, span)
}
