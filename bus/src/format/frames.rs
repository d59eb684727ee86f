//! Finds where each record ends: a line of text, a stack trace, or a JSON object that may span
//! lines and may stand in an array.

use std::ops::Range;

use deja_model::limits::{INPUT_BYTES, NESTING};

use super::envelopes::CriLine;
use super::multiline::Held;

/// How much white space is read after a `[` to see whether an object follows.
const MAX_LEADING_BYTES: usize = 4096;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Json,
    /// A line as a container runtime stores it, with its white space.
    Cri,
    Refused(String),
}

pub(super) struct Frame<'a> {
    pub(super) kind: Kind,
    pub(super) bytes: &'a [u8],
    pub(super) line: u64,
    /// From its first byte to one in its last line.
    pub(super) span: Range<u64>,
    pub(super) is_in_array: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Between,
    /// After a `[` at the start of a line, which may open an array or a log line.
    Bracket,
    /// Inside what may be a BOM. Files that were joined keep one at each seam.
    Mark,
    Text,
    Json,
}

/// Where a scan through a JSON value stands.
#[derive(Debug, Clone, Copy, Default)]
struct Scan {
    depth: usize,
    deepest: usize,
    in_string: bool,
    is_escaped: bool,
    at_line_start: bool,
    /// The value has closed, and the rest of its line decides whether it was one.
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Framer {
    state: State,
    scan: Scan,
    in_array: bool,
    skips_remarks: bool,
    /// The record being read, as far as the limit.
    bytes: Vec<u8>,
    size: usize,
    /// Line breaks so far, and before the record began.
    breaks: u64,
    breaks_before: u64,
    /// Bytes so far, and before the record began.
    consumed: u64,
    start: u64,
    after_return: bool,
    after_break: bool,
    held: Held,
}

pub(super) type Emit<'a> = &'a mut dyn FnMut(Frame);

fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl Framer {
    pub(super) fn feed(&mut self, mut rest: &[u8], emit: Emit) {
        while let Some(&byte) = rest.first() {
            let used = match self.state {
                State::Between => self.between(byte, emit),
                State::Bracket => self.after_bracket(byte, emit),
                State::Mark => self.in_mark(byte),
                State::Text => self.text(rest, emit),
                State::Json => self.json(rest, emit),
            };
            rest = &rest[used..];
            self.consumed += used as u64;
        }
    }

    pub(super) fn finish(&mut self, emit: Emit) {
        match self.state {
            State::Between => {}
            State::Bracket | State::Mark | State::Text => self.end_line(emit),
            State::Json => self.end_record(Kind::Json, emit),
        }
        self.release_text(emit);
        self.abandon_array(emit);
    }

    fn abandon_array(&mut self, emit: Emit) {
        if std::mem::take(&mut self.in_array) {
            let kind =
                Kind::Refused("the JSON array has no closing ]; is the rest cut off?".to_owned());
            let span = self.consumed..self.consumed;
            emit(Frame { kind, bytes: &[], line: self.breaks + 1, span, is_in_array: true });
        }
    }

    fn in_mark(&mut self, byte: u8) -> usize {
        if byte != BOM[self.size] {
            self.state = State::Text;
            return 0;
        }
        self.keep(&[byte]);
        if self.size == BOM.len() {
            self.clear();
        }
        1
    }

    pub(super) fn inside_array() -> Self {
        Self { in_array: true, ..Self::default() }
    }

    /// For JSON Lines, which people annotate with comments and paste with their code fences.
    pub(super) fn skipping_remarks() -> Self {
        Self { skips_remarks: true, ..Self::default() }
    }

    /// The first byte that has not been handed on in a frame or passed over.
    pub(super) fn settled(&self) -> u64 {
        match self.state {
            _ if self.held.is_some() => self.held.start(),
            State::Between if self.size == 0 => self.consumed,
            _ => self.start,
        }
    }

    fn count_break(&mut self, byte: u8) {
        self.breaks += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
        (self.after_return, self.after_break) = (byte == b'\r', is_break(byte));
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.size += bytes.len();
        if self.size <= INPUT_BYTES {
            self.bytes.extend_from_slice(bytes);
        }
    }

    fn between(&mut self, byte: u8, emit: Emit) -> usize {
        if self.after_break && !byte.is_ascii_whitespace() && !b"{[],\"".contains(&byte) {
            self.abandon_array(emit);
        }
        self.count_break(byte);
        self.breaks_before = self.breaks;
        if self.size == 0 {
            self.start = self.consumed;
        }
        match byte {
            b'\n' | b'\r' | 0 | 0x1a => self.clear(),
            b' ' | b'\t' => self.keep(&[byte]),
            0xef if self.size == 0 => {
                self.keep(&[byte]);
                self.state = State::Mark;
            }
            b',' if self.in_array => {}
            b']' if self.in_array => self.in_array = false,
            b'[' if !self.in_array => {
                self.keep(&[byte]);
                self.state = State::Bracket;
            }
            // An object further in than the event before it is part of that event's text.
            _ if self.in_array || (byte == b'{' && !self.held.is_left_of(self.size)) => {
                self.release_text(emit);
                self.clear();
                (self.state, self.scan) = (State::Json, Scan::default());
                return 0;
            }
            _ => {
                self.state = State::Text;
                return 0;
            }
        }
        1
    }

    fn after_bracket(&mut self, byte: u8, emit: Emit) -> usize {
        let is_only_content = self.breaks_before == 0 && !self.held.is_some();
        if byte == b'{' || (byte == b']' && is_only_content && self.size > 1) {
            self.release_text(emit);
            self.clear();
            (self.state, self.in_array) = (State::Between, true);
        } else if byte.is_ascii_whitespace() && self.size < MAX_LEADING_BYTES {
            self.count_break(byte);
            self.keep(&[byte]);
            return 1;
        } else {
            self.state = State::Text;
        }
        0
    }

    fn text(&mut self, rest: &[u8], emit: Emit) -> usize {
        let end = memchr::memchr2(b'\n', b'\r', rest);
        self.keep(&rest[..end.unwrap_or(rest.len())]);
        self.after_return = false;
        end.inspect(|_| self.end_line(emit)).unwrap_or(rest.len())
    }

    fn end_line(&mut self, emit: Emit) {
        if self.size > INPUT_BYTES {
            self.release_text(emit);
            return self.end_record(Kind::Text, emit);
        }
        let (line, span) = (self.breaks_before + 1, self.start..self.start + self.size as u64);
        let said = self.bytes.trim_ascii();
        let is_remark =
            || [&b"#"[..], b"//", b"```", b"~~~"].iter().any(|mark| said.starts_with(mark));
        let is_skipped = self.skips_remarks && is_remark();
        let is_blank = matches!(said, b"" | b"[]");
        if CriLine::of(&self.bytes).is_some() {
            self.held.release(emit);
            emit(Frame { kind: Kind::Cri, bytes: &self.bytes, line, span, is_in_array: false });
        } else if !is_skipped && !self.held.extend(&self.bytes, span.end) && !is_blank {
            self.held.release(emit);
            self.held.begin(&self.bytes, line, span);
        }
        self.clear();
    }

    pub(super) fn release_text(&mut self, emit: Emit) {
        self.held.release(emit);
        if self.state == State::Json && self.scan.is_closed {
            self.end_record(Kind::Json, emit);
        }
    }

    fn json(&mut self, rest: &[u8], emit: Emit) -> usize {
        let mut at = 0;
        while let Some(&byte) = rest.get(at) {
            let scan = &mut self.scan;
            if scan.in_string && !scan.is_escaped && scan.depth != usize::MAX {
                let string = &rest[at..];
                let plain = memchr::memchr3(b'"', b'\\', b'\n', string).unwrap_or(string.len());
                let plain = memchr::memchr(b'\r', &string[..plain]).unwrap_or(plain);
                if plain > 0 {
                    at += plain;
                    continue;
                }
            }
            if scan.is_closed && !matches!(byte, b' ' | b'\t' | b',') {
                // `{id} started` is a line of text, and a broken one where JSON is expected.
                if !is_break(byte) && byte != b'{' && !self.in_array {
                    *scan = Scan { in_string: true, depth: usize::MAX, ..Scan::default() };
                    continue;
                }
                break;
            } else if scan.is_closed {
                at += 1;
                continue;
            }
            // A broken line must not swallow the sound ones after it.
            let starts_afresh = scan.at_line_start
                && !matches!(byte, b' ' | b'\t' | b'"' | b'}' | b']' | b',' | b'\n' | b'\r');
            let ends_scalar =
                scan.depth == 0 && !scan.in_string && matches!(byte, b',' | b']' | b'\n' | b'\r');
            if starts_afresh || ends_scalar || (scan.in_string && is_break(byte)) {
                break;
            }
            scan.at_line_start = is_break(byte);
            match byte {
                _ if scan.in_string => {
                    scan.in_string = scan.is_escaped || byte != b'"' || scan.depth == usize::MAX;
                    scan.is_escaped = !scan.is_escaped && byte == b'\\';
                }
                b'"' => scan.in_string = true,
                b'{' | b'[' => {
                    scan.depth += 1;
                    scan.deepest = scan.deepest.max(scan.depth);
                }
                b'}' | b']' => {
                    scan.depth = scan.depth.saturating_sub(1);
                    scan.is_closed = scan.depth == 0;
                }
                _ => {}
            }
            self.count_break(byte);
            at += 1;
        }
        self.keep(&rest[..at]);
        if at < rest.len() {
            self.end_record(Kind::Json, emit);
        }
        at
    }

    fn end_record(&mut self, kind: Kind, emit: Emit) {
        let kind = if self.size > INPUT_BYTES {
            Kind::Refused(format!("the input has {} bytes; the limit is {INPUT_BYTES}", self.size))
        } else if kind == Kind::Json && self.scan.deepest > NESTING {
            Kind::Refused(format!(
                "the JSON nests {} deep; the limit is {NESTING}",
                self.scan.deepest
            ))
        } else {
            kind
        };
        let bytes = if matches!(kind, Kind::Refused(_)) { &[] } else { self.bytes.trim_ascii() };
        // A comma after an object only separates it from the next.
        let bytes = bytes
            .strip_suffix(b",")
            .filter(|_| self.scan.is_closed)
            .map_or(bytes, <[u8]>::trim_ascii_end);
        let span = self.start..self.start + self.size as u64;
        emit(Frame { kind, bytes, line: self.breaks_before + 1, span, is_in_array: self.in_array });
        self.clear();
    }

    fn clear(&mut self) {
        self.bytes.clear();
        (self.size, self.state) = (0, State::Between);
    }
}
