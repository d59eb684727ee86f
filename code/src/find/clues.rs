//! What a report says outright: its title, the frames of a trace, paths, modules and names.

use foldhash::{HashMap, HashSet};

use crate::index::{FileId, Index, Place};
use crate::output::frames;
use crate::syntax::mentions;
use crate::text::{first_line, regex};
use crate::words::name_term;

/// Each frame counts for this share of the one that it called.
const OUTER_FRAME: f32 = 0.6;
/// A name in the title is what the report is about; one in the body may be only an example.
const BODY_NAME: f32 = 0.5;
/// Whoever gives nothing but a name wants its definition.
const ONLY_NAME: f32 = 8.0;
/// The share of a clue that is left when all but a file's bare name differs.
const BARE_NAME: f32 = 0.5;

/// A place that a report points to.
pub(super) struct Clue {
    pub(super) place: Place,
    pub(super) weight: f32,
    /// The words of the report that do.
    pub(super) said: String,
}

/// The files that a path may be. A bare name in some other package's folder is a weak match.
fn files_of(index: &Index, path: &str) -> impl Iterator<Item = (FileId, f32)> {
    let path = path.replace('\\', "/");
    let (files, shared) = index.files_like(&path);
    let is_whole = files.iter().any(|&file| {
        [&path, &index.files[file].path].iter().any(|path| path.split('/').count() == shared)
    });
    let weight = if shared > 1 || is_whole { 1.0 } else { BARE_NAME } / files.len().max(1) as f32;
    files.into_iter().map(move |file| (file, weight))
}

pub(super) fn of_frames(index: &Index, text: &str) -> Vec<Clue> {
    let mut clues = Vec::new();
    let mut seen = HashSet::default();
    for frame in frames(text) {
        let depth = seen.len() as i32;
        for (file, weight) in files_of(index, frame.path) {
            // The report may be of another version, in which the lines were elsewhere.
            let outline = &index.files[file].outline;
            let at_line = outline.symbol_at(frame.line);
            let is_named = |&place: &usize| outline.symbols[place].short_name() == frame.function;
            let named = at_line
                .filter(is_named)
                .or_else(|| (0..outline.symbols.len()).find(is_named))
                .filter(|_| !frame.function.is_empty());
            if (weight > BARE_NAME || named.is_some() || frame.function.is_empty())
                && seen.insert(file)
            {
                let said = format!("{}:{}", crate::text::split_path(frame.path).1, frame.line);
                clues.push(Clue {
                    place: Place { file, symbol: named.or(at_line) },
                    weight: weight * OUTER_FRAME.powi(depth),
                    said,
                });
            }
        }
    }
    clues
}

/// The files that are named by path or as a module, other than in frames.
pub(super) fn of_paths(index: &Index, text: &str) -> Vec<Clue> {
    let in_frames: HashSet<&str> = frames(text).iter().map(|frame| frame.path).collect();
    let words = regex!(r"[A-Za-z0-9_/\\-]+((\.|::)[A-Za-z0-9_/\\-]+)+")
        .find_iter(text)
        .map(|word| word.as_str());
    let mut clues = Vec::new();
    for word in std::collections::BTreeSet::from_iter(
        words.filter(|word| !in_frames.iter().any(|path| path.ends_with(word))),
    ) {
        let mut files: Vec<_> = files_of(index, word.split("::").next().unwrap_or(word)).collect();
        // In `a.b.c.D`, the module is the longest start that the repository has.
        let module = word.replace("::", "/").replace('.', "/");
        let mut starts =
            std::iter::successors(Some(&*module), |module| Some(module.rsplit_once('/')?.0));
        if let (true, Some((found, _))) = (
            files.is_empty(),
            starts.find_map(|start| Some(index.modules(start)).filter(|(_, shared)| *shared > 1)),
        ) {
            files = found.iter().map(|&file| (file, 1.0 / found.len() as f32)).collect();
        }
        clues.extend(files.into_iter().map(|(file, weight)| Clue {
            place: Place { file, symbol: None },
            weight,
            said: word.to_owned(),
        }));
    }
    clues
}

/// The symbols that are named. A name that many files define counts for little in each.
pub(super) fn of_names(index: &Index, text: &str) -> Vec<Clue> {
    let title = first_line(text);
    let mut names = HashMap::default();
    // A trace names every function on the way, and its frames have been weighed already.
    let prose = text.lines().filter(|line| frames(line).is_empty());
    names.extend(prose.flat_map(mentions).map(|name| (name, BODY_NAME)));
    let in_title = title.split(|c: char| !c.is_alphanumeric() && c != '_');
    let in_title: Vec<_> = in_title.filter(|word| names.contains_key(word)).collect();
    names.extend(in_title.into_iter().map(|name| (name, 1.0)));

    names.insert(text.trim(), ONLY_NAME);

    let mut clues = Vec::new();
    for (name, weight) in std::collections::BTreeMap::from_iter(names) {
        let mut definitions = index.definitions(name_term(name)).to_vec();
        // `Pool.get` settles which `get` is meant.
        let is_spelled_out = |&at: &(FileId, usize)| {
            index.symbol(at).name.contains('.') && text.contains(&index.symbol(at).name)
        };
        if definitions.iter().any(is_spelled_out) {
            definitions.retain(is_spelled_out);
        }
        definitions.dedup_by_key(|(file, _)| *file);
        let weight = weight / definitions.len().max(1) as f32;
        clues.extend(definitions.into_iter().map(|(file, symbol)| Clue {
            place: Place { file, symbol: Some(symbol) },
            weight,
            said: name.to_owned(),
        }));
    }
    clues
}
