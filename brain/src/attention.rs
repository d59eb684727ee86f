//! The working memories of all scopes.

use std::collections::BTreeMap;

use deja_memory::{Cue, Sighting};
use deja_model::{Input, Intent, MemoryId, Name, Reason, Timestamp, stable_hash};

use crate::BrainSettings;
use crate::records::{RecordKind, Records, Writes};
use crate::triage::{is_news, salience};
use crate::working_memory::{Attended, WorkingMemory};

/// What one slot takes on disk.
const ITEM_BYTES: usize = 48;

#[derive(Default)]
struct Scope {
    working: WorkingMemory,
    last_used: u64,
    is_changed: bool,
}

pub(crate) struct Attention {
    settings: BrainSettings,
    scopes: BTreeMap<Name, Scope>,
    changed: Vec<Name>,
    uses: u64,
    /// Records of format 1 that are still to be deleted.
    outdated: Vec<u64>,
}

impl Attention {
    /// `max_bytes` is what the working memories may take of the disk budget.
    pub(crate) fn load(
        mut settings: BrainSettings,
        records: &Records,
        max_bytes: usize,
    ) -> Result<Self, postcard::Error> {
        let scope_bytes = (settings.working_memory + 1) * ITEM_BYTES;
        settings.max_scopes = settings.max_scopes.min(max_bytes / scope_bytes).max(1);
        let mut scopes = BTreeMap::new();
        let old = || records.records(RecordKind::WorkingMemoryOfFormat1);
        let current =
            records.records(RecordKind::WorkingMemory).map(|(_, it)| postcard::from_bytes(it));
        for record in old().map(|(_, bytes)| WorkingMemory::of_format_1(bytes)).chain(current) {
            let (name, mut working) = record?;
            working.shrink_to(settings.working_memory);
            scopes.insert(name, Scope { working, ..Scope::default() });
        }
        let outdated = Vec::from_iter(old().map(|(id, _)| id));
        let changed = scopes.keys().filter(|_| !outdated.is_empty()).cloned().collect();
        Ok(Self { settings, scopes, changed, uses: 0, outdated })
    }

    pub(crate) fn get(&self, scope: &str) -> Option<&WorkingMemory> {
        self.scopes.get(scope).map(|scope| &scope.working)
    }

    /// What working memory lends to a recall in this scope.
    pub(crate) fn context(&self, scope: &str, now: Timestamp) -> Vec<Cue> {
        self.get(scope).map(|working| working.cues(now)).unwrap_or_default()
    }

    /// Takes an input into working memory, and says whether its memory was there already.
    pub(crate) fn take_in(&mut self, input: &Input, sighting: &Sighting, now: Timestamp) -> bool {
        let is_first_delivery = sighting.decision.reason != Some(Reason::Redelivery);
        let Some(memory) = sighting.decision.memory.filter(|_| is_first_delivery) else {
            return false;
        };
        let attended = Attended {
            memory,
            salience: salience(input, sighting),
            // What follows from an agent's work is told in its goal's own episode.
            is_notable: input.intent == Intent::Event && input.cause.is_none() && is_news(sighting),
            time: sighting.time,
            now,
        };
        self.edit(&input.scope, |working, slots| working.attend(attended, slots))
    }

    /// Changes a scope's working memory, which is handed its number of slots.
    pub(crate) fn edit<T>(
        &mut self,
        name: &Name,
        change: impl FnOnce(&mut WorkingMemory, usize) -> T,
    ) -> T {
        if self.scopes.len() >= self.settings.max_scopes && !self.scopes.contains_key(name) {
            self.make_room();
        }
        self.uses += 1;
        let scope = self.scopes.entry(name.clone()).or_default();
        scope.last_used = self.uses;
        if !std::mem::replace(&mut scope.is_changed, true) {
            self.changed.push(name.clone());
        }
        change(&mut scope.working, self.settings.working_memory)
    }

    /// Empties the least recently used sixteenth of the scopes, those with pins last.
    fn make_room(&mut self) {
        let claim = |(name, scope): (&Name, &Scope)| {
            (!scope.working.pins().is_empty(), scope.last_used, name.clone())
        };
        let mut order: Vec<_> = self.scopes.iter().map(claim).collect();
        order.sort_unstable();
        let unpinned = order.partition_point(|(has_pins, ..)| !has_pins);
        for (.., name) in order.into_iter().take((self.scopes.len() / 16).min(unpinned).max(1)) {
            self.scopes.remove(&name);
            self.changed.push(name);
        }
    }

    pub(crate) fn drop_scopes(&mut self, goes: impl Fn(&Name) -> bool) {
        self.changed.extend(self.scopes.extract_if(.., |name, _| goes(name)).map(|(name, _)| name));
    }

    pub(crate) fn forget(&mut self, goes: impl Fn(MemoryId) -> bool) {
        for (name, scope) in &mut self.scopes {
            if scope.working.forget(&goes) {
                self.changed.push(name.clone());
            }
        }
    }

    /// Lets go of what is over.
    pub(crate) fn expire(&mut self, now: Timestamp) {
        let gap = self.settings.episode_gap.0;
        self.scopes.retain(|name, Scope { working, .. }| {
            if working.expire(now, gap) || working.is_empty() {
                self.changed.push(name.clone());
            }
            !working.is_empty()
        });
    }

    /// The scopes that have a working memory, and the slots that they fill.
    pub(crate) fn size(&self) -> (usize, usize) {
        (self.scopes.len(), self.scopes.values().map(|scope| scope.working.slots_used()).sum())
    }

    pub(crate) fn flush(&mut self, writes: &mut Writes) {
        self.outdated
            .drain(..)
            .for_each(|id| writes.set(RecordKind::WorkingMemoryOfFormat1, id, None));
        for name in self.changed.drain(..) {
            let record = self.scopes.get_mut(&name).map(|scope| {
                scope.is_changed = false;
                postcard::to_stdvec(&(&name, &scope.working)).expect("records are plain data")
            });
            writes.set(RecordKind::WorkingMemory, stable_hash([&*name]), record);
        }
    }
}
