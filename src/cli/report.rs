//! What `run` and `replay` print: every decision as JSON, or only the lines worth reading.

use std::fmt::Write;

use console::style;
use deja_model::{Action, Decision, Input, Reason, Recalled, Standing, Verdict};

use super::screen::{fitted, minute};

const MARGIN: usize = 12;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) inputs: u64,
    pub(super) refused: u64,
    pub(super) new: u64,
    repeats: u64,
    redelivered: u64,
    shown: u64,
    helped: u64,
}

pub(super) struct Report {
    pub(super) is_json: bool,
    pub(super) tally: Tally,
    pub(super) pending: Vec<u8>,
}

impl Report {
    pub(super) fn new(is_json: bool) -> Self {
        Self { is_json, tally: Tally::default(), pending: Vec::new() }
    }

    pub(super) fn add(&mut self, input: &Input, decision: &Decision) -> serde_json::Result<()> {
        let tally = &mut self.tally;
        match decision.verdict {
            _ if decision.reason == Some(Reason::Redelivery) => tally.redelivered += 1,
            Some(Verdict::Repeat) => tally.repeats += 1,
            Some(_) => tally.new += 1,
            None => {}
        }
        if self.is_json {
            serde_json::to_writer(&mut self.pending, decision)?;
            self.pending.push(b'\n');
        } else if decision.action >= Action::Surface
            || decision.verdict.is_none()
            || !decision.effects.is_empty()
        {
            let text = self.describe(input, decision);
            self.pending.extend_from_slice(text.as_bytes());
        }
        Ok(())
    }

    pub(super) fn describe(&mut self, input: &Input, decision: &Decision) -> String {
        let label = match (decision.verdict, decision.reason) {
            (None, _) => style("query").cyan(),
            (_, Some(Reason::Burst)) => style("burst").yellow(),
            (_, Some(Reason::Returned)) => style("is back").yellow(),
            (_, Some(Reason::NewSubject)) => style("spreads").yellow(),
            (_, Some(Reason::Unusual)) => style("unusual").yellow(),
            (_, Some(Reason::NewValue)) => style("differs").yellow(),
            (_, Some(Reason::Relapse)) => style("relapse").yellow(),
            (Some(Verdict::Update), _) => style("update").cyan(),
            (Some(Verdict::Repeat), _) => style("again").yellow(),
            (Some(Verdict::Related), _) => style("related").yellow(),
            (Some(Verdict::New), _) => style("new").green(),
        };
        let (label, mark) = if decision.action == Action::Escalate {
            (label.red().bold(), "!")
        } else {
            (label, " ")
        };
        let mut text = format!(
            "{label:>8}{} {}\n",
            style(mark).red().bold(),
            fitted(input.headline(), MARGIN)
        );
        let mut line = |name: &str, value: &str| {
            let name =
                if name == "helped" { style(name).green().bold() } else { style(name).dim() };
            let _ = writeln!(text, "{:10}{name:<8}{}", "", fitted(value, MARGIN + 8));
        };

        let dated = |memory: &Recalled| {
            format!(
                "{}  {}{}{}",
                minute(memory.time),
                if memory.standing == Standing::Draft { "(draft) " } else { "" },
                if memory.outdated_by.is_some() { "(may be outdated) " } else { "" },
                memory.text
            )
        };
        decision.incident.iter().for_each(|id| line("in", &id.to_string()));
        decision.evidence.iter().for_each(|evidence| line("why", evidence));
        match (decision.verdict, &decision.recalled[..]) {
            (None, found) => found.iter().take(3).for_each(|memory| line("found", &dated(memory))),
            (Some(Verdict::Repeat), [own, ..]) => {
                let earlier = decision.count.unwrap_or(1) - 1;
                line(
                    "seen",
                    &format!("{} before, last on {}", counted(earlier, "time"), minute(own.time)),
                );
            }
            (Some(Verdict::Update), _) => {
                decision.replaced.iter().for_each(|fact| line("was", &fact.text));
                decision
                    .outdates
                    .iter()
                    .for_each(|fact| line("maybe", &format!("changes: {}", fact.text)));
            }
            _ => {
                if let Some(memory) = decision.similar_event() {
                    line("similar", &dated(memory));
                    memory.fixes.iter().take(1).for_each(|fix| line("its fix", fix));
                }
            }
        }
        let fix = decision.known_fix().filter(|_| decision.verdict.is_some());
        if let Some(fix) = fix {
            line("helped", &fix.text);
            if *fix.recorded_on != *input.headline() {
                line("with", &fix.recorded_on);
            }
        }
        decision.effects.iter().for_each(|effect| line("effect", effect));
        self.tally.shown += 1;
        self.tally.helped += u64::from(fix.is_some());
        text
    }

    pub(super) fn summary(&self, seconds: f32) -> String {
        let Tally { inputs, refused, new, repeats, redelivered, shown, helped } = self.tally;
        let mut text = format!(
            "{} in {seconds:.1} s: {new} new, {} folded",
            counted(inputs, "input"),
            counted(repeats, "repeat")
        );
        let extras = [
            (shown, "shown"),
            (helped, "with a known fix"),
            (redelivered, "already taken in before"),
            (refused, "refused"),
        ];
        for (count, what) in extras.into_iter().filter(|&(count, _)| count > 0) {
            let _ = write!(text, ", {count} {what}");
        }
        text + "."
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    match noun.strip_suffix("ry") {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ries"),
        None => format!("{count} {noun}s"),
    }
}
