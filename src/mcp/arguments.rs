//! What the tools take. A model reads these comments as the description of each argument.

use rmcp::schemars;
use serde::Deserialize;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Remember {
    /// One statement that stands alone, such as "The staging database is db-4."
    pub(super) text: String,
    /// "fact" for something that is so; "event" for something that happened.
    #[serde(default)]
    pub(super) kind: MemoryKind,
    /// What it is about, such as a service. Without a key, a fact is taken to change only facts with the same subject.
    pub(super) subject: Option<String>,
    /// Whose memory, such as a user or a project. Leave it out for the shared one.
    pub(super) scope: Option<String>,
    /// The matter that a fact settles, such as "home_city", if that has only one value at a time. It replaces the fact with the same key in its scope, whatever its subject.
    pub(super) key: Option<String>,
    /// The facts that are no longer true because of this one, such as ["m42"].
    #[serde(default)]
    pub(super) replaces: Vec<String>,
    /// True for a standing rule or a constraint, such as an allergy, that every `context` must include.
    #[serde(default)]
    pub(super) always: bool,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum MemoryKind {
    #[default]
    Fact,
    Event,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Recall {
    /// A question, or the words of an error.
    pub(super) text: String,
    /// Whose memory to search. Leave it out for the shared one.
    pub(super) scope: Option<String>,
    /// The most memories to return; 5 by default.
    pub(super) limit: Option<u8>,
    /// Several scopes to search together, such as a user's and their team's. "" is the shared one.
    #[serde(default)]
    pub(super) scopes: Vec<String>,
    /// Only what was seen at or after this date or RFC 3339 time.
    pub(super) since: Option<String>,
    /// Only what was seen at or before this time, or the end of this date.
    pub(super) until: Option<String>,
    /// Answer with what was known and current at this time.
    pub(super) as_of: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Changes {
    /// From this date or RFC 3339 time on.
    pub(super) since: Option<String>,
    /// Up to this time, or the end of this date.
    pub(super) until: Option<String>,
    /// Whose memory. Leave it out for the shared one.
    pub(super) scope: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Scopes {
    /// The last name of the list before, if that had 1,000.
    pub(super) after: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retraction {
    /// The id of the memory, such as "m42".
    pub(super) memory: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Task {
    /// What you are about to do, to recall what bears on it.
    pub(super) text: Option<String>,
    /// Whose memory. Leave it out for the shared one.
    pub(super) scope: Option<String>,
    /// The most tokens to return; 1000 by default.
    pub(super) max_tokens: Option<u32>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Feedback {
    /// The id that `recall`, `context` or `observe` gave for the problem.
    pub(super) about: String,
    /// The memories that helped, such as ["m42"].
    #[serde(default)]
    pub(super) helped: Vec<String>,
    /// The memories that led astray.
    #[serde(default)]
    pub(super) misled: Vec<String>,
    /// The memories on which you take back what you said before.
    #[serde(default)]
    pub(super) withdrawn: Vec<String>,
    /// What fixed the problem, for the next time that it happens.
    pub(super) note: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Observe {
    /// What happened: an error, a log line, a failed test, as it was printed.
    pub(super) text: String,
    /// Where it happened, such as a service or a host.
    pub(super) subject: Option<String>,
    /// Whose memory. Leave it out for the shared one.
    pub(super) scope: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    /// The id of a memory, such as "m42", or of an event.
    pub(super) id: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Proposal {
    /// The id of the memory, such as "m42".
    pub(super) memory: String,
    /// Why it is wrong or should not be kept, for the person who decides.
    pub(super) reason: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct HandOver {
    /// A period before now such as "12h", which it is when missing, or a time.
    pub(super) since: Option<String>,
    /// Only this scope; all when missing.
    pub(super) scope: Option<String>,
}
