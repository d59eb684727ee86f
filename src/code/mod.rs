//! Repository memory as a service, of which `deja code` and the MCP tools are views.

mod comment;
mod repairer;
mod requests;
mod views;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use deja_bus::masking::Masker;
use deja_code::{FindOptions, NoteView, Plan, Project, Stage, Told};
use deja_model::Name;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub(crate) use requests::{PERSONS_ARGUMENTS, PERSONS_REQUESTS, Request};

use crate::Settings;
use crate::runtime::SharedEmbedder;
use requests::Finish;

/// An answer, for a program and for a reader.
pub(crate) struct Reply {
    pub(crate) json: Value,
    pub(crate) text: String,
    /// Whether what was asked about is as one would wish: a claim holds, a test is fixed.
    pub(crate) is_good: bool,
}

impl Reply {
    fn of<T: Serialize>(answer: T, view: impl FnOnce(&T) -> String) -> Self {
        Self { json: json!(answer), text: view(&answer), is_good: true }
    }

    /// A list is put under a name, so that more can be added beside it.
    fn under(mut self, name: &str) -> Self {
        self.json = json!({name: self.json});
        self
    }
}

/// Who asks, and how they are kept informed.
#[derive(Clone)]
pub(crate) struct Asker {
    /// The agent, unless it is a person or an agent that is trusted.
    pub(crate) author: Option<Name>,
    /// Whether missing vectors are made now, and not left to idle time.
    pub(crate) waits_for_vectors: bool,
    pub(crate) progress: Arc<dyn Fn(Stage, usize, usize) + Send + Sync>,
    pub(crate) stop: Arc<AtomicBool>,
}

/// One repository. Requests take turns.
#[derive(Clone)]
pub(crate) struct Codebase {
    project: Arc<Mutex<Project>>,
    settings: Arc<Settings>,
    embedder: SharedEmbedder,
    masker: Arc<Masker>,
    /// The requests under way, to which idle work gives way.
    asking: Arc<AtomicUsize>,
}

impl Codebase {
    pub(crate) async fn open(
        settings: &Settings,
        checkout: &Path,
        embedder: SharedEmbedder,
    ) -> Result<Self> {
        let (data_dir, keys) = (settings.data_dir()?, settings.keys()?);
        let project = Project::open(
            checkout,
            &data_dir,
            keys,
            settings.memory.clone(),
            embedder.get(&settings.embedder).await?,
        )?;
        let (project, masker) =
            (Arc::new(Mutex::new(project)), Arc::new(Masker::new(&settings.masking.kinds)));
        Ok(Self {
            project,
            settings: Arc::new(settings.clone()),
            embedder,
            masker,
            asking: Arc::default(),
        })
    }

    async fn with_project<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Project) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut project = Arc::clone(&self.project).lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut project)).await?
    }

    /// Brings the index up to date, and answers from that.
    pub(crate) async fn ask(&self, mut request: Request, asker: Asker) -> Result<Reply> {
        let _asking = Asking::begin(&self.asking);
        request.texts().for_each(|text| _ = self.masker.mask(text));
        let vectors = match request {
            Request::Refresh { no_vectors } | Request::Find { no_vectors, .. } => {
                Some(asker.waits_for_vectors && !no_vectors)
            }
            Request::Fix(_) => Some(asker.waits_for_vectors),
            _ => None,
        };
        let Asker { author, progress, stop, .. } = asker.clone();
        let refresh = move |project: &mut Project| {
            let go_on = |stage, done, total| match stop.load(Ordering::Relaxed)
                || (stage == Stage::Vectors && vectors != Some(true))
            {
                true => ControlFlow::Break(()),
                false => {
                    progress(stage, done, total);
                    ControlFlow::Continue(())
                }
            };
            project.refresh(&go_on)?;
            vectors.map_or(Ok(()), |_| project.embed(&go_on))?;
            if stop.load(Ordering::Relaxed) {
                bail!("interrupted; the next command goes on from here")
            } else {
                Ok(())
            }
        };
        self.with_project(refresh).await?;
        (asker.progress)(Stage::Vectors, 0, 0);
        match request {
            Request::Fix(fix) => repairer::repair(self, *fix, asker.stop).await,
            request => self.with_project(move |project| answer(project, request, author)).await,
        }
    }

    /// Fills in vectors and distils experiences, until that is done or a request comes.
    pub(crate) async fn use_idle_time(&self, stop: Arc<AtomicBool>) -> Result<()> {
        let asking = Arc::clone(&self.asking);
        let is_wanted = move || asking.load(Ordering::Relaxed) > 0 || stop.load(Ordering::Relaxed);
        let work = move |project: &mut Project| {
            let go_on = |_, _, _| {
                if is_wanted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            match project
                .refresh(&go_on)
                .and_then(|()| project.consolidate())
                .and_then(|_| project.embed(&go_on))
            {
                Err(deja_code::Error::Interrupted) => Ok(()),
                done => Ok(done?),
            }
        };
        self.with_project(work).await
    }
}

/// Counts a request for as long as it lives, however it ends.
struct Asking<'a>(&'a AtomicUsize);

impl<'a> Asking<'a> {
    fn begin(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Request {
    /// Those that may be stored, and so are masked.
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let texts = match self {
            Self::Find { text, .. }
            | Self::Note { text, .. }
            | Self::Start { intent: text, .. }
            | Self::Suggest { failure: text } => vec![Some(text)],
            Self::Finish(Finish { summary, passed, failed, .. }) => {
                summary.iter_mut().chain(passed).chain(failed).map(Some).collect()
            }
            Self::Learn { failure, fix, cause, .. } => {
                vec![Some(failure), fix.as_mut(), cause.as_mut()]
            }
            Self::Report { report, .. } => vec![report.as_mut()],
            _ => Vec::new(),
        };
        texts.into_iter().flatten()
    }
}

fn answer(project: &Project, request: Request, author: Option<Name>) -> Result<Reply> {
    let note = |note: NoteView| Reply::of(note, |note| note.line() + "\n");
    Ok(match request {
        Request::Approve { .. }
        | Request::Reject { .. }
        | Request::Archive { .. }
        | Request::Promote { .. }
        | Request::Vacuum { ahead: Some(_), .. }
            if author.is_some() =>
        {
            bail!("that is for a person to decide, and not for an agent")
        }
        Request::Refresh { .. } => Reply::of(project.summary(), views::summary),
        Request::Find { text, limit, context, max_tokens, off, .. } => {
            let found = project.find(
                &text,
                &FindOptions { limit: limit.into(), max_tokens: max_tokens as usize, off },
            )?;
            Reply::of(found, |found| views::found(found, context))
        }
        Request::Feedback { search, helped, misled, commit } => Reply::of(
            project.feedback(&search, &helped, &misled, commit.as_deref())?,
            views::reinforced,
        ),
        Request::ForPath { place } => Reply::of(project.for_path(&place)?, views::briefing),
        Request::History { place: Some(place), limit } => {
            Reply::of(project.history(&place, limit.into())?, |commits| views::commits(commits))
                .under("commits")
        }
        Request::History { place: None, limit } => {
            Reply::of(project.hotspots(limit.into()), |files| views::hotspots(files))
                .under("hotspots")
        }
        Request::Note { text, on, kind } => note(project.note(kind, &text, &on, author)?),
        Request::Notes { text, state } => {
            let mut notes = project.notes(text.as_deref())?;
            notes.retain(|note| {
                state.as_deref().is_none_or(|state| {
                    [note.standing.as_str(), note.freshness.as_str()].contains(&state)
                })
            });
            Reply::of(notes, |notes| views::notes(notes)).under("notes")
        }
        Request::Approve { id, on } => note(project.approve(&id, &on)?),
        Request::Reject { id } => {
            Reply::of(project.reject(&id)?, |note| format!("Deleted {}\n", note.line()))
        }
        Request::Archive { id } => note(project.archive(&id)?),
        Request::Check { claim } => {
            let checked = project.check(&claim)?;
            Reply { is_good: checked.holds, ..Reply::of(checked, views::checked) }
        }
        Request::Export { file } => export(project, &file)?,
        Request::Import { file } => {
            let path = project.root().join(file);
            let imported = project.import(
                &read_text(std::fs::File::open(&path))
                    .with_context(|| path.display().to_string())?,
                author.as_ref(),
            )?;
            Reply { is_good: imported.refused.is_empty(), ..Reply::of(imported, views::imported) }
        }
        Request::Vacuum { dry_run, ahead } => {
            Reply::of(project.vacuum(ahead.unwrap_or_default().0, dry_run)?, |done| {
                views::vacuumed(done, dry_run)
            })
        }
        Request::Start { intent, scope, forbid, search } => Reply::of(
            project.start(Plan { intent, scope, forbid, search, agent: author })?,
            views::trajectory,
        ),
        Request::Finish(finish) => Reply::of(
            project.finish(
                &finish.id,
                finish.outcome,
                finish.summary.as_deref().unwrap_or_default(),
                finish.checks(),
            )?,
            views::trajectory,
        ),
        Request::Trajectories { text, limit } => {
            Reply::of(project.trajectories(text.as_deref(), limit.into())?, |all| {
                views::trajectories(all)
            })
            .under("trajectories")
        }
        Request::Experiences => {
            Reply::of(project.consolidate()?, |all| views::experiences(all)).under("experiences")
        }
        Request::Promote { id } => note(project.promote(&id)?),
        Request::Suggest { failure } => Reply::of(project.suggest(&failure)?, views::suggested),
        Request::Learn { failure, fix, commit, cause, failed } => Reply::of(
            project.learn(&failure, Told { fix, commit, cause, has_worked: !failed, author })?,
            views::suggested,
        ),
        Request::Report { report, job, passed, failed } => {
            let reported = project.report(
                &report.unwrap_or_default(),
                &job.unwrap_or_default(),
                (passed || failed).then_some(passed),
            )?;
            Reply::of(reported, comment::comment)
        }
        Request::Fix(_) => bail!("a repair takes more than one turn"),
    })
}

fn export(project: &Project, file: &Path) -> Result<Reply> {
    let path = project.root().join(file);
    // A repository could make its own file a link to anywhere.
    if file.is_relative() && file.ancestors().any(|part| project.root().join(part).is_symlink()) {
        bail!("{} is a link, or lies behind one", path.display());
    }
    let (text, count) =
        project.export(&read_text(std::fs::File::open(&path)).unwrap_or_default())?;
    let write = || {
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, text))
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Reply::of(json!({"notes": count, "file": path}), |_| {
        format!("Approved notes written to {}: {count}\n", path.display())
    }))
}

/// A report or an export, however it was saved.
pub(crate) fn read_text(source: std::io::Result<impl std::io::Read>) -> Result<String> {
    use std::io::Read;
    const LIMIT: usize = deja_code::MAX_REPORT_BYTES;
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        source.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > LIMIT {
            bail!("it has more than {LIMIT} bytes, which is the limit")
        } else {
            Ok(bytes)
        }
    };
    let mut bytes = read(&mut source?)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read(&mut flate2::read::MultiGzDecoder::new(&*bytes))?;
    }
    Ok(deja_code::decode(&bytes).context("it is not text")?.into_owned())
}
