//! Splits an event into what stays the same and what varies.

use std::borrow::Cow;

use deja_model::{Input, Severity, stable_hash};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::trace::exception_in;
use super::vocabulary::{Role, level_of_letter, role_of, states_outcome};

/// How far into a line its header, and so its log level, can reach.
pub(super) const HEADER_FIELDS: usize = 12;

/// How a token may differ between two events that are the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// A time, id, address, path or reading. It may always differ.
    Variable,
    /// Shaped like a name, or standing where a value does. It may differ if enough else agrees.
    Value,
    /// Ordinary wording. It may differ only from a variable, or in a header.
    Word,
    /// A level or an outcome. It never may.
    Guard,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    pub(super) hash: u32,
    pub(super) class: Class,
    /// Which of the line's space-separated fields it is in, up to 255.
    pub(super) field: u8,
    /// A time, a level or a `tag:`: the things that headers end with.
    pub(super) is_landmark: bool,
    /// Whether it could be a further word of a name that the word before it starts.
    pub(super) may_continue_name: bool,
    /// Where its atom starts and ends in the [wording](wording_of).
    pub(super) span: (u32, u32),
}

pub(super) type Tokens = SmallVec<[Token; 64]>;

/// What is left of an event without its variable parts.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Shape {
    /// Equal for events of one scope that differ only in variable parts.
    pub(crate) key: u64,
    pub(crate) severity: Severity,
    /// Whether it has a level or a time, as a program's log has and a person's request has not.
    pub(crate) is_logged: bool,
    /// Whether its text has a time in it.
    pub(crate) has_clock: bool,
}

impl Shape {
    pub(crate) fn of(input: &Input) -> Self {
        Self::of_tokens(input, &wording_of(input), &mut Tokens::new())
    }

    /// Fills `tokens` with those of the input's `wording` on the way.
    pub(super) fn of_tokens(input: &Input, wording: &Wording, tokens: &mut Tokens) -> Self {
        let stated = input.attrs.severity();
        let found = tokenise(wording, &input.subject, tokens);
        let fixed = tokens.iter().filter(|token| token.class != Class::Variable);
        let key =
            fixed.fold(None, |key, token| Some(mix(key.unwrap_or(u64::MAX), token.hash.into())));
        let key = key.unwrap_or(tokens.len() as u64);
        Self {
            key: mix(key, frame_of(input)),
            severity: stated.unwrap_or(found),
            is_logged: false,
            has_clock: false,
        }
    }
}

/// What two events must share, besides their wording, to be the same.
pub(super) fn frame_of(input: &Input) -> u64 {
    let status = input.attrs.text("status").unwrap_or_default();
    let status = match status.as_bytes() {
        [b'1'..=b'3', b'0'..=b'9', b'0'..=b'9'] => &status[..1],
        _ => &status,
    };
    let severity = input.attrs.severity().map_or("", Severity::as_str);
    stable_hash([&input.scope, status, severity])
}

pub(super) fn mix(state: u64, value: u64) -> u64 {
    (state.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

const SPACE: u8 = 1;
const SEPARATOR: u8 = 2;
const DIGIT: u8 = 4;
const LETTER: u8 = 8;
const SLASH: u8 = 16;
const JOINER: u8 = 32;
const FOREIGN: u8 = 64;
const NOT_HEX: u8 = 128;

static BYTES: [u8; 256] = {
    let mut table = [JOINER; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte as u8 {
            0..=b' ' => SPACE,
            b'=' | b',' | b';' | b':' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'"' | b'\''
            | b'<' | b'>' | b'|' | b'`' => SEPARATOR,
            b'0'..=b'9' => DIGIT,
            b'a'..=b'f' | b'A'..=b'F' => LETTER,
            b'g'..=b'z' | b'G'..=b'Z' => LETTER | NOT_HEX,
            b'/' | b'\\' => SLASH,
            128.. => FOREIGN,
            _ => JOINER,
        };
        byte += 1;
    }
    table
};

/// The text by which an event is told from others.
pub(super) struct Wording<'a> {
    pub(super) text: Cow<'a, str>,
    /// For a stack trace, the line that was logged with it.
    logged: Option<&'a str>,
}

/// An event's title and text; of a stack trace, only its exception and where that was thrown.
pub(super) fn wording_of(input: &Input) -> Wording<'_> {
    let Input { title, text, .. } = input;
    let exception = exception_in(text).filter(|found| title.is_empty() || title == found.line);
    let joined = match &exception {
        Some(exception) => format!("{} {}", exception.line, exception.frame).into(),
        None if title.is_empty() => Cow::Borrowed(&**text),
        None => format!("{title} {text}").into(),
    };
    let text =
        if joined.is_ascii() { joined } else { joined.replace(char::is_whitespace, " ").into() };
    Wording { text, logged: exception.and_then(|_| input.text.lines().next()) }
}

/// Appends the tokens of an event, and returns how bad its words say it is.
pub(super) fn tokenise(wording: &Wording, subject: &str, tokens: &mut Tokens) -> Severity {
    let State { level, has_failure, .. } = Reader::read_all(&wording.text, subject, tokens);
    let Some(logged) = wording.logged else {
        return level.unwrap_or(if has_failure { Severity::Error } else { Severity::Info });
    };
    let level =
        Reader::read_all(logged, subject, &mut Tokens::new()).level.unwrap_or(Severity::Error);
    // The level is part of what a trace is, as it is of any other line.
    let end = wording.text.len() as u32;
    let token = Token {
        hash: level as u32,
        class: Class::Guard,
        field: u8::MAX,
        is_landmark: false,
        may_continue_name: false,
        span: (end, end),
    };
    tokens.push(token);
    level
}

#[derive(Default)]
struct State {
    field: u8,
    /// The role of the last word, while nothing but punctuation has followed it.
    role: Option<Role>,
    /// Set when the last token was a number: whether it was other than zero.
    number: Option<bool>,
    level: Option<Severity>,
    has_failure: bool,
    /// Whether the last word states a condition, as `approved` does, so that its truth matters.
    is_condition: bool,
    has_method: bool,
    has_status: bool,
    /// The first number that could be an HTTP status, should no key name one, and its span.
    bare_status: Option<([u8; 3], (u32, u32))>,
    /// Whether this is the query of a URL, whose words are a visitor's and not the log's.
    is_in_query: bool,
    /// That of the current atom.
    span: (u32, u32),
}

struct Reader<'a> {
    tokens: &'a mut Tokens,
    subject: &'a [u8],
    state: State,
}

/// A run of bytes between spaces and separators.
struct Atom<'a> {
    bytes: &'a [u8],
    /// The kinds of byte in it.
    kinds: u8,
    /// The separator that it touches on the left, or a space.
    before: u8,
    /// The byte after it.
    after: u8,
    /// Whether it touches a `=` or a single `:` on the left.
    is_assigned: bool,
}

impl Atom<'_> {
    fn is_enclosed(&self) -> bool {
        matches!((self.before, self.after), (b'\'', b'\'') | (b'[', b']') | (b'"', b'"'))
    }
}

impl Reader<'_> {
    fn read_all(text: &str, subject: &str, tokens: &mut Tokens) -> State {
        let mut reader = Reader { tokens, subject: subject.as_bytes(), state: State::default() };
        reader.read(text.as_bytes());
        if let State {
            has_method: true,
            has_status: false,
            bare_status: Some((digits, span)),
            ..
        } = reader.state
        {
            reader.state.span = span;
            reader.status(digits);
        }
        reader.state
    }

    /// Successes are alike within their class, but 500, 502 and 504 are three things.
    fn status(&mut self, digits: [u8; 3]) {
        let [class, ..] = digits;
        self.state.has_status = true;
        self.state.has_failure |= class == b'5';
        self.push(
            if class < b'4' { class.into() } else { hash_word(&digits) },
            Class::Guard,
            false,
        );
    }

    fn read(&mut self, text: &[u8]) {
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            let start = at;
            let mut kinds = 0;
            while let Some(kind) = text.get(at).map(|&byte| BYTES[byte as usize])
                && kind & (SPACE | SEPARATOR) == 0
            {
                kinds |= kind;
                at += 1;
            }
            let before = if start == 0 { b' ' } else { text[start - 1] };
            if at > start {
                let after = text.get(at).copied().unwrap_or(b' ');
                let is_assigned =
                    before == b'=' || (before == b':' && !text[..start].ends_with(b"::"));
                let bytes = &text[start..at];
                self.state.span = (start as u32, at as u32);
                self.atom(Atom { bytes, kinds, before, after, is_assigned });
                self.state.is_in_query |=
                    kinds & SLASH != 0 && after == b'=' && bytes.contains(&b'?');
                continue;
            }
            self.state.is_in_query &= byte > b' ' && byte != b'"';
            if byte <= b' ' && before > b' ' {
                self.state.field = self.state.field.saturating_add(1);
            }
            at += 1;
        }
    }

    fn atom(&mut self, mut atom: Atom) {
        // The full stop of a sentence does not make its last word a name.
        if atom.kinds & JOINER != 0 {
            let is_joiner = |byte: &u8| BYTES[*byte as usize] == JOINER;
            let Some(last) = atom.bytes.iter().rposition(|byte| !is_joiner(byte)) else { return };
            atom.bytes = &atom.bytes[..=last];
            // Dots may lead from a label to its value: `enabled......0`.
            if atom.kinds & SLASH == 0
                && let Some(dots) = atom.bytes.windows(3).position(|run| run == b"...")
            {
                let rest = &atom.bytes[dots..];
                let value = &rest[rest.iter().take_while(|&&byte| byte == b'.').count()..];
                for (bytes, after) in [(&atom.bytes[..dots], b' '), (value, atom.after)] {
                    let kinds = bytes.iter().fold(0, |kinds, &byte| kinds | BYTES[byte as usize]);
                    self.classify(Atom { bytes, kinds, after, ..atom });
                }
                return;
            }
            if !atom.bytes.iter().any(is_joiner) {
                atom.kinds &= !JOINER;
            }
        }
        self.classify(atom);
    }

    fn classify(&mut self, atom: Atom) {
        let (role, number) = (self.state.role.take(), self.state.number.take());
        if atom.bytes == self.subject || atom.bytes.is_empty() || self.state.is_in_query {
            self.variable(false);
        } else if atom.kinds & FOREIGN != 0 {
            self.foreign(&atom, role);
        } else if atom.kinds & (LETTER | SLASH) == 0 {
            self.number(&atom, role);
        } else if atom.kinds & (DIGIT | SLASH | JOINER) == 0 {
            self.word(&atom, role, number);
        } else {
            self.compound(&atom, role);
        }
    }

    fn foreign(&mut self, atom: &Atom, previous: Option<Role>) {
        /// Sixteen ideographs. More is a sentence, and no name.
        const MAX_VALUE_BYTES: usize = 48;
        // Scripts without spaces put a reading in the middle of their words.
        let wording = atom.bytes.iter().filter(|b| !b.is_ascii_digit() && **b != b'.');
        let hash = wording.fold(1, |hash, &byte| mix(hash, byte.into()));
        let is_value =
            (atom.is_enclosed() || atom.before == b'=' || previous == Some(Role::NameKey))
                && matches!(previous, None | Some(Role::NameKey))
                && atom.bytes.len() <= MAX_VALUE_BYTES
                && !states_outcome(atom.bytes);
        self.push((hash >> 32) as u32, if is_value { Class::Value } else { Class::Word }, false);
    }

    fn number(&mut self, atom: &Atom, role: Option<Role>) {
        let is_some = atom.bytes.iter().any(|byte| matches!(byte, b'1'..=b'9'));
        let is_whole = atom.bytes.iter().skip(1).all(u8::is_ascii_digit);
        self.variable(atom.bytes.len() >= 6 || atom.after == b':' || atom.before == b':');
        match (role, atom.bytes) {
            (Some(Role::OutcomeKey), &[class @ b'1'..=b'5', tens, units]) if is_whole => {
                self.status([class, tens, units]);
            }
            (Some(Role::OutcomeKey | Role::Failure), _) if is_whole && atom.bytes.len() <= 6 => {
                self.push(is_some.into(), Class::Guard, false);
            }
            (Some(Role::LevelKey), _) => self.push(hash_word(atom.bytes), Class::Guard, false),
            (_, digits) => {
                if let &[class @ b'2'..=b'5', tens @ b'0'..=b'2', units @ b'0'..=b'9'] = digits
                    && atom.before == b' '
                {
                    self.state.bare_status.get_or_insert(([class, tens, units], self.state.span));
                }
                self.state.number = Some(is_some);
            }
        }
    }

    fn word(&mut self, atom: &Atom, previous: Option<Role>, number: Option<bool>) {
        let in_header = usize::from(self.state.field) < HEADER_FIELDS;
        let stands_alone = atom.before == b' ' && atom.after == b' ';
        let role = match atom.bytes {
            &[letter] if number.is_some() && in_header && stands_alone && letter != b'B' => {
                level_of_letter(letter).map(Role::Level).or_else(|| role_of(atom.bytes))
            }
            b"level" if atom.is_enclosed() => Some(Role::LevelKey),
            word if names_exception(word) => Some(Role::Outcome),
            word => role_of(word),
        };
        // `1 error` and `2 errors` are one wording.
        let singular = atom.bytes.strip_suffix(b"s").filter(|_| number.is_some());
        let hash = hash_word(singular.unwrap_or(atom.bytes));
        let follows_variable = self.tokens.last().is_some_and(|last| last.class == Class::Variable);
        let is_marked = atom.is_assigned || atom.is_enclosed();
        self.state.role = role;
        self.state.has_method |=
            matches!(atom.bytes, b"GET" | b"POST" | b"PUT" | b"PATCH" | b"DELETE" | b"HEAD");
        let is_error = matches!(previous, Some(Role::Failure | Role::Level(Severity::Error)));
        let follows_condition =
            std::mem::replace(&mut self.state.is_condition, atom.bytes.ends_with(b"ed"));
        match role {
            Some(Role::Level(level)) => {
                let is_counted =
                    singular.is_some() || (is_plural(atom.bytes) && atom.after != b' ');
                if is_counted {
                    self.count_of_failures(number);
                    self.state.role = Some(Role::Failure);
                } else if in_header {
                    self.state.level.get_or_insert(level);
                } else {
                    self.state.has_failure |= level >= Severity::Error;
                }
                self.push(hash, Class::Guard, !is_counted);
            }
            Some(Role::Failure) => {
                self.count_of_failures(
                    number.filter(|_| atom.bytes.ends_with(b"s") || self.count_leads()),
                );
                self.state.has_failure |= number != Some(false) && atom.after != b'=';
                self.push(hash, Class::Guard, false);
            }
            Some(Role::Outcome) => self.push(hash, Class::Guard, false),
            Some(Role::Boolean)
                if follows_condition || is_error || previous == Some(Role::Outcome) =>
            {
                self.push(hash, Class::Guard, false);
            }
            Some(Role::Nothing) if is_error => self.push(hash, Class::Guard, false),
            Some(Role::Boolean | Role::Nothing) if atom.before != b' ' => self.variable(false),
            Some(Role::Unit) if number.is_some() => self.variable(false),
            Some(Role::Calendar) if follows_variable => self.variable(false),
            Some(Role::Calendar) => self.push(CALENDAR, Class::Word, false),
            _ if previous == Some(Role::OutcomeKey) && is_marked => {
                self.push(hash, Class::Guard, false)
            }
            _ => {
                let is_value = is_marked || previous == Some(Role::NameKey);
                let is_key = atom.after == b'=';
                self.push(
                    hash,
                    if is_value && !is_key { Class::Value } else { Class::Word },
                    atom.after == b':',
                );
                let is_verb = atom.bytes.ends_with(b"ed") || atom.bytes.ends_with(b"ing");
                if let Some(token) = self.tokens.last_mut() {
                    token.may_continue_name = atom.before == b' ' && !is_verb && !is_key;
                }
            }
        }
    }

    /// Whether the last number starts a clause, as in `3 passed, 0 failed`, and so is a count.
    /// In `job 0 failed` it is a name.
    fn count_leads(&self) -> bool {
        let before_number = self.tokens.iter().rev().find(|token| token.class != Class::Variable);
        before_number.is_none_or(|token| token.class == Class::Guard || token.is_landmark)
            || self.tokens.iter().filter(|token| token.class == Class::Variable).nth(1).is_some()
    }

    fn count_of_failures(&mut self, number: Option<bool>) {
        if let Some(is_some) = number {
            self.state.has_failure |= is_some;
            self.push(is_some.into(), Class::Guard, false);
        }
    }

    /// A path, an id, or a name with digits or punctuation in it.
    fn compound(&mut self, atom: &Atom, previous: Option<Role>) {
        let bytes = atom.bytes;
        // `failed: ORA-00942`, `java.io.IOException` and `0/3` each say what went wrong.
        let is_code = || {
            previous == Some(Role::Failure)
                && bytes[0].is_ascii_uppercase()
                && bytes.len() <= 12
                && bytes.contains(&b'-')
                && !bytes.iter().any(u8::is_ascii_lowercase)
        };
        if is_code() || (atom.kinds & (DIGIT | SLASH) == 0 && names_exception(bytes)) {
            return self.push(hash_word(bytes), Class::Guard, false);
        } else if bytes.starts_with(b"0/") && atom.kinds == DIGIT | SLASH {
            self.push(0, Class::Guard, false);
        }
        let letters = bytes.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        if atom.kinds & SLASH != 0
            && (letters == 0 || bytes.iter().filter(|&&b| BYTES[b as usize] == SLASH).count() > 1)
        {
            return self.variable(false);
        }
        if atom.kinds & DIGIT == 0 {
            // `ERR_QUOTA` and `read_block` name code and not things, so they are wording.
            let is_code = bytes.contains(&b'_')
                && !bytes.contains(&b'.')
                && !atom.is_assigned
                && !atom.is_enclosed();
            self.push(
                hash_word(bytes),
                if is_code { Class::Word } else { Class::Value },
                atom.after == b':',
            );
        } else if letters >= 2
            && atom.kinds & NOT_HEX != 0
            && bytes.len() <= letters + 2
            && atom.kinds & JOINER == 0
        {
            // `eth0`, `IPv6`: the letters say what it is, and the digits which one.
            self.push(hash_word(&bytes[..letters]), Class::Value, false);
        } else {
            self.variable(atom.after == b':');
            match (bytes, letters) {
                // glog puts the level in front of the date.
                ([letter, _, _, _, _], 1) if self.tokens.len() == 1 => {
                    if let Some(level) = level_of_letter(*letter) {
                        self.state.level = Some(level);
                        self.push(u32::from(*letter), Class::Guard, true);
                    }
                }
                ([b'H', b'T', b'T', b'P', b'/', ..], _) => self.state.role = Some(Role::OutcomeKey),
                _ => {}
            }
        }
        if atom.kinds & JOINER != 0 && atom.kinds & NOT_HEX != 0 {
            let last = bytes.rsplit(|byte| !byte.is_ascii_alphabetic()).next().unwrap_or_default();
            match role_of(last) {
                Some(Role::Failure | Role::Outcome) => {
                    self.push(hash_word(last), Class::Guard, false)
                }
                Some(Role::OutcomeKey) => self.state.role = Some(Role::OutcomeKey),
                _ => {}
            }
        }
    }

    fn variable(&mut self, is_landmark: bool) {
        // `Sat Jan` turn out to be part of a date only when the day follows.
        for token in self.tokens.iter_mut().rev().take_while(|token| token.hash == CALENDAR) {
            (token.hash, token.class) = (0, Class::Variable);
        }
        self.push(0, Class::Variable, is_landmark);
    }

    fn push(&mut self, hash: u32, class: Class, is_landmark: bool) {
        let State { field, span, .. } = self.state;
        self.tokens.push(Token { hash, class, field, is_landmark, may_continue_name: false, span });
    }
}

/// The hash of every month and weekday: they are times, with or without a number.
const CALENDAR: u32 = u32::MAX;

fn names_exception(word: &[u8]) -> bool {
    word.len() > 6 && (word.ends_with(b"Error") || word.ends_with(b"Exception"))
}

fn is_plural(word: &[u8]) -> bool {
    word.ends_with(b"s")
}

fn hash_word(word: &[u8]) -> u32 {
    xxh3_64(word) as u32
}
