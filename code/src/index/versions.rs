//! When a symbol changed, worked out from its file's old versions when someone asks.

use std::cell::RefCell;

use super::{Index, Place};
use crate::syntax::Outline;

/// How many of a file's commits are looked through.
const MAX_VERSIONS: usize = 500;

impl Index {
    /// The latest commits that changed a place, the newest first. Reformatting changes no symbol.
    pub(crate) fn changes_to(&self, place: Place, limit: usize) -> Vec<usize> {
        let commits = self.history.commits_of(place.file).iter().copied();
        let Some(symbol) = place.symbol else { return commits.take(limit).collect() };
        let reader = self.repository.reader();
        let tracer = Tracer::new(&self.symbol((place.file, symbol)).name);
        let changed = |&number: &usize| {
            let commit = &self.history.commits[number];
            let Some(change) = self.history.change(number, place.file) else {
                return false;
            };
            let version = |commit: &str, path: &str| {
                tracer.fingerprint(&self.files[place.file].path, &reader.text_at(commit, path)?)
            };
            let after = version(&commit.id, &change.path);
            after.is_some()
                && after
                    != commit.parent.as_ref().and_then(|parent| version(parent, change.old_path()))
        };
        commits.take(MAX_VERSIONS).filter(changed).take(limit).collect()
    }
}

/// Finds one symbol's fingerprint in many versions of a file, and parses few of them.
struct Tracer<'a> {
    name: &'a str,
    /// The symbol's text with the line before and the line after, as it was last parsed.
    last: RefCell<Option<(String, u64)>>,
}

impl<'a> Tracer<'a> {
    fn new(name: &'a str) -> Self {
        Self { name, last: RefCell::default() }
    }

    fn fingerprint(&self, path: &str, text: &str) -> Option<u64> {
        // The marks stand in for the lines before the first and after the last.
        let marked = format!("\0\n{text}\n\0");
        match &*self.last.borrow() {
            Some((passage, fingerprint)) if marked.contains(passage) => return Some(*fingerprint),
            _ if !text.contains(self.name.rsplit('.').next()?) => return None,
            _ => {}
        }
        let outline = Outline::of(path, text);
        let mut all = outline.symbols.iter().filter(|symbol| symbol.name == self.name);
        let first = all.next()?;
        let (start, end) = (first.bytes.start + 2, all.next_back().unwrap_or(first).bytes.end + 2);
        let start = marked[..start].trim_end().rfind('\n').unwrap_or(0);
        let next = marked.len() - marked[end..].trim_start().len();
        let end = marked[next..].find('\n').map_or(marked.len(), |length| next + length);
        self.last.replace(Some((marked[start..end].to_owned(), first.fingerprint)));
        Some(first.fingerprint)
    }
}
