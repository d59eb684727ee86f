//! deja's brain: it perceives each input, recalls, acts, and consolidates when idle.
//!
//! [`Cycle`] is the loop, and [`Brain`] the thin actor that drives it. Work reaches it through an
//! [`Intake`], which outlives it.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod act;
mod actor;
mod attention;
mod cycle;
mod feed;
mod incidents;
mod intake;
mod parts;
mod pending;
pub mod protocol;
mod records;
mod requests;
mod settings;
mod ticket;
mod triage;
mod working_memory;

pub use act::{
    ActConfig, ActSettings, ActionSettings, AgentSettings, Attempted, Definitions, DescribeCall,
    Dispatch, Failure, Rules, RulesError, ScheduleSettings, SharedRules, Work,
};
pub use actor::{Brain, Continue};
pub use cycle::Cycle;
pub use feed::{Feed, FeedPage};
pub use incidents::IncidentQuery;
pub use intake::{Intake, Load, Stage};
pub use parts::{BrainParts, TimeSource};
pub use records::belonging;
pub use requests::Routed;
pub use settings::BrainSettings;
pub use ticket::{Handled, Lane, Ticket, Unavailable};
pub use working_memory::{Item, Occurrence, PinsFull};
