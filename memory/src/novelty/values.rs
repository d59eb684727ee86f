//! Reads the values of an event: what each is, and where in its template it stands.

use deja_model::{Input, Severity};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::tokens::{Class, HEADER_FIELDS, Shape, Token, Tokens, mix, wording_of};
use super::vocabulary::{Quantity, Role, role_of, unit_of};

/// The values that are read of one event.
const MAX_VALUES: usize = 24;
/// From here on, a port is one that the system handed out.
const EPHEMERAL_PORTS: f32 = 32_768.0;
/// An `f32` says nothing of a longer number, which is an id in any case.
const MAX_DIGITS: usize = 15;
/// A run of this many digits in a name is a date or a serial number.
const SERIAL_DIGITS: usize = 6;
const UUID_BYTES: usize = 36;
/// Sets apart places that follow the same word. It is odd, so adding it never comes full circle early.
const REPEATED_PLACE_STEP: u32 = 0x9e37_79b9;

/// What a value looks like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    /// A number with a unit or a fraction: only ever a reading.
    Measure,
    /// Any other number: a reading, a counter or an id.
    Number,
    /// A name with digits in it, such as a host or a request.
    Id,
    /// A name without them.
    Name,
    /// A status, an error's number or an alert's name.
    Code,
    Port,
    Quoted,
    Domain,
    Path,
}

impl Form {
    /// Whether by its form alone it says which problem this is, and not just where.
    fn names_problem(self) -> bool {
        matches!(self, Self::Code | Self::Port | Self::Quoted | Self::Domain | Self::Path)
    }
}

/// A number, in milliseconds, bytes or percent if its unit is known.
#[derive(Debug, Clone, Copy)]
pub(super) struct Amount {
    pub(super) value: f32,
    pub(super) quantity: Quantity,
    /// What one of its unit is.
    pub(super) unit: f32,
    /// What one of its last digit is.
    pub(super) step: f32,
}

#[derive(Debug, Clone, Copy)]
enum Span {
    Wording(u32, u32),
    /// The index of an attribute.
    Attribute(u32),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Value {
    /// The same for the values that stand in one place of a template.
    pub(super) place: u32,
    pub(super) hash: u32,
    pub(super) form: Form,
    pub(super) amount: Option<Amount>,
    /// Which of the line's space-separated fields it is in.
    pub(super) field: u8,
    /// A hash of an id without its number: the `redis` of `redis-1`.
    stem: Option<u32>,
    span: Span,
}

impl Value {
    /// As the input that it was read from has it.
    pub(super) fn written(&self, input: &Input) -> String {
        match self.span {
            Span::Wording(start, end) => {
                let text = wording_of(input).text;
                text.get(start as usize..end as usize).unwrap_or_default().to_owned()
            }
            Span::Attribute(index) => {
                let pair = input.attrs.pairs().nth(index as usize);
                pair.map(|(key, value)| format!("{key}={value}")).unwrap_or_default()
            }
        }
    }

    /// None unless it is a name of some kind.
    pub(crate) fn mark(&self) -> Option<Mark> {
        let Self { place, hash, form, .. } = *self;
        let is_name = form.names_problem() || form == Form::Name;
        self.stem.or(is_name.then_some(hash)).map(|hash| Mark { place, hash, form })
    }
}

/// A value that may say which problem an event is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(super) place: u32,
    pub(super) hash: u32,
    pub(super) form: Form,
}

impl Mark {
    /// Whether two events of different templates each have a code, port, quoted name or domain,
    /// and have none of that kind in common.
    pub(crate) fn are_at_odds(a: &[Self], b: &[Self]) -> bool {
        [Form::Code, Form::Port, Form::Quoted, Form::Domain]
            .into_iter()
            .any(|form| Self::differ_in(form, a, b))
    }

    /// A hash of those marks that say which problem an event is; zero if there are none.
    pub(crate) fn problem_of(marks: impl Iterator<Item = Self>) -> u32 {
        marks.filter(Self::names_problem).fold(0, |all, mark| all.rotate_left(1) ^ mark.hash)
    }

    pub(crate) fn share_quoted_name(a: &[Self], b: &[Self]) -> bool {
        a.iter()
            .any(|mark| mark.form == Form::Quoted && b.iter().any(|other| other.hash == mark.hash))
    }

    pub(crate) fn differ_in_code(a: &[Self], b: &[Self]) -> bool {
        Self::differ_in(Form::Code, a, b)
    }

    fn differ_in(form: Form, a: &[Self], b: &[Self]) -> bool {
        let [mut a, b] = [a, b].map(|marks| marks.iter().filter(move |mark| mark.form == form));
        a.clone().next().is_some()
            && b.clone().next().is_some()
            && a.all(|mark| b.clone().all(|other| other.hash != mark.hash))
    }

    pub(super) fn names_problem(&self) -> bool {
        self.form.names_problem() || self.form == Form::Id
    }
}

pub(crate) fn marks_of(input: &Input) -> Vec<Mark> {
    let mut values = Vec::new();
    read(input, &mut values);
    values.iter().filter_map(Value::mark).collect()
}

/// Appends an event's values, and returns its shape.
pub(crate) fn read(input: &Input, values: &mut Vec<Value>) -> Shape {
    let wording = wording_of(input);
    let mut tokens = Tokens::new();
    let mut shape = Shape::of_tokens(input, &wording, &mut tokens);
    let first = values.len();
    let mut reader = Reader { text: wording.text.as_bytes(), values, first, has_clock: false };
    let level = level_in(reader.text, &tokens);
    let header_end = level.filter(|&level| ends_header(reader.text, &tokens[level]));
    reader.read(&tokens[header_end.map_or(0, |level| level + 1)..], input.subject.as_bytes());
    shape.is_logged = level.is_some() || reader.has_clock || input.attrs.severity().is_some();
    shape.has_clock = reader.has_clock
        || header_end.is_some_and(|level| tokens[..level].iter().any(|it| it.is_landmark));
    reader.read_attributes(input);
    shape
}

/// The index of a line's level.
fn level_in(text: &[u8], tokens: &[Token]) -> Option<usize> {
    let in_header = tokens.iter().take_while(|token| usize::from(token.field) < HEADER_FIELDS);
    let index = in_header.clone().position(|it| it.class == Class::Guard && it.is_landmark)?;
    let is_in_capitals = !atom(text, &tokens[index]).iter().any(u8::is_ascii_lowercase);
    let words_before = in_header.take(index).filter(|token| token.class == Class::Word).count();
    // In "the lookup of db.internal gave an error" it is a word like any other.
    (is_in_capitals || words_before <= 2).then_some(index)
}

/// Whether a logger wrote this level, so that what stands before it describes the logger. In
/// "MySQL error 1213" it is part of the message.
fn ends_header(text: &[u8], level: &Token) -> bool {
    let sign_before = (level.span.0 as usize).checked_sub(1).map(|at| text[at]);
    !atom(text, level).iter().any(u8::is_ascii_lowercase)
        || matches!(sign_before, Some(b'[' | b'=' | b'"' | b'<' | b':'))
}

fn atom<'a>(text: &'a [u8], token: &Token) -> &'a [u8] {
    &text[token.span.0 as usize..token.span.1 as usize]
}

struct Reader<'a> {
    text: &'a [u8],
    values: &'a mut Vec<Value>,
    /// The index of this event's first value.
    first: usize,
    has_clock: bool,
}

impl Reader<'_> {
    fn read(&mut self, tokens: &[Token], subject: &[u8]) {
        // A place is named by the wording before it, and by how many values have come since.
        let mut place = 0;
        let mut read_to = 0;
        for (index, token) in tokens.iter().enumerate() {
            if self.values.len() - self.first == MAX_VALUES {
                break;
            }
            let (start, end) = (token.span.0 as usize, token.span.1 as usize);
            let bytes = &self.text[start..end];
            if start < read_to || bytes.is_empty() {
                continue;
            }
            read_to = end;
            let has_digit = bytes.iter().any(u8::is_ascii_digit);
            if matches!(token.class, Class::Word | Class::Guard) {
                place = token.hash;
                if has_digit && !bytes.is_ascii() {
                    self.read_numbers_within(token);
                }
                continue;
            }
            place = place.wrapping_add(1);
            if bytes == subject {
                continue;
            } else if has_digit && self.is_clock(start, end) {
                self.has_clock = true;
                continue;
            }
            // "exited with 137" announces its code as "exit 137" does.
            let before = tokens[..index].iter().rfind(|token| atom(self.text, token) != b"with");
            let value = Value {
                place,
                hash: 0,
                form: Form::Name,
                amount: None,
                field: token.field,
                stem: None,
                span: Span::Wording(token.span.0, token.span.1),
            };
            let found = match self.number(start, end) {
                Some((amount, to)) => {
                    read_to = read_to.max(to);
                    self.as_number(value, amount, start..to, before, &tokens[index + 1..])
                }
                None => self.as_name(value, start, end, before),
            };
            found.into_iter().for_each(|value| self.push(value));
        }
    }

    fn push(&mut self, mut value: Value) {
        let own = &self.values[self.first..];
        if own.len() == MAX_VALUES {
            return;
        }
        while own.iter().any(|other| other.place == value.place) {
            value.place = value.place.wrapping_add(REPEATED_PLACE_STEP);
        }
        self.values.push(value);
    }

    fn byte(&self, at: Option<usize>) -> u8 {
        at.and_then(|at| self.text.get(at)).copied().unwrap_or(b' ')
    }

    /// Whether an atom is a date, or a part of a time of day.
    fn is_clock(&self, start: usize, end: usize) -> bool {
        let is_digit = |at: Option<usize>| self.byte(at).is_ascii_digit();
        // The colon of `10:05`, and not that of `10.0.0.10:80`.
        let is_time_colon = |at: usize| {
            let back = |steps| at.checked_sub(steps);
            let follows_hour = is_digit(back(1))
                && (!is_digit(back(2)) || !is_digit(back(3)))
                && self.byte(back(2)) != b'.'
                && self.byte(back(3)) != b'.';
            self.byte(Some(at)) == b':'
                && follows_hour
                && is_digit(Some(at + 1))
                && is_digit(Some(at + 2))
                && !is_digit(Some(at + 3))
        };
        let follows = |distance| start.checked_sub(distance).is_some_and(is_time_colon);
        let is_fraction = self.byte(start.checked_sub(1)) == b',' && follows(4);
        is_time_colon(end) || follows(1) || is_fraction || is_date(&self.text[start..end])
    }

    /// The number that an atom is, with its unit and its groups of thousands, and where those end.
    fn number(&self, start: usize, end: usize) -> Option<(Amount, usize)> {
        if let Some(amount) = compound_duration(&self.text[start..end]) {
            return Some((amount, end));
        }
        let (mut amount, mut at) = leading_number(self.text, start)?;
        let is_unit = |byte: &&u8| byte.is_ascii_alphabetic() || !byte.is_ascii() || **byte == b'%';
        let word = |from: usize| {
            &self.text[from..from + self.text[from..].iter().take_while(is_unit).count()]
        };
        let suffix = word(at);
        let rest = self.text.get(at + suffix.len()..end).unwrap_or_default();
        let unit = match suffix {
            _ if rest.iter().any(u8::is_ascii_alphanumeric) && !rest.starts_with(b"/s") => {
                return None;
            }
            [] if self.byte(Some(at)) == b' ' && at < self.text.len() => {
                unit_of(word(at + 1)).inspect(|_| at += 1 + word(at + 1).len())
            }
            [] => None,
            _ => Some(unit_of(suffix)?).inspect(|_| at += suffix.len()),
        };
        if let Some((quantity, unit)) = unit {
            amount =
                Amount { value: amount.value * unit, quantity, unit, step: amount.step * unit };
        }
        Some((amount, at))
    }

    fn as_number(
        &self,
        value: Value,
        amount: Amount,
        span: std::ops::Range<usize>,
        before: Option<&Token>,
        after: &[Token],
    ) -> Option<Value> {
        let sign_before = self.byte(span.start.checked_sub(1));
        let word_before = before.map_or(&[][..], |token| atom(self.text, token));
        let is_status =
            after.iter().any(|it| it.class == Class::Guard && it.span.0 as usize == span.start);
        let is_process_id =
            sign_before == b'[' && (span.len() > 3 || self.byte(span.start.checked_sub(2)) != b' ');
        let form = if amount.quantity != Quantity::Plain || amount.step < 1.0 {
            Form::Measure
        } else if is_process_id || is_calendar(word_before) {
            return None;
        } else if sign_before == b':' && is_host(word_before) {
            (amount.value < EPHEMERAL_PORTS).then_some(Form::Port)?
        } else if announces_code(word_before) || (is_status && amount.value >= 100.0) {
            Form::Code
        } else {
            Form::Number
        };
        Some(Value {
            hash: xxh3_64(&self.text[span.clone()]) as u32,
            form,
            amount: Some(amount).filter(|_| form != Form::Port && !is_status),
            span: Span::Wording(span.start as u32, span.end as u32),
            ..value
        })
    }

    fn as_name(
        &self,
        value: Value,
        start: usize,
        end: usize,
        before: Option<&Token>,
    ) -> Option<Value> {
        let word_before = before.map_or(&[][..], |token| atom(self.text, token));
        let sign_before = self.byte(start.checked_sub(1));
        let whole = &self.text[start..end];
        let is_port = sign_before == b':' && whole[0].is_ascii_digit() && is_host(word_before);
        // Of a URL, only the host and the port say whom it is about.
        let (start, name) = match whole.strip_prefix(b"//") {
            Some(rest) => (start + 2, rest.split(|&byte| byte == b'/').next()?),
            None if is_port => (start, whole.split(|&byte| byte == b'/').next()?),
            None => (start, whole.strip_suffix(b".").unwrap_or(whole)),
        };
        if name.is_empty() || is_calendar(name) {
            return None;
        }
        let is_quoted =
            matches!(sign_before, b'\'' | b'"' | b'`') && self.byte(Some(end)) == sign_before;
        let is_key = is_quoted && self.byte(Some(end + 1)) == b':';
        // In JSON every string is quoted, so there it says nothing.
        let is_field = matches!(self.byte(start.checked_sub(2)), b':' | b'=' | b',' | b'[');
        let form = match form_of(name) {
            _ if is_key => return None,
            _ if is_port => Form::Port,
            // Which page a visitor asked for is no part of what went wrong.
            _ if is_method(word_before) => return None,
            Form::Id
                if announces_code(word_before)
                    && name.len() <= SERIAL_DIGITS + 4
                    && !name.contains(&b'.') =>
            {
                Form::Code
            }
            Form::Id if name.starts_with(b"CVE-") => Form::Code,
            Form::Id if self.byte(Some(end)) == b':' && is_product_code(name) => Form::Code,
            Form::Name if is_quoted && !is_field => Form::Quoted,
            Form::Id
                if is_quoted
                    && !is_field
                    && name.iter().filter(|it| it.is_ascii_digit()).count() == 1
                    && !name.contains(&b'-') =>
            {
                Form::Quoted
            }
            form => form,
        };
        let span = Span::Wording(start as u32, (start + name.len()) as u32);
        let hash = if form == Form::Code { xxh3_64(name) as u32 } else { hash_name(name) };
        let is_place = word_before == b"on" || role_of(word_before) == Some(Role::NameKey);
        let stem = (form == Form::Id && !is_place).then(|| stem_of(name)).flatten();
        Some(Value { hash, form, stem, span, ..value })
    }

    /// Scripts without spaces have their numbers in the middle of their words.
    fn read_numbers_within(&mut self, token: &Token) {
        let mut at = token.span.0 as usize;
        let mut place = token.hash;
        while at < token.span.1 as usize {
            let Some((mut amount, end)) = leading_number(self.text, at) else {
                at += 1;
                continue;
            };
            if self.byte(Some(end)) == b'%' {
                amount.quantity = Quantity::Percent;
            }
            place = place.wrapping_add(1);
            let is_measure = amount.quantity != Quantity::Plain || amount.step < 1.0;
            self.push(Value {
                place,
                hash: xxh3_64(&self.text[at..end]) as u32,
                form: if is_measure { Form::Measure } else { Form::Number },
                amount: Some(amount),
                field: token.field,
                stem: None,
                span: Span::Wording(at as u32, end as u32),
            });
            at = end;
        }
    }

    fn read_attributes(&mut self, input: &Input) {
        for (index, (key, text)) in input.attrs.pairs().enumerate().take(MAX_VALUES) {
            let bytes = text.as_bytes();
            if bytes.is_empty() || is_date(bytes) || Severity::from_word(&text).is_some() {
                continue;
            }
            let amount = leading_number(bytes, 0).filter(|&(_, end)| end == bytes.len());
            let form = match amount {
                _ if key == "alertname" => Form::Code,
                Some((amount, _)) if amount.step < 1.0 => Form::Measure,
                Some(_) => Form::Number,
                None if bytes.iter().any(u8::is_ascii_digit) => Form::Id,
                None => Form::Name,
            };
            self.push(Value {
                place: xxh3_64(key.as_bytes()) as u32,
                hash: hash_name(bytes),
                form,
                amount: amount.map(|(amount, _)| amount),
                field: u8::MAX,
                stem: None,
                span: Span::Attribute(index as u32),
            });
        }
    }
}

/// The number that starts at `start`, and where it ends.
fn leading_number(text: &[u8], start: usize) -> Option<(Amount, usize)> {
    let digits_at = |at: usize| {
        text.get(at..).map_or(0, |rest| rest.iter().take_while(|it| it.is_ascii_digit()).count())
    };
    let is_negative = text.get(start) == Some(&b'-');
    let first = start + usize::from(is_negative);
    let mut end =
        first + Some(digits_at(first)).filter(|digits| (1..=MAX_DIGITS).contains(digits))?;
    if end - first <= 3 {
        while text.get(end) == Some(&b',') && digits_at(end + 1) == 3 {
            end += 4;
        }
    }
    let decimals = if text.get(end) == Some(&b'.') { digits_at(end + 1) } else { 0 };
    end += if decimals > 0 { 1 + decimals } else { 0 };
    let digits = text[first..end].iter().filter(|byte| byte.is_ascii_digit());
    let whole = digits.fold(0.0, |sum, digit| sum * 10.0 + f64::from(digit - b'0'));
    let step = if decimals == 0 { 1.0 } else { 0.1_f64.powi(decimals as i32) };
    let value = (if is_negative { -whole } else { whole } * step) as f32;
    let amount = Amount { value, quantity: Quantity::Plain, unit: 1.0, step: step as f32 };
    (value.is_finite() && amount.step.is_normal()).then_some((amount, end))
}

/// A duration as Go writes it: `47m12.5s`, `1h2m0s`.
fn compound_duration(text: &[u8]) -> Option<Amount> {
    const SECOND: f32 = 1e3;
    let (mut at, mut value) = (0, 0.0);
    for (letter, unit) in [(b'h', 3600.0 * SECOND), (b'm', 60.0 * SECOND), (b's', SECOND)] {
        let (part, end) = leading_number(text.strip_suffix(b"s")?, at)?;
        if text.get(end) == Some(&letter) {
            value += part.value * unit;
            at = end + 1;
        }
    }
    let amount = Amount { value, quantity: Quantity::Time, unit: SECOND, step: SECOND };
    (at == text.len() && text.contains(&b'm')).then_some(amount)
}

/// `ORA-00060`, `TS2345`.
fn is_product_code(name: &[u8]) -> bool {
    let (letters, rest) =
        name.split_at(name.iter().take_while(|it| it.is_ascii_uppercase()).count());
    let digits = rest.strip_prefix(b"-").unwrap_or(rest);
    !letters.is_empty() && (4..=5).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit)
}

/// A hash of what a numbered instance is an instance of, or of a path without its numbered parts.
fn stem_of(name: &[u8]) -> Option<u32> {
    if name.starts_with(b"/") {
        let parts = name.split(|&byte| byte == b'/');
        let named = parts.filter(|part| !part.iter().any(u8::is_ascii_digit));
        return Some(named.fold(1, |hash, part| mix(hash, xxh3_64(part))) as u32);
    }
    let host = name.split(|&byte| byte == b'.').next()?;
    let first_digit = host.iter().position(u8::is_ascii_digit)?;
    let stem = &host[..host[..first_digit].iter().rposition(|byte| b"-_".contains(byte))?];
    // What stands before a UUID, as `req` does, names no instance of anything.
    let is_in_uuid = |byte: &&u8| byte.is_ascii_hexdigit() || **byte == b'-';
    let is_uuid = host.iter().rev().take_while(is_in_uuid).count() >= UUID_BYTES;
    (!stem.is_empty() && !is_uuid).then(|| xxh3_64(stem) as u32)
}

fn form_of(name: &[u8]) -> Form {
    if name.iter().any(u8::is_ascii_digit) {
        Form::Id
    } else if name.contains(&b'/') || name.contains(&b'\\') {
        Form::Path
    } else if name.contains(&b'.') {
        Form::Domain
    } else {
        Form::Name
    }
}

/// `app-2026-03-01.log` is the same file as yesterday's, as far as news goes.
fn hash_name(name: &[u8]) -> u32 {
    let runs = || name.split(|byte| !byte.is_ascii_digit());
    let is_dated =
        runs().any(|run| run.len() >= SERIAL_DIGITS || (run.len() == 4 && run.starts_with(b"20")));
    if !is_dated {
        return xxh3_64(name) as u32;
    }
    let rest = name.iter().filter(|byte| !byte.is_ascii_digit());
    (rest.fold(1, |hash, &byte| mix(hash, byte.into())) >> 32) as u32
}

/// `2026-03-01`, `01/03/26`, `01/Mar/2026`, or a zone such as `+0100`.
fn is_date(bytes: &[u8]) -> bool {
    let mut parts = bytes.split(|byte| matches!(byte, b'-' | b'/' | b'.' | b'T'));
    let is_number = |part: &[u8], digits: &[usize]| {
        digits.contains(&part.len()) && part.iter().all(u8::is_ascii_digit)
    };
    match (parts.next(), parts.next(), parts.next()) {
        (Some(a), Some(b), Some(c)) if is_number(b, &[2]) || is_calendar(b) => {
            let is_address = bytes.contains(&b'.') && a.len() < 4 && c.len() < 4;
            is_number(a, &[2, 4]) && is_number(c, &[2, 4]) && !is_address
        }
        _ => bytes.len() == "+0100".len() && bytes[0] == b'+',
    }
}

fn is_calendar(word: &[u8]) -> bool {
    word.len() >= 2 && role_of(word) == Some(Role::Calendar)
}

fn is_host(word: &[u8]) -> bool {
    word.contains(&b'.') || word.starts_with(b"//") || word.contains(&b'-') || word == b"localhost"
}

fn is_method(word: &[u8]) -> bool {
    matches!(word, b"GET" | b"POST" | b"PUT" | b"PATCH" | b"DELETE" | b"HEAD")
}

/// `errno`, `response_code`, `SQLSTATE`, `signal`.
fn announces_code(word: &[u8]) -> bool {
    let last = word.rsplit(|byte| !byte.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_key = |word: &[u8]| {
        matches!(role_of(word), Some(Role::OutcomeKey | Role::Level(Severity::Error)))
    };
    is_key(last)
        || last.eq_ignore_ascii_case(b"signal")
        || last.ends_with(b"STATE")
        || last.ends_with(b"Code")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<String> {
        let (input, mut values) = (Input::event(text), Vec::new());
        read(&input, &mut values);
        values.iter().map(|value| format!("{:?} {}", value.form, value.written(&input))).collect()
    }

    #[test]
    fn each_value_is_read_with_its_form() {
        for (text, expected) in [
            ("Disk /var is 91% full on web-4", &["Path /var", "Measure 91%", "Id web-4"][..]),
            ("took 1,204 ms for 3.5GB", &["Measure 1,204 ms", "Measure 3.5GB"]),
            ("write failed, errno=28 after 3 tries", &["Code 28", "Number 3"]),
            ("no module named 'yaml'", &["Quoted yaml"]),
            (
                "dial db.internal:5432 from 10.0.0.1:51822",
                &["Domain db.internal", "Port 5432", "Id 10.0.0.1"],
            ),
            ("upstream http://10.0.0.5:7523/cart", &["Id 10.0.0.5", "Port 7523"]),
            ("MySQL error 1213 after 47m12.5s", &["Code 1213", "Measure 47m12.5s"]),
            ("ORA-00060: deadlock with 3.2G free", &["Code ORA-00060", "Measure 3.2G"]),
            ("the job exited with 137", &["Code 137"]),
            ("用时35毫秒", &["Number 35"]),
        ] {
            assert_eq!(values(text), expected, "{text}");
        }
    }

    #[test]
    fn instances_of_one_thing_have_one_mark() {
        let marks = |peer: &str| marks_of(&Input::event(format!("no answer from {peer}")));
        for [one, same, other] in [
            ["redis-1", "redis-12", "postgres-1"],
            ["shop-api-7d9f8b6c54-x2k4p", "shop-api-5c6b7d8f99-qwert", "grafana-5c6b7d8f99-q7w2e"],
            ["backup_orders_20260301", "backup_orders_20260302", "send_newsletter_20260301"],
            ["CVE-2024-3094", "CVE-2024-3094", "CVE-2021-44228"],
        ] {
            assert_eq!(marks(one), marks(same));
            assert_ne!(marks(one), marks(other));
        }
    }

    #[test]
    fn any_number_of_values_after_one_word_get_places_of_their_own() {
        let mut values = Vec::new();
        read(&Input::event("bit 0 ".repeat(100)), &mut values);
        let places: std::collections::BTreeSet<_> =
            values.iter().map(|value| value.place).collect();
        assert_eq!(places.len(), MAX_VALUES);
    }

    #[test]
    fn headers_clocks_and_process_ids_are_no_values() {
        for text in [
            "2026-03-01 10:00:01,114 4711 worker INFO idle",
            "Mar 2 11:30:00 cron[812]: idle since 2026-03-01T10:00:00Z",
            "[02/Mar/2026:08:00:00 +0000] idle",
        ] {
            assert_eq!(values(text), [""; 0], "{text}");
        }
    }
}
