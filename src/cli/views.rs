//! Answers as a person reads them.

use std::collections::BTreeMap;

use console::style;
use deja_model::{
    Activity, Alias, Attrs, Bytes, Decision, Evaluation, Excerpt, Fix, Learned, MemoryId,
    MemoryView, Page, Proposal, Receipt, ScopeView, ScorePart, SeenOn, Standing, Verdict, Why,
};

use super::report::counted;
use super::screen::{fitted, minute};
use crate::Status;
use deja_service::access::AuditEntry;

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

    fn changed(&mut self, replaced: &[Excerpt], outdates: &[Excerpt]) {
        for (name, facts) in [("replaced", replaced), ("may change", outdates)] {
            facts
                .iter()
                .for_each(|fact| _ = self.row(name, format!("{}  {}", fact.memory, fact.text)));
        }
    }
}

fn may_be_outdated(by: Option<MemoryId>) -> String {
    by.map(|later| format!("may be outdated by {later}")).unwrap_or_default()
}

fn proposed(proposal: Option<&Proposal>) -> String {
    let words = |it: &Proposal| format!("{} proposes to forget it: {}", it.by, it.reason);
    proposal.map(words).unwrap_or_default()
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
            format!(
                "{}from {}, last on {}{events}",
                standing(memory.standing),
                memory.source,
                minute(memory.time)
            ),
        );
        sheet.row("scope", memory.scope.as_deref().unwrap_or_default());
        sheet
            .row("", may_be_outdated(memory.outdated_by))
            .row("", proposed(memory.proposal.as_ref()));
        let replaced: Vec<_> = memory.replaces.iter().map(MemoryId::to_string).collect();
        sheet.row("replaced", replaced.join(", "));
        sheet.row("latest", memory.latest.as_deref().unwrap_or_default());
        for note in &memory.fixes {
            let is_known_fix = decision
                .known_fix()
                .is_some_and(|fix| fix.memory == memory.memory && fix.text == *note);
            sheet.row(if is_known_fix { "helped" } else { "its fix" }, note);
        }
        sheet.row("score", sum(&memory.explain));
    }
    if sheet.0.is_empty() { "Nothing relevant is remembered.\n".to_owned() } else { sheet.0 }
}

pub(super) fn why(why: Why) -> String {
    let mut sheet = Sheet::default();
    match (&why.memory, &why.retention) {
        (Some(memory), Some(retention)) => {
            describe(&mut sheet, memory, 12);
            let rank =
                format!("{:.0}% of memories would be forgotten first", retention.rank * 100.0);
            sheet
                .row("kept", retention.protection.as_ref().unwrap_or(&rank))
                .row("worth", sum(&retention.parts));
        }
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

fn describe(sheet: &mut Sheet, memory: &MemoryView, lines: usize) {
    let state = memory.superseded_by.map(|id| format!(", superseded by {id}")).unwrap_or_default();
    let gist = if memory.gist { ", only its gist is left" } else { "" };
    sheet.row(
        memory.kind.as_str(),
        format!("{}, {}from {}{state}{gist}", memory.id, standing(memory.standing), memory.source),
    );
    sheet.row("title", if memory.title == memory.text { "" } else { &memory.title });
    for (index, line) in memory.text.lines().take(lines).enumerate() {
        sheet.row(
            if index == 0 { "text" } else { "" },
            deja_model::clip(line, lines.saturating_mul(32)),
        );
    }
    sheet.row("", may_be_outdated(memory.outdated_by)).row("", proposed(memory.proposal.as_ref()));
    sheet.changed(&memory.replaced, &memory.outdates);
    sheet.row("key", memory.key.as_deref().unwrap_or_default());
    sheet.row("always", if memory.always { "every context includes it" } else { "" });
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
    sheet
        .row("author", memory.author.as_deref().unwrap_or_default())
        .row("pinned as", memory.pin_name.as_deref().unwrap_or_default());
    sheet.row("concerns", memory.concerns.map(|id| id.to_string()).unwrap_or_default());
    memory
        .attrs
        .pairs()
        .take(lines)
        .for_each(|(key, value)| _ = sheet.row("attribute", format!("{key} = {value}")));
    sheet.row("latest", memory.events.join(", "));
    memory.examples.iter().for_each(|example| _ = sheet.row("also as", example));
    for SeenOn { source, subject, count, last, text, resolved, .. } in
        memory.seen_on.iter().take(lines)
    {
        let state = if *resolved { ", resolved" } else { "" };
        let place = format!("{source} {subject}");
        let seen = format!("{}, last on {}{state}", counted(*count, "time"), minute(*last));
        sheet.row("seen on", format!("{}: {seen}  {text}", place.trim_end()));
    }
    for Fix { id, text, helped, failed, .. } in &memory.fixes {
        sheet.row("fix", format!("{text} (note {id}; helped again {helped}, failed {failed})"));
    }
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
        Evaluation::Rewarded => "was rewarded",
        Evaluation::Penalised => "was penalised",
        Evaluation::Expired => "had no feedback in time",
        _ => "waits for feedback",
    };
    sheet.row(
        "strength",
        format!(
            "{:.2}; it {evaluation} (helped {}, misled {})",
            memory.strength, memory.helped, memory.misled
        ),
    );
}

fn standing(standing: Standing) -> String {
    if standing == Standing::Recorded { String::new() } else { format!("{}, ", standing.as_str()) }
}

pub(super) fn show(memory: MemoryView) -> String {
    let mut sheet = Sheet::default();
    describe(&mut sheet, &memory, usize::MAX);
    sheet.0
}

#[derive(serde::Deserialize)]
pub(super) struct Stored {
    decisions: [Decision; 1],
}

pub(super) fn remembered(Stored { decisions: [decision] }: Stored) -> String {
    let id = decision.memory.unwrap_or_default();
    if decision.verdict == Some(Verdict::Repeat) {
        return format!("That is known already, as {id}.\n");
    }
    let mut sheet = Sheet(format!("Remembered as {id}.\n"));
    sheet.changed(&decision.replaced, &decision.outdates);
    if let Some(Excerpt { memory, .. }) = decision.outdates.first() {
        sheet.0 += &format!(
            "Both stay in recall. If {memory} is no longer so: deja review confirm {memory}\n"
        );
    }
    sheet.0
}

pub(super) fn scopes(scopes: Vec<ScopeView>) -> String {
    let mut sheet = Sheet::default();
    for ScopeView { scope, memories, .. } in &scopes {
        sheet.row(
            &memories.to_string(),
            if scope.is_empty() { "(the shared scope)" } else { scope },
        );
    }
    if scopes.is_empty() { "No scope holds a memory.\n".to_owned() } else { sheet.0 }
}

pub(super) fn receipt(
    Receipt { credited, withdrawn, unknown, note, .. }: Receipt,
) -> anyhow::Result<String> {
    let done = format!(
        "Memories credited: {credited}.{}{}",
        if withdrawn > 0 {
            format!(" Earlier verdicts taken back: {withdrawn}.")
        } else {
            String::new()
        },
        note.map(|id| format!(" The note is in {id}.")).unwrap_or_default()
    );
    anyhow::ensure!(
        unknown.is_empty(),
        "there is no memory or recent input {}; `deja list` shows ids.\nAnything else was recorded. {done}",
        unknown.iter().map(|id| format!("{id:?}")).collect::<Vec<_>>().join(" or ")
    );
    Ok(done + "\n")
}

pub(super) fn list(page: Page) -> String {
    let mut text = String::new();
    for card in &page.memories {
        let count =
            if card.count > 1 { format!("{}x", card.count) } else { card.kind.as_str().to_owned() };
        let state = if card.superseded_by.is_some() {
            "superseded, ".to_owned()
        } else if card.resolved {
            format!("{}resolved, ", standing(card.standing))
        } else if card.outdated_by.is_some() {
            format!("{}{}, ", standing(card.standing), may_be_outdated(card.outdated_by))
        } else {
            standing(card.standing)
        };
        text += &format!(
            "{:>7}  {}  {count:>7}  {}{}\n",
            style(card.id.to_string()).bold(),
            style(minute(card.last)).dim(),
            style(&state).yellow(),
            fitted(&card.text, 36 + state.len())
        );
    }
    match page.next {
        _ if text.is_empty() => "No memory matches.\n".to_owned(),
        Some(next) => format!("{text}There are more: add --after {next}\n"),
        None => text,
    }
}

pub(super) fn review(page: Page) -> String {
    let mut sheet = Sheet::default();
    for card in &page.memories {
        let asked = match &card.proposal {
            Some(proposal) => {
                format!("{} proposes to forget it (forget, keep): {}", proposal.by, proposal.reason)
            }
            None => format!(
                "a draft {} by {} (approve, reject, archive)",
                card.kind.as_str(),
                card.author.as_deref().unwrap_or_default()
            ),
        };
        sheet
            .row(&card.id.to_string(), &*card.text)
            .row("", card.fix.as_deref().unwrap_or_default())
            .row("", asked);
    }
    if sheet.0.is_empty() {
        "Nothing waits for review.\n".to_owned()
    } else {
        sheet.0 + "Decide with, say, `deja review approve ID`.\n"
    }
}

pub(super) fn status(Status { version, memory, working_memory, problems, .. }: Status) -> String {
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
        .row(
            "to review",
            if memory.to_review == 0 {
                String::new()
            } else {
                format!("{}; `deja review` lists them", memory.to_review)
            },
        )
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
            let ending = if step.ok {
                "did"
            } else if step.declined {
                "not run"
            } else {
                "failed"
            };
            sheet.row(ending, call(&step.action, &step.args));
        }
    }
    for (name, effects) in [
        ("to approve", &activity.approvals),
        ("decided", &activity.decided),
        ("failing", &activity.failing),
        ("dead letter", &activity.dead_letters),
    ] {
        for effect in effects {
            sheet.row(name, format!("{}: {effect}", effect.id));
            effect.expires.inspect(|&time| _ = sheet.row("", format!("until {}", minute(time))));
            effect.state.inspect(|state| _ = sheet.row("", state.to_string()));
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
    for Alias { scope, words: [a, b], weight, manual, .. } in aliases {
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
