//! deja's brain: it perceives each input, recalls, acts, and consolidates when idle.
//!
//! [`Mind`] is the state machine, and [`Brain`] the thin actor that drives it against the memory
//! daemon. Work reaches it through an [`Intake`], which outlives it.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod act;
mod actor;
mod attention;
mod cycle;
mod desk;
mod feed;
mod intake;
mod mind;
mod settings;
mod shelf;
mod triage;
mod working_memory;

pub use act::{
    Act, ActSettings, ActionSettings, AgentSettings, Attempted, Conduct, Dispatch, Failure,
    Repertoire, Rules, RulesError, ScheduleSettings, SharedRules, Work,
};
pub use actor::{Brain, BrainParts, Clock, Turn};
pub use cycle::Cycle;
pub use feed::{Feed, Stretch};
pub use intake::{Busy, Handled, Intake, Lane, Pulse, Ticket, Unavailable};
pub use mind::Mind;
pub use settings::BrainSettings;
pub use working_memory::{Item, PinsFull};
