//! `deja tail`: a running daemon's decisions, as they are made.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::Method;
use deja_model::{Input, Told};
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use super::args::Daemon;
use super::report::Report;
use crate::Settings;
use crate::client::{Away, Client, with_query};

pub(super) async fn tail(
    settings: &Settings,
    daemon: Daemon,
    shows_all: bool,
    is_json: bool,
) -> Result<ExitCode> {
    let client = Client::of_daemon(settings, daemon.url.as_deref())?.context(
        "no daemon is running on this data directory; start `deja run`, or name one with --url",
    )?;
    let (mut report, mut last) = (Report::new(false), String::new());
    loop {
        let path = with_query(
            "/v1/decisions",
            [("least", if shows_all { "suppress" } else { "surface" }), ("after", &last)],
        );
        let body = match client.open(Method::GET, &path, None).await {
            // It has been there, so it is restarting.
            Err(error) if error.is::<Away>() && !last.is_empty() => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            opened => opened?,
        };
        let mut lines =
            StreamReader::new(body.into_data_stream().map_err(std::io::Error::other).boxed())
                .lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match line.split_once(": ") {
                Some(("id", id)) => id.clone_into(&mut last),
                Some(("event", "gap")) => tracing::warn!("some decisions were missed here"),
                Some(("data", json)) => {
                    if let Ok(told) = serde_json::from_str::<Told>(json) {
                        let text = if is_json {
                            format!("{json}\n")
                        } else {
                            report.describe(&Input::event(told.headline), &told.decision)
                        };
                        std::io::stdout().write_all(text.as_bytes())?;
                    }
                }
                _ => {}
            }
        }
    }
}
