//! What one record says.

use deja_model::{Input, Name};
use serde_json::Value;

use super::frames::{Frame, Kind};
use super::{Mappings, Record, Trust, encoding, fields, logfmt, payloads};

pub(super) struct Reader {
    pub(super) source: Name,
    pub(super) trust: Trust,
    /// The stream's bytes before the framer's first, unless the two do not count alike.
    pub(super) skipped: Option<u64>,
    mappings: Option<Mappings>,
    items: usize,
    has_warned: bool,
}

impl Reader {
    pub(super) fn new(source: &str, trust: Trust, mappings: &Mappings) -> Self {
        let source = deja_model::clip(source, deja_model::limits::NAME_BYTES).into();
        let mappings = (!mappings.is_empty()).then(|| Mappings::clone(mappings));
        Self { source, trust, skipped: None, mappings, items: 0, has_warned: false }
    }

    /// Appends a record that is an item by itself.
    pub(super) fn add(
        &mut self,
        line: u64,
        hash: u64,
        input: Result<Input, String>,
        records: &mut Vec<Record>,
    ) {
        let input = input.and_then(|input| with_source(input, &self.source));
        records.push(Record { item: self.items, line, resume_at: None, hash, input });
        self.items += 1;
    }

    pub(super) fn read(&mut self, frame: Frame, records: &mut Vec<Record>) {
        let (text, hash) =
            (encoding::to_text(frame.bytes), xxhash_rust::xxh3::xxh3_64(frame.bytes));
        let (source, item, line) = (self.source.clone(), self.items, frame.line);
        let resume_at = frame.start.zip(self.skipped).map(|(start, skipped)| start + skipped);
        self.items += 1;
        let mut add = |input: Result<Input, String>| {
            let input = input.and_then(|input| with_source(input, &source));
            records.push(Record { item, line, resume_at, hash, input });
        };
        match frame.kind {
            Kind::Refused(reason) => add(Err(reason)),
            Kind::Text => add(Ok(logfmt::read(&text).unwrap_or_else(|| Input::event(text)))),
            Kind::Json => {
                let parsed = fields::parse_object(&text).map(Value::Object);
                match parsed.as_ref().ok().and_then(|payload| self.read_foreign(payload)) {
                    Some(events) => events.into_iter().for_each(add),
                    None => add(self.read_own(parsed, &text)),
                }
            }
        }
    }

    /// Another tool's payload, by a mapping or else by its shape.
    fn read_foreign(&self, payload: &Value) -> Option<Vec<Result<Input, String>>> {
        let mut mappings = self.mappings.iter().flat_map(|mappings| mappings.iter());
        let mapped = mappings.find_map(|(name, mapping)| mapping.read(name, payload));
        let mapped = mapped.filter(|_| !payload.as_object().is_some_and(fields::has_deja_type));
        mapped.or_else(|| Some(payloads::recognise(payload)?.into_iter().map(Ok).collect()))
    }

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
pub(super) fn with_source(mut input: Input, source: &str) -> Result<Input, String> {
    if input.source.is_empty() {
        input.source = source.into();
    }
    input.check().map(|()| input)
}
