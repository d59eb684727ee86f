//! deja's memory of a git repository.
//!
//! A [`Project`] finds the code that a bug is about, keeps notes that know when they are stale,
//! records changes, and remembers what fixed which failure. A [`Repair`] makes such a fix again.
//! A [`Codebase`] is the service over both: it takes a [`Request`] and gives a [`Reply`].
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod adapt;
mod briefing;
mod error;
mod failures;
mod find;
mod git;
mod home;
mod index;
mod journal;
mod markdown;
mod notes;
mod output;
mod patch;
mod project;
mod repair;
mod retention;
mod service;
mod syntax;
mod text;
mod trajectories;
mod words;

pub use briefing::{Briefing, Neighbour};
pub use error::Error;
pub use failures::{Familiarity, FixReport, Gone, Reported, Suggested, Suggestion};
pub use find::{
    Evidence, FindOptions, Found, FoundFile, FoundSymbol, MAX_REPORT_BYTES, Reinforced, Signal,
};
pub use home::home_of;
pub use index::{CommitView, EdgeKind, Hotspot, Progress, Skip, Stage, Summary};
pub use notes::{AnchorView, Checked, Finding, Freshness, Imported, NoteKind, NoteView, Verdict};
pub use output::{Failure, failures_in};
pub use project::{LoadModel, Project};
pub use repair::{Attempt, Brief, Conclusion, Model, Repair, RepairOptions, Repaired};
pub use retention::Vacuumed;
pub use service::{
    Caller, Codebase, HUMAN_ONLY_ARGUMENTS, HUMAN_ONLY_REQUESTS, Reply, Request, read_text,
};
pub use syntax::{Role, SymbolKind};
pub use trajectories::{Check, Experience, Outcome, Plan, Trajectory};
