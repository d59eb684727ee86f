//! Critical alerts, each in a scope of its own, and the pages that they must lead to.

use std::collections::{BTreeMap, BTreeSet};

use deja_brain::protocol::change::Settle;
use deja_brain::{Attempted, Dispatch};
use deja_model::{IncidentUpdate, Name};
use parking_lot::Mutex;

use super::*;

pub(super) const TEXT: &str = "the queue is stuck";

#[derive(Default)]
pub(super) struct Outages {
    pub(super) sent: usize,
    is_unanswered: bool,
    /// By scope, the idempotency keys under which its incident was announced.
    announced: Arc<Mutex<BTreeMap<Name, BTreeSet<String>>>>,
}

impl Outages {
    /// Stands for whoever is paged. Its answer needs a commit of its own, so a crash may lose it.
    pub(super) fn receiver(&self, service: Service) -> Arc<dyn Fn(Dispatch) + Send + Sync> {
        let announced = Arc::clone(&self.announced);
        Arc::new(move |Dispatch { id, key, situation, .. }| {
            if situation.update == Some(IncidentUpdate::Opened) && situation.input.text == TEXT {
                announced.lock().entry(situation.input.scope).or_default().insert(key);
            }
            let intake = service.intake().clone();
            tokio::spawn(async move {
                intake.ask(Settle { id, result: Ok(Attempted::Ran(true, String::new())) }).await
            });
        })
    }
}

fn scope_of(number: usize) -> Name {
    format!("outage-{number}").into()
}

impl Life<'_> {
    pub(super) async fn break_something(&mut self) -> Result<(), End> {
        self.model.outages.sent += 1;
        self.model.outages.is_unanswered = true;
        self.send_the_outage().await
    }

    pub(super) async fn send_the_outage(&mut self) -> Result<(), End> {
        if self.model.outages.is_unanswered {
            let mut alert = Input::event(TEXT).with_id("alert");
            alert.scope = scope_of(self.model.outages.sent);
            alert.attrs.set("severity", "critical");
            self.service.observe(alert).await?;
            self.model.outages.is_unanswered = false;
        }
        Ok(())
    }

    /// Each incident is announced, and never again under another key.
    pub(super) fn check_announcements(&self) -> Result<(), End> {
        let announced = self.model.outages.announced.lock();
        (1..=self.model.outages.sent).map(scope_of).try_for_each(|scope| {
            let keys = announced.get(&scope);
            ensure(keys.is_some_and(|keys| keys.len() == 1), || {
                format!("{scope} was announced under {keys:?}")
            })
        })
    }
}
