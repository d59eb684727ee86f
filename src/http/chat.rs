//! Chat messages: each turn is a memory of its own, and a model may draw facts from them.

use axum::{Extension, Json};
use deja_model::{Decision, Input, Name, Outcome, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::CallersTenant;
use super::body::Limited;
use super::problem::{Problem, Refusal};
use deja_service::access::{Caller, Right};

const SOURCE: &str = "chat";
const MAX_MESSAGES: usize = 1000;

/// Some turns of one conversation, in order.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Conversation {
    messages: Vec<Message>,
    /// Whose memory: usually the user's id.
    #[serde(default)]
    #[schema(value_type = String)]
    scope: Name,
    /// Which conversation, so that its turns are known as neighbours.
    #[serde(default)]
    #[schema(value_type = String)]
    conversation: Name,
    /// Whether `act.extractor`, if there is one, is asked for facts; it is by default.
    extract: Option<bool>,
}

/// A message as chat APIs write it. Other fields are passed over.
#[derive(Deserialize, ToSchema)]
struct Message {
    #[schema(value_type = String)]
    role: Name,
    /// Text, or a list of parts of which those with `text` are read.
    #[serde(default)]
    content: Value,
    /// The speaker, if not just the role.
    #[schema(value_type = Option<String>)]
    name: Option<Name>,
    /// With it, a message that is sent again changes nothing.
    #[schema(value_type = Option<String>)]
    id: Option<Name>,
    time: Option<Timestamp>,
}

/// What became of a conversation.
#[derive(Default, Serialize, ToSchema)]
pub(super) struct Heard {
    /// One for each message that has text and is not a system prompt.
    decisions: Vec<Decision>,
    /// One for each fact that was extracted.
    facts: Vec<Decision>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    refused: Vec<Refusal>,
    /// Why facts are missing. The turns are stored all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    extraction_failed: Option<String>,
}

impl Message {
    fn into_turn(self, scope: &Name, conversation: &Name) -> Option<Input> {
        let parts =
            self.content.as_array().map_or(std::slice::from_ref(&self.content), Vec::as_slice);
        let said = parts
            .iter()
            .filter_map(|part| part.as_str().or(part["text"].as_str()))
            .collect::<Vec<_>>()
            .join("\n");
        if said.trim().is_empty() || matches!(&*self.role, "system" | "developer") {
            return None;
        }
        let mut turn =
            Input::event(format!("{}: {}", self.name.as_ref().unwrap_or(&self.role), said.trim()));
        (turn.id, turn.time, turn.is_turn) = (self.id, self.time, true);
        (turn.source, turn.scope, turn.subject) =
            (SOURCE.into(), scope.clone(), conversation.clone());
        turn.attrs.set("role", self.role.as_str());
        Some(turn)
    }
}

pub(super) async fn messages(
    Extension(tenant): CallersTenant,
    Extension(caller): Extension<Caller>,
    body: Limited<{ 4 << 20 }>,
) -> Result<Json<Heard>, Problem> {
    let Conversation { messages, scope, conversation, extract } =
        serde_json::from_slice(&body.bytes).map_err(|error| {
            Problem::bad_input(format!(
                "send {{\"messages\":[{{\"role\":…,\"content\":…}}]}}: {error}"
            ))
        })?;
    if messages.len() > MAX_MESSAGES {
        return Err(Problem::bad_input(format!("a request may have {MAX_MESSAGES} messages")));
    }
    let turns = messages
        .into_iter()
        .enumerate()
        .filter_map(|(index, message)| Some((index, message.into_turn(&scope, &conversation)?)));
    let (indexes, mut turns): (Vec<usize>, Vec<Input>) = turns.unzip();
    turns.iter_mut().for_each(|turn| caller.sign(turn));
    let (said, mut heard) =
        (turns.iter().map(|turn| turn.text.clone()).collect::<Vec<_>>(), Heard::default());

    let mut fresh = Vec::new();
    for ((index, outcome), said) in indexes.into_iter().zip(tenant.observe(turns).await?).zip(said)
    {
        match outcome {
            Outcome::Decided(decision) => {
                fresh.extend(decision.reason.is_none().then_some(said));
                heard.decisions.push(decision);
            }
            Outcome::Refused(detail) => heard.refused.push(Refusal { index, detail }),
            Outcome::Accepted(_) => {}
        }
    }
    if let Some(extractor) =
        tenant.extractor.as_ref().filter(|_| extract != Some(false) && !fresh.is_empty())
    {
        let store = async {
            let mut facts = extractor.facts(&fresh).await?;
            facts.iter_mut().for_each(|fact| {
                fact.scope = scope.clone();
                caller.sign(fact);
            });
            tenant.observe(facts).await.map_err(|error| error.to_string())
        };
        for outcome in store.await.unwrap_or_else(|reason| vec![Outcome::Refused(reason)]) {
            match outcome {
                Outcome::Decided(decision) => heard.facts.push(decision),
                Outcome::Refused(reason) => heard.extraction_failed = Some(reason),
                Outcome::Accepted(_) => {}
            }
        }
    }
    if !caller.may(Right::Read) {
        heard.decisions.iter_mut().chain(&mut heard.facts).for_each(Decision::hide_memories);
    }
    Ok(Json(heard))
}
