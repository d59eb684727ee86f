//! Which partition has a scope, and which gave out an id.

use deja_memory::IDS_PER_INPUT;
use deja_model::{Input, Intent, MemoryId, Name, Reference, stable_hash};
use deja_service::settings::tenant_or_default;
use deja_service::{Settings, SettingsError};
use serde::{Deserialize, Serialize};

/// One part of one tenant's memory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Partition {
    pub(crate) tenant: Name,
    pub(crate) index: u64,
}

impl std::fmt::Display for Partition {
    /// As it stands in subjects and keys.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.tenant, self.index)
    }
}

impl Partition {
    /// The settings of its runtime: its share of its tenant's.
    pub(crate) fn settings(&self, all: &Settings) -> Result<Settings, SettingsError> {
        let mut own = all.of_tenant(&self.tenant)?;
        let partitions = all.cluster.partitions;
        let layout = Layout::of(&own);
        own.data_dir = own.data_dir()?.join("partitions").join(self.index.to_string());
        own.memory.max_items = (own.memory.max_items / partitions as usize).max(1);
        own.memory.max_bytes.0 /= partitions;
        own.schedules.retain(|_, schedule| layout.of_scope(&schedule.scope) == *self);
        own.memory.check().map_err(|problem| {
            SettingsError(format!("for each of {partitions} partitions, {problem}"))
        })?;
        Ok(own)
    }
}

/// Inputs are numbered through a tenant's whole cluster, and ids follow from those numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Numbering {
    /// Ids before this place came with a backup, and may be in any partition.
    origin: u64,
    /// How many numbers each partition has.
    span: u64,
}

impl Default for Numbering {
    fn default() -> Self {
        Self { origin: 0, span: 100_000_000_000 }
    }
}

impl Numbering {
    /// None if the numbers that JSON can hold would not last.
    pub(crate) fn from(origin: u64, partitions: u64) -> Option<Self> {
        const LAST: u64 = (1 << 53) / IDS_PER_INPUT;
        const LEAST_SPAN: u64 = 1_000_000_000;
        // Half of what is left stays for later restores.
        let span = Self::default().span.min(LAST.checked_sub(origin)? / 2 / partitions);
        (span >= LEAST_SPAN).then_some(Self { origin, span })
    }
}

/// Which of a tenant's partitions a thing belongs to.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) tenant: Name,
    pub(crate) partitions: u64,
    pub(crate) numbering: Numbering,
}

/// What an input without an id is called.
pub(crate) fn assigned_id(number: u64) -> Name {
    format!("log-{number}").into()
}

/// What feedback names, if it has no scope to find its partition by.
pub(crate) fn unscoped_references(input: &Input) -> impl Iterator<Item = &Reference> {
    let feedback = match &input.intent {
        Intent::Feedback(feedback) if input.scope.is_empty() => Some(feedback),
        _ => None,
    };
    feedback
        .into_iter()
        .flat_map(|it| it.about.iter().chain(&it.helped).chain(&it.misled).chain(&it.withdrawn))
}

impl Layout {
    /// That of a tenant which was not restored from a backup.
    pub(crate) fn of(tenant: &Settings) -> Self {
        Self {
            tenant: tenant_or_default(&tenant.tenant).into(),
            partitions: tenant.cluster.partitions,
            numbering: Numbering::default(),
        }
    }

    pub(crate) fn nth(&self, index: u64) -> Partition {
        Partition { tenant: self.tenant.clone(), index: index % self.partitions }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Partition> {
        (0..self.partitions).map(|index| self.nth(index))
    }

    /// The number of a partition's first input.
    pub(crate) fn first_input(&self, partition: &Partition) -> u64 {
        self.numbering.origin + partition.index * self.numbering.span
    }

    pub(crate) fn of_scope(&self, scope: &str) -> Partition {
        self.nth(stable_hash([&*self.tenant, scope]))
    }

    fn of_place(&self, input: u64) -> Option<Partition> {
        Some(self.nth(input.checked_sub(self.numbering.origin)? / self.numbering.span))
    }

    /// The partition that gave out the number of a memory, an incident or an effect.
    pub(crate) fn of_number(&self, number: u64) -> Option<Partition> {
        self.of_place(number / IDS_PER_INPUT)
    }

    /// The partition that gave out the id of a memory or an input.
    fn of_id(&self, id: &str) -> Option<Partition> {
        match id.parse::<MemoryId>() {
            Ok(memory) => self.of_number(memory.0),
            Err(_) => self.of_place(id.strip_prefix("log-")?.parse().ok()?),
        }
    }

    /// Feedback with no scope goes where what it names is, if its id shows that.
    pub(crate) fn shown_by(&self, input: &Input) -> Option<Partition> {
        unscoped_references(input).find_map(|named| self.of_id(&named.id))
    }

    pub(crate) fn of_input(&self, input: &Input) -> Partition {
        self.shown_by(input).unwrap_or_else(|| self.of_scope(&input.scope))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restored_clusters_ids_lie_after_the_backups_and_name_their_partitions() {
        let full = 64 * Numbering::default().span;
        let numbering = Numbering::from(full, 64).unwrap();
        let layout = Layout { tenant: "acme".into(), partitions: 64, numbering };
        assert_eq!(layout.of_number(full * IDS_PER_INPUT - 1), None);
        for partition in layout.all() {
            let last = (layout.first_input(&partition) + numbering.span) * IDS_PER_INPUT - 1;
            assert!(last < 1 << 53);
            assert_eq!(layout.of_number(last), Some(partition));
        }
        assert_eq!(Numbering::from((1 << 53) / IDS_PER_INPUT - 1000, 1), None);
    }
}
