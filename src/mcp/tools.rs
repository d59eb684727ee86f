//! The tools. Their descriptions are all that a model knows about deja.

use anyhow::{Context as _, Result, bail};
use axum::http::Method;
use deja_model::{
    Card, Decision, Excerpt, Kind, MemoryId, MemoryView, Page, Reason, Receipt, ScopeView,
    Standing, Verdict, Why,
};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arguments::{
    Changes, Feedback, HandOver, MemoryKind, Named, Observe, Proposal, Recall, Remember,
    Retraction, Scopes, Task,
};
use super::{Backend, CodeTools};
use crate::client::with_query;
use deja_service::context::{Context, PREFACE, QUOTE_BYTES, Quote, quoted};

const SOURCE: &str = "mcp";
const USUAL_RESULTS: u8 = 5;
const CHANGES_SHOWN: &str = "50";
const EXCERPT_BYTES: usize = 200;
const INSTRUCTIONS: &str = "deja is a long-term memory. Call `context` when you start a task, and `recall` or `observe` when \
    something goes wrong, since it may have happened before. `remember` what will still matter next time. Afterwards, say with \
    `feedback` what helped: that decides what is kept.";

pub(super) struct Tools {
    backend: Backend,
    router: ToolRouter<Self>,
    /// The tools that are listed. The others can still be called.
    listed: ToolRouter<Self>,
}

/// A failure is for the model to read and act on, so it is a result and not an error of the protocol.
pub(super) fn reply(text: Result<String>) -> CallToolResult {
    match text {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

fn recalled(decision: &Decision) -> String {
    let lines = decision.recalled.iter().map(|memory| Quote::from(memory).line(QUOTE_BYTES));
    match lines.collect::<String>() {
        lines if lines.is_empty() => "Nothing relevant is remembered.\n".to_owned(),
        lines => format!("{PREFACE}{lines}{}", judgement(decision)),
    }
}

fn judgement(decision: &Decision) -> String {
    match &decision.fix {
        Some(Some(fix)) => format!(
            "What helped with this same problem: {}, from {}, recorded on {}.\n",
            quoted(&fix.text, QUOTE_BYTES),
            fix.memory,
            quoted(&fix.recorded_on, EXCERPT_BYTES)
        ),
        Some(None) => {
            "Those fixes were for similar events. None is known to fit this one.\n".to_owned()
        }
        None => String::new(),
    }
}

/// A line for each fact that a later one replaced, or may have changed.
fn changed(replaced: &[Excerpt], outdates: &[Excerpt]) -> String {
    let sides = [("It replaced", replaced), ("It may change", outdates)];
    let facts = sides.into_iter().flat_map(|(verb, facts)| facts.iter().map(move |it| (verb, it)));
    let line = |(verb, fact): (&str, &Excerpt)| {
        format!("  {verb} {}: {}\n", fact.memory, quoted(&fact.text, EXCERPT_BYTES))
    };
    facts.map(line).collect()
}

impl Tools {
    pub(super) fn new(backend: Backend, code: Option<&CodeTools>) -> Self {
        let mut router = Self::tool_router();
        code.into_iter().flat_map(CodeTools::routes).for_each(|route| router.add_route(route));
        let mut listed = router.clone();
        listed.map.retain(|_, route| code.is_none_or(|code| code.lists(&route.attr)));
        Self { backend, router, listed }
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(serde_json::from_value(self.backend.request(Method::GET, path, None).await?)?)
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        Ok(serde_json::from_value(self.backend.request(Method::POST, path, Some(body)).await?)?)
    }

    async fn send(&self, mut input: Value) -> Result<Decision> {
        (input["id"], input["source"]) = (self.backend.delivery_id().into(), SOURCE.into());
        let mut answer: Value = self.post("/v1/events", input).await?;
        Ok(serde_json::from_value(answer["decisions"][0].take())?)
    }

    async fn store(&self, asked: Remember) -> Result<String> {
        let Remember { text, kind, subject, scope, key, replaces, always } = asked;
        let mut input = json!({"text": text, "subject": subject, "scope": scope});
        if matches!(kind, MemoryKind::Fact) {
            (input["type"], input["key"]) = ("deja.fact".into(), key.into());
            (input["replaces"], input["always"]) = (replaces.into(), always.into());
        } else if key.is_some() || !replaces.is_empty() || always {
            bail!("only a fact takes key, replaces or always");
        }
        let decision = self.send(input).await?;
        let id = decision.memory.context("it was given no memory")?;
        if decision.verdict == Some(Verdict::Repeat) && decision.reason != Some(Reason::Redelivery)
        {
            return Ok(format!("That was known already, as {id}."));
        }
        let memory: MemoryView = self.get(&format!("/v1/memories/{id}")).await?;
        let mut text =
            format!("Remembered as {id}.\n") + &changed(&memory.replaced, &memory.outdates);
        if memory.standing == Standing::Draft {
            text += "It is marked as a draft until a person approves it, and till then replaces nothing that a person said.\n";
        }
        if !memory.outdates.is_empty() && memory.concerns.is_none() {
            text += "What it may change stays in recall. If that is no longer true, `remember` this again with `replaces`.";
        }
        Ok(text.trim_end().to_owned())
    }

    async fn search(&self, asked: Recall) -> Result<String> {
        let Recall { text, scope, scopes, limit, since, until, as_of } = asked;
        let is_plain = since.is_none() && until.is_none() && as_of.is_none();
        let query = json!({
            "text": text, "scope": scope, "scopes": scopes, "limit": limit.unwrap_or(USUAL_RESULTS),
            "filter": {"since": since, "until": until}, "as_of": as_of, "source": SOURCE,
        });
        let found: Decision = self.post("/v1/recall", query).await?;
        let mut answer = recalled(&found);
        // "What do you know about me?" resembles no fact, and is asking for all of them.
        if found.recalled.is_empty() && is_plain {
            let mut searched: Vec<String> = scope.into_iter().chain(scopes).collect();
            searched.extend(searched.is_empty().then(String::new));
            let mut profiles = String::new();
            for scope in searched {
                profiles +=
                    &self.post::<Context>("/v1/context", json!({"scope": scope})).await?.text;
            }
            if !profiles.is_empty() {
                answer = format!(
                    "Nothing matches these words. This is what is known in general.\n{profiles}"
                );
            }
        } else if found.recalled.iter().any(|memory| memory.kind == Kind::Fact) {
            answer += "These are only the best matches. `context` with no task lists all that is known.\n";
        }
        Ok(format!("{answer}For feedback, this search is {}.", found.id))
    }

    async fn list_changes(&self, Changes { since, until, scope }: Changes) -> Result<String> {
        let scope = scope.unwrap_or_default();
        let given = [("since", since.as_deref()), ("until", until.as_deref())];
        let times = given.into_iter().filter_map(|(name, time)| Some((name, time?)));
        let fixed =
            [("scope", &*scope), ("kind", "fact"), ("order", "latest"), ("limit", CHANGES_SHOWN)];
        let page: Page = self.get(&with_query("/v1/memories", times.chain(fixed))).await?;
        let entry = |card: &Card| {
            Quote::from(card).line(QUOTE_BYTES) + &changed(&card.replaced, &card.outdates)
        };
        let shown = page.memories.iter().filter(|card| card.standing != Standing::Archived);
        let more =
            if page.next.is_some() { "There are earlier ones; ask with `until`." } else { "" };
        Ok(match shown.map(entry).collect::<String>() {
            entries if entries.is_empty() => "No fact was stored in that time.".to_owned(),
            entries => format!("{PREFACE}{entries}{more}"),
        })
    }

    async fn explain(&self, id: &str) -> Result<String> {
        let why: Why = self.get(&with_query("/v1/why", [("id", id)])).await?;
        let history: String =
            why.history.iter().map(|trace| format!("{}: {}\n", trace.time, trace.change)).collect();
        let Some(memory) = &why.memory else {
            return Ok(format!("{} is no longer held.\n{history}", why.id));
        };
        let MemoryView { count, first, strength, helped, misled, .. } = memory;
        Ok(format!(
            "{PREFACE}{}{}Seen {count} times since {first}. Strength {strength:.2}; helped {helped} times, misled {misled}.\n{history}",
            Quote::from(memory).line(16 << 10),
            changed(&memory.replaced, &memory.outdates),
        ))
    }
}

#[tool_router]
impl Tools {
    /// Store something worth knowing next time: a decision, a preference, how things are set up. Saying it again does no harm. To replace an old value, give the same `key` or name it in `replaces`; otherwise both stay, and the later comes first.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn remember(&self, Parameters(asked): Parameters<Remember>) -> CallToolResult {
        reply(self.store(asked).await)
    }

    /// Search the memory by words and by meaning, for facts, past events and what fixed them. The best comes first. For all that is known about someone, use `context` instead.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn recall(&self, Parameters(asked): Parameters<Recall>) -> CallToolResult {
        reply(self.search(asked).await)
    }

    /// List the facts that were stored lately, the latest first, each with what it replaced or may have changed.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn changes(&self, Parameters(asked): Parameters<Changes>) -> CallToolResult {
        reply(self.list_changes(asked).await)
    }

    /// The hand-over for a period: which incidents are open, new, back or without a fix, and what has gone silent.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn brief(
        &self,
        Parameters(HandOver { since, scope }): Parameters<HandOver>,
    ) -> CallToolResult {
        let given = [("since", since.as_deref()), ("scope", scope.as_deref())];
        let path =
            with_query("/v1/brief", given.into_iter().filter_map(|(key, it)| Some((key, it?))));
        let text = |brief| format!("{PREFACE}{}", deja_service::brief::lines(&brief).join("\n"));
        reply(self.get(&path).await.map(text))
    }

    /// List the scopes, such as users and projects, that hold memories.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn scopes(&self, Parameters(Scopes { after }): Parameters<Scopes>) -> CallToolResult {
        let path = with_query("/v1/scopes", after.as_deref().map(|after| ("after", after)));
        let line = |ScopeView { scope, memories, .. }| {
            format!("- {}: {memories}\n", quoted(&scope, deja_model::limits::NAME_BYTES))
        };
        reply(self.get::<Vec<_>>(&path).await.map(|scopes| {
            let lines: String = scopes.into_iter().map(line).collect();
            format!(
                "The scopes, and how many memories each holds. \"\" is the shared one.\n{lines}"
            )
        }))
    }

    /// Get what to know before starting a task: the standing rules, what bears on the task, the other known facts, and what has happened lately, within a token budget. With no task, it is the profile: what is known about a user or a project.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn context(
        &self,
        Parameters(Task { text, scope, max_tokens }): Parameters<Task>,
    ) -> CallToolResult {
        let asked = json!({"text": text.unwrap_or_default(), "scope": scope.unwrap_or_default(), "max_tokens": max_tokens});
        reply(self.post::<Context>("/v1/context", asked).await.map(|context| match context.query {
            _ if context.rules_left_out > 0 => format!(
                "{}Standing rules that did not fit: {}. Ask again with more max_tokens.",
                context.text, context.rules_left_out
            ),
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
        Parameters(Feedback { about, helped, misled, withdrawn, note }): Parameters<Feedback>,
    ) -> CallToolResult {
        let receipt = self.post::<Receipt>("/v1/feedback", json!({"about": about, "helped": helped, "misled": misled, "withdrawn": withdrawn, "note": note, "source": SOURCE})).await;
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
        let decided = self
            .send(json!({"text": text, "subject": subject, "scope": scope, "limit": USUAL_RESULTS}))
            .await;
        reply(decided.map(|decision| {
            let verdict = match decision.verdict {
                Some(Verdict::Repeat) => format!(
                    "This has happened before: {} times with this one.",
                    decision.count.unwrap_or(1)
                ),
                Some(Verdict::Related) => "This is new, but like something remembered.".to_owned(),
                _ => "This is new.".to_owned(),
            };
            let unlike =
                |evidence| format!(" What sets it apart: {}.", quoted(evidence, QUOTE_BYTES));
            let evidence = decision.evidence.as_deref().map(unlike).unwrap_or_default();
            format!(
                "{verdict}{evidence}\n{}For feedback, this event is {}.",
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

    /// Delete a memory that you wrote yourself. What it replaced is current again.
    #[tool(annotations(idempotent_hint = true, open_world_hint = false))]
    async fn retract(
        &self,
        Parameters(Retraction { memory }): Parameters<Retraction>,
    ) -> CallToolResult {
        let retract = async {
            let id: MemoryId = memory.parse()?;
            self.backend
                .request(Method::POST, &format!("/v1/memories/{id}/retraction"), None)
                .await?;
            Ok(format!("{id} is deleted."))
        };
        reply(retract.await)
    }

    /// Ask that a wrong or harmful memory be forgotten. It stays, marked, until a person agrees. To correct a fact, `remember` the right one instead; to take back your own, `retract` it.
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

#[tool_handler(router = self.listed)]
impl ServerHandler for Tools {
    async fn call_tool(
        &self,
        request: rmcp::model::CallToolRequestParams,
        context: rmcp::service::RequestContext<rmcp::RoleServer>,
    ) -> Result<rmcp::model::CallToolResponse, rmcp::ErrorData> {
        self.router
            .call(rmcp::handler::server::tool::ToolCallContext::new(self, request, context))
            .await
    }

    fn get_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.router.get(name).cloned()
    }

    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("deja", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }
}
