//! The header that some loggers, and syslog, put before every line of a stack trace.
//!
//! No layout is known here. A header is whatever stands before the words of a trace, if the line
//! before started with it too.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// How syslog daemons write a tab.
const ESCAPED_TAB: &[u8] = b"#011";

static TRACE: LazyLock<Regex> = LazyLock::new(|| {
    let python = r#"Traceback \(most recent call last\):|  File ".+", line \d"#;
    let frames = r"(?:\t|#011|  )at (?:[^\s(]+ ?\(.*\)|\S+:\d+)|Caused by: ";
    let others = r"goroutine \d+ \[[a-z ]+\]:|stack backtrace:";
    let pattern = RegexBuilder::new(&[python, frames, others].join("|")).unicode(false).build();
    pattern.expect("the pattern is tested")
});

/// The length of what stands before the words of a trace, if the line has both.
pub(super) fn before_trace(line: &[u8]) -> Option<usize> {
    let header = line[..TRACE.find(line)?.start()].trim_ascii_end();
    // Without a time or a number it may as well be the start of a sentence.
    header.iter().any(u8::is_ascii_digit).then_some(header.len())
}

/// What follows in `line`, if its first `len` bytes are the header of `event` at about the same time.
pub(super) fn strip<'a>(line: &'a [u8], event: &[u8], len: usize) -> Option<Cow<'a, [u8]>> {
    let ((header, rest), first) = (line.split_at_checked(len)?, event.get(..len)?);
    let seconds = seconds_in(first);
    let is_same = |(at, (a, b)): (usize, (&u8, &u8))| {
        a == b || (seconds.contains(&at) && a.is_ascii_digit() && b.is_ascii_digit())
    };
    if !header.iter().zip(first).enumerate().all(is_same) {
        return None;
    }
    Some(with_tab(rest.strip_prefix(b" ").unwrap_or(rest)))
}

/// The line with the indentation that a syslog daemon has escaped.
pub(super) fn with_tab(line: &[u8]) -> Cow<'_, [u8]> {
    line.strip_prefix(ESCAPED_TAB).map_or(line.into(), |rest| [b"\t", rest].concat().into())
}

/// Where the first time of day is, with its fraction. A process id must match exactly; this need not.
fn seconds_in(header: &[u8]) -> std::ops::Range<usize> {
    let is_time = |part: &[u8]| matches!(part, [b'0'..=b'9', b'0'..=b'9', b':', _, _, b':', ..]);
    let start = header.windows(8).position(is_time).unwrap_or(header.len());
    let is_in_time = |byte: &&u8| byte.is_ascii_digit() || b":.,".contains(byte);
    start..start + header[start..].iter().take_while(is_in_time).count()
}
