//! `deja code`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use deja_code::{Caller, Request, Stage, read_text};
use deja_model::Name;

use super::run::stop_on_signal;
use super::screen::Screen;
use crate::Settings;
use crate::code::CodeService;

/// How much indexing is done between two lines of a log.
const LOG_EVERY: usize = 4096;

pub(super) async fn code(
    settings: Settings,
    checkout: &Path,
    agent: Option<Name>,
    mut request: Request,
    screen: Screen,
    is_json: bool,
) -> Result<ExitCode> {
    read_input(&mut request)?;
    let service = CodeService::open(&settings, checkout, Default::default()).await?;
    let signal = stop_on_signal()?;
    let stop = Arc::new(AtomicBool::new(false));
    let bar = screen.progress(Some(0));
    let progress = move |stage, done: usize, total: usize| {
        let doing = match stage {
            Stage::Files => "reading files",
            Stage::History => "reading history",
        };
        match (total, io::stderr().is_terminal()) {
            (0, _) => bar.finish_and_clear(),
            (_, true) => {
                bar.set_message(doing);
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            }
            (_, false) if done > 0 && done.is_multiple_of(LOG_EVERY) => {
                tracing::info!("{doing}: {done} of {total}")
            }
            _ => {}
        }
    };
    let caller = Caller {
        author: agent.and_then(|agent| settings.act.author(&agent)),
        waits_for_vectors: true,
        progress: Arc::new(progress),
        stop: Arc::clone(&stop),
    };
    tokio::spawn(async move {
        signal.cancelled().await;
        stop.store(true, Ordering::Relaxed);
    });
    let reply = service.ask(request, caller).await?;
    let text = match (is_json, io::stdout().is_terminal()) {
        (true, _) => format!("{}\n", reply.json),
        // A patch goes to a pipe as it is.
        (false, true) => {
            reply.text.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}")
        }
        (false, false) => reply.text,
    };
    screen.print(text.as_bytes())?;
    Ok(if reply.is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Puts standard input in the place of `-`, and a file's text in the place of its name.
fn read_input(request: &mut Request) -> Result<()> {
    let (text, may_be_file) = match request {
        Request::Find { text, .. }
        | Request::Note { text, .. }
        | Request::Check { claim: text } => (text, false),
        Request::Suggest { failure: text } | Request::Learn { failure: text, .. } => {
            let is_file = Path::new(text).is_file();
            (text, is_file)
        }
        Request::Report { report: Some(text), .. } => (text, true),
        _ => return Ok(()),
    };
    if text == "-" {
        *text = read_text(Ok(io::stdin())).context("standard input")?;
    } else if may_be_file {
        *text = read_text(File::open(&*text)).with_context(|| text.clone())?;
    }
    Ok(())
}
