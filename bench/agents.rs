//! Measures the runtime's own cost for each step of an agent, and the RAM that scopes take.
//!
//! The data directory should be in RAM, so that syncs cost nothing; the steps repeat, so nothing is
//! embedded. `TMPDIR=/dev/shm cargo run --release --example bench-agents`; with a number, it fills
//! each of 10,000 scopes with that many events instead.

use std::time::Instant;

use deja::{Agent, AgentError, Answer, Input, Runtime, Settings, Situation, Timer};
use deja_model::filled;
use tokio::sync::mpsc;

const GOALS: u32 = 20;
const STEPS: u32 = 200;
const SCOPES: usize = 10_000;
const SLOTS: usize = 32;

/// Wakes itself until its steps are used up. It reports when its second and its last step begin.
struct Stepper(mpsc::UnboundedSender<Instant>);

impl Agent for Stepper {
    async fn act(&self, situation: Situation) -> Result<Answer, AgentError> {
        let mut answer = Answer::default();
        let left = situation.goal.map_or(STEPS, |goal| goal.steps_left as u32);
        if left == STEPS - 1 || left == 0 {
            self.0.send(Instant::now())?;
        }
        answer.goal = Some("Take steps".to_owned());
        answer.timer =
            (left > 0).then(|| filled!(Timer { text: "step".to_owned(), ..Timer::default() }));
        answer.done = (left == 0).then(String::new);
        Ok(answer)
    }
}

fn resident_megabytes() -> Result<f64, AgentError> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
}

fn event(scope: usize, text: String) -> Input {
    let mut input = Input::event(text);
    input.scope = scope.to_string().into();
    input
}

async fn step_cost() -> Result<(), AgentError> {
    let (mut settings, (marks, mut marked)) = (Settings::default(), mpsc::unbounded_channel());
    settings.set("act.max_steps", &STEPS.to_string())?;
    let runtime =
        Runtime::builder(settings).throwaway().agent("stepper", Stepper(marks)).start()?;
    let mut costs = Vec::new();
    for scope in 0..GOALS as usize {
        runtime.service().observe(event(scope, "Something broke".to_owned())).await?;
        let (first, last) =
            marked.recv().await.zip(marked.recv().await).ok_or("the agent ended")?;
        costs.push((last - first) / (STEPS - 1));
    }
    costs.sort();
    println!(
        "one step: median {:.2?}, from {:.2?} to {:.2?}",
        costs[costs.len() / 2],
        costs[0],
        costs[costs.len() - 1]
    );
    Ok(runtime.stop().await?)
}

/// The growth in RAM for `each` memories in every scope.
async fn scope_cost(each: usize) -> Result<(), AgentError> {
    let runtime = Runtime::builder(Settings::default()).throwaway().start()?;
    let text = |slot: usize| {
        format!(
            "service {} is {}",
            ["a", "b", "c", "d"][slot % 4],
            "slow busy late noisy hot cold odd loud".split(' ').nth(slot / 4).unwrap_or_default()
        )
    };
    runtime
        .service()
        .observe_all((0..each).map(|slot| event(SCOPES, text(slot))).collect())
        .await?;
    let before = resident_megabytes()?;
    for scope in 0..SCOPES {
        runtime
            .service()
            .observe_all((0..each).map(|slot| event(scope, text(slot))).collect())
            .await?;
    }
    let (grown, status) = (resident_megabytes()? - before, runtime.service().status().await?);
    println!(
        "{SCOPES} scopes of {each} events: +{grown:.0} MB, for {} memories and {} slots",
        status.memory.items, status.working_memory
    );
    Ok(runtime.stop().await?)
}

#[tokio::main]
async fn main() -> Result<(), AgentError> {
    // One measurement a process, so that none inherits another's freed memory.
    match std::env::args().nth(1).map(|each| each.parse::<usize>()).transpose()? {
        Some(each) => scope_cost(each.min(SLOTS)).await,
        None => step_cost().await,
    }
}
