//! `deja learn`: takes in ticket exports, postmortems and runbooks, with their fixes, in silence.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use axum::http::Method;
use deja_bus::format::{NotPast, PastProblem, PastProblems, may_hold_past, read_past};
use deja_model::{Bytes, Input, Timestamp, printable};
use serde::Serialize;
use serde_json::{Value, json};

use super::args::Learn;
use super::report::counted;
use super::screen::{Screen, fitted};
use crate::Settings;
use crate::client::Client;

/// A file is parsed whole.
const FILE_BYTES: u64 = 512 << 20;
/// A daemon's live input waits behind a request, so each is small.
const PROBLEMS_AT_ONCE: usize = 32;
/// A fix with no date is taken to be at least this old. If it were new, the same trouble within
/// the hour would count as a relapse, and so against it.
const UNDATED_AGE: Duration = Duration::from_secs(2 * 3600);

/// A problem, and where it was read.
struct Found {
    file: String,
    line: u64,
    problem: PastProblem,
}

#[derive(Default, Serialize)]
struct Tally {
    files: u64,
    problems: u64,
    fixes: u64,
    /// The problems that an earlier run took in.
    known: u64,
    refused: u64,
}

impl Tally {
    fn refuse(&mut self, place: &str, reason: &str) {
        tracing::warn!("{}", printable(&format!("{place}: {reason}")));
        self.refused += 1;
    }

    fn count(&mut self, problem: &PastProblem) {
        self.problems += 1;
        self.fixes += u64::from(problem.fix.is_some());
    }

    fn summary(&self) -> String {
        let extras = [(self.known, "already known"), (self.refused, "refused")];
        let extras = extras.iter().filter(|(count, _)| *count > 0);
        format!(
            "{} in {}, {} with a fix{}.",
            counted(self.problems, "problem"),
            counted(self.files, "file"),
            self.fixes,
            extras.map(|(count, what)| format!(", {count} {what}")).collect::<String>()
        )
    }
}

pub(super) async fn learn(
    settings: &Settings,
    learn: Learn,
    screen: Screen,
    is_json: bool,
) -> Result<ExitCode> {
    let (mut found, mut tally) = (Vec::new(), Tally::default());
    for path in &learn.paths {
        gather(path, settings, &mut found, &mut tally)?;
    }
    // Exports often have the newest first, and a memory's history runs forward.
    found.sort_by_key(|found| found.problem.events.first().and_then(|event| event.time));

    if learn.dry_run {
        for found in &found {
            screen.print(found.describe(is_json).as_bytes())?;
            tally.count(&found.problem);
        }
        writeln!(std::io::stderr(), "{} Nothing was stored.", tally.summary())?;
    } else {
        if !found.is_empty() {
            let client = Client::connect_to_write(settings, learn.daemon.url.as_deref()).await?;
            let sent = send(&client, &found, &screen, &mut tally).await;
            client.close().await?;
            sent?;
        }
        let summary = if is_json { serde_json::to_string(&tally)? } else { tally.summary() };
        screen.print((summary + "\n").as_bytes())?;
    }
    Ok(if tally.refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether `deja learn` is the command for this path.
pub(super) fn takes(path: &Path, settings: &Settings) -> bool {
    path.is_dir() || (path.is_file() && read(path, settings).is_ok())
}

/// Reads a file, or all in a folder. There, files of other kinds are passed over.
fn gather(
    path: &Path,
    settings: &Settings,
    found: &mut Vec<Found>,
    tally: &mut Tally,
) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let is_folder = path != Path::new("-") && path.metadata().with_context(unreadable)?.is_dir();
    let files =
        if is_folder { files_in(path).with_context(unreadable)? } else { vec![path.to_owned()] };
    if files.is_empty() {
        bail!("{} has no Markdown, CSV or JSON files", path.display());
    }
    for path in files {
        let file = name_of(&path);
        let problems = match read(&path, settings) {
            Ok(problems) => problems,
            Err(error) if is_folder && matches!(error.downcast_ref(), Some(NotPast::Other(_))) => {
                tracing::info!("{}", printable(&format!("passed over {file}: {error}")));
                continue;
            }
            Err(error) => {
                tally.refuse(&file, &format!("{error:#}"));
                continue;
            }
        };
        tally.files += 1;
        let undated = undated_time(&path);
        for (line, problem) in problems {
            match problem {
                Ok(mut problem) => {
                    problem.fixed_at.get_or_insert(undated);
                    found.push(Found { file: file.clone(), line, problem });
                }
                Err(reason) => tally.refuse(&format!("{file}:{line}"), &reason),
            }
        }
    }
    Ok(())
}

/// Those in and below a folder, but for hidden ones and linked folders.
fn files_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.is_file() && may_hold_past(&path) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Its path as it was given. Any shorter name could be another file's too.
fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        return "stdin".to_owned();
    }
    let path: PathBuf = path.strip_prefix(".").unwrap_or(path).components().collect();
    path.to_string_lossy().into_owned()
}

fn read(path: &Path, settings: &Settings) -> Result<PastProblems> {
    let mut bytes = Vec::new();
    if super::data::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES {
        bail!("it is larger than the limit of {}; export it in parts", Bytes(FILE_BYTES));
    }
    Ok(read_past(&name_of(path), &bytes, settings.formats().date_order)?)
}

fn undated_time(path: &Path) -> Timestamp {
    let latest = SystemTime::now() - UNDATED_AGE;
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.map_or(latest, |modified| modified.min(latest)).into()
}

async fn send(client: &Client, found: &[Found], screen: &Screen, tally: &mut Tally) -> Result<()> {
    let bar = screen.progress(Some(found.len() as u64));
    for batch in found.chunks(PROBLEMS_AT_ONCE) {
        let inputs: Vec<Vec<Value>> = batch.iter().map(Found::inputs).collect();
        let answer = client.request(Method::POST, "/v1/events", Some(inputs.concat().into())).await;
        let answer = answer.with_context(|| {
            format!("stopped after {}; run it again to go on", counted(tally.problems, "problem"))
        })?;
        let list = |key: &str| answer[key].as_array().map_or(&[][..], Vec::as_slice);
        let mut start = 0;
        for (found, inputs) in batch.iter().zip(&inputs) {
            let own = start..start + inputs.len() as u64;
            start = own.end;
            let is_own =
                |refusal: &&Value| refusal["index"].as_u64().is_some_and(|it| own.contains(&it));
            if let Some(refusal) = list("refused").iter().find(is_own) {
                let place = format!("{}:{}", found.file, found.line);
                tally.refuse(&place, refusal["detail"].as_str().unwrap_or_default());
                continue;
            }
            let mut decisions = list("decisions").iter().filter(|it| it["id"] == found.key());
            tally.known += u64::from(decisions.all(|decision| decision["reason"] == "redelivery"));
            tally.count(&found.problem);
        }
        bar.inc(batch.len() as u64);
    }
    bar.finish_and_clear();
    Ok(())
}

impl Found {
    fn key(&self) -> &str {
        self.problem.events.first().and_then(|event| event.id.as_deref()).unwrap_or_default()
    }

    /// Each event with its note right behind it, since a reference means the newest with its id.
    fn inputs(&self) -> Vec<Value> {
        let PastProblem { events, fix, fixed_at } = &self.problem;
        let mut inputs = Vec::new();
        for Input { id, time, source, subject, title, text, attrs, .. } in events {
            let mut attrs = attrs.clone();
            attrs.set("learned", true);
            inputs.push(json!({
                "id": id, "time": time, "source": source, "subject": subject,
                "title": title, "text": text, "attrs": attrs,
            }));
            inputs.extend(fix.iter().map(|note| {
                json!({
                    "type": "deja.feedback", "time": fixed_at, "source": source,
                    "about": {"source": source, "id": id}, "note": note, "attrs": {"learned": true},
                })
            }));
        }
        inputs
    }

    fn describe(&self, is_json: bool) -> String {
        let Self { file, line, problem: PastProblem { events, fix, .. } } = self;
        let (id, Some(event)) = (self.key(), events.first()) else { return String::new() };
        let title = event.headline();
        if is_json {
            let told = json!({"file": file, "line": line, "id": id, "time": event.time, "title": title, "fix": fix});
            return format!("{told}\n");
        }
        let fix = fix.as_ref().map_or("no fix".to_owned(), |fix| format!("fix: {fix}"));
        format!("{}\n    {}\n", fitted(&format!("{id}: {title}"), 0), fitted(&fix, 4))
    }
}
