//! Runs a command that the settings name, with its arguments as a list and no shell.

use std::process::Stdio;
use std::time::Duration;

use deja_brain::Failure;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

const KEPT_BYTES: usize = 4096;
/// How long its output is waited for after it has ended. A service that it started may hold the
/// pipes open for good.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// Kills a command and all that it started, unless it has ended by itself.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        _ = self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

/// Whether it succeeded, and the start of what it printed. Dropping the future kills it.
pub(super) async fn run(
    words: &[String],
    key: &str,
    stdin: &[u8],
) -> Result<(bool, String), Failure> {
    let failed = |error| Failure::Final(format!("cannot run {}: {error}", words[0]));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("IDEMPOTENCY_KEY", key).process_group(0);
    crate::settings::KEY_VARIABLES.iter().for_each(|variable| _ = command.env_remove(variable));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(failed)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));

    let ((sender, mut printed), body) = (unbounded_channel(), stdin.to_vec());
    // Most commands never read their input.
    child.stdin.take().map(|mut pipe| tokio::spawn(async move { pipe.write_all(&body).await }));
    child.stdout.take().map(|pipe| tokio::spawn(forward_start(pipe, sender.clone())));
    child.stderr.take().map(|pipe| tokio::spawn(forward_start(pipe, sender)));
    let status = child.wait().await.map_err(failed)?;
    group.0 = None;

    let mut output = Vec::new();
    let deadline = tokio::time::Instant::now() + LAST_WORDS;
    while let Ok(Some(piece)) = tokio::time::timeout_at(deadline, printed.recv()).await {
        output.extend(piece);
    }
    let output = String::from_utf8_lossy(&output).into_owned();
    Ok((
        status.success(),
        if status.success() || !output.trim().is_empty() { output } else { status.to_string() },
    ))
}

/// Reads to the end, so that nothing that writes to the pipe ever blocks or dies of it.
async fn forward_start(mut pipe: impl AsyncRead + Unpin, start: UnboundedSender<Vec<u8>>) {
    let (mut buffer, mut room) = ([0; KEPT_BYTES], KEPT_BYTES);
    while let Ok(len @ 1..) = pipe.read(&mut buffer).await {
        if room > 0 {
            drop(start.send(buffer[..len.min(room)].to_vec()));
            room = room.saturating_sub(len);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_time_out_kills_what_a_command_started_and_success_leaves_it_running() {
        let folder = tempfile::tempdir().unwrap();
        let script = |text: &str| {
            ["sh".to_owned(), "-c".to_owned(), format!("cd {}; {text}", folder.path().display())]
        };
        let late = script("(sleep 1; touch late); true");
        assert!(
            tokio::time::timeout(Duration::from_millis(200), run(&late, "", b"")).await.is_err()
        );
        let started = run(&script("echo started; (sleep 1.5; echo log; touch alive) &"), "", b"")
            .await
            .unwrap();
        assert_eq!(started, (true, "started\n".to_owned()));
        for _ in 0..600 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if folder.path().join("alive").exists() {
                break;
            }
        }
        assert_eq!(["alive", "late"].map(|name| folder.path().join(name).exists()), [true, false]);
    }
}
