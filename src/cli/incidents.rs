//! Incidents as a person reads them.

use deja_model::{Brief, Incident};

use super::screen::{fitted, minute};
use super::views::Sheet;
use crate::http::Incidents;

/// The columns of a row that come before its title.
const MARGIN: usize = 42;

pub(super) fn list(Incidents { incidents }: Incidents) -> String {
    let row = |it: &Incident| {
        let state = if it.closed.is_some() { "closed" } else { "open" };
        format!(
            "{:<14}  {state:<6}  {}  {}\n",
            it.id.to_string(),
            minute(it.opened),
            fitted(&it.title, MARGIN)
        )
    };
    if incidents.is_empty() {
        "There are no incidents.\n".to_owned()
    } else {
        incidents.iter().map(row).collect()
    }
}

pub(super) fn one(incident: Incident) -> String {
    let state = match incident.closed.zip(incident.ending) {
        Some((time, ending)) => format!("closed at {}: {ending}", minute(time)),
        None => "open".to_owned(),
    };
    let mut sheet = Sheet::default();
    sheet
        .row(&incident.id.to_string(), &incident.title)
        .row("state", state)
        .row("since", minute(incident.opened))
        .row("scope", &incident.scope)
        .row("sources", incident.sources.join(", "))
        .row("subjects", incident.subjects.join(", "))
        .row("runbook", incident.runbook.unwrap_or_default())
        .row("fixed by", incident.note.as_deref().unwrap_or_default())
        .row("no help", incident.failed_fix.as_ref().map_or("", |fix| &fix.text));
    if let Some(fix) = &incident.fix {
        sheet
            .row("helped", format!("{}  ({})", fix.text, fix.memory))
            .row("with", &fix.recorded_on);
    }
    for earlier in
        incident.candidates.iter().filter(|_| incident.fix.is_none() && incident.note.is_none())
    {
        sheet.row(
            "maybe",
            format!("{}  ({}, {})", earlier.fix, earlier.incident, minute(earlier.opened)),
        );
        earlier.only_then.iter().for_each(|text| _ = sheet.row("only then", text));
        earlier.only_now.iter().for_each(|text| _ = sheet.row("only now", text));
    }
    for entry in &incident.timeline {
        let time = entry.time.to_string();
        let of_day = time.split_once('T').and_then(|(_, time)| time.get(.."10:00:00".len()));
        let count =
            if entry.count > 1 { format!(" ({} times)", entry.count) } else { String::new() };
        sheet.row(
            of_day.unwrap_or_default(),
            format!("{}  {}: {}{count}", entry.memory, entry.source, entry.text),
        );
        sheet.row("", entry.evidence.as_deref().unwrap_or_default());
    }
    sheet.0
}

pub(super) fn brief(brief: Brief) -> String {
    deja_service::brief::lines(&brief).join("\n") + "\n"
}
