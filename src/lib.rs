//! deja watches a stream of events for weeks on end, and asks of each one: is this new, have we
//! seen it before, and what helped last time?
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use deja::{Input, Runtime, Settings};
//!
//! let runtime = Runtime::builder(Settings::default()).start()?;
//! let deja = runtime.service();
//! deja.observe(Input::event("Disk /var is 91% full on web-12")).await?;
//! let answer = deja.observe(Input::query("which disks filled up?")).await?;
//! println!("{answer:?}");
//! runtime.stop().await?;
//! # Ok(()) }
//! ```

#[doc(hidden)]
pub mod cli;
mod client;
#[cfg(feature = "code")]
mod code;
mod http;
mod mcp;
mod node;
mod telemetry;

pub use deja_memory::Edit;
pub use deja_model::{
    Action, Activity, Alias, Answer, Attachment, Attrs, BadId, BadPeriod, BadTime, Call, CallState,
    Candidate, Change, Decision, Ending, Evaluation, Excerpt, Feedback, Filter, Fix, Goal,
    Incident, IncidentId, IncidentState, IncidentUpdate, Input, Intent, Kind, KnownFix, LinkKind,
    LinkView, Media, MemoryId, MemoryStatus, MemoryView, Name, Observation, Offer, Outcome, Period,
    Precedent, Proposal, Query, Reason, Recalled, Receipt, Reference, Retention, Ruling, ScorePart,
    SeenOn, Severity, Situation, SlotView, Sparkline, Standing, Step, TimelineEntry, Timer,
    Timestamp, Trace, Verdict, Waiting, Why,
};
pub use deja_service::{
    Agent, AgentError, Builder, Runtime, RuntimeError, Service, ServiceError, Settings,
    SettingsError, Status,
};
