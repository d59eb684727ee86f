//! deja's memory of a git repository.
//!
//! A [`Project`] finds the code that a bug is about, keeps notes that know when they are stale,
//! records changes, and remembers what fixed which failure. A [`Repair`] makes such a fix again.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod error;
mod failures;
mod find;
mod git;
mod home;
mod index;
mod journal;
pub mod markdown;
mod notes;
mod project;
mod repair;
mod retention;
mod syntax;
mod text;
mod trajectories;
mod words;

pub use error::Error;
pub use failures::{Failure, Familiarity, Gone, Reported, Suggested, Suggestion, Told};
pub use find::{
    Evidence, FindOptions, Found, FoundFile, FoundSymbol, MAX_REPORT_BYTES, Reinforced, Signal,
};
pub use index::{CommitView, EdgeKind, Hotspot, Progress, Skip, Stage, Summary};
pub use notes::{
    AnchorView, Briefing, Checked, Finding, Freshness, Imported, Neighbour, NoteKind, NoteView,
    Verdict,
};
pub use project::Project;
pub use repair::{Attempt, Brief, Conclusion, Model, Repair, RepairOptions, Repaired};
pub use retention::Vacuumed;
pub use syntax::{Role, SymbolKind};
pub use text::decode;
pub use trajectories::{Check, Experience, Outcome, Plan, Trajectory};
