//! What a ticket's fields say, under the names that the trackers give them.

use std::sync::LazyLock;
use std::time::Duration;

use deja_model::{BadTime, DateOrder, Input, Severity, Timestamp, clip, stable_hash};
use regex::Regex;

use super::{PastProblem, TEXT_BYTES, markdown, remedy};
use crate::format::documents::tickets::plain;

/// Each list has the most telling name first, in lower case and without spaces or signs.
type Names = &'static [&'static str];

const KEY: Names = &[
    "issuekey",
    "key",
    "number",
    "ticketid",
    "bugid",
    "id",
    "issueid",
    "incidentid",
    "incidentnumber",
];
const TITLE: Names = &["title", "summary", "shortdescription", "subject", "ticketsubject"];
const TEXT: Names = &["body", "description", "details", "text", "message"];
const OPENED: Names =
    &["openedat", "opened", "created", "createdat", "createdon", "createddate", "syscreatedon"];
const TIME: Names = &["time", "timestamp", "date"];
const CLOSED: Names =
    &["resolved", "resolvedat", "resolvedon", "resolutiondate", "solvedat", "closedat", "closed"];
const SUBJECT: Names = &[
    "component",
    "components",
    "service",
    "servicename",
    "cmdbci",
    "configurationitem",
    "product",
];
const SEVERITY: Names = &["priority", "priorityname", "severity", "urgency"];
const STATE: Names = &["statuscategory", "status", "state", "incidentstate", "ticketstatus"];
const LINK: Names = &["htmlurl", "url"];
/// How it ended, from a fixed list.
const OUTCOME: Names = &["resolution", "closecode", "resolutioncode", "statereason"];
/// What someone wrote of the fix.
const CLOSE_NOTES: Names = &[
    "closenotes",
    "resolutionnotes",
    "resolutionnote",
    "resolutionsummary",
    "resolutiondetails",
    "closingcomment",
    "fix",
    "solution",
    "resolution",
    "remediation",
    "mitigation",
    "workaround",
];
const COMMENTS: Names =
    &["comment", "comments", "additionalcomments", "worknotes", "commentsandworknotes", "notes"];

/// 6 and 7 are ServiceNow's numbers for resolved and closed.
const CLOSED_STATES: Names =
    &["closed", "resolved", "solved", "done", "complete", "fixed", "6", "7"];
/// Jira's resolution is one of a list, such as "Known Error", unless it is longer than this.
const CATEGORY_WORDS: usize = 3;
/// How far back from the last comment the fix is looked for, past thanks and goodbyes.
const CLOSING_COMMENTS: usize = 3;
/// A comment that comes later than this after the close is about something else.
const AFTERWORD: Duration = Duration::from_secs(24 * 3600);

/// Each record with its line, or why it is refused.
pub(super) type Records = Vec<(u64, Result<Fields, String>)>;

#[derive(Default)]
pub(super) struct Fields {
    /// A name may come several times, as Jira's `Comment` does.
    values: Vec<(String, String)>,
    pub(super) comments: Vec<Comment>,
}

#[derive(Clone)]
pub(super) struct Comment {
    pub(super) text: String,
    pub(super) time: Option<Timestamp>,
}

impl<Name: AsRef<str>> FromIterator<(Name, String)> for Fields {
    fn from_iter<Pairs: IntoIterator<Item = (Name, String)>>(pairs: Pairs) -> Self {
        let values = pairs.into_iter().map(|(name, value)| {
            let name = plain(name.as_ref());
            let name = name.strip_prefix("customfield").unwrap_or(&name).to_owned();
            (name, value.trim().replace("\r\n", "\n"))
        });
        Self { values: values.collect(), comments: Vec::new() }
    }
}

impl Fields {
    fn all(&self, names: Names) -> impl Iterator<Item = (&str, &str)> {
        let named =
            names.iter().flat_map(|name| self.values.iter().filter(move |it| it.0 == *name));
        named.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (&**name, &**value))
    }

    fn first(&self, names: Names) -> Option<&str> {
        self.all(names).next().map(|(_, value)| value)
    }

    /// Whether it is a ticket, and not any other JSON with a title.
    pub(super) fn is_ticket(&self) -> bool {
        let has = |names| self.first(names).is_some();
        let is_tracked = [STATE, OPENED, CLOSED, CLOSE_NOTES].into_iter().any(has);
        (has(TITLE) || has(&["description"])) && (is_tracked || !self.comments.is_empty())
    }

    /// Whether it is closed, if it says.
    fn is_closed(&self) -> Option<bool> {
        let is_final = |state: &str| remedy::words(state).any(|it| CLOSED_STATES.contains(&&*it));
        let is_resolved = self.first(&["resolution"]).is_some_and(|it| plain(it) != "unresolved");
        match self.first(STATE) {
            Some(state) => Some(is_final(state) || (is_resolved && self.first(CLOSED).is_some())),
            None => (is_resolved || self.first(CLOSED).is_some()).then_some(true),
        }
    }
}

pub(super) fn read(fields: &Fields, order: DateOrder) -> Result<PastProblem, String> {
    let title = fields.first(TITLE).unwrap_or_default();
    let text = fields.first(TEXT).unwrap_or_default();
    if title.is_empty() && text.is_empty() {
        return Err("the ticket has no title and no description".to_owned());
    }
    let mut event = Input::event(clip(text, TEXT_BYTES)).with_id(&key(fields, title, text));
    title.clone_into(&mut event.title);
    event.subject = fields.first(SUBJECT).unwrap_or_default().into();
    if let Some((name, time)) = fields.all(OPENED).chain(fields.all(TIME)).next() {
        event.time = Some(read_time(time, order).map_err(|error| format!("{name:?}: {error}"))?);
    }
    if let Some(severity) = fields.all(SEVERITY).find_map(|(_, word)| Severity::from_word(word)) {
        event.attrs.set("severity", severity.as_str());
    }
    fields.first(LINK).inspect(|&link| event.attrs.set("url", link));

    let closed_at = fields.first(CLOSED).and_then(|time| read_time(time, order).ok());
    let fix = fix(fields, closed_at, order);
    Ok(PastProblem { events: vec![event], fix, fixed_at: closed_at })
}

/// A spreadsheet may write a time as its number of days, which as Unix time would be in 1970.
fn read_time(text: &str, order: DateOrder) -> Result<Timestamp, BadTime> {
    const UNIX_EPOCH_DAY: f64 = 25_569.0;
    match text.parse() {
        Ok(day @ UNIX_EPOCH_DAY..100_000.0) => {
            Ok(Timestamp::from_millis(((day - UNIX_EPOCH_DAY) * 86_400.0).round() as i64 * 1000))
        }
        _ => Timestamp::read(text, order),
    }
}

fn key(fields: &Fields, title: &str, text: &str) -> String {
    let Some(key) = fields.first(KEY) else {
        let opened = fields.first(OPENED).unwrap_or_default();
        return format!("ticket-{:012x}", stable_hash([title, text, opened]) >> 16);
    };
    // Spreadsheets write the id 7 as 7.0.
    let key = key.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok()).unwrap_or(key);
    // GitHub numbers the issues of each repository from 1.
    let repository = fields.first(LINK).and_then(|link| {
        let mut path = link.strip_suffix(key)?.strip_suffix("/issues/")?.rsplit('/');
        let name = path.next()?;
        Some(format!("{}/{name}#", path.next()?))
    });
    repository.unwrap_or_default() + key
}

fn fix(fields: &Fields, closed_at: Option<Timestamp>, order: DateOrder) -> Option<String> {
    let is_closed = fields.is_closed();
    if is_closed == Some(false) {
        return None;
    }
    let is_jira = fields.first(&["issuekey", "issuetype", "statuscategory"]).is_some();
    let is_category = |&(name, value): &(&str, &str)| {
        is_jira && name == "resolution" && remedy::words(value).count() <= CATEGORY_WORDS
    };
    let mut notes = fields.all(CLOSE_NOTES).filter(|note| !is_category(note));
    let is_dismissed = fields.all(OUTCOME).any(|(_, outcome)| remedy::is_dismissal(outcome));
    if is_dismissed {
        return None;
    }
    notes.find_map(|(_, note)| remedy::of(note)).or_else(|| {
        is_closed?;
        closing_comment(fields, closed_at, order).or_else(|| markdown::fix_in(fields.first(TEXT)?))
    })
}

/// The last comment that is marked as the fix, or else the last one that says anything.
fn closing_comment(
    fields: &Fields,
    closed_at: Option<Timestamp>,
    order: DateOrder,
) -> Option<String> {
    let mut comments = fields.comments.clone();
    comments.extend(fields.all(COMMENTS).flat_map(|(_, cell)| comments_in(cell, order)));
    if comments.iter().all(|comment| comment.time.is_some()) {
        comments.sort_by_key(|comment| comment.time);
    }
    // Zendesk's first comment is the description.
    comments.retain(|comment| Some(comment.text.trim()) != fields.first(TEXT));
    let marked = comments.iter().rev().find_map(|comment| markdown::fix_in(&comment.text));
    let is_afterword = |comment: &&Comment| {
        comment.time.zip(closed_at).is_some_and(|(time, closed)| time.since(closed) > AFTERWORD)
    };
    let last = comments.iter().rev().filter(|it| !is_afterword(it)).take(CLOSING_COMMENTS);
    let last = last.map(|comment| comment.text.trim());
    let mut last = last.take_while(|text| !text.ends_with('?') && !remedy::is_dismissal(text));
    marked.or_else(|| last.find_map(remedy::of))
}

/// Jira writes a comment as `time;author;text`, and ServiceNow a whole journal, the newest first.
fn comments_in(cell: &str, order: DateOrder) -> Vec<Comment> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\d[^;\n]{4,20}\d:\d\d[^;\n]{0,16}?";
        Regex::new(&format!(r"\A({time});[^;\n]*;|(?m:^({time}) - .+ \(.+\)$)"))
            .expect("the pattern is tested")
    });
    let (mut comments, mut end) = (Vec::new(), cell.len());
    let headers: Vec<_> = HEADER.captures_iter(cell).collect();
    for header in headers.iter().rev() {
        let whole = header.get_match();
        let time = header.get(1).or(header.get(2));
        let time = time.and_then(|time| Timestamp::read(time.as_str(), order).ok());
        comments.push(Comment { text: cell[whole.end()..end].to_owned(), time });
        end = whole.start();
    }
    if end > 0 {
        comments.push(Comment { text: cell[..end].to_owned(), time: None });
    }
    comments
}
