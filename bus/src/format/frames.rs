//! Finds where each record ends: a line of text, a stack trace, or a JSON object that may span
//! lines and may stand in an array.

use deja_model::limits::{INPUT_BYTES, NESTING};

use super::multiline::continues;

/// A stack trace is cut into a further event after this many lines.
const MAX_EVENT_LINES: usize = 1000;
/// How much white space is read after a `[` to see whether an object follows.
const MAX_LEADING_BYTES: usize = 4096;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Json,
    Refused(String),
}

pub(super) struct Frame<'a> {
    pub(super) kind: Kind,
    pub(super) bytes: &'a [u8],
    pub(super) line: u64,
    /// The byte at which it starts, unless it stands in an array.
    pub(super) start: Option<u64>,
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

/// The last event of plain text, held in case the next line goes on from it.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    line: u64,
    start: u64,
    lines: usize,
    indent: usize,
}

#[derive(Default)]
pub(super) struct Framer {
    state: State,
    scan: Scan,
    in_array: bool,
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

type Emit<'a> = &'a mut dyn FnMut(Frame);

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
            emit(Frame { kind, bytes: &[], line: self.breaks + 1, start: None });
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
            _ if self.in_array
                || (byte == b'{' && (self.held.lines == 0 || self.size <= self.held.indent)) =>
            {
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
        let is_only_content = self.breaks_before == 0 && self.held.lines == 0;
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
        let (indent, line) =
            (self.bytes.len() - self.bytes.trim_ascii_start().len(), self.bytes.trim_ascii());
        let held = &mut self.held;
        let has_room = (1..MAX_EVENT_LINES).contains(&held.lines)
            && held.bytes.len() + self.size < INPUT_BYTES;
        if has_room && continues(&held.bytes, line, indent > held.indent) {
            held.bytes.push(b'\n');
            held.bytes.extend_from_slice(self.bytes.trim_ascii_end());
            held.lines += 1;
        } else if !line.is_empty() && line != b"[]" {
            held.release(emit);
            held.bytes.extend_from_slice(line);
            (held.line, held.lines, held.indent) = (self.breaks_before + 1, 1, indent);
            held.start = self.start;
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
        let start = (!self.in_array).then_some(self.start);
        emit(Frame { kind, bytes, line: self.breaks_before + 1, start });
        self.clear();
    }

    fn clear(&mut self) {
        self.bytes.clear();
        (self.size, self.state) = (0, State::Between);
    }
}

impl Held {
    fn release(&mut self, emit: Emit) {
        if std::mem::take(&mut self.lines) > 0 {
            emit(Frame {
                kind: Kind::Text,
                bytes: &self.bytes,
                line: self.line,
                start: Some(self.start),
            });
            self.bytes.clear();
        }
    }
}
