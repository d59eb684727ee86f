//! Makes records of frames: opens their envelopes, reads what they say, and numbers them.

use deja_model::{Input, Name, decode_text};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::envelopes::{Envelope, Item, Pod, Unwrapper};
use super::frames::{Frame, Kind};
use super::meaning::{self, Inputs};
use super::{Formats, Record, Trust, fields};

pub(super) struct Reader {
    pub(super) source: Name,
    pub(super) trust: Trust,
    pub(super) formats: Formats,
    /// Whose log it is, if its file's name says.
    pub(super) pod: Option<Pod>,
    /// The stream's bytes before the framer's first, unless the two do not count alike.
    pub(super) skipped: Option<u64>,
    pub(super) keeps_bytes: bool,
    unwrapper: Unwrapper,
    items: usize,
    has_warned: bool,
}

enum Content {
    Bare(Inputs),
    Wrapped(Box<Envelope>),
}

impl Reader {
    pub(super) fn new(source: &str, trust: Trust, formats: &Formats) -> Self {
        Self {
            source: deja_model::clip(source, deja_model::limits::NAME_BYTES).into(),
            trust,
            formats: formats.clone(),
            pod: None,
            skipped: None,
            keeps_bytes: false,
            unwrapper: Unwrapper::default(),
            items: 0,
            has_warned: false,
        }
    }

    /// Appends a record that is an item by itself.
    pub(super) fn add(
        &mut self,
        line: u64,
        hash: u64,
        input: Result<Input, String>,
        records: &mut Vec<Record>,
    ) {
        self.append(
            Item { line, hash, opening: hash, inputs: vec![input], ..Item::default() },
            records,
        );
    }

    pub(super) fn read(&mut self, frame: Frame, records: &mut Vec<Record>) {
        let hash = xxh3_64(frame.bytes);
        let first_break = memchr::memchr(b'\n', frame.bytes);
        let start = self.skipped.map(|skipped| frame.span.start + skipped);
        let item = Item {
            line: frame.line,
            resume_at: start.filter(|_| !frame.is_in_array),
            hash,
            opening: first_break.map_or(hash, |end| xxh3_64(&frame.bytes[..end])),
            bytes: if self.keeps_bytes { frame.bytes.to_vec() } else { Vec::new() },
            inputs: Vec::new(),
        };
        match self.content_of(frame) {
            Content::Bare(inputs) if self.unwrapper.is_empty() => {
                self.append(Item { inputs, ..item }, records);
            }
            Content::Bare(inputs) => self.unwrapper.pass(Item { inputs, ..item }, &self.formats),
            Content::Wrapped(envelope) => self.unwrapper.open(*envelope, item, &self.formats),
        }
        self.append_ready(records);
    }

    /// Gives up waiting for more lines of the traces in envelopes.
    pub(super) fn pause(&mut self, records: &mut Vec<Record>) {
        self.unwrapper.pause(&self.formats);
        self.append_ready(records);
    }

    pub(super) fn finish(&mut self, records: &mut Vec<Record>) {
        self.unwrapper.finish(&self.formats);
        self.append_ready(records);
    }

    fn content_of(&mut self, frame: Frame) -> Content {
        match frame.kind {
            Kind::Refused(reason) => Content::Bare(vec![Err(reason)]),
            Kind::Json => self.content_of_json(&decode_text(frame.bytes)),
            Kind::Cri if let Some(envelope) = Envelope::of_cri(frame.bytes) => {
                Content::Wrapped(envelope.into())
            }
            Kind::Cri | Kind::Text => {
                Content::Bare(meaning::of_text(&decode_text(frame.bytes), &self.formats))
            }
        }
    }

    fn content_of_json(&mut self, text: &str) -> Content {
        let object = match fields::parse_object(text) {
            Ok(object) => object,
            Err(reason) if self.trust == Trust::Trusted => return Content::Bare(vec![Err(reason)]),
            Err(_) => return Content::Bare(vec![Ok(Input::event(text))]),
        };
        if self.trust == Trust::Untrusted && !self.has_warned && fields::has_deja_type(&object) {
            tracing::warn!(source = %self.source, "a line with a deja. type is read as plain text here; pass --trust to honour it");
            self.has_warned = true;
        }
        let payload = Value::Object(object);
        if let Some(inputs) = meaning::by_mapping(&payload, &self.formats) {
            return Content::Bare(inputs);
        }
        match Envelope::of_json(&payload, self.formats.date_order) {
            Some(envelope) => Content::Wrapped(envelope.into()),
            None => Content::Bare(meaning::of_json(payload, text, self.trust, &self.formats)),
        }
    }

    fn append_ready(&mut self, records: &mut Vec<Record>) {
        while let Some(item) = self.unwrapper.next_ready() {
            self.append(item, records);
        }
    }

    fn append(&mut self, item: Item, records: &mut Vec<Record>) {
        let Item { line, resume_at, hash, opening, mut bytes, inputs } = item;
        for input in inputs {
            let input = input.and_then(|mut input| {
                self.pod.iter().for_each(|pod| pod.claim(&mut input));
                with_source(input, &self.source)
            });
            let bytes = std::mem::take(&mut bytes);
            records.push(Record { item: self.items, line, resume_at, hash, opening, bytes, input });
        }
        self.items += 1;
    }
}

/// Gives an input its default source, and checks it against the limits.
pub(super) fn with_source(mut input: Input, source: &str) -> Result<Input, String> {
    if input.source.is_empty() {
        input.source = source.into();
    }
    input.check().map(|()| input)
}
