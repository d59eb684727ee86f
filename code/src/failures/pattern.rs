//! A failure's record: how often it was seen, and how each fix for it has fared.

use std::time::Duration;

use deja_model::{Name, Timestamp, clip, stable_hash};
use serde::{Deserialize, Serialize};

use super::failures_in;
use super::runs::JobContext;
use crate::Project;
use crate::adapt::Recipe;
use crate::error::{Result, check_text, refuse};
use crate::journal::{Journal, Record};
use crate::output::{Failure, frames};

const MAX_FIXES: usize = 12;
const TEXT_BYTES: usize = 1000;
/// A fix that has failed this often, and more often than it worked, is dropped once it is old.
const HOPELESS_FAILURES: u32 = 3;
const HOPELESS_AGE: Duration = Duration::from_secs(30 * 86_400);
/// How long a failure is kept that nothing has ever fixed.
const UNFIXED_AGE: Duration = Duration::from_secs(180 * 86_400);
/// The innermost frames, by whose functions a failure is recalled.
const RECALL_FRAMES: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pattern {
    pub(crate) id: String,
    pub(crate) failure: Failure,
    pub(crate) cause: String,
    pub(crate) seen: u32,
    pub(crate) last: Timestamp,
    /// Whether it has both come and not come on the same code.
    pub(crate) is_flaky: bool,
    pub(crate) fixes: Vec<Fix>,
    /// The job that last had it, until that job passes its test.
    pub(crate) failing: Option<JobContext>,
}

impl Record for Pattern {
    const LETTER: u8 = b'p';
    const NAME: &str = "pattern";
    const LIMIT: usize = 2000;
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Fix {
    /// Its commit, else a hash of its patch or its words.
    pub(crate) id: String,
    pub(crate) summary: String,
    pub(crate) commit: Option<String>,
    /// None if it is only words, or too large to keep.
    pub(crate) recipe: Option<Recipe>,
    /// The agent on whose word it is here.
    pub(crate) author: Option<Name>,
    pub(crate) successes: u32,
    pub(crate) failures: u32,
    pub(crate) last: Timestamp,
}

impl Fix {
    pub(crate) fn new(summary: &str, commit: Option<String>, recipe: Option<Recipe>) -> Self {
        let id = commit.clone().unwrap_or_else(|| {
            let what = recipe.as_ref().and_then(|recipe| serde_json::to_string(recipe).ok());
            format!("{:016x}", stable_hash([what.as_deref().unwrap_or(summary)]))
        });
        Self {
            id: clip(&id, 8).to_owned(),
            summary: clip(summary.trim(), TEXT_BYTES).to_owned(),
            commit,
            recipe,
            ..Self::default()
        }
    }

    /// The chance that it works next time, by the rule of succession: one success in one try is
    /// worth less than nine in ten.
    pub(crate) fn rate(&self) -> f32 {
        (self.successes as f32 + 1.0) / (self.successes as f32 + self.failures as f32 + 2.0)
    }

    pub(crate) fn is_doubtful(&self) -> bool {
        self.failures > self.successes
    }
}

impl Pattern {
    pub(crate) fn of(journal: &Journal, failure: &Failure) -> Result<Option<Self>> {
        Ok(journal
            .all::<Self>()?
            .into_iter()
            .find(|pattern| pattern.failure.signature == failure.signature))
    }

    /// The failure's pattern, which is made if there is none, with this occurrence counted.
    pub(crate) fn count_occurrence(journal: &mut Journal, failure: &Failure) -> Result<Self> {
        let mut pattern =
            Self::of(journal, failure)?.map_or_else(|| Self::create(journal, failure), Ok)?;
        pattern.seen = pattern.seen.saturating_add(1);
        pattern.last = journal.now;
        journal.put(&pattern.id, &pattern).map(|()| pattern)
    }

    /// The same, but only a first occurrence is counted.
    pub(crate) fn known_or_new(journal: &mut Journal, failure: &Failure) -> Result<Self> {
        Self::of(journal, failure)?.map_or_else(|| Self::count_occurrence(journal, failure), Ok)
    }

    fn create(journal: &mut Journal, failure: &Failure) -> Result<Self> {
        if journal.is_full::<Self>() {
            let least = journal
                .all::<Self>()?
                .into_iter()
                .min_by_key(|pattern| (pattern.has_been_fixed(), pattern.last));
            least.map_or(Ok(()), |least| journal.remove::<Self>(&least.id))?;
        }
        let id = journal.new_id::<Self>()?;
        journal.remember::<Self>(&id, &Self::words(failure))?;
        Ok(Self {
            id,
            failure: failure.clone(),
            cause: String::new(),
            seen: 0,
            last: journal.now,
            is_flaky: false,
            fixes: Vec::new(),
            failing: None,
        })
    }

    /// What it is recalled by.
    pub(crate) fn words(failure: &Failure) -> String {
        let frames = frames(&failure.output);
        format!(
            "{} {}",
            failure.headline(),
            frames
                .iter()
                .take(RECALL_FRAMES)
                .map(|frame| frame.function)
                .collect::<Vec<_>>()
                .join(" ")
        )
    }

    fn has_been_fixed(&self) -> bool {
        self.fixes.iter().any(|fix| fix.successes > 0)
    }

    /// Counts one try of a fix, and tells the evaluator how the pattern that offered it did.
    pub(crate) fn record(
        &mut self,
        journal: &mut Journal,
        tried: &Fix,
        offered_by: Option<&str>,
        has_worked: bool,
    ) -> Result<()> {
        let known = self
            .fixes
            .iter()
            .position(|fix| fix.id == tried.id)
            .map(|place| self.fixes.remove(place));
        let mut fix = known.unwrap_or_else(|| Fix { successes: 0, failures: 0, ..tried.clone() });
        *if has_worked { &mut fix.successes } else { &mut fix.failures } += 1;
        fix.last = journal.now;
        self.fixes.sort_by(|a, b| b.rate().total_cmp(&a.rate()));
        self.fixes.truncate(MAX_FIXES - 1);
        self.fixes.push(fix);
        journal.credit::<Self>(
            &self.failure.signature,
            offered_by.unwrap_or(&self.id),
            has_worked,
        )?;
        journal.put(&self.id, self)
    }

    /// Drops old fixes that keep failing, and old failures that were never fixed. Returns their ids.
    pub(crate) fn prune(journal: &mut Journal, now: Timestamp) -> Result<Vec<String>> {
        let mut pruned = Vec::new();
        for mut pattern in journal.all::<Self>()? {
            let is_hopeless = |fix: &mut Fix| {
                fix.failures >= HOPELESS_FAILURES
                    && fix.is_doubtful()
                    && now.since(fix.last) > HOPELESS_AGE
            };
            pruned.extend(
                pattern
                    .fixes
                    .extract_if(.., is_hopeless)
                    .map(|fix| format!("{}/{}", pattern.id, fix.id)),
            );
            if !pattern.has_been_fixed() && now.since(pattern.last) > UNFIXED_AGE {
                journal.remove::<Self>(&pattern.id)?;
                pruned.push(pattern.id);
            } else {
                journal.put(&pattern.id, &pattern)?;
            }
        }
        Ok(pruned)
    }
}

/// A fix that someone has tried, and what came of it.
#[derive(Debug, Clone, Default)]
pub struct FixReport {
    /// What was done, or the id of a fix that was suggested.
    pub fix: Option<String>,
    /// The commit that did it, which can then be applied again.
    pub commit: Option<String>,
    /// Why it failed.
    pub cause: Option<String>,
    /// Whether the failure went away.
    pub has_worked: bool,
    /// Who reports it, unless that is a person.
    pub author: Option<Name>,
}

impl Project {
    /// Records a try at a failure, which is given as its output or its pattern's id.
    pub fn learn(&self, failure: &str, report: FixReport) -> Result<super::Suggested> {
        [("the fix", &report.fix), ("the cause", &report.cause)].into_iter().try_for_each(
            |(what, text)| text.as_ref().map_or(Ok(()), |text| check_text(what, text, TEXT_BYTES)),
        )?;
        let commit = report
            .commit
            .as_deref()
            .map(|revision| self.index.repository.reader().commit(revision))
            .transpose()?;
        self.with_journal(|journal| {
            let failure = match Pattern::number(failure) {
                Some(_) => journal.get::<Pattern>(failure)?.failure,
                None => failures_in(failure)?.remove(0),
            };
            let mut pattern = Pattern::known_or_new(journal, &failure)?;
            let id = report
                .fix
                .as_ref()
                .filter(|fix| crate::text::regex!("^[0-9a-f]{8}$").is_match(fix));
            let candidates = id.map(|_| self.candidates(journal, &failure)).transpose()?;
            let offered =
                candidates.into_iter().flatten().find(|candidate| Some(&candidate.fix.id) == id);
            let (fix, offered_by) = match (commit, &report.fix, offered) {
                (Some(commit), summary, _) => (
                    Fix::new(
                        summary.as_deref().unwrap_or(&commit.subject),
                        Some(commit.id.clone()),
                        self.recipe_of(&commit),
                    ),
                    None,
                ),
                (None, _, Some(candidate)) => (candidate.fix, candidate.pattern),
                (None, Some(fix), None) if id.is_some() => {
                    refuse!(
                        "no fix {fix} is suggested for this failure; `deja code suggest` lists them"
                    )
                }
                (None, Some(summary), None) => (Fix::new(summary, None, None), None),
                (None, None, None) => refuse!("say what was tried, with --fix or --commit"),
            };
            pattern.cause = report
                .cause
                .filter(|_| report.author.is_none() || pattern.cause.is_empty())
                .unwrap_or(pattern.cause);
            pattern.record(
                journal,
                &Fix { author: report.author, ..fix },
                offered_by.as_deref(),
                report.has_worked,
            )?;
            self.suggest_with(journal, failure)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_record_outranks_one_lucky_try() {
        let rates = [(9, 1), (1, 0), (0, 0), (0, 1), (1, 9)]
            .map(|(successes, failures)| Fix { successes, failures, ..Fix::default() }.rate());
        assert!(rates.is_sorted_by(|a, b| a > b), "{rates:?}");
    }
}
