//! Input that deja sends itself: results, timers, schedules, and what a goal leaves behind.
//!
//! An entry leaves the inbox in the commit that takes it in, so each comes exactly once.

use deja_model::{Input, MemoryId, Name, Step, Timestamp, labels, stable_hash};
use serde::{Deserialize, Serialize};

use super::Act;

/// The most own inputs in one batch.
const BATCH_INPUTS: usize = 64;

/// What led to an input or an effect.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Chain {
    /// The agent that hears what comes of it; the rules if none.
    pub(super) agent: Option<Name>,
    pub(super) goal: Option<u64>,
    /// The memory of the input that began it.
    pub(super) root: MemoryId,
    /// How many actions and timers lie between it and an input from outside.
    pub(super) depth: usize,
    /// What it is the result of.
    pub(super) result: Option<Step>,
    /// Whether rules and agents react to it. They do not to what they asked to have remembered.
    pub(super) is_for_agents: bool,
    /// Whether, with no agent, someone would have been told.
    pub(super) may_notify: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Own {
    pub(super) due: Timestamp,
    pub(super) input: Input,
    pub(super) chain: Chain,
    /// The schedule that it is the next turn of.
    pub(super) schedule: Option<Name>,
}

impl Act {
    /// Has `input` come in at `due`, and returns the id that it will have.
    pub(super) fn send_own(
        &mut self,
        due: Timestamp,
        mut input: Input,
        chain: Chain,
        schedule: Option<Name>,
    ) -> Name {
        let number = self.next_id();
        let id = input.id.get_or_insert_with(|| format!("deja-{number}").into()).clone();
        if input.source.is_empty() {
            input.source = "deja".into();
        }
        self.inbox.put(number, Own { due, input, chain, schedule });
        id
    }

    /// The inputs that are due, in order, each with its entry's id.
    pub(crate) fn due_inputs(&self) -> Vec<(u64, Input)> {
        let due = self.inbox.iter().filter(|(_, own)| own.due <= self.now).take(BATCH_INPUTS);
        due.map(|(id, own)| (id, own.input.clone())).collect()
    }

    /// Takes an entry out, now that its input has been taken in.
    pub(crate) fn discard_own(&mut self, id: u64) {
        self.take_own(id);
    }

    /// An entry that is gone belonged to a goal that has ended, and wakes no one.
    pub(super) fn take_own(&mut self, id: u64) -> Option<Chain> {
        let Some(own) = self.inbox.remove(id) else { return Some(Chain::default()) };
        own.schedule.inspect(|name| self.arm(name));
        Some(own.chain)
    }

    /// Brings the inbox in line with the schedules of the settings. A turn that was missed while
    /// deja was down comes once.
    pub(super) fn arm_schedules(&mut self) {
        let definitions = std::sync::Arc::clone(&self.definitions);
        let mut dues = std::collections::BTreeMap::new();
        for id in self.inbox.ids_where(|own| own.schedule.is_some()) {
            dues.extend(self.inbox.remove(id).and_then(|own| Some((own.schedule?, own.due))));
        }
        for (name, schedule) in &definitions.schedules {
            let next = self.now.after(schedule.every.0);
            self.arm_at(name, dues.get(name).map_or(next, |&due| due.min(next)));
        }
    }

    fn arm(&mut self, name: &Name) {
        if let Some(schedule) = self.definitions.schedules.get(name) {
            self.arm_at(name, self.now.after(schedule.every.0));
        }
    }

    fn arm_at(&mut self, name: &Name, due: Timestamp) {
        let schedule = &self.definitions.schedules[name];
        let mut input =
            Input::event(if schedule.text.is_empty() { name.as_str() } else { &schedule.text });
        (input.label, input.subject, input.scope) =
            (labels::SCHEDULE.into(), name.clone(), schedule.scope.clone());
        input.id = Some(format!("deja-{:016x}", stable_hash([&**name, &due.to_string()])).into());
        let agent = [&schedule.agent, &self.definitions.act.agent]
            .into_iter()
            .find(|agent| !agent.is_empty())
            .cloned();
        self.send_own(
            due,
            input,
            Chain { agent, is_for_agents: true, ..Chain::default() },
            Some(name.clone()),
        );
    }
}
