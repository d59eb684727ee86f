//! The repository as it is now, in RAM: files, symbols and history.
//!
//! It is made from the [cache](cache) at each start, and knows nothing of notes or feedback.

mod cache;
mod graph;
mod history;
mod refresh;
mod scan;
mod versions;

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

pub use graph::EdgeKind;
pub(crate) use graph::{Edge, Place};
pub(crate) use history::History;
pub use history::{CommitView, Hotspot};
pub use refresh::{Progress, Stage, Summary};
pub(crate) use scan::Scan;
pub use scan::Skip;

use crate::error::{Result, refuse};
use crate::git::Repository;
use crate::syntax::{Outline, Role, Symbol};
use crate::text::{decode, is_within};
use crate::words::Bag;

const SHOWN_CHOICES: usize = 5;

/// A file's place in [`Index::files`].
pub(crate) type FileId = usize;

pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) role: Role,
    pub(crate) content: u64,
    pub(crate) outline: Arc<Outline>,
    pub(crate) path_words: Bag,
}

impl File {
    /// Whether it is a file of tests, or this symbol of it is an inline test.
    pub(crate) fn is_test(&self, symbol: Option<&Symbol>) -> bool {
        self.role == Role::Test || symbol.is_some_and(|symbol| symbol.is_test)
    }
}

pub(crate) struct Index {
    pub(crate) repository: Repository,
    /// Where the cache is.
    folder: PathBuf,
    /// The data directory, which is never indexed.
    own_folder: PathBuf,
    pub(crate) scan: Scan,
    /// Sorted by path.
    pub(crate) files: Vec<File>,
    pub(crate) history: History,
    names: graph::Names,
}

impl Index {
    /// It is empty until it is refreshed.
    pub(crate) fn new(repository: Repository, folder: PathBuf, own_folder: PathBuf) -> Self {
        let (scan, files, history, names) = Default::default();
        Self { repository, folder, own_folder, scan, files, history, names }
    }

    pub(crate) fn id_of(&self, path: &str) -> Option<FileId> {
        self.files.binary_search_by(|file| file.path.as_str().cmp(path)).ok()
    }

    pub(crate) fn file(&self, path: &str) -> Option<&File> {
        self.id_of(path).map(|id| &self.files[id])
    }

    pub(crate) fn symbol(&self, (file, symbol): (FileId, usize)) -> &Symbol {
        &self.files[file].outline.symbols[symbol]
    }

    /// Every symbol, in order, with its file and its place there.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = ((FileId, usize), &Symbol)> {
        let files = self.files.iter().enumerate();
        files.flat_map(|(id, file)| {
            file.outline
                .symbols
                .iter()
                .enumerate()
                .map(move |(place, symbol)| ((id, place), symbol))
        })
    }

    /// A file's text, unless it has changed since the last refresh.
    pub(crate) fn text(&self, file: &File) -> Option<String> {
        let bytes = std::fs::read(self.repository.root.join(&file.path)).ok()?;
        Some(decode(&bytes)?.into_owned())
            .filter(|text| scan::content_hash(&file.path, text) == file.content)
    }

    /// Whether the tree has this file or folder, indexed or not.
    pub(crate) fn holds(&self, place: &str) -> bool {
        self.scan.entries.keys().any(|path| is_within(path, place))
    }

    /// A hash of every file, which tells whether two runs had the same code.
    pub(crate) fn state(&self) -> u64 {
        // Reports and logs that a run leaves behind must not count.
        let written = self
            .files
            .iter()
            .filter(|file| file.role == Role::Source || self.scan.entries[&file.path].is_tracked);
        written.fold(0, |state: u64, file| {
            state
                .wrapping_add(file.content.wrapping_mul(deja_model::stable_hash([&*file.path]) | 1))
        })
    }

    /// The source files that HEAD lacks, or has in another version.
    pub(crate) fn uncommitted_sources(&self) -> impl Iterator<Item = &str> {
        let reader = self.repository.reader();
        let differs = move |file: &&File| {
            let Some(head) = &self.history.head else { return false };
            reader
                .text_at(head, &file.path)
                .is_none_or(|text| scan::content_hash(&file.path, &text) != file.content)
        };
        self.files
            .iter()
            .filter(|file| file.role == Role::Source)
            .filter(differs)
            .map(|file| &*file.path)
    }

    /// A path as the index spells it: from the top of the repository, with nothing to spare.
    pub(crate) fn relative(&self, path: &str) -> Result<String> {
        let root = self.repository.root.to_string_lossy();
        let inside = if is_within(path, &root) { &path[root.len()..] } else { path };
        match graph::normalised(inside) {
            Some(normal) if inside != path || !path.starts_with('/') => Ok(normal),
            _ => refuse!("{path} is outside the repository, which is {root}"),
        }
    }

    /// What `path`, `path::symbol`, `path:line` or a symbol's name alone stands for.
    pub(crate) fn locate(&self, place: &str) -> Result<Place> {
        let (path, inner) = place
            .split_once(':')
            .filter(|_| self.id_of(place).is_none())
            .map_or((place, ""), |(path, inner)| (path, inner.trim_start_matches(':')));
        let file = self.id_of(&self.relative(path)?);
        if let (Some(file), "") = (file, inner) {
            return Ok(Place { file, symbol: None });
        } else if let (Some(file), Ok(line)) = (file, inner.parse()) {
            let Some(symbol) = self.files[file].outline.symbol_at(line) else {
                refuse!("{path} has no line {line}")
            };
            return Ok(Place {
                file,
                symbol: Some(symbol).filter(|&symbol| !self.symbol((file, symbol)).name.is_empty()),
            });
        }
        let name = if file.is_some() { inner } else { place };
        let mut found: Vec<_> = self
            .symbols()
            .filter(|(at, symbol)| file.is_none_or(|file| file == at.0) && symbol.answers_to(name))
            .collect();
        if found.iter().any(|(_, symbol)| symbol.name == name && file.is_some()) {
            found.retain(|(_, symbol)| symbol.name == name);
        }
        let mut places = HashMap::default();
        found.retain(|((file, _), symbol)| places.insert((*file, &symbol.name), ()).is_none());
        match (&found[..], self.scan.entries.get(path).and_then(|entry| entry.skip)) {
            (&[((file, symbol), _)], _) => Ok(Place { file, symbol: Some(symbol) }),
            ([], Some(skip)) => refuse!("{path} is not indexed, since it is {}", skip.reason()),
            ([], _) if file.is_some() => refuse!("{path} has no symbol {name}"),
            ([], _) => refuse!(
                "there is no file or symbol {place}; paths start at the top of the repository, as in src/pool.py::Pool.acquire"
            ),
            (several, _) => {
                let named = several
                    .iter()
                    .take(SHOWN_CHOICES)
                    .map(|&((file, symbol), _)| self.name_of(Place { file, symbol: Some(symbol) }));
                refuse!(
                    "{place} names {} symbols; choose one, such as {}",
                    several.len(),
                    named.collect::<Vec<_>>().join(", ")
                )
            }
        }
    }

    /// `path`, or `path::symbol`.
    pub(crate) fn name_of(&self, place: Place) -> String {
        spelled(
            &self.files[place.file].path,
            place.symbol.map_or("", |symbol| &self.symbol((place.file, symbol)).name),
        )
    }
}

/// How a place is written.
pub(crate) fn spelled(path: &str, symbol: &str) -> String {
    if symbol.is_empty() { path.to_owned() } else { format!("{path}::{symbol}") }
}
