//! One open file, read on from its durable position.
//!
//! A file is known by its inode and its first line, since inodes are used again. Its position is
//! the byte at which a record starts, and how many records from there on are durable. The high half
//! of that count may hold a hash that tells a file that was written anew: of the line at that byte
//! or, at byte 0, of those records. A table or a report is always read from there.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use deja_model::{Outcome, Position, StreamId};

use super::{FileId, id_of};
use crate::format::{Decoder, Record, Trust};
use crate::source::Port;
use crate::source::file::trust_of;
use crate::{Closed, Delivery, Inlet};

const PIECE_BYTES: usize = 256 << 10;
const FIRST_LINE_BYTES: usize = 1024;
const HASH_BITS: u64 = u64::MAX << 32;
/// How much of what was read last must still be there, or the file was truncated and has grown back.
const RECHECKED_BYTES: usize = 64;
/// How long a writer is given to go on with a file that was rotated, or to end its first line.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum Halt {
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

pub(super) struct Tail {
    file: File,
    inode: u64,
    /// What it was called when it was found.
    pub(super) path: PathBuf,
    trust: Trust,
    pub(super) is_matched: bool,
    /// Missing until its first line is there.
    reading: Option<Reading>,
    last_growth: Instant,
    is_paused: bool,
    is_over: bool,
}

struct Reading {
    stream: StreamId,
    decoder: Decoder,
    /// The next byte to read, and the last few before it.
    offset: u64,
    recent: Vec<u8>,
    position: Position,
    /// A hash of the records so far.
    digest: u64,
    /// The records that are still to come and that an earlier run took in.
    known: u64,
}

impl Tail {
    /// Opens the file at `path`, whose inputs are named after `name`.
    pub(super) fn open(path: &Path, name: &Path, trusts_all: bool) -> io::Result<(FileId, Self)> {
        let file = File::open(path)?;
        let id = id_of(&file.metadata()?);
        let trust = trust_of(name, trusts_all.into());
        Ok((
            id,
            Self {
                file,
                inode: id.1,
                path: name.to_owned(),
                trust,
                is_matched: true,
                reading: None,
                last_growth: Instant::now(),
                is_paused: false,
                is_over: false,
            },
        ))
    }

    /// Whether it no longer matches, and has been read to its end.
    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    /// Whether an earlier run has read some of it.
    pub(super) async fn was_begun(&self, inlet: &impl Inlet) -> Result<bool, Closed> {
        let Ok(Some(stream)) = self.identify() else { return Ok(false) };
        Ok(inlet.position(stream).await?.is_some())
    }

    fn read_at(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes =
            vec![0; most.min(self.file.metadata()?.len().saturating_sub(offset) as usize)];
        if !bytes.is_empty() {
            let len = tokio::task::block_in_place(|| self.file.read_at(&mut bytes, offset))?;
            bytes.truncate(len);
        }
        Ok(bytes)
    }

    fn identify(&self) -> io::Result<Option<StreamId>> {
        let start = self.read_at(0, FIRST_LINE_BYTES)?;
        let is_all_there = start.len() == FIRST_LINE_BYTES
            || (!start.is_empty() && self.last_growth.elapsed() > LINGER);
        let end = memchr::memchr(b'\n', &start).or(is_all_there.then_some(start.len()));
        let name = |end| format!("{}:{:x}", self.inode, xxhash_rust::xxh3::xxh3_64(&start[..end]));
        Ok(end.map(|end| StreamId::new("follow", &name(end))))
    }

    /// A hash of the line at `offset`, in the high half; zero while that line is unfinished.
    fn line_mark(&self, offset: u64) -> io::Result<u64> {
        let bytes = self.read_at(offset, FIRST_LINE_BYTES)?;
        let end = memchr::memchr(b'\n', &bytes)
            .or((bytes.len() == FIRST_LINE_BYTES).then_some(FIRST_LINE_BYTES));
        Ok(end.map_or(0, |end| xxhash_rust::xxh3::xxh3_64(&bytes[..end]) & HASH_BITS))
    }

    fn digest_of_first(&self, mut count: u64, mut decoder: Decoder) -> io::Result<u64> {
        let (mut digest, mut offset) = (0, 0);
        loop {
            let (bytes, mut records) = (self.read_at(offset, PIECE_BYTES)?, Vec::new());
            match bytes.is_empty() {
                true => decoder.finish(&mut records),
                false => decoder.feed(&bytes, &mut records),
            }
            records.truncate(count as usize);
            digest = records.iter().fold(digest, digest_with);
            count -= records.len() as u64;
            offset += bytes.len() as u64;
            if count == 0 || bytes.is_empty() {
                return Ok(digest);
            }
        }
    }

    async fn begin(&self, port: &Port<impl Inlet>) -> Result<Option<Reading>, Halt> {
        let Some(stream) = self.identify()? else { return Ok(None) };
        let size = self.file.metadata()?.len();
        let durable = port.inlet.position(stream).await?.filter(|durable| durable.offset < size);
        let Position { offset, mark } = durable.unwrap_or_default();
        let (hash, count) = (mark & HASH_BITS, mark & !HASH_BITS);
        let source = self.path.file_name().unwrap_or_default().to_string_lossy();
        let decoder = || Decoder::new(&source, self.trust, &port.mappings);
        let is_same = hash == 0
            || hash
                == match offset {
                    0 => self.digest_of_first(count, decoder())?,
                    _ => self.line_mark(offset)?,
                };
        let (offset, known) = if is_same { (offset, count) } else { (0, 0) };
        let decoder = if offset > 0 { decoder().resumed(offset) } else { decoder() };
        Ok(Some(Reading {
            stream,
            decoder,
            offset,
            recent: Vec::new(),
            position: Position { offset, mark: 0 },
            digest: 0,
            known,
        }))
    }

    /// Takes in all that is there now, with the last lines, which would else wait for a quiet spell.
    pub(super) async fn catch_up(&mut self, port: &Port<impl Inlet>) -> Result<(), Halt> {
        while self.read_on(port).await? {}
        let (Some(mut reading), mut records) = (self.reading.take(), Vec::new()) else {
            return Ok(());
        };
        reading.decoder.pause(&mut records);
        self.take_in(port, &mut reading, records).await?;
        self.reading = Some(reading);
        Ok(())
    }

    /// Takes in the next piece, and says whether there was one.
    pub(super) async fn read_on(&mut self, port: &Port<impl Inlet>) -> Result<bool, Halt> {
        let is_abandoned = !self.is_matched && self.last_growth.elapsed() > LINGER;
        let reading = match self.reading.take() {
            None => self.begin(port).await?,
            begun => begun,
        };
        let Some(mut reading) = reading else {
            self.is_over = is_abandoned;
            return Ok(false);
        };
        let bytes = self.read_at(reading.offset - reading.recent.len() as u64, PIECE_BYTES)?;
        let (piece, mut records) = (bytes.strip_prefix(&reading.recent[..]), Vec::new());
        match piece {
            None => reading.decoder.finish(&mut records),
            Some([]) if is_abandoned => {
                reading.decoder.finish(&mut records);
                self.is_over = true;
            }
            Some([]) if self.is_paused || self.last_growth.elapsed() < super::POLL_PERIOD => {}
            Some([]) => {
                reading.decoder.pause(&mut records);
                self.is_paused = true;
            }
            Some(piece) => {
                reading.decoder.feed(piece, &mut records);
                reading.offset += piece.len() as u64;
                reading.recent = bytes[bytes.len().saturating_sub(RECHECKED_BYTES)..].to_vec();
                (self.last_growth, self.is_paused) = (Instant::now(), false);
            }
        }
        self.take_in(port, &mut reading, records).await?;
        self.reading = if piece.is_some() {
            Some(reading)
        } else {
            tracing::info!(file = ?self.path, "a file was truncated; reading it from its start");
            // Its new first line may be the old one.
            port.inlet.rewind(reading.stream).await?;
            self.last_growth = Instant::now();
            None
        };
        Ok(piece.is_some_and(|piece| !piece.is_empty()))
    }

    async fn take_in(
        &self,
        port: &Port<impl Inlet>,
        reading: &mut Reading,
        records: Vec<Record>,
    ) -> Result<(), Closed> {
        let (mut delivery, mut positions) = (Delivery::default(), Vec::new());
        let refuse = |position: Position, reason: &str| {
            port.refuse(
                &format!("{}, from byte {}", self.path.display(), position.offset),
                reason,
                1,
            )
        };
        for record in records {
            reading.position =
                match record.resume_at.filter(|&start| start > reading.position.offset) {
                    Some(offset) => Position { offset, mark: 1 },
                    None => Position { mark: reading.position.mark + 1, ..reading.position },
                };
            reading.digest = digest_with(reading.digest, &record);
            let hash = if reading.position.offset == 0 { reading.digest } else { 0 };
            match record.input {
                _ if reading.known > 0 => reading.known -= 1,
                Ok(input) => {
                    delivery.inputs.push(input);
                    positions
                        .push(Position { mark: reading.position.mark | hash, ..reading.position });
                }
                Err(reason) => refuse(reading.position, &reason),
            }
        }
        if let Some(last) = positions.last_mut() {
            if last.offset > 0 {
                last.mark |= self.line_mark(last.offset).unwrap_or(0);
            }
            delivery.stream = Some((reading.stream, positions.clone()));
            for (position, outcome) in positions.into_iter().zip(port.deliver(delivery).await?) {
                if let Outcome::Refused(reason) = outcome {
                    refuse(position, &reason);
                }
            }
        }
        Ok(())
    }
}

fn digest_with(digest: u64, record: &Record) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&record.hash.to_le_bytes(), digest) & HASH_BITS
}
