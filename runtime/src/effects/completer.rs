//! One question to a model behind an OpenAI-compatible endpoint, and its answer as text.

use deja_brain::{AgentSettings, Failure};
use deja_bus::masking::Masker;
use deja_model::BYTES_PER_TOKEN;
use serde_json::{Value, json};

use super::transport::Transport;
use crate::Settings;

pub struct Completer {
    name: String,
    agent: AgentSettings,
    transport: Transport,
    masker: Masker,
}

impl Completer {
    /// For the model of `[agents.NAME]`.
    pub fn of(settings: &Settings, name: &str) -> Result<Self, String> {
        let agent = settings.agents.get(name).filter(|agent| !agent.endpoint.is_empty());
        let agent = agent.ok_or_else(|| {
            format!(
                "there is no model {name:?}; set agents.{name}.endpoint and agents.{name}.model"
            )
        })?;
        Ok(Self {
            name: name.to_owned(),
            agent: agent.clone(),
            transport: Transport::new(&settings.nats),
            masker: Masker::new(&settings.masking.kinds),
        })
    }

    /// The bytes that the model's context holds.
    pub fn room(&self) -> usize {
        self.agent.context_tokens * BYTES_PER_TOKEN
    }

    pub fn mask(&self, text: &mut String) {
        self.masker.mask(text);
    }

    /// `format` is the API's `response_format`.
    pub async fn complete(
        &self,
        instructions: &str,
        mut question: String,
        format: Value,
    ) -> Result<String, String> {
        let Self { name, agent, .. } = self;
        self.mask(&mut question);
        let messages = json!([{"role": "system", "content": format!("{instructions} {}", agent.instructions)}, {"role": "user", "content": question}]);
        let request = json!({"model": agent.model, "messages": messages, "max_tokens": agent.reply_tokens, "response_format": format});
        let key = format!("deja-{:016x}", deja_model::stable_hash([&*request.to_string()]));
        let reply = match tokio::time::timeout(
            agent.timeout.0,
            super::model::post(&self.transport, agent, &key, &request),
        )
        .await
        {
            Ok(Ok(reply)) => serde_json::from_slice::<Value>(&reply).unwrap_or_default(),
            Ok(Err(Failure::Final(problem) | Failure::Passing(problem, _))) => {
                return Err(format!("{name}: {problem}"));
            }
            Err(_) => return Err(format!("{name}: no answer within {}", agent.timeout)),
        };
        match (
            reply["choices"][0]["message"]["content"].as_str(),
            reply["choices"][0]["finish_reason"] == "length",
        ) {
            (_, true) => Err(format!("{name}: its answer was cut off at reply_tokens")),
            (said, _) => {
                said.map(str::to_owned).ok_or_else(|| format!("{name}: its answer has no message"))
            }
        }
    }
}
