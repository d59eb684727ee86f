//! The commands that put one question to the memory, and their conditions.

use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};
use deja_model::{BadTime, MemoryId, Period, Timestamp, parse_until};

use super::{Daemon, key_and_value};
use crate::SettingsError;

/// The commands that ask a running daemon, or a stopped one's store.
#[derive(Subcommand)]
pub(in crate::cli) enum Question {
    /// Search the memory
    Recall {
        #[command(flatten)]
        recall: Box<Recall>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Store a fact
    Remember {
        /// What is so
        #[arg(required = true)]
        text: Vec<String>,
        /// It is something that happened instead
        #[arg(long)]
        event: bool,
        /// What it is about
        #[arg(long)]
        subject: Option<String>,
        /// Whose memory it is
        #[arg(long)]
        scope: Option<String>,
        /// The matter that it settles; it replaces the fact with this key
        #[arg(long, conflicts_with = "event")]
        key: Option<String>,
        /// A fact that it replaces
        #[arg(long, value_name = "ID", conflicts_with = "event")]
        replaces: Vec<String>,
        /// It is a standing rule, which every context includes
        #[arg(long, conflicts_with = "event")]
        always: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Say what helped with an input, what misled, or what fixed it
    #[command(group = clap::ArgGroup::new("said").required(true).multiple(true))]
    Feedback {
        /// The id of the input or memory that needed help
        about: String,
        /// An input or memory that helped
        #[arg(long, value_name = "ID", group = "said")]
        helped: Vec<String>,
        /// One that led astray
        #[arg(long, value_name = "ID", group = "said")]
        misled: Vec<String>,
        /// One on which you take back what you said
        #[arg(long, value_name = "ID", group = "said")]
        withdraw: Vec<String>,
        /// What fixed it
        #[arg(long, value_name = "TEXT", group = "said")]
        note: Option<String>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Change or remove a note on a fix
    Note {
        /// The memory's id
        memory: MemoryId,
        /// The note's id, from `deja show`
        #[arg(value_parser = note_id)]
        note: String,
        /// Its new text
        #[arg(required_unless_present = "remove")]
        text: Option<String>,
        /// Remove it
        #[arg(long, conflicts_with = "text")]
        remove: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// List memories, the latest seen first
    List {
        #[command(flatten)]
        conditions: Conditions,
        /// Only this kind
        #[arg(long, value_parser = deja_model::Kind::ALL.map(deja_model::Kind::as_str))]
        kind: Option<String>,
        /// Only the pinned
        #[arg(long)]
        pinned: bool,
        /// The most to show
        #[arg(long, default_value_t = 20)]
        limit: usize,
        /// Go on from where an earlier list ended
        #[arg(long, value_name = "PLACE", allow_hyphen_values = true)]
        after: Option<String>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// List the scopes that hold memories
    Scopes {
        /// Go on after this one; a list has up to 1,000
        #[arg(long, value_name = "SCOPE")]
        after: Option<String>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Show a memory in full
    Show {
        /// The memory's id
        id: MemoryId,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// List what agents have written or proposed to forget, or decide on some of it
    Review {
        /// What to do: forget and keep answer a proposal; confirm and restore settle an outdated fact
        #[arg(value_parser = ["approve", "reject", "archive", "forget", "keep", "confirm", "restore"], requires = "id")]
        ruling: Option<String>,
        /// The memory's id
        id: Option<MemoryId>,
        /// With confirm, the fact that replaces it
        #[arg(long, value_name = "ID", requires = "id")]
        by: Option<MemoryId>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Say what became of an input or a memory, and why
    Why {
        /// An input's id, or a memory's
        id: String,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Show what is held, against the budget
    Status {
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Show what feedback has taught
    Learned {
        /// Return every weight to its prior, and empty the learned part of the lexicon
        #[arg(long)]
        reset: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// List the words that recall treats as alike, or enter a pair
    Lexicon {
        /// Two words that mean the same here
        #[arg(num_args = 2, value_name = "WORD")]
        words: Vec<String>,
        /// Stop treating the two as alike, for good
        #[arg(long, requires = "words")]
        remove: bool,
        /// The scope in which they do
        #[arg(long, default_value = "", hide_default_value = true)]
        scope: String,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// List incidents, the latest first
    Incidents {
        /// Only those that are still going on
        #[arg(long)]
        open: bool,
        /// Only those of this scope
        #[arg(long)]
        scope: Option<String>,
        /// The most to list
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Show an incident, say what fixed it, or correct it
    Incident {
        /// Its id, such as incident-7
        id: deja_model::IncidentId,
        /// What fixed it; this closes it
        #[arg(long, value_name = "TEXT", group = "change")]
        note: Option<String>,
        /// The fix that was offered, with this memory, helped; this closes it
        #[arg(long, value_name = "MEMORY", group = "change")]
        helped: Option<deja_model::MemoryId>,
        /// It did not help, and is no longer offered
        #[arg(long, value_name = "MEMORY", group = "change")]
        misled: Option<deja_model::MemoryId>,
        /// Close it without a fix
        #[arg(long, group = "change")]
        close: bool,
        /// Move this other incident into it
        #[arg(long, value_name = "ID", group = "change")]
        merge: Option<deja_model::IncidentId>,
        /// Make these memories of its timeline an incident of their own
        #[arg(long, value_name = "MEMORY", value_delimiter = ',', group = "change")]
        split: Vec<deja_model::MemoryId>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// The hand-over: what is open, new, back, silent, or without a fix
    Brief {
        /// A period before now, or a time
        #[arg(long, default_value = "12h")]
        since: String,
        /// Only this scope
        #[arg(long)]
        scope: Option<String>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Show open goals, actions that wait for approval, timers and dead letters
    Activity {
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Let an action that waits for approval go ahead
    Approve {
        /// Its number, from `deja activity`
        id: u64,
        /// Refuse it instead
        #[arg(long)]
        reject: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Try a dead letter again
    Retry {
        /// Its number, from `deja activity`
        id: u64,
        /// Drop it instead
        #[arg(long)]
        drop: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Suppress a memory's repeats for a while
    Mute {
        /// The memory's id
        id: MemoryId,
        /// Until this time, or for a period such as 2h
        #[arg(long, value_name = "TIME", value_parser = time_or_from_now, required_unless_present = "remove")]
        until: Option<Timestamp>,
        /// End the muting
        #[arg(long, conflicts_with = "until")]
        remove: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Delete one memory, or all that match, down to the bytes on disk
    #[command(arg_required_else_help = true)]
    Forget {
        /// The memory's id
        #[arg(conflicts_with_all = ["Conditions", "everything", "repo", "dry_run"], required_unless_present_any = ["Conditions", "everything", "repo"])]
        id: Option<MemoryId>,
        #[command(flatten)]
        conditions: Conditions,
        /// All of the tenant's memories, all that was learned, and every repository's journal
        #[arg(long, conflicts_with = "Conditions")]
        everything: bool,
        /// The notes, trajectories and failures of the repository that this folder is in
        #[arg(long, value_name = "DIR", conflicts_with_all = ["Conditions", "everything", "url"])]
        repo: Option<std::path::PathBuf>,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Show who read, changed, approved and deleted
    Audit {
        /// The most entries to show
        #[arg(long, default_value_t = 50)]
        limit: usize,
        /// Leave out reads and input
        #[arg(long)]
        changes: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Exempt a memory from forgetting
    Pin {
        /// The memory's id
        id: MemoryId,
        /// Make it part of its scope's context, in place of the pin of this name
        #[arg(long, conflicts_with = "remove")]
        name: Option<String>,
        /// Take the pin off
        #[arg(long)]
        remove: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
}

#[derive(Args)]
pub(in crate::cli) struct Recall {
    /// What to look for
    #[arg(required = true)]
    pub(in crate::cli) text: Vec<String>,
    /// The most memories to show
    #[arg(long, default_value_t = 10)]
    pub(in crate::cli) limit: usize,
    #[command(flatten)]
    pub(in crate::cli) conditions: Conditions,
    /// Search this scope too
    #[arg(long, value_name = "SCOPE")]
    pub(in crate::cli) also: Vec<String>,
    /// Recall what was known and current at this time, or that long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_ago)]
    pub(in crate::cli) as_of: Option<Timestamp>,
    /// Show what made each score
    #[arg(long)]
    pub(in crate::cli) explain: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Conditions {
    /// Only memories of this scope
    #[arg(long)]
    scope: Option<String>,
    /// Only memories from this source
    #[arg(long)]
    source: Option<String>,
    /// Only memories about this subject
    #[arg(long)]
    subject: Option<String>,
    /// Only memories with this attribute
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    attr: Vec<(String, String)>,
    /// Only memories seen at or after this time, or within a period such as 2h
    #[arg(long, value_name = "TIME", value_parser = time_or_ago)]
    since: Option<Timestamp>,
    /// Only memories seen at or before this time, the end of this date, or that long ago
    #[arg(long, value_name = "TIME", value_parser = end_or_ago)]
    until: Option<Timestamp>,
}

impl Conditions {
    /// As the parameters of a list.
    pub(in crate::cli) fn into_query(self) -> Result<Vec<(&'static str, String)>, SettingsError> {
        let Self { scope, source, subject, mut attr, since, until } = self;
        let only = attr.pop().map(|(key, value)| format!("{key}={value}"));
        if !attr.is_empty() {
            return Err(SettingsError("a list takes one --attr".to_owned()));
        }
        let [since, until] = [since, until].map(|time| time.map(|time| time.to_string()));
        let pairs = [
            ("scope", scope),
            ("source", source),
            ("subject", subject),
            ("attr", only),
            ("since", since),
            ("until", until),
        ];
        Ok(pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }

    /// As the `scope` and `filter` of a request.
    pub(in crate::cli) fn into_json(self) -> serde_json::Value {
        let Self { scope, source, subject, attr, since, until } = self;
        let attrs = std::collections::BTreeMap::from_iter(attr);
        serde_json::json!({"scope": scope, "filter": {"source": source, "subject": subject, "attrs": attrs, "since": since, "until": until}})
    }
}

fn note_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| text.to_owned()).ok_or("a note's id looks like 3fa94c10; `deja show` lists them")
}

fn time_or_from_now(text: &str) -> Result<Timestamp, BadTime> {
    shifted_now(text, SystemTime::checked_add).map_or_else(|| parse_until(text), Ok)
}

fn time_or_ago(text: &str) -> Result<Timestamp, BadTime> {
    shifted_now(text, SystemTime::checked_sub).map_or_else(|| text.parse(), Ok)
}

fn end_or_ago(text: &str) -> Result<Timestamp, BadTime> {
    shifted_now(text, SystemTime::checked_sub).map_or_else(|| parse_until(text), Ok)
}

/// The present time moved by `text`, if that is a period.
fn shifted_now(
    text: &str,
    shift: fn(&SystemTime, Duration) -> Option<SystemTime>,
) -> Option<Timestamp> {
    // A bare 0 reads as a period too, and is meant as a time.
    let period = text.parse::<Period>().ok().filter(|_| text != "0")?;
    shift(&SystemTime::now(), period.0).map(Timestamp::from)
}
