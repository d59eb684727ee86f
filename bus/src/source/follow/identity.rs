//! Knows a file by its content, so that a renamed, copied or compressed one goes on where it was.
//!
//! A first line names a row of streams, since many files can start alike. A file belongs to the one
//! whose cursor it has the records of.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use deja_model::StreamId;

use super::Halt;
use super::content::{Content, FileId, Line};
use super::cursor::Cursor;
use super::rotation::{family_of, looks_rotated};
use super::tail::Tail;
use crate::Inlet;
use crate::format::Decoder;

/// With this many files that start alike, the stream of the oldest is used again.
const KEPT_STREAMS: usize = 128;
/// A row has ended after this many streams without a position. One may have none yet, or no longer.
const ROW_GAP: usize = 4;
/// A copy is finished within this time of the last line that it misses.
const COPY_TIME: Duration = Duration::from_secs(1);

/// An open file that is not being read yet.
pub(super) struct Candidate {
    pub(super) content: Content,
    /// Its path, without links.
    pub(super) path: PathBuf,
    pub(super) head: Line,
}

pub(super) enum Identity {
    /// It was read before, up to here.
    Known(StreamId, Cursor),
    /// All that it has was read from another file, or will be.
    Copy(StreamId),
    /// It has all of this open file, and more.
    Successor(FileId),
    New(StreamId),
}

impl Candidate {
    /// Unless its name or its first line says otherwise, the same lines again are news.
    fn may_be_copy(&self) -> bool {
        looks_rotated(&self.path) || self.head.is_dated()
    }

    fn stream(&self, number: usize) -> StreamId {
        let family = if self.head.is_dated() { PathBuf::new() } else { family_of(&self.path) };
        let line = xxhash_rust::xxh3::xxh3_64(self.head.bytes.trim_ascii_end());
        StreamId::new("content", &format!("{}:{line:x}:{number}", family.display()))
    }

    pub(super) async fn identify(
        &mut self,
        tails: &mut BTreeMap<FileId, Tail>,
        inlet: &impl Inlet,
        decoder: impl Fn() -> Decoder,
    ) -> Result<Identity, Halt> {
        let (mut stored, mut unused, mut gap) = (Vec::new(), None, 0);
        for number in 0.. {
            let stream = self.stream(number);
            if let Some(tail) = tails.values_mut().find(|tail| tail.stream == stream) {
                gap = 0;
                if self.may_be_copy() && self.content.is_start_of(&mut tail.content)? {
                    return Ok(Identity::Copy(stream));
                } else if self.head.is_dated() && tail.content.is_start_of(&mut self.content)? {
                    return Ok(Identity::Successor(tail.content.id));
                } else if !tail.is_intact()? {
                    // It has just been truncated, and this may be its copy.
                    return Err(Halt::Unsettled);
                }
            } else if let Some(position) = inlet.position(stream).await? {
                gap = 0;
                stored.push((Cursor::from(position), stream));
            } else {
                unused.get_or_insert(stream);
                gap += 1;
                if gap == ROW_GAP {
                    break;
                }
            }
        }

        stored.sort_by_key(|&(cursor, _)| std::cmp::Reverse(cursor));
        for &(cursor, stream) in stored.iter().filter(|(cursor, _)| cursor.count > 0) {
            if cursor.is_in(&mut self.content, decoder())? {
                return Ok(Identity::Known(stream, cursor));
            }
        }
        if looks_rotated(&self.path) && !stored.is_empty() {
            // The original went on for a moment after it was copied, and was read further.
            let (len, modified) = (self.content.len()?, self.content.modified()?);
            let was_overtaken = |(cursor, _): &&(Cursor, _)| {
                cursor.offset >= len
                    && (self.head.is_dated() || modified <= cursor.modified + COPY_TIME)
            };
            if let Some(&(_, stream)) = stored.iter().find(was_overtaken) {
                return Ok(Identity::Copy(stream));
            }
        }

        let oldest = stored.iter().min_by_key(|(cursor, _)| cursor.modified);
        let reused = oldest.filter(|(cursor, _)| cursor.count == 0 || stored.len() >= KEPT_STREAMS);
        let stream =
            reused.map(|&(_, stream)| stream).or(unused).expect("a row ends with unused streams");
        let first = inlet.position(Cursor::first_stream(&self.content, &self.head)).await?;
        match first
            .map(|position| Cursor::from_first(position, &mut self.content, decoder()))
            .transpose()?
        {
            Some(Some(cursor)) => {
                inlet.seek(stream, cursor.into()).await?;
                inlet
                    .seek(Cursor::first_stream(&self.content, &self.head), Default::default())
                    .await?;
                Ok(Identity::Known(stream, cursor))
            }
            _ => Ok(Identity::New(stream)),
        }
    }
}
