//! The terminal, shared by the progress bar, the logs and the report.

use std::io::{self, Write};

pub(super) use deja_service::brief::minute;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

#[derive(Clone)]
pub(super) struct Screen(MultiProgress);

impl Screen {
    pub(super) fn new() -> Self {
        Self(MultiProgress::new())
    }

    /// A bar over `bytes`, or a spinner if their number is not known. It shows only on a terminal.
    pub(super) fn progress(&self, bytes: Option<u64>) -> ProgressBar {
        let template =
            if bytes.is_some() { "{wide_bar:.dim} {percent}%  {msg}" } else { "{spinner} {msg}" };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        self.0.add(ProgressBar::new(bytes.unwrap_or(0)).with_style(style))
    }

    /// Writes to standard output without tearing the bar.
    pub(super) fn print(&self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut out = io::stdout().lock();
        self.0.suspend(|| out.write_all(bytes).and_then(|()| out.flush()))
    }
}

/// Logs go to standard error.
impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Someone else's text, made safe and cut to the terminal's width less `margin` columns.
pub(super) fn fitted(text: &str, margin: usize) -> String {
    let columns =
        console::Term::stdout().size_checked().map_or(160, |(_, columns)| usize::from(columns));
    console::truncate_str(&deja_model::printable(text), columns.saturating_sub(margin).max(20), "…")
        .into_owned()
}
