//! A change from start to finish: what was declared, beside what was done.

mod area;
mod experiences;
mod lessons;

use std::collections::{BTreeMap, BTreeSet};

use deja_model::{Name, Timestamp};
use globset::GlobBuilder;
use serde::{Deserialize, Serialize};

use area::{Area, any_holds};
pub use experiences::Experience;

use crate::Project;
use crate::error::{Result, check_text, refuse};
use crate::find::Search;
use crate::index::{Index, spelled};
use crate::journal::{Journal, Record};

const TEXT_BYTES: usize = 1500;
/// The entries in a scope, and the checks of a change.
const MAX_DECLARED: usize = 100;
/// The files and symbols that are listed of one change.
const MAX_LISTED: usize = 500;
/// How many of its changed files a trajectory can be recalled by.
const RECALL_FILES: usize = 10;
const MAX_RECALLED: usize = 100;

/// How a change ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It has not.
    #[default]
    Open,
    /// It did what was intended.
    Success,
    /// It did not.
    Failure,
    /// It was given up, or never finished.
    Abandoned,
}

/// A check that was run, as the one who ran it reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Its command or name.
    pub name: String,
    /// Whether it passed.
    pub passed: bool,
}

/// What is about to be done.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// What for.
    pub intent: String,
    /// The files, folders or globs that are to change.
    pub scope: Vec<String>,
    /// Those that must not.
    pub forbid: Vec<String>,
    /// The search that led here, which a success then reinforces.
    pub search: Option<String>,
    /// Who does it, unless it is a person.
    pub agent: Option<Name>,
}

/// One change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Trajectory {
    /// Its id.
    pub id: String,
    /// What was declared.
    #[serde(flatten)]
    pub plan: Plan,
    /// When it was.
    pub started: Timestamp,
    /// The commit that it started from.
    pub base: Option<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// What was done, in its maker's words.
    pub summary: String,
    /// The files that were added, changed or deleted.
    pub changed: Vec<String>,
    /// The symbols in those that were.
    pub symbols: Vec<String>,
    /// The entries of the scope in which nothing changed.
    pub untouched: Vec<String>,
    /// Changed files outside the scope.
    pub unexpected: Vec<String>,
    /// Changed files that were forbidden.
    pub forbidden: Vec<String>,
    /// The checks that were run.
    pub checks: Vec<Check>,
    /// The draft notes that it proposed.
    pub notes: Vec<String>,
}

impl Record for Trajectory {
    const LETTER: u8 = b't';
    const NAME: &str = "trajectory";
    const LIMIT: usize = 2000;
}

/// Every file's hash when a trajectory started, under that one's number.
#[derive(Serialize, Deserialize)]
struct Baseline {
    checkout: std::path::PathBuf,
    files: BTreeMap<String, u64>,
}

impl Record for Baseline {
    const LETTER: u8 = b'b';
    const NAME: &str = "baseline";
    const LIMIT: usize = 16;
}

fn baseline_id(trajectory: &str) -> String {
    Baseline::id(Trajectory::number(trajectory).unwrap_or_default())
}

impl Baseline {
    fn of(index: &Index) -> Self {
        let files = index.scan.entries.iter().map(|(path, entry)| (path.clone(), entry.content));
        Self { checkout: index.repository.root.clone(), files: files.collect() }
    }
}

impl Trajectory {
    /// Whether it changed a file that `is_here`, or is open and may yet change `path`.
    pub(crate) fn concerns(&self, path: &str, is_here: impl Fn(&String) -> bool) -> bool {
        self.changed.iter().any(&is_here)
            || (self.outcome == Outcome::Open
                && self
                    .plan
                    .scope
                    .iter()
                    .any(|entry| is_here(entry) || Area::new(entry).holds(path)))
    }

    /// Ends one that nobody will finish.
    pub(crate) fn abandon(mut self, journal: &mut Journal) -> Result<()> {
        self.outcome = Outcome::Abandoned;
        journal.remove::<Baseline>(&baseline_id(&self.id))?;
        journal.put(&self.id, &self)
    }

    fn compare(&mut self, index: &Index, baseline: &Baseline) -> Result<()> {
        if baseline.checkout != index.repository.root && baseline.checkout.exists() {
            refuse!("{} was started in {}; finish it there", self.id, baseline.checkout.display());
        }
        let (before, after) = (&baseline.files, Baseline::of(index).files);
        let changed: BTreeSet<&String> = before
            .keys()
            .chain(after.keys())
            .filter(|path| before.get(*path) != after.get(*path))
            .collect();
        let listed =
            |paths: &mut dyn Iterator<Item = &String>| paths.take(MAX_LISTED).cloned().collect();
        let (is_declared, is_forbidden) =
            (any_holds(&self.plan.scope), any_holds(&self.plan.forbid));
        self.changed = listed(&mut changed.iter().copied());
        self.forbidden = listed(&mut changed.iter().copied().filter(&is_forbidden));
        self.unexpected = listed(
            &mut changed.iter().copied().filter(|path| !is_declared(path) && !is_forbidden(path)),
        );
        self.untouched = listed(&mut self.plan.scope.iter().filter(|entry| {
            !changed.iter().any(|path| any_holds(std::slice::from_ref(entry))(path))
        }));

        let old = index.past_outlines(&Vec::from_iter(
            self.changed.iter().map(|path| before.get(path).copied().unwrap_or(0)),
        ))?;
        for (path, old) in self.changed.iter().zip(old) {
            let old = old.or_else(|| (!before.contains_key(path)).then(Default::default));
            if let (Some(old), Some(file)) = (old, index.file(path)) {
                self.symbols.extend(
                    file.outline
                        .changed_since(&old)
                        .into_iter()
                        .map(|symbol| spelled(path, symbol)),
                );
            }
        }
        self.symbols.truncate(MAX_LISTED);
        Ok(())
    }
}

impl Project {
    /// Declares a change, and notes how every file is before it.
    pub fn start(&self, mut plan: Plan) -> Result<Trajectory> {
        check_text("the intent", &plan.intent, TEXT_BYTES)?;
        if plan.scope.is_empty() || plan.scope.len() + plan.forbid.len() > MAX_DECLARED {
            refuse!("a change needs a scope, of up to {MAX_DECLARED} files, folders or globs");
        }
        for entry in plan.scope.iter_mut().chain(&mut plan.forbid) {
            check_text("an entry of the scope", entry, TEXT_BYTES)?;
            if entry.contains("::")
                || (GlobBuilder::new(entry).build().is_err() && !self.index.holds(entry))
            {
                refuse!("{entry:?} is no file, folder or glob");
            }
            *entry = self.index.relative(entry)?;
        }
        self.with_journal(|journal| {
            plan.search.as_deref().map(|id| journal.get::<Search>(id)).transpose()?;
            if journal.is_full::<Baseline>() {
                let oldest = journal
                    .all::<Trajectory>()?
                    .into_iter()
                    .find(|trajectory| trajectory.outcome == Outcome::Open);
                oldest.map_or(Ok(()), |oldest| oldest.abandon(journal))?;
            }
            let trajectory = Trajectory {
                id: journal.new_id::<Trajectory>()?,
                plan,
                started: journal.now,
                base: self.index.history.head.clone(),
                ..Trajectory::default()
            };
            journal.make_room::<Baseline>()?;
            journal.put(&baseline_id(&trajectory.id), &Baseline::of(&self.index))?;
            journal.remember::<Trajectory>(&trajectory.id, &trajectory.plan.intent)?;
            journal.put(&trajectory.id, &trajectory).map(|()| trajectory)
        })
    }

    /// Records what was really changed, and proposes draft notes.
    pub fn finish(
        &self,
        id: &str,
        outcome: Outcome,
        summary: &str,
        checks: Vec<Check>,
    ) -> Result<Trajectory> {
        if summary.len() > TEXT_BYTES || checks.len() > MAX_DECLARED {
            refuse!("a summary may have {TEXT_BYTES} bytes, and a change {MAX_DECLARED} checks");
        }
        checks.iter().try_for_each(|check| check_text("a check", &check.name, TEXT_BYTES))?;
        self.with_journal(|journal| {
            let mut trajectory: Trajectory = journal.get(id)?;
            let Some(baseline) = journal.find(&baseline_id(id))? else {
                refuse!("{id} has ended already; `deja code trajectories {id}` shows how")
            };
            trajectory.outcome = outcome;
            trajectory.summary = summary.trim().to_owned();
            trajectory.checks = checks;
            trajectory.compare(&self.index, &baseline)?;
            self.learn_from(journal, &mut trajectory)?;
            journal.remove::<Baseline>(&baseline_id(id))?;
            journal.remove::<Trajectory>(id)?;
            let files =
                trajectory.changed.iter().take(RECALL_FILES).cloned().collect::<Vec<_>>().join(" ");
            journal.remember::<Trajectory>(
                id,
                &format!("{}\n{}\n{files}", trajectory.plan.intent, trajectory.summary),
            )?;
            journal.put(id, &trajectory).map(|()| trajectory)
        })
    }

    /// The latest first; or the one that `text` is the id of; or those that it recalls.
    pub fn trajectories(&self, text: Option<&str>, limit: usize) -> Result<Vec<Trajectory>> {
        self.with_journal(|journal| match text {
            None => Ok(journal.all()?.into_iter().rev().take(limit).collect()),
            Some(id) if Trajectory::number(id).is_some() => Ok(vec![journal.get(id)?]),
            Some(text) => Ok(journal
                .recall("trajectories", text, limit.min(MAX_RECALLED))?
                .into_iter()
                .map(|(trajectory, _)| trajectory)
                .collect()),
        })
    }
}
