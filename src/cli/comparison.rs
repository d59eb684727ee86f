//! What `replay --baseline` prints: each new thing with the lines around it, the likeliest cause first.

use std::collections::{HashSet, VecDeque};
use std::fmt::Write;
use std::sync::Arc;

use console::style;
use deja_model::{Decision, Input, MemoryId, Severity, Verdict, clip, printable};
use serde::Serialize;

use super::screen::fitted;
use super::suspects::{self, Suspect};
use crate::Service;

/// The inputs that are kept on each side of a new one.
const CONTEXT_INPUTS: usize = 3;
const CONTEXT_BYTES: usize = 300;
/// What is kept of a new input's own text, such as a stack trace.
const TEXT_BYTES: usize = 4096;
/// How much of that text a person is shown.
const SHOWN_LINES: usize = 8;
const MARGIN: usize = 10;

/// The new things of the files that have been read so far.
#[derive(Default)]
pub(super) struct Comparison {
    logs: Vec<Log>,
    new_memories: HashSet<MemoryId>,
}

#[derive(Default)]
struct Log {
    file: Arc<str>,
    findings: Vec<Finding>,
    latest: VecDeque<Neighbour>,
    /// How many of its inputs repeated the baselines.
    known: u64,
}

#[derive(Serialize)]
struct Finding {
    #[serde(flatten)]
    decision: Decision,
    file: Arc<str>,
    line: u64,
    headline: String,
    text: String,
    severity: Severity,
    score: f32,
    context: Context,
    #[serde(skip)]
    known_before: u64,
}

#[derive(Serialize)]
struct Context {
    before: Vec<Neighbour>,
    after: Vec<Neighbour>,
}

#[derive(Clone, Serialize)]
struct Neighbour {
    line: u64,
    text: String,
}

impl Comparison {
    pub(super) fn add(&mut self, file: &Arc<str>, line: u64, input: &Input, decision: Decision) {
        if self.logs.last().is_none_or(|log| log.file != *file) {
            self.logs.push(Log { file: Arc::clone(file), ..Log::default() });
        }
        let Some(log) = self.logs.last_mut() else { return };
        let first_line = input.text.lines().next().unwrap_or(input.headline());
        let neighbour = Neighbour { line, text: clip(first_line, CONTEXT_BYTES).to_owned() };
        let waiting = log.findings.iter_mut().rev().map(|finding| &mut finding.context.after);
        for after in waiting.take_while(|after| after.len() < CONTEXT_INPUTS) {
            after.push(neighbour.clone());
        }

        if decision.verdict.is_some_and(|verdict| verdict != Verdict::Repeat) {
            self.new_memories.extend(decision.memory);
            log.findings.push(Finding {
                decision,
                file: Arc::clone(file),
                line,
                headline: input.headline().to_owned(),
                text: clip(&input.text, TEXT_BYTES).to_owned(),
                severity: input.attrs.severity().unwrap_or_default(),
                score: 0.0,
                context: Context { before: log.latest.clone().into(), after: Vec::new() },
                known_before: log.known,
            });
        } else if decision.memory.is_none_or(|memory| !self.new_memories.contains(&memory)) {
            log.known += 1;
        }
        if log.latest.len() == CONTEXT_INPUTS {
            log.latest.pop_front();
        }
        log.latest.push_back(neighbour);
    }

    /// Puts the new things in order, by the severity that the memory has read in each.
    pub(super) async fn rank(self, service: &Service) -> Ranking {
        let mut ranked = Vec::new();
        for Log { mut findings, known, .. } in self.logs {
            for finding in &mut findings {
                // Under a small budget its memory may be gone already.
                if let Some(id) = finding.decision.memory
                    && let Ok(memory) = service.memory(id).await
                {
                    finding.severity = memory.severity;
                }
            }
            let scores = suspects::scores(findings.iter().map(|finding| Suspect {
                headline: &finding.headline,
                severity: finding.severity,
                known_after: known - finding.known_before,
            }));
            let scored = findings.into_iter().zip(scores);
            ranked.extend(scored.map(|(finding, score)| Finding { score, ..finding }));
        }
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ranking(ranked)
    }
}

/// The new things, the likeliest cause first.
pub(super) struct Ranking(Vec<Finding>);

impl Ranking {
    pub(super) fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub(super) fn json_lines(&self) -> serde_json::Result<String> {
        self.0.iter().map(|finding| Ok(serde_json::to_string(finding)? + "\n")).collect()
    }

    /// A `file:line: text` for each. The first has its context, if it is a sign of trouble.
    pub(super) fn describe(&self) -> String {
        let mut text = String::new();
        for (rank, finding) in self.0.iter().enumerate() {
            let Finding { file, line, headline, .. } = finding;
            let headline = headline.lines().next().unwrap_or_default();
            let heading = printable(&format!("{file}:{line}: {headline}"));
            let _ = match rank == 0 && finding.score > 0.0 {
                true => writeln!(text, "{}\n{}", style(heading).bold(), finding.excerpt()),
                false => writeln!(text, "{heading}"),
            };
        }
        text
    }
}

impl Finding {
    fn excerpt(&self) -> String {
        let around = |Neighbour { line, text }: &Neighbour| {
            format!("{}\n", style(format!("{line:>7} | {}", fitted(text, MARGIN))).dim())
        };
        let own = if self.text.is_empty() { &self.headline } else { &self.text };
        // Blank lines are not part of an input, so only its first line's number is known.
        let numbers =
            std::iter::once(self.line.to_string()).chain(std::iter::repeat(String::new()));
        let own = numbers.zip(own.lines().take(SHOWN_LINES));
        let own = own.map(|(number, text)| format!("{number:>7} > {}\n", fitted(text, MARGIN)));
        let Context { before, after } = &self.context;
        before.iter().map(around).chain(own).chain(after.iter().map(around)).collect()
    }
}
