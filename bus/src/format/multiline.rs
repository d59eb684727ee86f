//! Tells the further lines of a stack trace from the start of the next event.

use std::ops::Range;

use deja_model::limits::INPUT_BYTES;
use memchr::memmem;

use super::frames::{Emit, Frame, Kind};
use super::headers;

/// A stack trace is cut into a further event after this many lines.
const MAX_EVENT_LINES: usize = 1000;

/// Lines that only ever go on from the one before.
const CONTINUATIONS: &[&[u8]] = &[
    b"Caused by",
    b"During handling of the above",
    b"The above exception was",
    b"stack backtrace:",
    b"note: run with",
    b"note: Some details are omitted",
    b"goroutine ",
    b"created by ",
    b"[signal ",
];
const PYTHON_TRACE: &[u8] = b"Traceback (most recent call last)";

/// The last event of plain text, held in case the next line goes on from it.
#[derive(Default)]
pub(super) struct Held {
    bytes: Vec<u8>,
    line: u64,
    span: Range<u64>,
    lines: usize,
    indent: usize,
    /// The length of its first line's header, once a later line has repeated that.
    header: Option<usize>,
}

impl Held {
    pub(super) fn is_some(&self) -> bool {
        self.lines > 0
    }

    pub(super) fn start(&self) -> u64 {
        self.span.start
    }

    /// Whether there is an event, and it is indented less than this.
    pub(super) fn is_left_of(&self, indent: usize) -> bool {
        self.is_some() && self.indent < indent
    }

    /// Starts an event with this line, which has the number `line`.
    pub(super) fn begin(&mut self, bytes: &[u8], line: u64, span: Range<u64>) {
        self.bytes.extend_from_slice(bytes.trim_ascii());
        (self.line, self.span, self.lines) = (line, span, 1);
        (self.indent, self.header) = (indent_of(bytes), None);
    }

    /// Adds the line that ends at the byte `end` if it belongs to the event, and says whether it did.
    pub(super) fn extend(&mut self, line: &[u8], end: u64) -> bool {
        if !(1..MAX_EVENT_LINES).contains(&self.lines)
            || self.bytes.len() + line.len() >= INPUT_BYTES
        {
            return false;
        }
        if continues(&self.bytes, line.trim_ascii(), self.is_left_of(indent_of(line))) {
            self.push(line);
        } else {
            let Some(header) = self.header.or_else(|| headers::before_trace(line)) else {
                return false;
            };
            let Some(rest) = headers::strip(line, &self.bytes, header) else { return false };
            if !rest.trim_ascii().is_empty()
                && !continues(&self.bytes, rest.trim_ascii(), indent_of(&rest) > 0)
            {
                return false;
            }
            self.push(&rest);
            self.header = Some(header);
        }
        self.span.end = end;
        true
    }

    fn push(&mut self, line: &[u8]) {
        if !line.trim_ascii().is_empty() {
            self.bytes.push(b'\n');
            self.bytes.extend_from_slice(line.trim_ascii_end());
            self.lines += 1;
        }
    }

    pub(super) fn release(&mut self, emit: Emit) {
        if std::mem::take(&mut self.lines) > 0 {
            let span = self.span.clone();
            emit(Frame {
                kind: Kind::Text,
                bytes: &self.bytes,
                line: self.line,
                span,
                is_in_array: false,
            });
            self.bytes.clear();
        }
    }
}

fn indent_of(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

fn has(text: &[u8], part: &[u8]) -> bool {
    memmem::find(text, part).is_some()
}

/// `ValueError: …`, `java.io.IOException`: a bare exception name where a header would be.
fn names_exception(line: &[u8]) -> bool {
    let name = line
        .split(|&byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'.' | b'_' | b'$'))
        .next()
        .unwrap_or_default();
    let ends = [&b"Error"[..], b"Exception", b"Throwable"].iter().any(|end| name.ends_with(end));
    ends && matches!(line.get(name.len()), None | Some(b':'))
}

/// `main.(*T).run(0x1)`: a call, with no space before its arguments.
fn is_go_call(line: &[u8]) -> bool {
    line.ends_with(b")") && line.iter().find(|byte| matches!(byte, b' ' | b'(')) == Some(&b'(')
}

/// A private key must stay in one piece, or masking would not know its lines for what they are.
fn is_inside_key(event: &[u8], line: &[u8]) -> bool {
    let is_of_key = || {
        line.starts_with(b"-----END")
            || line.starts_with(b"Proc-Type:")
            || line.starts_with(b"DEK-Info:")
            || !line.contains(&b' ')
    };
    is_of_key()
        && memmem::rfind(event, b"-----BEGIN").is_some_and(|start| {
            has(&event[start..], b"PRIVATE KEY") && !has(&event[start..], b"-----END")
        })
}

/// Whether `line`, indented further than the event's first line or not, belongs to `event`.
fn continues(event: &[u8], line: &[u8], is_indented: bool) -> bool {
    if is_indented || is_inside_key(event, line) {
        return true;
    }
    // Nearly every line of a log starts with its time.
    if !line.first().is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'[') {
        return false;
    }
    let Some(last_break) = memchr::memrchr(b'\n', event) else {
        let announces = || {
            event.ends_with(b":")
                || [&b"ERROR"[..], b"FATAL", b"WARN", b"CRITICAL", b"SEVERE"]
                    .iter()
                    .any(|word| has(event, word))
        };
        return CONTINUATIONS.iter().any(|start| line.starts_with(start))
            || ((line.starts_with(PYTHON_TRACE) || names_exception(line)) && announces())
            || (event.ends_with(b":") && has(event, b"panicked at"));
    };
    let last = &event[last_break + 1..];
    let ends_python_trace = last.starts_with(b" ") && has(event, PYTHON_TRACE) && {
        let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
        name.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'))
    };
    CONTINUATIONS.iter().any(|start| line.starts_with(start))
        || ends_python_trace
        || (line.starts_with(PYTHON_TRACE)
            && last.ends_with(b"exception:") | last.ends_with(b"occurred:"))
        || (is_go_call(line)
            && (last.starts_with(b"\t") || last.ends_with(b"]:"))
            && has(event, b"goroutine "))
}
