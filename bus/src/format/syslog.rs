//! Syslog messages of RFC 3164 and RFC 5424, and their framing over TCP (RFC 6587).

use deja_model::{Input, Timestamp, clip, decode_text};
use syslog_loose::{Protocol, Variant};

use super::envelopes::{Envelope, Item, Part, Unwrapper};
use super::logs::levels::from_syslog;
use super::{Formats, headers};

/// The largest message: what a datagram can hold.
pub const MAX_BYTES: usize = 64 << 10;

/// Reads messages, and joins the lines of a trace that a program has sent one by one.
#[derive(Default)]
pub struct Joiner {
    unwrapper: Unwrapper,
    formats: Formats,
}

impl Joiner {
    /// One that reads what is inside a message with these settings.
    pub fn new(formats: &Formats) -> Self {
        Self { unwrapper: Unwrapper::default(), formats: formats.clone() }
    }

    /// Takes a message, and appends the events that it completes.
    pub fn push(&mut self, message: &[u8], events: &mut Vec<Result<Input, String>>) {
        self.unwrapper.open(open(message), Item::default(), &self.formats);
        self.append_ready(events);
    }

    /// Whether an event is held in case a trace goes on from it.
    pub fn is_waiting(&self) -> bool {
        !self.unwrapper.is_empty()
    }

    /// Appends the events that are held.
    pub fn flush(&mut self, events: &mut Vec<Result<Input, String>>) {
        self.unwrapper.finish(&self.formats);
        self.append_ready(events);
    }

    fn append_ready(&mut self, events: &mut Vec<Result<Input, String>>) {
        let inputs =
            std::iter::from_fn(|| self.unwrapper.next_ready()).flat_map(|item| item.inputs);
        events.extend(inputs.map(|input| input.and_then(|input| input.check().map(|()| input))));
    }
}

/// What has no syslog header is a line as a whole.
fn open(bytes: &[u8]) -> Envelope {
    let text = decode_text(bytes);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    // RFC 3164's time has neither year nor zone, so it is not used, and any leap year will do.
    let mut message = syslog_loose::parse_message_with_year(text, |_| 2000, Variant::Either);
    if let (None, Some((priority, rest))) = (message.severity, split_priority(text)) {
        // Python's handler, among others, sends no time and no host.
        (message.facility, message.severity) = syslog_loose::decompose_pri(priority);
        message.msg = rest;
    }
    let host = clip(message.hostname.unwrap_or_default(), 255);
    let mut input = Input::default();
    (input.source, input.subject) = ("syslog".into(), host.into());
    message
        .severity
        .inspect(|&level| input.attrs.set("severity", from_syslog(level as u8).as_str()));
    message.facility.inspect(|facility| input.attrs.set("facility", facility.as_str()));
    for (key, value) in message.structured_data.iter().flat_map(|element| element.params()) {
        input.attrs.0.entry(*key).or_insert(value.into());
    }
    if let (Protocol::RFC5424(_), Some(time)) = (message.protocol, message.timestamp) {
        input.time = Some(Timestamp::from_millis(time.timestamp_millis()));
        // Only a time to the microsecond tells a message that is sent again from its twin.
        let is_exact = !time.timestamp_subsec_micros().is_multiple_of(1000);
        input.id = is_exact.then(|| format!("{host}:{}", time.timestamp_micros()).into());
    }
    if let Some(program) = message.appname {
        input.text = format!("{program}: ");
        input.attrs.set("program", program);
    }

    // The parser takes the indentation for a part of the header.
    let header = text.strip_suffix(message.msg).unwrap_or_default();
    let indent = header[header.trim_end().len()..].strip_prefix(' ').unwrap_or_default();
    // `@cee:` is rsyslog's mark for a message in JSON.
    let said = message.msg.trim_start_matches('\u{feff}').trim_start_matches("@cee:");
    let said = if said.is_empty() && !message.structured_data.is_empty() { text } else { said };
    let line = [indent.as_bytes(), &headers::with_tab(said.as_bytes())].concat();
    let process = message.procid.map(|id| id.to_string()).unwrap_or_default();
    let part = match message.appname {
        Some(program) if !said.contains(['\n', '\r']) => {
            Part::of_stream([host, program, &process], false)
        }
        _ => Part::Record,
    };
    Envelope { outer: input, line, part }
}

fn split_priority(text: &str) -> Option<(u8, &str)> {
    let (priority, rest) = text.strip_prefix('<')?.split_once('>')?;
    Some((priority.parse().ok().filter(|&priority| priority < 192)?, rest))
}

/// Splits a TCP stream into messages, each either counted (`12 <34>…`) or ended by a line break.
#[derive(Default)]
pub struct Splitter {
    buffer: Vec<u8>,
    skipping: Option<Skip>,
    /// What reads the messages.
    pub joiner: Joiner,
}

/// What is left of a message that is too large.
enum Skip {
    Bytes(usize),
    Line,
}

impl Splitter {
    /// One whose messages are read with these settings.
    pub fn new(formats: &Formats) -> Self {
        Self { joiner: Joiner::new(formats), ..Self::default() }
    }

    /// Takes the next piece, and appends the messages that it completes.
    pub fn feed(&mut self, bytes: &[u8], messages: &mut Vec<Result<Input, String>>) {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.extend_from_slice(bytes);
        let mut at = 0;
        while let Some(used) = self.step(&buffer[at..], messages).filter(|&used| used > 0) {
            at += used;
        }
        buffer.drain(..at);
        self.buffer = buffer;
    }

    /// Ends the stream.
    pub fn finish(mut self, messages: &mut Vec<Result<Input, String>>) {
        if counted(&self.buffer).is_some() {
            messages.push(Err("the connection ended inside a message".to_owned()));
        } else if !self.buffer.trim_ascii().is_empty() {
            self.joiner.push(&self.buffer, messages);
        }
        self.joiner.flush(messages);
    }

    /// How many bytes are dealt with; nothing if more must come first.
    fn step(&mut self, rest: &[u8], messages: &mut Vec<Result<Input, String>>) -> Option<usize> {
        let too_large =
            || Err(format!("the message is larger than the limit of {MAX_BYTES} bytes"));
        let line_end = || memchr::memchr2(b'\n', 0, rest);
        match (self.skipping.take(), counted(rest)) {
            (Some(Skip::Bytes(left)), _) => {
                self.skipping = (left > rest.len()).then(|| Skip::Bytes(left - rest.len()));
                Some(left.min(rest.len()))
            }
            (Some(Skip::Line), _) => {
                self.skipping = line_end().is_none().then_some(Skip::Line);
                Some(line_end().map_or(rest.len(), |end| end + 1))
            }
            (None, Some((start, len))) if len > MAX_BYTES => {
                messages.push(too_large());
                self.skipping = Some(Skip::Bytes(len));
                Some(start)
            }
            (None, Some((start, len))) => {
                self.joiner.push(rest.get(start..start + len)?, messages);
                Some(start + len)
            }
            (None, None) if line_end().unwrap_or(rest.len()) > MAX_BYTES => {
                messages.push(too_large());
                self.skipping = Some(Skip::Line);
                Some(MAX_BYTES)
            }
            (None, None) => {
                let line = &rest[..line_end()?];
                self.joiner.push(line, messages);
                Some(line.len() + 1)
            }
        }
    }
}

/// Where a counted message starts, and its length.
fn counted(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = bytes.iter().take(10).take_while(|byte| byte.is_ascii_digit()).count();
    let len = str::from_utf8(&bytes[..digits]).ok()?.parse().ok().filter(|&len| len > 0)?;
    bytes[digits..].starts_with(b" <").then_some((digits + 1, len))
}

#[cfg(test)]
mod tests {
    use deja_model::Severity;

    use super::*;

    const OLD: &str = "<34>Oct 11 22:14:15 web-1 su[7]: 'su root' failed";
    const NEW: &str =
        "<165>1 2026-03-01T10:00:00.000123Z db-2 pg 7 - [x@1 db=\"shop\"] slow\nquery";

    fn read_all<'a>(messages: impl IntoIterator<Item = &'a [u8]>) -> Vec<Result<Input, String>> {
        let (mut joiner, mut events) = (Joiner::default(), Vec::new());
        messages.into_iter().for_each(|message| joiner.push(message, &mut events));
        joiner.flush(&mut events);
        events
    }

    fn read(message: &[u8]) -> Result<Input, String> {
        read_all([message]).remove(0)
    }

    #[test]
    fn a_trace_that_is_sent_line_by_line_is_one_event_of_its_own_process() {
        let lines = [
            (7, "ERROR failed"),
            (8, "started"),
            (7, "#011at a.B.c(B.java:1)"),
            (7, ""),
            (7, "  at d"),
        ];
        let headers: [fn(u8) -> String; 2] = [
            |process| format!("<27>Oct 11 22:14:15 web-1 shop[{process}]:"),
            |process| format!("<27>1 2026-03-01T10:00:00Z web-1 shop {process} - -"),
        ];
        for header in headers {
            let messages = lines.map(|(process, line)| format!("{} {line}", header(process)));
            let events = read_all(messages.iter().map(String::as_bytes));
            let texts: Vec<_> = events.into_iter().map(|event| event.unwrap().text).collect();
            assert_eq!(
                texts,
                ["shop: ERROR failed\n\tat a.B.c(B.java:1)\n  at d", "shop: started"]
            );
        }
    }

    #[test]
    fn both_kinds_of_header_give_host_program_and_severity() {
        let [old, new] = [OLD, NEW].map(|message| read(message.as_bytes()).unwrap());
        assert_eq!(
            (&*old.subject, &*old.text, old.attrs.severity()),
            ("web-1", "su: 'su root' failed", Some(Severity::Critical))
        );
        assert_eq!((old.id, old.time), (None, None));
        assert_eq!(
            (&*new.subject, &*new.text, new.attrs.text("db").as_deref()),
            ("db-2", "pg: slow\nquery", Some("shop"))
        );
        assert_eq!(
            (new.id.unwrap().as_str(), new.time),
            ("db-2:1772359200000123", "2026-03-01T10:00:00Z".parse().ok())
        );
    }

    #[test]
    fn a_message_without_a_time_keeps_its_priority() {
        for said in
            ["Disk full", "cart: queue is stuck", "2026-03-01 10:00:00,123 stuck", "1 job failed"]
        {
            let event = read(format!("<10>{said}\0").as_bytes()).unwrap();
            assert_eq!((&*event.text, event.attrs.severity()), (said, Some(Severity::Critical)));
        }
    }

    #[test]
    fn a_structured_line_inside_gives_its_message_and_level() {
        let event =
            read(br#"<14>Oct 11 22:14:15 web-1 cart[7]: {"level":50,"msg":"no stock"}"#).unwrap();
        assert_eq!(
            (&*event.subject, &*event.text, event.attrs.severity()),
            ("web-1", "cart: no stock", Some(Severity::Error))
        );
    }

    #[test]
    fn a_stream_splits_the_same_wherever_it_is_cut_and_goes_on_after_what_is_too_large() {
        let long = format!("<13>{}", "x".repeat(MAX_BYTES));
        let stream =
            format!("{OLD}\r\n{} {NEW}{long}\n{} {long}404 not found", NEW.len(), long.len());
        for size in [7, 1000, stream.len()] {
            let (mut splitter, mut messages) = (Splitter::default(), Vec::new());
            stream.as_bytes().chunks(size).for_each(|piece| splitter.feed(piece, &mut messages));
            splitter.finish(&mut messages);
            let texts: Vec<_> = messages
                .iter()
                .map(|message| message.as_ref().ok().map(|input| &*input.text))
                .collect();
            assert_eq!(
                texts,
                [
                    None,
                    None,
                    Some("su: 'su root' failed"),
                    Some("pg: slow\nquery"),
                    Some("404 not found")
                ]
            );
        }
    }
}
