//! The working memories of all scopes, and the episodes that are made of what leaves them.

use std::collections::BTreeMap;

use deja_memory::{Cue, Episode, Occurrence, Sighting};
use deja_model::{Input, Intent, MemoryId, Name, Reason, Timestamp, stable_hash};

use crate::BrainSettings;
use crate::records::{RecordKind, Records, Writes};
use crate::triage::{is_news, salience};
use crate::working_memory::{Attended, WorkingMemory};

/// An episode is closed at this many items, without waiting for a pause.
const EPISODE_ITEMS: usize = 32;
/// What one slot, and one item that waits for its episode, take on disk.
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
    episodes: Vec<Episode>,
}

impl Attention {
    /// `max_bytes` is what the working memories may take of the disk budget.
    pub(crate) fn load(
        mut settings: BrainSettings,
        records: &Records,
        max_bytes: usize,
    ) -> Result<Self, postcard::Error> {
        let scope_bytes = (settings.working_memory + EPISODE_ITEMS / 2) * ITEM_BYTES;
        settings.max_scopes = settings.max_scopes.min(max_bytes / scope_bytes).max(1);
        let mut scopes = BTreeMap::new();
        for (_, bytes) in records.records(RecordKind::WorkingMemory) {
            let (name, mut working): (Name, WorkingMemory) = postcard::from_bytes(bytes)?;
            working.shrink_to(settings.working_memory);
            scopes.insert(name, Scope { working, ..Scope::default() });
        }
        Ok(Self { settings, scopes, changed: Vec::new(), uses: 0, episodes: Vec::new() })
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
        let result = change(&mut scope.working, self.settings.working_memory);
        if scope.working.evicted.len() >= EPISODE_ITEMS {
            self.episodes.extend(episodes_of(name, &mut scope.working.evicted, &self.settings));
        }
        result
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
            if let Some(mut scope) = self.scopes.remove(&name) {
                scope.working.shrink_to(0);
                self.episodes.extend(episodes_of(
                    &name,
                    &mut scope.working.evicted,
                    &self.settings,
                ));
                self.changed.push(name);
            }
        }
    }

    pub(crate) fn drop_scopes(&mut self, goes: impl Fn(&Name) -> bool) {
        self.changed.extend(self.scopes.extract_if(.., |name, _| goes(name)).map(|(name, _)| name));
        self.episodes.retain(|episode| !goes(&episode.scope));
    }

    pub(crate) fn forget(&mut self, goes: impl Fn(MemoryId) -> bool) {
        for (name, scope) in &mut self.scopes {
            if scope.working.forget(&goes) {
                self.changed.push(name.clone());
            }
        }
    }

    /// Lets go of what is over, and returns the episodes that are complete.
    pub(crate) fn consolidate(&mut self, now: Timestamp, is_idle: bool) -> Vec<Episode> {
        let gap = self.settings.episode_gap.0;
        self.scopes.retain(|name, Scope { working, .. }| {
            let has_expired = working.expire(now, gap);
            let is_complete = working.slots_used() == 0 || (is_idle && working.evicted.len() > 1);
            if is_complete {
                self.episodes.extend(episodes_of(name, &mut working.evicted, &self.settings));
            }
            if has_expired || is_complete {
                self.changed.push(name.clone());
            }
            !working.is_empty()
        });
        std::mem::take(&mut self.episodes)
    }

    /// The scopes that have a working memory, and the slots that they fill.
    pub(crate) fn size(&self) -> (usize, usize) {
        (self.scopes.len(), self.scopes.values().map(|scope| scope.working.slots_used()).sum())
    }

    pub(crate) fn flush(&mut self, writes: &mut Writes) {
        for name in self.changed.drain(..) {
            let record = self.scopes.get_mut(&name).map(|scope| {
                scope.is_changed = false;
                postcard::to_stdvec(&(&name, &scope.working)).expect("records are plain data")
            });
            writes.set(RecordKind::WorkingMemory, stable_hash([&*name]), record);
        }
    }
}

/// Takes the items that have left, and splits them wherever there was a pause.
fn episodes_of(
    scope: &Name,
    evicted: &mut Vec<Occurrence>,
    settings: &BrainSettings,
) -> Vec<Episode> {
    let mut evicted = std::mem::take(evicted);
    evicted.sort_by_key(|item| (item.first, item.memory));
    let together = evicted.chunk_by(|a, b| b.first.since(a.last) < settings.episode_gap.0);
    let stories = together.filter(|group| group.len() > 1);
    stories.map(|group| Episode { scope: scope.clone(), occurrences: group.to_vec() }).collect()
}
