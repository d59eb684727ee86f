//! What to know before a task, as text for a prompt.

mod quote;

use deja_memory::protocol::read;
use deja_memory::{Profile, each_term};
use deja_model::{BYTES_PER_TOKEN, Input, MemoryId, MemoryView, Name, Outcome, Recalled};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use quote::{PREFACE, QUOTE_BYTES, Quote, quoted};

use crate::{Service, ServiceError};

const USUAL_TOKENS: u32 = 1000;
/// No line is shorter, which bounds how many facts are worth reading for a budget.
const MIN_LINE_BYTES: usize = 40;
const MAX_FACTS: usize = 1000;

/// What a context is for.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ContextRequest {
    /// Whose memory.
    #[serde(default)]
    #[schema(value_type = String)]
    pub scope: Name,
    /// The task at hand, for which to recall. Without it, the answer is the scope's profile.
    #[serde(default)]
    pub text: String,
    /// The most tokens, counted as one for three bytes; 1,000 when missing.
    max_tokens: Option<u32>,
}

/// Text for a prompt.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Context {
    pub text: String,
    /// About how many tokens that is.
    tokens: usize,
    /// The memories that it quotes.
    memories: Vec<MemoryId>,
    /// The standing rules that did not fit.
    pub rules_left_out: usize,
    /// The id of its query, for feedback to name.
    #[schema(value_type = Option<String>)]
    pub query: Option<Name>,
}

impl Context {
    /// Adds those of the lines that fit, under their heading, and skips memories that are there already.
    fn add(
        &mut self,
        mut heading: &str,
        lines: impl IntoIterator<Item = (MemoryId, String)>,
        max_bytes: usize,
    ) {
        for (id, line) in lines {
            let preface = if self.text.is_empty() { PREFACE } else { "" };
            if !self.memories.contains(&id)
                && self.text.len() + preface.len() + heading.len() + line.len() <= max_bytes
            {
                self.text.extend([preface, std::mem::take(&mut heading), &line]);
                self.memories.push(id);
            }
        }
        self.tokens = self.text.len().div_ceil(BYTES_PER_TOKEN);
    }
}

/// What a context may quote.
struct Material {
    pins: Vec<(Name, MemoryView)>,
    /// The standing rules first.
    facts: Vec<MemoryView>,
    recalled: Vec<Recalled>,
    in_mind: Vec<MemoryView>,
}

impl Material {
    fn new(
        profile: Profile,
        task: &str,
        mut recalled: Vec<Recalled>,
        in_mind: &[MemoryId],
    ) -> Self {
        let Profile { pins, facts, mut others } = profile;
        others.retain(|view| !is_small_talk(view, task));
        let view_of = |id: &MemoryId| others.iter().find(|view| view.id == *id);
        recalled.retain(|found| view_of(&found.memory).is_some());
        Self {
            pins,
            facts,
            recalled,
            in_mind: in_mind.iter().filter_map(view_of).cloned().collect(),
        }
    }

    fn into_context(self, max_bytes: usize) -> Context {
        let lines = |memories: &[MemoryView], max_bytes| -> Vec<_> {
            memories.iter().map(|it| (it.id, Quote::from(it).line(max_bytes))).collect()
        };
        let pins = self.pins.iter().map(|(name, memory)| {
            let line = Quote::from(memory).line(max_bytes / 2);
            (memory.id, format!("{}:\n{line}", quoted(name, 64)))
        });
        let recalled =
            self.recalled.iter().map(|it| (it.memory, Quote::from(it).line(QUOTE_BYTES)));
        let (rules, facts) = self.facts.split_at(self.facts.partition_point(|fact| fact.always));

        let mut context = Context::default();
        context.add("\nPinned:\n", pins, max_bytes);
        context.add("\nStanding rules:\n", lines(rules, max_bytes / 2), max_bytes);
        context.add("\nRecalled:\n", recalled, max_bytes);
        context.add("\nKnown facts:\n", lines(facts, QUOTE_BYTES), max_bytes);
        context.add("\nIn mind lately:\n", lines(&self.in_mind, QUOTE_BYTES / 2), max_bytes);
        context.rules_left_out =
            rules.iter().filter(|rule| !context.memories.contains(&rule.id)).count();
        context
    }
}

/// Whether it is a turn of a chat that has nothing for a task with these words, such as "Noted.".
fn is_small_talk(memory: &MemoryView, task: &str) -> bool {
    let (Some(role), Some((_, said))) = (memory.attrs.text("role"), memory.text.split_once(": "))
    else {
        return false;
    };
    let [said, task] = [said, task].map(|text| {
        let mut terms = Vec::new();
        each_term(text, |term| terms.push(term));
        terms
    });
    // What a user says matters unless it is one word. An assistant's turn must bear on the task.
    let is_statement = role == "user" && said.len() > 1;
    !is_statement && !said.iter().any(|term| task.contains(term))
}

impl Service {
    /// A scope's named pins and standing rules, what the task recalls, its other facts and its
    /// working memory, in that order and as far as they fit.
    #[doc(hidden)]
    pub async fn context(&self, request: ContextRequest) -> Result<Context, ServiceError> {
        let ContextRequest { scope, text, max_tokens } = request;
        let max_bytes = max_tokens.unwrap_or(USUAL_TOKENS) as usize * BYTES_PER_TOKEN;
        let slots = self.working_memory(scope.clone()).await?;
        let in_mind: Vec<MemoryId> = slots.into_iter().map(|slot| slot.memory).collect();

        let mut query_id = None;
        let mut recalled = Vec::new();
        if !text.trim().is_empty() {
            let mut query = Input::query(&text);
            (query.scope, query.source) = (scope.clone(), "/v1/context".into());
            match self.try_observe(vec![query]).await?.remove(0) {
                Outcome::Decided(found) => (query_id, recalled) = (Some(found.id), found.recalled),
                Outcome::Refused(reason) => return Err(ServiceError::Refused(reason)),
                Outcome::Accepted(_) => {}
            }
        }
        let max_facts = (max_bytes / MIN_LINE_BYTES + 1).min(MAX_FACTS);
        let others = recalled.iter().map(|found| found.memory).chain(in_mind.clone()).collect();
        let profile = self.intake().ask(read::Profile { scope, max_facts, others }).await?;
        let material = Material::new(profile, &text, recalled, &in_mind);
        Ok(Context { query: query_id, ..material.into_context(max_bytes) })
    }
}
