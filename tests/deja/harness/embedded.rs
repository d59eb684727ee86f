use std::time::Duration;

use deja::{
    Decision, Feedback, Input, MemoryId, Outcome, Receipt, Runtime, Service, Settings, Timestamp,
    Why,
};
use deja_model::filled;
use tempfile::TempDir;

/// The library in this process, on the input's clock.
pub(crate) struct Embedded {
    runtime: Option<Runtime>,
    pub(crate) settings: Settings,
    pub(crate) folder: TempDir,
}

/// That many days into 2026.
pub(crate) fn day(days: f64) -> Timestamp {
    "2026-01-01".parse::<Timestamp>().unwrap().after(Duration::from_secs_f64(days * 86_400.0))
}

/// The input ids that a decision recalls, the best first.
pub(crate) fn ids(decision: &Decision) -> Vec<&str> {
    decision.recalled.iter().flat_map(|memory| &memory.events).map(|id| id.as_str()).collect()
}

impl Embedded {
    pub(crate) async fn start(changes: &[(&str, &str)]) -> Self {
        let (folder, mut settings) = (TempDir::new().unwrap(), Settings::default());
        let own = [("data_dir", folder.path().to_str().unwrap()), ("embedder.offline", "true")];
        for (key, value) in own.iter().chain(changes) {
            settings.set(key, value).unwrap();
        }
        let mut embedded = Self { runtime: None, settings, folder };
        embedded.restart().await;
        embedded
    }

    pub(crate) async fn stop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.stop().await.unwrap();
        }
    }

    pub(crate) async fn restart(&mut self) {
        self.stop().await;
        let runtime =
            self.runtime.insert(Runtime::builder(self.settings.clone()).replay().start().unwrap());
        runtime.ready().await.unwrap();
    }

    pub(crate) fn service(&self) -> Service {
        self.runtime.as_ref().unwrap().service()
    }

    pub(crate) async fn send(&self, input: Input) -> Decision {
        self.send_all([input]).await.remove(0)
    }

    pub(crate) async fn send_all(&self, inputs: impl IntoIterator<Item = Input>) -> Vec<Decision> {
        let outcomes = self.service().observe_all(inputs.into_iter().collect()).await.unwrap();
        let decision = |outcome| match outcome {
            Outcome::Decided(decision) => Some(decision),
            Outcome::Accepted(_) => None,
            Outcome::Refused(reason) => panic!("{reason}"),
        };
        outcomes.into_iter().filter_map(decision).collect()
    }

    /// Stores an event, and returns its memory.
    pub(crate) async fn event(&self, id: &str, text: &str) -> MemoryId {
        self.send(Input::event(text).with_id(id)).await.memory.unwrap()
    }

    pub(crate) async fn ask(&self, text: &str) -> Decision {
        self.send(Input::query(text)).await
    }

    pub(crate) async fn feedback(
        &self,
        about: &str,
        change: impl FnOnce(&mut Feedback),
    ) -> Receipt {
        let mut feedback = filled!(Feedback { about: Some(about.into()) });
        change(&mut feedback);
        match self.service().observe(Input::feedback(feedback)).await.unwrap() {
            Outcome::Accepted(receipt) => receipt,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) async fn helped(&self, about: &str, help: &str) -> Receipt {
        self.feedback(about, |feedback| feedback.helped.push(help.into())).await
    }

    pub(crate) async fn note(&self, about: &str, note: &str) -> Receipt {
        self.feedback(about, |feedback| feedback.note = Some(note.to_owned())).await
    }

    pub(crate) async fn why(&self, id: &str) -> Why {
        self.service().why(id.into()).await.unwrap()
    }

    pub(crate) async fn memory(&self, id: &str) -> deja::MemoryView {
        self.why(id).await.memory.unwrap_or_else(|| panic!("{id} is gone"))
    }

    pub(crate) async fn holds(&self, id: &str) -> bool {
        self.service().why(id.into()).await.is_ok_and(|why| why.memory.is_some())
    }
}
