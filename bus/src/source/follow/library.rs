//! Keeps what is remembered of followed runbooks the same as their files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use deja_model::{Name, Outcome, Timestamp};

use crate::format::RUNBOOKS;
use crate::source::Port;
use crate::source::runbooks::Runbook;
use crate::{Closed, Delivery, Inlet};

/// Editors and version control remove a file for a moment when they write it.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Library {
    /// When each had last changed when it was read.
    read: HashMap<Name, Timestamp>,
    /// Since when each that is remembered has had no file.
    missing: HashMap<Name, Instant>,
}

impl Library {
    /// Starts from the runbooks that an earlier run took in under these patterns.
    pub(super) async fn new(patterns: &[String], inlet: &impl Inlet) -> Result<Self, Closed> {
        let mut remembered = inlet.subjects(RUNBOOKS).await?;
        remembered.retain(|name| {
            patterns.iter().any(|pattern| covers(pattern, Path::new(name.as_str())))
        });
        let missing = remembered.into_iter().map(|name| (name, Instant::now())).collect();
        Ok(Self { missing, ..Self::default() })
    }

    pub(super) async fn update(
        &mut self,
        found: Vec<Runbook>,
        patterns: &[String],
        port: &Port<impl Inlet>,
    ) -> Result<(), Closed> {
        let mut before = std::mem::take(&mut self.read);
        for runbook in found {
            let name = Name::from(runbook.name.as_str());
            self.missing.remove(&name);
            let was_read =
                before.remove(&name).or(self.read.get(&name).copied()) == Some(runbook.changed);
            self.read.insert(name, runbook.changed);
            if !was_read {
                take_in(&runbook, port).await?;
            }
        }
        self.missing.extend(before.into_keys().map(|name| (name, Instant::now())));

        let is_gone = |name: &Name, since: &mut Instant| {
            let path = Path::new(name.as_str());
            // A folder that is not there may only be unmounted.
            let is_looked_at =
                |pattern: &String| covers(pattern, path) && folder_of(pattern).is_dir();
            since.elapsed() > GRACE
                && matches!(path.try_exists(), Ok(false))
                && patterns.iter().any(is_looked_at)
        };
        for (name, _) in self.missing.extract_if(is_gone).collect::<Vec<_>>() {
            tracing::info!(
                runbook = deja_model::printable(&name),
                "a runbook's file is gone; forgetting it"
            );
            port.inlet.forget(RUNBOOKS, name).await?;
        }
        Ok(())
    }
}

async fn take_in(runbook: &Runbook, port: &Port<impl Inlet>) -> Result<(), Closed> {
    let outcomes = match tokio::task::block_in_place(|| runbook.read()) {
        Ok(fact) => port.deliver(Delivery { inputs: vec![fact], ..Delivery::default() }).await?,
        Err(reason) => vec![Outcome::Refused(reason)],
    };
    if let [Outcome::Refused(reason)] = &outcomes[..] {
        port.refuse(&runbook.path.to_string_lossy(), reason, 1);
    }
    Ok(())
}

/// Whether the pattern would find a runbook of this name.
fn covers(pattern: &str, runbook: &Path) -> bool {
    let pattern: PathBuf = Path::new(pattern).components().collect();
    let pattern = pattern.strip_prefix(".").unwrap_or(&pattern);
    let options =
        glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    (runbook.starts_with(pattern) && runbook.is_absolute() == pattern.is_absolute())
        || glob::Pattern::new(&pattern.to_string_lossy())
            .is_ok_and(|glob| glob.matches_path_with(runbook, options))
}

/// The folder that a pattern names, or looks in.
fn folder_of(pattern: &str) -> PathBuf {
    let is_folder = |part: &&std::ffi::OsStr| {
        !part.to_string_lossy().contains(['*', '?', '['])
            && !crate::source::runbooks::is_markdown(Path::new(part))
    };
    Path::new(".").join(Path::new(pattern).iter().take_while(is_folder).collect::<PathBuf>())
}
