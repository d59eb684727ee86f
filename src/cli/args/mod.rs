//! The command line.

mod questions;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub(super) use questions::{Question, Recall};

use crate::{Settings, SettingsError};
use deja_service::access::Right;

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
        /// Print only what this good run lacks, the likeliest cause first, and exit with 3 if
        /// there is any; may be repeated
        #[arg(long, value_name = "FILE")]
        baseline: Vec<PathBuf>,
    },
    /// Take in ticket exports, postmortems and runbooks with their fixes, and notify nobody
    Learn(Learn),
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
        /// With --repo, list every tool, and not only the twelve that most tasks need
        #[arg(long, requires = "repo")]
        all_tools: bool,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Know a git repository: find what a bug is about, keep notes on code, repair a failing test
    #[cfg(feature = "code")]
    Code {
        /// A folder of the repository
        #[arg(long, global = true, value_name = "DIR", default_value = ".")]
        repo: PathBuf,
        /// Act as this agent, whose notes are drafts and who cannot approve
        #[arg(long, global = true, value_name = "NAME")]
        agent: Option<String>,
        #[command(subcommand)]
        request: deja_code::Request,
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
pub(super) struct Learn {
    /// Tickets as CSV or JSON, Markdown, or a folder of those; - is standard input
    #[arg(value_name = "PATH", required = true)]
    pub(super) paths: Vec<PathBuf>,
    /// Only list each problem and its fix
    #[arg(long)]
    pub(super) dry_run: bool,
    #[command(flatten)]
    pub(super) daemon: Daemon,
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
