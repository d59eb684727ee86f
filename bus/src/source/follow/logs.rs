//! The log files that are being read, and the generations that have to be read before a new one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use deja_model::{Position, StreamId, is_binary, printable};

use super::Halt;
use super::content::{Content, FileId, PIECE_BYTES};
use super::cursor::{Cursor, ticks_of, time_of};
use super::identity::{Candidate, Identity};
use super::rotation::{self, Kinship, Listed};
use super::tail::{Progress, Tail};
use crate::format::Decoder;
use crate::source::Port;
use crate::source::file::{BINARY, trust_of};
use crate::{Closed, Inlet};

pub(super) const MAX_FILES: usize = 512;

/// Logs of which only earlier generations are there, each with the time of its last change.
pub(super) type RotatedAway = BTreeMap<PathBuf, SystemTime>;

/// What was last seen under a log's name. It is stored as a position.
#[derive(Clone, Copy)]
struct Bookmark {
    /// The stream of that file, unless it was empty or has been read to its end.
    stream: Option<StreamId>,
    /// No generation that had last changed before this has anything left to read.
    since: SystemTime,
}

impl Bookmark {
    fn key(log: &Path) -> StreamId {
        StreamId::new("log", &log.to_string_lossy())
    }

    async fn load(inlet: &impl Inlet, log: &Path) -> Result<Option<Self>, Closed> {
        Ok(inlet.position(Self::key(log)).await?.map(|Position { offset, mark }| Self {
            stream: (offset != 0).then_some(StreamId(offset)),
            since: time_of(mark),
        }))
    }

    async fn store(self, inlet: &impl Inlet, log: &Path) -> Result<(), Closed> {
        let offset = self.stream.map_or(0, |stream| stream.0);
        inlet.seek(Self::key(log), Position { offset, mark: ticks_of(self.since) }).await
    }
}

pub(super) struct Logs<'a, I> {
    port: &'a Port<I>,
    trusts_all: bool,
    tails: BTreeMap<FileId, Tail>,
    /// Files that were truncated, until it is known whether a copy has the rest of their last line.
    truncated: Vec<Tail>,
    /// Empty files and copies, which are looked at again when they or the open files change.
    passed: HashMap<FileId, Listed>,
    binaries: HashMap<FileId, Listed>,
    /// The files that the patterns match.
    matched: HashSet<FileId>,
    /// When they were matched the time before. What is newer than that has not been seen.
    searched: Option<SystemTime>,
    /// Those that have been read to their end.
    rotated_away: RotatedAway,
    pub(super) problems: Vec<String>,
}

impl<'a, I: Inlet> Logs<'a, I> {
    pub(super) fn new(port: &'a Port<I>, trusts_all: bool) -> Self {
        Self {
            port,
            trusts_all,
            tails: BTreeMap::new(),
            truncated: Vec::new(),
            passed: HashMap::new(),
            binaries: HashMap::new(),
            matched: HashSet::new(),
            searched: None,
            rotated_away: RotatedAway::new(),
            problems: Vec::new(),
        }
    }

    /// Gives each file a piece in turn, and says whether any had one.
    pub(super) async fn poll(&mut self) -> Result<Progress, Closed> {
        let mut progress = Progress::Idle;
        for id in self.tails.keys().copied().collect::<Vec<_>>() {
            let Some(tail) = self.tails.remove(&id) else { continue };
            let log = tail.log.clone();
            match self.poll_one(tail).await {
                Ok(Progress::Idle) => {}
                Ok(other) if progress != Progress::Rewritten => progress = other,
                Ok(_) => {}
                Err(halt) => self.note(&log, halt)?,
            }
        }
        Ok(progress)
    }

    async fn poll_one(&mut self, mut tail: Tail) -> Result<Progress, Halt> {
        let progress = tail.read_on(self.port).await?;
        match progress {
            // It is opened again, under its whole first line.
            Progress::Rewritten if tail.has_outgrown_head()? => self.release(&tail).await?,
            Progress::Rewritten => {
                tail.pause(self.port).await?;
                self.passed.clear();
                self.truncated.push(tail);
            }
            Progress::Idle if tail.is_abandoned() => {
                self.release(&tail).await?;
                tail.finish(self.port).await?;
            }
            Progress::Read | Progress::Idle => _ = self.tails.insert(tail.content.id, tail),
        }
        Ok(progress)
    }

    /// Notes that nothing will be missed if this file is not found again.
    async fn release(&mut self, tail: &Tail) -> Result<(), Closed> {
        self.passed.clear();
        let (inlet, log) = (&self.port.inlet, resolved(&tail.log));
        match Bookmark::load(inlet, &log)
            .await?
            .filter(|bookmark| bookmark.stream == Some(tail.stream))
        {
            Some(bookmark) => Bookmark { stream: None, ..bookmark }.store(inlet, &log).await,
            None => Ok(()),
        }
    }

    fn note(&mut self, path: &Path, halt: Halt) -> Result<(), Closed> {
        match halt {
            Halt::Closed(closed) => return Err(closed),
            Halt::Unreadable(error) if error.kind() != ErrorKind::NotFound => {
                self.problems.push(format!("cannot read {}: {error}", path.display()));
            }
            // The next search tries again.
            Halt::Unreadable(_) | Halt::Unsettled => {}
        }
        Ok(())
    }

    /// Opens what has come to match since `listed_at`, and lets go of what no longer does.
    pub(super) async fn update(
        &mut self,
        mut files: Vec<Listed>,
        rotated_away: RotatedAway,
        listed_at: SystemTime,
    ) -> Result<(), Closed> {
        self.matched = files.iter().map(|file| file.id).collect();
        self.tails.iter_mut().for_each(|(id, tail)| tail.is_matched = self.matched.contains(id));
        self.passed.retain(|id, _| self.matched.contains(id));
        self.binaries.retain(|id, _| self.matched.contains(id));
        self.finish_rotated(rotated_away).await?;
        // An original comes before its copies, and brings its generations with it.
        files.sort_by_cached_key(|file| {
            (rotation::looks_rotated(&file.path), file.created, file.modified)
        });
        let mut is_complete = true;
        for file in files {
            let is_seen = self.tails.contains_key(&file.id)
                || self
                    .binaries
                    .get(&file.id)
                    .is_some_and(|was| was.created == file.created && was.len <= file.len)
                || self.passed.get(&file.id) == Some(&file);
            if is_seen {
                continue;
            } else if self.tails.len() >= MAX_FILES {
                self.problems.push(format!(
                    "more than {MAX_FILES} files match, so {} is not read",
                    file.path.display()
                ));
            } else if let Err(halt) = self.admit(&file).await {
                is_complete &= !matches!(halt, Halt::Unsettled);
                self.note(&file.path, halt)?;
            }
        }
        if is_complete {
            self.truncated.clear();
            self.searched = Some(listed_at);
        }
        Ok(())
    }

    /// Reads the rest of the logs that have no file under their own name.
    async fn finish_rotated(&mut self, logs: RotatedAway) -> Result<(), Closed> {
        let before = std::mem::take(&mut self.rotated_away);
        for (log, modified) in logs {
            if before.get(&log) != Some(&modified) {
                let bookmark = Bookmark::load(&self.port.inlet, &resolved(&log)).await?;
                if let Err(halt) = self.read_generations(&log, None, bookmark).await {
                    self.note(&log, halt)?;
                    continue;
                }
            }
            self.rotated_away.insert(log, modified);
        }
        Ok(())
    }

    async fn admit(&mut self, file: &Listed) -> Result<(), Halt> {
        let (inlet, path) = (&self.port.inlet, file.path.canonicalize()?);
        let mut content = Content::open(&path)?;
        let since = content.modified()?;
        if content.id != file.id {
            return Err(Halt::Unsettled);
        } else if content.is_packed() || is_binary(&content.read_at(0, PIECE_BYTES)?) {
            tracing::warn!(
                file = printable(&file.path.to_string_lossy()),
                "a file is passed over: {BINARY}"
            );
            self.binaries.insert(file.id, file.clone());
            return Ok(());
        }
        let mut live = Candidate { head: content.line_at(0)?, content, path: path.clone() };
        if let Some(log) = rotation::log_of(&file.path).filter(|log| log.exists()) {
            return self.begin(live, file, &log).await.map(drop);
        }

        let bookmark = Bookmark::load(inlet, &path).await?;
        let mut found = self.read_generations(&file.path, Some(&mut live), bookmark).await?;
        found.extend(self.tails.values().map(|tail| tail.stream));
        let mut missing =
            bookmark.and_then(|bookmark| bookmark.stream).filter(|last| !found.contains(last));
        let truncated = self.truncated.extract_if(.., |tail| tail.content.id == file.id).next();
        if let Some(tail) = truncated.filter(|tail| !found.contains(&tail.stream)) {
            let stream = tail.stream;
            if !tail.is_document() {
                self.report_gap(&file.path, "it was truncated, and there is no copy of it");
            }
            tail.finish(self.port).await?;
            // What is there now may start with the same lines.
            inlet.seek(stream, Cursor::START.into()).await?;
            missing = None;
        }

        let has_head = live.head.is_whole;
        let stream = self.begin(live, file, &file.path).await?;
        if missing.is_some() && missing != stream {
            self.report_gap(&file.path, "it was replaced, and there is no copy of what it held");
        }
        let stream = stream.filter(|_| has_head && self.tails.contains_key(&file.id));
        Ok(Bookmark { stream, since }.store(inlet, &path).await?)
    }

    /// Starts to follow a matched file, unless it is empty or a copy. Returns its stream.
    async fn begin(
        &mut self,
        mut candidate: Candidate,
        file: &Listed,
        log: &Path,
    ) -> Result<Option<StreamId>, Halt> {
        let is_empty = candidate.head.bytes.is_empty() && !candidate.head.is_whole;
        let identity =
            if is_empty { None } else { Some(self.identify(&mut candidate, log).await?) };
        match identity.and_then(Identity::place) {
            Some(place) => {
                let Candidate { content, head, .. } = candidate;
                self.tails.insert(
                    file.id,
                    Tail::new(content, head, log.to_owned(), place, self.decoder(log))?,
                );
            }
            None => _ = self.passed.insert(file.id, file.clone()),
        }
        Ok(identity.map(Identity::stream))
    }

    async fn identify(&mut self, candidate: &mut Candidate, log: &Path) -> Result<Identity, Halt> {
        let (port, trust) = (self.port, trust_of(log, self.trusts_all.into()));
        let decoder = || Decoder::of_file(log, trust, &port.formats);
        candidate.identify(log, &mut self.tails, &port.inlet, decoder).await
    }

    fn decoder(&self, log: &Path) -> Decoder {
        Decoder::of_file(log, trust_of(log, self.trusts_all.into()), &self.port.formats)
    }

    /// Reads what is left in a log's earlier generations, oldest first, and returns their streams.
    async fn read_generations(
        &mut self,
        log: &Path,
        mut live: Option<&mut Candidate>,
        bookmark: Option<Bookmark>,
    ) -> Result<Vec<StreamId>, Halt> {
        let path = live.as_ref().map_or_else(|| resolved(log), |live| live.path.clone());
        // Those that are open may have been removed, and once the bookmark has moved, their archives
        // are not looked at again.
        for tail in self.tails.values_mut().filter(|tail| tail.log == log) {
            tail.catch_up(self.port).await?;
        }
        let list = || tokio::task::block_in_place(|| rotation::relatives(&path));
        let relatives = list();
        let since = match bookmark {
            Some(bookmark) => Some(bookmark.since),
            None => self.last_begun(&relatives, log).await?.or(self.searched),
        };
        let mut streams = Vec::new();
        for file in &relatives {
            let is_recent = since.is_some_and(|since| ticks_of(file.modified) >= ticks_of(since));
            let is_generation = match rotation::kinship(&file.path, &path) {
                Some(Kinship::Generation) => true,
                Some(Kinship::Numbered) => !self.matched.contains(&file.id),
                Some(Kinship::Possible) | None => false,
            };
            let is_wanted = is_recent || (is_generation && self.matched.contains(&file.id));
            if is_wanted && !self.tails.contains_key(&file.id) {
                match self.read_generation(file, log, live.as_deref_mut(), is_generation).await {
                    Err(Halt::Unreadable(error)) if error.kind() == ErrorKind::NotFound => {
                        return Err(Halt::Unsettled);
                    }
                    Err(Halt::Unreadable(error)) if is_generation => {
                        self.report_gap(&file.path, &error.to_string())
                    }
                    Err(Halt::Unreadable(_)) => {}
                    read => streams.extend(read?),
                }
            }
        }
        // A rotation in the meantime may have hidden a generation.
        let names = |files: &[Listed]| {
            files.iter().map(|file| (file.path.clone(), file.id)).collect::<HashSet<_>>()
        };
        if names(&relatives) == names(&list()) { Ok(streams) } else { Err(Halt::Unsettled) }
    }

    /// A file whose name could be another writer's is read only if it was begun.
    async fn read_generation(
        &mut self,
        file: &Listed,
        log: &Path,
        live: Option<&mut Candidate>,
        is_generation: bool,
    ) -> Result<Option<StreamId>, Halt> {
        let Some(mut candidate) = open_relative(file)? else { return Ok(None) };
        let is_live = live.is_some();
        if let Some(live) = live.filter(|live| live.head == candidate.head)
            && candidate.content.created() >= live.content.created()
            && candidate.content.is_start_of(&mut live.content)?
        {
            // It has been copied, and not truncated.
            return Ok(None);
        }
        let identity = self.identify(&mut candidate, log).await?;
        // One that is matched, and not certainly this log's, is followed under its own name.
        let is_its_own = self.matched.contains(&file.id) && !(is_generation && is_live);
        let is_wanted = !is_its_own && (is_generation || matches!(identity, Identity::Known(..)));
        let Some((stream, cursor)) = identity.place().filter(|_| is_wanted) else {
            return Ok(Some(identity.stream()));
        };
        let Candidate { content, head, .. } = candidate;
        let mut tail =
            Tail::new(content, head, log.to_owned(), (stream, cursor), self.decoder(log))?;
        tail.catch_up(self.port).await?;
        if tail.content.is_packed() || self.tails.len() >= MAX_FILES {
            tail.finish(self.port).await?;
        } else {
            tail.is_matched = self.matched.contains(&file.id);
            self.tails.insert(file.id, tail);
        }
        Ok(Some(stream))
    }

    /// When the newest generation of which anything was read had last changed.
    async fn last_begun(
        &mut self,
        relatives: &[Listed],
        log: &Path,
    ) -> Result<Option<SystemTime>, Halt> {
        for file in relatives.iter().rev() {
            if self.tails.contains_key(&file.id) {
                continue;
            }
            let Ok(Some(mut candidate)) = open_relative(file) else { continue };
            if let Ok(Identity::Known(..)) = self.identify(&mut candidate, log).await {
                return Ok(Some(file.modified));
            }
        }
        Ok(None)
    }

    fn report_gap(&self, path: &Path, cause: &str) {
        let file = printable(&path.to_string_lossy());
        tracing::warn!(file, cause, "lines that were not read yet may be lost");
        metrics::counter!("deja_file_gaps_total").increment(1);
    }
}

/// Nothing if it is empty.
fn open_relative(file: &Listed) -> Result<Option<Candidate>, Halt> {
    let mut content = Content::open(&file.path)?;
    if content.id != file.id {
        return Err(Halt::Unsettled);
    } else if rotation::is_archive(&file.path) && !content.is_packed() {
        return Err(std::io::Error::other("of compressed files, only gzip is read").into());
    }
    let start = content.read_at(0, PIECE_BYTES)?;
    if start.is_empty() || is_binary(&start) {
        return Ok(None);
    }
    Ok(Some(Candidate { head: content.line_at(0)?, content, path: file.path.clone() }))
}

/// A path without links, whether or not its file is still there.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || {
        let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(folder.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}
