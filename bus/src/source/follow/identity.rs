//! Knows a file by its content, so that a renamed, copied or compressed one goes on where it was.
//!
//! A first line names a row of streams, since many files can start alike. A file belongs to the one
//! whose cursor it has the records of.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use deja_model::StreamId;

use super::Halt;
use super::content::{Content, FileId, Line};
use super::cursor::{Cursor, ticks_of};
use super::rotation::{Kinship, family_of, has_original, kinship, log_of};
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

#[derive(Clone, Copy)]
pub(super) enum Identity {
    /// It was read before, up to here.
    Known(StreamId, Cursor),
    /// All that it has was read from another file, or will be.
    Copy(StreamId),
    New(StreamId),
}

/// How a file stands to an open one with the same first line.
enum Relation {
    /// The open one has all of it.
    Part,
    /// It has all of the open one, and more.
    Successor,
    Stranger,
}

impl Identity {
    pub(super) fn stream(self) -> StreamId {
        let (Self::Known(stream, _) | Self::Copy(stream) | Self::New(stream)) = self;
        stream
    }

    /// Where to read on from, if anywhere.
    pub(super) fn place(self) -> Option<(StreamId, Cursor)> {
        match self {
            Self::Known(stream, cursor) => Some((stream, cursor)),
            Self::New(stream) => Some((stream, Cursor::START)),
            Self::Copy(_) => None,
        }
    }
}

impl Candidate {
    /// Under a log's own name and with no date in them, the same lines again are news.
    fn may_be_copy(&self) -> bool {
        has_original(&self.path) || self.head.is_dated()
    }

    /// Two services can write the same lines in the same second, so content alone makes no copy.
    fn may_stem_from(&self, open: &Tail, log: &Path) -> io::Result<bool> {
        let is_named_after =
            kinship(&self.path, &open.log).is_some_and(|kin| kin != Kinship::Possible);
        // Its original may be the open one, under a new name.
        let is_orphan = log_of(&self.path).is_some_and(|original| !original.exists());
        Ok(log == open.log || is_named_after || is_orphan || open.content.is_removed()?)
    }

    fn streams(&self) -> impl Iterator<Item = StreamId> + use<> {
        let family = if self.head.is_dated() { PathBuf::new() } else { family_of(&self.path) };
        let line = xxhash_rust::xxh3::xxh3_64(self.head.bytes.trim_ascii_end());
        (0_u32..).map(move |number| {
            StreamId::new("content", &format!("{}:{line:x}:{number}", family.display()))
        })
    }

    /// An open file of which this one has everything, and more, is closed.
    pub(super) async fn identify(
        &mut self,
        log: &Path,
        tails: &mut BTreeMap<FileId, Tail>,
        inlet: &impl Inlet,
        decoder: impl Fn() -> Decoder,
    ) -> Result<Identity, Halt> {
        let (mut stored, mut unused, mut gap) = (Vec::new(), None, 0);
        for stream in self.streams() {
            if let Some((&id, tail)) = tails.iter_mut().find(|(_, tail)| tail.stream == stream) {
                gap = 0;
                match self.relation_to(tail, log)? {
                    Relation::Part => return Ok(Identity::Copy(stream)),
                    Relation::Successor => _ = tails.remove(&id),
                    Relation::Stranger => continue,
                }
            }
            if let Some(position) = inlet.position(stream).await? {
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
        if let Some(identity) = self.find_among(&mut stored, &decoder)? {
            return Ok(identity);
        }
        let oldest = stored.iter().min_by_key(|(cursor, _)| cursor.modified);
        let reused = oldest.filter(|(cursor, _)| cursor.count == 0 || stored.len() >= KEPT_STREAMS);
        let stream =
            reused.map(|&(_, stream)| stream).or(unused).expect("a row ends with unused streams");
        self.adopt_first_position(stream, inlet, decoder()).await
    }

    fn relation_to(&mut self, open: &mut Tail, log: &Path) -> Result<Relation, Halt> {
        if !self.may_stem_from(open, log)? {
            Ok(Relation::Stranger)
        } else if self.may_be_copy() && self.content.is_start_of(&mut open.content)? {
            Ok(Relation::Part)
        } else if !open.is_intact()? {
            // It has just been truncated, and this may be its copy.
            Err(Halt::Unsettled)
        } else if self.head.is_dated() && open.content.is_start_of(&mut self.content)? {
            Ok(Relation::Successor)
        } else {
            Ok(Relation::Stranger)
        }
    }

    fn find_among(
        &mut self,
        stored: &mut [(Cursor, StreamId)],
        decoder: impl Fn() -> Decoder,
    ) -> io::Result<Option<Identity>> {
        let born = self.content.created().map(ticks_of);
        let is_older = |cursor: &Cursor| born.is_some_and(|born| ticks_of(cursor.modified) < born);
        // Of files that were read equally far, this is the first that was read after it was made.
        stored.sort_by_key(|(cursor, _)| {
            (Reverse((cursor.offset, cursor.count)), is_older(cursor), cursor.modified)
        });
        let may_be_copy = self.may_be_copy();
        let may_be_own = |cursor: &Cursor| cursor.count > 0 && (may_be_copy || !is_older(cursor));
        for &(cursor, stream) in stored.iter().filter(|(cursor, _)| may_be_own(cursor)) {
            if cursor.is_in(&mut self.content, decoder())? {
                return Ok(Some(Identity::Known(stream, cursor)));
            }
        }
        if stored.is_empty() || !has_original(&self.path) {
            return Ok(None);
        }
        // The original may have gone on for a moment after it was copied, and been read further.
        let (len, modified) = (self.content.len()?, self.content.modified()?);
        let has_overtaken = |cursor: &Cursor| {
            cursor.offset >= len
                && (self.head.is_dated() || modified <= cursor.modified + COPY_TIME)
        };
        Ok(stored
            .iter()
            .find(|(cursor, _)| has_overtaken(cursor))
            .map(|&(_, stream)| Identity::Copy(stream)))
    }

    /// Moves to `stream` the position that the first release kept for this file, if there is one.
    async fn adopt_first_position(
        &mut self,
        stream: StreamId,
        inlet: &impl Inlet,
        decoder: Decoder,
    ) -> Result<Identity, Halt> {
        let first = Cursor::first_stream(&self.content, &self.head);
        if let Some(position) = inlet.position(first).await?
            && let Some(cursor) = Cursor::from_first(position, &mut self.content, decoder)?
        {
            inlet.seek(stream, cursor.into()).await?;
            inlet.seek(first, Default::default()).await?;
            return Ok(Identity::Known(stream, cursor));
        }
        Ok(Identity::New(stream))
    }
}
