//! The words that every part of deja shares: inputs, decisions, memories, ids and time.
//!
//! Nothing here does I/O or reads a clock.
//!
//! This crate is a part of `deja-runtime`. Only what that one exports is stable.

mod agent;
mod attrs;
mod decision;
mod encoding;
mod filled;
mod id;
mod incident;
mod input;
mod listing;
mod media;
mod memory;
mod name;
mod position;
mod protocol;
mod quantity;
mod review;
mod settings;
mod status;
mod text;
mod time;
mod until;

pub use agent::{
    Activity, Answer, Call, CallState, Goal, Observation, Offer, Situation, Step, Timer, Waiting,
};
pub use attrs::{Attrs, Severity};
pub use decision::{
    Action, Decision, KnownFix, Outcome, Reason, Recalled, Receipt, ScorePart, Verdict,
};
pub use encoding::{decode_text, is_binary, without_control_codes};
pub use id::{BadId, MemoryId, Reference, stable_hash};
pub use incident::{
    Brief, Candidate, Ending, Incident, IncidentEdit, IncidentId, IncidentState, IncidentUpdate,
    TimelineEntry,
};
pub use input::{Feedback, Filter, Input, Intent, Query, labels, limits};
pub use listing::{Card, Excerpt, Gone, Page, Precedent, ScopeView, Sparkline, Told};
pub use media::{Attachment, Media};
pub use memory::{
    Change, Evaluation, Fix, Kind, LinkKind, LinkView, MemoryView, Retention, SeenOn, Trace, Why,
};
pub use name::Name;
pub use position::{Position, StreamId};
pub use protocol::{Message, Protocol};
pub use quantity::{BadPeriod, Bytes, Period};
pub use review::{Proposal, Ruling, Standing};
pub use settings::SettingsError;
pub use status::{Alias, Learned, LearnedSource, MemoryStatus, SlotView};
pub use text::{BYTES_PER_TOKEN, clip, headline, is_ideograph, is_unspaced, printable};
pub use time::{BadTime, DateOrder, Timestamp};
pub use until::{deserialize_until, parse_until};
