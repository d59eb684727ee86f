//! What cannot be made again from the repository: notes, trajectories, patterns and feedback.
//!
//! It is a [`Memory`](deja_memory::Memory) like the daemon's. Each record is kept with it as JSON, and its text
//! is a memory, so it has the same WAL, encryption, recall and evaluator.

mod backing;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use deja_memory::protocol::{Change, Read, ReadReply};
use deja_memory::{Batch, Edit, MemorySettings, Observe, Pause, Perception};
use deja_model::{Feedback, Input, Intent, Reference, Timestamp, filled};
use deja_store::{Directory, Keys, stored_cost};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LoadModel;
use crate::error::{Error, Result, refuse};
use backing::Backing;

/// The version of the records' JSON, which stands before each.
const VERSION: u8 = 1;
const NUMBER_BITS: u32 = 56;
/// The key under which an early commit lists the memories of records that are not written yet.
const UNFINISHED: u64 = (b'?' as u64) << NUMBER_BITS;
/// The key of a hash of the settings, and the bytes that the memory allows records under them.
const ALLOWANCE: u64 = (b'#' as u64) << NUMBER_BITS;

/// Something that the journal keeps. Its id is its letter and a number that is never used again.
pub(crate) trait Record: Serialize + DeserializeOwned {
    const LETTER: u8;
    const NAME: &'static str;
    /// The most that are kept.
    const LIMIT: usize;
    /// Whether it may have a text to be recalled by.
    const HAS_MEMORY: bool = true;

    fn id(number: u64) -> String {
        format!("{}{number}", char::from(Self::LETTER))
    }

    fn number(id: &str) -> Option<u64> {
        id.strip_prefix(char::from(Self::LETTER))?
            .parse()
            .ok()
            .filter(|number| (1..1 << NUMBER_BITS).contains(number))
    }

    /// Number 0 holds the last number that was given out.
    fn key(number: u64) -> u64 {
        u64::from(Self::LETTER) << NUMBER_BITS | number
    }
}

/// Its key, its name and its id.
type NewRecord = (u64, String, String);

/// A transaction: its records are written in one commit, when it is [closed](Self::close). Others
/// wait while it is open.
///
/// The memory asks for a commit whenever enough has changed, so the texts of a large transaction go
/// ahead of its records. If those never follow, the next transaction deletes the texts.
pub(crate) struct Journal {
    backing: Backing,
    records: BTreeMap<u64, Vec<u8>>,
    /// The keys of the records that were changed or removed.
    changed: BTreeSet<u64>,
    max_bytes: usize,
    unfinished: Vec<NewRecord>,
    pub(crate) now: Timestamp,
    _lock: File,
}

impl Journal {
    pub(crate) fn open(
        folder: &Path,
        keys: &Keys,
        settings: &MemorySettings,
        load_model: &LoadModel,
    ) -> Result<Self> {
        let lock = crate::home::wait_for_lock(&folder.join("journal.lock"))?;
        let disk = Arc::new(Directory::lock(&folder.join("journal"))?);
        let (backing, records) = Backing::open(disk, keys, settings, load_model)?;
        let mut journal = Self {
            backing,
            records,
            max_bytes: 0,
            changed: BTreeSet::new(),
            unfinished: Vec::new(),
            now: std::time::SystemTime::now().into(),
            _lock: lock,
        };
        journal.max_bytes = journal.allowance(settings)?;
        if let Some(stored) = journal.records.remove(&UNFINISHED) {
            journal.unfinished = Self::decode("transaction", &stored)?;
            journal.forget_unwritten()?;
            journal.backing.stage([(UNFINISHED, None)].into());
            journal.backing.memory()?.0.commit()?;
        }
        Ok(journal)
    }

    /// The bytes that records may take. Only the memory knows, so its answer is kept.
    fn allowance(&mut self, settings: &MemorySettings) -> Result<usize> {
        let current = xxhash_rust::xxh3::xxh3_64(&Self::encode(settings)?);
        if let Some(stored) = self.records.remove(&ALLOWANCE) {
            let (noted, bytes): (u64, usize) = Self::decode("allowance", &stored)?;
            if noted == current {
                return Ok(bytes);
            }
        }
        let bytes = self.backing.memory()?.0.recovered()?.max_bytes;
        self.backing.stage([(ALLOWANCE, Some(Self::encode(&(current, bytes))?))].into());
        Ok(bytes)
    }

    pub(crate) fn close(mut self) -> Result<()> {
        self.forget_unwritten()?;
        let changes = self.changed.iter().map(|&key| (key, self.records.remove(&key)));
        self.backing.stage(changes.collect());
        self.backing.close()
    }

    /// Deletes the memory of each new record that was refused or lost.
    fn forget_unwritten(&mut self) -> Result<()> {
        for (key, source, id) in std::mem::take(&mut self.unfinished) {
            if !self.records.contains_key(&key) {
                self.forget(Reference { source: Some(source.into()), id: id.into() })?;
            }
        }
        Ok(())
    }

    /// Commits the memories so far, and none of the records.
    fn commit_early(&mut self) -> Result<()> {
        self.backing.stage([(UNFINISHED, Some(Self::encode(&self.unfinished)?))].into());
        self.changed.insert(UNFINISHED);
        Ok(self.backing.memory()?.0.commit()?)
    }

    fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
        let mut stored = vec![VERSION];
        serde_json::to_writer(&mut stored, value)
            .map_err(|error| Error::Refused(error.to_string()))?;
        Ok(stored)
    }

    fn decode<T: DeserializeOwned>(name: &str, stored: &[u8]) -> Result<T> {
        match stored.split_first() {
            Some((&VERSION, json)) => serde_json::from_slice(json).map_err(|error| {
                Error::Refused(format!("a stored {name} cannot be read: {error}"))
            }),
            _ => refuse!("a stored {name} was written by a later version of deja"),
        }
    }

    fn store(&mut self, key: u64, value: &impl Serialize) -> Result<()> {
        let stored = Self::encode(value)?;
        if self.records.get(&key) == Some(&stored) {
            return Ok(());
        }
        let others = self.records.iter().filter(|(other, _)| **other != key).map(|(_, it)| it);
        let bytes: usize = others.chain([&stored]).map(|it| stored_cost(it.len()) as usize).sum();
        if bytes > self.max_bytes {
            refuse!(
                "this repository's records fill their {} bytes; run `deja code vacuum`, or raise memory.max_bytes",
                self.max_bytes
            );
        }
        self.changed.insert(key);
        self.records.insert(key, stored);
        Ok(())
    }

    fn numbers<R: Record>(&self) -> impl Iterator<Item = u64> + use<'_, R> {
        self.records
            .range(R::key(1)..R::key(0) + (1 << NUMBER_BITS))
            .map(|(key, _)| key - R::key(0))
    }

    /// The oldest first.
    pub(crate) fn all<R: Record>(&self) -> Result<Vec<R>> {
        self.numbers::<R>()
            .map(|number| Self::decode(R::NAME, &self.records[&R::key(number)]))
            .collect()
    }

    pub(crate) fn find<R: Record>(&self, id: &str) -> Result<Option<R>> {
        R::number(id)
            .and_then(|number| self.records.get(&R::key(number)))
            .map(|stored| Self::decode(R::NAME, stored))
            .transpose()
    }

    pub(crate) fn get<R: Record>(&self, id: &str) -> Result<R> {
        self.find(id)?.ok_or_else(|| {
            Error::Refused(format!(
                "there is no {} {id:?}; their ids look like {}",
                R::NAME,
                R::id(7)
            ))
        })
    }

    pub(crate) fn is_full<R: Record>(&self) -> bool {
        self.numbers::<R>().count() >= R::LIMIT
    }

    /// At the limit, removes the oldest record.
    pub(crate) fn make_room<R: Record>(&mut self) -> Result<()> {
        let oldest = self.numbers::<R>().next().filter(|_| self.is_full::<R>());
        oldest.map_or(Ok(()), |oldest| self.remove::<R>(&R::id(oldest)))
    }

    /// The id for a new record, for which room is made.
    pub(crate) fn new_id<R: Record>(&mut self) -> Result<String> {
        self.make_room::<R>()?;
        let last: u64 =
            self.records.get(&R::key(0)).map_or(Ok(0), |stored| Self::decode(R::NAME, stored))?;
        self.store(R::key(0), &(last + 1))?;
        // Even an unfinished transaction uses the number up, or its next use would look like a redelivery.
        self.backing.stage([(R::key(0), self.records.get(&R::key(0)).cloned())].into());
        self.unfinished.push((R::key(last + 1), R::NAME.to_owned(), R::id(last + 1)));
        Ok(R::id(last + 1))
    }

    pub(crate) fn put<R: Record>(&mut self, id: &str, record: &R) -> Result<()> {
        R::number(id).map_or(Ok(()), |number| self.store(R::key(number), record))
    }

    /// Removes a record, and its memory.
    pub(crate) fn remove<R: Record>(&mut self, id: &str) -> Result<()> {
        if let Some((key, _)) =
            R::number(id).and_then(|number| self.records.remove_entry(&R::key(number)))
        {
            self.changed.insert(key);
        }
        if R::HAS_MEMORY { self.forget(Self::reference::<R>(id)) } else { Ok(()) }
    }

    fn forget(&mut self, reference: Reference) -> Result<()> {
        let (memory, _) = self.backing.memory()?;
        let why = memory.read(Read::Why { reference })?;
        if let ReadReply::Why(Some(why)) = why {
            memory.change(Change::Apply { edit: Edit::Delete(why.id) })?;
        }
        Ok(())
    }

    fn reference<R: Record>(id: &str) -> Reference {
        Reference { source: Some(R::NAME.into()), id: id.into() }
    }

    fn input<R: Record>(mut input: Input) -> Input {
        input.source = R::NAME.into();
        input.scope = R::NAME.into();
        input
    }

    /// Lets a record be recalled by this text.
    pub(crate) fn remember<R: Record>(&mut self, id: &str, text: &str) -> Result<()> {
        let mut input = Self::input::<R>(Input::event(text).with_id(id));
        // As a turn of a conversation of its own, it is never merged with or linked to another.
        input.is_turn = true;
        input.subject = id.into();
        self.observe(input).map(drop)
    }

    /// The records that `text` brings to mind, the best first, each with its score. Feedback can
    /// name the question as `about`.
    pub(crate) fn recall<R: Record>(
        &mut self,
        about: &str,
        text: &str,
        limit: usize,
    ) -> Result<Vec<(R, f32)>> {
        if self.numbers::<R>().next().is_none() || text.trim().is_empty() {
            return Ok(Vec::new());
        }
        let mut query = Self::input::<R>(Input::query(text).with_id(&format!("?{about}")));
        query.limit = Some(limit);
        let Perception::Seen(sighting) = self.observe(query)? else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for recalled in sighting.decision.recalled {
            let record = recalled.events.first().map(|id| self.find(id)).transpose()?.flatten();
            found.extend(record.map(|record| (record, recalled.score)));
        }
        Ok(found)
    }

    /// Tells the evaluator that a record helped with a question, or misled.
    pub(crate) fn credit<R: Record>(
        &mut self,
        about: &str,
        id: &str,
        has_helped: bool,
    ) -> Result<()> {
        let mut feedback =
            filled!(Feedback { about: Some(Self::reference::<R>(&format!("?{about}"))) });
        if has_helped { &mut feedback.helped } else { &mut feedback.misled }
            .push(Self::reference::<R>(id));
        self.observe(Self::input::<R>(Input::feedback(feedback))).map(drop)
    }

    fn observe(&mut self, input: Input) -> Result<Perception> {
        let is_stored = input.intent == Intent::Event;
        let request = Observe {
            batch: Arc::new(Batch::new(vec![input])),
            range: 0..1,
            prefetched: 0,
            is_flood: false,
            context: Vec::new(),
            now: Some(self.now),
            is_read_only: false,
        };
        loop {
            let (memory, embedder) = self.backing.memory()?;
            let mut observed = memory.observe(&request)?;
            match (observed.perceptions.pop(), observed.pause) {
                (Some(Perception::Refused(reason)), _) if is_stored => {
                    return Err(Error::Refused(reason));
                }
                (Some(perception), _) => return Ok(perception),
                (None, Some(Pause::Vector)) => pollster::block_on(embedder.progress()),
                (None, Some(Pause::Commit)) => self.commit_early()?,
                (None, _) => memory.consolidate(request.now, &[])?,
            }
        }
    }
}
