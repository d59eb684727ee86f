//! Repository memory as a service, of which `deja code` and the MCP tools are views.

mod answers;
mod comment;
mod repairer;
mod requests;
mod views;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Result, bail};
use deja_bus::masking::Masker;
use deja_code::{Project, Stage};
use deja_model::Name;
use tokio::sync::Mutex;

pub(crate) use answers::{Reply, read_text};
pub(crate) use requests::{PERSONS_ARGUMENTS, PERSONS_REQUESTS, Request};

use crate::Settings;
use deja_service::SharedEmbedder;
use requests::Finish;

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
            request => {
                self.with_project(move |project| answers::answer(project, request, author)).await
            }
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
