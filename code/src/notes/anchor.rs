//! What a note is about, and whether that is still as it was.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::index::{File, Index, Place};
use crate::syntax::{Symbol, SymbolKind};
use crate::words::overlap;
use crate::words::{Bag, Term};

/// The share of its words that code keeps, if it is the same code after a move and an edit.
const SAME_CODE: f32 = 0.5;
/// Under another name, it must keep more.
const SAME_CODE_RENAMED: f32 = 0.65;
const SKETCH_TERMS: usize = 48;
const MAX_OTHERS: usize = 500;
/// Code with so few terms, such as `pass` or `return 0`, is the same in many functions.
const TRIVIAL_TERMS: usize = 8;
/// The score of identical code. No similar code reaches it, even with both bonuses.
const IDENTICAL: f32 = 2.0;
/// What the same file adds to a score, and what the same name adds.
const NEARNESS_BONUS: f32 = 0.25;

/// Whether what a note is about is as it was when the note was written or approved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Freshness {
    /// It is, though it may have been moved, renamed or reformatted.
    Current,
    /// It has changed.
    Stale,
    /// It is gone.
    Historical,
}

impl Freshness {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        ["current", "stale", "historical"][self as usize]
    }
}

/// What sort of thing an anchor holds on to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subject {
    Symbol,
    File,
    /// A folder, or a file that is not indexed. Only that it is there is known.
    Path,
    Commit,
}

/// Where something is, and what it is like there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Location {
    /// A commit's id, if it is one.
    pub(super) path: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) symbol: String,
    /// In hex, since not every reader of JSON keeps 64 bits.
    fingerprint: String,
    /// The least of its terms.
    sketch: Vec<Term>,
    /// What stood beside it or was like it, and so is not what it has become.
    others: Vec<Term>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Anchor {
    subject: Subject,
    /// As the note's writer or approver saw it.
    pub(super) origin: Location,
    /// As it was last seen, if that is elsewhere or different. So it is followed a step at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    latest: Option<Location>,
    pub(super) freshness: Freshness,
}

/// A file, or a symbol in it, that an anchor might have become.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    file: &'a File,
    symbol: Option<&'a Symbol>,
}

impl Candidate<'_> {
    fn name(&self) -> &str {
        self.symbol.map_or("", |symbol| &symbol.name)
    }

    fn short_name(&self) -> &str {
        self.symbol.map_or(crate::text::split_path(&self.file.path).1, Symbol::short_name)
    }

    fn fingerprint(&self) -> u64 {
        self.symbol.map_or(self.file.outline.fingerprint, |symbol| symbol.fingerprint)
    }

    fn sketch(&self) -> Vec<Term> {
        let words: &Bag = self.symbol.map_or(&self.file.outline.words, |symbol| &symbol.words);
        words.terms().take(SKETCH_TERMS).collect()
    }

    fn key(&self) -> Term {
        key(&self.file.path, self.name())
    }
}

fn key(path: &str, symbol: &str) -> Term {
    deja_model::stable_hash([path, symbol]) as Term
}

fn candidates(index: &Index, subject: Subject) -> Vec<Candidate<'_>> {
    match subject {
        Subject::Symbol => {
            let named = index.symbols().filter(|(_, symbol)| symbol.kind != SymbolKind::Lines);
            named
                .map(|((file, _), symbol)| Candidate {
                    file: &index.files[file],
                    symbol: Some(symbol),
                })
                .collect()
        }
        _ => index.files.iter().map(|file| Candidate { file, symbol: None }).collect(),
    }
}

impl Location {
    fn of(index: &Index, seen: Candidate) -> Self {
        let all =
            candidates(index, if seen.symbol.is_some() { Subject::Symbol } else { Subject::File });
        let is_beside = |other: &&Candidate| std::ptr::eq(other.file, seen.file);
        let is_alike = |other: &&Candidate| {
            other.fingerprint() == seen.fingerprint() || other.short_name() == seen.short_name()
        };
        let others =
            all.iter().filter(is_alike).chain(all.iter().filter(is_beside)).map(Candidate::key);
        let mut others: Vec<Term> =
            others.filter(|&key| key != seen.key()).take(MAX_OTHERS).collect();
        others.sort_unstable();
        others.dedup();
        Self {
            path: seen.file.path.clone(),
            symbol: seen.name().to_owned(),
            fingerprint: hex(seen.fingerprint()),
            sketch: seen.sketch(),
            others,
        }
    }

    /// The same place in the index, if it has that.
    fn in_place<'a>(&self, file: Option<&'a File>) -> Option<Candidate<'a>> {
        let file = file?;
        Some(Candidate {
            file,
            symbol: if self.symbol.is_empty() {
                None
            } else {
                Some(file.outline.symbol(&self.symbol)?)
            },
        })
    }

    /// What it has become, if it is no longer in its place.
    fn successor<'a>(&self, index: &'a Index, subject: Subject) -> Option<Candidate<'a>> {
        let short_name = if self.symbol.is_empty() {
            crate::text::split_path(&self.path).1
        } else {
            self.symbol.rsplit('.').next()?
        };
        let fingerprint = u64::from_str_radix(&self.fingerprint, 16).ok()?;
        let home = index.history.moved(&self.path).map(|file| &index.files[file]);
        let fit = |other: &Candidate| {
            let is_at_home = !self.symbol.is_empty()
                && (other.file.path == self.path
                    || home.is_some_and(|home| std::ptr::eq(home, other.file)));
            let (is_same, is_namesake) =
                (other.fingerprint() == fingerprint, other.short_name() == short_name);
            let is_distinctive = self.sketch.len() > TRIVIAL_TERMS;
            let is_new = || self.others.binary_search(&other.key()).is_err();
            let needed = if is_namesake { SAME_CODE } else { SAME_CODE_RENAMED };
            let likeness = match (is_same, is_at_home || is_namesake) {
                (true, is_near) if is_near || is_distinctive => IDENTICAL,
                (false, true) => Some(overlap(&self.sketch, &other.sketch()))
                    .filter(|&likeness| likeness >= needed)?,
                _ => return None,
            };
            is_new().then(|| {
                likeness + f32::from(u8::from(is_at_home) + u8::from(is_namesake)) * NEARNESS_BONUS
            })
        };
        let by_likeness = || {
            candidates(index, subject)
                .into_iter()
                .filter_map(|other| Some((other, fit(&other)?)))
                .max_by(|a, b| a.1.total_cmp(&b.1))
        };
        self.in_place(home).or_else(|| Some(by_likeness()?.0))
    }
}

fn hex(fingerprint: u64) -> String {
    format!("{fingerprint:016x}")
}

impl Anchor {
    fn at(subject: Subject, origin: Location) -> Self {
        Self { subject, origin, latest: None, freshness: Freshness::Current }
    }

    /// On a symbol, a file, a folder, or `commit:REVISION`.
    pub(super) fn new(index: &Index, place: &str) -> Result<Self> {
        let bare = |subject, path| Ok(Self::at(subject, Location { path, ..Location::default() }));
        if let Some(revision) = place.strip_prefix("commit:") {
            return bare(Subject::Commit, index.repository.reader().resolve(revision)?);
        }
        let path = index.relative(place)?;
        if index.file(&path).is_none() && index.holds(&path) {
            return bare(Subject::Path, path);
        }
        let Place { file, symbol } = index.locate(place)?;
        let file = &index.files[file];
        let symbol =
            symbol.and_then(|symbol| file.outline.symbol(&file.outline.symbols[symbol].name));
        Ok(Self::at(
            if symbol.is_some() { Subject::Symbol } else { Subject::File },
            Location::of(index, Candidate { file, symbol }),
        ))
    }

    pub(super) fn is_commit(&self) -> bool {
        self.subject == Subject::Commit
    }

    /// Where it was last seen.
    pub(super) fn place(&self) -> &Location {
        self.latest.as_ref().unwrap_or(&self.origin)
    }

    /// Finds its subject in the index. That is judged against the origin, so a revert brings it back.
    pub(super) fn follow(&mut self, index: &Index) {
        let there = |is_there| if is_there { Freshness::Current } else { Freshness::Historical };
        self.freshness = match self.subject {
            Subject::Commit => there(index.repository.reader().resolve(&self.origin.path).is_ok()),
            Subject::Path => there(index.holds(&self.origin.path)),
            Subject::Symbol | Subject::File => self.follow_code(index),
        };
    }

    fn follow_code(&mut self, index: &Index) -> Freshness {
        let sightings = || [Some(&self.origin), self.latest.as_ref()].into_iter().flatten();
        let is_unchanged = |found: &Candidate| hex(found.fingerprint()) == self.origin.fingerprint;
        let in_place =
            || sightings().rev().filter_map(|seen| seen.in_place(index.file(&seen.path)));
        // In a file that cannot be read or parsed just now, it may well still be there.
        let is_hidden = index.file(&self.place().path).map_or_else(
            || index.scan.entries.contains_key(&self.place().path),
            |file| file.outline.is_broken,
        );
        let elsewhere = || {
            sightings()
                .rev()
                .find_map(|seen| seen.successor(index, self.subject))
                .filter(|_| !is_hidden)
        };
        let Some(found) =
            in_place().find(is_unchanged).or_else(|| in_place().next()).or_else(elsewhere)
        else {
            return if is_hidden { Freshness::Stale } else { Freshness::Historical };
        };
        let freshness = if is_unchanged(&found) { Freshness::Current } else { Freshness::Stale };
        let is_as = |seen: &Location| {
            found.key() == key(&seen.path, &seen.symbol)
                && hex(found.fingerprint()) == seen.fingerprint
        };
        if is_as(&self.origin) {
            self.latest = None;
        } else if !is_as(self.place()) {
            self.latest = Some(Location::of(index, found));
        }
        freshness
    }

    /// Takes its subject as it is now for its origin.
    pub(super) fn renew(&mut self) {
        self.origin = self.latest.take().unwrap_or_else(|| self.origin.clone());
        self.freshness = Freshness::Current;
    }

    /// Without what depends on this checkout.
    pub(super) fn portable(&self) -> Self {
        Self::at(self.subject, self.origin.clone())
    }
}
