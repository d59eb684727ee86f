//! The edges between files and symbols. They are resolved by name when asked for, so that a change
//! to one file never has to be followed through the others.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{File, FileId, Index};
use crate::syntax::{Role, Symbol};
use crate::text::{extension, regex, split_path};
use crate::words::{Term, name_term};

/// A name that more files define tells nothing, unless the caller imports one of them.
const MAX_NAMESAKES: usize = 3;
/// What a file's imports weigh together.
const IMPORTS_WEIGHT: f32 = 0.5;

/// How one place leads to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    /// A file holds a symbol.
    Contains,
    /// A file imports another.
    Imports,
    /// A symbol calls another.
    Calls,
    /// A type extends or implements another.
    Inherits,
    /// A test exercises code.
    Tests,
    /// Prose or an example mentions code.
    Documents,
    /// Two files are changed in the same commits.
    ChangedWith,
    /// A problem was mended in a file.
    FixedBy,
}

impl EdgeKind {
    /// As a verb between its two ends.
    pub fn verb(self) -> &'static str {
        [
            "contains",
            "imports",
            "calls",
            "inherits from",
            "tests",
            "documents",
            "changes with",
            "was fixed in",
        ][self as usize]
    }
}

/// A file, or a symbol in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) file: FileId,
    pub(crate) symbol: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) kind: EdgeKind,
    pub(crate) to: Place,
    /// How sure it is, up to 1.
    pub(crate) weight: f32,
}

#[derive(Default)]
pub(super) struct Names {
    /// The symbols of source files, by their last name.
    definitions: HashMap<Term, Vec<(FileId, usize)>>,
    /// How many symbols call or extend each name.
    users: HashMap<Term, u32>,
    /// Files, by the last part of their module's path.
    modules: HashMap<Term, Vec<FileId>>,
}

/// `a/b` for `a/b.py`, `a/b/__init__.py`, `a/b/mod.rs`, and any Go file in `a/b`.
fn module_of(path: &str) -> &str {
    let (folder, name) = split_path(path);
    let extension = extension(path);
    let stem = name.strip_suffix(extension).and_then(|stem| stem.strip_suffix('.')).unwrap_or(name);
    if extension == "go" || ["__init__", "mod", "index"].contains(&stem) {
        folder
    } else {
        &path[..path.len() - (name.len() - stem.len())]
    }
}

/// None if it climbs out.
pub(super) fn normalised(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// How many parts two paths share at their ends.
fn common_end(a: &str, b: &str) -> usize {
    a.rsplit('/').zip(b.rsplit('/')).take_while(|(a, b)| a == b).count()
}

impl Names {
    pub(super) fn of(files: &[File]) -> Self {
        let mut names = Self::default();
        for (id, file) in files.iter().enumerate() {
            names
                .modules
                .entry(name_term(split_path(module_of(&file.path)).1))
                .or_default()
                .push(id);
            let used = file
                .outline
                .symbols
                .iter()
                .flat_map(|symbol| symbol.calls.iter().chain(&symbol.bases));
            used.for_each(|&name| *names.users.entry(name).or_default() += 1);
            let symbols = file.outline.symbols.iter().enumerate();
            for (place, symbol) in symbols.filter(|(_, symbol)| {
                file.role == Role::Source && symbol.is_definition() && !symbol.is_test
            }) {
                names
                    .definitions
                    .entry(name_term(symbol.short_name()))
                    .or_default()
                    .push((id, place));
            }
        }
        names
    }
}

impl Index {
    pub(crate) fn definitions(&self, name: Term) -> &[(FileId, usize)] {
        self.names.definitions.get(&name).map_or(&[], Vec::as_slice)
    }

    /// The files whose module's path ends most like `module`, and in how many parts it does.
    pub(crate) fn modules(&self, module: &str) -> (Vec<FileId>, usize) {
        let named =
            self.names.modules.get(&name_term(split_path(module).1)).map_or(&[][..], Vec::as_slice);
        let shared = |&file: &FileId| common_end(module_of(&self.files[file].path), module);
        let most = named.iter().map(shared).max().unwrap_or(0);
        (named.iter().copied().filter(|file| shared(file) == most).collect(), most)
    }

    /// The files that a path from another machine may be, and in how many parts they agree with it.
    pub(crate) fn files_like(&self, path: &str) -> (Vec<FileId>, usize) {
        let (mut files, _) = self.modules(module_of(path));
        let shared = |&file: &FileId| common_end(&self.files[file].path, path);
        let most = files.iter().map(shared).max().unwrap_or(0);
        files.retain(|file| most > 0 && shared(file) == most);
        (files, most)
    }

    pub(crate) fn imports(&self, from: FileId) -> Vec<FileId> {
        let path = &self.files[from].path;
        let resolve = |module: &str| {
            let (mut found, shared) = self.modules(module);
            let is_whole = |file: &FileId| {
                [module, module_of(&self.files[*file].path)]
                    .iter()
                    .any(|path| path.split('/').count() == shared)
            };
            found.retain(|file| {
                *file != from && self.files[*file].role == Role::Source && is_whole(file)
            });
            let nearness = |file: &FileId| {
                self.files[*file]
                    .path
                    .split('/')
                    .zip(path.split('/'))
                    .take_while(|(a, b)| a == b)
                    .count()
            };
            let nearest = found.iter().map(nearness).max()?;
            Some(found.into_iter().filter(|file| nearness(file) == nearest).collect::<Vec<_>>())
        };
        let mut all = Vec::new();
        for import in &self.files[from].outline.imports {
            let module = if import.starts_with('.') {
                normalised(&format!("{}/{import}", split_path(path).0)).unwrap_or_default()
            } else {
                import.clone()
            };
            // The last part may be a name in a module, or have an extension.
            all.extend(
                [&*module, module_of(&module), split_path(&module).0]
                    .into_iter()
                    .find_map(resolve)
                    .unwrap_or_default(),
            );
        }
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Where a name that is used in `from` may be defined: there, else in its imports, else anywhere.
    fn resolve(&self, name: Term, from: FileId, imports: &[FileId]) -> Vec<(FileId, usize)> {
        let all = self.definitions(name);
        let among = |is_wanted: &dyn Fn(FileId) -> bool| {
            Some(Vec::from_iter(all.iter().copied().filter(|&(file, _)| is_wanted(file))))
                .filter(|found| !found.is_empty())
        };
        let found = among(&|file| file == from)
            .or_else(|| among(&|file| imports.binary_search(&file).is_ok()))
            .unwrap_or_else(|| all.to_vec());
        if found.len() <= MAX_NAMESAKES { found } else { Vec::new() }
    }

    /// The edges of the code itself that leave a place. [History](super::History) has the rest.
    pub(crate) fn edges(&self, from: Place) -> Vec<Edge> {
        let file = &self.files[from.file];
        let imports = self.imports(from.file);
        let kind_from = |symbol: Option<&Symbol>, in_source: EdgeKind| match file.role {
            _ if file.is_test(symbol) => EdgeKind::Tests,
            Role::Source => in_source,
            _ => EdgeKind::Documents,
        };
        let whole =
            |kind, weight| move |file| Edge { kind, to: Place { file, symbol: None }, weight };
        let Some(place) = from.symbol else {
            // A test imports its tools as well as what it is about.
            let share = IMPORTS_WEIGHT / imports.len().max(1) as f32;
            let mut edges: Vec<_> =
                imports.into_iter().map(whole(kind_from(None, EdgeKind::Imports), share)).collect();
            let tested = self.tested_by(file);
            edges.extend(
                tested
                    .iter()
                    .copied()
                    .map(whole(EdgeKind::Tests, 1.0 / tested.len().max(1) as f32)),
            );
            return edges;
        };
        let symbol = &file.outline.symbols[place];
        let mut edges = Vec::new();
        for (kind, names) in [(EdgeKind::Calls, &symbol.calls), (EdgeKind::Inherits, &symbol.bases)]
        {
            for name in names {
                let targets = self.resolve(*name, from.file, &imports);
                // That something uses what everything uses says little.
                let rarity = (self.names.users[name] as f32).sqrt().recip();
                let kind = kind_from(Some(symbol), kind);
                let weight = rarity / targets.len().max(1) as f32;
                edges.extend(targets.into_iter().map(|(file, symbol)| Edge {
                    kind,
                    to: Place { file, symbol: Some(symbol) },
                    weight,
                }));
            }
        }
        edges
    }

    /// The source files that a test file is named after.
    fn tested_by(&self, test: &File) -> Vec<FileId> {
        let (folder, name) = split_path(&test.path);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let stem = regex!(r"^(unit)?test_|[_.](tests?|spec)$|Tests?$").replace(stem, "");
        // `test_net_pool` may be about `net/pool` or `net_pool`.
        let spellings =
            [format!("{folder}/{stem}"), format!("{folder}/{}", stem.replace('_', "/"))];
        let sources = |module: &String| {
            let named = self.names.modules.get(&name_term(split_path(module).1))?;
            let named = named.iter().copied().filter(|&file| self.files[file].role == Role::Source);
            let shared = |&file: &FileId| common_end(module_of(&self.files[file].path), module);
            let most = named.clone().map(|file| shared(&file)).max()?;
            Some(named.filter(|file| shared(file) == most).collect())
        };
        spellings.iter().filter(|_| test.role == Role::Test).find_map(sources).unwrap_or_default()
    }

    /// The places whose edges lead to this one, or into this file.
    pub(crate) fn edges_to(&self, to: Place) -> Vec<(EdgeKind, Place)> {
        let symbols = self.files[to.file].outline.symbols.iter().enumerate();
        let names: foldhash::HashSet<Term> = symbols
            .filter(|(place, _)| to.symbol.is_none_or(|wanted| wanted == *place))
            .map(|(_, symbol)| name_term(symbol.short_name()))
            .collect();
        let users = self.symbols().filter(|(_, symbol)| {
            symbol.calls.iter().chain(&symbol.bases).any(|name| names.contains(name))
        });
        let users = users.map(|((file, symbol), _)| Place { file, symbol: Some(symbol) });
        let files = (0..self.files.len())
            .filter(|_| to.symbol.is_none())
            .map(|file| Place { file, symbol: None });
        let leads_here = |from: Place| {
            let edges = self.edges(from).into_iter();
            Some((
                edges
                    .filter(|edge| {
                        edge.to.file == to.file && to.symbol.is_none_or(|_| edge.to == to)
                    })
                    .map(|edge| edge.kind)
                    .next()?,
                from,
            ))
        };
        files
            .chain(users)
            .filter(|from| *from != to && (from.file != to.file || to.symbol.is_some()))
            .filter_map(leads_here)
            .collect()
    }
}
