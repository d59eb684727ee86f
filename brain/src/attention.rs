//! The working memories of all scopes, and the episodes that their leavings make.

use std::collections::BTreeMap;

use deja_memory::{Episode, Leaving};
use deja_model::{MemoryId, Name, Timestamp, stable_hash};

use crate::BrainSettings;
use crate::shelf::{Drawer, Stored, Writes};
use crate::working_memory::WorkingMemory;

/// An episode is closed at this many leavings, without waiting for a pause.
const EPISODE_LEAVINGS: usize = 32;
/// What one slot, and one waiting leaving, take on the shelf.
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
    /// `shelf_bytes` is what the working memories may take of the disk budget.
    pub(crate) fn load(
        mut settings: BrainSettings,
        stored: &Stored,
        shelf_bytes: usize,
    ) -> Result<Self, postcard::Error> {
        let scope_bytes = (settings.working_memory + EPISODE_LEAVINGS / 2) * ITEM_BYTES;
        settings.max_scopes = settings.max_scopes.min(shelf_bytes / scope_bytes).max(1);
        let mut scopes = BTreeMap::new();
        for (_, bytes) in stored.records(Drawer::WorkingMemory) {
            let (name, mut working): (Name, WorkingMemory) = postcard::from_bytes(bytes)?;
            working.shrink_to(settings.working_memory);
            scopes.insert(name, Scope { working, ..Scope::default() });
        }
        Ok(Self { settings, scopes, changed: Vec::new(), uses: 0, episodes: Vec::new() })
    }

    pub(crate) fn get(&self, scope: &str) -> Option<&WorkingMemory> {
        self.scopes.get(scope).map(|scope| &scope.working)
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
        if scope.working.leavings.len() >= EPISODE_LEAVINGS {
            self.episodes.extend(episodes_of(name, &mut scope.working.leavings, &self.settings));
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
                    &mut scope.working.leavings,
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
            let is_complete = working.slots_used() == 0 || (is_idle && working.leavings.len() > 1);
            if is_complete {
                self.episodes.extend(episodes_of(name, &mut working.leavings, &self.settings));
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
            writes.set(Drawer::WorkingMemory, stable_hash([&*name]), record);
        }
    }
}

/// Takes the leavings, and splits them wherever there was a pause.
fn episodes_of(
    scope: &Name,
    leavings: &mut Vec<Leaving>,
    settings: &BrainSettings,
) -> Vec<Episode> {
    let mut leavings = std::mem::take(leavings);
    leavings.sort_by_key(|leaving| (leaving.first, leaving.memory));
    let together = leavings.chunk_by(|a, b| b.first.since(a.last) < settings.episode_gap.0);
    let stories = together.filter(|group| group.len() > 1);
    stories.map(|group| Episode { scope: scope.clone(), leavings: group.to_vec() }).collect()
}
