//! Feeds files to the runtime. Reading, deciding and printing each go on at the same time.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Instant;

use anyhow::{Context, Result};
use deja_brain::Ticket;
use deja_bus::Inlet;
use deja_bus::source::file::{FileSource, Piece};
use deja_model::Outcome;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::args::Files;
use super::comparison::Comparison;
use super::report::{Report, counted};
use super::screen::Screen;
use crate::{Service, Settings};
use deja_service::SourceInlet;

/// Pieces that may be with the brain at once: enough that it never waits for the reader.
const PIECES_IN_FLIGHT: usize = 2;

/// Every file, or the first reason why one cannot be read.
pub(super) fn open(files: &Files, settings: &Settings) -> Result<Vec<FileSource>> {
    let mut sources = Vec::new();
    for path in &files.paths {
        sources.extend(
            FileSource::open(path, files.trust.into(), &settings.formats())
                .with_context(|| format!("cannot read {}", path.display()))?,
        );
    }
    Ok(sources)
}

pub(super) struct Ingest {
    pub(super) service: Service,
    pub(super) files: Vec<FileSource>,
    pub(super) screen: Screen,
    pub(super) is_json: bool,
    pub(super) shown: Shown,
    pub(super) stop: CancellationToken,
}

/// Which decisions are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    /// As JSON all, and else those worth reading.
    Usual,
    /// Only those on what is new, at the end, the likeliest cause of a failure first.
    New,
    Nothing,
}

/// How reading went.
pub(super) struct Read {
    pub(super) is_whole: bool,
    /// How many inputs were no repeats.
    pub(super) new: u64,
}

/// A piece that the brain has, with what is needed to report on it.
struct Submitted {
    file: Arc<str>,
    ticket: Ticket,
    lines: Vec<u64>,
    refused: Vec<(u64, String)>,
    bytes_read: u64,
}

impl Ingest {
    /// Reads every file in order.
    pub(super) async fn run(self) -> Result<Read> {
        let tokio = Handle::current();
        let ingest = move || {
            let (sender, submitted) = sync_channel(PIECES_IN_FLIGHT);
            std::thread::scope(|scope| {
                let reader = scope.spawn(|| self.read(&tokio, sender));
                let read = self.report(&tokio, submitted).inspect_err(|_| self.stop.cancel())?;
                Ok(Read { is_whole: reader.join().unwrap_or(false) && read.is_whole, ..read })
            })
        };
        tokio::task::spawn_blocking(ingest).await?
    }

    fn read(&self, tokio: &Handle, sender: SyncSender<Submitted>) -> bool {
        let (inlet, progress, mut all_read) =
            (SourceInlet::unlimited(&self.service), Arc::<AtomicU64>::default(), true);
        for source in &self.files {
            let file: Arc<str> = source.name().into();
            let read_one = || -> Result<()> {
                let position = source
                    .stream()
                    .map(|stream| tokio.block_on(inlet.position(stream)))
                    .transpose()?
                    .flatten();
                for piece in source
                    .read(position, Arc::clone(&progress))?
                    .take_while(|_| !self.stop.is_cancelled())
                {
                    let Piece { delivery, lines, refused } = piece?;
                    if !lines.is_empty() || !refused.is_empty() {
                        let ticket = tokio.block_on(inlet.hand_over(delivery))?;
                        let bytes_read = progress.load(Ordering::Relaxed);
                        sender
                            .send(Submitted {
                                file: Arc::clone(&file),
                                ticket,
                                lines,
                                refused,
                                bytes_read,
                            })
                            .ok();
                    }
                }
                Ok(())
            };
            match read_one() {
                _ if self.stop.is_cancelled() || self.service.intake().is_closed() => return false,
                Ok(()) => {}
                Err(error) => {
                    tracing::error!("cannot read all of {file}: {error}");
                    all_read = false;
                }
            }
        }
        all_read
    }

    fn report(&self, tokio: &Handle, submitted: Receiver<Submitted>) -> Result<Read> {
        let (mut report, started) = (Report::new(self.is_json), Instant::now());
        let mut comparison = Comparison::default();
        let bar = self.screen.progress(self.files.iter().map(FileSource::size).sum());
        for Submitted { file, ticket, lines, mut refused, bytes_read } in submitted {
            let Ok(handled) = tokio.block_on(ticket.wait()) else {
                return Ok(Read { is_whole: false, new: report.tally.new });
            };
            report.tally.inputs += (lines.len() + refused.len()) as u64;
            let fresh = lines.len() - handled.batch.redelivered;
            metrics::counter!("deja_inputs_total", "via" => "file").increment(fresh as u64);
            for ((input, outcome), line) in
                handled.batch.inputs().iter().zip(handled.outcomes).zip(lines)
            {
                match outcome {
                    Outcome::Decided(decision) => match self.shown {
                        Shown::Usual => report.add(input, &decision)?,
                        Shown::New => comparison.add(&file, line, input, decision),
                        Shown::Nothing => {}
                    },
                    Outcome::Accepted(_) => {}
                    Outcome::Refused(reason) => refused.push((line, reason)),
                }
            }
            self.screen.print(&report.pending)?;
            report.pending.clear();
            refused.sort();
            for (line, reason) in &mut refused {
                self.service.masker().mask(reason);
                tracing::warn!("{file}:{line}: {}", deja_model::printable(reason));
            }
            report.tally.refused += refused.len() as u64;
            metrics::counter!("deja_refused_total", "via" => "file")
                .increment(refused.len() as u64);
            bar.set_position(bytes_read);
            bar.set_message(counted(report.tally.inputs, "input"));
        }
        bar.finish_and_clear();
        let summary = report.summary(started.elapsed().as_secs_f32());
        if self.shown != Shown::Usual {
            let ranking = tokio.block_on(comparison.rank(&self.service));
            let text = if self.is_json { ranking.json_lines()? } else { ranking.describe() };
            self.screen.print(text.as_bytes())?;
            report.tally.new = ranking.count();
        } else if !self.is_json {
            self.screen.print(format!("\n{summary}\n").as_bytes())?;
        } else if std::io::stderr().is_terminal() || report.tally.refused > 0 {
            tracing::info!("{summary}");
        }
        Ok(Read { is_whole: report.tally.refused == 0, new: report.tally.new })
    }
}
