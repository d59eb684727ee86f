//! How far a file has been read, in a form that any copy of the file can be checked against.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use deja_model::{Position, StreamId};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::content::{Content, Line};
use crate::format::{Decoder, Record};

/// A position has 128 bits: 40 each for the offset and the time, and 24 each for the count and the digest.
const WIDE_BITS: u32 = 40;
const WIDE: u64 = (1 << WIDE_BITS) - 1;
const NARROW: u64 = u64::MAX >> WIDE_BITS;
/// The time's unit. File systems keep none much finer.
const TICK_MILLIS: u64 = 10;
const CHECKED_BYTES: usize = 16 << 10;
/// How much of a file's start a cursor vouches for. The whole of a job's log fits.
const PREFIX_BYTES: usize = 16 << 10;

/// The first bytes of a file, as far as they have been read.
#[derive(Default)]
pub(super) struct Prefix {
    bytes: Vec<u8>,
    hash: u64,
}

impl Prefix {
    /// What the content has before `offset`.
    pub(super) fn of(content: &mut Content, offset: u64) -> io::Result<Self> {
        let mut prefix = Self::default();
        prefix.extend(&content.read_at(0, offset.min(PREFIX_BYTES as u64) as usize)?);
        Ok(prefix)
    }

    pub(super) fn extend(&mut self, piece: &[u8]) {
        let room = PREFIX_BYTES - self.bytes.len();
        if room > 0 {
            self.bytes.extend_from_slice(&piece[..piece.len().min(room)]);
            self.hash = xxh3_64(&self.bytes);
        }
    }

    fn hash_before(&self, offset: u64) -> u64 {
        self.bytes.get(..offset as usize).map_or(self.hash, xxh3_64)
    }
}

/// Ordered by how far it has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cursor {
    /// A byte at which a record starts. A table or a report is always read from 0.
    pub(super) offset: u64,
    /// How many records from there on have been read.
    pub(super) count: u64,
    /// A hash of their first lines, and of the [`Prefix`] before them.
    digest: u64,
    /// When the file had last been [touched](Content::touched) by then.
    pub(super) modified: SystemTime,
}

impl Cursor {
    pub(super) const START: Self = Self { offset: 0, count: 0, digest: 0, modified: UNIX_EPOCH };

    /// The same place, before any of its records.
    pub(super) fn rewound(self) -> Self {
        Self { count: 0, digest: 0, ..self }
    }

    pub(super) fn advance(&mut self, record: &Record, prefix: &Prefix) {
        if let Some(offset) =
            record.resume_at.filter(|&start| (self.offset + 1..=WIDE).contains(&start))
        {
            *self = Self { offset, ..self.rewound() };
        }
        if self.count == 0 {
            self.digest = prefix.hash_before(self.offset);
        }
        self.count += 1;
        self.digest = xxh3_64_with_seed(&record.opening.to_le_bytes(), self.digest) & NARROW;
    }

    /// Whether the content starts alike and has, in the same place, the records that were read last.
    pub(super) fn is_in(self, content: &mut Content, decoder: Decoder) -> io::Result<bool> {
        let mut found = self.rewound();
        let prefix = Prefix::of(content, self.offset)?;
        read_records(content, decoder, self.offset, self.count, |record| {
            found.advance(record, &prefix)
        })?;
        Ok(found == self)
    }

    /// Where the first release kept the position of this file.
    pub(super) fn first_stream(content: &Content, head: &Line) -> StreamId {
        StreamId::new("follow", &format!("{}:{:x}", content.id.1, xxh3_64(&head.bytes)))
    }

    /// Reads such a position: an offset, and a mark whose low half counts the records from there. Its
    /// high half is zero, or a hash of the line at the offset or, at 0, of those records.
    pub(super) fn from_first(
        position: Position,
        content: &mut Content,
        decoder: Decoder,
    ) -> io::Result<Option<Self>> {
        const HASH: u64 = u64::MAX << 32;
        let Position { offset, mark } = position;
        let mut cursor = Self { offset, modified: content.touched()?, ..Self::START };
        let prefix = Prefix::of(content, u64::MAX)?;
        let mut hash = 0;
        read_records(content, decoder, offset, mark & !HASH, |record| {
            cursor.advance(record, &prefix);
            hash = xxh3_64_with_seed(&record.hash.to_le_bytes(), hash) & HASH;
        })?;
        if offset > 0 {
            hash = xxh3_64(&content.line_at(offset)?.bytes) & HASH;
        }
        Ok((cursor.count > 0 && [0, hash].contains(&(mark & HASH))).then_some(cursor))
    }
}

/// Hands on the first `count` records from `offset`, or as many as there are.
fn read_records(
    content: &mut Content,
    decoder: Decoder,
    mut offset: u64,
    mut count: u64,
    mut take: impl FnMut(&Record),
) -> io::Result<()> {
    let mut decoder = if offset > 0 { decoder.resumed(offset) } else { decoder };
    while count > 0 {
        let (bytes, mut records) = (content.read_at(offset, CHECKED_BYTES)?, Vec::new());
        match bytes.is_empty() {
            true => decoder.finish(&mut records),
            false => decoder.feed(&bytes, &mut records),
        }
        records.iter().take(count as usize).for_each(&mut take);
        count = if bytes.is_empty() { 0 } else { count.saturating_sub(records.len() as u64) };
        offset += bytes.len() as u64;
    }
    Ok(())
}

pub(super) fn ticks_of(time: SystemTime) -> u64 {
    (time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64 / TICK_MILLIS).min(WIDE)
}

pub(super) fn time_of(ticks: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis((ticks & WIDE) * TICK_MILLIS)
}

impl From<Cursor> for Position {
    fn from(cursor: Cursor) -> Self {
        Self {
            offset: cursor.count.min(NARROW) << WIDE_BITS | cursor.offset,
            mark: cursor.digest << WIDE_BITS | ticks_of(cursor.modified),
        }
    }
}

impl From<Position> for Cursor {
    fn from(Position { offset, mark }: Position) -> Self {
        Self {
            offset: offset & WIDE,
            count: offset >> WIDE_BITS,
            digest: mark >> WIDE_BITS,
            modified: time_of(mark),
        }
    }
}
