//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use deja_model::{MemoryId, Timestamp};

use crate::access::Right;
use crate::{Settings, SettingsError};

/// Is this new, have we seen it before, and what helped last time?
#[derive(Parser)]
#[command(name = "deja", version, max_term_width = 100)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    /// Read settings from this TOML file [env: DEJA_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Keep the memory in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) data_dir: Option<String>,
    /// Change one setting, such as memory.max_items=500
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Work on this tenant's memory, not the default one's
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) tenant: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run the daemon: read the files, serve HTTP, and keep running
    Run {
        #[command(flatten)]
        files: Files,
        /// Serve HTTP on this address [default: 127.0.0.1:7341]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// Read from this NATS server's JetStream
        #[arg(long, value_name = "URL")]
        nats: Option<String>,
        /// Follow the files that match this pattern, or a folder of runbooks
        #[arg(long, value_name = "GLOB")]
        follow: Vec<String>,
    },
    /// Run the same loop over recorded input, on its own clock, and exit
    #[command(mut_arg("paths", |paths| paths.required(true)))]
    Replay {
        #[command(flatten)]
        files: Files,
        /// Read this first, print only what is new after it, and exit with 3 if anything is
        #[arg(long, value_name = "FILE")]
        baseline: Vec<PathBuf>,
    },
    /// Show a running daemon's decisions as they are made
    Tail {
        /// Those that were not surfaced too
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Serve MCP on standard input and output
    Mcp {
        /// What this agent is called in drafts, in act.trust and in the audit log
        #[arg(long, value_name = "NAME", default_value = crate::mcp::DEFAULT_AGENT)]
        agent: String,
        /// With no daemon too, keep what the agent writes as drafts
        #[arg(long)]
        drafts: bool,
        /// Also serve the tools of `deja code`, for the git repository that this folder is in
        #[arg(long, value_name = "DIR")]
        repo: Option<PathBuf>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Know a git repository: find what a bug is about, keep notes on code, repair a failing test
    Code {
        /// A folder of the repository
        #[arg(long, global = true, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
        /// Act as this agent, whose notes are drafts and who cannot approve
        #[arg(long, global = true, value_name = "NAME")]
        agent: Option<String>,
        #[command(subcommand)]
        request: crate::code::Request,
    },
    #[command(flatten)]
    Ask(Question),
    #[command(flatten)]
    Data(DataCommand),
    /// Exit with 0 if the daemon at http.listen is alive
    Health {
        /// Ask whether it is ready instead
        #[arg(long)]
        ready: bool,
    },
    /// Make a token: its entry for access.tokens_file goes to standard output, the token to standard error
    Token {
        /// Whose it is, for the audit log
        name: String,
        /// What it allows
        #[arg(long, required = true, value_delimiter = ',')]
        rights: Vec<Right>,
        /// It is an agent's: what it writes is a draft, and it cannot approve
        #[arg(long)]
        agent: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for every command into a folder
    Man { folder: Option<PathBuf> },
    /// Check the settings, the model, the store and the bus
    Doctor {
        /// Save what can be saved of a damaged store, and keep the original
        #[arg(long, conflicts_with = "url")]
        repair: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Fetch the model and ONNX Runtime now, so that no network is needed later
    Setup {
        /// Only list the models that embedder.model can name
        #[arg(long)]
        list: bool,
    },
}

#[derive(Args)]
pub(super) struct Files {
    /// JSON, logs, CSV or JUnit XML, gzipped or not, or a folder of runbooks; - is standard input
    #[arg(value_name = "FILE")]
    pub(super) paths: Vec<PathBuf>,
    /// Honour deja. types in every file, not only in .jsonl and .json
    #[arg(long)]
    pub(super) trust: bool,
}

#[derive(Args)]
pub(super) struct Daemon {
    /// Ask the daemon at this address, not the store in the data directory
    #[arg(long, value_name = "URL")]
    pub(super) url: Option<String>,
}

/// The commands on a store as a whole.
#[derive(Subcommand)]
pub(super) enum DataCommand {
    /// Save the store as one file, while it runs or not
    Backup {
        /// Where to; - is standard output
        file: PathBuf,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Make a store from a backup, in a data directory that has none
    Restore {
        /// The backup; - is standard input
        file: PathBuf,
    },
    /// Save every memory and all that was learned as JSON Lines, unencrypted
    Export {
        /// Where to; - is standard output
        file: PathBuf,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Make a store from an export, in a data directory that has none
    Import {
        /// The export; - is standard input
        file: PathBuf,
    },
    /// Save a snapshot, then forget everything
    Reset {
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
        /// Where the snapshot goes [default: deja-TIME.backup]
        #[arg(long, value_name = "FILE")]
        snapshot: Option<PathBuf>,
        #[command(flatten)]
        daemon: Daemon,
    },
}

/// The commands that ask a running daemon, or a stopped one's store.
#[derive(Subcommand)]
pub(super) enum Question {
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
        /// What fixed it
        #[arg(long, value_name = "TEXT", group = "said")]
        note: Option<String>,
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
    /// Show a memory in full
    Show {
        /// The memory's id
        id: MemoryId,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// List what agents have written or proposed to forget, or decide on some of it
    Review {
        /// What to do: forget and keep answer a proposal
        #[arg(value_parser = ["approve", "reject", "archive", "forget", "keep"], requires = "id")]
        ruling: Option<String>,
        /// The memory's id
        id: Option<MemoryId>,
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
        #[arg(long, value_name = "TIME", value_parser = time_or_period, required_unless_present = "remove")]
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
        #[arg(conflicts_with_all = ["Conditions", "everything", "dry_run"], required_unless_present_any = ["Conditions", "everything"])]
        id: Option<MemoryId>,
        #[command(flatten)]
        conditions: Conditions,
        /// All of the tenant's memories, and all that was learned
        #[arg(long, conflicts_with = "Conditions")]
        everything: bool,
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
pub(super) struct Recall {
    /// What to look for
    #[arg(required = true)]
    pub(super) text: Vec<String>,
    /// The most memories to show
    #[arg(long, default_value_t = 10)]
    pub(super) limit: usize,
    #[command(flatten)]
    pub(super) conditions: Conditions,
    /// Recall what was known and current at this time
    #[arg(long, value_name = "TIME")]
    pub(super) as_of: Option<Timestamp>,
    /// Show what made each score
    #[arg(long)]
    pub(super) explain: bool,
}

#[derive(Args)]
pub(super) struct Conditions {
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
    /// Only memories seen at or after this time
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    /// Only memories seen at or before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
}

impl Conditions {
    /// As the parameters of a list.
    pub(super) fn into_query(self) -> Result<Vec<(&'static str, String)>, SettingsError> {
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
    pub(super) fn into_json(self) -> serde_json::Value {
        let Self { scope, source, subject, attr, since, until } = self;
        let attrs = std::collections::BTreeMap::from_iter(attr);
        serde_json::json!({"scope": scope, "filter": {"source": source, "subject": subject, "attrs": attrs, "since": since, "until": until}})
    }
}

fn time_or_period(text: &str) -> Result<Timestamp, deja_model::BadTime> {
    let from_now =
        |period: deja_model::Period| Timestamp::from(std::time::SystemTime::now()).after(period.0);
    text.parse().map(from_now).or_else(|_| text.parse())
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl Cli {
    /// The defaults, then the file, then the variables, then the flags.
    pub(super) fn settings(&self) -> Result<Settings, SettingsError> {
        let file =
            self.config.clone().or_else(|| std::env::var_os("DEJA_CONFIG").map(PathBuf::from));
        let mut settings =
            file.map_or_else(|| Ok(Settings::default()), |path| Settings::from_file(&path))?;
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        settings.apply_variables(variables)?;
        for (key, value) in &self.set {
            settings.set(key, value)?;
        }
        self.data_dir.iter().for_each(|folder| settings.data_dir = folder.into());
        if let Command::Run { listen, nats, follow, files } = &self.command {
            settings.files.follow.extend_from_slice(follow);
            settings.files.trust |= files.trust;
            self.tenant.iter().for_each(|tenant| settings.files.tenant = tenant.into());
            listen.iter().for_each(|address| settings.http.listen.clone_from(address));
            nats.iter().for_each(|url| settings.nats.url.clone_from(url));
        }
        settings.check()?;
        Ok(settings)
    }
}
