//! The commands that copy, make, mend and empty a whole store.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use axum::http::Method;
use deja_model::Timestamp;
use deja_store::{Directory, Disk, is_store_file};
use futures_util::StreamExt;
use serde_json::json;

use super::args::DataCommand;
use super::code_stores::{self, Form, Repositories};
use super::report::counted;
use crate::Settings;
use crate::client::Client;

/// Carries out the command, and returns what to tell whoever gave it.
///
/// `settings` are those of one tenant among `all`.
pub(super) async fn execute(
    all: &Settings,
    settings: &Settings,
    command: DataCommand,
) -> Result<String> {
    let made = async || match all.cluster.is_on() {
        true => share_out(all, settings).await,
        false => Ok(format!("The store in {} is ready.", settings.data_dir()?.display())),
    };
    match command {
        DataCommand::Backup { file, daemon } => {
            with_stores(settings, daemon.url, async |stores| stores.save(Form::Backup, &file).await)
                .await
        }
        DataCommand::Export { file, daemon } => {
            with_stores(settings, daemon.url, async |stores| stores.save(Form::Export, &file).await)
                .await
        }
        DataCommand::Reset { dry_run, snapshot, daemon } => {
            with_stores(settings, daemon.url, async |stores| reset(stores, dry_run, snapshot).await)
                .await
        }
        DataCommand::Restore { file } => {
            code_stores::restore(settings, Form::Backup, &file.to_string_lossy(), open(&file)?)?;
            made().await
        }
        DataCommand::Import { file } => {
            if !is_export(&file) && super::learn::takes(&file, settings) {
                bail!(
                    "{0} is not from `deja export`; for tickets, postmortems and runbooks, run `deja learn {0}`",
                    file.display()
                );
            }
            code_stores::restore(settings, Form::Export, &file.to_string_lossy(), open(&file)?)?;
            made().await
        }
    }
}

/// Moves the store that has just been made into the partitions of a cluster.
async fn share_out(all: &Settings, settings: &Settings) -> Result<String> {
    let restored = deja_cluster::restore(all, settings).await;
    code_stores::remove_store(&*lock(settings)?)?;
    restored.map_err(anyhow::Error::from_boxed)?;
    let partitions = counted(all.cluster.partitions, "partition");
    Ok(format!("The cluster's {partitions} can be served now. Start its workers."))
}

/// Whether a file starts as an export does. A pipe is not looked at, since that would empty it.
fn is_export(path: &Path) -> bool {
    let starts_so = |mut file: Box<dyn BufRead>| {
        file.fill_buf().is_ok_and(|start| {
            code_stores::has_journals(start)
                || String::from_utf8_lossy(start).contains("\"deja_export\"")
        })
    };
    path.is_file() && open(path).is_ok_and(starts_so)
}

fn lock(settings: &Settings) -> Result<Arc<dyn Disk>> {
    Ok(Arc::new(Directory::lock(&settings.data_dir()?)?))
}

/// All that a tenant has.
struct Stores<'a> {
    settings: &'a Settings,
    /// None if there are only repositories.
    client: Option<Client>,
    repositories: Repositories,
}

async fn with_stores(
    settings: &Settings,
    url: Option<String>,
    work: impl AsyncFnOnce(&Stores<'_>) -> Result<String>,
) -> Result<String> {
    let repositories = Repositories::all(settings, url.as_deref())?;
    let client = match repositories.are_alone(settings)? {
        true => None,
        false => Some(Client::connect(settings, url.as_deref()).await?),
    };
    let stores = Stores { settings, client, repositories };
    let done = work(&stores).await;
    if let Some(client) = stores.client {
        client.close().await?;
    }
    done
}

/// A file or standard input, gzipped or not.
pub(super) fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    let mut reader: Box<dyn BufRead> = match path == Path::new("-") {
        true => Box::new(std::io::stdin().lock()),
        false => Box::new(BufReader::new(
            File::open(path).with_context(|| format!("cannot read {}", path.display()))?,
        )),
    };
    let is_gzipped = deja_bus::format::is_gzip(
        reader.fill_buf().with_context(|| format!("cannot read {}", path.display()))?,
    );
    Ok(if is_gzipped {
        Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(reader)))
    } else {
        reader
    })
}

impl Stores<'_> {
    async fn copy(&self, form: Form, out: &mut impl Write) -> Result<()> {
        let route = match form {
            Form::Backup => "/v1/backup",
            Form::Export => "/v1/export",
        };
        self.repositories.write(self.settings, form, self.client.is_some(), &mut *out)?;
        if let Some(client) = &self.client {
            let mut pieces = client.open(Method::GET, route, None).await?.into_data_stream();
            while let Some(piece) = pieces.next().await {
                out.write_all(&piece.context("the copy was cut short")?)?;
            }
        }
        Ok(out.flush()?)
    }

    /// The file appears only once it is whole and on disk.
    async fn save(&self, form: Form, path: &Path) -> Result<String> {
        if path == Path::new("-") {
            self.copy(form, &mut BufWriter::new(std::io::stdout())).await?;
            return Ok(format!("Wrote the copy{}.", self.with_repositories()));
        }
        let folder = std::path::absolute(path)?.with_file_name("");
        let unwritable = || format!("cannot write {}", path.display());
        let draft = tempfile::NamedTempFile::new_in(&folder).with_context(unwritable)?;
        self.copy(form, &mut BufWriter::new(draft.as_file())).await?;
        draft.as_file().sync_all()?;
        let bytes = deja_model::Bytes(draft.as_file().metadata()?.len());
        draft.persist(path).with_context(unwritable)?;
        File::open(folder)?.sync_all()?;
        Ok(format!("Wrote {bytes} to {}{}.", path.display(), self.with_repositories()))
    }

    fn with_repositories(&self) -> String {
        match self.repositories.count() {
            0 => String::new(),
            count => format!(", with {}", counted(count, "repository")),
        }
    }

    /// Returns how many memories there were.
    async fn forget(&self, is_dry: bool) -> Result<u64> {
        let mut memories = 0;
        if let Some(client) = &self.client {
            let body = json!({"everything": true, "dry_run": is_dry});
            let answer = client.request(Method::POST, "/v1/forget", Some(body)).await?;
            memories = answer["memories"].as_u64().unwrap_or(0);
        }
        if !is_dry {
            self.repositories.forget()?;
        }
        Ok(memories)
    }
}

/// `2026-03-01T100000`, for the name of a file.
fn stamp() -> String {
    Timestamp::from(SystemTime::now()).to_string().replace(':', "").chars().take(17).collect()
}

async fn reset(stores: &Stores<'_>, is_dry: bool, snapshot: Option<PathBuf>) -> Result<String> {
    let snapshot = snapshot.unwrap_or_else(|| format!("deja-{}.backup", stamp()).into());
    let forget = async || anyhow::Ok(counted(stores.forget(is_dry).await?, "memory"));
    let repositories = stores.with_repositories();
    if is_dry {
        return Ok(format!(
            "This would save a snapshot to {}, and then forget {} and all that was learned{repositories}.",
            snapshot.display(),
            forget().await?
        ));
    }
    let saved = stores
        .save(Form::Backup, &snapshot)
        .await
        .context("nothing was forgotten, since the snapshot failed")?;
    Ok(format!(
        "{saved} Forgot {} and all that was learned{repositories}. `deja restore` brings them back, into an empty folder.",
        forget().await?
    ))
}

/// Saves what can be saved into a new store, and moves the old one's files into a folder beside it.
pub(super) fn repair(settings: &Settings) -> Result<String> {
    let folder = settings.data_dir()?;
    let (disk, draft) = (lock(settings)?, folder.join("repaired"));
    let names = |disk: &dyn Disk| {
        anyhow::Ok(disk.list()?.into_iter().filter(|name| is_store_file(name)).collect::<Vec<_>>())
    };
    let old_files = names(&*disk)?;
    if draft.exists() {
        bail!(
            "{} is left from a repair that was cut short; move the files in any damaged-* folder back to {}, remove it, and run this again",
            draft.display(),
            folder.display()
        );
    } else if old_files.is_empty() {
        bail!("there is no store in {}", folder.display());
    }
    let fresh = Arc::new(Directory::lock(&draft)?);
    let repaired = deja_memory::repair(Arc::clone(&disk), fresh.clone(), &settings.keys()?)
        .inspect_err(|_| drop(std::fs::remove_dir_all(&draft)))?;

    let original = folder.join(format!("damaged-{}", stamp()));
    std::fs::create_dir(&original)?;
    Directory::while_unfinished(&*disk, || {
        old_files
            .iter()
            .try_for_each(|name| std::fs::rename(disk.path(name), original.join(name)))?;
        fresh
            .list()?
            .iter()
            .filter(|name| is_store_file(name))
            .try_for_each(|name| std::fs::rename(fresh.path(name), disk.path(name)))
    })?;
    std::fs::remove_dir_all(&draft)?;

    let losses: String =
        repaired.losses.iter().map(|loss| format!("Passed over: {loss}.\n")).collect();
    Ok(format!(
        "{losses}Memories saved: {}. The original is in {}; remove it when you no longer need it, as no budget or deletion covers it.",
        repaired.memories,
        original.display()
    ))
}
