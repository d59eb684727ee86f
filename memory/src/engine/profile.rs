//! What is known in a scope, for an asker who has no particular question.

use deja_model::{MemoryId, MemoryView, Name, Standing};
use serde::{Deserialize, Serialize};

use crate::catalog::{Class, ScopeId, Slot};
use crate::{Memory, StoreError};

/// What a context may quote. Nothing in it is archived or replaced.
#[derive(Debug, Serialize, Deserialize)]
pub struct Profile {
    /// The scope's named pins, by name.
    pub pins: Vec<(Name, MemoryView)>,
    /// Its current facts, the standing rules first.
    pub facts: Vec<MemoryView>,
    /// Those of the memories that were asked for besides.
    pub others: Vec<MemoryView>,
}

impl Memory {
    pub(super) fn profile(
        &mut self,
        scope: &str,
        max_facts: usize,
        others: &[MemoryId],
    ) -> Result<Profile, StoreError> {
        let facts = self.known_facts(scope, max_facts)?;
        let mut profile = Profile { pins: Vec::new(), facts, others: Vec::new() };
        let is_current =
            |it: &MemoryView| it.standing != Standing::Archived && it.superseded_by.is_none();
        for (name, id) in self.named_pins(scope)? {
            profile.pins.extend(self.view(id)?.filter(is_current).map(|view| (name, view)));
        }
        for &id in others {
            profile.others.extend(self.view(id)?.filter(is_current));
        }
        Ok(profile)
    }

    /// Up to `limit` of a scope's current facts: its standing rules, then the most useful.
    ///
    /// Those that seem outdated come after the rest, since they may well still be true.
    fn known_facts(&mut self, scope: &str, limit: usize) -> Result<Vec<MemoryView>, StoreError> {
        let now = self.moment();
        let members = self.catalog.members(ScopeId::of(scope));
        let mut facts: Vec<Slot> =
            members.filter(|&slot| self.catalog[slot].is_current_fact()).collect();
        let rank = |slot: &Slot| {
            let entry = &self.catalog[*slot];
            let tier = (entry.is_rule, entry.class == Class::Pinned, !entry.is_outdated);
            (tier, entry.record() + entry.strength.at(now), entry.said(None))
        };
        let best_first = |a: &Slot, b: &Slot| {
            let (a, b) = (rank(a), rank(b));
            b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.cmp(&a.2))
        };
        if facts.len() > limit {
            facts.select_nth_unstable_by(limit, best_first);
            facts.truncate(limit);
        }
        facts.sort_unstable_by(best_first);
        facts.into_iter().map(|slot| self.view_of(slot)).collect()
    }
}
