//! What to try for a failure, and what not to.

use deja_model::{Name, Timestamp};
use serde::Serialize;

use super::{Candidate, Pattern, failures_in};
use crate::Project;
use crate::adapt::Adapter;
use crate::error::Result;
use crate::journal::Journal;
use crate::output::Failure;

const SHOWN: usize = 5;

/// Whether a failure was seen before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Familiarity {
    /// It was not.
    New,
    /// It was.
    SeenBefore,
    /// It was, and it has also failed to come on the very same code.
    Flaky,
}

/// What is known about a failure.
#[derive(Debug, Serialize)]
pub struct Suggested {
    /// The failure.
    #[serde(flatten)]
    pub failure: Failure,
    /// Whether it was seen before.
    pub verdict: Familiarity,
    /// Its pattern's id, once it has one.
    pub pattern: Option<String>,
    /// How often it was seen.
    pub seen: u32,
    /// When it last was.
    pub last_seen: Option<Timestamp>,
    /// Its cause, if someone has said.
    pub cause: String,
    /// What to try, the best first.
    pub fixes: Vec<Suggestion>,
    /// What has failed more often than it has worked.
    pub warnings: Vec<Suggestion>,
}

/// One fix.
#[derive(Debug, Serialize)]
pub struct Suggestion {
    /// What `learn` calls it.
    pub id: String,
    /// What it does.
    pub summary: String,
    /// The commit that made it.
    pub commit: Option<String>,
    /// The agent on whose word it is here.
    pub author: Option<Name>,
    /// Why it may suit.
    pub reason: String,
    /// Whether its record is with this very failure, and not with one like it.
    pub is_own: bool,
    /// Its likeness times its chance of working.
    pub score: f32,
    /// How often it has worked.
    pub successes: u32,
    /// How often it has not.
    pub failures: u32,
    /// It, adapted to the code as it is now and untested. None if the code has it, or has no place for it.
    pub patch: Option<String>,
}

impl Project {
    /// Fixes for the first failure in a trace, a compiler's output, a JUnit report or a CI log.
    pub fn suggest(&self, text: &str) -> Result<Suggested> {
        let failure = failures_in(text)?.remove(0);
        self.with_journal(|journal| self.suggest_with(journal, failure))
    }

    pub(super) fn suggest_with(
        &self,
        journal: &mut Journal,
        failure: Failure,
    ) -> Result<Suggested> {
        let pattern = Pattern::of(journal, &failure)?;
        let adapter = Adapter::new(&self.index);
        let suggestion = |candidate: Candidate| {
            let patch = candidate
                .fix
                .recipe
                .as_ref()
                .and_then(|recipe| Some(adapter.adapt(recipe).first()?.patch.diff()));
            let is_own =
                pattern.as_ref().is_some_and(|own| candidate.pattern.as_ref() == Some(&own.id));
            let score = candidate.score();
            let Candidate { fix, reason, .. } = candidate;
            Suggestion {
                id: fix.id,
                summary: fix.summary,
                commit: fix.commit,
                author: fix.author,
                reason,
                is_own,
                score,
                successes: fix.successes,
                failures: fix.failures,
                patch,
            }
        };
        let (warnings, fixes): (Vec<_>, Vec<_>) = self
            .candidates(journal, &failure)?
            .into_iter()
            .partition(|candidate| candidate.fix.is_doubtful());
        // A commit that merely sounds alike, and that the code still has, is no help.
        let fixes =
            fixes.into_iter().map(|candidate| (!candidate.is_only_alike(), suggestion(candidate)));
        Ok(Suggested {
            verdict: pattern.as_ref().map_or(Familiarity::New, |pattern| {
                if pattern.is_flaky { Familiarity::Flaky } else { Familiarity::SeenBefore }
            }),
            seen: pattern.as_ref().map_or(0, |pattern| pattern.seen),
            last_seen: pattern.as_ref().map(|pattern| pattern.last),
            cause: pattern.as_ref().map(|pattern| pattern.cause.clone()).unwrap_or_default(),
            pattern: pattern.as_ref().map(|pattern| pattern.id.clone()),
            fixes: fixes
                .filter(|(is_close, fix)| *is_close || fix.patch.is_some())
                .map(|(_, fix)| fix)
                .take(SHOWN)
                .collect(),
            warnings: warnings.into_iter().take(SHOWN).map(suggestion).collect(),
            failure,
        })
    }
}
