//! What a repair ends with: the patch, a commit message, and a description for the pull request.

use std::fmt::Write;

use deja_model::clip;
use serde::Serialize;

use super::proposers::{Origin, Proposal};
use super::{Attempt, Repair};
use crate::error::Result;
use crate::markdown::code;
use crate::output::Failure;
use crate::syntax::Outline;
use crate::{CommitView, Project};

const MAX_RISKS: usize = 10;
/// With `Fix `, a commit's subject stays within git's usual 72 columns.
const SUBJECT_BYTES: usize = 66;
const SHOWN_CALLERS: usize = 5;

/// How a repair ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// A patch makes the test and the suite pass.
    Fixed,
    /// A patch makes the test pass, but the suite fails with it as it does without.
    Partial,
    /// The failure did not come every time, so nothing was tried.
    Flaky,
    /// No patch that was tried works.
    Unfixed,
}

/// The result of a repair.
#[derive(Debug, Serialize)]
pub struct Repaired {
    /// Whether the patch made the test and the suite pass.
    pub verified: bool,
    /// As `git apply` takes it. It is empty unless the outcome is `fixed` or `partial`.
    pub patch: String,
    /// How it ended.
    pub outcome: Conclusion,
    /// What failed.
    pub failure: Option<Failure>,
    /// The command that was run as the suite.
    pub suite: Option<String>,
    /// The branch that was made.
    pub branch: Option<String>,
    /// For the commit.
    pub message: String,
    /// For the pull request, in Markdown.
    pub description: String,
    /// Every try.
    pub tries: Vec<Attempt>,
}

impl Repair {
    /// Makes the branch, if one was asked for and the patch is verified, and removes the workspace.
    pub fn conclude(self, project: &Project) -> Result<Repaired> {
        let outcome = self.conclusion.unwrap_or(if self.best.is_some() {
            Conclusion::Partial
        } else {
            Conclusion::Unfixed
        });
        let verified = outcome == Conclusion::Fixed;
        let message = self.best.as_ref().map(|proposal| self.message(proposal)).unwrap_or_default();
        let mut description = self.description(project, outcome)?;
        let mut branch = self.options.branch.clone().filter(|_| verified);
        if let (Some(name), Some(proposal)) = (&branch, &self.best) {
            // The patch is worth more than the branch.
            if let Err(problem) =
                project.index.repository.create_branch(name, &proposal.patch, &message)
            {
                description += &format!("\nNo branch was made: {}\n", code(&problem.to_string()));
                branch = None;
            }
        }
        let patch = self.best.map(|proposal| proposal.patch.diff()).unwrap_or_default();
        let failure = self.pattern.map(|pattern| pattern.failure);
        Ok(Repaired {
            verified,
            patch,
            outcome,
            failure,
            suite: self.options.suite,
            branch,
            message,
            description,
            tries: self.brief.tried,
        })
    }

    fn cause(&self, proposal: &Proposal) -> String {
        if let Origin::Regression(CommitView { commit, subject, .. }) = &proposal.origin {
            return format!(
                "The test passes before {commit:.8}, and fails after it: {}.",
                code(subject)
            );
        }
        match (&proposal.fix.commit, self.pattern.as_ref().map_or("", |pattern| &pattern.cause)) {
            _ if !proposal.cause.is_empty() => {
                format!("The proposer says: {}", code(&proposal.cause))
            }
            (Some(commit), _) => format!(
                "The code has lost what {} put in: {}.",
                &commit[..8],
                code(&proposal.fix.summary)
            ),
            (None, "") => "It is not known beyond what the patch shows.".to_owned(),
            (None, cause) => format!("Last time, it was: {}", code(cause)),
        }
    }

    fn message(&self, proposal: &Proposal) -> String {
        let failure = self.pattern.as_ref().map(|pattern| &pattern.failure);
        let what = failure.map_or("", |failure| {
            if failure.test.is_empty() { &failure.error } else { &failure.test }
        });
        let error = failure.map(|failure| code(&failure.error)).unwrap_or_default();
        format!(
            "Fix {}\n\nIt failed with {error}.\n{}\n",
            deja_model::printable(clip(what, SUBJECT_BYTES)),
            self.cause(proposal)
        )
    }

    fn description(&self, project: &Project, outcome: Conclusion) -> Result<String> {
        let test = code(&self.options.test);
        let mut text = String::new();
        let mut section = |heading: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                _ = write!(
                    text,
                    "## {heading}\n\n{}\n",
                    lines.iter().map(|line| format!("- {line}\n")).collect::<String>()
                );
            }
        };
        if outcome == Conclusion::Flaky {
            let said = format!(
                "{test} failed {} times out of {}. It is flaky, or fails only elsewhere. Nothing was changed.",
                self.failed_runs,
                super::REPRODUCTIONS
            );
            section("The failure does not reproduce", vec![said]);
            return Ok(text.trim_end().to_owned() + "\n");
        }
        section(
            "Cause",
            vec![self.best.as_ref().map_or(
                "It was not found: no patch that was tried works.".to_owned(),
                |proposal| self.cause(proposal),
            )],
        );
        let failed = self.pattern.iter().map(|pattern| {
            format!(
                "{test} failed {} times out of {0}, with {}.",
                super::REPRODUCTIONS,
                code(&pattern.failure.headline())
            )
        });
        let suspects = Some(&self.brief.files).filter(|files| !files.is_empty()).map(|files| {
            format!(
                "The output points to {}.",
                files.iter().map(|path| code(path)).collect::<Vec<_>>().join(", ")
            )
        });
        section(
            "Evidence",
            failed
                .chain(self.best.iter().map(|proposal| {
                    format!(
                        "The patch was chosen because {}.",
                        crate::markdown::text(&proposal.reason)
                    )
                }))
                .chain(suspects)
                .chain(self.hints(project).filter(|_| outcome != Conclusion::Fixed))
                .collect(),
        );
        let tried = self.brief.tried.iter().map(|attempt| {
            format!(
                "From {}, {}: {}",
                attempt.proposer,
                code(&attempt.summary),
                crate::markdown::text(&attempt.outcome)
            )
        });
        section(
            "What was tried",
            if self.brief.tried.is_empty() {
                vec!["Nothing: no remembered fix fits. --proposer and --model can ask for a new one.".to_owned()]
            } else {
                tried.collect()
            },
        );
        if let Some(proposal) = &self.best {
            let suite = self.options.suite.as_ref().filter(|_| outcome == Conclusion::Fixed);
            section(
                "What passed",
                [format!("{test}, {} times.", super::CONFIRMATIONS)]
                    .into_iter()
                    .chain(suite.map(|suite| format!("The suite, {}.", code(suite))))
                    .collect(),
            );
            section("What is at risk", self.risks(project, proposal, outcome)?);
        }
        Ok(text.trim_end().to_owned() + "\n")
    }

    /// The ways in which the tests may have been run otherwise than the user runs them.
    fn hints(&self, project: &Project) -> impl Iterator<Item = String> {
        let suite = self.options.suite.iter().filter(|_| !self.brief.tried.is_empty());
        let is_missed = |path: &&String| {
            self.brief.failure.contains(&format!("{path}/"))
                && !self.tester.workspace.borrowed.contains(path)
        };
        let missed = project.index.scan.ignored.iter().filter(is_missed).take(MAX_RISKS);
        let suite =
            suite.map(|suite| format!("The suite is {}; --suite names another.", code(suite)));
        suite.chain(missed.map(|folder| {
            format!("Git ignores {}, so the copy lacks it; --share puts it in.", code(folder))
        }))
    }

    fn risks(
        &self,
        project: &Project,
        proposal: &Proposal,
        outcome: Conclusion,
    ) -> Result<Vec<String>> {
        let mut risks = Vec::from_iter([
            (outcome == Conclusion::Partial, "The patch is not verified: the suite fails with it, as it does without it.".to_owned()),
            (self.options.suite.is_none(), "No other test was run, since the suite could not be guessed; name it with --suite.".to_owned()),
            (proposal.left_out > 0, format!("{} hunks of the remembered fix found no sure place, and are left out.", proposal.left_out)),
        ].into_iter().filter_map(|(applies, risk)| applies.then_some(risk)));
        let mut journal = project.journal()?;
        let notes = crate::notes::Note::all(&project.index, &mut journal)?;
        for (path, file) in &proposal.patch.files {
            let [before, after] = [&file.before, &file.after]
                .map(|text| Outline::of(path, text.as_deref().unwrap_or_default()));
            for name in after
                .changed_since(&before)
                .into_iter()
                .map(|symbol| crate::index::spelled(path, symbol))
            {
                let users = project
                    .index
                    .locate(&name)
                    .map(|place| project.index.edges_to(place))
                    .unwrap_or_default();
                let callers: Vec<_> = users
                    .into_iter()
                    .filter(|(edge, _)| *edge == crate::EdgeKind::Calls)
                    .take(SHOWN_CALLERS)
                    .map(|(_, from)| code(&project.index.name_of(from)))
                    .collect();
                risks.push(format!(
                    "{} changes{}.",
                    code(&name),
                    if callers.is_empty() {
                        String::new()
                    } else {
                        format!(", and is called by {}", callers.join(", "))
                    }
                ));
            }
            let here = notes
                .iter()
                .map(crate::notes::Note::view)
                .filter(|note| note.anchors.iter().any(|anchor| anchor.path == *path));
            risks.extend(
                here.filter(|note| note.standing == deja_model::Standing::Approved)
                    .map(|note| format!("A note on this file: {}", code(&note.line()))),
            );
        }
        risks.truncate(MAX_RISKS);
        Ok(risks)
    }
}
