//! The hand-over: what happened in a period, for whoever comes on call.

use deja_brain::IncidentQuery;
use deja_memory::{Listing, Selection};
use deja_model::{
    Brief, Filter, Incident, IncidentState, Kind, Name, Page, Severity, Timestamp, filled,
    printable,
};

use crate::protocol::read;

/// The newest memories, among which new warnings are sought.
const SEARCHED_MEMORIES: usize = 500;
const MAX_WARNINGS: usize = 10;
/// The entries that one part of the text lists, and how much of each.
const LISTED: usize = 10;
const LINE_BYTES: usize = 160;

/// The two questions that a hand-over is made from.
pub fn questions(scope: Option<Name>, since: Timestamp) -> (read::Incidents, read::List) {
    let query = IncidentQuery {
        scope: scope.clone(),
        since: Some(since),
        // The brain keeps a bounded number, and a count must not stop short of the truth.
        limit: usize::MAX,
        ..IncidentQuery::default()
    };
    let selection = Selection { scope, filter: filled!(Filter { since: Some(since) }) };
    let listing = Listing {
        selection,
        kind: Some(Kind::Event),
        severity: Some(Severity::Warning),
        limit: SEARCHED_MEMORIES,
        ..Listing::default()
    };
    (read::Incidents { query }, read::List { listing })
}

/// Sorts their answers into its parts.
pub fn assemble(since: Timestamp, incidents: Vec<Incident>, newest: Page) -> Brief {
    let mut brief = filled!(Brief { since });
    let is_in_incident =
        |id| incidents.iter().flat_map(|it| &it.timeline).any(|it| it.memory == id);
    let warnings = newest.memories.into_iter().filter(|it| it.severity == Severity::Warning);
    let mut warnings =
        Vec::from_iter(warnings.filter(|it| it.first >= since && !is_in_incident(it.id)));
    warnings.sort_by_key(|it| std::cmp::Reverse(it.count));
    brief.warnings = warnings.into_iter().take(MAX_WARNINGS).collect();
    for incident in incidents {
        if incident.fix.is_none() && incident.note.is_none() && !incident.is_silence {
            brief.without_fix.push(incident.id);
        }
        let has_precedent = incident.fix.as_ref().is_some_and(|fix| fix.incident.is_some());
        match incident.state {
            IncidentState::Open if incident.is_silence => &mut brief.silent,
            IncidentState::Open => &mut brief.open,
            _ if incident.is_recurrence || incident.relapses > 0 || has_precedent => {
                &mut brief.back
            }
            IncidentState::Closed => &mut brief.new,
        }
        .push(incident);
    }
    brief
}

/// `2026-03-01 10:00`, in UTC.
pub fn minute(time: Timestamp) -> String {
    time.to_string().replacen('T', " ", 1).chars().take("2026-03-01 10:00".len()).collect()
}

/// The hand-over as lines of plain text, none of which holds a control character.
pub fn lines(brief: &Brief) -> Vec<String> {
    let short = |text: &str| printable(deja_model::clip(text, LINE_BYTES));
    let describe = |it: &Incident| {
        let outcome = match (&it.note, &it.fix, it.ending) {
            (Some(note), ..) => format!("; fixed by: {}", short(note)),
            (_, Some(fix), _) => format!("; what helped before: {}", short(&fix.text)),
            (.., Some(ending)) => format!("; {ending}"),
            _ => String::new(),
        };
        format!("- {}  {}  {}{outcome}", it.id, minute(it.opened), short(&it.title))
    };
    let mut lines = vec![format!("Since {} UTC", minute(brief.since))];
    let mut add = |heading: &str, entries: Vec<String>| {
        let count = entries.len();
        lines.extend((count > 0).then(|| format!("{heading} ({count})")));
        lines.extend(entries.into_iter().take(LISTED));
        lines.extend((count > LISTED).then(|| format!("- and {} more", count - LISTED)));
    };
    for (heading, incidents) in [
        ("Open", &brief.open),
        ("Gone quiet", &brief.silent),
        ("New", &brief.new),
        ("Came back", &brief.back),
    ] {
        add(heading, incidents.iter().map(describe).collect());
    }
    let all = || brief.open.iter().chain(&brief.new).chain(&brief.back);
    let unfixed = all().filter(|it| brief.without_fix.contains(&it.id));
    add("No fix yet", unfixed.map(|it| format!("- {}  {}", it.id, short(&it.title))).collect());
    let warning = |it: &deja_model::Card| format!("- {} times: {}", it.count, short(&it.message));
    add("New warnings", brief.warnings.iter().map(warning).collect());
    if lines.len() == 1 {
        lines.push("Nothing has gone wrong.".to_owned());
    }
    lines
}
