//! One open file, read on from its cursor.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use deja_model::{Outcome, Position, StreamId};

use super::content::{COMPARED_BYTES, Content, Line, PIECE_BYTES};
use super::cursor::{Cursor, Prefix};
use super::{Halt, POLL_PERIOD};
use crate::format::{Decoder, Record};
use crate::source::Port;
use crate::{Backlog, Delivery, Inlet};

/// How long a writer is given to go on with a file that was rotated.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Read,
    /// It has nothing more for now.
    Idle,
    /// It no longer has what was read from it.
    Rewritten,
}

pub(super) struct Tail {
    pub(super) content: Content,
    /// The log that it is, or is a generation of.
    pub(super) log: PathBuf,
    pub(super) stream: StreamId,
    pub(super) is_matched: bool,
    head: Line,
    decoder: Decoder,
    cursor: Cursor,
    prefix: Prefix,
    /// The records that are still to come and that were taken in before.
    known: u64,
    /// The next byte to read, and the last few before it.
    offset: u64,
    recent: Vec<u8>,
    last_growth: Instant,
    is_paused: bool,
    /// For as long as each read leaves more behind it.
    backlog: Option<Backlog>,
}

impl Tail {
    pub(super) fn new(
        mut content: Content,
        head: Line,
        log: PathBuf,
        (stream, cursor): (StreamId, Cursor),
        decoder: Decoder,
    ) -> io::Result<Self> {
        let Cursor { offset, count, .. } = cursor;
        Ok(Self {
            prefix: Prefix::of(&mut content, offset)?,
            recent: if content.is_packed() { Vec::new() } else { content.before(offset)? },
            content,
            log,
            stream,
            is_matched: true,
            head,
            decoder: if offset > 0 { decoder.resumed(offset) } else { decoder },
            cursor: cursor.rewound(),
            known: count,
            offset,
            last_growth: Instant::now(),
            is_paused: false,
            backlog: None,
        })
    }

    /// Whether it no longer matches, and its writer has left it.
    pub(super) fn is_abandoned(&self) -> bool {
        !self.is_matched && self.last_growth.elapsed() > LINGER
    }

    /// Whether it is read from its start each time, as a report or a table is.
    pub(super) fn is_document(&self) -> bool {
        self.cursor.offset == 0
    }

    /// Whether it still has the first line that it is known by, and the bytes that were read last.
    pub(super) fn is_intact(&mut self) -> io::Result<bool> {
        Ok(self.content.is_packed()
            || (self.content.before(self.offset)? == self.recent
                && self.content.line_at(0)? == self.head))
    }

    /// Takes in the next piece.
    pub(super) async fn read_on(&mut self, port: &Port<impl Inlet>) -> Result<Progress, Halt> {
        let piece = self.content.read_at(self.offset, PIECE_BYTES)?;
        let start = || port.link.backlog_since(SystemTime::now());
        let backlog = self.backlog.take();
        self.backlog = (piece.len() == PIECE_BYTES).then(|| backlog.unwrap_or_else(start));
        // Checked afterwards, so that the piece is not from another content.
        if !self.is_intact()? {
            return Ok(Progress::Rewritten);
        } else if piece.is_empty() {
            if !self.is_paused && self.last_growth.elapsed() >= POLL_PERIOD {
                self.pause(port).await?;
            }
            return Ok(Progress::Idle);
        }
        let mut records = Vec::new();
        self.decoder.feed(&piece, &mut records);
        self.prefix.extend(&piece);
        self.offset += piece.len() as u64;
        self.recent.extend_from_slice(&piece[piece.len().saturating_sub(COMPARED_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(COMPARED_BYTES));
        self.cursor.modified = self.content.touched()?;
        (self.last_growth, self.is_paused) = (Instant::now(), false);
        self.take_in(port, records).await?;
        Ok(Progress::Read)
    }

    /// Takes in all that is there now.
    pub(super) async fn catch_up(&mut self, port: &Port<impl Inlet>) -> Result<(), Halt> {
        let end = if self.content.is_packed() { u64::MAX } else { self.content.len()? };
        while self.offset < end && self.read_on(port).await? == Progress::Read {}
        self.pause(port).await
    }

    /// Takes in the last whole lines, which wait in case a stack trace goes on from them.
    pub(super) async fn pause(&mut self, port: &Port<impl Inlet>) -> Result<(), Halt> {
        let mut records = Vec::new();
        self.decoder.pause(&mut records);
        self.is_paused = true;
        self.take_in(port, records).await
    }

    /// Takes in what is left, a line without its end too.
    pub(super) async fn finish(mut self, port: &Port<impl Inlet>) -> Result<(), Halt> {
        let mut records = Vec::new();
        self.decoder.finish(&mut records);
        self.take_in(port, records).await
    }

    /// Whether it was opened before its first line had ended, and that line has gone on since.
    pub(super) fn has_outgrown_head(&mut self) -> io::Result<bool> {
        Ok(!self.head.is_whole && self.content.line_at(0)?.bytes.starts_with(&self.head.bytes))
    }

    async fn take_in(&mut self, port: &Port<impl Inlet>, records: Vec<Record>) -> Result<(), Halt> {
        let (mut delivery, mut cursors) = (Delivery::default(), Vec::new());
        let refuse = |cursor: Cursor, reason: &str| {
            port.refuse(&format!("{}, from byte {}", self.log.display(), cursor.offset), reason, 1)
        };
        for record in records {
            self.cursor.advance(&record, &self.prefix);
            match record.input {
                _ if self.known > 0 => self.known -= 1,
                Ok(input) => {
                    delivery.inputs.push(input);
                    cursors.push(self.cursor);
                }
                Err(reason) => refuse(self.cursor, &reason),
            }
        }
        if !cursors.is_empty() {
            delivery.stream =
                Some((self.stream, cursors.iter().copied().map(Position::from).collect()));
            for (cursor, outcome) in cursors.into_iter().zip(port.deliver(delivery).await?) {
                if let Outcome::Refused(reason) = outcome {
                    refuse(cursor, &reason);
                }
            }
        }
        Ok(())
    }
}
