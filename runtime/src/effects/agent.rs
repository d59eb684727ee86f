//! Agents written in Rust, in the program that embeds the runtime.

use std::collections::BTreeMap;
use std::sync::Arc;

use deja_model::{Answer, Name, Situation};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

/// Why an agent could not answer. It is asked again, up to `agents.NAME.attempts` times.
pub type AgentError = Box<dyn std::error::Error + Send + Sync>;

/// Decides what to do about an input. `examples/embedded.rs` has a whole one.
///
/// It is asked about one input of a scope at a time, and about several scopes at once. After a
/// crash it may be asked again about the same input.
pub trait Agent: Send + Sync + 'static {
    /// It must not block its thread; `tokio::task::spawn_blocking` is there for that.
    fn act(&self, situation: Situation) -> impl Future<Output = Result<Answer, AgentError>> + Send;
}

type Erased =
    Box<dyn Fn(Situation) -> BoxFuture<'static, Result<Answer, AgentError>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Agents(BTreeMap<Name, Erased>);

impl Agents {
    pub(crate) fn insert(&mut self, name: &str, agent: impl Agent) {
        let agent = Arc::new(agent);
        let ask = move |situation| {
            let agent = Arc::clone(&agent);
            async move { agent.act(situation).await }.boxed()
        };
        self.0.insert(name.into(), Box::new(ask));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Erased> {
        self.0.get(name)
    }
}
