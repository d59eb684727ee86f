//! The tools. Their descriptions are all that a model knows about deja.

use anyhow::{Context as _, Result};
use axum::http::Method;
use deja_model::{Decision, MemoryId, Receipt, Standing, Verdict, Why};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, schemars, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::CodeTools;
use crate::client::{Client, with_query};
use crate::context::{self, Context, PREFACE, Quote, quoted};

const SOURCE: &str = "mcp";
const INSTRUCTIONS: &str = "deja is a long-term memory. Call `context` when you start a task, and `recall` or `observe` when \
    something goes wrong, since it may have happened before. `remember` what will still matter next time. Afterwards, say with \
    `feedback` what helped: that decides what is kept.";

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    /// One statement that stands alone, such as "The staging database is db-4."
    text: String,
    /// "fact" for something that is so, which replaces what it changes; "event" for something that happened.
    #[serde(default)]
    kind: MemoryKind,
    /// What it is about, such as a service. A fact replaces only facts with the same subject.
    subject: Option<String>,
    /// Whose memory, such as a user or a project. Leave it out for the shared one.
    scope: Option<String>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum MemoryKind {
    #[default]
    Fact,
    Event,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Recall {
    /// A question, or the words of an error.
    text: String,
    /// Whose memory to search. Leave it out for the shared one.
    scope: Option<String>,
    /// The most memories to return; 5 by default.
    limit: Option<u8>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Task {
    /// What you are about to do, to recall what bears on it.
    text: Option<String>,
    /// Whose memory. Leave it out for the shared one.
    scope: Option<String>,
    /// The most tokens to return; 1000 by default.
    max_tokens: Option<u32>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Feedback {
    /// The id that `recall`, `context` or `observe` gave for the problem.
    about: String,
    /// The memories that helped, such as ["m42"].
    #[serde(default)]
    helped: Vec<String>,
    /// The memories that led astray.
    #[serde(default)]
    misled: Vec<String>,
    /// What fixed the problem, for the next time that it happens.
    note: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Observe {
    /// What happened: an error, a log line, a failed test, as it was printed.
    text: String,
    /// Where it happened, such as a service or a host.
    subject: Option<String>,
    /// Whose memory. Leave it out for the shared one.
    scope: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// The id of a memory, such as "m42", or of an event.
    id: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Proposal {
    /// The id of the memory, such as "m42".
    memory: String,
    /// Why it is wrong or should not be kept, for the person who decides.
    reason: String,
}

pub(super) struct Tools {
    client: Client,
    router: ToolRouter<Self>,
}

/// A failure is for the model to read and act on, so it is a result and not an error of the protocol.
pub(super) fn reply(text: Result<String>) -> CallToolResult {
    match text {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

fn recalled(decision: &Decision) -> String {
    match context::lines(&decision.recalled) {
        lines if lines.is_empty() => "Nothing relevant is remembered.\n".to_owned(),
        lines => format!("{PREFACE}{lines}"),
    }
}

impl Tools {
    pub(super) fn new(client: Client, code: Option<&CodeTools>) -> Self {
        let mut router = Self::tool_router();
        code.into_iter().flat_map(CodeTools::routes).for_each(|route| router.add_route(route));
        Self { client, router }
    }

    async fn post<T: serde::de::DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        Ok(serde_json::from_value(self.client.request(Method::POST, path, Some(body)).await?)?)
    }

    async fn send(&self, input: Value) -> Result<Decision> {
        Ok(serde_json::from_value(
            self.post::<Value>("/v1/events", input).await?["decisions"][0].take(),
        )?)
    }

    async fn store(&self, Remember { text, kind, subject, scope }: Remember) -> Result<String> {
        let kind = matches!(kind, MemoryKind::Fact).then_some("deja.fact");
        let decision = self.send(json!({"type": kind, "text": text, "subject": subject, "scope": scope, "source": SOURCE})).await?;
        let id = decision.memory.context("it was given no memory")?;
        let standing = self
            .client
            .request(Method::GET, &format!("/v1/memories/{id}"), None)
            .await?["standing"]
            .take();
        Ok(match decision.verdict {
            Some(Verdict::Repeat) => format!("That was known already, as {id}."),
            _ if standing == Standing::Draft.as_str() => format!(
                "Remembered as {id}. It is a draft until a person approves it, and replaces nothing that a person said till then."
            ),
            Some(Verdict::Update) => format!("Remembered as {id}, in place of what it changes."),
            _ => format!("Remembered as {id}."),
        })
    }

    async fn explain(&self, id: &str) -> Result<String> {
        let why: Why = serde_json::from_value(
            self.client.request(Method::GET, &with_query("/v1/why", [("id", id)]), None).await?,
        )?;
        let history: String =
            why.history.iter().map(|trace| format!("{}: {}\n", trace.time, trace.change)).collect();
        let Some(memory) = &why.memory else {
            return Ok(format!("{} is no longer held.\n{history}", why.id));
        };
        let title = if memory.title.is_empty() {
            String::new()
        } else {
            format!("Its title is {}.\n", quoted(&memory.title, 300))
        };
        let (count, first, strength, helped, misled) =
            (memory.count, memory.first, memory.strength, memory.helped, memory.misled);
        let replaced = memory
            .superseded_by
            .map(|id| format!("It is out of date: {id} replaced it.\n"))
            .unwrap_or_default();
        Ok(format!(
            "{PREFACE}{}{title}{replaced}Seen {count} times since {first}. Strength {strength:.2}; helped {helped} times, misled {misled}.\n{history}",
            Quote::from(memory).line(16 << 10)
        ))
    }
}

#[tool_router]
impl Tools {
    /// Store something worth knowing next time: a decision, a preference, how things are set up. Saying it again does no harm, and a changed value replaces the old one.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn remember(&self, Parameters(asked): Parameters<Remember>) -> CallToolResult {
        reply(self.store(asked).await)
    }

    /// Search the memory by words and by meaning, for facts, past events and what fixed them. The best comes first.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn recall(
        &self,
        Parameters(Recall { text, scope, limit }): Parameters<Recall>,
    ) -> CallToolResult {
        let found = self.post::<Decision>("/v1/recall", json!({"text": text, "scope": scope, "limit": limit.unwrap_or(5), "source": SOURCE})).await;
        reply(
            found.map(|found| {
                format!("{}For feedback, this search is {}.", recalled(&found), found.id)
            }),
        )
    }

    /// Get what to know before starting a task: the pinned notes, what bears on the task, and what has happened lately, within a token budget.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn context(
        &self,
        Parameters(Task { text, scope, max_tokens }): Parameters<Task>,
    ) -> CallToolResult {
        let asked = json!({"text": text.unwrap_or_default(), "scope": scope.unwrap_or_default(), "max_tokens": max_tokens});
        reply(self.post::<Context>("/v1/context", asked).await.map(|context| match context.query {
            _ if context.text.is_empty() => {
                "Nothing is remembered here yet, or nothing fits in max_tokens.".to_owned()
            }
            Some(id) => format!("{}For feedback, this search is {id}.", context.text),
            None => context.text,
        }))
    }

    /// Say which memories helped or misled with a problem, and what fixed it. What helped is kept longer and ranked higher.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = false))]
    async fn feedback(
        &self,
        Parameters(Feedback { about, helped, misled, note }): Parameters<Feedback>,
    ) -> CallToolResult {
        let receipt = self.post::<Receipt>("/v1/feedback", json!({"about": about, "helped": helped, "misled": misled, "note": note, "source": SOURCE})).await;
        reply(receipt.map(|Receipt { credited, unknown, note, .. }| {
            let note = note.map(|id| format!(" The note is in {id}.")).unwrap_or_default();
            let unknown = if unknown.is_empty() {
                String::new()
            } else {
                format!(" These ids name nothing: {}.", json!(unknown))
            };
            format!("Memories credited: {credited}.{note}{unknown}")
        }))
    }

    /// Report something that just happened, such as an error, and learn whether it has happened before and what helped then.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn observe(
        &self,
        Parameters(Observe { text, subject, scope }): Parameters<Observe>,
    ) -> CallToolResult {
        let decided = self.send(json!({"text": text, "subject": subject, "scope": scope, "limit": 5, "source": SOURCE})).await;
        reply(decided.map(|decision| {
            let verdict = match decision.verdict {
                Some(Verdict::Repeat) => format!(
                    "This has happened before: {} times with this one.",
                    decision.count.unwrap_or(1)
                ),
                Some(Verdict::Related) => "This is new, but like something remembered.".to_owned(),
                _ => "This is new.".to_owned(),
            };
            format!(
                "{verdict}\n{}For feedback, this event is {}.",
                recalled(&decision),
                decision.id
            )
        }))
    }

    /// Read a memory in full, with how often it was seen, whether it has helped, and what became of it.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn why(&self, Parameters(Named { id }): Parameters<Named>) -> CallToolResult {
        reply(self.explain(&id).await)
    }

    /// Ask that a wrong or harmful memory be forgotten. It stays until a person agrees. To correct a fact, `remember` the right one instead.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true, open_world_hint = false))]
    async fn propose_to_forget(
        &self,
        Parameters(Proposal { memory, reason }): Parameters<Proposal>,
    ) -> CallToolResult {
        let propose = async {
            let id: MemoryId = memory.parse()?;
            self.post::<()>(&format!("/v1/memories/{id}/proposal"), json!({"reason": reason}))
                .await?;
            Ok(format!("A person will be asked about {id}."))
        };
        reply(propose.await)
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("deja", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }
}
