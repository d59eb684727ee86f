//! Repository memory as a service, of which `deja code` and the MCP tools are views.

mod answers;
mod comment;
mod requests;
mod views;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deja_model::Name;
use tokio::sync::{Mutex, RwLock};

pub use answers::{Reply, read_text};
pub use requests::{HUMAN_ONLY_ARGUMENTS, HUMAN_ONLY_REQUESTS, Request};

use crate::error::{Error, Result, refuse};
use crate::{Project, RepairOptions, Stage};

/// Who makes a request.
#[derive(Clone)]
pub struct Caller {
    /// The agent, unless it is a person or an agent that is trusted.
    pub author: Option<Name>,
    /// Has no effect, since the index has no vectors.
    pub waits_for_vectors: bool,
    /// Is told the stage of indexing, how much of it is done, and how much there is.
    pub progress: Arc<dyn Fn(Stage, usize, usize) + Send + Sync>,
    /// Set it to cancel the request.
    pub stop: Arc<AtomicBool>,
}

/// One repository. It works on one request at a time.
#[derive(Clone)]
pub struct Codebase {
    project: Arc<Mutex<Project>>,
    mask: Arc<dyn Fn(&mut String) + Send + Sync>,
    /// Each request under way holds it for reading, which tells idle work to stop.
    requests: Arc<RwLock<()>>,
}

impl Codebase {
    /// `mask` takes the secrets out of a text before it is stored.
    pub fn new(
        project: Project,
        mask: impl Fn(&mut String) + Send + Sync + 'static,
    ) -> Result<Self> {
        crate::repair::remove_abandoned(&project.folder)?;
        Ok(Self {
            project: Arc::new(Mutex::new(project)),
            mask: Arc::new(mask),
            requests: Arc::default(),
        })
    }

    /// Waits for the project, and runs `work` on a thread that may block.
    pub async fn with_project<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Project) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut project = Arc::clone(&self.project).lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut project)).await?
    }

    /// Brings the index up to date, and answers from that. [`Request::Fix`] goes on to `repair`,
    /// which drives a [`Repair`](crate::Repair).
    pub async fn ask<E: From<Error>, F: Future<Output = Result<Reply, E>>>(
        &self,
        mut request: Request,
        caller: Caller,
        repair: impl FnOnce(RepairOptions) -> F,
    ) -> Result<Reply, E> {
        let _under_way = self.requests.read().await;
        request.texts().for_each(&*self.mask);
        let Caller { author, progress, stop, .. } = caller;
        let refresh = move |project: &mut Project| {
            let go_on = |stage, done, total| {
                if stop.load(Ordering::Relaxed) {
                    return ControlFlow::Break(());
                }
                progress(stage, done, total);
                ControlFlow::Continue(())
            };
            project.refresh(&go_on)?;
            if stop.load(Ordering::Relaxed) {
                refuse!("interrupted; the next command goes on from here")
            }
            progress(Stage::History, 0, 0);
            Ok(())
        };
        self.with_project(refresh).await?;
        match request {
            Request::Fix(options) => repair(*options).await,
            request => {
                Ok(self.with_project(|project| answers::answer(project, request, author)).await?)
            }
        }
    }

    /// Refreshes the index and distils experiences, until that is done or a request comes.
    pub async fn use_idle_time(&self, stop: Arc<AtomicBool>) -> Result<()> {
        let requests = Arc::clone(&self.requests);
        let work = move |project: &mut Project| {
            let go_on =
                |_, _, _| match requests.try_write().is_err() || stop.load(Ordering::Relaxed) {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                };
            project.refresh(&go_on)?;
            project.consolidate().map(drop)
        };
        match self.with_project(work).await {
            Err(Error::Interrupted) => Ok(()),
            done => done,
        }
    }
}
