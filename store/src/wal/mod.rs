//! The write-ahead log: numbered commits, in segments that checkpoints retire.

pub(super) mod frame;

use std::io;
use std::sync::Arc;

use super::{CommitId, Disk, DiskFile, StoreError};

const MAGIC: &[u8; 8] = b"DEJA-WAL";
const SEGMENT_HEADER_BYTES: usize = 12;

fn segment_name(first: CommitId) -> String {
    format!("wal-{first:016}.log")
}

pub(super) fn first_commit_of(name: &str) -> Option<CommitId> {
    name.strip_prefix("wal-")?.strip_suffix(".log")?.parse().ok()
}

fn segment_header() -> Vec<u8> {
    /// The version of a segment's layout, which does not depend on what its records hold.
    const LAYOUT: u32 = 1;
    [&MAGIC[..], &LAYOUT.to_le_bytes()].concat()
}

struct Segment {
    first: CommitId,
    file: Box<dyn DiskFile>,
    len: u64,
}

impl Segment {
    fn create(disk: &dyn Disk, first: CommitId) -> Result<Self, StoreError> {
        let name = segment_name(first);
        let create = || -> io::Result<Self> {
            let file = disk.open(&name)?;
            file.resize(0)?;
            file.write(0, &segment_header())?;
            file.sync()?;
            disk.sync()?;
            Ok(Self { first, file, len: SEGMENT_HEADER_BYTES as u64 })
        };
        create().map_err(StoreError::io("create", disk.path(&name)))
    }
}

pub(super) struct Wal {
    disk: Arc<dyn Disk>,
    current: Segment,
    /// Earlier segments that no checkpoint has been given yet, with their sizes.
    sealed: Vec<(String, u64)>,
    next: CommitId,
    frame: Vec<u8>,
}

impl Wal {
    /// Replays every commit after `applied`, in order, and drops a torn tail.
    pub(super) fn open(
        disk: Arc<dyn Disk>,
        applied: CommitId,
        mut replay: impl FnMut(&[u8]) -> Option<()>,
    ) -> Result<Self, StoreError> {
        let names = disk.list().map_err(StoreError::io("list", disk.path("")))?;
        let mut firsts: Vec<_> = names.iter().filter_map(|name| first_commit_of(name)).collect();
        firsts.sort_unstable();
        let retired = firsts.iter().rposition(|&first| first <= applied + 1).unwrap_or(0);
        for first in firsts.drain(..retired) {
            let name = segment_name(first);
            disk.remove(&name).map_err(StoreError::io("remove", disk.path(&name)))?;
        }

        let mut next = firsts.first().map_or(applied + 1, |&first| first.min(applied + 1));
        let mut segments = Vec::new();
        for (index, &first) in firsts.iter().enumerate() {
            let reader = Reader { disk: &*disk, first, is_last: index + 1 == firsts.len() };
            if first != next {
                return Err(
                    reader.damaged(0, format!("commits {next} to {} are missing, so an earlier segment or a shard is lost or damaged", first - 1))
                );
            }
            segments.push(reader.replay(&mut next, &mut replay)?);
        }
        // A checkpoint starts a segment before it moves a shard, so shards are never ahead.
        if next <= applied || (segments.is_empty() && applied > 0) {
            let reader = Reader { disk: &*disk, first: applied + 1, is_last: true };
            return Err(reader.damaged(0, "the segment is missing".to_owned()));
        }
        let current = segments.pop().map_or_else(|| Segment::create(&*disk, next), Ok)?;
        let sealed = segments.iter().map(|s| (segment_name(s.first), s.len)).collect();
        Ok(Self { disk, current, sealed, next, frame: Vec::new() })
    }

    /// Writes and syncs one commit.
    pub(super) fn append(&mut self, payload: &[u8]) -> Result<(), StoreError> {
        frame::encode(self.next, payload, &mut self.frame);
        let Segment { first, file, len } = &mut self.current;
        if let Err(cause) = file.write(*len, &self.frame).and_then(|()| file.sync()) {
            // Recovery copes with the frame being there or not; this only frees its space.
            let _ = file.resize(*len);
            return Err(StoreError::io("write", self.disk.path(&segment_name(*first)))(cause));
        }
        *len += self.frame.len() as u64;
        self.next += 1;
        Ok(())
    }

    /// Starts a new segment, and returns the names of all before it.
    pub(super) fn rotate(&mut self) -> Result<Vec<String>, StoreError> {
        if self.current.first != self.next {
            let fresh = Segment::create(&*self.disk, self.next)?;
            let old = std::mem::replace(&mut self.current, fresh);
            self.sealed.push((segment_name(old.first), old.len));
        }
        Ok(self.sealed.drain(..).map(|(name, _)| name).collect())
    }

    pub(super) fn last_commit(&self) -> CommitId {
        self.next - 1
    }

    /// The size of the segments that no checkpoint has been given yet.
    pub(super) fn bytes(&self) -> u64 {
        self.current.len + self.sealed.iter().map(|(_, len)| len).sum::<u64>()
    }
}

/// Visits every sound frame in order, whatever lies between them, and says what was passed over.
pub(super) fn salvage_wal(
    disk: &dyn Disk,
    mut visit: impl FnMut(CommitId, &[u8]),
) -> Result<Vec<String>, StoreError> {
    let mut names = disk.list().map_err(StoreError::io("list", disk.path("")))?;
    names.retain(|name| first_commit_of(name).is_some());
    names.sort();
    let (mut losses, mut last) = (Vec::new(), 0);
    for name in names {
        let bytes = disk
            .open(&name)
            .and_then(|file| file.read_all())
            .map_err(StoreError::io("read", disk.path(&name)))?;
        let (mut at, mut sound_to) = (SEGMENT_HEADER_BYTES, SEGMENT_HEADER_BYTES);
        while at <= bytes.len() {
            let found = frame::decode(&bytes[at..]).filter(|&(commit, _)| commit > last);
            if at > sound_to && (found.is_some() || at == bytes.len()) {
                losses.push(format!(
                    "{name}: {} bytes from offset {sound_to} are unreadable",
                    at - sound_to
                ));
            }
            at += found.map_or(1, |(_, payload)| frame::HEADER_BYTES + payload.len());
            if let Some((commit, payload)) = found {
                visit(commit, payload);
                (last, sound_to) = (commit, at);
            }
        }
    }
    Ok(losses)
}

struct Reader<'a> {
    disk: &'a dyn Disk,
    first: CommitId,
    is_last: bool,
}

impl Reader<'_> {
    fn damaged(&self, offset: usize, problem: String) -> StoreError {
        let path = self.disk.path(&segment_name(self.first));
        StoreError::Damaged { path, place: format!("offset {offset}"), problem }
    }

    fn replay(
        &self,
        next: &mut CommitId,
        replay: &mut impl FnMut(&[u8]) -> Option<()>,
    ) -> Result<Segment, StoreError> {
        let name = segment_name(self.first);
        let failed = |action| StoreError::io(action, self.disk.path(&name));
        let file = self.disk.open(&name).map_err(failed("open"))?;
        let bytes = file.read_all().map_err(failed("read"))?;
        if !bytes.starts_with(&segment_header()) {
            return match self.is_last && bytes.len() <= SEGMENT_HEADER_BYTES {
                true => Segment::create(self.disk, self.first),
                false => Err(self.damaged(0, "this is not a segment's header".to_owned())),
            };
        }

        let (mut last_start, mut end) = (0, SEGMENT_HEADER_BYTES);
        while let Some((commit, payload)) = frame::decode(&bytes[end..]) {
            if commit != *next || replay(payload).is_none() {
                return Err(self.damaged(end, format!("this is not commit {next}")));
            }
            (last_start, end) = (end, end + frame::HEADER_BYTES + payload.len());
            *next += 1;
        }
        if end < bytes.len() {
            if !self.is_last || frame::has_later_commit(&bytes[end..], *next) {
                return Err(self.damaged(end, format!("commit {next} fails its checksum")));
            }
            let (file, dropped) = (self.disk.path(&name), bytes.len() - end);
            tracing::warn!(?file, offset = end, dropped, "dropped a torn, unacknowledged WAL tail");
            metrics::counter!("deja_wal_torn_tails_total").increment(1);
        }
        if self.is_last {
            // After a failed sync the cache can show bytes that the disk never got.
            let settle = || -> io::Result<()> {
                file.resize(end as u64)?;
                file.write(last_start as u64, &bytes[last_start..end])?;
                file.sync()?;
                self.disk.sync()
            };
            settle().map_err(failed("write"))?;
        }
        Ok(Segment { first: self.first, file, len: end as u64 })
    }
}
