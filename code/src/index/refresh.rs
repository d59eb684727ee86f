//! Brings the index up to date, a batch at a time.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use deja_model::stable_hash;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::{Cache, Table};
use super::graph::Names;
use super::scan::content_hash;
use super::{File, History, Index, Scan, Skip};
use crate::error::{Error, Result};
use crate::git::Commit;
use crate::syntax::{Outline, Role};
use crate::text::decode;
use crate::words::Bag;

/// How far back the history is read.
const MAX_COMMITS: usize = 10_000;
/// The most work that an interruption loses.
const BATCH: usize = 1024;
/// What other branches left in the cache is dropped once it is this many times what is in use.
const MAX_SLACK: usize = 4;

/// What a refresh is at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Parsing files.
    Files,
    /// Reading commits.
    History,
}

/// Is told the stage, how much of it is done, and how much there is. It may ask to stop.
pub type Progress<'a> = &'a (dyn Fn(Stage, usize, usize) -> ControlFlow<()> + Sync);

/// What the index holds.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// Files that are indexed.
    pub files: usize,
    /// Their lines.
    pub lines: u64,
    /// Their symbols and chunks.
    pub symbols: usize,
    /// Commits that were read, without merges.
    pub commits: usize,
    /// Whether the clone lacks the older commits.
    pub is_shallow: bool,
    /// Files with syntax errors, of which some symbols may be missing.
    pub unparsed: Vec<String>,
    /// What is left out, by reason.
    pub skipped: BTreeMap<Skip, Vec<String>>,
    /// The size of the index's file.
    pub bytes: u64,
}

impl Index {
    /// Reads what has changed in the working tree and in the history.
    pub(crate) fn refresh(&mut self, progress: Progress) -> Result<()> {
        let key = stable_hash([&*self.repository.root.to_string_lossy()]);
        let last = match self.files.is_empty() {
            true => {
                Cache::open(&self.folder)?.get(Table::Scans, &[key])?.remove(0).unwrap_or_default()
            }
            false => self.scan.clone(),
        };
        let scan = Scan::take(&self.repository, &self.own_folder, &last)?;
        let scan_has_changed = scan != last;
        if scan_has_changed {
            Cache::open(&self.folder)?.put(Table::Scans, [(key, &scan)])?;
        }
        let is_same = scan.indexed().eq(self.files.iter().map(|file| (&file.path, file.content)));
        let head = self.repository.reader().head();
        if !is_same {
            self.files = self.read_files(&scan, progress)?;
            self.names = Names::of(&self.files);
            self.history.head = None;
        }
        self.scan = scan;
        if self.history.head != head || head.is_none() {
            let commits = self.read_commits(&self.log(key, head.as_ref())?, progress)?;
            self.history = History::new(head, commits, self);
        }
        if scan_has_changed {
            self.prune(false)?;
        }
        Ok(())
    }

    fn read_files(&self, scan: &Scan, progress: Progress) -> Result<Vec<File>> {
        let known: HashMap<u64, &File> =
            self.files.iter().map(|file| (file.content, file)).collect();
        let wanted: HashMap<u64, &String> = scan
            .indexed()
            .filter(|(_, content)| !known.contains_key(content))
            .map(|(path, content)| (content, path))
            .collect();
        let parse = |&(content, path): &(u64, &String)| {
            let bytes = std::fs::read(self.repository.root.join(path)).ok()?;
            // One that changes just now is picked up by the next refresh.
            let text = decode(&bytes).filter(|text| content_hash(path, text) == content)?;
            Some((content, Outline::of(path, &text)))
        };
        let wanted = Vec::from_iter(wanted);
        let outlines = self.fetch(Table::Outlines, Stage::Files, &wanted, progress, |batch| {
            Ok(batch.par_iter().filter_map(parse).collect())
        })?;
        let outlines: HashMap<u64, Arc<Outline>> =
            outlines.into_iter().map(|(content, outline)| (content, Arc::new(outline))).collect();
        let file = |(path, content): (&String, u64)| {
            let outline =
                known.get(&content).map(|file| &file.outline).or_else(|| outlines.get(&content))?;
            let stem = path.rsplit_once('.').map_or(&**path, |(stem, _)| stem);
            Some(File {
                path: path.clone(),
                role: Role::of(path),
                content,
                outline: Arc::clone(outline),
                path_words: Bag::of(stem),
            })
        };
        Ok(scan.indexed().filter_map(file).collect())
    }

    /// The ids of the commits, the newest first. Walking them takes longer than all the rest of a
    /// search, so each checkout's last walk is cached.
    fn log(&self, checkout: u64, head: Option<&String>) -> Result<Vec<String>> {
        let reader = self.repository.reader();
        if reader.is_shallow() {
            let mut ids = reader.log(MAX_COMMITS)?;
            // The oldest would seem to add every file.
            ids.pop();
            return Ok(ids);
        }
        let cached: Option<(Option<String>, Vec<String>)> =
            Cache::open(&self.folder)?.get(Table::Logs, &[checkout])?.remove(0);
        if let Some((_, ids)) = cached.filter(|(walked_from, _)| walked_from.as_ref() == head) {
            return Ok(ids);
        }
        let ids = reader.log(MAX_COMMITS)?;
        // A commit may have been made meanwhile.
        if reader.head().as_ref() == head {
            Cache::open(&self.folder)?.put(Table::Logs, [(checkout, &(head, &ids))])?;
        }
        Ok(ids)
    }

    fn read_commits(&self, ids: &[String], progress: Progress) -> Result<Vec<Commit>> {
        let wanted: Vec<(u64, &String)> = ids.iter().map(|id| (stable_hash([&**id]), id)).collect();
        let read = |batch: &[(u64, &String)]| {
            let ids: Vec<String> = batch.iter().map(|(_, id)| (*id).clone()).collect();
            // Neighbouring commits share most of their trees, so each thread takes a run of them.
            let runs = ids.par_chunks(ids.len().div_ceil(rayon::current_num_threads()));
            let runs: Vec<_> =
                runs.map(|ids| self.repository.reader().commits(ids)).collect::<Result<_>>()?;
            Ok(batch.iter().map(|(key, _)| *key).zip(runs.into_iter().flatten()).collect())
        };
        let mut commits = self.fetch(Table::Commits, Stage::History, &wanted, progress, read)?;
        Ok(wanted.iter().filter_map(|(key, _)| commits.remove(key)).collect())
    }

    /// The values of these keys, from the cache, or else made and added to it.
    fn fetch<Job: Copy, Value: Serialize + DeserializeOwned + Send>(
        &self,
        table: Table,
        stage: Stage,
        wanted: &[(u64, Job)],
        progress: Progress,
        make: impl Fn(&[(u64, Job)]) -> Result<Vec<(u64, Value)>>,
    ) -> Result<HashMap<u64, Value>> {
        let mut values = HashMap::default();
        let mut missing = Vec::new();
        if wanted.is_empty() {
            return Ok(values);
        }
        let cached = Cache::open(&self.folder)?
            .get(table, &Vec::from_iter(wanted.iter().map(|(key, _)| *key)))?;
        for (&(key, job), value) in wanted.iter().zip(cached) {
            match value {
                Some(value) => _ = values.insert(key, value),
                None => missing.push((key, job)),
            }
        }
        for (number, batch) in missing.chunks(BATCH).enumerate() {
            if progress(stage, number * BATCH, missing.len()).is_break() {
                return Err(Error::Interrupted);
            }
            let made = make(batch)?;
            Cache::open(&self.folder)?.put(table, made.iter().map(|(key, value)| (*key, value)))?;
            values.extend(made);
        }
        Ok(values)
    }

    pub(crate) fn discard_cache(&self) -> Result<()> {
        Cache::discard(&self.folder)
    }

    /// The outline of a file as it once was, if the cache still has it.
    pub(crate) fn past_outlines(&self, contents: &[u64]) -> Result<Vec<Option<Outline>>> {
        Cache::open(&self.folder)?.get(Table::Outlines, contents)
    }

    /// Drops from the cache what this checkout does not use: always, or only if that is a lot.
    pub(crate) fn prune(&self, always: bool) -> Result<()> {
        let used: [(Table, HashSet<u64>); 2] = [
            (Table::Outlines, self.files.iter().map(|file| file.content).collect()),
            (
                Table::Commits,
                self.history.commits.iter().map(|commit| stable_hash([&*commit.id])).collect(),
            ),
        ];
        let mut cache = Cache::open(&self.folder)?;
        if always
            || used
                .iter()
                .any(|(table, keys)| cache.len(*table) > MAX_SLACK * keys.len() + MAX_COMMITS)
        {
            used.iter().try_for_each(|(table, keys)| cache.retain(*table, keys))?;
            cache.retain(Table::Scans, &HashSet::default())?;
            cache.retain(Table::Logs, &HashSet::default())?;
            cache.compact()?;
        }
        Ok(())
    }

    pub(crate) fn summary(&self) -> Summary {
        let mut skipped: BTreeMap<Skip, Vec<String>> = BTreeMap::new();
        let ignored = self.scan.ignored.iter().map(|path| (path, Skip::Ignored));
        for (path, skip) in self
            .scan
            .entries
            .iter()
            .filter_map(|(path, entry)| Some((path, entry.skip?)))
            .chain(ignored)
        {
            skipped.entry(skip).or_default().push(path.clone());
        }
        Summary {
            files: self.files.len(),
            lines: self.files.iter().map(|file| u64::from(file.outline.lines)).sum(),
            symbols: self.symbols().count(),
            commits: self.history.commits.len(),
            is_shallow: self.repository.reader().is_shallow(),
            unparsed: self
                .files
                .iter()
                .filter(|file| file.outline.is_broken)
                .map(|file| file.path.clone())
                .collect(),
            skipped,
            bytes: Cache::bytes(&self.folder),
        }
    }
}
