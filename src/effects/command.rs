//! Runs a command that the settings name, with its arguments as a list and no shell.

use std::process::Stdio;

use deja_brain::Failure;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const KEPT_BYTES: u64 = 4096;

/// Whether it succeeded, and the start of what it printed. Dropping the future kills it.
pub(super) async fn run(
    words: &[String],
    key: &str,
    stdin: &[u8],
) -> Result<(bool, String), Failure> {
    let failed = |error| Failure::Final(format!("cannot run {}: {error}", words[0]));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("IDEMPOTENCY_KEY", key).kill_on_drop(true);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(failed)?;
    let (pipe, mut stdout, mut stderr) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let feed = async move {
        // Most commands never read it.
        if let Some(mut pipe) = pipe {
            drop(pipe.write_all(stdin).await);
        }
    };
    let status = {
        let talk = async {
            tokio::join!(feed, keep_start(&mut stdout, &mut out), keep_start(&mut stderr, &mut err))
        };
        let mut talk = std::pin::pin!(talk);
        tokio::select! {
            _ = &mut talk => child.wait().await,
            // A service that it started may hold its pipes open for good.
            status = child.wait() => {
                drop(tokio::time::timeout(std::time::Duration::from_millis(100), talk).await);
                status
            }
        }
    };
    let (status, output) =
        (status.map_err(failed)?, String::from_utf8_lossy(&[out, err].concat()).into_owned());
    Ok((
        status.success(),
        if status.success() || !output.trim().is_empty() { output } else { status.to_string() },
    ))
}

/// Reads to the end, so that the command never blocks on a full pipe.
async fn keep_start(pipe: &mut Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    if let Some(pipe) = pipe {
        drop(pipe.take(KEPT_BYTES).read_to_end(kept).await);
        drop(tokio::io::copy(pipe, &mut tokio::io::sink()).await);
    }
}
