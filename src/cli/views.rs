//! Answers as a person reads them.

use std::collections::BTreeMap;

use console::style;
use deja_model::{
    Activity, Alias, Attrs, Bytes, Decision, Evaluation, Learned, MemoryView, Retention, ScorePart,
    Why,
};

use super::report::counted;
use super::screen::{fitted, minute};
use crate::Status;
use crate::access::AuditEntry;

/// Lines of a name and a value.
#[derive(Default)]
pub(super) struct Sheet(pub(super) String);

impl Sheet {
    pub(super) fn row(&mut self, name: &str, value: impl AsRef<str>) -> &mut Self {
        if !value.as_ref().is_empty() {
            self.0 += &format!(
                "{:>11}  {}\n",
                style(deja_model::printable(name)).dim(),
                deja_model::printable(value.as_ref())
            );
        }
        self
    }
}

fn sum(parts: &[ScorePart]) -> String {
    let terms = parts.iter().filter(|part| (part.value * part.weight).abs() >= 0.005);
    terms
        .map(|part| format!("{} {:+.2}", part.signal, part.value * part.weight))
        .collect::<Vec<_>>()
        .join(", ")
}

fn weights(table: &BTreeMap<String, f32>) -> String {
    table.iter().map(|(name, weight)| format!("{name} {weight:.2}")).collect::<Vec<_>>().join(", ")
}

pub(super) fn recall(decision: Decision) -> String {
    let mut sheet = Sheet::default();
    for memory in &decision.recalled {
        let id = style(memory.memory.to_string()).bold();
        sheet.0 += &format!("{:.2} {id:>6}  {}\n", memory.score, fitted(&memory.text, 13));
        let events = if memory.events.is_empty() {
            String::new()
        } else {
            format!(", as {}", memory.events.join(", "))
        };
        sheet.row(
            memory.kind.as_str(),
            format!("from {}, last on {}{events}", memory.source, minute(memory.time)),
        );
        memory.fixes.iter().for_each(|fix| _ = sheet.row("helped", fix));
        sheet.row("score", sum(&memory.explain));
    }
    if sheet.0.is_empty() { "Nothing relevant is remembered.\n".to_owned() } else { sheet.0 }
}

pub(super) fn why(why: Why) -> String {
    let mut sheet = Sheet::default();
    match (&why.memory, &why.retention) {
        (Some(memory), Some(retention)) => describe(&mut sheet, memory, retention),
        _ if why.history.is_empty() => {
            _ = sheet.row("memory", format!("{} was forgotten too long ago to say why", why.id))
        }
        _ => _ = sheet.row("memory", format!("{} is gone", why.id)),
    }
    for (index, trace) in why.history.iter().enumerate() {
        let line =
            format!("{}  {} (strength {:.2})", minute(trace.time), trace.change, trace.strength);
        sheet.row(if index == 0 { "history" } else { "" }, line);
    }
    sheet.0
}

fn describe(sheet: &mut Sheet, memory: &MemoryView, retention: &Retention) {
    let state = memory.superseded_by.map(|id| format!(", superseded by {id}")).unwrap_or_default();
    let gist = if memory.gist { ", only its gist is left" } else { "" };
    sheet.row(memory.kind.as_str(), format!("{} from {}{state}{gist}", memory.id, memory.source));
    sheet.row("title", if memory.title == memory.text { "" } else { &memory.title });
    for (index, line) in memory.text.lines().take(12).enumerate() {
        sheet.row(if index == 0 { "text" } else { "" }, deja_model::clip(line, 400));
    }
    sheet.row("subject", &memory.subject).row("scope", &memory.scope);
    sheet.row(
        "seen",
        format!(
            "{}, from {} to {}",
            counted(memory.count, "time"),
            minute(memory.first),
            minute(memory.last)
        ),
    );
    sheet.row("latest", memory.events.join(", "));
    memory.examples.iter().for_each(|example| _ = sheet.row("also as", example));
    memory.fixes.iter().for_each(|fix| _ = sheet.row("fix", &fix.text));
    for media in &memory.media {
        sheet
            .row("media", format!("{} {} (/v1/media/{})", media.name, media.caption, media.sha256));
    }
    let links = memory
        .links
        .iter()
        .map(|link| format!("{:?} {} ({:.2})", link.kind, link.memory, link.weight).to_lowercase());
    sheet.row("links", links.collect::<Vec<_>>().join(", "));
    sheet.row(
        "muted",
        memory.muted_until.map(|until| format!("until {}", minute(until))).unwrap_or_default(),
    );
    let evaluation = match memory.evaluation {
        Evaluation::Pending => "waits for feedback",
        Evaluation::Rewarded => "was rewarded",
        Evaluation::Penalised => "was penalised",
        Evaluation::Expired => "had no feedback in time",
    };
    sheet.row(
        "strength",
        format!(
            "{:.2}; it {evaluation} (helped {}, misled {})",
            memory.strength, memory.helped, memory.misled
        ),
    );
    let rank = format!("{:.0}% of memories would be forgotten first", retention.rank * 100.0);
    sheet
        .row("kept", retention.protection.as_ref().unwrap_or(&rank))
        .row("worth", sum(&retention.parts));
}

pub(super) fn status(Status { version, memory, working_memory, problems }: Status) -> String {
    let kinds = memory
        .kinds
        .iter()
        .filter(|(_, count)| **count > 0)
        .map(|(kind, count)| format!("; {kind} {count}"));
    let mut sheet = Sheet::default();
    sheet
        .row(
            "deja",
            format!(
                "{version}, {}",
                if problems.is_empty() { "ready".to_owned() } else { problems.join("; ") }
            ),
        )
        .row(
            "memories",
            format!("{} of {}{}", memory.items, memory.max_items, kinds.collect::<String>()),
        )
        .row("disk", format!("{} of {}", Bytes(memory.disk_bytes), Bytes(memory.max_bytes)))
        .row("inputs", format!("{}, in {}", memory.inputs, counted(memory.scopes as u64, "scope")))
        .row("forgotten", format!("{}, by the {} policy", memory.forgotten, memory.policy))
        .row("evaluations", format!("{} pending", memory.pending_evaluations))
        .row("in mind", counted(working_memory as u64, "item"))
        .row(
            "embedder",
            format!("{}, with a backlog of {}", memory.embedder, memory.embedding_backlog),
        )
        .row("clock", memory.clock.map(minute).unwrap_or_default());
    sheet.0
}

pub(super) fn learned(learned: Learned) -> String {
    let mut sheet = Sheet::default();
    sheet.row("uses", format!("{}, and {} of a forgotten memory", learned.uses, learned.regrets));
    sheet
        .row("calibration", format!("{:.2} (0.5 is chance)", learned.calibration))
        .row("keeping", weights(&learned.retention));
    for source in &learned.sources {
        sheet.row(
            "source",
            format!(
                "{}: worth {:+.2}, header of {}",
                source.source,
                source.worth,
                counted(source.header_fields as u64, "field")
            ),
        );
        sheet
            .row("events", weights(&source.event_ranking))
            .row("queries", weights(&source.query_ranking));
    }
    sheet.0
}

pub(super) fn activity(activity: Activity) -> String {
    let mut sheet = Sheet::default();
    let call = |target: &str, args: &Attrs| {
        args.pairs().fold(target.to_owned(), |text, (key, value)| format!("{text} {key}={value:?}"))
    };
    for goal in &activity.goals {
        sheet.row(
            "goal",
            format!("{} ({}, until {})", goal.title, goal.agent, minute(goal.deadline)),
        );
        for step in &goal.steps {
            sheet.row(if step.ok { "did" } else { "failed" }, call(&step.action, &step.args));
        }
    }
    for (name, effects) in
        [("to approve", &activity.approvals), ("dead letter", &activity.dead_letters)]
    {
        for effect in effects {
            sheet.row(
                name,
                format!(
                    "{}: {}, about {:?}",
                    effect.id,
                    call(&effect.target, &effect.args),
                    effect.about
                ),
            );
            sheet.row("", &effect.problem);
        }
    }
    for (due, text) in &activity.timers {
        sheet.row("timer", format!("{}  {text}", minute(*due)));
    }
    sheet.row("outbox", counted(activity.outbox as u64, "effect"));
    sheet.0
}

pub(super) fn audit(entries: Vec<AuditEntry>) -> String {
    let line = |AuditEntry { time, who, did, status }| {
        deja_model::printable(&format!("{:24}  {who}  {did}  {status}", time.to_string())) + "\n"
    };
    entries.into_iter().map(line).collect()
}

pub(super) fn lexicon(aliases: Vec<Alias>) -> String {
    let mut sheet = Sheet::default();
    for Alias { scope, words: [a, b], weight, manual } in aliases {
        let scope = if scope.is_empty() { String::new() } else { format!(" in {scope}") };
        sheet.row(
            if manual { "entered" } else { "learned" },
            format!("{a} = {b} ({weight:.2}){scope}"),
        );
    }
    if sheet.0.is_empty() {
        "The lexicon is empty. `deja lexicon pg postgres` enters a pair.\n".to_owned()
    } else {
        sheet.0
    }
}
