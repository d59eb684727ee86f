//! An agent in Rust, in a program that embeds the runtime: `cargo run --release --example embedded`.

use deja::{Agent, AgentError, Answer, Attrs, Input, Runtime, Settings, Situation};

struct Janitor;

impl Agent for Janitor {
    async fn act(&self, situation: Situation) -> Result<Answer, AgentError> {
        let mut answer = Answer::default();
        match situation.result {
            None => {
                answer.goal = Some("Find out how full the disk is".to_owned());
                answer = answer.call("measure", Attrs::default());
            }
            Some(result) => answer.done = Some(result.output),
        }
        Ok(answer)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut settings = Settings::default();
    settings.set("actions.measure.command", "df,-h,/")?;
    let runtime = Runtime::builder(settings).throwaway().agent("janitor", Janitor).start()?;
    let deja = runtime.service();
    deja.observe(Input::event("Disk / is filling up").with_id("alert")).await?;

    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    for link in deja.why("alert".into()).await?.memory.into_iter().flat_map(|memory| memory.links) {
        println!("{:?}:\n{}\n", link.kind, deja.memory(link.memory).await?.text);
    }
    Ok(runtime.stop().await?)
}
