//! From bytes to inputs: the encoding, then where each record ends, then what it says.

mod encoding;
mod fields;
mod frames;
mod multiline;
mod payloads;
#[cfg(test)]
mod tests;

use deja_model::{Input, Name};
use serde_json::Value;

use encoding::Transcoder;
use frames::{Frame, Framer, Kind};

/// Whether the sender may use `deja.` types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// It writes for deja. A broken JSON line is its mistake, and is refused.
    Trusted,
    /// It may carry strangers' text. A broken JSON line is text, and so is a `deja.` type.
    Untrusted,
}

/// One record of a stream.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// Which line or JSON value of the stream it is from, from 0. A payload may hold several.
    pub item: usize,
    /// The line on which it starts, from 1.
    pub line: u64,
    /// A hash of its bytes.
    pub hash: u64,
    /// What it says, or why it is refused.
    pub input: Result<Input, String>,
}

/// Reads a stream of JSON Lines, JSON documents or plain lines, a piece at a time.
///
/// It holds one record at most, and drops a record's bytes once they are past the size limit.
pub struct Decoder {
    transcoder: Transcoder,
    framer: Framer,
    reader: Reader,
}

struct Reader {
    source: Name,
    trust: Trust,
    items: usize,
    has_warned: bool,
}

impl Decoder {
    /// `source` is given to inputs that name none.
    pub fn new(source: &str, trust: Trust) -> Self {
        let source = deja_model::clip(source, deja_model::limits::NAME_BYTES).into();
        Self {
            transcoder: Transcoder::default(),
            framer: Framer::default(),
            reader: Reader { source, trust, items: 0, has_warned: false },
        }
    }

    /// Every record of a whole message.
    pub fn read_all(source: &str, trust: Trust, bytes: &[u8]) -> Vec<Record> {
        Self::read_up_to(usize::MAX, source, trust, bytes).unwrap_or_default()
    }

    /// The same, but nothing if the message has more than `most` records.
    pub fn read_up_to(
        most: usize,
        source: &str,
        trust: Trust,
        mut bytes: &[u8],
    ) -> Option<Vec<Record>> {
        let (mut decoder, mut records) = (Self::new(source, trust), Vec::new());
        // With the whole in hand, an array can be told from a log line whatever it starts with.
        if let [b'[', items @ ..] = bytes.trim_ascii_start()
            && trust == Trust::Trusted
            && !items.trim_ascii_start().starts_with(b"{")
            && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok()
        {
            decoder.framer.enter_array();
            bytes = items;
        }
        for piece in bytes.chunks(64 << 10) {
            decoder.feed(piece, &mut records);
            if records.len() > most {
                return None;
            }
        }
        decoder.finish(&mut records);
        (records.len() <= most).then_some(records)
    }

    /// Takes the next piece, and appends the records that it completes.
    pub fn feed(&mut self, bytes: &[u8], records: &mut Vec<Record>) {
        let bytes = self.transcoder.feed(bytes, false);
        self.framer.feed(&bytes, &mut |frame| self.reader.read(frame, records));
    }

    /// Gives up waiting for more lines of a stack trace. For when the stream has gone quiet.
    pub fn pause(&mut self, records: &mut Vec<Record>) {
        self.framer.release_text(&mut |frame| self.reader.read(frame, records));
    }

    /// Ends the stream.
    pub fn finish(&mut self, records: &mut Vec<Record>) {
        let bytes = self.transcoder.feed(&[], true);
        let mut emit = |frame: Frame| self.reader.read(frame, records);
        self.framer.feed(&bytes, &mut emit);
        self.framer.finish(&mut emit);
    }
}

impl Reader {
    fn read(&mut self, frame: Frame, records: &mut Vec<Record>) {
        let (text, hash, item) =
            (encoding::to_text(frame.bytes), xxhash_rust::xxh3::xxh3_64(frame.bytes), self.items);
        self.items += 1;
        let (source, line) = (self.source.clone(), frame.line);
        let mut add = |input: Result<Input, String>| {
            let input = input.and_then(|input| with_source(input, &source));
            records.push(Record { item, line, hash, input });
        };
        match frame.kind {
            Kind::Refused(reason) => add(Err(reason)),
            Kind::Text => add(Ok(Input::event(text))),
            Kind::Json => {
                let parsed = fields::parse_object(&text).map(Value::Object);
                match parsed.as_ref().ok().and_then(payloads::recognise) {
                    Some(events) => events.into_iter().map(Ok).for_each(add),
                    None => add(self.read_own(parsed, &text)),
                }
            }
        }
    }

    /// JSON that is no other tool's payload.
    fn read_own(&mut self, parsed: Result<Value, String>, text: &str) -> Result<Input, String> {
        match parsed {
            Ok(Value::Object(object)) if self.trust == Trust::Trusted => {
                fields::read_input(object, self.trust)
            }
            Err(reason) if self.trust == Trust::Trusted => Err(reason),
            Ok(Value::Object(object)) if fields::has_deja_type(&object) => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!(source = %self.source, "a line with a deja. type is read as plain text here; pass --trust to honour it");
                }
                Ok(Input::event(text))
            }
            Ok(Value::Object(object)) if fields::has_text(&object) => {
                fields::read_input(object, self.trust)
            }
            _ => Ok(Input::event(text)),
        }
    }
}

/// Gives an input its default source, and checks it against the limits.
fn with_source(mut input: Input, source: &str) -> Result<Input, String> {
    if input.source.is_empty() {
        input.source = source.into();
    }
    input.check().map(|()| input)
}

/// A whole file's text, whatever its encoding.
pub fn decode_text(bytes: &[u8]) -> String {
    encoding::to_text(&Transcoder::default().feed(bytes, true)).into_owned()
}

/// Reads one JSON object as an input with this `type`, for routes that take only that type.
pub fn read_typed(source: &str, type_name: &str, bytes: &[u8]) -> Result<Input, String> {
    let mut object = fields::parse_object(&decode_text(bytes))?;
    object.retain(|key, _| !key.eq_ignore_ascii_case("type"));
    object.insert("type".to_owned(), type_name.into());
    with_source(fields::read_input(object, Trust::Trusted)?, source)
}
