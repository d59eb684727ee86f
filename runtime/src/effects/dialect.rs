//! What each model's server refuses of OpenAI's API. No request suits them all, so it is learned
//! from their answers.

use std::collections::HashMap;

use deja_brain::AgentSettings;
use parking_lot::Mutex;
use serde_json::Value;

/// A parameter that some refuse, and what to send in its place. A reply is checked in any case, so
/// those without a replacement can be left out.
const PARAMETERS: [(&str, Option<&str>); 3] = [
    // Reasoning models take only the new name, and older servers ignore it.
    ("max_tokens", Some("max_completion_tokens")),
    ("response_format", None),
    ("parallel_tool_calls", None),
];

/// The refused parameters, for each endpoint and model of the settings.
#[derive(Default)]
pub(super) struct Dialects(Mutex<HashMap<(String, String), [bool; PARAMETERS.len()]>>);

fn key(agent: &AgentSettings) -> (String, String) {
    (agent.endpoint.clone(), agent.model.clone())
}

impl Dialects {
    /// The request without what this model is known to refuse.
    pub(super) fn adapt(&self, agent: &AgentSettings, request: &Value) -> Value {
        let refused = self.0.lock().get(&key(agent)).copied().unwrap_or_default();
        let mut fields = request.as_object().cloned().unwrap_or_default();
        for ((name, replacement), _) in
            PARAMETERS.into_iter().zip(refused).filter(|&(_, refused)| refused)
        {
            let value = fields.remove(name);
            fields.extend(replacement.map(str::to_owned).zip(value));
        }
        fields.into()
    }

    /// Notes which parameter of `sent` an error is about, and says whether there was one.
    pub(super) fn learn(&self, agent: &AgentSettings, sent: &Value, error: &str) -> bool {
        let is_blamed = |&(name, replacement): &(&str, Option<&str>)| {
            // "max_tokens is too large" names no other parameter, and another name would not help.
            let is_named =
                error.contains(name) && replacement.is_none_or(|other| error.contains(other));
            let kind = sent[name]["type"].as_str().filter(|kind| kind.starts_with("json"));
            sent.get(name).is_some() && (is_named || kind.is_some_and(|kind| error.contains(kind)))
        };
        let blamed = PARAMETERS.iter().position(is_blamed);
        blamed
            .inspect(|&index| self.0.lock().entry(key(agent)).or_default()[index] = true)
            .is_some()
    }
}
