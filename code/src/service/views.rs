//! Answers about a repository, for a person or a model to read. Other people's words are in quotes.

use deja_model::{Bytes, printable};
use serde::Serialize;

use crate::{
    Briefing, Checked, CommitView, Experience, Familiarity, Found, FoundFile, Hotspot, Imported,
    NoteView, Reinforced, Repaired, Suggested, Suggestion, Summary, Trajectory, Vacuumed,
};

/// The files whose evidence is spelled out.
const EXPLAINED: usize = 3;
const SHOWN_EXAMPLES: usize = 3;
const SHOWN_EVIDENCE: usize = 5;
const SHOWN_CREDITS: usize = 10;
const SHOWN_ENTRIES: usize = 20;

/// An enum's name in JSON, as words.
fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().replace('_', " ")
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line) + "\n").collect()
}

fn or_else(text: String, nothing: &str) -> String {
    if text.is_empty() { format!("{nothing}\n") } else { text }
}

fn section(heading: &str, body: &str) -> String {
    let indented: String = body.lines().map(|line| format!("  {line}\n")).collect();
    if body.is_empty() { String::new() } else { format!("\n{heading}\n{indented}") }
}

/// The first few of a list, and how many more there are.
fn few(all: &[String], most: usize) -> String {
    let more =
        if all.len() > most { format!(" and {} more", all.len() - most) } else { String::new() };
    all[..all.len().min(most)].join(", ") + &more
}

/// Code keeps its lines and tabs, and nothing else that steers a terminal.
fn verbatim(text: &str) -> String {
    text.lines()
        .map(|line| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n")
        .collect()
}

pub(super) fn summary(index: &Summary) -> String {
    let Summary { files, lines: count, symbols, commits, .. } = index;
    let notes = [
        (
            *commits == 0 && !index.is_shallow,
            "There is no commit yet, so there is no history.".to_owned(),
        ),
        (
            index.is_shallow,
            "The clone is shallow, so older history is missing; `git fetch --unshallow` gets it."
                .to_owned(),
        ),
        (
            !index.unparsed.is_empty(),
            format!(
                "Read only in part, for their syntax: {}",
                few(&index.unparsed, SHOWN_EXAMPLES)
            ),
        ),
    ];
    let skipped = index.skipped.iter().map(|(skip, paths)| {
        format!("Skipped as {}: {}", skip.reason(), few(paths, SHOWN_EXAMPLES))
    });
    let held = format!(
        "{}, {}, {} and {}, in {}.",
        counted(files, "file"),
        counted(count, "line"),
        counted(symbols, "symbol"),
        counted(commits, "commit"),
        Bytes(index.bytes)
    );
    lines(
        [held]
            .into_iter()
            .chain(notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)))
            .chain(skipped),
    )
}

fn found_file(rank: usize, file: &FoundFile) -> String {
    let named = |symbol: &crate::FoundSymbol| {
        format!(
            "{}:{}",
            if symbol.name.is_empty() { "line" } else { &symbol.name },
            symbol.lines[0]
        )
    };
    let heading = format!(
        "{:.2}  {}  {}",
        file.score,
        file.path,
        file.symbols.iter().map(named).collect::<Vec<_>>().join(" ")
    );
    let signals = file
        .evidence
        .iter()
        .map(|evidence| format!("{} {:.1}", word(evidence.signal), evidence.score))
        .collect::<Vec<_>>()
        .join(", ");
    let chains = file
        .evidence
        .iter()
        .filter(|evidence| !evidence.chain.is_empty())
        .map(|evidence| evidence.chain.join("; "));
    let reasons = [signals]
        .into_iter()
        .chain(chains)
        .filter(|_| rank < EXPLAINED)
        .map(|reason| format!("        {reason}"));
    lines([heading].into_iter().chain(reasons))
}

pub(super) fn found(found: &Found, with_context: bool) -> String {
    let files = or_else(
        found.files.iter().enumerate().map(|(rank, file)| found_file(rank, file)).collect(),
        "Nothing in the repository fits.",
    );
    let rest = match with_context {
        true => format!("\n{}", verbatim(&found.context)),
        false => {
            section("Notes", &lines(found.notes.iter().map(NoteView::line)))
                + &section("Past fixes", &lines(found.fixes.iter().map(commit)))
        }
    };
    format!("{files}{rest}\nFor feedback, this search is {}.\n", found.id)
}

pub(super) fn reinforced(done: &Reinforced) -> String {
    lines([format!(
        "Noted for {}. Edges that had led there: {}.",
        few(&done.credited, SHOWN_CREDITS),
        done.edges
    )])
}

fn commit(commit: &CommitView) -> String {
    format!("{:.8} {:.10} {:?}", commit.commit, commit.time.to_string(), commit.subject)
}

pub(super) fn commits(all: &[CommitView]) -> String {
    or_else(lines(all.iter().map(commit)), "No commit has changed it.")
}

fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

fn hotspot(file: &Hotspot) -> String {
    format!("{}: {}, {} of them fixes", file.path, counted(file.changes, "change"), file.fixes)
}

pub(super) fn hotspots(all: &[Hotspot]) -> String {
    or_else(lines(all.iter().map(hotspot)), "There is no history to tell from.")
}

pub(super) fn notes(all: &[NoteView]) -> String {
    or_else(
        lines(all.iter().map(NoteView::line)),
        "There is no such note. `deja code note` adds one.",
    )
}

pub(super) fn briefing(known: &Briefing) -> String {
    let neighbours = known.neighbours.chunk_by(|a, b| a.edge == b.edge);
    let neighbours = neighbours.map(|same| {
        format!(
            "{} it: {}",
            same[0].edge.verb(),
            same.iter().map(|neighbour| &*neighbour.place).collect::<Vec<_>>().join(", ")
        )
    });
    let body = [
        section("Notes", &lines(known.notes.iter().map(NoteView::line))),
        section(
            "Experience, which no person has checked",
            &lines(known.experiences.iter().map(experience)),
        ),
        section("Declared changes", &lines(known.trajectories.iter().map(trajectory_line))),
        section("What", &lines(neighbours)),
        section("Past fixes", &lines(known.fixes.iter().map(commit))),
    ];
    lines([known.hotspot.as_ref().map_or_else(|| format!("./{}", known.place), hotspot)])
        + &or_else(body.concat(), "Nothing is known about it yet.")
}

pub(super) fn checked(checked: &Checked) -> String {
    let findings = checked.references.iter().map(|finding| {
        format!("{:9} {}: {}", word(finding.verdict), finding.reference, finding.detail)
    });
    lines(findings.chain([checked.not_judged.to_owned()]))
}

pub(super) fn imported(Imported { added, renewed, unchanged, refused }: &Imported) -> String {
    lines(
        [format!("{added} added, {renewed} renewed, {unchanged} known already.")]
            .into_iter()
            .chain(refused.iter().map(|problem| format!("Refused {problem}"))),
    )
}

pub(super) fn vacuumed(done: &Vacuumed, is_dry_run: bool) -> String {
    let lists = [
        ("Notes removed", &done.notes),
        ("Changes abandoned", &done.abandoned),
        ("Changes removed", &done.trajectories),
        ("Patterns and fixes removed", &done.patterns),
    ];
    let said = lines(
        lists
            .into_iter()
            .filter(|(_, ids)| !ids.is_empty())
            .map(|(what, ids)| format!("{what}: {}", few(ids, SHOWN_ENTRIES))),
    );
    or_else(said, "Nothing is past its retention.")
        + if is_dry_run { "This was a dry run, which changes nothing.\n" } else { "" }
}

fn trajectory_line(change: &Trajectory) -> String {
    let strayed = change.unexpected.len() + change.forbidden.len();
    let strayed =
        if strayed > 0 { format!(", {strayed} outside its scope") } else { String::new() };
    format!(
        "{} {:.10} [{}, {}{strayed}] {:?}",
        change.id,
        change.started.to_string(),
        word(change.outcome),
        counted(change.changed.len(), "file"),
        change.plan.intent
    )
}

pub(super) fn trajectory(change: &Trajectory) -> String {
    let checks = Vec::from_iter(change.checks.iter().map(|check| {
        format!("{:?} {}", check.name, if check.passed { "passed" } else { "failed" })
    }));
    let summary = Vec::from_iter(
        Some(&change.summary)
            .filter(|summary| !summary.is_empty())
            .map(|summary| format!("{summary:?}")),
    );
    let lists = [
        ("summary", &summary),
        ("declared", &change.plan.scope),
        ("off limits", &change.plan.forbid),
        ("changed", &change.changed),
        ("symbols", &change.symbols),
        ("untouched", &change.untouched),
        ("unexpected", &change.unexpected),
        ("forbidden", &change.forbidden),
        ("checks", &checks),
        ("draft notes", &change.notes),
    ];
    let lists = lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(name, list)| format!("  {name:12}{}", few(list, SHOWN_ENTRIES)));
    lines([trajectory_line(change)].into_iter().chain(lists))
}

pub(super) fn trajectories(all: &[Trajectory]) -> String {
    match all {
        [only] => trajectory(only),
        _ => or_else(
            lines(all.iter().map(trajectory_line)),
            "There is no such change. `deja code start` declares one.",
        ),
    }
}

fn experience(Experience { id, text, evidence, held, of, note, .. }: &Experience) -> String {
    format!(
        "{id} {text:?} in {held} of {of} changes: {}{}",
        few(evidence, SHOWN_EVIDENCE),
        note.as_ref().map(|note| format!("; now {note}")).unwrap_or_default()
    )
}

pub(super) fn experiences(all: &[Experience]) -> String {
    or_else(lines(all.iter().map(experience)), "Nothing has recurred across changes yet.")
}

pub(super) fn suggested(known: &Suggested) -> String {
    let pattern = known.pattern.as_deref().unwrap_or_default();
    let verdict = match known.verdict {
        Familiarity::New => "It is new.".to_owned(),
        Familiarity::SeenBefore => format!("It is {pattern}, seen {}×.", known.seen),
        Familiarity::Flaky => {
            format!("It is {pattern}, and flaky: it has also passed on the code that it failed on.")
        }
    };
    let fix = |fix: &Suggestion| {
        let author = fix
            .author
            .as_ref()
            .map(|agent| format!(", says the agent {agent}"))
            .unwrap_or_default();
        format!(
            "{:.2}  {} {:?}: worked {}, failed {}{author}; {}",
            fix.score, fix.id, fix.summary, fix.successes, fix.failures, fix.reason
        )
    };
    let cause = Some(&known.cause)
        .filter(|cause| !cause.is_empty())
        .map(|cause| format!("Its cause: {cause:?}"));
    let patch = known.fixes.iter().find_map(|fix| {
        Some(format!(
            "\n{}, adapted to the code as it is now and not tested:\n{}",
            fix.id,
            verbatim(fix.patch.as_ref()?)
        ))
    });
    let advice = section("To try", &lines(known.fixes.iter().map(fix)))
        + &section("Warning: these have failed", &lines(known.warnings.iter().map(fix)));
    lines([format!("{:?}", known.failure.headline()), verdict].into_iter().chain(cause))
        + &or_else(advice, "No fix is known.")
        + &patch.unwrap_or_default()
}

/// `git apply` takes all of it, and reads past what stands before the diff. So the diff is left as it is.
pub(super) fn repaired(repaired: &Repaired) -> String {
    let branch = repaired
        .branch
        .as_ref()
        .map(|name| format!("It is committed to the branch {name}.\n\n"))
        .unwrap_or_default();
    let heading = repaired
        .message
        .lines()
        .next()
        .map(|subject| format!("# {subject}\n\n"))
        .unwrap_or_default();
    verbatim(&format!("{heading}{branch}{}", repaired.description))
        + if repaired.patch.is_empty() { "" } else { "\n" }
        + &repaired.patch
}
