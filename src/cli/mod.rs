//! The `deja` command. It is not part of the library's interface.

mod args;
mod ask;
#[cfg(feature = "code")]
mod code;
mod code_stores;
mod comparison;
mod data;
mod doctor;
mod incidents;
mod ingest;
mod learn;
mod mcp;
mod report;
mod run;
mod screen;
mod suspects;
mod tail;
mod views;
mod wheel;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::{RuntimeError, Settings, SettingsError};
use args::{Cli, Command};
use deja_service::settings::tenant_or_default;
use screen::Screen;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    deja_embed::silence_onnx_runtime();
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
    let mut settings = cli.settings()?;
    wheel::use_its_runtime(&mut settings.embedder);
    let screen = Screen::new();
    let log_screen = screen.clone();
    crate::telemetry::start_logging(&settings.log, move || log_screen.clone());
    deja_embed::setup::choose_tls_provider();
    let tokio = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let status = tokio.block_on(dispatch(cli, settings, screen));
    tokio.shutdown_background();
    status
}

async fn dispatch(cli: Cli, settings: Settings, screen: Screen) -> Result<ExitCode> {
    let tenant = tenant_or_default(cli.tenant.as_deref().unwrap_or_default());
    let own = || settings.of_tenant(tenant);
    // A daemon at a URL knows its tenants, whether or not these settings do.
    let for_asking = || {
        own().unwrap_or_else(|_| Settings {
            tenant: tenant.into(),
            data_dir: settings.tenant_dir(tenant).unwrap_or_default(),
            ..settings.clone()
        })
    };
    let done = |text: String| writeln!(std::io::stderr(), "{text}").map(|()| ExitCode::SUCCESS);
    match cli.command {
        Command::Run { files, .. } => {
            own().map(|_| run::run(settings.clone(), tenant, files, screen, cli.json))?.await
        }
        Command::Tail { all, daemon } => tail::tail(&for_asking(), daemon, all, cli.json).await,
        Command::Mcp { agent, drafts, repo, all_tools, daemon } => {
            mcp::serve(for_asking(), daemon, &agent, drafts, repo, all_tools).await
        }
        #[cfg(feature = "code")]
        Command::Code { repo, agent, request } => {
            code::code(own()?, &repo, agent.map(Into::into), request, screen, cli.json).await
        }
        Command::Replay { files, baseline } => {
            run::replay(own()?, files, baseline, screen, cli.json, cli.data_dir.is_none()).await
        }
        Command::Learn(past) => learn::learn(&for_asking(), past, screen, cli.json).await,
        Command::Ask(question) => ask::ask(for_asking(), question, cli.json).await,
        Command::Data(command) => {
            Ok(done(data::execute(&settings, &for_asking(), command).await?)?)
        }
        Command::Doctor { repair: true, .. } => Ok(done(data::repair(&for_asking())?)?),
        Command::Doctor { daemon, .. } => doctor::doctor(for_asking(), daemon, cli.json).await,
        Command::Health { ready } => doctor::health(&settings, ready).await,
        Command::Setup { list } => doctor::setup(settings, list).await,
        Command::Completions { shell } => {
            // The generator panics if it cannot write, as it cannot to a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "deja", &mut script);
            Ok(std::io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
        }
        Command::Man { folder: None } => Ok(clap_mangen::Man::new(Cli::command())
            .render(&mut std::io::stdout())
            .map(|()| ExitCode::SUCCESS)?),
        Command::Man { folder: Some(folder) } => {
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Token { name, rights, agent } => {
            let (token, entry) = deja_service::access::new_token(
                &name,
                rights,
                cli.tenant.as_deref().unwrap_or_default(),
                agent,
            )?;
            std::io::stdout().write_all(entry.as_bytes())?;
            Ok(done(token)?)
        }
    }
}
