//! Two facts that keep changing: one by its key, and one by naming what it replaces.

use super::*;

const SCOPE: &str = "facts";
const MATTERS: [&str; 2] = ["primary", "owner"];

fn text_of(number: usize, matter: usize) -> String {
    format!("the {} is number {number}", MATTERS[matter])
}

pub(super) fn texts() -> impl Iterator<Item = String> {
    (0..=(LIVES + 1) * STEPS).flat_map(|number| [0, 1].map(|matter| text_of(number, matter)))
}

#[derive(Default)]
pub(super) struct Facts {
    pub(super) sent: usize,
    /// The matter of the last one, until it is known to be stored and pinned.
    unanswered: Option<usize>,
    /// For each matter, its memories in order.
    memories: [Vec<MemoryId>; 2],
}

impl Life<'_> {
    pub(super) async fn change_a_fact(&mut self) -> Result<(), End> {
        self.model.facts.sent += 1;
        self.model.facts.unanswered = Some(self.rng.random_range(0..MATTERS.len()));
        self.send_the_fact().await
    }

    pub(super) async fn send_the_fact(&mut self) -> Result<(), End> {
        let Facts { sent, unanswered: Some(matter), ref memories } = self.model.facts else {
            return Ok(());
        };
        let earlier = memories[matter].last().copied();
        let mut fact = Input::fact(text_of(sent, matter)).with_id(&format!("f{sent}"));
        fact.scope = SCOPE.into();
        match matter {
            0 => fact.key = Some(MATTERS[0].into()),
            _ => fact.replaces.extend(earlier.map(Into::into)),
        }
        let Outcome::Decided(decision) = self.service.observe(fact).await? else {
            return Err(End::Broken("a fact was refused".into()));
        };
        // Only the current value is pinned, so that the model knows that it is held.
        let id = decision.memory.unwrap_or_default();
        for (id, is_pinned) in [(id, true)].into_iter().chain(earlier.map(|id| (id, false))) {
            match self.ask(async |service| service.edit(Edit::Pin(id, is_pinned)).await).await {
                Err(ServiceError::NotFound(_)) if !is_pinned => {}
                done => done?,
            }
        }
        self.model.facts.memories[matter].push(id);
        self.model.facts.unanswered = None;
        Ok(())
    }

    /// Each value is replaced by the next, and the last by none.
    pub(super) async fn check_facts(&self) -> Result<(), End> {
        for memories in &self.model.facts.memories {
            for (index, &id) in memories.iter().enumerate() {
                let is_current = index + 1 == memories.len();
                match self.ask(async |service| service.memory(id).await).await {
                    Err(ServiceError::NotFound(_)) => {
                        ensure(!is_current, || format!("the current fact {id} is gone"))?;
                    }
                    found => {
                        let by = found?.superseded_by;
                        let is_right =
                            by.map_or(is_current, |by| memories[index + 1..].contains(&by));
                        ensure(is_right, || format!("{id} of {memories:?} is replaced by {by:?}"))?;
                    }
                }
            }
        }
        Ok(())
    }
}
