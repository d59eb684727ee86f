//! Where patches come from, the cheapest first: memory, a command, a model.

use std::collections::{BTreeSet, VecDeque};

use rayon::prelude::*;

use super::brief::{Brief, CONTEXT_SHARE, diff_start, read_reply};
use super::process::Ending;
use super::tester::Tester;
use super::{RepairOptions, guard, regression};
use crate::adapt::{Adapter, Recipe};
use crate::error::Result;
use crate::failures::{Candidate, Fix};
use crate::patch::Patch;
use crate::text::{first_line, last_lines};
use crate::{CommitView, Project};

/// A commit that is tied to the failure only by its file must fit this well to be worth a try.
const UNDONE_QUALITY: f32 = 0.8;
/// How much is kept of a proposer's cause, or of its error.
const REMARK_BYTES: usize = 300;
/// What each further adaptation of a fix scores, against the one before it.
const NEXT_ADAPTATION: f32 = 0.7;

/// Is given a prompt, and returns what the model said, or why it said nothing.
type Complete = Box<dyn FnMut(String) -> Result<String, String> + Send>;

/// A language model that proposes patches, told what to do by [`Brief::INSTRUCTIONS`].
pub struct Model {
    /// The call to it.
    pub complete: Complete,
    /// The longest prompt that it takes.
    pub prompt_bytes: usize,
}

impl Model {
    pub(super) fn context_tokens(&self) -> usize {
        self.prompt_bytes / CONTEXT_SHARE / deja_model::BYTES_PER_TOKEN
    }
}

/// A patch to try.
pub(super) struct Proposal {
    pub(super) patch: Patch,
    pub(super) fix: Fix,
    /// Why it may work.
    pub(super) reason: String,
    pub(super) cause: String,
    /// The pattern that offered it.
    pub(super) pattern: Option<String>,
    /// The hunks of the remembered fix that it lacks.
    pub(super) left_out: usize,
    pub(super) origin: Origin,
}

#[derive(PartialEq)]
pub(super) enum Origin {
    /// A fix that came with the failing test, or has worked for it.
    ThisTest,
    /// The reverse of this commit, which broke the test.
    Regression(CommitView),
    Other,
}

impl Proposal {
    fn fresh(patch: Patch, cause: &str, by: &str) -> Self {
        let cause = deja_model::clip(cause.trim(), REMARK_BYTES).to_owned();
        let files = patch.files.keys().cloned().collect::<Vec<_>>().join(", ");
        let fix = Fix::new(
            &if cause.is_empty() { format!("A change to {files}") } else { cause.clone() },
            None,
            Recipe::of(&patch),
        );
        Self {
            patch,
            fix,
            reason: format!("{by} proposed it"),
            cause,
            pattern: None,
            left_out: 0,
            origin: Origin::Other,
        }
    }

    fn undoing(commit: CommitView, patch: Patch) -> Self {
        let files = patch.files.keys().cloned().collect::<Vec<_>>().join(", ");
        let summary = format!("Undo what {:.8} did to {files}", commit.commit);
        Self {
            fix: Fix::new(&summary, None, Recipe::of(&patch)),
            patch,
            reason: "it undoes the commit that broke the test, or a part of it".to_owned(),
            cause: String::new(),
            pattern: None,
            left_out: 0,
            origin: Origin::Regression(commit),
        }
    }
}

/// The proposal, or why what was proposed cannot be tried.
type Offer = Result<Proposal, String>;

enum Proposer {
    Memory {
        ready: VecDeque<Proposal>,
        /// The fingerprints of the patches that it has offered.
        offered: BTreeSet<u64>,
        /// Whether the commit that broke the test has been looked for.
        has_bisected: bool,
        /// Whether the commits to the suspects have been looked through too.
        has_widened: bool,
    },
    Command(String),
    Model(Model),
}

/// Each candidate's likeliest adaptation comes before any candidate's second, unless its candidate is far better.
fn adapted(project: &Project, candidates: Vec<Candidate>, min_quality: f32) -> VecDeque<Proposal> {
    let adapt = |adapter: &mut Adapter, candidate: Candidate| {
        let ways =
            candidate.fix.recipe.as_ref().map(|recipe| adapter.adapt(recipe)).unwrap_or_default();
        ways.into_iter().filter(|way| way.quality >= min_quality).zip(0..).map(
            move |(way, rank)| {
                let score = candidate.score()
                    * way.quality
                    * way.lacking.sqrt()
                    * NEXT_ADAPTATION.powi(rank);
                let Candidate { fix, reason, pattern, .. } = candidate.clone();
                (
                    score,
                    Proposal {
                        patch: way.patch,
                        fix,
                        reason,
                        cause: String::new(),
                        pattern,
                        left_out: way.left_out,
                        origin: if candidate.is_for_this_test() {
                            Origin::ThisTest
                        } else {
                            Origin::Other
                        },
                    },
                )
            },
        )
    };
    let index = &project.index;
    let mut ranked: Vec<_> =
        candidates.into_par_iter().map_init(|| Adapter::new(index), adapt).flatten_iter().collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, proposal)| proposal).collect()
}

/// The proposers in their order. Each gets an equal share of the tries that are left at its turn.
pub(super) struct Proposers {
    queue: VecDeque<Proposer>,
    tries: usize,
    /// The number of tries at which the first of the queue gives way, once its turn has begun.
    turn_ends: Option<usize>,
    commands: String,
    /// Why the last offer was not tried, if it was not.
    last_rejection: Option<String>,
}

impl Proposers {
    pub(super) fn new(options: &RepairOptions, model: Option<Model>) -> Self {
        let queue = options
            .proposer
            .clone()
            .map(Proposer::Command)
            .into_iter()
            .chain(model.map(Proposer::Model));
        Self {
            queue: queue.collect(),
            tries: options.tries.into(),
            turn_ends: None,
            commands: options.commands(),
            last_rejection: None,
        }
    }

    pub(super) fn remember(&mut self, project: &Project, candidates: Vec<Candidate>) {
        self.queue.push_front(Proposer::Memory {
            ready: adapted(project, candidates, 0.0),
            offered: BTreeSet::new(),
            has_bisected: false,
            has_widened: false,
        });
    }

    /// The next offer that the guard has seen, and who made it. None when there are no more.
    pub(super) fn next(
        &mut self,
        project: &Project,
        tester: &mut Tester,
        brief: &Brief,
    ) -> Result<Option<(&'static str, Offer)>> {
        let made = brief.tried.len();
        let waiting = self.queue.len();
        let Some(proposer) = self.queue.front_mut() else { return Ok(None) };
        let turn_ends = *self.turn_ends.get_or_insert(made + (self.tries - made).div_ceil(waiting));
        let offer = if made < turn_ends {
            proposer.propose(project, tester, brief, &self.commands)?
        } else {
            None
        };
        let Some(offer) = offer else {
            self.queue.pop_front();
            self.turn_ends = None;
            return self.next(project, tester, brief);
        };
        let is_repeat = offer.as_ref().is_ok_and(|proposal| !brief.is_new(&proposal.patch));
        let offer = offer.and_then(|proposal| match is_repeat {
            false => guard::check(&proposal.patch, &self.commands).map(|()| proposal),
            true => Err("it proposed nothing new".to_owned()),
        });
        // A command that repeats itself is not asked again. A model answers by chance.
        let rejection = offer.as_ref().err().cloned();
        let is_stuck = is_repeat || (rejection.is_some() && rejection == self.last_rejection);
        if is_stuck && matches!(proposer, Proposer::Command(_)) {
            self.turn_ends = Some(made);
        }
        self.last_rejection = rejection;
        Ok(Some((proposer.name(), offer)))
    }
}

impl Proposer {
    fn name(&self) -> &'static str {
        match self {
            Self::Memory { .. } => "memory",
            Self::Command(_) => "command",
            Self::Model(_) => "model",
        }
    }

    /// None once it has nothing more to offer.
    fn propose(
        &mut self,
        project: &Project,
        tester: &mut Tester,
        brief: &Brief,
        commands: &str,
    ) -> Result<Option<Offer>> {
        match self {
            Self::Memory { ready, offered, has_bisected, has_widened } => {
                // The test's own fix gets the first try, since it keeps the rest of the commit that lost it.
                let has_own_fix = offered.is_empty()
                    && ready.front().is_some_and(|first| first.origin == Origin::ThisTest);
                if !has_own_fix
                    && !std::mem::replace(has_bisected, true)
                    && let Some(found) = regression::find(&project.index, tester, commands)?
                {
                    for patch in found.patches.into_iter().rev() {
                        ready.push_front(Proposal::undoing((&found.commit).into(), patch));
                    }
                }
                ready.retain(|proposal| !offered.contains(&proposal.patch.fingerprint()));
                if ready.is_empty() && !std::mem::replace(has_widened, true) {
                    let suspects: Vec<_> =
                        brief.files.iter().filter_map(|path| project.index.id_of(path)).collect();
                    *ready = adapted(project, project.commits_to(&suspects), UNDONE_QUALITY);
                    return self.propose(project, tester, brief, commands);
                }
                offered.extend(ready.front().map(|proposal| proposal.patch.fingerprint()));
                Ok(ready.pop_front().map(Ok))
            }
            Self::Command(script) => by_command(script, project, tester, brief).map(Some),
            Self::Model(model) => {
                let started = std::time::Instant::now();
                let said = (model.complete)(brief.prompt(model.prompt_bytes));
                tester.waited += started.elapsed();
                let read =
                    said.and_then(|said| read_reply(&said, &|path| tester.workspace.read(path)));
                Ok(Some(read.map(|(cause, patch)| Proposal::fresh(patch, &cause, "the model"))))
            }
        }
    }
}

/// It may edit the files, or print a diff. What it prints before that is taken for the cause.
fn by_command(
    script: &str,
    project: &Project,
    tester: &mut Tester,
    brief: &Brief,
) -> Result<Offer> {
    tester.workspace.reset()?;
    let command = tester.sandbox.proposer(script, &tester.workspace);
    let ran = tester.run(
        command,
        serde_json::to_vec(brief).unwrap_or_default(),
        std::time::Duration::MAX,
    )?;
    if ran.ending != Ending::Exited(0) {
        return Ok(Err(format!("the command failed: {}", last_lines(&ran.output(), REMARK_BYTES))));
    }
    let (words, diff) = ran.stdout.split_at(diff_start(&ran.stdout).unwrap_or(ran.stdout.len()));
    let edited = project
        .index
        .repository
        .with_ignore_rules(|is_ignored| tester.workspace.changes(is_ignored))?;
    let patch = edited.and_then(|edited| match edited.files.is_empty() && !diff.is_empty() {
        true => Patch::from_diff(diff, &|path| tester.workspace.read(path)),
        false => Ok(edited),
    });
    Ok(patch.map(|patch| Proposal::fresh(patch, first_line(words), "the command")))
}
