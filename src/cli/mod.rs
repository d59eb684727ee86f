//! The `deja` command. It is not part of the library's interface.

mod args;
mod ask;
mod client;
mod doctor;
mod ingest;
mod report;
mod run;
mod screen;
mod views;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::{RuntimeError, SettingsError};
use args::{Cli, Command};
use screen::Screen;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let error = match execute(Cli::parse()) {
        Ok(status) => return status,
        Err(error) => error,
    };
    // Whoever closed the pipe has read enough.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    format!("deja: {error:#}")
        .lines()
        .for_each(|line| eprintln!("{}", deja_model::printable(line)));
    let is_usage = error.is::<SettingsError>()
        || matches!(error.downcast_ref(), Some(RuntimeError::Settings(_)));
    ExitCode::from(if is_usage { 2 } else { 1 })
}

fn execute(cli: Cli) -> Result<ExitCode> {
    let (settings, screen) = (cli.settings()?, Screen::new());
    let log_screen = screen.clone();
    crate::telemetry::start_logging(&settings.log, move || log_screen.clone());
    let tokio = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let status = tokio.block_on(async {
        match cli.command {
            Command::Run { files, .. } => run::run(settings, files, screen, cli.json).await,
            Command::Replay { files } => {
                run::replay(settings, files, screen, cli.json, cli.data_dir.is_none()).await
            }
            Command::Ask(question) => ask::ask(settings, question, cli.json).await,
            Command::Doctor { daemon } => doctor::doctor(settings, daemon, cli.json).await,
            Command::Setup { list } => doctor::setup(settings, list).await,
        }
    });
    tokio.shutdown_background();
    status
}
