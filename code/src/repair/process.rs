//! Runs a command within limits on its time and its output.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// Of the start of each stream, and again of its end.
const KEPT_BYTES: usize = 512 << 10;
const READ_BYTES: usize = 64 << 10;
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const POLL: Duration = Duration::from_millis(5);
/// How long output is waited for that something outside the process group still holds open.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Exited(i32),
    /// By a signal, or for a limit.
    Killed(&'static str),
    Interrupted,
}

pub(super) struct Ran {
    pub(super) ending: Ending,
    pub(super) stdout: String,
    pub(super) stderr: String,
    pub(super) time: Duration,
}

impl Ran {
    pub(super) fn output(&self) -> String {
        let killed = if let Ending::Killed(why) = self.ending {
            format!("\nerror: it was killed {why}")
        } else {
            String::new()
        };
        format!("{}{}{killed}", self.stdout, self.stderr)
    }
}

fn collect(
    pipe: Option<impl Read + Send + 'static>,
    printed: &Arc<AtomicU64>,
) -> Receiver<Vec<u8>> {
    let (sender, receiver) = channel();
    let printed = Arc::clone(printed);
    std::thread::spawn(move || {
        let mut pipe = pipe?;
        let mut kept = Vec::new();
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            printed.fetch_add(length as u64, Ordering::Relaxed);
            kept.extend(&buffer[..length]);
            if kept.len() > 3 * KEPT_BYTES {
                kept.drain(KEPT_BYTES..kept.len() - KEPT_BYTES);
            }
        }
        sender.send(kept).ok()
    });
    receiver
}

/// Nothing that it started in its process group outlives it.
pub(super) fn run(
    mut command: Command,
    input: Vec<u8>,
    limit: Duration,
    stop: &AtomicBool,
) -> io::Result<Ran> {
    let started = Instant::now();
    let printed = Arc::default();
    let mut child = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let streams = [collect(child.stdout.take(), &printed), collect(child.stderr.take(), &printed)];
    child.stdin.take().map(|mut pipe| std::thread::spawn(move || pipe.write_all(&input)));
    let ending = loop {
        match child.try_wait()? {
            _ if stop.load(Ordering::Relaxed) => break Ending::Interrupted,
            Some(status) => {
                break status.code().map_or(Ending::Killed("by a signal"), Ending::Exited);
            }
            None if started.elapsed() > limit => break Ending::Killed("at its time limit"),
            None if printed.load(Ordering::Relaxed) > MAX_OUTPUT_BYTES => {
                break Ending::Killed("for printing over 64 MiB");
            }
            None => std::thread::sleep(POLL),
        }
    };
    _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait()?;
    let [stdout, stderr] = streams.map(|stream| {
        String::from_utf8_lossy(&stream.recv_timeout(LAST_WORDS).unwrap_or_default()).into_owned()
    });
    Ok(Ran { ending, stdout, stderr, time: started.elapsed() })
}
