//! Files and standard input, gzipped or not, from where the last run left off.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use deja_model::{Position, StreamId, Timestamp, is_binary};
use flate2::bufread::MultiGzDecoder;
use xxhash_rust::xxh3::Xxh3;

use super::runbooks::{Runbook, is_markdown, runbooks_in};
use crate::Delivery;
use crate::format::{Decoder, Formats, Record, Trust, is_gzip};

/// What is read at a time, and so about the size of a delivery. Each has a commit of its own.
const PIECE_BYTES: usize = 1 << 20;
/// Room is made for a record a line, but not for a piece full of blank ones.
const RESERVED_RECORDS: usize = PIECE_BYTES / 64;
/// How long a quiet pipe is given to send the rest of a stack trace.
const QUIET: Duration = Duration::from_millis(100);

pub(super) const BINARY: &str = "it is binary, or UTF-16 without a BOM; save it as UTF-8";

/// The inputs of one piece of a file.
#[derive(Debug, Default)]
pub struct Piece {
    /// What could be read.
    pub delivery: Delivery,
    /// The line on which each of those inputs starts.
    pub lines: Vec<u64>,
    /// The line of each record that could not, and why.
    pub refused: Vec<(u64, String)>,
}

/// A file that has been opened, but not yet read.
pub struct FileSource {
    path: PathBuf,
    trust: Trust,
    formats: Formats,
    /// The source of its inputs, if not its own name.
    source: Option<String>,
    runbook: Option<Runbook>,
    /// Missing for a pipe, which cannot be read twice.
    stream: Option<StreamId>,
    size: Option<u64>,
    modified: Timestamp,
}

/// `.jsonl` and `.json` files are always trusted.
pub(super) fn trust_of(path: &Path, otherwise: Trust) -> Trust {
    let name = path.to_string_lossy().to_lowercase();
    let is_json = [".jsonl", ".json"].iter().any(|end| name.trim_end_matches(".gz").ends_with(end));
    if is_json { Trust::Trusted } else { otherwise }
}

impl FileSource {
    /// Looks at `path`: a file, a folder of runbooks, or `-` for standard input.
    pub fn open(path: &Path, trust: Trust, formats: &Formats) -> io::Result<Vec<Self>> {
        let source = |path: &Path| Self {
            path: path.to_owned(),
            trust: trust_of(path, trust),
            formats: Formats::clone(formats),
            source: None,
            runbook: None,
            stream: None,
            size: None,
            modified: SystemTime::now().into(),
        };
        let metadata = (path != Path::new("-")).then(|| path.metadata()).transpose()?;
        match metadata {
            Some(metadata) if metadata.is_dir() || is_markdown(path) => match runbooks_in(path)? {
                found if found.is_empty() => Err(io::Error::other(
                    "it is a folder with no Markdown runbooks; name the files in it",
                )),
                found => Ok(found
                    .into_iter()
                    .map(|runbook| Self {
                        size: Some(0),
                        runbook: Some(runbook.clone()),
                        ..source(&runbook.path)
                    })
                    .collect()),
            },
            Some(metadata) if metadata.is_file() => {
                File::open(path)?;
                let stream = Some(StreamId::new("file", &path.canonicalize()?.to_string_lossy()));
                Ok(vec![Self {
                    stream,
                    size: Some(metadata.len()),
                    modified: metadata.modified()?.into(),
                    ..source(path)
                }])
            }
            _ => Ok(vec![source(path)]),
        }
    }

    /// Has it read as if it were `other`, so that what is learned of one's lines holds for both.
    pub fn pass_for(&mut self, other: &Self) {
        self.source = Some(other.name());
    }

    /// What to call it in messages.
    pub fn name(&self) -> String {
        if self.path == Path::new("-") {
            "stdin".to_owned()
        } else {
            self.path.display().to_string()
        }
    }

    /// The id under which its position is kept, unless it is a pipe.
    pub fn stream(&self) -> Option<StreamId> {
        self.stream
    }

    /// Its size on disk, unless it is a pipe.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Reads it, blocking. Records up to `position` are marked as redelivered, if the file still
    /// starts as it did. `progress` counts the bytes read from disk.
    pub fn read(
        &self,
        position: Option<Position>,
        progress: Arc<AtomicU64>,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<Piece>>>> {
        if let Some(runbook) = &self.runbook {
            let mut piece = Piece::default();
            match runbook.read() {
                Ok(fact) => (piece.delivery.inputs, piece.lines) = (vec![fact], vec![1]),
                Err(reason) => piece.refused.push((1, reason)),
            }
            return Ok(Box::new(std::iter::once(Ok(piece))));
        }
        let mut pieces = self.pieces(progress);
        pieces.known = position.map_or(Ok(0), |position| self.known_records(position))?;
        Ok(Box::new(pieces))
    }

    fn pieces(&self, progress: Arc<AtomicU64>) -> Pieces {
        let (path, (sender, bytes)) = (self.path.clone(), crossbeam_channel::bounded(2));
        // On its own thread, so that a quiet pipe blocks nothing else.
        std::thread::spawn(move || {
            let sent = pump(&path, progress, |piece| sender.send(Ok(piece)).is_ok());
            sent.map_err(|error| sender.send(Err(error)))
        });
        let name = self.source.clone().unwrap_or_else(|| self.name());
        let decoder = Decoder::of_file(Path::new(&name), self.trust, &self.formats);
        Pieces {
            bytes: Some(bytes),
            decoder,
            stream: self.stream,
            start: self.modified,
            position: Position::default(),
            known: 0,
            error: None,
        }
    }

    /// How many records were taken in before: none if the file has been replaced since.
    fn known_records(&self, durable: Position) -> io::Result<u64> {
        let (mut pieces, mut position) = (self.pieces(Arc::default()), Position::default());
        pieces.decoder = pieces.decoder.keeping_bytes();
        while let Some(records) = pieces.next_records() {
            for record in records {
                let before = position;
                position = advance(position, record.hash);
                if position == durable {
                    return Ok(durable.offset);
                } else if position.offset == durable.offset {
                    let all_but_last = position.mark >> 32 == durable.mark >> 32;
                    // The last record may have been read while it was still being written.
                    let has_grown = || {
                        prefix_hashes(&record.bytes).any(|hash| advance(before, hash) == durable)
                    };
                    return Ok(if all_but_last {
                        durable.offset - u64::from(!has_grown())
                    } else {
                        0
                    });
                }
            }
        }
        pieces.error.map_or(Ok(0), Err)
    }
}

/// The mark's low half is a hash of every record so far, and its high half of all but the last.
fn advance(position: Position, hash: u64) -> Position {
    let before = position.mark & u64::from(u32::MAX);
    let all = (before ^ hash).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    Position { offset: position.offset + 1, mark: before << 32 | all }
}

fn prefix_hashes(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.iter().scan(Xxh3::new(), |hasher, byte| {
        hasher.update(&[*byte]);
        Some(hasher.digest())
    })
}

/// Reads the file in pieces until it ends or `send` says to stop.
fn pump(
    path: &Path,
    progress: Arc<AtomicU64>,
    mut send: impl FnMut(Vec<u8>) -> bool,
) -> io::Result<()> {
    let raw: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut raw = BufReader::new(Counted(raw, progress));
    let mut reader: Box<dyn Read> =
        if is_gzip(raw.fill_buf()?) { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
    let (mut buffer, mut is_start) = (vec![0; PIECE_BYTES], true);
    loop {
        match reader.read(&mut buffer) {
            Ok(len) if std::mem::take(&mut is_start) && is_binary(&buffer[..len]) => {
                return Err(io::Error::other(BINARY));
            }
            Ok(len) if len > 0 && send(buffer[..len].to_vec()) => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            ended => return ended.map(drop),
        }
    }
}

struct Counted(Box<dyn Read>, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

/// The pieces of a file, in order. A quiet pipe yields an empty one now and then.
struct Pieces {
    bytes: Option<Receiver<io::Result<Vec<u8>>>>,
    decoder: Decoder,
    stream: Option<StreamId>,
    start: Timestamp,
    position: Position,
    /// How many records were taken in by an earlier run.
    known: u64,
    error: Option<io::Error>,
}

impl Pieces {
    fn next_records(&mut self) -> Option<Vec<Record>> {
        let (bytes, mut records) = (self.bytes.as_ref()?, Vec::new());
        // A slow disk must not cut a stack trace in two; only a pipe can go quiet.
        let next = match self.stream {
            Some(_) => bytes.recv().map_err(RecvTimeoutError::from),
            None => bytes.recv_timeout(QUIET),
        };
        match next {
            Ok(Ok(piece)) => {
                records.reserve(memchr::memchr_iter(b'\n', &piece).take(RESERVED_RECORDS).count());
                self.decoder.feed(&piece, &mut records);
            }
            Ok(Err(error)) => self.error = Some(error),
            Err(RecvTimeoutError::Timeout) => self.decoder.pause(&mut records),
            Err(RecvTimeoutError::Disconnected) => {
                self.decoder.finish(&mut records);
                self.bytes = None;
            }
        }
        Some(records)
    }
}

impl Iterator for Pieces {
    type Item = io::Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(records) = self.next_records() else { return self.error.take().map(Err) };
        let (mut piece, mut positions) = (Piece::default(), Vec::with_capacity(records.len()));
        piece.delivery.inputs.reserve(records.len());
        for record in records {
            self.position = advance(self.position, record.hash);
            match record.input {
                Ok(input) => {
                    piece.delivery.inputs.push(input);
                    piece.delivery.redelivered += usize::from(self.position.offset <= self.known);
                    piece.lines.push(record.line);
                    positions.push(self.position);
                }
                Err(reason) => piece.refused.push((record.line, reason)),
            }
        }
        (piece.delivery.stream, piece.delivery.start) =
            (self.stream.map(|stream| (stream, positions)), self.start);
        Some(Ok(piece))
    }
}
