//! From bytes to inputs: the encoding, then where each record ends, then what was shipped inside
//! it, then what that says.

mod documents;
mod encoding;
mod envelopes;
mod fields;
mod frames;
mod headers;
mod logs;
mod meaning;
mod multiline;
mod payloads;
mod reader;
pub mod syslog;
#[cfg(test)]
mod tests;

use std::path::Path;

use deja_model::{DateOrder, Input, decode_text};

pub use documents::past::{NotPast, PastProblem, PastProblems, may_hold_past, read_past};
pub(crate) use documents::runbook::SOURCE as RUNBOOKS;
pub use documents::runbook::read_runbook;
use documents::{junit, tickets};
use encoding::Transcoder;
use envelopes::Pod;
use frames::Framer;
pub use payloads::{Mapping, Mappings, OtlpEncoding, read_otlp, structured_cloud_event};
use reader::Reader;

/// How much of a stream's start is looked at to tell its layout.
const SNIFFED_BYTES: usize = 32 << 10;

/// Whether the sender may use `deja.` types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// It writes for deja. A broken JSON line is its mistake, and is refused.
    Trusted,
    /// It may carry strangers' text. A broken JSON line is text, and so is a `deja.` type.
    Untrusted,
}

impl From<bool> for Trust {
    fn from(is_trusted: bool) -> Self {
        if is_trusted { Self::Trusted } else { Self::Untrusted }
    }
}

/// What the settings say of how to read input.
#[derive(Debug, Clone, Default)]
pub struct Formats {
    /// How other JSON is read.
    pub mappings: Mappings,
    /// How a date such as `01/02/2026` is.
    pub date_order: DateOrder,
}

/// One record of a stream.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// Which line, row or JSON value of the stream it is from, from 0. A payload may hold several.
    pub item: usize,
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The byte from which a [resumed](Decoder::resumed) decoder would read its item first, if any.
    pub resume_at: Option<u64>,
    /// A hash of its bytes.
    pub hash: u64,
    /// A hash of its first line, which stays the same when a stack trace grows.
    pub opening: u64,
    /// Its bytes, if it is made of lines and they were [asked for](Decoder::keeping_bytes).
    pub bytes: Vec<u8>,
    /// What it says, or why it is refused.
    pub input: Result<Input, String>,
}

enum Layout {
    /// The first bytes, while they are too few to tell.
    Unknown(Vec<u8>),
    Lines(Framer),
    Tickets(Box<tickets::Table>),
    Report(Vec<u8>),
    /// A report that has been read, or refused.
    Over,
}

/// Reads a stream of JSON, plain lines, CSV or JUnit XML, a piece at a time.
///
/// It holds one record at most, and drops a record's bytes once they are past the size limit.
pub struct Decoder {
    transcoder: Transcoder,
    layout: Layout,
    reader: Reader,
}

impl Decoder {
    /// `source` is given to inputs that name none.
    pub fn new(source: &str, trust: Trust, formats: &Formats) -> Self {
        Self {
            transcoder: Transcoder::default(),
            layout: Layout::Unknown(Vec::new()),
            reader: Reader::new(source, trust, formats),
        }
    }

    /// For the file at `path`, whose name says where its inputs are from.
    pub fn of_file(path: &Path, trust: Trust, formats: &Formats) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let pod = Pod::of_log(path);
        let mut decoder =
            Self::new(&pod.as_ref().map_or(name, |pod| pod.source().into()), trust, formats);
        decoder.reader.pod = pod;
        if decoder.is_called(&[".jsonl", ".ndjson", ".json"]) {
            decoder.layout = Layout::Lines(Framer::skipping_remarks());
        }
        decoder
    }

    fn is_called(&self, endings: &[&str]) -> bool {
        let name = self.reader.source.to_lowercase();
        endings.iter().any(|end| name.trim_end_matches(".gz").ends_with(end))
    }

    /// The same decoder, whose records have their [bytes](Record::bytes).
    #[must_use]
    pub fn keeping_bytes(mut self) -> Self {
        self.reader.keeps_bytes = true;
        self
    }

    /// The same decoder, for a stream that goes on from a record's [`resume_at`](Record::resume_at).
    #[must_use]
    pub fn resumed(mut self, at: u64) -> Self {
        self.transcoder = Transcoder::Narrow { skipped: at };
        if let Layout::Unknown(_) = self.layout {
            self.layout = Layout::Lines(Framer::default());
        }
        self
    }

    /// Every record of a whole message.
    pub fn read_all(self, bytes: &[u8]) -> Vec<Record> {
        self.read_up_to(usize::MAX, bytes).unwrap_or_default()
    }

    /// The same, but nothing if the message has more than `most` records.
    pub fn read_up_to(mut self, most: usize, mut bytes: &[u8]) -> Option<Vec<Record>> {
        // With the whole in hand, an array can be told from a log line whatever it starts with.
        if let [b'[', items @ ..] = bytes.trim_ascii_start()
            && self.reader.trust == Trust::Trusted
            && !items.trim_ascii_start().starts_with(b"{")
            && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok()
        {
            (self.layout, bytes) = (Layout::Lines(Framer::inside_array()), items);
        } else if memchr::memchr3(b'\n', b'<', b'\r', bytes).is_none() {
            self.layout = Layout::Lines(Framer::default());
        }
        let mut records = Vec::new();
        for piece in bytes.chunks(64 << 10) {
            self.feed(piece, &mut records);
            if records.len() > most {
                return None;
            }
        }
        self.finish(&mut records);
        (records.len() <= most).then_some(records)
    }

    /// Takes the next piece, and appends the records that it completes.
    pub fn feed(&mut self, bytes: &[u8], records: &mut Vec<Record>) {
        let bytes = self.transcoder.feed(bytes, false);
        self.take(&bytes, records);
    }

    fn take(&mut self, bytes: &[u8], records: &mut Vec<Record>) {
        let reader = &mut self.reader;
        reader.skipped = self.transcoder.skipped();
        match &mut self.layout {
            _ if bytes.is_empty() => {}
            Layout::Lines(framer) => framer.feed(bytes, &mut |frame| reader.read(frame, records)),
            Layout::Tickets(table) => {
                table.feed(bytes, |line, hash, row| reader.add(line, hash, row, records))
            }
            Layout::Report(report) if report.len() + bytes.len() > junit::MAX_BYTES => {
                reader.add(
                    1,
                    0,
                    Err(format!(
                        "the report is larger than the limit of {} bytes",
                        junit::MAX_BYTES
                    )),
                    records,
                );
                self.layout = Layout::Over;
            }
            Layout::Report(report) => report.extend_from_slice(bytes),
            Layout::Unknown(start) => {
                start.extend_from_slice(bytes);
                let is_clear = match start.trim_ascii_start().first() {
                    Some(b'{' | b'[') => true,
                    Some(b'<') => false,
                    _ => memchr::memchr_iter(b'\n', start).nth(tickets::PREAMBLE_LINES).is_some(),
                };
                if is_clear || start.len() >= SNIFFED_BYTES {
                    self.choose_layout(records);
                }
            }
            Layout::Over => {}
        }
    }

    fn choose_layout(&mut self, records: &mut Vec<Record>) {
        let Layout::Unknown(start) = &mut self.layout else { return };
        let start = std::mem::take(start);
        let Some(first) = start.trim_ascii_start().first() else {
            return self.layout = Layout::Unknown(start[..start.len() % SNIFFED_BYTES].to_vec());
        };
        // By line, as records are, so that a header reads the same however much has come after it.
        let lines = || start[..sample_end(&start)].split_inclusive(|byte| b"\r\n".contains(byte));
        let text = || String::from_iter(lines().map(decode_text));
        let (name, order) = (&self.reader.source, self.reader.formats.date_order);
        let is_called_csv = self.is_called(&[".csv", ".tsv"]);
        self.layout = if matches!(first, b'{' | b'[') {
            Layout::Lines(Framer::default())
        } else if junit::starts(&text()) {
            Layout::Report(Vec::new())
        } else if let Some(table) = tickets::Table::sniff(&text(), is_called_csv, order) {
            Layout::Tickets(table.into())
        } else {
            if is_called_csv {
                tracing::warn!(source = %name, "no column is called summary, title or description, so each line is read as text");
            }
            Layout::Lines(Framer::default())
        };
        self.take(&start, records);
    }

    /// Gives up waiting for more lines of a stack trace. For when the stream has gone quiet.
    pub fn pause(&mut self, records: &mut Vec<Record>) {
        self.choose_layout(records);
        match &mut self.layout {
            Layout::Lines(framer) => {
                framer.release_text(&mut |frame| self.reader.read(frame, records));
                self.reader.pause(records);
            }
            Layout::Report(report) if junit::read(&decode_text(report)).is_ok() => {
                self.end_layout(records)
            }
            _ => {}
        }
    }

    /// Ends the stream.
    pub fn finish(&mut self, records: &mut Vec<Record>) {
        let bytes = self.transcoder.feed(&[], true);
        self.take(&bytes, records);
        self.choose_layout(records);
        self.end_layout(records);
    }

    fn end_layout(&mut self, records: &mut Vec<Record>) {
        let reader = &mut self.reader;
        match std::mem::replace(&mut self.layout, Layout::Over) {
            Layout::Lines(mut framer) => {
                framer.finish(&mut |frame| reader.read(frame, records));
                reader.finish(records);
            }
            Layout::Tickets(mut table) => {
                table.feed(&[], |line, hash, row| reader.add(line, hash, row, records))
            }
            Layout::Report(report) => {
                let hash = xxhash_rust::xxh3::xxh3_64(&report);
                match junit::read(&decode_text(&report)) {
                    Ok(events) => events
                        .into_iter()
                        .for_each(|(line, event)| reader.add(line, hash, Ok(event), records)),
                    Err(reason) => reader.add(1, hash, Err(reason), records),
                }
            }
            Layout::Unknown(_) | Layout::Over => {}
        }
    }
}

/// Where the sniffed part of a stream's start ends: after a line, so as not to cut a character.
fn sample_end(start: &[u8]) -> usize {
    match start.get(..SNIFFED_BYTES) {
        Some(sample) => memchr::memrchr2(b'\n', b'\r', sample).unwrap_or(SNIFFED_BYTES),
        None => start.len(),
    }
}

/// Whether bytes start as a gzip file does.
pub fn is_gzip(start: &[u8]) -> bool {
    start.starts_with(&[0x1f, 0x8b])
}

/// Reads one JSON object as an input with this `type`, for routes that take only that type.
pub fn read_typed(source: &str, type_name: &str, bytes: &[u8]) -> Result<Input, String> {
    let mut object = fields::parse_object(&decode_text(bytes))?;
    object.retain(|key, _| !key.eq_ignore_ascii_case("type"));
    object.insert("type".to_owned(), type_name.into());
    reader::with_source(fields::read_input(object, Trust::Trusted)?, source)
}
